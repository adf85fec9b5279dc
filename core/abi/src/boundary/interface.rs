//! Trait objects that cross the boundary, as append-only tables of C functions.

use std::mem::{ManuallyDrop, MaybeUninit};

use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RSlice, RStr, Tuple2};
use abi_stable::type_layout::TypeLayout;

use super::cross::{Cross, receive_owned};
use super::guard::guard;
use crate::Status;

/// A Rust trait object's pointer, which only the library that made it can interpret.
pub type This = [*const (); 2];

/// One entry of a table: reads its arguments and writes its result through untyped pointers.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy)]
pub struct Shim(pub unsafe extern "C" fn(*const This, *mut (), *mut ()));

/// An object that lives on the other side.
#[repr(C)]
#[derive(StableAbi)]
pub struct Remote {
    pub this: This,
    pub methods: RSlice<'static, Shim>,
    /// Absent when the object is only borrowed.
    pub destroy: Option<unsafe extern "C" fn(*const This)>,
}

// SAFETY: a `Remote` is only reached as a `dyn Trait`, which is `Send` and `Sync` exactly when the
// trait requires that of the object behind it.
unsafe impl Send for Remote {}
// SAFETY: as above.
unsafe impl Sync for Remote {}

impl Drop for Remote {
    #[inline]
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: `destroy` was made for `this`, and runs once.
            unsafe { destroy(&self.this) }
        }
    }
}

impl Remote {
    /// # Safety
    /// The method in `slot` takes `A` and returns `R`, as checked when the plugin was loaded.
    #[inline]
    pub unsafe fn call<A: Cross, R: Cross>(&self, slot: usize, arguments: A) -> R {
        let mut arguments = ManuallyDrop::new(arguments.send());
        let mut result = MaybeUninit::<RResult<R::Raw, Status>>::uninit();
        // SAFETY: the shim consumes the arguments and always writes a result of this type.
        unsafe {
            let shim = self.methods[slot].0;
            shim(&self.this, (&raw mut *arguments).cast(), result.as_mut_ptr().cast());
            match result.assume_init() {
                RResult::ROk(raw) => receive_owned(raw),
                RResult::RErr(panic) => R::from_panic(panic),
            }
        }
    }
}

/// The far end of [`Remote::call`].
///
/// # Safety
/// The pointers are those that `Remote::call::<A, R>` passed.
#[inline]
pub unsafe fn serve<A: Cross, R: Cross>(
    name: &str,
    arguments: *mut (),
    result: *mut (),
    method: impl FnOnce(A) -> R,
) {
    // SAFETY: both point into the caller's frame, which outlives this call.
    unsafe {
        let outcome = guard(name, || method(A::receive(arguments.cast())).send());
        result.cast::<RResult<R::Raw, Status>>().write(outcome.into());
    }
}

/// A method as one library was compiled to see it.
#[repr(C)]
#[derive(StableAbi)]
pub struct Method {
    pub interface: RStr<'static>,
    pub name: RStr<'static>,
    pub layout: &'static TypeLayout,
}

impl Method {
    pub fn new<A: Cross, R: Cross>(interface: &'static str, name: &'static str) -> Self {
        let layout = <Tuple2<A::Raw, R::Raw>>::LAYOUT;
        Self { interface: interface.into(), name: name.into(), layout }
    }
}

/// Implemented for `dyn Trait` by [`interface!`].
pub trait Interface {
    fn methods() -> Vec<Method>;
}

/// `nest!(a, b)` is `(a, (b, ()))`, as a type, a value or a pattern.
macro_rules! nest {
    () => { () };
    ($head:tt $(, $tail:tt)*) => { ($head, nest!($($tail),*)) };
}

/// The `self` of `self` or `mut self`.
macro_rules! receiver {
    (mut $this:ident) => {
        $this
    };
    ($this:ident) => {
        $this
    };
}

/// Borrows `*$pointer` as a method with the given receiver needs it.
macro_rules! borrow {
    ($pointer:expr, mut $this:ident) => {
        &mut *$pointer
    };
    ($pointer:expr, $this:ident) => {
        &*$pointer
    };
}

