//! Strings and arrays as C passes them.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::ptr::NonNull;

use tenon_abi::{Result, Shape, ensure, status};

/// A `const char*` argument: null, or text that ends with a zero byte.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Text<'a>(Option<NonNull<c_char>>, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    /// The string, unless the pointer is null.
    #[inline]
    pub fn get(self) -> Option<&'a CStr> {
        // SAFETY: a `Text` comes from a `CStr`, or from a C caller who promises one.
        self.0.map(|start| unsafe { CStr::from_ptr(start.as_ptr()) })
    }

    /// The bytes before the zero; none for a null pointer.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.get().map_or(&[], CStr::to_bytes)
    }

    /// The text, which is empty for a null pointer and must be UTF-8.
    #[inline]
    pub fn to_str(self) -> Result<&'a str> {
        str::from_utf8(self.bytes())
            .map_err(|_| status!(InvalidArgument, "{:?} is not UTF-8", self.lossy()))
    }

    /// The text, for a caller who has no way to report that it is not UTF-8.
    pub fn lossy(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }
}

impl<'a> From<&'a CStr> for Text<'a> {
    #[inline]
    fn from(text: &'a CStr) -> Self {
        Self(NonNull::new(text.as_ptr().cast_mut()), PhantomData)
    }
}

/// `text` for C, with any zero byte in it written as `\0`.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// An array argument. It is empty if `start` is null or `len` is negative.
///
/// # Safety
///
/// Otherwise `start` must point to `len` values that stay unchanged for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(start: *const T, len: impl TryInto<usize>) -> &'a [T] {
    match len.try_into() {
        // SAFETY: the caller's promise.
        Ok(len @ 1..) if !start.is_null() => unsafe { std::slice::from_raw_parts(start, len) },
        _ => &[],
    }
}

/// An array for results. It is empty if `start` is null or `len` is negative. C leaves such
/// arrays uninitialised, so `T` should have no destructor: use raw pointers, or `MaybeUninit`.
///
/// # Safety
///
/// Otherwise `start` must point to room for `len` values that nothing else uses for `'a`.
#[inline]
pub unsafe fn slice_mut<'a, T>(start: *mut T, len: impl TryInto<usize>) -> &'a mut [T] {
    match len.try_into() {
        // SAFETY: the caller's promise.
        Ok(len @ 1..) if !start.is_null() => unsafe { std::slice::from_raw_parts_mut(start, len) },
        _ => &mut [],
    }
}

/// The shape of a tensor, in which every dimension must be known.
///
/// # Safety
///
/// As for [`slice()`].
#[inline]
pub unsafe fn shape(dims: *const i64, rank: c_int) -> Result<Shape> {
    // SAFETY: the caller's promise.
    let dims = unsafe { slice(dims, rank) };
    ensure!(usize::try_from(rank) == Ok(dims.len()), "no dimensions were given for rank {rank}");
    ensure!(dims.iter().all(|&dim| dim >= 0), "the shape {dims:?} has a negative dimension");
    Ok(dims.iter().map(|&dim| dim as usize).collect())
}
