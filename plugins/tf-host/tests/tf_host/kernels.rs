//! Ops and kernels, through the probes in `c/probes.c`.

use std::sync::LazyLock;

use tenon_abi::{Code, DType, Dim, Node, Object, PartialShape, Result, Tensor, TensorInfo};
use tenon_formats::graph::GraphFile;
use tenon_runtime::{Options, Runtime, Session};

use crate::{Library, assert_fails, compile};

static PROBES: LazyLock<(Runtime, Library)> = LazyLock::new(|| {
    let library = Library::of_file("probes");
    (library.load(), library)
});

fn run(op: &str, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    PROBES.0.execute(&Node::new(op, &[]), inputs)
}

fn text(text: &str) -> [Tensor; 1] {
    [Tensor::scalar(tenon_abi::Bytes::from(text))]
}

#[test]
fn every_kind_of_attribute_can_be_read() {
    let node = Node::new("Describe", &[]).with_name("me");
    let sizes = "-1/-1 -1/5 2/5 3/-1 -1/2 -1/-1";
    let expected = format!("me {sizes} 7 4,5,-1 0.5 19 2x-1 1.5 hel ab+cde 3");
    assert_eq!(PROBES.0.execute(&node, &[]).unwrap(), text(&expected));
    let too_large = node.with_attr("count", 1i64 << 40);
    assert_fails(PROBES.0.execute(&too_large, &[]), "1099511627776 does not fit an int32");
}

#[test]
fn an_input_is_reused_only_by_its_last_reader() {
    let callable = compile(&PROBES.0, &Options::default(), |graph, x| {
        let first = graph.add(Node::new("Increment", &[x]));
        let second = graph.add(Node::new("Increment", &[first.output(0)]));
        vec![second.output(0), first.output(1), second.output(1)]
    });
    let x = Tensor::vector(&[1f32, 2.0]);
    let expected = [Tensor::vector(&[3f32, 4.0]), Tensor::scalar(false), Tensor::scalar(true)];
    assert_eq!(callable.run(std::slice::from_ref(&x)).unwrap(), expected);
    assert_eq!(x, Tensor::vector(&[1f32, 2.0]));
}

#[test]
fn writing_to_an_input_that_became_an_output_spares_its_other_readers() {
    let x = [Tensor::vector(&[1f32, 2.0])];
    assert_eq!(run("Clear", &x).unwrap(), [Tensor::vector(&[0f32; 2])]);
    assert_eq!(x, [Tensor::vector(&[1f32, 2.0])]);
}

#[test]
fn inputs_arrive_aligned() {
    let misaligned = Tensor::vector(&[0f32, 1.0, 2.0]).view(1, &[2]).unwrap();
    let expected = Tensor::vector(&[2f32, 3.0]);
    assert_eq!(run("Increment", std::slice::from_ref(&misaligned)).unwrap()[0], expected);
    let mut options = Options::default();
    options.passes = tenon_runtime::Passes::none();
    let of_constant = compile(&PROBES.0, &options, |graph, _| {
        let constant = graph.add(Node::constant(misaligned)).output(0);
        vec![graph.add(Node::new("Increment", &[constant])).output(0)]
    });
    for _ in 0..2 {
        assert_eq!(of_constant.run(&[Tensor::scalar(0f32)]).unwrap()[0], expected);
    }
}

#[test]
fn an_asynchronous_kernel_is_waited_for() {
    let inputs = [1f32, 2.0, 3.0, 4.0].map(Tensor::scalar);
    assert_eq!(run("Later", &inputs).unwrap(), [Tensor::scalar(3f32)]);
    // An empty list starts and stops after the first input.
    assert_eq!(run("Later", &inputs[..2]).unwrap(), [Tensor::scalar(1f32)]);
}

#[test]
fn deferred_work_is_waited_for_and_its_thread_has_the_kernels_runtime() {
    LazyLock::force(&PROBES);
    let _without_the_op = Library::of_file("toy").load();
    assert_eq!(run("Lookup", &[]).unwrap(), [Tensor::scalar(true)]);
}

