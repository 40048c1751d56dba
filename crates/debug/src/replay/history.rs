//! Snapshots, thinned out with age to keep within a limit.
//!
//! Global memory is not copied. A snapshot holds instead the pages that were written between it and the next, as
//! they were before that.

use std::ops::Range;

use rustc_hash::FxHashMap;
use softwarp_device::{Allocation, Heap, HeapState};
use softwarp_machine::{Arena, Halt};

use super::machine::{Machine, State};

/// In bytes. It leaves out the first snapshot, which has at most one copy of what the kernel has overwritten, and
/// the last.
pub const MEMORY_LIMIT: usize = 256 << 20;
const COUNT_LIMIT: usize = 1024;

#[derive(Default)]
pub(super) struct Undo {
    /// By address.
    pages: FxHashMap<u64, Box<[u8]>>,
    bytes: usize,
    /// The page that was asked for last.
    last: Range<u64>,
}

impl Undo {
    /// Call it before the bytes are written. What cannot be written needs no saving.
    #[inline]
    pub fn save(&mut self, arena: &Arena, mut bytes: Range<u64>) {
        while !bytes.is_empty() {
            if !self.last.contains(&bytes.start) {
                let Some(page) = arena.writable_page(bytes.start) else { return };
                self.pages.entry(page.start).or_insert_with(|| {
                    let mut contents = vec![0; (page.end - page.start) as usize];
                    arena.read(page.start, &mut contents);
                    self.bytes += contents.len();
                    contents.into()
                });
                self.last = page;
            }
            bytes.start = self.last.end;
        }
    }

    fn apply(self, arena: &Arena) {
        self.pages.iter().for_each(|(&address, contents)| _ = arena.write(address, contents));
    }

    fn absorb(&mut self, later: Undo) {
        for (address, contents) in later.pages {
            self.pages.entry(address).or_insert_with(|| {
                self.bytes += contents.len();
                contents
            });
        }
    }
}

struct Snapshot {
    state: State,
    heap: HeapState,
    size: usize,
    /// Up to the next snapshot. That of the last is [`History::undo`].
    undo: Undo,
}

pub(super) struct History {
    snapshots: Vec<Snapshot>,
    pub undo: Undo,
    heap: Heap,
    pub limit: usize,
    _workspace: Option<Allocation>,
}

impl History {
    pub fn new(heap: Heap, workspace: Option<Allocation>) -> History {
        heap.restore(&heap.state());
        History {
            snapshots: Vec::new(),
            undo: Undo::default(),
            heap,
            limit: MEMORY_LIMIT,
            _workspace: workspace,
        }
    }

    pub fn size(&self) -> (usize, usize) {
        let inner = self.snapshots.iter().skip(1).rev().skip(1);
        (self.snapshots.len(), inner.map(|snapshot| snapshot.size + snapshot.undo.bytes).sum())
    }

    pub fn snapshot(&mut self, machine: &Machine) {
        if let Some(last) = self.snapshots.last_mut() {
            last.undo = std::mem::take(&mut self.undo);
        }
        let (state, heap) = (machine.save(), self.heap.state());
        let size = state.size() + size_of_val(&heap.blocks[..]);
        self.snapshots.push(Snapshot { state, heap, size, undo: Undo::default() });
        while self.snapshots.len() > COUNT_LIMIT || self.size().1 > self.limit {
            self.drop_one();
        }
    }

    /// The one that leaves the smallest gap for its age.
    fn drop_one(&mut self) {
        let time = |index: usize| self.snapshots[index].state.clock.time as f64;
        let last = self.snapshots.len() - 1;
        let harm = |&index: &usize| (time(index + 1) - time(index - 1)) / (time(last) - time(index));
        let index = (1..last).min_by(|a, b| harm(a).total_cmp(&harm(b))).expect("only inner snapshots count");
        let dropped = self.snapshots.remove(index);
        self.snapshots[index - 1].undo.absorb(dropped.undo);
    }

    /// Goes back to the last snapshot that is not after `time`, and forgets those that are.
    pub fn restore(&mut self, machine: &mut Machine, time: u64) -> Result<(), Halt> {
        std::mem::take(&mut self.undo).apply(&machine.launch.arena);
        loop {
            let last = self.snapshots.last_mut().expect("the first snapshot is at time 0");
            std::mem::take(&mut last.undo).apply(&machine.launch.arena);
            if last.state.clock.time <= time {
                self.heap.restore(&last.heap);
                return machine.restore(&last.state);
            }
            self.snapshots.pop();
        }
    }
}
