//! Running ops on every component.

use std::collections::HashSet;
use std::thread;

use tenon_abi::{
    Code, CustomDevice, Dispatcher, Node, Object, Result, Values, bail, ensure, status,
};

use crate::ALL_REDUCE;

pub struct Parallel {
    /// The devices' names.
    pub components: Vec<String>,
}

/// A value's handles, one on each component.
struct Parts(Vec<Object>);

impl Parallel {
    /// A value from elsewhere is the same in every part.
    fn parts(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Vec<Object>> {
        match host.payload(handle) {
            Some(payload) => Ok(payload.get::<Parts>()?.0.clone()),
            None => Ok(vec![handle.clone(); self.components.len()]),
        }
    }

    /// Runs an op on every component, and returns each one's outputs. The first to fail cancels
    /// the others.
    fn on_each(
        &self,
        node: &Node,
        inputs: &[Object],
        host: &dyn Dispatcher,
    ) -> Result<Vec<Vec<Object>>> {
        let inputs: Vec<_> =
            inputs.iter().map(|input| self.parts(input, host)).collect::<Result<_>>()?;
        let group = host.group();
        let run = |index: usize| {
            let device = &self.components[index];
            let inputs: Vec<Object> = inputs.iter().map(|parts| parts[index].clone()).collect();
            // Another task's device has no parts of its own to sum, and asking costs a round trip.
            if node.op() == ALL_REDUCE && device.starts_with("/job:") {
                return Ok(inputs);
            }
            let outputs = group.execute(&node.clone().with_device(device), &inputs);
            outputs.inspect_err(|_| group.cancel()).map_err(|error| error.context(device))
        };
        let mut outcomes: Vec<Result<Vec<Object>>> = thread::scope(|scope| {
            let start = |index| thread::Builder::new().spawn_scoped(scope, move || run(index));
            let others: Vec<_> = (1..self.components.len()).map(start).collect();
            let first = run(0);
            let lost = |_| status!(Internal, "a component's thread panicked");
            [first]
                .into_iter()
                .chain(others.into_iter().map(|other| other?.join().map_err(lost)?))
                .collect()
        });
        // The cause comes before the cancellations that it led to.
        outcomes.sort_by_key(|outcome| {
            outcome.as_ref().is_err_and(|error| error.code() == Code::Cancelled)
        });
        outcomes.into_iter().collect()
    }

    fn all_reduce(&self, node: &Node, inputs: &[Object], host: &dyn Dispatcher) -> Result<Object> {
        // A component that is parallel itself first sums its own parts.
        let first = &self.components[0];
        let subtotals = self.on_each(node, inputs, host)?.concat();
        let gathered: Vec<_> =
            subtotals.iter().map(|part| host.copy(part, first)).collect::<Result<_>>()?;
        let total = host.execute(&Node::new("AddN", &[]).with_device(first), &gathered)?;
        self.copy_in(&total[0], host)
    }
}

fn join(parts: Vec<Object>, host: &dyn Dispatcher) -> Result<Object> {
    let (dtype, mut shape) = host.describe(&parts[0])?;
    for part in &parts[1..] {
        let (other_type, other_shape) = host.describe(part)?;
        ensure!(
            other_type == dtype,
            "the parts of a value cannot be both {dtype} and {other_type}"
        );
        shape = shape.common(&other_shape);
    }
    Ok(host.wrap(Object::new(Parts(parts)), dtype, shape))
}

/// Whether any function that a node names, or that those call, sums across parts.
fn reduces(node: &Node, host: &dyn Dispatcher, seen: &mut HashSet<String>) -> Result<bool> {
    for (_, attr) in node.attrs.iter() {
        let Values::Function(callees) = attr.values() else { continue };
        for callee in callees {
            if seen.insert(callee.name().to_owned()) {
                for inner in host.function(callee.name())?.nodes() {
                    if inner.op() == ALL_REDUCE || reduces(inner, host, seen)? {
                        return Ok(true);
                    }
                }
            }
        }
    }
    Ok(false)
}

impl CustomDevice for Parallel {
    fn execute(
        &self,
        node: &Node,
        inputs: &[Object],
        host: &dyn Dispatcher,
    ) -> Result<Vec<Object>> {
        if node.op() == ALL_REDUCE {
            return Ok(vec![self.all_reduce(node, inputs, host)?]);
        }
        if reduces(node, host, &mut HashSet::new())? {
            bail!(Unimplemented, "the components must take this function's ops in step");
        }
        let outputs = self.on_each(node, inputs, host)?;
        let output = |index| {
            join(outputs.iter().map(|all: &Vec<Object>| Object::clone(&all[index])).collect(), host)
        };
        (0..outputs[0].len()).map(output).collect()
    }

    fn copy_in(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Object> {
        self.pack(&vec![handle.clone(); self.components.len()], host)
    }

    /// Only a value whose parts agree has one meaning elsewhere.
    fn copy_out(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Object> {
        let parts = self.parts(handle, host)?;
        let first = host.read(&parts[0])?;
        for part in &parts[1..] {
            ensure!(
                host.read(part)? == first,
                "the value's parts differ: unpack it, or sum it with AllReduce"
            );
        }
        Ok(host.constant(first))
    }

    fn pack(&self, parts: &[Object], host: &dyn Dispatcher) -> Result<Object> {
        let (count, given) = (self.components.len(), parts.len());
        ensure!(given == count, "it has {count} components, but was given {given} parts");
        let copies =
            parts.iter().zip(&self.components).map(|(part, device)| host.copy(part, device));
        join(copies.collect::<Result<_>>()?, host)
    }

    fn unpack(&self, handle: &Object, host: &dyn Dispatcher) -> Result<Vec<Object>> {
        self.parts(handle, host)
    }
}
