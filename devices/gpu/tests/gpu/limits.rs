//! Work that is too large for one binding or for one row of workgroups.

use std::sync::LazyLock;

use tenon_abi::{Code, Node, Result, Tensor};
use tenon_runtime::{Options, Runtime, Session};

use crate::{Graph, RUNTIME, assert_agrees_with_cpu, noise, on_gpu, op, runtime_with, windowed};

/// wgpu itself refuses any binding that is larger.
static CRAMPED: LazyLock<Runtime> =
    LazyLock::new(|| runtime_with(&[("gpu.binding_kilobytes", "8")]));

#[track_caller]
fn agrees(node: Node, inputs: &[Tensor]) {
    assert!(inputs.iter().any(|x| x.size() > 8 << 10), "no input needs to be cut");
    assert_agrees_with_cpu(&CRAMPED, node, inputs);
}

#[test]
fn elementwise_ops_and_copies_are_cut_into_pieces() -> Result<()> {
    let x = noise(&[7, 33, 45]);
    agrees(op("Mul"), &[x.clone(), noise(&[33, 1])]);
    agrees(op("Less"), &[x.clone(), noise(&[45])]);
    agrees(op("Transpose"), &[x.clone(), Tensor::vector(&[2, 0, 1])]);
    agrees(op("ReverseV2"), &[x.clone(), Tensor::vector(&[0, 2])]);
    agrees(op("ConcatV2"), &[x, noise(&[7, 2, 45]), Tensor::scalar(1)]);
    let bounds = [5.0_f32, 9000.0, 1.5].map(Tensor::scalar);
    assert_agrees_with_cpu(&CRAMPED, op("Range"), &bounds);
    let wide: Vec<i64> = (0..3000).map(|number| number << 31).collect();
    agrees(op("Transpose"), &[Tensor::from_slice(&[50, 60], &wide)?, Tensor::vector(&[1, 0])]);
    Ok(())
}

#[test]
fn products_are_cut_along_rows_columns_and_depth() {
    let dense = op("_TenonDense").with_attr("activation", "Gelu").with_attr("num_residuals", 1_i64);
    let inputs =
        |weights: &[usize]| [noise(&[50, 70]), noise(weights), noise(&[90]), noise(&[50, 90])];
    agrees(dense.clone(), &inputs(&[70, 90]));
    agrees(dense.with_attr("transpose_b", true), &inputs(&[90, 70]));
    agrees(op("_TenonAttention"), &[[2, 50, 3, 8]; 3].map(|shape| noise(&shape)));
}

#[test]
fn batches_of_images_and_rows_are_cut_into_pieces() {
    let images = noise(&[9, 10, 11, 4]);
    agrees(windowed("Conv2D", 1, "SAME"), &[images.clone(), noise(&[3, 3, 4, 8])]);
    agrees(windowed("DepthwiseConv2dNative", 2, "SAME"), &[images.clone(), noise(&[3, 3, 4, 2])]);
    agrees(windowed("AvgPool", 2, "SAME").with_attr("ksize", vec![1_i64, 3, 3, 1]), &[images]);
    let rows = noise(&[70, 101]);
    agrees(
        op("_TenonLayerNorm").with_attr("epsilon", 1e-3_f32),
        &[rows.clone(), noise(&[101]), noise(&[101])],
    );
    for axes in [&[0][..], &[1], &[0, 1]] {
        agrees(op("Mean"), &[rows.clone(), Tensor::vector(axes)]);
    }
}

#[test]
fn a_table_is_gathered_from_in_parts() {
    let indices: Vec<i64> = (0..1500).map(|index| index * 37 % 1000).collect();
    agrees(op("GatherV2"), &[noise(&[1000, 6]), Tensor::vector(&indices), Tensor::scalar(0)]);
}

#[test]
fn what_cannot_be_cut_is_declined_if_known_and_else_refused() -> Result<()> {
    let (conv, inputs) =
        (windowed("Conv2D", 1, "SAME"), [noise(&[1, 40, 40, 4]), noise(&[3, 3, 4, 4])]);
    let error = on_gpu(&CRAMPED, &conv, &inputs).expect_err("one image is over the limit");
    assert_eq!(error.code(), Code::ResourceExhausted);
    assert!(error.message().contains("the GPU binds at most 8192"), "{error}");

    let mut graph = Graph::default();
    let constants = inputs.map(|input| graph.constant(input));
    let result = graph.add(conv, &constants);
    let mut options = Options::default();
    options.device = "gpu:0".parse()?;
    let session = Session::new(&CRAMPED, Default::default(), &options);
    let steps = session.compile(graph.returning(&[result]))?.explain(&[])?;
    assert_eq!((steps[0].op.as_str(), steps[0].plugin.as_str()), ("Conv2D", "cpu"));
    assert!(steps[0].reason.contains("over the limit of 8192"), "{}", steps[0].reason);
    Ok(())
}

/// Sixteen of these products fill a workgroup, and most adapters take 65,535 of those in a row.
#[test]
fn workgroups_wrap_into_further_rows() -> Result<()> {
    const COUNT: usize = 16 * 66_000;
    let x = noise(&[COUNT, 1, 1]);
    let y = on_gpu(
        &RUNTIME,
        &op("BatchMatMulV2"),
        &[x.clone(), Tensor::from_slice(&[1, 1], &[1_f32])?],
    )?;
    assert!(y.as_slice::<f32>()? == x.as_slice::<f32>()?);
    Ok(())
}
