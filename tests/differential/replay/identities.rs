//! Arithmetic that TensorFlow's CPU cannot vouch for, or that recorded cases are too small to
//! reach, checked against what must hold of it.

use tenon_abi::{DType, Node, Tensor};

use crate::tools::{RUNTIME, all, cast, inner, ints, noise, numbers, run, window};

#[track_caller]
fn assert_close(ours: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(ours.shape(), expected.shape());
    for (at, (a, b)) in numbers(ours).into_iter().zip(numbers(expected)).enumerate() {
        assert!((a - b).norm() <= tolerance * (1.0 + b.norm()), "{a} for {b} at {at} of {ours:?}");
    }
}

fn times(a: &Tensor, b: &Tensor, adjoints: [bool; 2]) -> Tensor {
    run("BatchMatMulV2", &[a, b], &[("adj_x", adjoints[0].into()), ("adj_y", adjoints[1].into())])
}

#[test]
fn channels_first_is_channels_last_transposed() {
    let first = |x: &Tensor| run("Transpose", &[x, &ints(&[0, 3, 1, 2])], &[]);
    for dtype in [DType::F32, DType::F64] {
        let (x, filter) = (noise(&[2, 7, 6, 4], dtype), noise(&[3, 2, 4, 2], dtype));
        for op in ["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"] {
            let is_pool = op.ends_with("Pool");
            let steps =
                [("strides", [2, 1]), (if is_pool { "ksize" } else { "dilations" }, [1, 2])];
            let apply = |x, format| {
                run(op, &[x, &filter][..2 - usize::from(is_pool)], &window(format, &steps))
            };
            assert_close(&apply(&first(&x), "NCHW"), &first(&apply(&x, "NHWC")), 1e-5);
        }
    }
}

#[test]
fn the_gradients_of_a_convolution_are_its_adjoints() {
    let layers =
        [("Conv2D", 6, 4), ("Conv2D", 2, 6), ("Conv2D", 1, 12), ("DepthwiseConv2dNative", 6, 2)];
    for (op, reach, filters) in layers {
        for (format, shape) in [("NHWC", [2, 9, 8, 6]), ("NCHW", [2, 6, 9, 8])] {
            for (dtype, strides) in
                [(DType::F32, [1, 1]), (DType::F32, [2, 3]), (DType::F64, [1, 2])]
            {
                let attrs = window(format, &[("strides", strides), ("dilations", [2, 1])]);
                let (x, filter) = (noise(&shape, dtype), noise(&[3, 2, reach, filters], dtype));
                let y = run(op, &[&x, &filter], &attrs);
                let dy = noise(y.shape(), dtype);
                let dx = run(&format!("{op}BackpropInput"), &[&ints(&shape), &filter, &dy], &attrs);
                let dw =
                    run(&format!("{op}BackpropFilter"), &[&x, &ints(filter.shape()), &dy], &attrs);
                assert_close(&inner(&dx, &x), &inner(&dy, &y), 1e-4);
                assert_close(&inner(&dw, &filter), &inner(&dy, &y), 1e-4);
            }
        }
    }
}

#[test]
fn convolutions_of_volumes_and_of_many_channels_agree_with_the_general_kernels() {
    let layers = [
        ("Conv3D", vec![2, 6, 5, 7, 3], vec![3, 2, 3, 3, 5], vec![1_i64; 5]),
        ("Conv3D", vec![2, 7, 5, 7, 6], vec![4, 1, 2, 6, 19], vec![1, 2, 1, 3, 1]),
        ("Conv2D", vec![3, 19, 21, 9], vec![3, 3, 9, 101], vec![1, 1, 2, 1]),
        ("Conv2D", vec![1, 5, 4, 2], vec![2, 7, 2, 130], vec![1; 4]),
        ("DepthwiseConv2dNative", vec![3, 40, 41, 43], vec![3, 3, 43, 1], vec![1, 1, 1, 1]),
    ];
    for (op, shape, taps, strides) in layers {
        let attrs = [("strides", strides.into()), ("padding", "SAME".into())];
        let version = if op == "Conv3D" { "V2" } else { "" };
        let [single, double] = [DType::F32, DType::F64].map(|dtype| {
            let (x, filter) = (noise(&shape, dtype), noise(&taps, dtype));
            let y = run(op, &[&x, &filter], &attrs);
            let dy = noise(y.shape(), dtype);
            let dx =
                run(&format!("{op}BackpropInput{version}"), &[&ints(&shape), &filter, &dy], &attrs);
            let dw = run(&format!("{op}BackpropFilter{version}"), &[&x, &ints(&taps), &dy], &attrs);
            assert_close(&inner(&dw, &filter), &inner(&dy, &y), 1e-3);
            [y, dx, dw]
        });
        single.iter().zip(&double).for_each(|(ours, expected)| assert_close(ours, expected, 2e-4));
    }
}

