//! `libraries` uses a fake PJRT library. The other modules need a real one, named by
//! `TENON_PJRT_LIBRARY`, and so run only with `--ignored`, as in `.ci/xla`.

mod flow;
mod libraries;
mod recorded;
mod semantics;

use std::path::Path;
use std::sync::LazyLock;

use tenon_abi::{DType, Function, Node, Output, Result, Tensor};
use tenon_runtime::{Callable, Options, Passes, Runtime, Session};
use {tenon_cpu as _, tenon_data as _, tenon_jit as _, tenon_ops as _, tenon_pjrt as _};

static REAL: LazyLock<Runtime> = LazyLock::new(|| {
    let library = std::env::var("TENON_PJRT_LIBRARY").expect("TENON_PJRT_LIBRARY is not set");
    runtime_with(library.as_ref())
});

fn runtime_with(library: &Path) -> Runtime {
    let runtime = Runtime::builder().threads(1).plugin(library).build().unwrap();
    runtime.set("jit.constant_folding", "false").unwrap();
    runtime
}

/// A session that runs its nodes as they are, with no fallback.
fn session(runtime: &Runtime, device: &str) -> Session {
    let mut options = Options::default();
    (options.device, options.fallback) = (device.parse().unwrap(), false);
    options.passes = Passes::none();
    Session::new(runtime, Default::default(), &options)
}

fn op(name: &str) -> Node {
    Node::new(name, &[])
}

/// A function under construction.
#[derive(Default)]
struct Graph {
    function: Function,
    arguments: i64,
}

impl Graph {
    fn argument(&mut self, dtype: DType) -> Output {
        self.arguments += 1;
        self.add(op("_Arg").with_attr("T", dtype).with_attr("index", self.arguments - 1), &[])
    }

    fn constant(&mut self, value: Tensor) -> Output {
        self.add(Node::constant(value), &[])
    }

    fn add(&mut self, node: Node, inputs: &[Output]) -> Output {
        self.function.add(node.with_inputs(inputs.iter().copied())).output(0)
    }

    fn returning(mut self, results: &[Output]) -> Function {
        for (index, &result) in results.iter().enumerate() {
            self.add(op("_Retval").with_attr("index", index as i64), &[result]);
        }
        self.function
    }
}

/// A function that is one node, of these arguments.
fn single(session: &Session, node: Node, inputs: &[Tensor]) -> Result<Callable> {
    let mut graph = Graph::default();
    let arguments: Vec<Output> = inputs.iter().map(|input| graph.argument(input.dtype())).collect();
    let result = graph.add(node, &arguments);
    session.compile(graph.returning(&[result]))
}
