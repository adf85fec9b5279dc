//! Branches and loops that work both eagerly and in a trace.

use tenon_abi::{DType, FunctionRef, Node, PartialShape, Result, TensorInfo, ensure};

use super::trace::{self, Body};
use super::{Context, Value, refs};
use crate::session::plan::{branch_for, is_true};

pub(super) type Branch<'a> = Box<dyn FnOnce() -> Result<Vec<Value>> + 'a>;

impl Context {
    /// Runs one of two functions. In a trace, both are traced into an `If`.
    pub fn cond(
        &self,
        predicate: &Value,
        then: impl FnOnce() -> Result<Vec<Value>>,
        otherwise: impl FnOnce() -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        self.choose_branch(predicate, false, vec![Box::new(otherwise), Box::new(then)])
    }

    pub(super) fn choose_branch(
        &self,
        selector: &Value,
        by_index: bool,
        mut branches: Vec<Branch>,
    ) -> Result<Vec<Value>> {
        if !trace::is_active() {
            return branches.swap_remove(branch_for(
                &selector.tensor()?,
                by_index,
                branches.len(),
            )?)();
        }
        let bodies = branches.into_iter().map(|branch| trace::trace(self, &[], |_| branch()));
        let bodies: Vec<Body> = bodies.collect::<Result<_>>()?;
        let mut results = bodies[0].result_infos.clone();
        for body in &bodies[1..] {
            widen(&mut results, &body.result_infos, "the branches return")?;
        }
        let captures = Body::captures_of(&Vec::from_iter(&bodies));
        let prefix = if bodies.iter().any(Body::has_effects) { "" } else { "Stateless" };
        let functions =
            bodies.into_iter().map(|body| self.define("branch", body, &captures, false));
        let functions: Vec<FunctionRef> = functions.collect::<Result<_>>()?;
        let node = match &functions[..] {
            [otherwise, then] if !by_index => Node::new(&format!("{prefix}If"), &[])
                .with_attr("then_branch", then.clone())
                .with_attr("else_branch", otherwise.clone()),
            _ => Node::new(&format!("{prefix}Case"), &[]).with_attr("branches", functions),
        };
        let node =
            node.with_attr("Tout", types(&results)).with_attr("output_shapes", shapes(&results));
        self.execute(&node, &[&[selector], &refs(&captures)[..]].concat())
    }

    /// Replaces `variables` by what `body` makes of them while `condition` holds. In a trace, the
    /// two are traced into a `While`.
    pub fn while_loop(
        &self,
        variables: &[&Value],
        condition: impl Fn(&[Value]) -> Result<Value>,
        body: impl Fn(&[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        if !trace::is_active() {
            let mut variables = super::owned(variables);
            while is_true(&condition(&variables)?.tensor()?)? {
                variables = body(&variables)?;
            }
            return Ok(variables);
        }
        let describe =
            |variable: &&Value| variable.info().map(|info| TensorInfo::new(info.dtype, info.shape));
        let mut infos: Vec<TensorInfo> = variables.iter().map(describe).collect::<Result<_>>()?;
        // Each round forgets what one iteration shows to vary.
        let step = loop {
            let step = trace::trace(self, &infos, &body)?;
            if !widen(&mut infos, &step.result_infos, "the loop's body takes and returns")? {
                break step;
            }
        };
        let test = trace::trace(self, &infos, |variables| Ok(vec![condition(variables)?]))?;
        let captures = Body::captures_of(&[&step, &test]);
        let op = if step.has_effects() || test.has_effects() { "While" } else { "StatelessWhile" };
        infos.extend(captures.iter().map(Value::info).collect::<Result<Vec<_>>>()?);
        let node = Node::new(op, &[])
            .with_attr("cond", self.define("condition", test, &captures, false)?)
            .with_attr("body", self.define("body", step, &captures, true)?)
            .with_attr("output_shapes", shapes(&infos));
        let mut outputs = self.execute(&node, &[variables, &refs(&captures)].concat())?;
        outputs.truncate(variables.len());
        Ok(outputs)
    }

    fn define(
        &self,
        hint: &str,
        body: Body,
        captures: &[Value],
        returns_captures: bool,
    ) -> Result<FunctionRef> {
        let name = self.session().define(hint, body.into_function(captures, returns_captures)?)?;
        Ok(FunctionRef::new(&name))
    }
}

fn types(infos: &[TensorInfo]) -> Vec<DType> {
    infos.iter().map(|info| info.dtype).collect()
}

fn shapes(infos: &[TensorInfo]) -> Vec<PartialShape> {
    infos.iter().map(|info| info.shape.without_symbols()).collect()
}

/// Keeps of each shape only what also holds of the other's, and says whether that lost anything.
fn widen(infos: &mut [TensorInfo], others: &[TensorInfo], subject: &str) -> Result<bool> {
    let (ours, theirs) = (types(infos), types(others));
    ensure!(ours == theirs, "{subject} different types: {ours:?} and {theirs:?}");
    let mut lost = false;
    for (info, other) in infos.iter_mut().zip(others) {
        let shape = info.shape.common(&other.shape);
        lost |= shape != info.shape;
        info.shape = shape;
    }
    Ok(lost)
}
