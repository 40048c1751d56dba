//! What all blocks of a launch have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use softwarp_ir::{Kernel, Lanes, WARP};

use crate::Arena;

/// What a kernel needs from the device around it.
pub trait Host: Send + Sync {
    /// The text of one `printf`.
    fn print(&self, text: &[u8]);
    /// The address of a new block of the device heap, aligned to 16, or 0.
    fn malloc(&self, size: u64) -> u64;
    /// Whether `address`, which is not 0, was such a block.
    fn free(&self, address: u64) -> bool;
}

/// Who is shown a kernel's [probes](softwarp_ir::ops::SystemOp::Probe).
pub trait Probes: Send + Sync {
    /// One for a block to use alone, and for the blocks that take its place. It is dropped when the launch is over.
    fn tally(self: Arc<Self>) -> Box<dyn Tally>;
}

pub trait Tally: Send {
    fn probe(&mut self, number: u32, mask: u32, values: &[Lanes]);
}

/// The device checks it against its limits: no size is 0, a block has at most 1,024 threads, and the
/// cluster divides the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared: u32,
}

impl Shape {
    #[inline]
    pub fn threads_per_block(&self) -> u32 {
        self.block.iter().product()
    }

    #[inline]
    pub fn warps_per_block(&self) -> usize {
        (self.threads_per_block() as usize).div_ceil(WARP)
    }

    #[inline]
    pub fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    #[inline]
    pub fn blocks_per_cluster(&self) -> u32 {
        self.cluster_shape().iter().product()
    }

    /// How many clusters the grid has, counting each block as one in a launch without clusters.
    pub fn clusters(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product::<u64>() / u64::from(self.blocks_per_cluster())
    }
}

/// The coordinates of the `index`th point of a box, x first.
#[inline]
pub fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    if index < x.into() {
        return [index as u32, 0, 0];
    }
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// Another order in which to start clusters. Those that change places are near enough to run at once, so a
/// cluster may still wait for earlier ones.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    pub seed: u64,
    /// How many consecutive clusters change places.
    pub window: u64,
}

impl Shuffle {
    /// The cluster that starts after `index` others.
    pub(crate) fn apply(self, index: u64, clusters: u64) -> u64 {
        let first = index - index % self.window;
        let mut order: Vec<u64> = (first..clusters.min(first + self.window)).collect();
        fastrand::Rng::with_seed(self.seed ^ first << 32).shuffle(&mut order);
        order[(index - first) as usize]
    }
}

pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub shuffle: Option<Shuffle>,
    pub params: Vec<u8>,
    /// The module's allocation, laid out by [`softwarp_ir::DataLayout`].
    pub module_base: u64,
    /// The context's stack limit, in bytes for each thread.
    pub stack_limit: u32,
    /// Counts the context's launches.
    pub number: u64,
    pub multiprocessors: u32,
    pub warps_per_multiprocessor: u32,
    /// See [`Special::GridWorkspace`](softwarp_ir::ops::Special::GridWorkspace).
    pub grid_workspace: u64,
    pub arena: Arc<Arena>,
    pub host: Arc<dyn Host>,
    pub probes: Option<Arc<dyn Probes>>,
    /// Setting it ends every running block soon, with [`Halt::Stopped`](crate::Halt::Stopped).
    pub stop: AtomicBool,
}

impl Launch {
    /// The most local memory that a thread can have.
    pub const LOCAL_LIMIT: u64 = 512 << 10;

    /// Frames here save registers that a compiler would have reused, so a program that fits a GPU's stack
    /// gets this many times as much.
    const STACK_SLACK: u64 = 8;

    /// Bytes of local memory for each thread. The device refuses a kernel that needs more than the limit.
    pub fn local_size(&self) -> u32 {
        let open = if self.kernel.open_stack { Self::STACK_SLACK * u64::from(self.stack_limit) } else { 0 };
        self.kernel.local_size.saturating_add(open).min(Self::LOCAL_LIMIT).next_multiple_of(16) as u32
    }

    /// Bytes of shared memory that the launch asked for.
    pub fn shared_size(&self) -> u32 {
        const LARGEST_SHARED: u64 = 227 << 10;
        let size = self.kernel.static_shared.saturating_add(self.shape.dynamic_shared.into());
        let size = if self.kernel.entry.open_shared { size.max(LARGEST_SHARED) } else { size };
        size.min(1 << (softwarp_ir::address::RANK_SHIFT - 1)) as u32
    }
}
