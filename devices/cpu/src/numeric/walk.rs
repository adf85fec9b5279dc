//! Reading an operand as if it had been broadcast.

use tenon_abi::Shape;

/// Where each element of a result lies in an operand that broadcasts to it.
pub struct Walk {
    /// The result's dimensions from the last, with neighbours that act alike merged.
    sizes: Shape,
    /// The operand's stride along each, which is 0 where it is repeated.
    strides: Shape,
}

impl Walk {
    /// `operand` must broadcast to `result`, which must not be empty.
    pub fn new(operand: &[usize], result: &[usize]) -> Self {
        let (mut sizes, mut strides) = (Shape::default(), Shape::default());
        let (mut own, mut stride) = (operand.iter().rev(), 1);
        for &size in result.iter().rev() {
            let is_repeated = own.next() != Some(&size);
            match (sizes.last_mut(), strides.last()) {
                _ if size == 1 => {}
                (Some(last), Some(&step)) if (step == 0) == is_repeated => *last *= size,
                _ => {
                    sizes.push(size);
                    strides.push(if is_repeated { 0 } else { stride });
                }
            }
            stride *= if is_repeated { 1 } else { size };
        }
        if sizes.is_empty() {
            sizes.push(1);
            strides.push(1);
        }
        Self { sizes, strides }
    }

    /// The operand's element for the result's `index`th.
    pub fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for (&size, &stride) in self.sizes.iter().zip(self.strides.iter()) {
            offset += index % size * stride;
            index /= size;
        }
        offset
    }

    /// After how many of the result's elements the operand's come round again.
    pub(super) fn period(&self) -> usize {
        let repeats = usize::from(self.strides.last() == Some(&0));
        self.sizes[..self.sizes.len() - repeats].iter().product()
    }

    /// Where these elements of the result start in the operand, if they are consecutive there.
    pub(super) fn run(&self, start: usize, len: usize) -> Option<usize> {
        (self.strides[0] == 1 && start % self.sizes[0] + len <= self.sizes[0])
            .then(|| self.offset(start))
    }

    /// Fills `block` with the elements, of `size` bytes, for the result's from `start`.
    pub(super) fn gather(&self, size: usize, operand: &[u8], start: usize, block: &mut [u8]) {
        match size {
            1 => self.gather_sized::<1>(operand, start, block),
            2 => self.gather_sized::<2>(operand, start, block),
            4 => self.gather_sized::<4>(operand, start, block),
            8 => self.gather_sized::<8>(operand, start, block),
            _ => self.gather_sized::<16>(operand, start, block),
        }
    }

    fn gather_sized<const N: usize>(&self, operand: &[u8], mut start: usize, block: &mut [u8]) {
        let (operand, mut block) = (operand.as_chunks::<N>().0, block.as_chunks_mut::<N>().0);
        let (width, is_repeated) = (self.sizes[0], self.strides[0] == 0);
        let (height, step) = self.sizes.get(1).map_or((1, 0), |&rows| (rows, self.strides[1]));
        // Dividing is slow, so it is done once for all the rows of a plane.
        while !block.is_empty() {
            let (row, mut column) = (start / width % height, start % width);
            let mut offset = self.offset(start - column);
            for _ in row..height {
                let (run, rest) = block.split_at_mut((width - column).min(block.len()));
                if is_repeated {
                    run.fill(operand[offset]);
                } else {
                    run.copy_from_slice(&operand[offset + column..][..run.len()]);
                }
                (start, offset, column, block) = (start + run.len(), offset + step, 0, rest);
                if block.is_empty() {
                    break;
                }
            }
        }
    }
}
