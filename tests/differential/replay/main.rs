//! Compares Tenon's ops with what `record.py` saw TensorFlow do. See the README beside it.

mod cases;
mod catalogue;
mod compare;
mod gradients;
mod identities;
mod large;
#[path = "../../../core/conformance/src/ledger.rs"]
mod ledger;
mod linear_gradients;
mod registry;
mod sessions;
mod shapes;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use tenon_abi::{Code, Tensor};
use tenon_runtime::Runtime;
use {tenon_cpu as _, tenon_data as _, tenon_ops as _};

use cases::{Case, Input, Verdict};

/// Fails with the first few faults of each op.
fn report(faults: impl IntoIterator<Item = (String, String)>) {
    let mut by_op = BTreeMap::<_, Vec<_>>::new();
    faults.into_iter().for_each(|(op, fault)| by_op.entry(op).or_default().push(fault));
    let mut text = String::new();
    for (op, faults) in &by_op {
        writeln!(text, "{op}, {} in all:", faults.len()).unwrap();
        faults.iter().take(2).for_each(|fault| writeln!(text, "  {fault}").unwrap());
    }
    assert!(by_op.is_empty(), "{} ops differ from TensorFlow's:\n{text}", by_op.len());
}

fn replay(runtime: &Runtime, case: &Case) -> Result<(), String> {
    let mut results: Vec<Vec<Tensor>> = Vec::new();
    let mut facts: Vec<shapes::Facts> = Vec::new();
    let mut shown = String::new();
    for step in &case.steps {
        let value = |input: &Input| match input {
            Input::Tensor(tensor) => tensor.clone(),
            &Input::Result { step, output } => results[step][output].clone(),
        };
        let inputs: Vec<Tensor> = step.inputs.iter().map(value).collect();
        if step.node.op() == case.op() || shown.is_empty() {
            shown = format!("{:?} {inputs:?}", step.node.attrs);
        }
        let fault = |why| format!("{}: {why}\n    {shown:.600}", case.name);
        let outputs = runtime.execute(&step.node, &inputs);
        match (&outputs, &case.verdict) {
            (Err(error), Verdict::Accepted) => return Err(fault(error.to_string())),
            (Err(error), _) if error.code() == Code::Internal => {
                return Err(fault(error.to_string()));
            }
            (Ok(outputs), Verdict::Accepted | Verdict::Tolerated) => {
                let in_op = |why| fault(format!("{}: {why}", step.node.op()));
                compare::outputs(outputs, &step.outputs, case.slack).map_err(in_op)?
            }
            _ => {}
        }
        let outputs = outputs.ok();
        facts.push(
            shapes::check(runtime, step, &inputs, outputs.as_deref(), &facts).map_err(fault)?,
        );
        let Some(outputs) = outputs else { return Ok(()) };
        if let Verdict::Rejected(why) = &case.verdict
            && results.len() + 1 == case.steps.len()
        {
            return Err(fault(format!("TensorFlow refuses it: {why}")));
        }
        results.push(outputs);
    }
    Ok(())
}

#[test]
fn replayed_cases_agree_with_tensorflow() {
    let (runtime, cases) = (Runtime::new().unwrap(), cases::read(&cases::folder()));
    assert!(!cases.is_empty(), "there are no cases in {}", cases::folder().display());
    report(cases.iter().filter_map(|case| Some((case.op().into(), replay(&runtime, case).err()?))));
    println!("{} cases agree", cases.len());
}

#[test]
fn every_kernel_has_a_recorded_case() {
    let runtime = Runtime::new().unwrap();
    let cases = cases::read(&cases::recorded());
    let accepted = cases.iter().filter(|case| matches!(case.verdict, Verdict::Accepted));
    let covered: BTreeSet<&str> =
        accepted.flat_map(|case| &case.steps).map(|step| step.node.op()).collect();
    let rows = include_str!("../exempt.txt").lines().filter(|line| !line.starts_with('#'));
    let exempt: BTreeSet<&str> = rows.flat_map(str::split_whitespace).collect();

    let kernels = runtime.kernels();
    let ops = kernels
        .iter()
        .filter(|kernel| kernel.plugin != "core")
        .map(|kernel| kernel.def.op.as_str());
    // Fused ops are not TensorFlow's, and are compared with their expansions instead.
    let bare: BTreeSet<&str> =
        ops.filter(|op| !op.starts_with('_') && !covered.contains(op)).collect();
    let (missing, stale) = (&bare - &exempt, &exempt - &bare);
    assert!(missing.is_empty(), "add generators to families/ and run record.py for {missing:?}");
    assert!(stale.is_empty(), "exempt.txt need not list {stale:?}");
}
