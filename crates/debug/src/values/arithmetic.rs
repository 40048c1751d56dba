//! Numbers, and C's rules for them.

use softwarp_device::{Error, Result};
use softwarp_ir::{Format, Mode};

use super::{Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    /// `ty` is a scalar's. A pointer reads as its address.
    pub fn of(ty: &Type, bits: u64) -> Number {
        match *ty {
            Type::Float(format) => Number::Real(format.to_f64(bits)),
            Type::Integer { size: size @ 1..=8, signed } => {
                let (unused, high) = (64 - 8 * size, bits << (64 - 8 * size));
                Number::Whole(if signed { (high as i64 >> unused).into() } else { (high >> unused).into() })
            }
            _ => Number::Whole(bits.into()),
        }
    }

    pub fn whole(self) -> i128 {
        match self {
            Number::Whole(whole) => whole,
            Number::Real(real) => real as i128,
        }
    }

    fn real(self) -> f64 {
        match self {
            Number::Whole(whole) => whole as f64,
            Number::Real(real) => real,
        }
    }

    pub fn is_true(self) -> bool {
        self.real() != 0.0
    }

    fn bits(self, ty: &Type) -> u64 {
        match *ty {
            Type::Bool => self.is_true().into(),
            Type::Float(Format::F64) => self.real().to_bits(),
            Type::Float(format) => Mode::nearest(format).convert(Format::F64, self.real().to_bits(), false),
            _ => self.whole() as u64,
        }
    }

    pub fn into_value(self, ty: Type) -> Value {
        let bits = self.bits(&ty);
        Value::of_bits(ty, bits)
    }
}

/// What two scalars are converted to before they meet.
pub fn common(a: &Type, b: &Type) -> Type {
    let rank = |ty: &Type| match *ty {
        Type::Float(Format::F64) => (16, true),
        Type::Float(_) => (12, true),
        Type::Integer { size: size @ 4.., signed } => (size, !signed),
        Type::Pointer(..) => (8, true),
        _ => (4, false),
    };
    match rank(a).max(rank(b)) {
        (16, _) => Type::Float(Format::F64),
        (12, _) => Type::Float(Format::F32),
        (size, unsigned) => Type::Integer { size, signed: !unsigned },
    }
}

pub fn apply(operator: &str, ty: Type, operands: [Number; 2]) -> Result<Value> {
    let [a, b] = operands.map(|operand| Number::of(&ty, operand.bits(&ty)));
    let comparisons =
        [("==", a == b), ("!=", a != b), ("<", a < b), ("<=", a <= b), (">", a > b), (">=", a >= b)];
    if let Some((_, holds)) = comparisons.into_iter().find(|&(own, _)| own == operator) {
        return Ok(Value::of_bits(Type::Bool, holds.into()));
    }
    let result = match (a, b) {
        (Number::Whole(_), Number::Whole(0)) if matches!(operator, "/" | "%") => {
            return Err(Error::invalid("division by zero"));
        }
        (Number::Whole(a), Number::Whole(b)) => Number::Whole(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            "/" => a / b,
            "%" => a % b,
            "&" => a & b,
            "|" => a | b,
            "^" => a ^ b,
            "<<" => a.unbounded_shl(b.try_into().unwrap_or(u32::MAX)),
            _ => a.unbounded_shr(b.try_into().unwrap_or(u32::MAX)),
        }),
        _ => Number::Real(match operator {
            "+" => a.real() + b.real(),
            "-" => a.real() - b.real(),
            "*" => a.real() * b.real(),
            "/" => a.real() / b.real(),
            _ => return Err(Error::invalid(format!("`{operator}` needs whole numbers"))),
        }),
    };
    Ok(result.into_value(ty))
}
