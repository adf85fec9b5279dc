//! Ops that move a sparse tensor's values and compute nothing from them.

use tenon_abi::{Call, Context, DType, Infer, Node, Result, Shape, Tensor, ensure};

use super::{Sparse, shape_vector, strides};
use crate::define::{Kernel, Ops, kernel};
use crate::moves::{self, Mover};
use crate::shapes::{ANY, dim, held_in, set_sparse, vectors};
use crate::tensors::{collect, count, dims, filled, index, index_vector, scalar, sizes, vector};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, \
         default_value: T) -> (dense: T) \
         [validate_indices: bool = true; T: type; Tindices: {int32, int64}]",
        |op| held_in(op, 1).map_or(Ok(()), |dims| op.set_shape(0, dims)),
        to_dense,
    );
    ops.pure(
        "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) \
         -> (output_indices: int64, output_shape: int64)",
        |op| {
            op.set_shape(0, [dim(op, 0, 0), dim(op, 2, 0)])?;
            op.set_shape(1, [dim(op, 2, 0)])
        },
        |_| kernel(reshape),
    );
    ops.pure(
        "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) \
         -> (output_indices: int64, output_values: T) [T: type]",
        |op| {
            op.same_shape_as(0)?;
            op.set_shape(1, [dim(op, 1, 0)])
        },
        |_| kernel(reorder),
    );
    ops.pure(
        "SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) \
         -> (output_indices: int64, output_values: T, output_shape: int64) [T: type]",
        same_rank,
        |_| kernel(slice),
    );
    ops.pure(
        "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) \
         -> (output_indices: num_split * int64, output_values: num_split * T, \
         output_shape: num_split * int64) [num_split: int >= 1; T: type]",
        |op| {
            let (parts, rank) = (op.outputs.len() / 3, dim(op, 1, 1));
            (0..parts)
                .try_for_each(|part| set_sparse(op, [0, 1, 2].map(|k| k * parts + part), rank))
        },
        split,
    );
    ops.pure(
        "SparseConcat(indices: N * int64, values: N * T, shapes: N * int64) \
         -> (output_indices: int64, output_values: T, output_shape: int64) \
         [concat_dim: int; N: int >= 2; T: type]",
        same_rank,
        concat,
    );
    ops.pure(
        "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) \
         -> (output_indices: int64, output_values: T, empty_row_indicator: bool, \
         reverse_index_map: int64) [T: type]",
        |op| {
            vectors(op)?;
            op.set_shape(0, [ANY, dim(op, 0, 1)])
        },
        |_| kernel(fill_sparse_rows),
    );
    ops.pure(
        "RaggedFillEmptyRows(value_rowids: int64, values: T, nrows: int64, default_value: T) \
         -> (output_value_rowids: int64, output_values: T, empty_row_indicator: bool, \
         reverse_index_map: int64) [T: type]",
        |op| (1..4).try_for_each(|output| op.set_shape(output, [ANY])),
        |_| kernel(fill_ragged_rows),
    );
}

pub fn same_rank(op: &mut Infer) -> Result<()> {
    set_sparse(op, [0, 1, 2], dim(op, 0, 1))
}

fn to_dense(node: &Node) -> Result<Kernel> {
    let validate: bool = node.attr("validate_indices")?;
    kernel(move |call| {
        let [mut indices, shape, values, default] = call.take_inputs()?;
        if indices.rank() < 2 {
            let len = indices.len();
            indices = indices.reshaped(&[len, 1])?;
        }
        let sparse = Sparse::without_values(&indices, &shape)?;
        let (len, given) = (sparse.len, values.shape());
        ensure!(
            given.is_empty() || given == [len],
            "there are {len} indices for values of {given:?}"
        );
        dims::<0>(&default, "default_value")?;
        let mut dense = moves::repeated(&**call, &default, &sparse.shape)?;
        let (mut mover, strides) = (Mover::new(&values, &mut dense)?, strides(&sparse.shape)?);
        // In blocks, so that the offsets stay in the cache.
        let (mut block, mut least) = ([0; 1024], 0);
        for first in (0..len).step_by(block.len()) {
            sparse.fill_offsets(first, &strides, &mut block)?;
            for (entry, &offset) in (first..len).zip(&block) {
                ensure!(
                    !validate || offset >= least,
                    "the index {:?} is repeated or out of order; use `tf.sparse.reorder`",
                    sparse.at(entry)
                );
                least = offset + 1;
                mover.copy(entry * given.len(), offset, 1);
            }
        }
        Ok(vec![dense])
    })
}

