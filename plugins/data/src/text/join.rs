//! Joining strings: across tensors, along axes, by segment and into n-grams.

use tenon_abi::{Bytes, Context, DType, Dim, Infer, Node, Result, Shape, Tensor, ensure};

use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{ANY, held_size, set_rows};
use crate::tensors::{by_rows, splits, tabulate, vector};
use crate::tensors::{count, filled, index, index_vector, integers, rows};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "StringJoin(inputs: N * string) -> (output: string) [N: int >= 0; separator: string = '']",
        join_shape,
        join,
    );
    ops.pure(
        "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string) \
         [keep_dims: bool = false; separator: string = '']",
        reduced_shape,
        reduce,
    );
    ops.pure(
        "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) \
         -> (output: string) [separator: string = ''; Tindices: {int32, int64}; \
         Tnumsegments: {int32, int64} = int32]",
        |op| op.dims(1).map_or(Ok(()), |ids| set_rows(op, 0, &[held_size(op, 2)], 0, ids.len())),
        join_segments,
    );
    ops.pure(
        "StringNGrams(data: string, data_splits: Tsplits) -> (ngrams: string, ngrams_splits: Tsplits) \
         [separator: string; ngram_widths: list(int) >= 0; left_pad: string; right_pad: string; \
         pad_width: int; preserve_short_sequences: bool; Tsplits: {int32, int64} = int64]",
        |op| {
            op.outputs[1].shape = op.inputs[1].shape.clone();
            op.set_shape(0, [ANY])
        },
        ngrams,
    );
}

/// `parts` with `separator` between them, in one allocation.
pub fn joined<'a>(
    context: &dyn Context,
    parts: impl Iterator<Item = &'a [u8]> + Clone,
    separator: &[u8],
) -> Result<Bytes> {
    let len =
        parts.clone().fold(0, |len: usize, part| len.saturating_add(part.len() + separator.len()));
    let mut text = context.vec_for(len)?;
    for part in parts {
        text.extend_from_slice(part);
        text.extend_from_slice(separator);
    }
    text.truncate(len.saturating_sub(separator.len()));
    Ok(text.into())
}

/// Scalars are joined to every element of the others.
fn join_shape(op: &mut Infer) -> Result<()> {
    let ranks = || op.inputs.iter().map(|input| input.shape.rank());
    match ranks().position(|rank| rank > Some(0)) {
        Some(input) => op.same_shape_as(input),
        None if ranks().all(|rank| rank.is_some()) => op.scalars(),
        None => Ok(()),
    }
}

fn join(node: &Node) -> Result<Kernel> {
    let separator: Bytes = node.attr("separator")?;
    kernel(move |call| {
        let inputs = call.take_rest();
        let mut shapes = inputs.iter().map(Tensor::shape).filter(|shape| !shape.is_empty());
        let shape = shapes.next().unwrap_or_default();
        shapes.try_for_each(|other| {
            ensure!(other == shape, "cannot join tensors of the shapes {shape:?} and {other:?}");
            Ok(())
        })?;
        let inputs = inputs.iter().map(Tensor::as_slice::<Bytes>).collect::<Result<Vec<_>>>()?;
        tabulate(&**call, shape, |index| {
            joined(
                &**call,
                inputs.iter().map(|input| &*input[index.min(input.len() - 1)]),
                &separator,
            )
        })
    })
}

fn axes(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for &axis in given {
        let axis = tenon_geometry::axis(axis, rank)?;
        ensure!(!axes.contains(&axis), "axis {axis} is given twice");
        axes.push(axis);
    }
    Ok(axes)
}

fn without<D: Copy>(dims: &[D], axes: &[usize], in_their_place: Option<D>) -> Vec<D> {
    let kept = |(axis, &dim)| if axes.contains(&axis) { in_their_place } else { Some(dim) };
    dims.iter().enumerate().filter_map(kept).collect()
}

fn reduced_shape(op: &mut Infer) -> Result<()> {
    let (Some(dims), Some(given)) = (op.dims(0), op.integers(1)) else { return Ok(()) };
    let one = op.attr::<bool>("keep_dims")?.then_some(Dim::from(1_i64));
    op.set_shape(0, without(dims, &axes(&given, dims.len())?, one))
}

fn reduce(node: &Node) -> Result<Kernel> {
    let separator: Bytes = node.attr("separator")?;
    let one = node.attr::<bool>("keep_dims")?.then_some(1);
    kernel(move |call| {
        let [input, given] = call.take_inputs()?;
        let (dims, texts) = (input.shape(), input.as_slice::<Bytes>()?);
        let axes = axes(&integers(&given)?, dims.len())?;
        let shape = without(dims, &axes, one);
        if input.is_empty() {
            return Ok(vec![call.zeros(DType::STRING, &shape)?]);
        }
        let starts = offsets(dims, (0..dims.len()).filter(|axis| !axes.contains(axis)));
        // The axis that is given first is joined first.
        let steps = offsets(dims, axes.iter().rev().copied());
        tabulate(&**call, &shape, |index| {
            joined(&**call, steps.iter().map(|step| &*texts[starts[index] + step]), &separator)
        })
    })
}

