//! Allocations, pools, device variables, and what a pointer is.

use softwarp_shim::guard;

use crate::context::{enter, initialize};
use crate::registry;
use crate::status::{Result, Status};
use crate::types::{Address, Extent, Handle, Location, Out, Pitched, Pointer};

/// No bytes are no error here, unlike in the driver, and their address is null.
fn allocate(out: Out<Address>, size: u64, call: impl FnOnce(Out<Address>) -> Result) -> Status {
    guard(|| enter().and_then(|_| if size == 0 { out.put(0) } else { call(out) }))
}

fn free(address: Address, call: impl FnOnce() -> Result) -> Status {
    guard(|| enter().and_then(|_| if address == 0 { Ok(()) } else { call() }))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(out: Out<Address>, size: u64) -> Status {
    allocate(out, size, |out| cu!(cuMemAlloc_v2(out, size)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocHost(out: Out<Address>, size: u64) -> Status {
    cudaHostAlloc(out, size, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaHostAlloc(out: Out<Address>, size: u64, flags: u32) -> Status {
    allocate(out, size, |out| cu!(cuMemHostAlloc(out, size, flags)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocAsync(out: Out<Address>, size: u64, stream: Handle) -> Status {
    allocate(out, size, |out| cu!(cuMemAllocAsync(out, size, stream)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocFromPoolAsync(out: Out<Address>, size: u64, pool: Handle, stream: Handle) -> Status {
    allocate(out, size, |out| cu!(cuMemAllocFromPoolAsync(out, size, pool, stream)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaFree(address: Address) -> Status {
    free(address, || cu!(cuMemFree_v2(address)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaFreeHost(address: Address) -> Status {
    free(address, || cu!(cuMemFreeHost(address)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaFreeAsync(address: Address, stream: Handle) -> Status {
    free(address, || cu!(cuMemFreeAsync(address, stream)))
}

fn allocate_pitched(extent: Extent) -> Result<Pitched> {
    const ELEMENT_BYTES: u32 = 4;
    enter()?;
    let mut memory = Pitched { width: extent.x, height: extent.y, ..Pitched::default() };
    let rows = extent.y.checked_mul(extent.z).ok_or(Status::MemoryAllocation)?;
    if extent.x != 0 && rows != 0 {
        cu!(cuMemAllocPitch_v2(&mut memory.address, &mut memory.pitch, extent.x, rows, ELEMENT_BYTES))?;
    }
    Ok(memory)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocPitch(address: Out<Address>, pitch: Out<u64>, width: u64, height: u64) -> Status {
    guard(|| {
        let (address, pitch) = (address.required()?, pitch.required()?);
        let memory = allocate_pitched(Extent { x: width, y: height, z: 1 })?;
        address.put(memory.address).and(pitch.put(memory.pitch))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc3D(out: Out<Pitched>, extent: Extent) -> Status {
    guard(|| out.required()?.put(allocate_pitched(extent)?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetSymbolAddress(address: Out<Address>, symbol: Address) -> Status {
    guard(|| enter().and_then(|_| address.put(registry::variable(symbol)?.0)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetSymbolSize(size: Out<u64>, symbol: Address) -> Status {
    guard(|| enter().and_then(|_| size.put(registry::variable(symbol)?.1)))
}

/// `cudaPointerAttributes`.
#[derive(Default)]
#[repr(C)]
struct PointerAttributes {
    kind: u32,
    device: i32,
    on_device: Address,
    on_host: Address,
    #[cfg(not(cuda12))]
    locality_domain: i64,
    #[cfg(not(cuda12))]
    reserved: [u64; 7],
}

#[unsafe(no_mangle)]
extern "C" fn cudaPointerGetAttributes(out: Out<PointerAttributes>, address: Address) -> Status {
    const UNREGISTERED: u32 = 0;
    const MANAGED: u32 = 3;
    const NO_DEVICE: i32 = -2;
    guard(|| {
        enter()?;
        let (mut found, mut is_managed) = (PointerAttributes::default(), 0_u32);
        // Numbers in `CUpointer_attribute`, and where each goes.
        let numbers: [u32; 5] = [2, 9, 3, 4, 8];
        let places: [*mut (); 5] = [
            (&raw mut found.kind).cast(),
            (&raw mut found.device).cast(),
            (&raw mut found.on_device).cast(),
            (&raw mut found.on_host).cast(),
            (&raw mut is_managed).cast(),
        ];
        cu!(cuPointerGetAttributes(numbers.len() as u32, &numbers, &places, address))?;
        if found.kind == UNREGISTERED {
            (found.device, found.on_device, found.on_host) = (NO_DEVICE, 0, address);
        } else if is_managed != 0 {
            found.kind = MANAGED;
        }
        // No memory is in one.
        #[cfg(not(cuda12))]
        let found = PointerAttributes { locality_domain: -1, ..found };
        out.put(found)
    })
}

/// `cudaChannelFormatDesc`.
#[repr(C)]
struct ChannelFormat([i32; 5]);

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: i32) -> ChannelFormat {
    ChannelFormat([x, y, z, w, kind])
}

forward! { enter:
    fn cudaMemGetInfo(free: Pointer, total: Pointer) = cuMemGetInfo_v2;
    fn cudaHostRegister(address: Address, size: u64, flags: u32) = cuMemHostRegister_v2;
    fn cudaHostUnregister(address: Address) = cuMemHostUnregister;
    fn cudaHostGetDevicePointer(out: Pointer, address: Address, flags: u32) = cuMemHostGetDevicePointer_v2;
    fn cudaHostGetFlags(flags: Pointer, address: Address) = cuMemHostGetFlags;

    fn cudaMallocManaged(out: Pointer, size: u64, flags: u32) = cuMemAllocManaged;
    fn cudaMemAdvise | fn cudaMemAdvise_v2(address: Address, size: u64, advice: u32, location: Location)
        = cuMemAdvise_v2;
    fn cudaMemPrefetchAsync | fn cudaMemPrefetchAsync_v2(
        address: Address, size: u64, location: Location, flags: u32, stream: Handle
    ) = cuMemPrefetchAsync_v2;
    fn cudaMemRangeGetAttribute(value: Pointer, capacity: u64, attribute: u32, address: Address, size: u64)
        = cuMemRangeGetAttribute;
    fn cudaMemRangeGetAttributes(
        values: Pointer, capacities: Pointer, attributes: Pointer, count: u64, address: Address, size: u64
    ) = cuMemRangeGetAttributes;

    fn cudaMemPoolCreate(pool: Pointer, properties: Pointer) = cuMemPoolCreate;
    fn cudaMemPoolDestroy(pool: Handle) = cuMemPoolDestroy;
    fn cudaMemPoolTrimTo(pool: Handle, kept: u64) = cuMemPoolTrimTo;
    fn cudaMemPoolSetAttribute(pool: Handle, attribute: u32, value: Pointer) = cuMemPoolSetAttribute;
    fn cudaMemPoolGetAttribute(pool: Handle, attribute: u32, value: Pointer) = cuMemPoolGetAttribute;
    fn cudaMemPoolSetAccess(pool: Handle, accesses: Pointer, count: u64) = cuMemPoolSetAccess;
    fn cudaMemPoolGetAccess(flags: Pointer, pool: Handle, location: Pointer) = cuMemPoolGetAccess;
}

forward! { initialize:
    fn cudaDeviceGetDefaultMemPool(pool: Pointer, device: i32) = cuDeviceGetDefaultMemPool;
    fn cudaDeviceGetMemPool(pool: Pointer, device: i32) = cuDeviceGetMemPool;
    fn cudaDeviceSetMemPool(device: i32, pool: Handle) = cuDeviceSetMemPool;
}

#[cfg(cuda12)]
forward! { enter:
    fn cudaMemAdvise(address: Address, size: u64, advice: u32, device: i32) = cuMemAdvise;
    fn cudaMemPrefetchAsync(address: Address, size: u64, device: i32, stream: Handle) = cuMemPrefetchAsync;
}

#[cfg(not(cuda12))]
forward! { enter:
    fn cudaMemGetDefaultMemPool(pool: Pointer, location: Pointer, kind: u32) = cuMemGetDefaultMemPool;
    fn cudaMemGetMemPool(pool: Pointer, location: Pointer, kind: u32) = cuMemGetMemPool;
    fn cudaMemSetMemPool(location: Pointer, kind: u32, pool: Handle) = cuMemSetMemPool;
    fn cudaMemPrefetchBatchAsync(
        addresses: Pointer, sizes: Pointer, count: u64, locations: Pointer, starts: Pointer, location_count: u64,
        flags: u64, stream: Handle
    ) = cuMemPrefetchBatchAsync;
    fn cudaMemDiscardBatchAsync(addresses: Pointer, sizes: Pointer, count: u64, flags: u64, stream: Handle)
        = cuMemDiscardBatchAsync;
    fn cudaMemDiscardAndPrefetchBatchAsync(
        addresses: Pointer, sizes: Pointer, count: u64, locations: Pointer, starts: Pointer, location_count: u64,
        flags: u64, stream: Handle
    ) = cuMemDiscardAndPrefetchBatchAsync;
}
