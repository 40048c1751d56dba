//! A cluster of blocks that has started and not yet ended.

mod saved;

use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions};
use softwarp_ir::WARP;
use softwarp_ir::ops::Special;

pub use self::saved::Saved;
use crate::launch::coordinates;
use crate::schedule::Scheduler;
use crate::{
    Context, Engine, FaultKind, Frame, Halt, Launch, MARGIN, MAX_WARPS, Meeting, Site, Strand, Strands,
    YIELD_TRIPS,
};

/// Rounds in which a strand polled, after which [`Resident::run`] lets others have a turn.
const PATIENCE: u32 = 16;

/// Memory past this size is not kept for the next launch.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// It keeps polling, perhaps for a block or a stream that has not started. Run it again later.
    Spinning,
}

/// Zeroed pages that are reused while they are large enough.
#[derive(Default)]
struct Pages(Option<MmapMut>);

impl Pages {
    fn provide(&mut self, size: usize) -> Result<&mut [u8], Halt> {
        if self.0.as_ref().is_none_or(|pages| pages.len() < size) {
            self.0 = MmapOptions::new().len(size.next_power_of_two()).no_reserve_swap().map_anon().ok();
        }
        self.0.as_deref_mut().ok_or(Halt::OutOfMemory)
    }

    fn trim(&mut self) {
        self.0.take_if(|pages| pages.len() > KEPT_BYTES);
    }
}

struct Block {
    context: Context,
    scheduler: Scheduler,
}

/// How far the current cluster has got in giving each of its blocks a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Round {
    rank: usize,
    /// In this round and those before it.
    polls: u32,
    moving: bool,
    waiting: bool,
}

/// A block, and all that an [`Engine`] is given to run it.
pub struct Turn<'a> {
    pub rank: usize,
    pub context: &'a mut Context,
    pub registers: &'a mut [u8],
    pub ready: &'a mut Strands,
    pub parked: &'a mut Strands,
    pub waiting: &'a Strands,
}

/// Make one for each cluster that runs at the same time, and reuse it: [`prepare`](Resident::prepare) for
/// each launch, then [`start`](Resident::start) and [`run`](Resident::run) for each cluster.
#[derive(Default)]
pub struct Resident {
    engine: Option<Arc<dyn Engine>>,
    blocks: Vec<Block>,
    spare_schedulers: Vec<Scheduler>,
    /// Parameters, then each block's shared memory, then each block's local memory, all between margins.
    memory: Pages,
    registers: Pages,
    register_bytes_per_block: usize,
    scalars: usize,
    /// The lanes that a block starts with.
    threads: [u32; MAX_WARPS],
    /// The cluster that is running, then those to run after it.
    clusters: Range<u64>,
    seat: u32,
    round: Round,
}

impl Resident {
    /// Gets ready for clusters of `launch`. The engine must have been made for its kernel and shape.
    pub fn prepare(&mut self, launch: &Arc<Launch>, engine: &Arc<dyn Engine>) -> Result<(), Halt> {
        self.detach();
        let (shape, footprint) = (launch.shape, engine.footprint());
        let (blocks, warps) = (u64::from(shape.blocks_per_cluster()), shape.warps_per_block());
        let const_size = launch.kernel.const_size;
        if warps > MAX_WARPS || const_size != 0 && !launch.arena.contains(launch.module_base, const_size) {
            return Err(Halt::Bug("a launch was not checked".into()));
        }
        let spaced = |size: u64| size.next_multiple_of(256) + MARGIN;
        let shared_size = u64::from(launch.shared_size()) + launch.kernel.shared_gaps;
        let local_size = u64::from(launch.local_size());
        let (shared_stride, local_stride) = (spaced(shared_size), spaced(local_size * (warps * WARP) as u64));
        let shared = MARGIN + spaced(launch.params.len() as u64);
        let local = shared + blocks * shared_stride;
        let memory = self.memory.provide((local + blocks * local_stride) as usize)?;
        memory[MARGIN as usize..][..launch.params.len()].copy_from_slice(&launch.params);
        let base = memory.as_mut_ptr() as u64;

        self.register_bytes_per_block = (footprint.register_bytes_per_warp * warps).next_multiple_of(4096);
        self.registers.provide(self.register_bytes_per_block * blocks as usize)?;
        self.scalars = footprint.scalars;
        self.threads = std::array::from_fn(|warp| {
            let lanes = (shape.threads_per_block() as usize).saturating_sub(warp * WARP).min(WARP);
            ((1u64 << lanes) - 1) as u32
        });
        for rank in 0..blocks {
            let frame = Frame {
                specials: std::array::from_fn(|index| launch_special(launch, Special::ALL[index], rank)),
                params: base + MARGIN,
                params_size: launch.params.len() as u64,
                shared: base + shared + rank * shared_stride,
                shared_size: shared_stride - MARGIN,
                local: base + local + rank * local_stride,
                local_size,
                const_size,
                global_start: launch.arena.start(),
                stop: launch.stop.as_ptr() as u64,
                ..Frame::default()
            };
            let mail = vec![Vec::new(); warps];
            let mut context = Context {
                frame,
                launch: launch.clone(),
                shared_stride,
                mail,
                last_clock: 0,
                tally: launch.probes.clone().map(|probes| probes.tally()),
                threads: Vec::new(),
            };
            context.refresh_bounds();
            self.blocks.push(Block { context, scheduler: self.spare_schedulers.pop().unwrap_or_default() });
        }
        self.engine = Some(engine.clone());
        Ok(())
    }

