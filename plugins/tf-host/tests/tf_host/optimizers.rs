//! Optimizers of `grappler.h`.

use tenon_abi::{DType, Node, Registrar, Result, Tensor, Toggle};
use tenon_formats::proto::{self, GraphDef, Message};
use tenon_runtime::{Callable, Options, Passes, Phase, Runtime, Session};

use crate::{Library, compile, run_local_digits};

const PARAMETERS: [&str; 2] = ["TP_OptimizerRegistrationParams* params", "TF_Status* status"];

fn replay(change: &str) -> Library {
    Library::changed("replay", "TF_InitGraphPlugin", &PARAMETERS, "", change)
}

fn saved(library: &Library, name: &str) -> Vec<u8> {
    std::fs::read(library.folder.path().join(name)).unwrap()
}

fn only_replay() -> Options {
    let mut options = Options::default();
    options.passes = Passes::none().with("replay", Toggle::On);
    options
}

/// `-(x * 2)`, in which two nodes have one name.
fn doubling(runtime: &Runtime, options: &Options) -> Callable {
    compile(runtime, options, |graph, x| {
        let two = graph.add(Node::constant(Tensor::scalar(2f32)).with_name("two")).output(0);
        let scaled = graph.add(Node::new("Mul", &[x, two]).with_name("scaled")).output(0);
        vec![graph.add(Node::new("Neg", &[scaled]).with_name("scaled")).output(0)]
    })
}

fn input() -> [Tensor; 1] {
    [Tensor::vector(&[3f32])]
}

#[test]
fn the_example_conforms_and_rewrites_a_model() {
    let library = Library::of_file("bias_relu");
    library.assert_conforms(&["optimizer bias_relu", "op BiasRelu", "kernel BiasRelu"]);
    let nodes = run_local_digits(&library.load(), &Options::default());
    assert!(nodes.contains(&("BiasRelu".into(), "bias_relu".into())), "{nodes:?}");
}

#[derive(prost::Message)]
struct TensorProperties {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, required, tag = "2")]
    shape: proto::TensorShapeProto,
    #[prost(message, optional, tag = "3")]
    value: Option<proto::TensorProto>,
}

#[test]
fn an_optimizer_is_told_the_graph_its_shapes_and_what_is_registered() {
    let library = replay("");
    let snapshot =
        doubling(&library.load(), &only_replay()).snapshot(Phase::Placed, Some(&input()));
    assert_eq!(snapshot.unwrap().passes[0].patches, 0);

    let nodes = GraphDef::decode(&*saved(&library, "graph")).unwrap().node;
    let lines = nodes.iter().map(|node| format!("{} = {}{:?}", node.name, node.op, node.input));
    let expected = [
        "_Arg = _Arg[]",
        "two = Const[]",
        r#"scaled = Mul["_Arg", "two"]"#,
        r#"scaled_3 = Neg["scaled"]"#,
        r#"_Retval = _Retval["scaled_3"]"#,
    ];
    assert_eq!(Vec::from_iter(lines), expected);
    assert_eq!(nodes[2].device, "/job:localhost/replica:0/task:0/device:CPU:0");
    assert_eq!(saved(&library, "preserved"), b"_Arg_Retval");
    assert_eq!(saved(&library, "fetches"), b"_Retval");

    let read = |name| TensorProperties::decode(&*saved(&library, name)).unwrap();
    let [x, two, product] = ["input0", "input1", "output"].map(read);
    assert_eq!((x.dtype, x.shape.dim[0].size, x.value), (1, -2, None));
    assert_eq!(product.shape, x.shape);
    assert_eq!(two.value.unwrap().tensor_content, 2f32.to_le_bytes()[..]);

    assert_eq!(proto::OpDef::decode(&*saved(&library, "op")).unwrap().input_arg.len(), 2);
    let kernels = proto::KernelList::decode(&*saved(&library, "kernels")).unwrap().kernel;
    assert!(!kernels.is_empty() && kernels.iter().all(|kernel| kernel.op == "Mul"));
}

