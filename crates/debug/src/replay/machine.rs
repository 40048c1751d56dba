//! Runs a launch's clusters in turn, on this thread, and can stop before any statement.
//!
//! A cluster runs until it ends or spins. Each time that one spins, one more starts if there is room.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use softwarp_interp::Paths;
use softwarp_ir::ops::Special;
use softwarp_machine::{Engine, Halt, Launch, Progress, Resident, Saved, Turn};

use super::history::Undo;
use super::tracer::{Here, Hit, Tracer, Traps, WarpRecord};
use crate::program::Program;
use crate::thread::Warp;

pub struct Machine {
    pub program: Arc<Program>,
    pub launch: Arc<Launch>,
    resident_limit: usize,
    /// The first has the turn.
    pub(super) clusters: VecDeque<(Resident, ClusterRecord)>,
    pub clock: Clock,
    /// How the launch ended, if it has.
    pub end: Option<Result<(), Halt>>,
}

/// How far the launch has got.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clock {
    pub time: u64,
    /// The warp that is about to start a statement, and the one that started the last.
    pub(super) here: Option<Here>,
    pub previous: Warp,
    /// Those that have been made.
    pub(super) switches: usize,
    /// All clusters before this one have started, and so have those that are `early`.
    next_cluster: u64,
    early: BTreeSet<u64>,
}

#[derive(Clone, PartialEq)]
pub(super) struct ClusterRecord {
    pub index: u64,
    seat: u32,
    /// The rank of a block whose turn has begun, and the strands that have yet to finish theirs.
    pub turn: Option<(usize, VecDeque<Paths>)>,
    /// The rank and number of the warp that goes first in its block's turns.
    favourite: Option<(usize, usize)>,
    /// By rank, then by number.
    pub warps: Vec<Vec<WarpRecord>>,
}

/// All of a machine that stands before a statement.
#[derive(Clone, PartialEq)]
pub(super) struct State {
    pub clock: Clock,
    clusters: Vec<(Saved, ClusterRecord)>,
}

impl State {
    pub fn size(&self) -> usize {
        let records =
            |record: &ClusterRecord| record.warps.iter().flatten().map(WarpRecord::size).sum::<usize>();
        self.clusters.iter().map(|(saved, record)| saved.size() + records(record)).sum()
    }
}

impl ClusterRecord {
    fn put_favourite_first(&mut self) {
        if let Some((rank, strands)) = &mut self.turn {
            strands.make_contiguous().sort_by_key(|paths| Some((*rank, paths.warp)) != self.favourite);
        }
    }

    fn take_turn(&mut self, tracer: &mut Tracer, mut turn: Turn) -> Result<(), Halt> {
        let interpreter = &tracer.program.interpreter;
        if self.turn.is_none() {
            let ready: Vec<_> = turn.ready.iter().collect();
            self.turn = Some((
                turn.rank,
                ready.into_iter().map(|strand| interpreter.begin(&mut turn, strand)).collect(),
            ));
            self.put_favourite_first();
        }
        while let Some((rank, strands)) = &mut self.turn {
            let Some(paths) = strands.front_mut() else { break };
            let warp = Warp { block: turn.context.block(), number: paths.warp };
            interpreter.proceed(
                &mut tracer.of(warp, &mut self.warps[*rank][paths.warp]),
                &mut turn,
                paths,
            )?;
            strands.pop_front();
        }
        self.turn = None;
        Ok(())
    }
}

impl Machine {
    pub(super) fn new(program: Arc<Program>, launch: Arc<Launch>, resident_limit: usize) -> Machine {
        Machine {
            program,
            launch,
            resident_limit,
            clusters: VecDeque::new(),
            clock: Clock::default(),
            end: None,
        }
    }

    pub fn here(&self) -> Option<Here> {
        self.clock.here
    }

