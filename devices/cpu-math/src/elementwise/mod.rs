//! Chains of elementwise operations, run a block at a time so that memory is crossed only once.

mod broadcast;
pub(crate) mod ops;

use std::ops::Range;

use smallvec::SmallVec;

use self::broadcast::Broadcast;
use self::ops::{Binary, Unary};
use crate::buffer::checked_product;
use crate::cpu::{LINE_FLOATS, Shared};
use crate::{Cpu, Isa, OutOfMemory};

/// The most elements in a block.
const BLOCK: usize = 768;

/// One operation of a chain. The operands are numbered first, and then the results of the steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A function of the value with this number.
    Unary(Unary, usize),
    /// A function of the values with these numbers.
    Binary(Binary, usize, usize),
}

impl Step {
    /// The highest number of a value that it reads.
    pub(crate) fn last_operand(self) -> usize {
        match self {
            Step::Unary(_, x) => x,
            Step::Binary(_, a, b) => a.max(b),
        }
    }

    /// # Safety
    /// The values that it reads, and `to`, must hold `len` floats.
    pub(crate) unsafe fn apply(
        self,
        isa: Isa,
        value: impl Fn(usize) -> *const f32,
        to: *mut f32,
        len: usize,
    ) {
        // SAFETY: as the caller promises.
        unsafe {
            match self {
                Step::Unary(op, x) => op.apply(isa, value(x), to, len),
                Step::Binary(op, a, b) => op.apply(isa, [value(a), value(b)], to, len),
            }
        }
    }
}

/// An input of a chain.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// Values and their shape, which broadcasts to the output's.
    Values(&'a [f32], &'a [usize]),
    /// What the output held before.
    Output,
}

enum Input<'a> {
    Whole(Shared),
    Broadcast(Broadcast<'a>),
}

impl Cpu<'_> {
    /// Writes the result of the last step to `output`, which has `shape`.
    ///
    /// # Panics
    /// If there is no step, a step uses a later value, or the shapes do not agree.
    pub fn elementwise(
        &mut self,
        steps: &[Step],
        operands: &[Operand],
        shape: &[usize],
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        assert!(!steps.is_empty(), "a chain has a step");
        let len = output.len();
        if len == 0 {
            return Ok(());
        }
        assert_eq!(
            len,
            shape.iter().copied().fold(1, usize::saturating_mul),
            "the output has its shape"
        );
        let output = Shared::new(output);
        let mut inputs = SmallVec::<[Input; 6]>::new();
        let mut unit = LINE_FLOATS;
        for operand in operands {
            inputs.push(match *operand {
                Operand::Output => Input::Whole(output),
                Operand::Values(values, _) if values.len() == len => {
                    Input::Whole(Shared::read_only(values))
                }
                Operand::Values(values, own_shape) => {
                    let broadcast = Broadcast::new(values, own_shape, shape);
                    // In blocks of whole periods, an operand is expanded only once.
                    let period = broadcast.period;
                    let both =
                        period << LINE_FLOATS.ilog2().saturating_sub(period.trailing_zeros());
                    unit = if both <= 2 * BLOCK { unit.max(both) } else { unit };
                    Input::Broadcast(broadcast)
                }
            });
        }
        let block = if len <= BLOCK { len } else { (BLOCK / unit).max(1) * unit };
        let slot_len = block.next_multiple_of(LINE_FLOATS);
        let (team, shares) =
            self.with_shares(checked_product([operands.len() + steps.len(), slot_len])?)?;
        let chain = Chain { isa: team.isa, steps, inputs: &inputs, output, block, slot_len };
        let step_cycles = |step: &Step| if let Step::Unary(op, _) = step { op.cycles() } else { 2 };
        let cycles =
            len.saturating_mul(4 + steps.iter().map(step_cycles).sum::<usize>()) / LINE_FLOATS;
        team.split(len.div_ceil(block), cycles, &|blocks, worker| {
            // SAFETY: each task has blocks of its own, and each worker a slot for every value.
            unsafe {
                chain.run(blocks.start * block..len.min(blocks.end * block), shares.of(worker))
            };
        });
        Ok(())
    }
}

struct Chain<'a> {
    isa: Isa,
    steps: &'a [Step],
    inputs: &'a [Input<'a>],
    output: Shared,
    block: usize,
    slot_len: usize,
}

impl Chain<'_> {
    unsafe fn run(&self, elements: Range<usize>, slots: Shared) {
        let mut values = SmallVec::<[*const f32; 24]>::new();
        // For each input, the place in its period from which its slot was last filled.
        let mut phases = SmallVec::<[usize; 8]>::from_elem(usize::MAX, self.inputs.len());
        let mut start = elements.start;
        while start < elements.end {
            let len = self.block.min(elements.end - start);
            values.clear();
            for (input, filled_from) in self.inputs.iter().zip(&mut phases) {
                let slot = slots.offset(values.len() * self.slot_len);
                values.push(match input {
                    Input::Whole(data) => data.at(start),
                    Input::Broadcast(broadcast) => {
                        let phase = start % broadcast.period;
                        if phase == *filled_from {
                            slot.at(0)
                        } else if let Some(run) = broadcast.contiguous(start, len) {
                            run.as_ptr()
                        } else {
                            // SAFETY: the slot holds a block. Only the last block is short.
                            broadcast.expand(start, unsafe { slot.slice(0, len) });
                            *filled_from = phase;
                            slot.at(0)
                        }
                    }
                });
            }
            for (index, step) in self.steps.iter().enumerate() {
                let last = index + 1 == self.steps.len();
                let to = if last {
                    self.output.at(start)
                } else {
                    slots.at(values.len() * self.slot_len)
                };
                // SAFETY: each value is a block of `len` floats, and so is `to`.
                unsafe { step.apply(self.isa, |value| values[value], to, len) };
                values.push(to);
            }
            start += len;
        }
    }
}
