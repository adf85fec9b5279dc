//! Changing operations that are in a graph already.

use tenon_abi::{NodeId, Result, ensure, status};
use tenon_c_types::{StatusOut, TF_Buffer, Text, c_string, guard};
use tenon_formats::proto::{Bytes, NodeDef};

use super::decode;
use super::handles::{Operation, TF_Graph, TF_Input, TF_Output};
use super::infer::unknown;
use super::shapes::merge;
use super::signature::ports;
use super::store::{Check, Graph};

fn edit(
    graph: &TF_Graph,
    operation: Option<Operation>,
    change: impl FnOnce(&mut Graph, NodeId) -> Result<()>,
) -> Result<()> {
    let mut graph = graph.lock();
    let id = graph.node(operation)?;
    change(&mut graph, id)?;
    if id.index() < graph.in_sessions {
        tracing::warn!("{} has changed, which only a new session will see", graph[id].place());
    }
    Ok(())
}

/// For the functions that have no status to report in.
fn edit_or_warn(
    graph: &TF_Graph,
    operation: Option<Operation>,
    change: impl FnOnce(&mut Graph, NodeId) -> Result<()>,
) {
    if let Err(error) = tenon_c_types::catch(|| edit(graph, operation, change)) {
        tracing::warn!("an operation was left unchanged: {error}");
    }
}

impl Graph {
    /// Gives a node other attributes, which may add outputs or change the types of unread ones.
    fn redefine(&mut self, id: NodeId, def: NodeDef) -> Result<()> {
        let entry = &mut self[id];
        let parameters = ports(&entry.signature.input_arg, &def)?;
        let outputs = ports(&entry.signature.output_arg, &def)?;
        let is_kept = |index: usize| outputs.get(index) == entry.outputs.get(index);
        ensure!(
            entry.uses.iter().filter_map(|edge| edge.output()).all(|index| is_kept(index as usize)),
            "that would change an output of {} that other operations read",
            entry.place()
        );
        let info = |index: usize| match is_kept(index) {
            true => entry.infos[index].clone(),
            false => unknown(outputs[index].dtype),
        };
        entry.infos = (0..outputs.len()).map(info).collect();
        (entry.def, entry.parameters, entry.outputs) = (def, parameters, outputs);
        Ok(())
    }

    /// Drops what was known of a node's outputs and of all that follows, and infers it again.
    fn infer_from(&mut self, id: NodeId) {
        // A loop's record tells how it was made, and would now give the gradient of another.
        self.loops.retain(|_, whole| !whole.nodes.contains(&id));
        let affected = self.after([id]);
        for &id in &affected {
            self[id].infos.iter_mut().for_each(|info| *info = unknown(info.dtype));
        }
        for id in affected {
            let mut entry = self[id].clone();
            // Between two edits a node may make no sense, and then nothing is known of it.
            if self.describe(&mut entry, Check::Name).is_ok() && entry.outputs == self[id].outputs {
                self[id].infos = entry.infos;
            }
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_UpdateEdge(
    graph: &TF_Graph,
    source: TF_Output,
    input: TF_Input,
    status: StatusOut,
) {
    let change = |graph: &mut Graph, id: NodeId| {
        let (new, position, entry) = (graph.value(source)?, input.index as usize, &graph[id]);
        let absent =
            || status!(OutOfRange, "{} does not have input {}", entry.place(), input.index);
        let old = *entry.inputs.get(position).ok_or_else(absent)?;
        let shapes = merge(&graph.info(new).shape, &graph.info(old).shape);
        shapes.map_err(|error| error.context("Cannot update edge, incompatible shapes"))?;
        graph.rewire(id, |entry| entry.inputs[position] = new);
        graph.infer_from(id);
        Ok(())
    };
    guard(status, || edit(graph, input.oper, change))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddWhileInputHack(
    graph: &TF_Graph,
    source: TF_Output,
    node: Option<Operation>,
    status: StatusOut,
) {
    let change = |graph: &mut Graph, id: NodeId| {
        let is_loop = matches!(&*graph[id].def.op, "While" | "StatelessWhile");
        ensure!(is_loop, "{} is not a While", graph[id].place());
        let new = graph.value(source)?;
        graph.rewire(id, |entry| entry.inputs.push(new));
        Ok(())
    };
    guard(status, || edit(graph, node, change))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AddOperationControlInput(
    graph: &TF_Graph,
    operation: Option<Operation>,
    input: Option<Operation>,
) {
    edit_or_warn(graph, operation, |graph, id| {
        let input = graph.node(input)?;
        if !graph[id].controls.contains(&input) {
            graph.rewire(id, |entry| entry.controls.push(input));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_RemoveAllControlInputs(graph: &TF_Graph, operation: Option<Operation>) {
    edit_or_warn(graph, operation, |graph, id| {
        graph.rewire(id, |entry| entry.controls.clear());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetAttr(
    graph: &TF_Graph,
    operation: Option<Operation>,
    name: Text,
    value: &TF_Buffer,
    status: StatusOut,
) {
    let change = |graph: &mut Graph, id: NodeId| {
        let (mut def, name) = (graph[id].def.clone(), name.to_str()?);
        def.attr.insert(name.to_owned(), decode("AttrValue proto", value.bytes())?);
        graph.redefine(id, def)?;
        if !name.starts_with('_') {
            graph.infer_from(id);
        }
        Ok(())
    };
    guard(status, || edit(graph, operation, change))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ClearAttr(
    graph: &TF_Graph,
    operation: Option<Operation>,
    name: Text,
    status: StatusOut,
) {
    let change = |graph: &mut Graph, id: NodeId| {
        let name = name.to_str()?;
        graph[id].def.attr.remove(name);
        if !name.starts_with('_') {
            graph.infer_from(id);
        }
        Ok(())
    };
    guard(status, || edit(graph, operation, change))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetFullType(
    graph: &TF_Graph,
    operation: Option<Operation>,
    full_type: &TF_Buffer,
) {
    edit_or_warn(graph, operation, |graph, id| {
        graph[id].def.experimental_type = Bytes::copy_from_slice(full_type.bytes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_SetRequestedDevice(
    graph: &TF_Graph,
    operation: Option<Operation>,
    device: Text,
) {
    edit_or_warn(graph, operation, |graph, id| {
        let (entry, device) = (&mut graph[id], device.to_str()?);
        (entry.def.device, entry.device) = (device.to_owned(), c_string(device));
        Ok(())
    })
}
