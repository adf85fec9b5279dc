//! Conversions between runs of `f16` and `f32`. On x86, `half` makes a call for every eight.

use half::slice::HalfFloatSliceExt;
use tenon_abi::f16;

pub fn widen(from: &[f16], to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the processor has F16C.
        return unsafe { x86::widen(from, to) };
    }
    from.convert_to_f32_slice(to);
}

pub fn narrow(from: &[f32], to: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the processor has F16C.
        return unsafe { x86::narrow(from, to) };
    }
    to.convert_from_f32_slice(from);
}

/// Sets `to` to a function of each pair, which is widened no further than the registers.
#[inline(always)]
pub fn zip(x: &[f16], y: &[f16], to: &mut [f16], function: impl Fn(f32, f32) -> f32) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the processor has F16C.
        done += unsafe { x86::zip(x, y, to, &function) };
    }
    for ((to, x), y) in to.iter_mut().zip(x).zip(y).skip(done) {
        *to = f16::from_f32(function(x.to_f32(), y.to_f32()));
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{HalfFloatSliceExt, f16};

    /// Does whole vectors, and returns how many elements that is.
    #[target_feature(enable = "f16c")]
    pub fn zip(x: &[f16], y: &[f16], to: &mut [f16], function: &impl Fn(f32, f32) -> f32) -> usize {
        let pairs = x.as_chunks::<8>().0.iter().zip(y.as_chunks::<8>().0);
        for ((x, y), to) in pairs.zip(to.as_chunks_mut::<8>().0) {
            let [mut left, mut right] = [[0.0; 8]; 2];
            // SAFETY: each array is as large as the vector that is moved from or to it.
            unsafe {
                _mm256_storeu_ps(
                    left.as_mut_ptr(),
                    _mm256_cvtph_ps(_mm_loadu_si128(x.as_ptr().cast())),
                );
                _mm256_storeu_ps(
                    right.as_mut_ptr(),
                    _mm256_cvtph_ps(_mm_loadu_si128(y.as_ptr().cast())),
                );
                for lane in 0..8 {
                    left[lane] = function(left[lane], right[lane]);
                }
                let halves =
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(left.as_ptr()));
                _mm_storeu_si128(to.as_mut_ptr().cast(), halves);
            }
        }
        to.len() - to.len() % 8
    }

    #[target_feature(enable = "f16c")]
    pub fn widen(from: &[f16], to: &mut [f32]) {
        let (from, to) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
        for (from, to) in from.0.iter().zip(to.0) {
            // SAFETY: each array is as large as the vector that is moved from or to it.
            unsafe {
                let halves = _mm_loadu_si128(from.as_ptr().cast());
                _mm256_storeu_ps(to.as_mut_ptr(), _mm256_cvtph_ps(halves));
            }
        }
        from.1.convert_to_f32_slice(to.1);
    }

    #[target_feature(enable = "f16c")]
    pub fn narrow(from: &[f32], to: &mut [f16]) {
        let (from, to) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
        for (from, to) in from.0.iter().zip(to.0) {
            // SAFETY: each array is as large as the vector that is moved from or to it.
            unsafe {
                let singles = _mm256_loadu_ps(from.as_ptr());
                let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles);
                _mm_storeu_si128(to.as_mut_ptr().cast(), halves);
            }
        }
        to.1.convert_from_f32_slice(from.1);
    }
}
