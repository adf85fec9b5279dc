//! Graphs run by the names of their tensors, and graphs that are wrong.

use tenon::{Code, GraphFile, Node, Options, Session, Tensor};

use crate::{assert_refused, both_options};

fn node(name: &str, op: &str, inputs: &[&str], attrs: &[(&str, &str)]) -> String {
    let inputs: String = inputs.iter().map(|input| format!("input: '{input}' ")).collect();
    let attr =
        |(key, value): &(&str, &str)| format!("attr {{ key: '{key}' value {{ {value} }} }} ");
    format!(
        "node {{ name: '{name}' op: '{op}' {inputs} {} }}\n",
        String::from_iter(attrs.iter().map(attr))
    )
}

fn op(name: &str, op: &str, inputs: &[&str]) -> String {
    node(name, op, inputs, &[("T", "type: DT_INT32")])
}

fn input(name: &str, dtype: &str) -> String {
    node(name, "Placeholder", &[], &[("dtype", &format!("type: {dtype}"))])
}

fn session(nodes: &[String], options: &Options) -> Session {
    let graph = GraphFile::parse(nodes.concat().into()).unwrap();
    Session::new(tenon::runtime().unwrap(), graph, options)
}

fn fetch(nodes: &[String], name: &str) -> tenon::Result<Vec<Tensor>> {
    let nodes = [nodes, &[input("x", "DT_INT32")]].concat();
    session(&nodes, &Options::default()).run(&[("x", Tensor::scalar(3))], &[name], &[])
}

#[test]
fn a_fed_tensor_cuts_off_what_is_above_it() {
    let nodes = [op("a", "Mystery", &[]), op("b", "Neg", &["a"]), op("c", "Square", &["b"])];
    let session = session(&nodes, &Options::default());
    for (name, value) in
        [("b:0", Tensor::scalar(4)), ("a", Tensor::scalar(-4)), ("b", Tensor::vector(&[4]))]
    {
        let outputs = session.run(&[(name, value.clone())], &["c", name], &[]).unwrap();
        assert_eq!(outputs, [Tensor::scalar(16).reshaped(value.shape()).unwrap(), value]);
    }
}

#[test]
fn a_kernel_never_overwrites_the_callers_tensor() {
    let session = session(&[input("x", "DT_INT32"), op("y", "Neg", &["x"])], &Options::default());
    let x = Tensor::vector(&[1, 2]);
    assert_eq!(session.run(&[("x", x.clone())], &["y"], &[]).unwrap(), [Tensor::vector(&[-1, -2])]);
    assert_eq!(x, Tensor::vector(&[1, 2]));
}

#[test]
fn every_missing_op_that_the_run_needs_is_listed_at_once() {
    let nodes = [
        op("a", "Frob", &["x"]),
        op("b", "Twiddle", &["a"]),
        op("c", "Neg", &["b"]),
        op("d", "Unused", &[]),
    ];
    let error = fetch(&nodes, "c").unwrap_err();
    assert_eq!(error.code(), Code::Unimplemented);
    assert!(error.message().contains("for: Frob, Twiddle."), "{error}");
}

#[test]
fn malformed_graphs_are_refused() {
    let call = |name: &str, inputs| {
        let types = "list { type: DT_INT32 }";
        node(
            name,
            "PartitionedCall",
            inputs,
            &[("f", "func { name: 'f' }"), ("Tin", types), ("Tout", types)],
        )
    };
    let recursive = format!(
        "library {{ function {{ signature {{ name: 'f' input_arg {{ name: 'v' type: DT_INT32 }} \
         output_arg {{ name: 'r' type: DT_INT32 }} }} {} ret {{ key: 'r' value: 'c:output:0' }} }} }}",
        call("c", &["v"]).replacen("node", "node_def", 1)
    );
    let float = [("T", "type: DT_FLOAT")];
    for (nodes, words) in [
        (vec![op("y", "Neg", &["z"]), op("z", "Neg", &["y"])], "cycle"),
        (vec![op("y", "Neg", &["x", "^y"])], "cycle"),
        (vec![op("y", "Neg", &["nowhere"])], "no node \"nowhere\""),
        (vec![op("y", "Neg", &["z:1"]), op("z", "Neg", &["x"])], "reads output 1"),
        (vec![op("y", "Neg", &["x", "x"])], "takes 1 inputs, but has 2"),
        (vec![node("y", "Neg", &["x"], &float)], "must be float32, not int32"),
        (vec![op("y", "Neg", &["x"]), op("y", "Neg", &["x"])], "two nodes named"),
        (vec![op("y", "Neg", &["w"]), input("w", "DT_INT32")], "have none: w"),
        (vec![op("y", "Neg", &["x", "^z"]), op("z", "_Retval", &["x"])], "only the runtime"),
        (vec![op("y", "Exit", &["x"])], "outside any loop"),
        (vec![op("z", "Neg", &["x"])], "no tensor \"y\": its inputs are [x]"),
        (vec![call("y", &["x"])], "no function \"f\""),
        (vec![call("y", &["x"]), recursive], "calls itself"),
    ] {
        assert_refused(fetch(&nodes, "y"), &[words]);
    }
}

