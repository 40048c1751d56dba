//! The settings, which come from `SOFTWARP_*` variables, flags or the Rust API.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use softwarp_check::{Checks, Suppression};

use crate::capture::Launches;
use crate::{Error, ErrorKind, ImageChoice, PROFILES_VARIABLE, Profile, Purpose, Result, Selection};

/// The most worker threads that can be asked for.
const THREAD_LIMIT: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    #[default]
    Auto,
    Interpreter,
    Jit,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub engine: EngineChoice,
    pub threads: Option<NonZeroUsize>,
    pub profile: Profile,
    pub image: ImageChoice,
    pub strict: bool,
    pub llvm: Option<PathBuf>,
    pub cpu: Option<String>,
    pub dump: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub checks: Checks,
    pub seed: u64,
    pub report: Option<PathBuf>,
    pub suppressions: Vec<Suppression>,
    pub capture: Option<PathBuf>,
    pub capture_kernel: Option<String>,
    pub capture_launches: Launches,
    /// These three are for the command to set.
    pub purpose: Purpose,
    pub profiles: Option<PathBuf>,
    pub arena_base: Option<u64>,
}

/// One setting as users write it: the flag `--name`, or the variable `SOFTWARP_NAME`.
pub struct Setting {
    pub name: &'static str,
    /// What stands for the value in a usage line.
    pub placeholder: &'static str,
    pub help: &'static str,
    /// Fails with what it expected.
    apply: fn(&mut Settings, &OsStr) -> Result<(), String>,
}

pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "engine",
        placeholder: "ENGINE",
        help: "auto (the default), interpreter, or jit, which fails rather than fall back",
        apply: |settings, value| {
            settings.engine = match word(value).as_str() {
                "auto" => EngineChoice::Auto,
                "interpreter" => EngineChoice::Interpreter,
                "jit" => EngineChoice::Jit,
                _ => return Err("auto, interpreter or jit".into()),
            };
            Ok(())
        },
    },
    Setting {
        name: "threads",
        placeholder: "N",
        help: "Worker threads; by default, one for each CPU that may be used",
        apply: |settings, value| {
            let threads = word(value).parse().ok().filter(|n: &NonZeroUsize| n.get() <= THREAD_LIMIT);
            settings.threads = Some(threads.ok_or(format!("a whole number from 1 to {THREAD_LIMIT}"))?);
            Ok(())
        },
    },
    Setting {
        name: "device",
        placeholder: "sm_XX",
        help: "The GPU generation to report; sm_86 by default",
        apply: |settings, value| {
            let names = || Profile::ALL.iter().map(Profile::to_string).collect::<Vec<_>>().join(", ");
            settings.profile = Profile::named(&word(value)).ok_or_else(|| format!("one of {}", names()))?;
            Ok(())
        },
    },
    Setting {
        name: "image",
        placeholder: "KIND",
        help: "ptx or sass, where a fatbin holds both; by default, what a driver would take",
        apply: |settings, value| {
            settings.image = match word(value).as_str() {
                "ptx" => ImageChoice::Ptx,
                "sass" => ImageChoice::Sass,
                _ => return Err("ptx or sass".into()),
            };
            Ok(())
        },
    },
    Setting {
        name: "strict",
        placeholder: "0|1",
        help: "1 refuses code that the real driver of that GPU would; the default under exec",
        apply: |settings, value| {
            settings.strict = match word(value).as_str() {
                "0" => false,
                "1" => true,
                _ => return Err("0 or 1".into()),
            };
            Ok(())
        },
    },
    Setting {
        name: "llvm",
        placeholder: "PATH",
        help: "The libLLVM to compile with",
        apply: |settings, value| {
            let path = Some(PathBuf::from(value)).filter(|path| path.is_file());
            settings.llvm = Some(path.ok_or("the path of a libLLVM file")?);
            Ok(())
        },
    },
    Setting {
        name: "cpu",
        placeholder: "CPU",
        help: "A lesser CPU to compile for, such as x86-64-v3",
        apply: |settings, value| {
            settings.cpu = Some(word(value));
            Ok(())
        },
    },
    Setting {
        name: "dump",
        placeholder: "DIR",
        help: "Write the IR and the code of each compiled kernel here, and name kernels to perf",
        apply: |settings, value| {
            settings.dump = Some(value.into());
            Ok(())
        },
    },
    Setting {
        name: "timeout",
        placeholder: "SECONDS",
        help: "End a launch that runs for longer; no limit by default",
        apply: |settings, value| {
            let timeout = word(value).parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
            let timeout = timeout.filter(|timeout| !timeout.is_zero());
            settings.timeout = Some(timeout.ok_or("a number of seconds above 0")?);
            Ok(())
        },
    },
    Setting {
        name: "check",
        placeholder: "LIST",
        help: "The checkers to run: all, or a list of memory, init, race, sync and leak",
        apply: |settings, value| {
            settings.checks = word(value).parse()?;
            Ok(())
        },
    },
    Setting {
        name: "seed",
        placeholder: "N",
        help: "The schedule of a checked run; 0, the default, runs everything in order",
        apply: |settings, value| {
            settings.seed = word(value).parse().map_err(|_| "a whole number")?;
            Ok(())
        },
    },
    Setting {
        name: "report",
        placeholder: "FILE",
        help: "Append each finding to this file, as a line of JSON",
        apply: |settings, value| {
            settings.report = Some(value.into());
            Ok(())
        },
    },
    Setting {
        name: "suppress",
        placeholder: "LIST",
        help: "Findings not to report, each as KIND or KIND:KERNEL, where * stands for any text",
        apply: |settings, value| {
            settings.suppressions = Suppression::list(&value.to_string_lossy())?;
            Ok(())
        },
    },
    Setting {
        name: "capture",
        placeholder: "DIR",
        help: "Save launches here, each as a file that run, check, debug and profile take",
        apply: |settings, value| {
            settings.capture = Some(value.into());
            Ok(())
        },
    },
    Setting {
        name: "capture-kernel",
        placeholder: "NAME",
        help: "Save only this kernel's launches; * stands for any text",
        apply: |settings, value| {
            settings.capture_kernel = Some(value.to_string_lossy().trim().into());
            Ok(())
        },
    },
    Setting {
        name: "capture-launch",
        placeholder: "LIST",
        help: "Which of each kernel's launches to save: numbers, ranges, all or fault; 1,fault by default",
        apply: |settings, value| {
            settings.capture_launches = word(value).parse()?;
            Ok(())
        },
    },
];

