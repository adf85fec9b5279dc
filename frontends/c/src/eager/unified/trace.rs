//! Tracing, which builds a graph through the graph API and makes a function of it.

use std::ffi::{CStr, CString, c_int};
use std::ptr;
use std::sync::Mutex;

use tenon_abi::{DType, Node, Result, bail, ensure, status};
use tenon_c_types::{StatusOut, TF_Status, Text, c_string, guard};
use tenon_formats::convert::{dtype_to_proto, shape_to_proto};
use tenon_formats::proto::attr_value::Value;

use super::outputs::TF_OutputList;
use super::{TF_AbstractOp, TF_AbstractTensor, TF_ExecutionContext};
use crate::eager::attrs::partial_shape;
use crate::eager::op::is_list;
use crate::graph::{
    TF_AddInput, TF_AddInputList, TF_FinishOperation, TF_Function, TF_Graph, TF_GraphCopyFunction,
    TF_GraphOperationByName, TF_GraphToFunction, TF_NewGraph, TF_NewOperation,
    TF_OperationDescription, TF_OperationNumOutputs, TF_OperationOutputType, TF_Output, lock,
};

pub struct Trace {
    name: CString,
    graph: TF_Graph,
    parameters: Mutex<Vec<TF_Output>>,
}

pub struct Traced {
    output: TF_Output,
    /// Keeps the output's operation alive after its trace has ended.
    _graph: TF_Graph,
}

#[repr(C)]
struct TF_Shape {
    rank: c_int,
    dims: *const i64,
}

fn output_of(tensor: &TF_AbstractTensor) -> Result<TF_Output> {
    match tensor {
        TF_AbstractTensor::Traced(traced) => Ok(traced.output),
        TF_AbstractTensor::Eager(_) => {
            bail!(InvalidArgument, "a trace cannot capture an eager tensor: make it a parameter")
        }
    }
}

impl Trace {
    /// Starts a node under the first of `name`, `name_1`, `name_2` and so on that is free.
    fn describe(&self, op: Text, name: &CStr) -> Box<TF_OperationDescription> {
        let (mut unique, mut tries) = (name.to_owned(), 0);
        while TF_GraphOperationByName(&self.graph, unique.as_c_str().into()).is_some() {
            tries += 1;
            unique = c_string(&format!("{}_{tries}", name.to_string_lossy()));
        }
        TF_NewOperation(&self.graph, op, unique.as_c_str().into())
    }

    fn finish(&self, node: Box<TF_OperationDescription>) -> Result<Vec<TF_AbstractTensor>> {
        let oper = TF_Status::check(|status| TF_FinishOperation(node, Some(status)))?;
        let traced =
            |index| Traced { output: TF_Output { oper, index }, _graph: self.graph.clone() };
        let count = oper.map_or(0, |oper| TF_OperationNumOutputs(oper));
        Ok((0..count).map(traced).map(TF_AbstractTensor::Traced).collect())
    }

    pub fn add(
        &self,
        op: &TF_AbstractOp,
        inputs: &[&TF_AbstractTensor],
    ) -> Result<Vec<TF_AbstractTensor>> {
        let unnamed = || status!(FailedPrecondition, "call TF_AbstractOpSetOpName first");
        let mut node = self.describe(op.op_type()?, op.name.as_deref().ok_or_else(unnamed)?);
        for (name, dtype) in &op.attrs {
            node.set(name, Value::Type(dtype_to_proto(*dtype)));
        }
        let inputs: Vec<TF_Output> =
            inputs.iter().map(|input| output_of(input)).collect::<Result<_>>()?;
        let mut rest = &inputs[..];
        for list_length in list_lengths(op, &inputs)? {
            let (taken, after) = rest.split_at(list_length.unwrap_or(1));
            match list_length {
                // SAFETY: the count is the slice's.
                Some(len) => unsafe { TF_AddInputList(&mut node, taken.as_ptr(), len as c_int) },
                None => TF_AddInput(&mut node, taken[0]),
            }
            rest = after;
        }
        self.finish(node)
    }

