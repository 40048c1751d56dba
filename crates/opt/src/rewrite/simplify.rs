//! Algebra on pure operations. It is here, not left to LLVM, because strides and ranges depend on it.

use softwarp_ir::Operand::Imm;
use softwarp_ir::Type::{B1, B32};
use softwarp_ir::ops::{BitOp, IntOp, SystemOp};
use softwarp_ir::{BlockId, Op, Operand, Terminator, Type};

use super::values::{Sources, Values};

/// How far back [`Values::compute_narrow`] looks.
const NARROWING_DEPTH: u32 = 6;

fn commutes(op: Op) -> bool {
    matches!(
        op,
        Op::Int(IntOp::Add { .. } | IntOp::Mul { .. })
            | Op::Bit(BitOp::And { .. } | BitOp::Or { .. } | BitOp::Xor { .. })
    )
}

impl Values {
    /// The value of a pure operation, in its simplest form.
    pub(super) fn pure(&mut self, op: impl Into<Op>, srcs: &[Operand]) -> Operand {
        let (op, mut srcs) = (op.into(), Sources::from(srcs));
        if let Op::System(SystemOp::Read { special }) = op {
            return self.special(special);
        }
        let constants: Option<smallvec::SmallVec<[u64; 4]>> = srcs.iter().map(|src| src.constant()).collect();
        if let Some(result) = constants.and_then(|constants| op.eval(&constants)) {
            return op.signature().dsts[0].imm(result);
        }
        if commutes(op) && srcs[0].constant().is_some() {
            srcs.swap(0, 1);
        }
        let simpler = match op {
            Op::Int(op) => self.simplify_int(op, &srcs),
            Op::Bit(op) => self.simplify_bits(op, &srcs),
            Op::Float(op) => self.simplify_float(op, &srcs),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.append_once(op, &srcs))
    }

    /// The sources of `value`, if `op` made it.
    pub(super) fn sources_if(&self, value: Operand, op: impl Into<Op>) -> Option<Sources> {
        let op = op.into();
        self.made_by(value).filter(|(maker, _)| *maker == op).map(|(_, srcs)| srcs)
    }

    fn simplify_int(&mut self, op: IntOp, srcs: &[Operand]) -> Option<Operand> {
        Some(match (op, srcs) {
            (IntOp::Add { .. }, &[a, Imm(_, 0)]) | (IntOp::Mul { .. }, &[a, Imm(_, 1)]) => a,
            (IntOp::Mul { ty }, &[_, Imm(_, 0)]) => ty.imm(0),
            (IntOp::Add { ty }, &[a, Imm(_, outer)]) => {
                let &[inner, Imm(_, offset)] = &self.sources_if(a, op)?[..] else { return None };
                self.pure(op, &[inner, ty.imm(offset.wrapping_add(outer))])
            }
            (IntOp::Sub { ty }, &[a, Imm(_, b)]) => {
                self.pure(IntOp::Add { ty }, &[a, ty.imm(b.wrapping_neg())])
            }
            (IntOp::Div { ty, signed: false }, &[a, Imm(_, b)]) if b.is_power_of_two() => {
                self.pure(BitOp::Shr { ty, signed: false }, &[a, B32.imm(b.ilog2().into())])
            }
            (IntOp::Rem { ty, signed: false }, &[a, Imm(_, b)]) if b.is_power_of_two() => {
                self.pure(BitOp::And { ty }, &[a, ty.imm(b - 1)])
            }
            (IntOp::Carry { .. }, &[_, Imm(_, 0), Operand::FALSE] | &[Imm(_, 0), _, Operand::FALSE]) => {
                Operand::FALSE
            }
            _ => return None,
        })
    }

