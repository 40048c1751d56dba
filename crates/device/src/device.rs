//! What all contexts share.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use softwarp_check::{Checker, Reporter};
use softwarp_sass::cubin::{self, Member};

use crate::capture::Captures;
use crate::engines::{CompilerFacts, Engines};
use crate::memory::{Allocation, Memory};
use crate::run::Stock;
use crate::schedule::Scheduler;
use crate::{
    Error, Image, MemoryKind, MemoryPool, Operation, Profile, Region, Result, Selection, Settings,
    VirtualMemory,
};

/// Where the device's words go. Any thread may call it, and it must not call the device.
pub trait Console: Send + Sync {
    /// The output of one device `printf`.
    fn print(&self, text: &[u8]);

    /// Something that the user should know, and that is no error.
    fn notice(&self, text: &str);

    /// A checker's finding, as some lines of text.
    fn report(&self, text: &str) {
        drop(writeln!(std::io::stderr(), "{text}"));
    }

    /// A context has just got its sticky error.
    fn failed(&self, _error: &Error) {}
}

/// An allocation that the program has yet to free.
pub(crate) struct Held {
    pub allocation: Arc<Allocation>,
    pub pool: Option<Arc<MemoryPool>>,
}

pub struct Device {
    pub(crate) profile: Profile,
    pub(crate) selection: Selection<'static>,
    pub(crate) console: Arc<dyn Console>,
    pub(crate) checker: Option<Arc<Checker>>,
    pub(crate) captures: Option<Arc<Captures>>,
    pub(crate) profiles: Option<Arc<Path>>,
    pub(crate) scheduler: Scheduler,
    pub(crate) engines: Arc<Engines>,
    pub(crate) memory: Arc<Memory>,
    virtual_memory: VirtualMemory,
    pub(crate) stock: Arc<Stock>,
    /// By address.
    pub(crate) held: Mutex<FxHashMap<u64, Held>>,
}

impl Device {
    pub fn new(settings: &Settings, console: Arc<dyn Console>) -> Result<Arc<Self>> {
        Self::with_reporter(settings, console.clone(), crate::reporter(settings, console))
    }

    /// Findings go to `reporter`, which several devices may share.
    pub fn with_reporter(
        settings: &Settings,
        console: Arc<dyn Console>,
        reporter: Arc<Reporter>,
    ) -> Result<Arc<Self>> {
        settings.check_together()?;
        let checker = settings.checks.any().then(|| Checker::new(settings.checks, settings.seed, reporter));
        let (threads, memory) = (settings.thread_count(), Memory::new(checker.clone(), settings.arena_base)?);
        Ok(Arc::new(Self {
            checker,
            captures: Captures::new(settings, console.clone()),
            profiles: settings.profiles.as_deref().map(Arc::from),
            profile: settings.profile,
            selection: settings.selection(),
            held: Mutex::default(),
            virtual_memory: VirtualMemory::new(memory.clone()),
            memory,
            engines: Arc::new(Engines::new(settings, threads, console.clone())?),
            stock: Stock::new(threads),
            scheduler: Scheduler::new(threads, settings.timeout)?,
            console,
        }))
    }

    /// Reads the code that a file has for this device.
    pub fn read(&self, bytes: &[u8]) -> Result<Image> {
        Image::read(bytes, &self.selection)
    }

    /// A copy that reads as these bytes do. Of a fatbin it has only the image for this device, still compressed.
    pub fn extract(&self, bytes: &[u8]) -> Vec<u8> {
        let fatbins = crate::fatbins(bytes).ok().flatten().filter(|_| cubin::is_fatbin(bytes));
        let only = fatbins.as_deref().and_then(|all| <&[_; 1]>::try_from(all).ok());
        let member = only.and_then(|[fatbin]| self.selection.member(fatbin));
        // Strictness is judged by all the images.
        member.filter(|member| member.runs_on(self.profile.sm)).map_or_else(|| bytes.to_vec(), Member::alone)
    }

    /// Loads LLVM.
    pub fn compiler(&self) -> Result<CompilerFacts> {
        self.engines.facts()
    }

    pub fn selection(&self) -> Selection<'static> {
        self.selection
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The allocation, of any context, that holds `address`.
    pub fn region(&self, address: u64) -> Option<Region> {
        self.memory.region(address)
    }

    /// Memory of no context, which lasts until the result is dropped. `size` is above 0.
    pub fn allocate(&self, size: u64, kind: MemoryKind) -> Result<Allocation> {
        self.memory.allocate(size, 1, kind)
    }

    pub fn virtual_memory(&self) -> &VirtualMemory {
        &self.virtual_memory
    }

    /// Fails if the operation's shape or addresses would make a stream refuse it now.
    pub fn check(&self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Launch(call) => call.shape.resolve(&call.function).map(drop),
            Operation::Copy(transfer) => self.memory.check_transfer(*transfer).map(drop),
            Operation::Fill(fill) => self.memory.check_fill(*fill).map(drop),
            Operation::Words(words) => {
                words.iter().try_for_each(|&word| self.memory.check_word(word).map(drop))
            }
            _ => Ok(()),
        }
    }

    /// Bytes of device memory that are free, and that there are.
    pub fn memory_sizes(&self) -> (u64, u64) {
        self.memory.sizes()
    }
}
