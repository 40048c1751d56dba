//! Reads the listings of `cuobjdump -sass` and `nvdisasm`, with or without addresses and encodings.

use rustc_hash::FxHashMap;
use softwarp_cubin::{Cubin, Function, Kernel, Label};
use softwarp_ir::{Diagnostic, DiagnosticKind};

use super::declarations::Declarations;
use super::schedule::Prefix;
use super::{architecture, parse};
use crate::code::Statement;
use crate::encoding::{self, ARCHITECTURES, Undecodable, WORD_BYTES};
use crate::instruction::{Instruction, Part, Value};

/// The name of a kernel whose listing gives it none.
const UNNAMED: &str = "kernel";
/// Kepler has a scheduling word, which is no instruction, at the start of every so many bytes.
const KEPLER_BUNDLE: u32 = 64;
const MAX_LINE: usize = 1 << 20;

/// What `cuobjdump` says about each image of a fatbin, as `key = value`.
const BANNER_KEYS: [&str; 8] = [
    "arch",
    "code version",
    "host",
    "compile_size",
    "producer",
    "identifier",
    "ptxasOptions",
    "has debug info",
];
/// Directives of `nvdisasm` that say nothing about how code runs.
const PASSIVE_DIRECTIVES: [&str; 10] = [
    ".elftype",
    ".align",
    ".global",
    ".weak",
    ".local",
    ".size",
    ".sectionflags",
    ".sectioninfo",
    ".sectionentsize",
    ".hidden",
];

/// The code for one architecture.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Everything but the code, whose bytes are empty.
    pub cubin: Cubin,
    /// The instructions of each of the cubin's functions.
    pub code: Vec<Vec<Statement>>,
}

/// One listing for each architecture that the text has code for. `default_sm` is taken where nothing tells.
pub fn read(text: &str, default_sm: u32) -> Result<Vec<Listing>, Diagnostic> {
    let mut reader = Reader::default();
    for (line, number) in text.lines().zip(1..) {
        reader.line = number;
        reader.read_line(line).map_err(|message| invalid(message, number))?;
    }
    if reader.comment_from != 0 {
        return Err(invalid("this comment is never closed".into(), reader.comment_from));
    }
    let unheaded = reader.sections.iter().filter(|section| section.sm.is_none());
    let inferred = unheaded.filter_map(|section| architecture::infer(&section.statements)).next();
    let mut listings: Vec<Listing> = Vec::new();
    for mut section in reader.sections.into_iter().filter(|section| !section.statements.is_empty()) {
        let sm = section.sm.or(inferred).unwrap_or(default_sm);
        section.place(sm)?;
        section.resolve_labels()?;
        section.take_hidden_bits(sm);
        let index = listings.iter().position(|listing| listing.cubin.sm == sm).unwrap_or_else(|| {
            let declared = reader.declarations.remove(&section.sm).unwrap_or_default().cubin;
            listings.push(Listing { cubin: Cubin { sm, ..declared }, code: Vec::new() });
            listings.len() - 1
        });
        listings[index].cubin.functions.push(section.function);
        listings[index].code.push(section.statements);
    }
    if listings.is_empty() {
        return Err(invalid("the listing holds no instruction".into(), 0));
    }
    Ok(listings)
}

fn invalid(message: String, line: u32) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::InvalidCode, message).on_line(line)
}

/// A function while it is being read.
#[derive(Default)]
struct Section {
    sm: Option<u32>,
    function: Function,
    statements: Vec<Statement>,
    /// Whether each statement's offset was in the text.
    shows_offset: Vec<bool>,
    /// The halves of encodings that follow each statement.
    halves: Vec<Vec<u64>>,
    /// The statement that each label precedes.
    labels: FxHashMap<String, usize>,
    subroutines: Vec<String>,
}

#[derive(Default)]
struct Reader {
    sections: Vec<Section>,
    /// How many of them came before the last heading that named an architecture.
    earlier_sections: usize,
    declarations: FxHashMap<Option<u32>, Declarations>,
    sm: Option<u32>,
    /// In a section of `nvdisasm` that holds no code.
    in_data: bool,
    line: u32,
    /// The line where an open block comment began, or 0.
    comment_from: u32,
}

