//! For a debugger, which works by the statements of a kernel with [notes](softwarp_ir::notes), and may stop at any.

use softwarp_ir::notes::Mark;
use softwarp_ir::ops::Effects;
use softwarp_ir::{Kernel, Lanes, Reg, lanes_of};
use softwarp_machine::{Halt, Site, Strand, Turn};

use crate::program::{Action, Position, Program};
use crate::warp::Warp;
use crate::{Interpreter, Observer};

/// A strand whose turn has begun: its lanes, by the step that they run next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub warp: usize,
    pending: Vec<(Position, u32)>,
}

impl Paths {
    /// Steps and their lanes, in the order in which they will run.
    pub fn iter(&self) -> impl Iterator<Item = (usize, u32)> {
        self.pending.iter().rev().map(|&(position, mask)| (position as usize, mask))
    }
}

impl Interpreter {
    /// One in which a register that has a name keeps its value after its last use.
    pub fn keeping_names(kernel: &Kernel) -> Self {
        Self { program: Program::new(kernel, kernel.notes.named()) }
    }

    pub fn slot(&self, reg: Reg) -> u32 {
        self.program.slot_of[reg]
    }

    pub fn values<'a>(&self, registers: &'a mut [u8], warp: usize, reg: Reg) -> &'a Lanes {
        &self.rows(registers, warp).0[self.slot(reg) as usize]
    }

    pub fn begin(&self, turn: &mut Turn, strand: Strand) -> Paths {
        let mut paths = Paths { warp: strand.warp, pending: Vec::new() };
        self.with_warp(&mut (), turn, &mut paths, |warp| warp.resume(strand));
        paths
    }

    /// Runs until the lanes have exited or parked. After an error, they stay at the step that had it.
    pub fn proceed(
        &self,
        observer: &mut impl Observer,
        turn: &mut Turn,
        paths: &mut Paths,
    ) -> Result<(), Halt> {
        self.with_warp(observer, turn, paths, |warp| warp.run())
    }

    fn with_warp<O, T>(
        &self,
        observer: &mut O,
        turn: &mut Turn,
        paths: &mut Paths,
        work: impl FnOnce(&mut Warp<O>) -> T,
    ) -> T {
        let (Paths { warp: number, pending }, Turn { context, registers, parked, .. }) = (paths, turn);
        let ((slots, positions), program) = (self.rows(registers, *number), &self.program);
        let results = &mut Vec::new();
        work(&mut Warp {
            program,
            observer,
            context,
            number: *number,
            slots,
            positions,
            pending,
            results,
            parked,
        })
    }

    /// Where the lanes of a strand that has not begun its turn are, as steps. Unless they are `released`, they may
    /// wait at an operation, and then the error is its step.
    pub fn whereabouts(
        &self,
        registers: &mut [u8],
        strand: Strand,
        released: bool,
    ) -> Result<Vec<(usize, u32)>, usize> {
        let step = self.program.site_steps[strand.site as usize] as usize;
        match self.program.sites[strand.site as usize].op {
            _ if strand.site == Site::START => Ok(vec![(0, strand.mask)]),
            Some(_) if released => Ok(vec![(step + 1, strand.mask)]),
            Some(_) => Err(step),
            None => {
                let positions = self.rows(registers, strand.warp).1;
                Ok(lanes_of(strand.mask).map(|lane| (positions[lane] as usize, 1 << lane)).collect())
            }
        }
    }

    /// The statement that lanes at a step start next, if they do nothing that shows on their way there.
    pub fn upcoming(&self, step: usize) -> Option<Mark> {
        let next = |&step: &usize| match self.program.steps[step].action {
            Action::Jump(target) | Action::Repeat { header: target, .. } => Some(target as usize),
            Action::Compute { .. } | Action::Argument { .. } => Some(step + 1),
            Action::Operate { op, .. } if op.effects() == Effects::Pure => Some(step + 1),
            _ => None,
        };
        // Every loop has a statement in it.
        match self.program.steps[std::iter::successors(Some(step), next).last()?].action {
            Action::Mark(mark) => Some(mark),
            _ => None,
        }
    }
}
