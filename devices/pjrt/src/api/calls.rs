//! The arguments of the PJRT functions that Tenon calls, laid out as in `pjrt_c_api.h`.

use std::ffi::{c_int, c_void};
use std::ptr;

/// A pointer to something that only the library can read.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Handle(*mut c_void);

// SAFETY: Tenon never dereferences one, and PJRT's objects may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}

impl Default for Handle {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

/// A pointer followed by a count.
#[repr(C)]
#[derive(Default)]
pub struct Array<T> {
    start: *const T,
    len: usize,
}

impl<T> From<&[T]> for Array<T> {
    fn from(items: &[T]) -> Self {
        Self { start: items.as_ptr(), len: items.len() }
    }
}

impl<T: Clone> Array<T> {
    /// # Safety
    /// The items must still be there.
    pub unsafe fn to_vec(&self) -> Vec<T> {
        if self.start.is_null() {
            return Vec::new();
        }
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }.to_vec()
    }
}

impl Array<u8> {
    /// # Safety
    /// The bytes must still be there.
    pub unsafe fn to_text(&self) -> String {
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(&unsafe { self.to_vec() }).into_owned()
    }
}

/// Fields behind the size and the chain of extensions that start every struct.
///
/// Structs grow at the end, by fields for which zero is the default. An older library reads only
/// the fields that it knows, but a newer one refuses a struct shorter than its own. The `SPARE`
/// zeros stand for the fields that it has added.
#[repr(C)]
pub struct Versioned<T, const SPARE: usize = 32> {
    size: usize,
    extensions: Handle,
    pub fields: T,
    spare: [usize; SPARE],
}

impl<T, const SPARE: usize> Versioned<T, SPARE> {
    pub fn new(fields: T) -> Self {
        Self { size: size_of::<Self>(), extensions: Handle::default(), fields, spare: [0; SPARE] }
    }
}

/// What `GetPjrtApi` returns. The functions follow, as many as `size` leaves room for.
#[repr(C)]
pub struct TableHeader {
    pub size: usize,
    extensions: Handle,
    pub version: Versioned<[c_int; 2], 0>,
}

/// One of the options with which a client is made.
#[repr(C)]
pub struct NamedValue {
    pub name: Array<u8>,
    pub kind: c_int,
    pub value: Scalar,
    pub len: usize,
}

#[repr(C)]
pub union Scalar {
    pub text: *const u8,
    pub integer: i64,
    pub float: f32,
    pub flag: bool,
}

#[repr(C)]
pub struct Source {
    pub code: Array<u8>,
    pub format: Array<u8>,
}

/// The arguments of one function.
pub trait Call {
    /// Where the function is in the table.
    const SLOT: usize;
}

macro_rules! calls {
    ($($slot:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Default)]
            pub struct $name { $(pub $field: $type),* }

            impl Call for $name {
                const SLOT: usize = $slot;
            }
        )*

        /// Every function that Tenon calls, by its slot and its name.
        pub const NEEDED: &[(usize, &str)] = &[$(($slot, stringify!($name))),*];
    };
}

calls! {
    0 ErrorDestroy { error: Handle }
    1 ErrorMessage { error: Handle, message: Array<u8> }
    2 ErrorGetCode { error: Handle, code: c_int }
    3 PluginInitialize {}
    5 EventDestroy { event: Handle }
    8 EventAwait { event: Handle }
    9 EventOnReady {
        event: Handle,
        callback: Option<unsafe extern "C" fn(Handle, *mut c_void)>,
        argument: *mut c_void,
    }
    10 ClientCreate {
        options: *const Versioned<NamedValue, 0>,
        option_count: usize,
        key_value_store: [Handle; 4],
        client: Handle,
    }
    11 ClientDestroy { client: Handle }
    12 ClientPlatformName { client: Handle, name: Array<u8> }
    16 ClientAddressableDevices { client: Handle, devices: Array<Handle> }
    20 ClientCompile {
        client: Handle,
        program: *const Versioned<Source>,
        options: Array<u8>,
        executable: Handle,
    }
    22 ClientBufferFromHostBuffer {
        client: Handle,
        data: *const u8,
        element: c_int,
        dims: Array<i64>,
        strides: Array<i64>,
        semantics: c_int,
        device: Handle,
        memory: Handle,
        layout: Handle,
        done_with_data: Handle,
        buffer: Handle,
    }
    23 DeviceDescriptionId { description: Handle, id: c_int }
    26 DeviceDescriptionKind { description: Handle, kind: Array<u8> }
    29 DeviceGetDescription { device: Handle, description: Handle }
    50 LoadedExecutableDestroy { executable: Handle }
    55 LoadedExecutableExecute {
        executable: Handle,
        options: *mut Versioned<()>,
        arguments: *const *const Handle,
        device_count: usize,
        argument_count: usize,
        results: *const *mut Handle,
        done: *mut Handle,
        device: Handle,
    }
    58 BufferDestroy { buffer: Handle }
    70 BufferToHostBuffer {
        buffer: Handle,
        layout: Handle,
        to: *mut u8,
        size: usize,
        done: Handle,
    }
}
