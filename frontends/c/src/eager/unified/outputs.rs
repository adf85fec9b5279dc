//! Lists of outputs.

use std::ffi::c_int;
use std::ptr;

use tenon_abi::ensure;
use tenon_c_types::{StatusOut, guard};

use super::TF_AbstractTensor;

/// The most outputs that a caller may say it expects.
const MAX_OUTPUTS: c_int = 1 << 20;

#[derive(Default)]
pub struct TF_OutputList {
    /// They are the caller's, who may have deleted them.
    pub tensors: Vec<*mut TF_AbstractTensor>,
    pub expected: Option<usize>,
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewOutputList() -> Box<TF_OutputList> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteOutputList(_list: Option<Box<TF_OutputList>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListSetNumOutputs(
    list: &mut TF_OutputList,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        ensure!((0..=MAX_OUTPUTS).contains(&count), "an op cannot have {count} outputs");
        list.expected = Some(count as usize);
        list.tensors = vec![ptr::null_mut(); count as usize];
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListNumOutputs(list: &TF_OutputList) -> c_int {
    list.tensors.len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListGet(list: &TF_OutputList, index: c_int) -> *mut TF_AbstractTensor {
    list.tensors.get(index as usize).copied().unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListPushBack(
    list: &mut TF_OutputList,
    tensor: *mut TF_AbstractTensor,
    status: StatusOut,
) {
    list.tensors.push(tensor);
    guard(status, || Ok(()))
}
