//! Writes a placed graph as steps, with copies where a value changes devices.

use std::collections::HashMap;

use tenon_abi::{DType, Node, NodeId, Output, Result, Tensor, ensure};

use super::Compiler;
use super::bind::{Binding, Bindings};
use super::frames::{Frames, Item, ROOT};
use super::lifetimes::Lifetimes;
use crate::builtin;
use crate::session::graph::{Dag, at_node};
use crate::session::plan::{Action, Block, Frame, Location, NodeReport, Slot, Source, Step};

pub(super) struct Emitter<'a, 'c> {
    compiler: &'a mut Compiler<'c>,
    dag: &'a Dag<'a>,
    bindings: Bindings,
    gated: bool,
    values: HashMap<Output, (Source, Location)>,
    /// Values that a frame has already copied somewhere.
    copies: HashMap<(Output, Location, usize), Source>,
    tokens: HashMap<NodeId, Slot>,
    /// The frames being written, of which only the root is left at the end.
    frames: Vec<Frame>,
    lifetimes: Lifetimes,
    args: Vec<(usize, Slot)>,
    results: Vec<(usize, Slot)>,
}

impl<'a, 'c> Emitter<'a, 'c> {
    pub fn new(compiler: &'a mut Compiler<'c>, dag: &'a Dag<'a>, bindings: Bindings) -> Self {
        let gated = dag.ids().any(|id| builtin::is_dataflow(&dag[id]));
        let (values, copies, tokens, frames, lifetimes, args, results) = Default::default();
        Self {
            compiler,
            dag,
            bindings,
            gated,
            values,
            copies,
            tokens,
            frames,
            lifetimes,
            args,
            results,
        }
    }

    pub fn block(mut self, arg_count: usize) -> Result<Block> {
        let layout = Frames::new(self.dag)?;
        self.frames.resize_with(layout.items.len(), Frame::default);
        self.frame(&layout, ROOT)?;
        let mut steps = std::mem::take(&mut self.frames[ROOT].steps);
        self.results.sort();
        let numbered =
            self.results.iter().enumerate().all(|(position, &(index, _))| position == index);
        ensure!(numbered, "the results are not numbered from 0 without gaps");
        let results: Vec<Slot> = self.results.iter().map(|&(_, slot)| slot).collect();
        self.lifetimes.resolve(&mut steps, &results);
        let mut args = vec![None; arg_count];
        for (index, slot) in self.args {
            ensure!(
                args.get(index) == Some(&None),
                "the arguments are not numbered from 0, once each"
            );
            args[index] = Some(slot).filter(|&slot| self.lifetimes.is_read(slot));
        }
        Ok(Block { args, steps, results, gated: self.gated })
    }

    fn frame(&mut self, layout: &Frames, frame: usize) -> Result<()> {
        // Results come last, so that a device has all of its work before the host waits for any.
        let is_result = |item: &Item| {
            !self.gated && matches!(*item, Item::Node(id) if self.dag[id].op() == "_Retval")
        };
        let (results, work): (Vec<Item>, Vec<Item>) =
            layout.items[frame].iter().copied().partition(is_result);
        self.items(layout, frame, &work)?;
        let first_result = self.frames[frame].steps.len();
        self.items(layout, frame, &results)?;
        announce_downloads(&mut self.frames[frame].steps[first_result..]);
        Ok(())
    }

    fn items(&mut self, layout: &Frames, frame: usize, items: &[Item]) -> Result<()> {
        for &item in items {
            match item {
                Item::Node(id) => {
                    let reader = layout.of_outputs[id.index()];
                    self.node(id, frame, reader).map_err(|error| at_node(error, &self.dag[id]))?;
                }
                Item::Loop(inner) => {
                    self.frame(layout, inner)?;
                    self.lifetimes.add_loop(inner);
                    let action = Action::Loop(std::mem::take(&mut self.frames[inner]));
                    self.frames[frame].steps.push(step(usize::MAX, action, Vec::new(), Vec::new()));
                }
            }
        }
        Ok(())
    }

    /// A slot that `frame` fills anew in each of its iterations.
    fn slot(&mut self, frame: usize) -> Slot {
        let slot = self.compiler.slot();
        self.lifetimes.set_home(slot, frame);
        slot
    }

