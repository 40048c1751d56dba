//! Names for the warps and threads of a launch.

use softwarp_ir::WARP;
use softwarp_machine::{Shape, coordinates};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Warp {
    pub block: [u32; 3],
    pub number: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    pub warp: Warp,
    pub lane: usize,
}

pub fn spell([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// The inverse of [`coordinates`].
fn index(point: [u32; 3], size: [u32; 3]) -> u64 {
    (0..3).rev().fold(0, |index, axis| index * u64::from(size[axis]) + u64::from(point[axis]))
}

impl Warp {
    /// Its block's cluster, and the block's rank in that.
    pub fn cluster(self, shape: &Shape) -> (u64, usize) {
        let size = shape.cluster_shape();
        let divided = |point: [u32; 3]| [0, 1, 2].map(|axis| point[axis] / size[axis]);
        (
            index(divided(self.block), divided(shape.grid)),
            index([0, 1, 2].map(|axis| self.block[axis] % size[axis]), size) as usize,
        )
    }

    /// The lanes that it starts with.
    pub fn lanes(self, shape: &Shape) -> u32 {
        let count = (shape.threads_per_block() as usize).saturating_sub(self.number * WARP).min(WARP);
        ((1u64 << count) - 1) as u32
    }

    /// `lane` if it is in `mask`, and else the lowest that is.
    pub fn nearest(self, lane: usize, mask: u32) -> Thread {
        Thread {
            warp: self,
            lane: if mask >> lane & 1 != 0 { lane } else { mask.trailing_zeros() as usize % WARP },
        }
    }
}

impl Thread {
    pub fn at(block: [u32; 3], thread: [u32; 3], shape: &Shape) -> Thread {
        let index = index(thread, shape.block) as usize;
        Thread { warp: Warp { block, number: index / WARP }, lane: index % WARP }
    }

    pub fn coordinates(self, shape: &Shape) -> [u32; 3] {
        coordinates((self.warp.number * WARP + self.lane) as u64, shape.block)
    }

    pub fn is_in(self, mask: u32) -> bool {
        mask >> self.lane & 1 != 0
    }

    pub fn describe(self, shape: &Shape) -> String {
        let (block, thread) = (spell(self.warp.block), spell(self.coordinates(shape)));
        format!("block {block}, thread {thread}, warp {}, lane {}", self.warp.number, self.lane)
    }
}
