//! Reading operations, their edges, and whole graphs.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use tenon_abi::{DType, Result, Use, status};
use tenon_c_types::{StatusOut, TF_Buffer, Text, catch, guard, guard_or};
use tenon_formats::proto::op_def::ArgDef;
use tenon_formats::proto::{Message, to_text};

use super::fill;
use super::handles::{Operation, TF_Graph, TF_Input, TF_Output};
use super::signature::Port;
use super::store::{Entry, Graph};

/// Looks at an input or output, or gives the default if its operation is null or lacks it.
fn read<T: Default>(end: TF_Output, look: impl FnOnce(&Graph, &Entry, usize) -> Option<T>) -> T {
    let read = || end.oper?.read(|graph, entry| look(graph, entry, end.index.try_into().ok()?));
    read().unwrap_or_default()
}

/// The edges that carry an output or, with `None`, the control edges.
fn uses(entry: &Entry, output: Option<usize>) -> impl Iterator<Item = &Use> {
    entry.uses.iter().filter(move |edge| edge.output().map(|index| index as usize) == output)
}

fn list_length(args: &[ArgDef], ports: &[Port], name: Text) -> Result<c_int> {
    let arg = args.iter().position(|arg| arg.name.as_bytes() == name.bytes());
    let arg = arg.ok_or_else(|| status!(InvalidArgument, "Arg '{}' not found", name.lossy()))?;
    Ok(ports.iter().filter(|port| port.arg == arg).count() as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationName(operation: Operation) -> Text<'static> {
    operation.name.as_c_str().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOpType(operation: Operation) -> Text<'static> {
    operation.op.as_c_str().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationDevice(operation: Operation) -> *const c_char {
    operation.read(|_, entry| entry.device.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumOutputs(operation: Operation) -> c_int {
    operation.read(|_, entry| entry.outputs.len() as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputType(output: TF_Output) -> DType {
    read(output, |_, entry, index| Some(entry.outputs.get(index)?.c_type()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputListLength(
    operation: Operation,
    name: Text,
    status: StatusOut,
) -> c_int {
    let length =
        |_: &Graph, entry: &Entry| list_length(&entry.signature.output_arg, &entry.outputs, name);
    guard_or(status, -1, || operation.read(length))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumInputs(operation: Operation) -> c_int {
    operation.read(|_, entry| entry.inputs.len() as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationInputType(input: TF_Input) -> DType {
    read(input, |_, entry, index| Some(entry.parameters.get(index)?.c_type()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationInputListLength(
    operation: Operation,
    name: Text,
    status: StatusOut,
) -> c_int {
    let length =
        |_: &Graph, entry: &Entry| list_length(&entry.signature.input_arg, &entry.parameters, name);
    guard_or(status, -1, || operation.read(length))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationInput(input: TF_Input) -> TF_Output {
    read(input, |graph, entry, index| Some(graph.handle(*entry.inputs.get(index)?)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationAllInputs(
    operation: Operation,
    inputs: *mut TF_Output,
    room: c_int,
) {
    operation.read(|graph, entry| {
        // SAFETY: by the header.
        unsafe { fill(inputs, room, entry.inputs.iter().map(|&input| graph.handle(input))) }
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationOutputNumConsumers(output: TF_Output) -> c_int {
    read(output, |_, entry, index| Some(uses(entry, Some(index)).count() as c_int))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputConsumers(
    output: TF_Output,
    consumers: *mut TF_Input,
    room: c_int,
) -> c_int {
    read(output, |graph, entry, index| {
        let input = |edge: &Use| graph.handle(edge.consumer.output(edge.position as usize));
        // SAFETY: by the header.
        unsafe { fill(consumers, room, uses(entry, Some(index)).map(input)) };
        Some(uses(entry, Some(index)).count() as c_int)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumControlInputs(operation: Operation) -> c_int {
    operation.read(|_, entry| entry.controls.len() as c_int)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetControlInputs(
    operation: Operation,
    inputs: *mut Operation,
    room: c_int,
) -> c_int {
    operation.read(|graph, entry| {
        // SAFETY: by the header.
        unsafe { fill(inputs, room, entry.controls.iter().map(|&id| graph.operation(id))) };
        entry.controls.len() as c_int
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationNumControlOutputs(operation: Operation) -> c_int {
    operation.read(|_, entry| uses(entry, None).count() as c_int)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetControlOutputs(
    operation: Operation,
    outputs: *mut Operation,
    room: c_int,
) -> c_int {
    operation.read(|graph, entry| {
        // SAFETY: by the header.
        unsafe {
            fill(outputs, room, uses(entry, None).map(|edge| graph.operation(edge.consumer)))
        };
        uses(entry, None).count() as c_int
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OperationToNodeDef(
    operation: Operation,
    output: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || {
        output.fill(operation.read(|graph, _| graph.node_def(operation.id())).encode_to_vec())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphToGraphDef(graph: &TF_Graph, output: &mut TF_Buffer, status: StatusOut) {
    guard(status, || output.fill(graph.lock().graph_def()?.encode_to_vec()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphGetOpDef(
    graph: &TF_Graph,
    op: Text,
    output: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || output.fill(graph.lock().signature(op.to_str()?)?.encode_to_vec()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphVersions(graph: &TF_Graph, output: &mut TF_Buffer, status: StatusOut) {
    guard(status, || output.fill(graph.lock().versions.encode_to_vec()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphDebugString(
    graph: &TF_Graph,
    length: &mut MaybeUninit<usize>,
) -> *mut c_char {
    debug_string(length, || to_text("GraphDef", &graph.lock().graph_def()?))
}

/// Text for the caller to `free`. If it cannot be written, it says why.
pub(super) fn debug_string(
    length: &mut MaybeUninit<usize>,
    write: impl FnOnce() -> Result<String>,
) -> *mut c_char {
    let text = tenon_c_types::c_string(&catch(write).unwrap_or_else(|error| error.to_string()));
    length.write(text.count_bytes());
    // SAFETY: a `CString` ends with a zero.
    unsafe { libc::strdup(text.as_ptr()) }
}