/// Declares a trait, and lets `Box<dyn Trait>`, `&dyn Trait` and `&mut dyn Trait` cross. They
/// arrive as the same types, backed by a proxy. Where the other side is older and lacks a method,
/// the proxy runs the method's default.
macro_rules! interface {
    (
        $(#[$meta:meta])*
        $visibility:vis trait $name:ident $(: $bound:ident $(+ $bounds:ident)*)? {$(
            $(#[$method_meta:meta])*
            fn $method:ident(&$($this:ident)+ $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty
            $($default:block)? $(;)?
        )*}
    ) => {
        $(#[$meta])*
        #[allow(unused_variables, clippy::unused_unit)]
        $visibility trait $name $(: $bound $(+ $bounds)*)? {$(
            interface!(@declare [
                $(#[$method_meta])* fn $method(&$($this)+ $(, $argument: $type)*) -> $result
            ] $($default)?);
        )*}

        #[allow(unused_variables, unused_parens, unreachable_code, non_camel_case_types)]
        #[allow(clippy::unused_unit, clippy::diverging_sub_expression)]
        const _: () = {
            use abi_stable::std_types::RSlice;
            use $crate::boundary::cross::Cross;
            use $crate::boundary::interface::{Interface, Method, Remote, Shim, This, serve};

            enum Slot { $($method),* }

            #[repr(transparent)]
            struct Proxy(Remote);

            impl $name for Proxy {$(
                #[inline]
                fn $method(&$($this)+ $(, $argument: $type)*) -> $result {
                    let slot = Slot::$method as usize;
                    let proxy: &Proxy = receiver!($($this)+);
                    let known = slot < proxy.0.methods.len();
                    $(if !known { return $default; })?
                    // SAFETY: loading compared this slot's types on both sides.
                    unsafe { proxy.0.call(slot, nest!($($argument),*)) }
                }
            )*}

            static TABLE: &[Shim] = &[$({
                unsafe extern "C" fn shim(this: *const This, arguments: *mut (), result: *mut ()) {
                    let name = concat!(stringify!($name), "::", stringify!($method));
                    // SAFETY: `remote` made `this` from a live object; only a proxy that was
                    // itself borrowed mutably calls a method that mutates.
                    unsafe {
                        let object = borrow!(*this.cast::<*mut dyn $name>(), $($this)+);
                        serve::<nest!($(($type)),*), $result>(
                            name, arguments, result,
                            move |nest!($($argument),*)| { object }.$method($($argument),*),
                        )
                    }
                }
                Shim(shim)
            }),*];

            unsafe extern "C" fn destroy(this: *const This) {
                // SAFETY: only an object that was sent as a `Box` is given this destructor.
                let object = unsafe { Box::from_raw(*this.cast::<*mut dyn $name>()) };
                $crate::boundary::guard::guard_drop(|| drop(object));
            }

            #[inline]
            fn remote(object: *const (dyn $name + '_), owned: bool) -> Remote {
                // SAFETY: a wide pointer is two words, and only this library reads them back.
                let this = unsafe { std::mem::transmute::<*const (dyn $name + '_), This>(object) };
                Remote { this, methods: RSlice::from(TABLE), destroy: owned.then_some(destroy) }
            }

            impl Cross for Box<dyn $name> {
                type Raw = Remote;
                fn send(self) -> Remote {
                    remote(Box::into_raw(self), true)
                }
                unsafe fn receive(raw: *mut Remote) -> Self {
                    // SAFETY: the caller gives up the value.
                    Box::new(Proxy(unsafe { raw.read() }))
                }
            }

            impl Cross for &(dyn $name + '_) {
                type Raw = Remote;
                #[inline]
                fn send(self) -> Remote {
                    remote(self, false)
                }
                #[inline]
                unsafe fn receive(raw: *mut Remote) -> Self {
                    // SAFETY: `Proxy` is transparent, and `*raw` outlives the borrow.
                    unsafe { &*raw.cast::<Proxy>() }
                }
            }

            impl Cross for &mut (dyn $name + '_) {
                type Raw = Remote;
                #[inline]
                fn send(self) -> Remote {
                    remote(&raw mut *self, false)
                }
                #[inline]
                unsafe fn receive(raw: *mut Remote) -> Self {
                    // SAFETY: as above.
                    unsafe { &mut *raw.cast::<Proxy>() }
                }
            }

            impl Interface for dyn $name {
                fn methods() -> Vec<Method> {
                    vec![$(Method::new::<nest!($(($type)),*), $result>(
                        stringify!($name),
                        stringify!($method),
                    )),*]
                }
            }
        };
    };
    (@declare [$($signature:tt)*]) => { $($signature)*; };
    (@declare [$($signature:tt)*] $default:block) => { $($signature)* $default };
}
