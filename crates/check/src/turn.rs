//! The observer of one block for one turn, which hands each event to the checkers that are on.

use softwarp_interp::{Event, Observer, Source};
use softwarp_ir::notes::Mark;
use softwarp_ir::ops::{MbarrierAction, MemoryOp, Order, SystemOp, WarpOp};
use softwarp_ir::{Lanes, Location, Op, WARP, lanes_of};
use softwarp_machine::{Context, Halt, Launch};

use crate::bounds::{Access, Area, Hit, Part};
use crate::checker::World;
use crate::code::{Code, Touch};
use crate::init::Definedness;
use crate::regions::{Memory, Owner};
use crate::report::{Kind, Place};
use crate::watched::{Block, Cluster};
use crate::{Checks, first_lane};

pub(crate) struct Turn<'a> {
    pub checks: Checks,
    pub seed: u64,
    pub world: &'a mut World,
    pub code: &'a std::sync::Arc<Code>,
    pub launch: &'a Launch,
    /// The launch's number on the timeline, and the time up to which all comes before it.
    pub number: u32,
    pub horizon: u32,
    pub hits: &'a mut [Hit],
    pub cluster: &'a mut Cluster,
    pub rank: usize,
}

impl Turn<'_> {
    #[inline]
    pub fn block(&self) -> &Block {
        &self.cluster.blocks[self.rank]
    }

    pub fn place(&self, at: Location, warp: usize, lane: usize) -> Place {
        Place::new(self.code, at, self.block().order.actor.block, warp * WARP + lane, &self.launch.shape)
    }

    #[inline]
    fn access_of<'e>(&self, event: &Event<'e>, touch: Touch) -> Access<'e> {
        let (site, &Event { warp, mask, .. }) = (self.code.steps[event.step].1, event);
        Access::new(site, touch, warp, mask, event.srcs[0])
    }

    fn access(&mut self, context: &mut Context, event: &Event, touch: Touch) {
        let access = self.access_of(event, touch);
        match self.locate_as_before(&access) {
            Some(part) => self.access_parts(context, event, &access, &[part]),
            None => {
                let parts = self.locate(&access);
                self.access_parts(context, event, &access, &parts);
            }
        }
    }

    #[inline]
    fn access_parts(&mut self, context: &mut Context, event: &Event, access: &Access, parts: &[Part]) {
        let touch = access.touch;
        if self.checks.init && !self.is_plainly_defined(access, parts) {
            self.follow_access(context, event, access, parts);
        }
        for &part in parts.iter().filter(|part| matches!(part.area, Area::Global(_) | Area::Shared(_))) {
            if self.checks.race {
                if touch.order == Order::Acquire && !self.cluster.signalled.is_empty() {
                    self.complete_signalled();
                }
                self.check_races(context, access, part, &event.srcs[1..]);
                self.synchronize(context, access, part);
                self.note_visit(access, part);
            }
            if let (Area::Global(start), true) = (part.area, self.block().spinning.has_begun()) {
                // Another thread of the host may write there at any time.
                self.world.progress +=
                    u64::from(self.world.regions.holding(start).is_some_and(|it| it.is(Memory::Host)));
            }
        }
    }

    fn memory(&mut self, context: &mut Context, event: &Event, op: MemoryOp) -> Result<bool, Halt> {
        let (site, &Event { warp, mask, .. }) = (self.code.steps[event.step].1, event);
        match (self.code.sites[site as usize].touch, op) {
            (Some(touch), _) => self.access(context, event, touch),
            (_, MemoryOp::Fence { order, scope }) if self.checks.race => {
                self.fence(context, warp, mask, order, scope)
            }
            (_, MemoryOp::AsyncCopy { bytes }) => return self.copy(context, event, site, bytes.into()),
            (_, MemoryOp::BulkCopy { to, from }) => self.bulk_copy(context, event, site, [to, from])?,
            (_, MemoryOp::AsyncCommit { bulk }) => self.commit_copies(warp, mask, bulk),
            (_, MemoryOp::AsyncWait { bulk, pending }) => {
                self.wait_for_copies(context, event, bulk, pending)?
            }
            _ => {}
        }
        Ok(true)
    }

    fn free(&mut self, event: &Event) {
        for lane in lanes_of(event.mask) {
            let address = event.srcs[0][lane];
            let is_block = |region: &&crate::regions::Region| {
                region.bytes.start == address && matches!(region.owner, Owner::Heap(_))
            };
            match self.world.regions.holding(address).filter(is_block).map(|region| region.is_freed) {
                Some(true) if self.checks.memory => {
                    let place = self.place(self.code.steps[event.step].0, event.warp, lane);
                    let (message, help) =
                        ("a block from `malloc` is freed twice".into(), "let one thread free it, once");
                    self.world.ledger.add(Kind::UseAfterFree, message, &[(&place, "freed again")], help);
                }
                Some(_) => self.world.regions.free(address..address + 1),
                None => {}
            }
        }
    }

    fn allocated(&mut self, event: &Event, addresses: &Lanes) {
        for lane in lanes_of(event.mask).filter(|&lane| addresses[lane] != 0) {
            let call = self.place(self.code.steps[event.step].0, event.warp, lane).side("allocated");
            let bytes = addresses[lane]..addresses[lane] + event.srcs[0][lane].max(1);
            self.world.regions.add(bytes, Owner::Heap(Box::new(call)), Definedness::unwritten(None));
        }
    }
}