    /// Writes a node that runs in `frame`, and whose outputs are read in `reader`.
    fn node(&mut self, id: NodeId, frame: usize, reader: usize) -> Result<()> {
        let node = &self.dag[id];
        let mut binding = self.bindings.remove(&id);
        if self.needs_no_step(id, frame)? {
            return Ok(());
        }
        let inputs = self.inputs(id, binding.as_ref(), frame)?;
        let report = self.report(id, binding.as_mut());
        let locations = binding.as_ref().map(|binding| binding.outputs.clone());
        let action = self.action(id, binding)?;
        let is_constant = node.op() == "Enter" && node.attr("is_constant")?;
        let home = if is_constant { frame } else { reader };
        let slots: Vec<Slot> = self.dag.outputs(id).iter().map(|_| self.slot(home)).collect();
        let mut step = step(report, action, inputs, slots.clone());
        step.controls = node
            .controls()
            .iter()
            .filter_map(|control| self.tokens.get(control).copied())
            .collect();
        if self.gated && self.dag.uses(id).iter().any(|edge| edge.output().is_none()) {
            step.token = Some(self.slot(home));
            self.tokens.extend(step.token.map(|token| (id, token)));
        }
        match node.op() {
            "Enter" if !is_constant => {
                self.frames[reader].entering.extend(slots.iter().chain(&step.token))
            }
            "Exit" => self.frames[frame].leaving.extend(slots.iter().chain(&step.token)),
            "NextIteration" => {
                let carried = self.carried(id, frame);
                self.frames[frame].carries.push((slots[0], carried));
            }
            "_Retval" => {
                let slot = self.slot(frame);
                step.outputs.push(Some(slot));
                self.results.push((node.attr("index")?, slot));
            }
            _ => {}
        }
        for (index, slot) in slots.into_iter().enumerate() {
            let location = locations.as_ref().and_then(|all| all[index]);
            self.values.entry(id.output(index)).or_insert((Source::Share(slot), location));
        }
        self.frames[frame].steps.push(step);
        Ok(())
    }

    fn action(&mut self, id: NodeId, binding: Option<Binding>) -> Result<Action> {
        let node = &self.dag[id];
        Ok(match (binding, node.op()) {
            (_, "ControlTrigger") => Action::Trigger,
            (Some(Binding { prepared, device, outputs, .. }), _) => {
                let types = self.dag.outputs(id).iter().map(|output| output.dtype);
                let outputs = types.zip(outputs.iter().map(Option::is_some)).collect();
                Action::Kernel { kernel: prepared.kernel, device, outputs }
            }
            (None, "Switch") => Action::Switch,
            (None, "Merge") => Action::Merge,
            (None, "Exit") => Action::Exit,
            _ if builtin::is_functional(node) => self.compiler.functional(self.dag, id)?,
            // Or it has no kernel, and the plan is refused once all such nodes have been found.
            _ => Action::Forward,
        })
    }

    /// Deals with the nodes that need no work at run time, and says whether this is one.
    fn needs_no_step(&mut self, id: NodeId, frame: usize) -> Result<bool> {
        let node = &self.dag[id];
        let value = match node.op() {
            "_Effects" => return Ok(true),
            "NoOp" | "ControlTrigger" if !self.gated => return Ok(true),
            "_Arg" => {
                let slot = self.slot(frame);
                self.args.push((node.attr("index")?, slot));
                (Source::Share(slot), None)
            }
            "Const" if !self.gated || node.controls().is_empty() => {
                (Source::Constant(self.constant(id)), None)
            }
            "Identity" if !self.gated => self.value(node.inputs()[0]),
            _ => return Ok(false),
        };
        self.values.insert(id.output(0), value);
        Ok(true)
    }

    /// If every kernel that reads it has packed it, a stand-in that does not look like a dead value.
    fn constant(&self, id: NodeId) -> Tensor {
        self.dag[id].attr("value").unwrap_or_else(|_| Tensor::scalar(false))
    }

    fn value(&self, value: Output) -> (Source, Location) {
        self.values.get(&value).cloned().unwrap_or((Source::Constant(Tensor::default()), None))
    }

    /// The slot in which an iteration finds what the last one's `NextIteration` gave.
    fn carried(&mut self, id: NodeId, frame: usize) -> Slot {
        match self.values.get(&id.output(0)) {
            Some(&(Source::Share(slot), _)) => slot,
            _ => {
                let slot = self.slot(frame);
                self.values.insert(id.output(0), (Source::Share(slot), None));
                slot
            }
        }
    }