/// These are TensorFlow's values with oneDNN on, as it is by default, and under XLA.
#[test]
fn windows_that_leave_gaps_in_a_volume_start_at_its_edge() {
    let x = Tensor::from_slice(&[1, 1, 1, 8, 1], &[1_f32, 2., 3., 4., 5., 6., 7., 8.]).unwrap();
    let expected = Tensor::from_slice(&[1, 1, 1, 2, 1], &[1_f32, 5.]).unwrap();
    let strides = ("strides", vec![1_i64, 1, 1, 4, 1].into());
    let attrs = [strides, ("padding", "SAME".into()), ("ksize", vec![1_i64; 5].into())];
    assert_eq!(run("AvgPool3D", &[&x], &attrs), expected);
    assert_eq!(run("MaxPool3D", &[&x], &attrs), expected);
    assert_eq!(run("Conv3D", &[&x, &x.view(0, &[1; 5]).unwrap()], &attrs[..2]), expected);
}

/// These are TensorFlow's values with oneDNN on; without it they depend on the NaN's place.
#[test]
fn max_pooling_passes_over_nan() {
    let x = Tensor::from_slice(&[1, 3, 3, 1], &[1., 2., 3., 4., 5., 6., 7., f64::NAN, 9.]).unwrap();
    let mut attrs = window("NHWC", &[("ksize", [2, 2]), ("strides", [1, 1])]);
    attrs.push(("padding", "VALID".into()));
    let expected = Tensor::from_slice(&[1, 2, 2, 1], &[5, 6, 7, 9]).unwrap();
    for dtype in [DType::F32, DType::F64] {
        assert_eq!(run("MaxPool", &[&cast(&x, dtype)], &attrs), cast(&expected, dtype));
    }
}

#[test]
fn a_cast_to_the_same_type_changes_nothing() {
    for dtype in [DType::C64, DType::C128, DType::F16, DType::F64, DType::I8, DType::BOOL] {
        let x = run("Complex", &[&Tensor::scalar(4_f32), &Tensor::scalar(7_f32)], &[]);
        let x = if dtype == DType::C64 { x } else { cast(&x, dtype) };
        assert_eq!(cast(&x, dtype), x);
    }
}

#[test]
fn eigenvectors_are_orthonormal_and_only_stretched() {
    for (dtype, n, rank) in [(DType::F64, 37, 37), (DType::F64, 9, 2), (DType::C128, 12, 12)] {
        let (a, b) = (noise(&[n, rank], dtype), noise(&[1, n, rank], dtype));
        let squares = [&a, &b.reshaped(&[n, rank]).unwrap()].map(|x| times(x, x, [false, true]));
        let x = run("Sub", &[&squares[0], &squares[1]], &[]);
        let [e, v] = &all("SelfAdjointEigV2", &[&x], &[])[..] else { panic!("it has two outputs") };
        assert_close(&times(&x, v, [false; 2]), &run("Mul", &[v, e], &[]), 1e-10);
        let identity = run("Diag", &[&Tensor::vector(&vec![1.0; n])], &[]);
        assert_close(&times(v, v, [true, false]), &identity, 1e-10);
    }
}

