//! Computes before a `While` loop what its body would compute in every step.
//!
//! A loop may take no step, so only what cannot fail is moved: `float32` arithmetic whose shapes
//! are known to fit. The results reach the body as new loop variables.

use std::collections::HashMap;

use tenon_abi::{
    DType, Dim, Function, Graph, Node, NodeId, Output, PartialShape, Patch, Tensor, TensorInfo,
};

use super::{Loop, argument_index, renumbered};

/// A value of the body that is the same in every step.
#[derive(Clone)]
struct Invariant {
    /// The same value, outside the loop.
    outside: Output,
    info: TensorInfo,
    /// Whether the body computes it, rather than being given it or folding it.
    is_computed: bool,
}

struct Hoister<'a> {
    graph: &'a dyn Graph,
    body: &'a [Node],
    patch: Patch,
    invariants: HashMap<Output, Invariant>,
}

/// Edits the loop, and returns a patch with the nodes that it now reads; `None` if there are none.
pub(super) fn hoist(graph: &dyn Graph, found: &mut Loop) -> Option<Patch> {
    let (body, patch) = (found.body.nodes(), graph.patch());
    let mut hoister = Hoister { graph, body, patch, invariants: HashMap::new() };
    hoister.find_invariants(found);
    let (body, added) = hoister.new_body(found.node.inputs().len());
    let patch = (!added.is_empty()).then_some(hoister.patch)?;

    let mut types: Vec<DType> = found.node.attr("T").ok()?;
    let mut shapes: Vec<PartialShape> = found.node.attr("output_shapes").unwrap_or_default();
    let mut inputs = found.node.inputs().to_vec();
    for (value, dtype) in added {
        found.cond.add(marker("_Arg", &[], inputs.len(), dtype));
        shapes.extend((!shapes.is_empty()).then(PartialShape::default));
        types.push(dtype);
        inputs.push(value);
    }
    let node = std::mem::take(&mut found.node).with_inputs(inputs);
    found.node = node.with_attr("T", types).with_attr("output_shapes", shapes);
    found.body = body;
    Some(patch)
}

fn marker(op: &str, inputs: &[Output], index: usize, dtype: DType) -> Node {
    Node::new(op, inputs).with_attr("index", index as i64).with_attr("T", dtype)
}

