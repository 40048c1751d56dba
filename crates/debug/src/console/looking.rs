//! Commands that show values and code.

use std::ops::RangeInclusive;

use softwarp_device::{Error, Result};
use softwarp_ir::lanes_of;
use softwarp_ir::notes::Statement;
use softwarp_source::read_source;

use super::{Console, choose, split_word};
use crate::replay::MEMORY_LIMIT;
use crate::thread::Thread;
use crate::values::{Expression, Place, Scope, Type, Value};

/// Lines or instructions on each side of the one that is asked for.
const CONTEXT: u32 = 5;
const UNIT_LIMIT: u64 = 1 << 16;

type Topic = (&'static [&'static str], fn(&mut Console, &str) -> Result<()>);

const TOPICS: &[Topic] = &[
    (&["registers", "r"], Console::list_registers),
    (&["locals"], |it, _| it.list_variables(false)),
    (&["args"], |it, _| it.list_variables(true)),
    (&["breakpoints", "b", "watchpoints"], Console::list_points),
    (&["history"], Console::history),
    (&["blocks", "kernels"], Console::list_blocks),
    (&["warps", "threads"], Console::list_warps),
    (&["lanes"], Console::list_lanes),
    (&["cuda"], Console::info),
];

/// Splits off `/LETTERS`.
fn split_format(text: &str) -> (&str, &str) {
    text.strip_prefix('/').map_or(("", text), |rest| {
        rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()))
    })
}

fn letter(letters: &str) -> Result<Option<char>> {
    match letters {
        "" | "x" | "d" | "u" | "t" | "c" | "f" => Ok(letters.chars().next()),
        _ => Err(Error::invalid(format!("`{letters}` is no format; they are x, d, u, t, c and f"))),
    }
}

impl Console {
    pub(super) fn info(&mut self, text: &str) -> Result<()> {
        let (word, rest) = split_word(text);
        let topics = "the topics are registers, locals, args, breakpoints, history, cuda blocks, cuda warps and cuda lanes";
        choose(TOPICS, word, |topic| topic.0)
            .ok_or_else(|| Error::invalid(format!("`{word}` is no topic")).with_help(topics))?
            .1(self, rest)
    }

    pub(super) fn print(&mut self, text: &str) -> Result<()> {
        let (letters, expression) = split_format(text);
        let value = self.session.evaluate(expression)?;
        let shown = self.session.scope().show(&value, letter(letters)?)?;
        self.say(format!("{} = {shown}", expression.trim()));
        Ok(())
    }

    pub(super) fn lanes(&mut self, text: &str) -> Result<()> {
        let (letters, expression) = split_format(text);
        let (letter, expression, focus, frame) =
            (letter(letters)?, Expression::parse(expression)?, self.session.focus, self.session.frame);
        self.session.scope().evaluate(&expression)?;
        let (own, all) = (self.session.scope().frame, focus.warp.lanes(&self.session.shape()));
        let lane = |lane| {
            // All lanes are read in the focus's function, wherever they are.
            let mut scope = Scope { frame: own, ..self.session.scope_of(Thread { lane, ..focus }, frame) };
            let value = scope.evaluate(&expression);
            scope.show_or_why(value, letter)
        };
        let shown: Vec<String> = lanes_of(all).map(lane).collect();
        self.show_table(&shown, |lane| format!("lane {lane:>2}:"));
        Ok(())
    }

    fn show_table(&mut self, cells: &[String], heading: impl Fn(usize) -> String) {
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        let columns = [8, 4, 2].into_iter().find(|columns| columns * (width + 1) <= 90).unwrap_or(1);
        for (row, cells) in cells.chunks(columns).enumerate() {
            self.say(
                cells.iter().fold(heading(row * columns), |line, cell| format!("{line} {cell:>width$}")),
            );
        }
    }

    pub(super) fn examine(&mut self, text: &str) -> Result<()> {
        let (letters, expression) = split_format(text);
        let (count, letters) =
            letters.split_at(letters.find(|c: char| !c.is_ascii_digit()).unwrap_or(letters.len()));
        let count = super::count(count)?;
        if count > UNIT_LIMIT {
            return Err(Error::invalid(format!("at most {UNIT_LIMIT} units can be shown at once")));
        }
        let unit = letters
            .chars()
            .find_map(|unit| "bhwg".find(unit))
            .map(|power| Type::Integer { size: 1 << power, signed: true });
        let letter = letter(&letters.replace(['b', 'h', 'w', 'g'], ""))?;
        let (pointer, mut scope) = (self.session.evaluate(expression)?, self.session.scope());
        let first = scope.element(&pointer, 0)?;
        let Place::Memory(space, address) = first.place else {
            return Err(Error::invalid("it is not in memory"));
        };
        let ty = unit.unwrap_or(if first.ty == Type::Void { Type::INT } else { first.ty });
        let size = scope.names.symbols.size(&ty);
        let at = |index: u64| address.wrapping_add(index.wrapping_mul(size));
        let cells = (0..count)
            .map(|index| scope.show(&Value::at(ty.clone(), space, at(index)), letter))
            .collect::<Result<Vec<_>>>()?;
        self.show_table(&cells, |index| format!("{space} {:#x}:", at(index as u64)));
        Ok(())
    }

