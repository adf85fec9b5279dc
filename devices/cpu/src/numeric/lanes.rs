//! Elements as plain bytes, and conversions between narrow and wide types.

use tenon_abi::{Complex32, Complex64, DType, Element, bf16, f16};

use super::{Number, halves};

/// An element that inner loops read and write as bytes.
///
/// # Safety
/// It has no padding, and any bytes are a value of it.
pub unsafe trait Lane: Copy + Send + Sync + 'static {
    /// The type of tensors that hold these.
    const TYPE: DType;
}

macro_rules! lanes {
    ($($type:ty),*) => {$(
        // SAFETY: these are numbers, or pairs of them.
        unsafe impl Lane for $type {
            const TYPE: DType = <$type>::DTYPE;
        }
    )*};
}

lanes!(i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex32, Complex64);

/// A bool that any byte may stand for.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flag(u8);

// SAFETY: it is one byte.
unsafe impl Lane for Flag {
    const TYPE: DType = DType::BOOL;
}

impl Flag {
    #[inline(always)]
    pub fn new(is_set: bool) -> Self {
        Self(u8::from(is_set))
    }

    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.0 != 0
    }
}

/// The elements in `bytes`, which must be aligned for them.
#[inline]
pub fn typed<T: Lane>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() {
        return &[];
    }
    let start = bytes.as_ptr().cast::<T>();
    assert!(start.is_aligned());
    // SAFETY: they are aligned and in bounds, and any bytes are a `Lane`.
    unsafe { std::slice::from_raw_parts(start, bytes.len() / size_of::<T>()) }
}

/// As [`typed`], for writing.
#[inline]
pub fn typed_mut<T: Lane>(bytes: &mut [u8]) -> &mut [T] {
    let start = bytes.as_mut_ptr().cast::<T>();
    assert!(start.is_aligned());
    // SAFETY: as in `typed`, and a `Lane` has no padding to leave bytes undefined.
    unsafe { std::slice::from_raw_parts_mut(start, bytes.len() / size_of::<T>()) }
}

/// The inverse of [`typed`].
pub fn bytes<T: Lane>(elements: &[T]) -> &[u8] {
    // SAFETY: a `Lane` has no padding.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

/// The inverse of [`typed_mut`].
pub fn bytes_mut<T: Lane>(elements: &mut [T]) -> &mut [u8] {
    // SAFETY: a `Lane` has no padding, and any bytes are one.
    unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}

/// Runs `body`, compiled for the widest vectors that most processors have. What it should compile
/// so must be inlined into it, and the closure itself marked `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    fusing(
        #[inline(always)]
        move |_| body(),
    )
}

/// As [`vectorised`], for a body that multiplies and adds.
#[inline(always)]
pub fn fusing<R>(body: impl FnOnce(Fuser) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(body: impl FnOnce(Fuser) -> R) -> R {
            body(Fuser { is_native: true })
        }
        // SAFETY: the processor has both.
        return unsafe { with_avx2(body) };
    }
    body(Fuser { is_native: cfg!(target_arch = "aarch64") })
}

/// Fuses a product and a sum only where that is one instruction: emulating it is very slow.
#[derive(Clone, Copy)]
pub struct Fuser {
    is_native: bool,
}

impl Fuser {
    /// `a * b + addend`
    #[inline(always)]
    pub fn mul_add<T: Number>(self, a: T, b: T, addend: T) -> T {
        if self.is_native { a.fused(b, addend) } else { a.times(b).plus(addend) }
    }
}

/// The type in which arithmetic on this one is done.
pub fn wide(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::U8 | DType::I16 | DType::U16 => DType::I32,
        DType::QI8 | DType::QU8 | DType::QI16 | DType::QU16 | DType::QI32 => DType::I32,
        DType::U32 => DType::I64,
        other => other,
    }
}

/// Converts a run of elements.
pub type Converter = fn(&[u8], &mut [u8]);

/// Sets each element of `to` to a function of its counterpart in `from`.
#[inline(always)]
pub fn each<A: Lane, B: Lane>(from: &[u8], to: &mut [u8], function: impl Fn(A) -> B) {
    let (from, to) = (typed::<A>(from), typed_mut::<B>(to));
    vectorised(
        #[inline(always)]
        move || {
            for (to, &from) in to.iter_mut().zip(from) {
                *to = function(from);
            }
        },
    );
}

/// The conversions from a narrow type to its [`wide`] one, and back. Integers wrap on the way back.
pub fn converters(narrow: DType) -> Option<[Converter; 2]> {
    macro_rules! both_ways {
        ($narrow:ty, $wide:ty) => {
            [
                |from, to| each(from, to, |x: $narrow| <$wide>::from(x)),
                |from, to| each(from, to, |x: $wide| x as $narrow),
            ]
        };
    }
    Some(match narrow {
        DType::I8 | DType::QI8 => both_ways!(i8, i32),
        DType::U8 | DType::QU8 => both_ways!(u8, i32),
        DType::I16 | DType::QI16 => both_ways!(i16, i32),
        DType::U16 | DType::QU16 => both_ways!(u16, i32),
        DType::U32 => both_ways!(u32, i64),
        DType::QI32 => [|from, to| to.copy_from_slice(from); 2],
        DType::F16 => [
            |from, to| halves::widen(typed(from), typed_mut(to)),
            |from, to| halves::narrow(typed(from), typed_mut(to)),
        ],
        DType::BF16 => [
            |from, to| each(from, to, |bits: u16| u32::from(bits) << 16),
            |from, to| each(from, to, bfloat_bits),
        ],
        _ => return None,
    })
}

/// Rounds to even, without the branches that keep `bf16::from_f32` from being vectorised.
#[inline(always)]
fn bfloat_bits(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + ((bits >> 16) & 1));
    (if x.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16
}
