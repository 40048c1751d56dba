//! The engine that counts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use softwarp_interp::{Event, Interpreter, Mark, Observer};
use softwarp_ir::address::Space;
use softwarp_ir::ops::Reach;
use softwarp_ir::{Kernel, Lanes, Op, WARP, lane_bits, lanes_of, lanes_where, with_widest_vectors};
use softwarp_machine::{Context, Engine, Footprint, Halt, Site, Strands};

use crate::profile::{Facts, Profile};
use crate::requests::{self, Cost, PERIOD, SECTOR};

/// The spaces whose traffic is counted.
pub const SPACES: [Space; 3] = [Space::Global, Space::Shared, Space::Local];

/// One of the places that a step reaches, in one space.
#[derive(Clone, Default)]
pub struct Traffic {
    pub requests: u64,
    pub bytes: u64,
    pub cost: Cost,
    /// The bits in which any two of its addresses differ, and one of them.
    pub spread: (u64, Option<u64>),
    /// The request that was furthest from its ideal.
    pub worst: Option<Box<Request>>,
    /// The last one that was worked out. Most that follow are the same, moved along.
    last: Option<Box<Request>>,
}

#[derive(Clone)]
pub struct Request {
    pub addresses: Lanes,
    pub mask: u32,
    pub cost: Cost,
}

/// What one thread has counted.
#[derive(Clone)]
pub struct Counts {
    /// By statement: warps, and their active lanes.
    pub executed: Vec<[u64; 2]>,
    /// By step: the same for those that entered the code there, and how often they parted there.
    pub entered: Vec<[u64; 2]>,
    pub diverged: Vec<u64>,
    /// As [`Profiler::reaches`], and then as [`SPACES`].
    pub traffic: Vec<[Traffic; 3]>,
}

/// It adds up all launches of its kernel, which must have notes.
pub struct Profiler {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) interpreter: Interpreter,
    /// Each with its step, and where each step's begin.
    pub(crate) reaches: Vec<(usize, Reach)>,
    first_reach: Vec<usize>,
    /// A thread takes one out for its turn.
    counts: Mutex<Vec<Counts>>,
    /// How many launches there were, and the largest.
    launches: Mutex<(u64, Option<Facts>)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Profiler {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        let (interpreter, mut reaches, mut first_reach) = (Interpreter::new(&kernel), Vec::new(), vec![0]);
        for (step, (op, _)) in interpreter.outline().into_iter().enumerate() {
            if let Some(Op::Memory(op)) = op {
                let counted =
                    op.reaches().into_iter().filter(|it| !matches!(it.space, Space::Const | Space::Param));
                reaches.extend(counted.map(|reach| (step, reach)));
            }
            first_reach.push(reaches.len());
        }
        Self {
            kernel,
            interpreter,
            reaches,
            first_reach,
            counts: Mutex::default(),
            launches: Mutex::default(),
        }
    }

    pub fn note_launch(&self, facts: Facts) {
        let (count, largest) = &mut *lock(&self.launches);
        *count += 1;
        *largest = largest.take().into_iter().chain([facts]).max_by_key(Facts::threads);
    }

    /// Of the launches that have ended, if any has begun.
    pub fn profile(&self) -> Option<Profile> {
        let (launches, facts) = lock(&self.launches).clone();
        Some(Profile::new(self, &lock(&self.counts), launches, facts?))
    }

    fn new_counts(&self) -> Counts {
        let (statements, steps) = (self.kernel.notes.statements.len(), self.first_reach.len());
        let traffic = vec![Default::default(); self.reaches.len()];
        Counts {
            executed: vec![[0; 2]; statements],
            entered: vec![[0; 2]; steps],
            diverged: vec![0; steps],
            traffic,
        }
    }
}

impl Engine for Profiler {
    fn footprint(&self) -> Footprint {
        self.interpreter.footprint()
    }

    fn sites(&self) -> &[Site] {
        self.interpreter.sites()
    }

    fn run(
        &self,
        context: &mut Context,
        registers: &mut [u8],
        ready: &mut Strands,
        parked: &mut Strands,
        _alone: bool,
    ) -> Result<(), Halt> {
        let counts = lock(&self.counts).pop().unwrap_or_else(|| self.new_counts());
        let mut counter = Counter { profiler: self, counts };
        let outcome = self.interpreter.run_observed(&mut counter, context, registers, ready.iter(), parked);
        lock(&self.counts).push(counter.counts);
        outcome
    }
}

struct Counter<'a> {
    profiler: &'a Profiler,
    counts: Counts,
}

