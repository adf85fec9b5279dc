//! What the values in a loop's body are: counters, invariants and constants.

use std::collections::HashMap;

use tenon_abi::{Graph, Output, Tensor};

use crate::loops::{Loop, argument_index, counters, past_identities};

pub(super) struct Step<'a> {
    pub graph: &'a dyn Graph,
    pub found: &'a Loop,
    updates: HashMap<usize, Output>,
}

impl<'a> Step<'a> {
    pub fn new(graph: &'a dyn Graph, found: &'a Loop) -> Self {
        Self { graph, found, updates: found.updates().collect() }
    }

    /// The value that a loop variable has next.
    pub fn next(&self, index: usize) -> Option<Output> {
        self.updates.get(&index).copied().filter(|_| index < self.found.node.inputs().len())
    }

    /// The value that an `Identity`, or a chain of them, passes on.
    pub fn source(&self, value: Output) -> Output {
        past_identities(&self.found.body, value)
    }

    /// The loop variable that a value is.
    pub fn variable(&self, value: Output) -> Option<usize> {
        argument_index(self.found.at(self.source(value)))
    }

    /// The value outside the loop that a variable keeps in every step.
    pub fn invariant(&self, index: usize) -> Option<Output> {
        (self.variable(self.next(index)?)? == index).then(|| self.found.node.inputs()[index])
    }

    /// Whether a variable goes 0, 1, 2 and so on.
    pub fn counts(&self, index: usize) -> bool {
        let course = |next| counters::course(self.graph, self.found, index, next);
        matches!(self.next(index).and_then(course), Some((_, 0, 1)))
    }

    pub fn is_counter(&self, value: Output) -> bool {
        self.variable(value).is_some_and(|index| self.counts(index))
    }

    pub fn constant(&self, value: Output) -> Option<Tensor> {
        let outside = |value| Some(self.graph.info(self.invariant(self.variable(value)?)?));
        let node = self.found.at(self.source(value));
        match (node.op(), node.inputs()) {
            ("Const", _) => node.attr("value").ok(),
            ("ReadVariableOp", &[handle]) => outside(handle)?.held()?.constant().cloned(),
            _ => outside(value)?.constant().cloned(),
        }
    }

    /// A constant integer of rank 0.
    pub fn integer(&self, value: Output) -> Option<i64> {
        counters::integer(&self.constant(value)?)
    }
}
