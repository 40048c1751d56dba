//! The names of the counts. One with `__` or `memory_` in it is Nsight Compute's name for the same thing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use softwarp_ir::address::Space;
use softwarp_ir::ops::Reach;

use crate::counting::Traffic;

pub const INSTRUCTIONS: &str = "smsp__inst_executed.sum";
pub const ACTIVE_LANES: &str = "smsp__thread_inst_executed.sum";
pub const BRANCHES: &str = "branches";
pub const DIVERGENT: &str = "divergent_branches";
pub const REQUESTS: &str = "global_requests";
pub const SECTORS: &str = "memory_l2_theoretical_sectors_global";
pub const IDEAL_SECTORS: &str = "memory_l2_theoretical_sectors_global_ideal";
pub const WAVEFRONTS: &str = "memory_l1_wavefronts_shared";
pub const IDEAL_WAVEFRONTS: &str = "memory_l1_wavefronts_shared_ideal";
pub const CONFLICTS: &str = "shared_bank_conflicts";
pub const ATOMICS: &str = "atomic_updates";
pub const CONTENDED: &str = "atomic_updates_contended";
pub const GLOBAL_BYTES: &str = "global_bytes";
pub const SHARED_BYTES: &str = "shared_bytes";
pub const LOCAL_BYTES: &str = "local_bytes";
pub const FLOPS: [&str; 4] = ["flop_count_hp", "flop_count_sp", "flop_count_dp", "flop_count_tensor"];

/// A count that is not there is 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metrics(BTreeMap<String, u64>);

impl Metrics {
    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn add(&mut self, name: impl Into<String>, count: u64) {
        *self.0.entry(name.into()).or_default() += count;
    }

    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Metrics>) -> Metrics {
        let mut sum = Metrics::default();
        parts.into_iter().flat_map(|part| &part.0).for_each(|(name, &count)| sum.add(name, count));
        sum
    }

    /// What lines are ranked by: one for each instruction, sector, wavefront and contended update.
    pub fn cost(&self) -> u64 {
        [INSTRUCTIONS, SECTORS, WAVEFRONTS, CONTENDED].map(|name| self.get(name)).iter().sum()
    }

    pub(crate) fn add_traffic(&mut self, reach: Reach, space: Space, traffic: &Traffic) {
        let &Traffic { requests, bytes, cost, .. } = traffic;
        let totals: &[_] = match space {
            Space::Global => &[
                (REQUESTS, requests),
                (SECTORS, cost.taken),
                (IDEAL_SECTORS, cost.ideal),
                (GLOBAL_BYTES, bytes),
            ],
            Space::Shared => &[
                (WAVEFRONTS, cost.taken),
                (IDEAL_WAVEFRONTS, cost.ideal),
                (CONFLICTS, cost.taken - cost.ideal),
                (SHARED_BYTES, bytes),
            ],
            _ => &[(LOCAL_BYTES, bytes)],
        };
        totals.iter().for_each(|&(name, count)| self.add(name, count));
        let op = match reach {
            Reach { size: Some(size), reads: true, writes: true, .. } => {
                self.add(ATOMICS, bytes / u64::from(size));
                return self.add(CONTENDED, cost.repeated);
            }
            Reach { size: None, .. } => return,
            Reach { writes: true, .. } => "st",
            _ => "ld",
        };
        let counts: &[_] = match space {
            Space::Global => {
                &[("l1tex__t_requests_pipe_lsu", requests), ("l1tex__t_sectors_pipe_lsu", cost.taken)]
            }
            Space::Shared => &[
                ("l1tex__data_pipe_lsu_wavefronts", cost.taken),
                ("l1tex__data_bank_conflicts_pipe_lsu", cost.taken - cost.ideal),
            ],
            _ => &[("l1tex__t_requests_pipe_lsu", requests)],
        };
        counts.iter().for_each(|(stem, count)| self.add(format!("{stem}_mem_{space}_op_{op}.sum"), *count));
    }
}
