//! Counts of each value, row by row.

use tenon_abi::{Context, DimOp, Result, Tensor, ensure};

use super::Sparse;
use super::arithmetic::scatter_add;
use crate::define::{Ops, kernel};
use crate::moves;
use crate::numeric::{Number, with_type};
use crate::partition::ids_of_splits;
use crate::shapes::{ANY, dim, held_size};
use crate::tensors::{count, integers, size, splits};

pub fn define(ops: &mut Ops) {
    const ATTRS: &str =
        "Tidx: {int32, int64}; T: {int32, int64, float, double}; binary_output: bool = false";
    ops.pure(
        &format!(
            "SparseBincount(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, \
             weights: T) -> (output: T) [{ATTRS}]"
        ),
        |op| match dim(op, 2, 0).size() {
            Some(1) => op.set_shape(0, [held_size(op, 3)]),
            Some(_) => op.set_shape(0, [ANY, held_size(op, 3)]),
            None => Ok(()),
        },
        |node| {
            let binary = node.attr("binary_output")?;
            kernel(move |call| {
                let [indices, values, shape, bins, weights] = call.take_inputs()?;
                let (sparse, bins) =
                    (Sparse::new(&indices, &values, &shape)?, count(&bins, "size")?);
                ensure!(sparse.rank() > 0, "dense_shape cannot be empty");
                // A vector is one row; otherwise the first coordinate is the row.
                let mut strides = vec![0; sparse.rank()];
                strides[0] = usize::from(sparse.rank() > 1);
                let shape = [&sparse.shape[..strides[0]], &[bins]].concat();
                tally(&**call, &shape, &sparse.offsets(&strides)?, &values, &weights, binary)
            })
        },
    );
    ops.pure(
        &format!(
            "RaggedBincount(splits: int64, values: Tidx, size: Tidx, weights: T) -> (output: T) \
             [{ATTRS}]"
        ),
        |op| op.set_shape(0, [op.combine(DimOp::Sub, dim(op, 0, 0), 1_i64), held_size(op, 2)]),
        |node| {
            let binary = node.attr("binary_output")?;
            kernel(move |call| {
                let [row_splits, values, bins, weights] = call.take_inputs()?;
                let splits = splits(&row_splits, values.len())?;
                let shape = [splits.len() - 1, count(&bins, "size")?];
                tally(&**call, &shape, &ids_of_splits(&splits), &values, &weights, binary)
            })
        },
    );
}

/// Values past the last bin are not counted. With no weights, each counts 1.
fn tally(
    context: &dyn Context,
    shape: &[usize],
    rows: &[usize],
    values: &Tensor,
    weights: &Tensor,
    binary: bool,
) -> Result<Vec<Tensor>> {
    let alike = weights.is_empty() || weights.shape() == values.shape();
    ensure!(alike, "weights is {:?}, but values is {:?}", weights.shape(), values.shape());
    let (mut counts, bins) = (context.zeros(weights.dtype(), shape)?, shape[shape.len() - 1]);
    let (mut counted, mut offsets) = (Vec::new(), Vec::new());
    for (entry, (&value, row)) in integers(values)?.iter().zip(rows).enumerate() {
        let bin = size(value, "a value to count")?;
        if bin < bins {
            counted.push(entry);
            offsets.push(row * bins + bin);
        }
    }
    if binary || weights.is_empty() {
        with_type!(weights.dtype(), [i32, i64, f32, f64], T => {
            let (counts, one) = (counts.as_mut_slice::<T>()?, T::from_f64(1.0));
            offsets.into_iter().for_each(|at| counts[at] = if binary { one } else { counts[at].plus(one) });
        });
    } else {
        scatter_add(
            &mut counts,
            &offsets,
            &moves::gather(&weights.view(0, &[weights.len()])?, &counted)?,
        )?;
    }
    Ok(vec![counts])
}