fn reshape(call: &mut Call) -> Result<Vec<Tensor>> {
    let [indices, old_shape, wanted] = call.take_inputs()?;
    let (sparse, wanted) =
        (Sparse::without_values(&indices, &old_shape)?, vector::<i64>(&wanted, "new_shape")?);
    let total = Shape::count(&sparse.shape)?;
    let mut shape: Shape =
        wanted.iter().map(|&dim| if dim == -1 { 1 } else { dim as usize }).collect();
    let known = Shape::count(&shape).ok();
    let mut unknown = wanted.iter().enumerate().filter(|(_, dim)| **dim == -1);
    if let Some((axis, _)) = unknown.next() {
        shape[axis] = known.and_then(|known| total.checked_div(known)).unwrap_or(usize::MAX);
    }
    let fits = unknown.next().is_none() && Shape::count(&shape) == Ok(total);
    ensure!(fits, "cannot reshape a sparse tensor of shape {:?} to {wanted:?}", sparse.shape);
    if shape == sparse.shape {
        return Ok(vec![indices.clone(), old_shape]);
    }
    let mut moved = call.allocate(DType::I64, &[sparse.len, shape.len()])?;
    let entries = moved.as_mut_slice::<i64>()?.chunks_exact_mut(shape.len().max(1));
    for (entry, mut offset) in entries.zip(sparse.dense_offsets()?) {
        for (at, &dim) in entry.iter_mut().zip(shape.iter()).skip(1).rev() {
            (*at, offset) = ((offset % dim) as i64, offset / dim);
        }
        entry[0] = offset as i64;
    }
    Ok(vec![moved, shape_vector(&shape)?])
}

/// The indices and values in row-major order.
pub fn sorted(indices: Tensor, values: Tensor, shape: &Tensor) -> Result<[Tensor; 2]> {
    let sparse = Sparse::new(&indices, &values, shape)?;
    if sparse.entries().is_sorted() {
        return Ok([indices.clone(), values]);
    }
    let mut order: Vec<usize> = (0..sparse.len).collect();
    match sparse.dense_offsets() {
        Ok(offsets) => order.sort_by_key(|&entry| offsets[entry]),
        Err(_) => order.sort_by_key(|&entry| sparse.at(entry)),
    }
    Ok([moves::gather(&indices, &order)?, moves::gather(&values, &order)?])
}

fn reorder(call: &mut Call) -> Result<Vec<Tensor>> {
    let [indices, values, shape] = call.take_inputs()?;
    sorted(indices, values, &shape).map(Vec::from)
}

fn slice(call: &mut Call) -> Result<Vec<Tensor>> {
    let [indices, values, shape, start, size] = call.take_inputs()?;
    let sparse = Sparse::new(&indices, &values, &shape)?;
    let (start, size, rank) = (sizes(&start, "start")?, sizes(&size, "size")?, sparse.rank());
    ensure!(start.len() == rank && size.len() == rank, "start and size must have {rank} elements");
    cut(&sparse, &values, &start, &size).map(Vec::from)
}

/// The indices, values and shape of the entries in a box.
fn cut(sparse: &Sparse, values: &Tensor, start: &[usize], size: &[usize]) -> Result<[Tensor; 3]> {
    let rank = sparse.rank();
    let inside = |&entry: &usize| {
        let mut axes = sparse.at(entry).iter().zip(start.iter().zip(size.iter()));
        axes.all(|(&at, (&start, &size))| (at as usize).wrapping_sub(start) < size)
    };
    let kept: Vec<usize> = (0..sparse.len).filter(inside).collect();
    let shifted =
        |&entry| sparse.at(entry).iter().zip(start.iter()).map(|(at, &start)| at - start as i64);
    let shape: Shape =
        (0..rank).map(|i| size[i].min(sparse.shape[i].saturating_sub(start[i]))).collect();
    let indices = collect(&[kept.len(), rank], kept.iter().flat_map(shifted))?;
    Ok([indices, moves::gather(values, &kept)?, shape_vector(&shape)?])
}

/// If the parts cannot be equal, the first are the longer.
fn split(node: &Node) -> Result<Kernel> {
    let parts: usize = node.attr("num_split")?;
    kernel(move |call| {
        let [axis, indices, values, shape] = call.take_inputs()?;
        let sparse = Sparse::new(&indices, &values, &shape)?;
        let axis = tenon_geometry::axis(*scalar(&axis, "split_dim")?, sparse.rank())?;
        let len = sparse.shape[axis];
        ensure!(parts <= len, "cannot split a dimension of {len} into {parts} parts");
        let (mut start, mut size) = (vec![0; sparse.rank()], sparse.shape.clone());
        let mut outputs: [Vec<Tensor>; 3] = Default::default();
        for part in 0..parts {
            size[axis] = len / parts + usize::from(part < len % parts);
            let tensors = cut(&sparse, &values, &start, &size)?;
            outputs.iter_mut().zip(tensors).for_each(|(all, one)| all.push(one));
            start[axis] += size[axis];
        }
        Ok(outputs.concat())
    })
}

