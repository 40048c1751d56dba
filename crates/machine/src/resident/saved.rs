//! The state of a cluster as plain data, for a debugger to go back to.

use std::ops::Range;

use softwarp_ir::Lanes;

use super::{Block, Pages, Resident, Round};
use crate::schedule::Scheduler;
use crate::{Frame, MAX_WARPS};

const PAGE: usize = 4096;

#[derive(Clone, PartialEq)]
pub struct Saved {
    blocks: Vec<SavedBlock>,
    memory: SavedPages,
    registers: SavedPages,
    clusters: Range<u64>,
    seat: u32,
    round: Round,
}

#[derive(Clone, PartialEq)]
struct SavedBlock {
    live: [u32; MAX_WARPS],
    trips: u32,
    mail: Vec<Vec<Lanes>>,
    scheduler: Scheduler,
}

/// Those that are not all zero, by number. Most of a stack is never used.
type SavedPages = Vec<(usize, [u8; PAGE])>;

impl Pages {
    fn save(&self) -> SavedPages {
        let pages = self.0.as_deref().unwrap_or_default().as_chunks().0.iter().enumerate();
        pages.filter(|(_, page)| **page != [0; PAGE]).map(|(number, page)| (number, *page)).collect()
    }

    fn restore(&mut self, saved: &SavedPages) {
        let pages = self.0.as_deref_mut().unwrap_or_default().as_chunks_mut().0;
        saved.iter().for_each(|&(number, page)| pages[number] = page);
    }
}

impl Saved {
    /// About the bytes that it takes.
    pub fn size(&self) -> usize {
        let mail: usize =
            self.blocks.iter().flat_map(|block| &block.mail).map(|mail| size_of_val(&mail[..])).sum();
        (self.memory.capacity() + self.registers.capacity() + self.blocks.len()) * PAGE + mail
    }
}

impl Resident {
    pub fn save(&self) -> Saved {
        let block = |Block { context, scheduler }: &Block| {
            let Frame { live, trips, .. } = context.frame;
            SavedBlock { live, trips, mail: context.mail.clone(), scheduler: scheduler.clone() }
        };
        let (blocks, memory, registers) =
            (self.blocks.iter().map(block).collect(), self.memory.save(), self.registers.save());
        Saved {
            blocks,
            memory,
            registers,
            clusters: self.clusters.clone(),
            seat: self.seat,
            round: self.round,
        }
    }

    /// The resident is new, and was just prepared as the saved one had been.
    pub fn restore(&mut self, saved: &Saved) {
        self.start(saved.clusters.clone(), saved.seat);
        for (Block { context, scheduler }, saved) in self.blocks.iter_mut().zip(saved.blocks.clone()) {
            (context.frame.live, context.frame.trips) = (saved.live, saved.trips);
            (context.mail, *scheduler) = (saved.mail, saved.scheduler);
        }
        self.memory.restore(&saved.memory);
        self.registers.restore(&saved.registers);
        self.round = saved.round;
    }
}