impl Hoister<'_> {
    fn find_invariants(&mut self, found: &Loop) {
        for (index, source) in found.updates() {
            if argument_index(found.at(source)) == Some(index)
                && let Some(&outside) = found.node.inputs().get(index)
            {
                let info = self.graph.info(outside).clone();
                self.invariants.insert(source, Invariant { outside, info, is_computed: false });
            }
        }
        for (index, node) in self.body.iter().enumerate() {
            if let Some(invariant) = self.invariant(node) {
                self.invariants.insert(NodeId(index as u32).output(0), invariant);
            }
        }
    }

    /// Repeats a node outside the loop, if it can be. The host drops the copies that get no use.
    fn invariant(&mut self, node: &Node) -> Option<Invariant> {
        let inputs = node.inputs().iter().map(|input| self.invariants.get(input));
        let inputs: Vec<&Invariant> = inputs.collect::<Option<_>>()?;
        node.controls().is_empty().then_some(())?;
        let constant = match (node.op(), &inputs[..]) {
            ("Identity", [input]) => return Some((*input).clone()),
            ("Const", []) => node.attr::<Tensor>("value").ok(),
            ("ReadVariableOp", [handle]) => handle.info.held()?.constant().cloned(),
            _ => None,
        };
        if let Some(constant) = constant {
            let outside = self.patch.constant(constant.clone());
            return Some(Invariant {
                outside,
                info: TensorInfo::of_constant(constant),
                is_computed: false,
            });
        }
        let infos: Vec<&TensorInfo> = inputs.iter().map(|input| &input.info).collect();
        let dims = safe_result(node, &infos)?;
        let copy = node.clone().with_inputs(inputs.iter().map(|input| input.outside));
        let info = TensorInfo::new(DType::F32, dims.into_iter().collect());
        Some(Invariant { outside: self.patch.add(copy), info, is_computed: true })
    }

    /// For `MatMul(list[i], weights)`, a list of that product for every step, made by one product.
    fn projection(&mut self, node: &Node) -> Option<Output> {
        let (&[item, weights], "MatMul") = (node.inputs(), node.op()) else { return None };
        let read = &self.body[item.node.index()];
        let (&[list, ..], "TensorListGetItem") = (read.inputs(), read.op()) else { return None };
        let (list, weights) = (self.invariants.get(&list)?, self.invariants.get(&weights)?);
        let source =
            self.graph.node(list.outside.node).filter(|n| n.op() == "TensorListFromTensor")?;
        let steps = source.inputs()[0];
        let info = self.graph.info(steps);
        let step =
            TensorInfo::new(info.dtype, info.shape.dims()?.get(1..)?.iter().copied().collect());
        let width = safe_result(node, &[&step, &weights.info])?[1].value().unwrap_or(-1);
        let is_plain = node.attr("transpose_a") != Ok(true) && node.controls().is_empty();
        is_plain.then_some(())?;

        let product = Node::new("BatchMatMulV2", &[steps, weights.outside]).with_name(node.name());
        let product =
            self.patch.add(product.with_attr("adj_y", node.attr("transpose_b") == Ok(true)));
        let shape = self.patch.constant(Tensor::vector(&[-1, i32::try_from(width).ok()?]));
        Some(self.patch.add(Node::new("TensorListFromTensor", &[product, shape])))
    }

    /// The body that takes the hoisted values as arguments after its `count`, and those values.
    fn new_body(&mut self, count: usize) -> (Function, Vec<(Output, DType)>) {
        // What only other hoisted nodes read need not come back in.
        let mut is_read = vec![false; self.body.len()];
        let mut projections = HashMap::new();
        for (index, node) in self.body.iter().enumerate().rev() {
            let is_hoisted = self.computed(index).is_some();
            let is_live = is_read[index] || matches!(node.op(), "_Retval" | "_Effects");
            let projection = if is_live && !is_hoisted { self.projection(node) } else { None };
            projections.extend(projection.map(|list| (index, list)));
            let inputs =
                &node.inputs()[..if projection.is_some() { 1 } else { node.inputs().len() }];
            let sources = inputs.iter().map(|input| &input.node).chain(node.controls());
            sources.filter(|_| is_live && !is_hoisted).for_each(|id| is_read[id.index()] = true);
        }

        let (mut body, mut added, mut moved) =
            (Function::default(), Vec::new(), Vec::<NodeId>::new());
        let mut pass_in = |body: &mut Function, value, dtype| {
            let index = count + added.len();
            let argument = body.add(marker("_Arg", &[], index, dtype));
            body.add(marker("_Retval", &[argument.output(0)], index, dtype));
            added.push((value, dtype));
            argument
        };
        for (index, node) in self.body.iter().enumerate() {
            let mut copy = renumbered(node, &moved);
            if let Some(&list) = projections.get(&index) {
                let list = pass_in(&mut body, list, DType::VARIANT).output(0);
                let any_shape = body.add(Node::constant(Tensor::vector(&[-1, -1]))).output(0);
                let read = &body.nodes()[copy.inputs()[0].node.index()];
                let inputs = [list, read.inputs()[1], any_shape];
                copy = read.clone().with_name(node.name()).with_inputs(inputs);
                copy.attrs.set("Tshape", DType::I32);
            }
            moved.push(match self.computed(index).filter(|_| is_read[index]) {
                Some(outside) => pass_in(&mut body, outside, DType::F32),
                None => body.add(copy),
            });
        }
        (body, added)
    }

    fn computed(&self, index: usize) -> Option<Output> {
        let invariant = self.invariants.get(&NodeId(index as u32).output(0))?;
        invariant.is_computed.then_some(invariant.outside)
    }
}

/// The shape of a node's `float32` result, if the node cannot fail on such inputs.
fn safe_result(node: &Node, inputs: &[&TensorInfo]) -> Option<Vec<Dim>> {
    let first = inputs.first().filter(|first| first.dtype == DType::F32)?.shape.dims()?;
    let second = inputs.get(1).and_then(|second| second.shape.dims());
    match node.op() {
        "Neg" | "Abs" | "Square" | "Sqrt" | "Rsqrt" | "Reciprocal" | "Exp" | "Log" | "Erf"
        | "Tanh" | "Sigmoid" | "Relu" | "Relu6" | "Softplus" | "Sin" | "Cos" => {
            Some(first.to_vec())
        }
        "Add" | "AddV2" | "Sub" | "Mul" | "RealDiv" | "Maximum" | "Minimum" | "Pow" => {
            let mut pair = [first, second?];
            pair.sort_by_key(|dims| dims.len());
            let mut dims = pair[1].to_vec();
            for (dim, &other) in dims.iter_mut().rev().zip(pair[0].iter().rev()) {
                *dim = if dim.value() == Some(1) { other } else { *dim };
                (other == *dim || other.value() == Some(1)).then_some(())?;
            }
            Some(dims)
        }
        "MatMul" => {
            let matrix = |dims: &[Dim], flag| {
                let &[rows, columns] = dims else { return None };
                Some(if node.attr(flag) == Ok(true) { [columns, rows] } else { [rows, columns] })
            };
            let ([rows, depth], [other, columns]) =
                (matrix(first, "transpose_a")?, matrix(second?, "transpose_b")?);
            (depth == other).then(|| vec![rows, columns])
        }
        "Transpose" => {
            let order = inputs.get(1)?.values().filter(|order| order.len() == first.len())?;
            (0..order.len()).all(|axis| order.contains(&axis.into())).then_some(())?;
            order.iter().map(|axis| Some(first[axis.size()?])).collect()
        }
        _ => None,
    }
}
