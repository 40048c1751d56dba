//! A kernel's counts by instruction and by line, as plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use softwarp_ir::address::Space;
use softwarp_ir::notes::Flow;
use softwarp_ir::{Op, WARP, lanes_of};

use crate::classes::{class, count_flops};
use crate::counting::{Count, Request, SPACES, Traffic};
use crate::metrics::{ACTIVE_LANES, BRANCHES, DIVERGENT, INSTRUCTIONS, Metrics};
use crate::probes::{Plan, Probe};
use crate::requests::PERIOD;

/// What the device knows of a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// Demangled, and as it is in the code.
    pub kernel: String,
    pub symbol: String,
    /// The PTX or the listing, if it was read from a file.
    pub file: Option<String>,
    #[serde(skip)]
    pub sources: BTreeMap<u16, String>,
    pub device: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub occupancy: Occupancy,
}

impl Facts {
    pub(crate) fn threads(&self) -> u128 {
        self.grid.iter().chain(&self.block).map(|&size| u128::from(size)).product()
    }
}

/// What one multiprocessor holds at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occupancy {
    pub blocks: u32,
    pub warps: u32,
    pub max_warps: u32,
    /// The blocks that each resource would allow: `blocks`, `warps`, `shared_mem`, and `registers` if the code says.
    pub limits: BTreeMap<String, u32>,
}

impl Occupancy {
    pub(crate) fn limited_by(&self) -> Vec<&str> {
        self.limits.iter().filter(|&(_, &blocks)| blocks == self.blocks).map(|(name, _)| &**name).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// Of the largest launch.
    #[serde(flatten)]
    pub facts: Facts,
    pub launches: u64,
    /// All of the kernel's, in order, even those that never ran.
    pub(crate) instructions: Vec<Instruction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Instruction {
    pub text: String,
    pub function: String,
    /// In the PTX or the listing.
    pub line: Option<u32>,
    pub offset: Option<u32>,
    pub source: Option<Source>,
    pub class: String,
    pub metrics: Metrics,
    pub access: Option<Access>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Source {
    pub file: String,
    pub line: u32,
}

/// The request of an instruction that was furthest from its ideal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Access {
    pub space: String,
    pub size: u32,
    /// For each lane that took part, from the multiple of 128 at or below the lowest.
    pub offsets: Vec<Option<u64>>,
    /// The step from one lane to the next, if most have the same.
    pub stride: Option<i64>,
    /// Sectors or wavefronts.
    pub taken: u64,
    pub ideal: u64,
    /// Whether all of the instruction's requests had just one address.
    pub one_address: bool,
}

impl Access {
    fn new(space: Space, size: u32, traffic: &Traffic) -> Option<Access> {
        let &Request { addresses, mask, cost } =
            traffic.worst.as_deref().filter(|_| space != Space::Local)?;
        let base = lanes_of(mask).map(|lane| addresses[lane]).min()? / PERIOD * PERIOD;
        let offsets = (0..WARP).map(|lane| (mask >> lane & 1 != 0).then(|| addresses[lane] - base)).collect();
        let steps: Vec<i64> = lanes_of(mask & mask >> 1)
            .map(|lane| addresses[lane + 1].wrapping_sub(addresses[lane]) as i64)
            .collect();
        let is_usual = |step: &i64| 2 * steps.iter().filter(|&other| other == step).count() > steps.len();
        let (stride, one_address) = (steps.iter().copied().find(is_usual), !traffic.spread.0);
        Some(Access {
            space: space.to_string(),
            size,
            offsets,
            stride,
            taken: cost.taken,
            ideal: cost.ideal,
            one_address,
        })
    }

    pub fn excess(&self) -> u64 {
        self.taken - self.ideal
    }
}

/// The instructions of a line of source, or else one instruction.
pub(crate) struct Line<'a> {
    pub indices: Vec<usize>,
    pub first: &'a Instruction,
    pub metrics: Metrics,
    pub access: Option<&'a Access>,
}

impl Profile {
    pub(crate) fn new(plan: &Plan, all: &[Vec<Count>], launches: u64, facts: Facts) -> Profile {
        let statements = &plan.statements;
        let mut ops: Vec<Vec<(Op, u64)>> = vec![Vec::new(); statements.len()];
        let (mut executed, mut diverged) = (vec![(0, 0); statements.len()], vec![0; statements.len()]);
        for (number, probe) in plan.probes.iter().enumerate() {
            let Probe::Run(run) = probe else { continue };
            let sum = |part: fn(&Count) -> u64| all.iter().map(|counts| part(&counts[number])).sum::<u64>();
            let (warps, lanes) = (sum(|count| count.warps), sum(|count| count.lanes));
            run.starts
                .iter()
                .for_each(|&index| executed[index] = (executed[index].0 + warps, executed[index].1 + lanes));
            run.ops.iter().for_each(|&(index, op)| ops[index].push((op, lanes)));
            run.branch.inspect(|&index| diverged[index] += sum(|count| count.diverged));
        }
        let instruction = |(index, statement): (usize, &softwarp_ir::notes::Statement)| {
            let (mut metrics, at) = (Metrics::default(), statement.at);
            let class = class(statement.flow, ops[index].iter().map(|&(op, _)| op));
            let (warps, lanes) = executed[index];
            if warps != 0 && statement.flow != Flow::End {
                metrics.add(INSTRUCTIONS, warps);
                metrics.add(ACTIVE_LANES, lanes);
                metrics.add(format!("instructions_{class}"), warps);
                count_flops(&mut metrics, &ops[index]);
                if statement.flow != Flow::Next {
                    metrics.add(BRANCHES, warps);
                    // A jump through a table is several branches here.
                    metrics.add(DIVERGENT, diverged[index].min(warps));
                }
            }
            let source = at
                .source
                .and_then(|it| Some(Source { file: facts.sources.get(&it.file)?.clone(), line: it.line }));
            let (text, function, line) = (
                statement.text.clone(),
                statement.function.to_string(),
                Some(at.line).filter(|&line| line != 0),
            );
            Instruction {
                text,
                function,
                line,
                offset: at.offset,
                source,
                class: class.into(),
                metrics,
                access: None,
            }
        };
        let mut instructions: Vec<_> = statements.iter().enumerate().map(instruction).collect();
        for (probe, count) in all.iter().flat_map(|counts| plan.probes.iter().zip(counts)) {
            let (&Probe::Access(index, reach), Some(traffic)) = (probe, count.traffic.as_deref()) else {
                continue;
            };
            let Instruction { metrics, access, .. } = &mut instructions[index];
            for (space, traffic) in
                SPACES.into_iter().zip(traffic).filter(|(_, traffic)| traffic.requests != 0)
            {
                metrics.add_traffic(reach, space, traffic);
                let both = access
                    .take()
                    .into_iter()
                    .chain(reach.size.and_then(|size| Access::new(space, size, traffic)));
                *access = both.max_by_key(|access| (access.excess(), !access.one_address));
            }
        }
        Profile { facts, launches, instructions }
    }

