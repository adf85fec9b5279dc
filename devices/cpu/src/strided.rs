//! The loops that copy one [`View`] to another.

use smallvec::SmallVec;
use tenon_abi::{Context, Result, Tensor};
use tenon_geometry::View;

use crate::cell::{Cell, for_cells, task_len};

/// One of the nested loops of a copy, with its strides in the target and the source.
#[derive(Clone, Copy)]
struct Loop {
    len: usize,
    to: usize,
    from: isize,
}

const ONCE: Loop = Loop { len: 1, to: 0, from: 0 };

type Loops = SmallVec<[Loop; 8]>;

/// Copies between views of one shape, in tensors of one type. The target's must not overlap itself.
pub fn copy(
    context: &dyn Context,
    (target, to): (&mut Tensor, &View),
    (source, from): (&Tensor, &View),
) -> Result<()> {
    if to.axes.iter().any(|axis| axis.len == 0) {
        return Ok(());
    }
    let (loops, starts) = plan(to, from);
    for_cells!(source.dtype(), copy_cells)(context, target, source, &loops, starts)
}

/// The fewest loops that write the target from front to back, and where they start in each tensor.
fn plan(to: &View, from: &View) -> (Loops, (usize, usize)) {
    let mut starts = (to.offset, from.offset);
    let mut loops = Loops::new();
    for (to, from) in to.axes.iter().zip(&from.axes).filter(|(to, _)| to.len > 1) {
        if to.stride < 0 {
            starts = (at(starts.0, to.len - 1, to.stride), at(starts.1, to.len - 1, from.stride));
        }
        let from = from.stride * to.stride.signum();
        loops.push(Loop { len: to.len, to: to.stride.unsigned_abs(), from });
    }
    loops.sort_unstable_by_key(|each| std::cmp::Reverse(each.to));
    loops.dedup_by(|inner, outer| {
        let continues =
            outer.to == inner.to * inner.len && outer.from == inner.from * inner.len as isize;
        if continues {
            *outer = Loop { len: outer.len * inner.len, ..*inner };
        }
        continues
    });
    (loops, starts)
}

#[inline]
fn at(start: usize, index: usize, stride: isize) -> usize {
    start.wrapping_add_signed(index as isize * stride)
}

fn copy_cells<C: Cell>(
    context: &dyn Context,
    target: &mut Tensor,
    source: &Tensor,
    loops: &[Loop],
    starts: (usize, usize),
) -> Result<()> {
    share_out(context, &mut C::of_mut(target)?[starts.0..], C::of(source)?, starts.1, loops)
}

/// Splits the outermost loop that is long enough among the threads.
fn share_out<C: Cell>(
    context: &dyn Context,
    target: &mut [C],
    source: &[C],
    start: usize,
    loops: &[Loop],
) -> Result<()> {
    let count: usize = loops.iter().map(|each| each.len).product();
    if count < 2 * task_len::<C>() {
        nest(target, source, start, loops.into());
        return Ok(());
    }
    let (outer, inner) = (loops[0], &loops[1..]);
    let per_turn = count / outer.len;
    // A transpose needs whole tiles in each task.
    let least = if outer.from.abs() == 1 { TILE } else { 1 };
    if least == 1 && outer.len < context.threads() && per_turn >= 2 * task_len::<C>() {
        return (0..outer.len).try_for_each(|turn| {
            share_out(
                context,
                &mut target[turn * outer.to..],
                source,
                at(start, turn, outer.from),
                inner,
            )
        });
    }
    let turns = task_len::<C>().div_ceil(per_turn).next_multiple_of(least);
    let end = target.len().min(outer.len * outer.to);
    context.parallel_chunks(&mut target[..end], turns * outer.to, |position, target| {
        let first = position / outer.to;
        let mut loops = Loops::from(loops);
        loops[0].len = turns.min(outer.len - first);
        nest(target, source, at(start, first, outer.from), loops);
        Ok(())
    })
}

fn nest<C: Cell>(target: &mut [C], source: &[C], start: usize, mut loops: Loops) {
    let columns = loops.pop().unwrap_or(Loop { len: 1, to: 1, from: 1 });
    // Where the innermost loop jumps about the source, pair it with the one that does not.
    let steady = loops.iter().rposition(|each| each.from.abs() == 1);
    let rows = match steady.filter(|_| columns.from.abs() > 1) {
        Some(index) => loops.remove(index),
        None => loops.pop().unwrap_or(ONCE),
    };
    planes(target, source, start, &loops, [rows, columns]);
}

fn planes<C: Cell>(target: &mut [C], source: &[C], start: usize, loops: &[Loop], plane: [Loop; 2]) {
    let Some((outer, inner)) = loops.split_first() else {
        return copy_plane(target, source, start, plane);
    };
    for turn in 0..outer.len {
        planes(&mut target[turn * outer.to..], source, at(start, turn, outer.from), inner, plane);
    }
}

