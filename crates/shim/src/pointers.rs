//! C's pointers, as types that are safe to use. `S` is the status that a bad one gets.
//!
//! Rust cannot make these values, other than null: they arrive only as arguments of entry points, or inside what
//! those point to. That they are null or point where the manual says is the C caller's promise, and is the
//! "caller's promise" in the comments below.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use crate::{Code, require};

/// Where the caller wants a result.
#[repr(transparent)]
pub struct Out<T, S>(*mut T, PhantomData<S>);

impl<T, S: Code> Out<T, S> {
    pub const NULL: Self = Self(std::ptr::null_mut(), PhantomData);

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// For a call to fail before it makes something that it could not hand back.
    pub fn required(self) -> Result<Self, S> {
        require(!self.is_null()).map(|()| self)
    }

    pub fn put(self, value: T) -> Result<(), S> {
        self.required().map(|out| out.offer(value))
    }

    /// For a result that the caller may decline.
    pub fn offer(self, value: T) {
        self.offer_at(0, value);
    }

    /// For an array that the caller says has more than `index` elements.
    pub fn offer_at(&self, index: usize, value: T) {
        if !self.is_null() {
            // SAFETY: the caller's promise.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
    }

    /// For a parameter that the call reads as well as writes.
    pub fn as_input(&self) -> In<T, S> {
        In(self.0, PhantomData)
    }
}

/// A value or an array to read.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T, S>(*const T, PhantomData<S>);

impl<T: Copy, S: Code> In<T, S> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// For an array that the caller says has more than `index` elements.
    pub fn get(self, index: usize) -> Result<T, S> {
        require(!self.is_null())?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// An array of the length that the caller gave. An empty one may be null.
    pub fn all(self, count: usize) -> Result<Vec<T>, S> {
        (0..count).map(|index| self.get(index)).collect()
    }
}

/// A `void *`. Sizes are those that the caller gave with it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pointer<S>(*mut u8, PhantomData<S>);

// SAFETY: it is only an address. For how long it may be followed is the caller's promise, on any thread.
unsafe impl<S> Send for Pointer<S> {}
// SAFETY: likewise.
unsafe impl<S> Sync for Pointer<S> {}

impl<S: Code> Pointer<S> {
    pub const NULL: Self = Self(std::ptr::null_mut(), PhantomData);

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn to<T>(self) -> In<T, S> {
        In(self.0.cast(), PhantomData)
    }

    pub fn to_out<T>(self) -> Out<T, S> {
        Out(self.0.cast(), PhantomData)
    }

    fn for_size(self, size: usize) -> Result<*mut u8, S> {
        match size {
            0 => Ok(std::ptr::dangling_mut()),
            _ => require(!self.is_null() && size <= isize::MAX as usize).map(|()| self.0),
        }
    }

    pub fn bytes(&self, size: usize) -> Result<&[u8], S> {
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.for_size(size)?, size) })
    }

    pub fn bytes_mut(&mut self, size: usize) -> Result<&mut [u8], S> {
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.for_size(size)?, size) })
    }

    /// A C string, without its NUL.
    pub fn text(&self) -> Result<&[u8], S> {
        // SAFETY: the caller's promise.
        Ok(unsafe { CStr::from_ptr(self.for_size(1)?.cast::<c_char>()) }.to_bytes())
    }

    /// Whether the process may read these bytes, or write them. It brings their pages in, as pinning them would.
    /// Before Linux 5.14 it can tell only whether they are mapped.
    pub fn allows(self, size: usize, writes: bool) -> bool {
        let advice = if writes { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
        let (start, length) = self.pages(size);
        // SAFETY: this advice changes no byte, and fails where an access would.
        let accepts = |size| unsafe { libc::madvise(start, size, advice) } == 0;
        self.is_mapped(size) && (!accepts(0) || accepts(length))
    }

    /// The same bytes, from the start of their first page.
    fn pages(self, size: usize) -> (*mut libc::c_void, usize) {
        let before = self.0 as usize % 4096;
        (self.0.wrapping_sub(before).cast(), before.saturating_add(size))
    }

    /// Whether the process has memory at all of these bytes.
    pub fn is_mapped(self, size: usize) -> bool {
        let (start, length) = self.pages(size);
        // SAFETY: it touches no memory, and only checks the range.
        unsafe { libc::msync(start, length, libc::MS_ASYNC) == 0 }
    }

    /// Writes as much of `text` as fits with a NUL after it, and returns that length.
    pub fn put_text(mut self, capacity: usize, text: &str) -> Result<usize, S> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        let length = text.floor_char_boundary(room);
        let buffer = self.bytes_mut(length + 1)?;
        buffer[..length].copy_from_slice(&text.as_bytes()[..length]);
        buffer[length] = 0;
        Ok(length)
    }
}
