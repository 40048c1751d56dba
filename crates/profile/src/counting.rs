//! Counts what probes show.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use softwarp_ir::address::Space;
use softwarp_ir::{Diagnostic, Kernel, Lanes, WARP, lane_bits, lanes_of, lanes_where, with_widest_vectors};
use softwarp_machine::{Probes, Tally};

use crate::probes::{Plan, Probe};
use crate::profile::{Facts, Profile};
use crate::requests::{self, Cost, PERIOD, SECTOR};

/// The spaces whose traffic is counted.
pub const SPACES: [Space; 3] = [Space::Global, Space::Shared, Space::Local];

/// That of one access, in one space.
#[derive(Clone, Default)]
pub struct Traffic {
    pub requests: u64,
    pub bytes: u64,
    pub cost: Cost,
    /// Whether it has had different addresses, and the first.
    pub spread: (bool, Option<u64>),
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

impl Request {
    #[inline(always)]
    fn is_one_address(&self) -> bool {
        self.cost.repeated + 1 == u64::from(self.mask.count_ones())
    }
}

/// What one probe has shown.
#[derive(Clone, Default)]
pub struct Count {
    pub warps: u64,
    pub lanes: u64,
    pub diverged: u64,
    /// As [`SPACES`], for an access.
    pub traffic: Option<Box<[Traffic; 3]>>,
}

/// It adds up all launches of its kernel.
pub struct Profiler {
    plan: Plan,
    /// Each list is by probe. A block takes one out while it runs.
    counts: Mutex<Vec<Vec<Count>>>,
    /// How many launches there were, and the largest.
    launches: Mutex<(u64, Option<Facts>)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Profiler {
    /// Takes a kernel with notes, and gives the one to launch in its place.
    pub fn new(kernel: &Kernel) -> Result<(Profiler, Kernel), Diagnostic> {
        Plan::new(kernel).map(|(plan, probed)| {
            (Profiler { plan, counts: Mutex::default(), launches: Mutex::default() }, probed)
        })
    }

    pub fn note_launch(&self, facts: Facts) {
        let (count, largest) = &mut *lock(&self.launches);
        *count += 1;
        *largest = largest.take().into_iter().chain([facts]).max_by_key(Facts::threads);
    }

    /// Of the launches that have ended, if any has begun.
    pub fn profile(&self) -> Option<Profile> {
        let (launches, facts) = lock(&self.launches).clone();
        Some(Profile::new(&self.plan, &lock(&self.counts), launches, facts?))
    }
}

impl Probes for Profiler {
    fn tally(self: Arc<Self>) -> Box<dyn Tally> {
        let counts =
            lock(&self.counts).pop().unwrap_or_else(|| vec![Count::default(); self.plan.probes.len()]);
        Box::new(Counter { profiler: self, counts })
    }
}

struct Counter {
    profiler: Arc<Profiler>,
    counts: Vec<Count>,
}

impl Drop for Counter {
    fn drop(&mut self) {
        lock(&self.profiler.counts).push(std::mem::take(&mut self.counts));
    }
}

impl Tally for Counter {
    fn probe(&mut self, number: u32, mask: u32, values: &[Lanes]) {
        with_widest_vectors(
            #[inline(always)]
            move || self.count(number, mask, values),
        );
    }
}

impl Counter {
    #[inline(always)]
    fn count(&mut self, number: u32, mask: u32, values: &[Lanes]) {
        let count = &mut self.counts[number as usize];
        let Probe::Access(_, reach) = self.profiler.plan.probes[number as usize] else {
            (count.warps, count.lanes) = (count.warps + 1, count.lanes + u64::from(mask.count_ones()));
            let taken = values.first().map_or(0, |holds| lanes_where(mask, |lane| holds[lane] & 1 != 0));
            return count.diverged += u64::from(taken != 0 && taken != mask);
        };
        let addresses = &values[0];
        for (traffic, space) in count.traffic.get_or_insert_default().iter_mut().zip(SPACES) {
            let mask = match reach.space {
                Space::Generic => lanes_where(mask, |lane| Space::resolve(addresses[lane]).0 == space),
                own if own == space => mask,
                _ => continue,
            };
            match reach.size {
                _ if mask == 0 => {}
                Some(size) => traffic.add(space, addresses, mask, size.into()),
                None => {
                    lanes_of(mask).for_each(|lane| traffic.add_bulk(space, addresses[lane], values[1][lane]))
                }
            }
        }
    }
}

impl Traffic {
    #[inline(always)]
    fn add(&mut self, space: Space, addresses: &Lanes, mask: u32, size: u64) {
        let first = mask.trailing_zeros() as usize % WARP;
        let (any, last) = (*self.spread.1.get_or_insert(addresses[first]), self.last.as_deref());
        let old = last.map_or(addresses, |last| &last.addresses);
        let (shift, mut differences) = (addresses[first].wrapping_sub(old[first]), 0);
        for lane in 0..WARP {
            differences |= (addresses[lane].wrapping_sub(old[lane]) ^ shift) & lane_bits(mask, lane);
        }
        // Moving by whole words only turns the banks round.
        let period = if space == Space::Shared { size.max(4) } else { SECTOR };
        let is_same = |last: &&Request| {
            last.mask == mask && differences == 0 && (shift & (period - 1) == 0 || last.is_one_address())
        };
        let cost = match last.filter(is_same) {
            Some(last) => last.cost,
            None => self.work_out(space, addresses, mask, size),
        };
        self.spread.0 |= addresses[first] != any;
        self.add_request(size * u64::from(mask.count_ones()), cost);
    }

    #[inline(never)]
    fn work_out(&mut self, space: Space, addresses: &Lanes, mask: u32, size: u64) -> Cost {
        let cost = match space {
            Space::Global => requests::global(addresses, mask, size),
            Space::Shared => requests::shared(addresses, mask, size),
            _ => Cost::default(),
        };
        let (request, excess) = (Request { addresses: *addresses, mask, cost }, |cost: Cost| {
            (cost.taken - cost.ideal, cost.taken)
        });
        self.spread.0 |= !request.is_one_address();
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
