//! Takes [notes](softwarp_ir::notes) while a kernel is lifted.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use softwarp_cubin::Cubin;
use softwarp_ir::notes::{DebugInfo, Flow, Home, Notes, Statement, code_address, data_address};
use softwarp_ir::{Location, notes};

use super::calls::Point;
use super::flow::Walk;
use crate::code;

/// A function's statements are all noted when the first is reached, so that they stay in order.
#[derive(Default)]
pub struct Notebook {
    statements: Vec<Statement>,
    firsts: FxHashMap<usize, usize>,
}

fn flow(statement: &code::Statement) -> Flow {
    match statement.instruction.as_ref().map_or("", |instruction| instruction.opcode()) {
        "BRA" | "BRX" | "BRXU" | "JMP" | "BRK" | "CONT" => Flow::Branch,
        "CALL" | "CAL" => Flow::Call,
        "RET" => Flow::Return,
        "EXIT" => Flow::Exit,
        _ => Flow::Next,
    }
}

impl Walk<'_> {
    pub fn mark(&mut self, point: Point) {
        let Some(mut notebook) = self.notebook.take() else { return };
        let first = *notebook.firsts.entry(point.function).or_insert_with(|| {
            let first = notebook.statements.len();
            notebook.statements.extend(self.statements_of(point.function));
            first
        });
        // A subroutine of the compiler's has the line of its call, which is known only now.
        notebook.statements[first + point.index].at = self.lifter.code.location();
        self.lifter.code.mark(first + point.index);
        self.notebook = Some(notebook);
    }

    fn statements_of(&self, function: usize) -> impl Iterator<Item = Statement> {
        let own = &self.lifter.program.cubin.functions[function];
        let starts: FxHashMap<u32, &str> = own.subroutines.iter().map(|it| (it.offset, &*it.name)).collect();
        let mut name: Arc<str> = own.name.as_str().into();
        (0..).map_while(move |index| {
            let point = Point { function, index };
            let statement @ &code::Statement { offset, line, .. } = self.calls.statement(point)?;
            if let Some(&subroutine) = starts.get(&offset) {
                // The compiler puts the kernel's name before that of a function behind it.
                name = subroutine.strip_prefix(&format!("${}$", own.name)).unwrap_or(subroutine).into();
            }
            Some(Statement {
                text: statement.instruction.as_ref().map_or_else(ToString::to_string, ToString::to_string),
                labels: statement.labels.clone(),
                function: name.clone(),
                at: Location { line, offset: Some(offset), source: self.source_line(None, point) },
                address: code_address(function, offset),
                flow: flow(statement),
            })
        })
    }
}

impl Notebook {
    pub fn finish(self, registers: Vec<notes::Named>, parameter_base: u64) -> Arc<Notes> {
        Arc::new(Notes { statements: self.statements, registers, parameter_base })
    }
}

pub fn debug_info(cubin: &Cubin) -> DebugInfo {
    let (mut info, dwarf) = (DebugInfo::default(), &cubin.dwarf);
    info.sections = dwarf.sections.clone();
    for (section, offset, symbol, addend) in &dwarf.references {
        info.symbols.push(symbol.clone());
        let address = data_address(info.symbols.len() - 1).wrapping_add(*addend);
        let field =
            info.sections.get_mut(section).and_then(|bytes| bytes.get_mut(*offset..)?.first_chunk_mut());
        if let Some(field) = field {
            *field = address.to_le_bytes();
        }
    }
    info.homes = dwarf.homes.iter().filter_map(home).collect();
    info
}

/// The classes of place are those of `CUDBGRegClass`, in the debugger API's header.
fn home(entry: &softwarp_cubin::RegisterHome) -> Option<Home> {
    let number = entry.place & 0xff_ffff;
    let (register, spilled) = match entry.place >> 24 {
        2 => (format!("P{}", number & 7), None),
        5 => (format!("R{number}"), None),
        7 => (format!("R{}", number >> 16), Some(i32::from(number as i16))),
        9 => (format!("UP{}", number & 7), None),
        11 => (format!("UR{number}"), None),
        _ => return None,
    };
    // The range runs from the instruction that writes it to the last that reads it.
    let [start, end] = [entry.start, entry.end].map(|offset| code_address(entry.function, offset) + 1);
    Some(Home { name: entry.name.clone(), word: entry.word, addresses: start..end, register, spilled })
}
