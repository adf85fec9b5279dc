//! The part of `c_api.h` and `c_api_experimental.h` that plugins use: what is registered.

use std::ffi::c_int;

use tenon_abi::{ANY_DEVICE, Constraint, Host, KernelDef, Result, status};
use tenon_c_types::{StatusOut, TF_Buffer, TF_Tensor, Text, guard};
use tenon_formats::convert::{attr_to_proto, tensor_from_proto};
use tenon_formats::proto::{self, Message};

use crate::host;

pub fn decode<M: Message + Default>(bytes: &[u8], what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| status!(InvalidArgument, "it is no {what}: {error}"))
}

pub fn encoded(message: &impl Message) -> Option<Box<TF_Buffer>> {
    Some(Box::new(TF_Buffer::owning(message.encode_to_vec())))
}

pub fn op_def(host: &dyn Host, name: &str) -> Result<proto::OpDef> {
    decode(&host.op_def(name)?, "OpDef")
}

/// The release whose behaviour Tenon follows. Plugins and bindings parse it.
#[unsafe(no_mangle)]
extern "C" fn TF_Version() -> Text<'static> {
    c"2.21.0".into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetAllOpList() -> Option<Box<TF_Buffer>> {
    let list = |host: &dyn Host| host.ops()?.iter().map(|name| op_def(host, name)).collect();
    encoded(&proto::OpList { op: guard(None, || host::with(list)) })
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpIsStateful(op: Text, status: StatusOut) -> c_int {
    guard(status, || host::with(|host| Ok(op_def(host, op.to_str()?)?.is_stateful.into())))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetAllRegisteredKernels(status: StatusOut) -> Option<Box<TF_Buffer>> {
    guard(status, || host::with(|host| kernel_list(host, None)))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetRegisteredKernelsForOp(op: Text, status: StatusOut) -> Option<Box<TF_Buffer>> {
    guard(status, || host::with(|host| kernel_list(host, Some(op.to_str()?))))
}

fn kernel_list(host: &dyn Host, op: Option<&str>) -> Result<Option<Box<TF_Buffer>>> {
    let mut kernels = host.kernels()?;
    kernels.retain(|def| op.is_none_or(|op| def.op == op));
    Ok(encoded(&proto::KernelList { kernel: kernels.iter().map(kernel_def).collect() }))
}

fn kernel_def(def: &KernelDef) -> proto::KernelDef {
    let constraint = |Constraint { attr, types }: &Constraint| proto::kernel_def::AttrConstraint {
        name: attr.to_string(),
        allowed_values: Some(attr_to_proto(&types.to_vec().into())),
    };
    let runs_anywhere = def.device_type == ANY_DEVICE;
    proto::KernelDef {
        op: def.op.to_string(),
        device_type: if runs_anywhere { "DEFAULT" } else { &def.device_type }.to_owned(),
        constraint: def.constraints.iter().map(constraint).collect(),
        host_memory_arg: def.host_memory.iter().map(ToString::to_string).collect(),
        priority: def.rank,
        ..Default::default()
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorFromProto(from: &TF_Buffer, to: &mut TF_Tensor, status: StatusOut) {
    guard(status, || {
        let tensor = tensor_from_proto(&decode(from.bytes(), "TensorProto")?)?;
        *to = *TF_Tensor::exclusive(tensor)?;
        Ok(())
    })
}
