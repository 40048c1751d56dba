//! Arithmetic on pairs of 16-bit floats.

use softwarp_ir::Type::{B16, B32};
use softwarp_ir::ops::{Comparison, FloatOp};
use softwarp_ir::{Format, Mode, Operand as Bits, Round};

use super::arithmetic::JOINS;
use super::float::{Arithmetic, RELATIONS};
use super::{Lifted, Lifter, Refusal};
use crate::instruction::{Operand, Value};

/// What a tensor copy fills in for an element that is out of bounds. With `.OOB` such a factor gives zero.
const OUT_OF_BOUNDS_NAN: u64 = 0x7ff7;

/// The low and high lanes of a source, each before and after its signs.
type Pair = [(Bits, Bits); 2];

impl Lifter<'_> {
    fn half_format(&mut self) -> Format {
        if self.flag("BF16_V2") { Format::Bf16 } else { Format::F16 }
    }

    /// An immediate pair is two operands, the high lane first.
    fn halves(&mut self, format: Format) -> Lifted<Pair> {
        let operand = self.next()?;
        let lanes = match (&operand.value, operand.suffix.as_str()) {
            (Value::Float(_) | Value::SomeNan { .. } | Value::Integer(_), "") => {
                let low = self.next()?;
                [self.unsigned_float(low, format)?, self.unsigned_float(operand, format)?]
            }
            (_, suffix) if !operand.inverted => {
                let word = self.bare(operand, B32)?;
                match suffix {
                    "" | "H1_H0" => self.code.unpack(word),
                    "H0_H0" => [self.code.unpack(word)[0]; 2],
                    "H1_H1" => [self.code.unpack(word)[1]; 2],
                    "H0_NH1" => {
                        let [low, high] = self.code.unpack(word);
                        [self.code.xor(high, format.sign_mask()), low]
                    }
                    "F32" => {
                        [self.change_format(
                            Format::F32,
                            Mode { round: Round::Zero, ..Mode::nearest(format) },
                            word,
                        ); 2]
                    }
                    _ => return Err(Refusal::of(operand)),
                }
            }
            _ => return Err(Refusal::of(operand)),
        };
        Ok(lanes.map(|lane| self.with_signs(operand, format, lane)))
    }

    fn with_signs(&mut self, operand: &Operand, format: Format, lane: Bits) -> (Bits, Bits) {
        let raw = self.code.xor(lane, if operand.negated { format.sign_mask() } else { 0 });
        (raw, self.signed_float(operand, format, lane))
    }

    /// Zero in place of a negative value. A NaN stays one.
    pub fn rectified(&mut self, rectifies: bool, format: Format, value: Bits) -> Bits {
        let zero = self.code.type_of(value).imm(0);
        if rectifies {
            self.code.emit(FloatOp::Max { format, keep_nan: true }, &[value, zero])
        } else {
            value
        }
    }

    /// `HADD2`, `HMUL2` and `HFMA2`. With `.F32` the low lane's result is rounded as ever, and then widened.
    pub fn half_arithmetic(&mut self, what: Arithmetic) -> Lifted {
        self.hints(&["MMA"]);
        let (format, widens) = (self.half_format(), self.flag("F32"));
        let (mode, saturates, rectifies) = (self.mode(format), self.flag("SAT"), self.flag("RELU"));
        let skips_fill = what == Arithmetic::MultiplyAdd && self.flag("OOB");
        let destination = self.register()?;
        let sources = (0..what.sources()).map(|_| self.halves(format)).collect::<Lifted<Vec<_>>>()?;
        let mut results = Vec::new();
        for lane in 0..if widens { 1 } else { 2 } {
            let values: Vec<Bits> = sources.iter().map(|source| source[lane].1).collect();
            // Adding -0 is how compilers write a plain conversion.
            let only_converts = what == Arithmetic::Add && widens && mode == Mode::nearest(format);
            let result = match values[..] {
                [a, b] | [b, a] if only_converts && b == B16.imm(format.sign_mask()) => a,
                _ => self.code.emit(what.op(mode), &values),
            };
            let result = self.saturated(saturates, format, result);
            let mut result = self.rectified(rectifies, format, result);
            for factor in sources[..2].iter().filter(|_| skips_fill) {
                let is_inside = self.code.compare(Comparison::Ne, false, factor[lane].0, OUT_OF_BOUNDS_NAN);
                result = self.code.select(is_inside, result, 0);
            }
            results.push(if widens {
                self.change_format(format, Mode::nearest(Format::F32), result)
            } else {
                result
            });
        }
        let result = self.merge(&results);
        self.write(destination, result)
    }

    /// `FHADD` and `FHFMA`: all sources but the last are halves, and the arithmetic is in single precision.
    pub fn mixed_arithmetic(&mut self, what: Arithmetic) -> Lifted {
        let format = if self.flag("BF16") { Format::Bf16 } else { Format::F16 };
        let (mode, saturates, destination) = (self.mode(Format::F32), self.flag("SAT"), self.register()?);
        let mut sources = Vec::new();
        for _ in 1..what.sources() {
            let half = self.float(format)?;
            sources.push(self.change_format(format, Mode::nearest(Format::F32), half));
        }
        sources.push(self.float(Format::F32)?);
        let result = self.code.emit(what.op(mode), &sources);
        let result = self.saturated(saturates, Format::F32, result);
        self.write(destination, result)
    }

    /// `HMNMX2` and `VHMNMX`, by their `count` of sources.
    pub fn half_minimum_or_maximum(&mut self, count: usize) -> Lifted {
        let format = self.half_format();
        let (how, destination) = (self.extreme_modifiers(format), self.register()?);
        let sources = (0..count).map(|_| self.halves(format)).collect::<Lifted<Vec<_>>>()?;
        let least = self.predicate()?;
        let lanes = [0, 1].map(|lane| {
            let values: Vec<_> = sources.iter().map(|source| source[lane]).collect();
            self.float_extreme(how, least, &values)
        });
        let result = self.merge(&lanes);
        self.write(destination, result)
    }

    /// The test in each lane, joined with the last predicate.
    fn half_tests(&mut self, format: Format) -> Lifted<[Bits; 2]> {
        let (how, join) = (self.require(&RELATIONS)?, self.require(&JOINS)?);
        let mode = Mode { ftz: self.flag("FTZ"), ..Mode::nearest(format) };
        let (a, b, other) = (self.halves(format)?, self.halves(format)?, self.predicate()?);
        Ok([0, 1].map(|lane| {
            let test = self.relate(how, mode, [a[lane].1, b[lane].1]);
            self.join(join, test, other)
        }))
    }

    /// `HSET2`.
    pub fn set_from_halves(&mut self) -> Lifted {
        let (format, destination) = (self.half_format(), self.register()?);
        let yes = B16.imm(if self.flag("BF") { format.one() } else { u64::MAX });
        let lanes = self.half_tests(format)?.map(|test| self.code.select(test, yes, 0));
        let result = self.merge(&lanes);
        self.write(destination, result)
    }

    /// `HSETP2`.
    pub fn set_half_predicates(&mut self) -> Lifted {
        let (format, to) = (self.half_format(), [self.predicate_result()?, self.predicate_result()?]);
        let tests = self.half_tests(format)?;
        to.into_iter().zip(tests).try_for_each(|(to, test)| self.write(to, test))
    }
}