    fn simplify_bits(&mut self, op: BitOp, srcs: &[Operand]) -> Option<Operand> {
        Some(match (op, srcs) {
            (BitOp::Copy { .. }, &[a]) => a,
            (BitOp::Select { .. }, &[Imm(_, holds), a, b]) => [b, a][holds as usize],
            (BitOp::Select { .. }, &[_, a, b]) if a == b => a,
            (BitOp::Select { .. }, &[condition, a, b]) => match self.complemented(B1, condition) {
                Some(plain) => self.pure(op, &[plain, b, a]),
                None => self.unscale_rsqrt(srcs).or_else(|| self.finish_division(srcs))?,
            },
            (
                BitOp::Or { .. } | BitOp::Xor { .. } | BitOp::Shl { .. } | BitOp::Shr { .. },
                &[a, Imm(_, 0)],
            ) => a,
            (BitOp::And { ty }, &[a, Imm(_, b)]) if b == ty.mask() => a,
            (BitOp::And { .. }, &[_, zero @ Imm(_, 0)]) => zero,
            (BitOp::Or { ty }, &[_, ones @ Imm(_, b)]) if b == ty.mask() => ones,
            (BitOp::And { .. } | BitOp::Or { .. }, &[a, b]) if a == b => a,
            (BitOp::Xor { ty }, &[a, Imm(_, outer)]) => {
                let &[inner, Imm(_, bits)] = &self.sources_if(a, op)?[..] else { return None };
                self.pure(op, &[inner, ty.imm(bits ^ outer)])
            }
            (BitOp::Extend { to, signed, .. }, &[a]) => match self.made_by(a)? {
                (Op::Bit(BitOp::Extend { signed: first, .. }), inner) if signed || !first => {
                    self.resize(inner[0], to, first)
                }
                _ => return None,
            },
            (BitOp::Truncate { to, .. }, &[a]) => match self.made_by(a)? {
                (Op::Bit(BitOp::Extend { signed, .. }), inner) => self.resize(inner[0], to, signed),
                (Op::Bit(BitOp::Truncate { .. } | BitOp::Pack { .. }), inner) => {
                    self.resize(inner[0], to, false)
                }
                _ if to == B32 => self.parameter_word(a, 0)?,
                _ => return None,
            },
            (BitOp::High { half }, &[a]) => match self.made_by(a)? {
                (Op::Bit(BitOp::Pack { .. }), halves) => halves[1],
                (Op::Bit(BitOp::Extend { signed: false, .. }), _) => half.imm(0),
                _ => self.parameter_word(a, 1)?,
            },
            (BitOp::Pack { half: B32 }, &[low, high]) => self.pack(low, high),
            (BitOp::Pack { half }, &[low, high]) => self.rejoin(half, low, high)?,
            _ => return None,
        })
    }

    pub(super) fn resize(&mut self, value: Operand, to: Type, signed: bool) -> Operand {
        let from = self.body.type_of(value);
        match from.cmp(&to) {
            std::cmp::Ordering::Less => self.pure(BitOp::Extend { from, to, signed }, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.pure(BitOp::Truncate { from, to }, &[value]),
        }
    }

    /// What `value` is the complement of.
    pub(super) fn complemented(&self, ty: Type, value: Operand) -> Option<Operand> {
        self.sources_if(value, BitOp::Xor { ty })
            .filter(|srcs| srcs[1] == ty.imm(ty.mask()))
            .map(|srcs| srcs[0])
    }

    pub(super) fn branch(&self, condition: Operand, [taken, other]: [BlockId; 2]) -> Terminator {
        match (condition, self.complemented(B1, condition)) {
            (Imm(_, holds), _) => Terminator::Jump([other, taken][holds as usize]),
            _ if taken == other => Terminator::Jump(taken),
            (_, Some(condition)) => Terminator::Branch { condition, targets: [other, taken] },
            (_, None) => Terminator::Branch { condition, targets: [taken, other] },
        }
    }

    /// The same 32-bit address, computed in 32 bits where the code computed it in 64 and cut it down.
    pub(super) fn compute_narrow(&mut self, address: Operand) -> Operand {
        self.low_word(address, NARROWING_DEPTH)
    }

    fn low_word(&mut self, value: Operand, depth: u32) -> Operand {
        let Some((op, mut srcs)) = self.made_by(value).filter(|_| depth > 0) else {
            return self.resize(value, B32, false);
        };
        let wide = self.body.type_of(value) == Type::B64;
        let (op, narrowed): (Op, _) = match op {
            Op::Bit(BitOp::Truncate { .. }) => return self.low_word(srcs[0], depth),
            Op::Int(IntOp::Add { .. })
                if wide || depth == NARROWING_DEPTH && srcs[1].constant().is_some() =>
            {
                (IntOp::Add { ty: B32 }.into(), 2)
            }
            Op::Int(IntOp::Mul { .. }) if wide => (IntOp::Mul { ty: B32 }.into(), 2),
            Op::Bit(BitOp::Shl { .. }) if wide => (BitOp::Shl { ty: B32 }.into(), 1),
            _ => return self.resize(value, B32, false),
        };
        srcs[..narrowed].iter_mut().for_each(|src| *src = self.low_word(*src, depth - 1));
        self.pure(op, &srcs)
    }
}
