//! Runs a plan.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_abi::{Buffer, Bytes, Code, DType, Result, Status, Tensor, bail, ensure};

use super::{Action, Block, Frame, NodeReport, NodeTiming, Plan, Slot, Source, Step, check_output};
use crate::devices::OpenDevice;
use crate::memory::BufferPool;
use crate::session::context::KernelContext;
use crate::{Cancellation, lock, log};

/// All that one run needs to itself. It is kept for the next.
pub struct Workspace {
    slots: Vec<Tensor>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    pool: Arc<BufferPool>,
    /// One for each device of the plan.
    contexts: Vec<KernelContext>,
}

struct Run<'a> {
    plan: &'a Plan,
    space: &'a mut Workspace,
    timings: Option<&'a mut [NodeTiming]>,
    cancellation: Option<&'a Cancellation>,
}

impl Plan {
    pub fn run(&self, args: &[Tensor], cancellation: Option<&Cancellation>) -> Result<Vec<Tensor>> {
        self.run_timing(args, None, cancellation)
    }

    pub fn profile(
        &self,
        args: &[Tensor],
        cancellation: &Cancellation,
    ) -> Result<(Vec<Tensor>, Vec<NodeTiming>)> {
        let blank = |node: &NodeReport| {
            let (calls, duration, input_shapes, output_shapes) = Default::default();
            NodeTiming { node: node.clone(), calls, duration, input_shapes, output_shapes }
        };
        let mut timings: Vec<NodeTiming> = self.nodes.iter().map(blank).collect();
        let results = self.run_timing(args, Some(&mut timings), Some(cancellation))?;
        timings.retain(|timing| timing.calls > 0);
        Ok((results, timings))
    }

    fn run_timing(
        &self,
        args: &[Tensor],
        timings: Option<&mut [NodeTiming]>,
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Tensor>> {
        let spare = lock(&self.workspaces).pop();
        let mut space = spare.unwrap_or_else(|| self.new_workspace());
        space.inputs.extend_from_slice(args);
        let mut outcome =
            Run { plan: self, space: &mut space, timings, cancellation }.call(&self.root, 0);
        for device in self.devices.iter().filter(|device| !device.uses_host_memory) {
            outcome = outcome.and(device.device.synchronize().map_err(|e| e.context(&device.name)));
        }
        let results = outcome.map(|()| space.outputs.drain(..).collect());
        if results.is_err() || self.root.gated {
            space.slots.fill(Tensor::default());
            space.inputs.clear();
            space.outputs.clear();
        }
        space.pool.end_run();
        lock(&self.workspaces).push(space);
        results
    }

    fn new_workspace(&self) -> Workspace {
        let pool = BufferPool::new(&self.context.state.budget);
        let context = |device: &Arc<OpenDevice>| KernelContext {
            device: device.clone(),
            pool: Some(pool.clone()),
            ..self.context.clone()
        };
        let (slots, contexts) =
            (vec![Tensor::default(); self.slots], self.devices.iter().map(context).collect());
        Workspace { slots, inputs: Vec::new(), outputs: Vec::new(), pool, contexts }
    }
}

fn is_dead(value: &Tensor) -> bool {
    value.dtype() == DType::INVALID
}

/// Each step finds its inputs in `space.inputs`, and leaves its outputs in `space.outputs`.
impl Run<'_> {
    /// Runs a block on the inputs, less the first `skip`.
    fn call(&mut self, block: &Block, skip: usize) -> Result<()> {
        let Workspace { slots, inputs, .. } = &mut *self.space;
        store(slots, &block.args, inputs.drain(..).skip(skip));
        self.block(block)?;
        let Workspace { slots, outputs, .. } = &mut *self.space;
        outputs.extend(block.results.iter().map(|&slot| take(&mut slots[slot])));
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        self.steps(&block.steps, block.gated)?;
        if block.gated
            && let Some(dead) =
                block.results.iter().position(|&slot| is_dead(&self.space.slots[slot]))
        {
            bail!(
                InvalidArgument,
                "output {dead} has no value: it is on a branch that was not taken"
            );
        }
        Ok(())
    }

