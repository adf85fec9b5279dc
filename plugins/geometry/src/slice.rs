//! The masks of a strided slice, which spell Python's `x[1:, ..., None, 0]`.

use std::iter::repeat_n;

use tenon_abi::{Node, Result, ensure};

/// What a strided slice does at one place. The numbers index its `begin`, `end` and `strides`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscript {
    /// Adds an axis of size one, and uses none of the input's.
    NewAxis,
    /// Keeps an axis as it is.
    Whole,
    /// Picks one position, and drops the axis.
    Position(usize),
    /// Keeps a range of an axis.
    Range(usize),
}

/// The five mask attributes of `StridedSlice` and its kin.
#[derive(Clone, Copy, Debug)]
pub struct SliceMasks {
    begin: u32,
    end: u32,
    ellipsis: u32,
    new_axis: u32,
    shrink: u32,
}

impl SliceMasks {
    /// Reads a node's masks.
    pub fn of(node: &Node) -> Result<Self> {
        let mask = |name| node.attr::<i64>(name).map(|mask| mask as u32);
        Ok(Self {
            begin: mask("begin_mask")?,
            end: mask("end_mask")?,
            ellipsis: mask("ellipsis_mask")?,
            new_axis: mask("new_axis_mask")?,
            shrink: mask("shrink_axis_mask")?,
        })
    }

    /// The subscripts that `count` entries stand for. All but new axes take the input's next axis.
    pub fn subscripts(self, count: usize, rank: usize) -> Result<impl Iterator<Item = Subscript>> {
        ensure!(count < 32, "a slice can have at most 31 entries, not {count}");
        ensure!(self.ellipsis.count_ones() <= 1, "a slice can have only one ellipsis");
        let ellipsis = (self.ellipsis.trailing_zeros() as usize).min(count);
        let (before, after) = (0..ellipsis, ellipsis + 1..count);
        let subscript = move |entry| match (has(self.new_axis, entry), has(self.shrink, entry)) {
            (true, _) => Subscript::NewAxis,
            (_, true) => Subscript::Position(entry),
            _ => Subscript::Range(entry),
        };
        let entries = before.clone().chain(after.clone());
        let used = entries.filter(|&entry| !has(self.new_axis, entry)).count();
        ensure!(used <= rank, "the slice indexes {used} axes of a tensor of rank {rank}");
        let skipped = repeat_n(Subscript::Whole, rank - used);
        Ok(before.map(subscript).chain(skipped).chain(after.map(subscript)))
    }

    /// An entry's `begin` and `end`, but for those that it leaves open.
    pub fn bounds<T>(self, entry: usize, begin: T, end: T) -> (Option<T>, Option<T>) {
        ((!has(self.begin, entry)).then_some(begin), (!has(self.end, entry)).then_some(end))
    }
}

fn has(mask: u32, entry: usize) -> bool {
    mask >> entry & 1 == 1
}

/// The first position and the number of positions in `begin:end:stride` of an axis.
pub fn slice_range(
    (begin, end): (Option<i64>, Option<i64>),
    stride: i64,
    size: usize,
) -> Result<(usize, usize)> {
    ensure!(stride != 0, "a slice's stride cannot be 0");
    let size = size as i64;
    let (low, high) = if stride > 0 { (0, size) } else { (-1, size - 1) };
    let (first, last) = if stride > 0 { (low, high) } else { (high, low) };
    let clamp = |bound: i64| (if bound < 0 { bound + size } else { bound }).clamp(low, high);
    let (begin, end) = (begin.map_or(first, clamp), end.map_or(last, clamp));
    let distance = ((end - begin) * stride.signum()).max(0) as u64;
    Ok((begin.max(0) as usize, distance.div_ceil(stride.unsigned_abs()) as usize))
}

/// The position that an index picks along an axis, where a negative one counts from the end.
pub fn slice_position(index: i64, stride: i64, size: usize) -> Result<usize> {
    ensure!(stride > 0, "a slice's single index cannot have the stride {stride}");
    let size = size as i64;
    ensure!((-size..size).contains(&index), "index {index} is out of range for size {size}");
    Ok((if index < 0 { index + size } else { index }) as usize)
}
