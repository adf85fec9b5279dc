//! Counts of each value as a sparse tensor, which Keras's encoders give with `sparse=True`.

use tenon_abi::{Node, Result, Tensor, bail, ensure};

use super::arithmetic::scatter_add;
use super::{Sparse, shape_vector};
use crate::define::{Kernel, Ops, kernel};
use crate::moves;
use crate::numeric::{Number, with_type};
use crate::partition::ids_of_splits;
use crate::shapes::{ANY, set_sparse};
use crate::tensors::{collect, index, integers, size, splits};

pub fn define(ops: &mut Ops) {
    for (kind, inputs) in [
        ("Dense", "values: T"),
        ("Ragged", "splits: int64, values: T"),
        ("Sparse", "indices: int64, values: T, dense_shape: int64"),
    ] {
        let definition = format!(
            "{kind}CountSparseOutput({inputs}, weights: output_type) \
             -> (output_indices: int64, output_values: output_type, output_dense_shape: int64) \
             [T: {{int32, int64}}; minlength: int >= -1 = -1; maxlength: int >= -1 = -1; \
             binary_output: bool; output_type: {{int32, int64, float, double}}]"
        );
        ops.pure(&definition, |op| set_sparse(op, [0, 1, 2], ANY), prepare);
    }
}

/// The values, the row of each, and how many rows there are unless the values are one vector.
fn batched(inputs: &[Tensor]) -> Result<(&Tensor, Vec<usize>, Option<usize>)> {
    match inputs {
        [values] => match *values.shape() {
            [len] => Ok((values, vec![0; len], None)),
            [batch, width] => {
                Ok((values, (0..values.len()).map(|i| i / width).collect(), Some(batch)))
            }
            _ => {
                bail!(InvalidArgument, "values must have rank 1 or 2, not be {:?}", values.shape())
            }
        },
        [row_splits, values] => {
            let splits = splits(row_splits, values.len())?;
            ensure!(splits.len() > 1, "there must be at least one row");
            Ok((values, ids_of_splits(&splits), Some(splits.len() - 1)))
        }
        _ => {
            let sparse = Sparse::new(&inputs[0], &inputs[1], &inputs[2])?;
            ensure!(sparse.rank() > 0, "dense_shape cannot be empty");
            sparse.offsets(&vec![0; sparse.rank()])?;
            let batch = (sparse.rank() > 1).then(|| sparse.shape[0]);
            let row =
                |entry: &[i64]| batch.map_or(Ok(0), |batch| index(entry[0], batch, "indices"));
            Ok((&inputs[1], sparse.entries().map(row).collect::<Result<_>>()?, batch))
        }
    }
}

fn prepare(node: &Node) -> Result<Kernel> {
    let length = |name| node.attr(name).map(|length: i64| usize::try_from(length).ok());
    let (least, most) = (length("minlength")?, length("maxlength")?);
    let binary: bool = node.attr("binary_output")?;
    kernel(move |call| {
        let inputs = &*call.take_rest();
        let weights = &inputs[inputs.len() - 1];
        let (values, rows, batch) = batched(&inputs[..inputs.len() - 1])?;
        let alike = weights.is_empty() || weights.shape() == values.shape();
        ensure!(alike, "weights is {:?}, but values is {:?}", weights.shape(), values.shape());
        let mut entries = Vec::new();
        for (entry, (&value, row)) in integers(values)?.iter().zip(rows).enumerate() {
            let bin = size(value, "a value to count")?;
            entries.extend(most.is_none_or(|most| bin < most).then_some(([row, bin], entry)));
        }
        entries.sort_unstable();
        let runs: Vec<_> = entries.chunk_by(|a, b| a.0 == b.0).collect();
        let mut counts = Tensor::zeros(weights.dtype(), &[runs.len()])?;
        if binary || weights.is_empty() {
            with_type!(weights.dtype(), [i32, i64, f32, f64], T => {
                for (count, run) in counts.as_mut_slice::<T>()?.iter_mut().zip(&runs) {
                    *count = T::from_f64(if binary { 1.0 } else { run.len() as f64 });
                }
            });
        } else {
            let places =
                runs.iter().enumerate().flat_map(|(i, run)| run.iter().map(move |e| (i, e.1)));
            let (offsets, sources): (Vec<_>, Vec<_>) = places.unzip();
            let weights = moves::gather(&weights.view(0, &[weights.len()])?, &sources)?;
            scatter_add(&mut counts, &offsets, &weights)?;
        }
        let needed =
            entries.iter().map(|(at, _)| at[1] + 1).fold(least.unwrap_or(0).max(1), usize::max);
        let shape = [batch.as_slice(), &[most.unwrap_or(needed)]].concat();
        let indices = runs.iter().flat_map(|run| &run[0].0[2 - shape.len()..]).map(|&at| at as i64);
        Ok(vec![collect(&[runs.len(), shape.len()], indices)?, counts, shape_vector(&shape)?])
    })
}
