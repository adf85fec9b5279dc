//! What C holds of a graph, and how that maps to the graph's own numbers.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use tenon_abi::{NodeId, Output, Result, bail, status};
use tenon_c_types::{Text, c_string};
use tenon_formats::proto::NodeDef;

use super::lock;
use super::store::{Entry, Graph};

/// Clones share the graph, so that it outlives `TF_DeleteGraph` while a session uses it.
#[derive(Clone)]
pub struct TF_Graph(Arc<Mutex<Graph>>);

impl TF_Graph {
    pub(super) fn lock(&self) -> MutexGuard<'_, Graph> {
        lock(&self.0)
    }
}

/// What never changes about a node, which is therefore read without the graph's lock.
pub struct TF_Operation {
    graph: Weak<Mutex<Graph>>,
    id: NodeId,
    /// Unlike its address, no other operation of the process ever has this.
    pub(super) serial: u64,
    pub(super) name: CString,
    pub(super) op: CString,
}

/// A `TF_Operation*`. It is not truly static, but lasts as long as its graph, by the header.
pub type Operation = &'static TF_Operation;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_Output {
    pub oper: Option<Operation>,
    pub index: c_int,
}

/// It has the same fields, with `index` counting inputs.
pub type TF_Input = TF_Output;

impl Default for TF_Output {
    fn default() -> Self {
        Self { oper: None, index: -1 }
    }
}

impl TF_Output {
    pub(super) fn operation(self) -> Result<Operation> {
        required(self.oper)
    }
}

pub(super) fn required(operation: Option<Operation>) -> Result<Operation> {
    operation.ok_or_else(|| status!(InvalidArgument, "an operation is null"))
}

impl TF_Operation {
    pub(super) fn new(graph: Weak<Mutex<Graph>>, id: NodeId, def: &NodeDef) -> Arc<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let serial = MADE.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { graph, id, serial, name: c_string(&def.name), op: c_string(&def.op) })
    }

    /// Looks at the node, under its graph's lock.
    pub(super) fn read<T>(&self, look: impl FnOnce(&Graph, &Entry) -> T) -> T {
        let graph = self.graph.upgrade().expect("a graph owns its operations");
        let graph = lock(&graph);
        look(&graph, &graph[self.id])
    }

    pub(super) fn id(&self) -> NodeId {
        self.id
    }
}

impl Graph {
    pub fn operation(&self, id: NodeId) -> Operation {
        // SAFETY: the graph keeps the allocation until it is dropped, and C uses it no longer.
        unsafe { &*Arc::as_ptr(&self[id].handle) }
    }

    pub fn handle(&self, value: Output) -> TF_Output {
        TF_Output { oper: Some(self.operation(value.node)), index: value.index as c_int }
    }

    /// The node behind an operation, which must be of this graph.
    pub fn node(&self, operation: Option<Operation>) -> Result<NodeId> {
        let operation = required(operation)?;
        if !self.owner().ptr_eq(&operation.graph) {
            bail!(InvalidArgument, "the operation {:?} is in another graph", operation.name);
        }
        Ok(operation.id)
    }

    pub fn nodes(&self, operations: &[Option<Operation>]) -> Result<Vec<NodeId>> {
        operations.iter().map(|&operation| self.node(operation)).collect()
    }

    /// The value behind an output, which must be one that this graph has.
    pub fn value(&self, output: TF_Output) -> Result<Output> {
        self.output(self.node(output.oper)?, output.index)
    }

    pub fn values(&self, outputs: &[TF_Output]) -> Result<Vec<Output>> {
        outputs.iter().map(|&output| self.value(output)).collect()
    }

    pub fn output(&self, id: NodeId, index: c_int) -> Result<Output> {
        let Entry { def: NodeDef { name, op, .. }, outputs, .. } = &self[id];
        match usize::try_from(index) {
            Ok(index) if index < outputs.len() => Ok(id.output(index)),
            _ => bail!(
                OutOfRange,
                "Node '{name}' (type: '{op}', num of outputs: {}) does not have output {index}",
                outputs.len()
            ),
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewGraph() -> Box<TF_Graph> {
    Box::new(TF_Graph(Arc::new_cyclic(|owner| Mutex::new(Graph::new(owner.clone())))))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteGraph(_graph: Option<Box<TF_Graph>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphOperationByName(graph: &TF_Graph, name: Text) -> Option<Operation> {
    let graph = graph.lock();
    graph.find(name.to_str().ok()?).map(|id| graph.operation(id))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphNextOperation(
    graph: &TF_Graph,
    position: &mut usize,
) -> Option<Operation> {
    let graph = graph.lock();
    let id = graph.ids_from(*position).next()?;
    *position += 1;
    Some(graph.operation(id))
}