    /// Lets go of the launch, and of memory that is too large to keep idle.
    pub fn release(&mut self) {
        self.detach();
        self.memory.trim();
        self.registers.trim();
    }

    fn detach(&mut self) {
        self.engine = None;
        self.spare_schedulers.extend(self.blocks.drain(..).map(|block| block.scheduler));
    }

    /// Starts the first of some clusters of the grid, to run one after another. For `seat`, see
    /// [`Special::Seat`].
    pub fn start(&mut self, clusters: Range<u64>, seat: u32) {
        (self.clusters, self.seat) = (clusters, seat);
        self.start_next();
    }

    /// The cluster that is running. Those before it are done.
    pub fn current(&self) -> u64 {
        self.clusters.start
    }

    /// Gives up the clusters after the current one, for another resident to run.
    pub fn drop_unstarted(&mut self) {
        self.clusters.end = self.clusters.start + 1;
    }

    fn start_next(&mut self) {
        let (Range { start: index, end }, seat) = (self.clusters.clone(), self.seat);
        self.round = Round::default();
        for (rank, Block { context, scheduler }) in self.blocks.iter_mut().enumerate() {
            let (launch, frame) = (&*context.launch, &mut context.frame);
            let place = launch.shuffle.map_or(index, |shuffle| shuffle.apply(index, launch.shape.clusters()));
            let block = match launch.shape.cluster {
                None => coordinates(place, launch.shape.grid),
                Some(size) => {
                    let cluster =
                        coordinates(place, [0, 1, 2].map(|axis| launch.shape.grid[axis] / size[axis]));
                    let within = coordinates(rank as u64, size);
                    [0, 1, 2].map(|axis| cluster[axis] * size[axis] + within[axis])
                }
            };
            frame.specials[Special::BlockX as usize..][..3].copy_from_slice(&block.map(u64::from));
            frame.specials[Special::Seat as usize] = seat.into();
            let in_row = u64::from(launch.shape.grid[0] - block[0]).min(end - index);
            frame.following = if launch.shape.cluster.is_none() && launch.shuffle.is_none() {
                in_row as u32 - 1
            } else {
                0
            };
            if launch.kernel.reads(Special::Multiprocessor) {
                frame.following = 0;
                let number = index * u64::from(launch.shape.blocks_per_cluster()) + rank as u64;
                frame.specials[Special::Multiprocessor as usize] =
                    number % u64::from(launch.multiprocessors.max(1));
            }
            (frame.live, frame.trips) = (self.threads, YIELD_TRIPS);
            scheduler.reset(self.scalars);
            for (warp, &mask) in self.threads.iter().enumerate().take_while(|(_, mask)| **mask != 0) {
                scheduler.ready.push(Strand { site: Site::START, warp, mask });
            }
        }
    }

    /// Runs until the last cluster is done, or one spins.
    pub fn run(&mut self) -> Result<Progress, Halt> {
        self.run_with(|engine, Turn { context, registers, ready, parked, waiting, .. }| {
            engine.run(context, registers, ready, parked, waiting.is_empty())
        })
    }

    /// The same, but `run` takes the engine's turns. If it fails, the next call goes on with the same turn.
    #[inline]
    pub fn run_with(
        &mut self,
        mut run: impl FnMut(&dyn Engine, Turn) -> Result<(), Halt>,
    ) -> Result<Progress, Halt> {
        while self.run_current(&mut run)? == Progress::Done {
            self.clusters.start += 1;
            if self.clusters.is_empty() {
                return Ok(Progress::Done);
            }
            self.start_next();
        }
        Ok(Progress::Spinning)
    }