    pub(crate) fn metrics(&self) -> Metrics {
        Metrics::sum(self.instructions.iter().map(|instruction| &instruction.metrics))
    }

    /// Those that ran, the most costly first.
    pub(crate) fn lines(&self) -> Vec<Line<'_>> {
        let mut groups: BTreeMap<Result<&Source, usize>, Vec<usize>> = BTreeMap::new();
        for (index, instruction) in self.instructions.iter().enumerate() {
            groups.entry(instruction.source.as_ref().ok_or(index)).or_default().push(index);
        }
        let line = |indices: Vec<usize>| {
            let own = || indices.iter().map(|&index| &self.instructions[index]);
            let waste = |it: &&Instruction| {
                (it.metrics.cost() - it.metrics.get(INSTRUCTIONS))
                    * it.access.as_ref().map_or(0, |it| it.excess() + 1)
            };
            let access = own()
                .rev()
                .filter(|it| it.access.is_some())
                .max_by_key(waste)
                .and_then(|it| it.access.as_ref());
            Line {
                first: &self.instructions[indices[0]],
                metrics: Metrics::sum(own().map(|it| &it.metrics)),
                access,
                indices,
            }
        };
        let mut lines: Vec<_> =
            groups.into_values().map(line).filter(|line| line.metrics.cost() != 0).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.metrics.cost()));
        lines
    }
}
