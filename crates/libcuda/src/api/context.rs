//! Contexts, the primary one included, and each thread's stack of them.

use softwarp_device::{Limit, lock};

use super::aliases;
use super::device::{device, persisting_cache};
use super::function::check_cache_preference;
use super::graph::capture;
use crate::driver::{current, driver, healthy, session, with_stack};
use crate::ffi::{In, Out, Pointer};
use crate::handle::Handle;
use crate::status::{Result, Status, guard, require};

/// All of `CUctx_flags`. They are hints that we keep but have no use for.
const KNOWN_FLAGS: u32 = 0xff;

fn check_flags(flags: u32) -> Result {
    let scheduling = flags & 7;
    require(flags & !KNOWN_FLAGS == 0 && scheduling.count_ones() <= 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(out: Out<Handle>, flags: u32, ordinal: i32) -> Status {
    guard(|| {
        let (driver, out, handle) = (device(ordinal)?, out.required()?, Handle::fresh());
        check_flags(flags)?;
        with_stack(|stack| stack.push(handle))?;
        driver.open(handle, flags);
        out.put(handle)
    })
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CreateParams {
    _affinities: usize,
    affinity_count: i32,
    graphics: usize,
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(out: Out<Handle>, params: In<CreateParams>, flags: u32, ordinal: i32) -> Status {
    match params.get(0) {
        Ok(params) if params.affinity_count != 0 || params.graphics != 0 => {
            guard(|| Err(Status::unsupported("a context with execution affinity or graphics sharing")))
        }
        _ => cuCtxCreate_v2(out, flags, ordinal),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v3(
    out: Out<Handle>,
    _affinities: Pointer,
    count: i32,
    flags: u32,
    ordinal: i32,
) -> Status {
    match count {
        0 => cuCtxCreate_v2(out, flags, ordinal),
        _ => guard(|| Err(Status::UNSUPPORTED_EXEC_AFFINITY)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxAttach(out: Out<Handle>, flags: u32) -> Status {
    guard(|| {
        let session = current()?;
        require(flags == 0).and(out.put(session.handle)).map(|()| lock(&session.preferences).attached += 1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDetach(handle: Handle) -> Status {
    guard(|| {
        let session = driver()?.session(handle)?;
        let left = lock(&session.preferences).attached.checked_sub(1);
        lock(&session.preferences).attached = left.unwrap_or(0);
        if left.is_some() { Ok(()) } else { destroy(handle) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(handle: Handle) -> Status {
    guard(|| destroy(handle))
}

fn destroy(handle: Handle) -> Result {
    let driver = driver()?;
    require(handle != Handle::NULL)?;
    if handle == driver.primary_handle {
        return Err(Status::INVALID_CONTEXT);
    }
    driver.close(handle)?;
    with_stack(|stack| stack.pop_if(|top| *top == handle)).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(out: Out<Handle>) -> Status {
    guard(|| out.put(with_stack(|stack| stack.last().copied())?.unwrap_or(Handle::NULL)))
}

/// The primary context can be made current while it is inactive.
fn check_exists(handle: Handle) -> Result {
    let driver = driver()?;
    if handle == driver.primary_handle { Ok(()) } else { driver.session(handle).map(drop) }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(handle: Handle) -> Status {
    guard(|| {
        let new = (handle != Handle::NULL).then_some(handle);
        new.map_or(Ok(()), check_exists)?;
        with_stack(|stack| {
            stack.pop();
            stack.extend(new);
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(handle: Handle) -> Status {
    guard(|| {
        check_exists(handle)?;
        with_stack(|stack| stack.push(handle))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(out: Out<Handle>) -> Status {
    guard(|| with_stack(Vec::pop)?.map(|handle| out.offer(handle)).ok_or(Status::INVALID_CONTEXT))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(ordinal: Out<i32>) -> Status {
    guard(|| current().and_then(|_| ordinal.put(0)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice_v2(ordinal: Out<i32>, handle: Handle) -> Status {
    guard(|| session(handle).and_then(|_| ordinal.put(0)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetId(handle: Handle, id: Out<u64>) -> Status {
    guard(|| id.put(session(handle)?.context.id().0))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetApiVersion(handle: Handle, version: Out<u32>) -> Status {
    /// When contexts last changed incompatibly.
    const VERSION: u32 = 3020;
    guard(|| session(handle).and_then(|_| version.put(VERSION)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetFlags(flags: Out<u32>) -> Status {
    guard(|| flags.put(lock(&current()?.preferences).flags))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetFlags(flags: u32) -> Status {
    guard(|| {
        let (driver, session) = (driver()?, current()?);
        check_flags(flags)?;
        if session.handle == driver.primary_handle {
            lock(&driver.primary).flags = flags;
        }
        lock(&session.preferences).flags = flags;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCacheConfig(preference: Out<u32>) -> Status {
    guard(|| preference.put(lock(&current()?.preferences).cache))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCacheConfig(preference: u32) -> Status {
    guard(|| {
        check_cache_preference(preference).and(current()).map(|it| lock(&it.preferences).cache = preference)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetSharedMemConfig(bank_size: Out<u32>) -> Status {
    const FOUR_BYTES: u32 = 1;
    guard(|| bank_size.put(lock(&current()?.preferences).bank_size.max(FOUR_BYTES)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetSharedMemConfig(bank_size: u32) -> Status {
    guard(|| require(bank_size <= 2).and(current()).map(|it| lock(&it.preferences).bank_size = bank_size))
}

/// No line of the cache persists, so none needs resetting.
#[unsafe(no_mangle)]
extern "C" fn cuCtxResetPersistingL2Cache() -> Status {
    guard(|| healthy().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    cuCtxSynchronize_v2(Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize_v2(handle: Handle) -> Status {
    guard(|| {
        let session = crate::thread::outside_callbacks().and(session(handle))?;
        capture::refuse_in(&session)?;
        Ok(session.context.synchronize()?)
    })
}

/// The `CUlimit`s that limit nothing here.
const PENDING_LAUNCHES: u32 = 4;
const FETCH_SIZE: u32 = 5;
const PERSISTING_SIZE: u32 = 6;

/// Those that can only be read.
const SHARED_SIZE: u32 = 7;
const SHARES_WITH_GRAPHICS: u32 = 8;

/// From `CUlimit`.
fn limit(number: u32) -> Result<Limit> {
    match number {
        0 => Ok(Limit::Stack),
        1 => Ok(Limit::PrintBuffer),
        2 => Ok(Limit::Heap),
        3..=10 => Err(Status::UNSUPPORTED_LIMIT),
        _ => Err(Status::INVALID_VALUE),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetLimit(value: Out<u64>, number: u32) -> Status {
    guard(|| {
        let session = healthy()?;
        value.put(match number {
            FETCH_SIZE => lock(&session.preferences).fetch_size.unwrap_or(64),
            PENDING_LAUNCHES => lock(&session.preferences).pending_launches.unwrap_or(2048),
            PERSISTING_SIZE => lock(&session.preferences).persisting_size,
            SHARED_SIZE => session.context.device().profile().max_shared_per_block.into(),
            SHARES_WITH_GRAPHICS => 0,
            _ => session.context.limit(limit(number)?),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(number: u32, value: u64) -> Status {
    guard(|| {
        let session = healthy()?;
        match number {
            PENDING_LAUNCHES => lock(&session.preferences).pending_launches = Some(value),
            FETCH_SIZE => {
                lock(&session.preferences).fetch_size = require(value <= 128).map(|()| Some(value))?
            }
            PERSISTING_SIZE => {
                let most = persisting_cache(session.context.device().profile());
                lock(&session.preferences).persisting_size = value.min(most.into());
            }
            _ => session.context.set_limit(limit(number)?, value)?,
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(out: Out<Handle>, ordinal: i32) -> Status {
    guard(|| {
        let (driver, out) = (device(ordinal)?, out.required()?);
        let mut primary = lock(&driver.primary);
        primary.retains += 1;
        if driver.session(driver.primary_handle).is_err() {
            driver.open(driver.primary_handle, primary.flags);
        }
        out.put(driver.primary_handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) -> Status {
    guard(|| {
        let driver = device(ordinal)?;
        let mut primary = lock(&driver.primary);
        primary.retains = primary.retains.checked_sub(1).ok_or(Status::INVALID_CONTEXT)?;
        // A reset may have closed it already.
        if primary.retains == 0 { driver.close(driver.primary_handle).or(Ok(())) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(ordinal: i32) -> Status {
    guard(|| {
        let driver = device(ordinal)?;
        let mut primary = lock(&driver.primary);
        primary.flags = 0;
        driver.close(driver.primary_handle).or(Ok(()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxSetFlags_v2(ordinal: i32, flags: u32) -> Status {
    guard(|| {
        let driver = device(ordinal)?;
        check_flags(flags)?;
        lock(&driver.primary).flags = flags;
        driver
            .session(driver.primary_handle)
            .iter()
            .for_each(|active| lock(&active.preferences).flags = flags);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(ordinal: i32, flags: Out<u32>, active: Out<i32>) -> Status {
    guard(|| {
        let driver = device(ordinal)?;
        flags.put(lock(&driver.primary).flags)?;
        active.put(driver.session(driver.primary_handle).is_ok().into())
    })
}

aliases! {
    fn cuCtxCreate(out: Out<Handle>, flags: u32, ordinal: i32) = cuCtxCreate_v2;
    fn cuCtxDestroy(handle: Handle) = cuCtxDestroy_v2;
    fn cuCtxPushCurrent(handle: Handle) = cuCtxPushCurrent_v2;
    fn cuCtxPopCurrent(out: Out<Handle>) = cuCtxPopCurrent_v2;
    fn cuDevicePrimaryCtxRelease(ordinal: i32) = cuDevicePrimaryCtxRelease_v2;
    fn cuDevicePrimaryCtxReset(ordinal: i32) = cuDevicePrimaryCtxReset_v2;
    fn cuDevicePrimaryCtxSetFlags(ordinal: i32, flags: u32) = cuDevicePrimaryCtxSetFlags_v2;
}
