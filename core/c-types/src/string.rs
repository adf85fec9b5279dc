//! `tf_tstring.h`. Clients compile TensorFlow's inline functions into themselves, so the layout is
//! fixed, and long strings must live in `malloc`'s memory.

use std::alloc::{Layout, handle_alloc_error};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use crate::slice;

const _: () = assert!(cfg!(target_endian = "little"), "the tag is in the low bits of the size");

const SMALL: u8 = 0;
const LARGE: u8 = 1;
const OFFSET: u8 = 2;
const VIEW: u8 = 3;
const TAG_BITS: u32 = 2;

/// All but a byte for the size and one for the final zero.
const SMALL_CAPACITY: usize = size_of::<TF_TString>() - 2;

/// An element of a string tensor, as C sees it. The default is empty.
#[repr(C)]
pub(crate) struct TF_TString(Forms);

/// Each form starts with its size, shifted to make room for the tag.
#[repr(C)]
union Forms {
    small: [u8; 24],
    large: Large,
    offset: Offset,
    view: View,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Large {
    size: usize,
    capacity: usize,
    start: *mut u8,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Offset {
    size: u32,
    from_self: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct View {
    size: usize,
    start: *const u8,
    owner: *mut Owner,
}

/// What keeps a view's bytes alive, if anything does.
#[repr(C)]
struct Owner {
    retain: unsafe extern "C" fn(*mut Owner),
    release: unsafe extern "C" fn(*mut Owner) -> bool,
}

impl TF_TString {
    /// A copy of `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        let len = bytes.len();
        if len <= SMALL_CAPACITY {
            let mut small = [0; 24];
            small[0] = (len as u8) << TAG_BITS | SMALL;
            small[1..][..len].copy_from_slice(bytes);
            return Self(Forms { small });
        }
        let room = (len + 1).next_multiple_of(16);
        // SAFETY: any size may be asked for.
        let start = unsafe { libc::malloc(room) }.cast::<u8>();
        if start.is_null() {
            handle_alloc_error(Layout::for_value(bytes));
        }
        // SAFETY: the new block has room for the bytes and a zero.
        unsafe {
            start.copy_from_nonoverlapping(bytes.as_ptr(), len);
            start.add(len).write(0);
        }
        let size = len << TAG_BITS | usize::from(LARGE);
        Self(Forms { large: Large { size, capacity: room - 1, start } })
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        let (start, len) = self.locate();
        // SAFETY: whoever made the string keeps its bytes alive.
        unsafe { slice(start, len) }
    }

    fn tag(&self) -> u8 {
        // SAFETY: every form sets the first byte.
        unsafe { self.0.small[0] & ((1 << TAG_BITS) - 1) }
    }

    fn locate(&self) -> (*const u8, usize) {
        let (this, forms) = (ptr::from_ref(self).cast::<u8>(), &self.0);
        // SAFETY: the tag says which form this is.
        let (start, size) = unsafe {
            match self.tag() {
                SMALL => (this.add(1), forms.small[0].into()),
                LARGE => (forms.large.start.cast_const(), forms.large.size),
                OFFSET => {
                    let Offset { size, from_self } = forms.offset;
                    (this.wrapping_add(from_self as usize), size as usize)
                }
                _ => (forms.view.start, forms.view.size),
            }
        };
        (start, size >> TAG_BITS)
    }
}

impl Default for TF_TString {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Drop for TF_TString {
    fn drop(&mut self) {
        // SAFETY: the tag says which form this is. A large one owns its block, and a view holds
        // one count of its owner.
        unsafe {
            match self.tag() {
                LARGE => libc::free(self.0.large.start.cast()),
                VIEW if !self.0.view.owner.is_null() => {
                    ((*self.0.view.owner).release)(self.0.view.owner);
                }
                _ => {}
            }
        }
    }
}

/// Makes uninitialised memory an empty string.
#[unsafe(no_mangle)]
extern "C" fn TF_StringInit(string: &mut MaybeUninit<TF_TString>) {
    string.write(TF_TString::default());
}

/// Replaces the contents with a copy of the bytes, which may be its own.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_StringCopy(string: *mut TF_TString, start: *const u8, len: usize) {
    // SAFETY: the caller passes a string and `len` bytes, which are read before it changes.
    unsafe { *string = TF_TString::new(slice(start, len)) }
}

/// Replaces the contents with a view of bytes that the caller keeps alive.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_StringAssignView(string: &mut TF_TString, start: *const u8, len: usize) {
    let size = len << TAG_BITS | usize::from(VIEW);
    *string = TF_TString(Forms { view: View { size, start, owner: ptr::null_mut() } });
}

/// Where the bytes are.
#[unsafe(no_mangle)]
extern "C" fn TF_StringGetDataPointer(string: &TF_TString) -> *const u8 {
    string.locate().0
}

/// The form, as a `TF_TString_Type`.
#[unsafe(no_mangle)]
extern "C" fn TF_StringGetType(string: &TF_TString) -> c_int {
    string.tag().into()
}

/// The number of bytes.
#[unsafe(no_mangle)]
extern "C" fn TF_StringGetSize(string: &TF_TString) -> usize {
    string.locate().1
}

/// The bytes that fit without allocating; none for a view.
#[unsafe(no_mangle)]
extern "C" fn TF_StringGetCapacity(string: &TF_TString) -> usize {
    match string.tag() {
        SMALL => SMALL_CAPACITY,
        // SAFETY: the tag says that this is the form.
        LARGE => unsafe { string.0.large.capacity },
        _ => 0,
    }
}

/// Frees what the string owns, and leaves it empty.
#[unsafe(no_mangle)]
extern "C" fn TF_StringDealloc(string: &mut TF_TString) {
    *string = TF_TString::default();
}
