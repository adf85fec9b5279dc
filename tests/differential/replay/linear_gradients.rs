//! Checks the gradients of the ops that move data against differences. Those ops are linear, so
//! that a difference is exact, however large the step.

use std::collections::{BTreeSet, HashMap};

use tenon_abi::{Code, DType, Node, NodeId, Output, Result, Tensor, TensorInfo};
use tenon_runtime::{ArgType, OpSchema};

use crate::cases::{self, Case, Input, Verdict};
use crate::tools::{RUNTIME, backward};

const ELEMENT_ATTRS: [&str; 4] = ["T", "Tparams", "dtype", "element_dtype"];

/// Where an index repeats, the gradient goes to every update and not to the last alone.
const AS_IN_TENSORFLOW: [&str; 1] = ["TensorScatterUpdate"];

/// These gradients are refused: of a gather by no coordinates, and of diagonals outside a matrix.
const REFUSALS: [&str; 2] = [", 0] cannot index", "has no diagonals"];

/// A case in `float64`, as it ran. Node `2n` stands for step n's given inputs, `2n + 1` for itself.
#[derive(Default)]
struct Trace {
    nodes: Vec<Node>,
    values: HashMap<Output, Tensor>,
}

/// Some numbers that differ from one place to the next.
fn pattern(shape: &[usize], place: Output, salt: f64) -> Tensor {
    let start = salt + f64::from(7 * place.node.0 + 3 * place.index);
    let numbers = (0..shape.iter().product()).map(|index: usize| (start + index as f64).sin());
    Tensor::from_slice(shape, &Vec::from_iter(numbers)).unwrap()
}

fn dot(a: &Tensor, b: &Tensor) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.as_slice::<f64>().unwrap().iter().zip(b.as_slice::<f64>().unwrap()).map(|(a, b)| a * b).sum()
}

impl Trace {
    /// Runs a case with its elements replaced by a pattern.
    fn of(case: &Case, salt: f64) -> Result<Self> {
        let mut trace = Self::default();
        for (step, id) in case.steps.iter().zip((0..).step_by(2)) {
            let (schema, mut node) = (RUNTIME.op(step.node.op()).unwrap(), step.node.clone());
            let place = |(index, input): (usize, &Input)| match *input {
                Input::Tensor(ref tensor) => {
                    trace.values.insert(NodeId(id).output(index), tensor.clone());
                    NodeId(id).output(index)
                }
                Input::Result { step, output } => NodeId(2 * step as u32 + 1).output(output),
            };
            let places: Vec<Output> = step.inputs.iter().enumerate().map(place).collect();
            for name in ELEMENT_ATTRS {
                if node.attr::<DType>(name).is_ok_and(DType::is_plain) {
                    node.attrs.set(name, DType::F64);
                }
            }
            if schema.attr("N").is_some() {
                let lists = schema.inputs.iter().filter(|arg| arg.count.is_some()).count();
                let count = (places.len() + lists - schema.inputs.len()) / lists;
                node.attrs.set("N", count as i64);
            }
            for ((arg, dtype), place) in
                OpSchema::spread(&schema.inputs, &node)?.iter().zip(&places)
            {
                if matches!(arg.arg_type, ArgType::Attr(_))
                    && *dtype == DType::F64
                    && place.node.0 == id
                {
                    trace.values.insert(*place, pattern(trace.values[place].shape(), *place, salt));
                }
            }
            let inputs: Vec<Tensor> =
                places.iter().map(|place| trace.values[place].clone()).collect();
            schema.complete(&mut node, &Vec::from_iter(inputs.iter().map(Tensor::dtype)))?;
            let outputs = RUNTIME.execute(&node, &inputs)?.into_iter().enumerate();
            trace
                .values
                .extend(outputs.map(|(index, value)| (NodeId(id + 1).output(index), value)));
            trace.nodes.push(node.with_inputs(places));
        }
        Ok(trace)
    }

    /// The steps' given inputs (0) or their outputs (1) that are floats.
    fn floats(&self, parity: u32) -> impl Iterator<Item = (Output, &Tensor)> {
        let wanted = move |(place, value): &(Output, &Tensor)| {
            place.node.0 % 2 == parity && value.dtype() == DType::F64
        };
        self.values.iter().map(|(&place, value)| (place, value)).filter(wanted)
    }

