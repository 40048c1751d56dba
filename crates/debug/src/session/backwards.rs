//! Motions towards the launch's start. Each replays one stretch of time after another, the latest first, until it
//! has seen where to go.

use std::ops::ControlFlow::{self, Break, Continue};

use softwarp_device::{Error, Result};

use super::{Motion, Origin, Session, Stop};
use crate::replay::{Here, Hit, Status, Traps};
use crate::thread::Thread;
use crate::values::Value;

/// Something that a search passes.
#[derive(Clone)]
struct Passed {
    time: u64,
    thread: Thread,
    stop: Stop,
    /// For a step of the warp in focus: its lanes, and how many calls deep they are.
    step: Option<(Here, usize)>,
}

impl Session {
    pub(super) fn backwards(&mut self, motion: Motion, origin: Origin) -> Result<Stop> {
        let (focus, now, program) = (self.focus, self.replay.time(), self.program.clone());
        if motion != Motion::Continue && self.replay.machine.group_of(focus).status == Status::Unstarted {
            return Err(Error::invalid("the warp in focus has not started"));
        }
        let note = |session: &mut Session, hits: Vec<Hit>, here: Option<Here>, passed: &mut Vec<Passed>| {
            passed
                .extend(hits.into_iter().filter_map(|hit| Some(Passed::access(hit, session.stop_for(hit)?))));
            let (Some(here), time) = (here, session.replay.time()) else { return };
            passed.extend(match session.stop_at(here, motion) {
                Some((stop, thread)) => Some(Passed { time, thread, stop, step: None }),
                None if motion == Motion::Continue || here.warp != focus.warp => None,
                None => Some(Passed {
                    time,
                    thread: here.warp.nearest(focus.lane, here.mask),
                    stop: Stop::Step,
                    step: Some((here, session.depth(here))),
                }),
            });
        };
        // A line is entered at its start, so the search goes on until the thread is on another.
        let mut found: Option<Passed> = None;
        let searched = self.search(&self.traps(motion), note, |passed| {
            let Some((here, depth)) = passed.step else {
                found = Some(passed);
                return Break(());
            };
            let (line, is_own) = (program.line_key(here.mark), focus.is_in(here.mask));
            let is_other = |(later, later_depth): (Here, usize)| {
                (program.line_key(later.mark), later_depth) != (line, depth)
            };
            let is_candidate = match motion {
                Motion::Instruction { over } => !over || depth <= origin.depth,
                Motion::Line { over } => is_own && line.is_some() && (!over || depth <= origin.depth),
                _ => is_own && depth < origin.depth,
            };
            if is_candidate && found.as_ref().and_then(|found| found.step).is_some_and(is_other) {
                return Break(());
            }
            found = is_candidate.then_some(passed).or(found.take());
            if here.before == 0 || is_candidate && !matches!(motion, Motion::Line { .. }) {
                Break(())
            } else {
                Continue(())
            }
        })?;
        match found {
            _ if !searched => self.interrupted(),
            Some(Passed { time, thread, stop, .. }) => self.seek(time).map(|()| self.arrive(stop, thread)),
            None if motion == Motion::Continue || now == 0 => self.restart(),
            None => self.seek(now).and(Err(Error::invalid("the thread has done nothing before this"))),
        }
    }

    /// Goes to the statement that last wrote where a value is kept, if any did.
    pub(crate) fn last_write(&mut self, value: &Value) -> Result<Option<Stop>> {
        let traps = Traps { watches: vec![self.watch_on(value, false, true)?], ..Traps::default() };
        let (now, frame, mut found) = (self.replay.time(), self.frame, None);
        self.begin(Motion::Continue)?;
        let note = |_: &mut Session, hits: Vec<Hit>, _, passed: &mut Vec<Passed>| {
            passed.extend(hits.into_iter().map(|hit| Passed::access(hit, Stop::Access(None, hit))));
        };
        let searched = self.search(&traps, note, |passed| {
            found = Some(passed);
            Break(())
        })?;
        match found {
            _ if !searched => self.interrupted().map(Some),
            Some(Passed { time, thread, stop, .. }) => {
                self.seek(time).map(|()| Some(self.arrive(stop, thread)))
            }
            None => {
                self.frame = frame;
                self.seek(now).map(|()| None)
            }
        }
    }

    fn interrupted(&mut self) -> Result<Stop> {
        self.follow();
        Ok(Stop::Interrupted)
    }

    /// `note` sees each pause before now, and `judge` what it noted, the latest first. Says whether it was left to finish.
    fn search(
        &mut self,
        traps: &Traps,
        note: impl Fn(&mut Session, Vec<Hit>, Option<Here>, &mut Vec<Passed>),
        mut judge: impl FnMut(Passed) -> ControlFlow<()>,
    ) -> Result<bool> {
        let mut end = self.replay.time();
        while end > 0 {
            let start = self.replay.rewind_before(end).map_err(|halt| self.explain(halt))?;
            if self.is_interrupted() {
                return Ok(false);
            }
            let mut passed = Vec::new();
            note(self, Vec::new(), self.replay.machine.here(), &mut passed);
            while self.replay.time() < end && self.replay.machine.end.is_none() {
                let hits = self.replay.advance(traps, end);
                note(
                    self,
                    hits,
                    self.replay.machine.here().filter(|_| self.replay.time() < end),
                    &mut passed,
                );
            }
            if passed.into_iter().rev().try_for_each(&mut judge).is_break() {
                break;
            }
            end = start;
        }
        Ok(true)
    }
}

impl Passed {
    fn access(hit: Hit, stop: Stop) -> Passed {
        Passed { time: hit.time, thread: hit.thread, stop, step: None }
    }
}
