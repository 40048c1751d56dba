//! Motions towards the launch's end.

use softwarp_device::{Blame, Error, Result};

use super::{Motion, Origin, Session, Stop};
use crate::replay::{Here, Status};
use crate::thread::{Thread, Warp};

impl Session {
    /// From time 0, and so it may stop there.
    pub(crate) fn run(&mut self) -> Result<Stop> {
        self.restart()?;
        match self.replay.machine.here().and_then(|here| self.stop_at(here, Motion::Continue)) {
            Some((stop, thread)) => Ok(self.arrive(stop, thread)),
            None => self.go(Motion::Continue, false),
        }
    }

    pub(super) fn forwards(&mut self, motion: Motion, origin: Origin) -> Result<Stop> {
        let focus = self.focus;
        if motion != Motion::Continue && self.replay.machine.end.is_none() {
            if self.has_exited(focus.warp) {
                return Err(Error::invalid("the warp in focus has exited")
                    .with_help("`info cuda warps` lists the others"));
            }
            self.replay.prefer(focus.warp);
        }
        let traps = self.traps(motion);
        while self.replay.machine.end.is_none() {
            for hit in self.replay.advance(&traps, u64::MAX) {
                if let Some(stop) = self.stop_for(hit) {
                    self.focus = hit.thread;
                    return Ok(stop);
                }
            }
            let Some(here) = self.replay.machine.here() else { break };
            if let Some((stop, thread)) = self.stop_at(here, motion).filter(|_| self.reported != Some(here)) {
                return Ok(self.arrive(stop, thread));
            }
            let has_arrived = motion != Motion::Continue && self.has_arrived(here, motion, origin);
            if has_arrived || self.is_interrupted() {
                self.follow();
                return Ok(if has_arrived { Stop::Step } else { Stop::Interrupted });
            }
        }
        self.conclude()
    }

    fn has_exited(&mut self, warp: Warp) -> bool {
        self.replay.machine.groups(warp).iter().all(|group| group.status == Status::Exited)
    }

    /// An instruction is the warp's next, whichever lanes run it. The other motions follow the thread.
    fn has_arrived(&mut self, here: Here, motion: Motion, origin: Origin) -> bool {
        let focus = self.focus;
        if here.warp != focus.warp {
            return self.has_exited(focus.warp);
        }
        let (depth, line) = (self.depth(here), self.program.line_key(here.mark));
        match motion {
            Motion::Instruction { over } => !over || depth <= origin.depth,
            _ if !focus.is_in(here.mask) => self.replay.machine.group_of(focus).status == Status::Exited,
            Motion::Line { over: true } if depth > origin.depth => false,
            Motion::Line { .. } => {
                line.is_some()
                    && (depth != origin.depth || line != origin.mark.and_then(|it| self.program.line_key(it)))
            }
            _ => depth < origin.depth,
        }
    }

    fn conclude(&mut self) -> Result<Stop> {
        let Some(Err(halt)) = self.replay.machine.end.clone() else {
            let last = self.replay.machine.clock.previous;
            self.focus = last.nearest(self.focus.lane, last.lanes(&self.shape()));
            return Ok(Stop::End);
        };
        let error = self.explain(halt);
        let site =
            error.site.as_ref().filter(|_| error.blame() == Blame::Kernel).ok_or_else(|| error.clone())?;
        (self.focus, self.has_failed) = (Thread::at(site.block, site.thread, &self.shape()), true);
        Ok(Stop::Fault(error))
    }
}
