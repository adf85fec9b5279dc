//! Runs single ops and their gradient functions, and makes inputs for them.

use std::sync::LazyLock;

use tenon_abi::{
    Attr, Complex64, DType, Edit, Node, NodeId, Output, Patch, Result, Tensor, TensorInfo,
};
use tenon_runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::builder().threads(3).build().unwrap());

pub type Attrs<'a> = &'a [(&'a str, Attr)];

pub fn node(op: &str, attrs: Attrs) -> Node {
    attrs.iter().fold(Node::new(op, &[]), |node, (name, value)| node.with_attr(name, value.clone()))
}

pub fn all(op: &str, inputs: &[&Tensor], attrs: Attrs) -> Vec<Tensor> {
    RUNTIME.execute(&node(op, attrs), &inputs.iter().copied().cloned().collect::<Vec<_>>()).unwrap()
}

pub fn run(op: &str, inputs: &[&Tensor], attrs: Attrs) -> Tensor {
    all(op, inputs, attrs).remove(0)
}

pub fn cast(x: &Tensor, dtype: DType) -> Tensor {
    run("Cast", &[x], &[("DstT", dtype.into())])
}

pub fn ints(values: &[usize]) -> Tensor {
    Tensor::vector(&values.iter().map(|&value| value as i32).collect::<Vec<_>>())
}

/// Seeded numbers between -1 and 1.
pub fn noise(shape: &[usize], dtype: DType) -> Tensor {
    let wave = |at: usize, rate: f64| ((at * at % 7919 + at) as f64 * rate).sin();
    let values = (0..shape.iter().product())
        .map(|at| Complex64::new(wave(at + shape.len(), 1.7), wave(at, 2.3)));
    cast(&Tensor::from_slice(shape, &values.collect::<Vec<_>>()).unwrap(), dtype)
}

pub fn numbers(x: &Tensor) -> Vec<Complex64> {
    cast(x, DType::C128).as_slice().unwrap().to_vec()
}

pub fn inner(a: &Tensor, b: &Tensor) -> Tensor {
    assert_eq!(a.shape(), b.shape());
    Tensor::scalar(numbers(a).iter().zip(numbers(b)).map(|(a, b)| a * b).sum::<Complex64>())
}

pub fn window(format: &str, steps: &[(&'static str, [i64; 2])]) -> Vec<(&'static str, Attr)> {
    let list = |[down, across]: [i64; 2]| {
        if format == "NCHW" { [1, 1, down, across] } else { [1, down, across, 1] }
    };
    let lists = steps.iter().map(|&(name, sizes)| (name, list(sizes).to_vec().into()));
    lists.chain([("padding", "SAME".into()), ("data_format", format.into())]).collect()
}

/// The gradient for each input of a node that has all of its attributes, given those for its
/// outputs. `describe` is what the gradient function is told of an input.
pub fn backward(
    node: &Node,
    [inputs, outputs, incoming]: [&[Tensor]; 3],
    describe: fn(&Tensor) -> TensorInfo,
) -> Result<Vec<Option<Tensor>>> {
    let mut values = [inputs, outputs, incoming].map(<[Tensor]>::to_vec).to_vec();
    let edges = |id: u32| (0..values[id as usize].len()).map(move |at| NodeId(id).output(at));
    let [xs, ys, dys] = [0, 1, 2].map(|id| Vec::from_iter(edges(id)));
    let (node, infos) = (node.clone().with_inputs(xs), Vec::from_iter(inputs.iter().map(describe)));
    let (schema, mut patch) = (RUNTIME.op(node.op()).unwrap(), Patch::starting_at(NodeId(3)));
    let results = schema.rules.gradient(&node, &Vec::from_iter(&infos), &ys, &dys, &mut patch)?;

    let value =
        |values: &[Vec<Tensor>], at: Output| values[at.node.index()][at.index as usize].clone();
    for edit in patch.into_edits().1 {
        let Edit::Add(step) = edit else { panic!("a gradient only adds nodes") };
        let operands = Vec::from_iter(step.inputs().iter().map(|&at| value(&values, at)));
        values.push(RUNTIME.execute(&step, &operands)?);
    }
    Ok(results.into_iter().map(|result| result.map(|at| value(&values, at))).collect())
}
