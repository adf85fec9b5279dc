//! Backpropagation: each recorded op's gradient function, from the last to the first.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tenon_abi::{
    Code, DType, Edit, Node, NodeId, Output, Patch, Result, TensorInfo, bail, ensure, status,
};

use super::tape::{Entry, Rule, carries_gradient, record_copy};
use super::{Context, Tape, Value, refs};
use crate::builtin;

impl Tape {
    /// The gradient of the sum of `target` for each source, or `None` for one that it does not
    /// depend on. This frees the recording as it goes.
    pub fn gradient(self, target: &Value, sources: &[&Value]) -> Result<Vec<Option<Value>>> {
        let entries = self.into_entries();
        propagate(entries, &[(target, None)], sources)
    }

    /// As [`gradient`](Self::gradient), but the tape persists, and there may be several targets,
    /// each with the gradient to start from in place of ones.
    pub fn gradients(
        &self,
        targets: &[(&Value, Option<&Value>)],
        sources: &[&Value],
    ) -> Result<Vec<Option<Value>>> {
        self.unrecorded(|| propagate(self.entries(), targets, sources))
    }
}

fn propagate(
    mut entries: Vec<Rc<Entry>>,
    targets: &[(&Value, Option<&Value>)],
    sources: &[&Value],
) -> Result<Vec<Option<Value>>> {
    let source_ids: HashSet<usize> = sources.iter().map(|source| source.id()).collect();
    let mut reached = source_ids.clone();
    entries.retain(|entry| {
        let follows = entry.inputs.iter().any(|input| reached.contains(&input.id()));
        let carriers =
            entry.outputs.iter().filter(|output| follows && carries_gradient(output.dtype()));
        reached.extend(carriers.map(Value::id));
        follows
    });
    let mut gradients: HashMap<usize, Value> = HashMap::new();
    for &(target, seed) in targets {
        ensure!(carries_gradient(target.dtype()), "a target of {} has no gradient", target.dtype());
        let seed = seed.cloned().map_or_else(|| target.apply("OnesLike", &[]), Ok)?;
        check_shape(&seed, target, "a seed")?;
        accumulate(&mut gradients, target, seed)?;
    }
    while let Some(entry) = entries.pop() {
        let take = |output: &Value| match source_ids.contains(&output.id()) {
            true => gradients.get(&output.id()).cloned(),
            false => gradients.remove(&output.id()),
        };
        let incoming: Vec<Option<Value>> = entry.outputs.iter().map(take).collect();
        if incoming.iter().any(Option::is_some) {
            let wanted: Vec<bool> =
                entry.inputs.iter().map(|input| reached.contains(&input.id())).collect();
            let outgoing = differentiate(&entry, &incoming, &wanted)?;
            for ((input, gradient), wanted) in entry.inputs.iter().zip(outgoing).zip(wanted) {
                gradient
                    .filter(|_| wanted)
                    .map_or(Ok(()), |gradient| accumulate(&mut gradients, input, gradient))?;
            }
        }
    }
    Ok(sources.iter().map(|source| gradients.get(&source.id()).cloned()).collect())
}

/// A gradient of the wrong shape would otherwise be broadcast into the others.
fn check_shape(gradient: &Value, of: &Value, subject: &str) -> Result<()> {
    let (given, info) = (gradient.info()?.shape, of.info()?);
    let expected = &of.variable().unwrap_or(&info).shape;
    let fits = given.known().is_none_or(|shape| expected.admits(&shape));
    ensure!(fits, "{subject} has the shape {given:?}, but is for a value of {expected:?}");
    Ok(())
}

fn accumulate(gradients: &mut HashMap<usize, Value>, of: &Value, gradient: Value) -> Result<()> {
    let total = match gradients.remove(&of.id()) {
        Some(earlier) => sum(&earlier, &gradient)?,
        None => gradient,
    };
    gradients.insert(of.id(), total);
    Ok(())
}

pub(super) fn sum(a: &Value, b: &Value) -> Result<Value> {
    a.apply(if a.dtype() == DType::VARIANT { "AddN" } else { "AddV2" }, &[b])
}

