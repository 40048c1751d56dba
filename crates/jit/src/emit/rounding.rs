//! Rounding that LLVM has no instruction for, without touching the CPU's rounding mode.
//!
//! *Rounding to odd* cuts a value towards zero and sets its last bit if anything was lost. A second rounding,
//! to at least two bits fewer, then gives what rounding once would have.

use softwarp_ir::{Format, Round};

use super::Emitter;
use super::text::Value;

impl Emitter<'_> {
    /// `nearest`, moved one step towards zero where it lies beyond the true value.
    pub(super) fn cut(&mut self, nearest: Value, beyond: Value) -> Value {
        let bits = self.f.as_int(nearest);
        let step = self.f.resize(beyond, bits.ty.bits(), false);
        self.f.binary("sub", bits, step)
    }

    /// Applies `instruction` to the bits of a float and 1, where `condition` holds.
    fn nudge(&mut self, instruction: &str, bits: Value, condition: Value) -> Value {
        let one = self.f.resize(condition, bits.ty.bits(), false);
        let nudged = self.f.binary(instruction, bits, one);
        self.f.as_float(nudged)
    }

    /// `a + b` rounded to odd, from Knuth's exact error of a sum. It must not overflow.
    pub(super) fn sum_to_odd(&mut self, a: Value, b: Value) -> Value {
        let zero = self.float_constant(a.ty, 0.0);
        let f = &mut self.f;
        let sum = f.binary("fadd", a, b);
        let b_part = f.binary("fsub", sum, a);
        let a_part = f.binary("fsub", sum, b_part);
        let (a_error, b_error) = (f.binary("fsub", a, a_part), f.binary("fsub", b, b_part));
        let error = f.binary("fadd", a_error, b_error);
        let inexact = f.fcmp("one", error, zero);
        let [sum_negative, error_negative] = [sum, error].map(|value| f.fcmp("olt", value, zero));
        let opposed = f.binary("xor", sum_negative, error_negative);
        let beyond = f.binary("and", opposed, inexact);
        let cut = self.cut(sum, beyond);
        self.nudge("or", cut, inexact)
    }

    /// A `double` as a `float`; rounded to odd if `round` is `None`.
    pub(super) fn narrow(&mut self, wide: Value, round: Option<Round>) -> Value {
        let nearest = self.f.cast("fptrunc", wide, wide.ty.floats(32));
        if round == Some(Round::Nearest) {
            return nearest;
        }
        let back = self.f.cast("fpext", nearest, wide.ty);
        let [rounded_size, true_size] = [back, wide].map(|value| self.f.intrinsic("fabs", &[value]));
        let (inexact, beyond) = (self.f.fcmp("one", back, wide), self.f.fcmp("ogt", rounded_size, true_size));
        let (cut, zero) = (self.cut(nearest, beyond), self.float_constant(wide.ty, 0.0));
        let outwards = match round {
            None => return self.nudge("or", cut, inexact),
            Some(Round::Down) => self.f.fcmp("olt", wide, zero),
            Some(Round::Up) => self.f.fcmp("ogt", wide, zero),
            Some(_) => return self.f.as_float(cut),
        };
        let grows = self.f.binary("and", outwards, inexact);
        self.nudge("add", cut, grows)
    }

    fn doubles<const N: usize>(&mut self, values: [Value; N]) -> [Value; N] {
        values.map(|value| self.f.cast("fpext", value, value.ty.floats(64)))
    }

    /// A fused multiply-add of halves that are held as `float`s, rounded to odd. The product is exact, but
    /// that of two bfloat16s needs a double's range.
    pub(super) fn half_fma(&mut self, format: Format, values: &[Value]) -> Value {
        let operands = [values[0], values[1], values[2]];
        let [a, b, c] = if format == Format::Bf16 { self.doubles(operands) } else { operands };
        let product = self.f.binary("fmul", a, b);
        let sum = self.sum_to_odd(product, c);
        if format == Format::Bf16 { self.narrow(sum, None) } else { sum }
    }
}
