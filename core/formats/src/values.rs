//! Inputs as people give them: inline JSON, and arrays of nearly the right type.
//!
//! A number is converted when the result is plainly the same number. Floats round to narrower
//! floats; anything else must survive unchanged, so `2.0` is an integer and `1` is `true`, while
//! `2.5` and `300` are no `uint8`.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tenon_abi::{
    Bytes, Complex32, Complex64, DType, Element, Result, Shape, Tensor, bail, bf16, ensure, f16,
    status,
};

/// Reads a value or nested lists of values, such as `[[1, 2], [3, 4]]`.
///
/// A float may also be `"nan"`, `"inf"` or `"-inf"`, and a string may be `{"b64": "..."}`.
pub fn from_json(text: &str, dtype: DType) -> Result<Tensor> {
    let json: Value = serde_json::from_str(text).map_err(|error| {
        status!(InvalidArgument, "this is not JSON ({error}); write values as in [[1, 2], [3, 4]]")
    })?;
    let (shape, leaves) = flatten(&json)?;
    if dtype == DType::STRING {
        let strings = leaves.into_iter().map(json_string).collect::<Result<Vec<_>>>()?;
        return Tensor::from_slice(&shape, &strings);
    }
    let number = |leaf| {
        json_number(leaf, dtype).ok_or_else(|| status!(InvalidArgument, "{leaf} is not a {dtype}"))
    };
    let numbers = leaves.into_iter().map(number).collect::<Result<Vec<_>>>()?;
    build(dtype, &shape, &mut numbers.into_iter())
}

fn flatten(json: &Value) -> Result<(Shape, Vec<&Value>)> {
    let (mut shape, mut level) = (Shape::default(), vec![json]);
    while let Some(first) = level.iter().find_map(|item| item.as_array()) {
        let mut inner = Vec::new();
        for item in level {
            let row = item.as_array().filter(|row| row.len() == first.len());
            let (depth, len) = (shape.len(), first.len());
            inner.extend(row.ok_or_else(|| {
                status!(
                    InvalidArgument,
                    "the lists are ragged: at depth {depth}, pad each to {len} items"
                )
            })?);
        }
        shape.push(first.len());
        level = inner;
    }
    Ok((shape, level))
}

fn json_string(leaf: &Value) -> Result<Bytes> {
    match (leaf.as_str(), leaf["b64"].as_str()) {
        (Some(text), _) => Ok(text.into()),
        (_, Some(coded)) => (STANDARD.decode(coded).map(Bytes::from))
            .map_err(|error| status!(InvalidArgument, "a \"b64\" string is not Base64: {error}")),
        _ => bail!(InvalidArgument, "{leaf} is not a string; put it in double quotes"),
    }
}

fn json_number(leaf: &Value, dtype: DType) -> Option<Number> {
    match leaf {
        Value::Bool(truth) => Some(Number::Integer((*truth).into())),
        // JSON has one kind of number, so digits without a point round like any others.
        Value::Number(number) if dtype.is_float() => number.as_f64().map(Number::Real),
        Value::Number(number) => {
            number.as_i128().map(Number::Integer).or(number.as_f64().map(Number::Real))
        }
        Value::String(text) => text.parse().ok().filter(|x: &f64| !x.is_finite()).map(Number::Real),
        _ => None,
    }
}

/// Converts a tensor to `dtype`, or names the first value that would change.
pub fn coerce(tensor: Tensor, dtype: DType) -> Result<Tensor> {
    let given = tensor.dtype();
    if given == dtype {
        return Ok(tensor);
    }
    macro_rules! convert {
        ($($type:ty),*) => {$(
            if given == <$type>::DTYPE && dtype != DType::STRING {
                let mut numbers = tensor.as_slice::<$type>()?.iter().map(|&x| x.widen());
                let converted = build(dtype, tensor.shape(), &mut numbers);
                return converted.map_err(|error| error.context(format_args!("it is {given}")));
            }
        )*};
    }
    convert!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex32, Complex64);
    bail!(InvalidArgument, "it is {given}, where {dtype} is needed; give values of that type")
}

