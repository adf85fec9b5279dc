//! Moving blocks of an image's pixels into its channels or its batch, and back.

use tenon_abi::{Result, ensure};

use super::layout::margins;
use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{Rule, Rules};

pub fn register(rules: &mut Rules) {
    rules.add(
        "SpaceToDepth DepthToSpace",
        Rule::from(One(depth)).unless(|node, _| {
            let is_vectored =
                node.attr::<String>("data_format").is_ok_and(|format| format == "NCHW_VECT_C");
            is_vectored.then_some("NCHW_VECT_C has no translation to XLA")
        }),
    );
    rules.add("SpaceToBatchND", One(space_to_batch).knowing(&[1, 2]));
    rules.add("BatchToSpaceND", One(batch_to_space).knowing(&[1, 2]));
}

fn depth<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let size: usize = op.attr("block_size")?;
    let axis = if op.attr::<String>("data_format")? == "NCHW" { 1 } else { 3 };
    let (mut input, mut output) = (op.dims::<4>(0)?.to_vec(), op.shape()?.to_vec());
    input[axis..].rotate_left(1);
    output[axis..].rotate_left(1);
    let blocks = match op.is("SpaceToDepth") {
        true => [input[0], output[1], size, output[2], size, input[3]],
        false => [input[0], input[1], input[2], size, size, output[3]],
    };
    let moved = op[0].move_axis(axis, 3).reshape(&blocks).transpose(&[0, 1, 3, 2, 4, 5]);
    Ok(moved.reshape(&output).move_axis(3, axis))
}

/// The blocks' sizes, and the margins of each axis as [`Value::pad`] takes them.
fn blocks(op: &Op, sign: i64) -> Result<(Vec<usize>, Vec<[i64; 3]>)> {
    let sizes = op.dims::<1>(1).and(op.sizes(1))?;
    ensure!(sizes.len() < op[0].rank() && !sizes.contains(&0), "blocks cannot be {sizes:?}");
    let mut amounts = vec![[0; 3]; op[0].rank()];
    for (amounts, [before, after]) in amounts[1..].iter_mut().zip(margins(op, 2, sizes.len())?) {
        *amounts = [sign * before as i64, sign * after as i64, 0];
    }
    Ok((sizes, amounts))
}

fn space_to_batch<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let ((sizes, amounts), shape) = (blocks(op, 1)?, op.shape()?);
    let (count, padded) = (sizes.len(), op[0].pad(op[0].like(0.0), &amounts));
    let pairs = sizes.iter().zip(&shape[1..]).flat_map(|(&size, &blocks)| [blocks, size]);
    let rest = shape[count + 1..].iter().product();
    let split: Vec<usize> = [op[0].shape()[0]].into_iter().chain(pairs).chain([rest]).collect();
    let (within, among) =
        ((0..count).map(|axis| 2 * axis + 2), (0..=count).map(|axis| 2 * axis + 1));
    let order: Vec<usize> = within.chain([0]).chain(among).collect();
    Ok(padded.reshape(&split).transpose(&order).reshape(&shape))
}

fn batch_to_space<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let ((sizes, amounts), input) = (blocks(op, -1)?, op[0].shape());
    let (count, batch) = (sizes.len(), op.shape()?[0]);
    let rest = input[count + 1..].iter().product();
    let split = [&sizes[..], &[batch], &input[1..=count], &[rest]].concat();
    let pairs = (0..count).flat_map(|axis| [count + 1 + axis, axis]);
    let order: Vec<usize> = [count].into_iter().chain(pairs).chain([2 * count + 1]).collect();
    let mut whole = input.clone();
    whole[0] = batch;
    whole[1..].iter_mut().zip(sizes).for_each(|(blocks, size)| *blocks *= size);
    Ok(op[0].reshape(&split).transpose(&order).reshape(&whole).pad(op[0].like(0.0), &amounts))
}
