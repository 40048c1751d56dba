//! Values as text.

use softwarp_device::Result;
use softwarp_ir::Format;

use super::arithmetic::Number;
use super::{Scope, Type, Value};

/// The most parts of one value that are shown.
const PART_LIMIT: usize = 200;

impl Scope<'_> {
    /// `letter` is one of GDB's formats: `x`, `d`, `u`, `t`, `c` or `f`.
    pub fn show(&mut self, value: &Value, letter: Option<char>) -> Result<String> {
        self.show_within(value, letter, &mut { PART_LIMIT })
    }

    /// For lists, in which a value that cannot be had is no failure.
    pub fn show_or_why(&mut self, value: Result<Value>, letter: Option<char>) -> String {
        value
            .and_then(|value| self.show(&value, letter))
            .unwrap_or_else(|error| format!("<{}>", error.message))
    }

    fn show_within(&mut self, value: &Value, letter: Option<char>, budget: &mut usize) -> Result<String> {
        let Some(parts) = self.parts(value, *budget + 1) else { return self.show_scalar(value, letter) };
        let mut texts = Vec::new();
        for (name, part) in parts {
            let Some(left) = budget.checked_sub(1) else {
                texts.push("...".into());
                break;
            };
            *budget = left;
            let text =
                part.map_or(Ok("<bit field>".into()), |part| self.show_within(&part, letter, budget))?;
            texts.push(if name.is_empty() || name.starts_with('[') {
                text
            } else {
                format!("{name} = {text}")
            });
        }
        Ok(format!("{{{}}}", texts.join(", ")))
    }

    /// The first members of a struct or elements of an array, by name.
    pub fn parts(&mut self, value: &Value, limit: usize) -> Option<Vec<(String, Option<Value>)>> {
        let resolved = |ty| self.names.symbols.resolve(ty);
        Some(match &value.ty {
            Type::Record { members, .. } => {
                let part = |it: &super::types::Member| {
                    (
                        it.name.clone(),
                        it.ty.as_ref().map(|ty| value.part(self.names.symbols.resolve(ty), it.offset)),
                    )
                };
                members.iter().take(limit).map(part).collect()
            }
            Type::Array(element, count) => {
                let size = self.names.symbols.size(element);
                let part = |index: u64| {
                    (format!("[{index}]"), Some(value.part(resolved(element), size.wrapping_mul(index))))
                };
                (0..*count).take(limit).map(part).collect()
            }
            _ => return None,
        })
    }

    fn show_scalar(&mut self, value: &Value, letter: Option<char>) -> Result<String> {
        let (bits, size) = (self.bits(value)?, self.names.symbols.size(&value.ty));
        let ty = match (letter, size) {
            (Some('x'), _) => return Ok(format!("{bits:#x}")),
            (Some('t'), _) => return Ok(format!("{bits:b}")),
            (Some('c'), _) => return Ok(format!("{} '{}'", bits as u8, (bits as u8).escape_ascii())),
            (Some(letter @ ('d' | 'u')), _) => Type::Integer { size, signed: letter == 'd' },
            (Some('f'), 2 | 4 | 8) if !matches!(value.ty, Type::Float(_)) => {
                Type::declared(softwarp_ir::ParamKind::Float, size)
            }
            _ => value.ty.clone(),
        };
        Ok(match (Number::of(&ty, bits), &ty) {
            (Number::Real(real), Type::Float(Format::F64)) => format!("{real:?}"),
            (Number::Real(real), _) => format!("{:?}", real as f32),
            (Number::Whole(whole), Type::Bool) => (whole != 0).to_string(),
            (_, Type::Pointer(..)) => format!("({}) {bits:#x}", self.names.symbols.spell(&ty)),
            // It is most likely an address.
            (Number::Whole(whole), _) if whole >= 1 << 40 && letter.is_none() => format!("{whole:#x}"),
            (Number::Whole(whole), _) => whole.to_string(),
        })
    }
}