#[test]
fn a_stateful_node_has_one_kernel_for_its_session() {
    let text = "node { name: 'a' op: 'Count' } node { name: 'b' op: 'Count' }
                node { name: 'same' op: 'Identity' input: 'a'
                       attr { key: 'T' value { type: DT_FLOAT } } }";
    for _ in 0..2 {
        let graph = GraphFile::parse(text.into()).unwrap();
        let session = Session::new(&PROBES.0, graph, &Options::default());
        let fetch = |name| session.callable(&[], &[name], &[]).unwrap().run(&[]).unwrap().remove(0);
        let expected = [1f32, 2.0, 1.0, 3.0].map(Tensor::scalar);
        assert_eq!(["a", "same", "b", "a"].map(fetch), expected);
    }
}

#[test]
fn a_kernel_that_fails_or_misuses_its_context_gives_a_status() {
    let faults = [
        "it gave up",
        "there is no input 7",
        "there is no output -1",
        "negative dimension",
        "too large to allocate",
        "the CPU has no stream",
        "made output 0 int32",
        "did not set output 0",
    ];
    for (number, words) in faults.into_iter().enumerate() {
        assert_fails(run("Misbehave", &[Tensor::scalar(number as f32)]), words);
    }
    assert_eq!(run("Misbehave", &[Tensor::scalar(0f32)]).unwrap_err().code(), Code::DataLoss);
}

#[test]
fn changes_to_a_variable_last_and_spare_its_earlier_readers() {
    let handle = Node::new("VarHandleOp", &[]).with_attr("dtype", DType::F32);
    let handle = handle.with_attr("shape", PartialShape::of_rank(0));
    let handle = PROBES.0.execute(&handle, &[]).unwrap();
    let read = Node::new("ReadVariableOp", &[]).with_attr("dtype", DType::F32);
    let read = || PROBES.0.execute(&read, &handle).unwrap().remove(0);
    let with = |op, value| run(op, &[handle[0].clone(), value]);

    assert_eq!(run("Halve", &handle).unwrap_err().code(), Code::FailedPrecondition);
    with("Store", Tensor::scalar(8f32)).unwrap();
    let before = read();
    run("Halve", &handle).unwrap();
    with("Accumulate", Tensor::scalar(3f32)).unwrap();
    assert_eq!([before, read()], [8f32, 34.0].map(Tensor::scalar));
    assert_fails(with("Store", Tensor::vector(&[1f32])), "cannot take float32[1]");
    assert_fails(with("Accumulate", Tensor::vector(&[1f32])), "have the shapes");
    assert_eq!(with("Overtaken", Tensor::scalar(5f32)).unwrap_err().code(), Code::Aborted);
    assert_eq!(read(), Tensor::scalar(5f32));
    let other_handle = Tensor::resource(handle[0].item::<Object>().unwrap().clone());
    with("HalveBoth", other_handle).unwrap();
    assert_eq!(read(), Tensor::scalar(1.25f32));
}

#[test]
fn a_kernel_can_use_files_and_the_log() {
    // Its own runtime serves it, though the last to load a plugin is gone.
    LazyLock::force(&PROBES);
    drop(Library::of_file("toy").load());
    assert_eq!(run("UseFiles", &[]).unwrap(), text("1 file 3 5 0 5 .txt"));
}

#[test]
fn a_shape_function_keeps_symbols_and_may_refuse() {
    let infer = |shape| {
        let outputs =
            PROBES.0.infer(&Node::new("Rotate", &[]), &[TensorInfo::new(DType::F32, shape)]);
        outputs.map(|outputs| outputs[0].shape.clone())
    };
    let (batch, three, four) = (Dim::symbol(0), Dim::from(3i64), Dim::from(4i64));
    let rotated = infer(PartialShape::from_iter([batch, three, four]));
    assert_eq!(rotated.unwrap(), PartialShape::from_iter([three, four, batch]));
    assert_eq!(infer(PartialShape::default()).unwrap(), PartialShape::default());
    assert_fails(infer(PartialShape::of_rank(1)), "must have a rank from 2");
}

#[test]
fn a_plugins_kernel_wins_unless_it_declines_or_has_a_label() {
    let at_zero = |op| run(op, &[Tensor::scalar(0f32)]).unwrap().remove(0);
    let expected = [42f32, 1.0, 1.0, 42.0].map(Tensor::scalar);
    assert_eq!(["Sin", "Cos", "Exp", "Tan"].map(at_zero), expected);
    assert_eq!(run("Tan", &[Tensor::scalar(0f64)]).unwrap(), [Tensor::scalar(0f64)]);
}
