//! What one warp's access costs, by the rules of the CUDA programming guide.

use softwarp_ir::{Lanes, WARP, lanes_of};

pub const SECTOR: u64 = 32;
const BANKS: u64 = 32;
const BANK_WIDTH: u64 = 4;

/// Costs repeat when all addresses move by this much.
pub const PERIOD: u64 = BANKS * BANK_WIDTH;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Sectors of global memory, or wavefronts of shared memory.
    pub taken: u64,
    /// As few as the same bytes could take.
    pub ideal: u64,
    /// Lanes whose address an earlier lane has too.
    pub repeated: u64,
}

/// The addresses of the lanes, in order and each once.
fn distinct(addresses: &Lanes, mask: u32, buffer: &mut Lanes) -> usize {
    let count = lanes_of(mask).zip(&mut *buffer).map(|(lane, slot)| *slot = addresses[lane]).count();
    buffer[..count].sort_unstable();
    let mut kept = 0;
    for index in 0..count {
        buffer[kept] = buffer[index];
        kept += usize::from(kept == 0 || buffer[kept - 1] != buffer[kept]);
    }
    kept
}

/// An access is aligned to its size, which is at most a sector, so it lies in one.
pub fn global(addresses: &Lanes, mask: u32, size: u64) -> Cost {
    let mut sorted = [0; WARP];
    let count = distinct(addresses, mask, &mut sorted);
    Cost {
        taken: sorted[..count].chunk_by(|a, b| a / SECTOR == b / SECTOR).count() as u64,
        ideal: (count as u64 * size).div_ceil(SECTOR),
        repeated: u64::from(mask.count_ones()) - count as u64,
    }
}

/// A bank serves one word at a time, to any number of lanes. Accesses of 8 or 16 bytes go by halves or quarters of
/// the warp.
pub fn shared(addresses: &Lanes, mask: u32, size: u64) -> Cost {
    let (width, mut sorted) = (size.max(BANK_WIDTH), [0; WARP]);
    let (lanes, words) = ((PERIOD / width) as usize, addresses.map(|address| address >> width.ilog2()));
    let repeated = u64::from(mask.count_ones()) - distinct(addresses, mask, &mut sorted) as u64;
    let phases = (0..WARP).step_by(lanes).map(|first| mask & u32::MAX >> (WARP - lanes) << first);
    phases.filter(|&phase| phase != 0).fold(Cost { repeated, ..Cost::default() }, |cost, phase| {
        let (count, mut queues) = (distinct(&words, phase, &mut sorted), [0u8; WARP]);
        sorted[..count].iter().for_each(|&word| queues[word as usize & (lanes - 1)] += 1);
        Cost {
            taken: cost.taken + u64::from(queues.into_iter().max().unwrap_or(0)),
            ideal: cost.ideal + 1,
            ..cost
        }
    })
}

/// A bulk copy moves one run of bytes.
pub fn bulk(address: u64, size: u64, unit: u64) -> Cost {
    Cost { taken: (address % unit + size).div_ceil(unit), ideal: size.div_ceil(unit), repeated: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strided(first: u64, stride: u64) -> Lanes {
        std::array::from_fn(|lane| first + lane as u64 * stride)
    }

    #[test]
    fn a_stride_of_words_conflicts_by_its_common_factor_with_32() {
        let ways = [0, 1, 2, 3, 4, 12, 32, 33].map(|words| shared(&strided(0, 4 * words), u32::MAX, 4).taken);
        assert_eq!(ways, [1, 1, 2, 1, 4, 4, 32, 1]);
    }

    #[test]
    fn wide_and_narrow_accesses_in_a_row_do_not_conflict() {
        let costs = [1, 8, 16].map(|size| shared(&strided(0, size), u32::MAX, size));
        assert_eq!(costs.map(|cost| (cost.taken, cost.ideal)), [(1, 1), (2, 2), (4, 4)]);
    }

    #[test]
    fn only_active_lanes_count() {
        assert_eq!(global(&strided(0, 64), 0b1011, 4), Cost { taken: 3, ideal: 1, repeated: 0 });
        assert_eq!(shared(&strided(0, 128), 0b1011, 4), Cost { taken: 3, ideal: 1, repeated: 0 });
    }
}
