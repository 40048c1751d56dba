//! Takes [notes](softwarp_ir::notes) while a module is lowered, and assembles its DWARF.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use softwarp_ir::address::Space;
use softwarp_ir::notes::{DebugInfo, Flow, Named, Notes, Statement, code_address, data_address};
use softwarp_ir::{Builder, FunctionId, ParamKind, Reg, Variable, VariableId};

use crate::syntax::{Datum, Instruction};
use crate::types::{Class, Type, Width};

/// Of the function being lowered.
pub struct Notebook<'a> {
    text: &'a str,
    id: FunctionId,
    function: Arc<str>,
    /// Those that wait for their statement.
    pub labels: Vec<String>,
    notes: Notes,
}

impl<'a> Notebook<'a> {
    /// `text` is the whole module's.
    pub fn new(text: &'a str, id: FunctionId, function: &str) -> Self {
        Self { text, id, function: function.into(), labels: Vec::new(), notes: Notes::default() }
    }

    pub fn instruction(&mut self, b: &mut Builder, instruction: &Instruction) {
        let (before, from) =
            self.text.split_at(instruction.opcode.as_ptr().addr() - self.text.as_ptr().addr());
        let guard = before.rfind('@').filter(|_| instruction.guard.is_some()).map_or("", |at| &before[at..]);
        let words = guard.split_whitespace().chain(from.split(';').next().unwrap_or(from).split_whitespace());
        let flow = match instruction.opcode {
            "bra" | "brx" => Flow::Branch,
            "call" => Flow::Call,
            "ret" | "exit" => Flow::Exit,
            _ => Flow::Next,
        };
        self.statement(b, words.collect::<Vec<_>>().join(" "), flow);
    }

    /// A function's `ret` leads here too.
    pub fn end(&mut self, b: &mut Builder) {
        self.statement(b, "}".into(), Flow::End);
    }

    fn statement(&mut self, b: &mut Builder, text: String, flow: Flow) {
        let (index, labels) = (self.notes.statements.len(), std::mem::take(&mut self.labels));
        let (function, address) = (self.function.clone(), code_address(self.id.0 as usize, index as u32));
        self.notes.statements.push(Statement { text, labels, function, at: b.location(), address, flow });
        b.mark(index);
    }

    pub fn register(&mut self, name: &str, first: Reg, ty: Type, lanes: u32) {
        let kind = match ty {
            Type::F16 | Type::F32 | Type::F64 => ParamKind::Float,
            _ if ty.class() == Class::Signed => ParamKind::Signed,
            _ if ty.class() == Class::Unsigned => ParamKind::Unsigned,
            _ => ParamKind::Bits,
        };
        let count = lanes * ty.parts();
        for index in 0..count {
            let name = match ["x", "y", "z", "w"].get(index as usize).filter(|_| count <= 4) {
                _ if count == 1 => name.into(),
                Some(part) => format!("{name}.{part}"),
                None => format!("{name}.{index}"),
            };
            self.name(name, Reg(first.0 + index), kind, None);
        }
    }

    pub fn local(&mut self, b: &mut Builder, id: VariableId, variable: &Variable) {
        let (reg, address) = (b.reg(Width::B32), b.address_of(Space::Local, id));
        b.assign(reg, address);
        self.name(variable.name.clone(), reg, ParamKind::Bytes, Some(variable.size));
    }

    fn name(&mut self, name: String, reg: Reg, kind: ParamKind, local_size: Option<u64>) {
        let from = self.notes.statements.len().saturating_sub(1) as u32;
        self.notes.registers.push(Named { name, reg, kind, from, local_size });
    }

    pub fn finish(self) -> Arc<Notes> {
        Arc::new(self.notes)
    }
}

/// Turns the data of `.section` directives into bytes. A name that is no label is that of a variable.
pub fn assemble<'a>(
    sections: &[(&str, Vec<Datum<'a>>)],
    code: impl Iterator<Item = &'a Statement>,
) -> DebugInfo {
    let labels =
        code.flat_map(|statement| statement.labels.iter().map(|label| (&**label, statement.address)));
    let (mut addresses, mut info): (FxHashMap<&str, u64>, _) = (labels.collect(), DebugInfo::default());
    let mut sizes: FxHashMap<&str, u64> = FxHashMap::default();
    for (section, data) in sections {
        let size = sizes.entry(section).or_default();
        for datum in data {
            match *datum {
                Datum::Label(label) => _ = addresses.insert(label, *size),
                Datum::Sum { bytes, .. } => *size += bytes as u64,
            }
        }
    }
    for (section, data) in sections {
        let contents = info.sections.entry(section.to_string()).or_default();
        for datum in data {
            let Datum::Sum { bytes, number, ref names } = *datum else { continue };
            let sum = names.iter().filter(|(_, name)| !name.starts_with('.')).fold(
                number,
                |sum, &(negated, name)| {
                    let address = *addresses.entry(name).or_insert_with(|| {
                        info.symbols.push(name.into());
                        data_address(info.symbols.len() - 1)
                    });
                    if negated { sum.wrapping_sub(address) } else { sum.wrapping_add(address) }
                },
            );
            contents.extend(&sum.to_le_bytes()[..bytes]);
        }
    }
    info
}
