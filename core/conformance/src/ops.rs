//! Ops: the shape function against real outputs.

use tenon_abi::{Code, Dim, Result, Tensor, TensorInfo, bail, ensure};

use tenon_runtime::Runtime;

use crate::cases::{Case, Dice, Flavor};
use crate::kernels::{CASES, DRAWS, does_not_count, try_cases};
use crate::symbols::{Knowledge, Table};
use crate::trial::{Answer, Rig};
use crate::{Report, gradients};

pub fn check(runtime: &Runtime, rig: &Rig, seed: u64, given: &[Case], report: &mut Report) {
    let subject = format!("op {}", rig.op.name);
    for flavor in [Flavor::Ordinary, Flavor::Odd, Flavor::Empty] {
        report.check(&subject, &format!("its shape function holds for {}", flavor.name()), || {
            let mut dice = Dice::new(seed, &subject, flavor);
            let drawn = (0..DRAWS).map(|turn| Case::draw(&rig.op, &[], turn, &mut dice));
            let given = if flavor == Flavor::Ordinary { given } else { &[] };
            let cases = given.iter().cloned().map(Ok).chain(drawn);
            try_cases(cases, given.len() + CASES, |case| judge(rig, case))
        });
    }
    if gradients::applies_to(&rig.op) {
        report.check(&subject, "its gradient agrees with differences", || {
            let mut dice = Dice::new(seed, &subject, Flavor::Ordinary);
            let drawn = (0..DRAWS).map(|turn| Case::draw(&rig.op, &[], turn, &mut dice));
            let cases = given.iter().cloned().map(Ok).chain(drawn);
            try_cases(cases, given.len() + CASES, |case| gradients::judge(runtime, case))
        });
    }
    report.check(&subject, "its shape function survives invalid inputs", || {
        let mut dice = Dice::new(seed, "invalid", Flavor::Ordinary);
        let cases =
            (0..DRAWS).map(|turn| Case::draw(&rig.op, &[], turn, &mut dice)?.spoil(&mut dice));
        try_cases(cases, CASES, |case| infer_all(rig, case, |_, _| Ok(())))
    });
}

fn judge(rig: &Rig, case: &Case) -> Result<()> {
    let outputs = match rig.reference(&rig.kernels, case) {
        Ok(Answer::Results(outputs)) => outputs,
        Err(fault) if rig.op.expands => return Err(fault),
        // What a kernel does wrong is for its own checks to say.
        Ok(Answer::Declined(why) | Answer::Refused(why)) | Err(why) => {
            return Err(does_not_count(why));
        }
    };
    infer_all(rig, case, |table, claims| {
        for (index, (claim, output)) in claims.iter().zip(&outputs).enumerate() {
            holds(table, claim, output)
                .map_err(|why| why.context(format_args!("output {index}")))?;
        }
        Ok(())
    })
}

/// Runs the shape function knowing more and more. It may give up, but not panic.
fn infer_all(
    rig: &Rig,
    case: &Case,
    judge: impl Fn(&Table, &[TensorInfo]) -> Result<()>,
) -> Result<()> {
    use Knowledge::{Constants, Parameters, Ranks, Shapes, Types, Weights};
    for knowledge in [Shapes, Constants, Weights, Parameters, Ranks, Types] {
        let table = Table::default();
        let inputs = table.inputs(case, knowledge);
        let verdict = match table.infer(&rig.op, case, &inputs) {
            Ok(claims) => judge(&table, &claims),
            Err(error) if error.code() == Code::Internal => Err(error),
            Err(_) => Ok(()),
        };
        let shapes: Vec<_> = inputs.iter().map(|input| &input.shape).collect();
        verdict.map_err(|why| why.context(format_args!("given the shapes {shapes:?}")))?;
    }
    Ok(())
}

fn holds(table: &Table, claim: &TensorInfo, output: &Tensor) -> Result<()> {
    let agree = |claimed: &[Dim], real: &[i64]| {
        let agrees = |(&dim, &real)| table.value(dim).is_none_or(|value| value == real);
        claimed.len() == real.len() && claimed.iter().zip(real).all(agrees)
    };
    let shape: Vec<i64> = output.shape().iter().map(|&size| size as i64).collect();
    if claim.dtype != output.dtype() || claim.shape.dims().is_some_and(|dims| !agree(dims, &shape))
    {
        bail!(Internal, "it says {}{:?} of {}{shape:?}", claim.dtype, claim.shape, output.dtype());
    }
    if let Some(values) = claim.values() {
        ensure!(agree(values, &output.to_i64s()?), "it says {values:?} of {output:?}");
    }
    if let Some(constant) = claim.constant() {
        ensure!(constant == output, "it says {constant:?} of {output:?}");
    }
    Ok(())
}
