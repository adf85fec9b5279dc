//! Joins elementwise ops into programs that make one pass over memory.

use tenon_abi::{Node, Output, Tensor};
use tenon_patterns::Site;

use super::epilogue::{Affine, activation_name};
use super::{ELEMENTWISE, look_alike};

const MAX_OPS: usize = 16;
const MAX_INPUTS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Input(Output),
    Step(usize),
}

/// Ops in order, each with its operands.
struct Program(Vec<(String, Vec<Operand>)>);

impl Program {
    fn of(node: &Node) -> Option<Self> {
        let inputs = || node.inputs().iter().map(|&input| Operand::Input(input));
        let name = match node.op() {
            ELEMENTWISE => {
                let (ops, indices): (Vec<String>, Vec<i64>) =
                    (node.attr("ops").ok()?, node.attr("operands").ok()?);
                (indices.len() == 2 * ops.len()).then_some(())?;
                let values: Vec<Operand> =
                    inputs().chain((0..ops.len()).map(Operand::Step)).collect();
                let operand = |&index: &i64| values.get(usize::try_from(index).ok()?).copied();
                let operands =
                    indices.chunks(2).map(|pair| pair.iter().filter_map(operand).collect());
                return Some(Self(ops.into_iter().zip(operands).collect()));
            }
            "AddV2" | "Add" | "Sub" | "Mul" | "RealDiv" | "Div" | "DivNoNan" | "Maximum"
            | "Minimum" | "SquaredDifference" | "Neg" | "Abs" | "Square" | "Sqrt" | "Rsqrt"
            | "Reciprocal" | "Exp" | "Log" | "Erf" | "Erfc" => node.op().into(),
            // A program has no place for a slope.
            _ => activation_name(node).filter(|name| name != "LeakyRelu")?,
        };
        Some(Self(vec![(name, inputs().collect())]))
    }

    /// The program that first computes one of its inputs by another program.
    fn after(self, mut first: Self, input: Output) -> Self {
        let count = first.0.len();
        let moved = |operand| match operand {
            Operand::Step(step) => Operand::Step(count + step),
            Operand::Input(value) if value == input => Operand::Step(count - 1),
            other => other,
        };
        let steps = self.0.into_iter();
        first.0.extend(steps.map(|(op, operands)| (op, operands.into_iter().map(moved).collect())));
        first
    }

    fn to_node(&self) -> Option<Node> {
        let mut inputs = Vec::new();
        for &operand in self.0.iter().flat_map(|(_, operands)| operands) {
            match operand {
                Operand::Input(value) if !inputs.contains(&value) => inputs.push(value),
                _ => {}
            }
        }
        let index = |operand: Option<&Operand>| match operand {
            Some(Operand::Input(value)) => inputs.iter().position(|input| input == value),
            Some(Operand::Step(step)) => Some(inputs.len() + step),
            None => None,
        };
        let pairs = self.0.iter().flat_map(|(_, operands)| [operands.first(), operands.get(1)]);
        let operands: Vec<i64> =
            pairs.map(|operand| index(operand).map_or(-1, |i| i as i64)).collect();
        let ops: Vec<&str> = self.0.iter().map(|(op, _)| op.as_str()).collect();
        (ops.len() <= MAX_OPS && inputs.len() <= MAX_INPUTS).then(|| {
            Node::new(ELEMENTWISE, &inputs).with_attr("ops", ops).with_attr("operands", operands)
        })
    }
}

pub(super) fn is_elementwise(node: &Node) -> bool {
    Program::of(node).is_some()
}

/// Takes in one input that nothing else reads. A smaller one stays out, or broadcasting would
/// repeat its work.
pub(super) fn fuse(site: &Site) -> Option<Output> {
    let is_private = |input: Output| {
        let uses = site.graph.uses(input.node);
        uses.len() <= 2 && uses.iter().all(|edge| edge.consumer == site.value.node)
    };
    is_elementwise(site.node).then_some(())?;
    site.node.inputs().iter().find_map(|&input| {
        let fits = is_private(input) && look_alike(site.dims(input), site.dims(site.value));
        let first = Program::of(site.source(input).filter(|_| fits)?)?;
        site.add_if_supported(Program::of(site.node)?.after(first, input).to_node()?)
    })
}

/// A batch norm that no convolution could absorb, as a program that its activation can join.
pub(super) fn lower_batch_norm(site: &Site) -> Option<Output> {
    let Affine { x, scale, shift } = Affine::of_batch_norm(site)?;
    let [scale, shift] = [scale, shift].map(|numbers| site.add_constant(Tensor::vector(&numbers)));
    let scaled = ("Mul".into(), vec![Operand::Input(x), Operand::Input(scale)]);
    let shifted = ("AddV2".into(), vec![Operand::Step(0), Operand::Input(shift)]);
    site.add_if_supported(Program(vec![scaled, shifted]).to_node()?)
}
