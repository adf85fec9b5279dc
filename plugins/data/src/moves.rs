//! Moves elements of any type between tensors: written once for bytes and once for strings.

use tenon_abi::{Bytes, Context, DType, Result, Tensor, ensure};

/// Copies from one tensor to another of its type.
pub enum Mover<'a> {
    Plain { from: &'a [u8], to: &'a mut [u8], size: usize },
    Strings { from: &'a [Bytes], to: &'a mut [Bytes] },
}

impl<'a> Mover<'a> {
    pub fn new(from: &'a Tensor, to: &'a mut Tensor) -> Result<Self> {
        let dtype = to.dtype();
        ensure!(from.dtype() == dtype, "expected values of {dtype}, not {}", from.dtype());
        Ok(if dtype == DType::STRING {
            Self::Strings { from: from.as_slice()?, to: to.as_mut_slice()? }
        } else {
            Self::Plain { from: from.bytes()?, to: to.bytes_mut()?, size: dtype.size() }
        })
    }

    /// Copies `count` elements from the `source`th on to the `target`th on.
    #[inline]
    pub fn copy(&mut self, source: usize, target: usize, count: usize) {
        match self {
            Self::Plain { from, to, size } => {
                let (from, to) = (&from[source * *size..], &mut to[target * *size..]);
                // Lengths that the compiler can see need no call.
                match count * *size {
                    4 => to[..4].copy_from_slice(&from[..4]),
                    8 => to[..8].copy_from_slice(&from[..8]),
                    len => to[..len].copy_from_slice(&from[..len]),
                }
            }
            Self::Strings { from, to } => {
                to[target..][..count].clone_from_slice(&from[source..][..count])
            }
        }
    }
}

/// A tensor filled with `pattern`, over and over. The pattern is empty only if the tensor is.
pub fn repeated(context: &dyn Context, pattern: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if pattern.bytes().is_ok_and(|bytes| bytes.iter().all(|&byte| byte == 0)) {
        return context.zeros(pattern.dtype(), shape);
    }
    let mut tensor = context.allocate(pattern.dtype(), shape)?;
    if pattern.dtype() == DType::STRING {
        let strings = pattern.as_slice::<Bytes>()?.iter().cycle();
        tensor
            .as_mut_slice::<Bytes>()?
            .iter_mut()
            .zip(strings)
            .for_each(|(to, from)| to.clone_from(from));
    } else if !tensor.is_empty() {
        let (bytes, mut done) = (tensor.bytes_mut()?, pattern.size());
        bytes[..done].copy_from_slice(pattern.bytes()?);
        while done < bytes.len() {
            let more = done.min(bytes.len() - done);
            bytes.copy_within(..more, done);
            done += more;
        }
    }
    Ok(tensor)
}

/// The elements in each of a tensor's rows.
pub fn row_len(tensor: &Tensor) -> usize {
    tensor.shape().iter().skip(1).product()
}

/// The shape of `count` of a tensor's rows.
pub fn shape_of_rows(tensor: &Tensor, count: usize) -> Vec<usize> {
    [count].into_iter().chain(tensor.shape().iter().skip(1).copied()).collect()
}

/// The given rows of a tensor, in that order.
pub fn gather(tensor: &Tensor, rows: &[usize]) -> Result<Tensor> {
    let mut gathered = Tensor::zeros(tensor.dtype(), &shape_of_rows(tensor, rows.len()))?;
    let (mut mover, len) = (Mover::new(tensor, &mut gathered)?, row_len(tensor));
    rows.iter().enumerate().for_each(|(to, from)| mover.copy(from * len, to * len, len));
    Ok(gathered)
}

/// The elements of several tensors of one type, as one vector.
pub fn concatenate(dtype: DType, parts: &[Tensor]) -> Result<Tensor> {
    let mut whole = Tensor::zeros(dtype, &[parts.iter().map(Tensor::len).sum()])?;
    let mut start = 0;
    for part in parts {
        Mover::new(part, &mut whole)?.copy(0, start, part.len());
        start += part.len();
    }
    Ok(whole)
}

/// The element of `source` that broadcasts to the `index`th of `shape`.
pub fn broadcast_index(mut index: usize, shape: &[usize], source: &Tensor) -> usize {
    if source.shape() == shape {
        return index;
    }
    let (mut found, mut stride) = (0, 1);
    for (&dim, &own) in shape.iter().rev().zip(source.shape().iter().rev()) {
        found += index % dim % own * stride;
        (index, stride) = (index / dim, stride * own);
    }
    found
}
