//! Regular selections of a tensor's elements.

use smallvec::SmallVec;
use tenon_abi::Shape;

/// One axis of a [`View`].
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    /// The distance between neighbours, in elements. Zero repeats one; less than zero goes back.
    pub stride: isize,
}

/// Where the elements of an array lie among a tensor's: a slice, a transpose, a repetition.
#[derive(Clone, Debug)]
pub struct View {
    /// The position of the first element. It means nothing if the view is empty.
    pub offset: usize,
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
