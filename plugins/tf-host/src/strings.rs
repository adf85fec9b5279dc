//! Strings as the plugin headers hand them over.

use std::ffi::{CStr, c_char, c_int, c_void};

use tenon_abi::{Result, ensure};
use tenon_c_types::{Text, slice_mut};

#[repr(C)]
pub struct TF_StringView {
    data: *const c_char,
    len: usize,
}

/// Plugins read these as C strings too, so each ends with a zero byte.
impl From<&CStr> for TF_StringView {
    fn from(text: &CStr) -> Self {
        Self { data: text.as_ptr(), len: text.count_bytes() }
    }
}

/// A caller's room for a list of strings: where each starts, how long it is, and their bytes.
pub struct StringList {
    pub starts: *mut *mut u8,
    pub lengths: *mut usize,
    pub count: c_int,
    pub storage: *mut c_void,
    pub storage_size: usize,
}

impl StringList {
    /// Copies as many strings as the arrays hold.
    ///
    /// # Safety
    ///
    /// The pointers must lead to as much room as the sizes say.
    pub unsafe fn fill<'a>(self, strings: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        // SAFETY: the caller's promise.
        let (starts, lengths, mut storage) = unsafe {
            let storage = slice_mut(self.storage.cast::<u8>(), self.storage_size);
            (slice_mut(self.starts, self.count), slice_mut(self.lengths, self.count), storage)
        };
        for ((start, length), string) in starts.iter_mut().zip(lengths).zip(strings) {
            let size = self.storage_size;
            ensure!(string.len() <= storage.len(), "{size} bytes are too few for the strings");
            let (room, rest) = storage.split_at_mut(string.len());
            room.copy_from_slice(string);
            (*start, *length, storage) = (room.as_mut_ptr(), room.len(), rest);
        }
        Ok(())
    }
}

/// A string that a table must have.
pub fn required_text(text: Text, field: &str) -> Result<String> {
    ensure!(text.get().is_some(), "{field} is null");
    text.to_str().map(str::to_owned).map_err(|error| error.context(field))
}