    fn steps(&mut self, steps: &[Step], gated: bool) -> Result<()> {
        for step in steps {
            self.cancellation.map_or(Ok(()), Cancellation::check)?;
            if let Action::Loop(frame) = &step.action {
                self.iterate(frame)?;
                continue;
            }
            let alive = !gated || self.is_alive(step);
            let Workspace { slots, inputs, .. } = &mut *self.space;
            inputs.extend(step.inputs.iter().map(|source| match *source {
                Source::Constant(ref tensor) => tensor.clone(),
                Source::Share(slot) => slots[slot].clone(),
                Source::Take(slot) => take(&mut slots[slot]),
            }));
            if alive {
                let outcome =
                    if self.timings.is_some() { self.act_timed(step) } else { self.act(step) };
                outcome.map_err(|error| self.blame(error, step))?;
            }
            let Workspace { slots, inputs, outputs, .. } = &mut *self.space;
            inputs.clear();
            if alive || !matches!(step.action, Action::Exit) {
                outputs.resize_with(step.outputs.len(), Tensor::default);
                store(slots, &step.outputs, outputs.drain(..));
                if let Some(token) = step.token {
                    slots[token] = if alive { live_token()? } else { Tensor::default() };
                }
            }
        }
        Ok(())
    }

    fn is_alive(&self, step: &Step) -> bool {
        let filled = |&slot: &Slot| !is_dead(&self.space.slots[slot]);
        let mut inputs = step.inputs.iter().map(|source| match source {
            Source::Constant(_) => true,
            Source::Share(slot) | Source::Take(slot) => filled(slot),
        });
        match step.action {
            Action::Trigger => true,
            Action::Merge => inputs.any(|alive| alive),
            _ => inputs.all(|alive| alive) && step.controls.iter().all(filled),
        }
    }

    fn act(&mut self, step: &Step) -> Result<()> {
        let Workspace { inputs, outputs, contexts, pool, .. } = &mut *self.space;
        match &step.action {
            Action::Kernel { kernel, device, outputs: expected } => {
                outputs.resize_with(expected.len(), Tensor::default);
                kernel.compute(inputs, outputs, &contexts[*device])?;
                for (index, (output, &(dtype, on_device))) in
                    outputs.iter().zip(expected).enumerate()
                {
                    check_output(index, output, dtype, on_device)?;
                }
            }
            &Action::Transfer { from, to } => {
                let (tensor, devices) = (&inputs[0], &self.plan.devices);
                outputs.push(match (from, to) {
                    (Some(from), Some(to)) => devices[to].fetch(tensor, &devices[from])?,
                    (Some(from), None) => {
                        inputs[1..].iter().try_for_each(|next| devices[from].prefetch(next))?;
                        let copy = pool.allocate(tensor.dtype(), tensor.shape())?;
                        devices[from].download(tensor, copy)?
                    }
                    (None, Some(to)) => devices[to].upload(tensor)?,
                    (None, None) => tensor.clone(),
                });
            }
            Action::Forward | Action::Exit => outputs.append(inputs),
            Action::Call(block) => self.call(block, 0)?,
            Action::Branch { blocks, by_index } => {
                let chosen = branch_for(&inputs[0], *by_index, blocks.len())?;
                self.call(&blocks[chosen], 1)?;
            }
            Action::While { cond, body } => self.repeat(cond, body)?,
            Action::Switch => {
                ensure!(
                    inputs[1].rank() == 0,
                    "its predicate must be a scalar, not {:?}",
                    inputs[1].shape()
                );
                outputs.resize_with(2, Tensor::default);
                outputs[usize::from(*inputs[1].item::<bool>()?)] = take(&mut inputs[0]);
            }
            Action::Merge => {
                let index = inputs.iter().position(|input| !is_dead(input)).unwrap_or(0);
                outputs.push(take(&mut inputs[index]));
                outputs.extend(step.outputs[1].map(|_| Tensor::scalar(index as i32)));
            }
            Action::Trigger | Action::Loop(_) => {}
        }
        Ok(())
    }

    fn act_timed(&mut self, step: &Step) -> Result<()> {
        let shapes = |tensors: &[Tensor]| {
            tensors
                .iter()
                .filter(|tensor| !is_dead(tensor))
                .map(|tensor| tensor.shape().to_vec())
                .collect()
        };
        let is_first = self.timings.as_ref().is_some_and(|timings| timings[step.node].calls == 0);
        let input_shapes = is_first.then(|| shapes(&self.space.inputs));
        let start = Instant::now();
        self.act(step)?;
        // The time inside a call or loop is counted on its own nodes.
        let encloses =
            matches!(step.action, Action::Call(_) | Action::Branch { .. } | Action::While { .. });
        let duration = if encloses { Duration::ZERO } else { start.elapsed() };
        if let Some(timing) = self.timings.as_mut().map(|timings| &mut timings[step.node]) {
            timing.calls += 1;
            timing.duration += duration;
            if let Some(input_shapes) = input_shapes {
                (timing.input_shapes, timing.output_shapes) =
                    (input_shapes, shapes(&self.space.outputs));
            }
        }
        Ok(())
    }

