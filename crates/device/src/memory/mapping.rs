//! Virtual memory: ranges of addresses outside the arena, and memory that can be mapped into them, at several
//! places at once too.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Allocation, Memory, MemoryKind, Region, Rights, holding};
use crate::{Error, ErrorKind, Id, Result, lock};

pub(super) const PAGE: u64 = 4096;
pub(super) const UNBACKED: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Memory with no device address. It counts against the device's size, and lasts while it is mapped anywhere.
pub struct Backing {
    pub id: Id,
    /// Kept for whoever made it.
    pub flags: u32,
    kind: MemoryKind,
    /// A shared mapping that nobody touches. The others are copies of it.
    pages: Range<u64>,
    memory: Arc<Memory>,
}

impl Drop for Backing {
    fn drop(&mut self) {
        lock(&self.memory.table).used -= self.pages.end - self.pages.start;
        // SAFETY: the pages are this object's.
        unsafe { unmap_pages(self.pages.clone()) };
    }
}

struct Mapping {
    allocation: Allocation,
    backing: Arc<Backing>,
}

pub struct VirtualMemory {
    memory: Arc<Memory>,
    /// By address. Whoever changes the reservations holds this lock too.
    mappings: Mutex<BTreeMap<u64, Mapping>>,
}

fn mapped(address: *mut libc::c_void, size: u64) -> Result<u64> {
    if address == libc::MAP_FAILED {
        let cause = std::io::Error::last_os_error();
        return Err(Error::new(ErrorKind::OutOfMemory, format!("cannot map {size} bytes: {cause}")));
    }
    Ok(address as u64)
}

/// New pages where the system likes, which is at `hint` if that is free.
pub(super) fn map_pages(hint: u64, size: u64, access: i32, flags: i32) -> Result<u64> {
    // SAFETY: without `MAP_FIXED`, a new anonymous mapping touches nothing else.
    mapped(unsafe { libc::mmap(hint as *mut _, size as usize, access, flags, -1, 0) }, size)
}

/// # Safety
/// The pages are ours, and no longer used.
pub(super) unsafe fn unmap_pages(pages: Range<u64>) {
    if !pages.is_empty() {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(pages.start as *mut _, (pages.end - pages.start) as usize) };
    }
}

fn check_multiples(address: u64, size: u64, unit: u64) -> Result<Range<u64>> {
    let end = address.checked_add(size).filter(|_| size > 0 && (address | size).is_multiple_of(unit));
    end.map(|end| address..end).ok_or_else(|| {
        Error::invalid(format!("{size} bytes at {address:#x} are not whole units of {unit} bytes"))
    })
}

/// Fails unless whole mappings fill the range.
fn check_filled(mappings: &BTreeMap<u64, Mapping>, address: u64, size: u64) -> Result<Range<u64>> {
    let range = check_multiples(address, size, VirtualMemory::GRANULE)?;
    let mut regions = mappings.range(range.clone()).map(|(_, mapping)| mapping.allocation.region);
    match regions.try_fold(address, |next, region| (region.address == next).then(|| region.end())) {
        Some(end) if end == range.end => Ok(range),
        _ => Err(Error::invalid(format!("the {size} bytes at {address:#x} are not whole mappings"))),
    }
}

