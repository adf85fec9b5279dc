//! Kernels that look for elements, so that the size of a result depends on the values.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use tenon_abi::{
    Bytes, Call, Context, DType, Element, Node, Registrar, Result, Shape, Tensor, bf16, ensure, f16,
};
use tenon_geometry::axis;

use super::gather::{positions, take};
use crate::args::{int_tensor, joined, plain, prepared, shape_of, vector};
use crate::copy::{concat, transpose};
use crate::numeric::tabulate;

pub fn register(registrar: &mut Registrar) {
    let out_idx = |node: &Node| node.attr("out_idx");
    for op in ["Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"] {
        prepared(registrar, op, out_idx, unique);
    }
    prepared(registrar, "ListDiff", out_idx, list_diff);
    plain(registrar, "Where", nonzero);
    plain(registrar, "UnravelIndex", unravel_index);
}

/// A copy of `x` in which equal elements have equal bytes, and the positions of those that equal
/// nothing: floats have two zeros, and NaNs.
fn canonical(x: &Tensor) -> Result<(Tensor, Vec<usize>)> {
    fn floats<T: Element + PartialOrd>(x: &Tensor) -> Result<(Tensor, Vec<usize>)> {
        let parts = x.dtype().size() / size_of::<T>();
        let mut reals = x.clone().bitcast(T::DTYPE, &[x.len() * parts])?;
        let mut nans = Vec::new();
        for (position, real) in reals.as_mut_slice::<T>()?.iter_mut().enumerate() {
            match (*real).partial_cmp(&T::default()) {
                None => nans.push(position / parts),
                Some(order) if order.is_eq() => *real = T::default(),
                Some(_) => {}
            }
        }
        Ok((reals.bitcast(x.dtype(), x.shape())?, nans))
    }
    match x.dtype() {
        DType::F16 => floats::<f16>(x),
        DType::BF16 => floats::<bf16>(x),
        DType::F32 | DType::C64 => floats::<f32>(x),
        DType::F64 | DType::C128 => floats::<f64>(x),
        _ => Ok((x.clone(), Vec::new())),
    }
}

/// Equal slices of a tensor, numbered in order of appearance.
#[derive(Default)]
struct Classes {
    /// Each slice's class.
    of_slice: Vec<usize>,
    /// Each class's first slice.
    firsts: Vec<usize>,
}

impl Classes {
    fn along(context: &dyn Context, x: &Tensor, axis: usize) -> Result<Self> {
        let order: Shape =
            [axis].into_iter().chain((0..x.rank()).filter(|&other| other != axis)).collect();
        let (rows, nans) = canonical(&transpose(context, x, &order)?)?;
        let count = x.shape()[axis];
        if x.is_empty() {
            // All slices are alike, and there may be vastly many.
            let of_slice = tabulate(context, count, |_| 0)?;
            return Ok(Self { of_slice, firsts: vec![0; count.min(1)] });
        }
        let mut lone = Tensor::zeros(DType::BOOL, &[count])?;
        let lone = lone.as_mut_slice::<bool>()?;
        let len = x.len() / count;
        nans.into_iter().for_each(|position| lone[position / len] = true);
        if x.dtype() == DType::STRING {
            let strings = rows.as_slice::<Bytes>()?;
            return Ok(Self::by_key(lone, |row| &strings[row * len..][..len]));
        }
        let bytes = rows.bytes()?;
        Ok(match len * x.dtype().size() {
            4 => Self::by_key(lone, |row| u32::from_ne_bytes(bytes.as_chunks().0[row])),
            8 => Self::by_key(lone, |row| u64::from_ne_bytes(bytes.as_chunks().0[row])),
            width => Self::by_key(lone, |row| &bytes[row * width..][..width]),
        })
    }

    fn by_key<K: Hash + Eq>(lone: &[bool], key: impl Fn(usize) -> K) -> Self {
        let (mut classes, mut seen) =
            (Self::default(), HashMap::with_capacity(lone.len().min(1 << 20)));
        for (row, &lone) in lone.iter().enumerate() {
            let fresh = classes.firsts.len();
            let class = if lone { fresh } else { *seen.entry(key(row)).or_insert(fresh) };
            if class == fresh {
                classes.firsts.push(row);
            }
            classes.of_slice.push(class);
        }
        classes
    }
}

