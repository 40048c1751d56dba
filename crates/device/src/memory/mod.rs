//! Allocations in the device's range of addresses.

mod heap;
mod mapping;
mod placed;
mod pool;
mod ranges;
mod transfer;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use softwarp_check::Checker;
use softwarp_machine::Arena;

pub use heap::{Heap, HeapState};
pub use mapping::{Backing, VirtualMemory};
pub use placed::PlacedPages;
pub use pool::{MemoryPool, PoolUsage};
pub use transfer::{Fill, Rows, Transfer, Word, WordAction};

use self::ranges::Ranges;
use crate::{Error, ErrorKind, Id, Result, lock};

/// Every allocation is aligned to this, as CUDA promises.
const GRANULE: u64 = 256;

/// A freed allocation of this size gives its pages back to the system. Smaller ones are soon used again.
const DISCARDED_SIZE: u64 = 32 << 20;

/// What an allocation was made for. Host and kernels can reach all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    Managed,
    /// Page-locked host memory.
    Pinned,
    /// A module's variables.
    Module,
    /// The device heap, or a cooperative launch's workspace.
    Runtime,
    /// The program's own memory, outside the arena.
    Registered,
}

/// What kernels and copies may do with a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    None,
    Read,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    /// As asked for, not rounded up.
    pub size: u64,
    pub kind: MemoryKind,
    pub id: Id,
    pub rights: Rights,
    /// The context that it is freed with.
    pub context: Option<Id>,
    pub pool: Option<Id>,
    /// Kept for whoever made it.
    pub flags: u32,
    /// Whether it is virtual memory, where a copy may run on from one region into the next.
    pub is_mapped: bool,
}

impl Region {
    fn new(address: u64, size: u64, kind: MemoryKind) -> Self {
        let (id, rights) = (Id::fresh(), Rights::ReadWrite);
        Self { address, size, kind, id, rights, context: None, pool: None, flags: 0, is_mapped: false }
    }

    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    fn footprint(&self) -> u64 {
        self.size.next_multiple_of(GRANULE)
    }
}

pub struct Memory {
    pub arena: Arc<Arena>,
    pub checker: Option<Arc<Checker>>,
    table: Mutex<Table>,
}

struct Table {
    free: Ranges,
    regions: BTreeMap<u64, Region>,
    /// Managed variables, which lie inside their modules' regions.
    variables: BTreeMap<u64, Region>,
    /// The ranges of virtual memory. What is mapped in them is among the regions.
    reservations: BTreeMap<u64, Region>,
    used: u64,
}

fn holding(regions: &BTreeMap<u64, Region>, address: u64) -> Option<Region> {
    regions.range(..=address).next_back().map(|(_, &region)| region).filter(|region| address < region.end())
}

/// Freed when dropped.
pub struct Allocation {
    memory: Arc<Memory>,
    pub region: Region,
}

impl Memory {
    /// As large as the host's memory, within the arena's limit, or as `ulimit -v` leaves room for.
    /// One with a given `base` is for allocations whose addresses are given too, so it leaves no gaps.
    pub fn new(checker: Option<Arc<Checker>>, base: Option<u64>) -> Result<Arc<Self>> {
        let mut size = if base.is_some() { Arena::MAX_SIZE } else { host_memory().min(Arena::MAX_SIZE) };
        let arena = loop {
            match base.map_or_else(|| Arena::reserve(size), |base| Arena::reserve_at(base, size)) {
                Ok(arena) => break arena,
                Err(_) if size > 1 << 30 => size /= 2,
                Err(error) => {
                    let message = format!("cannot reserve addresses for device memory: {error}");
                    return Err(Error::new(ErrorKind::OutOfMemory, message));
                }
            }
        };
        let (regions, variables, reservations) = Default::default();
        let table = Table {
            free: Ranges::new(arena.start()..arena.limit(), checker.is_some() && base.is_none()),
            regions,
            variables,
            reservations,
            used: 0,
        };
        Ok(Arc::new(Self { arena: Arc::new(arena), checker, table: Mutex::new(table) }))
    }

    /// Bytes that are free, and that there are.
    pub fn sizes(&self) -> (u64, u64) {
        let total = self.arena.limit() - self.arena.start();
        (total.saturating_sub(lock(&self.table).used), total)
    }

    /// `size` is above 0. The memory holds whatever it last held.
    pub fn allocate(self: &Arc<Self>, size: u64, align: u64, kind: MemoryKind) -> Result<Allocation> {
        let refusal = || {
            let (free, total) = self.sizes();
            let message =
                format!("cannot allocate {size} bytes of device memory: {free} of {total} are free");
            Error::new(ErrorKind::OutOfMemory, message)
        };
        let reserve = || {
            let mut table = lock(&self.table);
            let range = table.free.take(size.checked_next_multiple_of(GRANULE)?, align.max(GRANULE))?;
            let region = Region::new(range.start, size, kind);
            table.regions.insert(region.address, region);
            table.used += region.footprint();
            Some((Allocation { memory: self.clone(), region }, table.free.with_gap(range).end))
        };
        let (allocation, _) =
            reserve().filter(|&(_, end)| self.arena.grow_to(end).is_ok()).ok_or_else(refusal)?;
        Ok(allocation.announced())
    }

