//! For tools that work by the statements of a kernel with [notes](softwarp_ir::notes), and may stop at any.

use softwarp_ir::ops::Effects;
use softwarp_ir::{Kernel, Lanes, Op, Reg, lanes_of};
use softwarp_machine::{Halt, Site, Strand, Turn};

use crate::program::{Action, Position, Program};
use crate::warp::Warp;
use crate::{Interpreter, Observer};

/// A statement in one copy of its function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub statement: u32,
    pub copy: u32,
}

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

    /// For each step, its operation if it has one, and the statement that it is a part of. What comes before the
    /// first statement is a part of none.
    pub fn outline(&self) -> Vec<(Option<Op>, Option<Mark>)> {
        let mut outline = vec![(None, None); self.program.steps.len() + 1];
        for (position, step) in self.program.steps.iter().enumerate() {
            let next = &[position as Position + 1][..];
            let (op, own, successors) = match &step.action {
                Action::Mark(mark) => (None, Some(*mark), next),
                Action::Compute { op, .. } | Action::Argument { op, .. } | Action::Operate { op, .. } => {
                    (Some(*op), None, next)
                }
                Action::Jump(target) => (None, None, std::slice::from_ref(target)),
                Action::Branch { targets, .. } => (None, None, &targets[..]),
                Action::Repeat { .. } | Action::Exit | Action::Trap(_) => (None, None, &[][..]),
            };
            let mark = own.or(outline[position].1);
            outline[position] = (op, mark);
            for &successor in successors {
                outline[successor as usize].1 = outline[successor as usize].1.or(mark);
            }
        }
        outline.pop();
        outline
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
