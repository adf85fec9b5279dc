//! Sums and products with sparse tensors.

use std::cmp::Ordering;

use tenon_abi::{Call, Infer, Node, Result, Shape, Tensor, ensure};

use super::layout::same_rank;
use super::{Sparse, strides};
use crate::define::{Kernel, Ops, kernel};
use crate::numeric::{Number, with_number_type, with_real_type};
use crate::shapes::{ANY, dim, held_in, unknown};
use crate::tensors::{dims, index, integers};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) \
         -> (output: T) [T: numbertype; Tindices: {int32, int64}]",
        |op| op.same_shape_as(3),
        |_| kernel(add_to_dense),
    );
    ops.pure(
        "SparseReduceSum(input_indices: int64, input_values: T, input_shape: int64, \
         reduction_axes: int32) -> (output: T) [keep_dims: bool = false; T: numbertype]",
        unknown,
        reduce_sum,
    );
    ops.pure(
        "SparseDenseCwiseAdd|SparseDenseCwiseMul(sp_indices: int64, sp_values: T, sp_shape: int64, \
         dense: T) -> (output: T) [T: numbertype]",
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
fn broadcast_strides(shape: &[usize], rank: usize) -> Result<Vec<usize>> {
    let own = strides(shape)?
        .into_iter()
        .zip(shape)
        .map(|(stride, &dim)| if dim == 1 { 0 } else { stride });
    Ok(std::iter::repeat_n(0, rank - shape.len()).chain(own).collect())
}

fn reduce_sum(node: &Node) -> Result<Kernel> {
    let keep_dims: bool = node.attr("keep_dims")?;
    kernel(move |call| {
        let [indices, values, shape, axes] = call.take_inputs()?;
        let sparse = Sparse::new(&indices, &values, &shape)?;
        let (mut kept, mut reduced) = (sparse.shape.clone(), vec![false; sparse.rank()]);
        ensure!(axes.rank() <= 1, "reduction_axes cannot have the shape {:?}", axes.shape());
        for &axis in integers(&axes)?.iter() {
            let axis = tenon_geometry::axis(axis, sparse.rank())?;
            (kept[axis], reduced[axis]) = (1, true);
        }
        let dims = kept.iter().zip(reduced).filter(|(_, reduced)| keep_dims || !reduced);
        let mut sums =
            Tensor::zeros(values.dtype(), &dims.map(|(&dim, _)| dim).collect::<Shape>())?;
        scatter_add(&mut sums, &sparse.offsets(&broadcast_strides(&kept, kept.len())?)?, &values)?;
        Ok(vec![sums])
    })
}

fn combine_with_dense(node: &Node) -> Result<Kernel> {
    let multiply = node.op().ends_with("Mul");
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
                *x = if multiply { x.times(dense[at]) } else { x.plus(dense[at]) };
            }
        });
        Ok(vec![values])
    })
}

fn add(call: &mut Call) -> Result<Vec<Tensor>> {
    let [a_indices, a_values, shape, b_indices, b_values, b_shape, threshold] =
        call.take_inputs()?;
    let (a, b) = (
        Sparse::new(&a_indices, &a_values, &shape)?,
        Sparse::new(&b_indices, &b_values, &b_shape)?,
    );
    ensure!(a.shape == b.shape, "cannot add {:?} and {:?}", a.shape, b.shape);
    dims::<0>(&threshold, "thresh")?;
    let threshold = with_real_type!(threshold.dtype(), T => threshold.item::<T>()?.to_f64());
    let mut indices = Vec::new();
    let values = with_number_type!(a_values.dtype(), T => {
        Tensor::vector(&merge::<T>((&a, a_values.as_slice()?), (&b, b_values.as_slice()?), threshold, &mut indices))
    });
    Ok(vec![Tensor::from_slice(&[values.len(), a.rank()], &indices)?, values, shape])
}

/// Merges two ordered tensors. Sums below the threshold are dropped.
fn merge<T: Number>(
    a: (&Sparse, &[T]),
    b: (&Sparse, &[T]),
    threshold: f64,
    indices: &mut Vec<i64>,
) -> Vec<T> {
    let (mut i, mut j, mut values) = (0, 0, Vec::new());
    loop {
        let order = match (i < a.1.len(), j < b.1.len()) {
            (true, true) => a.0.at(i).cmp(b.0.at(j)),
            (false, false) => return values,
            (a_is_left, b_is_left) => b_is_left.cmp(&a_is_left),
        };
        let (entry, value) = match order {
            Ordering::Less => (a.0.at(i), a.1[i]),
            Ordering::Equal => (a.0.at(i), a.1[i].plus(b.1[j])),
            Ordering::Greater => (b.0.at(j), b.1[j]),
        };
        if order.is_ne() || threshold <= value.magnitude() {
            indices.extend_from_slice(entry);
            values.push(value);
        }
        (i, j) = (i + usize::from(order.is_le()), j + usize::from(order.is_ge()));
    }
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
        let mut product = Tensor::zeros(b.dtype(), &[rows, columns])?;
        with_number_type!(b.dtype(), T => {
            let (b, sums, adjoint) = (b.as_slice::<T>()?, product.as_mut_slice::<T>()?, flip_b == 1);
            let flipped = (0..if adjoint { b.len() } else { 0 }).map(|i| b[i % columns * inner + i / columns].conjugate());
            let flipped: Vec<T> = flipped.collect();
            let b = if adjoint { &flipped } else { b };
            for (entry, &x) in a.entries().zip(values.as_slice::<T>()?) {
                let (row, k) = (index(entry[flip_a], rows, "a_indices")?, index(entry[1 - flip_a], inner, "a_indices")?);
                let x = if flip_a == 1 { x.conjugate() } else { x };
                add_multiple(&mut sums[row * columns..][..columns], x, &b[k * columns..]);
            }
        });
        Ok(vec![product])
    })
}

fn add_multiple<T: Number>(sums: &mut [T], factor: T, row: &[T]) {
    sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum = sum.plus(factor.times(x)));
}
