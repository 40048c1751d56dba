//! A context: allocations, limits, streams, and one sticky error for them all.

mod graph;
mod launch;
mod memory;
mod precedence;
mod streams;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use softwarp_machine::Host;

pub use self::graph::GraphStep;
pub use self::launch::Staged;
use crate::function::Knobs;
use crate::memory::{Heap, Memory};
use crate::stream::{Health, StreamKind};
use crate::{
    Console, Device, Error, ErrorKind, Id, Image, MemoryKind, Module, Profile, Result, Stream, lock,
};

const DEFAULT_STACK: u32 = 1024;
const DEFAULT_PRINT_BUFFER: u64 = 1 << 20;
const DEFAULT_HEAP: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Bytes for each thread.
    Stack,
    /// Only remembered: `printf` output is written at once, so none is ever lost.
    PrintBuffer,
    Heap,
}

/// After a fault every method fails with that fault. Dropping a context abandons its unfinished work.
pub struct Context {
    id: Id,
    device: Arc<Device>,
    default_stream: Stream,
    services: Arc<Services>,
    stack_limit: AtomicU32,
    print_buffer: AtomicU64,
    launches: AtomicU64,
    submitted: Mutex<precedence::Submitted>,
}

/// What kernels can ask for.
struct Services {
    console: Arc<dyn Console>,
    memory: Arc<Memory>,
    heap: Heap,
}

impl Host for Services {
    fn print(&self, text: &[u8]) {
        self.console.print(text);
    }

    fn malloc(&self, size: u64) -> u64 {
        self.heap.malloc(&self.memory, size).unwrap_or(0)
    }

    fn free(&self, address: u64) -> bool {
        self.heap.free(address)
    }
}

impl Context {
    pub fn new(device: &Arc<Device>) -> Self {
        let (console, memory) = (device.console.clone(), device.memory.clone());
        Self {
            id: Id::fresh(),
            device: device.clone(),
            default_stream: Stream::new(Health::new(console.clone()), StreamKind::Default),
            services: Arc::new(Services { console, memory, heap: Heap::new(DEFAULT_HEAP) }),
            stack_limit: DEFAULT_STACK.into(),
            print_buffer: DEFAULT_PRINT_BUFFER.into(),
            launches: AtomicU64::new(0),
            submitted: Mutex::default(),
        }
    }

    pub fn id(&self) -> Id {
        self.id
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub fn heap(&self) -> Heap {
        self.services.heap.clone()
    }

    /// Fails with the sticky error, if there is one.
    pub fn check(&self) -> Result<()> {
        self.default_stream.health().check()
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        match limit {
            Limit::Stack => self.stack_limit.load(Relaxed).into(),
            Limit::PrintBuffer => self.print_buffer.load(Relaxed),
            Limit::Heap => self.services.heap.size(),
        }
    }

    pub fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        self.synchronize()?;
        let heap = &self.services.heap;
        match limit {
            Limit::Stack if bytes > Profile::LOCAL_PER_THREAD.into() => {
                let most = Profile::LOCAL_PER_THREAD;
                return Err(Error::invalid(format!("a stack of {bytes} bytes is over the limit of {most}")));
            }
            Limit::Stack => self.stack_limit.store(bytes.next_multiple_of(16) as u32, Relaxed),
            Limit::PrintBuffer => self.print_buffer.store(bytes, Relaxed),
            Limit::Heap if heap.area().is_some() => {
                return Err(Error::invalid("the heap's size cannot change once a kernel has called malloc"));
            }
            Limit::Heap => {
                drop(self.device.memory.allocate(bytes.max(1), 1, MemoryKind::Runtime)?);
                heap.reset(bytes);
            }
        }
        Ok(())
    }

    pub fn load(&self, image: Image) -> Result<Arc<Module>> {
        self.check()?;
        let knobs = Knobs::for_each_kernel(&image);
        Module::new(Arc::new(image), knobs, self.device.profile, &self.device.memory)
    }

    /// Abandons unfinished work and frees all allocations. Every later call fails.
    pub fn close(&self) {
        let closed = Error::new(ErrorKind::Closed, "the context was destroyed");
        let (was_sound, awaited) = (self.check().is_ok(), self.awaited(None));
        self.device.scheduler.abandon(&self.default_stream, closed);
        self.host_waited(awaited.as_ref());
        if let Some(checker) = &self.device.checker {
            let heap = self.services.heap.area();
            // After a fault, a program cannot free anything.
            if was_sound {
                let regions: Vec<_> =
                    lock(&self.device.held).values().map(|held| held.allocation.region).collect();
                let own = regions.into_iter().filter(|region| region.context == Some(self.id));
                checker.abandoned(own.map(|region| region.address..region.end()).chain(heap.clone()));
            }
            heap.into_iter().for_each(|area| checker.freed(area));
        }
        lock(&self.device.held).retain(|_, held| held.allocation.region.context != Some(self.id));
        self.services.heap.reset(0);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.close();
    }
}