/// The graph of [`doubling`], with `nodes` between its input and a result that reads `y`.
fn rewritten(nodes: &str) -> Vec<u8> {
    let ends = "node { name: '_Retval' op: '_Retval' input: 'y' } node { name: '_Arg' op: '_Arg' }";
    proto::from_text::<GraphDef>("GraphDef", &format!("{ends} {nodes}")).unwrap().encode_to_vec()
}

#[test]
fn a_result_in_any_order_takes_effect() {
    let library = replay("");
    let nodes = "node { name: 'y' op: 'Square' input: 'sum:0' input: '^_Arg' }
                 node { name: 'sum' op: 'AddV2' input: '_Arg' input: '_Arg' }
                 node { name: 'unread' op: 'Unheard' }";
    std::fs::write(library.folder.path().join("result"), rewritten(nodes)).unwrap();
    let got = doubling(&library.load(), &only_replay()).run(&input());
    assert_eq!(got.unwrap(), [Tensor::vector(&[36f32])]);
}

#[test]
fn a_failure_or_an_unsound_result_leaves_the_graph_as_it_was() {
    let library = replay("");
    let runtime = library.load();
    let cast = "attr { key: 'DstT' value { type: DT_INT32 } }";
    let call = "attr { key: 'f' value { func { name: 'absent' } } }";
    let y = |op: &str, rest: &str| rewritten(&format!("node {{ name: 'y' op: '{op}' {rest} }}"));
    for (result, words) in [
        (Vec::new(), "it gave up"),
        (b"\xff\xff".to_vec(), "its result: it is no GraphDef"),
        (b"\x18\x01".to_vec(), "it lost the preserved node"),
        (rewritten(""), "reads \"y\", which is no node"),
        (rewritten("node { name: 'y' } node { name: 'y' }"), "two nodes named \"y\""),
        (y("Neg", "input: 'y'"), "a cycle through \"y\""),
        (y("Unheard", "input: '_Arg'"), "Unheard"),
        (y("Neg", "input: '_Arg:4'"), "has no output 4"),
        (y("Cast", &format!("input: '_Arg' {cast}")), "must be float32, not int32"),
        (y("PartitionedCall", &format!("input: '_Arg' {call}")), "absent"),
    ] {
        std::fs::write(library.folder.path().join("result"), result).unwrap();
        let callable = doubling(&runtime, &only_replay());
        let passes = callable.snapshot(Phase::Placed, Some(&input())).unwrap().passes;
        let failure = passes[0].failure.as_ref().expect(words);
        assert!(failure.message().contains(words), "{failure}");
        assert_eq!(callable.run(&input()).unwrap(), [Tensor::vector(&[-6f32])]);
    }
}

#[test]
fn a_loop_of_tf1_nodes_can_be_rewritten() {
    let graph = |step: &str| {
        let frame = "attr { key: 'frame_name' value { s: 'loop' } }";
        let ten = "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 10 } } }";
        let float = "attr { key: 'dtype' value { type: DT_FLOAT } }";
        let t = float.replace("dtype", "T");
        let two = "attr { key: 'N' value { i: 2 } }";
        let text = format!(
            "node {{ name: 'x' op: 'Placeholder' {float} }}
             node {{ name: 'enter' op: 'Enter' input: 'x' {frame} {t} }}
             node {{ name: 'merge' op: 'Merge' input: 'enter' input: 'next' {t} {two} }}
             node {{ name: 'ten' op: 'Const' input: '^merge' {ten} {float} }}
             node {{ name: 'less' op: 'Less' input: 'merge' input: 'ten' {t} }}
             node {{ name: 'cond' op: 'LoopCond' input: 'less' }}
             node {{ name: 'switch' op: 'Switch' input: 'merge' input: 'cond' {t} }}
             node {{ name: 'step' op: '{step}' input: 'switch:1' input: 'switch:1' {t} }}
             node {{ name: 'next' op: 'NextIteration' input: 'step' {t} }}
             node {{ name: 'exit' op: 'Exit' input: 'switch' {t} }}"
        );
        tenon_formats::graph::GraphFile::parse(text.into_bytes().into()).unwrap()
    };
    let library = replay("");
    let runtime = library.load();
    let run = || {
        let session = Session::new(&runtime, graph("AddV2"), &only_replay());
        session.callable(&["x"], &["exit"], &[]).unwrap().run(&[Tensor::scalar(3f32)]).unwrap()
    };
    assert_eq!(run(), [Tensor::scalar(12f32)]);

    let mut shown = GraphDef::decode(&*saved(&library, "graph")).unwrap();
    for node in &mut shown.node {
        node.attr.insert("_seen".into(), proto::AttrValue::default());
        node.op = node.op.replace("AddV2", "Mul");
    }
    std::fs::write(library.folder.path().join("result"), shown.encode_to_vec()).unwrap();
    assert_eq!(run(), [Tensor::scalar(81f32)]);
}