    /// One of the current cluster's blocks, to look at.
    pub fn block(&mut self, rank: usize) -> Option<Turn<'_>> {
        let registers = self.registers.0.as_mut()?.get_mut(rank * self.register_bytes_per_block..)?;
        Some(self.blocks.get_mut(rank)?.turn(rank, registers))
    }

    #[inline]
    fn run_current(
        &mut self,
        run: &mut impl FnMut(&dyn Engine, Turn) -> Result<(), Halt>,
    ) -> Result<Progress, Halt> {
        let (Some(engine), Some(registers), round) = (&self.engine, &mut self.registers.0, &mut self.round)
        else {
            return Err(Halt::Bug("a block ran before it was prepared".into()));
        };
        while round.polls < PATIENCE {
            while let Some(block) = self.blocks.get_mut(round.rank) {
                block.context.check_stop()?;
                if !block.scheduler.ready.is_empty() {
                    let (rank, following) = (round.rank, block.context.frame.following);
                    run(&**engine, block.turn(rank, &mut registers[rank * self.register_bytes_per_block..]))?;
                    block.scheduler.ready.clear();
                    self.clusters.start +=
                        u64::from(following - std::mem::take(&mut block.context.frame.following));
                }
                let Block { context, scheduler } = block;
                if !scheduler.parked.is_empty() || !scheduler.waiting.is_empty() {
                    round.polls += u32::from(scheduler.advance(context, &**engine)?);
                    round.moving |= !scheduler.ready.is_empty();
                    round.waiting |= !scheduler.waiting.is_empty();
                }
                round.rank += 1;
            }
            let Round { moving, waiting, polls, .. } = *round;
            *round = Round { polls, ..Round::default() };
            if !moving && !waiting {
                return Ok(Progress::Done);
            }
            if complete_cluster_barrier(&mut self.blocks) {
                engine
                    .witness()
                    .inspect(|witness| witness.see(&self.blocks[0].context, Meeting::ClusterRelease));
            } else if !moving {
                return Err(deadlock(&mut self.blocks, &**engine));
            }
        }
        round.polls = 0;
        Ok(Progress::Spinning)
    }
}

impl Block {
    #[inline]
    fn turn<'a>(&'a mut self, rank: usize, registers: &'a mut [u8]) -> Turn<'a> {
        let Block { context, scheduler: Scheduler { ready, parked, waiting, .. } } = self;
        Turn { rank, context, registers, ready, parked, waiting }
    }
}

fn complete_cluster_barrier(blocks: &mut [Block]) -> bool {
    blocks.iter().all(|block| block.scheduler.cluster.all_arrived(&block.context))
        && blocks.iter_mut().fold(false, |any, block| block.scheduler.cluster.complete() | any)
}

fn deadlock(blocks: &mut [Block], engine: &dyn Engine) -> Halt {
    blocks.iter_mut().for_each(|block| block.scheduler.tell_deadlock(&mut block.context, engine));
    let sites = engine.sites();
    let first = blocks.iter().find_map(|block| {
        let Strand { site, warp, mask } = block.scheduler.waiting.iter().next()?;
        Some(block.context.fault(FaultKind::Deadlock, sites[site as usize].at, warp, mask))
    });
    first.unwrap_or_else(|| Halt::Bug("a deadlock has no waiting thread".into()))
}

/// The specials that all clusters of a launch share; 0 for the others.
fn launch_special(launch: &Launch, special: Special, rank: u64) -> u64 {
    let shape = launch.shape;
    let axis = |sizes: [u32; 3], x: Special| sizes[special as usize - x as usize].into();
    match special {
        Special::BlockSizeX | Special::BlockSizeY | Special::BlockSizeZ => {
            axis(shape.block, Special::BlockSizeX)
        }
        Special::GridSizeX | Special::GridSizeY | Special::GridSizeZ => axis(shape.grid, Special::GridSizeX),
        Special::ClusterSizeX | Special::ClusterSizeY | Special::ClusterSizeZ => {
            axis(shape.cluster_shape(), Special::ClusterSizeX)
        }
        Special::ClusterRank => rank,
        Special::ExplicitCluster => shape.cluster.is_some().into(),
        Special::Multiprocessors => launch.multiprocessors.into(),
        Special::WarpsPerMultiprocessor => launch.warps_per_multiprocessor.into(),
        Special::DynamicSharedSize => shape.dynamic_shared.into(),
        Special::SharedSize => launch.shared_size().into(),
        Special::LocalSize => launch.local_size().into(),
        Special::LaunchNumber => launch.number,
        Special::DeviceBase => launch.arena.base(),
        Special::ModuleBase => launch.module_base,
        Special::GridWorkspace => launch.grid_workspace,
        _ => 0,
    }
}
