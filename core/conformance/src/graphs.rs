//! Random graphs, made of what real models hold, for passes to work on.

use tenon_abi::{
    Bytes, DType, Dim, Function, FunctionRef, Node, NodeId, Output, PartialShape, Result, Tensor,
};
use tenon_runtime::Session;

use crate::cases::Dice;

/// Every value in a graph is `[batch, WIDTH]`, so that any can follow any other.
pub const WIDTH: usize = 16;
/// The graph asserts that its third input, a scalar, is above zero.
pub const INPUTS: usize = 3;

struct Builder<'a> {
    dice: &'a mut Dice,
    /// Holds the functions that the graph calls.
    session: &'a Session,
    graph: Function,
}

/// A graph with an assertion, and with a sum in a variable that each run adds to and returns.
pub fn draw(dice: &mut Dice, session: &Session) -> Result<Function> {
    let mut b = Builder { dice, session, graph: Function::default() };
    let rows = PartialShape::from_iter([Dim::UNKNOWN, WIDTH.into()]);
    let shapes: [_; INPUTS] = [rows.clone(), rows, PartialShape::of_rank(0)];
    let mut values = Vec::new();
    for (shape, index) in shapes.into_iter().zip(0i64..) {
        values.push(b.add(marker("_Arg", &[], DType::F32, index).with_attr("shape", shape)));
    }
    let gate = values.remove(INPUTS - 1);
    let assertion = b.assert_positive(gate);
    let assertion = b.add(Node::new("NoOp", &[]).with_controls([assertion])).node;
    for _ in 0..b.dice.between(4, 10) {
        let (x, y) = (values[values.len() - 1], b.dice.pick(&values));
        let value = b.step(x, y)?;
        // Keeping values small keeps rounding small.
        values.push(if b.dice.one_in(2) { b.call("Tanh", &[value]) } else { value });
    }
    let last = values[values.len() - 1];
    let guarded = b.add(Node::new("Identity", &[last]).with_controls([assertion]));
    let results = [guarded, b.dice.pick(&values), b.accumulate(gate)];
    for (value, index) in results.into_iter().zip(0i64..) {
        b.add(marker("_Retval", &[value], DType::F32, index));
    }
    Ok(b.graph)
}

/// Sets the variable that the graphs add to.
pub fn initializer(dice: &mut Dice, session: &Session) -> Function {
    let mut b = Builder { dice, session, graph: Function::default() };
    let inputs = [b.variable(), b.number(0.0)];
    let assign = b.call("AssignVariableOp", &inputs).node;
    b.add(Node::new("_Effects", &[]).with_controls([assign]));
    b.graph
}

fn marker(op: &str, inputs: &[Output], dtype: DType, index: i64) -> Node {
    Node::new(op, inputs).with_attr("T", dtype).with_attr("index", index)
}

