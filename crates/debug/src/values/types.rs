//! The types of values.

use std::rc::Rc;

use softwarp_ir::address::Space;
use softwarp_ir::{Format, ParamKind};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Bool,
    Integer {
        size: u64,
        signed: bool,
    },
    Float(Format),
    Pointer(Rc<Type>, Space),
    Array(Rc<Type>, u64),
    Record {
        name: Rc<str>,
        size: u64,
        members: Rc<[Member]>,
    },
    /// The one at this offset in DWARF, which [`Symbols`](super::Symbols) has. Types can refer to themselves.
    Described(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Empty for a base class.
    pub name: String,
    pub offset: u64,
    /// A bit field has none that we can show.
    pub ty: Option<Type>,
}

impl Type {
    pub const INT: Type = Type::Integer { size: 4, signed: true };
    pub const BYTE: Type = Type::Integer { size: 1, signed: false };
    pub const ADDRESS: Type = Type::Integer { size: 8, signed: false };

    /// By the name of a buffer's elements, such as `f32`, or by C's.
    pub fn named(name: &str) -> Option<Type> {
        let integer = |size, signed| Some(Type::Integer { size, signed });
        match name {
            "void" => return Some(Type::Void),
            "bool" => return Some(Type::Bool),
            "f16" | "half" => return Some(Type::Float(Format::F16)),
            "bf16" => return Some(Type::Float(Format::Bf16)),
            "f32" | "float" => return Some(Type::Float(Format::F32)),
            "f64" | "double" => return Some(Type::Float(Format::F64)),
            "size_t" => return integer(8, false),
            _ => {}
        }
        let bits = |prefix: &str| {
            name.strip_prefix(prefix)?
                .trim_end_matches("_t")
                .parse()
                .ok()
                .filter(|bits| [8, 16, 32, 64].contains(bits))
        };
        let mut sized = [("i", true), ("u", false), ("int", true), ("uint", false)].into_iter();
        if let Some((bits, signed)) = sized.find_map(|(prefix, signed)| Some((bits(prefix)?, signed))) {
            return integer(bits / 8, signed);
        }
        name.split(' ')
            .try_fold((4, true), |(size, signed), word| match word {
                "signed" | "int" => Some((size, signed)),
                "unsigned" => Some((size, false)),
                "char" => Some((1, signed)),
                "short" => Some((2, signed)),
                "long" => Some((8, signed)),
                _ => None,
            })
            .and_then(|(size, signed)| integer(size, signed))
    }

    /// Of a register, a parameter or a variable, from the little that assembly says.
    pub fn declared(kind: ParamKind, size: u64) -> Type {
        match (kind, size) {
            (ParamKind::Float, 2) => Type::Float(Format::F16),
            (ParamKind::Float, 4) => Type::Float(Format::F32),
            (ParamKind::Float, 8) => Type::Float(Format::F64),
            (ParamKind::Bytes, 4) => Type::INT,
            (ParamKind::Bytes, _) if size.is_multiple_of(4) => Type::Array(Type::INT.into(), size / 4),
            (ParamKind::Bytes, _) | (_, 0 | 3 | 5..=7 | 9..) => Type::Array(Type::BYTE.into(), size),
            (_, _) => Type::Integer { size, signed: kind != ParamKind::Unsigned },
        }
    }

    pub fn pointer(self) -> Type {
        Type::Pointer(self.into(), Space::Generic)
    }
}
