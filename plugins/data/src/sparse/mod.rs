//! Sparse tensors: a matrix of coordinates, a vector of values and a shape.

mod arithmetic;
mod count;
mod cross;
mod layout;
mod reduce;
mod segments;
mod sparse_count;

use tenon_abi::{DType, Result, Shape, Tensor, bail, ensure};

use crate::define::Ops;
use crate::tensors::{dims, index_vector, integers, sizes};

pub fn define(ops: &mut Ops) {
    arithmetic::define(ops);
    count::define(ops);
    cross::define(ops);
    layout::define(ops);
    reduce::define(ops);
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
        ensure!(rank > 0 || len <= 1, "a scalar cannot have {len} entries");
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
        let mut offsets = vec![0; self.len];
        self.fill_offsets(0, strides, &mut offsets).map(|()| offsets)
    }

    /// As many of the [`offsets`](Self::offsets) as fit, from the `first`th on.
    fn fill_offsets(&self, first: usize, strides: &[usize], offsets: &mut [usize]) -> Result<()> {
        let (flat, shape) = (&self.flat[first * self.rank()..], &self.shape[..]);
        let outside = match (shape, strides) {
            ([], _) => None,
            // The usual case, in which the inner loop is unrolled.
            (&[a, b], &[c, d]) => locate(flat, &[a, b], &[c, d], offsets),
            _ => locate(flat, shape, strides, offsets),
        };
        if let Some(entry) = outside {
            bail!(InvalidArgument, "the index {entry:?} is out of bounds for the shape {shape:?}");
        }
        Ok(())
    }

    fn check_bounds(&self) -> Result<()> {
        self.offsets(&vec![0; self.rank()]).map(drop)
    }

    fn dense_offsets(&self) -> Result<Vec<usize>> {
        self.offsets(&strides(&self.shape)?)
    }
}

/// Fills in the offsets, up to the first entry that lies outside the shape, which it returns.
#[inline(always)]
fn locate<'a>(
    flat: &'a [i64],
    shape: &[usize],
    strides: &[usize],
    offsets: &mut [usize],
) -> Option<&'a [i64]> {
    for (entry, to) in flat.chunks_exact(shape.len()).zip(offsets) {
        let mut offset = 0_usize;
        for ((&at, &dim), &stride) in entry.iter().zip(shape).zip(strides) {
            if at as usize >= dim {
                return Some(entry);
            }
            offset = offset.wrapping_add((at as usize).wrapping_mul(stride));
        }
        *to = offset;
    }
    None
}

fn strides(shape: &[usize]) -> Result<Vec<usize>> {
    Shape::count(shape)?;
    Ok((1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect())
}

fn shape_vector(shape: &[usize]) -> Result<Tensor> {
    index_vector(DType::I64, shape)
}
