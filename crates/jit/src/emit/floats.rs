//! Floating-point arithmetic. Halves are computed in single precision, which rounds them right.
//!
//! A single-precision NaN is left as the CPU made it, until something needs it canonical. A half's is mended
//! at once. A double's payload depends on the order of operands, which LLVM may change, so the runtime
//! computes those again.

use softwarp_ir::ops::{ConvertOp, FloatOp, Relation};
use softwarp_ir::{Format, Inst, Mode, Op, Round};

use super::held::Held;
use super::text::{I1, Ty, Value};
use super::{Emitter, Results};

fn relation(how: Relation) -> String {
    match how.word() {
        "num" => "ord".into(),
        "nan" => "uno".into(),
        word => word.strip_suffix('u').map_or(format!("o{word}"), |plain| format!("u{plain}")),
    }
}

/// The format of a result whose NaNs may have payloads.
fn keeps_payloads(op: Op) -> Option<Format> {
    match op {
        Op::Float(FloatOp::Compare { .. } | FloatOp::Flush { .. } | FloatOp::Saturate { .. }) => None,
        Op::Float(_) => (op.signature().dsts[0].bits() == 64).then_some(Format::F64),
        Op::Convert(ConvertOp::FloatToFloat { from, to, .. }) => {
            [from, to.format].contains(&Format::F64).then_some(to.format)
        }
        _ => None,
    }
}

/// The format of a result that, if it is the least normal number, may have to be flushed after all.
/// Products are commoner, and are settled without a branch.
fn flushes_early(inst: &Inst) -> Option<Format> {
    match inst.op {
        // No reciprocal is near enough below that number to round up to it.
        Op::Float(FloatOp::Div { mode })
            if mode.round == Round::Nearest && inst.srcs[0].constant() == Some(mode.format.one()) =>
        {
            None
        }
        Op::Float(FloatOp::Div { mode })
        | Op::Convert(ConvertOp::FloatToFloat { from: Format::F64, to: mode, .. }) => {
            mode.ftz.then_some(mode.format)
        }
        _ => None,
    }
}

