//! Groups candidates into the largest clusters that leave the graph without a cycle.
//!
//! Each node gets a level, which never falls along an edge, and rises along any that may not lie
//! inside a cluster. A path that leaves a level cannot come back to it, so the connected candidates
//! of one level can become one node.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use tenon_abi::{DType, Graph, NodeId, Output};
use tenon_patterns::is_control_flow;

use crate::admission::reads_only_shapes;
use crate::candidates::{Candidates, leave_out};

/// The outputs of TF1 control flow that must be alive for a node to run.
type Gates = Rc<BTreeSet<(NodeId, Option<u32>)>>;

/// The clusters, each with its nodes in order.
pub fn partition(graph: &mut dyn Graph, candidates: &mut Candidates) -> Vec<Vec<NodeId>> {
    while !candidates.is_empty() {
        let layout = Layout::new(graph, candidates);
        let leaders = layout.leaders(&layout.levels());
        let exposed = layout.exposed_lists(&leaders);
        if exposed.is_empty() {
            let mut clusters: BTreeMap<NodeId, Vec<NodeId>> = BTreeMap::new();
            for &id in layout.order.iter().filter(|id| candidates.contains_key(id)) {
                clusters.entry(leaders[&id]).or_default().push(id);
            }
            return clusters.into_values().collect();
        }
        for (id, candidate) in exposed.iter().filter_map(|id| candidates.remove_entry(id)) {
            leave_out(graph, id, &candidate.target, "its tensor list is used outside its cluster");
        }
    }
    Vec::new()
}

struct Layout<'a> {
    graph: &'a dyn Graph,
    candidates: &'a Candidates,
    order: Vec<NodeId>,
    gates: HashMap<NodeId, Gates>,
    /// Edges that carry a value which must be computed before its reader is compiled.
    cuts: HashSet<(NodeId, NodeId)>,
}

impl<'a> Layout<'a> {
    fn new(graph: &'a dyn Graph, candidates: &'a Candidates) -> Self {
        let (order, (gates, cuts)) = (graph.nodes(), Default::default());
        let mut layout = Self { graph, candidates, order, gates, cuts };
        layout.find_gates();
        layout.find_cuts();
        layout
    }

    fn find_gates(&mut self) {
        for &id in self.order.iter().filter(|&&id| !is_control_flow(&self.graph[id])) {
            let node = &self.graph[id];
            let data = node.inputs().iter().map(|input| (input.node, Some(input.index)));
            let mut gates = Gates::default();
            for edge in data.chain(node.controls().iter().map(|&control| (control, None))) {
                match self.gates.get(&edge.0) {
                    None => drop(Rc::make_mut(&mut gates).insert(edge)),
                    Some(theirs) if gates.is_empty() => gates = theirs.clone(),
                    Some(theirs) if theirs.is_subset(&gates) => {}
                    Some(theirs) => Rc::make_mut(&mut gates).extend(theirs.iter()),
                }
            }
            self.gates.insert(id, gates);
        }
    }

    /// A compiler follows shapes and small values by itself. What comes from a large tensor is cut
    /// off, or all of that tensor would be compiled in.
    fn find_cuts(&mut self) {
        let graph = self.graph;
        let mut followed = HashSet::new();
        for &id in self.order.iter().rev() {
            let Some(candidate) = self.candidates.get(&id) else { continue };
            let is_followed = followed.contains(&id);
            let wanted = |&(at, _): &(usize, &Output)| is_followed || candidate.fixed.contains(&at);
            for (_, input) in graph[id].inputs().iter().enumerate().filter(wanted) {
                let source = &graph[input.node];
                if reads_only_shapes(source) {
                    continue;
                }
                let reads_little =
                    source.inputs().iter().all(|&value| graph.info(value).is_small());
                if reads_little && source.functions().next().is_none() {
                    followed.insert(input.node);
                } else {
                    self.cuts.insert((input.node, id));
                }
            }
        }
    }

    /// Whether an edge may lie inside a cluster.
    fn joins(&self, from: NodeId, to: NodeId) -> bool {
        let both = self.candidates.get(&from).zip(self.candidates.get(&to));
        both.is_some_and(|(a, b)| a.target == b.target)
            && self.gates.get(&from) == self.gates.get(&to)
            && !self.cuts.contains(&(from, to))
    }

    /// How far the level must rise along an edge. Nodes that are not compiled may share one.
    fn rise(&self, from: NodeId, to: NodeId) -> usize {
        let compiled = [from, to].iter().filter(|id| self.candidates.contains_key(id)).count();
        if self.joins(from, to) { 0 } else { compiled }
    }

    /// Candidates have even levels, and the other nodes odd ones.
    fn levels(&self) -> HashMap<NodeId, usize> {
        let mut levels: HashMap<NodeId, usize> = HashMap::new();
        for &id in &self.order {
            // The back edge of a loop has no level yet, and does not count.
            let after = |from| Some(levels.get(&from)? + self.rise(from, id));
            let lowest = if self.candidates.contains_key(&id) { 2 } else { 1 };
            let level = self.graph[id].producers().filter_map(after).fold(lowest, usize::max);
            levels.insert(id, level);
        }
        // Then each goes as late as it can, to join the cluster that reads it.
        for &id in self.order.iter().rev().filter(|id| self.candidates.contains_key(id)) {
            let readers = self.graph.uses(id).iter().map(|edge| edge.consumer);
            let latest = readers.map(|to| levels[&to] - self.rise(id, to)).min();
            levels.extend(latest.map(|level| (id, level)));
        }
        levels
    }

    /// For each candidate, one node that stands for its cluster.
    fn leaders(&self, levels: &HashMap<NodeId, usize>) -> HashMap<NodeId, NodeId> {
        let mut leaders = HashMap::new();
        for &leader in self.order.iter().filter(|id| self.candidates.contains_key(id)) {
            let mut pending = vec![leader];
            while let Some(id) = pending.pop() {
                if leaders.contains_key(&id) {
                    continue;
                }
                leaders.insert(id, leader);
                let is_near = |other: &NodeId| {
                    self.candidates.contains_key(other) && levels[other] == levels[&id]
                };
                pending.extend(self.edges(id).map(|(other, _)| other).filter(is_near));
            }
        }
        leaders
    }

    /// The nodes at the far ends of a node's edges, and whether each edge carries a tensor list.
    fn edges(&self, id: NodeId) -> impl Iterator<Item = (NodeId, bool)> {
        let is_list = |value: Output| self.graph.info(value).dtype == DType::VARIANT;
        let node = &self.graph[id];
        let inputs = node.inputs().iter().map(move |&input| (input.node, is_list(input)));
        let uses = self.graph.uses(id).iter().map(move |edge| {
            (edge.consumer, edge.output().is_some_and(|index| is_list(id.output(index as usize))))
        });
        inputs.chain(uses).chain(node.controls().iter().map(|&control| (control, false)))
    }

    /// The candidates that touch a list which crosses the edge of a cluster. Inside one, a list is
    /// whatever its compiler makes of it.
    fn exposed_lists(&self, leaders: &HashMap<NodeId, NodeId>) -> BTreeSet<NodeId> {
        let by_list = |id| self.edges(id).filter_map(|(other, is_list)| is_list.then_some(other));
        let crosses =
            |&id: &NodeId| by_list(id).any(|other| leaders.get(&other) != leaders.get(&id));
        let mut pending: Vec<NodeId> = leaders.keys().copied().filter(crosses).collect();
        let mut exposed = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if leaders.contains_key(&id) && exposed.insert(id) {
                pending.extend(by_list(id));
            }
        }
        exposed
    }
}
