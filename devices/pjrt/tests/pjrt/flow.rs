//! Loops, branches and lists, compiled whole.

use tenon_abi::{DType, Function, FunctionRef, Node, Output, Result, Tensor};
use tenon_runtime::Session;

use crate::{Graph, REAL, op, session};

const I32: DType = DType::I32;
const F32: DType = DType::F32;

type Body<'a> = &'a dyn Fn(&mut Graph, &[Output]) -> Vec<Output>;

fn function(types: &[DType], body: Body) -> Function {
    let mut graph = Graph::default();
    let arguments: Vec<Output> = types.iter().map(|&dtype| graph.argument(dtype)).collect();
    let results = body(&mut graph, &arguments);
    graph.returning(&results)
}

fn define(session: &Session, types: &[DType], body: Body) -> FunctionRef {
    FunctionRef::new(&session.define("f", function(types, body)).unwrap())
}

/// A loop whose first variable counts up to its second.
fn counting(session: &Session, types: &[DType], step: Body) -> Node {
    let types = [&[I32, I32], types].concat();
    let condition = define(session, &types, &|graph, at| vec![graph.add(op("Less"), &at[..2])]);
    let body = define(session, &types, &|graph, at| {
        let one = graph.constant(Tensor::scalar(1));
        [vec![graph.add(op("AddV2"), &[at[0], one]), at[1]], step(graph, at)].concat()
    });
    op("While").with_attr("cond", condition).with_attr("body", body)
}

/// Runs a function, and makes sure that the host ran none of its loops and branches.
fn run(session: &Session, inputs: &[Tensor], body: Body) -> Result<Tensor> {
    let types: Vec<DType> = inputs.iter().map(Tensor::dtype).collect();
    let callable = session.compile(function(&types, body))?;
    let result = callable.run(inputs)?.remove(0);
    let steps = callable.explain(inputs)?;
    let is_flow = |op: &str| matches!(op, "While" | "If" | "Case");
    assert!(steps.iter().all(|step| !is_flow(&step.op) || step.device.device_type == "XLA"));
    Ok(result)
}

/// The running sums of the first rows of `x`, in a list of three that is given no element shape.
fn running_sums(x: &Tensor, steps: i32) -> Result<Tensor> {
    let session = session(&REAL, "xla:0");
    let repeat = counting(&session, &[F32, F32, DType::VARIANT], &|graph, at| {
        let (begin, one) = (
            graph.add(op("Pack").with_attr("axis", 0), &at[..1]),
            graph.constant(Tensor::vector(&[1])),
        );
        let unset = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask"];
        let index =
            unset.into_iter().fold(op("StridedSlice"), |node, mask| node.with_attr(mask, 0));
        let index = index.with_attr("shrink_axis_mask", 1).with_name("row");
        let row = graph.add(index, &[at[2], begin, begin, one]);
        let sum = graph.add(op("AddV2"), &[at[3], row]);
        vec![at[2], sum, graph.add(op("TensorListSetItem"), &[at[4], at[0], sum])]
    });
    let inputs = [Tensor::scalar(steps), x.clone(), Tensor::vector(&[0_f32; 2])];
    run(&session, &inputs, &|graph, given| {
        let [zero, any, three] = [0, -1, 3].map(|number| graph.constant(Tensor::scalar(number)));
        let list =
            graph.add(op("TensorListReserve").with_attr("element_dtype", F32), &[any, three]);
        let end = graph.add(repeat.clone(), &[zero, given[0], given[1], given[2], list]).node;
        vec![
            graph.add(op("TensorListStack").with_attr("element_dtype", F32), &[end.output(4), any]),
        ]
    })
}

