//! Formulas for gradient functions: arithmetic on [`Term`]s emits the ops that compute it.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tenon_abi::{
    Attr, Complex32, Complex64, DType, Dim, Gradient, Node, Output, Result, Tensor, TensorInfo,
    bail, bf16, f16,
};

/// The gradient for each of an op's inputs.
pub type Gradients = Result<Vec<Option<Output>>>;

/// The gradients for the first inputs.
pub fn to<'g>(terms: impl IntoIterator<Item = Term<'g>>) -> Gradients {
    skipping(0, terms)
}

/// The gradients for the inputs that follow so many with none.
pub fn skipping<'g>(count: usize, terms: impl IntoIterator<Item = Term<'g>>) -> Gradients {
    Ok(std::iter::repeat_n(None, count)
        .chain(terms.into_iter().map(|term| Some(term.output)))
        .collect())
}

/// For ops through which no gradient flows.
pub fn none(_: &Gradient) -> Gradients {
    Ok(Vec::new())
}

/// For ops that have a gradient, but no function for it.
pub fn missing(g: &Gradient) -> Gradients {
    bail!(Unimplemented, "the op {} has no gradient function", g.node.op())
}

/// A value in a gradient's formula. Plain numbers in it take the type of the op's first input.
#[derive(Clone, Copy)]
pub struct Term<'g> {
    g: &'g dyn Terms,
    output: Output,
}

/// The terms that formulas start from.
pub trait Terms {
    fn emit(&self, node: Node) -> Output;
    fn forward(&self) -> &Node;
    fn info(&self, input: usize) -> &TensorInfo;
    fn term(&self, output: Output) -> Term<'_>;
    /// An input of the forward op.
    fn x(&self, index: usize) -> Term<'_>;
    /// An output of the forward op.
    fn y(&self, index: usize) -> Term<'_>;
    /// The gradient for that output.
    fn dy(&self, index: usize) -> Term<'_>;
    fn number(&self, value: f64) -> Term<'_>;
    fn int(&self, value: i32) -> Term<'_>;
    fn ints(&self, values: &[i32]) -> Term<'_>;
    /// An input's shape, which is a constant if it can be, so that the input need not be kept.
    fn shape(&self, input: usize) -> Term<'_>;
}

impl Terms for Gradient<'_> {
    fn emit(&self, node: Node) -> Output {
        self.add(node)
    }

    fn forward(&self) -> &Node {
        self.node
    }

    fn info(&self, input: usize) -> &TensorInfo {
        self.inputs[input]
    }

    fn term(&self, output: Output) -> Term<'_> {
        Term { g: self, output }
    }

    fn x(&self, index: usize) -> Term<'_> {
        self.term(self.input(index))
    }

    fn y(&self, index: usize) -> Term<'_> {
        self.term(self.output(index))
    }

    fn dy(&self, index: usize) -> Term<'_> {
        self.term(self.incoming(index))
    }

    fn number(&self, value: f64) -> Term<'_> {
        self.term(self.constant(match self.inputs[0].dtype {
            DType::F16 => Tensor::scalar(f16::from_f64(value)),
            DType::BF16 => Tensor::scalar(bf16::from_f64(value)),
            DType::F32 => Tensor::scalar(value as f32),
            DType::F64 => Tensor::scalar(value),
            DType::C64 => Tensor::scalar(Complex32::from(value as f32)),
            DType::C128 => Tensor::scalar(Complex64::from(value)),
            other => return self.int(value as i32).cast(other),
        }))
    }

    fn int(&self, value: i32) -> Term<'_> {
        self.term(self.constant(Tensor::scalar(value)))
    }

    fn ints(&self, values: &[i32]) -> Term<'_> {
        self.term(self.constant(Tensor::vector(values)))
    }

    fn shape(&self, input: usize) -> Term<'_> {
        let size = |dim: &Dim| i32::try_from(dim.value()?).ok();
        let known =
            self.inputs[input].shape.dims().and_then(|dims| dims.iter().map(size).collect());
        known.map_or_else(|| self.x(input).map("Shape"), |sizes: Vec<i32>| self.ints(&sizes))
    }
}

