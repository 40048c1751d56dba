//! Results and errors, as text for people and as JSON.

use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde_json::{Value, json};
use softwarp_device::{Blame, Console, Error, ErrorKind, Result};

use crate::argument::Buffer;
use crate::source::Source;
use crate::terminal::{Terminal, output};

const JSON_VERSION: u32 = 1;

/// A buffer of more elements shows only its first and last few.
const SHOWN_IN_FULL: usize = 32;
const SHOWN_FIRST: usize = 8;
const SHOWN_LAST: usize = 4;

pub fn file_error(verb: &str, path: &Path, error: io::Error) -> Error {
    Error::invalid(format!("cannot {verb} {}: {error}", path.display()))
}

/// There are `findings` if a checker was on.
pub fn success(
    kernel: &str,
    changed: &[&Buffer],
    findings: Option<&[Value]>,
    terminal: &Terminal,
) -> Result<()> {
    let printed = terminal.printed();
    if terminal.json {
        return output(|out| write_json(out, kernel, changed, findings, &printed));
    }
    if changed.is_empty() && printed.is_empty() {
        terminal.notice("the kernel changed no buffer");
    }
    output(|out| {
        if !changed.is_empty() && !printed.is_empty() && !printed.ends_with('\n') {
            writeln!(out)?;
        }
        changed.iter().try_for_each(|buffer| writeln!(out, "{}", abridged(buffer)))
    })
}

fn abridged(buffer @ Buffer { array, .. }: &Buffer) -> String {
    let (element, len) = (array.element, array.values().len());
    let show = |range: Range<usize>| {
        let bytes = &array.bytes[range.start * element.size..range.end * element.size];
        element.split(bytes).map(|bits| element.show(bits)).collect::<Vec<_>>().join(" ")
    };
    let values = match len {
        ..=SHOWN_IN_FULL => show(0..len),
        _ => format!("{} ... {}", show(0..SHOWN_FIRST), show(len - SHOWN_LAST..len)),
    };
    let shape: String = array.shape().iter().map(|size| format!("x{size}")).collect();
    format!("{} ({}{shape}): {values}", buffer.name(), element.name)
}

/// Values are streamed, since a tree of them would take many times a buffer's memory.
fn write_json(
    out: &mut dyn Write,
    kernel: &str,
    changed: &[&Buffer],
    findings: Option<&[Value]>,
    printed: &str,
) -> io::Result<()> {
    let (kernel, printed) = (json!(kernel), json!(printed));
    write!(out, r#"{{"version":{JSON_VERSION},"kernel":{kernel},"output":{printed},"buffers":["#)?;
    let comma = |index| if index == 0 { "" } else { "," };
    for (index, Buffer { argument, member, array, address }) in changed.iter().enumerate() {
        let (member, name, shape) = (json!(member), array.element.name, json!(array.shape()));
        let comma_before = comma(index);
        let argument =
            argument.map_or(format!(r#"null,"address":{address}"#), |argument| argument.to_string());
        write!(
            out,
            r#"{comma_before}{{"argument":{argument},"member":{member},"type":"{name}","shape":{shape},"#
        )?;
        write!(out, r#""values":["#)?;
        for (index, bits) in array.values().enumerate() {
            let text = array.element.show(bits);
            let quote = if text.ends_with(char::is_alphabetic) { "\"" } else { "" };
            write!(out, "{}{quote}{text}{quote}", comma(index))?;
        }
        write!(out, "]}}")?;
    }
    let findings = findings.map(|findings| format!(r#","findings":{}"#, json!(findings)));
    writeln!(out, "]{}}}", findings.unwrap_or_default())
}

pub fn failure(error: &Error, source: Option<&Source>, terminal: &Terminal) {
    let about_code = matches!(error.kind, ErrorKind::InvalidImage | ErrorKind::InvalidCode);
    let source = source.filter(|_| about_code || error.line.is_some() || error.kernel.is_some());
    // With both streams broken, the exit status is all that is left to say.
    drop(output(|out| match terminal.json {
        true => writeln!(out, "{}", error_json(error, source, &terminal.printed())),
        false => Ok(()),
    }));
    complain(error, source);
}

pub fn complain(error: &Error, source: Option<&Source>) {
    let coloured =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let renderer = if coloured { Renderer::styled() } else { Renderer::plain() };
    drop(writeln!(io::stderr(), "{}", renderer.render(&[diagnostic(error, source)])));
}

fn kind_name(error: &Error) -> &'static str {
    match error.blame() {
        Blame::Kernel => "fault",
        Blame::Input => "input",
        Blame::Unsupported => "unsupported",
        Blame::Bug => "bug",
    }
}

fn error_json(error: &Error, source: Option<&Source>, printed: &str) -> Value {
    let site = error.site.as_ref();
    json!({
        "version": JSON_VERSION,
        "output": printed,
        "error": {
            "kind": kind_name(error),
            "message": error.message,
            "file": source.map(|source| &source.name),
            "line": error.line,
            "kernel": error.kernel,
            "block": site.map(|site| site.block),
            "thread": site.map(|site| site.thread),
            "address": site.and_then(|site| site.address),
        },
    })
}

fn diagnostic<'a>(error: &'a Error, source: Option<&'a Source>) -> Group<'a> {
    let title = Level::ERROR.primary_title(&error.message);
    let mut group =
        Group::with_title(if error.blame() == Blame::Input { title } else { title.id(kind_name(error)) });
    if let Some(source) = source {
        group = match error.line.and_then(|number| Some((number, source.line(number)?))) {
            Some((number, line)) => {
                let mark = AnnotationKind::Primary.span(span(&line, error.word.as_deref()));
                group.element(
                    Snippet::source(line).path(&source.name).line_start(number as usize).annotation(mark),
                )
            }
            None => group.element(Origin::path(&source.name)),
        };
    }
    let notes =
        error.place().map(|place| format!("in {place}")).into_iter().chain(error.verdict().map(String::from));
    group
        .elements(notes.map(|note| Level::NOTE.message(note)))
        .elements(error.help.as_ref().map(|help| Level::HELP.message(help)))
}

/// Where `word` stands in `line` as a word of its own, or else all of the line's text.
fn span(line: &str, word: Option<&str>) -> Range<usize> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let places = word.filter(|word| !word.is_empty()).into_iter().flat_map(|word| line.match_indices(word));
    let spans = places.map(|(start, word)| start..start + word.len());
    let best = spans
        .min_by_key(|span| line[..span.start].ends_with(is_part) || line[span.end..].starts_with(is_part));
    best.unwrap_or(line.len() - line.trim_start().len()..line.len())
}