/// The gradient that changes nothing: zeros like a value, or like what a variable holds.
pub(super) fn zero_for(value: &Value) -> Result<Value> {
    if value.dtype() != DType::RESOURCE {
        return value.apply("ZerosLike", &[]);
    }
    let unknown =
        || status!(Unimplemented, "a resource that is not a known variable has no gradient");
    let read = Node::new("ReadVariableOp", &[])
        .with_attr("dtype", value.info()?.held().ok_or_else(unknown)?.dtype);
    value.context().op(&read, &[value])?.apply("ZerosLike", &[])
}

/// Runs `forward`, and takes its outputs' gradients back to `sources`, with zeros where nothing
/// arrives. With no `incoming` at all, the first output's is ones.
pub(super) fn pull_back(
    sources: &[&Value],
    incoming: &[Option<Value>],
    forward: impl FnOnce() -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let tape = Tape::watching_only(sources);
    let outputs = forward()?;
    tape.stop();
    let seeded = outputs
        .iter()
        .zip(incoming)
        .filter(|(_, seed)| seed.is_some())
        .map(|(output, seed)| (output, seed.as_ref()));
    let first = outputs.first().filter(|_| incoming.is_empty()).map(|output| (output, None));
    let gradients = tape.gradients(&Vec::from_iter(seeded.chain(first)), sources)?;
    gradients
        .into_iter()
        .zip(sources)
        .map(|(gradient, source)| gradient.map_or_else(|| zero_for(source), Ok))
        .collect()
}

/// As [`pull_back`], to the wanted ones among an op's inputs. `forward` gets a twin of each, so
/// that a value given twice gets a gradient for each use.
pub(super) fn pull_back_to(
    inputs: &[Value],
    wanted: &[bool],
    incoming: &[Option<Value>],
    forward: impl FnOnce(&[&Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let twin = |input: &Value| {
        let twin = input.twin(input.variable().cloned());
        record_copy(input, &twin);
        twin
    };
    let twins: Vec<Value> = inputs.iter().map(twin).collect();
    let sources: Vec<&Value> =
        twins.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(twin, _)| twin).collect();
    pull_back(&sources, incoming, || forward(&refs(&twins)))
}

/// Spreads one value for each `true` back over all the positions.
pub(super) fn scatter(
    values: impl IntoIterator<Item = Value>,
    wanted: &[bool],
) -> Vec<Option<Value>> {
    let mut values = values.into_iter();
    wanted.iter().map(|&wanted| if wanted { values.next() } else { None }).collect()
}

fn differentiate(
    entry: &Entry,
    incoming: &[Option<Value>],
    wanted: &[bool],
) -> Result<Vec<Option<Value>>> {
    let context = entry.outputs[0].context();
    match &entry.rule {
        Rule::Custom(gradient) => {
            let fill = |(given, output): (&Option<Value>, _)| {
                given.clone().map_or_else(|| zero_for(output), Ok)
            };
            let gradients = gradient(
                &incoming.iter().zip(&entry.outputs).map(fill).collect::<Result<Vec<_>>>()?,
            )?;
            let (given, count) = (gradients.len(), entry.inputs.len());
            ensure!(given == count, "a custom gradient gave {given} gradients for {count} inputs");
            for (gradient, input) in gradients.iter().zip(&entry.inputs) {
                gradient
                    .iter()
                    .try_for_each(|gradient| check_shape(gradient, input, "a custom gradient"))?;
            }
            Ok(gradients)
        }
        Rule::Op(node, writes) if builtin::is_functional(node) => {
            context.control_gradient(node, *writes, entry, incoming, wanted)
        }
        Rule::Op(node, _) => {
            let gradients = context.op_gradient(node, entry, incoming, wanted);
            gradients.map_err(|error| error.context(format_args!("the gradient of {}", node.op())))
        }
    }
}

impl Context {
    fn op_gradient(
        &self,
        node: &Node,
        entry: &Entry,
        incoming: &[Option<Value>],
        wanted: &[bool],
    ) -> Result<Vec<Option<Value>>> {
        if node.attrs.find(builtin::CUSTOM_GRADIENT).is_some()
            && !self.0.options.ignore_custom_gradients
        {
            bail!(
                Unimplemented,
                "the model gives {:?} a custom gradient, which Tenon cannot run: if the forward ops' \
                 gradient will do, as it does for swish, set ContextOptions::ignore_custom_gradients",
                node.name()
            );
        }
        let infos: Vec<TensorInfo> = entry.inputs.iter().map(Value::info).collect::<Result<_>>()?;
        let (schema, node, _) = self.runtime().completed(node, &infos)?;
        // The inputs, outputs and incoming gradients are the outputs of three imaginary nodes.
        let outputs_of =
            |node, count| Vec::from_iter((0..count).map(|index| NodeId(node).output(index)));
        let node = node.with_inputs(outputs_of(0, infos.len()));
        let (outputs, seeds) = (outputs_of(1, incoming.len()), outputs_of(2, incoming.len()));
        let (infos, mut patch) = (Vec::from_iter(&infos), Patch::starting_at(NodeId(3)));
        let script =
            |patch, inputs: &[&Value]| Script::new(self, patch, inputs, &entry.outputs, incoming);
        match schema.rules.gradient(&node, &infos, &outputs, &seeds, &mut patch) {
            Ok(gradients) => {
                let mut script = script(patch, &refs(&entry.inputs))?;
                let compute = |(gradient, &wanted): (Option<Output>, _)| {
                    gradient.filter(|_| wanted).map(|g| script.value(g)).transpose()
                };
                gradients.into_iter().zip(wanted).map(compute).collect()
            }
            Err(error) if error.code() == Code::Unimplemented && schema.expands => {
                let results = schema.rules.expand(&node, &infos, &mut patch)?;
                let gradients = pull_back_to(&entry.inputs, wanted, incoming, |inputs| {
                    let mut script = script(patch, inputs)?;
                    results.into_iter().map(|result| script.value(result)).collect()
                })?;
                Ok(scatter(gradients, wanted))
            }
            Err(error) => Err(error),
        }
    }
}

/// The nodes that a gradient function or an expansion emitted. Each runs only if it is needed.
struct Script<'a> {
    context: &'a Context,
    nodes: Vec<Node>,
    /// By node id; the first three hold the inputs, outputs and incoming gradients.
    values: Vec<Option<Vec<Option<Value>>>>,
}

