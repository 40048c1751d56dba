//! Kernels and functions: their declarations, their parameters and the walk over a body.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_ir::address::Space;
use softwarp_ir::ops::LinkOp;
use softwarp_ir::{
    BlockId, Builder, Diagnostic, Entry, Function, FunctionId, Location, Missing, Operand, Param, Reg,
    SourceLine, Terminator, VariableId,
};

use super::labels::Labels;
use super::notes::Notebook;
use super::parameters::{FormalVariable, Outgoing};
use super::variables::check_size;
use super::{Binding, Callee, Convention, Declared, Program, RuntimeCall, regroup};
use crate::context::Context;
use crate::error::{Cause, Error, Line, Result};
use crate::syntax::{FunctionHead, Instruction, Linkage, Name, Parser, StateSpace, Statement};
use crate::types::{Type, Width};
use crate::{limits, lower};

/// The function being lowered.
pub struct FunctionState<'a> {
    pub id: FunctionId,
    pub is_kernel: bool,
    pub labels: Labels<'a>,
    /// Where `ret` goes in a function.
    pub epilogue: BlockId,
    /// The condition code of `add.cc` and its kin.
    pub carry: Reg,
    /// The results and parameters whose address the body takes.
    pub addressed: FxHashSet<usize>,
    /// The first IR register of each PTX register that has been used.
    registers: FxHashMap<(u32, u64), Reg>,
    pub(super) kernel_parameters: Vec<Param>,
    missing: Vec<Missing>,
    source: Option<SourceLine>,
    notebook: Option<Notebook<'a>>,
}

impl FunctionState<'_> {
    /// The first of the consecutive IR registers that hold a PTX register.
    pub fn register(
        &mut self,
        b: &mut Builder,
        declared: Declared,
        ty: Type,
        lanes: u32,
        name: Name,
    ) -> Result<Reg> {
        if self.registers.len() > limits::REGISTERS {
            return Err(Error::invalid(
                name.at,
                format!("a function may use at most {} registers", limits::REGISTERS),
            ));
        }
        Ok(*self.registers.entry(declared.identity).or_insert_with(|| {
            let first = new_registers(b, ty.width(), lanes * ty.parts());
            if let Some(notebook) = &mut self.notebook {
                notebook.register(name.text, first, ty, lanes);
            }
            first
        }))
    }

    fn locate(&self, b: &mut Builder, line: Line) {
        b.locate(Location { source: self.source, ..Location::line(line) });
    }
}

pub(super) fn new_registers(b: &mut Builder, width: Width, count: u32) -> Reg {
    let first = b.reg(width);
    (1..count).for_each(|_| _ = b.reg(width));
    first
}

impl<'a> Program<'a> {
    pub(super) fn declare_function(&mut self, head: &FunctionHead<'a>) -> Result<FunctionId> {
        let name = head.name;
        let convention = Rc::new(Convention::of(&head.signature)?);
        if let Some(Binding::Function(id)) = self.names.lookup(name.text).map(|declared| declared.binding) {
            if self.callees[id].is_kernel != head.is_kernel || self.callees[id].convention != convention {
                return Err(Error::invalid(
                    name.at,
                    format!("`{}` differs from its earlier declaration", name.text),
                ));
            }
            return Ok(id);
        }
        let runtime = RuntimeCall::find(name.text, &convention).filter(|_| head.linkage == Linkage::Extern);
        self.functions.push(Function { name: name.text.to_owned(), ..Function::default() });
        let id =
            self.callees.push(Callee { convention, is_kernel: head.is_kernel, is_defined: false, runtime });
        self.names.declare(name, None, Binding::Function(id))?;
        if let Some(runtime) = runtime {
            // Direct calls are expanded where they stand; this body is for calls through a pointer.
            self.give_body(id, name.at, |b, arguments| runtime.emit(b, arguments));
        }
        Ok(id)
    }

    fn give_body(
        &mut self,
        id: FunctionId,
        at: Line,
        emit: impl FnOnce(&mut Builder, &[Operand]) -> Vec<Operand>,
    ) {
        let mut b = Builder::new();
        b.locate(Location::line(at));
        let widths = self.callees[id].convention.argument_widths();
        let arguments: Vec<Reg> = widths.into_iter().map(|width| b.reg(width)).collect();
        let results = emit(&mut b, &arguments.iter().map(|&reg| reg.into()).collect::<Vec<_>>());
        b.end(Terminator::Return(results));
        (self.functions[id].arguments, self.functions[id].body) = (arguments, b.finish());
    }

    fn mark_defined(&mut self, id: FunctionId, name: Name) -> Result<()> {
        self.callees[id].runtime = None;
        if std::mem::replace(&mut self.callees[id].is_defined, true) {
            return Err(Error::invalid(name.at, format!("`{}` is defined twice", name.text)));
        }
        Ok(())
    }

