//! Finds the PTX or SASS in a file as people save it: a clean file, a web page, a post or a message.
//!
//! Only what lies *around* the code is blanked: text before and after it, and a prefix that its lines share.
//! Whatever lies between the first and the last line of code stays, so that the parser refuses it if it is
//! not code. Lines keep their numbers. Internal to Softwarp.

mod characters;
mod gutter;
pub mod names;
mod ptx;
mod sass;

use std::borrow::Cow;
use std::ops::Range;

pub use characters::plain_text;

/// The largest text that is read, in bytes.
pub const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Ptx,
    Sass,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code<'a> {
    pub language: Language,
    /// The code, each line at the number that it has in the file. A clean file is borrowed unchanged.
    pub text: Cow<'a, str>,
}

/// Why a file holds no GPU code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is empty; expected PTX or a SASS listing")]
    Empty,
    #[error("the file is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the file is binary data, not PTX, a SASS listing, a cubin or a fatbin")]
    Binary,
    #[error(
        "this is CUDA C++, not PTX or SASS; compile it first, with `nvcc -ptx` or `clang --cuda-device-only -S`"
    )]
    CudaSource,
    #[error(
        "line {line}: this is PTX without its header; begin it with lines such as \
         `.version 8.0`, `.target sm_80` and `.address_size 64`"
    )]
    MissingHeader { line: usize },
    #[error("this is HTML markup; save the page as plain text, or paste the code into a text file")]
    Markup,
    #[error(
        "found no GPU code: PTX begins with `.version`, and a SASS listing comes from `cuobjdump -sass` or `nvdisasm`"
    )]
    NotCode,
}

/// Finds the code in `bytes`. Where a file holds both languages the PTX is taken, since it says more.
pub fn find_code(bytes: &[u8]) -> Result<Code<'_>, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let text = characters::plain_text(bytes);
    if is_markup(&text) {
        return Err(Error::Markup);
    }
    if let Some(start) = ptx::find_start(&text) {
        return Ok(Code { language: Language::Ptx, text: ptx::extract(text, &start) });
    }
    if let Some(start) = sass::find_start(&text) {
        return Ok(Code { language: Language::Sass, text: sass::extract(text, &start) });
    }
    Err(explain(&text))
}

/// Where code was first recognised, and what stands in front of each of its lines.
struct Start {
    offset: usize,
    gutter: gutter::Gutter,
}

fn is_markup(text: &str) -> bool {
    let text = text.trim_start().as_bytes();
    ["<!doctype html", "<html"]
        .iter()
        .any(|tag| text.get(..tag.len()).is_some_and(|head| head.eq_ignore_ascii_case(tag.as_bytes())))
}

fn explain(text: &str) -> Error {
    if text.trim().is_empty() {
        Error::Empty
    } else if text.chars().any(|c| c.is_ascii_control() && !c.is_whitespace() && c != '\x1b') {
        Error::Binary
    } else if let Some(index) = text.lines().position(ptx::defines_function) {
        Error::MissingHeader { line: index + 1 }
    } else if ["__global__", "__device__", "<<<"].iter().any(|word| text.contains(word)) {
        Error::CudaSource
    } else {
        Error::NotCode
    }
}

/// Drops what lies outside `code`, keeping the line and column of what lies inside.
fn keep_only(text: Cow<'_, str>, code: Range<usize>) -> Cow<'_, str> {
    let (before, after) = (&text[..code.start], &text[code.end..]);
    if before.trim().is_empty() && after.trim().is_empty() {
        return text;
    }
    let column = before.rsplit('\n').next().map_or(0, |line| line.chars().count());
    let mut kept = "\n".repeat(before.matches('\n').count());
    kept.extend(std::iter::repeat_n(' ', column));
    kept.push_str(&text[code]);
    Cow::Owned(kept)
}

/// Each line with its offset, without its line feed.
fn lines_with_offsets(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split('\n').scan(0, |next, line| {
        let offset = *next;
        *next += line.len() + 1;
        Some((offset, line))
    })
}

/// The text of a source file that line information names, if it is there to be quoted.
pub fn read_source(path: &str) -> Option<String> {
    const MAX_SOURCE_BYTES: u64 = 64 << 20;
    std::fs::metadata(path).ok().filter(|facts| facts.is_file() && facts.len() <= MAX_SOURCE_BYTES)?;
    let bytes = std::fs::read(path).ok().filter(|bytes| !bytes.starts_with(b"\x7fELF"))?;
    Some(plain_text(&bytes).into_owned())
}
