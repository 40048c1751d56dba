//! `softwarp debug`: gets a launch ready, and feeds the debugger from a terminal, a script or an editor.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::ArgMatches;
use rustyline::error::ReadlineError;
use softwarp_check::{Finding, Reporter};
use softwarp_debug::{Console, Reply, Session, Target};
use softwarp_device::{Blame, Context, Device, Error, Purpose, Result, Settings, plain_text};

use crate::command;
use crate::report::{complain, file_error};
use crate::run::Prepared;
use crate::source::Source;
use crate::terminal::{Terminal, output};

const PROMPT: &str = "(softwarp) ";
const LINE_LIMIT: u64 = 64 << 10;

pub fn serve() -> Result<()> {
    softwarp_debug::serve(BufReader::new(io::stdin()), io::stdout(), &|words, console, interrupt| {
        let words = command::parse_debug(words)?;
        open(&words, &Source::open(&words)?, console, interrupt)
    })
}

pub fn debug(words: &ArgMatches, source: &Source, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let interrupt = Arc::new(AtomicBool::new(false));
    let mut console = Console::new(open(words, source, terminal.clone(), interrupt.clone())?);
    match words.get_one::<PathBuf>("script") {
        Some(path) => {
            let file = std::fs::File::open(path).map_err(|error| file_error("read", path, error))?;
            follow(&mut console, BufReader::new(file), path)?;
        }
        None if io::stdin().is_terminal() => converse(&mut console, interrupt)?,
        None => follow(&mut console, io::stdin().lock(), Path::new("standard input"))?,
    }
    Ok(if console.session.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn open(
    words: &ArgMatches,
    source: &Source,
    console: Arc<dyn softwarp_device::Console>,
    interrupt: Arc<AtomicBool>,
) -> Result<Session> {
    if words.contains_id("save") {
        return Err(Error::invalid("the debugger saves no buffers").with_help("use `softwarp run --save`"));
    }
    let settings = Settings { purpose: Purpose::Debug, capture: None, ..source.settings(words)? };
    let findings = if settings.checks.any() { scout(words, source, &settings)? } else { Vec::new() };
    if settings.checks.any() {
        console.notice(&format!("the checkers have {} findings to stop at", findings.len()));
    }
    let context = Context::new(&Device::new(&settings, console)?);
    let Prepared { call, buffers, replay, .. } = Prepared::new(words, source, &context)?;
    let whole = buffers.into_iter().filter(|buffer| buffer.member.is_none());
    let buffers = whole
        .filter_map(|buffer| Some((buffer.argument?, buffer.address, buffer.array.element.name)))
        .collect();
    Session::new(context, Target { call, buffers, findings, timeout: settings.timeout, replay }, interrupt)
}

/// Checkers cannot go backwards, so they have a run of their own first. It has the same addresses.
fn scout(words: &ArgMatches, source: &Source, settings: &Settings) -> Result<Vec<Finding>> {
    let (terminal, reporter) =
        (Terminal::new(false), Arc::new(Reporter::new(settings.suppressions.clone(), Vec::new(), |_| ())));
    terminal.mute();
    let context = Context::new(&Device::with_reporter(settings, terminal.clone(), reporter.clone())?);
    match Prepared::new(words, source, &context)?.run(&context, &terminal) {
        Err(error) if error.blame() != Blame::Kernel => Err(error),
        _ => Ok(reporter.findings()),
    }
}

fn execute(console: &mut Console, line: &str) -> Result<Reply> {
    let reply = console.execute(line);
    output(|out| out.write_all(reply.text.as_bytes())).map(|()| reply)
}

/// Shows each command before its answer, and stops at the first that fails.
fn follow(console: &mut Console, mut script: impl BufRead, name: &Path) -> Result<()> {
    for number in 1.. {
        let mut bytes = Vec::new();
        let length = script
            .by_ref()
            .take(LINE_LIMIT)
            .read_until(b'\n', &mut bytes)
            .map_err(|error| file_error("read", name, error))?;
        let at_line = |error: Error| error.after(format!("{}, line {number}: ", name.display()));
        if length as u64 == LINE_LIMIT {
            return Err(at_line(Error::invalid(format!("it has over {LINE_LIMIT} bytes"))));
        }
        if bytes.contains(&0) {
            return Err(at_line(
                Error::invalid("it is not UTF-8 text").with_help("save the script as UTF-8"),
            ));
        }
        for line in plain_text(&bytes)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            output(|out| writeln!(out, "{PROMPT}{line}"))?;
            match execute(console, line)? {
                Reply { error: Some(error), .. } => return Err(at_line(error)),
                Reply { quits: true, .. } => return Ok(()),
                _ => {}
            }
        }
        if length == 0 {
            break;
        }
    }
    Ok(())
}

fn converse(console: &mut Console, interrupt: Arc<AtomicBool>) -> Result<()> {
    let broken = |error: &dyn std::fmt::Display| Error::invalid(format!("cannot use the terminal: {error}"));
    signal_hook::flag::register(libc::SIGINT, interrupt.clone()).map_err(|error| broken(&error))?;
    let mut editor = rustyline::DefaultEditor::new().map_err(|error| broken(&error))?;
    let mut repeated = String::new();
    execute(console, "start")?;
    loop {
        let line = match editor.readline(PROMPT) {
            Ok(line) if line.trim().is_empty() => repeated.clone(),
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(broken(&error)),
        };
        editor.add_history_entry(&line).map_err(|error| broken(&error))?;
        interrupt.store(false, Relaxed);
        let Reply { error, quits, repeats, .. } = execute(console, &line)?;
        error.inspect(|error| complain(error, None));
        repeated = if repeats { line } else { String::new() };
        if quits {
            return Ok(());
        }
    }
}
