//! The ops that multiply matrices: products, dense layers and attention.

use tenon_abi::{Context, DType, Prepare, Registrar, Result, Tensor, bail, ensure};
use tenon_geometry::broadcast;

use super::epilogue::Epilogue;
use super::product::multiply;
use super::rows::Softmax;
use super::{Compute, add, dims, on_floats, product_of, single, untyped};
use crate::launch::Operand;

pub fn register(registrar: &mut Registrar) {
    add(registrar, on_floats("MatMul"), |node| {
        let flips = [node.attr("transpose_a")?, node.attr("transpose_b")?];
        single(move |context, inputs| {
            dims::<2>("a", &inputs[0]).and(dims::<2>("b", &inputs[1]))?;
            batch_matmul(context, inputs, flips)
        })
    });
    let mut mixed = untyped("BatchMatMulV3");
    for attr in ["Ta", "Tb", "Tout"] {
        mixed = mixed.types(attr, &[DType::F32]);
    }
    for def in [on_floats("BatchMatMul"), on_floats("BatchMatMulV2"), mixed] {
        add(registrar, def, |node| {
            let flips = [node.attr("adj_x")?, node.attr("adj_y")?];
            let broadcasts = node.node.op() != "BatchMatMul";
            single(move |context, inputs| {
                let [x, y] = [0, 1].map(|input| batch_of(&inputs[input]));
                ensure!(broadcasts || x == y, "the batches {x:?} and {y:?} differ");
                batch_matmul(context, inputs, flips)
            })
        });
    }
    add(registrar, untyped("_TenonDense"), dense);
    add(registrar, untyped("_TenonAttention"), attention);
}

fn batch_of(matrices: &Tensor) -> &[usize] {
    &matrices.shape()[..matrices.rank().saturating_sub(2)]
}

fn batch_matmul(context: &dyn Context, inputs: &[Tensor], flips: [bool; 2]) -> Result<Tensor> {
    let shapes = [inputs[0].shape(), inputs[1].shape()];
    let refusal = || format!("cannot multiply {:?} by {:?}", shapes[0], shapes[1]);
    ensure!(shapes.iter().all(|shape| shape.len() >= 2), "{}", refusal());
    let [a, b] = [0, 1].map(|input| Operand::of(&inputs[input]).transpose_if(flips[input]));
    let [[rows, depth], [b_depth, columns]] = [&a, &b].map(Operand::matrix);
    ensure!(depth == b_depth, "{}", refusal());
    let mut shape = broadcast(batch_of(&inputs[0]), batch_of(&inputs[1]))?;
    shape.extend([rows, columns]);
    let y = context.allocate(DType::F32, &shape)?;
    multiply(context, [a, b, Operand::of(&y)], &Epilogue::default())?;
    Ok(y)
}

fn dense(node: &Prepare) -> Result<Compute> {
    let (is_transposed, epilogue) = (node.attr("transpose_b")?, Epilogue::of(node)?);
    single(move |context, inputs| {
        dims::<2>("the weights", &inputs[1])?;
        let (x, weights) = (&inputs[0], Operand::of(&inputs[1]).transpose_if(is_transposed));
        let ([depth, columns], shape) = (weights.matrix(), x.shape());
        ensure!(shape.last() == Some(&depth), "cannot multiply {shape:?} by [{depth}, {columns}]");
        let leading = &shape[..x.rank() - 1];
        let rows = product_of(leading);
        epilogue.around(context, &[leading, &[columns]].concat(), &inputs[2..], |y, epilogue| {
            let (x, y) = (Operand::shaped(x, &[rows, depth]), Operand::shaped(y, &[rows, columns]));
            multiply(context, [x, weights, y], epilogue)
        })
    })
}

/// Two products around a softmax. The heads are reached through strides, never transposed.
fn attention(node: &Prepare) -> Result<Compute> {
    const BY_HEAD: [usize; 4] = [0, 2, 1, 3];
    let (masks, scale): (usize, f32) = (node.attr("num_masks")?, node.attr("scale")?);
    if masks.max(node.attr("num_gates")?) > 1 {
        bail!(Unimplemented, "the GPU takes at most one mask and one gate");
    }
    single(move |context, inputs| {
        let [batch, queries, heads, depth] = dims("the query", &inputs[0])?;
        let [key_batch, keys, key_heads, key_depth] = dims("the key", &inputs[1])?;
        let [value_batch, values, value_heads, width] = dims("the value", &inputs[2])?;
        ensure!(depth == key_depth, "queries of {depth} do not suit keys of {key_depth}");
        let [query, key, value] =
            [0, 1, 2].map(|input| Operand::of(&inputs[input]).permute(&BY_HEAD));

        let mut shape = broadcast(&[batch, heads], &[key_batch, key_heads])?;
        shape.extend([queries, keys]);
        let scores = context.allocate(DType::F32, &shape)?;
        let plain = Epilogue::default();
        multiply(context, [query, key.transpose_if(true), Operand::of(&scores)], &plain)?;

        let (mask, gate) = inputs[3..].split_at(masks);
        let softmax = Softmax { scale, mask: mask.first(), gate: gate.first(), is_log: false };
        let weights = softmax.run(context, &scores)?;
        let [batch, heads, queries, keys] = dims("the masked scores", &weights)?;
        ensure!(keys == values, "there are {keys} keys for {values} values");

        let all = broadcast(&[batch, heads], &[value_batch, value_heads])?;
        let y = context.allocate(DType::F32, &[all[0], queries, all[1], width])?;
        multiply(
            context,
            [Operand::of(&weights), value, Operand::of(&y).permute(&BY_HEAD)],
            &plain,
        )?;
        Ok(y)
    })
}
