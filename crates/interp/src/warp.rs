//! Runs one strand.

use smallvec::SmallVec;
use softwarp_ir::cfg::Latch;
use softwarp_ir::ops::Effects;
use softwarp_ir::{Lanes, Op, WARP, blend, lanes_of, lanes_where, with_widest_vectors};
use softwarp_machine::{Context, FaultKind, Halt, Site, Strand, Strands};

use crate::program::{Action, Position, Program, Source};
use crate::routines::Operands;
use crate::{Event, Observer};

pub(crate) struct Warp<'a, O> {
    pub program: &'a Program,
    pub observer: &'a mut O,
    pub context: &'a mut Context,
    pub number: usize,
    pub slots: &'a mut [Lanes],
    /// Where each lane that is parked at a latch goes on.
    pub positions: &'a mut Lanes,
    /// The strand's lanes that wait for their turn, lowest position last.
    pub pending: &'a mut Vec<(Position, u32)>,
    /// Results are made here, because a destination may also be a source.
    pub results: &'a mut Vec<Lanes>,
    pub parked: &'a mut Strands,
}

#[inline]
fn write(slots: &mut [Lanes], dsts: &[u32], mask: u32, results: &[Lanes]) {
    with_widest_vectors(
        #[inline(always)]
        move || {
            for (&dst, result) in dsts.iter().zip(results) {
                blend(&mut slots[dst as usize], mask, result);
            }
        },
    );
}

