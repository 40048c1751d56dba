//! What a name means to one thread in one of its frames.

use std::collections::BTreeMap;
use std::sync::Arc;

use softwarp_device::{Error, Module, Result};
use softwarp_ir::address::{RANK_SHIFT, Space};
use softwarp_ir::notes::Mark;
use softwarp_ir::notes::Named;
use softwarp_ir::{Param, ParamKind, Reg};
use softwarp_source::names::variable_name;

use super::dwarf::{Location, Variable};
use super::{Place, Symbols, Type, Value};
use crate::replay::Machine;
use crate::thread::Thread;

/// The names that a launch has, other than registers.
pub struct Names {
    pub symbols: Symbols,
    pub module: Arc<Module>,
    /// By their numbers.
    pub arguments: BTreeMap<usize, Value>,
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub mark: Mark,
    /// Whether its registers are still its own, and not those of a function that it has called.
    has_registers: bool,
    /// Machine code's stack pointer, as it was when the function was called.
    base: u64,
}

impl Frame {
    /// Those of a thread, the innermost first. One that has exited has none.
    pub fn all(machine: &mut Machine, thread: Thread) -> Vec<Frame> {
        let Some(mut mark) = machine.group_of(thread).mark else { return Vec::new() };
        let (top, is_machine_code) = (machine.launch.local_size().into(), machine.program.is_machine_code());
        let (mut frames, mut has_registers): (Vec<Frame>, _) = (Vec::new(), true);
        for caller in machine.callers(thread, mark).iter().rev() {
            frames.push(Frame { mark, has_registers, base: caller.stack_pointer });
            mark = caller.mark;
            has_registers = !is_machine_code && frames.iter().all(|inner| inner.mark.copy != mark.copy);
        }
        frames.push(Frame { mark, has_registers, base: top });
        frames
    }
}

pub struct Scope<'a> {
    pub names: &'a Names,
    pub machine: &'a mut Machine,
    pub thread: Thread,
    pub frame: Option<Frame>,
}

fn unavailable() -> Error {
    Error::invalid("the code keeps no such value at this point")
}

impl<'a> Scope<'a> {
    /// `$` or `%` before a name means a register. Otherwise source variables come first.
    pub(super) fn named(&mut self, name: &str) -> Result<Value> {
        if let Some(variable) = self.variables().rfind(|variable| variable.name == name) {
            return self.variable(variable).map_err(|error| error.after(format!("`{name}`: ")));
        }
        if let Some(value) =
            self.register(name)?.or_else(|| self.built_in(name)).or_else(|| self.in_memory(name))
        {
            return Ok(value);
        }
        let help = match (self.frame, self.names.symbols.variables.is_empty()) {
            (None, _) => "the thread has exited; `reverse-stepi` goes back into it",
            (_, true) => {
                "`info registers` lists the registers; source variables need code that was built with -G"
            }
            _ => "`info locals` and `info registers` list the names",
        };
        Err(Error::invalid(format!("nothing is named `{name}` here")).with_help(help))
    }

    /// A part of a vector register, or a pair of machine registers as in `R2.u64`.
    pub(super) fn dotted(&mut self, name: &str, member: &str) -> Result<Option<Value>> {
        let is_wide = Type::named(member)
            .filter(|ty| self.names.symbols.size(ty) == 8 && self.machine.program.is_machine_code());
        let (file, number) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        if let (Some(ty), Ok(number)) = (is_wide, number.parse::<u8>()) {
            let halves = [self.register(name)?, self.register(&format!("{file}{}", u16::from(number) + 1))?];
            return Ok(halves
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .and_then(|halves| self.joined(ty, halves).ok()));
        }
        self.register(&format!("{name}.{member}"))
    }

    fn joined(&mut self, ty: Type, words: Vec<Value>) -> Result<Value> {
        let (mut bytes, mut all) = (Vec::new(), Vec::new());
        for word in words {
            bytes.extend(self.bytes(&word, 4)?);
            if let Place::Held(_, regs) = word.place {
                all.extend(regs);
            }
        }
        Ok(Value { ty, place: Place::Held(bytes, all) })
    }

