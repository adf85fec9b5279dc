//! How a GraphDef is imported, and what came of it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;

use tenon_abi::{Result, ensure};
use tenon_c_types::{StatusOut, TF_Buffer, Text, c_string, guard};
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::Bytes;

use super::fill;
use super::handles::{Operation, TF_Graph, TF_Output};
use super::store::Check;

/// The index that stands for a node itself, as the source of control edges.
pub const CONTROL: c_int = -1;

#[derive(Default)]
pub struct TF_ImportGraphDefOptions {
    pub prefix: String,
    pub default_device: String,
    pub uniquify_names: bool,
    pub uniquify_prefix: bool,
    pub allow_unknown_colocation: bool,
    /// Whether a node may have the name of a scope that is in the graph.
    pub allow_scope_names: bool,
    pub check: Check,
    /// What replaces outputs of the GraphDef.
    pub mappings: BTreeMap<(String, c_int), TF_Output>,
    pub dependencies: Vec<Option<Operation>>,
    pub return_outputs: Vec<(String, c_int)>,
    pub return_operations: Vec<String>,
}

type Options<'a> = &'a mut TF_ImportGraphDefOptions;

#[derive(Default)]
pub struct TF_ImportGraphDefResults {
    pub outputs: Vec<TF_Output>,
    pub operations: Vec<Operation>,
    missing_names: Vec<CString>,
    missing_pointers: Vec<*const c_char>,
    missing_indices: Vec<c_int>,
}

impl TF_ImportGraphDefResults {
    /// Notes a mapping of something that the GraphDef neither has nor reads.
    pub fn add_missing(&mut self, name: &str, index: c_int) {
        self.missing_names.push(c_string(name));
        self.missing_pointers.extend(self.missing_names.last().map(|name| name.as_ptr()));
        self.missing_indices.push(index);
    }
}

fn import(
    graph: &TF_Graph,
    graph_def: &TF_Buffer,
    options: &TF_ImportGraphDefOptions,
) -> Result<TF_ImportGraphDefResults> {
    graph.lock().import(&parse(graph_def.bytes())?, options)
}

pub fn parse(graph_def: &[u8]) -> Result<GraphFile> {
    let parsed = GraphFile::decode(Bytes::copy_from_slice(graph_def));
    let (file, versions) = parsed.map_err(|error| {
        tenon_abi::status!(InvalidArgument, "Invalid GraphDef: {}", error.message())
    })?;
    let ours = tenon_c_types::GRAPH_DEF_VERSION;
    ensure!(
        versions.min_consumer <= ours && !versions.bad_consumers.contains(&ours),
        "the GraphDef is not for readers of version {ours}: export it with TensorFlow 2.21 or earlier"
    );
    Ok(file)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewImportGraphDefOptions() -> Box<TF_ImportGraphDefOptions> {
    Box::default()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteImportGraphDefOptions(_options: Option<Box<TF_ImportGraphDefOptions>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetPrefix(options: Options, prefix: Text) {
    options.prefix = prefix.lossy().into();
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetDefaultDevice(options: Options, device: Text) {
    options.default_device = device.lossy().into();
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetUniquifyNames(options: Options, enable: u8) {
    options.uniquify_names = enable != 0;
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetUniquifyPrefix(options: Options, enable: u8) {
    options.uniquify_prefix = enable != 0;
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetValidateColocationConstraints(
    options: Options,
    enable: u8,
) {
    options.allow_unknown_colocation = enable == 0;
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddInputMapping(
    options: Options,
    name: Text,
    index: c_int,
    to: TF_Output,
) {
    options.mappings.insert((name.lossy().into(), index), to);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsRemapControlDependency(
    options: Options,
    name: Text,
    to: Option<Operation>,
) {
    TF_ImportGraphDefOptionsAddInputMapping(
        options,
        name,
        CONTROL,
        TF_Output { oper: to, index: CONTROL },
    );
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddControlDependency(
    options: Options,
    operation: Option<Operation>,
) {
    options.dependencies.push(operation);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddReturnOutput(
    options: Options,
    name: Text,
    index: c_int,
) {
    options.return_outputs.push((name.lossy().into(), index));
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsNumReturnOutputs(
    options: &TF_ImportGraphDefOptions,
) -> c_int {
    options.return_outputs.len() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsAddReturnOperation(options: Options, name: Text) {
    options.return_operations.push(name.lossy().into());
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsNumReturnOperations(
    options: &TF_ImportGraphDefOptions,
) -> c_int {
    options.return_operations.len() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefResultsReturnOutputs(
    results: &mut TF_ImportGraphDefResults,
    count: &mut MaybeUninit<c_int>,
    outputs: &mut MaybeUninit<*mut TF_Output>,
) {
    count.write(results.outputs.len() as c_int);
    outputs.write(results.outputs.as_mut_ptr());
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefResultsReturnOperations(
    results: &mut TF_ImportGraphDefResults,
    count: &mut MaybeUninit<c_int>,
    operations: &mut MaybeUninit<*mut Operation>,
) {
    count.write(results.operations.len() as c_int);
    operations.write(results.operations.as_mut_ptr());
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: &mut TF_ImportGraphDefResults,
    count: &mut MaybeUninit<c_int>,
    names: &mut MaybeUninit<*mut *const c_char>,
    indices: &mut MaybeUninit<*mut c_int>,
) {
    count.write(results.missing_indices.len() as c_int);
    names.write(results.missing_pointers.as_mut_ptr());
    indices.write(results.missing_indices.as_mut_ptr());
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteImportGraphDefResults(_results: Option<Box<TF_ImportGraphDefResults>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphImportGraphDefWithResults(
    graph: &TF_Graph,
    graph_def: &TF_Buffer,
    options: &TF_ImportGraphDefOptions,
    status: StatusOut,
) -> Option<Box<TF_ImportGraphDefResults>> {
    guard(status, || Ok(Some(Box::new(import(graph, graph_def, options)?))))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDefWithReturnOutputs(
    graph: &TF_Graph,
    graph_def: &TF_Buffer,
    options: &TF_ImportGraphDefOptions,
    outputs: *mut TF_Output,
    count: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let asked = options.return_outputs.len();
        ensure!(
            count as usize == asked,
            "Expected 'num_return_outputs' to be {asked}, got {count}"
        );
        ensure!(
            asked == 0 || !outputs.is_null(),
            "'return_outputs' must be preallocated to length {asked}"
        );
        let results = import(graph, graph_def, options)?;
        // SAFETY: by the header.
        Ok(unsafe { fill(outputs, count, results.outputs) })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphImportGraphDef(
    graph: &TF_Graph,
    graph_def: &TF_Buffer,
    options: &TF_ImportGraphDefOptions,
    status: StatusOut,
) {
    guard(status, || import(graph, graph_def, options).map(drop))
}