    /// A `While`. Between iterations its variables wait in the body's result slots.
    fn repeat(&mut self, cond: &Block, body: &Block) -> Result<()> {
        let Workspace { slots, inputs, .. } = &mut *self.space;
        body.results.iter().zip(inputs.drain(..)).for_each(|(&slot, value)| slots[slot] = value);
        loop {
            let slots = &mut self.space.slots;
            for (&arg, &variable) in cond.args.iter().zip(&body.results) {
                arg.into_iter().for_each(|arg| slots[arg] = slots[variable].clone());
            }
            self.block(cond)?;
            let Workspace { slots, outputs, .. } = &mut *self.space;
            if !is_true(&take(&mut slots[cond.results[0]]))? {
                outputs.extend(body.results.iter().map(|&variable| take(&mut slots[variable])));
                return Ok(());
            }
            for (&arg, &variable) in body.args.iter().zip(&body.results) {
                let value = take(&mut slots[variable]);
                if let Some(arg) = arg {
                    slots[arg] = value;
                }
            }
            self.block(body)?;
        }
    }

    /// A TF1 loop, which goes on while any value reaches a `NextIteration`.
    fn iterate(&mut self, frame: &Frame) -> Result<()> {
        let clear = |slots: &mut [Tensor], which: &[Slot]| {
            which.iter().for_each(|&at| slots[at] = Tensor::default())
        };
        clear(&mut self.space.slots, &frame.leaving);
        loop {
            self.steps(&frame.steps, true)?;
            let slots = &mut self.space.slots;
            clear(slots, &frame.entering);
            frame
                .carries
                .iter()
                .for_each(|&(staged, carried)| slots[carried] = take(&mut slots[staged]));
            if frame.carries.iter().all(|&(_, carried)| is_dead(&slots[carried])) {
                return Ok(());
            }
        }
    }

    #[cold]
    fn blame(&self, error: Status, step: &Step) -> Status {
        let NodeReport { name, op, plugin, .. } = &self.plan.nodes[step.node];
        // An asset's address is below the model's.
        let error = log::public_error(error);
        match (&step.action, error.code()) {
            // The node inside has named itself.
            (Action::Call(_), _) => error,
            (_, Code::Internal) => {
                error.context(format_args!("node {name:?} ({op}, of the plugin {plugin})"))
            }
            _ => error.context(format_args!("node {name:?} ({op})")),
        }
    }
}

#[inline]
fn store(slots: &mut [Tensor], targets: &[Option<Slot>], values: impl Iterator<Item = Tensor>) {
    for (target, value) in targets.iter().zip(values) {
        if let Some(slot) = *target {
            slots[slot] = value;
        }
    }
}

fn live_token() -> Result<Tensor> {
    Tensor::from_buffer(DType::BOOL, &[0], Buffer::default(), 0)
}

/// Which of `count` branches runs. An index that is out of range means the last.
pub fn branch_for(selector: &Tensor, by_index: bool, count: usize) -> Result<usize> {
    ensure!(count > 0, "there is no branch to take");
    Ok(match by_index {
        true => usize::try_from(*selector.item::<i32>()?).unwrap_or(count).min(count - 1),
        false => usize::from(is_true(selector)?),
    })
}

/// TensorFlow's rule for a condition: a scalar is true unless it is zero or the empty string, and
/// any other tensor unless it has no elements.
pub fn is_true(condition: &Tensor) -> Result<bool> {
    Ok(match condition.dtype() {
        _ if condition.rank() > 0 => !condition.is_empty(),
        DType::F32 => *condition.item::<f32>()? != 0.0,
        DType::F64 => *condition.item::<f64>()? != 0.0,
        DType::STRING => !condition.item::<Bytes>()?.is_empty(),
        dtype if dtype == DType::BOOL || dtype.is_integer() => {
            condition.bytes()?.iter().any(|&byte| byte != 0)
        }
        dtype => bail!(InvalidArgument, "a condition cannot be {dtype}"),
    })
}
