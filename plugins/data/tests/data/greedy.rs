//! Small inputs that ask for vast amounts of memory or time, from this plugin's kernels and the CPU's.

use tenon_abi::{DType, Node, Result, Tensor};
use tenon_runtime::{Options, Session, eager};

use crate::{assert_refused, op, run, runtime, string, strings};

const VAST: usize = 1 << 40;

fn zeros(dtype: DType, shape: &[usize]) -> Tensor {
    Tensor::zeros(dtype, shape).unwrap()
}

/// Runs an op with a limit of 1 MiB on memory.
fn capped(node: &Node, inputs: &[&Tensor]) -> Result<Tensor> {
    let mut options = Options::default();
    options.max_memory = Some(1 << 20);
    let session = Session::new(runtime(), Default::default(), &options);
    let context = eager::Context::with_session(&session, &Default::default())?;
    let inputs = Vec::from_iter(inputs.iter().map(|&x| context.constant(x.clone())));
    context.execute(node, &Vec::from_iter(&inputs))?[0].tensor()
}

#[test]
fn sizes_that_no_memory_holds_are_refused() {
    let (huge, one) = (Tensor::scalar(1_i64 << 60), Tensor::scalar(1_i64));
    assert_refused(run(op("RaggedRange"), &[one.clone(), huge, one.clone()]), "too large");
    let shape = Tensor::vector(&[1_i64 << 59]);
    let (indices, values) =
        (Tensor::from_slice(&[1, 1], &[0_i64]).unwrap(), Tensor::vector(&[1_i64]));
    assert_refused(run(op("SparseFillEmptyRows"), &[indices, values, shape, one]), "too large");

    let mut bitmap = *b"BM\0\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0wwwwhhhh\x01\0\x18\0\0\0\0\0";
    bitmap[18..26].copy_from_slice(&[60_000_u32.to_le_bytes(); 2].concat());
    assert_refused(run(op("DecodeBmp"), &[string(bitmap)]), "over the limit");
}

#[test]
fn sizes_that_an_input_sets_count_against_the_memory_limit() {
    let (many, one) = (Tensor::scalar(1_i64 << 24), Tensor::scalar(1_i64));
    let (shape, ones) = (Tensor::vector(&[1_i64 << 24]), Tensor::vector(&[1_i64]));
    let (first, entry) = (zeros(DType::I64, &[1]), zeros(DType::I64, &[1, 1]));
    let (pixel, wide) = (zeros(DType::F32, &[1; 4]), Tensor::vector(&[1, 200_000]));
    let (long, longer) = (string("a".repeat(2000)), string("a".repeat(600_000)));
    let list = op("TensorListReserve").with_attr("element_dtype", DType::F32);
    let dilated = op("Conv2D").with_attr("dilations", vec![1_i64, 5000, 5000, 1]);
    let dilated = dilated.with_attr("strides", vec![1_i64; 4]).with_attr("padding", "SAME");
    let to_variant = op("RaggedTensorToVariant").with_attr("batched_input", true);
    for (node, inputs) in [
        (op("SparseSegmentSum"), vec![&ones, &first, &shape]),
        (op("SparseToDense"), vec![&entry, &shape, &ones, &one]),
        (op("SparseFillEmptyRows"), vec![&entry, &ones, &shape, &one]),
        (op("RaggedBincount"), vec![&Tensor::vector(&[0_i64, 1]), &ones, &many, &ones]),
        (op("RaggedRange"), vec![&one, &many, &one]),
        (to_variant.with_attr("RAGGED_RANK", 0_i64), vec![&zeros(DType::F32, &[1 << 16, 0])]),
        (op("UnsortedSegmentJoin"), vec![&strings(&["a"]), &first, &many]),
        (op("RegexReplace"), vec![&long, &string(""), &long]),
        (op("Add"), vec![&longer, &longer]),
        (op("StringJoin"), vec![&longer, &longer]),
        (list, vec![&ones, &Tensor::scalar(1_i32 << 24)]),
        (op("UniqueV2"), vec![&zeros(DType::F32, &[VAST, 0]), &first]),
        (op("ResizeBilinear"), vec![&pixel, &wide]),
        (op("ResizeBicubic"), vec![&pixel, &wide]),
        (dilated, vec![&pixel, &zeros(DType::F32, &[2, 2, 1, 1])]),
    ] {
        assert_refused(capped(&node, &inputs).map(|_| node.op()), "pass the memory limit");
    }
}

#[test]
fn a_vast_dimension_beside_an_empty_one_costs_nothing() {
    let inputs = [&zeros(DType::F32, &[1, VAST, 0, 1]), &Tensor::vector(&[1, 1])];
    assert_eq!(capped(&op("ResizeNearestNeighborGrad"), &inputs), Ok(zeros(DType::F32, &[1; 4])));

    let to_dense = op("RaggedTensorToTensor").with_attr("row_partition_types", vec!["ROW_SPLITS"]);
    let (values, default) = (zeros(DType::F32, &[0, VAST, 2]), zeros(DType::F32, &[2]));
    let inputs = [&Tensor::scalar(-1_i64), &values, &default, &zeros(DType::I64, &[1])];
    assert_eq!(capped(&to_dense, &inputs).unwrap().shape(), [0, 0, VAST, 2]);

    let (one, indices) = (Tensor::scalar(1_i64), zeros(DType::I64, &[VAST, 0]));
    let inputs = [&indices, &zeros(DType::I64, &[0]), &one, &one];
    assert_refused(capped(&op("SparseToDense"), &inputs), "a scalar cannot have");
}

#[test]
fn values_nested_at_will_are_freed_but_not_walked() {
    let wrap = |values: &[Tensor]| run(op("OptionalFromValue"), values).unwrap().remove(0);
    let deep = (0..20_000).fold(Tensor::scalar(1), |x, _| wrap(&[x]));
    assert_refused(run(op("ZerosLike"), &[deep]), "nested 64 deep");
    let wide = (0..60).fold(Tensor::scalar(1), |x, _| wrap(&[x.clone(), x]));
    assert_refused(run(op("ZerosLike"), &[wide]), "nested 64 deep");
}
