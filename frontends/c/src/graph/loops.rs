//! `TF_NewWhile`: a loop of TF1 nodes, from one graph for its condition and one for its body.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use tenon_abi::{DType, FunctionRef, Node, NodeId, Output, Result, ensure, status};
use tenon_c_types::{StatusOut, Text, guard, slice};
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::FunctionDef;

use super::extract::Outline;
use super::fill;
use super::function::name_of;
use super::handles::{TF_Graph, TF_NewGraph, TF_Output};
use super::import_options::{CONTROL, TF_ImportGraphDefOptions};
use super::infer::unknown;
use super::store::{Graph, Loop, Scope, is_node_name};

/// The three arrays are one allocation, which starts with `cond_inputs`.
#[repr(C)]
#[derive(Default)]
pub struct TF_WhileParams<'a> {
    count: c_int,
    cond_graph: *mut TF_Graph,
    cond_inputs: *mut TF_Output,
    cond_output: TF_Output,
    body_graph: *mut TF_Graph,
    body_inputs: *mut TF_Output,
    body_outputs: *mut TF_Output,
    name: Text<'a>,
}

impl Loop {
    /// A `While` that does the same, and the functions that it runs.
    pub fn as_node(&self) -> Result<(Node, &[FunctionDef; 2])> {
        let functions = self.functions.as_ref().map_err(Clone::clone)?;
        let [cond, body] = functions.each_ref().map(|def| FunctionRef::new(name_of(def)));
        Ok((
            Node::new("While", &self.inputs).with_attr("cond", cond).with_attr("body", body),
            functions,
        ))
    }
}

/// The condition or the body. Its first nodes are the placeholders for the loop's variables.
struct Part {
    /// Without those placeholders.
    file: GraphFile,
    inputs: Vec<String>,
    outputs: Vec<(String, c_int)>,
    function: Result<FunctionDef>,
}

impl Part {
    fn new(graph: &Graph, role: &str, count: usize, outputs: &[TF_Output]) -> Result<Self> {
        let unset =
            || status!(InvalidArgument, "TF_WhileParams: an output of the {role} isn't set");
        outputs.iter().try_for_each(|output| output.oper.map(drop).ok_or_else(unset))?;
        let (inputs, outputs) =
            (Vec::from_iter(graph.ids_from(0).take(count)), graph.values(outputs)?);
        let name = |id: NodeId| graph[id].def.name.clone();
        let (library, producer) = ((*graph.library).clone(), graph.versions.producer);
        Ok(Self {
            file: GraphFile::new(graph.node_defs(count), library, producer),
            inputs: inputs.iter().copied().map(name).collect(),
            outputs: outputs.iter().map(|value| (name(value.node), value.index as c_int)).collect(),
            function: graph.extract(&Outline {
                name: &format!("while_{role}"),
                append_hash: true,
                inputs: inputs.iter().map(|id| id.output(0)).collect(),
                outputs,
                ..Outline::default()
            }),
        })
    }

    /// Copies it into the loop. Nodes with no other inputs wait for `pivot`, and so run when it does.
    fn copy(
        &self,
        graph: &mut Graph,
        prefix: String,
        variables: &[Output],
        pivot: NodeId,
    ) -> Result<Vec<Output>> {
        let pivot = Some(graph.operation(pivot));
        let mut options = TF_ImportGraphDefOptions {
            prefix,
            allow_unknown_colocation: true,
            dependencies: vec![pivot],
            return_outputs: self.outputs.clone(),
            ..Default::default()
        };
        for (name, &variable) in self.inputs.iter().zip(variables) {
            options.mappings.insert((name.clone(), 0), graph.handle(variable));
            options
                .mappings
                .insert((name.clone(), CONTROL), TF_Output { oper: pivot, index: CONTROL });
        }
        let results = graph.import(&self.file, &options)?;
        graph.values(&results.outputs)
    }
}

