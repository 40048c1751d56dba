//! The instructions of a function, from a listing or from machine words.

use std::collections::HashSet;

use softwarp_cubin::{Function, RelocationKind};

use crate::encoding::{self, Undecodable, WORD_BYTES};
use crate::instruction::{Instruction, Operand, Part, Value};
use crate::text::schedule::Prefix;

/// An instruction and where it stands.
#[derive(Clone, Debug)]
pub struct Statement {
    /// In bytes from the start of its function.
    pub offset: u32,
    /// The line of the listing, from 1; 0 in a binary.
    pub line: u32,
    pub instruction: Result<Instruction, Undecodable>,
    /// The machine word, where it is known.
    pub word: Option<u128>,
    /// The schedule, where the text gives one.
    pub prefix: Option<Prefix>,
    /// Those that a listing puts before it.
    pub labels: Vec<String>,
}

/// Decodes a function as its bytes stand, with zeros where addresses are still to be filled in.
pub fn decode(function: &Function, sm: u32) -> Vec<Statement> {
    let words = function.code.bytes.as_chunks().0.iter().map(|&bytes| u128::from_le_bytes(bytes));
    let statement = |(word, offset)| Statement {
        offset,
        line: 0,
        instruction: encoding::decode(word, offset, sm),
        word: Some(word),
        prefix: None,
        labels: Vec::new(),
    };
    words.zip((0..).step_by(WORD_BYTES as usize)).map(statement).collect()
}

/// Decodes a function, with symbols in place of the immediates that relocations fill in.
pub fn decode_with_symbols(function: &Function, sm: u32) -> Vec<Statement> {
    let mut statements = decode(function, sm);
    let mut seen = HashSet::new();
    for relocation in &function.code.relocations {
        let Some(statement) = statements.get_mut((relocation.offset / WORD_BYTES) as usize) else { continue };
        let Ok(instruction) = &mut statement.instruction else { continue };
        let part = match relocation.kind {
            RelocationKind::Low => Some(Part::Low),
            RelocationKind::High => Some(Part::High),
            RelocationKind::Call => Some(Part::Whole),
            _ => None,
        };
        let is_first = seen.insert(statement.offset);
        let immediate = instruction.operands.iter_mut().find(|operand| operand.integer().is_some());
        match (part.filter(|_| is_first), immediate) {
            (Some(part), Some(operand)) => {
                operand.value =
                    Value::Symbol { part, name: relocation.symbol.clone(), addend: relocation.addend };
            }
            _ => statement.instruction = Err(Undecodable::relocated(statement.word.unwrap_or_default())),
        }
    }
    statements
}

/// The operands of all statements that could be read.
pub fn operands(statements: &[Statement]) -> impl Iterator<Item = &Operand> {
    let instructions = statements.iter().filter_map(|statement| statement.instruction.as_ref().ok());
    instructions.flat_map(|instruction| &instruction.operands)
}
