//! `c_api_unified_experimental.h`: one interface to ops that run at once and ops that are traced.

mod outputs;
mod trace;

use std::ffi::{CString, c_int};

use tenon_abi::{DType, Result, bail, ensure, status};
use tenon_c_types::{StatusOut, Text, guard, slice};

use self::outputs::TF_OutputList;
use self::trace::{Trace, Traced};
use super::TFE_Context;
use super::handle::{Handle, TFE_TensorHandle};
use super::op::TFE_Op;
use super::options::TFE_ContextOptions;
use crate::graph::TF_Function;

pub enum TF_ExecutionContext {
    Eager(Box<TFE_Context>),
    Tracing(Trace),
}

pub enum TF_AbstractTensor {
    Eager(Handle),
    Traced(Traced),
}

pub struct TF_AbstractOp {
    /// By the header, it outlives the op.
    context: &'static TF_ExecutionContext,
    op_type: Option<CString>,
    name: Option<CString>,
    attrs: Vec<(String, DType)>,
}

impl TF_ExecutionContext {
    fn trace(&self) -> Result<&Trace> {
        match self {
            Self::Tracing(trace) => Ok(trace),
            Self::Eager(_) => bail!(InvalidArgument, "the context is not from TF_CreateFunction"),
        }
    }
}

impl TF_AbstractTensor {
    fn handle(&self) -> Result<&TFE_TensorHandle> {
        match self {
            Self::Eager(handle) => Ok(handle),
            Self::Traced(_) => bail!(InvalidArgument, "the tensor is part of a trace, not eager"),
        }
    }
}

impl TF_AbstractOp {
    fn op_type(&self) -> Result<Text<'_>> {
        let missing = || status!(FailedPrecondition, "call TF_AbstractOpSetOpType first");
        Ok(self.op_type.as_deref().ok_or_else(missing)?.into())
    }

    fn execute(
        &self,
        inputs: &[&TF_AbstractTensor],
        room: Option<usize>,
    ) -> Result<Vec<TF_AbstractTensor>> {
        let context = match self.context {
            TF_ExecutionContext::Tracing(trace) => return trace.add(self, inputs),
            TF_ExecutionContext::Eager(context) => context,
        };
        let mut op = TFE_Op::new(context, self.op_type()?)?;
        self.attrs.iter().for_each(|(name, dtype)| op.set(name, *dtype));
        for input in inputs {
            op.inputs.push(input.handle()?.retain());
        }
        let outputs = op.execute(room.unwrap_or(usize::MAX))?;
        Ok(outputs.into_iter().map(TF_AbstractTensor::Eager).collect())
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewEagerExecutionContext(
    options: &TFE_ContextOptions,
    status: StatusOut,
) -> Option<Box<TF_ExecutionContext>> {
    guard(status, || {
        Ok(Some(Box::new(TF_ExecutionContext::Eager(Box::new(TFE_Context::new(options)?)))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteExecutionContext(context: Option<Box<TF_ExecutionContext>>) {
    if let Some(TF_ExecutionContext::Eager(context)) = context.as_deref() {
        context.wind_down();
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_ExecutionContextGetTFEContext<'a>(
    context: &'a TF_ExecutionContext,
    status: StatusOut,
) -> Option<&'a TFE_Context> {
    guard(status, || match context {
        TF_ExecutionContext::Eager(context) => Ok(Some(&**context)),
        TF_ExecutionContext::Tracing(_) => {
            bail!(InvalidArgument, "the context traces, and is not eager")
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_ExecutionContextRegisterFunction(
    context: &TF_ExecutionContext,
    function: &TF_Function,
    status: StatusOut,
) {
    guard(status, || match context {
        TF_ExecutionContext::Eager(context) => context.add_function(&function.def),
        TF_ExecutionContext::Tracing(trace) => trace.add_function(function),
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAbstractFunction(_function: Option<Box<TF_Function>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_CreateAbstractTensorFromEagerTensor(
    handle: Option<Handle>,
    status: StatusOut,
) -> Option<Box<TF_AbstractTensor>> {
    guard(status, || {
        ensure!(handle.is_some(), "Invalid handle");
        Ok(handle.map(TF_AbstractTensor::Eager).map(Box::new))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractTensorGetEagerTensor<'a>(
    tensor: &'a TF_AbstractTensor,
    status: StatusOut,
) -> Option<&'a TFE_TensorHandle> {
    guard(status, || tensor.handle().map(Some))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAbstractTensor(_tensor: Option<Box<TF_AbstractTensor>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_NewAbstractOp(context: &'static TF_ExecutionContext) -> Box<TF_AbstractOp> {
    Box::new(TF_AbstractOp { context, op_type: None, name: None, attrs: Vec::new() })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAbstractOp(_op: Option<Box<TF_AbstractOp>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractOpSetOpType(op: &mut TF_AbstractOp, op_type: Text, status: StatusOut) {
    guard(status, || {
        if let TF_ExecutionContext::Eager(context) = op.context {
            context.callee(op_type)?;
        }
        op.op_type = op_type.get().map(CString::from);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractOpSetOpName(op: &mut TF_AbstractOp, name: Text, status: StatusOut) {
    guard(status, || {
        op.op_type()?;
        if op.name.is_some() {
            bail!(FailedPrecondition, "the op has a name already");
        }
        op.name = name.get().map(CString::from);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractOpSetAttrType(
    op: &mut TF_AbstractOp,
    name: Text,
    dtype: DType,
    status: StatusOut,
) {
    guard(status, || name.to_str().map(|name| op.attrs.push((name.to_owned(), dtype))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ExecuteOperation(
    op: &TF_AbstractOp,
    count: c_int,
    inputs: *const Option<&TF_AbstractTensor>,
    outputs: &mut TF_OutputList,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let inputs: Option<Vec<_>> = unsafe { slice(inputs, count) }.iter().copied().collect();
        let inputs = inputs.ok_or_else(|| status!(InvalidArgument, "an input is null"))?;
        let results = op.execute(&inputs, outputs.expected)?.into_iter();
        outputs.tensors = results.map(|tensor| Box::into_raw(Box::new(tensor))).collect();
        Ok(())
    })
}