#[test]
fn fused_ops_are_shown_in_standard_ones() {
    fn register(registrar: &mut Registrar) -> Result<()> {
        let op = tenon_abi::Op::new("_TenonTwice(x: T) -> (y: T)").attrs("T: type");
        registrar.op(op.expansion(|op| {
            let x = op.node.inputs()[0];
            Ok(vec![op.patch.add(Node::new("AddV2", &[x, x]))])
        }));
        Ok(())
    }
    static HEADER: tenon_abi::Header = tenon_abi::Header::new("twice", "1", "", register);
    let library = replay("");
    let runtime = library.load();
    runtime.register(&HEADER).unwrap();
    let ops_shown = || {
        let nodes = GraphDef::decode(&*saved(&library, "graph")).unwrap().node;
        Vec::from_iter(nodes.into_iter().map(|node| node.op))
    };
    let twice = compile(&runtime, &only_replay(), |graph, x| {
        vec![graph.add(Node::new("_TenonTwice", &[x]).with_attr("T", DType::F32)).output(0)]
    });
    assert_eq!(twice.run(&input()).unwrap(), [Tensor::vector(&[6f32])]);
    assert_eq!(ops_shown(), ["_Arg", "AddV2", "_Retval"]);

    let nodes = run_local_digits(&runtime, &Options::default());
    assert!(nodes.iter().any(|(op, _)| op.starts_with("_Tenon")), "{nodes:?}");
    assert!(ops_shown().iter().all(|op| !op.starts_with("_Tenon")));
}

#[test]
fn recommendations_are_followed_unless_the_user_says_otherwise() {
    let passes_run = |change: &str, wishes: Passes| {
        let mut options = Options::default();
        options.passes = wishes;
        let library = replay(&format!("params->optimizer_configs->{change}"));
        let runtime = library.load();
        let snapshot =
            doubling(&runtime, &options).snapshot(Phase::Placed, Some(&input())).unwrap();
        Vec::from_iter(snapshot.passes.into_iter().map(|pass| pass.name))
    };
    let runs = |pass: &str, change, wishes| passes_run(change, wishes).contains(&pass.to_owned());
    for (pass, change, expected) in [
        ("model_pruning", "disable_model_pruning = TF_TriState_On", false),
        ("model_pruning", "disable_model_pruning = TF_TriState_Off", true),
        ("constant_folding", "constant_folding = TF_TriState_Off", false),
        ("layout", "layout_optimizer = TF_TriState_Off", false),
        ("remapping", "remapping = TF_TriState_Off", false),
        ("dependency_optimization", "dependency_optimization = TF_TriState_Off", false),
        ("dependency_optimization", "remapping = TF_TriState_Off", true),
    ] {
        assert_eq!(runs(pass, change, Passes::default()), expected, "{change}");
    }
    let insisting = Passes::default().with("remapping", Toggle::On);
    assert!(runs("remapping", "remapping = TF_TriState_Off", insisting));
}

