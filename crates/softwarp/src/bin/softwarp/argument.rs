//! A kernel's arguments: from the words of the command line to bytes and buffers.

use std::io::{self, Write};
use std::path::Path;

use softwarp_device::{Argument, Context, Error, Function, MemoryKind, Result, append_aligned};
use softwarp_ir::{Param, ParamKind};
use softwarp_source::names::{demangled, parameter_types};

use crate::array::Array;
use crate::element::{Element, integer};
use crate::report::file_error;

const NESTING_LIMIT: usize = 32;

const FORMS: &str = "an argument is a scalar such as `42` or `f32:1.5`, a buffer such as `f32x1024` or `a.npy`, \
                     or a struct such as '{i32:4 a.npy}'";

pub struct Buffer {
    /// The one that points to it. Only in a capture can there be none.
    pub argument: Option<usize>,
    /// Its place among the buffers of a struct.
    pub member: Option<usize>,
    pub address: u64,
    pub array: Array,
}

impl Buffer {
    pub fn name(&self) -> String {
        let member = self.member.map(|member| format!(", buffer {member}")).unwrap_or_default();
        self.argument.map_or(format!("memory at {:#x}", self.address), |argument| {
            format!("argument {argument}{member}")
        })
    }
}

struct Arguments<'a> {
    context: &'a Context,
    function: &'a Function,
    values: Vec<Argument>,
    buffers: Vec<Buffer>,
}

/// Gives the bytes of the kernel's parameters, and the buffers that they point to.
pub fn prepare(context: &Context, function: &Function, words: &[&str]) -> Result<(Vec<u8>, Vec<Buffer>)> {
    let types = parameter_types(function.name()).unwrap_or_default();
    let declared = || {
        if !types.is_empty() {
            return format!("it is declared as {}({})", demangled(function.name()), types.join(", "));
        }
        let params = function.entry().params.iter().flatten();
        let all: Vec<_> = params.map(|param| format!("{} {}", declared_type(param), param.name)).collect();
        format!("it is declared as {}({})", function.name(), all.join(", "))
    };
    let unquoted = words.iter().find(|word| word.matches('{').count() > word.matches('}').count());
    function.check_argument_count(words.len()).map_err(|error| match unquoted {
        Some(_) => error.with_help("put quotes around a struct, so that it is one word"),
        None => error.with_help(declared()),
    })?;
    let mut arguments = Arguments { context, function, values: Vec::new(), buffers: Vec::new() };
    for (index, word) in words.iter().enumerate() {
        let param = function.entry().params.as_ref().map(|params| &params[index]);
        let value = arguments.argument(word.trim(), param);
        arguments.values.push(value.map_err(|error| error.after(format!("argument {index}: ")))?);
    }
    if types.len() == words.len() {
        arguments.buffers.iter().for_each(|buffer| note_mismatch(buffer, &types));
    }
    Ok((function.pack(&arguments.values).map_err(|error| error.with_help(declared()))?, arguments.buffers))
}

/// NumPy makes doubles and 64-bit integers unless it is told otherwise, and a kernel would read them as nonsense.
fn note_mismatch(buffer: &Buffer, types: &[String]) {
    let Some(declared) = buffer.argument.filter(|_| buffer.member.is_none()).map(|index| &types[index])
    else {
        return;
    };
    let suitable: &[&str] = match declared.replace(" const", "").replace("unsigned ", "").as_str() {
        "float*" => &["f32"],
        "double*" => &["f64"],
        "int*" => &["i32", "u32"],
        "long*" | "long long*" => &["i64", "u64"],
        _ => return,
    };
    let given = buffer.array.element;
    if given != Element::BYTE && !suitable.contains(&given.name) {
        let (name, given) = (buffer.name(), given.name);
        drop(writeln!(
            io::stderr(),
            "note: {name} holds {given}, but the kernel takes `{declared}`; it gets the bytes unconverted"
        ));
    }
}

/// As an argument would be written, where it can be.
pub fn declared_type(param: &Param) -> String {
    let letter = match param.kind {
        ParamKind::Unsigned => 'u',
        ParamKind::Signed => 'i',
        ParamKind::Float => 'f',
        ParamKind::Bits => 'b',
        ParamKind::Bytes => return format!("b8[{}]", param.size),
    };
    format!("{letter}{}", 8 * param.size)
}

fn scalar(element: Element, text: &str) -> Result<Argument> {
    let bits = element.parse(text).map_err(Error::invalid)?;
    Ok(Argument::Value { bytes: bits.to_le_bytes()[..element.size].to_vec(), align: element.size })
}

fn element(name: &str) -> Result<Element> {
    let known = Element::ALL.map(|element| element.name).join(", ");
    Element::named(name).ok_or_else(|| Error::invalid(format!("`{name}` is no type; the types are {known}")))
}

/// A number with no type of its own. One for untyped bits is a float only if it is written as one.
fn bare_number(word: &str, param: Option<&Param>) -> Result<Argument> {
    let letter = |kind| match kind {
        ParamKind::Unsigned => Some('u'),
        ParamKind::Signed => Some('i'),
        ParamKind::Bits if integer(word).is_some() => Some('u'),
        ParamKind::Float | ParamKind::Bits => Some('f'),
        ParamKind::Bytes => None,
    };
    let example = format!("{}:{word}", if integer(word).is_some() { "i32" } else { "f32" });
    let Some(param) = param else {
        let message = format!("`{word}` needs a type, as in `{example}`");
        return Err(Error::invalid(message).with_help("a listing and a struct do not declare their types"));
    };
    let element = letter(param.kind).and_then(|letter| Element::sized(letter, param.size as usize));
    let element = element.ok_or_else(|| {
        let wanted = format!("parameter `{}` is a struct of {} bytes", param.name, param.size);
        Error::invalid(format!("{wanted}; give its fields with their types, as in '{{{example}}}'"))
    })?;
    scalar(element, word)
}

