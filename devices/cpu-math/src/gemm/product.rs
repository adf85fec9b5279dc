//! Cutting a product into tasks for threads, and tasks into blocks for the caches.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::layout::{Left, Target};
use super::pack::{Order, Right};
use super::tile::{Block, TILE_ROWS};
use crate::Activation;
use crate::activation::Runs;
use crate::cpu::{Team, aligned_part, part};

/// The most rows and segments in a block.
pub(super) const BLOCK_ROWS: usize = 40 * TILE_ROWS;
const BLOCK_SEGMENTS: usize = 32;

/// A task is cut finer only while each piece takes at least this many cycles.
const FINE_TASK_CYCLES: usize = 60_000;
const TASKS_PER_THREAD: usize = 8;
/// The floats of a left operand that stay in the L2 cache beside the weights.
const CACHED_LEFT: usize = 160_000;

/// `target = epilogue(left * right)`, for `rows` rows.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub(crate) rows: usize,
    pub(crate) left: Left,
    pub(crate) right: Right,
    pub(crate) target: Target,
}

/// A stretch of a product's depth: the same range of each of some segments.
pub(super) struct Slab<'a> {
    pub(super) segments: &'a [usize],
    pub(super) within: Range<usize>,
    /// The rows of the right operand that it meets.
    pub(super) depth: Range<usize>,
}

impl Product {
    /// About how many cycles it takes on one core.
    pub(crate) fn cycles(&self) -> usize {
        let packing = self.right.packing;
        let weights = (packing.depth + 4).saturating_mul(packing.columns.max(packing.isa.lanes()));
        // A few rows take as long as reading the weights from the L2 cache.
        weights.saturating_mul(self.rows.max(4)) / (2 * packing.isa.lanes())
    }

    /// # Safety
    /// The operands and the target must be valid for the product's shape, and the target apart
    /// from the operands and used by nothing else.
    pub(crate) unsafe fn run(&self, team: Team) {
        let (rows, columns) = (self.rows, self.right.packing.columns);
        if rows == 0 || columns == 0 {
            return;
        }
        let (row_parts, column_parts, unit) = self.partition(team);
        team.run(row_parts * column_parts, &|task, _| {
            let rows = aligned_part(rows, TILE_ROWS, row_parts, task / column_parts);
            let columns = aligned_part(columns, unit, column_parts, task % column_parts);
            // SAFETY: as the caller promises; each task has a rectangle of its own.
            unsafe { self.run_part(rows, columns) };
        });
    }

    /// Computes some rows on this thread, where each of `groups` equal ranges of the columns has a
    /// left operand of its own, one segment further on than the last.
    ///
    /// # Safety
    /// As for [`Product::run`].
    pub(crate) unsafe fn run_groups(&self, rows: Range<usize>, groups: usize) {
        let columns = self.right.packing.columns / groups;
        for group in 0..groups {
            let left =
                Left { data: self.left.data.offset(group * self.left.segment_len), ..self.left };
            // SAFETY: as the caller promises.
            unsafe {
                Product { left, ..*self }
                    .run_part(rows.clone(), group * columns..(group + 1) * columns)
            };
        }
    }

    /// How many parts to cut the rows and the columns into, and the columns' unit.
    fn partition(&self, team: Team) -> (usize, usize, usize) {
        let (cycles, packing) = (self.cycles(), self.right.packing);
        let threads = team.threads_for(cycles);
        if threads == 1 {
            return (1, 1, 1);
        }
        let (unit, panel) = (2 * packing.isa.lanes(), packing.panel);
        let (tiles, units) = (self.rows.div_ceil(TILE_ROWS), packing.columns.div_ceil(unit));
        // The slowest thread's time: its arithmetic, and the operands that it must pull in.
        let time = |&column_parts: &usize| {
            let rows = self.rows.min(tiles.div_ceil(threads / column_parts) * TILE_ROWS);
            let columns = packing.columns.min(units.div_ceil(column_parts) * unit);
            let fresh_rows = rows / self.left.segment_count.max(1);
            rows * columns / unit + (fresh_rows + columns) / 2
        };
        let column_parts = (1..=threads.min(units)).min_by_key(time).unwrap_or(1);
        let row_parts = (threads / column_parts).min(tiles);
        // Finer tasks let a thread that is ahead help one that is behind.
        let finer = (cycles / threads / FINE_TASK_CYCLES).clamp(1, TASKS_PER_THREAD);
        if column_parts == 1 {
            let finer = finer.min(self.rows / row_parts / (BLOCK_ROWS / 3)).max(1);
            return (row_parts * finer, 1, unit);
        }
        let panels = packing.columns / panel / column_parts;
        // A left operand that overflows the cache is fetched again by every task.
        let large = self.rows.min(BLOCK_ROWS) * self.left.segment_len > CACHED_LEFT;
        let finer = finer.min(panels / if large { 3 } else { 64 / panel });
        match finer {
            0 | 1 => (row_parts, column_parts, unit),
            _ => (row_parts, column_parts * finer, panel),
        }
    }

