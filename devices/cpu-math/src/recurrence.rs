//! Recurrent layers, such as an LSTM, with all their steps inside one parallel loop.
//!
//! A step takes only microseconds, so the threads do not return to the pool between steps. Each
//! keeps a share of the hidden units, and their weights in its cache, and waits only for the other
//! shares of the last step's output.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;

use crate::buffer::checked_product;
use crate::cpu::{LINE_FLOATS, Shared, aligned_part};
use crate::gemm::layout::{Left, Target};
use crate::gemm::product::Product;
use crate::simd::prefetch;
use crate::{Cpu, OutOfMemory, PackedMatrix, Step};

/// Spins between offers of the core to another thread.
const SPINS: usize = 1000;

/// The cell of a recurrent layer.
///
/// A step adds the product of the first state and the weights to its input, and splits the sum's
/// columns into gates, each as wide as a state. An elementwise chain then makes the new states.
#[derive(Clone, Copy)]
pub struct Recurrence<'a> {
    /// A row for each hidden unit, and a column for each unit of each gate.
    pub weights: &'a PackedMatrix,
    /// The chain. Its operands are the gates, and then the states.
    pub chain: &'a [Step],
    /// For each state, the number of the chain's value that replaces it.
    pub results: &'a [usize],
}

impl Cpu<'_> {
    /// Runs a step for each matrix of `inputs`, updating `states`, which have a row for each sequence
    /// of the batch. After each step, the first state is also written to `sequence`.
    ///
    /// # Panics
    /// If the sizes do not agree, or the cell uses a value that it does not have.
    pub fn recur(
        &mut self,
        cell: &Recurrence,
        inputs: &[f32],
        states: &mut [&mut [f32]],
        sequence: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let ([units, columns], size) = (cell.weights.shape(), states[0].len());
        if sequence.is_empty() {
            return Ok(());
        }
        let (gates, batch, steps) = (columns / units, size / units, sequence.len() / size);
        assert_eq!([gates * units, batch * units, steps * size], [columns, size, sequence.len()]);
        assert_eq!(Some(inputs.len()), sequence.len().checked_mul(gates));
        assert!(
            states.len() == cell.results.len() && states.iter().all(|state| state.len() == size)
        );
        // A panic inside a step would leave the other threads waiting.
        let operands = gates + states.len();
        assert!(cell.chain.iter().zip(operands..).all(|(step, known)| step.last_operand() < known));
        assert!(cell.results.iter().all(|&result| result < operands + cell.chain.len()));

        let (team, isa) = (self.team, cell.weights.isa());
        let step_cycles = (units * columns).saturating_mul(batch.max(4)) / isa.lanes();
        let shares = team.threads_for(step_cycles).min(units.div_ceil(2 * LINE_FLOATS));
        let widest = units.div_ceil(LINE_FLOATS).div_ceil(shares) * LINE_FLOATS;
        let slot_len = checked_product([batch, widest])?;
        let share_len = checked_product([operands + cell.chain.len() + states.len(), slot_len])?;
        let scratch = Shared::new(self.scratch(checked_product([shares, share_len])?)?);
        let share = |index| Share {
            progress: Progress::default(),
            units: aligned_part(units, LINE_FLOATS, shares, index),
            slots: scratch.offset(index * share_len),
            slot_len,
        };
        let shares: SmallVec<[Share; 4]> = (0..shares).map(share).collect();
        // SAFETY: no task runs yet, and each state has `batch` rows of `units`.
        for_states(&shares, states, gates, |share, state, slot| unsafe {
            copy_rows((state, units), [batch, share.units.len()], (slot, share.units.len()));
        });
        let (initial, inputs) = (Shared::read_only(states[0]), Shared::read_only(inputs));
        let run = Run { cell, batch, gates, inputs, initial, sequence: Shared::new(sequence) };
        team.run(shares.len(), &|own, _| {
            for step in 0..steps {
                for share in shares[own..].iter().chain(&shares[..own]) {
                    // SAFETY: this thread has seen every share finish the last step, and has claimed
                    // this one.
                    share.progress.complete(step, || unsafe { run.step(share, step) });
                }
            }
        });
        // SAFETY: every task has ended.
        for_states(&shares, states, gates, |share, state, slot| unsafe {
            copy_rows((slot, share.units.len()), [batch, share.units.len()], (state, units));
        });
        Ok(())
    }
}

