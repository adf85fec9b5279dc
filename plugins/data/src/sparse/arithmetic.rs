//! Sums and products with sparse tensors.

use tenon_abi::{Call, Infer, Node, Result, Shape, Tensor, ensure, status};

use super::layout::same_rank;
use super::{Sparse, strides};
use crate::define::{Kernel, Ops, kernel};
use crate::numeric::{Number, with_number_type, with_real_type};
use crate::shapes::{ANY, dim, held_in};
use crate::tensors::{dims, index};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) \
         -> (output: T) [T: numbertype; Tindices: {int32, int64}]",
        |op| op.same_shape_as(3),
        |_| kernel(add_to_dense),
    );
    ops.pure(
        "SparseDenseCwiseAdd|SparseDenseCwiseMul|SparseDenseCwiseDiv(sp_indices: int64, \
         sp_values: T, sp_shape: int64, dense: T) -> (output: T) [T: numbertype]",
        |op| op.same_shape_as(1),
        combine_with_dense,
    );
    ops.pure(
        "SparseAdd(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, \
         b_shape: int64, thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64) \
         [T: numbertype; Treal: realnumbertype]",
        same_rank,
        |_| kernel(add),
    );
    for (name, types) in [("Maximum", "realnumbertype"), ("Minimum", "numbertype")] {
        ops.pure(
            &format!(
                "SparseSparse{name}(a_indices: int64, a_values: T, a_shape: int64, \
                 b_indices: int64, b_values: T, b_shape: int64) \
                 -> (output_indices: int64, output_values: T) [T: {types}]"
            ),
            |op| op.set_shape(0, [ANY, dim(op, 0, 1)]).and(op.set_shape(1, [ANY])),
            extremes,
        );
    }
    ops.pure(
        "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) \
         -> (product: T) [T: type; Tindices: {int32, int64} = int64; adjoint_a: bool = false; \
         adjoint_b: bool = false]",
        product_shape,
        matmul,
    );
}

/// Adds each value to the element of `sums` that its offset names.
pub fn scatter_add(sums: &mut Tensor, offsets: &[usize], values: &Tensor) -> Result<()> {
    with_number_type!(sums.dtype(), T => {
        let sums = sums.as_mut_slice::<T>()?;
        offsets.iter().zip(values.as_slice::<T>()?).for_each(|(&at, &x)| sums[at] = sums[at].plus(x));
    });
    Ok(())
}

fn add_to_dense(call: &mut Call) -> Result<Vec<Tensor>> {
    let [indices, values, shape, mut dense] = call.take_inputs()?;
    let sparse = Sparse::new(&indices, &values, &shape)?;
    ensure!(
        *sparse.shape == *dense.shape(),
        "cannot add {:?} and {:?}",
        sparse.shape,
        dense.shape()
    );
    scatter_add(&mut dense, &sparse.dense_offsets()?, &values)?;
    Ok(vec![dense])
}

/// Strides that read a tensor of `shape` as if it were broadcast to `rank` dimensions.
pub fn broadcast_strides(shape: &[usize], rank: usize) -> Result<Vec<usize>> {
    let own = strides(shape)?
        .into_iter()
        .zip(shape)
        .map(|(stride, &dim)| if dim == 1 { 0 } else { stride });
    Ok(std::iter::repeat_n(0, rank - shape.len()).chain(own).collect())
}

fn combine_with_dense(node: &Node) -> Result<Kernel> {
    let (multiply, divide) = (node.op().ends_with("Mul"), node.op().ends_with("Div"));
    kernel(move |call| {
        let [indices, mut values, shape, dense] = call.take_inputs()?;
        let sparse = Sparse::new(&indices, &values, &shape)?;
        Shape::count(&sparse.shape)?;
        let fits = tenon_geometry::broadcast(&sparse.shape, dense.shape())? == sparse.shape;
        ensure!(fits, "{:?} does not broadcast to the sparse {:?}", dense.shape(), sparse.shape);
        let offsets = sparse.offsets(&broadcast_strides(dense.shape(), sparse.rank())?)?;
        with_number_type!(values.dtype(), T => {
            let dense = dense.as_slice::<T>()?;
            for (x, at) in values.as_mut_slice::<T>()?.iter_mut().zip(offsets) {
                *x = match dense[at] {
                    y if multiply => x.times(y),
                    y if divide => x.over(y).ok_or_else(|| status!(InvalidArgument, "cannot divide {x} by {y}"))?,
                    y => x.plus(y),
                };
            }
        });
        Ok(vec![values])
    })
}

fn add(call: &mut Call) -> Result<Vec<Tensor>> {
    let (inputs, [threshold]) = (call.take_inputs()?, call.take_inputs()?);
    dims::<0>(&threshold, "thresh")?;
    let threshold = with_real_type!(threshold.dtype(), T => threshold.item::<T>()?.to_f64());
    let [indices, values] = with_number_type!(inputs[1].dtype(), T => merge::<T>(&inputs, &|a, b| match (a, b) {
        (Some(a), Some(b)) => Some(a.plus(b)).filter(|sum| threshold <= sum.magnitude()),
        _ => a.or(b),
    }))?;
    Ok(vec![indices, values, inputs[2].clone()])
}