#[test]
fn a_faulty_table_is_refused_by_the_name_of_its_field() {
    for (change, words) in [
        ("params->device_type = NULL", "TP_OptimizerRegistrationParams.device_type is null"),
        ("params->optimizer->optimize_func = NULL", "TP_Optimizer.optimize_func is required"),
        ("params->optimizer->struct_size = 24", "TP_Optimizer.optimize_func is required"),
        ("params->optimizer_configs->struct_size = 0", "TP_OptimizerConfigs.struct_size is 0"),
        ("params->major_version = 2", "major_version is 2"),
    ] {
        replay(change).assert_refused(words);
    }
}

#[test]
fn a_graph_with_an_undefined_op_is_refused_unseen() {
    let library = replay("");
    let callable = compile(&library.load(), &only_replay(), |graph, x| {
        graph.add(Node::new("_Effects", &[]).with_controls([tenon_abi::NodeId(2)]));
        graph.add(Node::new("Unheard", &[x]));
        vec![x]
    });
    crate::assert_fails(callable.run(&input()), "no kernel for: Unheard");
    assert!(!library.folder.path().join("graph").exists());
}

#[test]
fn the_fused_ops_of_tensorflow_run_as_their_parts() {
    let runtime = crate::builder().build().unwrap();
    let shaped = |shape: &[usize], values: &[f32]| Tensor::from_slice(shape, values).unwrap();
    let run = |node: Node, inputs: &[&Tensor]| {
        let outputs = runtime.execute(&node, &Vec::from_iter(inputs.iter().copied().cloned()))?;
        outputs[0].as_slice::<f32>().map(<[f32]>::to_vec)
    };
    let fused = |op, steps: Vec<&str>| Node::new(op, &[]).with_attr("fused_ops", steps);
    let window = |node: Node| node.with_attr("strides", vec![1i64; 4]).with_attr("padding", "SAME");
    let (row, pixel) = (shaped(&[1, 2], &[1.0, -2.0]), shaped(&[1, 1, 1, 2], &[1.0, -2.0]));
    let [ones, zeros, fours] = [1.0, 0.0, 4.0].map(|value| shaped(&[2], &[value; 2]));

    let matrix = shaped(&[2, 2], &[1.0, 0.0, 3.0, 4.0]);
    let dense = fused("_FusedMatMul", vec!["BiasAdd", "LeakyRelu"]).with_attr("transpose_b", true);
    let dense = dense.with_attr("leakyrelu_alpha", 0.5f32);
    assert_eq!(run(dense.clone(), &[&row, &matrix, &ones]).unwrap(), [2.0, -2.0]);
    crate::assert_fails(run(dense, &[&row, &matrix]), "too few args for its BiasAdd");
    crate::assert_fails(run(fused("_FusedMatMul", vec!["Odd"]), &[&row, &matrix]), "with Odd");

    let filter = matrix.reshaped(&[1, 1, 2, 2]).unwrap();
    let convolution = window(fused("_FusedConv2D", vec!["FusedBatchNorm", "Add"]));
    let convolution = convolution.with_attr("num_args", 5i64).with_attr("epsilon", 0f32);
    let inputs = [&pixel, &filter, &ones, &zeros, &ones, &fours, &pixel];
    assert_eq!(run(convolution, &inputs).unwrap(), [-2.0, -6.5]);

    let filter = shaped(&[1, 1, 2, 1], &[9.0, 1.0]);
    let depthwise = window(fused("_FusedDepthwiseConv2dNative", vec!["BiasAdd", "Relu6"]));
    assert_eq!(run(depthwise, &[&pixel, &filter, &fours]).unwrap(), [6.0, 2.0]);

    let norm = Node::new("_FusedBatchNormEx", &[]).with_attr("activation_mode", "Relu");
    let norm = norm.with_attr("is_training", false).with_attr("epsilon", 0f32);
    assert_eq!(run(norm, &[&pixel, &ones, &ones, &zeros, &fours, &pixel]).unwrap(), [2.5, 0.0]);
}
