//! Decides which nodes may be compiled, and by which device.

use std::collections::{BTreeSet, HashMap};

use tenon_abi::{Compiler, Graph, Host, Node, NodeId, Result};
use tenon_patterns::{must_compile, say_uncompiled};

use crate::admission::Admission;
use crate::settings::Settings;
use crate::{CLUSTER, weights};

/// How often an op's expansion may itself be expanded.
const MAX_EXPANSIONS: usize = 16;

/// Where a node is to be compiled.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub device: String,
    /// Whether it was placed elsewhere, and is compiled only in the hope of speed.
    pub optional: bool,
}

pub struct Candidate {
    pub target: Target,
    /// The positions of the inputs whose values the compiler must know.
    pub fixed: BTreeSet<usize>,
}

pub type Candidates = HashMap<NodeId, Candidate>;

struct Search<'a> {
    host: &'a dyn Host,
    compilers: Vec<(String, Box<dyn Compiler>)>,
    auto: bool,
    cpu_global_jit: bool,
}

/// The nodes that their compiler accepts. The others are expanded, or else told why not.
pub fn find(
    graph: &mut dyn Graph,
    host: &dyn Host,
    settings: &Settings,
    auto: bool,
) -> Result<Candidates> {
    let mut candidates = Candidates::new();
    // Finding the compilers opens every device, which a run that has no use for them is spared.
    if !auto && !any(graph, |node| must_compile(node) || !is_on_cpu(node)) {
        return Ok(candidates);
    }
    let compilers = graph.compilers();
    let search = Search { host, compilers, auto, cpu_global_jit: settings.cpu_global_jit };
    if search.compilers.is_empty() && (auto || any(graph, must_compile)) {
        say_uncompiled(host);
    }
    for _ in 0..MAX_EXPANSIONS {
        if !search.sweep(graph, &mut candidates)? {
            break;
        }
    }
    candidates.retain(|&id, _| graph.node(id).is_some());
    Ok(candidates)
}

fn any(graph: &dyn Graph, test: fn(&Node) -> bool) -> bool {
    graph.nodes().into_iter().any(|id| test(&graph[id]))
}

fn is_on_cpu(node: &Node) -> bool {
    node.device().starts_with("/device:CPU:")
}

impl Search<'_> {
    /// Whether it replaced a node, and so has new ones to look at.
    fn sweep(&self, graph: &mut dyn Graph, candidates: &mut Candidates) -> Result<bool> {
        let mut replaced = false;
        for id in graph.nodes() {
            let node = graph.node(id).filter(|_| !candidates.contains_key(&id));
            let Some((target, compiler)) = node.and_then(|node| self.target(node)) else {
                continue;
            };
            if must_compile(&graph[id]) && graph[id].device() != target.device {
                // So that, if it is not compiled whole, the parts of its function are.
                let mut patch = graph.patch();
                patch.update(id, graph[id].clone().with_device(&target.device));
                graph.apply(patch)?;
            }
            match self.ask(graph, id, compiler) {
                Ok(fixed) => drop(candidates.insert(id, Candidate { target, fixed })),
                Err(_) if weights::pass_by_value(graph, id)? => replaced = true,
                Err(_) if !target.optional && graph.expand(id)? => replaced = true,
                Err(reason) => leave_out(graph, id, &target, reason.message()),
            }
        }
        Ok(replaced)
    }

    fn target(&self, node: &Node) -> Option<(Target, &dyn Compiler)> {
        if matches!(node.op(), "Const" | "NoOp" | "_Arg" | "_Retval" | "_Effects" | CLUSTER) {
            return None;
        }
        let placed = self.compilers.iter().find(|(device, _)| device == node.device());
        let optional = placed.is_none() && !must_compile(node);
        if optional && !(self.auto && (self.cpu_global_jit || !is_on_cpu(node))) {
            return None;
        }
        let (device, compiler) = placed.or(self.compilers.first())?;
        Some((Target { device: device.clone(), optional }, &**compiler))
    }

    fn ask(
        &self,
        graph: &dyn Graph,
        id: NodeId,
        compiler: &dyn Compiler,
    ) -> Result<BTreeSet<usize>> {
        let node = &graph[id];
        let inputs: Vec<_> = node.inputs().iter().map(|&input| graph.info(input)).collect();
        Admission { graph, host: self.host, compiler }.ask(node, &inputs, graph.outputs(id))
    }
}

/// Tells the user why a node is in no cluster.
pub fn leave_out(graph: &mut dyn Graph, id: NodeId, target: &Target, reason: &str) {
    match target.optional {
        true => graph.explain(id, &format!("it is not compiled: {reason}")),
        // The host says that the device declined it.
        false => graph.explain(id, reason),
    }
}
