//! `softwarp exec`.
//!
//! All that it does is in the environment, so it reaches child processes too. The program then takes this
//! process's place, and with it the streams, the signals and the exit status. With a checker or the profiler on it
//! is a child, because there is something to do after it.

use std::env::{join_paths, var_os};
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use clap::ArgMatches;
use serde_json::Value;
use softwarp_device::{Error, Purpose, Result, SETTINGS, TALLY_VARIABLE};

use crate::libs::{self, BUILD_HELP, Folder};
use crate::report::file_error;
use crate::{check, command, profile, supervise};

const STRICT: &str = "SOFTWARP_STRICT";

pub fn exec(words: &ArgMatches) -> Result<ExitCode> {
    let mut chosen = command::settings(words)?;
    let profiles = words.get_flag("profile").then(profile::Collection::new).transpose()?;
    if profiles.is_some() {
        chosen.purpose = Purpose::Profile;
    }
    chosen.check_together()?;
    if !chosen.checks.any() && words.contains_id("sarif") {
        return Err(Error::invalid("--sarif needs --check"));
    }
    check::prepare_report(&chosen)?;
    if let Some(folder) = &chosen.capture {
        std::fs::create_dir_all(folder).map_err(|error| file_error("make", folder, error))?;
    }
    let folder = Folder::prepare()?;
    for library in &folder.absent {
        drop(writeln!(io::stderr(), "note: {} is missing; {BUILD_HELP}", library.built));
    }
    let mut line = words.get_many::<OsString>("program").into_iter().flatten();
    let mut program = Command::new(line.next().expect("the program is required"));
    program.args(line).envs(settings(words)).envs(environment(&folder)?);
    program.envs(profiles.iter().map(profile::Collection::variable));
    let outcome = if chosen.checks.any() || profiles.is_some() {
        run_as_child(&mut program)
    } else {
        Err(program.exec())
    };
    let (status, findings) = outcome.map_err(|error| cannot_run(Path::new(program.get_program()), error))?;
    let verdict =
        profiles.map_or(Ok(()), |profiles| profiles.show(words)).and(check::conclude(words, &findings));
    if !status.success() {
        supervise::pass_on(status);
    }
    verdict
}

/// Gives the findings of all of the program's processes.
fn run_as_child(program: &mut Command) -> io::Result<(ExitStatus, Vec<Value>)> {
    let (tally, path) = supervise::nameless_file()?;
    let status = supervise::run(program.env(TALLY_VARIABLE, path))?;
    let lines = serde_json::Deserializer::from_reader(io::BufReader::new(tally));
    Ok((status, lines.into_iter().collect::<Result<_, _>>()?))
}

pub fn cannot_run(program: &Path, error: io::Error) -> Error {
    let is_off_path =
        error.kind() == io::ErrorKind::NotFound && !program.as_os_str().as_bytes().contains(&b'/');
    let error = file_error("run", program, error);
    match is_off_path && program.is_file() {
        true => error.with_help(format!("it is not on PATH; write ./{}", program.display())),
        false => error,
    }
}

/// An empty one counts as unset.
fn variable(name: &str) -> Option<OsString> {
    var_os(name).filter(|value| !value.is_empty())
}

/// The variables that hand the settings to the libraries.
fn settings(words: &ArgMatches) -> Vec<(String, OsString)> {
    let mut variables = vec![(STRICT.to_owned(), variable(STRICT).unwrap_or("1".into()))];
    for setting in SETTINGS {
        let flag = words.try_get_one::<OsString>(setting.name).ok().flatten().cloned();
        let Some(mut value) = flag.or_else(|| variable(&setting.variable())) else {
            continue;
        };
        // The program may change its folder.
        if matches!(setting.placeholder, "PATH" | "FILE" | "DIR") {
            value = std::path::absolute(&value).map_or(value, PathBuf::into_os_string);
        }
        variables.push((setting.variable(), value));
    }
    variables
}

/// The variables that make programs find our libraries.
pub fn environment(folder: &Folder) -> Result<Vec<(&'static str, OsString)>> {
    // A program's RPATH comes before LD_LIBRARY_PATH, and only a preload comes before that. The user's own
    // preloads stay first, so that they can wrap our calls.
    let ours = folder.present.iter().map(|library| folder.path.join(library.names[0]));
    let preload = users_own("LD_PRELOAD", b" :").into_iter().chain(ours);
    let search = [folder.path.clone()].into_iter().chain(users_own("LD_LIBRARY_PATH", b":"));
    // AddressSanitizer would end a program in which any library comes before its own.
    let mut sanitizer = OsString::from("verify_asan_link_order=0");
    sanitizer.extend(variable("ASAN_OPTIONS").into_iter().flat_map(|own| [":".into(), own]));
    let unjoinable = |error| Error::invalid(format!("cannot make a list of paths: {error}"));
    Ok(vec![
        ("LD_PRELOAD", join_paths(preload).map_err(unjoinable)?),
        ("LD_LIBRARY_PATH", join_paths(search).map_err(unjoinable)?),
        // Triton would ask `ldconfig` first.
        ("TRITON_LIBCUDA_PATH", folder.path.clone().into()),
        ("ASAN_OPTIONS", sanitizer),
    ])
}

/// The paths in a variable, less those that an outer `softwarp exec` put there.
fn users_own(name: &str, separators: &[u8]) -> Vec<PathBuf> {
    let Some(list) = variable(name) else { return Vec::new() };
    let paths = list.as_bytes().split(|byte| separators.contains(byte));
    paths.map(|path| PathBuf::from(OsStr::from_bytes(path))).filter(|path| !libs::is_ours(path)).collect()
}