    fn device_function(&self, name: Name) -> Result<FunctionId> {
        match self.names.expect(name)?.binding {
            Binding::Function(id) if !self.callees[id].is_kernel => Ok(id),
            _ => Err(Error::invalid(name.at, format!("`{}` is not a `.func`", name.text))),
        }
    }

    pub(super) fn alias(&mut self, alias: Name, target: Name) -> Result<()> {
        let (id, function) = (self.device_function(alias)?, self.device_function(target)?);
        if id == function || self.callees[id].convention != self.callees[function].convention {
            return Err(Error::invalid(
                alias.at,
                format!("`{}` cannot stand for `{}`", alias.text, target.text),
            ));
        }
        self.mark_defined(id, alias)?;
        let results = self.callees[id].convention.result_widths();
        self.give_body(id, alias.at, |b, arguments| b.call(LinkOp::Call { function }, arguments, &results));
        Ok(())
    }

    pub(super) fn define_function(&mut self, head: &FunctionHead<'a>, parser: &mut Parser<'a>) -> Result<()> {
        let id = self.declare_function(head)?;
        self.mark_defined(id, head.name)?;
        let start = (parser.clone(), self.variables.len(), self.undefined_uses.len(), self.reserved_shared);
        let addressed = self.lower_function(id, head, parser, &FxHashSet::default())?;
        // Only the whole body tells which parameters need memory, so such a function is lowered again.
        if !addressed.is_empty() {
            (*parser, _, _, self.reserved_shared) = start;
            for variable in start.1..self.variables.len() {
                self.undefined.remove(&VariableId(variable as u32));
            }
            self.variables.truncate(start.1);
            self.undefined_uses.truncate(start.2);
            self.lower_function(id, head, parser, &addressed)?;
        }
        Ok(())
    }

    /// Returns the results and parameters whose address is taken, other than those `in_memory`.
    fn lower_function(
        &mut self,
        id: FunctionId,
        head: &FunctionHead<'a>,
        parser: &mut Parser<'a>,
        in_memory: &FxHashSet<usize>,
    ) -> Result<FxHashSet<usize>> {
        let mut b = Builder::new();
        b.locate(Location::line(head.name.at));
        let (labels, addressed, registers, kernel_parameters, missing, source) = Default::default();
        let (is_kernel, epilogue, carry) = (head.is_kernel, b.block(), b.reg(Width::B1));
        let mut state = FunctionState {
            id,
            is_kernel,
            labels,
            epilogue,
            carry,
            addressed,
            registers,
            kernel_parameters,
            missing,
            source,
            notebook: self.noted.map(|text| Notebook::new(text, id, head.name.text)),
        };
        self.names.open();
        let (mut arguments, mut outgoing) = (Vec::new(), Vec::new());
        if is_kernel {
            for parameter in &head.signature.parameters {
                self.declare_kernel_parameter(&mut state, parameter)?;
            }
        } else {
            let (results, parameters) = (&head.signature.results, &head.signature.parameters);
            for (index, variable) in parameters.iter().chain(results).enumerate() {
                let formal = FormalVariable {
                    variable,
                    index,
                    is_result: index >= parameters.len(),
                    in_memory: in_memory.contains(&index),
                };
                outgoing.extend(self.declare_formal(&mut b, &mut state, formal, &mut arguments)?);
            }
        }
        self.lower_statements(&mut b, &mut state, parser)?;

        state.locate(&mut b, parser.line());
        b.enter(epilogue);
        if let Some(notebook) = &mut state.notebook {
            notebook.end(&mut b);
        }
        let results = outgoing.into_iter().flat_map(|result| match result {
            Outgoing::Slot(slot) => slot.read_words(&mut b),
            Outgoing::Registers(values, passing) => {
                regroup(&mut b, &values, passing.shape().0, passing.shape().1)
            }
        });
        let end = Terminator::Return(results.collect());
        b.end_and_continue(if is_kernel { Terminator::Exit } else { end }, epilogue);

        if head.tuning.blocks_are_clusters {
            state
                .missing
                .push(Missing { name: ".blocksareclusters".into(), at: Location::line(head.name.at) });
        }
        let entry = is_kernel.then(|| entry(head, state.kernel_parameters));
        let name = head.name.text.to_owned();
        let (missing, notes) = (state.missing, state.notebook.map(Notebook::finish));
        self.functions[id] = Function { name, entry, arguments, body: b.finish(), missing, notes };
        Ok(state.addressed)
    }

