//! The commands of cuda-gdb, from a line of text to the lines of its answer.

mod focus;
mod looking;
mod moving;
mod points;

use std::fmt::Display;

use rustc_hash::FxHashMap;
use softwarp_device::{Error, Result};

use crate::session::{Motion, Session, Stop};

pub struct Console {
    pub session: Session,
    /// The answer so far.
    text: String,
    /// Why the command stopped moving, if it moved.
    stop: Option<Stop>,
    has_quit: bool,
    /// The lines of each source file that was looked for.
    sources: FxHashMap<String, Option<Vec<String>>>,
}

pub struct Reply {
    pub text: String,
    /// What came after the text, if the command failed.
    pub error: Option<Error>,
    pub quits: bool,
    /// Whether an empty line should run it again.
    pub repeats: bool,
}

struct Command {
    /// The name, then what it may be shortened to.
    names: &'static [&'static str],
    usage: &'static str,
    help: &'static str,
    /// Takes the text after the name.
    run: fn(&mut Console, &str) -> Result<()>,
}

const fn command(
    names: &'static [&'static str],
    usage: &'static str,
    help: &'static str,
    run: fn(&mut Console, &str) -> Result<()>,
) -> Command {
    Command { names, usage, help, run }
}

const INTO: Motion = Motion::Line { over: false };
const OVER: Motion = Motion::Line { over: true };
const ONE: Motion = Motion::Instruction { over: false };
const ONE_OVER: Motion = Motion::Instruction { over: true };

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    command(&["run", "r"], "", "Run from the start", Console::run),
    command(&["start"], "", "Go back to the start", Console::start),
    command(&["continue", "c"], "[N]", "Run to a breakpoint, a finding, a fault or the end", |it, n| it.go(Motion::Continue, false, n)),
    command(&["step", "s"], "[N]", "Run to the thread's next line", |it, n| it.go(INTO, false, n)),
    command(&["next", "n"], "[N]", "The same, but over calls", |it, n| it.go(OVER, false, n)),
    command(&["stepi", "si"], "[N]", "Run one instruction of the warp", |it, n| it.go(ONE, false, n)),
    command(&["nexti", "ni"], "[N]", "The same, but over calls", |it, n| it.go(ONE_OVER, false, n)),
    command(&["finish", "fin"], "", "Run until the function returns", |it, n| it.go(Motion::Out, false, n)),
    command(&["reverse-continue", "rc"], "[N]", "As `continue`, but backwards", |it, n| it.go(Motion::Continue, true, n)),
    command(&["reverse-step", "rs"], "[N]", "Likewise", |it, n| it.go(INTO, true, n)),
    command(&["reverse-next", "rn"], "[N]", "Likewise", |it, n| it.go(OVER, true, n)),
    command(&["reverse-stepi", "rsi"], "[N]", "Likewise", |it, n| it.go(ONE, true, n)),
    command(&["reverse-nexti", "rni"], "[N]", "Likewise", |it, n| it.go(ONE_OVER, true, n)),
    command(&["reverse-finish"], "", "Go back to the function's call", |it, n| it.go(Motion::Out, true, n)),
    command(&["last-write", "lw"], "EXPR", "Go back to the instruction and the thread that last wrote it", Console::last_write),
    command(&["break", "b"], "[PLACE] [WHO]", "Stop at LINE, FILE:LINE, *OFFSET, a label or a function", |it, text| it.break_at(text, false)),
    command(&["tbreak", "tb"], "[PLACE] [WHO]", "The same, but only once", |it, text| it.break_at(text, true)),
    command(&["watch"], "EXPR [WHO]", "Stop after it is written", |it, text| it.watch(text, false, true)),
    command(&["rwatch"], "EXPR [WHO]", "Stop after it is read", |it, text| it.watch(text, true, false)),
    command(&["awatch"], "EXPR [WHO]", "Stop after either", |it, text| it.watch(text, true, true)),
    command(&["condition"], "N [EXPR]", "Change a breakpoint's condition", Console::condition),
    command(&["delete", "d"], "[N...]", "Delete breakpoints and watchpoints", Console::delete),
    command(&["disable"], "[N...]", "Turn them off", |it, numbers| it.enable(numbers, false)),
    command(&["enable"], "[N...]", "Turn them on", |it, numbers| it.enable(numbers, true)),
    command(&["cuda"], "[block B] [thread T] [warp W] [lane L]", "Move the focus", Console::cuda),
    command(&["backtrace", "bt", "where"], "", "Show the thread's calls", Console::backtrace),
    command(&["frame", "f"], "[N]", "Choose one of them", |it, n| it.choose_frame(n, 0)),
    command(&["up"], "[N]", "Choose its caller", |it, n| it.choose_frame(n, 1)),
    command(&["down"], "[N]", "Choose its callee", |it, n| it.choose_frame(n, -1)),
    command(&["print", "p"], "[/F] EXPR", "Show a value; F is x, d, u, t, c or f", Console::print),
    command(&["lanes"], "[/F] EXPR", "Show it for each lane of the warp", Console::lanes),
    command(&["x"], "[/NFU] ADDRESS", "Show N units of memory; U is b, h, w or g", Console::examine),
    command(&["list", "l"], "[PLACE]", "Show the source", Console::list),
    command(&["disassemble", "disas"], "[PLACE]", "Show the instructions", Console::disassemble),
    command(&["info", "i"], "TOPIC", "registers, locals, args, breakpoints, history, cuda blocks|warps|threads|lanes", Console::info),
    command(&["help", "h"], "", "Show this", Console::help),
    command(&["quit", "q", "exit"], "", "End the session", Console::quit),
];

