//! Moves a cluster's nodes into a function, and puts one node in their place.

use std::collections::{BTreeSet, HashMap, HashSet};

use tenon_abi::{
    DType, Function, FunctionRef, Graph, Node, NodeId, Output, Result, Tensor, TensorInfo,
};

use crate::CLUSTER;
use crate::admission::reads_only_shapes;
use crate::candidates::{Candidates, leave_out};
use crate::settings::Settings;

/// Replaces `members`, which are in order, unless they are not worth compiling.
pub fn replace(
    graph: &mut dyn Graph,
    members: &[NodeId],
    candidates: &Candidates,
    settings: &Settings,
) -> Result<()> {
    let target = &candidates[&members[0]].target;
    let working = working_nodes(graph, members);
    if working == 0 || (target.optional && working < settings.min_cluster_size) {
        let reason = match working {
            0 => "it only passes on values or works on shapes".to_owned(),
            _ => format!("its cluster would have {working} nodes, under jit.min_cluster_size"),
        };
        members.iter().for_each(|&id| leave_out(graph, id, target, &reason));
        return Ok(());
    }
    let cluster = Cluster::new(graph, members, candidates);
    let function = cluster.function(graph, settings.constant_folding);
    let name = graph.define("cluster", function)?;
    let types = |values: &[Output]| Vec::from_iter(values.iter().map(|&v| graph.info(v).dtype));
    let shapes = cluster.results.iter().map(|&result| graph.info(result).shape.clone());
    let waits = members.iter().flat_map(|&id| graph[id].controls().iter().copied());
    let node = Node::new(CLUSTER, &[&cluster.args[..], &cluster.fixed].concat())
        .with_name(&name)
        .with_device(&target.device)
        .with_controls(BTreeSet::from_iter(waits.filter(|id| !cluster.inside.contains(id))))
        .with_attr("f", FunctionRef::new(&name))
        .with_attr("Targs", types(&cluster.args))
        .with_attr("Tfixed", types(&cluster.fixed))
        .with_attr("Tresults", types(&cluster.results))
        .with_attr("shapes", Vec::from_iter(shapes))
        .with_attr("optional", target.optional);
    let mut patch = graph.patch();
    let id = patch.add_node(node);
    for (index, &result) in cluster.results.iter().enumerate() {
        patch.replace(result, id.output(index));
    }
    members.iter().for_each(|&member| patch.replace_control(member, id));
    graph.apply(patch)?;
    graph.explain(id, &format!("a cluster of {} nodes, compiled as one", members.len()));
    Ok(())
}

/// How many members do more than pass a value on, or compute a small one from shapes.
fn working_nodes(graph: &dyn Graph, members: &[NodeId]) -> usize {
    let mut from_shapes = HashSet::new();
    for &id in members {
        let inputs = graph[id].inputs();
        let is_derived = |input: &Output| from_shapes.contains(&input.node);
        let is_derived = inputs.iter().any(is_derived)
            && inputs.iter().all(|input| is_derived(input) || graph[input.node].op() == "Const")
            && graph.outputs(id).iter().all(TensorInfo::is_small);
        if is_derived || reads_only_shapes(&graph[id]) {
            from_shapes.insert(id);
        }
    }
    members.iter().filter(|&&id| !from_shapes.contains(&id) && graph[id].op() != "Identity").count()
}

/// A cluster, by the values that cross its edge.
struct Cluster<'a> {
    members: &'a [NodeId],
    inside: HashSet<NodeId>,
    /// Constants that are copied into the function. Large ones are `args`, and uploaded once.
    constants: Vec<Output>,
    args: Vec<Output>,
    /// Arguments whose values are compiled in.
    fixed: Vec<Output>,
    results: Vec<Output>,
}

