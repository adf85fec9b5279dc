//! Rectangular parts of a tensor.

use std::ops::Range;

use tenon_abi::{Bytes, DType, Result, Shape, Tensor, ensure, status};

use crate::proto::TensorSliceProto;
use crate::proto::tensor_slice_proto::{Extent, extent::HasLengthHack};

/// A rectangular part of a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    whole: Shape,
    /// `None` is all of a dimension, which is stored under another key than the same range.
    extents: Vec<Option<Range<usize>>>,
}

impl Slice {
    /// Reads what `SaveV2` and `RestoreV2` take: the whole tensor's dimensions, then for each a
    /// start and a length or `-` for all, as in `"200 3 100,50:-"`.
    pub fn parse(spec: &str) -> Result<Self> {
        let extent = |text: &str| {
            let Some((start, len)) = text.split_once(',') else {
                return (text == "-").then_some(None);
            };
            range(start.parse().ok()?, len.parse().ok()?).map(Some)
        };
        let parsed = spec.rsplit_once(' ').and_then(|(dims, extents)| {
            let whole = dims.split(' ').map(|dim| dim.parse().ok()).collect::<Option<_>>()?;
            Self::new(whole, extents.split(':').map(extent).collect::<Option<_>>()?)
        });
        parsed.ok_or_else(|| {
            status!(
                InvalidArgument,
                "{spec:?} is not a shape and a part of it, as \"8 3 0,4:-\" is"
            )
        })
    }

    fn new(whole: Shape, extents: Vec<Option<Range<usize>>>) -> Option<Self> {
        let fits =
            |(extent, &dim): (&Option<Range<_>>, _)| extent.as_ref().is_none_or(|e| e.end <= dim);
        let valid = extents.len() == whole.len() && extents.iter().zip(whole.iter()).all(fits);
        (valid && Shape::count(&whole).is_ok()).then_some(Self { whole, extents })
    }

    pub(super) fn all(whole: Shape) -> Self {
        Self { extents: vec![None; whole.len()], whole }
    }

    pub(super) fn from_proto(whole: Shape, slice: &TensorSliceProto) -> Option<Self> {
        let extent = |extent: &Extent| match extent.has_length_hack {
            Some(HasLengthHack::Length(len)) => range(extent.start, len).map(Some),
            None => Some(None),
        };
        Self::new(whole, slice.extent.iter().map(extent).collect::<Option<_>>()?)
    }

    pub(super) fn to_proto(&self) -> TensorSliceProto {
        let extent = |(start, len)| Extent {
            start,
            has_length_hack: (len >= 0).then_some(HasLengthHack::Length(len)),
        };
        TensorSliceProto { extent: self.starts_and_lengths().map(extent).collect() }
    }

    /// The dimensions of the whole tensor.
    pub(super) fn whole(&self) -> &[usize] {
        &self.whole
    }

    /// The dimensions of the part.
    pub fn shape(&self) -> Shape {
        self.ranges().map(|range| range.len()).collect()
    }

    pub(super) fn is_all(&self) -> bool {
        self.extents.iter().all(Option::is_none)
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.extents.iter().zip(self.whole.iter()).map(|(e, &dim)| e.clone().unwrap_or(0..dim))
    }

    fn starts_and_lengths(&self) -> impl Iterator<Item = (i64, i64)> {
        self.extents
            .iter()
            .map(|e| e.as_ref().map_or((0, -1), |e| (e.start as i64, e.len() as i64)))
    }

    /// What two slices of one tensor share, if anything.
    pub(super) fn overlap(&self, other: &Self) -> Option<Self> {
        let shared = self.ranges().zip(other.ranges()).map(|(a, b)| {
            Some(a.start.max(b.start)..a.end.min(b.end)).filter(|range| !range.is_empty()).map(Some)
        });
        Some(Self { whole: self.whole.clone(), extents: shared.collect::<Option<_>>()? })
    }

    /// Copies this part of the tensor between two larger parts, each given with its elements.
    pub(super) fn copy(&self, from: (&Self, &Tensor), to: (&Self, &mut Tensor)) -> Result<()> {
        let alike = from.1.dtype() == to.1.dtype() && *from.0.shape() == *from.1.shape();
        ensure!(alike, "a slice is stored as {}{:?}", from.1.dtype(), from.1.shape());
        let rows = self.rows_in(from.0).into_iter().zip(self.rows_in(to.0));
        let len = self.shape().last().copied().unwrap_or(1);
        if from.1.dtype() == DType::STRING {
            let (source, target) = (from.1.as_slice::<Bytes>()?, to.1.as_mut_slice::<Bytes>()?);
            rows.for_each(|(a, b)| target[b..][..len].clone_from_slice(&source[a..][..len]));
        } else {
            let (size, source, target) =
                (from.1.dtype().size(), from.1.bytes()?, to.1.bytes_mut()?);
            let len = len * size;
            rows.for_each(|(a, b)| {
                target[b * size..][..len].copy_from_slice(&source[a * size..][..len])
            });
        }
        Ok(())
    }

    /// Where each innermost row of this part starts among the elements of `outer`.
    fn rows_in(&self, outer: &Self) -> Vec<usize> {
        let mut starts = vec![0];
        for (axis, (inner, outer)) in self.ranges().zip(outer.ranges()).enumerate() {
            let count = if axis + 1 == self.whole.len() { 1 } else { inner.len() };
            let first = |start| start * outer.len() + inner.start - outer.start;
            starts = starts.into_iter().map(first).flat_map(|first| first..first + count).collect();
        }
        starts
    }

    /// The key that this part of the tensor `name` is stored under. It sorts before every name.
    pub(super) fn key(&self, name: &[u8]) -> Vec<u8> {
        let mut key = vec![0];
        for &byte in name {
            key.push(byte);
            key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
        }
        key.extend([0, 1]);
        match self.whole.len() {
            0 => key.push(0),
            rank => key.extend([1, rank as u8]),
        }
        for number in self.starts_and_lengths().flat_map(<[i64; 2]>::from) {
            // Seven bits a byte, after as many flipped bits as there are bytes.
            let len = (i64::BITS - number.max(!number).leading_zeros()) as usize / 7 + 1;
            let coded = i128::from(number) ^ (((1 << len) - 1) << (7 * len));
            key.extend(&coded.to_be_bytes()[16 - len..]);
        }
        key
    }
}

fn range(start: i64, len: i64) -> Option<Range<usize>> {
    let start = usize::try_from(start).ok()?;
    Some(start..start.checked_add(len.try_into().ok()?)?)
}