    fn register(&mut self, name: &str) -> Result<Option<Value>> {
        let (program, bare) = (self.machine.program.clone(), name.trim_start_matches(['$', '%']));
        let is_named = |own: &str| match program.is_machine_code() {
            true => own.eq_ignore_ascii_case(bare),
            false => own == name || !name.starts_with('%') && own.trim_start_matches(['$', '%']) == bare,
        };
        let Some((named, reg)) = self.frame.and_then(|frame| program.register(frame.mark, is_named)) else {
            return Ok(None);
        };
        self.value_of(named, reg).map(Some)
    }

    pub fn value_of(&mut self, named: &Named, reg: Reg) -> Result<Value> {
        if self.frame.is_none_or(|frame| !frame.has_registers) {
            return Err(Error::invalid("an inner call is using this frame's registers"));
        }
        let (bits, width) = (
            self.machine.register(self.thread.warp, reg)?[self.thread.lane],
            self.machine.program.kernel.body().regs[reg],
        );
        Ok(match named.local_size {
            Some(size) => Value::at(Type::declared(ParamKind::Bytes, size), Space::Local, bits),
            None => {
                let ty = if width.bits() == 1 {
                    Type::Bool
                } else {
                    Type::declared(named.kind, width.bytes().into())
                };
                Value { ty, place: Place::Held(bits.to_le_bytes().into(), vec![reg]) }
            }
        })
    }

    fn built_in(&self, name: &str) -> Option<Value> {
        let (shape, thread) = (&self.machine.launch.shape, self.thread);
        let point = match name.trim_start_matches(['$', '%']) {
            "laneid" => return Some(Value::of_bits(Type::INT, thread.lane as u64)),
            "warpid" => return Some(Value::of_bits(Type::INT, thread.warp.number as u64)),
            "threadIdx" | "tid" => thread.coordinates(shape),
            "blockIdx" | "ctaid" => thread.warp.block,
            "blockDim" | "ntid" => shape.block,
            "gridDim" | "nctaid" => shape.grid,
            other => return self.names.arguments.get(&other.strip_prefix("arg")?.parse().ok()?).cloned(),
        };
        let member = |(name, offset): (&str, u64)| super::types::Member {
            name: name.into(),
            offset,
            ty: Some(Type::INT),
        };
        let ty = Type::Record {
            name: "dim3".into(),
            size: 12,
            members: [("x", 0), ("y", 4), ("z", 8)].map(member).into(),
        };
        Some(Value { ty, place: Place::Held(point.map(u32::to_le_bytes).concat(), Vec::new()) })
    }

    /// A parameter or a variable of the module, by its symbol or its name in the source.
    fn in_memory(&self, name: &str) -> Option<Value> {
        let (kernel, module) = (&self.machine.program.kernel, &self.names.module);
        if let Some(index) = kernel.entry.params.iter().flatten().position(|param: &Param| param.name == name)
        {
            return self.built_in(&format!("arg{index}"));
        }
        let is_named = |symbol: &str| symbol == name || variable_name(symbol) == name;
        let array = |size, space, address| Value::at(Type::declared(ParamKind::Bytes, size), space, address);
        if let Some(placed) =
            kernel.variables.iter().find(|it| it.space == Space::Shared && is_named(&it.name))
        {
            return Some(array(
                placed.bytes.end - placed.bytes.start,
                Space::Shared,
                self.own_shared(placed.bytes.start),
            ));
        }
        match module
            .image()
            .variables()
            .iter()
            .find(|it| is_named(&it.name) && (it.dynamic || module.variable(&it.name).is_ok()))?
        {
            variable if variable.dynamic => Some(array(
                self.machine.launch.shape.dynamic_shared.into(),
                Space::Shared,
                self.own_shared(kernel.static_shared + kernel.shared_gaps),
            )),
            variable => Some(array(variable.size, Space::Global, module.variable(&variable.name).ok()?.0)),
        }
    }

