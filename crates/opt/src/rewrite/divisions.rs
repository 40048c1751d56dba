//! Finds integer division in machine code, which has no instruction for it.
//!
//! Compilers divide `a` by `b`, at a width of `w` bits, like this:
//!
//! 1. Take `t = 2^w / b` from single precision, a little low.
//! 2. Refine that by Newton's method, once for each 32 bits. A step leaves less than `d^2 / t + 1` of a
//!    shortfall `d`, so it ends at 2 or less.
//! 3. The high half of its product with `a` is then the quotient, or 1 or 2 too small.
//! 4. Twice, if the rest is at least `b`, take `b` from it and add 1 to the quotient.
//!
//! Each step is proved of the code, so a routine that differs in one carry runs as it is written.

use softwarp_ir::Type::{B1, B32, B64};
use softwarp_ir::ops::{BitOp, Comparison, ConvertOp, FloatOp, IntOp};
use softwarp_ir::{Format, Mode, Op, Operand, Round, Type};

use super::proofs::{Number, ONE, Term};
use super::values::Values;

const SELECT: BitOp = BitOp::Select { ty: B32 };

/// How far back in a block the first correction is looked for.
const REACH: usize = 100;

/// A predicate that says whether `rest >= divisor`, or the opposite.
struct Test {
    predicate: Operand,
    opposite: bool,
    rest: Number,
    divisor: Number,
}

fn width(number: &[Operand]) -> u32 {
    32 * number.len() as u32
}

impl Values {
    /// The word of a quotient or a remainder that a select with these sources gives.
    pub(super) fn finish_division(&mut self, select: &[Operand]) -> Option<Operand> {
        let second = self.test(select[0])?;
        let first = self.test(self.sources_if(second.rest[0], SELECT)?[0])?;
        let (less_divisor, one_more) = ((-1, &first.divisor[..], ONE), (1, ONE, ONE));
        let rest = self.corrected(&first, &first.rest, less_divisor);
        if rest != second.rest || !self.are_one_number(&first.divisor, &second.divisor) {
            return None;
        }
        let (dividend, estimate, divisor) = self.estimate(&first.rest, &first.divisor)?;
        let quotient = self.corrected(&first, &estimate, one_more);
        let word = |number: &[Operand], step| {
            (0..number.len()).find(|&last| self.is_correction(select, &second, &number[..=last], step))
        };
        let (remainder, index) = match word(&rest, less_divisor) {
            Some(index) => (true, index),
            None => (false, word(&quotient, one_more)?),
        };
        // With a divisor of 0 the estimate is 0, and both corrections are made.
        let (a, ty) = (self.whole(&dividend), self.body.type_of(divisor));
        let (op, by_zero) = match remainder {
            true => (IntOp::Rem { ty, signed: false }, a),
            false => (IntOp::Div { ty, signed: false }, ty.imm(2)),
        };
        let is_zero =
            self.pure(IntOp::Compare { how: Comparison::Eq, ty, signed: false }, &[divisor, ty.imm(0)]);
        let exact = self.pure(op, &[a, divisor]);
        let result = self.pure(BitOp::Select { ty }, &[is_zero, by_zero, exact]);
        Some(if index == 0 {
            self.resize(result, B32, false)
        } else {
            self.pure(BitOp::High { half: B32 }, &[result])
        })
    }

    fn whole(&mut self, number: &[Operand]) -> Operand {
        number.get(1).map_or(number[0], |&high| self.pack(number[0], high))
    }

    fn words_of(&mut self, value: Operand) -> Number {
        match self.packed_from(value) {
            Some(words) => words.into(),
            None if self.body.type_of(value) == B32 => [value][..].into(),
            None => [self.resize(value, B32, false), self.pure(BitOp::High { half: B32 }, &[value])].into(),
        }
    }

