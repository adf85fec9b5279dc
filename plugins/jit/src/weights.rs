//! Passes a call, branch or loop the values of its frozen variables, in place of their handles,
//! which no compiler could take.

use std::collections::{BTreeMap, HashMap};

use tenon_abi::{
    Attr, DType, Function, FunctionRef, Graph, Node, NodeId, Output, PartialShape, Result, Tensor,
};

use crate::admission::selectors;

/// The variables' values, by their positions among a node's inputs or a function's arguments.
type Weights = BTreeMap<usize, Tensor>;

/// Replaces the node, if it takes such handles and only reads them. Says whether it did.
pub fn pass_by_value(graph: &mut dyn Graph, id: NodeId) -> Result<bool> {
    let old = graph[id].clone();
    let frozen = |(position, &input): (usize, &Output)| {
        let info = Some(graph.info(input)).filter(|info| info.dtype == DType::RESOURCE)?;
        Some((position, info.held()?.constant()?.clone()))
    };
    let weights: Weights = old.inputs().iter().enumerate().filter_map(frozen).collect();
    if weights.is_empty() || old.functions().next().is_none() {
        return Ok(false);
    }
    let Some(mut node) = retype_caller(graph, &old, &weights) else { return Ok(false) };
    let mut patch = graph.patch();
    for (&position, value) in &weights {
        node.inputs_mut()[position] = patch.constant(value.clone());
    }
    let new = patch.add_node(node);
    for index in 0..graph.outputs(id).len() {
        let is_handle = is_loop(&old) && weights.contains_key(&index);
        let value = if is_handle { old.inputs()[index] } else { new.output(index) };
        patch.replace(id.output(index), value);
    }
    patch.replace_control(id, new);
    graph.apply(patch).map(|()| true)
}

fn is_loop(node: &Node) -> bool {
    node.op().ends_with("While")
}

/// The node with new functions, and the attributes that suit its new inputs.
fn retype_caller(graph: &mut dyn Graph, old: &Node, weights: &Weights) -> Option<Node> {
    let shift = |(position, value): (&usize, &Tensor)| {
        Some((position.checked_sub(selectors(old))?, value.clone()))
    };
    let args: Weights = weights.iter().map(shift).collect::<Option<_>>()?;
    let mut node = old.clone();
    for (name, attr) in old.attrs.iter() {
        let mut retype = |callee: &FunctionRef| {
            let function = graph.function(callee.name()).ok()?;
            let function = retype_function(graph, &function, &args, name == "body")?;
            Some(FunctionRef::new(&graph.define(callee.name(), function).ok()?))
        };
        let new: Attr = match name {
            "f" | "cond" | "body" | "then_branch" | "else_branch" => retype(&attr.get()?)?.into(),
            "branches" => {
                let branches: Vec<FunctionRef> = attr.get()?;
                branches.iter().map(retype).collect::<Option<Vec<_>>>()?.into()
            }
            "T" | "Tin" => updated::<DType>(attr.get()?, &args, Tensor::dtype).into(),
            "output_shapes" if is_loop(old) => {
                updated::<PartialShape>(attr.get()?, &args, |value| value.shape().into()).into()
            }
            _ => continue,
        };
        node.attrs.set(name, new);
    }
    Some(node)
}

fn updated<T>(mut items: Vec<T>, weights: &Weights, describe: fn(&Tensor) -> T) -> Vec<T> {
    for (position, item) in items.iter_mut().enumerate() {
        weights.get(&position).into_iter().for_each(|value| *item = describe(value));
    }
    items
}

/// The function for values in place of the handles `args`, if it does nothing but read them and,
/// as a loop's body, pass them on.
fn retype_function(
    graph: &mut dyn Graph,
    old: &Function,
    args: &Weights,
    is_body: bool,
) -> Option<Function> {
    let invariants = old.invariants();
    (!is_body || args.keys().all(|index| invariants.contains(index))).then_some(())?;
    let mut function = Function::default();
    let (mut ids, mut handles) = (Vec::new(), HashMap::<Output, Tensor>::new());
    for node in old.nodes() {
        let inputs = node
            .inputs()
            .iter()
            .map(|input| Some(Output { node: *ids.get(input.node.index())?, ..*input }));
        let controls = node.controls().iter().map(|id| ids.get(id.index()).copied());
        let node = (node.clone().with_inputs(inputs.collect::<Option<Vec<_>>>()?))
            .with_controls(controls.collect::<Option<Vec<_>>>()?);
        let given = |(position, input)| Some((position, handles.get(input)?.clone()));
        let mut weights: Weights = node.inputs().iter().enumerate().filter_map(given).collect();
        let index = node.attr::<usize>("index").ok();
        if node.op() == "_Arg" {
            weights.extend(args.get(&index?).map(|value| (0, value.clone())));
        }
        let passes_on = matches!(node.op(), "_Arg" | "Identity") || is_loop(&node);
        let node = match (node.op(), weights.get(&0).map(Tensor::dtype)) {
            _ if weights.is_empty() => node,
            ("_Arg", Some(dtype)) => {
                Node::new("_Arg", &[]).with_attr("T", dtype).with_attr("index", index? as i64)
            }
            ("Identity", Some(dtype)) => node.with_attr("T", dtype),
            ("_Retval", Some(dtype)) if is_body && args.contains_key(&index?) => {
                node.with_attr("T", dtype)
            }
            ("ReadVariableOp" | "ResourceGather", Some(dtype)) => {
                read(&mut function, &node, dtype)?
            }
            _ if node.functions().next().is_some() => retype_caller(graph, &node, &weights)?,
            _ => return None,
        };
        let id = function.add(node);
        ids.push(id);
        let passed = weights.into_iter().filter(|_| passes_on);
        handles.extend(passed.map(|(position, value)| (id.output(position), value)));
    }
    Some(function)
}

/// The node that does to a value what `node` did to a variable.
fn read(function: &mut Function, node: &Node, dtype: DType) -> Option<Node> {
    (node.attr("dtype") == Ok(dtype)).then_some(())?;
    let new = match *node.inputs() {
        [value, indices] => {
            let batch_dims = node.attr::<i64>("batch_dims").unwrap_or(0);
            let axis = function.add(Node::constant(Tensor::scalar(batch_dims))).output(0);
            Node::new("GatherV2", &[value, indices, axis])
                .with_attr("batch_dims", batch_dims)
                .with_attr("Tparams", dtype)
                .with_attr("Tindices", node.attr::<DType>("Tindices").ok()?)
                .with_attr("Taxis", DType::I64)
        }
        _ => Node::new("Identity", node.inputs()).with_attr("T", dtype),
    };
    Some(new.with_name(node.name()).with_controls(node.controls().iter().copied()))
}
