//! The parameters and results of the function being defined.

use smallvec::SmallVec;
use softwarp_ir::address::{PARAM_LIMIT, Space};
use softwarp_ir::{Builder, Operand, Param, ParamKind, Reg};

use super::functions::new_registers;
use super::{Binding, Formal, FunctionState, Passing, Program, Slot, regroup};
use crate::error::{Error, Result};
use crate::syntax::{StateSpace, Variable};
use crate::types::Class;

/// Where a function keeps one of its results until it returns.
pub(super) enum Outgoing {
    Slot(Slot),
    Registers(SmallVec<[Operand; 8]>, Passing),
}

/// A result or a parameter of the function being defined.
pub(super) struct FormalVariable<'v, 'a> {
    pub variable: &'v Variable<'a>,
    /// Its place among the parameters and then the results.
    pub index: usize,
    pub is_result: bool,
    pub in_memory: bool,
}

impl<'a> Program<'a> {
    pub(super) fn declare_kernel_parameter(
        &mut self,
        state: &mut FunctionState,
        variable: &Variable<'a>,
    ) -> Result<()> {
        let Variable { name, ty, size, .. } = *variable;
        if variable.space != StateSpace::Param || variable.range.is_some() || size == 0 {
            return Err(Error::invalid(
                name.at,
                format!("`{}` must be one `.param` of known size", name.text),
            ));
        }
        let end = state.kernel_parameters.last().map_or(0, |last| last.offset + last.size);
        let offset = u64::from(end).next_multiple_of(variable.align.into());
        if offset + size > PARAM_LIMIT.into() {
            let message = format!(
                "`{}` ends past the {PARAM_LIMIT} bytes that a kernel's parameters may take",
                name.text
            );
            return Err(Error::invalid(name.at, message));
        }
        let kind = match ty.class() {
            _ if variable.is_array || variable.lanes > 1 || ty.parts() > 1 => ParamKind::Bytes,
            Class::Unsigned => ParamKind::Unsigned,
            Class::Signed => ParamKind::Signed,
            Class::Float if ty.half().is_none() => ParamKind::Float,
            _ => ParamKind::Bits,
        };
        let offset = offset as u32;
        state.kernel_parameters.push(Param { name: name.text.to_owned(), kind, offset, size: size as u32 });
        let binding = match ty.class() {
            Class::Opaque => Binding::Handle,
            _ => Binding::KernelParameter { offset, element: variable.element_size() },
        };
        self.names.declare(name, None, binding)
    }

    /// Declares it, appends the registers in which it arrives to `arguments`, and says where a result waits.
    pub(super) fn declare_formal(
        &mut self,
        b: &mut Builder,
        state: &mut FunctionState,
        FormalVariable { variable, index, is_result, in_memory }: FormalVariable<'_, 'a>,
        arguments: &mut Vec<Reg>,
    ) -> Result<Option<Outgoing>> {
        let Variable { name, ty, lanes, .. } = *variable;
        let Formal { size, passing, .. } = Formal::of(variable)?;
        let start = arguments.len();
        if !is_result || passing == Passing::LocalAddress {
            arguments.extend(passing.widths().map(|width| b.reg(width)));
        }
        let words: SmallVec<[Operand; 8]> = arguments[start..].iter().map(|&reg| reg.into()).collect();
        if variable.space == StateSpace::Reg {
            self.names.declare(name, None, Binding::Register { ty, lanes })?;
            let first = state.register(b, self.names.expect(name)?, ty, lanes, name)?;
            let registers = (first.0..first.0 + lanes * ty.parts()).map(Reg);
            if is_result {
                return Ok(Some(Outgoing::Registers(registers.map(Operand::from).collect(), passing)));
            }
            for (register, value) in
                registers.zip(regroup(b, &words, ty.width(), (lanes * ty.parts()) as usize))
            {
                b.assign(register, value);
            }
            return Ok(None);
        }
        let slot = match passing {
            Passing::LocalAddress => Slot::Borrowed { address: arguments[start], size },
            _ if is_result || in_memory => {
                let slot = self.new_slot(b, variable, in_memory);
                slot.write_words(b, &words);
                slot
            }
            _ => Slot::Registers { first: arguments[start], size },
        };
        self.names.declare(
            name,
            None,
            Binding::Parameter { slot, element: variable.element_size(), formal: Some(index) },
        )?;
        Ok((is_result && passing != Passing::LocalAddress).then_some(Outgoing::Slot(slot)))
    }

    pub(super) fn new_slot(&mut self, b: &mut Builder, variable: &Variable, in_memory: bool) -> Slot {
        let size = variable.size as u32;
        match Passing::for_size(size) {
            Passing::Words { word, count } if !in_memory => {
                Slot::Registers { first: new_registers(b, word, count), size }
            }
            _ => self.local_slot(variable.name.text, size, variable.align),
        }
    }

    /// Padded to whole words, and aligned for any access that a callee may make.
    pub fn local_slot(&mut self, name: &str, size: u32, align: u32) -> Slot {
        let padded = u64::from(size).next_multiple_of(4);
        Slot::Local {
            id: self.add_variable(softwarp_ir::Variable::new(name, Space::Local, padded, align.max(16))),
            size,
        }
    }
}
