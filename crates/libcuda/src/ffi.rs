//! What the driver does with C's pointers beyond [`softwarp_shim`], whose "caller's promise" holds here too.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use softwarp_device::{Context, Rights, Rows};

use crate::status::{Result, Status, require};

pub type Out<T> = softwarp_shim::Out<T, Status>;
pub type In<T> = softwarp_shim::In<T, Status>;
pub type Pointer = softwarp_shim::Pointer<Status>;

const MAGIC_BYTES: usize = 4;

/// What a compiler puts in front of the fatbin that it registers with the runtime.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    _magic: [u8; 4],
    _version: u32,
    fatbin: Pointer,
}

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

/// A module's image, which comes with no length.
pub struct Code {
    bytes: &'static [u8],
    is_wrapped: bool,
}

impl Code {
    pub fn at(pointer: Pointer) -> Result<Code> {
        let is_wrapped = pointer.text()?.starts_with(&WRAPPER_MAGIC);
        let pointer = if is_wrapped { pointer.to::<Wrapper>().get(0)?.fatbin } else { pointer };
        let mut image = pointer.text()?;
        if softwarp_cubin::is_binary(image) {
            image = pointer.bytes(MAGIC_BYTES)?;
            while let length = softwarp_cubin::known_length(image)
                && length > image.len()
            {
                // A damaged header may claim any length. Reading what is there then finds it cut short.
                if length > softwarp_cubin::MAX_BYTES || !pointer.is_mapped(length) {
                    break;
                }
                image = pointer.bytes(length)?;
            }
        }
        // SAFETY: the methods below lend it for no longer than the caller promises.
        Ok(Code { bytes: unsafe { &*std::ptr::from_ref(image) }, is_wrapped })
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// The bytes, if they last until their library is unloaded: the caller says so, or they are a program's own.
    pub fn lasting(&self, promised: bool) -> Option<&'static [u8]> {
        (promised || self.is_wrapped).then_some(self.bytes)
    }
}

/// No kernel or variable has a name that is not UTF-8.
pub fn name(pointer: &Pointer) -> Result<&str> {
    str::from_utf8(pointer.text()?).map_err(|_| Status::NOT_FOUND)
}

pub fn path(pointer: &Pointer) -> Result<&Path> {
    Ok(OsStr::from_bytes(pointer.text()?).as_ref())
}

/// One end of a copy, which may be ordinary host memory.
pub fn rows(pointer: Pointer) -> Rows {
    // SAFETY: the caller's promise.
    unsafe { Rows::anywhere(pointer.address()) }
}

pub fn register(context: &Context, pointer: Pointer, size: usize, rights: Rights, flags: u32) -> Result {
    require(pointer.allows(size, rights == Rights::ReadWrite))?;
    // SAFETY: the pages have these rights now, and the caller promises that they keep them.
    Ok(unsafe { context.register(pointer.address(), size as u64, rights, flags) }?)
}

/// The file of the program or library that called into this one.
pub fn caller() -> Option<PathBuf> {
    let mut frames = [std::ptr::null_mut(); 32];
    // SAFETY: the array has that many places, `Dl_info` is plain data, and the loader's names end in a NUL.
    unsafe {
        let depth = libc::backtrace(frames.as_mut_ptr(), frames.len() as i32);
        let mut objects = frames.iter().take(depth as usize).filter_map(|&frame| {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(frame, &raw mut info) != 0 && !info.dli_fname.is_null()).then_some(info)
        });
        // A sanitizer wraps `backtrace`, and so may come first.
        let mut own: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(caller as *const c_void, &raw mut own);
        objects.find(|object| object.dli_fbase == own.dli_fbase)?;
        let name = objects.find(|object| object.dli_fbase != own.dli_fbase)?.dli_fname;
        Some(OsStr::from_bytes(CStr::from_ptr(name).to_bytes()).into())
    }
}

/// Has `action` run in the child of every later `fork`.
pub fn after_fork(action: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so `action` stays callable.
    unsafe { libc::pthread_atfork(None, None, Some(action)) };
}

/// Has `action`, which is always the same, run when this thread ends: after the destructors of its variables, and
/// not when the process exits.
pub fn at_thread_end(action: extern "C" fn(*mut c_void)) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // SAFETY: as in `after_fork`. The key's value is never read.
    unsafe {
        let create = || {
            let mut key = 0;
            (libc::pthread_key_create(&raw mut key, Some(action)) == 0).then_some(key)
        };
        KEY.get_or_init(create).inspect(|&key| _ = libc::pthread_setspecific(key, std::ptr::dangling()));
    }
}
