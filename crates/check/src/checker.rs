//! What the device tells the checkers of.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use softwarp_ir::{BlockId, Index};
use softwarp_machine::Shape;

use crate::init::Definedness;
use crate::race::{Locations, Precedence, Timeline};
use crate::regions::{Memory, Owner, Regions};
use crate::report::{Finding, Kind, Ledger, Reporter};
use crate::{Checks, Code, Watched, lock};

/// What all launches share.
#[derive(Default)]
pub(crate) struct World {
    pub regions: Regions,
    pub timeline: Timeline,
    pub locations: Locations,
    pub ledger: Ledger,
    /// Counts what shows that some block is getting somewhere.
    pub progress: u64,
}

pub struct Checker {
    pub checks: Checks,
    /// Decides the schedule. With 0, everything runs in its natural order.
    pub seed: u64,
    pub(crate) world: Mutex<World>,
    /// The launches that the host has waited for.
    host: Mutex<Precedence>,
    reporter: Arc<Reporter>,
}

impl Checker {
    pub fn new(checks: Checks, seed: u64, reporter: Arc<Reporter>) -> Arc<Checker> {
        Arc::new(Checker { checks, seed, world: Mutex::default(), host: Mutex::default(), reporter })
    }

    /// Whether diverged lanes take this block's branch in the other order.
    pub fn reverses(&self, block: BlockId) -> bool {
        self.seed != 0 && fastrand::Rng::with_seed(self.seed.rotate_left(32) ^ block.index() as u64).bool()
    }

    /// With `poison`, the caller has filled the bytes with that, and they count as unwritten while they hold it.
    pub fn allocated(&self, bytes: Range<u64>, owner: Owner, poison: Option<u8>) {
        let definedness = poison.map_or_else(Definedness::default, |_| Definedness::unwritten(poison));
        if !bytes.is_empty() {
            lock(&self.world).regions.add(bytes, owner, definedness);
        }
    }

    /// Of all that start in these bytes.
    pub fn freed(&self, bytes: Range<u64>) {
        lock(&self.world).regions.free(bytes);
    }

    /// The host has written these bytes: with what was at `from`, if it gives that.
    pub fn written(&self, bytes: Range<u64>, from: Option<u64>) {
        if self.checks.init {
            let mut world = lock(&self.world);
            world.follow_copy(bytes, from);
            if world.ledger.has_news() {
                self.flush(world);
            }
        }
    }

    /// A context is being destroyed, with what is left in these allocations. One of them may be its heap.
    pub fn abandoned(&self, allocations: impl Iterator<Item = Range<u64>>) {
        let (world, mut leaks) = (lock(&self.world), Vec::<(Option<_>, u64, u64)>::new());
        for region in allocations.flat_map(|bytes| world.regions.within(bytes)).filter(|_| self.checks.leak) {
            let call = match &region.owner {
                Owner::Heap(call) => Some(&**call),
                Owner::Allocation(Memory::Device | Memory::Managed) => None,
                _ => continue,
            };
            let place = |call: Option<&crate::Side>| call.map(|call| (call.symbol.clone(), call.position()));
            match leaks.iter_mut().find(|leak| place(leak.0) == place(call)) {
                Some((_, count, bytes)) => (*count, *bytes) = (*count + 1, *bytes + region.size()),
                None => leaks.push((call, 1, region.size())),
            }
        }
        for (call, count, bytes) in leaks {
            let (what, help) = match call {
                Some(_) => ("from `malloc`", "call `free` on every path, in this kernel or a later one"),
                None => (
                    "of device memory",
                    "free each allocation before the context is destroyed or the device is reset",
                ),
            };
            let message = format!(
                "{bytes} bytes {what}, in {count} allocation{}, are never freed",
                if count == 1 { "" } else { "s" }
            );
            let sides = call.into_iter().cloned().collect();
            self.reporter.report(Finding {
                kind: Kind::Leak,
                message,
                sides,
                help,
                count,
                seed: self.seed,
                moment: None,
            });
        }
    }

    pub fn host(&self) -> Precedence {
        lock(&self.host).clone()
    }

    /// The host has seen these launches end.
    pub fn host_waited(&self, finished: &Precedence) {
        lock(&self.host).join(finished);
    }

    /// For order that cannot be traced: launches that start from now on come after all that has been done.
    pub fn settle(&self) {
        let timeline = &mut lock(&self.world).timeline;
        timeline.settled = timeline.now;
    }

    /// `precedence` is the stream's, and gets this launch added to it.
    pub fn launch(
        self: &Arc<Self>,
        code: Arc<Code>,
        shape: Shape,
        stream: u64,
        precedence: &mut Precedence,
    ) -> Watched {
        let (mut world, after) = (lock(&self.world), precedence.0.clone());
        if world.timeline.forget(&self.host()) {
            world.locations.clear();
            if world.timeline.now > u32::MAX / 2 {
                (world.timeline.now, world.timeline.settled) = (0, 0);
                world.regions.forget_accesses();
            }
        }
        let number = world.timeline.submit(code.clone(), shape, stream, precedence);
        Watched::new(self.clone(), code, number, after)
    }

    pub(crate) fn flush(&self, mut world: MutexGuard<World>) {
        if world.timeline.is_exhausted() {
            self.reporter.notice(
                "a launch synchronised over 4 billion times, and races were not looked for after that",
            );
        }
        let findings = world.ledger.take();
        drop(world);
        findings.into_iter().for_each(|finding| self.reporter.report(Finding { seed: self.seed, ..finding }));
    }
}
