//! Drops the steps that machine code takes around approximate functions, where ours do not need them.

use softwarp_ir::Type::B32;
use softwarp_ir::ops::{Approximation, BitOp, FloatOp, Relation};
use softwarp_ir::{Format, Mode, Op, Operand, Round};

use super::values::Values;

const FLUSH: FloatOp = FloatOp::Flush { format: Format::F32 };
const RSQRT: FloatOp = FloatOp::Approximate { function: Approximation::Rsqrt };
const EX2: FloatOp = FloatOp::Approximate { function: Approximation::Ex2 };

/// What brings any subnormal into the normal range, and what then undoes that in its reciprocal root.
const LIFT: f32 = (1 << 24) as f32;
const UNDO: f32 = (1 << 12) as f32;

const LEAST_EXPONENT: f32 = -126.0;

fn single(value: f32) -> Operand {
    B32.imm(value.to_bits().into())
}

impl Values {
    pub(super) fn simplify_float(&mut self, op: FloatOp, srcs: &[Operand]) -> Option<Operand> {
        match op {
            // This test need not wait for the power.
            FLUSH if let Some(exponent) = self.sources_if(srcs[0], EX2) => {
                let less = FloatOp::Compare { how: Relation::Lt, format: Format::F32 };
                let vanishes = self.pure(less, &[exponent[0], single(LEAST_EXPONENT)]);
                Some(self.pure(BitOp::Select { ty: B32 }, &[vanishes, single(0.0), srcs[0]]))
            }
            // Adding -0 to what is already a result only flushes it.
            FloatOp::Add { mode: Mode { format: Format::F32, round: Round::Nearest, ftz: true } }
                if srcs[1] == single(-0.0)
                    && self.sources_if(srcs[0], FloatOp::Neg { format: Format::F32 }).is_some() =>
            {
                Some(self.pure(FLUSH, &srcs[..1]))
            }
            FloatOp::Flush { .. } => self.sources_if(srcs[0], op).map(|_| srcs[0]),
            EX2 => {
                let unflushed = self.sources_if(srcs[0], FLUSH)?;
                Some(self.pure(op, &unflushed))
            }
            _ => None,
        }
    }

    /// A reciprocal root whose operand was scaled if subnormal. `select` are the sources that choose its result.
    pub(super) fn unscale_rsqrt(&mut self, select: &[Operand]) -> Option<Operand> {
        let is_product = |product, factor, by| {
            let multiply = FloatOp::Mul { mode: Mode::nearest(Format::F32) };
            self.sources_if(product, multiply).is_some_and(|srcs| srcs[..] == [factor, single(by)])
        };
        let &[is_normal, root, undone] = select else { return None };
        let flushed = self.sources_if(root, RSQRT)?[0];
        let chosen = self.sources_if(self.sources_if(flushed, FLUSH)?[0], BitOp::Select { ty: B32 })?;
        let (Op::Float(FloatOp::Compare { how: Relation::Geu, format: Format::F32 }), compared) =
            self.made_by(is_normal)?
        else {
            return None;
        };
        let x = self.sources_if(compared[0], FloatOp::Abs { format: Format::F32 })?[0];
        let fits = compared[1] == single(f32::MIN_POSITIVE)
            && chosen[..2] == [is_normal, x]
            && is_product(chosen[2], x, LIFT)
            && is_product(undone, root, UNDO);
        fits.then(|| self.pure(RSQRT, &[x]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dropped_steps_change_nothing() {
        let apply =
            |op: FloatOp, x: f32| f32::from_bits(Op::from(op).eval(&[x.to_bits().into()]).unwrap() as u32);
        for bits in (0..1 << 23).step_by(997).chain(1..64).chain([(1 << 23) - 1]) {
            for x in [f32::from_bits(bits), -f32::from_bits(bits)] {
                let (direct, scaled) = (apply(RSQRT, x), apply(RSQRT, x * LIFT) * UNDO);
                assert!(direct == scaled || direct.is_nan() && scaled.is_nan(), "{x:e}");
                assert_eq!(apply(EX2, x), apply(EX2, apply(FLUSH, x)));
            }
        }
        let edge = LEAST_EXPONENT.to_bits();
        for x in (edge - (1 << 18)..edge + (1 << 18)).map(f32::from_bits) {
            assert_eq!(apply(EX2, x) < f32::MIN_POSITIVE, x < LEAST_EXPONENT, "{x}");
        }
    }
}
