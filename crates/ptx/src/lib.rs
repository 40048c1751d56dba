//! The PTX front end: text in, [`softwarp_ir::Module`] out. Internal to Softwarp.
//!
//! - `syntax` parses, one statement at a time.
//! - `program` gives names their meaning: scopes, variables, functions and their calling convention.
//! - `context` hands one instruction its checked modifiers and operands.
//! - `lower` has a file for each family of instructions, and `lower::table` lists them all.
//!
//! To add an instruction, write a function in its family's file and a row in the table.

mod context;
mod error;
mod limits;
mod lower;
mod program;
mod syntax;
mod types;

use softwarp_ir::{Diagnostic, Module};

pub use syntax::Joined;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The device profile's SM, such as 86.
    pub sm: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { sm: 86 }
    }
}

/// Parses, checks and lowers a module.
///
/// What is valid but unsupported is no error: it is listed in [`softwarp_ir::Function::missing`].
pub fn lower(text: &str, options: Options) -> Result<Module, Diagnostic> {
    program::lower_module(text, options, false).map_err(Diagnostic::from)
}

/// The same, with [notes](softwarp_ir::notes).
pub fn lower_with_notes(text: &str, options: Options) -> Result<Module, Diagnostic> {
    program::lower_module(text, options, true).map_err(Diagnostic::from)
}

/// Links valid modules into the text of one.
pub fn join(texts: &[String]) -> Result<Joined, Diagnostic> {
    syntax::join(texts).map_err(Diagnostic::from)
}
