//! A software NVIDIA GPU: runs PTX and SASS on a CPU.
//!
//! ```
//! use softwarp::{Arg, Gpu, Launch};
//!
//! let gpu = Gpu::new()?;
//! let module = gpu.load(
//!     r".version 7.0
//!       .target sm_80
//!       .address_size 64
//!       .entry scale(.param .u64 values, .param .f32 factor) {
//!           .reg .u32 %i;
//!           .reg .u64 %at;
//!           .reg .f32 %value, %factor;
//!           mov.u32 %i, %tid.x;
//!           ld.param.u64 %at, [values];
//!           ld.param.f32 %factor, [factor];
//!           mad.wide.u32 %at, %i, 4, %at;
//!           ld.global.f32 %value, [%at];
//!           mul.f32 %value, %value, %factor;
//!           st.global.f32 [%at], %value;
//!       }",
//! )?;
//! let values = gpu.buffer(&[1.0f32, 2.0, 3.0])?;
//! let launch = Launch::new([1, 1, 1], [3, 1, 1]);
//! module.run("scale", launch, &[Arg::buffer(&values), Arg::value(0.5f32)])?;
//! assert_eq!(values.read()?, [0.5, 1.0, 1.5]);
//! # Ok::<(), softwarp::Error>(())
//! ```
//!
//! No kernel can touch memory outside its [`Gpu`], so all of this is safe, whatever the kernel does. A kernel's
//! `printf` goes to standard output.

#![warn(missing_docs)]

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
mod guide {}

mod error;
mod finding;

use std::marker::PhantomData;
use std::sync::Arc;

pub use bytemuck::Pod;
use softwarp_device as device;

use crate::error::guard;
pub use crate::error::{Error, ErrorKind};
pub use crate::finding::Finding;

/// A device with its own memory and worker threads.
///
/// Once a kernel has faulted, every later call on the `Gpu`, its modules and its buffers fails with that fault,
/// as in a CUDA context. Make a new `Gpu` to go on.
pub struct Gpu(Arc<device::Context>, Arc<softwarp_check::Reporter>);

/// Loaded code, with its global variables.
pub struct Module {
    context: Arc<device::Context>,
    module: Arc<device::Module>,
}

/// An array in device memory, freed when dropped.
pub struct Buffer<T> {
    context: Arc<device::Context>,
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch(device::LaunchShape);

/// An argument of a kernel.
pub struct Arg<'a> {
    value: device::Argument,
    /// A buffer's context.
    owner: Option<&'a Arc<device::Context>>,
}

struct Terminal;

impl device::Console for Terminal {
    /// Uses `print!`, so that a test harness can capture it.
    fn print(&self, text: &[u8]) {
        print!("{}", String::from_utf8_lossy(text));
    }

    fn report(&self, text: &str) {
        eprintln!("{text}");
    }

    fn notice(&self, text: &str) {
        eprintln!("softwarp: {text}");
    }
}

impl Gpu {
    /// Takes its settings from the `SOFTWARP_*` environment variables.
    pub fn new() -> Result<Self, Error> {
        Self::with_settings(&[])
    }

    /// The same, but with some settings given by the names and values of the command's flags.
    ///
    /// ```
    /// let gpu = softwarp::Gpu::with_settings(&[("device", "sm_90"), ("timeout", "10")])?;
    /// # Ok::<(), softwarp::Error>(())
    /// ```
    pub fn with_settings(settings: &[(&str, &str)]) -> Result<Self, Error> {
        guard(|| {
            let given: Vec<_> = settings.iter().map(|&(name, value)| (name, value.as_ref())).collect();
            let settings = device::Settings::new(&given, "")?;
            let reporter = device::reporter(&settings, Arc::new(Terminal));
            let device = device::Device::with_reporter(&settings, Arc::new(Terminal), reporter.clone())?;
            Ok(Self(Arc::new(device::Context::new(&device)), reporter))
        })
    }

