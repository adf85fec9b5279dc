//! Eight lanes and 16 registers, with AVX2 and FMA.

use std::arch::x86_64::*;

use super::{Vector, intrinsics, operators};

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256);

operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Avx2 {
    intrinsics! {
        fn first_lanes(count: usize) -> __m256i = _mm256_cmpgt_epi32(
            _mm256_set1_epi32(count as i32),
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
        );
    }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const PANEL_VECTORS: usize = 2;
    type Mask = __m256;

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        #[inline(never)]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: only `dispatch!` names this type, on a processor that has its instructions.
        unsafe { with_avx2(kernel) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { _mm256_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm256_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: lanes that are masked off touch no memory.
        unsafe {
            match count {
                8 => Self::load(from),
                _ => Self(_mm256_maskload_ps(from, Self::first_lanes(count))),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: lanes that are masked off touch no memory.
        unsafe {
            // Masked stores are slow on AMD's processors.
            match count {
                8 => self.store(to),
                _ => _mm256_maskstore_ps(to, Self::first_lanes(count), self.0),
            }
        }
    }

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm256_set1_ps(value));
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn at_least(self, bound: Self) -> Self = Self(_mm256_max_ps(bound.0, self.0));
        fn at_most(self, bound: Self) -> Self = Self(_mm256_min_ps(bound.0, self.0));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn and(self, other: Self) -> Self = Self(_mm256_and_ps(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm256_xor_ps(self.0, other.0));
        fn bits_to_exponent(self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))));
        fn exponent_to_bits(self) -> Self =
            Self(_mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(self.0))));
        fn less(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0);
        fn select(mask: __m256, yes: Self, no: Self) -> Self =
            Self(_mm256_blendv_ps(no.0, yes.0, mask));
        fn zip(self, other: Self) -> (Self, Self) = {
            let low = _mm256_unpacklo_ps(self.0, other.0);
            let high = _mm256_unpackhi_ps(self.0, other.0);
            (
                Self(_mm256_permute2f128_ps::<0x20>(low, high)),
                Self(_mm256_permute2f128_ps::<0x31>(low, high)),
            )
        };
    }
}