impl<O: Observer> Warp<'_, O> {
    /// After an error, the lanes are still pending at the step that had it.
    pub fn run(&mut self) -> Result<(), Halt> {
        while let Some((mut position, mask)) = self.pending.pop() {
            self.run_block(&mut position, mask).inspect_err(|_| self.pending.push((position, mask)))?;
        }
        Ok(())
    }

    /// Makes the strand's lanes pending.
    pub fn resume(&mut self, Strand { site, mask, .. }: Strand) {
        let position = self.program.site_steps[site as usize];
        match &self.program.steps[position as usize].action {
            _ if site == Site::START => {
                self.slots[..self.program.lasting_slots].fill([0; WARP]);
                self.send(0, mask);
            }
            Action::Operate { dsts, .. } => {
                write(self.slots, dsts, mask, self.context.results(self.number));
                self.send(position + 1, mask);
            }
            _ => lanes_of(mask).for_each(|lane| self.send(self.positions[lane] as Position, 1 << lane)),
        }
    }

    /// Makes lanes pending at a position, where they join any that are already.
    #[inline]
    fn send(&mut self, position: Position, mask: u32) {
        if mask == 0 {
            return;
        }
        if self.pending.last().is_none_or(|&(lowest, _)| position < lowest) {
            return self.pending.push((position, mask));
        }
        match self.pending.binary_search_by(|&(other, _)| position.cmp(&other)) {
            Ok(at) => self.pending[at].1 |= mask,
            Err(at) => self.pending.insert(at, (position, mask)),
        }
    }

    fn park(&mut self, site: u32, mask: u32) {
        self.parked.push(Strand { site, warp: self.number, mask });
    }

    /// Runs to the end of a basic block, or until the lanes park.
    #[inline(always)]
    fn run_block(&mut self, reached: &mut Position, mask: u32) -> Result<(), Halt> {
        self.observer.enter(self.context, self.number, mask);
        for (position, step) in self.program.steps.iter().enumerate().skip(*reached as usize) {
            *reached = position as Position;
            match step.action {
                Action::Mark(mark) => {
                    self.observer.mark(self.context, mark, self.number, mask, self.slots)?;
                    continue;
                }
                Action::Compute { op, ref routine, ref operands, count } => {
                    if self.observer.follows_values(self.number) {
                        self.show(op, position, operands, count, mask)?;
                    }
                    routine(operands, self.slots, &self.program.constants, mask);
                    continue;
                }
                Action::Argument { op, address, ref bytes, dst } => {
                    match self.context.launch().params.get(bytes.clone()) {
                        Some(bytes) if !self.observer.follows_values(self.number) => {
                            let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
                            let slot = &mut self.slots[dst as usize];
                            with_widest_vectors(
                                #[inline(always)]
                                move || blend(slot, mask, &[value; WARP]),
                            );
                        }
                        _ => _ = self.operate(op, position, &[address], &[dst], mask)?,
                    }
                    continue;
                }
                Action::Operate { op, ref srcs, ref dsts, site } => {
                    if self.operate(op, position, srcs, dsts, mask)? {
                        continue;
                    }
                    self.park(site, mask);
                }
                Action::Jump(target) => self.send(target, mask),
                Action::Repeat { header, latch, site } => self.repeat(header, latch, site, mask)?,
                Action::Branch { condition, targets } => {
                    if self.observer.follows_values(self.number) {
                        self.observer.branch(self.number, mask, condition);
                    }
                    let holds = condition.read(self.slots, &self.program.constants);
                    let taken = lanes_where(mask, |lane| holds[lane] & 1 != 0);
                    self.send(targets[0], taken);
                    self.send(targets[1], mask & !taken);
                }
                Action::Exit => self.context.exit(self.number, mask),
                Action::Trap(trap) => {
                    return Err(self.context.fault(FaultKind::Trap(trap), step.at, self.number, mask));
                }
            }
            break;
        }
        Ok(())
    }

    fn repeat(&mut self, header: Position, latch: Latch, site: u32, mask: u32) -> Result<(), Halt> {
        self.context.check_stop()?;
        self.send(header, mask);
        if latch != Latch::Plain && self.context.should_yield() {
            // The header is the lowest position, so it is last.
            let staying = if latch == Latch::YieldsWarp { 0 } else { self.pending.len() - 1 };
            let mut parking = 0;
            for (position, mask) in self.pending.drain(staying..) {
                lanes_of(mask).for_each(|lane| self.positions[lane] = position.into());
                parking |= mask;
            }
            self.park(site, parking);
        }
        Ok(())
    }

    /// Shows the observer a pure operation that is about to run.
    #[cold]
    fn show(&mut self, op: Op, step: usize, operands: &Operands, count: u8, mask: u32) -> Result<(), Halt> {
        let srcs = operands.srcs.map(|source| source.read(self.slots, &self.program.constants));
        let (sources, dsts) = (&operands.srcs[..count.into()], &[operands.dst]);
        self.observer
            .before(self.context, &Event { op, step, warp: self.number, mask, srcs: &srcs, sources, dsts })?;
        Ok(())
    }

    /// Says whether it is done. If not, its sources are posted and the lanes must park.
    #[inline]
    fn operate(
        &mut self,
        op: Op,
        step: usize,
        sources: &[Source],
        dsts: &[u32],
        mask: u32,
    ) -> Result<bool, Halt> {
        if self.results.len() < dsts.len() {
            self.results.resize(dsts.len(), [0; WARP]);
        }
        let (results, warp) = (&mut self.results[..dsts.len()], self.number);
        let read = |source: &Source| source.read(self.slots, &self.program.constants);
        let (mut few, mut many) = ([&[0; WARP]; 6], Vec::new());
        let srcs: &[&Lanes] = match few.get_mut(..sources.len()) {
            Some(few) => {
                few.iter_mut().zip(sources).for_each(|(values, source)| *values = read(source));
                few
            }
            None => {
                many.extend(sources.iter().map(read));
                &many
            }
        };
        let (effects, event) = (op.effects(), Event { op, step, warp, mask, srcs, sources, dsts });
        let is_watched = effects != Effects::Pure || self.observer.follows_values(warp);
        if is_watched && !self.observer.before(self.context, &event)? {
            return Ok(true);
        }
        if effects < Effects::JoinsWarp {
            self.context.execute(op, self.program.steps[step].at, warp, mask, srcs, results)?;
            self.observer.after(self.context, &event, results);
        } else if effects == Effects::JoinsWarp && self.context.all_members_present(warp, mask, srcs[0]) {
            let srcs: SmallVec<[Lanes; 4]> = srcs.iter().map(|&&values| values).collect();
            Context::exchange(op, mask, &srcs, results);
        } else {
            // A site holds its sources if they are all constants.
            if sources.iter().any(|source| matches!(source, Source::Slot(_))) {
                self.context.post(warp, mask, srcs.iter().copied());
            }
            return Ok(false);
        }
        write(self.slots, dsts, mask, results);
        Ok(true)
    }
}