    /// Lets kernels reach memory of the program's own.
    ///
    /// # Safety
    /// It stays mapped, for writing too unless `rights` say otherwise, until the result is dropped.
    #[allow(unsafe_code)]
    pub unsafe fn register(self: &Arc<Self>, address: u64, size: u64, rights: Rights) -> Result<Allocation> {
        let Some(end) = address.checked_add(size).filter(|_| address != 0 && size != 0) else {
            return Err(Error::invalid(format!("cannot register {size} bytes at {address:#x}")));
        };
        let mut table = lock(&self.table);
        let is_reserved =
            table.reservations.range(..end).next_back().is_some_and(|(_, it)| it.end() > address);
        match table.regions.range(..end).next_back().filter(|(_, other)| other.end() > address) {
            Some((_, other)) if other.kind == MemoryKind::Registered => {
                let message = format!("the memory at {:#x} is registered already", other.address);
                return Err(Error::new(ErrorKind::AlreadyRegistered, message));
            }
            None if !is_reserved && (end <= self.arena.base() || address >= self.arena.limit()) => {}
            _ => return Err(Error::invalid(format!("the memory at {address:#x} is the device's own"))),
        }
        let region = Region { rights, ..Region::new(address, size, MemoryKind::Registered) };
        table.regions.insert(address, region);
        // SAFETY: the caller's promise.
        unsafe { self.arena.outside.expose(address, size, rights == Rights::ReadWrite) };
        drop(table);
        Ok(Allocation { memory: self.clone(), region }.announced())
    }

    /// The allocation, or the managed variable, that holds `address`.
    pub fn region(&self, address: u64) -> Option<Region> {
        let table = lock(&self.table);
        holding(&table.variables, address).or_else(|| holding(&table.regions, address))
    }

    /// In order.
    pub fn regions(&self) -> Vec<Region> {
        lock(&self.table).regions.values().copied().collect()
    }

    /// Whether an address is none of the device's business.
    fn is_pageable(&self, address: u64) -> bool {
        !self.arena.spans(address) && {
            let table = lock(&self.table);
            holding(&table.regions, address).or_else(|| holding(&table.reservations, address)).is_none()
        }
    }

    /// Fails unless all the bytes lie in one allocation, or in adjoining mappings, that allow the access.
    fn check(&self, address: u64, size: u64, writes: bool) -> Result<MemoryKind> {
        let Some(mut region) = self.region(address) else {
            return Err(Error::invalid(format!("address {address:#x} is in no allocation")));
        };
        while region.is_mapped
            && size > region.end() - address
            && let Some(next) = self.region(region.end()).filter(|next| next.is_mapped)
        {
            (region.size, region.rights) = (region.size + next.size, region.rights.min(next.rights));
        }
        let Region { address: start, size: limit, rights, kind, .. } = region;
        if size > region.end() - address {
            return Err(Error::invalid(format!(
                "{size} bytes at {address:#x} reach past the end of the {limit} bytes allocated at {start:#x}"
            )));
        }
        if rights < if writes { Rights::ReadWrite } else { Rights::Read } {
            return Err(Error::invalid(format!("the memory at {start:#x} does not allow this access")));
        }
        Ok(kind)
    }

    /// Whether a 32-bit address can name every allocation in the arena.
    pub fn is_narrow(&self) -> bool {
        let (table, base) = (lock(&self.table), self.arena.base());
        let last = table.regions.range(base..self.arena.limit()).next_back();
        last.is_none_or(|(_, region)| region.end() - base <= 1 << 32)
    }
}

#[allow(unsafe_code)]
fn host_memory() -> u64 {
    // SAFETY: `sysconf` takes and returns plain numbers.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages).map_or(u64::MAX, |pages| pages * size as u64)
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.region.address
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Zeroes one in the arena, without touching the pages of a large one.
    #[allow(unsafe_code)]
    pub fn clear(&self) {
        const PAGE: u64 = 4096;
        let (arena, Region { address, size, .. }) = (&self.memory.arena, self.region);
        let edge = size.min(PAGE);
        if size > 2 * PAGE {
            arena.discard(address, size);
        }
        for start in [address, address + size - edge] {
            // SAFETY: the bytes are this allocation's, in the arena.
            unsafe { self.memory.fill_bytes(start, &[0], edge) };
        }
    }

    /// Sets what the region says of its owners.
    pub fn labelled(mut self, context: Option<Id>, pool: Option<Id>, flags: u32) -> Self {
        self.region = Region { context, pool, flags, ..self.region };
        lock(&self.memory.table).regions.insert(self.address(), self.region);
        self
    }

    pub fn mark_managed(&self, address: u64, size: u64) {
        lock(&self.memory.table).variables.insert(address, Region::new(address, size, MemoryKind::Managed));
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (address, size) = (self.address(), self.region.footprint());
        self.note_freed();
        if !self.memory.arena.spans(address) {
            self.memory.arena.outside.hide(address);
            lock(&self.memory.table).regions.remove(&address);
            return;
        }
        if size >= DISCARDED_SIZE {
            self.memory.arena.discard(address, size);
        }
        let mut table = lock(&self.memory.table);
        table.regions.remove(&address);
        table.variables.extract_if(address..address + size, |_, _| true).for_each(drop);
        table.used -= size;
        table.free.give_back(address..address + size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_zeroes_an_allocation_and_spares_its_neighbours() {
        let memory = Memory::new(None, None).unwrap();
        for size in [1, 4096, 5000, 8192, 8193, 100_000] {
            let all = [256, size, 256].map(|size| memory.allocate(size, 1, MemoryKind::Device).unwrap());
            for each in &all {
                memory.write(each.address(), &vec![7; each.region.size as usize]).unwrap();
            }
            all[1].clear();
            for (each, expected) in all.iter().zip([7, 0, 7]) {
                let mut bytes = vec![1; each.region.size as usize];
                memory.read(each.address(), &mut bytes).unwrap();
                assert!(bytes.iter().all(|&byte| byte == expected), "{size}");
            }
        }
    }
}
