//! Findings as data, and where they go.

mod formats;
mod ledger;
mod text;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Mutex;

use rustc_hash::FxHashSet;
use softwarp_source::names::{demangled, is_like};

pub use self::formats::{is_note, sarif};
pub(crate) use self::ledger::{Ledger, Place};
use crate::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    OutOfBounds,
    Misaligned,
    UseAfterFree,
    Uninitialized,
    Race,
    Barrier,
    Deadlock,
    Leak,
    BenignRace,
}

impl Kind {
    const NAMES: [(Kind, &str); 9] = [
        (Kind::OutOfBounds, "out-of-bounds"),
        (Kind::Misaligned, "misaligned"),
        (Kind::UseAfterFree, "use-after-free"),
        (Kind::Uninitialized, "uninitialized"),
        (Kind::Race, "race"),
        (Kind::Barrier, "barrier"),
        (Kind::Deadlock, "deadlock"),
        (Kind::Leak, "leak"),
        (Kind::BenignRace, "benign-race"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// Whether it leaves the exit status alone.
    pub fn is_note(self) -> bool {
        self == Kind::BenignRace
    }
}

/// One thread's part in a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    /// Demangled, and as it is in the code.
    pub kernel: String,
    pub symbol: String,
    /// The compiled program's where the code says, and else the PTX's or the listing's.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// Of a machine instruction in its kernel.
    pub offset: Option<u32>,
    /// The block and the thread in it, unless the finding is about a whole launch.
    pub thread: Option<[[u32; 3]; 2]>,
    /// Such as "written".
    pub action: String,
}

impl Side {
    pub fn position(&self) -> String {
        match (&self.file, self.line, self.offset) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (_, Some(line), _) => format!("line {line} of the module"),
            (.., Some(offset)) => format!("offset {offset:#x}"),
            _ => "an unknown place".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
    /// The first is where it was noticed. What the host did wrong has none.
    pub sides: Vec<Side>,
    pub help: &'static str,
    /// How often it happened in the launch that first showed it.
    pub count: u64,
    pub seed: u64,
    /// For the debugger, in a kernel with notes.
    pub moment: Option<Moment>,
}

/// The statement of a warp at which something was noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub block: [u32; 3],
    pub warp: usize,
    /// How many the warp had run before.
    pub before: u64,
}

impl Finding {
    /// That a kernel's result depends on the schedule, as `message` says.
    pub fn of_schedules(symbol: &str, file: &str, message: String, seed: u64) -> Finding {
        let (kernel, symbol, file) = (demangled(symbol), symbol.into(), Some(file.into()));
        let (line, column, offset, thread, action) = Default::default();
        let sides = vec![Side { kernel, symbol, file, line, column, offset, thread, action }];
        let help = "with no other race, look for atomics whose order matters, as in a sum of floats";
        Finding { kind: Kind::Race, message, sides, help, count: 1, seed, moment: None }
    }
}

/// Findings that the user knows of: `KIND` or `KIND:KERNEL`, where `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suppression {
    kind: Option<Kind>,
    kernel: Option<String>,
}

impl FromStr for Suppression {
    /// What was expected.
    type Err = String;

    fn from_str(text: &str) -> Result<Suppression, String> {
        let (name, kernel) =
            text.split_once(':').map_or((text, None), |(kind, kernel)| (kind, Some(kernel.trim().into())));
        match Kind::NAMES.iter().find(|known| known.1.eq_ignore_ascii_case(name.trim())) {
            None if name.trim() != "*" => Err(format!(
                "a list of KIND or KIND:KERNEL, where KIND is * or one of {}",
                Kind::NAMES.map(|it| it.1).join(", ")
            )),
            known => Ok(Suppression { kind: known.map(|known| known.0), kernel }),
        }
    }
}

impl Suppression {
    /// Commas and new lines part the entries, but for commas among a template's arguments.
    pub fn list(text: &str) -> Result<Vec<Suppression>, String> {
        let mut depth = 0;
        let parts = |c: char| {
            depth += i32::from(c == '<') - i32::from(c == '>');
            c == '\n' || c == ',' && depth == 0
        };
        text.split(parts).filter(|entry| !entry.trim().is_empty()).map(str::parse).collect()
    }

    fn covers(&self, finding: &Finding) -> bool {
        let names = finding.sides.iter().flat_map(|side| {
            let without_template = side.kernel.split('<').next().unwrap_or_default();
            [&side.symbol, &side.kernel, without_template]
        });
        self.kind.is_none_or(|kind| kind == finding.kind)
            && self.kernel.as_ref().is_none_or(|pattern| names.into_iter().any(|name| is_like(pattern, name)))
    }
}

/// A finding's kind and places, or with no place its message.
type Identity = (Kind, Vec<String>);

/// Prints each finding once, appends it to the reports, and keeps it.
pub struct Reporter {
    suppressions: Vec<Suppression>,
    files: Vec<PathBuf>,
    print: Box<dyn Fn(&str) + Send + Sync>,
    found: Mutex<(FxHashSet<Identity>, Vec<Finding>)>,
}

impl Reporter {
    /// `print` writes some lines to standard error.
    pub fn new(
        suppressions: Vec<Suppression>,
        files: Vec<PathBuf>,
        print: impl Fn(&str) + Send + Sync + 'static,
    ) -> Reporter {
        Reporter { suppressions, files, print: Box::new(print), found: Mutex::default() }
    }

    pub fn report(&self, finding: Finding) {
        let mut places: Vec<_> =
            finding.sides.iter().map(|side| format!("{} {}", side.symbol, side.position())).collect();
        places.extend(places.is_empty().then(|| finding.message.clone()));
        places.sort();
        let mut found = lock(&self.found);
        if self.suppressions.iter().any(|known| known.covers(&finding))
            || !found.0.insert((finding.kind, places))
        {
            return;
        }
        (self.print)(&format!("{}\n", finding.render()));
        for path in &self.files {
            // One write keeps the line whole among those of other processes.
            let line = format!("{}\n", finding.json());
            let appended = OpenOptions::new()
                .append(true)
                .create(true)
                .open(path)
                .and_then(|mut file| file.write_all(line.as_bytes()));
            _ = appended
                .inspect_err(|error| self.notice(&format!("cannot write to {}: {error}", path.display())));
        }
        found.1.push(finding);
    }

    pub(crate) fn notice(&self, text: &str) {
        (self.print)(&format!("softwarp: {text}"));
    }

    /// All so far, in order.
    pub fn findings(&self) -> Vec<Finding> {
        lock(&self.found).1.clone()
    }
}
