//! Arithmetic over the wide types, as TensorFlow does it: integers wrap, and NaN spreads.

use num_traits::{Float, FloatConst};
use tenon_abi::{Complex32, Complex64, Element};

use super::{Lane, vectorised};

/// Any wide type.
pub trait Number: Element + Lane + PartialEq {
    const ZERO: Self;
    const ONE: Self;
    /// The nearest value.
    fn of(value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Integers round toward zero, and give zero when divided by it.
    fn over(self, other: Self) -> Self;
    /// `self * factor + addend`, rounded once if these are floats.
    #[inline(always)]
    fn fused(self, factor: Self, addend: Self) -> Self {
        self.times(factor).plus(addend)
    }
    #[inline(always)]
    fn conjugate(self) -> Self {
        self
    }
}

/// A wide type that is not complex.
pub trait Ordered: Number + PartialOrd {
    /// Below or equal to every number.
    const BOTTOM: Self;
    /// Above or equal to every number.
    const TOP: Self;
    fn double(self) -> f64;
    /// An integer that sorts as this does, with NaN last.
    fn sort_key(self) -> u64;
    /// As [`Number::of`], but quicker.
    fn of_small(value: i32) -> Self;

    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn is_unordered(self) -> bool {
        self != self
    }

    /// The larger, or NaN if either is.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self < other) | other.is_unordered() { other } else { self }
    }

    /// The smaller, or NaN if either is.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (other < self) | other.is_unordered() { other } else { self }
    }
}

/// `f32` or `f64`.
pub trait Real: Ordered + Float + FloatConst {
    /// Whether this is `f64`.
    const IS_DOUBLE: bool;
    /// The nearest integer, or the even one of two.
    fn nearest(self) -> Self;
    /// Two to the power of this, an integer within the range of exponents.
    fn power_of_two(self) -> Self;
    /// The mantissa, between 1 and 2, and the exponent of a positive normal number.
    fn mantissa_and_exponent(self) -> (Self, Self);
}

macro_rules! methods {
    ($($name:ident($($arguments:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($arguments)*) -> $result {
            $body
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            methods! {
                of(value: f64) -> Self = value as Self;
                plus(self, other: Self) -> Self = self.wrapping_add(other);
                minus(self, other: Self) -> Self = self.wrapping_sub(other);
                times(self, other: Self) -> Self = self.wrapping_mul(other);
                over(self, by: Self) -> Self = if by == 0 { 0 } else { self.wrapping_div(by) };
            }
        }

        impl Ordered for $type {
            const BOTTOM: Self = Self::MIN;
            const TOP: Self = Self::MAX;
            methods! {
                double(self) -> f64 = self as f64;
                sort_key(self) -> u64 = self.abs_diff(Self::MIN).into();
                of_small(value: i32) -> Self = value as Self;
            }
        }
    )*};
}

integers!(i32, i64, u64);

macro_rules! floats {
    ($($type:ty, $complex:ty);*) => {$(
        impl Number for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            methods! {
                of(value: f64) -> Self = value as Self;
                plus(self, other: Self) -> Self = self + other;
                minus(self, other: Self) -> Self = self - other;
                times(self, other: Self) -> Self = self * other;
                over(self, other: Self) -> Self = self / other;
                fused(self, factor: Self, addend: Self) -> Self = self.mul_add(factor, addend);
            }
        }

        impl Ordered for $type {
            const BOTTOM: Self = Self::NEG_INFINITY;
            const TOP: Self = Self::INFINITY;
            methods! {
                double(self) -> f64 = self.into();
                sort_key(self) -> u64 = {
                    let bits = (self.double() + 0.0).to_bits();
                    let key = if self < 0.0 { !bits } else { bits | 1 << 63 };
                    if self.is_nan() { u64::MAX } else { key }
                };
                of_small(value: i32) -> Self = value as Self;
            }
        }

        // In a float as large as `1 / EPSILON`, the low bits spell a small integer that is added.
        impl Real for $type {
            const IS_DOUBLE: bool = size_of::<Self>() == 8;
            methods! {
                nearest(self) -> Self = self.round_ties_even();
                power_of_two(self) -> Self = {
                    let biased = self + (1.0 / Self::EPSILON + (Self::MAX_EXP - 1) as Self);
                    Self::from_bits(biased.to_bits() << (Self::MANTISSA_DIGITS - 1))
                };
                mantissa_and_exponent(self) -> (Self, Self) = {
                    let (bits, shift) = (self.to_bits(), Self::MANTISSA_DIGITS - 1);
                    let mantissa = bits & ((1 << shift) - 1) | Self::to_bits(1.0);
                    let biased = Self::from_bits(bits >> shift | (1.0 / Self::EPSILON).to_bits());
                    let bias = 1.0 / Self::EPSILON + (Self::MAX_EXP - 1) as Self;
                    (Self::from_bits(mantissa), biased - bias)
                };
            }
        }

        impl Number for $complex {
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);
            methods! {
                of(value: f64) -> Self = Self::new(value as $type, 0.0);
                plus(self, other: Self) -> Self = self + other;
                minus(self, other: Self) -> Self = self - other;
                times(self, other: Self) -> Self = self * other;
                conjugate(self) -> Self = self.conj();
                // Scaling the divisor first keeps its square from overflowing.
                over(self, other: Self) -> Self = {
                    let scale = other.re.abs().max(other.im.abs());
                    let unit = other.unscale(scale);
                    (self * unit.conj()).unscale(unit.norm_sqr() * scale)
                };
            }
        }
    )*};
}

floats!(f32, Complex32; f64, Complex64);

/// `sums += factor * values`.
pub fn add_scaled<T: Number>(sums: &mut [T], factor: T, values: &[T]) {
    vectorised(
        #[inline(always)]
        move || {
            for (sum, &value) in sums.iter_mut().zip(values) {
                *sum = sum.plus(factor.times(value));
            }
        },
    );
}

/// The sum of `conjugate(a) * b`, over slices of one length.
pub fn dot<T: Number>(a: &[T], b: &[T]) -> T {
    const LANES: usize = 32;
    let term = |a: &T, b: &T| a.conjugate().times(*b);
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let ((a_eights, a_rest), (b_eights, b_rest)) =
        (a_rest.as_chunks::<8>(), b_rest.as_chunks::<8>());
    let rest = a_rest.iter().zip(b_rest).fold(T::ZERO, |sum, (a, b)| sum.plus(term(a, b)));
    if a.is_empty() && a_eights.is_empty() {
        return rest;
    }
    let sums = vectorised(
        #[inline(always)]
        move || {
            let (mut many, mut few) = ([T::ZERO; LANES], [T::ZERO; 8]);
            for (a, b) in a.iter().zip(b) {
                for lane in 0..LANES {
                    many[lane] = many[lane].plus(term(&a[lane], &b[lane]));
                }
            }
            for (a, b) in a_eights.iter().zip(b_eights) {
                for lane in 0..8 {
                    few[lane] = few[lane].plus(term(&a[lane], &b[lane]));
                }
            }
            (many, few)
        },
    );
    total(&sums.0, sums.1).plus(rest)
}

/// Kept apart, so that the order of these sums does not disturb how the loops above are vectorised.
#[inline(never)]
fn total<T: Number>(many: &[T; 32], mut few: [T; 8]) -> T {
    for eight in many.as_chunks::<8>().0 {
        for lane in 0..8 {
            few[lane] = few[lane].plus(eight[lane]);
        }
    }
    let pair = |lane: usize| few[lane].plus(few[lane + 4]);
    pair(0).plus(pair(1)).plus(pair(2).plus(pair(3)))
}
