//! Strided views of tensors on the device.

use tenon_abi::{DType, Result, Tensor, status};
use tenon_geometry::{Axis, View};

use crate::memory::Memory;

#[derive(Clone)]
pub struct Operand {
    pub(super) tensor: Tensor,
    /// What the view's elements are read as.
    pub dtype: DType,
    pub view: View,
}

impl Operand {
    pub fn new(tensor: &Tensor, view: View) -> Self {
        Self { tensor: tensor.clone(), dtype: tensor.dtype(), view }
    }

    /// All of a tensor.
    pub fn of(tensor: &Tensor) -> Self {
        Self::shaped(tensor, tensor.shape())
    }

    /// All of a tensor, under a shape with as many elements.
    pub fn shaped(tensor: &Tensor, shape: &[usize]) -> Self {
        Self::new(tensor, View::of(shape))
    }

    pub fn broadcast(tensor: &Tensor, shape: &[usize]) -> Result<Self> {
        Ok(Self::new(tensor, View::broadcast(tensor.shape(), shape)?))
    }

    /// The same elements with their axes in another order.
    pub fn permute(self, order: &[usize]) -> Self {
        Self { view: self.view.permute(order), ..self }
    }

    /// Keeps `len` positions along an axis, from `start`.
    pub fn narrow(self, axis: usize, start: usize, len: usize) -> Self {
        Self { view: self.view.narrow(axis, start, len), ..self }
    }

    /// Swaps the last two axes, if so told.
    pub fn transpose_if(mut self, is_transposed: bool) -> Self {
        let rank = self.view.axes.len();
        if is_transposed {
            self.view.axes.swap(rank - 2, rank - 1);
        }
        self
    }

    /// The elements' bits, with a new last axis for the words of each. Bytes stay bytes.
    pub fn bits(mut self) -> Self {
        let words = self.dtype.size().div_ceil(4);
        self.dtype = if self.dtype.size() == 1 { DType::U8 } else { DType::U32 };
        self.view.offset = self.view.offset.wrapping_mul(words);
        for axis in &mut self.view.axes {
            axis.stride = axis.stride.wrapping_mul(words as isize);
        }
        self.view.axes.push(Axis { len: words, stride: 1 });
        self
    }

    /// As [`bits`](Self::bits), but the words lengthen the last axis, which must be contiguous.
    pub fn joined_bits(self) -> Self {
        let mut bits = self.bits();
        let columns = bits.view.axes.remove(bits.view.axes.len() - 2);
        bits.view.axes.last_mut().into_iter().for_each(|words| words.len *= columns.len);
        bits
    }

    /// The lengths of the last two axes.
    pub fn matrix(&self) -> [usize; 2] {
        [2, 1].map(|back| self.view.axes[self.view.axes.len() - back].len)
    }

    pub fn is_empty(&self) -> bool {
        self.view.axes.iter().any(|axis| axis.len == 0)
    }

    pub fn memory(&self) -> Result<&Memory> {
        let refusal = || status!(Internal, "the tensor is not on the GPU");
        self.tensor.device_memory().ok_or_else(refusal)?.get()
    }

    /// Takes on new axes, each given as the one that it was, if any, and its length. One
    /// that keeps its length keeps its stride, even with one position, since a convolution's rows
    /// run on into the next image.
    pub(super) fn rearrange(&mut self, axes: impl Iterator<Item = (Option<usize>, usize)>) {
        let axes = axes.map(|(was, len)| {
            let was = was.map(|index| self.view.axes[index]).filter(|axis| axis.len == len);
            Axis { len, stride: was.map_or(0, |axis| axis.stride) }
        });
        self.view.axes = axes.collect();
    }
}

/// Joins those of the first `count` axes that every operand walks as one, which spares the shader
/// a division for each. The operands agree on the lengths; this returns the new ones.
pub fn merge_axes(operands: &mut [&mut Operand], mut count: usize) -> Vec<usize> {
    for outer in (0..count).rev() {
        let continues = |operand: &&mut Operand| {
            let [outer, inner] = [outer, outer + 1].map(|axis| operand.view.axes[axis]);
            outer.stride == inner.stride.wrapping_mul(inner.len as isize)
        };
        let len = operands[0].view.axes[outer].len;
        if len == 1 || outer + 1 < count && operands.iter().all(continues) {
            for operand in operands.iter_mut() {
                operand.view.axes.remove(outer);
                operand.view.axes.get_mut(outer).into_iter().for_each(|inner| inner.len *= len);
            }
            count -= 1;
        }
    }
    operands[0].view.shape()[..count].to_vec()
}
