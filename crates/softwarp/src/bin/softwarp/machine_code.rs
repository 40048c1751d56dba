//! `softwarp disasm` and `softwarp asm`.

use std::path::PathBuf;

use clap::ArgMatches;
use softwarp_device::{Error, ErrorKind, Result, fatbins};
use softwarp_sass::cubin::{self, Content, Member};
use softwarp_sass::{Options, Syntax};
use softwarp_source::Language;

use crate::command;
use crate::report::file_error;
use crate::source::Source;
use crate::terminal::output;

pub fn disassemble(words: &ArgMatches, source: &Source) -> Result<()> {
    if !cubin::is_binary(&source.bytes) {
        return Err(Error::new(ErrorKind::InvalidImage, "this is not a cubin, a fatbin or a host binary"));
    }
    let syntax = if words.get_flag("lossless") { Syntax::Lossless } else { Syntax::Listing };
    let (mut first_problem, mut problems) = (None, 0);
    let mut print = |heading: String, cubin: &[u8]| match softwarp_sass::disassemble(cubin, syntax)
        .map_err(Error::from)
    {
        Ok(disassembly) => {
            problems += disassembly.problems.len();
            first_problem = first_problem.take().or(disassembly.problems.into_iter().next().map(Error::from));
            output(|out| write!(out, "{heading}{}", disassembly.text))
        }
        Err(error) if error.kind == ErrorKind::Unsupported => {
            problems += 1;
            first_problem.get_or_insert(error);
            Ok(())
        }
        Err(error) => Err(error),
    };
    match fatbins(&source.bytes)? {
        None => print(String::new(), &source.bytes)?,
        Some(fatbins) => {
            let members = fatbins.iter().flat_map(|fatbin| &fatbin.members);
            let cubins: Vec<&Member> = members.filter(|member| member.content == Content::Cubin).collect();
            if cubins.is_empty() {
                return Err(Error::new(ErrorKind::InvalidImage, "the file holds no machine code"));
            }
            for member in cubins {
                print(
                    format!("\nFatbin elf code:\n================\narch = {}\n", member.target()),
                    &member.bytes()?,
                )?;
            }
        }
    }
    match (first_problem, problems) {
        (None, _) => Ok(()),
        (Some(error), 1) => Err(error),
        (Some(error), _) => {
            Err(error.with_help(format!("this is the first of {problems} things that could not be decoded")))
        }
    }
}

pub fn assemble(words: &ArgMatches, source: &Source) -> Result<()> {
    let invalid = |message: &str| Error::new(ErrorKind::InvalidImage, message);
    if cubin::is_binary(&source.bytes) {
        return Err(invalid("this is a binary, not text")
            .with_help("`softwarp disasm --lossless` turns it into text"));
    }
    let found = softwarp_source::find_code(&source.bytes).map_err(|error| invalid(&error.to_string()))?;
    if found.language != Language::Sass {
        return Err(invalid("this is PTX, not SASS").with_help("`softwarp run` takes PTX as it is"));
    }
    let cubin = softwarp_sass::assemble(&found.text, Options { sm: command::settings(words)?.profile.sm })?;
    let path: &PathBuf = words.get_one("output").expect("the output is required");
    std::fs::write(path, cubin).map_err(|error| file_error("write", path, error))
}
