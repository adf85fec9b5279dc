//! Reading an operand as if it had the output's shape.

use smallvec::SmallVec;

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// Zero where the operand is repeated.
    stride: usize,
}

/// An operand with fewer elements than the output.
pub(super) struct Broadcast<'a> {
    values: &'a [f32],
    /// The output's axes, innermost first, with neighbours of one kind merged. There is at least one.
    axes: SmallVec<[Axis; 4]>,
    /// After how many elements of the output the operand's values come round again.
    pub(super) period: usize,
}

impl<'a> Broadcast<'a> {
    /// # Panics
    /// If `shape` does not fit the values, or does not broadcast to `target`.
    pub(super) fn new(values: &'a [f32], shape: &[usize], target: &[usize]) -> Self {
        let mut axes = SmallVec::<[Axis; 4]>::new();
        let (mut own_lens, mut stride, mut covered, mut period) = (shape.iter().rev(), 1, 1, 1);
        for &len in target.iter().rev() {
            let own = own_lens.next().copied().unwrap_or(1);
            assert!(own == len || own == 1, "the operand broadcasts to the output");
            match axes.last_mut() {
                _ if len == 1 => continue,
                Some(inner) if (inner.stride == 0) == (own == 1) => inner.len *= len,
                _ => axes.push(Axis { len, stride: if own == 1 { 0 } else { stride } }),
            }
            (stride, covered) = (stride * own, covered * len);
            period = if own == 1 { period } else { covered };
        }
        assert!(stride == values.len() && !axes.is_empty(), "the shape fits the values");
        Broadcast { values, axes, period }
    }

    /// The values from element `start` of the output on, if `len` of them are contiguous.
    pub(super) fn contiguous(&self, start: usize, len: usize) -> Option<&'a [f32]> {
        let inner = self.axes[0];
        let fits = inner.stride == 1 && len <= inner.len && start % inner.len + len <= inner.len;
        fits.then(|| &self.values[self.offset(start, &mut SmallVec::new())..][..len])
    }

    /// Writes the values from element `start` of the output on.
    pub(super) fn expand(&self, start: usize, mut to: &mut [f32]) {
        if let [value] = self.values {
            return to.fill(*value);
        }
        let mut index = SmallVec::new();
        let (mut offset, inner) = (self.offset(start, &mut index), self.axes[0]);
        while !to.is_empty() {
            let (run, rest) = to.split_at_mut(to.len().min(inner.len - index[0]));
            match inner.stride {
                0 => run.fill(self.values[offset]),
                _ => run.copy_from_slice(&self.values[offset..][..run.len()]),
            }
            offset -= std::mem::take(&mut index[0]) * inner.stride;
            for (axis, index) in self.axes.iter().zip(&mut index).skip(1) {
                (*index, offset) = (*index + 1, offset + axis.stride);
                if *index < axis.len {
                    break;
                }
                (*index, offset) = (0, offset - axis.len * axis.stride);
            }
            to = rest;
        }
    }

    /// Where the value for an element of the output is. Its index on each axis is added to `index`.
    fn offset(&self, mut element: usize, index: &mut SmallVec<[usize; 4]>) -> usize {
        let mut offset = 0;
        for axis in &self.axes {
            index.push(element % axis.len);
            offset += element % axis.len * axis.stride;
            element /= axis.len;
        }
        offset
    }
}
