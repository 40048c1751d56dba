//! Profiles for people and for programs.

mod page;
mod text;

use serde_json::{Value, json};

pub use self::page::page;
pub use self::text::text;
use crate::Profile;
use crate::hints::hints;
use crate::profile::Line;

const VERSION: u32 = 1;

/// Everything. `docs/profiling.md` describes it.
pub fn json(profiles: &[Profile]) -> Value {
    json!({ "version": VERSION, "kernels": costliest_first(profiles).map(kernel).collect::<Vec<_>>() })
}

fn costliest_first(profiles: &[Profile]) -> impl Iterator<Item = &Profile> {
    let mut sorted: Vec<_> = profiles.iter().collect();
    sorted.sort_by_cached_key(|profile| (std::cmp::Reverse(profile.metrics().cost()), &profile.facts.symbol));
    sorted.into_iter()
}

fn kernel(profile: &Profile) -> Value {
    let line = |line: &Line| {
        let (file, number) = place(profile, line);
        json!({
            "file": file,
            "line": number,
            "offset": line.first.offset,
            "instructions": line.indices,
            "cost": line.metrics.cost(),
            "metrics": line.metrics,
            "access": line.access,
            "hints": hints(line),
        })
    };
    let mut all = json!(profile);
    all["metrics"] = json!(profile.metrics());
    all["occupancy"]["limited_by"] = json!(profile.facts.occupancy.limited_by());
    all["lines"] = profile.lines().iter().map(line).collect();
    all
}

/// The compiled program's where the code says, and else the PTX's or the listing's.
fn place<'a>(profile: &'a Profile, line: &Line<'a>) -> (Option<&'a str>, Option<u32>) {
    match &line.first.source {
        Some(source) => (Some(&source.file), Some(source.line)),
        None => (profile.facts.file.as_deref(), line.first.line),
    }
}
