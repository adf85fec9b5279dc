//! Choosing rows of a ragged tensor, and packing them into variants for loops to carry.

use std::ops::Range;

use tenon_abi::{Context, DType, Infer, Node, Object, Result, Tensor, ensure};

use super::{Ragged, uniform_levels};
use crate::define::{Kernel, Ops, kernel};
use crate::moves::{self, Mover};
use crate::shapes::{ANY, set_rows, vectors};
use crate::tensors::{collect, index, integers, rows};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, \
         params_dense_values: Tvalues, indices: Tindices) \
         -> (output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues) \
         [Tvalues: type; Tindices: {int32, int64}; Tsplits: {int32, int64} = int64; \
         PARAMS_RAGGED_RANK: int >= 1; OUTPUT_RAGGED_RANK: int >= 0]",
        |op| {
            splits_and_values(op)?;
            set_rows(op, op.outputs.len() - 1, &[ANY], op.inputs.len() - 2, 1)
        },
        gather,
    );
    ops.pure(
        "RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: Tvalues) \
         -> (encoded_ragged: variant) [RAGGED_RANK: int >= 0; Tvalues: type; \
         Tsplits: {int32, int64} = int64; batched_input: bool]",
        |op| if op.attr("batched_input")? { vectors(op) } else { op.scalars() },
        to_variant,
    );
    ops.pure(
        "RaggedTensorFromVariant(encoded_ragged: variant) \
         -> (output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues) \
         [input_ragged_rank: int >= -1; output_ragged_rank: int >= 0; Tvalues: type; \
         Tsplits: {int32, int64} = int64]",
        splits_and_values,
        from_variant,
    );
}

fn splits_and_values(op: &mut Infer) -> Result<()> {
    (0..op.outputs.len() - 1).try_for_each(|output| op.set_shape(output, [ANY]))
}

/// Runs of rows, each of its own tensor, one after another. The tensors are as deep as `like`.
fn concatenate(
    context: &dyn Context,
    like: &Ragged,
    mut runs: Vec<(&Ragged, Range<usize>)>,
) -> Result<Ragged> {
    let total = |runs: &[(_, Range<usize>)]| {
        runs.iter().fold(0, |sum: usize, run| sum.saturating_add(run.1.len()))
    };
    let mut levels = Vec::new();
    for depth in 0..like.levels.len() {
        let mut splits = context.vec_for(total(&runs).saturating_add(1))?;
        splits.push(0);
        for (ragged, run) in &mut runs {
            let own = &ragged.levels[depth][run.start..=run.end];
            rows(own).for_each(|row| splits.push(splits[splits.len() - 1] + row.len()));
            *run = own[0]..own[own.len() - 1];
        }
        levels.push(splits);
    }
    let mut values =
        context.allocate(like.values.dtype(), &moves::shape_of_rows(&like.values, total(&runs)))?;
    let (width, mut done) = (moves::row_len(&values), 0);
    for runs in runs.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let mut mover = Mover::new(&runs[0].0.values, &mut values)?;
        for (_, run) in runs {
            mover.copy(run.start * width, done * width, run.len() * width);
            done += run.len();
        }
    }
    Ok(Ragged { levels, values })
}

fn gather(node: &Node) -> Result<Kernel> {
    let (splits_type, output_rank): (DType, usize) =
        (node.attr("Tsplits")?, node.attr("OUTPUT_RAGGED_RANK")?);
    kernel(move |call| {
        let inputs = call.take_rest();
        let (params, indices) =
            (Ragged::new(&inputs[..inputs.len() - 1])?, &inputs[inputs.len() - 1]);
        let rank = params.levels.len() + indices.rank() - 1;
        ensure!(
            rank == output_rank,
            "OUTPUT_RAGGED_RANK is {output_rank}, but the inputs give {rank}"
        );
        let chosen = integers(indices)?;
        let runs = chosen
            .iter()
            .map(|&row| index(row, params.rows(), "indices").map(|row| (&params, row..row + 1)));
        let mut gathered = concatenate(&**call, &params, runs.collect::<Result<_>>()?)?;
        let dropped = usize::from(indices.rank() == 0);
        gathered.levels.splice(..dropped, uniform_levels(&**call, indices.shape())?);
        gathered.into_outputs(splits_type)
    })
}

fn to_variant(node: &Node) -> Result<Kernel> {
    let batched: bool = node.attr("batched_input")?;
    kernel(move |call| {
        let whole = Ragged::new(call.take_rest())?;
        let dtype = whole.values.dtype();
        ensure!(dtype.is_plain() || dtype == DType::STRING, "a ragged variant cannot hold {dtype}");
        if !batched {
            return Ok(vec![Tensor::scalar(Object::new(whole))]);
        }
        // Rows that hold nothing may be vastly many, and each is boxed.
        call.vec_for::<[u8; 2 * size_of::<Ragged>()]>(whole.rows())?;
        let mut parts = Vec::with_capacity(whole.rows());
        for row in 0..whole.rows() {
            let mut part = concatenate(&**call, &whole, vec![(&whole, row..row + 1)])?;
            if part.levels.is_empty() {
                ensure!(
                    part.values.rank() > 1,
                    "a batch of ragged tensors must have rank 2 or more"
                );
                part.values = part.values.reshaped(&whole.values.shape()[1..])?;
            } else {
                part.levels.remove(0);
            }
            parts.push(Object::new(part));
        }
        Ok(vec![collect(&[parts.len()], parts)?])
    })
}

fn from_variant(node: &Node) -> Result<Kernel> {
    let (splits_type, dtype): (DType, DType) = (node.attr("Tsplits")?, node.attr("Tvalues")?);
    let (stated, output_rank): (i64, usize) =
        (node.attr("input_ragged_rank")?, node.attr("output_ragged_rank")?);
    kernel(move |call| {
        let [encoded] = call.take_inputs()?;
        let rank = output_rank.saturating_sub(encoded.rank());
        ensure!(
            rank + encoded.rank() == output_rank && (stated == -1 || stated == rank as i64),
            "output_ragged_rank must be input_ragged_rank plus the input's rank, {}",
            encoded.rank()
        );
        let parts = encoded.as_slice::<Object>()?.iter().map(Object::get::<Ragged>);
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let empty = Ragged { levels: vec![vec![0]; rank], values: Tensor::zeros(dtype, &[0])? };
        let like = parts
            .iter()
            .find(|part| !part.values.is_empty())
            .or(parts.first())
            .map_or(&empty, |part| *part);
        for part in &parts {
            let (values, depth) = (&part.values, part.levels.len());
            let fits = values.shape()[0] == 0 || values.shape()[1..] == like.values.shape()[1..];
            ensure!(
                fits && depth == rank && values.dtype() == dtype,
                "a variant holds {}{:?} under {depth} splits, not {dtype} under {rank} as the others do",
                values.dtype(),
                values.shape()
            );
        }
        let mut whole =
            concatenate(&**call, like, parts.iter().map(|part| (*part, 0..part.rows())).collect())?;
        if encoded.rank() > 0 {
            let mut splits = vec![0];
            parts.iter().for_each(|part| splits.push(splits[splits.len() - 1] + part.rows()));
            whole
                .levels
                .splice(..0, uniform_levels(&**call, encoded.shape())?.into_iter().chain([splits]));
        }
        whole.into_outputs(splits_type)
    })
}
