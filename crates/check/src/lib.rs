//! The checkers. Internal to Softwarp: no promise of stability.
//!
//! The device tells a [`Checker`] of its allocations, copies and launches. Each launch then runs as a [`Watched`]
//! engine: the interpreter, with a `Turn` as its observer. Checked launches run on one thread, so that a seed
//! decides all of a launch's schedule.
//!
//! | Checker | Modules |
//! | --- | --- |
//! | `memory`, `leak` | [`bounds`], [`regions`] |
//! | `init` | [`init`] |
//! | `race` | [`race`], [`copies`] |
//! | `sync` | [`barriers`], [`spinning`] |

mod barriers;
mod bounds;
mod checker;
mod code;
mod copies;
mod init;
mod race;
mod regions;
mod report;
mod spinning;
mod turn;
mod watched;

use std::str::FromStr;

use softwarp_ir::lanes_where;

pub use checker::Checker;
pub use code::{Code, Origin};
pub use race::Precedence;
pub use regions::{Memory, Owner};
pub use report::{Finding, Kind, Moment, Reporter, Side, Suppression, is_note, sarif};
pub use watched::Watched;

/// Which checkers are on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    pub memory: bool,
    pub init: bool,
    pub race: bool,
    pub sync: bool,
    pub leak: bool,
}

impl Checks {
    pub const ALL: Checks = Checks { memory: true, init: true, race: true, sync: true, leak: true };

    pub fn any(self) -> bool {
        self != Checks::default()
    }
}

impl FromStr for Checks {
    /// What was expected.
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Checks, Self::Err> {
        const EXPECTED: &str = "all, or a list of memory, init, race, sync and leak";
        let mut checks = Checks::default();
        for name in list.split([',', ' ']).filter(|name| !name.is_empty()) {
            match name {
                "all" => checks = Checks::ALL,
                "memory" => checks.memory = true,
                "init" => checks.init = true,
                "race" => checks.race = true,
                "sync" => checks.sync = true,
                "leak" => checks.leak = true,
                _ => return Err(EXPECTED),
            }
        }
        if checks.any() { Ok(checks) } else { Err(EXPECTED) }
    }
}

/// A panic under a lock is reported as our bug where it is caught, and must not set off more.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[inline]
fn first_lane(mask: u32) -> usize {
    mask.trailing_zeros() as usize % softwarp_ir::WARP
}

/// Shadows are kept in pages of this many bytes of memory, each made when it is first needed.
const PAGE: u64 = 4096;
