//! Small functions, and sessions to run them in.

use tenon_abi::{DType, Function, FunctionRef, Node, Output, Tensor};
use tenon_runtime::{Callable, Options, Phase, Runtime, Session};

#[derive(Default)]
pub struct Sketch {
    function: Function,
    args: i64,
}

impl Sketch {
    pub fn arg(&mut self, dtype: DType) -> Output {
        self.args += 1;
        self.add(Node::new("_Arg", &[]).with_attr("T", dtype).with_attr("index", self.args - 1))
    }

    pub fn add(&mut self, node: Node) -> Output {
        let name = format!("{}_{}", node.op(), self.function.nodes().len());
        self.function.add(node.with_name(&name)).output(0)
    }

    pub fn op(&mut self, op: &str, inputs: &[Output]) -> Output {
        self.add(Node::new(op, inputs))
    }

    pub fn constant(&mut self, value: Tensor) -> Output {
        self.add(Node::constant(value))
    }

    pub fn returning(mut self, results: &[Output]) -> Function {
        for (index, &result) in (0_i64..).zip(results) {
            self.add(Node::new("_Retval", &[result]).with_attr("index", index));
        }
        self.function
    }
}

/// Applies the ops named, in turn, to one float argument.
pub fn chain(ops: &str) -> Function {
    let mut sketch = Sketch::default();
    let x = sketch.arg(DType::F32);
    let y = ops.split(' ').fold(x, |value, op| sketch.op(op, &[value]));
    sketch.returning(&[y])
}

pub fn session(runtime: &Runtime, device: &str, passes: &str) -> Session {
    let mut options = Options::default();
    options.device = device.parse().unwrap();
    options.passes = passes.parse().unwrap();
    Session::new(runtime, Default::default(), &options)
}

/// Adds a function with its types filled in, as that of a model has them.
pub fn define(session: &Session, function: Function) -> FunctionRef {
    let complete = session.compile(function).unwrap().snapshot(Phase::Imported, None).unwrap();
    FunctionRef::new(&session.define("f", complete.function).unwrap())
}

/// Runs on `len` floats.
pub fn run(callable: &Callable, len: usize) -> Vec<Tensor> {
    callable.run(&[floats(len)]).unwrap()
}

pub fn floats(len: usize) -> Tensor {
    Tensor::vector(&Vec::from_iter((0..len).map(|index| 0.25 * index as f32 - 0.5)))
}

/// Why the first node of an op is where it is.
pub fn reason(callable: &Callable, inputs: &[Tensor], op: &str) -> String {
    callable.explain(inputs).unwrap().into_iter().find(|node| node.op == op).unwrap().reason
}
