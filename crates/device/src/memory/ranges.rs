//! Hands out parts of an address range, low addresses first, in logarithmic time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

/// How many free ranges that might be too small are tried before one that is surely large enough.
const TRIES: usize = 16;

/// A guarded range is followed by a gap of its own size, or of this.
const LARGEST_GAP: u64 = 64 << 10;

/// The most bytes that are held back after they are given back.
const QUARANTINE: u64 = 256 << 20;

pub struct Ranges {
    /// Each free range's end, by its start. No two touch.
    free: BTreeMap<u64, u64>,
    /// The starts of the free ranges, by the logarithm of their size.
    classes: [BTreeSet<u64>; 64],
    /// Whether stray accesses should land in no range: past the end of one, or in one that was given back.
    is_guarded: bool,
    /// Oldest first, and their total size.
    held_back: (VecDeque<Range<u64>>, u64),
}

impl Ranges {
    pub fn new(all: Range<u64>, is_guarded: bool) -> Self {
        let (free, held_back) = Default::default();
        let mut ranges =
            Self { free, classes: std::array::from_fn(|_| BTreeSet::new()), is_guarded, held_back };
        ranges.insert(all);
        ranges
    }

    pub fn with_gap(&self, Range { start, end }: Range<u64>) -> Range<u64> {
        start..end.saturating_add(if self.is_guarded { (end - start).min(LARGEST_GAP) } else { 0 })
    }

    /// `size` is above 0, and `align` is a power of two.
    pub fn take(&mut self, size: u64, align: u64) -> Option<Range<u64>> {
        let spaced = self.with_gap(0..size).end;
        let start = self.place(spaced, align).or_else(|| {
            self.hold_back_only(0);
            self.place(spaced, align)
        })?;
        Some(start..start + size)
    }

    /// Takes just this range, if it is free.
    pub fn claim(&mut self, range: Range<u64>) -> bool {
        let around = self
            .free
            .range(..=range.start)
            .next_back()
            .filter(|&(_, &end)| range.end <= end && !range.is_empty());
        let Some((&start, &end)) = around else { return false };
        self.remove(start);
        self.insert(start..range.start);
        self.insert(range.end..end);
        true
    }

    pub fn give_back(&mut self, range: Range<u64>) {
        let range = self.with_gap(range);
        self.held_back.1 += range.end - range.start;
        self.held_back.0.push_back(range);
        self.hold_back_only(if self.is_guarded { QUARANTINE } else { 0 });
    }

    fn hold_back_only(&mut self, bytes: u64) {
        while self.held_back.1 > bytes
            && let Some(range) = self.held_back.0.pop_front()
        {
            self.held_back.1 -= range.end - range.start;
            self.merge(range);
        }
    }

    fn place(&mut self, size: u64, align: u64) -> Option<u64> {
        let place = |&start: &u64| {
            let aligned = start.checked_next_multiple_of(align)?;
            (aligned.checked_add(size)? <= self.free[&start]).then_some((start, aligned))
        };
        let classes = &self.classes[size.ilog2() as usize..];
        let lowest =
            |tries| classes.iter().filter_map(|class| class.iter().take(tries).find_map(place)).min();
        let (start, aligned) = lowest(TRIES).or_else(|| lowest(usize::MAX))?;
        let end = self.remove(start)?;
        self.insert(start..aligned);
        self.insert(aligned + size..end);
        Some(aligned)
    }

    fn merge(&mut self, Range { mut start, end }: Range<u64>) {
        if let Some((&before, _)) = self.free.range(..start).next_back().filter(|&(_, &end)| end == start) {
            self.remove(before);
            start = before;
        }
        let end = self.remove(end).unwrap_or(end);
        self.insert(start..end);
    }

    fn insert(&mut self, range: Range<u64>) {
        if let Some(class) = (range.end - range.start).checked_ilog2() {
            self.free.insert(range.start, range.end);
            self.classes[class as usize].insert(range.start);
        }
    }

    /// The end of the free range that began at `start`, if there was one.
    fn remove(&mut self, start: u64) -> Option<u64> {
        let end = self.free.remove(&start)?;
        self.classes[(end - start).ilog2() as usize].remove(&start);
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_hole_that_fits_is_used() {
        let mut ranges = Ranges::new(256..1 << 20, false);
        let taken = [256, 256, 1024, 256].map(|size| ranges.take(size, 256).unwrap());
        ranges.give_back(taken[0].clone());
        ranges.give_back(taken[2].clone());
        assert_eq!(ranges.take(512, 256), Some(768..1280));
        assert_eq!(ranges.take(256, 256), Some(256..512));
        assert_eq!(ranges.take(256, 4096), Some(4096..4352));
        assert_eq!(ranges.take(u64::MAX, 256), None);
    }

    #[test]
    fn guarded_ranges_have_gaps_and_are_used_again_last() {
        let mut ranges = Ranges::new(0..64, true);
        let first = ranges.take(16, 1).unwrap();
        ranges.give_back(first);
        assert_eq!([(); 3].map(|()| ranges.take(16, 1)), [Some(32..48), Some(0..16), None]);
    }

    #[test]
    fn ranges_never_overlap_and_merge_again() {
        let (mut ranges, mut random) = (Ranges::new(16..1 << 16, false), fastrand::Rng::with_seed(1));
        let mut taken: Vec<Range<u64>> = Vec::new();
        for _ in 0..5000 {
            let align = 1 << random.u32(..8);
            match ranges.take(random.u64(1..2000), align).filter(|new| new.start % align == 0) {
                Some(new) => {
                    assert!(taken.iter().all(|old| old.end <= new.start || new.end <= old.start));
                    taken.push(new);
                }
                None => ranges.give_back(taken.swap_remove(random.usize(..taken.len()))),
            }
        }
        taken.into_iter().for_each(|range| ranges.give_back(range));
        assert_eq!(ranges.take((1 << 16) - 16, 1), Some(16..1 << 16));
    }
}