    pub fn add_function(&self, function: &TF_Function) -> Result<()> {
        TF_Status::check(|status| {
            TF_GraphCopyFunction(&self.graph, Some(function), None, Some(status))
        })
    }
}

/// For each of the op's arguments, how many of `inputs` it takes if it is a list.
fn list_lengths(op: &TF_AbstractOp, inputs: &[TF_Output]) -> Result<Vec<Option<usize>>> {
    let Some(schema) = crate::runtime()?
        .op(op.op_type()?.to_str()?)
        .filter(|schema| schema.inputs.iter().any(is_list))
    else {
        return Ok(vec![None; inputs.len()]);
    };
    let mut node =
        op.attrs.iter().fold(Node::default(), |node, (name, dtype)| node.with_attr(name, *dtype));
    let types: Vec<DType> = inputs.iter().map(|&input| TF_OperationOutputType(input)).collect();
    schema.complete(&mut node, &types).map_err(|error| error.context(&schema.name))?;
    Ok(schema.inputs.iter().map(|arg| arg.len(&node).filter(|_| is_list(arg))).collect())
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetTracingImplementation(name: Text, status: StatusOut) {
    guard(status, || {
        let name = name.to_str()?;
        ensure!(
            matches!(name, "graphdef" | "mlir"),
            "there is no tracing engine '{name}': choose graphdef"
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_CreateFunction(name: Text, status: StatusOut) -> Option<Box<TF_ExecutionContext>> {
    guard(status, || {
        let trace = Trace {
            name: c_string(name.to_str()?),
            graph: *TF_NewGraph(),
            parameters: Mutex::default(),
        };
        Ok(Some(Box::new(TF_ExecutionContext::Tracing(trace))))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AddFunctionParameter(
    context: &TF_ExecutionContext,
    dtype: DType,
    shape: TF_Shape,
    status: StatusOut,
) -> Option<Box<TF_AbstractTensor>> {
    guard(status, || {
        // SAFETY: by the header.
        let (trace, shape) = (context.trace()?, unsafe { partial_shape(shape.dims, shape.rank) }?);
        let mut parameters = lock(&trace.parameters);
        let mut node = trace
            .describe(c"Placeholder".into(), &c_string(&format!("input_{}", parameters.len())));
        node.set("dtype", Value::Type(dtype_to_proto(dtype)));
        node.set("shape", Value::Shape(shape_to_proto(&shape)));
        let parameter = trace.finish(node)?.remove(0);
        parameters.push(output_of(&parameter)?);
        Ok(Some(Box::new(parameter)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_FinalizeFunction(
    context: Box<TF_ExecutionContext>,
    results: &TF_OutputList,
    status: StatusOut,
) -> Option<Box<TF_Function>> {
    guard(status, || {
        let result = |&tensor: &*mut TF_AbstractTensor| {
            // SAFETY: by the header, the list's tensors are alive.
            output_of(
                unsafe { tensor.as_ref() }
                    .ok_or_else(|| status!(InvalidArgument, "a result is null"))?,
            )
        };
        let results: Vec<TF_Output> = results.tensors.iter().map(result).collect::<Result<_>>()?;
        let Trace { name, graph, parameters } = context.trace()?;
        let parameters = lock(parameters);
        let [(input_count, inputs), (output_count, outputs)] =
            [&*parameters, &results].map(|list| (list.len() as c_int, list.as_ptr()));
        const EVERY_NODE: c_int = -1;
        // SAFETY: each count is its array's, and the rest may be null.
        TF_Status::check(|status| unsafe {
            TF_GraphToFunction(
                graph,
                name.as_c_str().into(),
                0,
                EVERY_NODE,
                ptr::null(),
                input_count,
                inputs,
                output_count,
                outputs,
                ptr::null(),
                ptr::null(),
                Text::default(),
                Some(status),
            )
        })
    })
}