impl<'a> Script<'a> {
    fn new(
        context: &'a Context,
        patch: Patch,
        inputs: &[&Value],
        outputs: &[Value],
        incoming: &[Option<Value>],
    ) -> Result<Self> {
        let node = |edit| match edit {
            Edit::Add(node) => Ok(node),
            _ => bail!(InvalidArgument, "it may only add nodes"),
        };
        let nodes: Vec<Node> = patch.into_edits().1.into_iter().map(node).collect::<Result<_>>()?;
        let known =
            |values: &[&Value]| Some(values.iter().map(|&value| Some(value.clone())).collect());
        let mut values = vec![known(inputs), known(&refs(outputs)), Some(incoming.to_vec())];
        values.resize(values.len() + nodes.len(), None);
        Ok(Self { context, nodes, values })
    }

    fn value(&mut self, output: Output) -> Result<Value> {
        let (id, index) = (output.node.index(), output.index as usize);
        if self.values.get(id).is_some_and(Option::is_none) {
            let node = std::mem::take(&mut self.nodes[id - 3]);
            ensure!(
                node.inputs().iter().all(|input| input.node.index() < id),
                "a node reads a later one"
            );
            let inputs: Vec<Value> =
                node.inputs().iter().map(|&input| self.value(input)).collect::<Result<_>>()?;
            let outputs = match node.op() {
                "Const" => vec![self.context.constant(node.attr("value")?)],
                _ => self.context.execute(&node, &refs(&inputs))?,
            };
            self.values[id] = Some(outputs.into_iter().map(Some).collect());
        }
        match self.values.get(id).and_then(|values| values.as_ref()?.get(index)) {
            Some(Some(value)) => Ok(value.clone()),
            Some(None) => zero_for(&self.value(NodeId(1).output(index))?),
            None => bail!(InvalidArgument, "it uses a value that does not exist"),
        }
    }
}
