//! Conversions that involve a float.

use softwarp_ir::ops::ConvertOp;
use softwarp_ir::{Format, Mode, Op, Round, Type};

use super::Emitter;
use super::text::Value;

impl Emitter<'_> {
    pub(super) fn convert(&mut self, op: ConvertOp, srcs: &[Value]) -> Option<Value> {
        let a = srcs[0];
        match op {
            ConvertOp::FloatToFloat { from, to, finite } if from != to.format => {
                let value = if self.has_format(from) {
                    let flushed = self.flush(from, a, to.ftz && from == Format::F32);
                    self.decode(from, flushed)
                } else if from.bits() <= 8 && from != Format::Ue8m0 && to.format != Format::F64 {
                    self.lengthen(from, a)
                } else {
                    return None;
                };
                // A double's NaNs are checked again, for which the result must have a format of the CPU's.
                if from == Format::F64 && !self.has_format(to.format) {
                    return None;
                }
                let mut bits = self.round_into(to, finite, value)?;
                if to.format == Format::F32 {
                    bits = if from == Format::F64 {
                        self.flush(to.format, bits, to.ftz)
                    } else {
                        let flushed = self.flush(to.format, bits, to.ftz);
                        self.canonical(to.format, flushed)
                    };
                }
                Some(bits)
            }
            ConvertOp::IntToFloat { ty, signed, to } if ty != Type::B1 => {
                let direct = to.round == Round::Nearest && to.format.bits() >= 32;
                let float = match ty {
                    _ if direct => to.format.bits(),
                    Type::B64 => return self.wide_int_to_float(a, signed, to),
                    Type::B32 if to.format == Format::F32 && to.round != Round::Away && a.ty.lanes != 0 => {
                        let value = self.directed_int_to_float(a, signed, to.round)?;
                        return Some(self.f.as_int(value));
                    }
                    Type::B32 => 64,
                    _ => 32,
                };
                let value = self.f.cast(if signed { "sitofp" } else { "uitofp" }, a, a.ty.floats(float));
                self.round_into(to, false, value)
            }
            ConvertOp::FloatToInt { from, ty, signed } if self.has_format(from.format) => {
                let of_nan = Op::from(op).eval(&[from.format.canonical_nan()])?;
                let whole = self.round_to_integral(from, a)?;
                Some(self.saturate_to_int(whole, ty, signed, of_nan))
            }
            _ => None,
        }
    }

    /// Each half is exact as a double, so only their sum rounds.
    fn wide_int_to_float(&mut self, a: Value, signed: bool, to: Mode) -> Option<Value> {
        let (low, high, double) = (self.field(a, 32, 0), self.field(a, 32, 1), a.ty.floats(64));
        let (low, high) = (
            self.f.cast("uitofp", low, double),
            self.f.cast(if signed { "sitofp" } else { "uitofp" }, high, double),
        );
        let scale = self.float_constant(double, (1u64 << 32) as f64);
        let high = self.f.binary("fmul", high, scale);
        let sum = match to {
            Mode { format: Format::F64, round: Round::Away, .. } => return None,
            Mode { format: Format::F64, round, .. } => self.directed("add", round, &[high, low])?,
            _ => self.sum_to_odd(high, low),
        };
        self.round_into(to, false, sum)
    }

    /// The bits of a `float` or `double` in another format.
    fn round_into(&mut self, to: Mode, finite: bool, value: Value) -> Option<Value> {
        let is_single = value.ty.bits() == 32;
        let rounded = match to.format {
            Format::Ue8m0 => return None,
            Format::F32 | Format::F64 if finite || to.round == Round::Away => return None,
            Format::F64 => self.f.cast("fpext", value, value.ty.floats(64)),
            _ if is_single => value,
            Format::F32 => self.narrow(value, Some(to.round)),
            _ => self.narrow(value, None),
        };
        let is_plain = self.has_format(to.format) && to.round == Round::Nearest && !finite;
        Some(if is_plain || matches!(to.format, Format::F32 | Format::F64) {
            self.encode(to.format, rounded)
        } else {
            self.shorten(to, finite, rounded)
        })
    }

    /// A whole number that fits in 64 bits, as an integer. Before AVX-512, LLVM would go a lane at a time.
    fn shift_into_place(&mut self, whole: Value, signed: bool) -> Value {
        let (f, width) = (&mut self.f, u64::from(whole.ty.bits()));
        let (exponent_bits, bias) = if width == 32 { (8, 127) } else { (11, 1023) };
        let bits = f.as_int(whole);
        let fraction = f.binary("shl", bits, exponent_bits);
        let significand = f.binary("or", fraction, 1 << (width - 1));
        let unsigned = f.binary("shl", bits, 1);
        let exponent = f.binary("lshr", unsigned, width - exponent_bits);
        let distance = f.binary("sub", bits.ty.constant(bias + 63), exponent);
        let significand = f.resize(significand, 64, false);
        let at_top = f.binary("shl", significand, 64 - width);
        // Zero has a small exponent, and is shifted right out.
        let magnitude = self.shift("lshr", at_top, distance);
        if !signed {
            return magnitude;
        }
        let f = &mut self.f;
        let sign = f.binary("ashr", bits, width - 1);
        let sign = f.resize(sign, 64, true);
        let flipped = f.binary("xor", magnitude, sign);
        f.binary("sub", flipped, sign)
    }

    /// LLVM's own saturating conversion goes a lane at a time.
    fn saturate_to_int(&mut self, whole: Value, ty: Type, signed: bool, of_nan: u64) -> Value {
        let magnitude_bits = ty.bits() - u32::from(signed);
        let beyond = (1u128 << magnitude_bits) as f64;
        let [least, beyond] =
            [if signed { -beyond } else { 0.0 }, beyond].map(|bound| self.float_constant(whole.ty, bound));
        let (f, result) = (&mut self.f, whole.ty.ints(ty.bits()));
        let (above_least, too_large) = (f.fcmp("ogt", whole, least), f.fcmp("oge", whole, beyond));
        let raised = f.select(above_least, whole, least);
        let safe = f.select(too_large, least, raised);
        let converted = if ty == Type::B64 && whole.ty.lanes != 0 && !self.cpu.avx512 {
            self.shift_into_place(safe, signed)
        } else {
            f.cast(if signed { "fptosi" } else { "fptoui" }, safe, result)
        };
        let f = &mut self.f;
        let saturated = f.select(too_large, result.constant(ty.mask() >> u32::from(signed)), converted);
        let is_nan = f.fcmp("uno", whole, whole);
        f.select(is_nan, result.constant(of_nan), saturated)
    }
}
