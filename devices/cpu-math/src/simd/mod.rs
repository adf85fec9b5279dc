//! The vector operations that every kernel is written in, and the choice among their back ends.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
pub(crate) mod functions;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;

use std::ops::{Add, Div, Mul, Sub};

/// The lanes of the widest back end.
pub(crate) const MAX_LANES: usize = 16;

/// A vector of `LANES` floats.
///
/// A back end's type is named only by [`dispatch!`], which holds an [`Isa`] as proof that the
/// processor has its instructions. Generic code must be `#[inline(always)]`, so that it is
/// compiled inside [`Vector::enter`] with those instructions enabled.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    /// How many vectors wide a matrix product's register tile is.
    const PANEL_VECTORS: usize;
    type Mask: Copy;

    /// Runs `kernel` as a function of its own, compiled for this back end.
    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    fn splat(value: f32) -> Self;
    /// # Safety
    /// `LANES` floats must be readable.
    unsafe fn load(from: *const f32) -> Self;
    /// # Safety
    /// `LANES` floats must be writable.
    unsafe fn store(self, to: *mut f32);

    /// Loads the first `count <= LANES` lanes; the others are zero.
    ///
    /// # Safety
    /// `count` floats must be readable.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` floats, and the array holds any vector.
        unsafe {
            if count == Self::LANES {
                return Self::load(from);
            }
            let mut lanes = [0.0; MAX_LANES];
            from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            Self::load(lanes.as_ptr())
        }
    }

    /// Stores the first `count <= LANES` lanes.
    ///
    /// # Safety
    /// `count` floats must be writable.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` floats.
        unsafe {
            if count == Self::LANES {
                self.store(to);
            } else {
                to.copy_from_nonoverlapping(self.lanes().as_ptr(), count);
            }
        }
    }

    /// `self * factor + addend`, rounded once where the processor can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The larger of the two. A NaN in `self` is kept; one in `bound` may not be.
    fn at_least(self, bound: Self) -> Self;
    /// The smaller of the two. A NaN in `self` is kept; one in `bound` may not be.
    fn at_most(self, bound: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `1 / self` to within two units in the last place, for finite, normal values.
    #[inline(always)]
    fn quick_reciprocal(self) -> Self {
        Self::splat(1.0) / self
    }

    /// `2^self`. Results below 1.7e-38 may be zero, or slow to make.
    #[inline(always)]
    fn exp2(self) -> Self {
        functions::exp2_by_bits(self)
    }

    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Shifts each lane's bits left by 23: its low bits become its exponent.
    fn bits_to_exponent(self) -> Self;
    /// Shifts each lane's bits right by 23: its exponent becomes its low bits.
    fn exponent_to_bits(self) -> Self;

    fn less(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// Interleaves the lanes of two vectors: `a0 b0 a1 b1 ...`.
    fn zip(self, other: Self) -> (Self, Self);

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn lanes(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds any vector.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// Combines all lanes into one number.
    #[inline(always)]
    fn fold(mut self, combine: impl Fn(Self, Self) -> Self) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            let (low, high) = self.zip(self);
            self = combine(low, high);
        }
        self.lanes()[0]
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        self.fold(
            #[inline(always)]
            |a, b| a + b,
        )
    }

    /// `self` in the first `count` lanes and `filler` in the others.
    #[inline(always)]
    fn first_or(self, count: usize, filler: Self) -> Self {
        const INDICES: [f32; MAX_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        if count == Self::LANES {
            return self;
        }
        // SAFETY: the array holds any vector.
        let indices = unsafe { Self::load(INDICES.as_ptr()) };
        Self::select(indices.less(Self::splat(count as f32)), self, filler)
    }
}

/// Runs `$body` for each vector's worth of `0..$len`, with its start and its number of lanes.
/// The body is compiled twice, so that whole vectors pay nothing for the ragged end.
macro_rules! for_vectors {
    ($vector:ty, $len:expr, |$at:ident, $count:ident| $body:expr) => {{
        let (len, mut $at) = ($len, 0);
        while $at + <$vector>::LANES <= len {
            let $count = <$vector>::LANES;
            $body;
            $at += <$vector>::LANES;
        }
        if $at < len {
            let $count = len - $at;
            $body;
        }
    }};
}
pub(crate) use for_vectors;

/// Defines methods that are one intrinsic each.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameter:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameter)*) -> $result {
            // SAFETY: only `dispatch!` names this type, on a processor that has its instructions.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use intrinsics;

/// Implements `+ - * /` for a back end from its four intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ty: $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            $crate::simd::intrinsics! {
                fn $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0));
            }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use operators;

/// Evaluates `$body` with `$vector` naming the vector type of the back end `$isa`.
macro_rules! dispatch {
    ($isa:expr, $vector:ident => $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Backend::Avx512 => {
                $crate::simd::dispatch!(@enter $crate::simd::avx512::Avx512, $vector, $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Backend::Avx2 => {
                $crate::simd::dispatch!(@enter $crate::simd::avx2::Avx2, $vector, $body)
            }
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Backend::Neon => {
                $crate::simd::dispatch!(@enter $crate::simd::neon::Neon, $vector, $body)
            }
            $crate::simd::Backend::Portable => {
                $crate::simd::dispatch!(@enter $crate::simd::portable::Portable, $vector, $body)
            }
        }
    };
    (@enter $backend:ty, $vector:ident, $body:expr) => {{
        type $vector = $backend;
        <$vector as $crate::simd::Vector>::enter(
            #[inline(always)]
            || $body,
        )
    }};
}
pub(crate) use dispatch;

/// Asks for the cache line at `address`, which need not be valid, to be brought to the L1 cache.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Like [`prefetch`], but only as far as the L2 cache.
#[inline(always)]
pub(crate) fn prefetch_far(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Isa(pub(crate) Backend);

impl Isa {
    /// The instruction sets of this processor, fastest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        [
            #[cfg(target_arch = "x86_64")]
            (Backend::Avx512, avx512::is_available()),
            #[cfg(target_arch = "x86_64")]
            (Backend::Avx2, avx2::is_available()),
            #[cfg(target_arch = "aarch64")]
            (Backend::Neon, true),
            (Backend::Portable, true),
        ]
        .into_iter()
        .filter_map(|(backend, present)| present.then_some(Isa(backend)))
    }

    /// The fastest instruction set of this processor.
    pub fn best() -> Isa {
        Isa::available().next().unwrap_or(Isa(Backend::Portable))
    }

    /// The name that users know it by, such as `avx2`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Backend::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Backend::Neon => "neon",
            Backend::Portable => "portable",
        }
    }

    /// The floats in a vector.
    pub(crate) fn lanes(self) -> usize {
        self.widths().0
    }

    /// The columns in a panel of a packed matrix.
    pub(crate) fn panel(self) -> usize {
        let (lanes, vectors) = self.widths();
        lanes * vectors
    }

    fn widths(self) -> (usize, usize) {
        fn of<V: Vector>() -> (usize, usize) {
            (V::LANES, V::PANEL_VECTORS)
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Backend::Avx512 => of::<avx512::Avx512>(),
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2 => of::<avx2::Avx2>(),
            #[cfg(target_arch = "aarch64")]
            Backend::Neon => of::<neon::Neon>(),
            Backend::Portable => of::<portable::Portable>(),
        }
    }
}
