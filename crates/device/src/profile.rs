//! The limits of each GPU generation, from the CUDA programming guide's table of compute capabilities.

use std::fmt;

use softwarp_ir::WARP;

const KIB: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The compute capability without its dot, such as 86.
    pub sm: u32,
    pub blocks_per_multiprocessor: u32,
    pub threads_per_multiprocessor: u32,
    pub shared_per_multiprocessor: u32,
    /// The most shared memory that a kernel can opt in to.
    pub max_shared_per_block: u32,
}

const fn profile(sm: u32, blocks: u32, threads: u32, shared_kib: u32, block_shared_kib: u32) -> Profile {
    Profile {
        sm,
        blocks_per_multiprocessor: blocks,
        threads_per_multiprocessor: threads,
        shared_per_multiprocessor: shared_kib * KIB,
        max_shared_per_block: block_shared_kib * KIB,
    }
}

const DEFAULT: Profile = profile(86, 16, 1536, 100, 99);

impl Profile {
    pub const ALL: &[Profile] = &[
        profile(35, 16, 2048, 48, 48),
        profile(37, 16, 2048, 112, 48),
        profile(50, 32, 2048, 64, 48),
        profile(52, 32, 2048, 96, 48),
        profile(60, 32, 2048, 64, 48),
        profile(61, 32, 2048, 96, 48),
        profile(70, 32, 2048, 96, 96),
        profile(75, 16, 1024, 64, 64),
        profile(80, 32, 2048, 164, 163),
        DEFAULT,
        profile(87, 16, 1536, 164, 163),
        profile(89, 24, 1536, 100, 99),
        profile(90, 32, 2048, 228, 227),
        profile(100, 32, 2048, 228, 227),
        profile(103, 32, 2048, 228, 227),
        profile(110, 24, 1536, 228, 227),
        profile(120, 24, 1536, 100, 99),
        profile(121, 24, 1536, 100, 99),
    ];

    /// The same on every host, because programs size their grids by it and kernels can read it.
    pub const MULTIPROCESSORS: u32 = 16;
    pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
    pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
    pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
    /// Without opting in to more.
    pub const SHARED_PER_BLOCK: u32 = 48 * KIB;
    pub const LOCAL_PER_THREAD: u32 = 512 * KIB;
    pub const CONSTANT_MEMORY: u32 = 64 * KIB;
    pub const REGISTERS_PER_BLOCK: u32 = 64 * KIB;
    pub const PORTABLE_CLUSTER: u32 = 8;
    pub const MAX_CLUSTER: u32 = 16;

    /// Takes `sm_90`, and the same with nvcc's suffix `a` or `f`.
    pub fn named(name: &str) -> Option<Profile> {
        let number = name.strip_prefix("sm_")?;
        let sm: u32 = number.strip_suffix(['a', 'f']).unwrap_or(number).parse().ok()?;
        Self::ALL.iter().copied().find(|profile| profile.sm == sm)
    }

    /// Shared memory that the system takes from each block's multiprocessor.
    pub fn reserved_shared(&self) -> u32 {
        if self.sm >= 80 { KIB } else { 0 }
    }

    pub fn registers_per_multiprocessor(&self) -> u32 {
        if self.sm == 37 { 2 * Self::REGISTERS_PER_BLOCK } else { Self::REGISTERS_PER_BLOCK }
    }

    pub fn warps_per_multiprocessor(&self) -> u32 {
        self.threads_per_multiprocessor / WARP as u32
    }

    /// How many such blocks a multiprocessor holds at once; 0 if none fits. Registers count only where the
    /// code says how many it has.
    pub fn occupancy(&self, threads: u32, shared: u64, registers: Option<u32>) -> u32 {
        if !(1..=Self::MAX_THREADS_PER_BLOCK).contains(&threads) || shared > self.max_shared_per_block.into()
        {
            return 0;
        }
        self.occupancy_limits(threads, shared as u32, registers).map(|(_, blocks)| blocks).min().unwrap_or(0)
    }

    /// How many blocks each resource would allow, of those that a valid block needs.
    pub(crate) fn occupancy_limits(
        &self,
        threads: u32,
        shared: u32,
        registers: Option<u32>,
    ) -> impl Iterator<Item = (&'static str, u32)> {
        let warps = threads.div_ceil(WARP as u32);
        let shared_unit = if self.sm >= 80 { 128 } else { 256 };
        let shared = (shared + self.reserved_shared()).next_multiple_of(shared_unit);
        // A warp takes registers 256 at a time, from one of the multiprocessor's partitions.
        let partitions = if self.sm == 60 { 2 } else { 4 };
        let per_warp = (registers.unwrap_or(0).min(256) * WARP as u32).next_multiple_of(256);
        let fits_a_block = per_warp * warps.next_multiple_of(4) <= Self::REGISTERS_PER_BLOCK;
        let per_partition = (self.registers_per_multiprocessor() / partitions).checked_div(per_warp);
        let limits = [
            ("blocks", Some(self.blocks_per_multiprocessor)),
            ("warps", Some(self.warps_per_multiprocessor() / warps)),
            ("shared_mem", self.shared_per_multiprocessor.checked_div(shared)),
            ("registers", per_partition.map(|fit| if fits_a_block { fit * partitions / warps } else { 0 })),
        ];
        limits.into_iter().filter_map(|(name, blocks)| Some((name, blocks?)))
    }
}

impl Default for Profile {
    fn default() -> Self {
        DEFAULT
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sm_{}", self.sm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occupancy_is_the_tightest_limit() {
        let ampere = Profile::default();
        assert_eq!(ampere.occupancy(32, 0, None), 16);
        assert_eq!(ampere.occupancy(257, 0, None), 5);
        assert_eq!(ampere.occupancy(32, 25 * 1024, None), 3);
        assert_eq!(ampere.occupancy(32, 99 * 1024, None), 1);
        assert_eq!(ampere.occupancy(32, 99 * 1024 + 1, None), 0);
        assert_eq!(ampere.occupancy(1024, 0, Some(65)), 0);
    }

    /// The programming guide's example: on 6.x, a 65th register halves the blocks of 512 threads.
    #[test]
    fn registers_limit_occupancy() {
        let pascal = Profile::named("sm_61").unwrap();
        assert_eq!([64, 65].map(|registers| pascal.occupancy(512, 0, Some(registers))), [2, 1]);
        let blocks =
            |name, threads, registers| Profile::named(name).unwrap().occupancy(threads, 0, Some(registers));
        assert_eq!(
            [blocks("sm_60", 64, 48), blocks("sm_61", 64, 48), blocks("sm_37", 1024, 128)],
            [21, 20, 0]
        );
    }
}
