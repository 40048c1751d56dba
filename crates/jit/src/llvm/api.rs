//! Finds a libLLVM, and the functions of its C API that we call.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

use crate::Error;

/// Any of LLVM's opaque references.
pub(super) type Ref = *mut c_void;

/// Pointers are opaque from LLVM 15 on, and that is the only kind that we write. `LLVMPointerTypeInContext`
/// came with them, so binding it keeps older libraries out.
const OLDEST: u32 = 15;
const NEWEST_LOOKED_FOR: u32 = 30;

macro_rules! api {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, dead_code)]
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn bind(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the types that LLVM's C headers declare.
                Ok(Self { $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)* })
            }
        }
    };
}

api! {
    fn LLVMInitializeX86TargetInfo();
    fn LLVMInitializeX86Target();
    fn LLVMInitializeX86TargetMC();
    fn LLVMInitializeX86AsmPrinter();
    fn LLVMInitializeX86AsmParser();
    fn LLVMPointerTypeInContext(Ref, c_uint) -> Ref;
    fn LLVMGetHostCPUName() -> *mut c_char;
    fn LLVMGetHostCPUFeatures() -> *mut c_char;
    fn LLVMDisposeMessage(*mut c_char);
    fn LLVMGetErrorMessage(Ref) -> *mut c_char;
    fn LLVMDisposeErrorMessage(*mut c_char);
    fn LLVMGetTargetFromTriple(*const c_char, *mut Ref, *mut *mut c_char) -> c_int;
    fn LLVMCreateTargetMachine(Ref, *const c_char, *const c_char, *const c_char, c_uint, c_uint, c_uint) -> Ref;
    fn LLVMDisposeTargetMachine(Ref);
    fn LLVMContextCreate() -> Ref;
    fn LLVMContextDispose(Ref);
    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(*const c_char, usize, *const c_char) -> Ref;
    fn LLVMParseIRInContext(Ref, Ref, *mut Ref, *mut *mut c_char) -> c_int;
    fn LLVMVerifyModule(Ref, c_uint, *mut *mut c_char) -> c_int;
    fn LLVMCreatePassBuilderOptions() -> Ref;
    fn LLVMDisposePassBuilderOptions(Ref);
    fn LLVMRunPasses(Ref, *const c_char, Ref, Ref) -> Ref;
    fn LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, *mut *mut c_char, *mut Ref) -> c_int;
    fn LLVMGetBufferStart(Ref) -> *const u8;
    fn LLVMGetBufferSize(Ref) -> usize;
    fn LLVMDisposeMemoryBuffer(Ref);
}

/// The file that holds this code, by the name under which it was loaded.
fn file_of(code: *const c_void) -> Option<PathBuf> {
    // SAFETY: the struct is plain C data, and its name lasts as long as the file is loaded. Ours is while this runs, and
    // LLVM is for ever.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(code, &raw mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Where the wheel's LLVM would be: beside our libraries, which are in `lib/softwarp` beside the command's `bin`.
fn in_the_wheel() -> impl Iterator<Item = PathBuf> {
    // A program's own name is only what its parent called it, and says nothing of where it is.
    let library = file_of(file_of as *const c_void).filter(|path| path.to_string_lossy().contains(".so"));
    let beside_library = library.and_then(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()));
    let program = std::env::current_exe().ok();
    let beside_command = program.and_then(|path| Some(path.parent()?.parent()?.join("lib/softwarp")));
    beside_library.into_iter().chain(beside_command).map(|folder| folder.join("libLLVM-softwarp.so"))
}

/// The wheel's library first, then the toolchain's, then the system's from the newest down.
fn candidates() -> impl Iterator<Item = PathBuf> {
    let toolchain =
        Path::new(env!("SOFTWARP_SYSROOT")).join("lib").read_dir().into_iter().flatten().flatten();
    // The `libLLVM-*.so` beside it is a linker script.
    let bundled = toolchain.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"libLLVM.so."));
    let names = |version| {
        [
            format!("libLLVM.so.{version}.1"),
            format!("libLLVM-{version}.so.1"),
            format!("libLLVM-{version}.so"),
        ]
    };
    in_the_wheel()
        .chain(bundled.map(|entry| entry.path()))
        .chain((OLDEST..=NEWEST_LOOKED_FOR).rev().flat_map(names).map(PathBuf::from))
}

impl Api {
    pub fn find(path: Option<&Path>) -> Result<Self, Error> {
        let found = match path {
            Some(path) => Self::open(path)
                .map_err(|error| format!("cannot use {} as LLVM {OLDEST} or later: {error}", path.display())),
            None => candidates().find_map(|path| Self::open(&path).ok()).ok_or_else(|| {
                format!("found no LLVM {OLDEST} or later; install one, or set SOFTWARP_LLVM to a libLLVM")
            }),
        };
        found.map_err(Error::NoLlvm)
    }

    /// The file that the loader found.
    pub fn file(&self) -> Option<PathBuf> {
        file_of(self.LLVMContextCreate as *const c_void)
    }

    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // Without deep binding, it would call into any other LLVM that the process holds, such as Triton's.
        // SAFETY: loading LLVM runs only its own initialisers.
        let library = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL | libc::RTLD_DEEPBIND) }?;
        let api = Self::bind(&library)?;
        std::mem::forget(library);
        Ok(api)
    }
}
