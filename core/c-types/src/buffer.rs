//! `tf_buffer.h`.

use std::ffi::c_void;
use std::ptr;

use tenon_abi::{Result, ensure};

use crate::slice;

/// A block of bytes, usually a serialized message. C sees its fields and may set them.
///
/// Dropping one frees nothing, since C also keeps them on its stack: see `TF_DeleteBuffer`.
#[repr(C)]
#[derive(Default)]
pub struct TF_Buffer {
    data: *const c_void,
    length: usize,
    deallocator: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

impl TF_Buffer {
    /// A buffer that owns `bytes` until `TF_DeleteBuffer` or [`clear`](Self::clear).
    pub fn owning(bytes: Vec<u8>) -> Self {
        unsafe extern "C" fn free(data: *mut c_void, length: usize) {
            // SAFETY: this is the box leaked below.
            drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data.cast::<u8>(), length)) })
        }
        let length = bytes.len();
        let data = Box::into_raw(bytes.into_boxed_slice()).cast_const().cast();
        Self { data, length, deallocator: Some(free) }
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `owning`, or the C code that set the fields, keeps them true.
        unsafe { slice(self.data.cast(), self.length) }
    }

    /// Puts a result in a caller's buffer, which must be empty, as in TensorFlow.
    pub fn fill(&mut self, bytes: Vec<u8>) -> Result<()> {
        ensure!(self.data.is_null(), "Passing non-empty TF_Buffer is invalid.");
        *self = Self::owning(bytes);
        Ok(())
    }

    /// Runs the deallocator, if there is one, and leaves the buffer empty.
    pub fn clear(&mut self) {
        let Self { data, length, deallocator } = std::mem::take(self);
        if let Some(deallocator) = deallocator {
            // SAFETY: it was given for this data, which is now out of reach.
            unsafe { deallocator(data.cast_mut(), length) }
        }
    }
}

/// An empty buffer.
#[unsafe(no_mangle)]
extern "C" fn TF_NewBuffer() -> Box<TF_Buffer> {
    Box::default()
}

/// A buffer with a copy of the bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_NewBufferFromString(data: *const u8, length: usize) -> Box<TF_Buffer> {
    // SAFETY: the caller passes `length` bytes.
    Box::new(TF_Buffer::owning(unsafe { slice(data, length) }.to_vec()))
}

/// Runs the deallocator and frees the buffer.
#[unsafe(no_mangle)]
extern "C" fn TF_DeleteBuffer(buffer: Option<Box<TF_Buffer>>) {
    if let Some(mut buffer) = buffer {
        buffer.clear();
    }
}

/// The fields, by value, for languages that cannot read them through a pointer.
///
/// # Safety
///
/// The copy may only be read, and only while `buffer` keeps its bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetBuffer(buffer: &TF_Buffer) -> TF_Buffer {
    TF_Buffer { ..*buffer }
}