/// Twice the steps that a share has finished, plus one while a thread is at work on it.
#[derive(Default)]
#[repr(align(128))]
struct Progress(AtomicUsize);

impl Progress {
    /// Returns when `step` is done, doing it if no other thread has begun it. The pool may run its
    /// tasks one after another, so no thread can count on another's arriving.
    fn complete(&self, step: usize, work: impl FnOnce()) {
        let (ready, done) = (2 * step, 2 * step + 2);
        if self.0.load(Relaxed) == ready
            && self.0.compare_exchange(ready, ready + 1, Acquire, Relaxed).is_ok()
        {
            work();
            self.0.store(done, Release);
        }
        let mut spins = 0usize;
        while self.0.load(Acquire) < done {
            spins += 1;
            if spins.is_multiple_of(SPINS) {
                std::thread::yield_now()
            } else {
                std::hint::spin_loop()
            }
        }
    }
}

/// Some of the hidden units. Each slot has a row of them for each sequence: first come the chain's
/// values, and then room to stage the new states.
struct Share {
    progress: Progress,
    units: Range<usize>,
    slots: Shared,
    slot_len: usize,
}

impl Share {
    fn slot(&self, index: usize) -> Shared {
        self.slots.offset(index * self.slot_len)
    }
}

/// Visits each share's columns of each state, with the slot that holds them.
fn for_states(
    shares: &[Share],
    states: &mut [&mut [f32]],
    gates: usize,
    visit: impl Fn(&Share, Shared, Shared),
) {
    for share in shares {
        for (index, state) in states.iter_mut().enumerate() {
            visit(share, Shared::new(state).offset(share.units.start), share.slot(gates + index));
        }
    }
}

/// Each side is a start and a row stride.
unsafe fn copy_rows(from: (Shared, usize), [rows, columns]: [usize; 2], to: (Shared, usize)) {
    for row in 0..rows {
        // SAFETY: the caller vouches that both matrices are valid, and apart.
        unsafe { from.0.at(row * from.1).copy_to_nonoverlapping(to.0.at(row * to.1), columns) };
    }
}

struct Run<'a> {
    cell: &'a Recurrence<'a>,
    batch: usize,
    gates: usize,
    inputs: Shared,
    initial: Shared,
    sequence: Shared,
}

impl Run<'_> {
    /// # Safety
    /// Every share must have finished the last step, and no other thread may be at this one.
    unsafe fn step(&self, share: &Share, step: usize) {
        let Recurrence { weights, chain, results } = *self.cell;
        let ([units, columns], batch, width) = (weights.shape(), self.batch, share.units.len());
        let output = |step| self.sequence.offset(step * batch * units);
        let left =
            Left::matrix(if step == 0 { self.initial } else { output(step - 1) }, units, units);
        let (operands, len) = (self.gates + results.len(), batch * width);
        // SAFETY: the slots and this share's columns of the output are this thread's for now.
        unsafe {
            for turn in 0..self.gates {
                // Going back and forth, a step starts on the weights that are surest to be in cache.
                let gate = if step.is_multiple_of(2) { turn } else { self.gates - 1 - turn };
                let first = gate * units + share.units.start;
                let input = self.inputs.offset(step * batch * columns + first);
                copy_rows((input, columns), [batch, width], (share.slot(gate), width));
                (0..width)
                    .step_by(LINE_FLOATS)
                    .for_each(|at| prefetch(input.at(batch * columns + at)));
                // The share's first column is the slot's.
                let sums = share.slot(gate).offset(first.wrapping_neg());
                let target = Target { residual: Some(sums), ..Target::plain(sums, width) };
                Product { rows: batch, left, right: weights.right(0), target }
                    .run_part(0..batch, first..first + width);
            }
            for (step, result) in chain.iter().zip(operands..) {
                step.apply(
                    weights.isa(),
                    |value| share.slot(value).at(0),
                    share.slot(result).at(0),
                    len,
                );
            }
            // One state may become another, so none is replaced until all have been read.
            let staged = share.slot(operands + chain.len());
            for (state, &result) in results.iter().enumerate() {
                staged
                    .at(state * share.slot_len)
                    .copy_from_nonoverlapping(share.slot(result).at(0), len);
            }
            copy_rows(
                (staged, share.slot_len),
                [results.len(), len],
                (share.slot(self.gates), share.slot_len),
            );
            copy_rows(
                (staged, width),
                [batch, width],
                (output(step).offset(share.units.start), units),
            );
        }
    }
}
