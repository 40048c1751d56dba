//! Decides which parked strands of a block may go on.

use softwarp_ir::ops::{Effects, SyncOp};
use softwarp_ir::{Lanes, Op, WARP, lanes_of, lanes_where};

use crate::{Context, Engine, FaultKind, Halt, MAX_WARPS, Meeting, Site, Strand, Strands, Witness};

const BARRIERS: usize = 16;

/// A mask of lanes for each warp.
type Threads = [u32; MAX_WARPS];

#[derive(Clone, Copy, Default, PartialEq)]
struct Barrier {
    arrived_warps: u32,
    expected_threads: u32,
    /// Those that have arrived and wait, a bit for each warp.
    waiting_warps: u32,
    /// Predicates that held.
    tally: u64,
}

/// A block's part in its cluster's barrier.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ClusterBarrier {
    /// Threads that have arrived in this phase.
    arrived: Threads,
    /// Threads whose last phase is complete, and that have yet to wait for it.
    passed: Threads,
}

impl ClusterBarrier {
    pub fn all_arrived(&self, context: &Context) -> bool {
        context.frame.live.iter().zip(&self.arrived).all(|(live, arrived)| live & !arrived == 0)
    }

    /// Ends the phase, and says whether any thread of this block was in it.
    pub fn complete(&mut self) -> bool {
        let arrived = std::mem::take(&mut self.arrived);
        self.passed.iter_mut().zip(arrived).for_each(|(passed, arrived)| *passed |= arrived);
        arrived != Threads::default()
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Scheduler {
    pub ready: Strands,
    /// What the engine has just parked.
    pub parked: Strands,
    pub waiting: Strands,
    spare: Strands,
    barriers: [Barrier; BARRIERS],
    pub cluster: ClusterBarrier,
    /// Whether `barriers` or `cluster` may hold anything.
    used: bool,
}

/// The waiting strands of a block, with what is needed to tell what they wait for.
struct Waiters<'a> {
    strands: &'a Strands,
    sites: &'a [Site],
    witness: Option<&'a dyn Witness>,
    context: &'a mut Context,
    released: Threads,
}

impl Scheduler {
    pub fn reset(&mut self, scalars: usize) {
        for list in [&mut self.ready, &mut self.parked, &mut self.waiting, &mut self.spare] {
            list.reset(scalars);
        }
        if std::mem::take(&mut self.used) {
            (self.barriers, self.cluster) = Default::default();
        }
    }

    /// Sorts `parked` and `waiting` into `ready` and `waiting`, and says whether a strand was polling.
    pub fn advance(&mut self, context: &mut Context, engine: &dyn Engine) -> Result<bool, Halt> {
        self.ready.clear();
        let sites = engine.sites();
        if self.pass_whole_barrier(context, engine) {
            return Ok(false);
        }
        let mut polled = false;
        for (index, strand) in self.parked.iter().enumerate() {
            let site = &sites[strand.site as usize];
            polled |= site.op.is_none();
            let list = if site.op.is_none() { &mut self.ready } else { &mut self.waiting };
            list.merge_part(&self.parked, index, strand.mask, site.scalars);
        }
        self.parked.clear();
        if self.waiting.is_empty() {
            return Ok(polled);
        }

        self.used = true;
        let mut waiters = Waiters::new(&self.waiting, context, engine);
        for strand in self.waiting.iter() {
            match sites[strand.site as usize].op {
                Some(op) if op.effects() == Effects::JoinsWarp => waiters.try_exchange(op, strand),
                Some(Op::Sync(SyncOp::ClusterArrive)) => {
                    self.cluster.arrived[strand.warp] |= strand.mask;
                    self.cluster.passed[strand.warp] &= !strand.mask;
                    waiters.released[strand.warp] |= strand.mask;
                    waiters.tell(Meeting::ClusterArrival { warp: strand.warp, lanes: strand.mask });
                }
                Some(Op::Sync(SyncOp::ClusterWait)) => {
                    let passing = strand.mask & self.cluster.passed[strand.warp];
                    self.cluster.passed[strand.warp] &= !passing;
                    waiters.released[strand.warp] |= passing;
                    waiters.tell(Meeting::ClusterPassage { warp: strand.warp, lanes: passing });
                }
                _ => waiters.try_arrive(&mut self.barriers, strand)?,
            }
        }
        // Warps that exit can complete a barrier too.
        self.barriers
            .iter_mut()
            .enumerate()
            .for_each(|(number, barrier)| waiters.try_complete(number, barrier));

        let released = waiters.released;
        self.spare.clear();
        for (index, strand) in self.waiting.iter().enumerate() {
            let going = strand.mask & released[strand.warp];
            for (list, mask) in [(&mut self.ready, going), (&mut self.spare, strand.mask & !going)] {
                if mask != 0 {
                    list.push_part(&self.waiting, index, mask);
                }
            }
        }
        std::mem::swap(&mut self.waiting, &mut self.spare);
        Ok(polled)
    }

