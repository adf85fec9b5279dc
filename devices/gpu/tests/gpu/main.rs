//! Tests that need an adapter, and fail without one. `tenon plugin check` tries every kernel on
//! small inputs; these add what only large inputs, limits and whole runs show.

mod errors;
mod kernels;
mod limits;
mod runs;

use std::sync::LazyLock;

use tenon_abi::{Function, Node, Output, Result, Tensor};
use tenon_runtime::{Callable, Options, Runtime, Session};
use {tenon_cpu as _, tenon_gpu as _, tenon_ops as _};

/// Shared, so that each pipeline is compiled once for all tests.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| runtime_with(&[]));

fn runtime_with(settings: &[(&str, &str)]) -> Runtime {
    let runtime = Runtime::new().expect("the plugins register");
    settings.iter().for_each(|(name, value)| runtime.set(name, value).expect("it is a setting"));
    runtime
}

/// Seeded numbers between -1 and 1.
fn noise(shape: &[usize]) -> Tensor {
    let mut state = shape.iter().fold(1, |seed: u32, &dim| seed.wrapping_mul(31) + dim as u32);
    let mut next = || {
        state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        (state >> 8) as f32 / (1 << 23) as f32 - 1.0
    };
    let numbers: Vec<f32> = (0..shape.iter().product()).map(|_: usize| next()).collect();
    Tensor::from_slice(shape, &numbers).expect("they fill the shape")
}

fn op(name: &str) -> Node {
    Node::new(name, &[])
}

fn windowed(name: &str, stride: i64, padding: &str) -> Node {
    op(name).with_attr("strides", vec![1, stride, stride, 1]).with_attr("padding", padding)
}

/// A function under construction.
#[derive(Default)]
struct Graph(Function);

impl Graph {
    fn arguments(&mut self, examples: &[Tensor]) -> Vec<Output> {
        let argument = |(index, example): (usize, &Tensor)| {
            self.add(
                op("_Arg").with_attr("T", example.dtype()).with_attr("index", index as i64),
                &[],
            )
        };
        examples.iter().enumerate().map(argument).collect()
    }

    fn constant(&mut self, value: Tensor) -> Output {
        self.add(Node::constant(value), &[])
    }

    fn add(&mut self, node: Node, inputs: &[Output]) -> Output {
        self.0.add(node.with_inputs(inputs.iter().copied())).output(0)
    }

    fn returning(mut self, results: &[Output]) -> Function {
        for (index, &result) in results.iter().enumerate() {
            self.add(op("_Retval").with_attr("index", index as i64), &[result]);
        }
        self.0
    }
}

/// Compiles for one device, with no fallback.
fn compile(runtime: &Runtime, device: &str, function: Function) -> Result<Callable> {
    let mut options = Options::default();
    (options.device, options.fallback) = (device.parse()?, false);
    Session::new(runtime, Default::default(), &options).compile(function)
}

/// A node's first output, computed on the GPU.
fn on_gpu(runtime: &Runtime, node: &Node, inputs: &[Tensor]) -> Result<Tensor> {
    let mut graph = Graph::default();
    let arguments = graph.arguments(inputs);
    let result = graph.add(node.clone(), &arguments);
    let callable = compile(runtime, "gpu:0", graph.returning(&[result]))?;
    let steps = callable.explain(inputs)?;
    let has_kernel = steps.iter().any(|step| step.op == node.op() && step.plugin == "gpu");
    assert!(has_kernel, "the GPU has no kernel for {}", node.op());
    Ok(callable.run(inputs)?.remove(0))
}

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor, what: &str) {
    assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{what}");
    let (Ok(got), Ok(want)) = (got.as_slice::<f32>(), want.as_slice::<f32>()) else {
        return assert_eq!(got, want, "{what}");
    };
    let largest = want.iter().fold(0.0, |most: f32, x| most.max(x.abs()));
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= 1e-4 * largest, "{what}: {got} for {want} at {index}");
    }
}

#[track_caller]
fn assert_agrees_with_cpu(runtime: &Runtime, node: Node, inputs: &[Tensor]) {
    let what = format!("{} of {:?}", node.op(), Vec::from_iter(inputs.iter().map(Tensor::shape)));
    let want = runtime.execute(&node, inputs).unwrap_or_else(|error| panic!("{what}: {error}"));
    let got = on_gpu(runtime, &node, inputs).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert_close(&got, &want[0], &what);
}
