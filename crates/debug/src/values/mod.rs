//! Expressions in C's syntax, over registers, memory and source variables.

mod arithmetic;
mod dwarf;
mod evaluate;
mod names;
mod show;
mod syntax;
mod types;

use softwarp_ir::Reg;
use softwarp_ir::address::Space;

pub use self::dwarf::Symbols;
pub use self::names::{Frame, Names, Scope};
pub use self::syntax::Expression;
pub use self::types::Type;

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: Type,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Place {
    /// Never generic.
    Memory(Space, u64),
    /// The bytes, and the registers that they came from.
    Held(Vec<u8>, Vec<Reg>),
}

impl Value {
    pub fn of_bits(ty: Type, bits: u64) -> Value {
        Value { ty, place: Place::Held(bits.to_le_bytes().into(), Vec::new()) }
    }

    pub fn at(ty: Type, space: Space, address: u64) -> Value {
        let (space, address) =
            if space == Space::Generic { Space::resolve(address) } else { (space, address) };
        Value { ty, place: Place::Memory(space, address) }
    }

    /// What lies `offset` bytes into it.
    fn part(&self, ty: Type, offset: u64) -> Value {
        let place = match &self.place {
            Place::Memory(space, address) => Place::Memory(*space, address.wrapping_add(offset)),
            Place::Held(bytes, regs) => {
                Place::Held(bytes.get(offset as usize..).unwrap_or_default().into(), regs.clone())
            }
        };
        Value { ty, place }
    }
}