impl Term<'_> {
    /// An op of this and some more inputs, with attributes.
    pub fn with(self, op: &str, others: &[Self], attrs: &[(&str, Attr)]) -> Self {
        let inputs: Vec<Output> = [self].iter().chain(others).map(|term| term.output).collect();
        let node = attrs.iter().fold(Node::new(op, &inputs), |node, (name, value)| {
            node.with_attr(name, value.clone())
        });
        Self { output: self.g.emit(node), ..self }
    }

    /// As [`with`](Self::with), with those of these attributes that the forward op has.
    pub fn like(self, op: &str, others: &[Self], names: &[&str]) -> Self {
        let own = |&name| Some((name, self.g.forward().attrs.find(name)?.clone()));
        self.with(op, others, &names.iter().filter_map(own).collect::<Vec<_>>())
    }

    pub fn map(self, op: &str) -> Self {
        self.with(op, &[], &[])
    }

    pub fn zip(self, op: &str, other: Self) -> Self {
        self.with(op, &[other], &[])
    }

    /// Another output of the op that gave this one.
    pub fn sibling(self, index: usize) -> Self {
        Self { output: self.output.node.output(index), ..self }
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.with("Cast", &[], &[("DstT", dtype.into())])
    }

    /// This in the type of the op's first input.
    pub fn as_number(self) -> Self {
        self.cast(self.g.info(0).dtype)
    }

    /// The conjugate, if the op is complex.
    pub fn conj(self) -> Self {
        if self.g.info(0).dtype.is_complex() { self.map("Conj") } else { self }
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.with("SelectV2", &[then, otherwise], &[])
    }

    /// The sums over some axes, each of which keeps the size 1.
    pub fn sum_keeping(self, axes: Self) -> Self {
        self.with("Sum", &[axes], &[("keep_dims", true.into())])
    }

    /// This summed down to a shape that broadcasts to its own.
    pub fn summed_to(self, shape: Self) -> Self {
        let axes = shape.zip("BroadcastGradientArgs", self.map("Shape"));
        self.zip("Sum", axes).zip("Reshape", shape)
    }

    /// The gradient for one of two inputs, summed over the axes along which that was broadcast. The
    /// last `fixed` axes take no part in broadcasting.
    pub fn unbroadcast(self, input: usize, fixed: usize) -> Self {
        let g = self.g;
        let dims = |input: usize| {
            g.info(input).shape.dims().and_then(|dims| dims.get(..dims.len().checked_sub(fixed)?))
        };
        let known =
            dims(input).zip(dims(1 - input)).and_then(|(own, other)| repeated_axes(own, other));
        match known {
            Some((axes, _)) if axes.is_empty() => self,
            Some((axes, true)) => self.zip("Sum", g.ints(&axes)),
            Some((axes, false)) => self.zip("Sum", g.ints(&axes)).zip("Reshape", g.shape(input)),
            None => self.summed_to(g.shape(input)),
        }
    }
}

/// The axes along which broadcasting with `other` may repeat `own`, if that much can be told, and
/// whether they are only those that it lacks.
fn repeated_axes(own: &[Dim], other: &[Dim]) -> Option<(Vec<i32>, bool)> {
    let (one, added) = (Dim::from(1_usize), other.len().saturating_sub(own.len()));
    let mut axes: Vec<i32> = (0..added as i32).collect();
    for ((axis, &own), &other) in own.iter().enumerate().rev().zip(other.iter().rev()) {
        match own.value() {
            _ if other == one || (own == other && own != Dim::UNKNOWN) => {}
            Some(1) => axes.push((added + axis) as i32),
            Some(_) => {}
            None => return None,
        }
    }
    let are_added = axes.len() == added;
    Some((axes, are_added))
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal),*) => {$(
        impl $trait for Term<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.zip($op, other)
            }
        }

        impl $trait<f64> for Term<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.zip($op, self.g.number(other))
            }
        }

        impl<'g> $trait<Term<'g>> for f64 {
            type Output = Term<'g>;
            fn $method(self, other: Term<'g>) -> Term<'g> {
                other.g.number(self).zip($op, other)
            }
        }
    )*};
}

operators!(Add add "AddV2", Sub sub "Sub", Mul mul "Mul", Div div "RealDiv");

impl Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map("Neg")
    }
}
