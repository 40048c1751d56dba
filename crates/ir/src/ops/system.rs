//! What a thread can ask of the machine that runs it.

use super::{Effects, attributes, ops};
use crate::Type::{self, B32, B64};

attributes! {
    /// A value that stays the same for the life of a thread. Front ends compute the rest from these.
    pub enum Special {
        ThreadX = "thread_x", ThreadY = "thread_y", ThreadZ = "thread_z",
        Lane = "lane",
        /// The warp's number in its block.
        Warp = "warp",
        BlockSizeX = "block_size_x", BlockSizeY = "block_size_y", BlockSizeZ = "block_size_z",
        BlockX = "block_x", BlockY = "block_y", BlockZ = "block_z",
        GridSizeX = "grid_size_x", GridSizeY = "grid_size_y", GridSizeZ = "grid_size_z",
        /// Blocks in a cluster; 1 in a launch without clusters.
        ClusterSizeX = "cluster_size_x", ClusterSizeY = "cluster_size_y", ClusterSizeZ = "cluster_size_z",
        /// The block's number in its cluster.
        ClusterRank = "cluster_rank",
        /// 1 if the launch gave a cluster shape.
        ExplicitCluster = "explicit_cluster",
        /// Under `Multiprocessors`.
        Multiprocessor = "multiprocessor",
        Multiprocessors = "multiprocessors",
        WarpsPerMultiprocessor = "warps_per_multiprocessor",
        /// Under [`Special::SEATS`], and different for all blocks of a launch that are running. A kernel that
        /// reads it has no more blocks than that running at once.
        Seat = "seat",
        DynamicSharedSize = "dynamic_shared_size",
        /// Static and dynamic.
        SharedSize = "shared_size",
        /// Bytes of local memory that each thread has.
        LocalSize = "local_size",
        /// Counts a context's launches. 64 bits.
        LaunchNumber = "launch_number",
        /// What a 32-bit global address is relative to. 64 bits.
        DeviceBase = "device_base",
        /// Where the module's data is, constants first: the generic address of constant 0. 64 bits.
        ModuleBase = "module_base",
        /// In a cooperative launch, the global address of 256 zeroed bytes for the grid's barrier; else 0.
        /// 64 bits.
        GridWorkspace = "grid_workspace",
    }
}

impl Special {
    pub const SEATS: u32 = 16;

    pub fn ty(self) -> Type {
        match self {
            Special::LaunchNumber | Special::DeviceBase | Special::ModuleBase | Special::GridWorkspace => B64,
            _ => B32,
        }
    }
}

ops! {
    /// Pointers here are generic addresses.
    pub enum SystemOp;

    Read "read" { special: Special } ([]) -> ([special.ty()]);
    /// The lanes that run this instruction together.
    ActiveMask "active_mask" ([]) -> ([B32]);
    /// Cycles. It never goes back, and differs from one reading to the next.
    Clock "clock" ([]) -> ([B64]);
    /// Nanoseconds.
    Timer "timer" ([]) -> ([B64]);
    /// `vprintf`: takes the format and the packed arguments, and gives how many it used.
    Print "print" ([B64, B64]) -> ([B32]);
    /// `__assertfail`: takes the message, file, line and function, and faults.
    FailAssertion "fail_assertion" ([B64, B64, B32, B64]) -> ([]);
    Malloc "malloc" ([B64]) -> ([B64]);
    Free "free" ([B64]) -> ([]);
    /// Does nothing. It takes the numbers of a statement and of a function's copy: see [`notes`](crate::notes).
    Mark "mark" ([B32, B32]) -> ([]);
    /// Shows the launch's profiler the lanes that are here, and up to two values.
    Probe "probe" { number: u32, ty: Type, values: u8 } ([ty, B32].into_iter().take(values.into())) -> ([]);
}

impl SystemOp {
    pub(super) fn effects(self) -> Effects {
        match self {
            SystemOp::Read { .. } => Effects::Pure,
            SystemOp::Clock | SystemOp::Timer => Effects::Polls,
            _ => Effects::Acts,
        }
    }
}
