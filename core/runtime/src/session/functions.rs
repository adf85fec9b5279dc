//! The functions that a session's nodes can call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tenon_abi::{DType, Function, Node, Output, Result, Status, ensure, status};
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::FunctionDef;

use super::{Session, import};
use crate::{Runtime, lock};

impl Session {
    /// Adds a function for nodes to call by its name, in place of any with that name.
    #[doc(hidden)]
    pub fn add_function(&self, function: &FunctionDef) -> Result<()> {
        let mut more = GraphFile::default();
        more.library.insert(function);
        self.extend(more)
    }

    /// Removes a function, and tells whether it was there. What has been compiled keeps it.
    #[doc(hidden)]
    pub fn remove_function(&self, name: &str) -> bool {
        let mut source = lock(&self.0.source);
        let was_stored = Arc::make_mut(&mut Arc::make_mut(&mut source).file).library.remove(name);
        self.0.functions.remove(name).is_some() || was_stored
    }

    /// A node with no inputs yet that calls a function of the graph's library.
    #[doc(hidden)]
    pub fn call_node(&self, function: &str) -> Result<Node> {
        let def = self.graph().library.get(function)?.ok_or_else(|| no_function(function))?;
        Ok(import::call(function, &def))
    }

    /// A function of the graph's library, or one that was [defined](Self::define).
    pub fn function(&self, name: &str) -> Result<Arc<Function>> {
        if let Some(function) = self.0.functions.get(name) {
            return Ok(function.clone());
        }
        // Held throughout, so that a function that is being replaced is not remembered.
        let source = lock(&self.0.source);
        let def = source.file.library.get(name)?.ok_or_else(|| no_function(name))?;
        let function = Arc::new(import::function(self.runtime(), &source.file, &def)?);
        self.0.functions.insert(name.to_owned(), function.clone());
        Ok(function)
    }

    /// The names of the functions that `function` calls, directly or not.
    #[doc(hidden)]
    pub fn functions_called_by(&self, function: &Function) -> Result<BTreeSet<String>> {
        let called = |function: &Function| -> Vec<String> {
            function
                .nodes()
                .iter()
                .flat_map(Node::functions)
                .map(|callee| callee.name().to_owned())
                .collect()
        };
        let (mut found, mut pending) = (BTreeSet::new(), called(function));
        while let Some(name) = pending.pop() {
            if found.insert(name.clone()) {
                pending.extend(called(&*self.function(&name)?));
            }
        }
        Ok(found)
    }

    /// Adds a function for nodes to call, and returns the name that it got, which starts with `hint`.
    /// Its nodes get the attributes that have defaults or follow from their inputs.
    pub fn define(&self, hint: &str, function: Function) -> Result<String> {
        let count = function.nodes().len();
        let is_closed =
            function.nodes().iter().flat_map(Node::producers).all(|id| id.index() < count);
        ensure!(is_closed, "the function {hint} has an input that is no node");
        let function = completed(self.runtime(), &function);
        loop {
            let name = format!("{hint}_{}", self.0.defined.fetch_add(1, Ordering::Relaxed));
            if !self.graph().library.contains(&name) {
                self.0.functions.insert(name.clone(), Arc::new(function));
                return Ok(name);
            }
        }
    }
}

/// A node that is wrong, or follows an op that nobody defines, is left for a plan to refuse.
fn completed(runtime: &Runtime, function: &Function) -> Function {
    let mut types: Vec<Vec<DType>> = Vec::new();
    let complete = |node: &Node| {
        let type_of = |input: &Output| {
            let dtype = *types.get(input.node.index())?.get(input.index as usize)?;
            (dtype != DType::INVALID).then_some(dtype)
        };
        let attempt = || {
            let inputs: Vec<DType> = node.inputs().iter().map(type_of).collect::<Option<_>>()?;
            let mut node = node.clone();
            let outputs = runtime.op(node.op())?.complete(&mut node, &inputs).ok()?;
            Some((node, outputs))
        };
        let (node, outputs) = attempt().unwrap_or_else(|| (node.clone(), Vec::new()));
        types.push(outputs);
        node
    };
    function.nodes().iter().map(complete).collect()
}

fn no_function(name: &str) -> Status {
    status!(NotFound, "the graph has no function {name:?}")
}
