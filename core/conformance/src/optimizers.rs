//! Optimizers: the same results and effects, with the preserved nodes intact.

use tenon_abi::{
    Attr, DType, Function, Node, PassDef, Result, Status, Tensor, Toggle, bail, ensure, status,
};
use tenon_runtime::{Callable, Model, Options, Passes, Phase, Runtime, Session, Snapshot};

use crate::Report;
use crate::cases::{Dice, Flavor};
use crate::compare::{Leeway, same_results};
use crate::graphs;

/// A check ends when the pass has changed this many graphs, or has seen that many.
const ENOUGH: usize = 10;
const GRAPHS: usize = 32;

/// Judges a graph compiled without the pass and with it, given valid inputs.
type Judge = fn(&Callable, &Callable, &[Tensor]) -> Result<()>;

pub fn check(runtime: &Runtime, pass: &PassDef, seed: u64, models: &[String], report: &mut Report) {
    let subject = format!("optimizer {}", pass.name);
    let judges: [(&str, Judge); 3] = [
        ("keeps results and side effects", keeps_results),
        ("keeps a failing assertion", keeps_assertion),
        ("leaves preserved nodes intact", keeps_preserved),
    ];
    for (check, judge) in judges {
        report.check(&subject, check, || on_random_graphs(runtime, pass, seed, judge));
    }
    for model in models {
        let check = format!("keeps the results of {model}");
        report.check(&subject, &check, || on_model(runtime, pass, seed, model));
    }
}

/// The options with `others` but never the pass, and then with both.
fn without_and_with(pass: &PassDef, others: &Passes) -> Result<[Options; 2]> {
    let mut options = Options::default();
    if !pass.device_type.is_empty() {
        options.device = pass.device_type.parse()?;
    }
    Ok([Toggle::Off, Toggle::On].map(|toggle| {
        options.passes = others.clone().with(&pass.name, toggle);
        options.clone()
    }))
}

/// How many patches the pass applies. The host would hide a broken graph by undoing the pass.
fn patches(pass: &PassDef, callable: &Callable, inputs: &[Tensor]) -> Result<usize> {
    let snapshot = callable.snapshot(Phase::Placed, Some(inputs))?;
    let runs = snapshot.passes.into_iter().filter(|run| pass.name == *run.name);
    runs.map(|run| run.failure.map_or(Ok(run.patches), |why| Err(failed(why)))).sum()
}

fn failed(why: Status) -> Status {
    status!(Internal, "{why}")
}

fn on_random_graphs(runtime: &Runtime, pass: &PassDef, seed: u64, judge: Judge) -> Result<()> {
    let (mut dice, mut changed) = (Dice::new(seed, "graphs", Flavor::Ordinary), 0);
    for number in 0..GRAPHS {
        let batch = dice.below(4);
        let mut rows = || dice.tensor(DType::F32, &[batch, graphs::WIDTH]);
        let inputs: [_; graphs::INPUTS] = [rows()?, rows()?, Tensor::scalar(1f32)];
        let compile = |options: Options| {
            let session = Session::new(runtime, Default::default(), &options);
            let dice = &mut Dice::new(seed, &format!("graph {number}"), Flavor::Ordinary);
            session.compile(graphs::initializer(dice, &session))?.run(&[])?;
            session.compile(graphs::draw(dice, &session)?)
        };
        let [plain, optimized] = without_and_with(pass, &Passes::none())?.map(compile);
        let (plain, optimized) = (plain?, optimized?);
        let mut try_graph = || {
            // Nothing is learnt from a graph that the pass leaves alone.
            if patches(pass, &optimized, &inputs)? == 0 {
                return Ok(());
            }
            changed += 1;
            judge(&plain, &optimized, &inputs)
        };
        try_graph().map_err(|why| why.context(format_args!("graph {number}")))?;
        if changed == ENOUGH {
            break;
        }
    }
    if changed == 0 {
        bail!(Unimplemented, "it changed none of {GRAPHS} graphs; give it a --model that it does");
    }
    Ok(())
}

/// The second run shows whether the first one had its effects.
fn keeps_results(plain: &Callable, optimized: &Callable, inputs: &[Tensor]) -> Result<()> {
    (0..2).try_for_each(|_| {
        let want = plain.run(inputs)?;
        same_results(&optimized.run(inputs).map_err(failed)?, &want, Leeway::Rounding)
    })
}

fn keeps_assertion(_: &Callable, optimized: &Callable, inputs: &[Tensor]) -> Result<()> {
    let mut inputs = inputs.to_vec();
    inputs[graphs::INPUTS - 1] = Tensor::scalar(-1f32);
    ensure!(optimized.run(&inputs).is_err(), "the run succeeds though its assertion is false");
    Ok(())
}

fn keeps_preserved(plain: &Callable, optimized: &Callable, inputs: &[Tensor]) -> Result<()> {
    let preserved = |graph: &Function| {
        let is_preserved = |node: &&Node| matches!(node.op(), "_Arg" | "_Retval");
        let mark = |node: &Node| {
            let attrs: [Option<&Attr>; 2] = ["index", "T"].map(|name| node.attrs.find(name));
            format!("{} {} {attrs:?}", node.op(), node.name())
        };
        let mut marks: Vec<String> = graph.nodes().iter().filter(is_preserved).map(mark).collect();
        marks.sort();
        marks
    };
    let marks = |callable: &Callable| {
        callable.snapshot(Phase::Placed, Some(inputs)).map(|x: Snapshot| preserved(&x.function))
    };
    let (before, after) = (marks(plain)?, marks(optimized)?);
    ensure!(before == after, "they were {before:?}, and are {after:?}");
    Ok(())
}

/// The other passes run too, since a real model's layers lie inside calls until those are inlined.
fn on_model(runtime: &Runtime, pass: &PassDef, seed: u64, uri: &str) -> Result<()> {
    let mut dice = Dice::new(seed, "model", Flavor::Ordinary);
    let load = |options: Options| Model::load(runtime, uri, &options).map_err(failed);
    let [plain, optimized] = without_and_with(pass, &Passes::default())?.map(load);
    let (plain, optimized) = (plain?, optimized?);
    let (_, signature) = plain.signature(None)?;
    let mut inputs = Vec::new();
    for spec in signature.inputs.values() {
        let dims = spec.shape.dims().unwrap_or_default().iter();
        let shape: Vec<usize> = dims.map(|dim| dim.size().unwrap_or(2)).collect();
        // Integers may be indices or masks, which zero suits best.
        let is_index = spec.dtype.is_integer();
        inputs.push(if is_index {
            Tensor::zeros(spec.dtype, &shape)
        } else {
            dice.tensor(spec.dtype, &shape)
        }?);
    }
    let [feeds, fetches] = [&signature.inputs, &signature.outputs]
        .map(|specs| Vec::from_iter(specs.values().map(|spec| spec.tensor.as_str())));
    let callable = |model: &Model| model.session().callable(&feeds, &fetches, &[]);
    let (plain, optimized) = (callable(&plain)?, callable(&optimized)?);
    if patches(pass, &optimized, &inputs)? == 0 {
        bail!(Unimplemented, "it does not change the model");
    }
    keeps_results(&plain, &optimized, &inputs)
}
