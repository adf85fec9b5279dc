//! Chooses a device for each node.

use std::collections::HashMap;

use tenon_abi::{ANY_DEVICE, CPU, DType, Effect, NodeId, Result, TensorInfo};

use crate::session::graph::{Dag, at_node};
use crate::{DeviceName, builtin};

/// Why each node is where it is.
pub struct Placement {
    reasons: HashMap<NodeId, String>,
    /// By id: whether the node is shape arithmetic, an assertion or the loading of weights.
    chores: Vec<bool>,
}

impl Placement {
    pub fn reason(&self, id: NodeId) -> &str {
        self.reasons.get(&id).map_or("the device of the run, or of the nodes it replaced", |r| r)
    }

    /// Whether a node may go to the CPU though fallback is off.
    pub fn is_chore(&self, id: NodeId) -> bool {
        self.chores.get(id.index()) == Some(&true)
    }
}

/// Sets every node's device. One that its device cannot run goes to the CPU if it may; if not it
/// stays, and is refused along with the others when kernels are chosen.
pub fn place(dag: &mut Dag) -> Result<Placement> {
    let order = dag.order()?;
    let mut placement = Placement { reasons: HashMap::new(), chores: chores(dag, &order) };
    let mut requests: HashMap<String, Option<DeviceName>> = HashMap::new();
    for &id in &order {
        let request = dag[id].device();
        if !requests.contains_key(request) {
            let device = available(dag, request).map_err(|error| at_node(error, &dag[id]))?;
            requests.insert(request.to_owned(), device);
        }
        let wish = match &requests[request] {
            Some(device) => (device.clone(), Some(format!("the model asks for {request}"))),
            None if request.is_empty() => (dag.scope.options.device.clone(), None),
            None => {
                let reason = format!("the model asks for {request}, which is not here");
                (dag.scope.options.device.clone(), Some(reason))
            }
        };
        settle(dag, id, wish, &mut placement);
    }
    colocate(dag, &order, &mut placement)?;
    Ok(placement)
}

/// The device that a node asks for, if it asks for one that is there.
fn available(dag: &Dag, request: &str) -> Result<Option<DeviceName>> {
    let Some(name) = DeviceName::parse(request)? else { return Ok(None) };
    match dag.scope.runtime().0.registries.device(&name) {
        Err(error) if !dag.scope.options.soft_placement => Err(error),
        outcome => Ok(outcome.is_ok().then_some(name)),
    }
}

fn settle(
    dag: &mut Dag,
    id: NodeId,
    wish: (DeviceName, Option<String>),
    placement: &mut Placement,
) {
    let (device, reason) = match instead_of(dag, id, &wish.0, placement) {
        Some((device, reason)) => (device, Some(reason)),
        None => wish,
    };
    dag.set_device(id, &device.to_string());
    placement.reasons.remove(&id);
    placement.reasons.extend(reason.map(|reason| (id, reason)));
}

/// Where a node must go, and why, if that is not the device wished for.
fn instead_of(
    dag: &Dag,
    id: NodeId,
    wish: &DeviceName,
    placement: &Placement,
) -> Option<(DeviceName, String)> {
    if wish.device_type == CPU {
        return None;
    }
    let (node, registries) = (&dag[id], &dag.scope.runtime().0.registries);
    let runs_on = |device_type| !registries.kernels_for(node, device_type).is_empty();
    let device_of = |id: NodeId| dag[id].device().parse().unwrap_or_else(|_| DeviceName::cpu());
    let on_cpu = |reason: &str| Some((DeviceName::cpu(), reason.to_owned()));
    // Shapes are on the host even when the tensors that they describe are not.
    let is_at_hand = |input: &tenon_abi::Output| {
        device_of(input.node).device_type == CPU || dag.info(*input).values().is_some()
    };
    // A compiler may take calls, loops and shape arithmetic too. What it leaves is moved later.
    let compiles = registries.device(wish).is_ok_and(|device| device.compiles);
    let is_taken = compiles && builtin::is_functional(node);
    if (builtin::is_structural(node) && !is_taken) || matches!(node.op(), "Const" | "NoOp") {
        on_cpu("the host runs it")
    } else if compiles {
        None
    } else if placement.is_chore(id) && runs_on(CPU) && node.inputs().iter().all(is_at_hand) {
        on_cpu("it is shape arithmetic, an assertion or the loading of weights")
    } else if runs_on(&wish.device_type) || dag.schema(id).is_some_and(|schema| schema.expands) {
        None
    } else if runs_on(ANY_DEVICE) {
        let device =
            node.inputs().first().map_or_else(DeviceName::cpu, |input| device_of(input.node));
        Some((device, "it runs where its input is".to_owned()))
    } else if dag.scope.options.fallback || placement.is_chore(id) {
        on_cpu(&format!("{} has no kernel for it", wish.device_type))
    } else {
        None
    }
}

