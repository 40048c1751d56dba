//! Memory at addresses that are given, for a launch that is replayed.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::mapping::{PAGE, UNBACKED, map_pages, unmap_pages};
use super::{Allocation, GRANULE, Memory, MemoryKind, Region, Rights};
use crate::{Error, ErrorKind, Result, lock};

impl Memory {
    /// In the arena, below its high-water mark.
    pub fn allocate_at(self: &Arc<Self>, address: u64, size: u64, kind: MemoryKind) -> Result<Allocation> {
        let (mut table, region) = (lock(&self.table), Region::new(address, size, kind));
        let is_valid = size != 0 && address.is_multiple_of(GRANULE) && self.arena.contains(address, size);
        if !is_valid || !table.free.claim(address..address + region.footprint()) {
            return Err(Error::invalid(format!("{size} bytes of device memory cannot be at {address:#x}")));
        }
        table.regions.insert(address, region);
        table.used += region.footprint();
        drop(table);
        Ok(Allocation { memory: self.clone(), region }.announced())
    }
}

/// Pages outside the arena, which stand in for a program's own. Drop the allocations in them first.
#[derive(Default)]
pub struct PlacedPages(Vec<Range<u64>>);

impl PlacedPages {
    /// Each must lie above the one before. `fill` may write it, whatever its rights.
    pub fn place(
        &mut self,
        memory: &Arc<Memory>,
        address: u64,
        size: u64,
        rights: Rights,
        fill: impl FnOnce() -> Result<()>,
    ) -> Result<Allocation> {
        let taken = || {
            Error::new(
                ErrorKind::Unsupported,
                format!("this process cannot have the launch's {size} bytes at {address:#x}"),
            )
            .with_help("the system chooses other addresses for each process, so try again")
        };
        let end =
            address.checked_add(size).and_then(|end| end.checked_next_multiple_of(PAGE)).ok_or_else(taken)?;
        let last = self.0.last().cloned().unwrap_or_default();
        if address < last.start {
            return Err(taken());
        }
        let start = last.end.max(address / PAGE * PAGE);
        if start < end {
            let found = map_pages(start, end - start, libc::PROT_READ | libc::PROT_WRITE, UNBACKED)?;
            self.0.push(found..found + (end - start));
            if found != start {
                return Err(taken());
            }
        }
        // SAFETY: the bytes lie in pages of ours, which are mapped for writing and outlive the allocation.
        let register = |rights| unsafe { memory.register(address, size, rights) };
        register(Rights::ReadWrite).and_then(|_writable| fill())?;
        let allocation = register(rights)?;
        memory.note_written(address, size, None);
        Ok(allocation)
    }
}

impl Drop for PlacedPages {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and their allocations are gone.
        self.0.drain(..).for_each(|pages| unsafe { unmap_pages(pages) });
    }
}
