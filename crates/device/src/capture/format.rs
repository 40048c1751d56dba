//! What is in the archive. Every later release must open what this one writes.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::MemoryKind;

pub const VERSION: u32 = 1;

pub const MANIFEST: &str = "launch.json";
pub const CODE: &str = "code";
pub const PARAMS: &str = "params";

pub fn memory_entry(address: u64) -> String {
    format!("memory/{address:x}")
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub device: String,
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared: u32,
    pub cooperative: bool,
    pub stack_limit: u32,
    /// Among its context's launches, from 1.
    pub number: u64,
    /// From the base of device memory to its high-water mark.
    pub arena: Range<u64>,
    pub module: ModuleData,
    pub heap: Heap,
    /// In order of their addresses.
    pub memory: Vec<Region>,
}

#[derive(Serialize, Deserialize)]
pub struct ModuleData {
    pub address: u64,
    /// Whether its variables have the gaps that checkers want.
    pub spaced: bool,
    pub offsets: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Heap {
    pub size: u64,
    /// None before the first `malloc`.
    pub address: Option<u64>,
    pub blocks: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Region {
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    pub writable: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Device,
    Managed,
    Host,
}

impl From<MemoryKind> for Kind {
    fn from(kind: MemoryKind) -> Kind {
        match kind {
            MemoryKind::Device | MemoryKind::Module | MemoryKind::Runtime => Kind::Device,
            MemoryKind::Managed => Kind::Managed,
            MemoryKind::Pinned | MemoryKind::Registered => Kind::Host,
        }
    }
}

impl From<Kind> for MemoryKind {
    fn from(kind: Kind) -> MemoryKind {
        match kind {
            Kind::Device => MemoryKind::Device,
            Kind::Managed => MemoryKind::Managed,
            Kind::Host => MemoryKind::Pinned,
        }
    }
}
