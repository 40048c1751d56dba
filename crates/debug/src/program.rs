//! What the debugger knows of a kernel before it runs: its statements, their lines, and its registers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use softwarp_device::{Error, Image, Result};
use softwarp_interp::Interpreter;
use softwarp_ir::notes::{Flow, Mark, Named, Statement};
use softwarp_ir::{Kernel, Reg, is_library_source};
use softwarp_source::names::demangled;

pub struct Program {
    pub kernel: Arc<Kernel>,
    pub interpreter: Arc<Interpreter>,
    /// By step, the statement that it is a part of.
    pub owners: Vec<Option<Mark>>,
    /// The slot of machine code's.
    pub stack_pointer: Option<u32>,
    /// The PTX or the listing, if it was read from a file.
    pub file: Option<String>,
    sources: BTreeMap<u16, String>,
    /// Those of the sources that are not the toolkit's.
    own_files: Vec<u16>,
    has_source: bool,
    has_variables: bool,
}

/// Decimal or hexadecimal.
pub fn integer(text: &str) -> Option<u64> {
    text.strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
}

/// What stepping by line takes for one: a source file and a line, or else a line of the module or a statement.
pub type LineKey = (Option<u16>, u32);

impl Program {
    pub fn new(kernel: Arc<Kernel>, image: &Image) -> Program {
        let (interpreter, sources) = (Arc::new(Interpreter::keeping_names(&kernel)), image.sources().clone());
        let owners = kernel.owners();
        let own_files: Vec<u16> =
            sources.iter().filter(|(_, path)| !is_library_source(path)).map(|(&file, _)| file).collect();
        let has_source = kernel
            .notes
            .statements
            .iter()
            .any(|it| it.at.source.is_some_and(|it| own_files.contains(&it.file)));
        let mut own = kernel.notes.copies.iter().take(1).flat_map(|copy| &copy.notes.registers);
        let stack_pointer = own
            .find(|named| named.name == "R1")
            .map(|named| interpreter.slot(Reg(kernel.notes.copies[0].first_reg + named.reg.0)));
        Program {
            kernel,
            interpreter,
            owners,
            stack_pointer,
            file: image.file.clone(),
            sources,
            own_files,
            has_source,
            has_variables: image.debug_info().sections.contains_key(".debug_info"),
        }
    }

    pub fn statements(&self) -> &[Statement] {
        &self.kernel.notes.statements
    }

    pub fn statement(&self, mark: Mark) -> &Statement {
        &self.statements()[mark.statement as usize]
    }

    pub fn is_machine_code(&self) -> bool {
        self.statements().first().is_some_and(|statement| statement.at.offset.is_some())
    }

    /// The file and line of the program that was compiled.
    pub fn source(&self, statement: &Statement) -> Option<(&str, u32)> {
        let source = statement.at.source?;
        Some((self.sources.get(&source.file)?, source.line))
    }

    /// The same in the PTX or the listing.
    pub fn own_line(&self, statement: &Statement) -> Option<(&str, u32)> {
        Some((self.file.as_deref().unwrap_or("the module"), statement.at.line)).filter(|&(_, line)| line != 0)
    }

    /// Among lines of source, code that has none of the user's is no place to stop.
    pub fn line_key(&self, mark: Mark) -> Option<LineKey> {
        match self.statement(mark).at {
            at if self.has_source => {
                at.source.filter(|it| self.own_files.contains(&it.file)).map(|it| (Some(it.file), it.line))
            }
            at => Some((None, if at.line != 0 { at.line } else { mark.statement })),
        }
    }

    /// Such as "scale at scale.cu:12".
    pub fn place(&self, statement: &Statement) -> String {
        let function = demangled(&statement.function);
        match self.source(statement).or(self.own_line(statement)) {
            Some((file, line)) => format!("{function} at {file}:{line}"),
            None => format!("{function} at offset {:#x}", statement.at.offset.unwrap_or(0)),
        }
    }

    /// Each register that the function at a mark has, as the kernel numbers it.
    pub fn registers(&self, mark: Mark) -> impl DoubleEndedIterator<Item = (&Named, Reg)> {
        let copy = &self.kernel.notes.copies[mark.copy as usize];
        copy.notes.registers.iter().map(|named| (named, Reg(copy.first_reg + named.reg.0)))
    }

