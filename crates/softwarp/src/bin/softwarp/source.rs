//! The file that a command is given.

use std::path::PathBuf;

use clap::ArgMatches;
use softwarp_device::{Capture, Error, Image, ImageFormat, Result, Selection, Settings, plain_text};
use softwarp_sass::cubin;

use crate::command;
use crate::report::file_error;

/// The words that a capture leaves no room for.
const CAPTURED: [&str; 6] = ["arguments", "kernel", "grid", "block", "shared", "device"];

pub struct Source {
    pub name: String,
    /// The code, as it was saved.
    pub bytes: Vec<u8>,
    pub capture: Option<Capture>,
}

impl Source {
    pub fn open(words: &ArgMatches) -> Result<Source> {
        let path: &PathBuf = words.get_one("file").ok_or_else(|| Error::invalid("no file is given"))?;
        let (name, bytes) = (
            path.display().to_string(),
            Image::read_file(path).map_err(|error| file_error("read", path, error))?,
        );
        if !Capture::is_start(&bytes) {
            return Ok(Source { name, bytes, capture: None });
        }
        let opened = Capture::open(path).and_then(|capture| Ok((capture.code()?, capture)));
        let (bytes, capture) = opened.map_err(|error| error.after(format!("{name}: ")))?;
        Ok(Source { name, bytes, capture: Some(capture) })
    }

    /// Those of a device that is to launch its kernel.
    pub fn settings(&self, words: &ArgMatches) -> Result<Settings> {
        let mut settings = command::settings(words)?;
        if let Some(capture) = &self.capture {
            if let Some(word) = CAPTURED.into_iter().find(|word| words.contains_id(word)) {
                let given = if word == "arguments" { word.into() } else { format!("--{word}") };
                return Err(Error::invalid(format!(
                    "a capture holds the whole launch, so it takes no {given}"
                )));
            }
            capture.adapt(&mut settings)?;
        }
        Ok(settings)
    }

    pub fn read(&self, selection: &Selection) -> Result<Image> {
        let mut image = Image::read(&self.bytes, selection)?;
        // The lines of PTX inside a fatbin or a capture are not lines of the file.
        let is_embedded =
            image.format != ImageFormat::Cubin && (cubin::is_binary(&self.bytes) || self.capture.is_some());
        image.file = (!is_embedded).then(|| self.name.clone());
        Ok(image)
    }

    pub fn line(&self, number: u32) -> Option<String> {
        let text = Some(&self.bytes).filter(|bytes| !cubin::is_binary(bytes))?;
        Some(plain_text(text).lines().nth(number.checked_sub(1)? as usize)?.trim_end().to_owned())
    }
}
