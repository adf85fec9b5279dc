//! What is known about a tensor before it is computed.

use std::fmt;

use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RVec};

use crate::{DType, Shape, Tensor};

/// A dimension, or an element of a small integer tensor: a number, or a symbol for one that only a
/// run will tell. Equal symbols stand for equal numbers.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(i64);

cross_unchanged!(Dim, DimOp, PartialShape, TensorInfo);

impl Dim {
    /// Not known, and not known to equal anything. The host gives each of these that a shape
    /// function returns a symbol of its own.
    pub const UNKNOWN: Self = Self(i64::MIN);

    /// The lowest numbers encode symbols.
    const FIRST_NUMBER: i64 = i64::MIN + (1 << 33);

    /// The symbol with this index. Only the host makes these.
    pub fn symbol(index: u32) -> Self {
        Self(i64::MIN + 1 + i64::from(index))
    }

    /// The number, if it is known.
    pub fn value(self) -> Option<i64> {
        (self.0 >= Self::FIRST_NUMBER).then_some(self.0)
    }

    /// The number, if it is known and not negative.
    pub fn size(self) -> Option<usize> {
        usize::try_from(self.0).ok()
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        if value >= Self::FIRST_NUMBER { Self(value) } else { Self::UNKNOWN }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        i64::try_from(size).map_or(Self::UNKNOWN, Self)
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Some(value) => write!(f, "{value}"),
            None if *self == Self::UNKNOWN => f.write_str("?"),
            None => write!(f, "s{}", self.0 - Self::symbol(0).0),
        }
    }
}

/// Arithmetic on [`Dim`]s.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DimOp {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`, rounded down.
    FloorDiv,
    /// The dimension that `a` and `b` broadcast to.
    Broadcast,
}

interface! {
    /// The host's table of symbols.
    pub trait Symbols {
        /// Simplifies where it can: `a * b` is `b * a`, and `a * b * 6 / (b * 3)` is `a * 2`.
        /// The same question always gets the same symbol.
        fn combine(&self, op: DimOp, a: Dim, b: Dim) -> Dim;

        /// Whether it is sure not to be negative, as a dimension is and an element need not be.
        fn is_size(&self, dim: Dim) -> bool {
            dim.size().is_some()
        }
    }
}

/// A shape whose dimensions, or even rank, may be unknown. The default knows nothing.
#[repr(transparent)]
#[derive(StableAbi, Clone, Default, PartialEq, Eq, Hash)]
pub struct PartialShape(ROption<RVec<Dim>>);

impl PartialShape {
    /// A shape of which only the rank is known.
    pub fn of_rank(rank: usize) -> Self {
        std::iter::repeat_n(Dim::UNKNOWN, rank).collect()
    }

    /// The dimensions, if the rank is known.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.as_ref().into_option().map(|dims| &dims[..])
    }

    /// The rank, if it is known.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// The shape, if all of it is known.
    pub fn known(&self) -> Option<Shape> {
        self.dims()?.iter().map(|dim| dim.size()).collect()
    }

    /// The shape with its symbols unknown, as it must be outside their graph.
    pub fn without_symbols(&self) -> Self {
        let number = |dim: &Dim| dim.value().map_or(Dim::UNKNOWN, Dim::from);
        self.dims().map(|dims| dims.iter().map(number).collect()).unwrap_or_default()
    }

    /// What this shape and another agree on.
    pub fn common(&self, other: &Self) -> Self {
        let both = self.dims().zip(other.dims()).filter(|(a, b)| a.len() == b.len());
        let agreed = |(&a, &b): (&Dim, &Dim)| if a == b { a } else { Dim::UNKNOWN };
        both.map(|(a, b)| a.iter().zip(b).map(agreed).collect()).unwrap_or_default()
    }

    /// Whether a tensor of this shape contradicts nothing that is known.
    pub fn admits(&self, shape: &[usize]) -> bool {
        self.dims().is_none_or(|dims| {
            let admits =
                |(dim, &size): (&Dim, _)| dim.value().is_none() || dim.size() == Some(size);
            dims.len() == shape.len() && dims.iter().zip(shape).all(admits)
        })
    }
}

impl<D: Into<Dim>> FromIterator<D> for PartialShape {
    fn from_iter<I: IntoIterator<Item = D>>(dims: I) -> Self {
        Self(ROption::RSome(dims.into_iter().map(Into::into).collect()))
    }
}

impl From<&[usize]> for PartialShape {
    fn from(shape: &[usize]) -> Self {
        shape.iter().copied().collect()
    }
}

impl fmt::Debug for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dims() {
            Some(dims) => write!(f, "{dims:?}"),
            None => f.write_str("[...]"),
        }
    }
}

/// What holds of a value in every run that computes it.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, Default, PartialEq)]
pub struct TensorInfo {
    /// The type of the elements.
    pub dtype: DType,
    /// The shape.
    pub shape: PartialShape,
    values: ROption<RVec<Dim>>,
    constant: ROption<Tensor>,
    held: RVec<TensorInfo>,
}

impl TensorInfo {
    /// Integer tensors up to this length have their [`values`](Self::values) followed.
    pub const MAX_VALUES: usize = 64;

    /// A value of which only the type and shape are known.
    pub fn new(dtype: DType, shape: PartialShape) -> Self {
        Self { dtype, shape, ..Self::default() }
    }

    /// A value that is always `tensor`.
    pub fn of_constant(tensor: Tensor) -> Self {
        let mut info = Self::new(tensor.dtype(), tensor.shape().into());
        if matches!(tensor.dtype(), DType::I32 | DType::I64) && tensor.len() <= Self::MAX_VALUES {
            info.set_values(tensor.to_i64s().into_iter().flatten().map(Dim::from));
        }
        info.constant = ROption::RSome(tensor);
        info
    }

    /// The value itself, in host memory, if it never changes.
    pub fn constant(&self) -> Option<&Tensor> {
        self.constant.as_ref().into_option()
    }

    /// The elements of a small `int32` or `int64` tensor in row-major order, so that shapes can be
    /// followed through `Shape`, slicing and arithmetic into a `Reshape`.
    pub fn values(&self) -> Option<&[Dim]> {
        self.values.as_ref().into_option().map(|values| &values[..])
    }

    /// Whether it is known to have at most [`MAX_VALUES`](Self::MAX_VALUES) elements.
    pub fn is_small(&self) -> bool {
        let count = self.shape.known().and_then(|shape| Shape::count(&shape).ok());
        count.is_some_and(|count| count <= Self::MAX_VALUES)
    }

    /// Sets the [`values`](Self::values), unless there are too many.
    pub fn set_values(&mut self, values: impl IntoIterator<Item = Dim>) {
        let values: RVec<Dim> = values.into_iter().take(Self::MAX_VALUES + 1).collect();
        self.values = (values.len() <= Self::MAX_VALUES).then_some(values).into();
    }

    /// What a handle refers to: a variable's value, or a list's elements. A variable that the
    /// graph never writes holds a constant.
    pub fn held(&self) -> Option<&TensorInfo> {
        self.held.first()
    }

    /// Sets what is [`held`](Self::held).
    pub fn set_held(&mut self, held: TensorInfo) {
        self.held = vec![held].into();
    }
}
