//! A summary for the terminal.

use std::fmt::{self, Write};

use softwarp_source::read_source;

use super::{costliest_first, place};
use crate::Profile;
use crate::hints::hints;
use crate::metrics::*;
use crate::profile::Line;

const KERNELS_IN_FULL: usize = 5;
const LINES: usize = 5;
const QUOTED_CHARACTERS: usize = 100;

pub fn text(profiles: &[Profile]) -> String {
    let mut text = String::new();
    for (index, profile) in costliest_first(profiles).enumerate() {
        let written = match index {
            ..KERNELS_IN_FULL => summary(&mut text, profile).and_then(|()| lines(&mut text, profile)),
            _ => writeln!(
                text,
                "kernel `{}`: {} instructions",
                profile.facts.kernel,
                profile.metrics().get(INSTRUCTIONS)
            ),
        };
        written.expect("writing to a string cannot fail");
    }
    text.trim_end().to_owned() + "\n"
}

fn summary(out: &mut String, profile: &Profile) -> fmt::Result {
    let (metrics, facts, occupancy) = (profile.metrics(), &profile.facts, &profile.facts.occupancy);
    let (count, size) = (|name| metrics.get(name), |[x, y, z]: [u32; 3]| format!("({x},{y},{z})"));
    let launches = if profile.launches == 1 {
        String::new()
    } else {
        format!("{} launches, the largest with ", profile.launches)
    };
    writeln!(
        out,
        "kernel `{}`: {launches}grid {}, block {}",
        facts.kernel,
        size(facts.grid),
        size(facts.block)
    )?;
    let lanes = count(ACTIVE_LANES) as f64 / count(INSTRUCTIONS).max(1) as f64;
    let flops = FLOPS.iter().zip(["half", "single", "double", "tensor"]).filter(|(name, _)| count(name) != 0);
    let flops: Vec<_> = flops.map(|(name, kind)| format!("{} {kind}", count(name))).collect();
    let (sectors, ideal) = (count(SECTORS), count(IDEAL_SECTORS));
    let rows = [
        ("instructions", true, format!("{}, with {lanes:.1} lanes active", count(INSTRUCTIONS))),
        (
            "branches",
            count(BRANCHES) != 0,
            format!("{}, of which {} diverge", count(BRANCHES), count(DIVERGENT)),
        ),
        (
            "global memory",
            sectors != 0,
            format!(
                "{} requests for {} bytes take {sectors} sectors; the ideal is {ideal}",
                count(REQUESTS),
                count(GLOBAL_BYTES)
            ),
        ),
        (
            "shared memory",
            count(WAVEFRONTS) != 0,
            format!(
                "{} bytes take {} wavefronts, with {} bank conflicts",
                count(SHARED_BYTES),
                count(WAVEFRONTS),
                count(CONFLICTS)
            ),
        ),
        ("local memory", count(LOCAL_BYTES) != 0, format!("{} bytes", count(LOCAL_BYTES))),
        (
            "atomic updates",
            count(ATOMICS) != 0,
            format!("{}, of which {} wait for another lane's", count(ATOMICS), count(CONTENDED)),
        ),
        ("float operations", !flops.is_empty(), flops.join(", ")),
        (
            "occupancy",
            true,
            format!(
                "{} of {} warps on {}, limited by {}",
                occupancy.warps,
                occupancy.max_warps,
                facts.device,
                occupancy.limited_by().join(" and ")
            ),
        ),
    ];
    rows.iter().filter(|row| row.1).try_for_each(|(name, _, value)| writeln!(out, "  {name:17}{value}"))
}

fn lines(out: &mut String, profile: &Profile) -> fmt::Result {
    let total = profile.metrics().cost() as f64;
    writeln!(out)?;
    for line in profile.lines().iter().take(LINES) {
        let position = match (place(profile, line), line.first.offset) {
            ((Some(file), Some(number)), _) => format!("{file}:{number}"),
            ((None, Some(number)), _) => format!("line {number}"),
            (_, offset) => format!("offset {:#x}", offset.unwrap_or(0)),
        };
        let share = 100.0 * line.metrics.cost() as f64 / total;
        writeln!(out, "{share:5.1}%  {position}  {:.QUOTED_CHARACTERS$}", quote(profile, line))?;
        hints(line).iter().try_for_each(|hint| writeln!(out, "        {hint}"))?;
    }
    writeln!(out)
}

/// The line of source, or else its most costly instruction.
fn quote(profile: &Profile, line: &Line) -> String {
    let source = line.first.source.as_ref();
    let quoted = source.and_then(|it| {
        Some(read_source(&it.file)?.lines().nth(it.line.checked_sub(1)? as usize)?.trim().to_owned())
    });
    let own = line.indices.iter().rev().map(|&index| &profile.instructions[index]);
    let costliest = own.max_by_key(|instruction| instruction.metrics.cost()).unwrap_or(line.first);
    quoted.unwrap_or_else(|| costliest.text.clone()).replace(char::is_control, " ")
}