impl Reader {
    fn read_line(&mut self, line: &str) -> Result<(), String> {
        if line.len() > MAX_LINE {
            return Err(format!("a line may have at most {MAX_LINE} bytes"));
        }
        let (code, comments) = self.strip_comments(line);
        let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let offset =
            comments.first().filter(|first| is_hex(first)).map(|first| u32::from_str_radix(first, 16));
        let mut offset = offset.transpose().map_err(|_| "this address is too large")?;
        let mut rest = code.trim();
        if !self.heading(rest)? {
            while !rest.is_empty() {
                rest = self.item(rest, &mut offset)?.trim_start();
            }
        }
        let halves = comments.iter().filter_map(|comment| comment.strip_prefix("0x"));
        let halves = halves
            .filter(|digits| digits.len() == 16)
            .filter_map(|digits| u64::from_str_radix(digits, 16).ok());
        if let Some(words) = self.sections.last_mut().and_then(|section| section.halves.last_mut()) {
            words.extend(halves);
        }
        Ok(())
    }

    /// The line without its comments, and the text of its block comments. `(*"..."*)` is a comment too.
    fn strip_comments<'a>(&mut self, mut line: &'a str) -> (String, Vec<&'a str>) {
        let (mut code, mut comments) = (String::new(), Vec::new());
        if self.comment_from != 0 {
            let Some((_, rest)) = line.split_once("*/") else { return (code, comments) };
            (line, self.comment_from) = (rest, 0);
        }
        while let Some(at) = line.find(['/', '(']) {
            code.push_str(&line[..at]);
            let close = match line.get(at..at + 2) {
                Some("//") => return (code, comments),
                Some("/*") => "*/",
                Some("(*") => "*)",
                _ => {
                    code.push_str(&line[at..=at]);
                    line = &line[at + 1..];
                    continue;
                }
            };
            let Some((comment, rest)) = line[at + 2..].split_once(close) else {
                self.comment_from = self.line;
                return (code, comments);
            };
            comments.push(comment.trim());
            code.push(' ');
            line = rest;
        }
        code.push_str(line);
        (code, comments)
    }

    /// Reads a line that `cuobjdump` puts around the code, if it is one.
    fn heading(&mut self, line: &str) -> Result<bool, String> {
        if let Some(target) = line.strip_prefix("code for") {
            self.set_architecture(target.trim())?;
            if self.declarations.contains_key(&self.sm) {
                return Err("lossless text can hold only one cubin for each architecture".into());
            }
            self.earlier_sections = self.sections.len();
        } else if let Some(name) =
            line.strip_prefix("Function").and_then(|rest| rest.trim_start().strip_prefix(':'))
        {
            self.start_function(name.trim())?;
        } else {
            let key = line.split('=').next().unwrap_or_default().trim();
            let is_rule = ['.', '='].iter().any(|&c| line.len() > 3 && line.chars().all(|own| own == c));
            let is_title =
                (line.starts_with("Fatbin ") || line.starts_with("member ")) && line.ends_with(':');
            return Ok(is_rule || is_title || line == "compressed" || BANNER_KEYS.contains(&key));
        }
        Ok(true)
    }

    fn set_architecture(&mut self, target: &str) -> Result<(), String> {
        let digits = target.strip_prefix("sm_").map(|rest| rest.trim_end_matches(['a', 'f']));
        let sm = digits.and_then(|digits| digits.parse().ok());
        self.sm = Some(sm.ok_or_else(|| format!("`{target}` is not an architecture such as sm_86"))?);
        Ok(())
    }

    fn start_function(&mut self, name: &str) -> Result<(), String> {
        if name.is_empty() {
            return Err("expected the function's name".into());
        }
        let function = Function { name: name.into(), kernel: Some(Kernel::default()), ..Function::default() };
        self.sections.push(Section { function, ..Section::default() });
        self.in_data = false;
        Ok(())
    }

    /// The function being read. Code with no heading takes its name from its first label.
    fn section(&mut self, label: Option<&str>) -> Result<&mut Section, String> {
        if self.sections.is_empty() {
            self.start_function(label.filter(|label| !label.starts_with('.')).unwrap_or(UNNAMED))?;
        }
        Ok(self.sections.last_mut().expect("a function was just started"))
    }

    /// Reads a label, a directive or an instruction, and returns what is left of the line.
    fn item<'a>(&mut self, text: &'a str, offset: &mut Option<u32>) -> Result<&'a str, String> {
        let (word, rest) = text.split_at(text.find(|c| !parse::is_symbol_char(c)).unwrap_or(text.len()));
        if let Some(rest) = rest.strip_prefix(':').filter(|_| !word.is_empty()) {
            if !self.in_data {
                let section = self.section(Some(word))?;
                if section.labels.insert(word.into(), section.statements.len()).is_some() {
                    return Err(format!("the label `{word}` is defined twice"));
                }
            }
            return Ok(rest);
        }
        if word == ".instruction" {
            let word =
                rest.trim().strip_prefix("0x").and_then(|digits| u128::from_str_radix(digits, 16).ok());
            let word = word.ok_or("expected an instruction's 128 bits in hexadecimal")?;
            self.add(Err(Undecodable { word, name: String::new() }), offset.take(), Some(word), None)?;
            return Ok("");
        }
        if word.starts_with('.') {
            self.directive(word, rest.trim())?;
            return Ok("");
        }
        // Maxwell puts braces around instructions that issue together, and no semicolon after the first.
        if let Some(rest) = text.strip_prefix(['{', '}']) {
            self.sm = self.sm.or(Some(50));
            return Ok(rest);
        }
        let (prefix, text) = match text.strip_prefix('[').and_then(|text| text.split_once(']')) {
            Some((prefix, rest)) => (
                Some(Prefix::parse(prefix).ok_or("expected a schedule such as [B0-----:R-:W1:Y:S04]")?),
                rest,
            ),
            None => (None, text),
        };
        let unterminated =
            || self.sm.is_some_and(|sm| (50..70).contains(&sm)).then_some((text.trim_end_matches('}'), ""));
        let Some((text, rest)) = text.split_once(';').or_else(unterminated) else {
            return Err(match parse::instruction(text) {
                Ok(_) => "expected `;` after the instruction".into(),
                Err(_) => "this is neither an instruction nor a label nor a directive".into(),
            });
        };
        self.add(Ok(parse::instruction(text)?), offset.take(), None, prefix)?;
        Ok(rest)
    }

    fn add(
        &mut self,
        instruction: Result<Instruction, Undecodable>,
        offset: Option<u32>,
        word: Option<u128>,
        prefix: Option<Prefix>,
    ) -> Result<(), String> {
        if self.in_data {
            return Err("an instruction stands outside any function".into());
        }
        let (line, sm) = (self.line, self.sm);
        let section = self.section(None)?;
        section.sm = sm;
        section.shows_offset.push(offset.is_some());
        section.statements.push(Statement {
            offset: offset.unwrap_or(0),
            line,
            instruction,
            word,
            prefix,
            labels: Vec::new(),
        });
        section.halves.push(Vec::new());
        Ok(())
    }

    fn directive(&mut self, name: &str, arguments: &str) -> Result<(), String> {
        let first = arguments.split(',').next().unwrap_or_default().trim();
        match name {
            ".target" => self.set_architecture(first)?,
            ".headerflags" => {
                let flags = arguments.split(|c| !parse::is_symbol_char(c));
                let sm = flags.filter_map(|flag| flag.strip_prefix("EF_CUDA_SM")?.parse().ok()).next();
                self.sm = sm.or(self.sm);
            }
            ".section" => match first.strip_prefix(".text.") {
                Some(function) => self.start_function(function)?,
                None => self.in_data = true,
            },
            _ if self.in_data || PASSIVE_DIRECTIVES.contains(&name) => {}
            ".type" | ".other" => {
                let Some(section) = self.sections.last_mut() else { return Ok(()) };
                if first != section.function.name {
                    section.subroutines.push(first.into());
                } else {
                    // `.other` follows `.type`, and only a kernel is sure to have one.
                    section.function.kernel = arguments.contains("STO_CUDA_ENTRY").then(Kernel::default);
                }
            }
            ".kernel" | ".function" => {
                self.start_function(arguments)?;
                let declared = Kernel { parameters: Some(Vec::new()), ..Kernel::default() };
                self.section(None)?.function.kernel = (name == ".kernel").then_some(declared);
            }
            _ => {
                let function =
                    self.sections[self.earlier_sections..].last_mut().map(|section| &mut section.function);
                self.declarations.entry(self.sm).or_default().read(name, arguments, function)?;
            }
        }
        Ok(())
    }
}

