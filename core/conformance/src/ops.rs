//! Ops: the shape function against real outputs.

use tenon_abi::{Code, Result, TensorInfo, bail};

use crate::cases::{Case, Dice, Flavor};
use crate::kernels::{CASES, DRAWS, does_not_count, try_cases};
use crate::knowledge::{Knowledge, infer};
use crate::ledger::Ledger;
use crate::trial::{Answer, Rig};
use crate::{Report, gradients};

pub fn check(rig: &Rig, seed: u64, given: &[Case], report: &mut Report) {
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
            try_cases(cases, given.len() + CASES, |case| gradients::judge(rig.runtime, case))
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
    infer_all(rig, case, |ledger, claims| {
        for (index, (claim, output)) in claims.iter().zip(&outputs).enumerate() {
            if claim.dtype != output.dtype() || !ledger.holds(claim, output) {
                let (said, real) = (describe(claim), TensorInfo::of_constant(output.clone()));
                bail!(Internal, "output {index}: it says {said} of {}", describe(&real));
            }
        }
        Ok(())
    })
}

fn describe(info: &TensorInfo) -> String {
    let constant = info.constant().filter(|constant| constant.len() <= TensorInfo::MAX_VALUES);
    match (constant, info.values()) {
        (Some(constant), _) => format!("{constant:?}"),
        (None, Some(values)) => format!("{}{:?} {values:?}", info.dtype, info.shape),
        (None, None) => format!("{}{:?}", info.dtype, info.shape),
    }
}

/// Runs the shape function knowing more and more. It may give up, but not panic.
fn infer_all(
    rig: &Rig,
    case: &Case,
    judge: impl Fn(&Ledger, &[TensorInfo]) -> Result<()>,
) -> Result<()> {
    use Knowledge::{Constants, Parameters, Ranks, Shapes, Types, Weights};
    for knowledge in [Shapes, Constants, Weights, Parameters, Ranks, Types] {
        let ledger = Ledger::default();
        let inputs = knowledge.inputs(case, &ledger);
        let verdict = match infer(&rig.op, case, &inputs, &ledger) {
            Ok(claims) => judge(&ledger, &claims),
            Err(error) if error.code() == Code::Internal => Err(error),
            Err(_) => Ok(()),
        };
        let shapes: Vec<_> = inputs.iter().map(|input| &input.shape).collect();
        verdict.map_err(|why| why.context(format_args!("given the shapes {shapes:?}")))?;
    }
    Ok(())
}