    fn list_registers(&mut self, names: &str) -> Result<()> {
        let (program, mut scope) = (self.session.program.clone(), self.session.scope());
        let mark = scope.frame.ok_or_else(|| Error::invalid("the thread has exited"))?.mark;
        let mut values = Vec::new();
        for name in names.split_whitespace() {
            values.push((name, scope.evaluate(&Expression::parse(name)?)?));
        }
        for (named, reg) in
            program.registers(mark).filter(|(named, _)| names.is_empty() && named.local_size.is_none())
        {
            values.push((&named.name, scope.value_of(named, reg)?));
        }
        let line = |(name, value)| {
            Ok(format!("{name:10} {:18} {}", scope.show(&value, Some('x'))?, scope.show(&value, None)?))
        };
        let lines: Vec<String> = values.into_iter().map(line).collect::<Result<_>>()?;
        self.say(lines.join("\n"));
        Ok(())
    }

    fn list_variables(&mut self, parameters: bool) -> Result<()> {
        let mut scope = self.session.scope();
        let own = scope
            .variables()
            .filter(|variable| variable.scope.is_some() && variable.is_parameter == parameters);
        let mut values: Vec<_> =
            own.map(|variable| (variable.name.clone(), scope.variable(variable))).collect();
        if parameters && values.is_empty() {
            values.extend(
                scope
                    .names
                    .arguments
                    .iter()
                    .map(|(number, value)| (format!("$arg{number}"), Ok(value.clone()))),
            );
        }
        let lines: Vec<_> = values
            .into_iter()
            .map(|(name, value)| format!("{name} = {}", scope.show_or_why(value, None)))
            .collect();
        self.say(if lines.is_empty() {
            "There are none here; source variables need code that was built with -G".into()
        } else {
            lines.join("\n")
        });
        Ok(())
    }

    fn history(&mut self, _: &str) -> Result<()> {
        let ((count, bytes), time) = (self.session.replay.snapshots(), self.session.replay.time());
        self.say(format!(
            "{time} warp instructions so far; {count} snapshots take {} of at most {} MiB",
            bytes.div_ceil(1 << 20),
            MEMORY_LIMIT >> 20
        ));
        Ok(())
    }

    /// The statement at a place, or else the focus's.
    fn statement_at(&mut self, place: &str) -> Result<u32> {
        match place {
            "" => Ok(self.session.scope().frame.map_or(0, |frame| frame.mark.statement)),
            _ => Ok(self.session.find(place)?[0]),
        }
    }

    pub(super) fn list(&mut self, place: &str) -> Result<()> {
        let (index, program) = (self.statement_at(place)?, self.session.program.clone());
        let source = program.source(&program.statements()[index as usize]);
        let is_shown = source.is_some_and(|(file, line)| {
            self.show_source(file, line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT))
        });
        if is_shown { Ok(()) } else { self.disassemble(place) }
    }

    pub(super) fn disassemble(&mut self, place: &str) -> Result<()> {
        let (middle, program) = (self.statement_at(place)?, self.session.program.clone());
        let current = self.session.scope().frame.map(|frame| frame.mark.statement);
        let near = (0..).zip(program.statements()).filter(|(index, _)| middle.abs_diff(*index) <= CONTEXT);
        for (index, statement) in
            near.filter(|(_, it)| it.function == program.statements()[middle as usize].function)
        {
            statement.labels.iter().for_each(|label| self.say(format!("{label}:")));
            self.show_instruction(statement, current == Some(index));
        }
        Ok(())
    }

    pub(super) fn show_instruction(&mut self, statement: &Statement, is_next: bool) {
        let number =
            statement.at.offset.map_or(statement.at.line.to_string(), |offset| format!("{offset:#06x}"));
        self.say(format!("{} {number:>6}  {}", if is_next { "=>" } else { "  " }, statement.text));
    }

    /// Says whether the file was found.
    pub(super) fn show_source(&mut self, file: &str, numbers: RangeInclusive<u32>) -> bool {
        let read = || read_source(file).map(|text| text.lines().map(String::from).collect());
        let Some(lines) = self.sources.entry(file.into()).or_insert_with(read) else { return false };
        let shown: Vec<_> = numbers
            .filter_map(|number| {
                Some(format!("{number:>9}  {}", lines.get(number.checked_sub(1)? as usize)?))
            })
            .collect();
        shown.into_iter().for_each(|line| self.say(line));
        true
    }
}
