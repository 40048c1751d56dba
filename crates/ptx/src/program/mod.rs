//! What a module declares, and what each name means.

mod convention;
mod functions;
mod labels;
mod lines;
mod names;
mod notes;
mod parameters;
mod runtime;
mod variables;

use std::rc::Rc;

use rustc_hash::FxHashSet;
use softwarp_ir::{Function, FunctionId, Location, Missing, Module, Scheduling, Table, Variable, VariableId};

pub use convention::{Convention, Formal, Passing, Slot, regroup};
pub use functions::FunctionState;
pub use names::{Binding, Declared, Names};
pub use runtime::RuntimeCall;

use self::lines::Lines;
use crate::error::{Error, Result};
use crate::syntax::{Header, Item, Name, Parser};
use crate::{Options, limits};

/// The module being lowered.
pub struct Program<'a> {
    pub header: Header,
    pub options: Options,
    lines: Lines,
    /// The module's text, if notes are to be taken.
    noted: Option<&'a str>,
    pub names: Names<'a>,
    pub functions: Table<FunctionId, Function>,
    pub callees: Table<FunctionId, Callee>,
    /// What each `.callprototype` and `.calltargets` describes.
    pub prototypes: Vec<Rc<Convention>>,
    pub variables: Vec<Variable>,
    /// Variables that are `.extern` and, so far, not defined.
    pub undefined: FxHashSet<VariableId>,
    /// Where they are used: in a function, or else in an initialiser.
    pub undefined_uses: Vec<(VariableId, Option<FunctionId>, Location)>,
    /// The shared memory that a driver would set aside for libraries, once something asks for it.
    pub reserved_shared: Option<VariableId>,
    /// Bytes of names that ranges of anything but registers have stood for.
    range_bytes: u64,
}

/// What a call needs to know of a function.
pub struct Callee {
    pub convention: Rc<Convention>,
    pub is_kernel: bool,
    pub is_defined: bool,
    pub runtime: Option<RuntimeCall>,
}

pub fn lower_module(text: &str, options: Options, takes_notes: bool) -> Result<Module> {
    let mut parser = Parser::new(text)?;
    let header = parser.header()?;
    let scheduling = if header.sm < 70 { Scheduling::Lockstep } else { Scheduling::Independent };
    let mut module = Module::new(header.sm, scheduling);
    let mut program = Program::new(header, options, Lines::new(text));
    program.noted = takes_notes.then_some(text);
    parser.sections = takes_notes.then(Vec::new);
    while let Some(item) = parser.item(&header)? {
        match item {
            Item::Variable(variable) => program.declare_variable(variable)?,
            Item::Function { head, has_body: false } => drop(program.declare_function(&head)?),
            Item::Function { head, has_body: true } => program.define_function(&head, &mut parser)?,
            Item::Alias { alias, target } => program.alias(alias, target)?,
            Item::File { index, path } => {
                module.files.extend(index.try_into().ok().map(|index| (index, path.to_owned())));
            }
        }
    }
    program.refuse_undefined_variables()?;
    let noted = program.functions.iter().filter_map(|function| function.notes.as_deref());
    module.debug =
        notes::assemble(&parser.sections.unwrap_or_default(), noted.flat_map(|it| &it.statements)).into();
    module.functions = program.functions;
    module.variables = program.variables.into_iter().collect();
    Ok(module)
}

impl Program<'_> {
    fn new(header: Header, options: Options, lines: Lines) -> Self {
        let (names, functions, callees, prototypes, variables, undefined, undefined_uses) =
            Default::default();
        let reserved_shared = None;
        Self {
            header,
            options,
            lines,
            noted: None,
            names,
            functions,
            callees,
            prototypes,
            variables,
            undefined,
            undefined_uses,
            reserved_shared,
            range_bytes: 0,
        }
    }

    /// Such ranges are written out name by name, so a few bytes of text could otherwise ask for any amount of memory.
    fn spend_range(&mut self, prefix: Name, count: u64) -> Result<()> {
        self.range_bytes =
            self.range_bytes.saturating_add(count.saturating_mul(prefix.text.len() as u64 + 8));
        if self.range_bytes > limits::RANGE_BYTES {
            return Err(Error::invalid(
                prefix.at,
                format!("the range `{}` holds too many names", prefix.text),
            ));
        }
        Ok(())
    }

    fn refuse_undefined_variables(&mut self) -> Result<()> {
        for &(variable, function, at) in
            self.undefined_uses.iter().filter(|(id, ..)| self.undefined.contains(id))
        {
            let name = format!("the external variable {}", self.variables[variable.0 as usize].name);
            let Some(function) = function else {
                return Err(Error::unsupported(
                    at.line,
                    format!("an initial value holds the address of {name}"),
                ));
            };
            self.functions[function].missing.push(Missing { name, at });
        }
        Ok(())
    }
}