#[test]
fn a_small_file_that_stands_for_a_huge_graph_is_refused_at_once() {
    let types = "list { type: DT_INT32 }";
    let call = |name, input, depth: usize| {
        let callee = format!("func {{ name: 'f{depth}' }}");
        node(name, "PartitionedCall", &[input], &[("f", &callee), ("Tin", types), ("Tout", types)])
    };
    let function = |depth: usize| {
        let twice = [call("a", "v", depth + 1), call("b", "a:output:0", depth + 1)].concat();
        let (body, result) = if depth < 40 {
            (twice.replace("node {", "node_def {"), "b:output:0")
        } else {
            (String::new(), "v")
        };
        format!(
            "function {{ signature {{ name: 'f{depth}' input_arg {{ name: 'v' type: DT_INT32 }} \
             output_arg {{ name: 'r' type: DT_INT32 }} }} {body} ret {{ key: 'r' value: '{result}' }} }}"
        )
    };
    let library = format!("library {{ {} }}", String::from_iter((0..=40).map(function)));
    assert_refused(fetch(&[call("y", "x", 0), library], "y"), &["over 2000000 nodes"]);
    let split =
        node("y", "Split", &["x", "x"], &[("T", "type: DT_INT32"), ("num_split", "i: 1000000")]);
    assert_refused(fetch(&[split], "y"), &["limit of 65536"]);
}

#[test]
fn a_tensor_too_large_to_allocate_is_an_error() {
    let fill = node(
        "y",
        "Fill",
        &["dims", "x"],
        &[("T", "type: DT_INT32"), ("index_type", "type: DT_INT64")],
    );
    let session =
        session(&[input("x", "DT_INT32"), input("dims", "DT_INT64"), fill], &Options::default());
    for side in [1i64 << 24, 1 << 31, 1 << 40] {
        let feeds = [("x", Tensor::scalar(1)), ("dims", Tensor::vector(&[side, side]))];
        assert_refused(session.run(&feeds, &["y"], &[]), &["node \"y\"", "too large"]);
    }
}

#[test]
fn a_value_on_the_branch_not_taken_cannot_be_fetched() {
    for options in both_options() {
        let nodes = [
            input("x", "DT_INT32"),
            input("p", "DT_BOOL"),
            op("s", "Switch", &["x", "p"]),
            op("y", "Neg", &["s:1"]),
        ];
        let session = session(&nodes, &options);
        let run = |p: bool| {
            session.run(&[("x", Tensor::scalar(3)), ("p", Tensor::scalar(p))], &["y"], &[])
        };
        assert_eq!(run(true).unwrap(), [Tensor::scalar(-3)]);
        assert_refused(run(false), &["branch that was not taken"]);
    }
}

#[test]
fn a_variable_has_no_value_until_its_initializer_runs() {
    let variable =
        node("v", "VariableV2", &[], &[("dtype", "type: DT_INT32"), ("shape", "shape {}")]);
    let nodes = [
        input("x", "DT_INT32"),
        variable,
        op("set", "Assign", &["v", "x"]),
        op("y", "Neg", &["v"]),
    ];
    let session = session(&nodes, &Options::default());
    assert_refused(session.run(&[], &["y"], &[]), &["variable \"v\" has no value"]);
    for value in [5, 6, 7] {
        session.run(&[("x", Tensor::scalar(value))], &[], &["set"]).unwrap();
        assert_eq!(session.run(&[], &["y"], &[]).unwrap(), [Tensor::scalar(-value)]);
    }
}

#[test]
fn a_variable_is_fetched_beside_a_target_on_a_branch_not_taken() {
    for options in both_options() {
        let nodes = [
            input("x", "DT_INT32"),
            input("p", "DT_BOOL"),
            node("v", "VariableV2", &[], &[("dtype", "type: DT_INT32"), ("shape", "shape {}")]),
            op("s", "Switch", &["x", "p"]),
            op("set", "Assign", &["v", "s:1"]),
        ];
        let session = session(&nodes, &options);
        for (x, p, expected) in [(3, true, 3), (4, false, 3), (5, true, 5)] {
            let feeds = [("x", Tensor::scalar(x)), ("p", Tensor::scalar(p))];
            assert_eq!(session.run(&feeds, &["v"], &["set"]).unwrap(), [Tensor::scalar(expected)]);
        }
    }
}

