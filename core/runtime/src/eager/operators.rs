//! Operators and methods for the common ops. Any other is one [`Context::op`] away.
//!
//! [`Context::op`]: super::Context::op

use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::LazyLock;

use tenon_abi::{DType, Node, Result, Tensor, status};
use tenon_formats::values::coerce;

use super::Value;

macro_rules! methods {
    ($($method:ident($($other:ident)?) = $op:literal;)*) => {$(
        #[doc = concat!("The op `", $op, "`.")]
        pub fn $method(&self $(, $other: &Value)?) -> Result<Value> {
            self.apply($op, &[$($other)?])
        }
    )*};
}

macro_rules! with_integers {
    ($($method:ident($integers:ident) = $op:literal;)*) => {$(
        #[doc = concat!("The op `", $op, "`.")]
        pub fn $method(&self, $integers: &[i32]) -> Result<Value> {
            self.apply($op, &[&self.context().constant(Tensor::vector($integers))])
        }
    )*};
}

impl Value {
    /// Runs an op that needs no attribute set, on this value and then `others`.
    pub fn apply(&self, op: &str, others: &[&Value]) -> Result<Value> {
        let (context, node) = (self.context(), Node::new(op, &[]));
        match *others {
            [] => context.op(&node, &[self]),
            [other] => context.op(&node, &[self, other]),
            _ => context.op(&node, &[&[self], others].concat()),
        }
    }

    methods! {
        abs() = "Abs"; exp() = "Exp"; log() = "Log"; sqrt() = "Sqrt"; rsqrt() = "Rsqrt";
        square() = "Square"; tanh() = "Tanh"; sigmoid() = "Sigmoid"; relu() = "Relu";
        softmax() = "Softmax"; log_softmax() = "LogSoftmax"; stop_gradient() = "StopGradient";
        zeros_like() = "ZerosLike"; pow(exponent) = "Pow"; maximum(other) = "Maximum";
        minimum(other) = "Minimum"; equal(other) = "Equal"; less(other) = "Less";
        greater(other) = "Greater"; bias_add(bias) = "BiasAdd";
    }

    with_integers! {
        sum(axes) = "Sum"; mean(axes) = "Mean"; max(axes) = "Max";
        reshape(shape) = "Reshape"; transpose(order) = "Transpose";
    }

    /// The product of two matrices, or of two batches of them.
    pub fn matmul(&self, other: &Value) -> Result<Value> {
        let ranks = (self.info()?.shape.rank(), other.info()?.shape.rank());
        self.apply(if ranks == (Some(2), Some(2)) { "MatMul" } else { "BatchMatMulV2" }, &[other])
    }

    /// The index of the greatest element along an axis, as `int64`.
    pub fn argmax(&self, axis: i32) -> Result<Value> {
        self.apply("ArgMax", &[&self.context().constant(Tensor::scalar(axis))])
    }

    /// The elements as another type.
    pub fn cast(&self, dtype: DType) -> Result<Value> {
        self.context().op(&Node::new("Cast", &[]).with_attr("DstT", dtype), &[self])
    }

    /// A scalar of this value's type.
    fn like(&self, number: f64) -> Result<Value> {
        let scalar = match self.dtype() {
            DType::F32 => Tensor::scalar(number as f32),
            dtype => coerce(Tensor::scalar(number), dtype).map_err(|_| {
                status!(
                    InvalidArgument,
                    "{number} is not a value of {dtype}: cast the tensor first"
                )
            })?,
        };
        Ok(self.context().constant(scalar))
    }
}

/// Each operator gives a `Result`, and takes one on its left so that they chain.
macro_rules! operators {
    ($($name:ident::$method:ident = $op:literal;)*) => {$(
        operators!(@each $name $method: Value, |a, b: &Value| {
            static NODE: LazyLock<Node> = LazyLock::new(|| Node::new($op, &[]));
            a.context().op(&NODE, &[a, b])
        });
        operators!(@each $name $method: Value, |a, b: Value| a.$method(&b));
        operators!(@each $name $method: Value, |a, b: f64| a.$method(&a.like(b)?));

        impl $name<&Value> for Result<Value> {
            type Output = Self;
            fn $method(self, other: &Value) -> Self {
                self?.$method(other)
            }
        }
    )*};
    (@each $name:ident $method:ident: Value, |$a:ident, $b:ident: $right:ty| $body:expr) => {
        impl $name<$right> for &Value {
            type Output = Result<Value>;
            fn $method(self, $b: $right) -> Result<Value> {
                let $a = self;
                $body
            }
        }

        impl $name<$right> for Value {
            type Output = Result<Value>;
            fn $method(self, other: $right) -> Result<Value> {
                (&self).$method(other)
            }
        }
    };
}

operators! {
    Add::add = "AddV2"; Sub::sub = "Sub"; Mul::mul = "Mul"; Div::div = "RealDiv";
}

impl Neg for &Value {
    type Output = Result<Value>;
    fn neg(self) -> Result<Value> {
        self.apply("Neg", &[])
    }
}
