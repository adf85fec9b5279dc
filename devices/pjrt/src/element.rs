//! The types of element that XLA shares with TensorFlow.

use tenon_abi::{DType, Result, bail};

pub struct Element {
    /// As StableHLO spells it.
    pub name: &'static str,
    /// As PJRT numbers it.
    pub number: i32,
}

impl Element {
    pub fn of(dtype: DType) -> Result<Self> {
        let (name, number) = match dtype {
            DType::BOOL => ("i1", 1),
            DType::I8 => ("i8", 2),
            DType::I16 => ("i16", 3),
            DType::I32 => ("i32", 4),
            DType::I64 => ("i64", 5),
            DType::U8 => ("ui8", 6),
            DType::U16 => ("ui16", 7),
            DType::U32 => ("ui32", 8),
            DType::U64 => ("ui64", 9),
            DType::F16 => ("f16", 10),
            DType::F32 => ("f32", 11),
            DType::F64 => ("f64", 12),
            DType::BF16 => ("bf16", 13),
            DType::C64 => ("complex<f32>", 14),
            DType::C128 => ("complex<f64>", 15),
            _ => bail!(Unimplemented, "XLA has no tensors of {dtype}"),
        };
        Ok(Self { name, number })
    }
}

pub fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

/// The type of a complex number's parts; any other type is its own.
pub fn real_part(dtype: DType) -> DType {
    match dtype {
        DType::C64 => DType::F32,
        DType::C128 => DType::F64,
        other => other,
    }
}

/// The type in which TensorFlow computes with this one.
pub fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}
