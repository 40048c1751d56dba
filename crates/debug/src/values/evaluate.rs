//! From an expression to its value.

use softwarp_device::{Error, Result};
use softwarp_ir::address::Space;

use super::arithmetic::{self, Number};
use super::{Expression, Place, Scope, Type, Value};

/// How deep base classes are searched for a member.
const BASE_LIMIT: u32 = 4;

impl Scope<'_> {
    pub fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        let value = match expression {
            Expression::Literal(ty, bits) => Value::of_bits(ty.clone(), *bits),
            Expression::Name(name) => self.named(name)?,
            Expression::Unary(operator, operand) => self.unary(*operator, operand)?,
            Expression::Binary(operator, operands) => self.binary(operator, operands)?,
            Expression::Cast(ty, operand) => self.cast(ty, operand)?,
            Expression::Index(operands) => {
                let (base, index) =
                    (self.evaluate(&operands[0])?, self.scalar(&operands[1])?.1.whole() as u64);
                self.element(&base, index)?
            }
            Expression::Member(whole, member) => match &**whole {
                Expression::Name(name) if let Some(value) = self.dotted(name, member)? => value,
                _ => {
                    let whole = self.evaluate(whole)?;
                    self.member(whole, member)?
                }
            },
        };
        Ok(Value { ty: self.names.symbols.resolve(&value.ty), ..value })
    }

    pub fn holds(&mut self, condition: &Expression) -> Result<bool> {
        Ok(self.scalar(condition)?.1.is_true())
    }

    pub fn bytes(&mut self, value: &Value, size: u64) -> Result<Vec<u8>> {
        match &value.place {
            &Place::Memory(space, address) => self.machine.read(self.thread, space, address, size as usize),
            Place::Held(bytes, _) => bytes
                .get(..size as usize)
                .map(Vec::from)
                .ok_or_else(|| Error::invalid("it has too few bytes for that")),
        }
    }

    /// With what its registers hold now.
    pub fn refreshed(&mut self, value: &Value) -> Result<Value> {
        let Place::Held(_, regs) = &value.place else { return Ok(value.clone()) };
        let (mut bytes, width) = (Vec::new(), if regs.len() == 1 { 8 } else { 4 });
        for &reg in regs {
            bytes.extend(
                &self.machine.register(self.thread.warp, reg)?[self.thread.lane].to_le_bytes()[..width],
            );
        }
        Ok(Value { ty: value.ty.clone(), place: Place::Held(bytes, regs.clone()) })
    }

    /// Of a scalar.
    pub fn bits(&mut self, value: &Value) -> Result<u64> {
        let size = self.names.symbols.size(&value.ty);
        if matches!(value.ty, Type::Record { .. } | Type::Array(..)) || !(1..=8).contains(&size) {
            return Err(Error::invalid(format!(
                "a value of the type `{}` is not a number",
                self.names.symbols.spell(&value.ty)
            )));
        }
        Ok(self.bytes(value, size)?.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    /// An array stands for the address of its first element.
    pub(crate) fn scalar(&mut self, expression: &Expression) -> Result<(Type, Number)> {
        let value = self.evaluate(expression)?;
        if let (Type::Array(element, _), &Place::Memory(space, address)) = (&value.ty, &value.place) {
            return Ok((Type::Pointer(element.clone(), space), Number::Whole(address.into())));
        }
        let number = Number::of(&value.ty, self.bits(&value)?);
        Ok((value.ty, number))
    }

    /// What a pointer or an array has at an index. As in GDB, a number points to an `int`.
    pub fn element(&mut self, base: &Value, index: u64) -> Result<Value> {
        let first = match &base.ty {
            Type::Array(element, _) => base.part((**element).clone(), 0),
            Type::Pointer(element, space) => Value::at((**element).clone(), *space, self.bits(base)?),
            Type::Integer { .. } => Value::at(Type::INT, Space::Generic, self.bits(base)?),
            other => {
                return Err(Error::invalid(format!(
                    "a value of the type `{}` points nowhere",
                    self.names.symbols.spell(other)
                )));
            }
        };
        let ty = self.names.symbols.resolve(&first.ty);
        Ok(first.part(ty, self.names.symbols.size(&first.ty).wrapping_mul(index)))
    }

    /// A scalar has a member for each type, which reads its bits as that.
    fn member(&mut self, mut whole: Value, name: &str) -> Result<Value> {
        if matches!(whole.ty, Type::Pointer(..)) && Type::named(name).is_none() {
            whole = self.element(&whole, 0)?;
        }
        let found = match whole.ty {
            Type::Record { .. } => self.find_member(&whole, name, BASE_LIMIT),
            _ => Type::named(name).map(|ty| whole.part(ty, 0)),
        };
        found.ok_or_else(|| {
            Error::invalid(format!(
                "`{}` has no member `{name}` that can be shown",
                self.names.symbols.spell(&whole.ty)
            ))
        })
    }

    fn find_member(&self, whole: &Value, name: &str, depth: u32) -> Option<Value> {
        let Type::Record { members, .. } = self.names.symbols.resolve(&whole.ty) else { return None };
        members.iter().find_map(|member| {
            let part = whole.part(member.ty.clone()?, member.offset);
            match member.name.as_str() {
                "" => self.find_member(&part, name, depth.checked_sub(1)?),
                own => (own == name).then_some(part),
            }
        })
    }

    fn cast(&mut self, ty: &Type, operand: &Expression) -> Result<Value> {
        let (from, number) = self.scalar(operand)?;
        Ok(match (ty, from) {
            (Type::Pointer(element, Space::Generic), Type::Pointer(_, own)) => {
                number.into_value(Type::Pointer(element.clone(), own))
            }
            (Type::Pointer(_, space), _) if Space::resolve(number.whole() as u64).0 == *space => {
                Value::of_bits(ty.clone(), Space::resolve(number.whole() as u64).1)
            }
            _ => number.into_value(ty.clone()),
        })
    }

    fn unary(&mut self, operator: char, operand: &Expression) -> Result<Value> {
        if operator == '*' || operator == '&' {
            return match self.evaluate(operand)? {
                pointer if operator == '*' => self.element(&pointer, 0),
                Value { ty, place: Place::Memory(space, address) } => {
                    Ok(Value::of_bits(Type::Pointer(ty.into(), space), address))
                }
                _ => Err(Error::invalid("it is not in memory, so it has no address")),
            };
        }
        let (ty, number) = self.scalar(operand)?;
        match operator {
            '!' => Ok(Value::of_bits(Type::Bool, (!number.is_true()).into())),
            _ => arithmetic::apply(
                if operator == '-' { "*" } else { "^" },
                arithmetic::common(&ty, &ty),
                [number, Number::Whole(-1)],
            ),
        }
    }

    fn binary(&mut self, operator: &str, [left, right]: &[Expression; 2]) -> Result<Value> {
        if let "&&" | "||" = operator {
            let holds = if operator == "&&" {
                self.holds(left)? && self.holds(right)?
            } else {
                self.holds(left)? || self.holds(right)?
            };
            return Ok(Value::of_bits(Type::Bool, holds.into()));
        }
        let (right_type, b) = self.scalar(right)?;
        if operator == "@" {
            let count = b
                .whole()
                .try_into()
                .map_err(|_| Error::invalid("an array cannot have fewer than no elements"))?;
            return self
                .evaluate(left)
                .map(|first| first.part(Type::Array(first.ty.clone().into(), count), 0));
        }
        match (self.scalar(left)?, operator, &right_type) {
            ((ref ty @ Type::Pointer(ref element, _), a), "+" | "-", Type::Integer { .. }) => {
                let bytes =
                    Number::Whole(b.whole().wrapping_mul(self.names.symbols.size(element).max(1).into()));
                Ok(Value { ty: ty.clone(), ..arithmetic::apply(operator, Type::ADDRESS, [a, bytes])? })
            }
            ((Type::Pointer(element, _), a), "-", Type::Pointer(..)) => {
                let elements = (a.whole() - b.whole()) / i128::from(self.names.symbols.size(&element).max(1));
                Ok(Number::Whole(elements).into_value(Type::Integer { size: 8, signed: true }))
            }
            ((ty, a), ..) => arithmetic::apply(operator, arithmetic::common(&ty, &right_type), [a, b]),
        }
    }
}
