//! Structs that plugins fill in, and that grow from one version of TensorFlow to the next.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use tenon_abi::{Result, ensure};

/// A callback that Tenon never makes.
pub type Unused = Option<unsafe extern "C" fn()>;

/// # Safety
///
/// The type has a C layout, and any bytes are a value of it, zeros meaning absence.
pub unsafe trait Table: Copy {}

/// Copies the fields that lie within `size` bytes, and leaves the others null.
///
/// # Safety
///
/// `table` must point to `size` bytes, or to a whole `T`.
pub unsafe fn read<T: Table>(table: *const T, size: usize) -> T {
    let size = size.min(size_of::<T>()) / align_of::<T>() * align_of::<T>();
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: both hold `size` bytes, and any bytes are a `T`.
    unsafe {
        ptr::copy_nonoverlapping(table.cast::<u8>(), copy.as_mut_ptr().cast(), size);
        copy.assume_init()
    }
}

/// How most tables begin.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Head {
    struct_size: usize,
    ext: *mut c_void,
}

/// A table that begins with a [`Head`], for a plugin to fill in. It is never freed, since plugins
/// keep such pointers, and it has room for the fields of a newer TensorFlow.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Form<T>(NonNull<T>);

// SAFETY: a form is only written while it is being filled in, on one thread.
unsafe impl<T> Send for Form<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Form<T> {}

impl<T: Table> Form<T> {
    /// Every field is null, but for the size and those that `prefill` sets.
    pub fn new(prefill: impl FnOnce(&mut T)) -> Self {
        const WORDS: usize = 128;
        const { assert!(size_of::<T>() <= WORDS / 2 * size_of::<usize>()) };
        let words = crate::for_good([0usize; WORDS]);
        words[0] = size_of::<T>();
        let mut table = NonNull::from(words).cast::<T>();
        // SAFETY: the words are enough for a `T`, which any bytes are.
        prefill(unsafe { table.as_mut() });
        Self(table)
    }

    pub fn blank() -> Self {
        Self::new(|_| ())
    }

    pub fn as_ptr(self) -> *mut T {
        self.0.as_ptr()
    }

    /// What the plugin wrote, up to the size that it states.
    pub fn filled(self) -> Result<T> {
        // SAFETY: the first word is the size, and the allocation holds a whole `T`.
        let (size, table) = unsafe { (self.0.cast::<usize>().read(), self.as_ptr()) };
        ensure!(size > 0, "{}.struct_size is 0", name_of::<T>());
        // SAFETY: as above.
        Ok(unsafe { read(table, size) })
    }
}

/// Tables have the names here that they have in C.
pub fn name_of<T>() -> &'static str {
    std::any::type_name::<T>().rsplit("::").next().unwrap_or_default()
}

pub fn name_of_value<T>(_: &T) -> &'static str {
    name_of::<T>()
}

/// `required!(table.field)` is the callback, or an error that names it.
macro_rules! required {
    ($table:ident.$field:ident) => {
        $table.$field.ok_or_else(|| {
            tenon_abi::status!(
                FailedPrecondition,
                "{}.{} is required, but it is null or beyond the table's stated size",
                $crate::table::name_of_value(&$table),
                stringify!($field)
            )
        })
    };
}

/// Declares tables.
macro_rules! tables {
    ($($(#[$meta:meta])* struct $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub struct $name { $(pub $field: $type,)* }

        // SAFETY: the fields are numbers, raw pointers and optional functions.
        unsafe impl $crate::table::Table for $name {}
    )*};
}

pub(crate) use {required, tables};

/// A pointer that belongs to a plugin, and that TensorFlow's ABI lets any thread pass back to it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Handle(pub *mut c_void);

// SAFETY: Tenon never looks behind it.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(ptr::null_mut());
}
