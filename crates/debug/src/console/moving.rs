//! Commands that move through time, and what they say on stopping.

use softwarp_device::Result;
use softwarp_ir::notes::Mark;

use super::{Console, count};
use crate::replay::{Hit, Status};
use crate::session::{Motion, Stop, Trigger};
use crate::thread::Thread;

impl Console {
    pub(super) fn run(&mut self, _: &str) -> Result<()> {
        let stop = self.session.run()?;
        self.report(stop, None, false);
        Ok(())
    }

    pub(super) fn start(&mut self, _: &str) -> Result<()> {
        let stop = self.session.restart()?;
        self.report(stop, None, false);
        Ok(())
    }

    pub(super) fn go(&mut self, motion: Motion, backwards: bool, times: &str) -> Result<()> {
        let (focus, mut stop) = (self.session.focus, Stop::Step);
        for _ in 0..count(times)? {
            stop = self.session.go(motion, backwards)?;
            if !matches!(
                (&stop, motion),
                (Stop::Step, _) | (Stop::Breakpoint(_) | Stop::Access(..), Motion::Continue)
            ) {
                break;
            }
        }
        self.report(stop, Some(focus), backwards);
        Ok(())
    }

    pub(super) fn last_write(&mut self, expression: &str) -> Result<()> {
        let value = self.session.evaluate(expression)?;
        let shown = self.session.scope().show(&value, None)?;
        match self.session.last_write(&value)? {
            Some(stop @ Stop::Access(..)) => {
                self.say(format!("{expression} = {shown} was written by the instruction that is now next"));
                self.report(stop, None, true);
            }
            Some(stop) => self.report(stop, None, true),
            None => self.say(format!("{expression} = {shown} has not been written since the launch began")),
        }
        Ok(())
    }

    fn report(&mut self, stop: Stop, old_focus: Option<Thread>, backwards: bool) {
        match &stop {
            Stop::Step | Stop::Access(None, _) => {}
            Stop::Breakpoint(number) => self.report_breakpoint(*number),
            Stop::Access(Some(number), hit) => self.report_access(*number, hit, backwards),
            Stop::Finding(index) => self.say(self.session.findings[*index].render()),
            Stop::Fault(error) => self.say(format!("Fault: {}", error.message)),
            Stop::Start => self.say("At the start of the launch"),
            Stop::End => {
                self.say("The kernel has ended; `last-write` and the reverse commands go back into it")
            }
            Stop::Interrupted => self.say("Interrupted"),
        }
        if !matches!(stop, Stop::End) {
            self.show_position(!matches!(stop, Stop::Step) || old_focus != Some(self.session.focus));
        }
        self.stop = Some(stop);
    }

    fn report_breakpoint(&mut self, number: u32) {
        self.say(format!("Breakpoint {number}"));
        let point = self.session.points.iter().find(|point| point.number == number);
        let condition = point.and_then(|point| point.condition.expression.clone());
        if let Some(error) = condition.and_then(|it| self.session.scope().holds(&it).err()) {
            self.say(format!("Its condition cannot be tested: {}", error.message));
        }
    }

    fn report_access(&mut self, number: u32, hit: &Hit, backwards: bool) {
        let Some(point) = self.session.points.iter().find(|point| point.number == number).cloned() else {
            return;
        };
        let Trigger::Access(watch, value) = &point.trigger else { return };
        let (shown, verb) =
            (self.session.show_again(watch.owner, value), if hit.writes { "written" } else { "read" });
        let program = self.session.program.clone();
        let statement = program.statement(hit.mark);
        self.say(match backwards {
            true => format!("Watchpoint {number}: {} = {shown} is about to be {verb}", point.text),
            false => format!(
                "Watchpoint {number}: {} = {shown} was {verb} by `{}` in {}",
                point.text,
                statement.text,
                program.place(statement)
            ),
        });
    }

    /// Where the focus is, in its chosen frame.
    pub(super) fn show_position(&mut self, with_focus: bool) {
        let (focus, shape) = (self.session.focus, self.session.shape());
        let status = self.session.replay.machine.group_of(focus).status;
        if with_focus || status != Status::Active {
            let status = Some(status)
                .filter(|&status| status != Status::Active)
                .map(|status| format!(": {}", status.name()));
            self.say(format!("[{}{}]", focus.describe(&shape), status.unwrap_or_default()));
        }
        if let Some(frame) = self.session.scope().frame {
            self.show_statement(frame.mark);
        }
    }

    fn show_statement(&mut self, mark: Mark) {
        let program = self.session.program.clone();
        let statement = program.statement(mark);
        self.say(program.place(statement));
        if let Some((file, line)) = program.source(statement) {
            self.show_source(file, line..=line);
        }
        self.show_instruction(statement, true);
    }
}
