//! Applying patches, and undoing a pass that went wrong.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tenon_abi::{DType, Edit, Node, NodeId, Output, Patch, Result, Use, bail, ensure, status};

use super::{Dag, at_node, streams, typed};
use crate::builtin;

/// How often an expansion may itself be expanded.
pub const MAX_EXPANSIONS: usize = 16;

/// A patch that has been checked, and can no longer fail.
#[derive(Default)]
struct Checked {
    /// New and updated nodes, in the patch's order.
    nodes: Vec<(NodeId, Node)>,
    /// Their outputs' types, unless nobody defines the op.
    types: HashMap<NodeId, Option<Vec<DType>>>,
    values: Vec<(Output, Output)>,
    controls: Vec<(NodeId, NodeId)>,
}

impl Dag<'_> {
    pub fn patch(&self) -> Patch {
        Patch::starting_at(NodeId(self.entries.len() as u32))
    }

    /// Applies a patch so that [`Dag::roll_back`] can undo it.
    pub fn apply_undoably(&mut self, patch: Patch) -> Result<()> {
        let checked = self.check(patch)?;
        self.count_change();
        self.commit(checked);
        Ok(())
    }

    /// Notes a change that [`Dag::roll_back`] is to undo, before it is made.
    pub fn count_change(&mut self) {
        let entries = &self.entries;
        let nodes = || entries.iter().map(|entry| Some(entry.as_ref()?.node.clone())).collect();
        self.undo.get_or_insert_with(|| (nodes(), 0)).1 += 1;
    }

    pub fn apply(&mut self, patch: Patch) -> Result<()> {
        self.check(patch).map(|checked| self.commit(checked))
    }

    /// Accepts the patches since the last call if they left a sound graph, and counts them.
    pub fn settle(&mut self) -> Result<usize> {
        let Some((_, patches)) = self.undo else { return Ok(0) };
        self.sweep()?.into_iter().for_each(|id| self.infer(id));
        self.undo = None;
        Ok(patches)
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.undo.take().map_or(Ok(()), |(nodes, _)| self.fill(nodes))
    }

    fn check(&self, patch: Patch) -> Result<Checked> {
        let (first, edits) = patch.into_edits();
        ensure!(first.index() == self.entries.len(), "the patch is stale: another came after it");
        let model = edits.iter().find_map(|edit| match edit {
            Edit::Update(id, _) | Edit::Replace(Output { node: id, .. }, _) => self.get(*id),
            Edit::Add(_) | Edit::ReplaceControl(..) => None,
        });
        let mut checked = Checked::default();
        let mut next = first;
        for edit in edits {
            match edit {
                Edit::Add(node) => {
                    ensure!(!builtin::is_boundary(&node), "a patch cannot add an {}", node.op());
                    let mut node = inherit(node, model);
                    if let Some(replaced) = model {
                        streams::name_within(self.scope.runtime(), &mut node, replaced, "");
                    }
                    self.check_node(next, node, &mut checked)?;
                    next.0 += 1;
                }
                Edit::Update(id, node) => {
                    let old = self.get(id).ok_or_else(|| gone(id))?;
                    self.check_node(id, inherit(node, Some(old)), &mut checked)?;
                }
                Edit::Replace(old, new) => checked.values.push((old, new)),
                Edit::ReplaceControl(old, new) => checked.controls.push((old, new)),
            }
        }
        self.check_edges(&checked)?;
        Ok(checked)
    }

    fn check_node(&self, id: NodeId, mut node: Node, checked: &mut Checked) -> Result<()> {
        let type_of = |&input: &Output| match self.type_after(input, checked) {
            Err(_) if node.op() == "Merge" => Ok(DType::INVALID),
            outcome => outcome,
        };
        let inputs = node.inputs().iter().map(type_of).collect::<Result<Vec<_>>>();
        let schema = self.scope.runtime().op(node.op());
        let types =
            inputs.and_then(|inputs| schema.map(|op| op.complete(&mut node, &inputs)).transpose());
        let types = types.map_err(|error| at_node(error, &node))?;
        if let Some(old) = self.get(id) {
            let name = old.name();
            let preserved = builtin::is_boundary(old) || builtin::is_boundary(&node);
            let intact = (old.op(), name, &old.attrs) == (node.op(), node.name(), &node.attrs);
            ensure!(!preserved || intact, "the preserved node {name:?} may only be rewired");
            for index in self.uses(id).iter().filter_map(Use::output) {
                let before = self.info(id.output(index as usize)).dtype;
                let kept = types.as_ref().is_none_or(|types| {
                    types
                        .get(index as usize)
                        .is_some_and(|&now| now == before || before == DType::INVALID)
                });
                ensure!(kept, "output {index} of {name:?} is in use, and must stay {before}");
            }
        }
        ensure!(checked.types.insert(id, types).is_none(), "the patch sets node {} twice", id.0);
        checked.nodes.push((id, node));
        Ok(())
    }

    /// A value's type once the patch is applied, or an error if there will be no such value.
    fn type_after(&self, value: Output, checked: &Checked) -> Result<DType> {
        let index = value.index as usize;
        let dtype = match checked.types.get(&value.node) {
            Some(Some(types)) => types.get(index).copied(),
            Some(None) => Some(DType::INVALID),
            None if self.get(value.node).is_none() => return Err(gone(value.node)),
            None if self.schema(value.node).is_none() => Some(DType::INVALID),
            None => self.outputs(value.node).get(index).map(|output| output.dtype),
        };
        dtype.ok_or_else(|| status!(InvalidArgument, "node {} has no output {index}", value.node.0))
    }

    fn check_edges(&self, checked: &Checked) -> Result<()> {
        let nodes = || checked.nodes.iter().map(|(_, node)| node);
        let waited = nodes().flat_map(|node| node.controls().iter().copied());
        let mut waited = waited.chain(checked.controls.iter().flat_map(|&(old, new)| [old, new]));
        if let Some(id) =
            waited.find(|id| self.get(*id).is_none() && !checked.types.contains_key(id))
        {
            return Err(gone(id));
        }
        for &input in nodes().flat_map(Node::inputs) {
            self.type_after(input, checked)?;
        }
        for &(old, new) in &checked.values {
            let (before, after) = (self.type_after(old, checked)?, self.type_after(new, checked)?);
            if before != after && before != DType::INVALID && after != DType::INVALID {
                bail!(InvalidArgument, "a value of {before} cannot be replaced by one of {after}");
            }
        }
        Ok(())
    }

    fn commit(&mut self, checked: Checked) {
        let Checked { nodes, mut types, values, controls } = checked;
        let touched: Vec<NodeId> = nodes.iter().map(|&(id, _)| id).collect();
        let mut maybe_unused = touched.clone();
        for (id, node) in nodes {
            let mut entry = self.entry_for(Arc::new(node));
            entry.outputs = typed(&types.remove(&id).flatten().unwrap_or_default());
            if id.index() == self.entries.len() {
                self.entries.push(Some(entry));
            } else {
                maybe_unused.extend(self[id].producers());
                self.unlink(id);
                entry.uses = std::mem::take(&mut self.entry_mut(id).uses);
                *self.entry_mut(id) = entry;
            }
        }
        // Until these are linked, the replacements below cannot see their edges.
        for (old, new) in values {
            self.redirect(old.node, Some(old.index), |node, at| node.inputs_mut()[at] = new);
            maybe_unused.push(old.node);
        }
        for (old, new) in controls {
            self.redirect(old, None, |node, at| node.controls_mut()[at] = new);
            maybe_unused.push(old);
        }
        touched.iter().for_each(|&id| self.link(id));
        self.infer_in_order(&touched);
        self.remove_unused(maybe_unused);
    }

    fn redirect(&mut self, from: NodeId, output: Option<u32>, rewire: impl Fn(&mut Node, usize)) {
        let moving: Vec<Use> =
            self.uses(from).iter().copied().filter(|u| u.output() == output).collect();
        for listing in moving {
            let (id, edge) = (listing.consumer, self.edge_of(listing));
            self.unlist_use(id, edge);
            rewire(Arc::make_mut(&mut self.entry_mut(id).node), listing.position as usize);
            let node = self.entry(id).node.clone();
            self.entry_mut(id).listed_at[edge] = self.list_use(id, &node, edge);
        }
    }

    /// Infers twice where a node reads one that the patch updates further on.
    fn infer_in_order(&mut self, touched: &[NodeId]) {
        let mut pending: HashSet<NodeId> = touched.iter().copied().collect();
        let mut early = false;
        for &id in touched {
            early |= self[id].inputs().iter().any(|input| pending.contains(&input.node));
            self.infer(id);
            pending.remove(&id);
        }
        touched.iter().filter(|_| early).for_each(|&id| self.infer(id));
    }

    fn remove_unused(&mut self, mut candidates: Vec<NodeId>) {
        while let Some(id) = candidates.pop() {
            if self.get(id).is_some_and(|node| !builtin::is_boundary(node))
                && self.uses(id).is_empty()
            {
                candidates.extend(self[id].producers());
                self.unlink(id);
                self.entries[id.index()] = None;
            }
        }
    }

    /// Expands every node that can be.
    pub fn expand_all(&mut self) -> Result<()> {
        for _ in 0..MAX_EXPANSIONS {
            for id in self.order()? {
                if self.schema(id).is_some_and(|schema| schema.expands) {
                    self.expand(id)?;
                }
            }
        }
        Ok(())
    }

    /// Replaces a node by its op's expansion, and returns the new nodes.
    pub fn expand(&mut self, id: NodeId) -> Result<Vec<NodeId>> {
        let (node, mut patch) = (self[id].clone(), self.patch());
        let schema = self.schema(id).ok_or_else(|| gone(id))?;
        let first = patch.next_id().0;
        let outputs = schema.rules.expand(&node, &self.input_infos(id), &mut patch)?;
        ensure!(
            outputs.len() == self.outputs(id).len(),
            "its expansion has {} outputs",
            outputs.len()
        );
        let mut complete = self.patch();
        for edit in patch.into_edits().1 {
            let Edit::Add(part) = edit else { bail!(InvalidArgument, "an expansion may only add") };
            let controls = [part.controls(), node.controls()].concat();
            complete.add_node(part.with_controls(controls));
        }
        let done = Node::new("NoOp", &[]).with_controls(outputs.iter().map(|output| output.node));
        let done = complete.add_node(done);
        complete.replace_control(id, done);
        outputs
            .iter()
            .enumerate()
            .for_each(|(index, &new)| complete.replace(id.output(index), new));
        self.apply(complete)?;
        Ok((first..=done.0).map(NodeId).filter(|&id| self.get(id).is_some()).collect())
    }
}

fn inherit(mut node: Node, model: Option<&Node>) -> Node {
    if let Some(model) = model {
        if node.name().is_empty() {
            node = node.with_name(model.name());
        }
        if node.device().is_empty() {
            node = node.with_device(model.device());
        }
    }
    node
}

fn gone(id: NodeId) -> tenon_abi::Status {
    status!(InvalidArgument, "node {} is not in the graph", id.0)
}
