//! The device: memory, modules, launches, streams, and the threads that run them. Internal to Softwarp.
//!
//! A [`Device`] owns the memory range and the threads. A [`Context`] owns allocations and a sticky error, and
//! is where everything is done. Nothing here knows `CUresult` or the command line.

mod arguments;
mod capture;
mod checking;
mod containers;
mod context;
mod device;
mod engines;
mod error;
mod fault;
mod forecast;
pub mod foreign;
mod function;
mod id;
mod image;
mod library;
mod linker;
mod memory;
mod module;
mod operation;
mod profile;
mod profiling;
mod run;
mod schedule;
mod settings;
mod shape;
mod stream;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arguments::{Argument, append_aligned};
pub use capture::{Capture, Replay};
pub use checking::{TALLY_VARIABLE, reporter};
pub use containers::{ImageChoice, Purpose, Selection, fatbins};
pub use context::{Context, GraphStep, Limit, Staged};
pub use device::{Console, Device};
pub use engines::CompilerFacts;
pub use error::{Blame, Error, ErrorKind, FaultCause, Result, Site};
pub use function::{Function, Knob, Resources};
pub use id::Id;
pub use image::{Image, ImageFormat, KernelSummary};
pub use library::Library;
pub use linker::Linker;
pub use memory::{
    Allocation, Backing, Fill, Heap, HeapState, MemoryKind, MemoryPool, PoolUsage, Region, Rights, Rows,
    Transfer, VirtualMemory, Word, WordAction,
};
pub use module::Module;
pub use operation::{HostCall, KernelCall, Operation};
pub use profile::Profile;
pub use profiling::PROFILES_VARIABLE;
pub use settings::{EngineChoice, SETTINGS, Setting, Settings};
pub use shape::LaunchShape;
pub use softwarp_source::plain_text;
pub use stream::{Event, EventSlot, Stream};

/// A panic under a lock is reported as our bug where it is caught, and must not set off more.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