    /// What the checkers have found so far, if the setting `check` turned any on. Each is also printed.
    ///
    /// ```
    /// let gpu = softwarp::Gpu::with_settings(&[("check", "all")])?;
    /// let module = gpu.load(
    ///     r".version 7.0
    ///       .target sm_80
    ///       .entry clash() {
    ///           .shared .u32 owner;
    ///           .reg .u32 %i;
    ///           mov.u32 %i, %tid.x;
    ///           st.shared.u32 [owner], %i;
    ///       }",
    /// )?;
    /// module.run("clash", softwarp::Launch::new([1, 1, 1], [64, 1, 1]), &[])?;
    /// let findings = gpu.findings();
    /// assert_eq!((findings[0].kind(), findings[0].line()), ("race", Some(7)));
    /// # Ok::<(), softwarp::Error>(())
    /// ```
    pub fn findings(&self) -> Vec<Finding> {
        self.1.findings().into_iter().map(Finding).collect()
    }

    /// Ends the device, as dropping it and all its modules and buffers would, and gives all findings, leaks too.
    pub fn close(self) -> Vec<Finding> {
        self.0.close();
        self.findings()
    }

    /// Loads the contents of any file that `softwarp run` takes. A kernel that needs something unsupported is no
    /// error until it is run.
    pub fn load(&self, image: impl AsRef<[u8]>) -> Result<Module, Error> {
        let read = || self.0.device().read(image.as_ref());
        guard(|| Ok(Module { context: self.0.clone(), module: self.0.load(read()?)? }))
    }

    /// Copies `values` into a new buffer.
    pub fn buffer<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>, Error> {
        let address = self.0.allocate(size_of_val(values).max(1) as u64, device::MemoryKind::Device);
        let (context, address) = (self.0.clone(), address.map_err(Error)?);
        let buffer = Buffer { context, address, len: values.len(), element: PhantomData };
        buffer.write(values).map(|()| buffer)
    }
}

impl Module {
    /// The names of its kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.module.image().kernel_names()
    }

    /// Runs a kernel and waits for it. Each argument must have the size of its parameter.
    pub fn run(&self, kernel: &str, launch: Launch, args: &[Arg]) -> Result<(), Error> {
        guard(|| {
            let foreign = |arg: &Arg| arg.owner.is_some_and(|owner| !Arc::ptr_eq(owner, &self.context));
            if let Some(index) = args.iter().position(foreign) {
                return Err(device::Error::invalid(format!("argument {index} is a buffer of another Gpu")));
            }
            let function = self.module.function(kernel)?;
            let params = function.pack(&args.iter().map(|arg| arg.value.clone()).collect::<Vec<_>>())?;
            function.set_max_dynamic_shared(function.largest_dynamic_shared()?)?;
            self.context.launch(self.context.default_stream(), &function, launch.0, params)?;
            self.context.synchronize()
        })
    }
}

impl<T: Pod> Buffer<T> {
    /// Its address as kernels see it, for a pointer inside a struct or another buffer.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies all of it to the host.
    pub fn read(&self) -> Result<Vec<T>, Error> {
        let (context, mut values) = (&self.context, vec![T::zeroed(); self.len]);
        guard(|| {
            context.read(context.default_stream(), self.address, bytemuck::cast_slice_mut(&mut values))
        })?;
        Ok(values)
    }

    /// Replaces all of it. `values` must have the buffer's length.
    pub fn write(&self, values: &[T]) -> Result<(), Error> {
        let (context, len) = (&self.context, self.len);
        guard(|| match values.len() {
            given if given != len => {
                Err(device::Error::invalid(format!("{given} values for a buffer of {len}")))
            }
            _ => context.write(context.default_stream(), self.address, bytemuck::cast_slice(values)),
        })
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // It is freed even if that reports an earlier fault.
        drop(self.context.free(self.address));
    }
}

impl Launch {
    /// A grid of blocks and a block of threads, each as `[x, y, z]`.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self(device::LaunchShape::new(grid, block, 0))
    }

    /// Gives each block this many bytes of dynamic shared memory.
    pub fn shared(self, bytes: u32) -> Self {
        Self(device::LaunchShape { dynamic_shared: bytes, ..self.0 })
    }
}

impl<'a> Arg<'a> {
    /// A pointer to a buffer.
    pub fn buffer<T>(buffer: &'a Buffer<T>) -> Self {
        Self { value: device::Argument::Pointer(buffer.address), owner: Some(&buffer.context) }
    }

    /// A scalar, or a `#[repr(C)]` struct by value.
    pub fn value<T: Pod>(value: T) -> Self {
        let (bytes, align) = (bytemuck::bytes_of(&value).to_vec(), align_of::<T>());
        Self { value: device::Argument::Value { bytes, align }, owner: None }
    }
}
