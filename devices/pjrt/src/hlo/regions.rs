//! Ops that apply a function of scalars: reductions, windows, scatters and sorts.

use tenon_abi::{DType, Shape};

use super::{Region, Type, Value, integers, list};

/// A function of two scalars.
pub type Combine = for<'p> fn(Value<'p>, Value<'p>) -> Value<'p>;

/// How a window covers one axis.
#[derive(Clone, Copy)]
pub struct Reach {
    pub taps: usize,
    pub stride: usize,
    pub padding: [usize; 2],
}

impl Reach {
    /// Each position on its own.
    pub const POINT: Self = Self { taps: 1, stride: 1, padding: [0; 2] };

    fn attrs(window: &[Self]) -> String {
        let padding = list(window.iter().map(|reach| format!("{:?}", reach.padding)));
        list([
            integers("window_dimensions", window.iter().map(|reach| reach.taps)),
            integers("window_strides", window.iter().map(|reach| reach.stride)),
            format!("padding = dense<[{padding}]> : tensor<{}x2xi64>", window.len()),
        ])
    }
}

impl<'p> Value<'p> {
    /// Combines the elements along `axes`, which go.
    pub fn reduce(self, axes: &[usize], identity: Self, combine: Combine) -> Self {
        if axes.is_empty() {
            return self;
        }
        let own = self.shape();
        let shape = (0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis]);
        let (regions, attrs) = ([self.function(&[], combine)], integers("dimensions", axes));
        self.with_regions("reduce", &[identity], &regions, &attrs, shape.collect())
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(axes, self.like(0.0), |a, b| a + b)
    }

    pub fn largest(self, axes: &[usize]) -> Self {
        self.reduce(axes, self.like(f64::NEG_INFINITY), |a, b| a.max(b))
    }

    pub fn smallest(self, axes: &[usize]) -> Self {
        self.reduce(axes, self.like(f64::INFINITY), |a, b| a.min(b))
    }

    pub fn axes(self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    /// Combines the elements of each window, which is padded with `identity`.
    pub fn reduce_window(self, window: &[Reach], identity: Self, combine: Combine) -> Self {
        let count = |(size, reach): (&usize, &Reach)| {
            let padded = size + reach.padding[0] + reach.padding[1];
            (padded + reach.stride).saturating_sub(reach.taps) / reach.stride
        };
        let shape = self.shape().iter().zip(window).map(count).collect();
        let regions = [self.function(&[], combine)];
        self.with_regions("reduce_window", &[identity], &regions, &Reach::attrs(window), shape)
    }

    /// Adds each of `amounts` to zeros, where the first largest element of its window is.
    pub fn spread_to_largest(self, window: &[Reach], amounts: Self) -> Self {
        let regions = [self.function(&[], |a, b| !b.gt(a)), self.function(&[], |a, b| a + b)];
        let (others, attrs) = ([amounts, self.like(0.0)], Reach::attrs(window));
        self.with_regions("select_and_scatter", &others, &regions, &attrs, self.shape())
    }

    /// Combines each row of `updates` into the row of this matrix that `rows` names, if any.
    pub fn scatter(self, rows: Self, updates: Self, combine: Combine) -> Self {
        if self.len() == 0 || updates.len() == 0 {
            return self;
        }
        let attrs = "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], \
            inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>";
        let regions = [self.function(&[], combine)];
        self.with_regions("scatter", &[rows, updates], &regions, attrs, self.shape())
    }

    /// Sorts along the last axis, with ties left in order. Also returns where each element was.
    pub fn sort(self, precedes: Combine) -> [Self; 2] {
        let axis = self.rank() - 1;
        let places = self.program.iota(DType::I32, &self.shape(), axis);
        let attrs = format!("dimension = {axis} : i64, is_stable = true");
        let (regions, types) =
            ([self.function(&[DType::I32; 2], precedes)], [self.ty(), places.ty()]);
        let sorted = self.program.write("sort", &[self, places], &regions, &attrs, &types);
        [sorted[0], sorted[1]]
    }

    /// A region that takes two of this value's elements, and then scalars that it ignores.
    fn function(self, ignored: &[DType], combine: Combine) -> Region {
        let dtypes = [&[self.dtype(); 2], ignored].concat();
        let types: Vec<Type> = dtypes.into_iter().map(|dtype| Type::new(dtype, &[])).collect();
        let region =
            self.program.region(&types, |scalars| Ok(vec![combine(scalars[0], scalars[1])]));
        region.expect("the body cannot fail")
    }

    fn with_regions(
        self,
        name: &str,
        others: &[Self],
        regions: &[Region],
        attrs: &str,
        shape: Shape,
    ) -> Self {
        let (operands, ty) = ([&[self], others].concat(), Type { dtype: self.dtype(), shape });
        self.program.write(name, &operands, regions, attrs, &[ty])[0]
    }
}
