//! The observer that keeps time, follows calls, saves what is about to be overwritten, and springs traps.

use std::ops::Range;

use softwarp_check::Moment;
use softwarp_interp::{Event, Observer};
use softwarp_ir::address::Space;
use softwarp_ir::notes::{Flow, Mark};
use softwarp_ir::ops::{Reach, SystemOp};
use softwarp_ir::{Lanes, Op, WARP, lanes_of};
use softwarp_machine::{Context, Halt};

use super::history::Undo;
use super::machine::Clock;
use crate::program::Program;
use crate::thread::{Thread, Warp};

/// Where a run is to stop.
#[derive(Clone, Default)]
pub struct Traps {
    /// By statement. It may be shorter.
    pub statements: Vec<bool>,
    /// At each of its statements, and at the one after each.
    pub warp: Option<Warp>,
    pub moments: Vec<Moment>,
    /// At the statement after a hit.
    pub watches: Vec<Watch>,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub place: Watched,
    /// Whose local memory or register it is, or whose cluster's shared memory.
    pub owner: Thread,
    pub reads: bool,
    pub writes: bool,
}

#[derive(Clone, Debug)]
pub enum Watched {
    Memory(Space, Range<u64>),
    Slots(Vec<u32>),
}

/// An access to something that is watched.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// Its place in [`Traps::watches`].
    pub watch: usize,
    pub thread: Thread,
    pub writes: bool,
    /// The statement that made it, and when that started.
    pub mark: Mark,
    pub time: u64,
}

/// Lanes that are about to start a statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Here {
    pub warp: Warp,
    pub mask: u32,
    pub mark: Mark,
    /// How many their warp has started before.
    pub before: u64,
}

/// A call that has yet to return.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caller {
    pub mark: Mark,
    /// Of machine code, at the call.
    pub stack_pointer: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct WarpRecord {
    statements: u64,
    /// When it started the last.
    time: u64,
    /// By lane, once any has called.
    stacks: Vec<Vec<Caller>>,
    /// Lanes whose last statement was a call or a return, and which may or may not have taken it.
    in_transit: u32,
}

impl WarpRecord {
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + self.stacks.iter().map(|stack| size_of_val(stack) + size_of_val(&stack[..])).sum::<usize>()
    }

    /// The calls that a lane is in, if it is at this statement. The innermost is last.
    pub fn callers(&self, lane: usize, at: Mark) -> &[Caller] {
        let is_back = |call: &Caller| matches!(at.statement.checked_sub(call.mark.statement), Some(0 | 1));
        match self.stacks.get(lane).map_or(&[][..], |stack| stack) {
            [outer @ .., last] if self.in_transit >> lane & 1 != 0 && is_back(last) => outer,
            all => all,
        }
    }
}

pub(super) struct Tracer<'a> {
    pub program: &'a Program,
    pub traps: &'a Traps,
    pub times: Range<u64>,
    pub clock: &'a mut Clock,
    pub undo: &'a mut Undo,
    pub hits: &'a mut Vec<Hit>,
}

pub(super) struct WarpTracer<'a, 'b> {
    tracer: &'a mut Tracer<'b>,
    warp: Warp,
    record: &'a mut WarpRecord,
    has_watched_slots: bool,
}

impl<'b> Tracer<'b> {
    pub fn of<'a>(&'a mut self, warp: Warp, record: &'a mut WarpRecord) -> WarpTracer<'a, 'b> {
        let has_watched_slots = self
            .traps
            .watches
            .iter()
            .any(|it| it.owner.warp == warp && matches!(it.place, Watched::Slots(_)));
        WarpTracer { tracer: self, warp, record, has_watched_slots }
    }
}

impl WarpTracer<'_, '_> {
    fn should_stop(&self, mark: Mark) -> bool {
        let (Tracer { traps, times, clock, hits, .. }, Warp { block, number }) = (&*self.tracer, self.warp);
        clock.time >= times.start
            && (clock.time >= times.end
                || !hits.is_empty()
                || traps.statements.get(mark.statement as usize) == Some(&true)
                || traps.warp.is_some_and(|warp| warp == self.warp || warp == clock.previous)
                || traps.moments.contains(&Moment { block, warp: number, before: self.record.statements }))
    }

