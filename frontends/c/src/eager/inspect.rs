//! What a handle says of its type, shape and device.

use std::ffi::c_int;

use tenon_abi::{DType, Shape, status};
use tenon_c_types::{StatusOut, Text, guard, guard_or};
use tenon_runtime::DeviceName;

use super::handle::{Kind, TFE_TensorHandle, given};
use super::names::full_name;
use crate::lasting::lasting;

type Given<'a> = Option<&'a TFE_TensorHandle>;

/// No device of Tenon's pads or transposes what it stores, so this is just the shape.
pub struct TFE_TensorDebugInfo(Shape);

/// In a cluster, the devices of a handle's context carry that context's job.
fn name_of(handle: &TFE_TensorHandle, device: &DeviceName) -> Text<'static> {
    lasting(&match handle.kind() {
        Kind::Value(value) => value.context().full_name(device),
        _ => full_name(device),
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDataType(handle: Given) -> DType {
    handle.map_or(DType::INVALID, TFE_TensorHandle::dtype)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleNumDims(handle: Given, status: StatusOut) -> c_int {
    guard_or(status, -1, || Ok(given(handle)?.shape()?.len() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleNumElements(handle: Given, status: StatusOut) -> i64 {
    guard_or(status, -1, || Ok(Shape::count(&given(handle)?.shape()?)? as i64))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDim(handle: Given, axis: c_int, status: StatusOut) -> i64 {
    guard_or(status, -1, || {
        let shape = given(handle)?.shape()?;
        let dim = shape.get(axis as usize).map(|&dim| dim as i64);
        dim.ok_or_else(|| status!(InvalidArgument, "the shape {shape:?} has no axis {axis}"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceName(handle: Given, status: StatusOut) -> Text<'static> {
    guard(status, || given(handle).map(|handle| name_of(handle, &handle.device())))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleBackingDeviceName(handle: Given, status: StatusOut) -> Text<'static> {
    guard(status, || {
        let handle = given(handle)?;
        let device = handle.stored().map_or_else(|_| handle.device(), |(_, device)| device);
        Ok(name_of(handle, &device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceType(handle: Given, status: StatusOut) -> Text<'static> {
    guard(status, || Ok(lasting(&given(handle)?.device().device_type)))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceID(handle: Given, status: StatusOut) -> c_int {
    guard_or(status, -1, || Ok(given(handle)?.device().index as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleGetStatus(handle: Given, status: StatusOut) {
    guard(status, || match given(handle)?.kind() {
        Kind::Value(value) => value.shape().map(drop),
        _ => Ok(()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleTensorDebugInfo(
    handle: Given,
    status: StatusOut,
) -> Option<Box<TFE_TensorDebugInfo>> {
    guard(status, || Ok(Some(Box::new(TFE_TensorDebugInfo(given(handle)?.shape()?)))))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteTensorDebugInfo(_info: Option<Box<TFE_TensorDebugInfo>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorDebugInfoOnDeviceNumDims(info: &TFE_TensorDebugInfo) -> c_int {
    info.0.len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorDebugInfoOnDeviceDim(info: &TFE_TensorDebugInfo, axis: c_int) -> i64 {
    info.0.get(axis as usize).map_or(-1, |&dim| dim as i64)
}
