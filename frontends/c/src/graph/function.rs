//! Functions, apart from a graph and in its library.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::Arc;

use tenon_abi::{Result, ensure, status};
use tenon_c_types::{StatusOut, TF_Buffer, Text, guard, slice};
use tenon_formats::graph::Library;
use tenon_formats::proto::{FunctionDef, Message, to_text};

use super::handles::TF_Graph;
use super::inspect::debug_string;
use super::store::Graph;
use super::{decode, fill};

pub struct TF_Function {
    pub def: FunctionDef,
    name: CString,
}

impl TF_Function {
    pub fn new(def: FunctionDef) -> Result<Self> {
        let name = name_of(&def);
        let name =
            CString::new(name).map_err(|_| status!(InvalidArgument, "{name:?} is no name"))?;
        Ok(Self { def, name })
    }
}

pub fn name_of(function: &FunctionDef) -> &str {
    function.signature.as_ref().map_or("", |signature| &signature.name)
}

pub fn library_of<'a>(functions: impl IntoIterator<Item = &'a FunctionDef>) -> Library {
    let mut library = Library::default();
    functions.into_iter().for_each(|function| library.insert(function));
    library
}

impl Graph {
    /// Adds functions and gradients. Those that the graph has already must be the same.
    pub fn add_library(&mut self, more: &Library) -> Result<()> {
        let (runtime, ours) = (crate::runtime()?, &self.library);
        for name in more.names() {
            ensure!(
                runtime.op(name).is_none(),
                "Cannot add function '{name}' because an op with the same name already exists."
            );
            let is_same = || -> Result<bool> {
                Ok(ours.encoded(name) == more.encoded(name) || ours.get(name)? == more.get(name)?)
            };
            ensure!(
                !ours.contains(name) || is_same()?,
                "Cannot add function '{name}' because a different function with the same name already exists."
            );
        }
        for (function, gradient) in &more.gradients {
            let known = ours.gradients.get(function).unwrap_or(gradient);
            ensure!(
                known == gradient,
                "Cannot assign gradient function '{gradient}' to '{function}' because it already has gradient function '{known}'"
            );
        }
        if more.names().len() + more.gradients.len() > 0 {
            Arc::make_mut(&mut self.library).extend(more.clone());
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionName(function: &TF_Function) -> Text<'_> {
    function.name.as_c_str().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionToFunctionDef(
    function: &TF_Function,
    output: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || output.fill(function.def.encode_to_vec()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionImportFunctionDef(
    proto: *const u8,
    length: usize,
    status: StatusOut,
) -> Option<Box<TF_Function>> {
    guard(status, || {
        // SAFETY: by the header.
        let def = decode("FunctionDef", unsafe { slice(proto, length) })?;
        Ok(Some(Box::new(TF_Function::new(def)?)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionSetAttrValueProto(
    function: &mut TF_Function,
    name: Text,
    proto: *const u8,
    length: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        let value = decode("AttrValue proto", unsafe { slice(proto, length) })?;
        function.def.attr.insert(name.to_str()?.to_owned(), value);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionGetAttrValueProto(
    function: &TF_Function,
    name: Text,
    output: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || {
        let (owner, name) = (name_of(&function.def), name.to_str()?);
        let absent = || status!(InvalidArgument, "Function '{owner}' has no attr named '{name}'.");
        output.fill(function.def.attr.get(name).ok_or_else(absent)?.encode_to_vec())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_FunctionDebugString(
    function: &TF_Function,
    length: &mut MaybeUninit<usize>,
) -> *mut c_char {
    debug_string(length, || to_text("FunctionDef", &function.def))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteFunction(_function: Option<Box<TF_Function>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphCopyFunction(
    graph: &TF_Graph,
    function: Option<&TF_Function>,
    gradient: Option<&TF_Function>,
    status: StatusOut,
) {
    guard(status, || {
        let null =
            || status!(InvalidArgument, "'func' argument to TF_GraphCopyFunction cannot be null");
        let function = &function.ok_or_else(null)?.def;
        graph.lock().transaction(|graph| {
            graph.add_library(&library_of([function]))?;
            let Some(TF_Function { def: gradient, .. }) = gradient else { return Ok(()) };
            let mut library = library_of([gradient]);
            library.gradients.insert(name_of(function).into(), name_of(gradient).into());
            graph.add_library(&library)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphRemoveFunction(graph: &TF_Graph, name: Text, status: StatusOut) {
    guard(status, || {
        let name = name.to_str()?;
        let removed = Arc::make_mut(&mut graph.lock().library).remove(name);
        ensure!(removed, "Tried to remove non-existent function '{name}'.");
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphNumFunctions(graph: &TF_Graph) -> c_int {
    graph.lock().library.names().len() as c_int
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetFunctions(
    graph: &TF_Graph,
    functions: *mut Box<TF_Function>,
    room: c_int,
    status: StatusOut,
) -> c_int {
    guard(status, || {
        let library = graph.lock().library.clone();
        let defs = library.names().filter_map(|name| library.get(name).transpose());
        let copies =
            defs.take(room.max(0) as usize).map(|def| Ok(Box::new(TF_Function::new(def?)?)));
        // SAFETY: by the header.
        Ok(unsafe { fill(functions, room, copies.collect::<Result<Vec<_>>>()?) })
    })
}
