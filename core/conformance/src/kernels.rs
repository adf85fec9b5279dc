//! Kernels: seeded cases against the CPU, under guard.

use std::sync::Arc;

use tenon_abi::{Code, Effect, Result, Status, Tensor, bail, status};
use tenon_runtime::KernelEntry;

use crate::Report;
use crate::cases::{Case, Dice, Flavor};
use crate::compare::{Leeway, same_results};
use crate::trial::{Answer, Rig, TRIALS, runs_on_cpu};

/// A check ends when this many cases have counted, or that many have been drawn.
pub const CASES: usize = 24;
pub const DRAWS: usize = 240;

/// Ops whose answer for NaN differs among TensorFlow's own back ends.
const NAN_IS_OPEN: [&str; 8] =
    ["MaxPool", "ArgM", "TopK", "NthElement", "SegmentM", "ScatterM", "NonMax", "Cast"];

pub fn check(rig: &Rig, kernel: &Arc<KernelEntry>, seed: u64, given: &[Case], report: &mut Report) {
    let is_plainer = |other: &KernelEntry| {
        !runs_on_cpu(kernel) || other.plugin != kernel.plugin || other.def.rank < kernel.def.rank
    };
    let references = rig.kernels.iter().filter(|other| runs_on_cpu(other) && is_plainer(other));
    let suite = Suite { rig, kernel, references: references.cloned().collect() };
    let (promise, on_invalid) = match suite.has_reference() {
        true => ("agrees with the CPU", "refuses what the CPU refuses"),
        false => ("writes all of its outputs and nothing else", "survives invalid inputs"),
    };
    let subject = subject(kernel);
    let draw = |turn, dice: &mut Dice| Case::draw(&rig.op, &kernel.def.constraints, turn, dice);
    for flavor in Flavor::ALL {
        report.check(&subject, &format!("{promise} on {}", flavor.name()), || {
            let mut dice = Dice::new(seed, &subject, flavor);
            let cases = (0..DRAWS).map(|turn| draw(turn, &mut dice));
            try_cases(cases, CASES, |case| suite.valid(case, flavor))
        });
    }
    report.check(&subject, on_invalid, || {
        let mut dice = Dice::new(seed, on_invalid, Flavor::Ordinary);
        let cases = (0..DRAWS / 4).map(|turn| draw(turn, &mut dice)?.spoil(&mut dice));
        try_cases(cases, CASES, |case| suite.invalid(case))
    });
    let mut given = given.iter().filter(|case| kernel.accepts(&case.node)).peekable();
    if given.peek().is_some() {
        report.check(&subject, &format!("{promise} on the cases given"), || {
            try_cases(given.cloned().map(Ok), usize::MAX, |case| {
                suite.valid(case, Flavor::Ordinary)
            })
        });
    }
}

fn subject(kernel: &KernelEntry) -> String {
    let def = &kernel.def;
    let types: String =
        def.constraints.iter().map(|c| format!(" {}={:?}", c.attr, c.types)).collect();
    let rank = if def.rank == 0 { String::new() } else { format!(" rank {}", def.rank) };
    format!("kernel {} on {}{types}{rank}", def.op, def.device_type)
}

/// Judges cases until `enough` have counted. One that is `Unimplemented` does not count, and if
/// none does, the whole is "not supported".
pub fn try_cases(
    cases: impl Iterator<Item = Result<Case>>,
    enough: usize,
    mut judge: impl FnMut(&Case) -> Result<()>,
) -> Result<()> {
    let (mut counted, mut undrawn, mut unjudged) = (0, None, None);
    for case in cases {
        let case = match case {
            Ok(case) => case,
            Err(why) => {
                undrawn.get_or_insert(why);
                continue;
            }
        };
        match judge(&case) {
            Ok(()) => counted += 1,
            Err(why) if why.code() == Code::Unimplemented => _ = unjudged.get_or_insert(why),
            Err(fault) => bail!(Internal, "{fault}, in {case}"),
        }
        if counted == enough {
            break;
        }
    }
    match unjudged.or(undrawn) {
        Some(why) if counted == 0 => bail!(Unimplemented, "no case applies ({why})"),
        _ => Ok(()),
    }
}

pub fn does_not_count(why: Status) -> Status {
    status!(Unimplemented, "{why}")
}

struct Suite<'a> {
    rig: &'a Rig<'a>,
    kernel: &'a KernelEntry,
    references: Vec<Arc<KernelEntry>>,
}

impl Suite<'_> {
    fn has_reference(&self) -> bool {
        self.rig.op.expands || !self.references.is_empty()
    }

    /// A fault of the reference is not this kernel's.
    fn reference(&self, case: &Case) -> Result<Option<Answer>> {
        let answer = || self.rig.reference(&self.references, case).map_err(does_not_count);
        self.has_reference().then(answer).transpose()
    }

    fn valid(&self, case: &Case, flavor: Flavor) -> Result<()> {
        let mut want: Option<Vec<Tensor>> = match self.reference(case)? {
            Some(Answer::Results(results)) => Some(results),
            Some(Answer::Declined(why) | Answer::Refused(why)) => return Err(does_not_count(why)),
            None => None,
        };
        let mut verdict = Err(status!(Unimplemented, "it was not run"));
        for trial in &TRIALS {
            let in_trial = |fault: Status| fault.context(trial.name);
            match (self.rig.run(self.kernel, case, trial).map_err(in_trial)?, &want) {
                (Answer::Results(got), Some(want)) => {
                    same_results(&got, want, self.leeway(case, flavor)).map_err(in_trial)?;
                    verdict = Ok(());
                }
                (Answer::Results(got), None) => (want, verdict) = (Some(got), Ok(())),
                (Answer::Refused(why), Some(_)) => {
                    return Err(in_trial(status!(Internal, "it refuses valid inputs ({why})")));
                }
                (Answer::Refused(why) | Answer::Declined(why), _) => {
                    verdict = verdict.or(Err(does_not_count(why)));
                }
            }
        }
        verdict
    }

    fn invalid(&self, case: &Case) -> Result<()> {
        let refusal = match self.reference(case)? {
            Some(Answer::Refused(why)) => Some(why),
            Some(_) => bail!(Unimplemented, "the CPU refuses no input"),
            None => None,
        };
        for trial in &TRIALS {
            if let (Answer::Results(_), Some(why)) =
                (self.rig.run(self.kernel, case, trial)?, &refusal)
            {
                bail!(Internal, "{}: it accepts invalid inputs ({why})", trial.name);
            }
        }
        Ok(())
    }

    fn leeway(&self, case: &Case, flavor: Flavor) -> Leeway {
        let op = &self.rig.op;
        let is_open = flavor == Flavor::NaN && self.has_reference();
        if op.effect == Effect::Stateful && !case.is_variable.contains(&true)
            || is_open && NAN_IS_OPEN.iter().any(|part| op.name.contains(part))
        {
            Leeway::AnyValues
        } else if is_open && (op.name.contains("Conv") || op.name.contains("Depthwise")) {
            Leeway::SpreadingNaN
        } else {
            Leeway::Rounding
        }
    }
}
