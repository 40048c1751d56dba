//! Launches, a kernel's attributes, and occupancy.

use softwarp_shim::guard;

use super::device::attribute;
use crate::context::enter;
use crate::registry::{self, function};
use crate::status::{Result, Status, require};
use crate::types::{Address, Dim3, Handle, In, Out, Pointer};

/// `cudaLaunchConfig_t` with a `u64`, and `CUlaunchConfig` with a `u32`. Their attributes are alike.
#[derive(Clone, Copy)]
#[repr(C)]
struct Configuration<Size> {
    grid: Dim3,
    block: Dim3,
    shared: Size,
    stream: Handle,
    attributes: Pointer,
    attribute_count: u32,
}

fn shared_size(bytes: u64) -> Result<u32> {
    u32::try_from(bytes).or(Err(Status::InvalidValue))
}

fn for_driver(configuration: In<Configuration<u64>>) -> Result<Configuration<u32>> {
    let Configuration { grid, block, shared, stream, attributes, attribute_count } = configuration.get(0)?;
    Ok(Configuration { grid, block, shared: shared_size(shared)?, stream, attributes, attribute_count })
}

/// For `map_err`: CUDA 12 has its own code for a shape that the device cannot run. CUDA 13 passes on the driver's.
fn blame_shape(grid: Dim3, block: Dim3) -> impl Fn(Status) -> Status {
    move |status| {
        let threads = block.x.saturating_mul(block.y).saturating_mul(block.z);
        // In the order of the device's first seven attributes, which are their limits.
        let sizes = [threads, block.x, block.y, block.z, grid.x, grid.y, grid.z];
        let misfit = |(size, limit)| size == 0 || attribute(limit).is_ok_and(|most| size > most as u32);
        let wrong = cfg!(cuda12) && status == Status::InvalidValue && sizes.into_iter().zip(1..).any(misfit);
        if wrong { Status::InvalidConfiguration } else { status }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaLaunchKernel(
    host: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Pointer,
    shared: u64,
    stream: Handle,
) -> Status {
    guard(|| {
        enter()?;
        let (function, shared, g, b) = (function(host)?, shared_size(shared)?, grid, block);
        cu!(cuLaunchKernel(function, g.x, g.y, g.z, b.x, b.y, b.z, shared, stream, arguments, Pointer::NULL))
            .map_err(blame_shape(grid, block))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaLaunchCooperativeKernel(
    host: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Pointer,
    shared: u64,
    stream: Handle,
) -> Status {
    guard(|| {
        enter()?;
        let (function, shared, g, b) = (function(host)?, shared_size(shared)?, grid, block);
        cu!(cuLaunchCooperativeKernel(function, g.x, g.y, g.z, b.x, b.y, b.z, shared, stream, arguments))
            .map_err(blame_shape(grid, block))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaLaunchKernelExC(
    launch: In<Configuration<u64>>,
    host: Address,
    arguments: Pointer,
) -> Status {
    guard(|| {
        enter()?;
        let launch = for_driver(launch)?;
        cu!(cuLaunchKernelEx(&launch, function(host)?, arguments, Pointer::NULL))
            .map_err(blame_shape(launch.grid, launch.block))
    })
}

/// `cudaFuncAttributes`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    sizes: [u64; 3],
    others: [i32; 15],
}

#[unsafe(no_mangle)]
extern "C" fn cudaFuncGetAttributes(out: Out<Attributes>, host: Address) -> Status {
    // Each field's number in `CUfunction_attribute`.
    const SIZES: [u32; 3] = [1, 2, 3];
    const OTHERS: [u32; 15] = [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14, 16, 17];
    guard(|| {
        enter()?;
        let (function, mut attributes) = (function(host)?, Attributes::default());
        let get = |number: u32| {
            let mut value = 0_i32;
            cu!(cuFuncGetAttribute(&mut value, number, function)).map(|()| value)
        };
        for (field, number) in attributes.sizes.iter_mut().zip(SIZES) {
            *field = get(number)? as u64;
        }
        for (field, number) in attributes.others.iter_mut().zip(OTHERS) {
            *field = get(number)?;
        }
        out.put(attributes)
    })
}

/// The driver's number for a `cudaFuncAttribute`.
pub fn settable(attribute: u32) -> Result<u32> {
    const SHARED_MEMORY_MODE: u32 = 16;
    require((8..=SHARED_MEMORY_MODE).contains(&attribute))?;
    Ok(if attribute == SHARED_MEMORY_MODE { 17 } else { attribute })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetKernel(kernel: Out<Handle>, host: Address) -> Status {
    guard(|| enter().and_then(|_| kernel.put(registry::kernel(host)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetFuncBySymbol(out: Out<Handle>, host: Address) -> Status {
    guard(|| enter().and_then(|_| out.put(function(host)?)))
}

forward! { enter:
    fn cudaFuncSetAttribute(host: Address, attribute: u32, value: i32)
        => cuFuncSetAttribute(function(host)?, settable(attribute)?, value);
    fn cudaFuncSetCacheConfig(host: Address, choice: u32) => cuFuncSetCacheConfig(function(host)?, choice);
    fn cudaFuncSetSharedMemConfig(host: Address, choice: u32) => cuFuncSetSharedMemConfig(function(host)?, choice);
    fn cudaFuncGetName(name: Pointer, host: Address) => cuFuncGetName(name, function(host)?);
    fn cudaFuncGetParamInfo(host: Address, index: u64, offset: Pointer, size: Pointer)
        => cuFuncGetParamInfo(function(host)?, index, offset, size);
    #[cfg(not(cuda12))]
    fn cudaFuncGetParamCount(host: Address, count: Pointer) => cuFuncGetParamCount(function(host)?, count);

    fn cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Pointer, host: Address, threads: i32, shared: u64)
        => cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function(host)?, threads, shared);
    fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Pointer, host: Address, threads: i32, shared: u64, flags: u32
    ) => cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function(host)?, threads, shared, flags);
    fn cudaOccupancyAvailableDynamicSMemPerBlock(shared: Pointer, host: Address, blocks: i32, threads: i32)
        => cuOccupancyAvailableDynamicSMemPerBlock(shared, function(host)?, blocks, threads);
    fn cudaOccupancyMaxPotentialClusterSize(size: Pointer, host: Address, launch: In<Configuration<u64>>)
        => cuOccupancyMaxPotentialClusterSize(size, function(host)?, &for_driver(launch)?);
    fn cudaOccupancyMaxActiveClusters(clusters: Pointer, host: Address, launch: In<Configuration<u64>>)
        => cuOccupancyMaxActiveClusters(clusters, function(host)?, &for_driver(launch)?);
}