impl Section {
    /// Gives an offset to each instruction that shows none, and checks that the others follow each other.
    fn place(&mut self, sm: u32) -> Result<(), Diagnostic> {
        let is_wide = sm >= *ARCHITECTURES.start();
        let (size, bundle) =
            if is_wide { (WORD_BYTES, u32::MAX) } else { (8, if sm < 50 { KEPLER_BUNDLE } else { 32 }) };
        let mut next = None;
        for (statement, &shown) in self.statements.iter_mut().zip(&self.shows_offset) {
            let expected = next.unwrap_or(if shown { statement.offset } else { 0 });
            let skips_schedule = !is_wide && expected % bundle == 0 && statement.offset == expected + size;
            if !shown {
                statement.offset = expected;
            } else if statement.offset != expected && !skips_schedule {
                let message =
                    format!("expected the instruction at {expected:#06x}, not {:#06x}", statement.offset);
                let help = "part of the listing is missing, or lines were added; replace an instruction by NOP \
                            to drop it, or remove all addresses and jump to labels";
                return Err(invalid(message, statement.line).with_help(help));
            }
            let end = statement.offset.checked_add(2 * size).filter(|_| statement.offset % size == 0);
            end.ok_or_else(|| invalid("no instruction can stand at this address".into(), statement.line))?;
            next = Some(statement.offset + size);
        }
        Ok(())
    }