fn concat(node: &Node) -> Result<Kernel> {
    let (axis, count, dtype): (i64, usize, DType) =
        (node.attr("concat_dim")?, node.attr("N")?, node.attr("T")?);
    kernel(move |call| {
        let inputs = call.take_rest();
        let mut shape = sizes(&inputs[2 * count], "a dense shape")?;
        let axis = tenon_geometry::axis(axis, shape.len())?;
        let (mut flat, mut extent) = (Vec::new(), 0_i64);
        for i in 0..count {
            let part = Sparse::new(&inputs[i], &inputs[count + i], &inputs[2 * count + i])?;
            shape[axis] = part.shape.get(axis).copied().unwrap_or_default();
            ensure!(
                part.shape == shape,
                "the shapes {shape:?} and {:?} differ off axis {axis}",
                part.shape
            );
            let before = flat.len();
            flat.extend_from_slice(&part.flat);
            flat[before..]
                .iter_mut()
                .skip(axis)
                .step_by(shape.len())
                .for_each(|at| *at = extent.wrapping_add(*at));
            extent = extent.saturating_add(shape[axis] as i64);
        }
        shape[axis] = extent as usize;
        let values = moves::concatenate(dtype, &inputs[count..2 * count])?;
        let (indices, shape) =
            (Tensor::from_slice(&[values.len(), shape.len()], &flat)?, shape_vector(&shape)?);
        let [indices, values] = sorted(indices, values, &shape)?;
        Ok(vec![indices, values, shape])
    })
}

fn fill_sparse_rows(call: &mut Call) -> Result<Vec<Tensor>> {
    let [indices, values, shape, default] = call.take_inputs()?;
    let sparse = Sparse::new(&indices, &values, &shape)?;
    ensure!(sparse.rank() > 0, "dense_shape cannot be empty");
    fill_rows(&**call, &indices, &values, sparse.shape[0], &default)
}

fn fill_ragged_rows(call: &mut Call) -> Result<Vec<Tensor>> {
    let [rows, values, row_count, default] = call.take_inputs()?;
    let ([ids], [len]) = (dims(&rows, "value_rowids")?, dims(&values, "values")?);
    ensure!(ids == len, "there are {ids} value_rowids for {len} values");
    let row_count = count(&row_count, "nrows")?;
    // With no rows, TensorFlow gives the ids as a column.
    let rows = if row_count == 0 { rows.reshaped(&[len, 1])? } else { rows };
    fill_rows(&**call, &rows, &values, row_count, &default)
}

/// Groups the entries by their first coordinate, and gives each empty row one entry.
fn fill_rows(
    context: &dyn Context,
    indices: &Tensor,
    values: &Tensor,
    rows: usize,
    default: &Tensor,
) -> Result<Vec<Tensor>> {
    dims::<0>(default, "default_value")?;
    let (flat, rank) = (indices.as_slice::<i64>()?, moves::row_len(indices));
    let mut next = filled(context, 0, rows)?;
    for &row in flat.iter().step_by(rank) {
        next[index(row, rows, "the first column of indices")?] += 1;
    }
    let empty = collect(&[rows], next.iter().map(|&count| count == 0))?;
    let len = next.iter().map(|&count: &usize| count.max(1)).sum();
    let mut new_indices = context.zeros(DType::I64, &moves::shape_of_rows(indices, len))?;
    let (new_flat, mut start) = (new_indices.as_mut_slice::<i64>()?, 0);
    for (row, next) in next.iter_mut().enumerate() {
        new_flat[start * rank] = row as i64;
        start += std::mem::replace(next, start).max(1);
    }
    let mut new_values = moves::repeated(context, default, &[len])?;
    let (mut mover, mut places) =
        (Mover::new(values, &mut new_values)?, Vec::with_capacity(values.len()));
    for (from, entry) in flat.chunks_exact(rank).enumerate() {
        let place = &mut next[entry[0] as usize];
        new_flat[*place * rank..][..rank].copy_from_slice(entry);
        mover.copy(from, *place, 1);
        places.push(*place);
        *place += 1;
    }
    Ok(vec![new_indices, new_values, empty, index_vector(DType::I64, &places)?])
}
