//! A listing or a cubin, ready to be lifted one kernel at a time.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use softwarp_cubin::Cubin;
use softwarp_ir::{Diagnostic, DiagnosticKind, FunctionId, Module};

use crate::code::{self, Statement};
use crate::encoding::{ARCHITECTURES, WORD_BYTES};
use crate::lift::{self, Symbols};
use crate::text::listing::{self, Listing};

/// The architectures whose listings we read though we cannot decode their words.
const KEPLER: std::ops::RangeInclusive<u32> = 30..=37;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The device's architecture. It picks among the architectures of a listing, and stands in for a
    /// listing that does not show its own.
    pub sm: u32,
}

impl Default for Options {
    fn default() -> Options {
        Options { sm: 86 }
    }
}

/// Lifts every kernel of a listing from `cuobjdump -sass` or `nvdisasm`.
pub fn lift_listing(text: &str, options: Options) -> Result<Module, Diagnostic> {
    Ok(Program::from_listing(text, options)?.lift_all())
}

/// Lifts every kernel of a cubin.
pub fn lift_cubin(bytes: &[u8]) -> Result<Module, Diagnostic> {
    Ok(Program::from_cubin(bytes)?.lift_all())
}

/// Machine code whose kernels are not yet decoded.
pub struct Program {
    pub(crate) cubin: Cubin,
    /// The instructions of each function, if they came as text.
    listed: Option<Vec<Vec<Statement>>>,
    pub(crate) symbols: Symbols,
    pub(crate) takes_notes: bool,
    outline: Module,
    /// A copy of the outline, in which one kernel at a time has its body.
    scratch: Mutex<Option<Module>>,
}

pub(crate) fn unsupported(message: String) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Unsupported, message)
}

/// Reads a cubin whose words the table of encodings describes.
pub(crate) fn read_cubin(bytes: &[u8]) -> Result<Cubin, Diagnostic> {
    let damaged = |message| Diagnostic::new(DiagnosticKind::InvalidImage, message);
    let cubin = Cubin::read(bytes).map_err(|error| damaged(error.0))?;
    if !ARCHITECTURES.contains(&cubin.sm) {
        let (first, last) = ARCHITECTURES.into_inner();
        let help = format!("machine code is read from sm_{first} to sm_{last}; for others, load the PTX");
        return Err(unsupported(format!("binary code for sm_{} is not supported", cubin.sm)).with_help(help));
    }
    match cubin.functions.iter().find(|function| function.code.bytes.len() % WORD_BYTES as usize != 0) {
        Some(function) => Err(damaged(format!("the code of `{}` ends inside an instruction", function.name))),
        None => Ok(cubin),
    }
}

/// The listing for the newest architecture that the device runs, or else the first that we can read.
pub(crate) fn read_listing(text: &str, options: Options) -> Result<Listing, Diagnostic> {
    let default_sm = if ARCHITECTURES.contains(&options.sm) { options.sm } else { Options::default().sm };
    let is_known = |sm| KEPLER.contains(&sm) || ARCHITECTURES.contains(&sm);
    let rank = |&Listing { cubin: Cubin { sm, .. }, .. }: &Listing| {
        (is_known(sm), if sm <= options.sm { sm } else { 0 })
    };
    let listing =
        listing::read(text, default_sm)?.into_iter().rev().max_by_key(rank).expect("a listing has code");
    let generation = match listing.cubin.sm {
        sm if is_known(sm) => return Ok(listing),
        ..20 => "Tesla".into(),
        20..30 => "Fermi".into(),
        50..70 => "Maxwell and Pascal".into(),
        sm => format!("sm_{sm}"),
    };
    let line = listing.code.first().and_then(|code| code.first()).map_or(0, |statement| statement.line);
    Err(unsupported(format!("{generation} listings are not supported")).on_line(line))
}

impl Program {
    pub fn from_listing(text: &str, options: Options) -> Result<Program, Diagnostic> {
        let Listing { cubin, code } = read_listing(text, options)?;
        Program::new(cubin, Some(code))
    }

    pub fn from_cubin(bytes: &[u8]) -> Result<Program, Diagnostic> {
        Program::new(read_cubin(bytes)?, None)
    }

    fn new(cubin: Cubin, listed: Option<Vec<Vec<Statement>>>) -> Result<Program, Diagnostic> {
        let (outline, symbols) = lift::outline(&cubin)?;
        Ok(Program { cubin, listed, symbols, takes_notes: false, outline, scratch: Mutex::default() })
    }

    /// Makes its kernels come with [notes](softwarp_ir::notes).
    pub fn take_notes(&mut self) {
        (self.takes_notes, self.outline.debug) = (true, lift::debug_info(&self.cubin).into());
    }

    /// Every variable and kernel, but no kernel's body.
    pub fn outline(&self) -> &Module {
        &self.outline
    }

    /// Decodes and lifts one kernel with all that it calls, and lends the outline with that body in it.
    pub fn with_kernel<T>(&self, kernel: FunctionId, then: impl FnOnce(&Module) -> T) -> T {
        let lifted = lift::kernel(self, kernel);
        let mut scratch = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let module = scratch.get_or_insert_with(|| self.outline.clone());
        let declared = std::mem::replace(&mut module.functions[kernel], lifted);
        let result = then(module);
        module.functions[kernel] = declared;
        result
    }

    pub fn lift_all(&self) -> Module {
        let functions = self.outline.functions.ids().map(|kernel| lift::kernel(self, kernel)).collect();
        Module { functions, ..self.outline.clone() }
    }

    pub(crate) fn statements(&self, function: usize) -> Cow<'_, [Statement]> {
        match &self.listed {
            Some(code) => Cow::Borrowed(&code[function]),
            None => Cow::Owned(code::decode_with_symbols(&self.cubin.functions[function], self.cubin.sm)),
        }
    }
}
