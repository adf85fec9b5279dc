//! Runs a graph with and without passes, and compares.

use std::collections::HashMap;
use std::sync::LazyLock;

use tenon_abi::{Function, Node, Result, Tensor};
use tenon_formats::graph::GraphFile;
use tenon_runtime::{Callable, Options, Phase, Runtime, Session};

use crate::language::parse;

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::builder().threads(1).build().unwrap());

/// A graph in a session of its own, whose variable `v` starts as `[1, 2, 3]`.
pub struct Trial {
    session: Session,
    pub callable: Callable,
    pub inputs: Vec<Tensor>,
}

const VARIABLE: &str = "v = VarHandleOp(dtype=float32, shape=[3], shared_name='v');";

impl Trial {
    /// Functions come first in the text, each as `name { ... }`.
    pub fn new(runtime: &Runtime, text: &str, passes: &str) -> Self {
        let mut options = Options::default();
        if !passes.is_empty() {
            options.passes = passes.parse().unwrap();
        }
        let session = Session::new(runtime, GraphFile::default(), &options);
        let (mut functions, mut rest) = (HashMap::new(), text);
        while let Some((definition, more)) = rest.split_once('}') {
            let (name, body) = definition.split_once('{').unwrap();
            let function = parse(body, &functions).function;
            functions.insert(name.trim().into(), session.define(name.trim(), function).unwrap());
            rest = more;
        }
        let program = parse(&format!("{VARIABLE} {rest}"), &functions);
        let callable = session.compile(program.function).unwrap();
        let trial = Self { session, callable, inputs: program.inputs };
        trial.run_text("await AssignVariableOp(v, [1.0, 2.0, 3.0])");
        trial
    }

    fn run_text(&self, text: &str) -> Vec<Tensor> {
        let function = parse(&format!("{VARIABLE} {text}"), &HashMap::new()).function;
        self.session.compile(function).unwrap().run(&[]).unwrap()
    }

    /// The results, and then the variable.
    pub fn run(&self) -> Result<Vec<Tensor>> {
        let results = self.callable.run(&self.inputs)?;
        Ok([results, self.run_text("return ReadVariableOp(v, dtype=float32)")].concat())
    }

    /// The graph after every pass, none of which may have failed.
    pub fn optimized(&self) -> Result<Function> {
        let snapshot = self.callable.snapshot(Phase::Placed, Some(&self.inputs))?;
        let failure =
            snapshot.passes.iter().find_map(|pass| Some(pass.failure.clone()?.context(&pass.name)));
        failure.map_or(Ok(snapshot.function), Err)
    }
}

/// The ops that do work, in alphabetical order, with their activations and control inputs.
pub fn summary(function: &Function) -> String {
    let describe = |node: &Node| {
        let activation = node.attr::<String>("activation").ok().filter(|name| name != "Identity");
        let activation = activation.map_or(String::new(), |name| format!("+{name}"));
        format!(
            "{}{activation}{}",
            node.op().trim_start_matches("_Tenon"),
            "^".repeat(node.controls().len())
        )
    };
    let works = |node: &&Node| !matches!(node.op(), "Const" | "_Arg" | "_Retval" | "_Effects");
    let mut ops: Vec<String> = function.nodes().iter().filter(works).map(describe).collect();
    ops.sort();
    ops.join(" ")
}

/// How two outcomes differ beyond rounding, if they do.
pub fn difference(got: &Result<Vec<Tensor>>, want: &Result<Vec<Tensor>>) -> Option<String> {
    let close = |(a, b): (&Tensor, &Tensor)| match (a.as_slice::<f32>(), b.as_slice::<f32>()) {
        (Ok(x), Ok(y)) => {
            let largest = y.iter().filter(|y| y.is_finite()).fold(1.0, |most, y| y.abs().max(most));
            let close = |(x, y): (&f32, &f32)| {
                x == y || (x - y).abs() <= 1e-4 * largest || x.is_nan() && y.is_nan()
            };
            a.shape() == b.shape() && x.iter().zip(y).all(close)
        }
        _ => a == b,
    };
    let agree = match (got, want) {
        (Ok(got), Ok(want)) => got.len() == want.len() && got.iter().zip(want).all(close),
        (got, want) => got.is_err() && want.is_err(),
    };
    (!agree).then(|| format!("got {got:?}\nwant {want:?}"))
}

/// Checks that each graph keeps its outcome and becomes the ops given. A `!` first means that the
/// run fails.
pub fn check(passes: &str, table: &[(&str, &str)]) {
    let mut faults = Vec::new();
    for (text, expected) in table {
        let (trial, want) =
            (Trial::new(&RUNTIME, text, passes), Trial::new(&RUNTIME, text, "none").run());
        let mark = if want.is_err() { "! " } else { "" };
        let found = trial.optimized().map(|function| format!("{mark}{}", summary(&function)));
        if found.as_deref().map(str::trim) != Ok(expected) {
            faults.push(format!(
                "{text}\nbecame {found:?}, not {expected:?} {:?}",
                want.as_ref().err()
            ));
        }
        faults.extend(difference(&trial.run(), &want).map(|why| format!("{text}\n{why}")));
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}