    fn inputs(
        &mut self,
        id: NodeId,
        binding: Option<&Binding>,
        frame: usize,
    ) -> Result<Vec<Source>> {
        if self.dag[id].op() == "Const" {
            return Ok(vec![Source::Constant(self.constant(id))]);
        }
        let mut sources = Vec::new();
        for (position, &input) in self.dag[id].inputs().iter().enumerate() {
            let is_released = binding.is_some_and(|binding| !binding.prepared.needed[position]);
            sources.push(if self.dag.is_back_edge(input.node, id) {
                Source::Share(self.carried(input.node, frame))
            } else if is_released
                && (!self.gated || matches!(self.value(input).0, Source::Constant(_)))
            {
                Source::Constant(Tensor::default())
            } else if is_released {
                // It still says whether the node is on a branch that was taken.
                self.value(input).0
            } else {
                self.fetch(input, binding.and_then(|binding| binding.inputs[position]), frame)?
            });
        }
        Ok(sources)
    }

    /// A value in the memory where it is wanted. A constant is copied there now, once.
    fn fetch(&mut self, value: Output, to: Location, frame: usize) -> Result<Source> {
        let (source, from) = self.value(value);
        let Some(device) = to.or(from).filter(|_| from != to) else { return Ok(source) };
        if let Some(copy) = self.copies.get(&(value, to, frame)) {
            return Ok(copy.clone());
        }
        let constant = self.dag.info(value).constant().filter(|_| !self.gated);
        let copy = match constant.cloned().map_or(source, Source::Constant) {
            Source::Constant(tensor) if to.is_some() && tensor.dtype() != DType::INVALID => {
                let copy = self.compiler.devices[device].upload(&tensor)?;
                tensor.evict();
                Source::Constant(copy)
            }
            source @ Source::Constant(_) => source,
            source => {
                let op = match (from, to) {
                    (None, _) => "_Upload",
                    (_, None) => "_Download",
                    _ => "_Copy",
                };
                let reason = "its value is read in another memory".to_owned();
                let report = self.add_report(value.node, op, device, builtin::PLUGIN, reason);
                let slot = self.slot(frame);
                let transfer =
                    step(report, Action::Transfer { from, to }, vec![source], vec![slot]);
                self.frames[frame].steps.push(transfer);
                Source::Share(slot)
            }
        };
        self.copies.insert((value, to, frame), copy.clone());
        Ok(copy)
    }

    fn report(&mut self, id: NodeId, binding: Option<&mut Binding>) -> usize {
        let op = self.dag[id].op();
        let Some(Binding { prepared, device, reason, .. }) = binding else {
            let reason = match self.dag.explanations.get(&id) {
                Some(reason) => format!("the host runs it, as {reason}"),
                None => "the host runs it".to_owned(),
            };
            return self.add_report(id, op, 0, builtin::PLUGIN, reason);
        };
        let at = self.add_report(id, op, *device, &prepared.entry.plugin, std::mem::take(reason));
        self.report_contents(id, at);
        at
    }

    /// Lists the nodes of the functions that a kernel runs by itself, as a cluster's does.
    fn report_contents(&mut self, id: NodeId, at: usize) {
        let session = self.dag.scope.session;
        for function in self.dag[id].functions().flat_map(|callee| session.function(callee.name()))
        {
            let whole = self.compiler.nodes[at].clone();
            let works = |node: &&Node| !builtin::is_boundary(node) && node.op() != "Const";
            self.compiler.nodes.extend(function.nodes().iter().filter(works).map(|node| {
                NodeReport {
                    name: node.name().to_owned(),
                    op: node.op().to_owned(),
                    reason: format!("it is part of {}", whole.name),
                    ..whole.clone()
                }
            }));
        }
    }

    fn add_report(
        &mut self,
        id: NodeId,
        op: &str,
        device: usize,
        plugin: &str,
        reason: String,
    ) -> usize {
        let (name, device) =
            (self.dag[id].name().to_owned(), self.compiler.devices[device].name.clone());
        let nodes = &mut self.compiler.nodes;
        nodes.push(NodeReport {
            name,
            op: op.to_owned(),
            device,
            plugin: plugin.to_owned(),
            reason,
        });
        nodes.len() - 1
    }
}

/// Has the first download from each device prefetch the values of the later ones.
fn announce_downloads(steps: &mut [Step]) {
    let mut firsts: HashMap<usize, &mut Step> = HashMap::new();
    for step in steps {
        let Action::Transfer { from: Some(device), to: None } = step.action else { continue };
        match firsts.get_mut(&device) {
            Some(first) => first.inputs.push(step.inputs[0].clone()),
            None => drop(firsts.insert(device, step)),
        }
    }
}

fn step(node: usize, action: Action, inputs: Vec<Source>, outputs: Vec<Slot>) -> Step {
    let outputs = outputs.into_iter().map(Some).collect();
    Step { node, action, inputs, outputs, controls: Vec::new(), token: None }
}