#[test]
fn long_counts_reach_every_value() {
    let (len, bins) = (200_003, 7);
    let ids = ints(&Vec::from_iter((0..len).map(|at| at % 9)));
    let counts = Vec::from_iter((0..bins).map(|bin| ((len + 8 - bin) / 9) as i32));
    let size = Tensor::scalar(bins as i32);
    assert_eq!(run("Bincount", &[&ids, &size, &ints(&[])], &[]), Tensor::vector(&counts));
    let sums = Vec::from_iter((0..).zip(&counts).map(|(bin, count)| bin * count));
    assert_eq!(run("DenseBincount", &[&ids, &size, &ids], &[]), Tensor::vector(&sums));
    let histogram = run("HistogramFixedWidth", &[&ids, &ints(&[0, 9]), &Tensor::scalar(9)], &[]);
    assert_eq!(histogram.as_slice::<i32>().unwrap()[..bins], counts);
}

#[test]
fn queues_refuse_to_wait() {
    let types = ("component_types", vec![DType::I32].into());
    let queue = run("FIFOQueueV2", &[], &[types.clone(), ("capacity", 1_i64.into())]);
    let refusal = |node, inputs: &[Tensor]| RUNTIME.execute(&node, inputs).unwrap_err().to_string();
    let dequeue = Node::new("QueueDequeueV2", &[]).with_attr(types.0, types.1);
    assert!(refusal(dequeue, std::slice::from_ref(&queue)).contains("enqueue first"));
    all("QueueEnqueueV2", &[&queue, &ints(&[1])], &[]);
    let enqueue = Node::new("QueueEnqueueV2", &[]);
    assert!(refusal(enqueue, &[queue, ints(&[2])]).contains("dequeue first"));
}

#[test]
fn retired_ops_agree_with_their_successors() {
    let x = noise(&[4, 5], DType::F32);
    let shape = [("shape", tenon_abi::PartialShape::from(x.shape()).into())];
    assert_eq!(run("AccumulateNV2", &[&x, &x], &shape), run("AddN", &[&x, &x], &[]));
    assert_eq!(
        all("TopK", &[&x], &[("k", 2_i64.into())]),
        all("TopKV2", &[&x, &Tensor::scalar(2)], &[])
    );
    for kind in ["Sum", "Prod", "Min", "Max"] {
        let inputs = [&x, &ints(&[0, 0, 2, 2]), &Tensor::scalar(4)];
        assert_eq!(
            run(&format!("Segment{kind}V2"), &inputs, &[]),
            run(&format!("UnsortedSegment{kind}"), &inputs, &[])
        );
    }
    let [x, filter] = [[1, 3, 4, 3, 2], [2, 2, 2, 2, 2]].map(|shape| noise(&shape, DType::F32));
    let attrs = [("strides", vec![1_i64; 5].into()), ("padding", "SAME".into())];
    let old = |op| run(op, &[&x, &filter, &x], &attrs);
    assert_eq!(
        old("Conv3DBackpropInput"),
        run("Conv3DBackpropInputV2", &[&ints(x.shape()), &filter, &x], &attrs)
    );
    assert_eq!(
        old("Conv3DBackpropFilter"),
        run("Conv3DBackpropFilterV2", &[&x, &ints(filter.shape()), &x], &attrs)
    );
}

#[test]
fn factors_multiply_back() {
    let identity =
        |n: usize, dtype| cast(&run("Diag", &[&Tensor::vector(&vec![1.0; n])], &[]), dtype);
    for (dtype, [rows, columns]) in
        [(DType::F64, [37, 35]), (DType::C128, [5, 18]), (DType::C128, [20, 3])]
    {
        let plain = noise(&[rows, columns], dtype);
        let of_rank_two =
            times(&noise(&[rows, 2], dtype), &noise(&[2, columns], dtype), [false; 2]);
        for x in [plain, of_rank_two] {
            let [s, u, v] = &all("Svd", &[&x], &[])[..] else { panic!("Svd has three outputs") };
            assert_close(&times(&run("Mul", &[u, s], &[]), v, [false, true]), &x, 1e-10);
            assert!(numbers(s).is_sorted_by(|a, b| a.re >= b.re && b.re >= 0.0));
            let [q, r] = &all("Qr", &[&x], &[])[..] else { panic!("Qr has two outputs") };
            assert_close(&times(q, r, [false; 2]), &x, 1e-10);
            for unitary in [u, v, q] {
                assert_close(
                    &times(unitary, unitary, [true, false]),
                    &identity(rows.min(columns), dtype),
                    1e-10,
                );
            }
        }
    }
    let x = noise(&[70, 70], DType::F64);
    assert_close(
        &times(&run("MatrixInverse", &[&x], &[]), &x, [false; 2]),
        &identity(70, DType::F64),
        1e-8,
    );
    for dtype in [DType::F64, DType::C128] {
        let (x, b) = (noise(&[150, 160], dtype), noise(&[150, 67], dtype));
        let positive = run("AddV2", &[&times(&x, &x, [false, true]), &identity(150, dtype)], &[]);
        let lower = run("Cholesky", &[&positive], &[]);
        assert_close(&times(&lower, &lower, [false, true]), &positive, 1e-10);
        for is_adjoint in [false, true] {
            let solved =
                run("MatrixTriangularSolve", &[&lower, &b], &[("adjoint", is_adjoint.into())]);
            assert_close(&times(&lower, &solved, [is_adjoint, false]), &b, 1e-10);
        }
    }
    let indefinite = run("Cholesky", &[&run("Neg", &[&identity(2, DType::F64)], &[])], &[]);
    assert!(numbers(&indefinite)[0].is_nan());
}

