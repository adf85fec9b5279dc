//! Packed handles: one value for each of several devices, of which an op takes its own device's.

use std::ffi::c_int;

use dashmap::DashMap;
use tenon_abi::{DType, Function, FunctionRef, Node, NodeId, Output, Result, ensure, status};
use tenon_c_types::{StatusOut, guard};
use tenon_runtime::DeviceName;
use tenon_runtime::eager::Context;

use super::custom::common_owner;
use super::functions::Definition;
use super::handle::{Handle, Kind, TFE_TensorHandle};
use super::op::{TFE_Op, retain_all};
use super::{TFE_Context, names};

/// At least one handle, all of one type and none of them packed.
pub struct Packed(Vec<Handle>);

/// For each input of a call, the full names of its parts' devices; none if it is not packed.
type Layout = Vec<Vec<String>>;

/// The names of the versions of a function that take the parts as further arguments.
#[derive(Default)]
pub struct Unpackings(DashMap<Layout, String>);

impl Packed {
    pub fn first(&self) -> &TFE_TensorHandle {
        &self.0[0]
    }

    pub fn device(&self) -> DeviceName {
        let device = self.first().device();
        let is_shared = self.0.iter().all(|part| part.device() == device);
        if is_shared { device } else { DeviceName::new("COMPOSITE", 0) }
    }
}

fn parts(handle: &TFE_TensorHandle) -> &[Handle] {
    match handle.kind() {
        Kind::Packed(packed) => &packed.0,
        _ => &[],
    }
}

/// Which of the parts on `devices` is for `user`, which runs on `device`.
fn part_for(user: &str, device: Option<&String>, devices: &[String]) -> Result<usize> {
    let all_together = devices.iter().all(|other| *other == devices[0]).then_some(0);
    devices.iter().position(|other| Some(other) == device).or(all_together).ok_or_else(|| {
        status!(InvalidArgument, "{user} has a packed input, so place it on one of {devices:?}")
    })
}

/// The node and inputs that run `op` with no packed handle.
pub fn unpack(op: &TFE_Op) -> Result<(Node, Vec<Handle>)> {
    let context = &op.context.context;
    let devices_of = |input: &Handle| {
        parts(input).iter().map(|part| context.full_name(&part.device())).collect()
    };
    let layout: Layout = op.inputs.iter().map(devices_of).collect();
    let mut node = op.node().into_owned();
    let asked = op.device.as_ref().map(|request| context.full_name(&request.device));
    let Definition::Function { signature, unpackings, .. } = &op.callee.definition else {
        let choose = |(input, devices): (&Handle, &Vec<String>)| match parts(input) {
            [] => Ok(input.retain()),
            parts => Ok(parts[part_for(node.op(), asked.as_ref(), devices)?].retain()),
        };
        let inputs = op.inputs.iter().zip(&layout).map(choose).collect::<Result<_>>()?;
        return Ok((node, inputs));
    };
    let (name, count) = (&signature.name, signature.input_arg.len());
    ensure!(count == layout.len(), "{name} takes {count} inputs, but has {}", layout.len());
    let session = context.session();
    let define = || session.define(name, with_parts(context, &*session.function(name)?, &layout)?);
    let version = FunctionRef::new(&unpackings.0.entry(layout.clone()).or_try_insert_with(define)?);
    let firsts = op.inputs.iter().map(|input| parts(input).first().unwrap_or(input));
    let others = op.inputs.iter().flat_map(|input| parts(input).iter().skip(1));
    node.attrs.remove("Tin");
    Ok((node.with_attr("f", version), firsts.chain(others).map(|input| input.retain()).collect()))
}

/// `function`, in which each packed argument is its first part, the other parts follow as further
/// arguments, and every node reads the part of its own device.
fn with_parts(context: &Context, function: &Function, layout: &Layout) -> Result<Function> {
    let mut result = Function::default();
    // For each node so far, what it has become: one node, or one for each part.
    let mut moved: Vec<(Vec<NodeId>, &[String])> = Vec::new();
    for node in function.nodes() {
        let earlier = |id: NodeId| {
            let cycle =
                || status!(Unimplemented, "a function with a TF1 loop takes no packed input");
            moved.get(id.index()).ok_or_else(cycle)
        };
        let device =
            Some(node.device()).filter(|name| !name.is_empty()).map(names::resolve).transpose()?;
        let device = device.map(|device| context.full_name(&device));
        let mut copy = node.clone();
        for Output { node: input, .. } in copy.inputs_mut() {
            *input = match earlier(*input)? {
                (ids, []) => ids[0],
                (ids, devices) => ids[part_for(node.name(), device.as_ref(), devices)?],
            };
        }
        for control in copy.controls_mut() {
            *control = earlier(*control)?.0[0];
        }
        let (mut ids, mut devices) = (vec![result.add(copy)], &[][..]);
        if node.op() == "_Arg" {
            let index: usize = node.attr("index")?;
            devices = &layout[index];
            let further = |devices: &Vec<String>| devices.len().saturating_sub(1);
            let start = layout.len() + layout[..index].iter().map(further).sum::<usize>();
            let args = (start..start + further(&layout[index]))
                .map(|at| node.clone().with_attr("index", at as i64));
            ids.extend(args.map(|arg| result.add(arg)));
        }
        moved.push((ids, devices));
    }
    Ok(result)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_CreatePackedTensorHandle(
    _context: &TFE_Context,
    handles: *const Option<&TFE_TensorHandle>,
    count: &c_int,
    status: StatusOut,
) -> Option<Handle> {
    guard(status, || {
        // SAFETY: by the header.
        let handles = unsafe { retain_all(handles, *count) }?;
        if let Some(device) = common_owner(&handles)? {
            return device.pack(&handles).map(Some);
        }
        let types: Vec<DType> = handles.iter().map(|handle| handle.dtype()).collect();
        ensure!(!handles.is_empty(), "there are no handles to pack");
        ensure!(types.iter().all(|&dtype| dtype == types[0]), "cannot pack the types {types:?}");
        ensure!(
            handles.iter().all(|handle| parts(handle).is_empty()),
            "cannot pack a packed handle"
        );
        Ok(Some(Handle::new(Kind::Packed(Packed(handles)))))
    })
}
