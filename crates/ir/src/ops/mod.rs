//! Every operation, a file to a family.
//!
//! A pure operation is one entry in a `scalar_ops!` list, and then works on both engines: the JIT calls
//! its meaning where it has no vector code for it. A new family is a file and a line in `families!` below.

mod bits;
mod call;
mod convert;
mod define;
mod float;
mod int;
mod matrix;
mod memory;
mod sync;
mod system;
mod warp;

use std::fmt;
use std::str::FromStr;

use smallvec::SmallVec;

pub use bits::BitOp;
pub use call::LinkOp;
pub use convert::ConvertOp;
pub(crate) use define::{Attribute, Words, attributes, ops, scalar_ops, words};
pub use float::{Approximation, FloatOp, Relation};
pub use int::{Comparison, IntOp};
pub use matrix::{MatrixOp, RowLayout, Shape};
pub use memory::{FloatUpdate, MbarrierAction, MemoryOp, Order, Reach, Scope, Update, mbarrier};
pub use sync::SyncOp;
pub use system::{Special, SystemOp};
pub use warp::{ShuffleMode, WarpOp};

use crate::{Lanes, Type, WARP};

/// The most sources that a pure operation has.
pub const MAX_SOURCES: usize = 4;

/// The types that an operation reads and writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub srcs: SmallVec<[Type; 16]>,
    pub dsts: SmallVec<[Type; 16]>,
}

impl Signature {
    fn new(srcs: impl IntoIterator<Item = Type>, dsts: impl IntoIterator<Item = Type>) -> Self {
        Self { srcs: srcs.into_iter().collect(), dsts: dsts.into_iter().collect() }
    }
}

/// Something to do with a pure operation's meaning. The operation is chosen before `apply` is called,
/// so a loop over lanes in it compiles to a loop for that one operation.
pub trait Apply {
    type Output;
    fn apply(self, meaning: impl Fn([u64; MAX_SOURCES]) -> u64 + Send + Sync + 'static) -> Self::Output;
}

impl Apply for [u64; MAX_SOURCES] {
    type Output = u64;

    #[inline(always)]
    fn apply(self, meaning: impl Fn([u64; MAX_SOURCES]) -> u64) -> u64 {
        meaning(self)
    }
}

/// The one loop over lanes for all pure operations.
struct EachLane<'a> {
    mask: u32,
    srcs: [&'a Lanes; MAX_SOURCES],
    result: &'a mut Lanes,
}

impl Apply for EachLane<'_> {
    type Output = ();

    #[inline]
    fn apply(self, meaning: impl Fn([u64; MAX_SOURCES]) -> u64) {
        let [a, b, c, d] = self.srcs;
        // A run of adjacent lanes at a time, which the compiler can turn into vector code.
        let mut rest = self.mask;
        while rest != 0 {
            let first = rest.trailing_zeros();
            let end = first + (rest >> first).trailing_ones();
            for lane in first as usize..WARP.min(end as usize) {
                self.result[lane] = meaning([a[lane], b[lane], c[lane], d[lane]]);
            }
            rest &= u32::MAX.unbounded_shl(end);
        }
    }
}

/// What passes may assume about an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effects {
    /// The result depends on the operands and the thread's identity alone. It cannot fault.
    Pure,
    /// It reads memory that others may not be writing, and can fault.
    Reads,
    /// It must run where it stands, as often as it is reached.
    Acts,
    /// As `Acts`, and its result shows what other threads did, so a loop around it may be waiting for them.
    Polls,
    /// It may have to wait for other lanes of its warp.
    JoinsWarp,
    /// It always suspends its lanes.
    Suspends,
}

macro_rules! families {
    (pure: $($pure:ident($pure_ty:ty)),*; other: $($other:ident($other_ty:ty)),*;) => {
        families!($($pure($pure_ty),)* $($other($other_ty),)*);

        impl Op {
            /// Hands the meaning of a pure scalar operation to `to`; `None` for any other.
            #[inline]
            pub fn apply<A: Apply>(self, to: A) -> Option<A::Output> {
                match self {
                    $(Op::$pure(op) => Some(op.apply(to)),)*
                    _ => None,
                }
            }

            /// Whether [`Op::apply`] knows it.
            #[inline]
            pub fn is_scalar(self) -> bool {
                matches!(self, $(Op::$pure(_))|*)
            }

            pub fn effects(self) -> Effects {
                match self {
                    $(Op::$pure(_))|* => Effects::Pure,
                    $(Op::$other(op) => op.effects(),)*
                }
            }
        }
    };
    ($($family:ident($ty:ty),)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($family($ty)),* }

        $(impl From<$ty> for Op {
            fn from(op: $ty) -> Op {
                Op::$family(op)
            }
        })*

        impl Op {
            /// A call's signature leaves out its arguments and results, which are its callee's.
            pub fn signature(self) -> Signature {
                match self { $(Op::$family(op) => op.signature()),* }
            }
        }

        impl fmt::Display for Op {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match self { $(Op::$family(op) => op.fmt(f)),* }
            }
        }

        impl FromStr for Op {
            type Err = ();

            fn from_str(text: &str) -> Result<Op, ()> {
                let mut words = text.split('.').peekable();
                let name = words.next().ok_or(())?;
                let op = None$(.or_else(|| <$ty>::parse(name, &mut words).map(Op::$family)))*;
                op.filter(|_| words.next().is_none()).ok_or(())
            }
        }
    };
}

families! {
    pure: Int(IntOp), Bit(BitOp), Float(FloatOp), Convert(ConvertOp);
    other: Memory(MemoryOp), Warp(WarpOp), Matrix(MatrixOp), Sync(SyncOp), System(SystemOp), Link(LinkOp);
}

impl Op {
    /// The result of a pure scalar operation on one thread's operands; `None` for any other.
    pub fn eval(self, operands: &[u64]) -> Option<u64> {
        let mut padded = [0; MAX_SOURCES];
        padded.get_mut(..operands.len())?.copy_from_slice(operands);
        self.apply(padded)
    }

    /// Computes a pure scalar operation for the lanes `mask`. Sources that it lacks may be anything.
    pub fn eval_lanes(self, mask: u32, srcs: [&Lanes; MAX_SOURCES], result: &mut Lanes) {
        self.apply(EachLane { mask, srcs, result });
    }

    /// Carries out an operation whose effects are [`Effects::JoinsWarp`], among the lanes of `group`.
    ///
    /// `srcs` leaves out the member mask. Lanes outside `group` hold anything in `srcs`, and may be
    /// given anything in `dsts`.
    pub fn exchange(self, group: u32, srcs: &[Lanes], dsts: &mut [Lanes]) {
        match self {
            Op::Warp(op) => op.exchange(group, srcs, dsts),
            Op::Matrix(op) => op.exchange(group, srcs, dsts),
            _ => {}
        }
    }
}
