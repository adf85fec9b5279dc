//! Everyday Rust types and the stable forms in which they cross the boundary.

use std::{panic, slice};

use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RResult, RString, RVec, Tuple2};

use crate::{Result, Status};

/// A type that can be an argument or the result of a method in the contract.
pub trait Cross: Sized {
    /// The form that travels. Its layout is checked when a plugin is loaded.
    type Raw: StableAbi;

    fn send(self) -> Self::Raw;

    /// # Safety
    /// `raw` points to what `send` returned for this type, which is not used again. If the type
    /// borrows, the lender and `*raw` both outlive the value returned.
    unsafe fn receive(raw: *mut Self::Raw) -> Self;

    /// What the caller gets when the callee panics. Plugins' methods all return [`Result`], so
    /// only a fault of the host resumes, in the plugin, whose own guard then reports it.
    fn from_panic(status: Status) -> Self {
        panic::resume_unwind(Box::new(status.to_string()))
    }
}

/// Lets types whose own layout is stable cross unchanged.
macro_rules! cross_unchanged {
    ($($type:ty),*) => {$(
        impl $crate::boundary::cross::Cross for $type {
            type Raw = Self;
            #[inline]
            fn send(self) -> Self {
                self
            }
            #[inline]
            unsafe fn receive(raw: *mut Self) -> Self {
                // SAFETY: the caller gives up the value.
                unsafe { raw.read() }
            }
        }
    )*};
}

cross_unchanged!((), bool, u8, u64, usize);

/// Implements [`Cross`] from two closure-like conversions. The second runs in an `unsafe` block,
/// and may rely on the contract of [`Cross::receive`].
macro_rules! cross {
    ([$($generics:tt)*] $type:ty => $raw:ty, |$value:ident| $send:expr, |$form:ident| $receive:expr
     $(, $extra:item)?) => {
        impl<$($generics)*> Cross for $type {
            type Raw = $raw;
            #[inline]
            fn send(self) -> $raw {
                let $value = self;
                $send
            }
            #[inline]
            unsafe fn receive(raw: *mut $raw) -> Self {
                // SAFETY: `raw` holds what the conversion above made, and what it borrows is alive.
                unsafe {
                    let $form = raw;
                    $receive
                }
            }
            $($extra)?
        }
    };
}

cross!([T: StableAbi] &T => *const T, |value| value, |raw| &**raw);
cross!([T: StableAbi] &mut T => *mut T, |value| value, |raw| &mut **raw);
cross!([T: StableAbi] &[T] => Tuple2<*const T, usize>,
    |items| Tuple2(items.as_ptr(), items.len()),
    |raw| slice::from_raw_parts((*raw).0, (*raw).1));
cross!([T: StableAbi] &mut [T] => Tuple2<*mut T, usize>,
    |items| Tuple2(items.as_mut_ptr(), items.len()),
    |raw| slice::from_raw_parts_mut((*raw).0, (*raw).1));
cross!([] &str => Tuple2<*const u8, usize>,
    |text| text.as_bytes().send(),
    |raw| std::str::from_utf8_unchecked(<&[u8]>::receive(raw)));
cross!([] String => RString, |text| text.into(), |raw| raw.read().into());
cross!([A: Cross, B: Cross] (A, B) => Tuple2<A::Raw, B::Raw>,
    |pair| Tuple2(pair.0.send(), pair.1.send()),
    |raw| (A::receive(&raw mut (*raw).0), B::receive(&raw mut (*raw).1)));
cross!([T: Cross] Option<T> => ROption<T::Raw>,
    |option| option.map(T::send).into(),
    |raw| raw.read().into_option().map(|item| receive_owned(item)));
cross!([T: Cross] Vec<T> => RVec<T::Raw>,
    |items| items.into_iter().map(T::send).collect(),
    |raw| raw.read().into_iter().map(|item| receive_owned(item)).collect());
cross!([T: Cross] Result<T> => RResult<T::Raw, Status>,
    |result| result.map(T::send).into(),
    |raw| raw.read().into_result().map(|item| receive_owned(item)),
    fn from_panic(status: Status) -> Self { Err(status) });

/// # Safety
/// As [`Cross::receive`], and `T` is not a borrowed trait object, which would point into `raw`.
/// The contract passes those only as plain arguments.
#[inline]
pub unsafe fn receive_owned<T: Cross>(raw: T::Raw) -> T {
    let mut raw = std::mem::ManuallyDrop::new(raw);
    // SAFETY: passed on to the caller; `raw` is never dropped here.
    unsafe { T::receive(&raw mut *raw) }
}
