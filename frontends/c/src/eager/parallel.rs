//! The part of `tenon.h` that concerns the parallel device.

use std::borrow::Cow;
use std::ffi::c_int;
use std::mem::MaybeUninit;

use tenon_abi::{Result, bail, ensure};
use tenon_c_types::{StatusOut, Text, guard, slice, slice_mut};
use tenon_runtime::eager::Value;

use super::handle::{Handle, TFE_TensorHandle, given};
use super::op::retain_all;
use super::{TFE_Context, names};

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenon_RegisterParallelDevice(
    context: &TFE_Context,
    name: Text,
    components: *const Text,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let device = names::resolve(name.to_str()?)?;
        ensure!(device.device_type == "PARALLEL", "name a parallel device as in PARALLEL:0");
        if context.custom_devices.get(&device).is_some() {
            bail!(AlreadyExists, "the name {device} is taken by another device");
        }
        // SAFETY: by the header.
        let components = unsafe { slice(components, count) }.iter().map(|name| name.to_str());
        context
            .context
            .create_device(&device.to_string(), &components.collect::<Result<Vec<_>>>()?)?;
        context.custom_devices.of_plugins.insert(device);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenon_ParallelPack(
    context: &TFE_Context,
    device: Text,
    parts: *const Option<&TFE_TensorHandle>,
    count: c_int,
    status: StatusOut,
) -> Option<Handle> {
    guard(status, || {
        // SAFETY: by the header.
        let (parts, context) = (unsafe { retain_all(parts, count) }?, &context.context);
        let values: Vec<Cow<Value>> =
            parts.iter().map(|part| part.value_in(context)).collect::<Result<_>>()?;
        let values: Vec<&Value> = values.iter().map(|value| &**value).collect();
        Ok(Some(context.pack(device.to_str()?, &values)?.into()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenon_ParallelUnpack(
    context: &TFE_Context,
    handle: Option<&TFE_TensorHandle>,
    parts: *mut MaybeUninit<Handle>,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let values = given(handle)?.value_in(&context.context)?.unpack()?;
        // SAFETY: by the header.
        let parts = unsafe { slice_mut(parts, count) };
        ensure!(parts.len() == values.len(), "the handle has {} parts, not {count}", values.len());
        for (part, value) in parts.iter_mut().zip(values) {
            part.write(value.into());
        }
        Ok(())
    })
}
