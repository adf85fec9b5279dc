//! The dimensions of a tensor that exists.

use std::fmt;
use std::ops::{Deref, DerefMut};

use abi_stable::StableAbi;
use abi_stable::std_types::{RBox, ROption, RVec};

use crate::Result;

/// The most dimensions that a tensor can have, as in TensorFlow.
pub const MAX_RANK: usize = 254;

const INLINE: usize = 6;

/// A list of dimensions that needs no allocation up to rank 6. It dereferences to `[usize]`.
#[repr(C)]
#[derive(StableAbi, Clone, Default)]
pub struct Shape {
    inline_rank: usize,
    inline: [usize; INLINE],
    spilled: ROption<RBox<RVec<usize>>>,
}

impl Shape {
    /// Adds a dimension at the end.
    #[inline]
    pub fn push(&mut self, dim: usize) {
        if self.inline_rank < INLINE {
            self.inline[self.inline_rank] = dim;
            self.inline_rank += 1;
        } else {
            self.spilled.get_or_insert_with(|| RBox::new(self.inline[..].into())).push(dim);
        }
    }

    /// The number of elements in a tensor with these dimensions, or an error if there can be none.
    /// The product of any of the dimensions of a tensor that exists fits an `isize`.
    #[inline]
    pub fn count(dims: &[usize]) -> Result<usize> {
        ensure!(dims.len() <= MAX_RANK, "rank {} is over the limit of {MAX_RANK}", dims.len());
        let bound = dims.iter().try_fold(1, |count: usize, &dim| count.checked_mul(dim.max(1)));
        match bound.filter(|&count| count <= isize::MAX as usize) {
            Some(count) => Ok(if dims.contains(&0) { 0 } else { count }),
            None => bail!(ResourceExhausted, "a tensor of shape {dims:?} is too large to allocate"),
        }
    }
}

impl Deref for Shape {
    type Target = [usize];
    #[inline]
    fn deref(&self) -> &[usize] {
        match &self.spilled {
            ROption::RSome(dims) => dims,
            ROption::RNone => &self.inline[..self.inline_rank],
        }
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        match &mut self.spilled {
            ROption::RSome(dims) => dims,
            ROption::RNone => &mut self.inline[..self.inline_rank],
        }
    }
}

impl Extend<usize> for Shape {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, dims: I) {
        dims.into_iter().for_each(|dim| self.push(dim));
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(dims: I) -> Self {
        let mut shape = Self::default();
        shape.extend(dims);
        shape
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(dims: &[usize]) -> Self {
        dims.iter().copied().collect()
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Shape {}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