/// The side of the squares that a transpose moves at once.
const TILE: usize = 16;

/// Rows shorter than this cost more to start than to copy, and are crossed instead.
const SHORT_ROW: usize = 5;

fn copy_plane<C: Cell>(target: &mut [C], source: &[C], start: usize, [rows, columns]: [Loop; 2]) {
    if rows.from == 1 && columns.to == 1 && columns.from > 1 && rows.len.min(columns.len) >= TILE {
        return transpose_plane(target, source, start, [rows, columns]);
    }
    let crosses = columns.len < SHORT_ROW && rows.len > columns.len;
    let (across, along) = if crosses { (columns, rows) } else { (rows, columns) };
    // Lines that jump are cut into pieces, so that their neighbours find the memory still cached.
    let piece = if along.to == 1 && along.from.abs() <= 1 { along.len } else { 256 };
    for first in (0..along.len).step_by(piece) {
        let line = Loop { len: piece.min(along.len - first), ..along };
        let (target, start) = (&mut target[first * along.to..], at(start, first, along.from));
        for turn in 0..across.len {
            copy_line(&mut target[turn * across.to..], source, at(start, turn, across.from), line);
        }
    }
}

#[inline]
fn copy_line<C: Cell>(target: &mut [C], source: &[C], start: usize, Loop { len, to, from }: Loop) {
    match (to, from) {
        (1, 1) => target[..len].clone_from_slice(&source[start..][..len]),
        (1, 0) => target[..len].fill(source[start].clone()),
        (1, -1) => {
            let backwards = source[start + 1 - len..=start].iter().rev();
            target.iter_mut().zip(backwards).for_each(|(cell, value)| cell.clone_from(value));
        }
        (_, 1) => {
            let cells = target[..(len - 1) * to].chunks_exact_mut(to).zip(&source[start..]);
            cells.for_each(|(cells, value)| cells[0].clone_from(value));
            target[(len - 1) * to].clone_from(&source[start + len - 1]);
        }
        _ => (0..len).for_each(|turn| target[turn * to].clone_from(&source[at(start, turn, from)])),
    }
}

/// Goes by whole tiles; the last in each direction overlaps its neighbour.
fn transpose_plane<C: Cell>(
    target: &mut [C],
    source: &[C],
    start: usize,
    [rows, columns]: [Loop; 2],
) {
    let corners = |len: usize| (0..len).step_by(TILE).map(move |first| first.min(len - TILE));
    for row in corners(rows.len) {
        for column in corners(columns.len) {
            let lines: [&[C]; TILE] = std::array::from_fn(|line| {
                &source[at(start + row, column + line, columns.from)..][..TILE]
            });
            for within in 0..TILE {
                let cells = &mut target[(row + within) * rows.to + column..][..TILE];
                cells.iter_mut().zip(lines).for_each(|(cell, line)| cell.clone_from(&line[within]));
            }
        }
    }
}

/// Fills each of the target's rows with the same row of every part in turn.
pub fn join_rows(
    context: &dyn Context,
    target: &mut Tensor,
    parts: &[Tensor],
    rows: usize,
) -> Result<()> {
    for_cells!(target.dtype(), join_cells)(context, target, parts, rows)
}

/// Takes a part's first column in the target, its elements, and the length of its rows.
type Visit<'a, C> = dyn FnMut(usize, &[C], usize) -> Result<()> + 'a;

fn join_cells<C: Cell>(
    context: &dyn Context,
    target: &mut Tensor,
    parts: &[Tensor],
    rows: usize,
) -> Result<()> {
    let (target, width) = (C::of_mut(target)?, parts.iter().map(Tensor::len).sum::<usize>() / rows);
    let each_part = |visit: &mut Visit<C>| {
        parts.iter().filter(|part| !part.is_empty()).try_fold(0, |column, part| {
            let len = part.len() / rows;
            visit(column, C::of(part)?, len).map(|()| column + len)
        })
    };
    let plane = |rows, len| {
        [Loop { len: rows, to: width, from: len as isize }, Loop { len, to: 1, from: 1 }]
    };
    if width > task_len::<C>() {
        let mut whole = |column, source: &[C], len| {
            let loops = plane(rows, len);
            share_out(context, &mut target[column..], source, 0, &loops[usize::from(rows == 1)..])
        };
        return each_part(&mut whole).map(drop);
    }
    // Every part visits a few rows while they are in the nearest cache.
    let block = (task_len::<C>() / 8).next_multiple_of(width);
    context.parallel_chunks(target, 8 * block, |start, chunk| {
        for (cells, start) in chunk.chunks_mut(block).zip((start..).step_by(block)) {
            let count = cells.len() / width;
            each_part(&mut |column, source, len| {
                copy_plane(&mut cells[column..], source, start / width * len, plane(count, len));
                Ok(())
            })?;
        }
        Ok(())
    })
}
