//! The state of one running block.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use softwarp_ir::ops::Special;
use softwarp_ir::{Lanes, Location, WARP, lanes_of, with_widest_vectors};

use crate::launch::coordinates;
use crate::{Fault, FaultKind, Halt, Launch, MAX_WARPS, Tally};

/// Bytes that are mapped on each side of every area that compiled code addresses, so that it may load a
/// whole row of lanes of which only some are in bounds.
pub const MARGIN: u64 = 4096;

/// Trips around polling loops that a block makes before a strand parks.
pub const YIELD_TRIPS: u32 = 16;

/// The part of a [`Context`] that compiled code reads. Pointers are kept as numbers.
///
/// Local memory is interleaved, so that lanes using one address touch adjacent words: byte `b` of lane
/// `l` of warp `w` is at `local + w * local_size * 32 + b / 4 * 128 + l * 4 + b % 4`.
#[derive(Clone, Debug, Default)]
#[repr(C)]
pub struct Frame {
    /// By [`Special`], apart from those that differ within a block.
    pub specials: [u64; Special::ALL.len()],
    /// The lanes of each warp that have not exited.
    pub live: [u32; MAX_WARPS],
    pub params: u64,
    pub params_size: u64,
    /// This block's shared memory.
    pub shared: u64,
    /// A multiple of 256: like a GPU, we hand out shared memory in units.
    pub shared_size: u64,
    pub local: u64,
    pub local_size: u64,
    pub const_size: u64,
    pub global_start: u64,
    /// A multiple of the page size. The arena may have grown since.
    pub global_size: u64,
    /// The launch's stop flag.
    pub stop: u64,
    /// Counts down from [`YIELD_TRIPS`].
    pub trips: u32,
    /// How many more blocks along x the engine may start by itself, once all threads of this one have exited.
    /// It counts this down and `BlockX` up, and revives every lane. Small blocks would otherwise spend as
    /// long being started as running.
    pub following: u32,
}

pub struct Context {
    pub(crate) frame: Frame,
    pub(crate) launch: Arc<Launch>,
    /// The distance between the shared memories of the cluster's blocks.
    pub(crate) shared_stride: u64,
    /// For each warp, the sources that parked lanes have posted, and then their results.
    pub(crate) mail: Vec<Vec<Lanes>>,
    pub(crate) last_clock: u64,
    pub(crate) tally: Option<Box<dyn Tally>>,
    /// The coordinates of each warp's lanes, by axis, for as many warps as have asked.
    pub(crate) threads: Vec<[[u16; WARP]; 3]>,
}

impl Context {
    #[inline]
    pub fn launch(&self) -> &Arc<Launch> {
        &self.launch
    }

    #[inline]
    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    /// For compiled code, which writes only what the fields say. The frame is what keeps accesses in bounds.
    #[inline]
    pub fn frame_pointer(&mut self) -> *mut Frame {
        &raw mut self.frame
    }

    #[inline]
    pub fn exit(&mut self, warp: usize, mask: u32) {
        self.frame.live[warp] &= !mask;
    }

    #[inline]
    pub fn check_stop(&self) -> Result<(), Halt> {
        if self.launch.stop.load(Ordering::Relaxed) { Err(Halt::Stopped) } else { Ok(()) }
    }

    /// Counts a trip around a polling loop, and says whether its strand should now park.
    #[inline]
    pub fn should_yield(&mut self) -> bool {
        let spent = self.frame.trips == 0;
        self.frame.trips = if spent { YIELD_TRIPS } else { self.frame.trips - 1 };
        spent
    }

    pub fn block(&self) -> [u32; 3] {
        [Special::BlockX, Special::BlockY, Special::BlockZ]
            .map(|axis| self.frame.specials[axis as usize] as u32)
    }

    pub(crate) fn thread(&self, warp: usize, lane: usize) -> [u32; 3] {
        coordinates((warp * WARP + lane) as u64, self.launch.shape.block)
    }

    pub(crate) fn read_special(&mut self, special: Special, warp: usize, values: &mut Lanes) {
        while self.threads.len() <= warp {
            let threads: [_; WARP] = std::array::from_fn(|lane| self.thread(self.threads.len(), lane));
            self.threads.push([0, 1, 2].map(|axis| threads.map(|thread| thread[axis] as u16)));
        }
        let axis =
            [Special::ThreadX, Special::ThreadY, Special::ThreadZ].iter().position(|&it| it == special);
        with_widest_vectors(
            #[inline(always)]
            || match (special, axis) {
                (_, Some(axis)) => *values = self.threads[warp][axis].map(u64::from),
                (Special::Lane, _) => *values = std::array::from_fn(|lane| lane as u64),
                (Special::Warp, _) => *values = [warp as u64; WARP],
                _ => *values = [self.frame.specials[special as usize]; WARP],
            },
        );
    }

    /// A fault of the lowest lane of `mask`.
    #[cold]
    pub fn fault(&self, kind: FaultKind, at: Location, warp: usize, mask: u32) -> Halt {
        let thread = self.thread(warp, mask.trailing_zeros() as usize % WARP);
        Halt::Fault(Box::new(Fault { kind, at, block: self.block(), thread }))
    }

    /// Whether the lanes `mask` include every live lane that their member masks name.
    #[inline]
    pub fn all_members_present(&self, warp: usize, mask: u32, members: &Lanes) -> bool {
        let absent = self.frame.live[warp] & !mask;
        absent == 0 || lanes_of(mask).all(|lane| members[lane] as u32 & absent == 0)
    }

    /// Leaves the sources of an operation that the lanes `mask` are about to park at.
    pub fn post<'a>(&mut self, warp: usize, mask: u32, srcs: impl IntoIterator<Item = &'a Lanes>) {
        let mail = &mut self.mail[warp];
        for (index, src) in srcs.into_iter().enumerate() {
            if index == mail.len() {
                mail.push([0; WARP]);
            }
            lanes_of(mask).for_each(|lane| mail[index][lane] = src[lane]);
        }
    }

    /// The results of the operations that a warp's lanes were parked at. There may be more than they have.
    pub fn results(&self, warp: usize) -> &[Lanes] {
        &self.mail[warp]
    }
}
