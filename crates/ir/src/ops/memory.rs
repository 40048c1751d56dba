//! Accesses to memory. Each is checked for bounds, and for alignment to its whole size.

use std::iter::{once, repeat_n};

use smallvec::{SmallVec, smallvec};

use super::float::extreme;
use super::{Effects, attributes, ops};
use crate::Type::{self, B32, B64};
use crate::address::Space;
use crate::{Format, Mode, Round};

attributes! {
    pub enum Order {
        Weak = "weak",
        Volatile = "volatile",
        Relaxed = "relaxed",
        Acquire = "acquire",
        Release = "release",
        AcquireRelease = "acq_rel",
        /// In one order with all others like it: `fence.sc`, and global accesses on GPUs without caches.
        Sequential = "sc",
    }

    pub enum Scope { Block = "block", Cluster = "cluster", Device = "device", System = "system" }

    pub enum Update {
        Add = "add", And = "and", Or = "or", Xor = "xor", Exchange = "exchange",
        MinSigned = "smin", MaxSigned = "smax", MinUnsigned = "umin", MaxUnsigned = "umax",
        /// Counts up to the operand, then from 0.
        Increment = "inc",
        /// Counts down to 0, then from the operand.
        Decrement = "dec",
    }

    pub enum FloatUpdate { Add = "add", Min = "min", Max = "max" }

    /// What [`MemoryOp::Mbarrier`] does, and what its operand is.
    pub enum MbarrierAction {
        /// The number of arrivals in each phase.
        Init = "init",
        Invalidate = "invalidate",
        /// The number of arrivals.
        Arrive = "arrive",
        /// The number of arrivals, which later phases no longer expect.
        ArriveAndDrop = "arrive_drop",
        /// A number of further arrivals to wait for in this phase.
        AddPending = "add_pending",
        /// A number of bytes.
        ExpectBytes = "expect_bytes",
        /// A number of bytes.
        CompleteBytes = "complete_bytes",
        /// Nothing: the caller tests the phase in the state.
        Read = "read",
    }
}

/// The fields of an mbarrier's 64-bit state.
pub mod mbarrier {
    /// The width of each count.
    pub const COUNT_MASK: u64 = (1 << 20) - 1;
    pub const EXPECTED_SHIFT: u32 = 0;
    pub const PENDING_SHIFT: u32 = 20;
    /// Bytes still to land, in two's complement and one bit wider than a count.
    pub const BYTES_SHIFT: u32 = 40;
    /// Set from `Init` until `Invalidate`.
    pub const VALID_SHIFT: u32 = 62;
    /// The parity of the phase that is not yet complete.
    pub const PHASE_SHIFT: u32 = 63;
}

impl Update {
    #[inline]
    pub fn apply(self, ty: Type, old: u64, operand: u64) -> u64 {
        let new = match self {
            Update::Add => old.wrapping_add(operand),
            Update::And => old & operand,
            Update::Or => old | operand,
            Update::Xor => old ^ operand,
            Update::Exchange => operand,
            Update::MinSigned => ty.signed(old).min(ty.signed(operand)) as u64,
            Update::MaxSigned => ty.signed(old).max(ty.signed(operand)) as u64,
            Update::MinUnsigned => old.min(operand),
            Update::MaxUnsigned => old.max(operand),
            Update::Increment if old >= operand => 0,
            Update::Increment => old + 1,
            Update::Decrement if old == 0 || old > operand => operand,
            Update::Decrement => old - 1,
        };
        new & ty.mask()
    }
}

impl FloatUpdate {
    /// `space` is where the address turned out to lie. Global memory has an adder of its own, which flushes
    /// single precision and passes on a double's NaN without making it quiet.
    #[inline]
    pub fn apply(self, format: Format, space: Space, old: u64, operand: u64) -> u64 {
        let ftz = format == Format::F32 && space == Space::Global;
        let passes_nans = format == Format::F64 && space == Space::Global;
        match self {
            FloatUpdate::Add if passes_nans && format.is_nan(operand) => operand,
            FloatUpdate::Add if passes_nans && format.is_nan(old) => old,
            FloatUpdate::Add => Mode { format, round: Round::Nearest, ftz }.add(operand, old),
            FloatUpdate::Min => extreme(format, false, false, old, operand),
            FloatUpdate::Max => extreme(format, true, false, old, operand),
        }
    }
}

