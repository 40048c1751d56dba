//! Memory outside the arena that kernels may reach: registered host memory and mapped reservations.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start: u64,
    end: u64,
    writable: bool,
}

impl Span {
    fn allows(self, address: u64, size: u64, writes: bool) -> bool {
        (self.start..self.end).contains(&address) && size <= self.end - address && (self.writable || !writes)
    }
}

#[derive(Debug, Default)]
pub struct Outside {
    spans: RwLock<BTreeMap<u64, Span>>,
    /// Changes with the spans. No two sets of spans in the process share one, unless both are empty.
    edition: AtomicU64,
}

impl Outside {
    /// Lets kernels reach these bytes, in place of whatever began at `start`.
    ///
    /// # Safety
    /// They stay mapped, for writing too if `writable`, until they are hidden and no access is under way. No
    /// Rust value lives in them.
    pub unsafe fn expose(&self, start: u64, size: u64, writable: bool) {
        self.change(|spans| spans.insert(start, Span { start, end: start + size, writable }));
    }

    pub fn hide(&self, start: u64) {
        self.change(|spans| spans.remove(&start));
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<u64, Span>) -> Option<Span>) {
        static EDITIONS: AtomicU64 = AtomicU64::new(1);
        let mut spans = self.spans.write().unwrap_or_else(PoisonError::into_inner);
        change(&mut spans);
        self.edition.store(EDITIONS.fetch_add(1, Ordering::Relaxed), Ordering::Release);
    }

    /// The span that holds `address`, if it is writable.
    pub(crate) fn writable(&self, address: u64) -> Option<Range<u64>> {
        let spans = self.spans.read().unwrap_or_else(PoisonError::into_inner);
        let span = spans.range(..=address).next_back()?.1;
        span.allows(address, 1, true).then_some(span.start..span.end)
    }

    /// Every lane asks, so a thread remembers the span that it found last.
    #[inline(never)]
    pub fn allows(&self, address: u64, size: u64, writes: bool) -> bool {
        thread_local!(static LAST: Cell<(u64, Span)> = Cell::default());
        let (edition, (known, last)) = (self.edition.load(Ordering::Acquire), LAST.get());
        if known == edition && last.allows(address, size, writes) {
            return true;
        }
        let spans = self.spans.read().unwrap_or_else(PoisonError::into_inner);
        let found = spans.range(..=address).next_back().map(|(_, &span)| span).unwrap_or_default();
        LAST.set((edition, found));
        found.allows(address, size, writes)
    }
}
