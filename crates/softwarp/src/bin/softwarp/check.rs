//! `softwarp run`, and `softwarp check`, which is the same with the checkers on and perhaps several seeds.

use std::fs::OpenOptions;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::ArgMatches;
use serde_json::Value;
use softwarp_check::{Checks, Finding};
use softwarp_device::{Console, Context, Device, Result, Settings};

use crate::report::{self, file_error};
use crate::run::{Outcome, Prepared};
use crate::source::Source;
use crate::terminal::Terminal;

pub fn run(
    words: &ArgMatches,
    is_check: bool,
    source: &Source,
    terminal: &Arc<Terminal>,
) -> Result<ExitCode> {
    let mut settings = source.settings(words)?;
    if is_check && !settings.checks.any() {
        // What a captured launch leaves, a later one may free.
        settings.checks = Checks { leak: source.capture.is_none(), ..Checks::ALL };
    }
    prepare_report(&settings)?;
    let reporter = softwarp_device::reporter(&settings, terminal.clone());
    let launch = |seed| {
        let device = Device::with_reporter(
            &Settings { seed, ..settings.clone() },
            terminal.clone(),
            reporter.clone(),
        )?;
        let context = Context::new(&device);
        Prepared::new(words, source, &context)?.run(&context, terminal)
    };
    let schedules: u64 = words.try_get_one("schedules").ok().flatten().copied().unwrap_or(1);
    let outcome = launch(settings.seed).and_then(|first| {
        terminal.mute();
        for seed in (1..schedules).map(|step| settings.seed.wrapping_add(step)) {
            let other = launch(seed).map_err(|error| error.after(format!("with `--seed {seed}`: ")))?;
            if let Some(message) = difference([(settings.seed, &first), (seed, &other)]) {
                reporter.report(Finding::of_schedules(&first.kernel, &source.name, message, seed));
            }
        }
        Ok(first)
    });
    let findings: Vec<Value> = reporter.findings().iter().map(Finding::json).collect();
    let verdict = conclude(words, &findings);
    let outcome = outcome?;
    outcome.save()?;
    report::success(
        &outcome.kernel,
        &outcome.changed(),
        settings.checks.any().then_some(&findings),
        terminal,
    )?;
    if settings.checks.any() && findings.is_empty() {
        terminal.notice("the checkers found nothing");
    }
    verdict
}

/// Says where two runs' buffers first differ.
fn difference([(seed, one), (other_seed, other)]: [(u64, &Outcome); 2]) -> Option<String> {
    one.buffers.iter().zip(&other.buffers).find_map(|((one, _), (other, _))| {
        let (index, values) =
            one.array.values().zip(other.array.values()).enumerate().find(|(_, (a, b))| a != b)?;
        let ([a, b], argument) =
            (<[u64; 2]>::from(values).map(|bits| one.array.element.show(bits)), one.name());
        Some(format!("element {index} of {argument} is {a} with seed {seed}, and {b} with seed {other_seed}"))
    })
}

/// A report that cannot be written is refused before any work is done.
pub fn prepare_report(settings: &Settings) -> Result<()> {
    let Some(path) = settings.report.as_ref().filter(|_| settings.checks.any()) else { return Ok(()) };
    OpenOptions::new()
        .append(true)
        .create(true)
        .open(path)
        .map(drop)
        .map_err(|error| file_error("write", path, error))
}

/// Writes the SARIF file, if one is wanted, and gives the exit status that the findings call for.
pub fn conclude(words: &ArgMatches, findings: &[Value]) -> Result<ExitCode> {
    if let Ok(Some(path)) = words.try_get_one::<PathBuf>("sarif") {
        let text = format!("{:#}\n", softwarp_check::sarif(findings));
        std::fs::write(path, text).map_err(|error| file_error("write", path, error))?;
    }
    Ok(if findings.iter().all(softwarp_check::is_note) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