ops! {
    /// The first source is the address. An atomic gives the old value; a reduction is one whose result
    /// nothing reads.
    pub enum MemoryOp;

    /// `count` adjacent elements, a power of two and at most 32 bytes in all.
    Load "load" { space: Space, ty: Type, count: u8, order: Order, scope: Scope }
        ([space.address_type()]) -> (repeat_n(ty, count.into()));
    Store "store" { space: Space, ty: Type, count: u8, order: Order, scope: Scope }
        (once(space.address_type()).chain(repeat_n(ty, count.into()))) -> ([]);
    Atomic "atomic" { space: Space, update: Update, ty: Type, order: Order, scope: Scope }
        ([space.address_type(), ty]) -> ([ty]);
    /// Each of the `count` adjacent elements is updated atomically.
    AtomicFloat "atomic_float"
        { space: Space, update: FloatUpdate, format: Format, count: u8, order: Order, scope: Scope }
        (once(space.address_type()).chain(repeat_n(Type::of(format), count.into())))
        -> (repeat_n(Type::of(format), count.into()));
    /// Takes the expected value, then the new one.
    CompareSwap "compare_swap" { space: Space, ty: Type, order: Order, scope: Scope }
        ([space.address_type(), ty, ty]) -> ([ty]);
    /// Takes the expected value, which counts only with `compare`, then the new one, low halves first.
    Swap128 "swap128" { space: Space, compare: bool, order: Order, scope: Scope }
        ([space.address_type(), B64, B64, B64, B64]) -> ([B64, B64]);
    Fence "fence" { order: Order, scope: Scope } ([]) -> ([]);
    /// To a shared address from a global one. Only as many bytes as the third source says are read;
    /// the rest are zero. Asynchronous copies complete at once.
    AsyncCopy "async_copy" { bytes: u8 } ([B32, B64, B32]) -> ([]);
    /// Takes the destination, the source and the size, each a multiple of 16.
    BulkCopy "bulk_copy" { to: Space, from: Space } ([to.address_type(), from.address_type(), B32]) -> ([]);
    /// Closes a group of the thread's asynchronous copies.
    AsyncCommit "async_commit" { bulk: bool } ([]) -> ([]);
    /// Waits until at most `pending` groups are incomplete.
    AsyncWait "async_wait" { bulk: bool, pending: u32 } ([]) -> ([]);
    /// Takes a shared address and the action's operand, and gives the state before: see [`mbarrier`].
    Mbarrier "mbarrier" { action: MbarrierAction, order: Order, scope: Scope } ([B32, B32]) -> ([B64]);
}

/// Memory that an operation reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    /// The source that holds the address.
    pub source: usize,
    pub space: Space,
    /// In bytes. Without one, the third source says.
    pub size: Option<u32>,
    pub reads: bool,
    pub writes: bool,
}

impl MemoryOp {
    pub fn reaches(self) -> SmallVec<[Reach; 2]> {
        let at = |space, size, reads, writes| Reach { source: 0, space, size: Some(size), reads, writes };
        let copy = |to, size, from| {
            let written = Reach { source: 0, space: to, size, reads: false, writes: true };
            smallvec![written, Reach { source: 1, space: from, size, reads: true, writes: false }]
        };
        smallvec![match self {
            MemoryOp::Load { space, ty, count, .. } => at(space, ty.bytes() * u32::from(count), true, false),
            MemoryOp::Store { space, ty, count, .. } => at(space, ty.bytes() * u32::from(count), false, true),
            MemoryOp::Atomic { space, ty, .. } | MemoryOp::CompareSwap { space, ty, .. } =>
                at(space, ty.bytes(), true, true),
            MemoryOp::AtomicFloat { space, format, count, .. } =>
                at(space, Type::of(format).bytes() * u32::from(count), true, true),
            MemoryOp::Swap128 { space, .. } => at(space, 16, true, true),
            MemoryOp::Mbarrier { action, .. } =>
                at(Space::Shared, 8, action != MbarrierAction::Init, action != MbarrierAction::Read),
            MemoryOp::AsyncCopy { bytes } => return copy(Space::Shared, Some(bytes.into()), Space::Global),
            MemoryOp::BulkCopy { to, from } => return copy(to, None, from),
            MemoryOp::Fence { .. } | MemoryOp::AsyncCommit { .. } | MemoryOp::AsyncWait { .. } =>
                return smallvec![],
        }]
    }

    pub(super) fn effects(self) -> Effects {
        match self {
            MemoryOp::Load { order: Order::Weak, .. } => Effects::Reads,
            // Older programs poll with a plain load, and a fence to keep it in its loop.
            MemoryOp::Fence { .. }
            | MemoryOp::Load { .. }
            | MemoryOp::Atomic { .. }
            | MemoryOp::AtomicFloat { .. }
            | MemoryOp::CompareSwap { .. }
            | MemoryOp::Swap128 { .. }
            | MemoryOp::Mbarrier { .. } => Effects::Polls,
            _ => Effects::Acts,
        }
    }

    /// The space of an access that has one address.
    pub fn space_mut(&mut self) -> Option<&mut Space> {
        match self {
            MemoryOp::Load { space, .. }
            | MemoryOp::Store { space, .. }
            | MemoryOp::Atomic { space, .. }
            | MemoryOp::AtomicFloat { space, .. }
            | MemoryOp::CompareSwap { space, .. }
            | MemoryOp::Swap128 { space, .. } => Some(space),
            _ => None,
        }
    }
}
