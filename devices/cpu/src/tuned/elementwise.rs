//! Elementwise ops, alone or as a fused program.

use smallvec::SmallVec;
use tenon_abi::{
    CPU, Call, Context, DType, KernelDef, Node, Prepare, Registrar, Result, Shape, Tensor, bail,
    ensure, status,
};
use tenon_cpu_math::{Activation, Binary, Operand, Step, Unary};

use super::def;
use crate::backend::Backend;
use crate::numeric::{Loop, map};

const BINARY: [(&str, Binary); 10] = [
    ("Add", Binary::Add),
    ("AddV2", Binary::Add),
    ("Sub", Binary::Sub),
    ("Mul", Binary::Mul),
    ("Div", Binary::Div),
    ("RealDiv", Binary::Div),
    ("DivNoNan", Binary::DivNoNan),
    ("Maximum", Binary::Maximum),
    ("Minimum", Binary::Minimum),
    ("SquaredDifference", Binary::SquaredDifference),
];

const UNARY: [(&str, Unary); 10] = [
    ("Neg", Unary::Neg),
    ("Abs", Unary::Abs),
    ("Square", Unary::Square),
    ("Sqrt", Unary::Sqrt),
    ("Rsqrt", Unary::Rsqrt),
    ("Reciprocal", Unary::Reciprocal),
    ("Exp", Unary::Exp),
    ("Log", Unary::Log),
    ("Erf", Unary::Erf),
    ("Erfc", Unary::Erfc),
];

/// The activations that are TensorFlow ops as well.
const ACTIVATION_OPS: [&str; 5] = ["Relu", "Relu6", "LeakyRelu", "Sigmoid", "Tanh"];

pub(super) fn register(registrar: &mut Registrar) {
    let single =
        BINARY.iter().map(|op| op.0).chain(UNARY.iter().map(|op| op.0)).chain(ACTIVATION_OPS);
    for op in single.chain(["_TenonActivation", "_TenonElementwise"]) {
        registrar.kernel(def(op), |node| {
            let (backend, steps) = (Backend::of(&**node)?, steps(node.node, node.inputs.len())?);
            Ok(move |call: &mut Call| {
                let inputs = call.take_rest();
                let output = evaluate(backend, &**call, &steps, inputs)?;
                call.set_output(0, output)
            })
        });
    }
    registrar.kernel(def("BiasAdd"), bias_add);
    for op in ["Exp", "Log", "Erf", "Erfc", "Sigmoid", "Tanh"] {
        let halves = KernelDef::new(op, CPU).rank(1).types("T", &[DType::F16, DType::BF16]);
        registrar.kernel(halves, widened);
    }
}

/// A function of 16-bit floats, which are converted in blocks.
fn widened(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let (Backend(isa), function) = (Backend::of(&**node)?, unary(node.node, node.node.op())?);
    let inner = Loop::of_runs(move |from, to| function.map(isa, from, to)).costing(2);
    Ok(move |call: &mut Call| {
        let [x] = call.take_inputs()?;
        let y = map(&**call, &inner, &[&x], x.dtype())?;
        call.set_output(0, y)
    })
}

fn unary(node: &Node, name: &str) -> Result<Unary> {
    match UNARY.iter().find(|op| op.0 == name) {
        Some(&(_, op)) => Ok(op),
        None => activation(node, name).map(Unary::Activation),
    }
}

fn bias_add(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    if node.attr::<String>("data_format")? != "NHWC" {
        bail!(Unimplemented, "the channels are not last");
    }
    let backend = Backend::of(&**node)?;
    Ok(move |call: &mut Call| {
        let mut inputs = call.take_inputs::<2>()?;
        let [value, bias] = [inputs[0].shape(), inputs[1].shape()];
        ensure!(
            value.len() >= 2,
            "the input must have at least 2 dimensions, not the shape {value:?}"
        );
        ensure!(
            bias == &value[value.len() - 1..],
            "a bias of shape {bias:?} does not fit {value:?}"
        );
        let output = evaluate(backend, &**call, &[Step::Binary(Binary::Add, 0, 1)], &mut inputs)?;
        call.set_output(0, output)
    })
}

