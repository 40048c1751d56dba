//! The heap behind a kernel's `malloc` and `free`.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::ranges::Ranges;
use super::{Allocation, Memory, MemoryKind};
use crate::lock;

const ALIGN: u64 = 16;

/// A context's. A copy is the same heap.
#[derive(Clone)]
pub struct Heap(Arc<Mutex<Blocks>>);

/// All but the contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeapState {
    pub size: u64,
    pub address: Option<u64>,
    /// Those in use, in order.
    pub blocks: Vec<Range<u64>>,
}

#[derive(Default)]
struct Blocks {
    size: u64,
    used: u64,
    /// Made by the first `malloc`.
    area: Option<(Allocation, Ranges)>,
    /// The end of each block in use, by its start.
    blocks: FxHashMap<u64, u64>,
    leaves_no_gaps: bool,
}

impl Heap {
    pub(crate) fn new(size: u64) -> Self {
        Self(Arc::new(Mutex::new(Blocks { size, ..Blocks::default() })))
    }

    /// Drops all that was in it.
    pub(crate) fn reset(&self, size: u64) {
        *lock(&self.0) = Blocks { size, ..Blocks::default() };
    }

    pub(crate) fn size(&self) -> u64 {
        lock(&self.0).size
    }

    pub(crate) fn area(&self) -> Option<Range<u64>> {
        lock(&self.0).area.as_ref().map(|(area, _)| area.address()..area.region.end())
    }

    pub(crate) fn malloc(&self, memory: &Arc<Memory>, size: u64) -> Option<u64> {
        lock(&self.0).malloc(memory, size)
    }

    /// Whether `address` was a block in use.
    pub(crate) fn free(&self, address: u64) -> bool {
        lock(&self.0).free(address)
    }

    pub fn state(&self) -> HeapState {
        let (address, heap) = (self.area().map(|area| area.start), lock(&self.0));
        let mut blocks: Vec<_> = heap.blocks.iter().map(|(&start, &end)| start..end).collect();
        blocks.sort_unstable_by_key(|block| block.start);
        HeapState { size: heap.size, address, blocks }
    }

    pub(crate) fn adopt(&self, area: Allocation) {
        let free = Ranges::new(area.address()..area.region.end(), false);
        lock(&self.0).area = Some((area, free));
    }

    /// Makes these the blocks in use, and says whether they fit. From then on it leaves no gaps, so where a block
    /// goes depends on nothing but its state.
    pub fn restore(&self, state: &HeapState) -> bool {
        let Blocks { size, used, area, blocks, leaves_no_gaps } = &mut *lock(&self.0);
        (*blocks, *leaves_no_gaps) =
            (state.blocks.iter().map(|block| (block.start, block.end)).collect(), true);
        let Some((area, free)) = area else { return state.blocks.is_empty() };
        *free = Ranges::new(area.address()..area.region.end(), false);
        let fit = state.blocks.iter().all(|block| free.claim(block.clone()));
        *used = state.blocks.iter().filter(|_| fit).map(|block| block.end - block.start).sum();
        fit && used <= size
    }
}

impl Blocks {
    fn malloc(&mut self, memory: &Arc<Memory>, size: u64) -> Option<u64> {
        if self.area.is_none() {
            // Gaps between blocks take no room from the program.
            let (is_guarded, size) = (memory.checker.is_some() && !self.leaves_no_gaps, self.size);
            let size = if is_guarded { 2 * size } else { size };
            let area = memory.allocate(size.max(1), ALIGN, MemoryKind::Runtime).ok()?;
            let free = Ranges::new(area.address()..area.address() + size, is_guarded);
            self.area = Some((area, free));
        }
        let (_, free) = self.area.as_mut()?;
        let size =
            size.max(1).checked_next_multiple_of(ALIGN).filter(|&size| size <= self.size - self.used)?;
        let block = free.take(size, ALIGN)?;
        self.used += size;
        self.blocks.insert(block.start, block.end);
        Some(block.start)
    }

    fn free(&mut self, address: u64) -> bool {
        let found = self.blocks.remove(&address).zip(self.area.as_mut());
        let Some((end, (_, free))) = found else { return false };
        free.give_back(address..end);
        self.used -= end - address;
        true
    }
}