#[test]
fn long_reductions_and_broadcasts_reach_every_element() {
    let shape = [3, 9001, 5];
    let values: Vec<i64> =
        (0..shape.iter().product::<usize>() as i64).map(|at| at % 251 - 100).collect();
    let x = Tensor::from_slice(&shape, &values).unwrap();
    for axes in [&[0][..], &[1], &[2], &[0, 2], &[0, 1, 2]] {
        let sizes = [0, 1, 2].map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] });
        let home = |at: usize| {
            (at / 45005 % sizes[0] * sizes[1] + at / 5 % 9001 % sizes[1]) * sizes[2]
                + at % 5 % sizes[2]
        };
        let mut sums = vec![0; sizes.iter().product()];
        values.iter().enumerate().for_each(|(at, value)| sums[home(at)] += value);
        let total = run("Sum", &[&x, &ints(axes)], &[("keep_dims", true.into())]);
        assert_eq!(total, Tensor::from_slice(&sizes, &sums).unwrap(), "over {axes:?}");

        let rest = values.iter().enumerate().map(|(at, value)| (value - sums[home(at)]) as i16);
        let difference = run("Sub", &[&cast(&x, DType::I16), &cast(&total, DType::I16)], &[]);
        assert_eq!(difference, Tensor::from_slice(&shape, &rest.collect::<Vec<_>>()).unwrap());
    }
}

#[test]
fn functions_keep_their_digits_at_every_scale() {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 14] = [
        ("Exp", f64::exp),
        ("Expm1", f64::exp_m1),
        ("Log", f64::ln),
        ("Log1p", f64::ln_1p),
        ("Sin", f64::sin),
        ("Cos", f64::cos),
        ("Tan", f64::tan),
        ("Sinh", f64::sinh),
        ("Cosh", f64::cosh),
        ("Tanh", f64::tanh),
        ("Asin", f64::asin),
        ("Acos", f64::acos),
        ("Atan", f64::atan),
        ("Asinh", f64::asinh),
    ];
    let sizes = (-120..120).map(|step| f64::from(1.21_f32.powi(step)));
    let arguments: Vec<f64> =
        sizes.flat_map(|size| [size, -size]).chain([0.0, f64::INFINITY, f64::NAN]).collect();
    for (dtype, tolerance, floor) in [(DType::F32, 1e-6, 1e-37), (DType::F64, 4e-15, 1e-307)] {
        for (op, exact) in functions {
            let ours =
                cast(&run(op, &[&cast(&Tensor::vector(&arguments), dtype)], &[]), DType::F64);
            let expected = Tensor::vector(&arguments.iter().map(|&x| exact(x)).collect::<Vec<_>>());
            let expected = cast(&cast(&expected, dtype), DType::F64);
            for ((x, &a), &b) in arguments
                .iter()
                .zip(ours.as_slice::<f64>().unwrap())
                .zip(expected.as_slice::<f64>().unwrap())
            {
                let is_close = (a - b).abs() <= tolerance * b.abs() + floor && b.is_finite();
                assert!(
                    is_close || a == b || (a.is_nan() && b.is_nan()),
                    "{op}({x}) in {dtype} is {a}, not {b}"
                );
            }
        }
    }
}