fn word(value: &OsStr) -> String {
    value.to_string_lossy().trim().to_ascii_lowercase()
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("SOFTWARP_{}", self.name.to_ascii_uppercase().replace('-', "_"))
    }

    /// `spelling` is what the user called the setting, for the error.
    fn set(&self, settings: &mut Settings, spelling: &str, value: &OsStr) -> Result<()> {
        (self.apply)(settings, value).map_err(|expected| {
            Error::new(
                ErrorKind::Setting,
                format!("{spelling} is `{}`; expected {expected}", value.display()),
            )
        })
    }
}

impl Settings {
    /// Takes each setting from `given` if its name is there, and else from its variable, unless that is empty.
    /// An error shows a given name with `prefix` before it.
    pub fn new(given: &[(&str, &OsStr)], prefix: &str) -> Result<Self> {
        let profiles = std::env::var_os(PROFILES_VARIABLE).map(PathBuf::from);
        let purpose = if profiles.is_some() { Purpose::Profile } else { Purpose::Run };
        let mut settings = Self { profiles, purpose, ..Self::default() };
        if let Some((name, _)) =
            given.iter().find(|(name, _)| SETTINGS.iter().all(|known| known.name != *name))
        {
            return Err(Error::new(ErrorKind::Setting, format!("there is no setting named `{name}`")));
        }
        for setting in SETTINGS {
            let variable = setting.variable();
            if let Some((name, value)) = given.iter().rfind(|(name, _)| *name == setting.name) {
                setting.set(&mut settings, &format!("{prefix}{name}"), value)?;
            } else if let Some(value) = std::env::var_os(&variable).filter(|value| !value.is_empty()) {
                setting.set(&mut settings, &variable, &value)?;
            }
        }
        Ok(settings)
    }

    pub fn selection(&self) -> Selection<'static> {
        let Settings { profile, image, strict, purpose, .. } = *self;
        Selection { profile, image, strict, kernel: None, purpose, keeps_bytes: self.capture.is_some() }
    }

    /// Fails if they ask for things that exclude each other.
    pub fn check_together(&self) -> Result<()> {
        match self.purpose == Purpose::Profile && self.checks.any() {
            true => Err(Error::new(ErrorKind::Setting, "a kernel cannot be checked and profiled in one run")),
            false => Ok(()),
        }
    }

    /// A checked run has one, so that its seed decides all of its schedule.
    pub fn thread_count(&self) -> usize {
        if self.checks.any() {
            return 1;
        }
        let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
        threads.map_or(1, NonZeroUsize::get).min(THREAD_LIMIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings> {
        let mut settings = Settings::default();
        let setting = SETTINGS.iter().find(|setting| setting.name == name).unwrap();
        setting.set(&mut settings, &setting.variable(), value.as_ref()).map(|()| settings)
    }

    #[test]
    fn values_may_have_spaces_and_capitals() {
        assert_eq!(with("engine", " JIT\r").unwrap().engine, EngineChoice::Jit);
        assert_eq!(with("device", "SM_90").unwrap().profile.sm, 90);
        assert_eq!(with("timeout", "0.25").unwrap().timeout, Some(Duration::from_millis(250)));
    }

    #[test]
    fn a_bad_value_is_named() {
        let bad = [
            ("engine", "fast"),
            ("threads", "0"),
            ("threads", "100000"),
            ("device", "sm_85"),
            ("llvm", "/no/such/file"),
            ("timeout", "-1"),
            ("timeout", "nan"),
            ("timeout", "2s"),
        ];
        for (name, value) in bad {
            let message = with(name, value).unwrap_err().to_string();
            assert!(message.contains(&name.to_uppercase()) && message.contains(value), "{message}");
        }
    }
}