    /// The usual case, in which every live thread has just come to one `__syncthreads()`.
    fn pass_whole_barrier(&mut self, context: &Context, engine: &dyn Engine) -> bool {
        let Some(first) = self.parked.iter().next().filter(|_| self.waiting.is_empty()) else { return false };
        let (site, live) = (&engine.sites()[first.site as usize], &context.frame.live);
        let is_whole = |strand: &Strand| strand.site == first.site && strand.mask == live[strand.warp];
        let warps = self.parked.iter().filter(is_whole).fold(0, |warps, strand| warps | 1 << strand.warp);
        if !site.is_plain_barrier() || self.barriers[0].arrived_warps != 0 || warps != live_warps(context) {
            return false;
        }
        if let Some(witness) = engine.witness() {
            // The other warps would tell it nothing new.
            witness.see(
                context,
                Meeting::Arrival { barrier: 0, threads: 0, warp: first.warp, lanes: first.mask, site },
            );
            witness.see(context, Meeting::Release { barrier: 0, threads: 0, warps });
        }
        std::mem::swap(&mut self.ready, &mut self.parked);
        true
    }

    /// Tells the engine's witness of every strand that waits.
    pub fn tell_deadlock(&self, context: &mut Context, engine: &dyn Engine) {
        let waiters = Waiters::new(&self.waiting, context, engine);
        for strand @ Strand { warp, mask: lanes, .. } in self.waiting.iter() {
            let site = waiters.site(strand);
            let has_sources = site.op.is_some_and(|op| !op.signature().srcs.is_empty());
            let first =
                if has_sources { waiters.source(strand, 0, lanes.trailing_zeros() as usize) } else { 0 };
            waiters.tell(Meeting::Stuck { warp, lanes, site, first });
        }
    }
}

fn live_warps(context: &Context) -> u32 {
    lanes_where(u32::MAX, |warp| context.frame.live[warp] != 0)
}

impl<'a> Waiters<'a> {
    fn new(strands: &'a Strands, context: &'a mut Context, engine: &'a dyn Engine) -> Self {
        Self {
            strands,
            sites: engine.sites(),
            witness: engine.witness(),
            context,
            released: Threads::default(),
        }
    }

    fn tell(&self, meeting: Meeting) {
        self.witness.inspect(|witness| witness.see(self.context, meeting));
    }

    fn site(&self, strand: Strand) -> &Site {
        &self.sites[strand.site as usize]
    }

    fn source(&self, strand: Strand, index: usize, lane: usize) -> u64 {
        match &self.site(strand).constants {
            Some(constants) => constants[index],
            None => self.context.mail[strand.warp][index][lane],
        }
    }

    /// The strands of `warp`, less the lanes that are released, whose operation passes `test`.
    fn in_warp(&self, warp: usize, test: impl Fn(Op) -> bool) -> impl Iterator<Item = Strand> {
        let here = self
            .strands
            .iter()
            .filter(move |&strand| strand.warp == warp && self.site(strand).op.is_some_and(&test));
        here.map(move |strand| Strand { mask: strand.mask & !self.released[warp], ..strand })
    }

    /// Those of their lanes whose first source is `first`.
    fn lanes_at(&self, warp: usize, first: u64, test: impl Fn(Op) -> bool) -> u32 {
        let matching =
            |strand: Strand| lanes_where(strand.mask, |lane| self.source(strand, 0, lane) == first);
        self.in_warp(warp, test).map(matching).fold(0, |all, mask| all | mask)
    }

