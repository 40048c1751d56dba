//! Fetches memory before a warp needs it, where the CPU cannot foresee that.
//!
//! A GPU's loops often jump by the size of the grid or of a matrix's row. The CPU's prefetchers stop at the
//! end of a page, so each trip would wait for memory. Outside loops, a later warp mostly takes up where this one ends.

use softwarp_ir::address::Space;

use super::Emitter;
use super::access::{Access, Offsets};
use super::text::{I32, I64, Value};

const TRIPS_AHEAD: u64 = 4;
const ROWS_AHEAD: usize = 24;
const LINE: usize = 64;

/// The most lines that are fetched for a row, in a loop and outside one.
const LINE_LIMIT: usize = 8;
const STREAM_LINE_LIMIT: usize = 4;

/// LLVM's numbers for the caches.
const FIRST_CACHE: u64 = 3;
const SECOND_CACHE: u64 = 2;

impl Emitter<'_> {
    pub(super) fn prefetch(&mut self, access: &Access) {
        let (Space::Global, Offsets::Rows { bases, stride: stride @ 1.., .. }) =
            (access.space, &access.offsets)
        else {
            return;
        };
        let lines = (*stride as usize * self.row).div_ceil(LINE);
        let (ahead, cache) = match self.plan.in_loop[self.block] {
            // The first cache has too few ways for strides that are powers of two.
            true if lines <= LINE_LIMIT => (self.trips_ahead(bases[0]), SECOND_CACHE),
            false if lines <= STREAM_LINE_LIMIT => {
                (bases[0].ty.constant((ROWS_AHEAD * lines * LINE) as u64), FIRST_CACHE)
            }
            _ => return,
        };
        let [for_reading, cache, data] = [0, cache, 1].map(|word| I32.constant(word));
        for &base in bases {
            let offset = self.f.binary("add", base, ahead);
            let first = self.f.offset(access.area, offset);
            for line in 0..lines {
                let pointer = self.f.offset(first, (line * LINE) as u64);
                self.f.call("prefetch.p0", None, &[pointer, for_reading, cache, data]);
            }
        }
    }

    /// How far an offset will move in the next trips, if it goes on as it has.
    fn trips_ahead(&mut self, now: Value) -> Value {
        // Warps take turns at barriers, so each remembers its own last trip. Before the first, it is anything.
        let all = self.f.array(I64, self.plan.geometry.most_warps());
        let own = self.per_warp(all, I64.constant(8));
        let last = self.f.load(now.ty, own);
        let last = self.f.define(now.ty, format_args!("freeze {last}"));
        self.f.store(own, now);
        let step = self.f.binary("sub", now, last);
        self.f.binary("mul", step, TRIPS_AHEAD)
    }
}
