//! Replays through XLA what `tests/differential` saw TensorFlow do.

#[path = "../../../../tests/differential/replay/cases.rs"]
#[expect(dead_code, reason = "the recorded cases are found from another folder here")]
mod cases;
#[path = "../../../../tests/differential/replay/compare.rs"]
mod compare;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tenon_abi::{Code, DType, NodeId, Tensor};

use crate::{Graph, REAL, session};
use cases::{Case, Input, Verdict};

/// Whether the case was compiled and agreed, as against declined or rightly refused.
fn replay(case: &Case, bakes_integers: bool) -> Result<bool, String> {
    let (mut graph, mut arguments) = (Graph::default(), Vec::new());
    let (mut nodes, mut results, mut expected) = (Vec::<NodeId>::new(), Vec::new(), Vec::new());
    for step in &case.steps {
        let mut inputs = Vec::new();
        for (position, input) in step.inputs.iter().enumerate() {
            let is_baked = |tensor: &Tensor| {
                bakes_integers && position > 0 && matches!(tensor.dtype(), DType::I32 | DType::I64)
            };
            inputs.push(match input {
                Input::Tensor(tensor) if is_baked(tensor) => graph.constant(tensor.clone()),
                Input::Tensor(tensor) => {
                    arguments.push(tensor.clone());
                    graph.argument(tensor.dtype())
                }
                &Input::Result { step, output } => nodes[step].output(output),
            });
        }
        let id = graph.add(step.node.clone(), &inputs).node;
        nodes.push(id);
        for (index, output) in step.outputs.iter().enumerate().filter(|(_, it)| it.is_some()) {
            results.push(id.output(index));
            expected.push(output.clone());
        }
    }
    if !matches!(case.verdict, Verdict::Accepted | Verdict::Tolerated) {
        results = nodes.last().iter().map(|last| last.output(0)).collect();
    }
    let run = || {
        let callable = session(&REAL, "xla:0").compile(graph.returning(&results))?;
        let outputs = callable.run(&arguments)?;
        let steps = callable.explain(&arguments)?;
        let is_compiled =
            |op| steps.iter().any(|step| step.op == op && step.device.device_type == "XLA");
        Ok::<_, tenon_abi::Status>(is_compiled(case.op()).then_some(outputs))
    };
    match (run(), &case.verdict) {
        (Err(error), _) if error.code() == Code::Internal => Err(error.to_string()),
        (Err(error), Verdict::Accepted) if error.code() != Code::Unimplemented => {
            Err(error.to_string())
        }
        (Ok(Some(outputs)), Verdict::Accepted | Verdict::Tolerated) => {
            compare::outputs(&outputs, &expected, case.slack).map(|()| true)
        }
        (Ok(Some(outputs)), Verdict::Rejected(why)) if !outputs[0].is_empty() => {
            Err(format!("TensorFlow refuses it: {why}"))
        }
        _ => Ok(false),
    }
}

fn describe(case: &Case) -> String {
    let step =
        case.steps.iter().rfind(|step| step.node.op() == case.op()).unwrap_or(&case.steps[0]);
    let tensors = step.inputs.iter().filter_map(|input| match input {
        Input::Tensor(tensor) => Some(tensor),
        Input::Result { .. } => None,
    });
    format!("{:?} {:?}", step.node.attrs, Vec::from_iter(tensors))
}

/// `TENON_CASES` may name a folder of freshly drawn cases.
fn check(families: &[&str], at_least: usize) {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/differential/recorded");
    let folder = std::env::var_os("TENON_CASES").map_or(recorded, PathBuf::from);
    let files: Vec<_> =
        families.iter().map(|name| folder.join(format!("{name}.cases.gz"))).collect();
    let (mut agreed, mut faults) = (0, BTreeMap::<_, Vec<_>>::new());
    let cases = cases::read_files(files.iter());
    for (number, case) in cases.iter().enumerate() {
        match replay(case, number % 2 == 0) {
            Ok(is_compiled) => agreed += usize::from(is_compiled),
            Err(why) => {
                let fault = format!("{}: {why:.400}\n    {:.500}", case.name, describe(case));
                faults.entry(case.op()).or_default().push(fault);
            }
        }
    }
    let show = |faults: &Vec<String>| format!("({} of this op) {}", faults.len(), faults[0]);
    assert!(faults.is_empty(), "{}", Vec::from_iter(faults.values().map(show)).join("\n"));
    println!("{agreed} cases of {families:?} were compiled, and agree");
    assert!(agreed >= at_least, "only {agreed} cases were compiled");
}

#[test]
#[ignore = "needs a PJRT library"]
fn arithmetic_agrees_with_tensorflow() {
    check(&["math", "reduce"], 540);
}

#[test]
#[ignore = "needs a PJRT library"]
fn arrays_and_lists_agree_with_tensorflow() {
    check(&["array", "lists"], 270);
}

#[test]
#[ignore = "needs a PJRT library"]
fn layers_agree_with_tensorflow() {
    check(&["nn", "linalg", "image", "media"], 320);
}