    /// Stops at a trap from the start of `times` on, and at their end at the latest.
    pub(super) fn run(&mut self, traps: &Traps, times: Range<u64>, undo: &mut Undo) -> Vec<Hit> {
        let (program, mut hits) = (self.program.clone(), Vec::new());
        while self.end.is_none() {
            let Some((resident, record)) = self.clusters.front_mut() else {
                self.end = self.start_next(None).map(|started| (!started).then_some(())).transpose();
                continue;
            };
            let mut tracer = Tracer {
                program: &program,
                traps,
                times: times.clone(),
                clock: &mut self.clock,
                undo,
                hits: &mut hits,
            };
            let outcome = match resident.run_with(|_, turn| record.take_turn(&mut tracer, turn)) {
                Err(Halt::Stopped) => return hits,
                Err(halt) => Err(halt),
                Ok(Progress::Done) => match self.clusters.pop_front() {
                    Some((resident, _)) if self.clusters.is_empty() => self.start_next(Some(resident)),
                    _ => Ok(false),
                },
                Ok(Progress::Spinning) => {
                    self.clusters.rotate_left(1);
                    self.start_next(None)
                }
            };
            self.end = outcome.err().map(Err);
        }
        self.clock.here = None;
        hits
    }

    pub(super) fn has_started(&self, cluster: u64) -> bool {
        cluster < self.clock.next_cluster || self.clock.early.contains(&cluster)
    }

    /// Says whether there was one, and room for it.
    fn start_next(&mut self, used: Option<Resident>) -> Result<bool, Halt> {
        while self.clock.early.remove(&self.clock.next_cluster) {
            self.clock.next_cluster += 1;
        }
        let started = self.clock.next_cluster < self.launch.shape.clusters()
            && self.start(self.clock.next_cluster, used)?;
        self.clock.next_cluster += u64::from(started);
        Ok(started)
    }

    fn start(&mut self, index: u64, used: Option<Resident>) -> Result<bool, Halt> {
        if self.clusters.len() >= self.resident_limit {
            return Ok(false);
        }
        let (mut resident, shape) = (used.map_or_else(|| self.new_resident(), Ok)?, self.launch.shape);
        let is_free = |seat: &u32| self.clusters.iter().all(|(_, record)| record.seat != *seat);
        let seat = (0..Special::SEATS).find(is_free).unwrap_or(0);
        resident.start(index..index + 1, seat);
        let warps =
            vec![vec![WarpRecord::default(); shape.warps_per_block()]; shape.blocks_per_cluster() as usize];
        self.clusters
            .push_back((resident, ClusterRecord { index, seat, turn: None, favourite: None, warps }));
        Ok(true)
    }

    fn new_resident(&self) -> Result<Resident, Halt> {
        let (mut resident, engine) =
            (Resident::default(), self.program.interpreter.clone() as Arc<dyn Engine>);
        resident.prepare(&self.launch, &engine).map(|()| resident)
    }

    /// Puts a warp first in line, and starts its cluster if need be.
    pub(super) fn switch_to(&mut self, warp: Warp) {
        self.clock.switches += 1;
        let (index, rank) = warp.cluster(&self.launch.shape);
        if !self.has_started(index) {
            match self.start(index, None) {
                Ok(started) => self.clock.early.extend(started.then_some(index)),
                Err(halt) => self.end = Some(Err(halt)),
            }
        }
        if let Some(place) = self.clusters.iter().position(|(_, record)| record.index == index) {
            self.clusters.make_contiguous()[..=place].rotate_right(1);
            self.clusters[0].1.favourite = Some((rank, warp.number));
            self.clusters[0].1.put_favourite_first();
        }
    }

    pub(super) fn save(&self) -> State {
        State {
            clock: self.clock.clone(),
            clusters: self.clusters.iter().map(|(it, record)| (it.save(), record.clone())).collect(),
        }
    }

    pub(super) fn restore(&mut self, state: &State) -> Result<(), Halt> {
        (self.clock, self.end) = (state.clock.clone(), None);
        self.clusters.clear();
        for (saved, record) in &state.clusters {
            let mut resident = self.new_resident()?;
            resident.restore(saved);
            self.clusters.push_back((resident, record.clone()));
        }
        Ok(())
    }
}