    fn try_exchange(&mut self, op: Op, strand: Strand) {
        let (warp, mut untried) = (strand.warp, strand.mask & !self.released[strand.warp]);
        while let Some(first) = lanes_of(untried).next() {
            let members = self.source(strand, 0, first);
            let group = self.lanes_at(warp, members, |other| other == op);
            untried &= !group;
            if members as u32 & self.context.frame.live[warp] & !group != 0 {
                continue;
            }
            let signature = op.signature();
            let mut srcs: Vec<Lanes> = vec![[0; WARP]; signature.srcs.len()];
            for part in self.in_warp(warp, |other| other == op) {
                for (index, src) in srcs.iter_mut().enumerate() {
                    lanes_of(part.mask & group).for_each(|lane| src[lane] = self.source(part, index, lane));
                }
            }
            let mut dsts = vec![[0; WARP]; signature.dsts.len()];
            op.exchange(group, &srcs[1..], &mut dsts);
            self.context.post(warp, group, &dsts);
            self.released[warp] |= group;
            self.tell(Meeting::Exchange { op, warp, lanes: group });
        }
    }

    /// Counts a warp at its barrier once all its live lanes are there.
    fn try_arrive(&mut self, barriers: &mut [Barrier; BARRIERS], strand: Strand) -> Result<(), Halt> {
        let (warp, first) = (strand.warp, strand.mask.trailing_zeros() as usize);
        if self.released[warp] & strand.mask != 0 {
            return Ok(());
        }
        let (number, expected) = (self.source(strand, 0, first), self.source(strand, 1, first) as u32);
        let broken =
            |rule| self.context.fault(FaultKind::BadBarrier(rule), self.site(strand).at, warp, strand.mask);
        let barrier =
            barriers.get_mut(number as usize).ok_or_else(|| broken("a barrier's number must be under 16"))?;
        if !expected.is_multiple_of(WARP as u32) {
            return Err(broken("a barrier's thread count must be a multiple of 32"));
        }
        let is_barrier = |op| {
            matches!(op, Op::Sync(SyncOp::Barrier { .. } | SyncOp::BarrierArrive | SyncOp::BarrierCount))
        };
        let live = self.context.frame.live[warp];
        if barrier.waiting_warps >> warp & 1 != 0
            || strand.mask != live && self.lanes_at(warp, number, is_barrier) != live
        {
            return Ok(());
        }
        (barrier.arrived_warps, barrier.expected_threads) = (barrier.arrived_warps + 1, expected);
        if self.witness.is_some() {
            for part in self.in_warp(warp, is_barrier) {
                let (barrier, site) = (number as usize, self.site(part));
                self.tell(Meeting::Arrival { barrier, threads: expected, warp, lanes: part.mask, site });
            }
        }
        for part in self.in_warp(warp, |op| op == SyncOp::BarrierCount.into()) {
            barrier.tally += lanes_of(part.mask).map(|lane| self.source(part, 2, lane)).sum::<u64>();
        }
        if self.site(strand).op == Some(SyncOp::BarrierArrive.into()) {
            self.released[warp] = live;
        } else {
            barrier.waiting_warps |= 1 << warp;
        }
        self.try_complete(number as usize, barrier);
        Ok(())
    }

    fn try_complete(&mut self, number: usize, barrier: &mut Barrier) {
        if barrier.arrived_warps == 0 {
            return;
        }
        let live_warps = live_warps(self.context);
        let enough = match barrier.expected_threads {
            0 => barrier.arrived_warps >= live_warps.count_ones(),
            // A barrier that waits only for threads that have exited is released.
            expected => {
                barrier.arrived_warps * WARP as u32 >= expected || barrier.waiting_warps == live_warps
            }
        };
        if enough {
            let Barrier { waiting_warps, tally, expected_threads: threads, .. } = std::mem::take(barrier);
            self.tell(Meeting::Release { barrier: number, threads, warps: waiting_warps });
            for warp in lanes_of(waiting_warps) {
                let counting = self.in_warp(warp, |op| op == SyncOp::BarrierCount.into());
                let counting = counting.fold(0, |all, part| all | part.mask);
                self.context.post(warp, counting, [&[tally; WARP]]);
                self.released[warp] = u32::MAX;
            }
        }
    }
}
