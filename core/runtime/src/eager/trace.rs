//! Tracing: while it lasts, a thread's ops become the nodes of a function in place of running.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use tenon_abi::{
    DType, Effect, Function, Node, NodeId, Output, Result, TensorInfo, ensure, status,
};

use super::place::Place;
use super::value::Data;
use super::{Context, Value, tape};
use crate::builtin;
use crate::session::graph::{SymbolTable, name_unknowns};

thread_local! {
    /// A function being traced, and then the branches and loop bodies inside it.
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Trace {
    id: u64,
    nodes: Vec<Node>,
    /// Each node's outputs.
    infos: Vec<Vec<TensorInfo>>,
    symbols: Rc<SymbolTable>,
    /// Whether even constants are captured, as gradients through a branch or loop need.
    is_nested: bool,
    /// The values from outside that it uses, in order, with the `_Arg` that stands for each.
    captures: Vec<(Value, NodeId)>,
    /// Every value from outside, kept so that its id stays its own.
    outside: HashMap<usize, (Value, Output)>,
    /// The last node with a side effect, and those that have read state since.
    last_effect: Option<NodeId>,
    reads: Vec<NodeId>,
    variable_writes: usize,
}

/// A finished trace, which needs only its captures numbered.
pub(super) struct Body {
    trace: Trace,
    arg_count: usize,
    results: Vec<Output>,
    pub result_infos: Vec<TensorInfo>,
}

pub(super) fn is_active() -> bool {
    TRACES.with_borrow(|traces| !traces.is_empty())
}

/// How many ops that may change a variable have been traced so far.
pub(super) fn variable_writes() -> usize {
    TRACES.with_borrow(|traces| traces.iter().map(|trace| trace.variable_writes).sum())
}

fn current<T>(work: impl FnOnce(&mut Trace) -> Result<T>) -> Result<T> {
    TRACES.with_borrow_mut(|traces| {
        work(traces.last_mut().ok_or_else(|| status!(Internal, "nothing is being traced"))?)
    })
}

/// Traces `body` on stand-ins for `args`. Tapes from outside do not see it.
pub(super) fn trace(
    context: &Context,
    args: &[TensorInfo],
    body: impl FnOnce(&[Value]) -> Result<Vec<Value>>,
) -> Result<Body> {
    struct Ending(usize);
    impl Drop for Ending {
        fn drop(&mut self) {
            // Values are dropped after the borrow ends, as a custom device may run ops then.
            let _ended =
                TRACES.with_borrow_mut(|traces| traces.split_off(self.0.min(traces.len())));
        }
    }
    let _paused = tape::pause();
    let _ending = TRACES.with_borrow_mut(|traces| {
        traces.push(Trace::inside(traces.last()));
        Ending(traces.len() - 1)
    });
    let stand_ins = current(|trace| {
        let add = |(index, info)| {
            let id = trace.push(builtin::described_arg(index, info), vec![TensorInfo::clone(info)]);
            trace.value(context, id.output(0))
        };
        Ok(args.iter().enumerate().map(add).collect::<Vec<_>>())
    })?;
    let values = body(&stand_ins)?;
    let results: Vec<Output> =
        current(|trace| values.iter().map(|value| trace.admit(value)).collect())?;
    let trace =
        TRACES.with_borrow_mut(Vec::pop).ok_or_else(|| status!(Internal, "the trace is gone"))?;
    TRACES.with_borrow_mut(|traces| {
        traces
            .last_mut()
            .into_iter()
            .for_each(|outer| outer.variable_writes += trace.variable_writes);
    });
    let result_infos = results.iter().map(|&result| trace.info(result).clone()).collect();
    Ok(Body { trace, arg_count: args.len(), results, result_infos })
}

/// Adds an op to the function being traced.
pub(super) fn add(
    context: &Context,
    node: &Node,
    inputs: &[&Value],
    device: Option<&Place>,
) -> Result<Vec<Value>> {
    current(|trace| {
        let inputs: Vec<Output> =
            inputs.iter().map(|input| trace.admit(input)).collect::<Result<_>>()?;
        let infos: Vec<TensorInfo> =
            inputs.iter().map(|&input| trace.info(input).clone()).collect();
        let (schema, mut node, types) = context.runtime().completed(node, &infos)?;
        let inferred = schema.infer(&node, &Vec::from_iter(&infos), &types, &trace.symbols);
        let outputs = inferred.map_err(|error| error.context(node.op()))?;
        // A custom device gets the whole function. Logical CPUs are all one to a plan.
        if let Some(device) =
            device.and_then(|place| place.physical().ok()).filter(|d| !d.uses_host_memory)
        {
            node = if node.device().is_empty() {
                node.with_device(&device.name.to_string())
            } else {
                node
            };
        }
        if node.name().is_empty() {
            node = node.with_name(&format!("{}_{}", schema.name, trace.nodes.len()));
        }
        let touches_variable = infos.iter().any(|info| info.dtype == DType::RESOURCE)
            && !builtin::is_functional(&node);
        trace.variable_writes += usize::from(schema.effect == Effect::Stateful && touches_variable);
        let controls = trace.keep_order(schema.effect);
        let id = trace.push(node.with_inputs(inputs).with_controls(controls), outputs);
        Ok((0..types.len()).map(|index| trace.value(context, id.output(index))).collect())
    })
}

impl Trace {
    fn inside(outer: Option<&Trace>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: COUNT.fetch_add(1, Ordering::Relaxed),
            nodes: Vec::new(),
            infos: Vec::new(),
            symbols: outer.map(|outer| outer.symbols.clone()).unwrap_or_default(),
            is_nested: outer.is_some(),
            captures: Vec::new(),
            outside: HashMap::new(),
            last_effect: None,
            reads: Vec::new(),
            variable_writes: 0,
        }
    }

    fn push(&mut self, node: Node, mut outputs: Vec<TensorInfo>) -> NodeId {
        let blank = vec![TensorInfo::default(); outputs.len()];
        name_unknowns(&mut outputs, &blank, &mut Vec::new(), &self.symbols);
        self.nodes.push(node);
        self.infos.push(outputs);
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn info(&self, output: Output) -> &TensorInfo {
        &self.infos[output.node.index()][output.index as usize]
    }

    fn value(&self, context: &Context, output: Output) -> Value {
        let info = Box::new(self.info(output).clone());
        Value::new(context, info.dtype, Data::Traced { trace: self.id, output, info })
    }

    /// What the next node must wait for, so that side effects happen in the program's order.
    fn keep_order(&mut self, effect: Effect) -> Vec<NodeId> {
        let id = NodeId(self.nodes.len() as u32);
        match effect {
            Effect::Pure => Vec::new(),
            Effect::ReadsState => {
                self.reads.push(id);
                self.last_effect.into_iter().collect()
            }
            Effect::Stateful => self.reads.drain(..).chain(self.last_effect.replace(id)).collect(),
        }
    }

    /// The output that stands for a value here: its own, a constant, or a captured argument.
    fn admit(&mut self, value: &Value) -> Result<Output> {
        if let Data::Traced { trace, output, .. } = *value.data() {
            if trace == self.id {
                return Ok(output);
            }
            ensure!(
                self.is_nested && trace < self.id,
                "a value has leaked from another trace: pass it as an argument"
            );
        }
        if let Some(&(_, output)) = self.outside.get(&value.id()) {
            return Ok(output);
        }
        let info = value.info()?;
        let id = match info.constant().filter(|_| !self.is_nested).cloned() {
            Some(tensor) => self.push(Node::constant(tensor), vec![info]),
            None => {
                let id = self.push(builtin::described_arg(0, &info), vec![info]);
                self.captures.push((value.clone(), id));
                id
            }
        };
        self.outside.insert(value.id(), (value.clone(), id.output(0)));
        Ok(id.output(0))
    }
}

impl Body {
    pub fn has_effects(&self) -> bool {
        self.trace.last_effect.is_some()
    }

    /// The values from outside that any of `bodies` uses, once each.
    pub fn captures_of(bodies: &[&Body]) -> Vec<Value> {
        let mut seen = std::collections::HashSet::new();
        let all = bodies.iter().flat_map(|body| &body.trace.captures).map(|(value, _)| value);
        all.filter(|value| seen.insert(value.id())).cloned().collect()
    }

    /// The function, with `captures` after its own arguments. A loop's body returns them too.
    pub fn into_function(self, captures: &[Value], returns_captures: bool) -> Result<Function> {
        let Self { mut trace, arg_count, mut results, .. } = self;
        for (index, capture) in (arg_count..).zip(captures) {
            let arg = trace.admit(capture)?;
            trace.nodes[arg.node.index()].attrs.set("index", index as i64);
            results.extend(returns_captures.then_some(arg));
        }
        let retval = |(index, &result)| {
            let TensorInfo { dtype, shape, .. } = trace.info(result);
            builtin::retval(index, result)
                .with_attr("T", *dtype)
                .with_attr("shape", shape.without_symbols())
        };
        let retvals: Vec<Node> = results.iter().enumerate().map(retval).collect();
        let effects = Node::new("_Effects", &[]).with_controls(trace.last_effect);
        Ok(trace.nodes.into_iter().chain(retvals).chain([effects]).collect())
    }
}