    fn own_shared(&self, offset: u64) -> u64 {
        (self.thread.warp.cluster(&self.machine.launch.shape).1 as u64) << RANK_SHIFT | offset
    }

    fn address(&self) -> u64 {
        self.frame.map_or(0, |frame| self.machine.program.statement(frame.mark).address)
    }

    /// Those that the frame can see, the innermost last. Once the kernel has ended, its parameters can still be seen.
    pub fn variables(&self) -> impl DoubleEndedIterator<Item = &'a Variable> + use<'a> {
        let entry = self.machine.program.statements().first().map_or(0, |first| first.address);
        let address = if self.frame.is_some() { self.address() } else { entry };
        let all = self.names.symbols.variables.iter();
        let globals = all.clone().filter(|variable| variable.scope.is_none());
        globals.chain(
            all.filter(move |variable| variable.scope.as_ref().is_some_and(|scope| scope.contains(&address))),
        )
    }

    pub fn variable(&mut self, variable: &Variable) -> Result<Value> {
        let (ty, address) = (self.names.symbols.resolve(&variable.ty), self.address());
        if self.frame.is_none() && variable.is_parameter {
            let index =
                self.variables().filter(|it| it.is_parameter).position(|it| std::ptr::eq(it, variable));
            let param = index.and_then(|index| self.machine.program.kernel.entry.params.as_ref()?.get(index));
            return Ok(Value::at(ty, Space::Param, param.ok_or_else(unavailable)?.offset.into()));
        }
        let (_, location) =
            variable.locations.iter().find(|(code, _)| code.contains(&address)).ok_or_else(unavailable)?;
        Ok(match *location {
            Location::Constant(bits) => Value::of_bits(ty, bits),
            Location::Register(ref name) => self.in_register(name, ty)?,
            Location::Behind(ref name, offset, space) => {
                let pointer = self.in_register(name, Type::ADDRESS)?;
                Value::at(ty, space, self.bits(&pointer)?.wrapping_add_signed(offset))
            }
            Location::Frame(offset) => Value::at(
                ty,
                Space::Local,
                self.frame.ok_or_else(unavailable)?.base.wrapping_add_signed(offset),
            ),
            Location::Address(address, space) => {
                match (self.names.module.image().debug_info().symbol_at(address), space) {
                    (Some((symbol, offset)), _) => self
                        .register(symbol)?
                        .or_else(|| self.in_memory(symbol))
                        .ok_or_else(unavailable)?
                        .part(ty, offset),
                    (None, Space::Param) => Value::at(
                        ty,
                        space,
                        address
                            .wrapping_sub(self.machine.program.kernel.notes.copies[0].notes.parameter_base),
                    ),
                    (None, Space::Shared) => Value::at(ty, space, self.own_shared(address)),
                    _ => return Err(unavailable()),
                }
            }
        })
    }

    /// By the name of a register of PTX, which machine code may keep anywhere.
    fn in_register(&mut self, name: &str, ty: Type) -> Result<Value> {
        if !self.machine.program.is_machine_code() {
            return Ok(self.register(name)?.ok_or_else(unavailable)?.part(ty, 0));
        }
        let (address, homes) = (self.address(), &self.names.module.image().debug_info().homes);
        let mut words = Vec::new();
        for word in 0..self.names.symbols.size(&ty).div_ceil(4) {
            let home = homes.iter().find(|home| {
                home.name == name && u64::from(home.word) == word && home.addresses.contains(&address)
            });
            let home = home.ok_or_else(unavailable)?;
            let register = self.register(&home.register)?.ok_or_else(unavailable)?;
            words.push(match home.spilled {
                Some(offset) => Value::at(
                    Type::INT,
                    Space::Local,
                    self.bits(&register)?.wrapping_add_signed(offset.into()),
                ),
                None => register,
            });
        }
        self.joined(ty, words)
    }
}
