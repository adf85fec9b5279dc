//! Kernels against the CPU's, on shapes that take each of their paths.

use tenon_abi::{Node, Result, Tensor};

use crate::{RUNTIME, assert_agrees_with_cpu, noise, on_gpu, op, windowed};

#[track_caller]
fn agrees(node: Node, shapes: &[&[usize]]) {
    assert_agrees_with_cpu(
        &RUNTIME,
        node,
        &Vec::from_iter(shapes.iter().map(|shape| noise(shape))),
    );
}

#[test]
fn products_are_right_in_every_tile() {
    let [thin, medium, narrow, large] =
        [[3, 300, 70], [130, 37, 131], [600, 20, 24], [1530, 5, 1400]];
    for [rows, depth, columns] in [thin, medium, narrow, large] {
        agrees(op("MatMul"), &[&[rows, depth], &[depth, columns]]);
    }
    let flipped = op("MatMul").with_attr("transpose_a", true).with_attr("transpose_b", true);
    agrees(flipped.clone(), &[&[37, 130], &[131, 37]]);
    agrees(flipped, &[&[300, 3], &[70, 300]]);
    agrees(op("BatchMatMulV2"), &[&[2, 1, 70, 9], &[3, 9, 66]]);
}

#[test]
fn long_axes_are_summed_to_their_ends() {
    agrees(op("MatMul"), &[&[9, 100_001], &[100_001, 2]]);
    agrees(op("Softmax"), &[&[2, 70_001]]);
    let long = noise(&[2, 70_001, 3]);
    for (name, axes) in [("Mean", &[1][..]), ("Max", &[0, 1, 2]), ("Sum", &[0, 2])] {
        assert_agrees_with_cpu(&RUNTIME, op(name), &[long.clone(), Tensor::vector(axes)]);
    }
    assert_agrees_with_cpu(&RUNTIME, op("ArgMax"), &[long, Tensor::scalar(1)]);
}

#[test]
fn convolutions_are_right_across_tiles_images_and_groups() {
    let fused = windowed("_TenonConv2D", 2, "SAME").with_attr("activation", "Silu");
    let fused = fused.with_attr("scales", Vec::from_iter((0..72).map(|scale| scale as f32 / 50.0)));
    let shapes: [&[usize]; 4] = [&[3, 15, 13, 8], &[3, 3, 8, 72], &[72], &[3, 8, 7, 72]];
    agrees(fused.with_attr("num_residuals", 1_i64), &shapes);
    // Each image gives a single pixel.
    agrees(windowed("Conv2D", 2, "VALID"), &[&[3, 3, 4, 2], &[3, 3, 2, 16]]);
    agrees(windowed("Conv2D", 1, "VALID"), &[&[2, 20, 21, 3], &[5, 3, 3, 7]]);
    agrees(windowed("Conv2D", 1, "SAME"), &[&[2, 6, 7, 12], &[1, 1, 4, 15]]);
}

#[test]
fn a_residual_or_a_mask_may_enlarge_the_result() {
    let dense = op("_TenonDense").with_attr("activation", "Tanh").with_attr("num_residuals", 1_i64);
    agrees(dense, &[&[1, 5, 6], &[6, 7], &[7], &[3, 5, 7]]);
    let attention =
        op("_TenonAttention").with_attr("num_masks", 1_i64).with_attr("num_gates", 1_i64);
    let heads = [1, 70, 2, 8];
    agrees(attention, &[&heads, &heads, &heads, &[3, 1, 1, 70], &[70, 70]]);
}

#[test]
fn a_program_is_not_simplified_as_if_floats_were_exact() -> Result<()> {
    let program = |ops: Vec<&str>, operands: Vec<i64>| {
        op("_TenonElementwise").with_attr("ops", ops).with_attr("operands", operands)
    };
    let rounding = program(vec!["AddV2", "Sub"], vec![0, 1, 2, 1]);
    let inputs = [Tensor::vector(&[1.25_f32, 2.75]), Tensor::scalar(8_388_608_f32)];
    assert_eq!(on_gpu(&RUNTIME, &rounding, &inputs)?, Tensor::vector(&[1.0_f32, 3.0]));

    let difference = program(vec!["Sub"], vec![0, 0]);
    assert!(on_gpu(&RUNTIME, &difference, &[Tensor::scalar(f32::NAN)])?.item::<f32>()?.is_nan());
    Ok(())
}

#[test]
fn a_depthwise_filter_multiplies_its_padding_too() -> Result<()> {
    let filter = Tensor::from_slice(&[1, 3, 1, 1], &[f32::NAN, 1.0, 1.0])?;
    let inputs = [noise(&[1, 1, 1, 1]), filter];
    let y = on_gpu(&RUNTIME, &windowed("DepthwiseConv2dNative", 1, "SAME"), &inputs)?;
    assert!(y.item::<f32>()?.is_nan());
    Ok(())
}

/// Each number must be near its own true value, however small that is beside the others.
#[test]
fn functions_are_accurate_over_their_whole_range() -> Result<()> {
    let magnitudes = (-60..=24).map(|step| 1.21_f32.powi(step));
    let edges = [0.0, 1.0, 0.999, 1.001, 200.0, 1e30, f32::INFINITY, f32::NAN];
    let numbers: Vec<f32> = magnitudes.chain(edges).flat_map(|x| [x, -x]).collect();
    let x = Tensor::from_slice(&[numbers.len(), 1], &numbers)?;
    let exponents = Tensor::vector(&[0.0, 1.0, 2.0, 3.0, -1.0, 0.5, -2.5, f32::NAN]);

    let names = ["Exp", "Log", "Sqrt", "Rsqrt", "Tanh", "Sigmoid", "Erf", "Erfc", "Relu6", "Floor"];
    let cases = names.map(|name| (name, vec![x.clone()]));
    for (name, inputs) in cases.into_iter().chain([("Pow", vec![x.clone(), exponents])]) {
        let got = on_gpu(&RUNTIME, &op(name), &inputs)?;
        let want = RUNTIME.execute(&op(name), &inputs)?.remove(0);
        let pairs = got.as_slice::<f32>()?.iter().zip(want.as_slice::<f32>()?);
        for (index, (&got, &want)) in pairs.enumerate() {
            let is_close = want.is_finite() && (got - want).abs() <= 3e-5 * want.abs() + 1e-36;
            let x = numbers[index / inputs.get(1).map_or(1, Tensor::len)];
            assert!(
                is_close || got == want || got.is_nan() && want.is_nan(),
                "{name} of {x} (result {index}) is {got}, not {want}"
            );
        }
    }
    Ok(())
}
