//! Stream-ordered allocation and its pools.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use softwarp_device::{MemoryKind, MemoryPool, Operation, lock};

use super::device::device;
use super::graph::memory::{self as graph_memory, GraphMemory};
use super::graph::{Action, capture};
use super::stream::on_stream;
use crate::driver::driver;
use crate::ffi::{In, Out, Pointer};
use crate::handle::{Handle, Table};
use crate::status::{Result, Status, guard, require};

/// `CUmemAllocationType`.
pub const PINNED: u32 = 1;
const MANAGED: u32 = 2;

pub const READ_WRITE: u32 = 3;

/// `CUmemLocation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const NONE: Self = Self { kind: 0, id: 0 };
    pub const DEVICE: Self = Self { kind: 1, id: 0 };
    pub const HOST: Self = Self { kind: 2, id: 0 };
    /// The host counts as one NUMA node.
    const NODE: Self = Self { kind: 3, id: 0 };

    /// One of the constants.
    pub fn checked(self) -> Result<Self> {
        match self.kind {
            0 | 2 => Ok(Self { id: 0, ..self }),
            1 => device(self.id).map(|_| self),
            3 => require(self == Self::NODE).map(|()| self),
            4 => Ok(Self::NODE),
            6 => Err(Status::unsupported("a locality domain")),
            _ => Err(Status::INVALID_VALUE),
        }
    }

    /// What an allocation of this `CUmemAllocationType` is when it lies here.
    pub fn memory_kind(self, allocation_type: u32) -> Result<MemoryKind> {
        match (allocation_type, self.checked()?) {
            (MANAGED, _) => Ok(MemoryKind::Managed),
            (PINNED, Self::DEVICE) => Ok(MemoryKind::Device),
            (PINNED, Self::HOST | Self::NODE) => Ok(MemoryKind::Pinned),
            _ => Err(Status::INVALID_VALUE),
        }
    }
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    _security: usize,
    limit: u64,
    usage: u16,
    _reserved: [u16; 27],
}

impl PoolProperties {
    pub fn memory_kind(&self) -> Result<MemoryKind> {
        if self.handle_types != 0 || self.usage != 0 {
            return Err(Status::unsupported("a pool that is shared between processes or decompresses"));
        }
        self.location.memory_kind(self.allocation_type)
    }

    fn key(&self) -> Key {
        (self.location, self.allocation_type)
    }
}

/// A location and a `CUmemAllocationType`.
type Key = (Location, u32);

pub struct Pool {
    memory: Arc<MemoryPool>,
    properties: PoolProperties,
    /// The three policies of reuse, which change nothing: memory is reused once its free has happened.
    policies: Mutex<[u32; 3]>,
    /// What the device was said to be allowed with host memory. It always has full access.
    device_access: Mutex<u32>,
}

#[derive(Default)]
pub struct Pools {
    all: Table<Arc<Pool>>,
    /// Each key's default pool, and its current one.
    chosen: Mutex<FxHashMap<Key, [Handle; 2]>>,
}

impl Pools {
    fn create(&self, mut properties: PoolProperties) -> Result<Handle> {
        let kind = properties.memory_kind()?;
        require(kind != MemoryKind::Managed || properties.limit == 0)?;
        properties.location = properties.location.checked()?;
        let memory = MemoryPool::new(kind, Some(properties.limit).filter(|&limit| limit != 0));
        let device_access = Mutex::new(if kind == MemoryKind::Pinned { 0 } else { READ_WRITE });
        Ok(self.all.insert(
            memory.id,
            Arc::new(Pool { memory, properties, policies: Mutex::new([1; 3]), device_access }),
        ))
    }

    fn chosen(&self, (location, allocation_type): Key) -> Result<[Handle; 2]> {
        let (key, mut chosen) = ((location.checked()?, allocation_type), lock(&self.chosen));
        if let Some(&handles) = chosen.get(&key) {
            return Ok(handles);
        }
        let default =
            self.create(PoolProperties { allocation_type, location, ..PoolProperties::default() })?;
        Ok(*chosen.entry(key).or_insert([default; 2]))
    }

    fn choose(&self, (location, allocation_type): Key, handle: Handle) -> Result {
        let key = (location.checked()?, allocation_type);
        let [default, _] = self.chosen(key)?;
        require(pool(handle)?.properties.key() == key)?;
        lock(&self.chosen).insert(key, [default, handle]);
        Ok(())
    }
}

const ON_DEVICE: Key = (Location::DEVICE, PINNED);

