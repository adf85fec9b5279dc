//! Sixteen lanes and 32 registers, with AVX-512F and DQ.

use std::arch::x86_64::*;

use super::functions::polynomial;
use super::{Vector, intrinsics, operators};

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq")
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Avx512 {
    intrinsics! {
        fn bits(self) -> __m512i = _mm512_castps_si512(self.0);
        fn from_bits(bits: __m512i) -> Self = Self(_mm512_castsi512_ps(bits));
    }
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const PANEL_VECTORS: usize = 4;
    type Mask = __mmask16;

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq")]
        #[inline(never)]
        fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: only `dispatch!` names this type, on a processor that has its instructions.
        unsafe { with_avx512(kernel) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { _mm512_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: lanes that are masked off touch no memory.
        Self(unsafe { _mm512_maskz_loadu_ps(first_lanes(count), from) })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: lanes that are masked off touch no memory.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(count), self.0) }
    }

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn at_least(self, bound: Self) -> Self = Self(_mm512_max_ps(bound.0, self.0));
        fn at_most(self, bound: Self) -> Self = Self(_mm512_min_ps(bound.0, self.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn quick_reciprocal(self) -> Self = {
            let guess = _mm512_rcp14_ps(self.0);
            let error = _mm512_fnmadd_ps(self.0, guess, _mm512_set1_ps(1.0));
            Self(_mm512_fmadd_ps(guess, error, guess))
        };
        fn exp2(self) -> Self = {
            /// 2^f for f from 0 to 1
            const POWER: [f32; 6] = [0.0018671303, 0.00901703, 0.055799913, 0.24016444, 0.6931513, 1.0];
            let fraction = _mm512_reduce_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0);
            Self(_mm512_scalef_ps(polynomial(Self(fraction), POWER).0, self.0))
        };
        fn and(self, other: Self) -> Self =
            Self::from_bits(_mm512_and_si512(self.bits(), other.bits()));
        fn xor(self, other: Self) -> Self =
            Self::from_bits(_mm512_xor_si512(self.bits(), other.bits()));
        fn bits_to_exponent(self) -> Self = Self::from_bits(_mm512_slli_epi32::<23>(self.bits()));
        fn exponent_to_bits(self) -> Self = Self::from_bits(_mm512_srli_epi32::<23>(self.bits()));
        fn less(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self =
            Self(_mm512_mask_blend_ps(mask, no.0, yes.0));
        fn zip(self, other: Self) -> (Self, Self) = {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (
                Self(_mm512_permutex2var_ps(self.0, low, other.0)),
                Self(_mm512_permutex2var_ps(self.0, high, other.0)),
            )
        };
    }
}
