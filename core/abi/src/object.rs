//! A plugin's own values, held by the host.

use std::any::{Any, type_name};
use std::fmt;

use abi_stable::StableAbi;
use abi_stable::std_types::{RArc, ROption, RStr};

use crate::boundary::guard::guard_drop;
use crate::boundary::interface::This;
use crate::{Result, Status};

/// Each library has its own copy, so the address tells libraries apart.
static LIBRARY: u8 = 0;

type Value = dyn Any + Send + Sync;

/// A shared value of any type: a device's memory, a lookup table, a tensor list.
///
/// Anyone can hold and drop it, but only the library that made it can look inside, because
/// Rust's types mean nothing across libraries.
#[repr(C)]
#[derive(StableAbi, Clone, Default)]
pub struct Object(ROption<RArc<Boxed>>);

cross_unchanged!(Object);

#[repr(C)]
#[derive(StableAbi)]
struct Boxed {
    value: This,
    library: &'static u8,
    type_name: RStr<'static>,
    destroy: unsafe extern "C" fn(*const This),
}

// SAFETY: `value` owns a `Box<Value>`, which is `Send` and `Sync`.
unsafe impl Send for Boxed {}
// SAFETY: as above.
unsafe impl Sync for Boxed {}

impl Boxed {
    fn local(&self) -> Option<*mut Value> {
        // SAFETY: this library made the two words from such a pointer.
        let pointer = || unsafe { std::mem::transmute::<This, *mut Value>(self.value) };
        std::ptr::eq(self.library, &LIBRARY).then(pointer)
    }
}

impl Drop for Boxed {
    fn drop(&mut self) {
        // SAFETY: `destroy` comes from the library that made `value`, and runs once.
        unsafe { (self.destroy)(&self.value) }
    }
}

impl Object {
    /// Wraps a value.
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        unsafe extern "C" fn destroy(value: *const This) {
            // SAFETY: `value` is the box leaked below.
            let value = unsafe { Box::from_raw(*value.cast::<*mut Value>()) };
            guard_drop(|| drop(value));
        }
        let leaked: *mut Value = Box::into_raw(Box::new(value));
        // SAFETY: a wide pointer is two words, and only this library reads them back.
        let value = unsafe { std::mem::transmute::<*mut Value, This>(leaked) };
        let type_name = type_name::<T>().into();
        Self(ROption::RSome(RArc::new(Boxed { value, library: &LIBRARY, type_name, destroy })))
    }

    /// The value, if it is a `T` from this library.
    pub fn get<T: Any>(&self) -> Result<&T> {
        let local = self.0.as_ref().into_option().and_then(|boxed| boxed.local());
        // SAFETY: `self` keeps the value alive.
        let value = local.and_then(|value| unsafe { &*value }.downcast_ref());
        value.ok_or_else(|| self.mismatch(type_name::<T>()))
    }

    /// The value for changing, which is cloned first if anyone else holds it.
    pub fn make_mut<T: Any + Clone + Send + Sync>(&mut self) -> Result<&mut T> {
        self.get::<T>()?;
        if self.0.as_mut().into_option().and_then(RArc::get_mut).is_none() {
            *self = Self::new(self.get::<T>()?.clone());
        }
        let local = self.0.as_ref().into_option().and_then(|boxed| boxed.local());
        // SAFETY: `self` is the only holder, and is borrowed for as long as the result.
        let value = local.and_then(|value| unsafe { &mut *value }.downcast_mut());
        value.ok_or_else(|| self.mismatch(type_name::<T>()))
    }

    /// What an object shares with its clones, and with no other.
    pub(crate) fn identity(&self) -> Option<usize> {
        self.0.as_ref().into_option().map(|boxed| std::ptr::from_ref::<Boxed>(boxed).addr())
    }

    fn type_name(&self) -> &'static str {
        self.0.as_ref().map_or("nothing", |boxed| boxed.type_name.as_str())
    }

    fn mismatch(&self, wanted: &str) -> Status {
        status!(InvalidArgument, "expected a handle to {wanted}, but it holds {}", self.type_name())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.type_name())
    }
}
