//! Ops on each element. Operands broadcast as NumPy's do.

use std::ops;

use tenon_abi::{DType, Shape};

use super::{Type, Value};
use crate::element::{is_signed, real_part};

/// A second operand: a value, or a number that takes the first operand's type.
pub trait Term<'p> {
    fn beside(self, other: Value<'p>) -> Value<'p>;
}

impl<'p> Term<'p> for Value<'p> {
    fn beside(self, _: Value<'p>) -> Value<'p> {
        self
    }
}

impl<'p> Term<'p> for f64 {
    fn beside(self, other: Value<'p>) -> Value<'p> {
        other.like(self)
    }
}

macro_rules! methods {
    (unary: $($method:ident $name:literal),*) => {$(
        pub fn $method(self) -> Self {
            self.map($name, &[])
        }
    )*};
    (binary: $($method:ident $name:literal),*) => {$(
        pub fn $method(self, other: impl Term<'p>) -> Self {
            self.map($name, &[other.beside(self)])
        }
    )*};
    (compare: $($method:ident $direction:literal),*) => {$(
        pub fn $method(self, other: impl Term<'p>) -> Self {
            self.compare($direction, other.beside(self))
        }
    )*};
}

impl<'p> Value<'p> {
    methods!(unary: floor "floor", exp "exponential", expm1 "exponential_minus_one", ln "log",
        ln_1p "log_plus_one", sqrt "sqrt", rsqrt "rsqrt", sigmoid "logistic");
    methods!(binary: max "maximum", min "minimum", pow "power");
    methods!(compare: eq "EQ", ne "NE", lt "LT", le "LE", gt "GT", ge "GE");

    /// Any op whose operands and result have one type.
    pub fn map(self, name: &str, others: &[Self]) -> Self {
        zip(name, &[&[self], others].concat(), "", self.dtype())
    }

    fn compare(self, direction: &str, other: Self) -> Self {
        // This may be left out, but then some versions fold signed constants as unsigned ones.
        let kind = match real_part(self.dtype()) {
            dtype if dtype.is_float() => "FLOAT",
            dtype if is_signed(dtype) => "SIGNED",
            _ => "UNSIGNED",
        };
        let attrs = format!(
            "comparison_direction = #stablehlo<comparison_direction {direction}>, \
             compare_type = #stablehlo<comparison_type {kind}>"
        );
        zip("compare", &[self, other], &attrs, DType::BOOL)
    }

    /// An op that gives a real number, even of a complex one.
    pub fn part(self, name: &str) -> Self {
        zip(name, &[self], "", real_part(self.dtype()))
    }

    pub fn abs(self) -> Self {
        self.part("abs")
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_finite(self) -> Self {
        zip("is_finite", &[self], "", DType::BOOL)
    }

    /// The complex number with this real part.
    pub fn with_imaginary(self, imaginary: Self) -> Self {
        let dtype = if self.dtype() == DType::F32 { DType::C64 } else { DType::C128 };
        zip("complex", &[self, imaginary], "", dtype)
    }

    pub fn conjugate(self) -> Self {
        match self.dtype().is_complex() {
            true => self.part("real").with_imaginary(-self.part("imag")),
            false => self,
        }
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Term<'p>) -> Self {
        zip("select", &[self, then, otherwise.beside(then)], "", then.dtype())
    }

    /// This, but for `instead` where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Term<'p>) -> Self {
        condition.select(instead.beside(self), self)
    }

    /// XLA's conversion, which saturates where a float does not fit an integer.
    pub fn convert(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { zip("convert", &[self], "", dtype) }
    }

    /// The same, but hidden from XLA's simplifier, which would turn a division by a constant into
    /// a less exact multiplication.
    pub fn opaque(self) -> Self {
        self.map("optimization_barrier", &[])
    }
}

fn zip<'p>(name: &str, operands: &[Value<'p>], attrs: &str, dtype: DType) -> Value<'p> {
    let program = operands[0].program;
    let widen = |shape: Shape, operand: &Value| tenon_geometry::broadcast(&shape, &operand.shape());
    let shape = program.or(operands.iter().try_fold(Shape::default(), widen), operands[0].shape());
    let operands: Vec<Value> = operands.iter().map(|operand| operand.broadcast(&shape)).collect();
    program.op(name, &operands, attrs, Type { dtype, shape })
}

macro_rules! operators {
    ($($trait:ident $method:ident $name:literal),*) => {$(
        impl<'p, T: Term<'p>> ops::$trait<T> for Value<'p> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.map($name, &[other.beside(self)])
            }
        }
    )*};
}

operators!(Add add "add", Sub sub "subtract", Mul mul "multiply", Div div "divide",
    Rem rem "remainder", BitAnd bitand "and", BitOr bitor "or", BitXor bitxor "xor");

impl ops::Neg for Value<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map("negate", &[])
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.map("not", &[])
    }
}
