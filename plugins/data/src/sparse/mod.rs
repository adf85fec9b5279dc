//! Sparse tensors: a matrix of coordinates, a vector of values and a shape.

mod arithmetic;
mod count;
mod cross;
mod layout;
mod segments;
mod sparse_count;

use tenon_abi::{DType, Result, Shape, Tensor, ensure};

use crate::define::Ops;
use crate::tensors::{dims, index_vector, integers, rows, sizes};

pub fn define(ops: &mut Ops) {
    arithmetic::define(ops);
    count::define(ops);
    cross::define(ops);
    layout::define(ops);
    segments::define(ops);
    sparse_count::define(ops);
}

/// The coordinates of a sparse tensor's values, which have been checked to be as many as those.
struct Sparse<'a> {
    flat: std::borrow::Cow<'a, [i64]>,
    len: usize,
    shape: Shape,
}

impl<'a> Sparse<'a> {
    fn new(indices: &'a Tensor, values: &Tensor, shape: &Tensor) -> Result<Self> {
        let (sparse, [len]) = (Self::without_values(indices, shape)?, dims(values, "values")?);
        ensure!(len == sparse.len, "a sparse tensor has {} indices for {len} values", sparse.len);
        Ok(sparse)
    }

    fn without_values(indices: &'a Tensor, shape: &Tensor) -> Result<Self> {
        let ([len, rank], shape) = (dims(indices, "indices")?, sizes(shape, "a dense shape")?);
        ensure!(
            rank == shape.len(),
            "indices of {rank} coordinates do not fit the shape {shape:?}"
        );
        Ok(Self { flat: integers(indices)?, len, shape })
    }

    fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    fn at(&self, entry: usize) -> &[i64] {
        let rank = self.rank();
        &self.flat[entry * rank..][..rank]
    }

    fn entries(&self) -> impl Iterator<Item = &[i64]> {
        (0..self.len).map(|entry| self.at(entry))
    }

    /// Each value's place in a dense tensor with these strides. It must lie within the shape.
    fn offsets(&self, strides: &[usize]) -> Result<Vec<usize>> {
        let (mut offsets, shape) = (Vec::with_capacity(self.len), &self.shape[..]);
        for entry in self.entries() {
            let (mut offset, mut inside) = (0_usize, true);
            for ((&at, &dim), &stride) in entry.iter().zip(shape).zip(strides) {
                inside &= (at as usize) < dim;
                offset = offset.wrapping_add((at as usize).wrapping_mul(stride));
            }
            ensure!(inside, "the index {entry:?} is out of bounds for the shape {shape:?}");
            offsets.push(offset);
        }
        Ok(offsets)
    }

    fn dense_offsets(&self) -> Result<Vec<usize>> {
        self.offsets(&strides(&self.shape)?)
    }
}

fn strides(shape: &[usize]) -> Result<Vec<usize>> {
    Shape::count(shape)?;
    Ok((1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect())
}

fn shape_vector(shape: &[usize]) -> Result<Tensor> {
    index_vector(DType::I64, shape)
}

/// The indices and the shape of the sparse tensor whose values lie in nested rows. The splits come
/// outermost first, and each covers the rows of the next.
pub fn positions_in_rows(nested: &[&[usize]]) -> Result<(Tensor, Tensor)> {
    let mut shape = vec![nested[0].len() - 1];
    let mut indices = Tensor::default();
    for (depth, splits) in (1..).zip(nested) {
        let mut deeper = Tensor::zeros(DType::I64, &[splits[splits.len() - 1], depth + 1])?;
        let outer = if depth == 1 { &[] } else { indices.as_slice::<i64>()? };
        let mut entries = deeper.as_mut_slice::<i64>()?.chunks_exact_mut(depth + 1);
        for (row, range) in rows(splits).enumerate() {
            for (column, entry) in (0..range.len() as i64).zip(&mut entries) {
                if depth == 1 {
                    entry[0] = row as i64;
                } else {
                    entry[..depth].copy_from_slice(&outer[row * depth..][..depth]);
                }
                entry[depth] = column;
            }
        }
        shape.push(longest(splits));
        indices = deeper;
    }
    Ok((indices, shape_vector(&shape)?))
}

/// The length of the longest row.
pub fn longest(splits: &[usize]) -> usize {
    rows(splits).map(|row| row.len()).max().unwrap_or(0)
}