impl Arguments<'_> {
    fn argument(&mut self, word: &str, param: Option<&Param>) -> Result<Argument> {
        if !word.starts_with('{') {
            return self.simple(word, param, false);
        }
        let spaced = word.replace('{', " { ").replace('}', " } ");
        let mut tokens = spaced.split_whitespace().skip(1);
        let value = self.fields(&mut tokens, 1)?;
        tokens
            .next()
            .map_or(Ok(value), |extra| Err(Error::invalid(format!("`{extra}` follows the struct's end"))))
    }

    /// What follows a `{`.
    fn fields<'a>(&mut self, tokens: &mut impl Iterator<Item = &'a str>, depth: usize) -> Result<Argument> {
        let (mut whole, mut widest) = (Vec::new(), 1);
        loop {
            let field = match tokens.next().ok_or_else(|| Error::invalid("the struct has no closing `}`"))? {
                "}" => break,
                "{" if depth == NESTING_LIMIT => {
                    return Err(Error::invalid(format!("structs nest more than {NESTING_LIMIT} deep")));
                }
                "{" => self.fields(tokens, depth + 1)?,
                "," => continue,
                word => self.simple(word.trim_end_matches(','), None, true)?,
            };
            let (bytes, align) = match field {
                Argument::Value { bytes, align } => (bytes, align),
                Argument::Pointer(address) => {
                    let size = self.function.pointer_size()?;
                    (address.to_le_bytes()[..size].to_vec(), size)
                }
            };
            append_aligned(&mut whole, &bytes, align);
            widest = widest.max(align);
        }
        append_aligned(&mut whole, &[], widest);
        Ok(Argument::Value { bytes: whole, align: widest })
    }

    fn simple(&mut self, word: &str, param: Option<&Param>, in_struct: bool) -> Result<Argument> {
        let path = Path::new(word);
        let (head, fill) = word.split_once('=').map_or((word, None), |(head, fill)| (head, Some(fill)));
        let sized = head.split_once('x').filter(|(name, _)| name.starts_with(char::is_alphabetic));
        let (address, array) =
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
                let array = Array::read(path).map_err(|error| file_error("read", path, error))?;
                (self.allocate(array.bytes.len() as u64)?, array)
            } else if let Some((name, text)) = word.split_once(':') {
                let element = element(name)?;
                check_kind(element, param)?;
                return scalar(element, text.trim());
            } else if integer(word).is_some() || word.parse::<f64>().is_ok() {
                return bare_number(word, param);
            } else if let Some((name, count)) = sized.filter(|(_, count)| count.starts_with(char::is_numeric))
            {
                self.generate(element(name)?, count, fill)?
            } else {
                return Err(Error::invalid(format!("cannot tell what `{word}` is")).with_help(FORMS));
            };
        self.context.write(self.context.default_stream(), address, &array.bytes)?;
        let argument = Some(self.values.len());
        let member =
            in_struct.then(|| self.buffers.iter().rev().take_while(|b| b.argument == argument).count());
        self.buffers.push(Buffer { argument, member, address, array });
        Ok(Argument::Pointer(address))
    }

    fn allocate(&self, size: u64) -> Result<u64> {
        self.context.allocate(size.max(1), MemoryKind::Device)
    }

    fn generate(&self, element: Element, count: &str, fill: Option<&str>) -> Result<(u64, Array)> {
        let count: u64 =
            count.parse().map_err(|_| Error::invalid(format!("`{count}` is not a number of elements")))?;
        // The device refuses an absurd size before the host is asked for it.
        let address = self.allocate(count.saturating_mul(element.size as u64))?;
        let mut bytes = vec![0; count as usize * element.size];
        let mut fill_with = |value: &mut dyn FnMut(usize) -> u64| {
            for (index, slot) in bytes.chunks_exact_mut(element.size).enumerate() {
                slot.copy_from_slice(&value(index).to_le_bytes()[..element.size]);
            }
        };
        match fill {
            None => {}
            Some("iota") => fill_with(&mut |index| element.count(index as u64)),
            Some("random") => {
                let mut generator = fastrand::Rng::with_seed(self.buffers.len() as u64);
                fill_with(&mut |_| element.random(&mut generator));
            }
            Some(list) => {
                let values: Result<Vec<_>, _> =
                    list.split(',').map(|text| element.parse(text.trim())).collect();
                let help = "a buffer is filled with `iota`, `random`, or numbers with commas between them";
                let values = values.map_err(|problem| Error::invalid(problem).with_help(help))?;
                if values.len() as u64 > count.max(1) {
                    return Err(Error::invalid(format!(
                        "{} values are too many for {count} elements",
                        values.len()
                    )));
                }
                fill_with(&mut |index| values[index % values.len()]);
            }
        }
        Ok((address, Array::new(element, bytes)))
    }
}

/// An integer's bits would be a wildly different float, and the other way round.
fn check_kind(element: Element, param: Option<&Param>) -> Result<()> {
    let clashes = |param: &&Param| match param.kind {
        ParamKind::Float => !element.is_float(),
        // Compilers declare half-precision parameters as integers.
        ParamKind::Signed | ParamKind::Unsigned => element.is_float() && element.size > 2,
        ParamKind::Bits | ParamKind::Bytes => false,
    };
    param.filter(clashes).map_or(Ok(()), |param| {
        let declared = declared_type(param);
        Err(Error::invalid(format!("it is {}, but parameter `{}` is {declared}", element.name, param.name)))
    })
}