fn build(
    graph: &mut Graph,
    name: &str,
    inputs: Vec<Output>,
    cond: Part,
    body: Part,
) -> Result<Vec<Output>> {
    ensure!(is_node_name(name), "TF_WhileParams `name` field is null or no name for a node");
    ensure!(!graph.has_scope(name), "the graph already has a loop or a node named '{name}'");
    let (scope, first) = (&mut Scope::new(name), graph.next_id());
    let mut each = |graph: &mut Graph, values: &[Output], node: &dyn Fn(Output) -> Node| {
        let add = |&value| Ok(scope.add(graph, node(value))?.output(0));
        values.iter().map(add).collect::<Result<Vec<Output>>>()
    };
    let plain = |op: &'static str| move |value| Node::new(op, &[value]);

    let enters =
        each(graph, &inputs, &|value| plain("Enter")(value).with_attr("frame_name", name))?;
    let merges = each(graph, &enters, &|value| Node::new("Merge", &[value, value]))?;
    for &merge in &merges {
        *graph.info_mut(merge) = unknown(graph.port(merge).dtype);
    }
    let truth = cond.copy(graph, format!("{name}/cond"), &merges, merges[0].node)?;
    let dtype = graph.port(truth[0]).dtype;
    ensure!(
        dtype == DType::BOOL,
        "BuildWhileLoop: 'cond' argument must return a boolean output, got {dtype}"
    );
    let truth = each(graph, &truth, &plain("LoopCond"))?[0];
    let leaving = each(graph, &merges, &|value| Node::new("Switch", &[value, truth]))?;
    let staying: Vec<Output> = leaving.iter().map(|value| value.node.output(1)).collect();
    let pivot = each(graph, &staying[..1], &plain("Identity"))?[0].node;
    let results = body.copy(graph, format!("{name}/body"), &staying, pivot)?;
    for (merge, next) in merges.iter().zip(each(graph, &results, &plain("NextIteration"))?) {
        let (was, becomes) = (graph.port(*merge).dtype, graph.port(next).dtype);
        ensure!(was == becomes, "the body turns a variable of {was} into {becomes}");
        graph.rewire(merge.node, |entry| entry.inputs[1] = next);
    }
    let exits = each(graph, &leaving, &plain("Exit"))?;

    let functions = cond.function.and_then(|cond| Ok([cond, body.function?]));
    let record =
        Arc::new(Loop { nodes: first..graph.next_id(), inputs, exits: exits.clone(), functions });
    graph.loops.extend(exits.iter().map(|exit| (exit.node, record.clone())));
    Ok(exits)
}

impl TF_WhileParams<'_> {
    /// Takes back the two graphs and the arrays.
    ///
    /// # Safety
    ///
    /// It must be from a `TF_NewWhile` that succeeded, and must not be used again.
    unsafe fn reclaim(&self) -> (Box<TF_Graph>, Box<TF_Graph>, Box<[TF_Output]>) {
        let arrays = ptr::slice_from_raw_parts_mut(self.cond_inputs, 3 * self.count as usize);
        // SAFETY: these are the boxes that `TF_NewWhile` leaked.
        unsafe {
            (Box::from_raw(self.cond_graph), Box::from_raw(self.body_graph), Box::from_raw(arrays))
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewWhile<'a>(
    graph: &TF_Graph,
    inputs: *const TF_Output,
    count: c_int,
    status: StatusOut,
) -> TF_WhileParams<'a> {
    guard(status, || {
        let parent = graph.lock();
        // SAFETY: by the header.
        let inputs = parent.values(unsafe { slice(inputs, count) })?;
        ensure!(!inputs.is_empty(), "TF_NewWhile() must be passed at least one input");
        let (graphs, mut arrays) = ([TF_NewGraph(), TF_NewGraph()], Vec::new());
        for (part, role) in graphs.iter().zip(["cond", "body"]) {
            let mut part = part.lock();
            part.library = parent.library.clone();
            for (position, &input) in inputs.iter().enumerate() {
                let placeholder =
                    Node::new("Placeholder", &[]).with_attr("dtype", parent.port(input).dtype);
                let id =
                    part.add_node(placeholder.with_name(&format!("{role}_input{position}")))?;
                arrays.push(part.handle(id.output(0)));
            }
        }
        let len = inputs.len();
        arrays.resize(3 * len, TF_Output::default());
        graphs[0].lock().parent = Some((graph.clone(), inputs));
        let [cond_graph, body_graph] = graphs.map(Box::into_raw);
        let cond_inputs: *mut TF_Output = Box::into_raw(arrays.into_boxed_slice()).cast();
        let [body_inputs, body_outputs] = [len, 2 * len].map(|at| cond_inputs.wrapping_add(at));
        Ok(TF_WhileParams {
            count,
            cond_graph,
            cond_inputs,
            body_graph,
            body_inputs,
            body_outputs,
            ..Default::default()
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinishWhile(
    params: &TF_WhileParams,
    status: StatusOut,
    outputs: *mut TF_Output,
) {
    guard(status, || {
        let foreign = || {
            status!(
                InvalidArgument,
                "TF_WhileParams must be created by successful TF_NewWhile() call"
            )
        };
        if params.cond_graph.is_null() {
            return Err(foreign());
        }
        // SAFETY: by the header.
        let (cond, body, arrays) = unsafe { params.reclaim() };
        let (parent, inputs) = cond.lock().parent.take().ok_or_else(foreign)?;
        let count = inputs.len();
        let cond = Part::new(&cond.lock(), "cond", count, &[params.cond_output])?;
        let body = Part::new(&body.lock(), "body", count, &arrays[2 * count..])?;
        let (name, mut graph) = (params.name.to_str()?, parent.lock());
        let exits = graph.transaction(|graph| build(graph, name, inputs, cond, body))?;
        // SAFETY: by the header.
        Ok(unsafe { fill(outputs, params.count, exits.into_iter().map(|exit| graph.handle(exit))) })
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbortWhile(params: &TF_WhileParams) {
    if !params.cond_graph.is_null() {
        // SAFETY: by the header.
        drop(unsafe { params.reclaim() });
    }
}
