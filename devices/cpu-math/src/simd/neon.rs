//! Four lanes and 32 registers, with the NEON that every 64-bit Arm processor has.

use std::arch::aarch64::*;

use super::{Vector, intrinsics, operators};

#[derive(Clone, Copy)]
pub(crate) struct Neon(float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Neon {
    intrinsics! {
        fn bits(self) -> uint32x4_t = vreinterpretq_u32_f32(self.0);
        fn from_bits(bits: uint32x4_t) -> Self = Self(vreinterpretq_f32_u32(bits));
    }
}

impl Vector for Neon {
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 4;
    type Mask = uint32x4_t;

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { vld1q_f32(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { vst1q_f32(to, self.0) }
    }

    intrinsics! {
        fn splat(value: f32) -> Self = Self(vdupq_n_f32(value));
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(vfmaq_f32(addend.0, self.0, factor.0));
        fn at_least(self, bound: Self) -> Self = Self(vmaxq_f32(self.0, bound.0));
        fn at_most(self, bound: Self) -> Self = Self(vminq_f32(self.0, bound.0));
        fn sqrt(self) -> Self = Self(vsqrtq_f32(self.0));
        fn and(self, other: Self) -> Self = Self::from_bits(vandq_u32(self.bits(), other.bits()));
        fn xor(self, other: Self) -> Self = Self::from_bits(veorq_u32(self.bits(), other.bits()));
        fn bits_to_exponent(self) -> Self = Self::from_bits(vshlq_n_u32::<23>(self.bits()));
        fn exponent_to_bits(self) -> Self = Self::from_bits(vshrq_n_u32::<23>(self.bits()));
        fn less(self, other: Self) -> uint32x4_t = vcltq_f32(self.0, other.0);
        fn equal(self, other: Self) -> uint32x4_t = vceqq_f32(self.0, other.0);
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self = Self(vbslq_f32(mask, yes.0, no.0));
        fn zip(self, other: Self) -> (Self, Self) =
            (Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0)));
    }
}