impl VirtualMemory {
    /// The unit of sizes and of the addresses of mappings, as on a GPU.
    pub const GRANULE: u64 = 2 << 20;

    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, mappings: Mutex::default() }
    }

    /// `align` and `hint` may be 0.
    pub fn reserve(&self, size: u64, align: u64, hint: u64) -> Result<u64> {
        check_multiples(hint, size, PAGE)?;
        if align != 0 && !align.is_power_of_two() {
            return Err(Error::invalid(format!("an alignment of {align} is not a power of two")));
        }
        let align = align.max(Self::GRANULE);
        let mut address = map_pages(hint, size, libc::PROT_NONE, UNBACKED)?;
        if !address.is_multiple_of(align) {
            // SAFETY: we have just made all these pages, and keep only the aligned ones.
            unsafe {
                unmap_pages(address..address + size);
                let start = map_pages(0, size.saturating_add(align), libc::PROT_NONE, UNBACKED)?;
                address = start.next_multiple_of(align);
                unmap_pages(start..address);
                unmap_pages(address + size..start + size + align);
            }
        }
        lock(&self.memory.table).reservations.insert(address, Region::new(address, size, MemoryKind::Device));
        Ok(address)
    }

    pub fn unreserve(&self, address: u64, size: u64) -> Result<()> {
        let (mappings, range) = (lock(&self.mappings), check_multiples(address, size, PAGE)?);
        if self.reservation(address) != Some(range.clone()) || mappings.range(range.clone()).next().is_some()
        {
            return Err(Error::invalid(format!(
                "the {size} bytes at {address:#x} are not an unused reservation"
            )));
        }
        lock(&self.memory.table).reservations.remove(&address);
        // SAFETY: it is a reservation with nothing in it.
        unsafe { unmap_pages(range) };
        Ok(())
    }

    /// The one that holds an address.
    pub fn reservation(&self, address: u64) -> Option<Range<u64>> {
        holding(&lock(&self.memory.table).reservations, address).map(|found| found.address..found.end())
    }

    pub fn create(&self, size: u64, kind: MemoryKind, flags: u32) -> Result<Arc<Backing>> {
        check_multiples(0, size, Self::GRANULE)?;
        if size > self.memory.sizes().0 {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("the device has no room for {size} bytes"),
            ));
        }
        let shared = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let start = map_pages(0, size, libc::PROT_READ | libc::PROT_WRITE, shared)?;
        lock(&self.memory.table).used += size;
        let (id, memory) = (Id::fresh(), self.memory.clone());
        Ok(Arc::new(Backing { id, flags, kind, pages: start..start + size, memory }))
    }

    /// Maps the first `size` bytes of `backing`. Nothing may use them until they are given rights.
    pub fn map(&self, address: u64, size: u64, backing: Arc<Backing>) -> Result<()> {
        let (mut mappings, range) = (lock(&self.mappings), check_multiples(address, size, Self::GRANULE)?);
        let before = mappings.range(..range.end).next_back();
        let is_taken = before.is_some_and(|(_, mapping)| mapping.allocation.region.end() > address);
        let mut reserved = address;
        while let Some(next) = self.reservation(reserved).filter(|_| reserved < range.end) {
            reserved = next.end;
        }
        if is_taken || reserved < range.end || size > backing.pages.end - backing.pages.start {
            return Err(Error::invalid(format!("cannot map {size} bytes of this memory at {address:#x}")));
        }
        let (from, flags) = (backing.pages.start as *mut _, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: an old size of 0 copies a shared mapping. It replaces reserved pages that are in no use.
        mapped(unsafe { libc::mremap(from, 0, size as usize, flags, address as *mut libc::c_void) }, size)?;
        let region =
            Region { rights: Rights::None, is_mapped: true, ..Region::new(address, size, backing.kind) };
        lock(&self.memory.table).regions.insert(address, region);
        mappings.insert(
            address,
            Mapping { allocation: Allocation { memory: self.memory.clone(), region }.announced(), backing },
        );
        Ok(())
    }

    /// The caller has waited for the work that uses the range. An access that races with this all the same meets
    /// zeros, not a signal.
    pub fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let mut mappings = lock(&self.mappings);
        let range = check_filled(&mappings, address, size)?;
        mappings.extract_if(range, |_, _| true).for_each(drop);
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, UNBACKED | libc::MAP_FIXED);
        // SAFETY: the pages are reserved by us, and hold no Rust value.
        mapped(unsafe { libc::mmap(address as *mut _, size as usize, access, flags, -1, 0) }, size).map(drop)
    }

    pub fn set_rights(&self, address: u64, size: u64, rights: Rights) -> Result<()> {
        let (mut mappings, outside) = (lock(&self.mappings), &self.memory.arena.outside);
        let range = check_filled(&mappings, address, size)?;
        for (&start, Mapping { allocation, .. }) in mappings.range_mut(range) {
            allocation.region.rights = rights;
            lock(&self.memory.table).regions.insert(start, allocation.region);
            match rights {
                Rights::None => outside.hide(start),
                // SAFETY: the pages stay mapped until the allocation is dropped, which hides them.
                _ => unsafe { outside.expose(start, allocation.region.size, rights == Rights::ReadWrite) },
            }
        }
        Ok(())
    }

    pub fn backing_at(&self, address: u64) -> Option<Arc<Backing>> {
        let mappings = lock(&self.mappings);
        let (_, Mapping { allocation, backing }) = mappings.range(..=address).next_back()?;
        (address < allocation.region.end()).then(|| backing.clone())
    }
}
