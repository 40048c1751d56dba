//! What both engines share: checked memory, operations with effects, and the scheduling of a block's
//! warps. Internal to Softwarp: no promise of stability.
//!
//! A *strand* is some lanes of one warp that run together. An [`Engine`] runs strands until they exit or
//! *park* at a [`Site`]: a barrier, a warp operation whose members are elsewhere, or the latch of a loop
//! that may be waiting for someone. A [`Resident`] decides when parked strands go on. It holds one
//! cluster of blocks, which is one block in most launches, and runs on one host thread at a time, so
//! shared memory needs no atomics.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("Softwarp runs on Linux on x86-64");

mod arena;
mod context;
mod engine;
mod execute;
mod fault;
mod launch;
mod mbarrier;
mod memory;
mod outside;
mod printf;
mod resident;
mod rows;
mod schedule;
mod strands;

pub use arena::Arena;
pub use context::{Context, Frame, MARGIN, YIELD_TRIPS};
pub use engine::{Engine, Footprint, Meeting, Site, Witness};
pub use fault::{Access, Fault, FaultKind, Halt};
pub use launch::{Host, Launch, Probes, Shape, Shuffle, Tally, coordinates};
pub use outside::Outside;
pub use resident::{Progress, Resident, Saved, Turn};
pub use rows::Span;
pub use strands::{Strand, Strands};

/// The most warps that a block has.
pub const MAX_WARPS: usize = 32;