/// The activation with this name; `node` has the slope of a leaky one.
pub(super) fn activation(node: &Node, name: &str) -> Result<Activation> {
    Ok(match name {
        "Identity" => Activation::Identity,
        "Relu" => Activation::Relu,
        "Relu6" => Activation::Relu6,
        "LeakyRelu" => Activation::LeakyRelu(node.attr("alpha")?),
        "Sigmoid" => Activation::Sigmoid,
        "Tanh" => Activation::Tanh,
        "Silu" => Activation::Silu,
        "HardSwish" => Activation::HardSwish,
        "Gelu" => Activation::Gelu,
        "GeluTanh" => Activation::GeluTanh,
        _ => bail!(Unimplemented, "{name} has no vectorised form"),
    })
}

/// A node's chain, whose first `inputs` values are given.
pub(super) fn steps(node: &Node, inputs: usize) -> Result<Vec<Step>> {
    let (names, operands): (Vec<String>, Vec<i64>) = match node.op() {
        "_TenonElementwise" | "_TenonRecurrence" => (node.attr("ops")?, node.attr("operands")?),
        "_TenonActivation" => (vec![node.attr("activation")?], vec![0, -1]),
        op => (vec![op.to_owned()], vec![0, 1]),
    };
    ensure!(!names.is_empty() && operands.len() == 2 * names.len(), "each op needs two operands");
    let step = |(position, name): (usize, &String)| {
        let value = |side: usize| {
            let index = operands[2 * position + side];
            let known = usize::try_from(index).ok().filter(|&index| index < inputs + position);
            known.ok_or_else(|| status!(InvalidArgument, "{name} reads the unknown value {index}"))
        };
        if let Some(&(_, op)) = BINARY.iter().find(|op| op.0 == name) {
            return Ok(Step::Binary(op, value(0)?, value(1)?));
        }
        Ok(Step::Unary(unary(node, name)?, value(0)?))
    };
    names.iter().enumerate().map(step).collect()
}

/// Runs `steps` over `inputs`, writing over one of them if it has no other reader.
pub(super) fn evaluate(
    backend: Backend,
    context: &dyn Context,
    steps: &[Step],
    inputs: &mut [Tensor],
) -> Result<Tensor> {
    let mut shape = Shape::from(inputs.first().map_or(&[][..], Tensor::shape));
    for input in inputs.iter().skip(1) {
        if *shape != *input.shape() {
            shape = tenon_geometry::broadcast(&shape, input.shape())?;
        }
    }
    let reused = inputs.iter().position(|input| input.is_unique() && input.shape() == &*shape);
    let mut output = match reused {
        Some(index) => std::mem::take(&mut inputs[index]),
        None => context.allocate(DType::F32, &shape)?,
    };
    let mut operands = SmallVec::<[Operand; 8]>::new();
    for (index, input) in inputs.iter().enumerate() {
        operands.push(match reused == Some(index) {
            true => Operand::Output,
            false => Operand::Values(input.as_slice()?, input.shape()),
        });
    }
    let values = output.as_mut_slice()?;
    backend.run(context, |cpu| cpu.elementwise(steps, &operands, &shape, values))?;
    Ok(output)
}

/// `tensor`, repeated to fill `shape`.
pub(super) fn broadcast_to(
    backend: Backend,
    context: &dyn Context,
    tensor: Tensor,
    shape: &[usize],
) -> Result<Tensor> {
    if tensor.shape() == shape {
        return Ok(tensor);
    }
    let fits = *tenon_geometry::broadcast(tensor.shape(), shape)? == *shape;
    ensure!(fits, "the shape {:?} does not broadcast to {shape:?}", tensor.shape());
    let mut output = context.allocate(DType::F32, shape)?;
    let copy = [Step::Unary(Unary::Activation(Activation::Identity), 0)];
    let (source, values) =
        ([Operand::Values(tensor.as_slice()?, tensor.shape())], output.as_mut_slice()?);
    backend.run(context, |cpu| cpu.elementwise(&copy, &source, shape, values))?;
    Ok(output)
}
