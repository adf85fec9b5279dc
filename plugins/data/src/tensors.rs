//! Checked ways into and out of tensors, for every family's kernels.

use std::borrow::Cow;

use tenon_abi::{Bytes, Context, DType, Element, Result, Shape, Status, Tensor, ensure, status};

const ELEMENTS_PER_TASK: usize = 4096;

/// The dimensions of the input `name`, which must have rank `N`.
pub fn dims<const N: usize>(tensor: &Tensor, name: &str) -> Result<[usize; N]> {
    let shape = tensor.shape();
    (shape.try_into()).map_err(|_| {
        status!(InvalidArgument, "{name} must have rank {N}, but its shape is {shape:?}")
    })
}

pub fn scalar<'a, T: Element>(tensor: &'a Tensor, name: &str) -> Result<&'a T> {
    dims::<0>(tensor, name)?;
    tensor.item()
}

pub fn vector<'a, T: Element>(tensor: &'a Tensor, name: &str) -> Result<&'a [T]> {
    dims::<1>(tensor, name)?;
    tensor.as_slice()
}

/// A string that has to be text, as a path does.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| status!(InvalidArgument, "{} is not UTF-8", quoted(bytes)))
}

/// A user's string as a message shows it.
pub fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 80;
    let more = if bytes.len() > SHOWN { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]))
}

pub fn filled<T: Clone>(context: &dyn Context, item: T, len: usize) -> Result<Vec<T>> {
    let mut items = context.vec_for(len)?;
    items.resize(len, item);
    Ok(items)
}

/// A tensor of as many `elements` as fill `shape`.
pub fn collect<T: Element>(
    shape: &[usize],
    elements: impl IntoIterator<Item = T>,
) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
    tensor.as_mut_slice()?.iter_mut().zip(elements).for_each(|(slot, element)| *slot = element);
    Ok(tensor)
}

pub fn string(bytes: impl Into<Bytes>) -> Tensor {
    Tensor::scalar(bytes.into())
}

/// Applies `convert` to every element, on the host's threads.
pub fn map<T: Element, U: Element>(
    context: &dyn Context,
    input: &Tensor,
    convert: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<Tensor>> {
    map_with(context, input, || (), |(), element| convert(element))
}

/// As [`map`], with a state of its own for each run of elements.
pub fn map_with<S, T: Element, U: Element>(
    context: &dyn Context,
    input: &Tensor,
    start: impl Fn() -> S + Sync,
    convert: impl Fn(&mut S, &T) -> Result<U> + Sync,
) -> Result<Vec<Tensor>> {
    let elements = input.as_slice::<T>()?;
    in_runs(context, input.shape(), &|first, run| {
        let mut state = start();
        let mut pairs = run.iter_mut().zip(&elements[first..]);
        pairs.try_for_each(|(to, from)| convert(&mut state, from).map(|made| *to = made))
    })
}

/// The tensor whose `index`th element is `make(index)`, computed on the host's threads.
pub fn tabulate<U: Element>(
    context: &dyn Context,
    shape: &[usize],
    make: impl Fn(usize) -> Result<U> + Sync,
) -> Result<Vec<Tensor>> {
    in_runs(context, shape, &|first, run| {
        (first..).zip(run).try_for_each(|(index, to)| make(index).map(|made| *to = made))
    })
}

type FillRun<'a, U> = dyn Fn(usize, &mut [U]) -> Result<()> + Sync + 'a;

fn in_runs<U: Element>(
    context: &dyn Context,
    shape: &[usize],
    fill: &FillRun<U>,
) -> Result<Vec<Tensor>> {
    let mut output = context.allocate(U::DTYPE, shape)?;
    context.parallel_chunks(output.as_mut_slice()?, ELEMENTS_PER_TASK, fill)?;
    Ok(vec![output])
}

/// Values of the shape `item` in rows that `splits`, from 0, bound. `fill(row, elements)` must
/// write all of each row, and runs on the host's threads.
pub fn by_rows<T: Element>(
    context: &dyn Context,
    splits: &[usize],
    item: &[usize],
    fill: &FillRun<T>,
) -> Result<Tensor> {
    let shape = [&splits[splits.len() - 1..], item].concat();
    let (mut output, width) = (context.allocate(T::DTYPE, &shape)?, Shape::count(item)?);
    let (mut tasks, mut rest, mut first) = (Vec::new(), output.as_mut_slice::<T>()?, 0);
    while first + 1 < splits.len() {
        let len = splits[first..].partition_point(|&end| end - splits[first] < ELEMENTS_PER_TASK);
        let end = (first + len).min(splits.len() - 1);
        let elements;
        (elements, rest) = rest.split_at_mut((splits[end] - splits[first]) * width);
        tasks.push((first..end, elements));
        first = end;
    }
    context.parallel_chunks(&mut tasks, 1, |_, task| {
        let (rows, elements) = &mut task[0];
        let at = |row: usize| (splits[row] - splits[rows.start]) * width;
        rows.clone().try_for_each(|row| fill(row, &mut elements[at(row)..at(row + 1)]))
    })?;
    Ok(output)
}

/// The elements of an `int32` or `int64` tensor.
pub fn integers(tensor: &Tensor) -> Result<Cow<'_, [i64]>> {
    match tensor.dtype() {
        DType::I64 => tensor.as_slice().map(Cow::from),
        _ => tensor.to_i64s().map(Cow::from),
    }
}