#[inline(always)]
fn count([warps, lanes]: &mut [u64; 2], mask: u32) {
    *warps += 1;
    // The baseline processor has no instruction for it.
    *lanes += if mask == u32::MAX { WARP as u64 } else { mask.count_ones().into() };
}

impl Observer for Counter<'_> {
    #[inline]
    fn enter(&mut self, _: &Context, step: usize, _: usize, mask: u32) {
        count(&mut self.counts.entered[step], mask);
    }

    #[inline]
    fn mark(&mut self, _: &Context, mark: Mark, _: usize, mask: u32, _: &[Lanes]) -> Result<(), Halt> {
        count(&mut self.counts.executed[mark.statement as usize], mask);
        Ok(())
    }

    #[inline]
    fn diverge(&mut self, step: usize) {
        self.counts.diverged[step] += 1;
    }

    #[inline]
    fn before(&mut self, _: &mut Context, event: &Event) -> Result<bool, Halt> {
        for index in self.profiler.first_reach[event.step]..self.profiler.first_reach[event.step + 1] {
            let (reach, traffic) = (self.profiler.reaches[index].1, &mut self.counts.traffic[index]);
            let addresses = event.srcs[reach.source];
            for (traffic, space) in traffic.iter_mut().zip(SPACES) {
                let mask = match reach.space {
                    Space::Generic => {
                        lanes_where(event.mask, |lane| Space::resolve(addresses[lane]).0 == space)
                    }
                    own if own == space => event.mask,
                    _ => continue,
                };
                match reach.size {
                    _ if mask == 0 => {}
                    Some(size) => traffic.add(space, addresses, mask, size.into()),
                    None => lanes_of(mask)
                        .for_each(|lane| traffic.add_bulk(space, addresses[lane], event.srcs[2][lane])),
                }
            }
        }
        Ok(true)
    }
}

impl Traffic {
    #[inline]
    fn add(&mut self, space: Space, addresses: &Lanes, mask: u32, size: u64) {
        let (first, mut bytes) = (mask.trailing_zeros() as usize % WARP, 0);
        let known = with_widest_vectors(
            #[inline(always)]
            || {
                let (any, last) = (*self.spread.1.get_or_insert(addresses[first]), self.last.as_deref());
                let old = last.map_or(addresses, |last| &last.addresses);
                let (shift, mut differences) = (addresses[first].wrapping_sub(old[first]), 0);
                for lane in 0..WARP {
                    differences |= (addresses[lane].wrapping_sub(old[lane]) ^ shift) & lane_bits(mask, lane);
                    self.spread.0 |= (addresses[lane] ^ any) & lane_bits(mask, lane);
                }
                bytes = size * u64::from(mask.count_ones());
                // Moving by whole words only turns the banks round.
                let period = if space == Space::Shared { size.max(4) } else { SECTOR };
                let is_single = || lanes_where(mask, |lane| addresses[lane] != addresses[first]) == 0;
                last.filter(|last| {
                    last.mask == mask && differences == 0 && (shift & (period - 1) == 0 || is_single())
                })
                .map(|last| last.cost)
            },
        );
        let cost = known.unwrap_or_else(|| self.work_out(space, addresses, mask, size));
        self.add_request(bytes, cost);
    }

    fn work_out(&mut self, space: Space, addresses: &Lanes, mask: u32, size: u64) -> Cost {
        let cost = match space {
            Space::Global => requests::global(addresses, mask, size),
            Space::Shared => requests::shared(addresses, mask, size),
            _ => Cost::default(),
        };
        let (request, excess) = (Request { addresses: *addresses, mask, cost }, |cost: Cost| {
            (cost.taken - cost.ideal, cost.taken)
        });
        if self.worst.as_ref().is_none_or(|worst| excess(worst.cost) < excess(cost)) {
            self.worst = Some(Box::new(request.clone()));
        }
        match &mut self.last {
            Some(last) => **last = request,
            None => self.last = Some(Box::new(request)),
        }
        cost
    }

    fn add_bulk(&mut self, space: Space, address: u64, size: u64) {
        let cost = if space == Space::Global {
            requests::bulk(address, size, SECTOR)
        } else {
            requests::bulk(0, size, PERIOD)
        };
        self.add_request(size, cost);
    }

    #[inline]
    fn add_request(&mut self, bytes: u64, Cost { taken, ideal, repeated }: Cost) {
        (self.requests, self.bytes) = (self.requests + 1, self.bytes + bytes);
        let sum = &mut self.cost;
        (sum.taken, sum.ideal, sum.repeated) =
            (sum.taken + taken, sum.ideal + ideal, sum.repeated + repeated);
    }
}