fn build(
    dtype: DType,
    shape: &[usize],
    numbers: &mut dyn Iterator<Item = Number>,
) -> Result<Tensor> {
    fn collect<T: Numeric>(
        shape: &[usize],
        numbers: &mut dyn Iterator<Item = Number>,
    ) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
        for (index, (element, number)) in tensor.as_mut_slice()?.iter_mut().zip(numbers).enumerate()
        {
            let narrow = T::nearest(number);
            ensure!(
                number.is_meant_by(narrow.widen(), T::DTYPE),
                "{number} (element {index}) is not a {}; give values of that type",
                T::DTYPE
            );
            *element = narrow;
        }
        Ok(tensor)
    }
    let tensor = match dtype {
        DType::BOOL => collect::<bool>(shape, numbers),
        DType::I8 | DType::QI8 => collect::<i8>(shape, numbers),
        DType::I16 | DType::QI16 => collect::<i16>(shape, numbers),
        DType::I32 | DType::QI32 => collect::<i32>(shape, numbers),
        DType::I64 => collect::<i64>(shape, numbers),
        DType::U8 | DType::QU8 => collect::<u8>(shape, numbers),
        DType::U16 | DType::QU16 => collect::<u16>(shape, numbers),
        DType::U32 => collect::<u32>(shape, numbers),
        DType::U64 => collect::<u64>(shape, numbers),
        DType::F16 => collect::<f16>(shape, numbers),
        DType::BF16 => collect::<bf16>(shape, numbers),
        DType::F32 => collect::<f32>(shape, numbers),
        DType::F64 => collect::<f64>(shape, numbers),
        DType::C64 => collect::<Complex32>(shape, numbers),
        DType::C128 => collect::<Complex64>(shape, numbers),
        _ => bail!(InvalidArgument, "a tensor of {dtype} cannot be made from numbers"),
    };
    tensor?.bitcast(dtype, shape)
}

/// Holds any element of any numeric type exactly.
#[derive(Clone, Copy)]
enum Number {
    Integer(i128),
    Real(f64),
    Complex(Complex64),
}

impl Number {
    fn complex(self) -> Complex64 {
        match self {
            Self::Integer(value) => (value as f64).into(),
            Self::Real(value) => value.into(),
            Self::Complex(value) => value,
        }
    }

    /// Rounded toward zero.
    fn integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            _ => self.complex().re as i128,
        }
    }

    /// Whether `narrow`, the nearest value of `dtype`, can stand for this number.
    fn is_meant_by(self, narrow: Self, dtype: DType) -> bool {
        let (exact, near) = (self.complex(), narrow.complex());
        match self {
            Self::Integer(value) => narrow.integer() == value,
            Self::Complex(_) if !dtype.is_complex() => false,
            _ if dtype.is_float() || dtype.is_complex() => exact.is_finite() == near.is_finite(),
            _ => exact.re.fract() == 0.0 && self.integer() == narrow.integer(),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Complex(value) => value.fmt(f),
        }
    }
}

trait Numeric: Element + Copy {
    fn widen(self) -> Number;
    fn nearest(number: Number) -> Self;
}

macro_rules! numeric {
    ($($($type:ty),+: $widen:expr, $nearest:expr;)*) => {$($(
        impl Numeric for $type {
            fn widen(self) -> Number {
                let widen: fn(Self) -> Number = $widen;
                widen(self)
            }

            fn nearest(number: Number) -> Self {
                let nearest: fn(Number) -> Self = $nearest;
                nearest(number)
            }
        }
    )+)*};
}

numeric! {
    bool: |x| Number::Integer(x.into()), |n| n.integer() != 0;
    i8, i16, i32, i64, u8, u16, u32, u64: |x| Number::Integer(x.into()), |n| n.integer() as Self;
    f16, bf16: |x| Number::Real(x.into()), |n| Self::from_f64(n.complex().re);
    f32: |x| Number::Real(x.into()), |n| n.complex().re as Self;
    f64: Number::Real, |n| n.complex().re;
    Complex32: |x| Number::Complex(Complex64::new(x.re.into(), x.im.into())),
        |n| Self::new(n.complex().re as f32, n.complex().im as f32);
    Complex64: Number::Complex, Number::complex;
}
