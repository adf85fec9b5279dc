//! Tapes, which record ops so as to differentiate them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tenon_abi::{DType, Node, Result, ensure};

use super::{Context, Value, backward, owned, trace};

thread_local! {
    /// The tapes that are recording.
    static TAPES: RefCell<Vec<Rc<RefCell<Recording>>>> = const { RefCell::new(Vec::new()) };
}

type CustomGradient = dyn Fn(&[Value]) -> Result<Vec<Option<Value>>>;

pub(super) enum Rule {
    /// With the count of [`trace::variable_writes`] when it ran.
    Op(Node, usize),
    Custom(Box<CustomGradient>),
}

pub(super) struct Entry {
    pub rule: Rule,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

#[derive(Default)]
struct Recording {
    entries: Vec<Rc<Entry>>,
    /// By id. Holding the values keeps their ids their own.
    watched: HashMap<usize, Value>,
    watches_variables: bool,
}

impl Recording {
    fn watches(&self, value: &Value) -> bool {
        let is_variable = || value.variable().is_some_and(|held| carries_gradient(held.dtype));
        self.watched.contains_key(&value.id()) || (self.watches_variables && is_variable())
    }
}

/// Lists and variables' handles stand for the numbers that they hold.
pub(super) fn carries_gradient(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_complex() || matches!(dtype, DType::VARIANT | DType::RESOURCE)
}

/// Records what this thread computes from variables and from the values that it is told to watch,
/// from when it is made until it is dropped. One tape can differentiate another's gradients.
pub struct Tape(Rc<RefCell<Recording>>);

impl Default for Tape {
    fn default() -> Self {
        Self::new()
    }
}

impl Tape {
    /// Starts recording.
    pub fn new() -> Self {
        let tape = Self::watching_only(&[]);
        tape.0.borrow_mut().watches_variables = true;
        tape
    }

    /// Starts a tape that watches no variable unless its handle is among `values`.
    pub fn watching_only(values: &[&Value]) -> Self {
        let tape = Self(Rc::default());
        values.iter().for_each(|value| tape.watch(value));
        TAPES.with_borrow_mut(|tapes| tapes.push(tape.0.clone()));
        tape
    }

    /// Records from now on what is computed from `value`.
    pub fn watch(&self, value: &Value) {
        self.0.borrow_mut().watched.insert(value.id(), value.clone());
    }

    /// The gradient of the sum of `target` for each source, or `None` for one that it does not
    /// depend on. This frees the recording as it goes.
    pub fn gradient(self, target: &Value, sources: &[&Value]) -> Result<Vec<Option<Value>>> {
        let entries = std::mem::take(&mut self.0.borrow_mut().entries);
        drop(self);
        backward::propagate(entries, &[(target, None)], sources)
    }

    /// As [`gradient`](Self::gradient), but the tape persists, and there may be several targets,
    /// each with the gradient to start from in place of ones.
    pub fn gradients(
        &self,
        targets: &[(&Value, Option<&Value>)],
        sources: &[&Value],
    ) -> Result<Vec<Option<Value>>> {
        let entries = self.0.borrow().entries.clone();
        let was_recording = self.stop();
        let gradients = backward::propagate(entries, targets, sources);
        TAPES.with_borrow_mut(|tapes| tapes.extend(was_recording.then(|| self.0.clone())));
        gradients
    }

    /// Stops recording, and says whether it was.
    pub fn stop(&self) -> bool {
        let stop = |tapes: &RefCell<Vec<_>>| {
            let position = tapes.borrow().iter().position(|tape| Rc::ptr_eq(tape, &self.0));
            position.map(|position| tapes.borrow_mut().remove(position)).is_some()
        };
        TAPES.try_with(stop).unwrap_or(false)
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Hides the tapes that are recording until it is dropped.
pub(super) struct Pause(Vec<Rc<RefCell<Recording>>>);

pub(super) fn pause() -> Pause {
    Pause(TAPES.take())
}

impl Drop for Pause {
    fn drop(&mut self) {
        // One that was dropped meanwhile has no other holder.
        let living = self.0.drain(..).filter(|tape| Rc::strong_count(tape) > 1);
        TAPES.with_borrow_mut(|tapes| tapes.extend(living));
    }
}

pub(super) fn is_active() -> bool {
    TAPES.with_borrow(|tapes| !tapes.is_empty())
}

pub(super) fn would_record(inputs: &[&Value]) -> bool {
    TAPES.with_borrow(|tapes| {
        tapes.iter().any(|tape| inputs.iter().any(|input| tape.borrow().watches(input)))
    })
}

pub(super) fn record_op(node: &Node, inputs: &[&Value], outputs: &[Value]) {
    record(inputs, outputs, || Rule::Op(node.clone(), trace::variable_writes()));
}

pub(super) fn record_custom(
    inputs: &[&Value],
    outputs: &[Value],
    gradient: impl Fn(&[Value]) -> Result<Vec<Option<Value>>> + 'static,
) {
    record(inputs, outputs, || Rule::Custom(Box::new(gradient)));
}

fn record(inputs: &[&Value], outputs: &[Value], rule: impl FnOnce() -> Rule) {
    let carriers = || outputs.iter().filter(|output| carries_gradient(output.dtype()));
    if carriers().next().is_none() || !would_record(inputs) {
        return;
    }
    let entry = Rc::new(Entry { rule: rule(), inputs: owned(inputs), outputs: outputs.to_vec() });
    TAPES.with_borrow(|tapes| {
        for mut tape in tapes.iter().map(|tape| tape.borrow_mut()) {
            if inputs.iter().any(|input| tape.watches(input)) {
                tape.watched.extend(carriers().map(|output| (output.id(), output.clone())));
                tape.entries.push(entry.clone());
            }
        }
    });
}

impl Context {
    /// Gives a computation a gradient of your own. `forward` returns its outputs, and a function
    /// from their gradients to those of `inputs`, which must list each variable that it uses.
    pub fn custom_gradient<B: Fn(&[Value]) -> Result<Vec<Option<Value>>> + 'static>(
        &self,
        inputs: &[&Value],
        forward: impl FnOnce() -> Result<(Vec<Value>, B)>,
    ) -> Result<Vec<Value>> {
        let paused = pause();
        let inner = Tape::new();
        let (outputs, backward) = forward()?;
        let listed: HashSet<usize> = inputs.iter().map(|input| input.id()).collect();
        let is_unlisted =
            |input: &Value| input.variable().is_some() && !listed.contains(&input.id());
        let unlisted =
            inner.0.borrow().entries.iter().any(|entry| entry.inputs.iter().any(is_unlisted));
        ensure!(
            !unlisted,
            "a custom gradient uses a variable whose handle is not among its inputs"
        );
        drop(inner);
        // The rule is known only to the tapes of this moment. Whoever differentiates the finished
        // graph must get an error, not the gradient of the forward ops.
        let message = "a custom gradient does not outlive its trace, branch or loop";
        let barrier = Node::new("PreventGradient", &[]).with_attr("message", message);
        let bar = |output: Value| {
            if trace::is_active() { self.op(&barrier, &[&output]) } else { Ok(output) }
        };
        let outputs: Vec<Value> = outputs.into_iter().map(bar).collect::<Result<_>>()?;
        drop(paused);
        let outputs: Vec<Value> = outputs.iter().map(|output| output.twin(None)).collect();
        record_custom(inputs, &outputs, backward);
        Ok(outputs)
    }
}
