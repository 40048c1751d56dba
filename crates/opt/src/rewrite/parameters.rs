//! Reads of the kernel's parameters. Machine code has one in every instruction that uses a parameter. Those
//! that cannot fault count as pure values, so they are shared, run under no guard, and rejoined.

use softwarp_ir::Type::{B32, B64};
use softwarp_ir::address::Space;
use softwarp_ir::ops::{Effects, MemoryOp, Order, Scope};
use softwarp_ir::{Op, Operand, Type};

use super::values::Values;

#[derive(Clone, Copy)]
pub(super) struct Parameters {
    /// How many bytes every launch has.
    pub size: u64,
}

fn read(ty: Type) -> Op {
    MemoryOp::Load { space: Space::Param, ty, count: 1, order: Order::Weak, scope: Scope::Block }.into()
}

impl Parameters {
    fn hold(self, ty: Type, offset: u64) -> bool {
        offset.is_multiple_of(ty.bytes().into()) && offset + u64::from(ty.bytes()) <= self.size
    }

    /// Whether an operation has no effect and one result, which depends on its sources alone.
    pub fn is_pure(self, op: Op, srcs: &[Operand]) -> bool {
        match op {
            Op::Memory(MemoryOp::Load { ty, .. }) => {
                op == read(ty) && srcs[0].constant().is_some_and(|offset| self.hold(ty, offset))
            }
            _ => op.effects() == Effects::Pure,
        }
    }
}

impl Values {
    /// Where `value` lies among the parameters, if it is a read of `ty` that cannot fault.
    fn parameter_offset(&self, value: Operand, ty: Type) -> Option<u64> {
        self.sources_if(value, read(ty))?[0].constant().filter(|&offset| self.parameters.hold(ty, offset))
    }

    /// Word `index` of a 64-bit parameter.
    pub(super) fn parameter_word(&mut self, whole: Operand, index: u64) -> Option<Operand> {
        let offset = self.parameter_offset(whole, B64)?;
        Some(self.pure(read(B32), &[B32.imm(offset + 4 * index)]))
    }

    /// Where the 64 bits lie whose words these are.
    pub(super) fn parameter_pair(&self, low: Operand, high: Operand) -> Option<u64> {
        let offset = self.parameter_offset(low, B32)?;
        (offset.is_multiple_of(8) && self.parameter_offset(high, B32)? == offset + 4).then_some(offset)
    }

    pub(super) fn rejoin_parameter(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let offset = self.parameter_pair(low, high)?;
        Some(self.pure(read(B64), &[B32.imm(offset)]))
    }
}