    /// Of several with the name, the last that has been used by then.
    pub fn register(&self, mark: Mark, is_named: impl Fn(&str) -> bool) -> Option<(&Named, Reg)> {
        let own = mark.statement - self.kernel.notes.copies[mark.copy as usize].first_statement;
        let all = || self.registers(mark).filter(|(named, _)| is_named(&named.name));
        all().rfind(|(named, _)| named.from <= own).or_else(|| all().next())
    }

    /// The statements that a breakpoint means by `LINE`, `FILE:LINE`, `*OFFSET`, a label or a function. `near` says
    /// which file and function are meant where it does not.
    pub fn find(&self, place: &str, near: &Statement) -> Result<Vec<u32>> {
        let all = || (0..).zip(self.statements());
        let found: Vec<u32> = if let Some(offset) = place.strip_prefix('*') {
            let offset =
                integer(offset.trim()).ok_or_else(|| Error::invalid(format!("`{offset}` is no offset")))?;
            let is_there = |it: &Statement| {
                it.at.offset.map(u64::from) == Some(offset) && it.address >> 32 == near.address >> 32
            };
            all().filter(|(_, statement)| is_there(statement)).map(|(index, _)| index).collect()
        } else if let Ok(line) = place.parse() {
            let mut files = std::iter::once(near).chain(self.statements()).filter_map(|it| self.source(it));
            self.find_line(files.next().or(self.own_line(near)).map_or("", |(file, _)| file), line)
                .unwrap_or_default()
                .1
        } else if let Some((file, Ok(line))) = place.rsplit_once(':').map(|(file, line)| (file, line.parse()))
        {
            self.find_line(file, line).unwrap_or_default().1
        } else {
            let is_entry = |index: u32, it: &Statement| {
                let is_first = index == 0 || self.statements()[index as usize - 1].function != it.function;
                let is_named = |name: &str| name == place || name.split('<').next() == Some(place);
                is_first && (*it.function == *place || is_named(&demangled(&it.function)))
            };
            let has_label = |it: &Statement| it.labels.iter().any(|label| label == place);
            let entries =
                all().filter(|&(index, it)| is_entry(index, it)).map(|(index, _)| self.after_prologue(index));
            all().filter(|(_, it)| has_label(it)).map(|(index, _)| index).chain(entries).collect()
        };
        if found.is_empty() {
            return Err(Error::invalid(format!("the kernel has no code at `{place}`"))
                .with_help("a place is LINE, FILE:LINE, *OFFSET, a label or a function"));
        }
        Ok(found)
    }

    /// In a `-G` build, a function's parameters are in their places only from its second piece of source on.
    fn after_prologue(&self, entry: u32) -> u32 {
        let (first, rest) = (&self.statements()[entry as usize], &self.statements()[entry as usize..]);
        let mut located = (entry..)
            .zip(rest)
            .take_while(|(_, it)| it.function == first.function)
            .filter_map(|(index, it)| Some((index, it.at.source?)));
        let heading = located.next().filter(|_| self.has_variables);
        heading
            .and_then(|(_, heading)| located.find(|&(_, source)| source != heading))
            .map_or(entry, |(index, _)| index)
    }

    /// The first line from this one on that has statements, and the start of each run of them.
    pub fn find_line(&self, file: &str, line: u32) -> Option<(u32, Vec<u32>)> {
        // Either may be relative to a folder that the other spells out.
        fn tail(path: &str) -> &str {
            path.rsplit("../").next().unwrap_or(path).trim_start_matches("./")
        }
        let is_meant =
            |own: &str| Path::new(own).ends_with(tail(file)) || Path::new(file).ends_with(tail(own));
        let line_of = |it: &Statement| {
            self.source(it).into_iter().chain(self.own_line(it)).find(|(own, _)| is_meant(own)).map(|it| it.1)
        };
        let lines: Vec<Option<u32>> = self.statements().iter().map(line_of).collect();
        let line = lines.iter().flatten().copied().filter(|&own| own >= line).min()?;
        let starts = |&index: &usize| {
            let follows =
                index > 0 && lines[index - 1] == Some(line) && self.statements()[index - 1].flow != Flow::End;
            lines[index] == Some(line) && !follows
        };
        Some((line, (0..lines.len()).filter(starts).map(|index| index as u32).collect()))
    }
}
