//! A launch that can be run to any time, later or earlier.
//!
//! The schedule is fixed but for *switches*, by which the user gives a warp its turn early. Those are recorded and
//! made again whenever their time comes again.

mod history;
mod machine;
mod tracer;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use softwarp_device::{Heap, Staged};
use softwarp_machine::{Halt, Host, Launch};

use self::history::History;
pub use self::history::MEMORY_LIMIT;
pub use self::machine::Machine;
pub use self::tracer::{Caller, Here, Hit, Traps, Watch, Watched};
pub use self::view::Status;
use crate::program::Program;
use crate::thread::Warp;

/// A snapshot is taken at each multiple of this time. Tests want many in short launches.
const INTERVAL: u64 = if cfg!(test) { 1 << 6 } else { 1 << 17 };

/// Keeps a kernel from printing again what it has printed.
struct Gate {
    host: Arc<dyn Host>,
    is_shut: AtomicBool,
}

impl Host for Gate {
    fn print(&self, text: &[u8]) {
        if !self.is_shut.load(Relaxed) {
            self.host.print(text);
        }
    }

    fn malloc(&self, size: u64) -> u64 {
        self.host.malloc(size)
    }

    fn free(&self, address: u64) -> bool {
        self.host.free(address)
    }
}

pub struct Replay {
    pub machine: Machine,
    history: History,
    /// Each with its time, in order.
    switches: Vec<(u64, Warp)>,
    gate: Arc<Gate>,
    /// What came before this time has had its say.
    frontier: u64,
}

impl Replay {
    /// It stands at time 0.
    pub fn new(
        program: Arc<Program>,
        Staged { launch, resident_limit, workspace }: Staged,
        heap: Heap,
    ) -> Replay {
        let gate = Arc::new(Gate { host: launch.host.clone(), is_shut: false.into() });
        let launch = Arc::new(Launch { host: gate.clone(), shuffle: None, ..launch });
        let (mut machine, mut history) =
            (Machine::new(program, launch, resident_limit), History::new(heap, workspace));
        machine.run(&Traps::default(), 0..0, &mut history.undo);
        history.snapshot(&machine);
        Replay { machine, history, switches: Vec::new(), gate, frontier: 0 }
    }

    pub fn time(&self) -> u64 {
        self.machine.clock.time
    }

    /// How many there are, and the bytes that count against the limit.
    pub fn snapshots(&self) -> (usize, usize) {
        self.history.size()
    }

    /// Runs at least one statement, and stops at a trap, at `until`, at the end, or when it sees fit.
    pub fn advance(&mut self, traps: &Traps, until: u64) -> Vec<Hit> {
        let now = self.time();
        let switch = self.switches.get(self.machine.clock.switches).map(|&(time, _)| time);
        let frontier = Some(self.frontier).filter(|&frontier| now < frontier);
        self.gate.is_shut.store(frontier.is_some(), Relaxed);
        let until =
            switch.into_iter().chain(frontier).fold(until.min((now / INTERVAL + 1) * INTERVAL), u64::min);
        let mut hits = self.machine.run(traps, now + 1..until, &mut self.history.undo);
        self.frontier = self.frontier.max(self.time());
        if self.time().is_multiple_of(INTERVAL) && self.machine.end.is_none() {
            self.history.snapshot(&self.machine);
        }
        hits.extend(self.make_switches(traps));
        hits
    }

    fn make_switches(&mut self, traps: &Traps) -> Vec<Hit> {
        let mut hits = Vec::new();
        while let Some(&(time, warp)) =
            self.switches.get(self.machine.clock.switches).filter(|it| it.0 == self.time())
        {
            self.machine.switch_to(warp);
            hits.extend(self.machine.run(traps, time..time, &mut self.history.undo));
        }
        hits
    }

    /// Gives a warp the next turn that it can take, and forgets the switches that lay ahead.
    pub fn prefer(&mut self, warp: Warp) {
        let (now, is_current) = (self.time(), self.machine.here().is_none_or(|here| here.warp == warp));
        if let Some((time, _)) = self.switches.drain(self.machine.clock.switches..).next() {
            self.frontier = self.frontier.min(time);
        }
        if !is_current {
            self.switches.push((now, warp));
            self.frontier = now;
            self.make_switches(&Traps::default());
        }
    }

    pub fn seek(&mut self, time: u64) -> Result<(), Halt> {
        if time < self.time() {
            self.history.restore(&mut self.machine, time)?;
            self.make_switches(&Traps::default());
        }
        while self.time() < time && self.machine.end.is_none() {
            self.advance(&Traps::default(), time);
        }
        Ok(())
    }

    /// Goes to the start of the stretch of time that ends at `end`, for a search to run through it.
    pub fn rewind_before(&mut self, end: u64) -> Result<u64, Halt> {
        let start = (end - 1) / INTERVAL * INTERVAL;
        self.seek(start).map(|()| start)
    }
}

#[cfg(test)]
mod tests;
