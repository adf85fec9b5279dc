//! Constants.

use tenon_abi::{DType, Result, Tensor, bf16, f16};

use super::{Program, Type, Value, list};
use crate::element::is_signed;

impl Program {
    pub fn constant(&self, tensor: &Tensor) -> Value<'_> {
        let elements = self.or(elements(tensor), String::new());
        self.literal(&elements, Type::new(tensor.dtype(), &[tensor.len()])).reshape(tensor.shape())
    }

    /// A scalar that is as near to `number` as its type allows.
    pub fn scalar(&self, dtype: DType, number: f64) -> Value<'_> {
        let text = match dtype {
            DType::BOOL => (number > 0.0).to_string(),
            DType::C64 | DType::C128 => format!("({number:.16e}, 0.0)"),
            _ if dtype.is_integer() => {
                let (lowest, highest) = integer_range(dtype);
                (number as i128).clamp(lowest, highest).to_string()
            }
            _ if number.is_finite() && number.fract() == 0.0 && number.abs() < 1e9 => {
                format!("{number:.1}")
            }
            _ if number.is_finite() => format!("{number:.16e}"),
            // MLIR spells infinities and NaN only by their bits.
            DType::F16 => format!("{:#X}", f16::from_f64(number).to_bits()),
            DType::BF16 => format!("{:#X}", bf16::from_f64(number).to_bits()),
            DType::F32 => format!("{:#X}", (number as f32).to_bits()),
            _ => format!("{:#X}", number.to_bits()),
        };
        self.literal(&text, Type::new(dtype, &[]))
    }

    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Value<'_> {
        self.scalar(dtype, 0.0).broadcast(shape)
    }

    /// Each element's position along an axis.
    pub fn iota(&self, dtype: DType, shape: &[usize], axis: usize) -> Value<'_> {
        self.op("iota", &[], &format!("iota_dimension = {axis} : i64"), Type::new(dtype, shape))
    }

    fn literal(&self, elements: &str, ty: Type) -> Value<'_> {
        self.op("constant", &[], &format!("value = dense<{elements}> : {ty}"), ty)
    }
}

impl Value<'_> {
    /// A scalar with the same type of element.
    pub fn like(self, number: f64) -> Self {
        self.program.scalar(self.dtype(), number)
    }

    /// The furthest finite number of the same type, on the side of `sign`.
    pub fn finite_bound(self, sign: f64) -> Self {
        self.like(
            sign * match self.dtype() {
                DType::F16 => f16::MAX.into(),
                DType::BF16 => bf16::MAX.into(),
                DType::F32 => f32::MAX.into(),
                _ => f64::MAX,
            },
        )
    }
}

fn integer_range(dtype: DType) -> (i128, i128) {
    let count = 1 << (8 * dtype.size());
    if is_signed(dtype) { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

/// The elements of a vector: their bytes in hexadecimal, unless they are easily read.
fn elements(tensor: &Tensor) -> Result<String> {
    Ok(match tensor.dtype() {
        _ if tensor.is_empty() => String::new(),
        // Versions differ on how the bytes of bools are packed.
        DType::BOOL => format!("[{}]", list(tensor.as_slice::<bool>()?)),
        dtype if is_signed(dtype) && tensor.len() <= 16 => format!("[{}]", list(tensor.to_i64s()?)),
        _ => format!("\"0x{}\"", hex::encode(tensor.bytes()?)),
    })
}