    /// Turns labels into offsets. Other functions and variables stay as symbols.
    fn resolve_labels(&mut self) -> Result<(), Diagnostic> {
        let offsets: Vec<u32> = self.statements.iter().map(|statement| statement.offset).collect();
        let end = offsets.last().map_or(0, |last| last + WORD_BYTES);
        for (label, &index) in &self.labels {
            if let Some(statement) = self.statements.get_mut(index) {
                statement.labels.push(label.clone());
            }
        }
        let offset_of = |name: &str| match self.labels.get(name) {
            _ if name == self.function.name => Some(0),
            index => Some(offsets.get(*index?).copied().unwrap_or(end)),
        };
        for statement in &mut self.statements {
            let Ok(instruction) = &mut statement.instruction else { continue };
            let is_absolute = instruction.has("ABS");
            for operand in &mut instruction.operands {
                let Value::Symbol { part, name, addend } = &mut operand.value else { continue };
                match offset_of(name) {
                    Some(offset) if *part == Part::Whole && !is_absolute => {
                        operand.value = Value::Integer(i128::from(offset) + i128::from(*addend));
                    }
                    Some(offset) => {
                        (*name, *addend) = (self.function.name.clone(), addend.wrapping_add(offset.into()));
                    }
                    None if name.starts_with(".L") => {
                        let message = format!("the label `{name}` is not defined");
                        return Err(invalid(message, statement.line).pointing_at(name.as_str()));
                    }
                    None => {}
                }
            }
        }
        self.subroutines.dedup();
        let label = |name: &String| Some(Label { name: name.clone(), offset: offset_of(name)? });
        let subroutines: Vec<Label> = self.subroutines.iter().filter_map(label).collect();
        self.function.subroutines.extend(subroutines);
        Ok(())
    }

    /// Where an encoding agrees with its text, it also tells what the text does not, such as a NaN's payload.
    /// Where it does not, the text was edited, and counts.
    fn take_hidden_bits(&mut self, sm: u32) {
        for (statement, halves) in self.statements.iter_mut().zip(&self.halves) {
            if let (Err(_), Some(word)) = (&statement.instruction, statement.word) {
                statement.instruction = encoding::decode(word, statement.offset, sm);
                // `.instruction` states its schedule, as a prefix does.
                let known = statement.instruction.as_ref().ok();
                let encoded = known.and_then(|known| encoding::encode(known, statement.offset, sm).ok());
                statement.prefix = encoded.map(|encoded| Prefix::between(encoded, word));
            }
            let (&[low, high], Ok(written)) = (&halves[..], &statement.instruction) else { continue };
            let word = u128::from(high) << 64 | u128::from(low);
            let decoded = encoding::decode(word, statement.offset, sm);
            if decoded
                .as_ref()
                .is_ok_and(|decoded| decoded == written || decoded.to_string() == written.to_string())
            {
                (statement.instruction, statement.word) = (decoded, Some(word));
            }
        }
    }
}