    /// Computes a rectangle of the result on this thread.
    ///
    /// # Safety
    /// As for [`Product::run`].
    pub(crate) unsafe fn run_part(&self, rows: Range<usize>, columns: Range<usize>) {
        let mut left_rows = [MaybeUninit::uninit(); BLOCK_ROWS];
        let mut out_rows = [MaybeUninit::uninit(); BLOCK_ROWS];
        let blocks = rows.len().div_ceil(BLOCK_ROWS);
        for block in 0..blocks {
            let block = aligned_part(rows.len(), TILE_ROWS, blocks, block);
            let first = rows.start + block.start;
            let left_rows = self.left.rows.offsets(first, &mut left_rows[..block.len()]);
            let out_rows = self.target.rows.offsets(first, &mut out_rows[..block.len()]);
            // SAFETY: as the caller promises.
            self.for_slabs(block.len(), &mut |slab| unsafe {
                match self.right.packing.order {
                    Order::Columns => self.dot_products(slab, left_rows, out_rows, columns.clone()),
                    _ => self.panel_products(slab, left_rows, out_rows, columns.clone()),
                }
            });
        }
    }

    /// Cuts the depth so that a slab of a panel stays in cache while `rows` rows pass over it.
    fn for_slabs(&self, rows: usize, visit: &mut dyn FnMut(&Slab)) {
        let (count, len) = (self.left.segment_count, self.left.segment_len);
        // A slab of a narrow panel fits the L1 cache; a wide one streams from L2 fast enough.
        let cached_depth = if self.right.packing.panel > 16 { 768 } else { 384 };
        let reused = rows > TILE_ROWS && self.right.packing.order != Order::Columns;
        let limit = if reused { cached_depth } else { 4096 };
        if count == 1 && len <= limit {
            return visit(&Slab { segments: &[0], within: 0..len, depth: 0..len });
        }
        let groups = count.div_ceil((limit / len).clamp(1, BLOCK_SEGMENTS));
        let pieces = len.div_ceil(limit);
        let mut table = [MaybeUninit::uninit(); BLOCK_SEGMENTS];
        for group in (0..groups).map(|group| part(count, groups, group)) {
            let segments = self.left.segments.offsets(group.start, &mut table[..group.len()]);
            for within in (0..pieces).map(|piece| aligned_part(len, 16, pieces, piece)) {
                let depth = group.start * len + within.start..(group.end - 1) * len + within.end;
                visit(&Slab { segments, within, depth });
            }
        }
    }

    unsafe fn panel_products(
        &self,
        slab: &Slab,
        left_rows: &[usize],
        out_rows: &[usize],
        columns: Range<usize>,
    ) {
        let Right { data, packing } = self.right;
        let (first, last) = (slab.depth.start == 0, slab.depth.end == packing.depth);
        let (in_registers, activation) =
            if last { self.target.activation } else { Activation::Identity }.split();
        let weights = |column, row| {
            let (offset, stride) = packing.locate(column);
            (data.at(offset + row * stride).cast_const(), stride)
        };
        let mut column = columns.start;
        while column < columns.end {
            let end = columns.end.min((column | (packing.panel - 1)) + 1);
            let (right, right_stride) = weights(column, slab.depth.start);
            let (upcoming, upcoming_stride) = match () {
                _ if end < columns.end => weights(end, slab.depth.start),
                _ if !last => weights(columns.start, slab.depth.end),
                // The next task or matrix most likely starts where this panel ends.
                _ => (weights(column, packing.depth).0, right_stride),
            };
            let worth_fetching = packing.order == Order::Panels && left_rows.len() > TILE_ROWS;
            let target = self.target.skip_columns(column);
            let addend = if first { target.residual } else { Some(target.data) };
            let block = Block {
                left: self.left.data.at(slab.within.start),
                left_rows,
                segments: slab.segments,
                segment_len: slab.within.len(),
                right,
                right_stride,
                columns: end - column,
                out: target.data.at(0),
                out_rows,
                bias: target.bias.filter(|_| first).map(|bias| bias.at(0).cast_const()),
                addend: addend.map(|addend| addend.at(0).cast_const()),
                in_registers,
                upcoming: if worth_fetching {
                    (upcoming, slab.depth.len() * upcoming_stride)
                } else {
                    (right, 0)
                },
            };
            // SAFETY: as for `run_part`; the block is a part of that rectangle.
            unsafe {
                block.multiply(packing.isa);
                self.activate(activation, out_rows, column..end);
            }
            column = end;
        }
    }

    pub(super) unsafe fn activate(
        &self,
        activation: Activation,
        rows: &[usize],
        columns: Range<usize>,
    ) {
        if activation == Activation::Identity {
            return;
        }
        let stride = self.target.rows.step;
        let mut rest = rows;
        while let [first, ..] = *rest {
            let even = rest[rest.len() - 1].wrapping_sub(first) == (rest.len() - 1) * stride;
            let count = if even {
                rest.len()
            } else {
                1 + rest.windows(2).take_while(|pair| pair[1] == pair[0] + stride).count()
            };
            let len = columns.len();
            let runs =
                if len == stride { Runs::one(count * len) } else { Runs { count, len, stride } };
            let start = self.target.data.at(first + columns.start);
            // SAFETY: as for `run_part`; these are rows of that rectangle.
            unsafe { activation.apply_in_place(self.right.packing.isa, start, runs) };
            rest = &rest[count..];
        }
    }
}