impl Observer for Turn<'_> {
    #[inline]
    fn enter(&mut self, context: &Context, warp: usize, mask: u32) {
        let order = &mut self.cluster.blocks[self.rank].order;
        if self.checks.race && order.warps[warp].together != mask && self.code.is_lockstep() {
            order.regroup(&mut self.world.timeline, warp, mask, context.frame().live[warp]);
        }
    }

    fn mark(&mut self, context: &Context, _: Mark, warp: usize, _: u32, _: &[Lanes]) -> Result<(), Halt> {
        self.world.ledger.count_statement(context.block(), warp);
        Ok(())
    }

    #[inline]
    fn follows_values(&self, warp: usize) -> bool {
        !self.block().taints[warp].is_empty()
    }

    #[inline]
    fn before(&mut self, context: &mut Context, event: &Event) -> Result<bool, Halt> {
        let &Event { op, warp, mask, .. } = event;
        match op {
            Op::Memory(op) => return self.memory(context, event, op),
            Op::System(SystemOp::Free) => self.free(event),
            Op::Warp(_) | Op::Matrix(_) if self.checks.sync => self.check_members(event),
            _ => {}
        }
        let block = &mut self.cluster.blocks[self.rank];
        // Lanes that have to wait for others are synchronised when the scheduler joins them.
        if op == WarpOp::Sync.into()
            && self.checks.race
            && context.all_members_present(warp, mask, event.srcs[0])
        {
            let mut rest = mask;
            while rest != 0 {
                let group = event.srcs[0][first_lane(rest)] as u32 & mask | 1 << first_lane(rest);
                block.order.synchronize_lanes(
                    &mut self.world.timeline,
                    warp,
                    group,
                    context.frame().live[warp],
                );
                rest &= !group;
            }
        }
        if !block.taints[warp].is_empty() {
            block.taints[warp].pass_through(context, event);
        }
        Ok(true)
    }

    #[inline]
    fn after(&mut self, context: &mut Context, event: &Event, results: &mut [Lanes]) {
        match event.op {
            Op::System(SystemOp::Malloc) => self.allocated(event, &results[0]),
            Op::Memory(op @ MemoryOp::Mbarrier { action, .. })
                if self.checks.race && action != MbarrierAction::Read =>
            {
                let access = Touch::of(op).map(|touch| self.access_of(event, touch));
                access.inspect(|access| self.end_phases(context, access, &results[0]));
            }
            _ => {}
        }
        if self.block().spinning.has_begun() && !results.is_empty() {
            let (at, site) = self.code.steps[event.step];
            let touch = self
                .code
                .sites
                .get(site as usize)
                .and_then(|site| site.touch)
                .filter(|_| matches!(event.op, Op::Memory(_)));
            let is_poll =
                touch.is_some_and(|touch| touch.order != Order::Weak || self.block().spinning.poll.is_none());
            let poll = is_poll.then(|| self.place(at, event.warp, first_lane(event.mask)));
            let spinning = &mut self.cluster.blocks[self.rank].spinning;
            spinning.note_loaded(event.mask, results);
            spinning.poll = poll.or(spinning.poll.take());
        }
    }

    fn branch(&mut self, warp: usize, mask: u32, condition: Source) {
        self.require_defined(warp, mask, condition, "a branch depends on it");
    }
}
