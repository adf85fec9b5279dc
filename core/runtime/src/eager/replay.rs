//! Sends a function's ops through the context one by one, so that tapes, traces and custom devices
//! see them.

use std::cell::Cell;

use tenon_abi::{FunctionRef, Node, Result, Tensor, bail, ensure, status};

use super::{Context, Value, refs};
use crate::builtin::{self, CUSTOM_GRADIENT};
use crate::session::graph::at_node;
use crate::session::plan::{MAX_NESTING, branch_for, is_true};

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

impl Context {
    /// Runs a call, branch or loop. The last two need their predicates' values.
    pub(super) fn interpret(&self, node: &Node, inputs: &[&Value]) -> Result<Vec<Value>> {
        let call =
            |attr, inputs: &[&Value]| self.replay(node.attr::<FunctionRef>(attr)?.name(), inputs);
        if node.op().ends_with("Call") {
            let results = call("f", inputs)?;
            // A tape sees only the ops inside, so the mark of the call moves to one of them.
            return match node.attrs.find(CUSTOM_GRADIENT).filter(|_| !results.is_empty()) {
                Some(mark) => {
                    let marked =
                        Node::new("IdentityN", &[]).with_attr(CUSTOM_GRADIENT, mark.clone());
                    self.execute(&marked.with_name(node.name()), &refs(&results))
                }
                None => Ok(results),
            };
        }
        let first = |values: &[&Value]| -> Result<Tensor> {
            values
                .first()
                .ok_or_else(|| status!(InvalidArgument, "{} has no predicate", node.op()))?
                .tensor()
        };
        if node.op().ends_with("While") {
            let mut variables = super::owned(inputs);
            while is_true(&first(&refs(&call("cond", &refs(&variables))?))?)? {
                variables = call("body", &refs(&variables))?;
            }
            return Ok(variables);
        }
        let branches = builtin::branches(node)?;
        let chosen = branch_for(&first(inputs)?, node.op().ends_with("Case"), branches.len())?;
        self.replay(branches[chosen].name(), &inputs[1..])
    }

    pub(super) fn replay(&self, name: &str, args: &[&Value]) -> Result<Vec<Value>> {
        ensure!(DEPTH.get() < MAX_NESTING, "calls nest more than {MAX_NESTING} deep");
        DEPTH.set(DEPTH.get() + 1);
        let results = self
            .session()
            .function(name)
            .and_then(|function| self.replay_nodes(function.nodes(), args));
        DEPTH.set(DEPTH.get() - 1);
        results
    }

    fn replay_nodes(&self, nodes: &[Node], args: &[&Value]) -> Result<Vec<Value>> {
        let mut values: Vec<Vec<Value>> = Vec::with_capacity(nodes.len());
        let mut results = Vec::new();
        for node in nodes {
            let mut step = || {
                if builtin::is_dataflow(node) {
                    bail!(
                        Unimplemented,
                        "TF1 control flow has no gradient: export the model with tf.function"
                    );
                }
                let find = |input: &tenon_abi::Output| {
                    values.get(input.node.index())?.get(input.index as usize)
                };
                let inputs: Option<Vec<&Value>> = node.inputs().iter().map(find).collect();
                let inputs = inputs
                    .ok_or_else(|| status!(InvalidArgument, "an input does not come before it"))?;
                Ok(match (node.op(), &inputs[..]) {
                    ("_Arg", _) => {
                        let arg = args.get(node.attr::<usize>("index")?);
                        vec![Value::clone(arg.ok_or_else(|| {
                            status!(InvalidArgument, "the call has too few inputs")
                        })?)]
                    }
                    ("_Retval", &[result]) => {
                        results.push((node.attr::<usize>("index")?, result.clone()));
                        Vec::new()
                    }
                    ("_Effects" | "NoOp", _) => Vec::new(),
                    ("Identity", &[input]) if node.attrs.find(CUSTOM_GRADIENT).is_none() => {
                        vec![input.clone()]
                    }
                    ("Const", _) => vec![self.constant(node.attr("value")?)],
                    (op, _) if builtin::is_functional(node) && op.ends_with("Call") => {
                        self.interpret(node, &inputs)?
                    }
                    // The caller's device holds, as it does for the whole function.
                    _ => self.execute(&node.clone().with_device(""), &inputs)?,
                })
            };
            let outputs = step().map_err(|error| at_node(error, node))?;
            values.push(outputs);
        }
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}