    fn lower_statements(
        &mut self,
        b: &mut Builder,
        state: &mut FunctionState<'a>,
        parser: &mut Parser<'a>,
    ) -> Result<()> {
        let mut instruction = Instruction::default();
        // The body has a scope of its own, inside that of the parameters.
        self.names.open();
        while self.names.depth() > 1 {
            let statement = parser.statement(&mut instruction)?;
            state.locate(
                b,
                if matches!(statement, Statement::Instruction) { instruction.at } else { parser.line() },
            );
            match statement {
                Statement::Instruction => self.lower_instruction(b, state, &instruction)?,
                Statement::Label(name) => {
                    state.labels.define(b, name)?;
                    if let Some(notebook) = &mut state.notebook {
                        notebook.labels.push(name.text.into());
                    }
                }
                Statement::Loc { place, inlined_at } => state.source = self.lines.resolve(place, inlined_at),
                Statement::Open if self.names.depth() > limits::NESTING => {
                    return Err(Error::too_deep(parser.line()));
                }
                Statement::Open => {
                    self.names.open();
                    state.labels.open();
                }
                Statement::Close => {
                    self.names.close();
                    state.labels.close(b)?;
                }
                Statement::Variable(variable) if variable.space != StateSpace::Param => {
                    let known = self.variables.len();
                    self.declare_variable(variable)?;
                    let new = (known as u32..).map(VariableId).zip(&self.variables[known..]);
                    if let Some(notebook) = &mut state.notebook {
                        new.filter(|(_, it)| it.space == Space::Local)
                            .for_each(|(id, it)| notebook.local(b, id, it));
                    }
                }
                Statement::Variable(variable) if state.is_kernel && self.header.version < (2, 0) => {
                    self.declare_kernel_parameter(state, &variable)?;
                }
                Statement::Variable(variable) => {
                    check_size(&variable)?;
                    self.for_each_name(&variable, |program, _| {
                        let slot = program.new_slot(b, &variable, false);
                        Ok(Some(Binding::Parameter { slot, element: variable.element_size(), formal: None }))
                    })?;
                }
                Statement::BranchTargets { name, labels } => self.branch_targets(b, state, name, &labels)?,
                Statement::CallTargets { name, functions } => {
                    let ids = functions
                        .iter()
                        .map(|&name| self.device_function(name))
                        .collect::<Result<Vec<_>>>()?;
                    self.declare_prototype(name, self.callees[ids[0]].convention.clone())?;
                }
                Statement::Prototype { name, signature } => {
                    self.declare_prototype(name, Rc::new(Convention::of(&signature)?))?;
                }
            }
        }
        self.names.close();
        Ok(())
    }

    fn lower_instruction(
        &mut self,
        b: &mut Builder,
        state: &mut FunctionState<'a>,
        instruction: &Instruction<'a>,
    ) -> Result<()> {
        if let Some(notebook) = &mut state.notebook {
            notebook.instruction(b, instruction);
        }
        let Err(mut error) = lower::instruction(&mut Context::new(b, self, state, instruction)) else {
            return Ok(());
        };
        if error.cause() == Cause::UnknownForm && self.header.version > limits::KNOWN_VERSION {
            error = Error::unsupported(instruction.at, instruction.mnemonic());
        }
        if error.cause() != Cause::Unsupported {
            return Err(error);
        }
        state.missing.push(Missing { name: Diagnostic::from(error).message, at: b.location() });
        Ok(())
    }

    fn declare_prototype(&mut self, name: Name<'a>, convention: Rc<Convention>) -> Result<()> {
        self.prototypes.push(convention);
        self.names.declare(name, None, Binding::Prototype(self.prototypes.len() - 1))
    }

    fn branch_targets(
        &mut self,
        b: &mut Builder,
        state: &mut FunctionState<'a>,
        name: Name<'a>,
        labels: &[(Name<'a>, Option<u64>)],
    ) -> Result<()> {
        let mut targets = Vec::new();
        for &(label, range) in labels {
            if let Some(count) = range {
                self.spend_range(label, count)?;
                targets.extend(
                    (0..count)
                        .map(|index| state.labels.target(b, format!("{}{index}", label.text), label.at)),
                );
            } else {
                targets.push(state.labels.target(b, label.text, label.at));
            }
        }
        let (current, selector, dispatch) = (b.current(), b.reg(Width::B32), b.block());
        b.switch_to(dispatch);
        b.jump_table(selector.into(), (0..).zip(targets).collect());
        b.switch_to(current);
        self.names.declare(name, None, Binding::BranchTargets { selector, dispatch })
    }
}

fn entry(head: &FunctionHead, parameters: Vec<Param>) -> Entry {
    let tuning = head.tuning;
    Entry {
        params: Some(parameters),
        max_threads: tuning.max_threads.map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul)),
        block_shape: tuning.required_threads,
        cluster_shape: tuning.required_cluster,
        needs_cluster: tuning.explicit_cluster,
        ..Entry::default()
    }
}
