//! Regular selections of a tensor's elements.

use smallvec::SmallVec;
use tenon_abi::{Result, Shape, ensure};

use crate::{SliceMasks, Subscript, slice_position, slice_range};

/// One axis of a [`View`].
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The number of positions.
    pub len: usize,
    /// The distance between neighbours, in elements. Zero repeats one; less than zero goes back.
    pub stride: isize,
}

/// Where the elements of an array lie among a tensor's: a slice, a transpose, a repetition.
#[derive(Clone, Debug)]
pub struct View {
    /// The position of the first element. It means nothing if the view is empty.
    pub offset: usize,
    /// The axes, outermost first.
    pub axes: SmallVec<[Axis; 8]>,
}

impl View {
    /// All of a tensor, whose shape must have passed [`Shape::count`].
    pub fn of(shape: &[usize]) -> Self {
        let mut axes: SmallVec<[Axis; 8]> =
            shape.iter().map(|&len| Axis { len, stride: 0 }).collect();
        let mut stride = 1;
        for axis in axes.iter_mut().rev() {
            axis.stride = stride;
            stride *= axis.len as isize;
        }
        Self { offset: 0, axes }
    }

    /// A tensor of the shape `from`, broadcast to `shape`.
    pub fn broadcast(from: &[usize], shape: &[usize]) -> Result<Self> {
        let mut pairs = from.iter().rev().zip(shape.iter().rev());
        let fits = from.len() <= shape.len() && pairs.all(|(&from, &to)| from == 1 || from == to);
        ensure!(fits, "cannot broadcast {from:?} to {shape:?}");
        let added = shape.len() - from.len();
        let view = (0..added).fold(Self::of(from), |view, axis| view.repeat(axis, shape[axis]));
        let stretched = (added..shape.len()).filter(|&axis| from[axis - added] == 1);
        Ok(stretched.fold(view, |view, axis| view.step(axis, 0, shape[axis], 0)))
    }

    /// What `Slice` picks from a tensor of this shape. A size of -1 reaches to the end.
    pub fn slice(shape: &[usize], begin: &[i64], size: &[i64]) -> Result<Self> {
        let rank = shape.len();
        let even = begin.len() == rank && size.len() == rank;
        ensure!(even, "begin and size must have {rank} entries");
        let mut view = Self::of(shape);
        for (axis, &dim) in shape.iter().enumerate() {
            let room = (dim as i64).saturating_sub(begin[axis]);
            let len = if size[axis] == -1 { room } else { size[axis] };
            let fits = begin[axis] >= 0 && (0..=room).contains(&len);
            ensure!(fits, "the slice of size {size:?} from {begin:?} lies outside {shape:?}");
            view = view.narrow(axis, begin[axis] as usize, len as usize);
        }
        Ok(view)
    }

    /// What `StridedSlice` picks from a tensor of this shape.
    pub fn strided_slice(
        shape: &[usize],
        masks: SliceMasks,
        [begin, end, strides]: [&[i64]; 3],
    ) -> Result<Self> {
        let even = begin.len() == end.len() && end.len() == strides.len();
        ensure!(even, "begin {begin:?}, end {end:?} and strides {strides:?} differ in length");
        let mut view = Self::of(shape);
        let mut axis = 0;
        for subscript in masks.subscripts(begin.len(), shape.len())? {
            view = match subscript {
                Subscript::Whole => view,
                Subscript::NewAxis => view.repeat(axis, 1),
                Subscript::Position(entry) => {
                    let len = view.axes[axis].len;
                    view.pick(axis, slice_position(begin[entry], strides[entry], len)?)
                }
                Subscript::Range(entry) => {
                    let bounds = masks.bounds(entry, begin[entry], end[entry]);
                    let (start, len) = slice_range(bounds, strides[entry], view.axes[axis].len)?;
                    view.step(axis, start, len, strides[entry] as isize)
                }
            };
            axis += usize::from(!matches!(subscript, Subscript::Position(_)));
        }
        Ok(view)
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// Keeps `len` positions along an axis, from `start`.
    pub fn narrow(self, axis: usize, start: usize, len: usize) -> Self {
        self.step(axis, start, len, 1)
    }

    /// Keeps `len` positions along an axis, `step` apart.
    pub fn step(mut self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let stride = self.axes[axis].stride;
        self.offset = self.offset.wrapping_add_signed(stride.wrapping_mul(start as isize));
        // The product can only overflow where there is no second element to reach.
        self.axes[axis] = Axis { len, stride: stride.wrapping_mul(step) };
        self
    }

    /// Keeps one position along an axis, and drops the axis.
    pub fn pick(self, axis: usize, position: usize) -> Self {
        let mut view = self.narrow(axis, position, 1);
        view.axes.remove(axis);
        view
    }

    /// Walks an axis from its end.
    pub fn reverse(self, axis: usize) -> Self {
        let len = self.axes[axis].len;
        self.step(axis, len.saturating_sub(1), len, -1)
    }

    /// Inserts an axis along which everything repeats.
    pub fn repeat(mut self, axis: usize, times: usize) -> Self {
        self.axes.insert(axis, Axis { len: times, stride: 0 });
        self
    }

    /// Puts the axes in another order.
    pub fn permute(&self, order: &[usize]) -> Self {
        Self { offset: self.offset, axes: order.iter().map(|&axis| self.axes[axis]).collect() }
    }

    /// Whether the elements follow one another in memory.
    pub fn is_contiguous(&self) -> bool {
        let next = |run: isize, axis: &Axis| (axis.stride == run).then(|| run * axis.len as isize);
        self.axes.iter().rev().filter(|axis| axis.len != 1).try_fold(1, next).is_some()
    }
}