#[test]
#[ignore = "needs a PJRT library"]
fn a_loop_indexes_by_its_counter_and_fills_a_list() {
    let rows = |numbers: &[f32]| Tensor::from_slice(&[numbers.len() / 2, 2], numbers).unwrap();
    let x = rows(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(running_sums(&x, 3), Ok(rows(&[1.0, 2.0, 4.0, 6.0, 9.0, 12.0])));
    assert_eq!(running_sums(&x, 1), Ok(rows(&[1.0, 2.0, 0.0, 0.0, 0.0, 0.0])));

    // The first failed check is the one reported, and it ends the loop.
    let error = running_sums(&x, i32::MAX).unwrap_err();
    assert!(error.message().contains("row (StridedSlice): the index 3 is out of range"), "{error}");
    let error = running_sums(&rows(&[0.0; 8]), 4).unwrap_err();
    assert!(error.message().contains("the list index 3 is out of range"), "{error}");
}

#[test]
#[ignore = "needs a PJRT library"]
fn only_the_branch_that_is_taken_can_fail() {
    let session = session(&REAL, "xla:0");
    let [quotient, sum, product] = ["Div", "AddV2", "Mul"]
        .map(|name| define(&session, &[I32, I32], &|graph, at| vec![graph.add(op(name), at)]));
    let choose = |node: Node, selector: Tensor, divisor: i32| {
        let inputs = [selector, Tensor::vector(&[12; 100]), Tensor::scalar(divisor)];
        let node = node.with_attr("Tout", vec![I32]);
        run(&session, &inputs, &|graph, given| vec![graph.add(node.clone(), given)])
            .map(|y| y.as_slice::<i32>().unwrap()[0])
    };
    let either =
        op("If").with_attr("then_branch", quotient.clone()).with_attr("else_branch", sum.clone());
    assert_eq!(choose(either.clone(), Tensor::scalar(true), 4), Ok(3));
    assert_eq!(choose(either.clone(), Tensor::scalar(0_f32), 0), Ok(12));
    let error = choose(either, Tensor::scalar(true), 0).unwrap_err();
    assert!(error.message().contains("division by zero"), "{error}");

    let any = op("Case").with_attr("branches", vec![quotient, sum, product]);
    let answers =
        [0, 1, 2, 7, -1].map(|index| choose(any.clone(), Tensor::scalar(index), 4).unwrap());
    assert_eq!(answers, [3, 16, 48, 48, 48]);
}

#[test]
#[ignore = "needs a PJRT library"]
fn loops_nest_and_know_the_constants_that_pass_through() {
    let session = session(&REAL, "xla:0");
    let inner = counting(&session, &[F32, I32], &|graph, at| {
        let total = graph.add(op("Sum"), &[at[2], at[3]]);
        vec![graph.add(op("AddV2"), &[at[2], total]), at[3]]
    });
    let outer = counting(&session, &[F32, I32], &|graph, at| {
        let zero = graph.constant(Tensor::scalar(0));
        vec![graph.add(inner.clone(), &[zero, at[0], at[2], at[3]]).node.output(2), at[3]]
    });
    let inputs =
        [Tensor::scalar(0), Tensor::scalar(4), Tensor::vector(&[1_f32; 2]), Tensor::scalar(0)];
    let result = run(&session, &inputs, &|graph, given| {
        vec![graph.add(outer.clone(), given).node.output(2)]
    });
    assert_eq!(result, Ok(Tensor::vector(&[3_f32.powi(1 + 2 + 3); 2])));
}

#[test]
#[ignore = "needs a PJRT library"]
fn a_loop_that_changes_a_shape_does_not_compile() {
    let session = session(&REAL, "xla:0");
    let doubling = counting(&session, &[F32], &|graph, at| {
        let axis = graph.constant(Tensor::scalar(0));
        vec![graph.add(op("ConcatV2"), &[at[2], at[2], axis])]
    });
    let inputs = [Tensor::scalar(0), Tensor::scalar(2), Tensor::vector(&[1_f32])];
    let result = run(&session, &inputs, &|graph, given| {
        vec![graph.add(doubling.clone(), given).node.output(2)]
    });
    let error = result.unwrap_err();
    assert!(
        error.message().contains("one shape in all turns of a loop, not [1] and [2]"),
        "{error}"
    );
}
