//! The `softwarp` command. `docs/cli.md` is its manual.

mod argument;
mod array;
mod captured;
mod check;
mod command;
mod debug;
mod doctor;
mod element;
mod exec;
mod inspect;
mod libs;
mod machine_code;
mod profile;
mod report;
mod run;
mod source;
mod supervise;
mod terminal;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use softwarp_device::{Blame, Error};

use crate::source::Source;
use crate::terminal::Terminal;

fn main() -> ExitCode {
    let matches = command::parse();
    let (name, words) = matches.subcommand().expect("a command is required");
    let terminal = Terminal::new(matches!(name, "run" | "check" | "profile") && words.get_flag("json"));
    let mut source = None;
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        match name {
            "run" | "check" => {
                return check::run(words, name == "check", source.insert(Source::open(words)?), &terminal);
            }
            "debug" if words.get_flag("dap") => debug::serve()?,
            "debug" => return debug::debug(words, source.insert(Source::open(words)?), &terminal),
            "profile" => profile::profile(words, source.insert(Source::open(words)?), &terminal)?,
            "completions" => command::completions(words)?,
            "exec" => return exec::exec(words),
            "inspect" => inspect::inspect(words, source.insert(Source::open(words)?))?,
            "disasm" => machine_code::disassemble(words, source.insert(Source::open(words)?))?,
            "asm" => machine_code::assemble(words, source.insert(Source::open(words)?))?,
            "doctor" => doctor::doctor(words)?,
            _ => libs::libs()?,
        }
        Ok(ExitCode::SUCCESS)
    }));
    let error = match outcome.unwrap_or_else(|panic| Err(Error::from_panic(panic))) {
        Ok(status) => return status,
        Err(error) => error,
    };
    report::failure(&error, source.as_ref(), &terminal);
    ExitCode::from(match error.blame() {
        Blame::Kernel => 1,
        Blame::Input => 2,
        Blame::Unsupported => 3,
        Blame::Bug => 4,
    })
}
