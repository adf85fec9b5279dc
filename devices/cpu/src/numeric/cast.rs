//! Conversions between any two types.

use tenon_abi::{Complex32, Complex64, DType, Result, Tensor, bail};

use super::{Cx, Flag, Loop, Number, map, wide};

/// The tensor as another type, as `Cast` gives it.
pub fn cast(cx: &Cx, x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype {
        return Ok(x.clone());
    }
    map(cx, &Loop::cast(x.dtype(), dtype)?, &[x], dtype)
}

impl Loop {
    /// Converts between any two types of numbers or bools.
    pub fn cast(from: DType, to: DType) -> Result<Self> {
        macro_rules! real {
            ($type:ty, |$x:ident| $real:expr, $i32:expr, $i64:expr, $u64:expr) => {
                match wide(to) {
                    DType::F32 => Self::unary(|$x: $type| $real as f32),
                    DType::F64 => Self::unary(|$x: $type| $real as f64),
                    DType::I32 => Self::unary(|$x: $type| $i32 as i32),
                    DType::I64 => Self::unary(|$x: $type| $i64 as i64),
                    DType::U64 => Self::unary(|$x: $type| $u64 as u64),
                    DType::C64 => Self::unary(|$x: $type| Complex32::new($real as f32, 0.0)),
                    DType::C128 => Self::unary(|$x: $type| Complex64::new($real as f64, 0.0)),
                    DType::BOOL => Self::unary(|$x: $type| Flag::new($real != Default::default())),
                    _ => bail!(Unimplemented, "cannot cast {from} to {to}"),
                }
            };
            ($type:ty, |$x:ident| $integer:expr) => {
                real!($type, |$x| $integer, $integer, $integer, $integer)
            };
            ($type:ty, |$x:ident| $float:expr, $to_i32:ident) => {
                real!(
                    $type,
                    |$x| $float,
                    $to_i32($float),
                    to_i64($float.into()),
                    to_u64($float.into())
                )
            };
        }
        Ok(match (wide(from), wide(to)) {
            (DType::C64, DType::C64) => Self::unary(|x: Complex32| x),
            (DType::C128, DType::C128) => Self::unary(|x: Complex64| x),
            (DType::C64, DType::C128) => {
                Self::unary(|x: Complex32| Complex64::new(x.re.into(), x.im.into()))
            }
            (DType::C128, DType::C64) => {
                Self::unary(|x: Complex64| Complex32::new(x.re as f32, x.im as f32))
            }
            (DType::F32, _) => real!(f32, |x| x, single_to_i32),
            (DType::F64, _) => real!(f64, |x| x, double_to_i32),
            (DType::C64, _) => real!(Complex32, |x| x.re, single_to_i32),
            (DType::C128, _) => real!(Complex64, |x| x.re, double_to_i32),
            (DType::I32, _) => real!(i32, |x| x),
            (DType::I64, _) => real!(i64, |x| x),
            (DType::U64, _) => real!(u64, |x| x),
            (DType::BOOL, _) => real!(Flag, |x| u8::from(x.is_set())),
            _ => bail!(Unimplemented, "cannot cast {from} to {to}"),
        })
    }
}

// What does not fit becomes the lowest integer, as in TensorFlow on x86.
macro_rules! truncations {
    ($($name:ident: $float:ty => $integer:ty),*) => {$(
        #[inline(always)]
        fn $name(x: $float) -> $integer {
            let lowest = <$integer>::MIN as $float;
            // SAFETY: the number is in range, and NaN is not.
            unsafe { if x.abs() < -lowest { x } else { lowest }.to_int_unchecked() }
        }
    )*};
}

truncations!(single_to_i32: f32 => i32, double_to_i32: f64 => i32, to_i64: f64 => i64);

#[inline(always)]
fn to_u64(x: f64) -> u64 {
    if x < 0.0 { to_i64(x) as u64 } else { u64::of(x) }
}
