//! What an op's name can stand for: a registered op, or a function that was added to the context.

use std::ffi::CString;
use std::sync::Arc;

use dashmap::{DashMap, Entry};
use rustc_hash::FxBuildHasher;
use tenon_abi::{Node, Result, bail, ensure, status};
use tenon_c_types::{StatusOut, TF_Buffer, Text, c_string, guard, slice};
use tenon_formats::proto::{FunctionDef, Message, OpDef};
use tenon_runtime::OpSchema;

use super::TFE_Context;
use super::packed::Unpackings;
use crate::graph::{TF_Function, decode};

/// The functions of a context and the ops that it has used, each with how often it was added.
#[derive(Default)]
pub struct Callees(DashMap<Box<[u8]>, (Arc<Callee>, usize), FxBuildHasher>);

pub struct Callee {
    pub name: CString,
    /// What runs, before the caller's attributes are added.
    pub node: Node,
    pub definition: Definition,
}

pub enum Definition {
    Op(Arc<OpSchema>),
    Function { def: Box<FunctionDef>, signature: Box<OpDef>, unpackings: Unpackings },
}

impl TFE_Context {
    pub(super) fn callee(&self, name: Text) -> Result<Arc<Callee>> {
        if let Some(known) = self.callees.0.get(name.bytes()) {
            return Ok(known.0.clone());
        }
        let name = name.to_str()?;
        let Some(schema) = crate::runtime()?.op(name) else {
            bail!(NotFound, "'{name}' is neither a registered op nor a function of this context");
        };
        let (node, definition) = (Node::new(name, &[]), Definition::Op(schema));
        let callee = Arc::new(Callee { name: c_string(name), node, definition });
        Ok(self.callees.0.entry(name.as_bytes().into()).or_insert((callee, 0)).0.clone())
    }

    pub(super) fn add_function(&self, def: &FunctionDef) -> Result<()> {
        let signature = def.signature.clone().unwrap_or_default();
        let name = signature.name.clone();
        ensure!(!name.is_empty(), "the function has no name");
        ensure!(
            crate::runtime()?.op(&name).is_none(),
            "cannot add the function '{name}': an op has that name"
        );
        match self.callees.0.entry(name.as_bytes().into()) {
            Entry::Occupied(mut entry) => {
                let (known, additions) = entry.get_mut();
                ensure!(
                    known.function() == Some(def),
                    "cannot add the function '{name}': a different one has that name"
                );
                *additions += 1;
            }
            Entry::Vacant(entry) => {
                self.context.session().add_function(def)?;
                let node = self.context.session().call_node(&name)?;
                let (def, signature) = (Box::new(def.clone()), Box::new(signature));
                let definition =
                    Definition::Function { def, signature, unpackings: Unpackings::default() };
                entry.insert((Arc::new(Callee { name: c_string(&name), node, definition }), 1));
            }
        }
        Ok(())
    }

    /// As in TensorFlow, a function goes when it has been removed as often as it was added.
    fn remove_function(&self, name: &str) -> Result<()> {
        // Calls that are queued may not have read the function yet.
        let _ = self.wait();
        let mut entry = match self.callees.0.entry(name.as_bytes().into()) {
            Entry::Occupied(entry) if entry.get().0.function().is_some() => entry,
            _ => bail!(InvalidArgument, "there is no function '{name}' to remove"),
        };
        entry.get_mut().1 -= 1;
        if entry.get().1 == 0 {
            self.context.session().remove_function(name);
            self.context.clear_kernels();
            entry.remove();
        }
        Ok(())
    }

    fn function(&self, name: Text) -> Result<FunctionDef> {
        let def = self.callees.0.get(name.bytes()).and_then(|entry| entry.0.function().cloned());
        def.ok_or_else(|| status!(NotFound, "the context has no function '{}'", name.lossy()))
    }
}

impl Callee {
    fn function(&self) -> Option<&FunctionDef> {
        match &self.definition {
            Definition::Op(_) => None,
            Definition::Function { def, .. } => Some(def),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextAddFunctionDef(
    context: &TFE_Context,
    proto: *const u8,
    len: usize,
    status: StatusOut,
) {
    guard(status, || {
        // SAFETY: by the header.
        context.add_function(&decode("FunctionDef", unsafe { slice(proto, len) })?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextAddFunction(
    context: &TFE_Context,
    function: &TF_Function,
    status: StatusOut,
) {
    guard(status, || context.add_function(&function.def))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextRemoveFunction(context: &TFE_Context, name: Text, status: StatusOut) {
    guard(status, || context.remove_function(name.to_str()?))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextHasFunction(context: &TFE_Context, name: Text) -> u8 {
    context.callees.0.get(name.bytes()).is_some_and(|entry| entry.0.function().is_some()).into()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetFunctionDef(
    context: &TFE_Context,
    name: Text,
    buffer: &mut TF_Buffer,
    status: StatusOut,
) {
    guard(status, || buffer.fill(context.function(name)?.encode_to_vec()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetFunction(
    context: &TFE_Context,
    name: Text,
    status: StatusOut,
) -> Option<Box<TF_Function>> {
    guard(status, || Ok(Some(Box::new(TF_Function::new(context.function(name)?)?))))
}