/// The offsets that a walk along `axes` visits, the last of them fastest.
fn offsets(dims: &[usize], axes: impl Iterator<Item = usize>) -> Vec<usize> {
    axes.fold(vec![0], |offsets, axis| {
        let stride: usize = dims[axis + 1..].iter().product();
        offsets
            .into_iter()
            .flat_map(|start| (0..dims[axis]).map(move |i| start + i * stride))
            .collect()
    })
}

fn join_segments(node: &Node) -> Result<Kernel> {
    let separator: Bytes = node.attr("separator")?;
    kernel(move |call| {
        let [input, ids, segments] = call.take_inputs()?;
        let segments = count(&segments, "num_segments")?;
        let fits = ids.rank() > 0 && input.shape().starts_with(ids.shape());
        ensure!(fits, "segment_ids is {:?}, which does not start {:?}", ids.shape(), input.shape());
        let inner = &input.shape()[ids.rank()..];
        let (width, texts) = (Shape::count(inner)?, input.as_slice::<Bytes>()?);
        let mut members = filled(&**call, Vec::new(), segments)?;
        for (row, &id) in integers(&ids)?.iter().enumerate() {
            members[index(id, segments, "segment_ids")?].push(row);
        }
        tabulate(&**call, &[&[segments], inner].concat(), |index| {
            let parts =
                members[index / width].iter().map(|row| &*texts[row * width + index % width]);
            // As in TensorFlow, no separator follows nothing.
            joined(&**call, parts.skip_while(|part| part.is_empty()), &separator)
        })
    })
}

fn ngrams(node: &Node) -> Result<Kernel> {
    /// Keeps padding, which no input's size accounts for, in bounds.
    const MAX_WIDTH: usize = 1 << 12;
    let [separator, left, right] =
        ["separator", "left_pad", "right_pad"].map(|a| node.attr::<Bytes>(a));
    let (separator, left, right) = (separator?, left?, right?);
    let widths: Vec<usize> = node.attr("ngram_widths")?;
    // A negative width is as much padding as each n-gram can take.
    let pad = usize::try_from(node.attr::<i64>("pad_width")?).ok();
    let keep_short: bool = node.attr("preserve_short_sequences")?;
    let sane = widths.iter().all(|width| (1..=MAX_WIDTH).contains(width)) && pad <= Some(MAX_WIDTH);
    ensure!(sane, "ngram_widths must be from 1 to {MAX_WIDTH}, and pad_width at most that");
    kernel(move |call| {
        let [data, row_splits] = call.take_inputs()?;
        let tokens = vector::<Bytes>(&data, "data")?;
        let is_void = tokens.is_empty() && row_splits.shape() == [0];
        let splits = if is_void { Vec::new() } else { splits(&row_splits, tokens.len())? };
        if tokens.is_empty() {
            return Ok(vec![data, Tensor::zeros(row_splits.dtype(), row_splits.shape())?]);
        }
        // Each width with its padding; and how many n-grams one of these makes of a row.
        let usual = Vec::from_iter(
            widths.iter().map(|&width| (width, pad.unwrap_or(width).min(width - 1))),
        );
        let count =
            |len: usize, &(width, pad): &(usize, usize)| (len + 2 * pad + 1).saturating_sub(width);
        let usual_count = |len: usize| usual.iter().map(|kind| count(len, kind)).sum::<usize>();
        let is_short = |len: usize| keep_short && len > 0 && usual_count(len) == 0;
        let mut ends = vec![0];
        for len in rows(&splits).map(|row| row.len()) {
            let is_short = is_short(len);
            ensure!(
                !is_short || pad.is_some(),
                "preserve_short_sequences needs a pad_width of 0 or more"
            );
            ends.push(ends[ends.len() - 1] + usual_count(len) + usize::from(is_short));
        }
        let grams = by_rows(&**call, &ends, &[], &|row, grams: &mut [Bytes]| {
            let (tokens, mut grams) = (&tokens[splits[row]..splits[row + 1]], grams.iter_mut());
            let whole =
                pad.filter(|_| is_short(tokens.len())).map(|pad| (tokens.len() + 2 * pad, pad));
            for kind @ &(width, pad) in usual.iter().chain(&whole) {
                let padded = |at: usize| -> &[u8] {
                    at.checked_sub(pad).map_or(&left, |at| tokens.get(at).unwrap_or(&right))
                };
                for (start, gram) in (0..count(tokens.len(), kind)).zip(&mut grams) {
                    *gram = joined(&**call, (start..start + width).map(padded), &separator)?;
                }
            }
            Ok(())
        })?;
        Ok(vec![grams, index_vector(row_splits.dtype(), &ends)?])
    })
}
