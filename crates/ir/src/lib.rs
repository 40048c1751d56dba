//! The one SIMT IR that PTX and SASS lower into. Internal to Softwarp: no promise of stability.
//!
//! A front end fills a [`Module`] with [`Variable`]s and, through a [`Builder`], [`Function`]s.
//! [`link`] turns one entry and everything it calls into a [`Kernel`], which is what engines run.
//!
//! - Code is written for one thread. Registers are untyped bits of a fixed width ([`Type`]), may be
//!   assigned many times, and start at zero. Signedness and float formats belong to operations.
//! - There are no guards: [`Builder::guarded`] makes a branch, and the JIT turns small ones into selects.
//! - Each operation is defined once, in [`ops`]: its text, its operand types and its meaning.
//! - [`address`] says what an address is in each space.

pub mod address;
mod builder;
pub mod cfg;
mod code;
mod diagnostic;
mod index;
mod link;
mod module;
pub mod notes;
pub mod ops;
mod text;
mod verify;

pub use builder::{Builder, IntoOperand};
pub use code::{
    Block, BlockId, Body, Inst, Location, Operand, Reg, SourceLine, Terminator, Trap, Type, is_library_source,
};
pub use diagnostic::{Diagnostic, DiagnosticKind};
pub use index::{Index, Table};
pub use link::{
    CONST_LIMIT, DataLayout, INSTRUCTION_LIMIT, Kernel, Placed, Variation, link, link_varied, missing,
};
pub use module::{
    Entry, Function, FunctionId, Missing, Module, Param, ParamKind, Relocation, Scheduling, Symbol, Variable,
    VariableId,
};
pub use ops::Op;
pub use softwarp_float::tensor::Generation;
pub use softwarp_float::{Format, Mode, Round, with_widest_vectors};
pub use verify::{verify, verify_body};

/// Lanes in a warp.
pub const WARP: usize = 32;

/// One value for each lane of a warp, zero-extended from its type.
pub type Lanes = [u64; WARP];

/// All ones if a lane is in `mask`, and else zero. It lets a loop over all lanes become vector code.
#[inline(always)]
pub fn lane_bits(mask: u32, lane: usize) -> u64 {
    ((u64::from(mask) << (63 - lane)) as i64 >> 63) as u64
}

/// The lanes of `mask` that pass a test, which is made for all of them so that it can become vector code.
#[inline(always)]
pub fn lanes_where(mask: u32, test: impl Fn(usize) -> bool) -> u32 {
    with_widest_vectors(
        #[inline(always)]
        move || {
            let mut found = 0;
            for lane in 0..WARP {
                found |= u64::from(test(lane)) << lane;
            }
            found as u32 & mask
        },
    )
}

/// Copies the lanes `mask`.
#[inline(always)]
pub fn blend(to: &mut Lanes, mask: u32, from: &Lanes) {
    if mask == u32::MAX {
        *to = *from;
    } else {
        for lane in 0..WARP {
            to[lane] ^= (to[lane] ^ from[lane]) & lane_bits(mask, lane);
        }
    }
}

/// The lanes whose bits are set in `mask`, lowest first.
#[inline]
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP)?;
        mask &= mask - 1;
        Some(lane)
    })
}