    fn are_one_number(&self, a: &[Operand], b: &[Operand]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| self.are_equal(a, b))
    }

    /// An unsigned comparison as its type, whether it is the opposite of `a >= b`, and `[a, b]`.
    fn at_least(&self, predicate: Operand) -> Option<(Type, bool, [Operand; 2])> {
        let (Op::Int(IntOp::Compare { how, ty, signed: false }), srcs) = self.made_by(predicate)? else {
            return None;
        };
        match how {
            Comparison::Ge | Comparison::Lt => Some((ty, how == Comparison::Lt, [srcs[0], srcs[1]])),
            Comparison::Le | Comparison::Gt => Some((ty, how == Comparison::Gt, [srcs[1], srcs[0]])),
            Comparison::Eq | Comparison::Ne => None,
        }
    }

    fn test(&mut self, predicate: Operand) -> Option<Test> {
        if let Some((B32 | B64, opposite, sides)) = self.at_least(predicate) {
            let [rest, divisor] = sides.map(|side| self.words_of(side));
            return Some(Test { predicate, opposite, rest, divisor });
        }
        // The low words decide if the high ones are equal.
        let &[tie, low, high] = &self.sources_if(predicate, BitOp::Select { ty: B1 })?[..] else {
            return None;
        };
        let tied = self.sources_if(tie, IntOp::Compare { how: Comparison::Eq, ty: B32, signed: false })?;
        let ((B32, opposite, low), (B32, also, high)) = (self.at_least(low)?, self.at_least(high)?) else {
            return None;
        };
        let [rest, divisor] = [0, 1].map(|side| [low[side], high[side]].into());
        let fits = opposite == also && (tied[..] == high || tied[..] == [high[1], high[0]]);
        fits.then_some(Test { predicate, opposite, rest, divisor })
    }

    /// Whether a select gives the last word of `number`, with `step` added where the rest is too large.
    fn is_correction(&self, select: &[Operand], test: &Test, number: &[Operand], step: Term) -> bool {
        let [changed, kept] = if test.opposite { [select[2], select[1]] } else { [select[1], select[2]] };
        select[0] == test.predicate
            && Some(&kept) == number.last()
            && self.are_bits_of(&[changed], width(number) - 32, &[(1, number, ONE), step])
    }

    /// As many words of the corrected `number` as the block has.
    fn corrected(&self, test: &Test, number: &[Operand], step: Term) -> Number {
        let selects = || {
            let recent = self.body.blocks[self.block].insts.iter().rev().take(REACH);
            recent.filter(|inst| inst.op == SELECT.into())
        };
        (0..number.len())
            .map_while(|last| {
                selects().find(|inst| self.is_correction(&inst.srcs, test, &number[..=last], step))
            })
            .map(|inst| inst.dsts[0].into())
            .collect()
    }

    /// From what step 3 leaves: the dividend, the estimate of the quotient, and the divisor as one value.
    fn estimate(&mut self, rest: &[Operand], divisor: &[Operand]) -> Option<(Number, Number, Operand)> {
        for [quotient, _] in self.likely_factors(rest, 0) {
            for [inverse, dividend] in self.likely_factors(&quotient, width(rest)) {
                if self.are_bits_of(rest, 0, &[(1, &dividend, ONE), (-1, &quotient, divisor)])
                    && self.are_bits_of(&quotient, width(rest), &[(1, &inverse, &dividend)])
                    && let Some(divisor) = self.inverted(&inverse, divisor, divisor.len())
                {
                    return Some((dividend, quotient, divisor));
                }
            }
        }
        None
    }

    /// The divisor as one value, if `inverse` comes from it by step 1 and so many refinements.
    fn inverted(&mut self, inverse: &[Operand], divisor: &[Operand], refinements: usize) -> Option<Operand> {
        let bits = width(divisor);
        if refinements == 0 {
            let seed = self.whole(inverse);
            let whole = self.seeded_from(seed)?;
            let words = self.words_of(whole);
            return self.are_one_number(&words, divisor).then_some(whole);
        }
        let [rough, _] = self.likely_factors(inverse, bits).into_iter().find(|[rough, error]| {
            self.are_bits_of(error, 0, &[(-1, rough, divisor)])
                && self.are_bits_of(inverse, bits, &[(1 << bits, rough, ONE), (1, rough, error)])
        })?;
        self.inverted(&rough, divisor, refinements - 1)
    }

    /// What step 1 started from. An addition to the reciprocal's bits raises its exponent by `w` and takes two
    /// units off. A 32-bit divisor may be converted as signed: if it is then negative, the estimate is 0, and
    /// the quotient at most 1.
    fn seeded_from(&self, seed: Operand) -> Option<Operand> {
        let single = |mode: Mode, round| mode.format == Format::F32 && mode.round == round;
        let (Op::Convert(ConvertOp::FloatToInt { from, ty, signed: false }), scaled) = self.made_by(seed)?
        else {
            return None;
        };
        let sum = self.sources_if(scaled[0], IntOp::Add { ty: B32 })?;
        let (Op::Float(FloatOp::Div { mode }), ratio) = self.made_by(sum[0])? else { return None };
        let (Op::Convert(ConvertOp::IntToFloat { signed, to, .. }), divisor) = self.made_by(ratio[1])? else {
            return None;
        };
        let fits = single(from, Round::Zero)
            && sum[1] == B32.imm((u64::from(ty.bits()) << 23) - 2)
            && single(mode, Round::Nearest)
            && ratio[0] == B32.imm(Format::F32.one())
            && single(to, Round::Up)
            && self.body.type_of(divisor[0]) == ty
            && (!signed || ty == B32);
        fits.then_some(divisor[0])
    }
}
