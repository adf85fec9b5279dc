//! The places where XLA, left to itself, would not give TensorFlow's answer.

use tenon_abi::{Code, DType, Element, Node, Result, Tensor};

use crate::{Graph, REAL, op, session};

/// Runs a node on one argument and some constants, which XLA's simplifier can see.
fn run(device: &str, node: &Node, x: &Tensor, constants: &[Tensor]) -> Result<Tensor> {
    let mut graph = Graph::default();
    let mut inputs = vec![graph.argument(x.dtype())];
    inputs.extend(constants.iter().map(|constant| graph.constant(constant.clone())));
    let result = graph.add(node.clone(), &inputs);
    let callable = session(&REAL, device).compile(graph.returning(&[result]))?;
    Ok(callable.run(std::slice::from_ref(x))?.remove(0))
}

fn of<T: Element, const N: usize>(elements: [T; N]) -> Tensor {
    Tensor::vector(&elements)
}

/// Every element, written so that any NaN equals another.
fn text(x: &Tensor) -> Vec<String> {
    (0..x.len()).map(|at| format!("{:?} of {:?}", x.view(at, &[]).unwrap(), x.shape())).collect()
}

#[test]
#[ignore = "needs a PJRT library"]
fn edge_cases_give_the_answers_of_the_cpu() {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let cast = |dtype: DType| op("Cast").with_attr("DstT", dtype);
    let extremes = of([nan, infinity, -infinity, 3e9, -3e9, 300.7, -1.5, 1e19]);
    let ramp = |shape: &[usize]| {
        let elements = (0..shape.iter().product()).map(|at: usize| at as f32);
        Tensor::from_slice(shape, &Vec::from_iter(elements)).unwrap()
    };
    let window = vec![1, 2, 1, 1];
    let pool = op("MaxPool")
        .with_attr("ksize", window.clone())
        .with_attr("strides", window)
        .with_attr("padding", "VALID");
    let mut cases = vec![
        (op("Maximum"), of([nan, 1.0]), vec![of([1.0, nan])]),
        (op("Relu6"), of([nan, -1.0, 7.0]), vec![]),
        (op("Max"), of([1.0, nan, 2.0]), vec![of([0])]),
        (pool, of([nan, 1.0, nan, -infinity]).reshaped(&[1, 4, 1, 1]).unwrap(), vec![]),
        (op("ArgMax"), of([nan, 1.0, 2.0, 2.0]), vec![Tensor::scalar(0)]),
        (op("FloorDiv"), of([41_f32, 82.0]), vec![Tensor::scalar(41_f32)]),
        (op("FloorDiv"), of([5, -5, i32::MIN]), vec![of([-7, 7, -1])]),
        (op("FloorMod"), of([5_i64, -5, i64::MIN]), vec![of([-7_i64, 7, -1])]),
        (
            op("Softmax"),
            Tensor::vector(&Vec::from_iter((0..37).map(|at| at as f32 * 200.0))),
            vec![],
        ),
        (op("MatMul").with_attr("transpose_b", true), ramp(&[2, 3]), vec![ramp(&[4, 3])]),
        (op("BatchMatMulV2").with_attr("adj_y", true), ramp(&[2, 2, 3]), vec![ramp(&[2, 4, 3])]),
        (op("Round"), of([0.5_f32, 1.5, -2.5]), vec![]),
        (op("Pow"), of([3, -1, 1]), vec![of([200, 1001, 64])]),
        (op("LeftShift"), of([1, 1]), vec![of([-1, 40])]),
        (op("Mean"), of([i32::MAX, i32::MAX, -7]), vec![of([0])]),
        (
            op("Range"),
            Tensor::scalar(0.5_f32),
            vec![Tensor::scalar(2_f32), Tensor::scalar(0.25_f32)],
        ),
    ];
    let integers =
        [DType::U8, DType::I16, DType::I32, DType::U32, DType::I64, DType::U64, DType::BOOL];
    cases.extend(integers.map(|dtype| (cast(dtype), extremes.clone(), vec![])));
    for (node, x, constants) in cases {
        let [ours, expected] =
            ["xla:0", "cpu"].map(|device| run(device, &node, &x, &constants).unwrap());

        assert_eq!(text(&ours), text(&expected), "{} {:?}", node.op(), node.attrs);
    }
}

#[test]
#[ignore = "needs a PJRT library"]
fn bad_values_fail_the_run() {
    let (table, axis) = (of([1_f32, 2.0, 3.0]), Tensor::scalar(0));
    let cases = [
        (
            op("GatherV2"),
            &table,
            vec![of([0, 3]), axis.clone()],
            "(GatherV2): the index 3 is out of range: not in [0, 3)",
        ),
        (op("GatherV2"), &table, vec![of([-1_i64 << 40]), axis], "the index -1099511627776 is"),
        (op("Div"), &of([1, 2]), vec![of([1, 0])], "integer division by zero"),
        (op("Pow"), &of([1, 2]), vec![of([1, -1])], "negative powers"),
        (
            op("UnsortedSegmentSum"),
            &table,
            vec![of([0, -1, 2]), Tensor::scalar(2)],
            "the segment id 2",
        ),
    ];
    for (node, x, constants, complaint) in cases {
        let error = run("xla:0", &node.with_name("n"), x, &constants).unwrap_err();
        assert!(error.message().contains(complaint), "{error}");
    }
}

#[test]
#[ignore = "needs a PJRT library"]
fn a_tensor_too_large_for_the_device_is_an_error() {
    let sizes = of([1_i64 << 24, 1 << 24]);
    let error = run("xla:0", &op("BroadcastTo"), &of([1_f32]), &[sizes]).unwrap_err();
    assert_eq!(error.code(), Code::ResourceExhausted, "{error}");
}
