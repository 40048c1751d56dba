//! `softwarp profile`, and the end of `softwarp exec --profile`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ArgMatches;
use softwarp_device::{Context, Device, PROFILES_VARIABLE, Purpose, Result, Settings};
use softwarp_profile::Profile;
use tempfile::TempDir;

use crate::report::file_error;
use crate::run::Prepared;
use crate::source::Source;
use crate::terminal::{Terminal, output};

pub fn profile(words: &ArgMatches, source: &Source, terminal: &Arc<Terminal>) -> Result<()> {
    let settings = Settings { purpose: Purpose::Profile, ..source.settings(words)? };
    let context = Context::new(&Device::new(&settings, terminal.clone())?);
    let prepared = Prepared::new(words, source, &context)?;
    let function = prepared.call.function.clone();
    prepared.run(&context, terminal)?.save()?;
    let profiles = Vec::from_iter(function.profile());
    write_page(words, &profiles)?;
    if !terminal.json {
        return output(|out| out.write_all(softwarp_profile::text(&profiles).as_bytes()));
    }
    let mut json = softwarp_profile::json(&profiles);
    json["output"] = terminal.printed().into();
    output(|out| writeln!(out, "{json}"))
}

fn write(path: &Path, text: String) -> Result<()> {
    std::fs::write(path, text).map_err(|error| file_error("write", path, error))
}

fn write_page(words: &ArgMatches, profiles: &[Profile]) -> Result<()> {
    words.get_one::<PathBuf>("html").map_or(Ok(()), |path| write(path, softwarp_profile::page(profiles)))
}

/// The folder in which a program's processes keep their kernels' profiles.
pub struct Collection(TempDir);

impl Collection {
    pub fn new() -> Result<Collection> {
        let folder = tempfile::Builder::new().prefix("softwarp-profiles").tempdir();
        folder.map(Collection).map_err(|error| file_error("make a folder in", &std::env::temp_dir(), error))
    }

    pub fn variable(&self) -> (&'static str, &Path) {
        (PROFILES_VARIABLE, self.0.path())
    }

    fn read(&self) -> io::Result<Vec<Profile>> {
        let paths = std::fs::read_dir(self.0.path())?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        let finished =
            paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        finished.map(|path| Ok(serde_json::from_slice(&std::fs::read(path)?)?)).collect()
    }

    /// The summary goes to standard error, because standard output is the program's.
    pub fn show(self, words: &ArgMatches) -> Result<()> {
        let profiles =
            self.read().map_err(|error| file_error("read the profiles in", self.0.path(), error))?;
        write_page(words, &profiles)?;
        let json = || format!("{}\n", softwarp_profile::json(&profiles));
        match words.get_one::<PathBuf>("json") {
            Some(path) => write(path, json())?,
            None if words.contains_id("json") => return output(|out| out.write_all(json().as_bytes())),
            None => {}
        }
        let text = if profiles.is_empty() {
            "note: the program launched no kernel\n".into()
        } else {
            softwarp_profile::text(&profiles)
        };
        drop(io::stderr().write_all(text.as_bytes()));
        Ok(())
    }
}
