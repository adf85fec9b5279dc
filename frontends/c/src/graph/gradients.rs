//! `TF_AddGradients`: each op's gradient function, from the results back to the sources.

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;

use tenon_abi::{
    Code, DType, Edit, FunctionRef, Node, NodeId, Output, Patch, Result, TensorInfo, bail, ensure,
    status,
};
use tenon_c_types::{StatusOut, Text, guard, slice};
use tenon_formats::graph::GraphFile;
use tenon_runtime::eager::{Context, ContextOptions};
use tenon_runtime::{OpSchema, Options, Session};

use super::fill;
use super::function::{library_of, name_of};
use super::handles::{TF_Graph, TF_Output};
use super::store::{Graph, Scope, unique_name};

/// A gradient for each input or output, where it has one.
type Gradients = Vec<Option<Output>>;

/// What is differentiated at once: a node, or all of a loop, which goes by its first `Exit`.
struct Step {
    id: NodeId,
    inputs: Vec<Output>,
    outputs: Vec<Output>,
}

struct Backward<'a> {
    graph: &'a mut Graph,
    scope: Scope,
}

fn carries_gradient(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_complex() || matches!(dtype, DType::RESOURCE | DType::VARIANT)
}

impl Backward<'_> {
    fn op(&mut self, op: &str, inputs: &[Output]) -> Result<Output> {
        self.scope.op(self.graph, op, inputs)
    }

    fn step(&self, id: NodeId) -> Step {
        match self.graph.loops.get(&id) {
            Some(whole) => Step {
                id: whole.exits[0].node,
                inputs: whole.inputs.clone(),
                outputs: whole.exits.clone(),
            },
            None => {
                let outputs = (0..self.graph[id].outputs.len()).map(|at| id.output(at)).collect();
                Step { id, inputs: self.graph[id].inputs.clone(), outputs }
            }
        }
    }

    /// The steps that `targets` depend on, each after its inputs. One that closes a cycle has an
    /// input that comes later: it is a `Merge`, and is refused if a gradient gets that far.
    fn order(&self, targets: &[Output]) -> Vec<Step> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<_> =
            targets.iter().map(|target| (self.step(target.node), false)).collect();
        while let Some((step, is_finished)) = stack.pop() {
            if is_finished {
                order.push(step);
            } else if seen.insert(step.id) {
                let inputs: Vec<_> =
                    step.inputs.iter().map(|input| (self.step(input.node), false)).collect();
                stack.push((step, true));
                stack.extend(inputs);
            }
        }
        order
    }

    /// The values that depend on `sources`, and those themselves.
    fn downstream(&self, sources: &[Output]) -> HashSet<Output> {
        let (mut reached, mut pending) = (HashSet::new(), sources.to_vec());
        while let Some(value) = pending.pop() {
            if reached.insert(value) {
                let uses = self.graph[value.node].uses.iter();
                let uses = uses.filter(|edge| edge.output() == Some(value.index));
                pending.extend(uses.flat_map(|edge| self.step(edge.consumer).outputs));
            }
        }
        reached
    }

    /// Takes the gradient for each target, given beside it, back to `sources`.
    fn propagate(&mut self, targets: &[(Output, Output)], sources: &[Output]) -> Result<Gradients> {
        let reached = self.downstream(sources);
        let mut terms: HashMap<Output, Vec<Output>> = HashMap::new();
        for &(target, seed) in targets {
            terms.entry(target).or_default().push(seed);
        }
        let targets: Vec<Output> = targets.iter().map(|&(target, _)| target).collect();
        for step in self.order(&targets).into_iter().rev() {
            let wanted: Vec<bool> =
                step.inputs.iter().map(|input| reached.contains(input)).collect();
            if !wanted.contains(&true) || !step.outputs.iter().any(|out| terms.contains_key(out)) {
                continue;
            }
            let incoming = step.outputs.iter().map(|output| self.sum(terms.get_mut(output)));
            let incoming: Gradients = incoming.collect::<Result<_>>()?;
            let is_target = step.outputs.iter().any(|output| targets.contains(output));
            let outgoing = self.differentiate(&step, &incoming, &wanted, is_target);
            let outgoing = outgoing.map_err(|error| error.context(self.graph[step.id].place()))?;
            for ((&input, gradient), wanted) in step.inputs.iter().zip(outgoing).zip(wanted) {
                if let Some(gradient) = gradient.filter(|_| wanted) {
                    terms.entry(input).or_default().push(gradient);
                }
            }
        }
        sources.iter().map(|source| self.sum(terms.get_mut(source))).collect()
    }

    /// Replaces the terms with their sum.
    fn sum(&mut self, terms: Option<&mut Vec<Output>>) -> Result<Option<Output>> {
        let Some(terms) = terms else { return Ok(None) };
        if terms.len() > 1 {
            *terms = vec![self.op("AddN", terms)?];
        }
        Ok(terms.first().copied())
    }

    fn differentiate(
        &mut self,
        step: &Step,
        incoming: &Gradients,
        wanted: &[bool],
        is_target: bool,
    ) -> Result<Gradients> {
        if let Some(whole) = self.graph.loops.get(&step.id).cloned() {
            let (node, functions) = whole.as_node()?;
            self.graph.add_library(&library_of(functions))?;
            return self.through_functions(&node, incoming, wanted);
        }
        let entry = &self.graph[step.id];
        let op = entry.def.op.clone();
        let node = match self.graph.library.contains(&op) {
            true => self.call(&op, &step.inputs)?,
            false => entry.to_node()?,
        };
        if node.op().ends_with("PartitionedCall")
            && let Some(custom) =
                self.graph.library.gradients.get(node.attr::<FunctionRef>("f")?.name()).cloned()
        {
            return self.through_custom(&custom, step, incoming);
        }
        if node.functions().next().is_some() {
            return self.through_functions(&node, incoming, wanted);
        }
        let undefined = || status!(NotFound, "No gradient defined for op: {op}");
        let schema = crate::runtime()?.op(&op).ok_or_else(undefined)?;
        let is_discrete =
            !step.outputs.iter().any(|&out| carries_gradient(self.graph.port(out).dtype));
        match self.through_op(&schema, &node, step, incoming, wanted) {
            Err(error) if error.code() != Code::Unimplemented => Err(error),
            Err(_) if schema.expands => self.through_expansion(&schema, &node, incoming),
            Err(_) if is_discrete && !is_target => Ok(Vec::new()),
            Err(error) => bail!(NotFound, "{} ({})", undefined().message(), error.message()),
            Ok(gradients) => Ok(gradients),
        }
    }

    fn infos(&self, values: &[Output]) -> Vec<TensorInfo> {
        values.iter().map(|&value| self.graph.info(value).clone()).collect()
    }

    fn through_op(
        &mut self,
        schema: &OpSchema,
        node: &Node,
        step: &Step,
        incoming: &Gradients,
        wanted: &[bool],
    ) -> Result<Gradients> {
        let mut patch = Patch::starting_at(self.graph.next_id());
        let seed = |(given, &output): (&Option<Output>, _)| {
            given.unwrap_or_else(|| patch.add(Node::new("ZerosLike", &[output])))
        };
        let seeds: Vec<Output> = incoming.iter().zip(&step.outputs).map(seed).collect();
        let infos = self.infos(&step.inputs);
        let gradients = schema.rules.gradient(
            node,
            &Vec::from_iter(&infos),
            &step.outputs,
            &seeds,
            &mut patch,
        )?;
        let gradients = gradients
            .into_iter()
            .zip(wanted)
            .map(|(gradient, &wanted)| gradient.filter(|_| wanted));
        self.apply(patch, gradients.collect())
    }

    fn through_expansion(
        &mut self,
        schema: &OpSchema,
        node: &Node,
        incoming: &Gradients,
    ) -> Result<Gradients> {
        // A value that is given twice gets a gradient for each use.
        let twins = node.inputs().iter().map(|&input| self.op("Identity", &[input]));
        let twins: Vec<Output> = twins.collect::<Result<_>>()?;
        let (infos, mut patch) = (self.infos(&twins), Patch::starting_at(self.graph.next_id()));
        let node = node.clone().with_inputs(twins.iter().copied());
        let results = schema.rules.expand(&node, &Vec::from_iter(&infos), &mut patch)?;
        let results = self.apply(patch, results.into_iter().map(Some).collect())?;
        let targets =
            results.into_iter().zip(incoming).filter_map(|(result, &seed)| result.zip(seed));
        self.propagate(&Vec::from_iter(targets), &twins)
    }

    /// Adds those of a patch's nodes that `results` need, and says what the results have become.
    fn apply(&mut self, patch: Patch, results: Gradients) -> Result<Gradients> {
        let (first, edits) = patch.into_edits();
        let node = |edit| match edit {
            Edit::Add(node) => Ok(node),
            _ => bail!(InvalidArgument, "a gradient function may only add nodes"),
        };
        let nodes: Vec<Node> = edits.into_iter().map(node).collect::<Result<_>>()?;
        let numbered = || (first.0..first.0 + nodes.len() as u32).map(NodeId).zip(&nodes);
        let mut needed: HashSet<NodeId> =
            results.iter().flatten().map(|value| value.node).collect();
        for (id, node) in numbered().rev() {
            if needed.contains(&id) {
                needed.extend(node.inputs().iter().map(|input| input.node));
            }
        }
        let mut added: HashMap<NodeId, NodeId> = HashMap::new();
        let place = |graph: &Graph, added: &HashMap<NodeId, NodeId>, value: Output| {
            let id =
                if value.node < first { Some(value.node) } else { added.get(&value.node).copied() };
            let absent =
                || status!(InvalidArgument, "a gradient function uses a value that does not exist");
            graph.output(id.ok_or_else(absent)?, value.index as c_int)
        };
        for (id, node) in numbered().filter(|(id, _)| needed.contains(id)) {
            let inputs = node.inputs().iter().map(|&input| place(self.graph, &added, input));
            let node = node.clone().with_inputs(inputs.collect::<Result<Vec<_>>>()?);
            added.insert(id, self.scope.add(self.graph, node)?);
        }
        results
            .into_iter()
            .map(|result| result.map(|value| place(self.graph, &added, value)).transpose())
            .collect()
    }

    /// A node that calls one of the graph's functions.
    fn call(&self, function: &str, inputs: &[Output]) -> Result<Node> {
        let results = self.graph.signature(function)?;
        let types = results.output_arg.iter().map(|arg| DType::from_number(arg.r#type as u32));
        let call =
            Node::new("StatefulPartitionedCall", inputs).with_attr("f", FunctionRef::new(function));
        Ok(call.with_attr("Tout", Vec::from_iter(types)))
    }

    /// The function that `TF_GraphCopyFunction` was given takes the inputs and then the gradients.
    fn through_custom(
        &mut self,
        function: &str,
        step: &Step,
        incoming: &Gradients,
    ) -> Result<Gradients> {
        let mut args = step.inputs.clone();
        for (given, &output) in incoming.iter().zip(&step.outputs) {
            args.push(given.map_or_else(|| self.op("ZerosLike", &[output]), Ok)?);
        }
        let call = self.call(function, &args)?;
        let id = self.scope.add(self.graph, call)?;
        let (given, count) = (self.graph[id].outputs.len(), step.inputs.len());
        ensure!(
            given == count,
            "its gradient function {function} has {given} results for {count} inputs"
        );
        Ok((0..count).map(|index| Some(id.output(index))).collect())
    }

    fn through_functions(
        &mut self,
        node: &Node,
        incoming: &Gradients,
        wanted: &[bool],
    ) -> Result<Gradients> {
        let graph = &*self.graph;
        let carries = |value: &Output| carries_gradient(graph.port(*value).dtype);
        if !incoming.iter().flatten().all(carries) {
            bail!(
                Unimplemented,
                "only floating-point gradients pass through a call, branch or loop"
            );
        }
        let wanted: Vec<bool> = node
            .inputs()
            .iter()
            .zip(wanted)
            .map(|(input, &wanted)| wanted && carries(input))
            .collect();
        if !wanted.contains(&true) {
            return Ok(Vec::new());
        }
        // The function must hold for any values, whatever is known of these.
        let info = |&value: &Output| {
            let known = graph.info(value);
            let mut info = TensorInfo::new(known.dtype, known.shape.clone());
            known.held().into_iter().for_each(|held| info.set_held(held.clone()));
            info
        };
        let inputs: Vec<TensorInfo> = node.inputs().iter().map(info).collect();
        let seeds: Vec<_> = incoming.iter().map(|seed| seed.as_ref().map(info)).collect();
        let file = GraphFile::new(Vec::new(), (*graph.library).clone(), graph.versions.producer);
        let session = Session::new(crate::runtime()?, file, &Options::default());
        let mut options = ContextOptions::default();
        // As in TensorFlow, where only Python knows of them.
        options.ignore_custom_gradients = true;
        let context = Context::with_session(&session, &options)?;
        let functions = context.gradient_functions(node, &inputs, &wanted, &seeds)?;
        self.graph.add_library(&library_of(&functions))?;

        let args: Vec<Output> =
            node.inputs().iter().chain(incoming.iter().flatten()).copied().collect();
        let call = self.call(name_of(&functions[0]), &args)?;
        let id = self.scope.add(self.graph, call)?;
        let mut results = (0..).map(|index| id.output(index));
        Ok(wanted.iter().map(|&wanted| if wanted { results.next() } else { None }).collect())
    }

    fn run(
        &mut self,
        targets: &[Output],
        seeds: &[Output],
        sources: &[Output],
    ) -> Result<Gradients> {
        let reached: HashSet<Output> =
            self.order(targets).into_iter().flat_map(|step| step.outputs).collect();
        if let Some(source) = sources.iter().find(|source| !reached.contains(source)) {
            bail!(
                InvalidArgument,
                "Cannot compute the partial derivative for node '{}' as it's unreachable from the output node(s).",
                self.graph[source.node].def.name
            );
        }
        let first = self.graph.next_id();
        let seeded = |(position, &target): (usize, &Output)| match seeds.get(position) {
            Some(&seed) => Ok((target, seed)),
            None => Ok((target, self.op("OnesLike", &[target])?)),
        };
        let seeded = targets.iter().enumerate().map(seeded).collect::<Result<Vec<_>>>()?;
        let gradients = self.propagate(&seeded, sources)?.into_iter();
        // Clients take a gradient to be the first output of an operation in the new scope.
        let mut own = |gradient: Output| match gradient.node >= first && gradient.index == 0 {
            true => Ok(gradient),
            false => self.op("Identity", &[gradient]),
        };
        gradients.map(|gradient| gradient.map(&mut own).transpose()).collect()
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddGradientsWithPrefix(
    graph: &TF_Graph,
    prefix: Text,
    targets: *const TF_Output,
    target_count: c_int,
    sources: *const TF_Output,
    source_count: c_int,
    seeds: *const TF_Output,
    status: StatusOut,
    gradients: *mut TF_Output,
) {
    guard(status, || {
        let mut graph = graph.lock();
        let scope = match prefix.get() {
            Some(_) => prefix.to_str()?.to_owned(),
            None => unique_name("gradients", |name| graph.has_scope(name)),
        };
        ensure!(
            !graph.has_scope(&scope),
            "prefix [{scope}] conflicts with an existing node in the graph"
        );
        let arrays = [(targets, target_count), (seeds, target_count), (sources, source_count)];
        // SAFETY: by the header.
        let [targets, seeds, sources] =
            arrays.map(|(start, count)| graph.values(unsafe { slice(start, count) }));
        let found = graph.transaction(|graph| {
            Backward { graph, scope: Scope::new(&scope) }.run(&targets?, &seeds?, &sources?)
        })?;
        let handle = |gradient: Option<Output>| {
            gradient.map(|value| graph.handle(value)).unwrap_or_default()
        };
        // SAFETY: by the header.
        Ok(unsafe { fill(gradients, source_count, found.into_iter().map(handle)) })
    });
}

#[unsafe(no_mangle)]
#[rustfmt::skip]
pub unsafe extern "C" fn TF_AddGradients(
    graph: &TF_Graph,
    targets: *const TF_Output, target_count: c_int,
    sources: *const TF_Output, source_count: c_int,
    seeds: *const TF_Output, status: StatusOut, gradients: *mut TF_Output,
) {
    // SAFETY: it asks the same of its caller.
    unsafe {
        TF_AddGradientsWithPrefix(
            graph, Text::default(), targets, target_count, sources, source_count, seeds, status,
            gradients,
        )
    }
}