impl Builder<'_> {
    /// Defines a function of three floats, whose results are of one type.
    fn function(
        &mut self,
        results: DType,
        body: impl FnOnce(&mut Builder, [Output; 3]) -> Vec<Output>,
    ) -> Result<FunctionRef> {
        let mut b = Builder { dice: self.dice, session: self.session, graph: Function::default() };
        let args = [0, 1, 2].map(|index| b.add(marker("_Arg", &[], DType::F32, index)));
        for (value, index) in body(&mut b, args).into_iter().zip(0..) {
            b.add(marker("_Retval", &[value], results, index));
        }
        Ok(FunctionRef::new(&self.session.define("function", b.graph)?))
    }

    /// Calls a step once, or twice in a loop. Part of its work is the same in every turn.
    fn call_or_loop(&mut self, x: Output, y: Output) -> Result<Output> {
        let step = self.function(DType::F32, |b, [count, x, y]| {
            let (one, invariant) = (b.number(1.0), b.call("Tanh", &[y]));
            vec![b.call("AddV2", &[count, one]), b.call("Sub", &[invariant, x]), y]
        })?;
        let inputs = [self.number(0.0), x, y];
        let node = if self.dice.one_in(2) {
            Node::new("PartitionedCall", &inputs)
                .with_attr("f", step)
                .with_attr("Tout", vec![DType::F32; 3])
        } else {
            let goes_on = self.function(DType::BOOL, |b, [count, ..]| {
                let inputs = [count, b.number(2.0)];
                vec![b.call("Less", &inputs)]
            })?;
            Node::new("StatelessWhile", &inputs).with_attr("cond", goes_on).with_attr("body", step)
        };
        Ok(self.add(node).node.output(1))
    }

    fn add(&mut self, node: Node) -> Output {
        let name = format!("{}_{}", node.op().trim_start_matches('_'), self.graph.nodes().len());
        self.graph.add(node.with_name(&name)).output(0)
    }

    fn call(&mut self, op: &str, inputs: &[Output]) -> Output {
        self.add(Node::new(op, inputs))
    }

    fn number(&mut self, value: f32) -> Output {
        self.add(Node::constant(Tensor::scalar(value)))
    }

    fn integers(&mut self, values: &[i32]) -> Output {
        self.add(Node::constant(Tensor::vector(values)))
    }

    /// Calls an op on `x` and on small random weights of this shape.
    fn weighted(&mut self, node: Node, x: Output, shape: &[usize]) -> Result<Output> {
        let mut weights = self.dice.tensor(DType::F32, shape)?;
        weights.as_mut_slice::<f32>()?.iter_mut().for_each(|weight| *weight /= 16.0);
        let weights = self.add(Node::constant(weights));
        Ok(self.add(node.with_inputs([x, weights])))
    }

    fn product(&mut self, x: Output, shape: [usize; 2]) -> Result<Output> {
        self.weighted(Node::new("MatMul", &[]), x, &shape)
    }

    fn reshape(&mut self, x: Output, shape: &[i32]) -> Output {
        let shape = self.integers(shape);
        self.call("Reshape", &[x, shape])
    }

    fn assert_positive(&mut self, x: Output) -> NodeId {
        let zero = self.number(0.0);
        let holds = self.call("Greater", &[x, zero]);
        let message = self.add(Node::constant(Tensor::scalar(Bytes::from("not positive"))));
        self.call("Assert", &[holds, message]).node
    }

    fn variable(&mut self) -> Output {
        let handle = Node::new("VarHandleOp", &[]).with_attr("shared_name", "sum");
        self.add(handle.with_attr("dtype", DType::F32).with_attr("shape", PartialShape::of_rank(0)))
    }

    fn accumulate(&mut self, x: Output) -> Output {
        let handle = self.variable();
        let update = self.call("AssignAddVariableOp", &[handle, x]).node;
        let read = Node::new("ReadVariableOp", &[handle]).with_attr("dtype", DType::F32);
        self.add(read.with_controls([update]))
    }

    fn step(&mut self, x: Output, y: Output) -> Result<Output> {
        let unary = self.dice.pick(&["Neg", "Neg", "Abs", "Relu", "Relu6", "Sigmoid", "Identity"]);
        let binary = self.dice.pick(&["AddV2", "AddV2", "Sub", "Mul", "Maximum"]);
        let activation = self.dice.pick(&["Relu", "Relu6", "Tanh", "Sigmoid", "Softmax"]);
        let number = self.dice.pick(&[0.0, 1.0, -1.0, 0.5, 2.0]);
        Ok(match self.dice.below(11) {
            0 => (0..2).fold(x, |x, _| self.call(unary, &[x])),
            1 | 2 => {
                let y = self.call(unary, &[y]);
                self.call(binary, &[x, y])
            }
            3 => {
                let inputs = [x, self.number(number)];
                self.call(binary, &inputs)
            }
            4 => {
                let (constant, twins) =
                    (self.number(number), [0, 1].map(|_| self.call(unary, &[x])));
                let folded = self.call("Square", &[constant]);
                let scaled = self.call("Mul", &[twins[1], folded]);
                self.call(binary, &[twins[0], scaled])
            }
            5 => {
                let x = self.product(x, [WIDTH, WIDTH])?;
                let x = self.weighted(Node::new("BiasAdd", &[]), x, &[WIDTH])?;
                self.call(activation, &[x])
            }
            6 => {
                let (base, narrow) =
                    (self.product(x, [WIDTH, WIDTH])?, self.product(x, [WIDTH, 2])?);
                let inputs = [self.product(narrow, [2, WIDTH])?, self.number(number)];
                let adapter = self.call("Mul", &inputs);
                self.call("AddV2", &[base, adapter])
            }
            7 => {
                let (swap, shape) = (self.integers(&[1, 0]), self.call("Shape", &[y]));
                let x = (0..2).fold(x, |x, _| self.call("Transpose", &[x, swap]));
                let flat = self.reshape(x, &[-1]);
                self.call("Reshape", &[flat, shape])
            }
            8 => {
                let last = self.integers(&[-1]);
                let mean = self.add(Node::new("Mean", &[x, last]).with_attr("keep_dims", true));
                self.call("Sub", &[x, mean])
            }
            9 => self.call_or_loop(x, y)?,
            _ => self.convolution(x, activation)?,
        })
    }

    /// Padding, a convolution, a batch norm as exporters spell it, an activation and pooling.
    fn convolution(&mut self, x: Output, activation: &str) -> Result<Output> {
        let image = self.reshape(x, &[-1, 4, 4, 1]);
        let border =
            self.add(Node::constant(Tensor::from_slice(&[4, 2], &[0, 0, 1, 1, 1, 1, 0, 0])?));
        let padded = self.call("Pad", &[image, border]);
        let slide = |op, by: i64| {
            Node::new(op, &[])
                .with_attr("strides", vec![1, by, by, 1])
                .with_attr("padding", "VALID")
        };
        let x = self.weighted(slide("Conv2D", 1), padded, &[3, 3, 1, 4])?;
        let x = self.weighted(Node::new("Mul", &[]), x, &[4])?;
        let x = self.weighted(Node::new("AddV2", &[]), x, &[4])?;
        let x = self.call(activation, &[x]);
        let pool = slide("MaxPool", 2).with_attr("ksize", vec![1i64, 2, 2, 1]);
        let x = self.add(pool.with_inputs([x]));
        Ok(self.reshape(x, &[-1, WIDTH as i32]))
    }
}