fn pool(handle: Handle) -> Result<Arc<Pool>> {
    driver()?.pools.all.get(handle).map_err(|_| Status::INVALID_VALUE)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolCreate(out: Out<Handle>, properties: In<PoolProperties>) -> Status {
    guard(|| out.required()?.put(driver()?.pools.create(properties.get(0)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolDestroy(handle: Handle) -> Status {
    guard(|| {
        let (pools, key) = (&driver()?.pools, pool(handle)?.properties.key());
        let [default, current] = pools.chosen(key)?;
        require(handle != default)?;
        if handle == current {
            pools.choose(key, default)?;
        }
        pools.all.remove(handle).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(out: Out<Handle>, ordinal: i32) -> Status {
    guard(|| out.put(device(ordinal)?.pools.chosen(ON_DEVICE)?[0]))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetMemPool(out: Out<Handle>, ordinal: i32) -> Status {
    guard(|| out.put(device(ordinal)?.pools.chosen(ON_DEVICE)?[1]))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceSetMemPool(ordinal: i32, handle: Handle) -> Status {
    guard(|| device(ordinal)?.pools.choose(ON_DEVICE, handle))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetDefaultMemPool(
    out: Out<Handle>,
    location: In<Location>,
    allocation_type: u32,
) -> Status {
    guard(|| out.put(driver()?.pools.chosen((location.get(0)?, allocation_type))?[0]))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetMemPool(out: Out<Handle>, location: In<Location>, allocation_type: u32) -> Status {
    guard(|| out.put(driver()?.pools.chosen((location.get(0)?, allocation_type))?[1]))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemSetMemPool(location: In<Location>, allocation_type: u32, handle: Handle) -> Status {
    guard(|| driver()?.pools.choose((location.get(0)?, allocation_type), handle))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(handle: Handle, keep: u64) -> Status {
    guard(|| pool(handle).map(|pool| pool.memory.trim(keep)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolGetAttribute(handle: Handle, attribute: u32, out: Pointer) -> Status {
    guard(|| {
        let pool = pool(handle)?;
        let (usage, properties, narrow, wide) =
            (pool.memory.usage(), pool.properties, out.to_out(), out.to_out());
        match attribute {
            1..=3 => narrow.put(lock(&pool.policies)[attribute as usize - 1]),
            4 => wide.put(usage.release_threshold),
            5 => wide.put(usage.reserved),
            6 => wide.put(usage.reserved_high),
            7 => wide.put(usage.used),
            8 => wide.put(usage.used_high),
            9 => narrow.put(properties.allocation_type),
            10 | 14 => narrow.put(0),
            11 => narrow.put(properties.location.id as u32),
            12 => narrow.put(properties.location.kind),
            13 => wide.put(properties.limit),
            15 => narrow.put(u32::MAX),
            _ => Err(Status::INVALID_VALUE),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(handle: Handle, attribute: u32, value: Pointer) -> Status {
    guard(|| {
        let (pool, wide) = (pool(handle)?, || value.to::<u64>().get(0));
        match attribute {
            1..=3 => lock(&pool.policies)[attribute as usize - 1] = (value.to::<u32>().get(0)? != 0).into(),
            4 => pool.memory.set_release_threshold(wide()?),
            6 if wide()? == 0 => pool.memory.reset_reserved_high(),
            8 if wide()? == 0 => pool.memory.reset_used_high(),
            _ => return Err(Status::INVALID_VALUE),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAccess(handle: Handle, accesses: In<Access>, count: usize) -> Status {
    guard(|| {
        let pool = pool(handle)?;
        for Access { location, flags } in accesses.all(count)? {
            match (location.checked()?, pool.memory.kind, flags) {
                (Location::DEVICE, MemoryKind::Pinned, 0 | READ_WRITE) => *lock(&pool.device_access) = flags,
                (Location::DEVICE, _, READ_WRITE) => {}
                (_, kind, READ_WRITE) if !kind.is_private() => {}
                _ => return Err(Status::INVALID_VALUE),
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolGetAccess(flags: Out<u32>, handle: Handle, location: In<Location>) -> Status {
    guard(|| {
        let pool = pool(handle)?;
        flags.put(match location.get(0)?.checked()? {
            Location::DEVICE => *lock(&pool.device_access),
            _ if pool.memory.kind.is_private() => 0,
            _ => READ_WRITE,
        })
    })
}

fn allocate(out: Out<u64>, size: u64, handle: impl FnOnce() -> Result<Handle>, stream: Handle) -> Status {
    on_stream(stream, |session, stream| {
        let (out, pool) = (out.required()?, pool(handle()?)?);
        if size > 0 && capture::is_on(stream)? {
            let memory = GraphMemory::new(pool.properties, Vec::new(), size)?;
            capture::add(stream, Action::Allocate(memory.clone()))?;
            return out.put(memory.address());
        }
        out.put(if size == 0 { 0 } else { session.context.allocate_from(&pool.memory, size)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(out: Out<u64>, size: u64, stream: Handle) -> Status {
    allocate(out, size, || Ok(driver()?.pools.chosen(ON_DEVICE)?[1]), stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocFromPoolAsync(out: Out<u64>, size: u64, handle: Handle, stream: Handle) -> Status {
    allocate(out, size, || Ok(handle), stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    on_stream(stream, |session, stream| {
        if address == 0 {
            return Ok(());
        }
        match (graph_memory::find(address)?, capture::is_on(stream)?) {
            (Some(memory), true) => return capture::add(stream, Action::Free(memory)),
            (Some(memory), false) => {
                graph_memory::free(&memory)?;
                return Ok(session.context.submit(stream, Operation::Keep(memory))?);
            }
            // A graph can free only what a graph allocates.
            (None, is_captured) => require(!is_captured)?,
        }
        let region = session.context.device().region(address);
        require(region.is_some_and(|region| super::memory::is_device_allocation(&region)))?;
        Ok(session.context.submit(stream, Operation::Free(address))?)
    })
}
