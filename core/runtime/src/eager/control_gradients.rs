//! The gradients of a branch or loop in a trace. Each runs the forward computation again, inside a
//! branch or loop of its own, and differentiates that.

use tenon_abi::{DType, Effect, FunctionRef, Node, Result, Tensor, bail, ensure};

use super::backward::{pull_back_to, scatter, sum, zero_for};
use super::control::Branch;
use super::tape::{Entry, carries_gradient};
use super::{Context, Value, refs, trace};
use crate::builtin;

impl Context {
    pub(super) fn control_gradient(
        &self,
        node: &Node,
        writes: usize,
        entry: &Entry,
        incoming: &[Option<Value>],
        wanted: &[bool],
    ) -> Result<Vec<Option<Value>>> {
        self.check_repeatable(node)?;
        if writes != trace::variable_writes()
            && entry.inputs.iter().any(|input| input.dtype() == DType::RESOURCE)
        {
            bail!(
                Unimplemented,
                "a variable changed between a traced {} and its gradient: assign it afterwards",
                node.op()
            );
        }
        if node.op().ends_with("While") {
            return self.loop_gradient(node, entry, incoming, wanted);
        }
        let (selector, inputs, wanted) = (&entry.inputs[0], &entry.inputs[1..], &wanted[1..]);
        let backward = |branch: FunctionRef| -> Branch {
            Box::new(move || {
                pull_back_to(inputs, wanted, incoming, |inputs| self.replay(branch.name(), inputs))
            })
        };
        let branches = builtin::branches(node)?.into_iter().map(backward).collect();
        let gradients = self.choose_branch(selector, node.op().ends_with("Case"), branches)?;
        Ok([vec![None], scatter(gradients, wanted)].concat())
    }

    /// Refuses a branch or loop that would not do the same if it ran again.
    pub(super) fn check_repeatable(&self, node: &Node) -> Result<()> {
        for name in self.session().functions_called_by(&[node.clone()].into_iter().collect())? {
            for inner in self.session().function(&name)?.nodes() {
                let is_stateful =
                    self.runtime().op(inner.op()).is_some_and(|op| op.effect == Effect::Stateful);
                if is_stateful && !builtin::is_structural(inner) && inner.op() != "Assert" {
                    bail!(
                        Unimplemented,
                        "a traced {} that holds the stateful op {} has no gradient: move the op out, \
                         or differentiate eagerly",
                        node.op(),
                        inner.op()
                    );
                }
            }
        }
        Ok(())
    }

    /// No plan has looked at the functions of a loaded loop yet.
    fn check_results(&self, function: &FunctionRef, expected: usize) -> Result<()> {
        let (name, function) = (function.name(), self.session().function(function.name())?);
        let count = function.nodes().iter().filter(|node| node.op() == "_Retval").count();
        ensure!(
            count == expected,
            "the loop's function {name:?} returns {count} values, not {expected}"
        );
        Ok(())
    }

    fn loop_gradient(
        &self,
        node: &Node,
        entry: &Entry,
        incoming: &[Option<Value>],
        wanted: &[bool],
    ) -> Result<Vec<Option<Value>>> {
        let (cond, body): (FunctionRef, FunctionRef) = (node.attr("cond")?, node.attr("body")?);
        self.check_results(&cond, 1)?;
        self.check_results(&body, entry.inputs.len())?;
        let fixed = self.session().function(body.name())?.invariants();
        let varying: Vec<usize> =
            (0..entry.inputs.len()).filter(|index| !fixed.contains(index)).collect();
        let with_fixed = |values: &[Value]| {
            let mut all = entry.inputs.clone();
            varying.iter().zip(values).for_each(|(&index, value)| all[index] = value.clone());
            all
        };
        let (zero, one) = (self.constant(Tensor::scalar(0)), self.constant(Tensor::scalar(1)));
        let unknown = self.constant(Tensor::scalar(-1));
        let list_op = |op, index: usize| {
            Node::new(op, &[]).with_attr("element_dtype", entry.inputs[index].dtype())
        };

        // Forward: the count of iterations, the variables, and a stack of each one's past values.
        let mut start = vec![zero.clone()];
        start.extend(varying.iter().map(|&index| entry.inputs[index].clone()));
        for &index in &varying {
            start.push(self.op(&list_op("EmptyTensorList", index), &[&unknown, &unknown])?);
        }
        let stacks_at = 1 + varying.len();
        let goes_on = |state: &[Value]| {
            Ok(self.replay(cond.name(), &refs(&with_fixed(&state[1..])))?.swap_remove(0))
        };
        let forward = self.while_loop(&refs(&start), goes_on, |state| {
            let results = self.replay(body.name(), &refs(&with_fixed(&state[1..])))?;
            let mut next = vec![(&state[0] + &one)?];
            next.extend(varying.iter().map(|&index| results[index].clone()));
            for (stack, value) in state[stacks_at..].iter().zip(&state[1..]) {
                next.push(stack.apply("TensorListPushBack", &[value])?);
            }
            Ok(next)
        })?;

        // Backward: the count again, the stacks, and a gradient for each input that carries one.
        let carries = |(index, input): (usize, &Value)| {
            if fixed.contains(&index) { wanted[index] } else { carries_gradient(input.dtype()) }
        };
        let carried: Vec<bool> = entry.inputs.iter().enumerate().map(carries).collect();
        let mut start = [&forward[..1], &forward[stacks_at..]].concat();
        for index in (0..carried.len()).filter(|&index| carried[index]) {
            let like =
                if fixed.contains(&index) { &entry.inputs[index] } else { &entry.outputs[index] };
            start.push(incoming[index].clone().map_or_else(|| zero_for(like), Ok)?);
        }
        let backward = self.while_loop(
            &refs(&start),
            |state| state[0].greater(&zero),
            |state| {
                let (mut next, mut values) = (vec![(&state[0] - &one)?], Vec::new());
                for (stack, &index) in state[1..stacks_at].iter().zip(&varying) {
                    let popped =
                        self.execute(&list_op("TensorListPopBack", index), &[stack, &unknown])?;
                    let shape = entry.outputs[index].info()?.shape.without_symbols();
                    values.push(self.op(
                        &Node::new("EnsureShape", &[]).with_attr("shape", shape),
                        &[&popped[1]],
                    )?);
                    next.push(popped[0].clone());
                }
                // An invariant's gradient is a running total, not something to pass through the body.
                let mut seeds = scatter(state[stacks_at..].iter().cloned(), &carried);
                let totals: Vec<Option<Value>> = (0..seeds.len())
                    .map(|index| seeds[index].take_if(|_| fixed.contains(&index)))
                    .collect();
                let gradients = pull_back_to(&with_fixed(&values), &carried, &seeds, |inputs| {
                    self.replay(body.name(), inputs)
                })?;
                for (gradient, total) in scatter(gradients, &carried).into_iter().zip(totals) {
                    next.extend(
                        gradient
                            .map(|gradient| {
                                total.map_or(Ok(gradient.clone()), |total| sum(&total, &gradient))
                            })
                            .transpose()?,
                    );
                }
                Ok(next)
            },
        )?;
        Ok(scatter(backward.into_iter().skip(stacks_at), &carried))
    }
}