#[test]
fn queues_of_one_node_name_in_two_functions_are_not_shared() {
    let session = session(&[input("x", "DT_INT32")], &Options::default());
    for dtype in [tenon::DType::I32, tenon::DType::F32] {
        let mut function = tenon_abi::Function::default();
        let queue = Node::new("FIFOQueueV2", &[]).with_attr("component_types", vec![dtype]);
        let queue = function.add(queue.with_name("queue")).output(0);
        let size = function.add(Node::new("QueueSizeV2", &[queue])).output(0);
        function.add(Node::new("_Retval", &[size]).with_attr("index", 0));
        assert_eq!(session.compile(function).unwrap().run(&[]).unwrap(), [Tensor::scalar(0)]);
    }
}

#[test]
fn a_very_deep_graph_needs_no_deep_stack() {
    let depth = 5_000;
    let link = |i: usize| op(&format!("n{}", i + 1), "Invert", &[&format!("n{i}")]);
    let nodes: Vec<String> = (0..depth).map(link).chain([op("n0", "Neg", &["x"])]).collect();
    assert_eq!(fetch(&nodes, &format!("n{depth}")).unwrap(), [Tensor::scalar(-3)]);
}

#[test]
fn a_seeded_op_in_a_function_has_one_stream_for_each_call_of_it() {
    let (ints, floats) = ("list { type: DT_INT32 }", "list { type: DT_FLOAT }");
    let call = |name, callee| {
        let callee = format!("func {{ name: '{callee}' }}");
        let attrs = [("f", &*callee), ("Tin", ints), ("Tout", floats)];
        node(name, "StatefulPartitionedCall", &["x"], &attrs)
    };
    let function = |name, body: String| {
        format!(
            "function {{ signature {{ name: '{name}' input_arg {{ name: 'x' type: DT_INT32 }} \
             output_arg {{ name: 'r' type: DT_FLOAT }} }} {} ret {{ key: 'r' value: 'y:output:0' }} }}",
            body.replacen("node", "node_def", 1)
        )
    };
    let attrs =
        [("T", "type: DT_INT32"), ("dtype", "type: DT_FLOAT"), ("seed", "i: 5"), ("seed2", "i: 1")];
    let draw = function("draw", node("y", "RandomUniform", &["x"], &attrs));
    let library = format!("library {{ {draw} {} }}", function("outer", call("y", "draw")));
    let nodes = [input("x", "DT_INT32"), call("a", "outer"), call("b", "outer"), library];
    // TensorFlow's first three draws for these seeds.
    let [first, second, third] = [0.3875184f32, 0.9647, 0.08161032];
    for options in both_options() {
        let session = session(&nodes, &options);
        for (fetches, expected) in [
            (&["a"][..], &[first][..]),
            (&["a", "b"], &[second, first]),
            (&["b", "a"], &[second, third]),
        ] {
            let drawn = session.run(&[("x", Tensor::vector(&[2]))], fetches, &[]).unwrap();
            assert_eq!(
                Vec::from_iter(drawn.iter().map(|y| y.as_slice::<f32>().unwrap()[0])),
                expected
            );
        }
    }
}

#[test]
fn the_timeout_stops_a_profiled_run_too() {
    let mut options = Options::default();
    options.timeout = Some(std::time::Duration::ZERO);
    let session = session(&[input("x", "DT_INT32"), op("y", "Neg", &["x"])], &options);
    let (callable, x) = (session.callable(&["x"], &["y"], &[]).unwrap(), [Tensor::scalar(1)]);
    assert_eq!(callable.run(&x).unwrap_err().code(), Code::DeadlineExceeded);
    assert_eq!(callable.profile(&x).unwrap_err().code(), Code::DeadlineExceeded);
}

#[test]
fn a_defined_function_has_all_of_its_attributes() {
    let session = session(&[input("x", "DT_INT32")], &Options::default());
    let mut function = tenon_abi::Function::default();
    let [x, axes] = [Tensor::vector(&[1f32]), Tensor::vector(&[0i64])]
        .map(|value| function.add(Node::constant(value)).output(0));
    function.add(Node::new("Sum", &[x, axes]));
    let defined = session.function(&session.define("f", function).unwrap()).unwrap();
    let sum = &defined.nodes()[2];
    assert_eq!((sum.attr("keep_dims"), sum.attr("Tidx")), (Ok(false), Ok(tenon::DType::I64)));
}
