//! The reserved range of host addresses that is device memory.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use softwarp_ir::address::NARROW_RESERVED;

use crate::Outside;

const ALIGN: u64 = 1 << 32;
const PAGE: u64 = 4096;

/// Where Linux puts nothing of its own. A process's first arena has the same addresses in every run, so a launch
/// can be replayed at them.
const USUAL_BASE: u64 = 0x3000_0000_0000;
const USUAL_PLACES: u64 = 64;

/// The high-water mark moves in steps of a huge page.
const STEP: u64 = 2 << 20;

/// Everything from a page below [`Arena::start`] to a page above [`Arena::end`] is mapped for reading and
/// writing, and `end` only grows. So a bounds check is one comparison, and no access raises a signal.
///
/// Kernels and the host share these bytes as they would on a GPU: nothing here stops a program from
/// racing with itself, and no Rust reference to them is ever made.
#[derive(Debug)]
pub struct Arena {
    mapping: u64,
    mapping_size: u64,
    base: u64,
    limit: u64,
    end: AtomicU64,
    /// What else kernels may reach, by a slower path.
    pub outside: Outside,
}

impl Arena {
    /// The longest range.
    pub const MAX_SIZE: u64 = 32 << 30;

    /// Reserves addresses from [`Arena::base`] to `size` above it. They cost no memory until used.
    pub fn reserve(size: u64) -> io::Result<Self> {
        let mut usual = (0..USUAL_PLACES).map(|place| USUAL_BASE + place * 2 * Self::MAX_SIZE);
        usual.find_map(|base| Self::reserve_at(base, size).ok()).map_or_else(|| Self::map(0, size), Ok)
    }

    /// The same, with this base or not at all.
    pub fn reserve_at(base: u64, size: u64) -> io::Result<Self> {
        let arena = Self::map(base, size)?;
        if arena.base == base { Ok(arena) } else { Err(io::ErrorKind::AddrInUse.into()) }
    }

    fn map(hint: u64, size: u64) -> io::Result<Self> {
        let size = size.clamp(NARROW_RESERVED + STEP, Self::MAX_SIZE) / STEP * STEP;
        let mapping_size = size + ALIGN + PAGE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED`, a new anonymous mapping touches nothing else.
        let mapping =
            unsafe { libc::mmap(hint as *mut _, mapping_size as usize, libc::PROT_NONE, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let base = (mapping as u64).next_multiple_of(ALIGN);
        let end = AtomicU64::new(base + NARROW_RESERVED);
        let (limit, outside) = (base + size, Outside::default());
        let arena = Self { mapping: mapping as u64, mapping_size, base, limit, end, outside };
        // SAFETY: advice about our own mapping. It may be refused, which costs only speed.
        unsafe { libc::madvise(base as *mut _, size as usize, libc::MADV_HUGEPAGE) };
        arena.grow_to(arena.start() + STEP)?;
        Ok(arena)
    }

    /// Aligned to 4 GiB. A 32-bit address is relative to it.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// The lowest address that may be allocated.
    pub fn start(&self) -> u64 {
        self.base + NARROW_RESERVED
    }

    /// The high-water mark.
    pub fn end(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }

    /// The highest that the mark can go.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Raises the mark to at least `end`. New memory is zero.
    pub fn grow_to(&self, end: u64) -> io::Result<()> {
        let old = self.end();
        if end <= old {
            return Ok(());
        }
        if end > self.limit {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let (from, end) = (old - PAGE, end.next_multiple_of(STEP));
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the range, margins included, lies in our mapping, and only gains access.
        if unsafe { libc::mprotect(from as *mut _, (end + PAGE - from) as usize, access) } != 0 {
            return Err(io::Error::last_os_error());
        }
        self.end.fetch_max(end, Ordering::AcqRel);
        Ok(())
    }

    /// Whether the address is one of those reserved, mapped or not.
    pub fn spans(&self, address: u64) -> bool {
        (self.base..self.limit).contains(&address)
    }

    pub fn contains(&self, address: u64, size: u64) -> bool {
        address >= self.start() && address.checked_add(size).is_some_and(|end| end <= self.end())
    }

    /// The bytes that kernels can write, in one piece with `address` and on its page.
    pub fn writable_page(&self, address: u64) -> Option<Range<u64>> {
        let span = if self.contains(address, 1) {
            self.start()..self.end()
        } else {
            self.outside.writable(address)?
        };
        let page = address / PAGE * PAGE;
        Some(span.start.max(page)..span.end.min(page + PAGE))
    }

    /// Reads as a kernel would, and says whether it could.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        let allowed = self.allows(address, bytes.len(), false);
        if allowed {
            // SAFETY: the bytes are mapped, and `bytes` is none of them.
            unsafe { std::ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        }
        allowed
    }

    /// Writes as a kernel would, and says whether it could.
    pub fn write(&self, address: u64, bytes: &[u8]) -> bool {
        let allowed = self.allows(address, bytes.len(), true);
        if allowed {
            // SAFETY: the bytes are mapped for writing, and hold no Rust value.
            unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        }
        allowed
    }

    fn allows(&self, address: u64, size: usize, writes: bool) -> bool {
        self.contains(address, size as u64) || self.outside.allows(address, size as u64, writes)
    }

    /// Gives the whole pages inside a range back to the system. They stay mapped, and read as zero.
    pub fn discard(&self, address: u64, size: u64) {
        if self.contains(address, size) {
            let (from, to) = (address.next_multiple_of(PAGE), (address + size) / PAGE * PAGE);
            // SAFETY: the pages are ours, and hold no Rust value.
            unsafe { libc::madvise(from as *mut _, to.saturating_sub(from) as usize, libc::MADV_DONTNEED) };
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: every launch keeps its arena alive, so nothing can use the mapping any more.
        unsafe { libc::munmap(self.mapping as *mut _, self.mapping_size as usize) };
    }
}
