//! Integer division. Vector units have none, so it goes through floats and is then made exact.

use smallvec::smallvec;
use softwarp_ir::WARP;
use softwarp_opt::Affine;

use super::Emitter;
use super::held::Held;
use super::text::{I1, Value};

/// A reciprocal made with this in place of 1 gives quotients that are never too large: it outweighs the four
/// roundings on the way, of 2^-53 each.
const ALMOST_ONE: f64 = 1.0 - 4.0 * f64::EPSILON;

/// A double of this size holds a whole number in its low bits.
const WHOLE: f64 = (1u64 << 52) as f64;

/// Low bits that the first part of a 64-bit quotient leaves to the second, so that both fit in [`WHOLE`].
const LEFT_OVER: u64 = 24;

/// A row with a longer stride seldom lies between two multiples of a divisor.
const STRIDE_LIMIT: i64 = 16;

impl Emitter<'_> {
    /// The divisor may be a scalar where the dividend is a vector.
    pub(super) fn divide(&mut self, remainder: bool, signed: bool, a: Value, b: Value) -> Value {
        let (f, lanes) = (&mut self.f, a.ty.lanes);
        let instruction = [["udiv", "sdiv"], ["urem", "srem"]][usize::from(remainder)][usize::from(signed)];
        let is_wide_vector = lanes != 0 && a.ty.bits() == 64;
        if b.known().is_some_and(|divisor| divisor != 0) && b != b.ty.constant(u64::MAX) && !is_wide_vector {
            let b = f.splat(b, lanes);
            return f.binary(instruction, a, b);
        }
        // The two divisors that can trap are replaced by 1.
        let by_zero = f.icmp("eq", b, 0);
        let negates = if signed { f.icmp("eq", b, u64::MAX) } else { b.ty.ints(1).constant(0) };
        let awkward = f.binary("or", by_zero, negates);
        let divisor = f.select(awkward, b.ty.constant(1), b);
        let mut result = match lanes {
            0 => f.binary(instruction, a, divisor),
            _ if is_wide_vector => self.divide_wide(remainder, signed, a, divisor),
            _ => self.divide_narrow(remainder, signed, a, divisor),
        };
        let f = &mut self.f;
        if signed && !remainder {
            let (negates, negated) = (f.splat(negates, lanes), f.binary("sub", a.ty.constant(0), result));
            result = f.select(negates, negated, result);
        }
        let by_zero = f.splat(by_zero, lanes);
        f.select(by_zero, a.ty.constant(u64::MAX), result)
    }

    /// Divides a row that counts up by a scalar. It mostly lies between two multiples, and then one scalar
    /// division does for all lanes.
    pub(super) fn divide_row(
        &mut self,
        remainder: bool,
        signed: bool,
        row: &Held,
        b: Value,
    ) -> Option<Value> {
        let Affine { stride, per_row: false, wrap: None, .. } = row.class.affine()? else { return None };
        let (first, ty) = (row.base(0), b.ty);
        if !(1..=STRIDE_LIMIT).contains(&stride) || ty.bits() < 32 || b.known().is_some() {
            return None;
        }
        // Below the sign bit, neither signs nor wrapping matter.
        let (f, reach) = (&mut self.f, stride as u64 * (self.row as u64 - 1));
        let last = f.binary("add", first, reach);
        let bits = [last, b].into_iter().fold(first, |bits, more| f.binary("or", bits, more));
        let (small, divisor) = (f.icmp("sge", bits, 0), f.intrinsic("umax", &[b, ty.constant(1)]));
        let (quotient, rest) = (f.binary("udiv", first, divisor), f.binary("urem", first, divisor));
        let furthest = f.binary("add", rest, reach);
        let between = f.icmp("ult", furthest, b);
        let fine = f.binary("and", small, between);
        let one = |vector| smallvec![Held::varying(vector)];
        let results = self.either(
            fine,
            |this| one(if remainder { this.ramp(&[rest], stride) } else { this.f.splat(quotient, WARP) }),
            |this| {
                let a = this.vector(row);
                one(this.divide(remainder, signed, a, b))
            },
        );
        Some(results[0].parts[0])
    }

    /// A float with more bits than the operands cannot round a quotient past a whole number.
    fn divide_narrow(&mut self, remainder: bool, signed: bool, a: Value, b: Value) -> Value {
        let bits = if a.ty.bits() > 16 { 64 } else { 32 };
        let [to, from] = if signed { ["sitofp", "fptosi"] } else { ["uitofp", "fptoui"] };
        let [x, y] = [a, b].map(|operand| self.f.cast(to, operand, operand.ty.floats(bits)));
        let quotient = if b.ty.lanes == 0 {
            // Half a step away from zero, no quotient is near enough a whole number for two roundings to matter.
            let (one, mut half) = (self.float_constant(y.ty, 1.0), self.float_constant(x.ty, 0.5));
            if signed {
                half = self.f.intrinsic("copysign", &[half, x]);
            }
            let reciprocal = self.f.binary("fdiv", one, y);
            let (x, reciprocal) = (self.f.binary("fadd", x, half), self.f.splat(reciprocal, WARP));
            self.f.binary("fmul", x, reciprocal)
        } else {
            self.f.binary("fdiv", x, y)
        };
        let (quotient, b) = (self.f.cast(from, quotient, a.ty), self.f.splat(b, WARP));
        let whole = self.f.binary("mul", quotient, b);
        if remainder { self.f.binary("sub", a, whole) } else { quotient }
    }

    fn divide_wide(&mut self, remainder: bool, signed: bool, a: Value, b: Value) -> Value {
        if !signed {
            return self.long_division(a, b)[usize::from(remainder)];
        }
        let [x, y] = [a, b].map(|operand| self.f.intrinsic("abs", &[operand, I1.constant(0)]));
        let magnitude = self.long_division(x, y)[usize::from(remainder)];
        let (b, f) = (self.f.splat(b, WARP), &mut self.f);
        let sign = if remainder { a } else { f.binary("xor", a, b) };
        let sign = f.binary("ashr", sign, 63);
        let flipped = f.binary("xor", magnitude, sign);
        f.binary("sub", flipped, sign)
    }

    /// The unsigned quotient and remainder. Two estimates from below leave less than twice the divisor.
    fn long_division(&mut self, a: Value, b: Value) -> [Value; 2] {
        let (divisor, almost_one) =
            (self.f.cast("uitofp", b, b.ty.floats(64)), self.float_constant(b.ty, ALMOST_ONE));
        let reciprocal = self.f.binary("fdiv", almost_one, divisor);
        let [reciprocal, b] = [reciprocal, b].map(|value| self.f.splat(value, WARP));
        let (mut quotient, mut rest) = (a.ty.constant(0), a);
        for (dropped, bits) in [(LEFT_OVER, 64 - LEFT_OVER), (0, 32)] {
            let dividend = self.f.cast("uitofp", rest, reciprocal.ty);
            let estimate = self.f.binary("fmul", dividend, reciprocal);
            let part = self.whole_part(estimate, dropped, bits);
            let taken = self.f.binary("mul", part, b);
            (quotient, rest) = (self.f.binary("add", part, quotient), self.f.binary("sub", rest, taken));
        }
        let f = &mut self.f;
        let (one_more, less) = (f.icmp("uge", rest, b), f.binary("sub", rest, b));
        let step = f.resize(one_more, 64, false);
        [f.binary("add", quotient, step), f.select(one_more, less, rest)]
    }

    /// Rounds down to a whole number, of which only `bits` above the lowest `dropped` need be kept.
    fn whole_part(&mut self, estimate: Value, dropped: u64, bits: u64) -> Value {
        let whole = if self.cpu.avx512 {
            self.f.cast("fptoui", estimate, estimate.ty.ints(64))
        } else {
            let [scale, base] =
                [0.5f64.powi(dropped as i32), WHOLE].map(|value| self.float_constant(estimate.ty, value));
            let scaled = self.f.binary("fmul", estimate, scale);
            let floor = self.f.intrinsic("floor", &[scaled]);
            let placed = self.f.binary("fadd", floor, base);
            let placed = self.f.as_int(placed);
            self.f.binary("shl", placed, dropped)
        };
        self.f.binary("and", whole, u64::MAX >> (64 - bits - dropped))
    }
}