impl Emitter<'_> {
    pub(super) fn has_format(&self, format: Format) -> bool {
        matches!(format, Format::F32 | Format::F64 | Format::Bf16) || format == Format::F16 && self.cpu.avx2
    }

    /// The bits of a float as a `float` or a `double`.
    pub(super) fn decode(&mut self, format: Format, bits: Value) -> Value {
        match format {
            Format::F16 => {
                let half = self.f.as_float(bits);
                self.f.cast("fpext", half, bits.ty.floats(32))
            }
            Format::Bf16 => {
                let single = self.pack(&[bits.ty.constant(0), bits]);
                self.f.as_float(single)
            }
            _ => self.f.as_float(bits),
        }
    }

    /// The reverse, to nearest.
    pub(super) fn encode(&mut self, format: Format, value: Value) -> Value {
        let f = &mut self.f;
        let rounded = match format {
            Format::F16 => {
                let half = f.cast("fptrunc", value, value.ty.floats(16));
                f.as_int(half)
            }
            Format::Bf16 => {
                let bits = f.as_int(value);
                let kept = f.binary("lshr", bits, 16);
                let odd = f.binary("and", kept, 1);
                let almost_half = f.binary("add", bits, 0x7fff);
                let rounded = f.binary("add", almost_half, odd);
                self.field(rounded, 16, 1)
            }
            _ => return f.as_int(value),
        };
        let is_nan = self.f.fcmp("uno", value, value);
        self.f.select(is_nan, rounded.ty.constant(format.canonical_nan()), rounded)
    }

    pub(super) fn float_constant(&mut self, ty: Ty, value: f64) -> Value {
        let bits = if ty.bits() == 64 { value.to_bits() } else { (value as f32).to_bits().into() };
        self.f.as_float(ty.ints(ty.bits()).constant(bits))
    }

    pub(super) fn is_nan(&mut self, format: Format, bits: Value) -> Value {
        let value = self.decode(format, bits);
        self.f.fcmp("uno", value, value)
    }

    pub(super) fn canonical(&mut self, format: Format, bits: Value) -> Value {
        let is_nan = self.is_nan(format, bits);
        self.f.select(is_nan, bits.ty.constant(format.canonical_nan()), bits)
    }

    pub(super) fn flush(&mut self, format: Format, bits: Value, wanted: bool) -> Value {
        if !wanted {
            return bits;
        }
        if let Some(known) = bits.known() {
            return bits.ty.constant(format.flush(known));
        }
        let infinity = Mode::nearest(format).div(format.one(), 0);
        let (exponent, sign) =
            (self.f.binary("and", bits, infinity), self.f.binary("and", bits, format.sign_mask()));
        let tiny = self.f.icmp("eq", exponent, 0);
        self.f.select(tiny, sign, bits)
    }

    pub(super) fn recheck_floats(&mut self, inst: &Inst, srcs: &[Held], result: Held) -> Results {
        let mut fine = I1.constant(1);
        for &part in &result.parts {
            let is_nan = keeps_payloads(inst.op).map(|format| self.is_nan(format, part));
            let is_least_normal = flushes_early(inst).map(|format| {
                let magnitude = self.f.binary("and", part, format.magnitude_mask());
                self.f.icmp("eq", magnitude, format.least_normal())
            });
            for rare in is_nan.into_iter().chain(is_least_normal) {
                let none = if part.ty.lanes == 0 { self.f.not(rare) } else { self.in_no_lane(rare) };
                fine = self.f.binary("and", fine, none);
            }
        }
        self.unless_rare(fine, inst, srcs, |_| [result].into_iter().collect())
    }

    pub(super) fn float(&mut self, op: FloatOp, srcs: &[Value]) -> Option<Value> {
        let a = srcs[0];
        let (format, bits) = match op {
            FloatOp::Add { mode } => return self.arithmetic("add", mode, srcs),
            FloatOp::Sub { mode } => return self.arithmetic("sub", mode, srcs),
            FloatOp::Mul { mode } => return self.arithmetic("mul", mode, srcs),
            FloatOp::Div { mode } => return self.arithmetic("div", mode, srcs),
            // Without fused multiply-add, LLVM would call the C library, to which the code is not linked.
            FloatOp::Fma { .. } | FloatOp::Approximate { .. } if !self.cpu.avx2 => return None,
            FloatOp::Fma { mode } => return self.arithmetic("fma", mode, srcs),
            FloatOp::Sqrt { mode } => return self.arithmetic("sqrt", mode, srcs),
            FloatOp::Approximate { function } => return Some(self.approximate(function, a)),
            FloatOp::RoundToIntegral { mode } if self.has_format(mode.format) => {
                let whole = self.round_to_integral(mode, a)?;
                return Some(self.encode(mode.format, whole));
            }
            FloatOp::Flush { format } if self.has_format(format) => return Some(self.flush(format, a, true)),
            FloatOp::Compare { how, format } if self.has_format(format) => {
                let [a, b] = [a, srcs[1]].map(|bits| self.decode(format, bits));
                return Some(self.f.fcmp(&relation(how), a, b));
            }
            // LLVM folds these three into their neighbours only if it sees floats.
            FloatOp::Neg { format: Format::F32 | Format::F64 } => {
                let value = self.f.as_float(a);
                let negated = self.f.define(value.ty, format_args!("fneg {value}"));
                return Some(self.f.as_int(negated));
            }
            FloatOp::Abs { format: Format::F32 | Format::F64 } => {
                let value = self.f.as_float(a);
                let size = self.f.intrinsic("fabs", &[value]);
                return Some(self.f.as_int(size));
            }
            FloatOp::Saturate { format: Format::F32 | Format::F64 } => {
                let value = self.f.as_float(a);
                let clamped = [("ogt", 0.0), ("olt", 1.0)].into_iter().fold(value, |value, (how, bound)| {
                    let bound = self.float_constant(value.ty, bound);
                    let within = self.f.fcmp(how, value, bound);
                    self.f.define(value.ty, format_args!("select {within}, {value}, {bound}"))
                });
                return Some(self.f.as_int(clamped));
            }
            FloatOp::Saturate { format } if self.has_format(format) => {
                let value = self.decode(format, a);
                let zero = self.float_constant(value.ty, 0.0);
                let (positive, capped) = (
                    self.f.fcmp("ogt", value, zero),
                    self.f.intrinsic("umin", &[a, a.ty.constant(format.one())]),
                );
                return Some(self.f.select(positive, capped, 0));
            }
            FloatOp::Neg { format } if self.has_format(format) => {
                (format, self.f.binary("xor", a, format.sign_mask()))
            }
            FloatOp::Abs { format } if self.has_format(format) => {
                (format, self.f.binary("and", a, !format.sign_mask()))
            }
            FloatOp::Min { format, keep_nan } if self.has_format(format) => {
                (format, self.extreme(format, false, keep_nan, a, srcs[1]))
            }
            FloatOp::Max { format, keep_nan } if self.has_format(format) => {
                (format, self.extreme(format, true, keep_nan, a, srcs[1]))
            }
            _ => return None,
        };
        Some(if format.bits() == 16 { self.canonical(format, bits) } else { bits })
    }

    fn extreme(&mut self, format: Format, greater: bool, keep_nan: bool, a: Value, b: Value) -> Value {
        let [x, y] = [a, b].map(|bits| self.decode(format, bits));
        let f = &mut self.f;
        let (beats, equal) = (f.fcmp(if greater { "ogt" } else { "olt" }, x, y), f.fcmp("oeq", x, y));
        // An unordered pair gives `b`, unless this says otherwise.
        let decides = if keep_nan { x } else { y };
        let nan_gives_a = f.fcmp("uno", decides, decides);
        let take_a = f.binary("or", beats, nan_gives_a);
        // Equal values differ only in the sign of a zero.
        let (unequal, tie) = (f.select(take_a, a, b), f.binary(if greater { "and" } else { "or" }, a, b));
        f.select(equal, tie, unequal)
    }

    /// As a `float` or a `double`.
    pub(super) fn round_to_integral(&mut self, mode: Mode, bits: Value) -> Option<Value> {
        let name = match mode.round {
            Round::Nearest => "nearbyint",
            Round::Zero => "trunc",
            Round::Down => "floor",
            Round::Up => "ceil",
            Round::Away => return None,
        };
        let flushed = self.flush(mode.format, bits, mode.ftz);
        let value = self.decode(mode.format, flushed);
        Some(self.f.intrinsic(name, &[value]))
    }

    fn arithmetic(&mut self, name: &str, mode: Mode, srcs: &[Value]) -> Option<Value> {
        let Mode { format, ftz, .. } = mode;
        if !self.has_format(format) {
            return None;
        }
        let decoded = srcs.iter().map(|&bits| {
            let flushed = self.flush(format, bits, ftz);
            self.decode(format, flushed)
        });
        let values: Vec<Value> = decoded.collect();
        let result = self.rounded(name, mode, &values)?;
        let bits = self.encode(format, result);
        let at_least_one = |bits: &Value| bits.known().is_some_and(|bits| format.to_f64(bits).abs() >= 1.0);
        let may_round_up_to_normal = name == "fma" || name == "mul" && !srcs.iter().any(at_least_one);
        if !ftz || !may_round_up_to_normal {
            return Some(self.flush(format, bits, ftz));
        }
        let (tiny, sign) = (
            self.is_tiny_product(name, mode, values, result)?,
            self.f.binary("and", bits, format.sign_mask()),
        );
        Some(self.f.select(tiny, sign, bits))
    }

    /// A half's result is exact or rounded to odd, and has yet to be encoded.
    fn rounded(&mut self, name: &str, mode: Mode, values: &[Value]) -> Option<Value> {
        Some(match (name, mode.round, mode.format.bits()) {
            ("add" | "sub" | "mul", Round::Nearest, _) | ("div", Round::Nearest, 32..) => {
                self.f.binary(&format!("f{name}"), values[0], values[1])
            }
            (_, Round::Nearest, 32..) => self.f.intrinsic(name, values),
            ("fma", Round::Nearest, _) => self.half_fma(mode.format, values),
            (_, Round::Zero | Round::Down | Round::Up, 32..) => self.directed(name, mode.round, values)?,
            _ => return None,
        })
    }

    /// Whether `result`, of a `mul` or an `fma`, would be subnormal if rounded with no limit on the exponent.
    fn is_tiny_product(
        &mut self,
        name: &str,
        mode: Mode,
        mut values: Vec<Value>,
        result: Value,
    ) -> Option<Value> {
        let least_normal = mode.format.to_f64(mode.format.least_normal());
        let (witness, bound) = if mode.format.bits() == 16 {
            (result, least_normal * (1.0 - 1.0 / (4 << mode.format.fraction_bits()) as f64))
        } else {
            // Twice the result has all its bits where that matters. If an operand overflows, no result is tiny.
            values.iter_mut().step_by(2).for_each(|value| *value = self.f.binary("fadd", *value, *value));
            (self.rounded(name, mode, &values)?, 2.0 * least_normal)
        };
        let (size, bound) = (self.f.intrinsic("fabs", &[witness]), self.float_constant(witness.ty, bound));
        Some(self.f.fcmp("olt", size, bound))
    }
}