fn set_indices(call: &mut Call, output: usize, dtype: DType, indices: &[usize]) -> Result<()> {
    let indices =
        int_tensor(call, dtype, &[indices.len()], indices.iter().map(|&index| index as i64))?;
    call.set_output(output, indices)
}

fn unique(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [x] = call.take_inputs()?;
    let axes =
        call.take_rest().first().map_or(Ok(Default::default()), |axes| vector("the axis", axes))?;
    ensure!(
        axes.len() == 1 || (axes.is_empty() && x.rank() == 1),
        "give a vector or one axis, not {:?} and {axes:?}",
        x.shape()
    );
    let along = axis(axes.first().copied().unwrap_or(0), x.rank())?;
    let classes = Classes::along(&**call, &x, along)?;
    call.set_output(0, take(&**call, &x, along, &classes.firsts)?)?;
    if call.output_count() == 3 {
        let mut counts = vec![0; classes.firsts.len()];
        classes.of_slice.iter().for_each(|&class| counts[class] += 1);
        set_indices(call, 2, dtype, &counts)?;
    }
    set_indices(call, 1, dtype, &classes.of_slice)
}

fn list_diff(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [x, y] = call.take_inputs()?;
    ensure!(x.rank() == 1 && y.rank() == 1, "{:?} and {:?} must be vectors", x.shape(), y.shape());
    let start = y.len();
    let Classes { of_slice, firsts } =
        Classes::along(&**call, &concat(&**call, &[y, x.clone()], 0)?, 0)?;
    let kept: Vec<usize> =
        (0..x.len()).filter(|&row| firsts[of_slice[start + row]] >= start).collect();
    call.set_output(0, take(&**call, &x, 0, &kept)?)?;
    set_indices(call, 1, dtype, &kept)
}

fn nonzero(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    let (x, _) = canonical(&x)?;
    let (bytes, rank) = (x.bytes()?, x.rank());
    let flags: Vec<bool> = match x.dtype().size() {
        1 => bytes.iter().map(|&byte| byte != 0).collect(),
        4 => bytes.as_chunks().0.iter().map(|&cell| cell != [0; 4]).collect(),
        width => bytes.chunks(width).map(|cell| cell.iter().any(|&byte| byte != 0)).collect(),
    };
    let mut y = call.allocate(DType::I64, &[flags.iter().filter(|&&flag| flag).count(), rank])?;
    if let Some((&columns, outer)) = x.shape().split_last().filter(|_| !y.is_empty()) {
        let mut points = y.as_mut_slice::<i64>()?;
        let (mut corner, mut hits) = (vec![0; outer.len()], vec![0; columns]);
        for row in flags.chunks(columns) {
            // Every column is written and only some are kept, which needs no branch.
            let count = row.iter().zip(0..).fold(0, |count, (&flag, column)| {
                hits[count] = column;
                count + usize::from(flag)
            });
            let found = points.split_off_mut(..count * rank).unwrap_or_default();
            for (point, &column) in found.chunks_exact_mut(rank).zip(&hits) {
                point
                    .iter_mut()
                    .zip(corner.iter().chain([&column]))
                    .for_each(|(slot, &index)| *slot = index);
            }
            for (index, &dim) in corner.iter_mut().zip(outer).rev() {
                *index = if *index + 1 == dim as i64 { 0 } else { *index + 1 };
                if *index > 0 {
                    break;
                }
            }
        }
    }
    call.set_output(0, y)
}

fn unravel_index(call: &mut Call) -> Result<()> {
    let [indices, dims] = call.take_inputs()?;
    let fits = indices.rank() <= 1 && dims.rank() == 1 && !indices.is_empty();
    ensure!(fits, "cannot unravel {:?} indices by {:?} dims", indices.shape(), dims.shape());
    let dims = shape_of(&dims)?;
    let positions = &positions(&indices, Shape::count(&dims)?)?;
    let coordinates = (0..dims.len()).flat_map(|axis| {
        let (stride, dim) = (dims[axis + 1..].iter().product::<usize>(), dims[axis]);
        positions.iter().map(move |position| (position / stride % dim) as i64)
    });
    let shape = joined(&[&[dims.len()], indices.shape()]);
    call.set_output(0, int_tensor(call, indices.dtype(), &shape, coordinates)?)
}