/// The first word, and what follows it.
fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || c == '/').unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// The one of `all` that has this name, or else a name that starts so.
fn choose<'a, T>(all: &'a [T], word: &str, names: impl Fn(&T) -> &[&str]) -> Option<&'a T> {
    let mut longer = all.iter().filter(|it| names(it)[0].starts_with(word));
    all.iter()
        .find(|it| names(it).contains(&word))
        .or_else(|| longer.next().filter(|_| longer.next().is_none()))
}

fn count(text: &str) -> Result<u64> {
    if text.is_empty() {
        Ok(1)
    } else {
        text.parse().map_err(|_| Error::invalid(format!("`{text}` is not a count")))
    }
}

impl Console {
    pub fn new(session: Session) -> Console {
        Console { session, text: String::new(), stop: None, has_quit: false, sources: FxHashMap::default() }
    }

    pub(crate) fn is_command(line: &str) -> bool {
        COMMANDS.iter().any(|command| command.names.contains(&split_word(line.trim()).0))
    }

    pub fn execute(&mut self, line: &str) -> Reply {
        let (word, rest) = split_word(line.trim());
        self.stop = None;
        let outcome = match choose(COMMANDS, word, |command| command.names) {
            _ if line.trim().is_empty() || word.starts_with('#') => Ok(()),
            Some(command) => (command.run)(self, rest),
            None => Err(Error::invalid(format!("`{word}` is no command")).with_help("`help` lists them")),
        };
        let repeats = self.stop.is_some() && !matches!(word, "run" | "r" | "start");
        Reply { text: std::mem::take(&mut self.text), error: outcome.err(), quits: self.has_quit, repeats }
    }

    /// Why the last command stopped moving, if it moved.
    pub(crate) fn take_stop(&mut self) -> Option<Stop> {
        self.stop.take()
    }

    /// The code's own text can hold anything, and must not steer the terminal.
    fn say(&mut self, line: impl Display) {
        self.text.extend(
            line.to_string().trim_end().chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t'),
        );
        self.text.push('\n');
    }

    fn help(&mut self, _: &str) -> Result<()> {
        for Command { names, usage, help, .. } in COMMANDS {
            self.say(format!("{:30}  {help}", format!("{} {usage}", names.join(", "))));
        }
        self.say("WHO is [block X,Y,Z] [thread X,Y,Z] [if EXPR]. An expression is C, with $REGISTER, $arg0 and (@shared float *).");
        Ok(())
    }

    fn quit(&mut self, _: &str) -> Result<()> {
        self.has_quit = true;
        Ok(())
    }
}
