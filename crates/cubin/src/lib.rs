//! The containers of GPU machine code. Internal to Softwarp: no promise of stability.
//!
//! A [`Cubin`] is what an ELF file says about code, constants and globals, with symbols by name.
//! A [`Fatbin`] holds cubins and PTX for several architectures, and a host binary holds fatbins.
//! Nothing here knows what an instruction means.

mod attributes;
mod dwarf;
mod fatbin;
mod lines;
mod model;
mod read;
mod write;

pub use dwarf::{Dwarf, RegisterHome};
pub use fatbin::{Content, Fatbin, Member, Variant, fatbins};
pub use model::{
    Bank, Constant, Cubin, Data, Function, Global, JumpTable, Kernel, Label, Line, Parameter, Relocation,
    RelocationKind,
};
pub use read::is_cubin;

/// The most bytes that a container may have, and that one of its members may have when decompressed.
pub const MAX_BYTES: usize = 1 << 31;

/// Whether the bytes start like a cubin, a fatbin or a host binary, and so are no text.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::elf::ELFMAG) || is_fatbin(bytes)
}

pub fn is_fatbin(bytes: &[u8]) -> bool {
    bytes.starts_with(&fatbin::MAGIC)
}

/// A container that is cut short, inconsistent or over-large.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(pub String);

impl From<object::Error> for Damaged {
    fn from(error: object::Error) -> Damaged {
        Damaged(format!("the ELF file is cut short or damaged: {error}"))
    }
}

fn damaged<T>(message: impl Into<String>) -> Result<T, Damaged> {
    Err(Damaged(message.into()))
}

/// The little-endian number of `N` bytes at `offset`.
fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let field: &[u8; N] = bytes.get(offset..)?.first_chunk()?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// For a cubin or fatbin in memory, which comes with no length: how long its first bytes show it to be at
/// least. Ask again with that many, until the answer stays the same.
pub fn known_length(start: &[u8]) -> usize {
    match start.starts_with(&fatbin::MAGIC) {
        true => fatbin::length(start).unwrap_or(0).max(fatbin::HEADER_BYTES),
        false => read::known_length(start),
    }
}
