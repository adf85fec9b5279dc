//! Ragged tensors: flat values, and nested row splits that group them.

mod dense;
mod range;
mod select;

use tenon_abi::{Call, Context, DType, Result, Tensor, ensure};

use crate::define::{Ops, kernel};
use crate::partition::positions_in_rows;
use crate::shapes::{ANY, set_sparse};
use crate::tensors::{index_vector, splits};

pub fn define(ops: &mut Ops) {
    dense::define(ops);
    range::define(ops);
    select::define(ops);
    ops.pure(
        "RaggedTensorToSparse(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T) \
         -> (sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64) \
         [RAGGED_RANK: int >= 1; T: type; Tsplits: {int32, int64} = int64]",
        |op| {
            let levels = op.inputs.len() - 1;
            let rank = op.dims(levels).map_or(ANY, |dims| (levels + dims.len()).into());
            set_sparse(op, [0, 1, 2], rank)
        },
        |_| kernel(to_sparse),
    );
}

/// A ragged tensor whose splits, outermost first, each cover exactly the rows of the next.
struct Ragged {
    levels: Vec<Vec<usize>>,
    values: Tensor,
}

impl Ragged {
    /// From the splits and then the values.
    fn new(inputs: &[Tensor]) -> Result<Self> {
        let (nested, values) = (&inputs[..inputs.len() - 1], inputs[inputs.len() - 1].clone());
        ensure!(values.rank() > 0, "a ragged tensor's values cannot be a scalar");
        let mut levels: Vec<Vec<usize>> = Vec::new();
        for level in nested.iter().rev() {
            let len = levels.first().map_or(values.shape()[0], |inner| inner.len() - 1);
            levels.insert(0, splits(level, len)?);
        }
        Ok(Self { levels, values })
    }

    fn rows(&self) -> usize {
        self.levels.first().map_or(self.values.shape()[0], |outer| outer.len() - 1)
    }

    fn into_outputs(self, splits_type: DType) -> Result<Vec<Tensor>> {
        let levels = self.levels.iter().map(|level| index_vector(splits_type, level));
        levels.chain([Ok(self.values)]).collect()
    }
}

/// The splits of a dense shape: one level for each dimension but the first.
fn uniform_levels(context: &dyn Context, shape: &[usize]) -> Result<Vec<Vec<usize>>> {
    let level = |axis| {
        let rows: usize = shape[..axis].iter().product();
        let mut splits = context.vec_for(rows + 1)?;
        splits.extend((0..=rows).map(|row| row * shape[axis]));
        Ok(splits)
    };
    (1..shape.len()).map(level).collect()
}

fn to_sparse(call: &mut Call) -> Result<Vec<Tensor>> {
    let Ragged { mut levels, values } = Ragged::new(call.take_rest())?;
    let ragged_rank = levels.len();
    levels.extend(uniform_levels(&**call, values.shape())?);
    let (indices, mut shape) =
        positions_in_rows(&**call, &levels.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    // Uniform dimensions keep their sizes even if there are no values.
    let uniform = shape.as_mut_slice::<i64>()?.iter_mut().skip(ragged_rank).zip(values.shape());
    uniform.skip(1).for_each(|(dim, &size)| *dim = size as i64);
    Ok(vec![indices, values.view(0, &[values.len()])?, shape])
}
