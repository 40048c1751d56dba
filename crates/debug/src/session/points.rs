//! Breakpoints and watchpoints.

use softwarp_check::Moment;
use softwarp_device::{Error, Result};
use softwarp_ir::address::Space;
use softwarp_ir::lanes_of;

use super::{Motion, Session, Stop};
use crate::replay::{Here, Hit, Traps, Watch, Watched};
use crate::thread::Thread;
use crate::values::{Expression, Place, Value};

#[derive(Clone)]
pub struct Point {
    pub number: u32,
    /// As the user gave it.
    pub text: String,
    pub trigger: Trigger,
    pub condition: Condition,
    pub is_enabled: bool,
    /// Whether it goes once it is hit.
    pub is_temporary: bool,
}

#[derive(Clone)]
pub enum Trigger {
    Statements(Vec<u32>),
    /// The value is as it was when the watch was set.
    Access(Watch, Value),
}

#[derive(Clone, Default)]
pub struct Condition {
    pub block: Option<[u32; 3]>,
    pub thread: Option<[u32; 3]>,
    pub expression: Option<Expression>,
}

impl Session {
    pub(crate) fn add_point(&mut self, text: &str, trigger: Trigger, condition: Condition) -> &mut Point {
        self.points_made += 1;
        let (number, text) = (self.points_made, text.into());
        self.points.push_mut(Point {
            number,
            text,
            trigger,
            condition,
            is_enabled: true,
            is_temporary: false,
        })
    }

    /// What a breakpoint means by a place, seen from the focus.
    pub(crate) fn find(&mut self, place: &str) -> Result<Vec<u32>> {
        let near = self.scope().frame.map(|frame| frame.mark).unwrap_or_default();
        self.program.find(place, self.program.statement(near))
    }

    /// A watch on where a value is kept.
    pub(crate) fn watch_on(&self, value: &Value, reads: bool, writes: bool) -> Result<Watch> {
        let place = match &value.place {
            Place::Memory(Space::Param | Space::Const, _) if writes => {
                return Err(Error::invalid("no kernel can write that"));
            }
            &Place::Memory(space, address) => Watched::Memory(
                space,
                address..address.saturating_add(self.names.symbols.size(&value.ty).max(1)),
            ),
            Place::Held(_, regs) if !regs.is_empty() && !reads => {
                Watched::Slots(regs.iter().map(|&reg| self.program.interpreter.slot(reg)).collect())
            }
            Place::Held(..) => {
                return Err(Error::invalid("only memory, and writes to a register, can be watched"));
            }
        };
        Ok(Watch { place, owner: self.focus, reads, writes })
    }

    /// What a value that was found earlier holds now.
    pub(crate) fn show_again(&mut self, owner: Thread, value: &Value) -> String {
        let mut scope = self.scope_of(owner, 0);
        let value = scope.refreshed(value);
        scope.show_or_why(value, None)
    }

    fn watchpoints(&self) -> impl Iterator<Item = (&Point, &Watch)> {
        let enabled = self.points.iter().filter(|point| point.is_enabled);
        enabled.filter_map(|point| {
            if let Trigger::Access(watch, _) = &point.trigger { Some((point, watch)) } else { None }
        })
    }

    pub(super) fn traps(&self, motion: Motion) -> Traps {
        let mut statements = vec![false; self.program.statements().len()];
        for point in self.points.iter().filter(|point| point.is_enabled) {
            if let Trigger::Statements(own) = &point.trigger {
                own.iter().for_each(|&statement| statements[statement as usize] = true);
            }
        }
        let (moments, watches) = (
            self.findings.iter().filter_map(|it| it.moment).collect(),
            self.watchpoints().map(|it| it.1.clone()).collect(),
        );
        Traps { statements, warp: (motion != Motion::Continue).then_some(self.focus.warp), moments, watches }
    }

    /// A condition that cannot be evaluated holds, so that the user gets to see why.
    fn satisfies(&mut self, thread: Thread, condition: &Condition) -> bool {
        condition.block.is_none_or(|block| block == thread.warp.block)
            && condition.thread.is_none_or(|own| own == thread.coordinates(&self.shape()))
            && condition
                .expression
                .as_ref()
                .is_none_or(|it| self.scope_of(thread, 0).holds(it).unwrap_or(true))
    }

    /// Whether an access that was just made stops a motion.
    pub(super) fn stop_for(&mut self, hit: Hit) -> Option<Stop> {
        let Point { number, condition, .. } = self.watchpoints().nth(hit.watch)?.0.clone();
        self.satisfies(hit.thread, &condition).then_some(Stop::Access(Some(number), hit))
    }

    /// Whether the statement that is about to start stops a motion, and for which thread. While one warp steps, the
    /// others pass breakpoints.
    pub(super) fn stop_at(&mut self, here: Here, motion: Motion) -> Option<(Stop, Thread)> {
        let moment = Some(Moment { block: here.warp.block, warp: here.warp.number, before: here.before });
        if let Some(index) = self.findings.iter().position(|finding| finding.moment == moment) {
            let [block, thread] = self.findings[index].sides.first()?.thread?;
            return Some((Stop::Finding(index), Thread::at(block, thread, &self.shape())));
        }
        if motion != Motion::Continue && here.warp != self.focus.warp {
            return None;
        }
        for index in 0..self.points.len() {
            let point = &self.points[index];
            if point.is_enabled
                && matches!(&point.trigger, Trigger::Statements(own) if own.contains(&here.mark.statement))
            {
                let (number, condition) = (point.number, point.condition.clone());
                let own = Some(self.focus).filter(|focus| focus.warp == here.warp && focus.is_in(here.mask));
                let mut threads =
                    own.into_iter().chain(lanes_of(here.mask).map(|lane| Thread { warp: here.warp, lane }));
                if let Some(thread) = threads.find(|&thread| self.satisfies(thread, &condition)) {
                    return Some((Stop::Breakpoint(number), thread));
                }
            }
        }
        None
    }

    pub(super) fn arrive(&mut self, stop: Stop, thread: Thread) -> Stop {
        if let Stop::Breakpoint(number) = stop {
            self.points.retain(|point| point.number != number || !point.is_temporary);
        }
        (self.focus, self.reported) = (thread, self.replay.machine.here());
        stop
    }
}
