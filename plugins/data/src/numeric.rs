//! The little arithmetic that sparse and ragged kernels do, for every type of number.

use std::ops::{Add, Div, Mul};

use tenon_abi::{Complex32, Complex64, Element, bf16, f16};

/// Integers wrap, as in TensorFlow.
pub trait Number: Element + Copy + PartialEq {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Nothing if integers have no quotient.
    fn over(self, other: Self) -> Option<Self>;
    fn from_f64(value: f64) -> Self;
    /// The real part.
    fn to_f64(self) -> f64;

    fn magnitude(self) -> f64 {
        self.to_f64().abs()
    }

    fn conjugate(self) -> Self {
        self
    }
}

macro_rules! numbers {
    ($($($type:ty),+: $plus:path, $times:path, $over:path, $from:expr, $to:expr, $more:tt;)*) => {$($(
        numbers!(@one $type, $plus, $times, $over, $from, $to, $more);
    )+)*};
    (@one $type:ty, $plus:path, $times:path, $over:path, $from:expr, $to:expr, { $($more:item)* }) => {
        impl Number for $type {
            #[inline]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            #[inline]
            fn over(self, other: Self) -> Option<Self> {
                $over(self, other).into()
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                let convert: fn(f64) -> Self = $from;
                convert(value)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                let convert: fn(Self) -> f64 = $to;
                convert(self)
            }

            $($more)*
        }
    };
}

numbers! {
    i8, i16, i32, i64, u8, u16, u32, u64:
        Self::wrapping_add, Self::wrapping_mul, Self::checked_div, |x| x as Self, |x| x as f64, {};
    f32, f64: Add::add, Mul::mul, Div::div, |x| x as Self, f64::from, {};
    f16, bf16: Add::add, Mul::mul, Div::div, Self::from_f64, f64::from, {};
    Complex32, Complex64:
        Add::add, Mul::mul, Div::div, |x| Self::new(Number::from_f64(x), 0.0), |x| x.re.to_f64(), {
            fn magnitude(self) -> f64 {
                self.norm().to_f64()
            }

            fn conjugate(self) -> Self {
                self.conj()
            }
        };
}

/// Evaluates `$body` with `$T` as whichever of the listed types `$dtype` is.
macro_rules! with_type {
    ($dtype:expr, [$($type:ty),*], $T:ident => $body:expr) => {
        match $dtype {
            $(<$type as tenon_abi::Element>::DTYPE => {
                type $T = $type;
                $body
            })*
            other => tenon_abi::bail!(Unimplemented, "this op has no kernel for {other}"),
        }
    };
}

/// [`with_type`] for the integers and floats, and any more types that are listed.
macro_rules! with_real_type {
    ($dtype:expr, $([$($more:ty),*],)? $T:ident => $body:expr) => {
        $crate::numeric::with_type!(
            $dtype,
            [i8, i16, i32, i64, u8, u16, u32, u64, tenon_abi::f16, tenon_abi::bf16, f32, f64 $($(, $more)*)?],
            $T => $body
        )
    };
}

macro_rules! with_number_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::numeric::with_real_type!($dtype, [tenon_abi::Complex32, tenon_abi::Complex64], $T => $body)
    };
}

pub(crate) use {with_number_type, with_real_type, with_type};
