//! Reads a recurrent loop's body as a sum and an elementwise program.

use tenon_abi::{DType, Node, Output, Tensor};

use super::step::Step;
use crate::remapping::elementwise::is_elementwise;

const MAX_OPS: usize = 16;
const MAX_STATES: usize = 4;
const MAX_TERMS: usize = 4;

/// `steps[t] + state * weights + biases`.
pub(super) struct Sum {
    /// Outside the loop: the list that the body reads, and the tensor that it was made from.
    pub list: Output,
    pub steps: Output,
    pub weights: Tensor,
    pub biases: Vec<Tensor>,
}

#[derive(Clone, Copy)]
enum Operand {
    Gate(usize),
    State(usize),
    Op(usize),
}

pub(super) struct Cell {
    pub sum: Sum,
    /// Into how many parts the sum is split.
    pub gates: usize,
    /// The loop variables that are states. The product reads the first.
    pub states: Vec<usize>,
    ops: Vec<(Output, String, Vec<Operand>)>,
    results: Vec<Operand>,
}

struct Reader<'s, 'a> {
    step: &'s Step<'a>,
    product: Output,
    /// The sum, the value in the body that it is, and the number of its parts.
    sum: Option<(Sum, Output, usize)>,
    states: Vec<usize>,
    ops: Vec<(Output, String, Vec<Operand>)>,
}

impl Cell {
    /// The cell that updates the product's input, the `wanted` variables and all that they need.
    pub fn read(step: &Step, product: Output, wanted: &[usize]) -> Option<Self> {
        let states = vec![step.variable(*step.found.at(product).inputs().first()?)?];
        let mut reader = Reader { step, product, sum: None, states, ops: Vec::new() };
        wanted.iter().try_for_each(|&index| reader.state(index).map(drop))?;
        let mut results = Vec::new();
        while let Some(&state) = reader.states.get(results.len()) {
            results.push(reader.operand(step.next(state)?, MAX_OPS)?);
        }
        let (sum, _, gates) = reader.sum.filter(|_| (1..=MAX_OPS).contains(&reader.ops.len()))?;
        Some(Self { sum, gates, states: reader.states, ops: reader.ops, results })
    }

    /// The fused op, with no inputs yet.
    pub fn to_node(&self) -> Node {
        let number = |operand: &Operand| match *operand {
            Operand::Gate(gate) => gate as i64,
            Operand::State(state) => (self.gates + state) as i64,
            Operand::Op(op) => (self.gates + self.states.len() + op) as i64,
        };
        let pairs =
            self.ops.iter().flat_map(|(_, _, operands)| [operands.first(), operands.get(1)]);
        Node::new("_TenonRecurrence", &[])
            .with_attr("ops", self.ops.iter().map(|(_, op, _)| op.as_str()).collect::<Vec<_>>())
            .with_attr(
                "operands",
                pairs.map(|operand| operand.map_or(-1, number)).collect::<Vec<_>>(),
            )
            .with_attr("results", self.results.iter().map(number).collect::<Vec<_>>())
    }
}

impl Reader<'_, '_> {
    fn state(&mut self, index: usize) -> Option<Operand> {
        if !self.states.contains(&index) {
            self.states.push(index);
        }
        let position = self.states.iter().position(|&state| state == index)?;
        (position < MAX_STATES).then_some(Operand::State(position))
    }

    fn operand(&mut self, value: Output, depth: usize) -> Option<Operand> {
        let (step, value) = (self.step, self.step.source(value));
        let node = step.found.at(value);
        if let Some(index) = step.variable(value) {
            return self.state(index);
        }
        if let Some(op) = self.ops.iter().position(|(known, ..)| *known == value) {
            return Some(Operand::Op(op));
        }
        if let ("Split", &[axis, whole]) = (node.op(), node.inputs()) {
            let parts =
                node.attr("num_split").ok().filter(|&parts| (value.index as usize) < parts)?;
            matches!(step.integer(axis)?, 1 | -1).then_some(())?;
            return self
                .is_sum(step.source(whole), parts)
                .then_some(Operand::Gate(value.index as usize));
        }
        if self.is_sum(value, 1) {
            return Some(Operand::Gate(0));
        }
        let is_standard = is_elementwise(node) && !node.op().starts_with('_');
        let depth = depth.checked_sub(1).filter(|_| is_standard && self.ops.len() <= MAX_OPS)?;
        let operands = node.inputs().iter().map(|&input| self.operand(input, depth));
        let operands = operands.collect::<Option<_>>()?;
        self.ops.push((value, node.op().into(), operands));
        Some(Operand::Op(self.ops.len() - 1))
    }

    /// Whether a value is the cell's sum, which is the first that is found.
    fn is_sum(&mut self, value: Output, parts: usize) -> bool {
        if self.sum.is_none() {
            self.sum = self.read_sum(value).map(|sum| (sum, value, parts));
        }
        self.sum.as_ref().is_some_and(|&(_, known, count)| (known, count) == (value, parts))
    }

    fn read_sum(&self, value: Output) -> Option<Sum> {
        let step = self.step;
        let (mut pending, mut biases, mut terms) = (vec![value], Vec::new(), Vec::new());
        while let Some(term) = pending.pop().map(|term| step.source(term)) {
            (pending.len() + biases.len() + terms.len() < MAX_TERMS).then_some(())?;
            let node = step.found.at(term);
            match (node.op(), step.constant(term)) {
                (_, Some(bias)) => biases.push(bias),
                ("Add" | "AddV2" | "BiasAdd", _) => pending.extend(node.inputs()),
                _ => terms.push(term),
            }
        }
        terms.sort_by_key(|&term| term == self.product);
        let [item, product] = terms[..] else { return None };
        let (read, matmul) = (step.found.at(item), step.found.at(product));
        let (&[list, place, _], &[_, weights]) = (read.inputs(), matmul.inputs()) else {
            return None;
        };
        let (list, weights) = (step.invariant(step.variable(list)?)?, step.constant(weights)?);
        let source = &step.graph[list.node];
        let fits = product == self.product
            && ["transpose_a", "transpose_b"].iter().all(|flag| matmul.attr(flag) != Ok(true))
            && (read.op(), source.op()) == ("TensorListGetItem", "TensorListFromTensor")
            && source.controls().is_empty()
            && step.is_counter(place)
            && biases.iter().chain([&weights]).all(|constant| constant.dtype() == DType::F32);
        let steps = *source.inputs().first().filter(|_| fits)?;
        (step.graph.info(steps).dtype == DType::F32).then_some(Sum { list, steps, weights, biases })
    }
}