/// Moves each node with a `_class` of `loc:@other` to the device of that other.
fn colocate(dag: &mut Dag, order: &[NodeId], placement: &mut Placement) -> Result<()> {
    let leader_of = |id: NodeId| {
        let classes: Vec<String> = dag[id].attrs.find("_class")?.get()?;
        Some((id, classes.iter().find_map(|class| class.strip_prefix("loc:@"))?.to_owned()))
    };
    let followers: Vec<(NodeId, String)> = order.iter().filter_map(|&id| leader_of(id)).collect();
    // A constant has no place of its own: it is copied to wherever it is read.
    let placed = order
        .iter()
        .filter(|&&id| !followers.is_empty() && !matches!(dag[id].op(), "Const" | "_Retval"));
    let by_name: HashMap<String, NodeId> =
        placed.map(|&id| (dag[id].name().to_owned(), id)).collect();
    for (id, name) in followers {
        if let Some(&leader) = by_name.get(&name).filter(|&&leader| leader != id) {
            let wish =
                (dag[leader].device().parse()?, Some(format!("it is colocated with {name}")));
            settle(dag, id, wish, placement);
        }
    }
    Ok(())
}

fn chores(dag: &Dag, order: &[NodeId]) -> Vec<bool> {
    let is_index = |info: &TensorInfo| {
        info.is_small() && matches!(info.dtype, DType::I32 | DType::I64 | DType::BOOL)
    };
    let mut chores = vec![false; dag.capacity()];
    let mut from_shapes = vec![false; dag.capacity()];
    for &id in order {
        let (inputs, outputs) = (dag.input_infos(id), dag.outputs(id));
        let derived = |input: &tenon_abi::Output| from_shapes[input.node.index()];
        let all_derived = dag[id]
            .inputs()
            .iter()
            .all(|input| derived(input) || dag.info(*input).constant().is_some());
        let small_ints = !outputs.is_empty() && outputs.iter().all(is_index);
        from_shapes[id.index()] =
            outputs.iter().any(|info| info.values().is_some() && info.constant().is_none())
                || (all_derived
                    && dag[id].inputs().iter().any(derived)
                    && outputs.iter().all(TensorInfo::is_small));
        let on_handles =
            inputs.iter().copied().chain(outputs).any(|info| info.dtype == DType::RESOURCE);
        chores[id.index()] = from_shapes[id.index()]
            || (small_ints && inputs.iter().all(|info| is_index(info)))
            || (on_handles && dag[id].op() != "ResourceGather")
            || dag[id].op() == "RestoreV2";
    }
    let mut asserts = vec![false; dag.capacity()];
    for &id in order.iter().rev() {
        let mut readers = dag.uses(id).iter().filter(|edge| edge.output().is_some()).peekable();
        let is_pure = dag.schema(id).is_some_and(|schema| schema.effect == Effect::Pure);
        asserts[id.index()] = dag[id].op() == "Assert"
            || (is_pure
                && readers.peek().is_some()
                && readers.all(|edge| asserts[edge.consumer.index()]));
        chores[id.index()] |= asserts[id.index()];
    }
    chores
}