    fn hit(&mut self, event: &Event, watch: usize, lane: usize, writes: bool) {
        let Some(mark) = self.tracer.program.owners[event.step] else { return };
        let (thread, time) = (Thread { warp: self.warp, lane }, self.record.time);
        // Of the lanes that write one place together, the last wins.
        self.tracer.hits.pop_if(|last| (last.watch, last.time, last.writes) == (watch, time, writes));
        self.tracer.hits.push(Hit { watch, thread, writes, mark, time });
    }

    fn reach(&mut self, context: &Context, event: &Event, reach: Reach) {
        let (launch, watches) = (context.launch(), &self.tracer.traps.watches);
        for lane in lanes_of(event.mask) {
            let address = event.srcs[reach.source][lane];
            let (space, start) =
                if reach.space == Space::Generic { Space::resolve(address) } else { (reach.space, address) };
            let bytes =
                start..start.saturating_add(reach.size.map_or_else(|| event.srcs[2][lane], u64::from));
            if reach.writes && space == Space::Global {
                self.tracer.undo.save(&launch.arena, bytes.clone());
            }
            for (index, &Watch { ref place, owner, reads, writes }) in watches.iter().enumerate() {
                let overlaps = matches!(place, Watched::Memory(own, watched) if *own == space && watched.start < bytes.end && bytes.start < watched.end);
                let is_owner = || match space {
                    Space::Local => owner == Thread { warp: self.warp, lane },
                    Space::Shared => {
                        owner.warp.cluster(&launch.shape).0 == self.warp.cluster(&launch.shape).0
                    }
                    _ => true,
                };
                if overlaps && (reads && reach.reads || writes && reach.writes) && is_owner() {
                    self.hit(event, index, lane, reach.writes);
                }
            }
        }
    }
}

impl Observer for WarpTracer<'_, '_> {
    #[inline]
    fn mark(&mut self, _: &Context, mark: Mark, _: usize, mask: u32, slots: &[Lanes]) -> Result<(), Halt> {
        for lane in lanes_of(self.record.in_transit & mask) {
            let depth = self.record.callers(lane, mark).len();
            self.record.stacks[lane].truncate(depth);
        }
        self.record.in_transit &= !mask;
        if self.should_stop(mark) {
            self.tracer.clock.here =
                Some(Here { warp: self.warp, mask, mark, before: self.record.statements });
            return Err(Halt::Stopped);
        }
        let (Tracer { program, clock, .. }, record) = (&mut *self.tracer, &mut *self.record);
        (record.statements, record.time) = (record.statements + 1, clock.time);
        (clock.time, clock.previous) = (clock.time + 1, self.warp);
        if let flow @ (Flow::Call | Flow::Return | Flow::End) = program.statement(mark).flow {
            record.stacks.resize(WARP, Vec::new());
            record.in_transit |= mask;
            if flow == Flow::Call {
                let pointer = program.stack_pointer.map_or(&[0; WARP], |slot| &slots[slot as usize]);
                lanes_of(mask)
                    .for_each(|lane| record.stacks[lane].push(Caller { mark, stack_pointer: pointer[lane] }));
            }
        }
        Ok(())
    }

    #[inline]
    fn follows_values(&self, _: usize) -> bool {
        self.has_watched_slots
    }

    #[inline]
    fn before(&mut self, context: &mut Context, event: &Event) -> Result<bool, Halt> {
        let watches = &self.tracer.traps.watches;
        if let Op::Memory(op) = event.op {
            let reaches = op.reaches().into_iter();
            reaches
                .filter(|it| it.writes || !watches.is_empty())
                .for_each(|reach| self.reach(context, event, reach));
        }
        for (index, Watch { place, owner, .. }) in watches.iter().enumerate() {
            let is_written =
                matches!(place, Watched::Slots(slots) if slots.iter().any(|slot| event.dsts.contains(slot)));
            if is_written && owner.warp == self.warp && owner.is_in(event.mask) {
                self.hit(event, index, owner.lane, true);
            }
        }
        Ok(true)
    }

    /// Clocks show the debugger's time, so that they read the same in a replay.
    #[inline]
    fn after(&mut self, _: &mut Context, event: &Event, results: &mut [Lanes]) {
        if let Op::System(SystemOp::Clock | SystemOp::Timer) = event.op {
            results[0] = [self.tracer.clock.time; WARP];
        }
    }
}