fn extremes(node: &Node) -> Result<Kernel> {
    let is_max = node.op().ends_with("Maximum");
    kernel(move |call| {
        let inputs: [Tensor; 6] = call.take_inputs()?;
        for first in [0, 3] {
            Sparse::without_values(&inputs[first], &inputs[first + 2])?.check_bounds()?;
        }
        let merged = with_real_type!(inputs[1].dtype(), T => merge::<T>(&inputs, &|a, b| {
            let (a, b) = (a.unwrap_or_default(), b.unwrap_or_default());
            Some(if if is_max { a < b } else { b < a } { b } else { a })
        }))?;
        Ok(merged.into())
    })
}

/// The indices and values at every place where either of two ordered tensors has an entry, but
/// for those that `combine` drops.
fn merge<T: Number>(
    [a_indices, a_values, a_shape, b_indices, b_values, b_shape]: &[Tensor; 6],
    combine: &dyn Fn(Option<T>, Option<T>) -> Option<T>,
) -> Result<[Tensor; 2]> {
    let a = Sparse::new(a_indices, a_values, a_shape)?;
    let b = Sparse::new(b_indices, b_values, b_shape)?;
    ensure!(a.shape == b.shape, "the shapes {:?} and {:?} differ", a.shape, b.shape);
    let (a_values, b_values) = (a_values.as_slice::<T>()?, b_values.as_slice::<T>()?);
    let (mut i, mut j, mut indices, mut values) = (0, 0, Vec::new(), Vec::new());
    while i < a.len || j < b.len {
        let order = match (i < a.len, j < b.len) {
            (true, true) => a.at(i).cmp(b.at(j)),
            (a_is_left, b_is_left) => b_is_left.cmp(&a_is_left),
        };
        let (in_a, in_b) = (order.is_le(), order.is_ge());
        if let Some(value) = combine(in_a.then(|| a_values[i]), in_b.then(|| b_values[j])) {
            indices.extend_from_slice(if in_a { a.at(i) } else { b.at(j) });
            values.push(value);
        }
        (i, j) = (i + usize::from(in_a), j + usize::from(in_b));
    }
    Ok([Tensor::from_slice(&[values.len(), a.rank()], &indices)?, Tensor::vector(&values)])
}

fn adjoints(node: &Node) -> Result<[usize; 2]> {
    Ok([node.attr::<bool>("adjoint_a")?.into(), node.attr::<bool>("adjoint_b")?.into()])
}

fn product_shape(op: &mut Infer) -> Result<()> {
    let [flip_a, flip_b] = adjoints(op.node)?;
    let rows = held_in(op, 2).and_then(|dims| dims.get(flip_a).copied()).unwrap_or(ANY);
    op.set_shape(0, [rows, dim(op, 3, 1 - flip_b)])
}

fn matmul(node: &Node) -> Result<Kernel> {
    let [flip_a, flip_b] = adjoints(node)?;
    kernel(move |call| {
        let [indices, values, shape, b] = call.take_inputs()?;
        let (a, b_dims) = (Sparse::new(&indices, &values, &shape)?, dims::<2>(&b, "b")?);
        let (inner, columns) = (b_dims[flip_b], b_dims[1 - flip_b]);
        ensure!(
            a.rank() == 2 && a.shape[1 - flip_a] == inner,
            "cannot multiply {:?} by {b_dims:?}",
            a.shape
        );
        let rows = a.shape[flip_a];
        let mut product = call.zeros(b.dtype(), &[rows, columns])?;
        with_number_type!(b.dtype(), T => {
            let (b, sums, adjoint) = (b.as_slice::<T>()?, product.as_mut_slice::<T>()?, flip_b == 1);
            let flipped = (0..if adjoint { b.len() } else { 0 }).map(|i| b[i % columns * inner + i / columns].conjugate());
            let flipped: Vec<T> = flipped.collect();
            let b = if adjoint { &flipped } else { b };
            let (mut values, mut terms) = (values.as_slice::<T>()?.iter(), Vec::new());
            for run in a.flat.as_chunks::<2>().0.chunk_by(|x, y| x[flip_a] == y[flip_a]) {
                terms.clear();
                for (entry, &x) in run.iter().zip(&mut values) {
                    let start = index(entry[1 - flip_a], inner, "a_indices")? * columns;
                    terms.push((if flip_a == 1 { x.conjugate() } else { x }, start));
                }
                let row = index(run[0][flip_a], rows, "a_indices")?;
                add_rows(&mut sums[row * columns..][..columns], &terms, b);
            }
        });
        Ok(vec![product])
    })
}

/// Adds rows of `b`, each given as a factor and a start. A strip of the sums stays in registers.
fn add_rows<T: Number>(sums: &mut [T], terms: &[(T, usize)], b: &[T]) {
    const STRIP: usize = 16;
    let (strips, rest) = sums.as_chunks_mut::<STRIP>();
    for (strip, column) in strips.iter_mut().zip((0..).step_by(STRIP)) {
        let mut totals = *strip;
        for &(factor, start) in terms {
            let row = &b[start + column..][..STRIP];
            (0..STRIP).for_each(|at| totals[at] = totals[at].plus(factor.times(row[at])));
        }
        *strip = totals;
    }
    for (sum, column) in rest.iter_mut().zip(strips.len() * STRIP..) {
        *sum = terms.iter().fold(*sum, |sum, &(x, start)| sum.plus(x.times(b[start + column])));
    }
}