pub fn size(value: i64, name: &str) -> Result<usize> {
    value.try_into().map_err(|_| status!(InvalidArgument, "{name} cannot be {value}"))
}

/// An integer scalar that must not be negative.
pub fn count(tensor: &Tensor, name: &str) -> Result<usize> {
    dims::<0>(tensor, name)?;
    size(integers(tensor)?[0], name)
}

/// An integer vector of which no element may be negative.
pub fn sizes(tensor: &Tensor, name: &str) -> Result<Shape> {
    dims::<1>(tensor, name)?;
    integers(tensor)?.iter().map(|&value| size(value, name)).collect()
}

/// `value` as an index below `limit`.
#[inline]
pub fn index(value: i64, limit: usize, name: &str) -> Result<usize> {
    // Apart, so that the check is small enough to be inlined.
    #[cold]
    fn refusal(value: i64, limit: usize, name: &str) -> Status {
        status!(InvalidArgument, "{name} holds {value}, which is not in [0, {limit})")
    }
    match usize::try_from(value) {
        Ok(index) if index < limit => Ok(index),
        _ => Err(refusal(value, limit, name)),
    }
}

/// A vector of `int32` or `int64`.
pub fn index_vector(dtype: DType, values: &[usize]) -> Result<Tensor> {
    if dtype == DType::I64 {
        return collect(&[values.len()], values.iter().map(|&value| value as i64));
    }
    let fit = values.iter().all(|&value| i32::try_from(value).is_ok());
    ensure!(fit, "there are too many elements to count in int32; use int64");
    collect(&[values.len()], values.iter().map(|&value| value as i32))
}

/// Row splits: where each row starts among `len` values, and where the last one ends.
pub fn splits(tensor: &Tensor, len: usize) -> Result<Vec<usize>> {
    let splits = splits_within(tensor, len)?;
    let (first, last) = (splits[0], splits[splits.len() - 1]);
    ensure!(
        first == 0 && last == len,
        "row splits run from {first} to {last}, not from 0 to {len}"
    );
    Ok(splits)
}

/// As [`splits`], but the rows need not cover all values.
pub fn splits_within(tensor: &Tensor, len: usize) -> Result<Vec<usize>> {
    dims::<1>(tensor, "row splits")?;
    let splits = integers(tensor)?;
    ensure!(
        !splits.is_empty() && splits.is_sorted(),
        "row splits must ascend, and cannot be empty"
    );
    splits.iter().map(|&split| index(split, len + 1, "a vector of row splits")).collect()
}

/// The ranges between consecutive splits.
pub fn rows(splits: &[usize]) -> impl ExactSizeIterator<Item = std::ops::Range<usize>> + Clone {
    splits.windows(2).map(|pair| pair[0]..pair[1])
}
