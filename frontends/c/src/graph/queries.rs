//! Questions about registered ops and kernels that need no graph.

use std::ffi::c_int;

use tenon_abi::{ANY_DEVICE, DType, Node, bail, status};
use tenon_c_types::{StatusOut, Text, guard, slice};

use super::signature;
use crate::lasting::lasting;

/// An op and its type attributes.
pub struct TF_AttrBuilder(Node);

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewAttrBuilder(op: Text) -> Box<TF_AttrBuilder> {
    Box::new(TF_AttrBuilder(Node::new(&op.lossy(), &[])))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteAttrBuilder(_builder: Option<Box<TF_AttrBuilder>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AttrBuilderSetType(builder: &mut TF_AttrBuilder, name: Text, value: DType) {
    builder.0.attrs.set(&name.lossy(), value);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AttrBuilderSetTypeList(
    builder: &mut TF_AttrBuilder,
    name: Text,
    values: *const DType,
    count: c_int,
) {
    // SAFETY: by the header.
    builder.0.attrs.set(&name.lossy(), unsafe { slice(values, count) }.to_vec());
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AttrBuilderCheckCanRunOnDevice(
    builder: &TF_AttrBuilder,
    device_type: Text,
    status: StatusOut,
) {
    guard(status, || {
        let (runtime, device_type, mut node) =
            (crate::runtime()?, device_type.to_str()?, builder.0.clone());
        let unknown = || status!(NotFound, "no plugin defines the op {}", builder.0.op());
        let schema = runtime.op(node.op()).ok_or_else(unknown)?;
        let mut is_allowed = true;
        for attr in &schema.attrs {
            if let (None, Some(default)) = (node.attrs.find(&attr.name), &attr.default) {
                node.attrs.set(&attr.name, default.clone());
            }
            let is_refused =
                |dtype| !attr.allowed_types.is_empty() && !attr.allowed_types.contains(&dtype);
            is_allowed &= !node.attr(&attr.name).is_ok_and(is_refused);
        }
        let suits = |kernel: &tenon_runtime::KernelEntry| {
            let is_there = [device_type, ANY_DEVICE].contains(&kernel.def.device_type.as_str());
            kernel.def.op == node.op() && is_there && kernel.accepts(&node)
        };
        if !is_allowed || !(schema.expands || runtime.kernels().iter().any(|kernel| suits(kernel)))
        {
            bail!(
                NotFound,
                "no {device_type} kernel runs {} with {:?}",
                node.op(),
                builder.0.attrs
            );
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetNumberAttrForOpListInput(
    op: Text,
    input: c_int,
    status: StatusOut,
) -> Text<'static> {
    guard(status, || {
        let signature = signature::of_op(op.to_str()?)?;
        let Some(arg) = signature.input_arg.get(input as usize) else {
            bail!(InvalidArgument, "{input} out of range for {}", signature.name);
        };
        if arg.number_attr.is_empty() {
            bail!(
                NotFound,
                "{} does not have number_attr() defined for {}",
                signature.name,
                arg.name
            );
        }
        Ok(lasting(&arg.number_attr))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_MakeInternalErrorStatus(status: StatusOut, message: Text) {
    guard(status, || bail!(Internal, "{}", message.lossy()))
}

/// Starts the runtime now, where otherwise the first call that needs it does. It takes no flags.
#[unsafe(no_mangle)]
pub extern "C" fn TF_InitMain(_usage: Text, _argc: *mut c_int, _argv: *mut *mut Text) {
    if let Err(error) = tenon_c_types::catch(crate::runtime) {
        tracing::warn!("{error}");
    }
}
