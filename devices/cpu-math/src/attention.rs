//! Scaled dot-product attention, whose scores never leave the cache.

use std::ops::Range;

use crate::activation::Runs;
use crate::buffer::checked_product;
use crate::cpu::{LINE_FLOATS, Shared, Team, part};
use crate::gemm::layout::{Left, Target};
use crate::gemm::pack::{Packing, Right};
use crate::gemm::product::Product;
use crate::softmax::{BLOCK_ROWS, Logits, exponentiate, normalize};
use crate::{Cpu, Isa, Matrix, OutOfMemory};

/// The sizes of an attention layer. Its tensors are laid out as batch, position, head and depth.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// How many sequences there are.
    pub batch: usize,
    /// How many heads there are.
    pub heads: usize,
    /// The positions of the query and of the output.
    pub queries: usize,
    /// The positions of the key and of the value.
    pub keys: usize,
    /// The depth of the query and of the key.
    pub depth: usize,
    /// The depth of the value and of the output.
    pub value_depth: usize,
    /// What the products of queries and keys are multiplied by.
    pub scale: f32,
}

/// Values that the scaled scores are multiplied by or added to: a contiguous row with one for each key.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    /// The rows.
    pub values: &'a [f32],
    /// The steps to the row of the next sequence, head and query; zero repeats a row.
    pub strides: [usize; 3],
}

impl Cpu<'_> {
    /// Writes `softmax(query * key' * scale * gate + mask) * value` for each head.
    ///
    /// # Panics
    /// If a slice does not fit the sizes.
    pub fn attention(
        &mut self,
        sizes: &Attention,
        [query, key, value]: [&[f32]; 3],
        [gate, mask]: [Option<Mask>; 2],
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let Attention { batch, heads, queries, keys, depth, value_depth, .. } = *sizes;
        let len = |positions, depth| {
            [batch, positions, heads, depth].into_iter().fold(1, usize::saturating_mul)
        };
        assert_eq!(
            [query.len(), key.len(), value.len(), output.len()],
            [
                len(queries, depth),
                len(keys, depth),
                len(keys, value_depth),
                len(queries, value_depth)
            ]
        );
        if output.is_empty() || keys == 0 {
            output.fill(0.0);
            return Ok(());
        }
        let isa = self.team.isa;
        let packings = [Packing::panels(isa, depth, keys), Packing::panels(isa, keys, value_depth)];
        let score_stride = keys.next_multiple_of(2 * LINE_FLOATS) + LINE_FLOATS;
        let (values_at, scores_at) = (packings[0].len()?, packings[0].len()? + packings[1].len()?);
        let (team, shares) =
            self.with_shares(scores_at + checked_product([BLOCK_ROWS, score_stride])?)?;
        let cycles = output.len().saturating_mul(keys) / isa.lanes();
        let slices = team.threads().div_ceil(batch * heads).min(queries);
        let output = Shared::new(output);
        team.split(batch * heads * slices, cycles, &|items, worker| {
            let scratch = shares.of(worker);
            for item in items {
                let (sequence, head) = (item / slices / heads, item / slices % heads);
                let start = |positions, depth| (sequence * positions * heads + head) * depth;
                let of_head = |data, depth| {
                    Matrix::strided(
                        <[f32]>::split_at(data, start(keys, depth)).1,
                        keys,
                        depth,
                        heads * depth,
                    )
                };
                let rows_of_head = |Mask { values, strides }| {
                    (values.split_at(sequence * strides[0] + head * strides[1]).1, strides[2])
                };
                let head = Head {
                    sizes,
                    query: Shared::read_only(&query[start(queries, depth)..]),
                    key: Right { data: scratch, packing: packings[0] },
                    value: Right { data: scratch.offset(values_at), packing: packings[1] },
                    gate_and_mask: [gate, mask].map(|mask| mask.map(rows_of_head)),
                    scores: (scratch.offset(scores_at), score_stride),
                    output: output.offset(start(queries, value_depth)),
                };
                let slice = part(queries, slices, item % slices);
                // SAFETY: the scratch is this worker's, and each item has outputs of its own.
                unsafe {
                    packings[0].pack(Team::alone(isa), &of_head(key, depth).t(), head.key.data);
                    packings[1].pack(
                        Team::alone(isa),
                        &of_head(value, value_depth),
                        head.value.data,
                    );
                    for first in slice.clone().step_by(BLOCK_ROWS) {
                        head.attend(isa, first..slice.end.min(first + BLOCK_ROWS));
                    }
                }
            }
        });
        Ok(())
    }
}

/// One head of one sequence. Pairs hold a start and the step to the next query's row.
struct Head<'a> {
    sizes: &'a Attention,
    query: Shared,
    key: Right,
    value: Right,
    gate_and_mask: [Option<(&'a [f32], usize)>; 2],
    scores: (Shared, usize),
    output: Shared,
}

impl Head<'_> {
    unsafe fn attend(&self, isa: Isa, queries: Range<usize>) {
        let Attention { heads, keys, depth, value_depth, scale, .. } = *self.sizes;
        let ((scores, stride), rows) = (self.scores, queries.len());
        let query =
            Left::matrix(self.query.offset(queries.start * heads * depth), depth, heads * depth);
        let output = Target::plain(
            self.output.offset(queries.start * heads * value_depth),
            heads * value_depth,
        );
        let terms = self.gate_and_mask.map(|term| {
            term.map(|(values, stride)| {
                (values[queries.start * stride..][..(rows - 1) * stride + keys].as_ptr(), stride)
            })
        });
        let logits = Logits { values: scores.at(0), scale, gate: terms[0], mask: terms[1] };
        // SAFETY: the scores have a row for each of these queries, whose outputs are this task's.
        unsafe {
            Product { rows, left: query, right: self.key, target: Target::plain(scores, stride) }
                .run_part(0..rows, 0..keys);
            let sums =
                exponentiate(isa, &logits, scores.at(0), Runs { count: rows, len: keys, stride });
            let left = Left::matrix(scores, keys, stride);
            Product { rows, left, right: self.value, target: output }
                .run_part(0..rows, 0..value_depth);
            // The output usually has fewer values to divide than the scores.
            normalize(
                isa,
                output.data.at(0),
                Runs { count: rows, len: value_depth, stride: output.rows.step },
                &sums,
            );
        }
    }
}
