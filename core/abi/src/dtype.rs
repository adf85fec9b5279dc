//! Element types.

use std::fmt;

use abi_stable::StableAbi;

use crate::{Bytes, Complex32, Complex64, Object, bf16, f16};

/// The type of a tensor's elements, numbered as TensorFlow's `DataType`.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DType(u32);

cross_unchanged!(DType);

macro_rules! dtypes {
    ($($constant:ident = $number:literal, $name:literal, $element:ty;)*) => {
        impl DType {
            $(#[doc = concat!("`", $name, "`.")] pub const $constant: Self = Self($number);)*

            /// The type with a name such as `float32`.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$constant),)*
                    _ => None,
                }
            }

            fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some($name),)*
                    _ => None,
                }
            }

            /// The size and alignment of one element, unless no tensor can have this type.
            #[inline]
            pub(crate) fn layout(self) -> Option<(usize, usize)> {
                match self.0 {
                    $($number => Some((size_of::<$element>(), align_of::<$element>())),)*
                    _ => None,
                }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float32", f32;
    F64 = 2, "float64", f64;
    I32 = 3, "int32", i32;
    U8 = 4, "uint8", u8;
    I16 = 5, "int16", i16;
    I8 = 6, "int8", i8;
    STRING = 7, "string", Bytes;
    C64 = 8, "complex64", Complex32;
    I64 = 9, "int64", i64;
    BOOL = 10, "bool", bool;
    QI8 = 11, "qint8", i8;
    QU8 = 12, "quint8", u8;
    QI32 = 13, "qint32", i32;
    BF16 = 14, "bfloat16", bf16;
    QI16 = 15, "qint16", i16;
    QU16 = 16, "quint16", u16;
    U16 = 17, "uint16", u16;
    C128 = 18, "complex128", Complex64;
    F16 = 19, "float16", f16;
    RESOURCE = 20, "resource", Object;
    VARIANT = 21, "variant", Object;
    U32 = 22, "uint32", u32;
    U64 = 23, "uint64", u64;
}

impl DType {
    /// The type of no tensor: an output that was never set, or a type that is not known.
    pub const INVALID: Self = Self(0);

    /// The type that TensorFlow gives this number, whether or not Tenon can hold it.
    pub const fn from_number(number: u32) -> Self {
        Self(number)
    }

    /// TensorFlow's number for this type.
    pub const fn number(self) -> u32 {
        self.0
    }

    /// The bytes that one element takes; 0 for a type that no tensor can have.
    #[inline]
    pub fn size(self) -> usize {
        self.layout().map_or(0, |(size, _)| size)
    }

    /// Whether elements are plain bytes, which all but strings, resources and variants are.
    #[inline]
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::STRING | Self::RESOURCE | Self::VARIANT)
    }

    /// Whether this is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a complex type.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Whether this is an integer type, signed or not. Quantized types are not.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
            || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "type {}", self.0),
        }
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A Rust type that tensors hold. [`Object`] serves both variants and resources.
pub trait Element: sealed::Sealed + Clone + Default + fmt::Debug + Send + Sync + 'static {
    /// The type of a tensor made from these.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($element:ty = $constant:ident),*) => {$(
        impl sealed::Sealed for $element {}
        impl Element for $element {
            const DTYPE: DType = DType::$constant;
        }
    )*};
}

elements! {
    bool = BOOL, i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64,
    f16 = F16, bf16 = BF16, f32 = F32, f64 = F64, Complex32 = C64, Complex64 = C128,
    Bytes = STRING, Object = VARIANT
}
