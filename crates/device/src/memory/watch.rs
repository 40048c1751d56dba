//! Tells the checkers of allocations and of what the host writes.

use softwarp_check::{Memory as Place, Owner};

use super::{Allocation, Memory, MemoryKind, Region};

/// What new memory is filled with. Neither a small number nor a common float is made of it.
const POISON: u8 = 0xa7;

/// A larger allocation is not filled, because the system would have to find pages for all of it.
const POISONED_SIZE: u64 = 64 << 20;

impl Memory {
    pub(crate) fn note_written(&self, to: u64, size: u64, from: Option<u64>) {
        self.checker.as_ref().inspect(|checker| checker.written(to..to + size, from));
    }
}

impl Allocation {
    /// A module tells of its variables, and the checkers see the blocks of the heap being made.
    pub(super) fn announced(self) -> Self {
        let Region { address, size, kind, is_mapped, .. } = self.region;
        let place = match kind {
            MemoryKind::Module | MemoryKind::Runtime => return self,
            _ if is_mapped => Place::Mapped,
            MemoryKind::Device => Place::Device,
            MemoryKind::Managed => Place::Managed,
            MemoryKind::Pinned | MemoryKind::Registered => Place::Host,
        };
        if let Some(checker) = &self.memory.checker {
            let poison = checker.checks.init.then(|| self.poison()).flatten();
            checker.allocated(address..address + size, Owner::Allocation(place), poison);
        }
        self
    }

    #[allow(unsafe_code)]
    fn poison(&self) -> Option<u8> {
        let Region { address, size, kind, .. } = self.region;
        if !self.memory.arena.spans(address) {
            return None;
        }
        if size > POISONED_SIZE {
            self.clear();
            // Zeros that the host wrote could not be told from these.
            return kind.is_private().then_some(0);
        }
        // SAFETY: the bytes are this allocation's, in the arena.
        unsafe { self.memory.fill_bytes(address, &[POISON], size) };
        Some(POISON)
    }

    /// The heap's area is made and dropped while a kernel runs, when the checkers cannot be told anything.
    pub(super) fn note_freed(&self) {
        let checker = self.memory.checker.as_ref().filter(|_| self.region.kind != MemoryKind::Runtime);
        checker.inspect(|checker| checker.freed(self.address()..self.region.end()));
    }
}