impl<'a> Cluster<'a> {
    fn new(graph: &dyn Graph, members: &'a [NodeId], candidates: &Candidates) -> Self {
        let inside: HashSet<NodeId> = members.iter().copied().collect();
        let wanted = wanted_values(graph, members, candidates);
        let [mut constants, mut args, mut fixed, mut results] = [(); 4].map(|()| Vec::new());
        let read = members.iter().flat_map(|&id| graph[id].inputs().iter().copied());
        for value in BTreeSet::from_iter(read.filter(|value| !inside.contains(&value.node))) {
            let (source, is_wanted) = (&graph[value.node], wanted.contains(&value));
            let is_constant = source.op() == "Const" && source.controls().is_empty();
            match is_constant && (is_wanted || graph.info(value).is_small()) {
                true => constants.push(value),
                false if is_wanted => fixed.push(value),
                false => args.push(value),
            }
        }
        for &id in members {
            let reads = graph.uses(id).iter().filter_map(|edge| Some((edge, edge.output()?)));
            let outside = reads.clone().filter(|(edge, _)| !inside.contains(&edge.consumer));
            let mut read: BTreeSet<u32> = outside.map(|(_, index)| index).collect();
            // A node that is only waited for is there to succeed or fail, so it must be computed.
            let is_plain = graph.info(id.output(0)).dtype.is_plain();
            read.extend((reads.count() == 0 && is_plain).then_some(0));
            results.extend(read.into_iter().map(|index| id.output(index as usize)));
        }
        Self { members, inside, constants, args, fixed, results }
    }

    fn function(&self, graph: &dyn Graph, folds: bool) -> Function {
        let mut function = Function::default();
        let mut values: HashMap<Output, Output> = HashMap::new();
        let marker = |op, inputs: &[Output], index: usize, dtype: DType| {
            Node::new(op, inputs).with_attr("index", index as i64).with_attr("T", dtype)
        };
        for (index, &value) in self.args.iter().chain(&self.fixed).enumerate() {
            let arg = marker("_Arg", &[], index, graph.info(value).dtype);
            values.insert(value, function.add(arg).output(0));
        }
        for &value in &self.constants {
            values.insert(value, function.add(graph[value.node].clone().with_device("")).output(0));
        }
        for &id in self.members {
            let inputs = graph[id].inputs().iter().map(|input| values[input]);
            let node = graph[id].clone().with_inputs(inputs).with_controls([]).with_device("");
            let may_fold = folds && graph.outputs(id).iter().all(TensorInfo::is_small);
            let outputs: Vec<Output> =
                match may_fold.then(|| fold(graph, &function, &node)).flatten() {
                    Some(folded) => {
                        let add =
                            |value| function.add(Node::constant(value).with_name(node.name()));
                        folded.into_iter().map(add).map(|constant| constant.output(0)).collect()
                    }
                    None => {
                        let copy = function.add(node);
                        (0..graph.outputs(id).len()).map(|index| copy.output(index)).collect()
                    }
                };
            values.extend(outputs.into_iter().enumerate().map(|(at, new)| (id.output(at), new)));
        }
        for (index, result) in self.results.iter().enumerate() {
            function.add(marker("_Retval", &[values[result]], index, graph.info(*result).dtype));
        }
        function
    }
}

/// The values that the compiler must know, and those that they follow from.
fn wanted_values(
    graph: &dyn Graph,
    members: &[NodeId],
    candidates: &Candidates,
) -> HashSet<Output> {
    let mut wanted = HashSet::new();
    for &id in members.iter().rev() {
        let inputs = graph[id].inputs();
        let is_wanted =
            (0..graph.outputs(id).len()).any(|index| wanted.contains(&id.output(index)));
        if is_wanted && !reads_only_shapes(&graph[id]) {
            wanted.extend(inputs);
        }
        wanted.extend(candidates[&id].fixed.iter().map(|&position| inputs[position]));
    }
    wanted
}

/// A node's outputs, if all that it reads in `function` is constant.
fn fold(graph: &dyn Graph, function: &Function, node: &Node) -> Option<Vec<Tensor>> {
    let constant = |input: &Output| {
        let source = &function.nodes()[input.node.index()];
        (source.op() == "Const").then(|| source.attr::<Tensor>("value").ok())?
    };
    let inputs: Vec<Tensor> = node.inputs().iter().map(constant).collect::<Option<_>>()?;
    let outputs = graph.evaluate(node, &inputs).ok()?;
    outputs.iter().all(|output| output.dtype().is_plain()).then_some(outputs)
}