    fn loss(&self) -> f64 {
        self.floats(1).map(|(place, value)| dot(value, &pattern(value.shape(), place, 0.5))).sum()
    }

    /// The loss's gradient for every value, or `None` if the op under test lets none through.
    fn gradients(&self, tested: &str) -> Result<Option<HashMap<Output, Tensor>>> {
        let run =
            |op, inputs: &[Tensor]| Ok(RUNTIME.execute(&Node::new(op, &[]), inputs)?.remove(0));
        let seeds =
            self.floats(1).map(|(place, value)| (place, pattern(value.shape(), place, 0.5)));
        let mut gradients: HashMap<Output, Tensor> = seeds.collect();
        for (step, node) in self.nodes.iter().enumerate().rev() {
            let places = (0..).map(|index| NodeId(2 * step as u32 + 1).output(index));
            let outputs: Vec<Output> =
                places.take_while(|place| self.values.contains_key(place)).collect();
            if !outputs.iter().any(|place| gradients.contains_key(place)) {
                continue;
            }
            let values = |places: &[Output]| {
                Vec::from_iter(places.iter().map(|place| self.values[place].clone()))
            };
            let incoming = outputs.iter().map(|place| match gradients.get(place) {
                Some(gradient) => Ok(gradient.clone()),
                None => run("ZerosLike", &[self.values[place].clone()]),
            });
            let incoming = incoming.collect::<Result<Vec<_>>>()?;
            let shaped = |x: &Tensor| TensorInfo::new(x.dtype(), x.shape().into());
            let found =
                backward(node, [&values(node.inputs()), &values(&outputs), &incoming], shaped)?;
            if found.is_empty() && node.op() == tested {
                return Ok(None);
            }
            for (&input, share) in node.inputs().iter().zip(found) {
                let shares = Vec::from_iter(share.into_iter().chain(gradients.remove(&input)));
                if !shares.is_empty() {
                    gradients.insert(input, run("AddN", &shares)?);
                }
            }
        }
        Ok(Some(gradients))
    }
}

/// The change in the loss between two runs, and what the gradients predict of it.
fn changes(case: &Case, [from, to]: [Trace; 2]) -> Result<Option<(f64, f64)>> {
    let Some(gradients) = from.gradients(case.op())? else { return Ok(None) };
    let share = |(place, start): (Output, &Tensor)| {
        gradients
            .get(&place)
            .map_or(0.0, |slope| dot(slope, &to.values[&place]) - dot(slope, start))
    };
    Ok((!gradients.is_empty()).then(|| (to.loss() - from.loss(), from.floats(0).map(share).sum())))
}

#[test]
fn gradients_match_differences() {
    let files = ["array", "lists"].map(|family| cases::folder().join(format!("{family}.cases.gz")));
    let (mut checked, mut faults) = (BTreeSet::new(), Vec::new());
    for case in cases::read_files(files.iter().filter(|file| file.exists())) {
        // Some ops take no floats.
        let [Ok(from), Ok(to)] = [1.0, 2.0].map(|salt| Trace::of(&case, salt)) else {
            continue;
        };
        if !matches!(case.verdict, Verdict::Accepted) || AS_IN_TENSORFLOW.contains(&case.op()) {
            continue;
        }
        let fault = match changes(&case, [from, to]) {
            Ok(Some((real, predicted))) if (real - predicted).abs() < 1e-9 => {
                checked.insert(case.op().to_owned());
                continue;
            }
            Ok(Some((real, predicted))) => format!("the loss changes by {real}, not {predicted}"),
            Err(error) if REFUSALS.iter().any(|text| error.message().contains(text)) => continue,
            Err(error)
                if !matches!(error.code(), Code::Unimplemented | Code::FailedPrecondition) =>
            {
                error.to_string()
            }
            _ => continue,
        };
        faults.push((case.op().to_owned(), format!("{}: {fault}", case.name)));
    }

    crate::report(faults);
    let recorded = cases::folder() == cases::recorded();
    assert!(!recorded || checked.len() >= 60, "only {} ops were checked", checked.len());
}
