//! What the checkers know of a kernel before it runs.

mod branches;
mod provenance;
mod seeds;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use softwarp_interp::Interpreter;
use softwarp_ir::address::Space;
use softwarp_ir::cfg::{self, Latch};
use softwarp_ir::ops::{MbarrierAction, MemoryOp, Order, Reach, Scope};
use softwarp_ir::{Kernel, Location, Op, Placed, Scheduling};

pub(crate) use self::provenance::Roots;
use softwarp_source::names::demangled;

/// Where a kernel's code came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The PTX or the listing, if it was read from a file.
    pub file: Option<String>,
    /// The sources that it was compiled from.
    pub sources: BTreeMap<u16, String>,
    pub is_machine_code: bool,
}

/// How an instruction touches memory at its first address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub space: Space,
    pub size: u64,
    pub reads: bool,
    pub writes: bool,
    pub order: Order,
    pub scope: Scope,
}

impl Touch {
    pub const fn plain(space: Space, size: u64, writes: bool) -> Touch {
        Touch { space, size, reads: !writes, writes, order: Order::Weak, scope: Scope::Block }
    }

    pub fn of(op: MemoryOp) -> Option<Touch> {
        let [Reach { space, size: Some(size), reads, writes, .. }] = op.reaches()[..] else { return None };
        let (order, scope) = match op {
            MemoryOp::Mbarrier { action: MbarrierAction::Init, .. } => (Order::Weak, Scope::Block),
            MemoryOp::Mbarrier { order, .. } => (order, Scope::Cluster),
            MemoryOp::Load { order, scope, .. }
            | MemoryOp::Store { order, scope, .. }
            | MemoryOp::Atomic { order, scope, .. }
            | MemoryOp::CompareSwap { order, scope, .. }
            | MemoryOp::AtomicFloat { order, scope, .. }
            | MemoryOp::Swap128 { order, scope, .. } => (order, scope),
            _ => return None,
        };
        Some(Touch { space, size: size.into(), reads, writes, order, scope })
    }

    /// On GPUs without caches, programs built locks from plain loads and stores. So there a kernel that polls
    /// releases with each store, and acquires with each load that may decide a branch. All else is plain data.
    fn as_meant(self, kernel_polls: bool, may_poll: bool) -> Touch {
        match self {
            Touch { order: Order::Sequential, reads, writes, .. } if reads != writes => match kernel_polls {
                true if writes => Touch { order: Order::Release, ..self },
                true if may_poll => Touch { order: Order::Acquire, ..self },
                _ => Touch::plain(self.space, self.size, writes),
            },
            _ => self,
        }
    }
}

/// An instruction that reaches memory.
pub(crate) struct Site {
    pub op: MemoryOp,
    pub at: Location,
    /// Copies, which touch two places, have none.
    pub touch: Option<Touch>,
    /// Whether it is a load whose value is what a compare-and-swap expects.
    pub is_seed: bool,
    /// Whether what it loads may decide a branch.
    pub may_poll: bool,
    /// The parameters that its global address is made from.
    pub roots: Roots,
}

/// A kernel that is ready to be checked.
pub struct Code {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) id: u32,
    pub(crate) name: String,
    pub(crate) origin: Origin,
    pub(crate) interpreter: Interpreter,
    /// For each of the interpreter's steps, its location and its place in `sites`.
    pub(crate) steps: Vec<(Location, u32)>,
    pub(crate) sites: Vec<Site>,
    /// In order. Machine code does not say where its variables are.
    pub(crate) shared: Vec<Placed>,
    pub(crate) local: Vec<Placed>,
}

impl Code {
    /// A record of an access has this many bits for its site.
    pub(crate) const SITE_BITS: u32 = 20;

    /// `None` if the kernel has more instructions that reach memory than records can tell apart.
    pub fn new(kernel: Kernel, origin: Origin) -> Option<Arc<Code>> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let (body, mut steps, mut sites) = (kernel.body(), Vec::new(), Vec::new());
        let (roots, deciding) = (provenance::Provenance::new(body), branches::deciding(body));
        let polls =
            cfg::latches(body, kernel.scheduling).iter().flatten().any(|&latch| latch != Latch::Plain);
        for (id, block) in body.blocks.entries() {
            for (index, inst) in block.insts.iter().enumerate() {
                steps.push((inst.at, sites.len() as u32));
                if let Op::Memory(op) = inst.op {
                    let (is_seed, roots) = (seeds::is_seed(body, id, index), roots.of_address(inst));
                    let may_poll = inst.dsts.iter().any(|&dst| deciding[dst]);
                    let touch = Touch::of(op).map(|touch| touch.as_meant(polls, may_poll));
                    sites.push(Site { op, at: inst.at, touch, is_seed, may_poll, roots });
                }
            }
            steps.push((block.end_at, 0));
        }
        let variables = |space| {
            let known =
                kernel.variables.iter().filter(|placed| placed.space == space && !origin.is_machine_code);
            let mut known: Vec<Placed> = known.cloned().collect();
            known.sort_by_key(|placed| placed.bytes.start);
            known
        };
        let (shared, local, interpreter) =
            (variables(Space::Shared), variables(Space::Local), Interpreter::new(&kernel));
        let (id, name, kernel) = (NEXT.fetch_add(1, Relaxed), demangled(&kernel.name), Arc::new(kernel));
        (sites.len() <= 1 << Self::SITE_BITS)
            .then(|| Arc::new(Code { kernel, id, name, origin, interpreter, steps, sites, shared, local }))
    }

    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    /// Whether lanes that run together are ordered by that.
    pub(crate) fn is_lockstep(&self) -> bool {
        self.kernel.scheduling == Scheduling::Lockstep
    }

    /// The shared addresses that belong to no variable of the code's own, given a launch's dynamic bytes.
    pub(crate) fn unnamed_shared(&self, total: u64, dynamic: u64) -> Range<u64> {
        match self.origin.is_machine_code {
            // The compiler widens a load of the last few words to a whole vector.
            true if dynamic == 0 => 0..total.next_multiple_of(16),
            true => 0..total,
            false => self.kernel.static_shared + self.kernel.shared_gaps..total + self.kernel.shared_gaps,
        }
    }
}
