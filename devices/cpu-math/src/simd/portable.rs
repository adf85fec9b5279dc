//! Four lanes in plain Rust, which the compiler maps to the target's baseline vectors.

use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

#[derive(Clone, Copy)]
pub(crate) struct Portable([f32; 4]);

impl Portable {
    #[inline(always)]
    fn pairwise<T>(self, other: Self, f: impl Fn(f32, f32) -> T) -> [T; 4] {
        let (a, b) = (self.0, other.0);
        [f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])]
    }

    #[inline(always)]
    fn bitwise(self, other: Self, f: impl Fn(u32, u32) -> u32) -> Self {
        Self(self.pairwise(other, |a, b| f32::from_bits(f(a.to_bits(), b.to_bits()))))
    }
}

macro_rules! lanewise_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Portable {
            type Output = Self;
            #[inline]
            fn $method(self, other: Self) -> Self {
                Self(self.pairwise(other, f32::$method))
            }
        }
    )*};
}
lanewise_operators!(Add add, Sub sub, Mul mul, Div div);

impl Vector for Portable {
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 2;
    type Mask = [bool; 4];

    #[inline]
    fn splat(value: f32) -> Self {
        Self([value; 4])
    }

    #[inline]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory; the array is aligned as a float is.
        Self(unsafe { *from.cast() })
    }

    #[inline]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory; the array is aligned as a float is.
        unsafe { *to.cast() = self.0 }
    }

    #[inline]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline]
    fn at_least(self, bound: Self) -> Self {
        Self(self.pairwise(bound, |x, bound| if bound > x { bound } else { x }))
    }

    #[inline]
    fn at_most(self, bound: Self) -> Self {
        Self(self.pairwise(bound, |x, bound| if bound < x { bound } else { x }))
    }

    #[inline]
    fn sqrt(self) -> Self {
        Self(self.0.map(f32::sqrt))
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        self.bitwise(other, |a, b| a & b)
    }

    #[inline]
    fn xor(self, other: Self) -> Self {
        self.bitwise(other, |a, b| a ^ b)
    }

    #[inline]
    fn bits_to_exponent(self) -> Self {
        self.bitwise(self, |bits, _| bits << 23)
    }

    #[inline]
    fn exponent_to_bits(self) -> Self {
        self.bitwise(self, |bits, _| bits >> 23)
    }

    #[inline]
    fn less(self, other: Self) -> [bool; 4] {
        self.pairwise(other, |a, b| a < b)
    }

    #[inline]
    fn equal(self, other: Self) -> [bool; 4] {
        self.pairwise(other, |a, b| a == b)
    }

    #[inline]
    fn select(mask: [bool; 4], yes: Self, no: Self) -> Self {
        Self(std::array::from_fn(|lane| if mask[lane] { yes.0[lane] } else { no.0[lane] }))
    }

    #[inline]
    fn zip(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (Self([a[0], b[0], a[1], b[1]]), Self([a[2], b[2], a[3], b[3]]))
    }
}
