//! Tapes, which record ops so as to differentiate them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tenon_abi::{DType, Node, Result};

use super::{Value, owned};

thread_local! {
    /// The tapes that are recording.
    static TAPES: RefCell<Vec<Rc<RefCell<Recording>>>> = const { RefCell::new(Vec::new()) };
}

type CustomGradient = dyn Fn(&[Value]) -> Result<Vec<Option<Value>>>;

pub(super) enum Rule {
    /// With how many writes to variables had been traced when it ran.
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

    pub(super) fn entries(&self) -> Vec<Rc<Entry>> {
        self.0.borrow().entries.clone()
    }

    pub(super) fn into_entries(self) -> Vec<Rc<Entry>> {
        std::mem::take(&mut self.0.borrow_mut().entries)
    }

    /// Does `work` unseen by this tape.
    pub(super) fn unrecorded<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_recording = self.stop();
        let outcome = work();
        TAPES.with_borrow_mut(|tapes| tapes.extend(was_recording.then(|| self.0.clone())));
        outcome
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

pub(super) fn record_op(node: &Node, writes: usize, inputs: &[&Value], outputs: &[Value]) {
    record(inputs, outputs, || Rule::Op(node.clone(), writes));
}

pub(super) fn record_copy(original: &Value, copy: &Value) {
    record(&[original], std::slice::from_ref(copy), || Rule::Op(Node::new("Identity", &[]), 0));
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
