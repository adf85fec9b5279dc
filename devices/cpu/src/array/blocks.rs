//! Moving blocks of an image into its batch or depth, and back.

use tenon_abi::{Call, Context, Node, Registrar, Result, Shape, Tensor, bail, ensure};
use tenon_geometry::{Axis, Padding, View, Window};

use super::layout::pairs;
use crate::args::{joined, plain, prepared, vector};
use crate::copy::{pad, read};

pub fn register(registrar: &mut Registrar) {
    prepared(registrar, "SpaceToDepth", DepthBlock::of, space_to_depth);
    prepared(registrar, "DepthToSpace", DepthBlock::of, depth_to_space);
    let square = |node: &Node| Ok([node.attr::<usize>("block_size")?; 2]);
    prepared(registrar, "SpaceToBatch", square, |call, block| {
        by_square(call, block, space_to_batch)
    });
    prepared(registrar, "BatchToSpace", square, |call, block| {
        by_square(call, block, batch_to_space)
    });
    plain(registrar, "SpaceToBatchND", |call| by_block(call, space_to_batch));
    plain(registrar, "BatchToSpaceND", |call| by_block(call, batch_to_space));
    prepared(registrar, "ExtractImagePatches", |node| Patches::of(node, 2), extract_patches);
    prepared(registrar, "ExtractVolumePatches", |node| Patches::of(node, 3), extract_patches);
}

/// Splits the axes of `x` as `split` says, puts them in `order`, and merges them into `shape`.
fn regroup(
    context: &dyn Context,
    x: &Tensor,
    split: &[usize],
    order: &[usize],
    shape: &[usize],
) -> Result<Tensor> {
    Shape::count(split)?;
    read(context, x, &View::of(split).permute(order), shape)
}

struct DepthBlock {
    side: usize,
    channels_first: bool,
}

impl DepthBlock {
    fn of(node: &Node) -> Result<Self> {
        let format: String = node.attr("data_format")?;
        if format == "NCHW_VECT_C" {
            bail!(Unimplemented, "the format NCHW_VECT_C is not supported; use NCHW");
        }
        let side: usize = node.attr("block_size")?;
        ensure!(side <= i32::MAX as usize, "the block size {side} is too large");
        Ok(Self { side, channels_first: format == "NCHW" })
    }

    /// The batch, height, width and depth.
    fn dims(&self, x: &Tensor) -> Result<[usize; 4]> {
        match *x.shape() {
            [n, c, h, w] if self.channels_first => Ok([n, h, w, c]),
            [n, h, w, c] => Ok([n, h, w, c]),
            _ => {
                bail!(InvalidArgument, "the input must have rank 4, not the shape {:?}", x.shape())
            }
        }
    }
}

fn space_to_depth(call: &mut Call, block: &DepthBlock) -> Result<()> {
    let [x] = call.take_inputs()?;
    let ([n, h, w, c], b) = (block.dims(&x)?, block.side);
    ensure!(h % b == 0 && w % b == 0, "blocks of {b} do not divide an image of {h} by {w}");
    let (h, w, depth) = (h / b, w / b, c.saturating_mul(b * b));
    let y = match block.channels_first {
        true => regroup(&**call, &x, &[n, c, h, b, w, b], &[0, 3, 5, 1, 2, 4], &[n, depth, h, w]),
        false => regroup(&**call, &x, &[n, h, b, w, b, c], &[0, 1, 3, 2, 4, 5], &[n, h, w, depth]),
    };
    call.set_output(0, y?)
}

fn depth_to_space(call: &mut Call, block: &DepthBlock) -> Result<()> {
    let [x] = call.take_inputs()?;
    let ([n, h, w, c], b) = (block.dims(&x)?, block.side);
    ensure!(c % (b * b) == 0, "blocks of {b} by {b} do not divide the depth {c}");
    let (c, height, width) = (c / (b * b), h.saturating_mul(b), w.saturating_mul(b));
    let y = match block.channels_first {
        true => {
            regroup(&**call, &x, &[n, b, b, c, h, w], &[0, 3, 4, 1, 5, 2], &[n, c, height, width])
        }
        false => {
            regroup(&**call, &x, &[n, h, w, b, b, c], &[0, 1, 3, 2, 4, 5], &[n, height, width, c])
        }
    };
    call.set_output(0, y?)
}

/// Trades space for batch, given a block and a pair of margins for each of its axes.
type Trade = fn(&dyn Context, &Tensor, &[usize], &[[usize; 2]]) -> Result<Tensor>;

fn by_square(call: &mut Call, block: &[usize], trade: Trade) -> Result<()> {
    let [x, margins] = call.take_inputs()?;
    ensure!(x.rank() == 4, "the input must have rank 4, not the shape {:?}", x.shape());
    call.set_output(0, trade(&**call, &x, block, &pairs("the margins", &margins, 2)?)?)
}

fn by_block(call: &mut Call, trade: Trade) -> Result<()> {
    let [x, block, margins] = call.take_inputs()?;
    let block = vector("block_shape", &block)?;
    let fits = block.len() < x.rank() && block.iter().all(|&side| side > 0);
    ensure!(fits, "the block {block:?} does not suit the shape {:?}", x.shape());
    let block: Shape = block.iter().map(|&side| side as usize).collect();
    call.set_output(0, trade(&**call, &x, &block, &pairs("the margins", &margins, block.len())?)?)
}

/// `x` with zeros around its spatial axes.
fn pad_space(context: &dyn Context, x: &Tensor, margins: &[[usize; 2]]) -> Result<Tensor> {
    let mut all = vec![[0, 0]; x.rank()];
    all[1..=margins.len()].copy_from_slice(margins);
    pad(context, x, &all, &Tensor::zeros(x.dtype(), &[])?)
}

fn space_to_batch(
    context: &dyn Context,
    x: &Tensor,
    block: &[usize],
    margins: &[[usize; 2]],
) -> Result<Tensor> {
    let x = pad_space(context, x, margins)?;
    let (mut shape, count) = (Shape::from(x.shape()), block.len());
    let mut split = Shape::from(&shape[..1]);
    shape[0] = shape[0].saturating_mul(Shape::count(block)?);
    for (dim, &side) in shape[1..].iter_mut().zip(block) {
        ensure!(*dim % side == 0, "blocks of {side} do not divide the padded size {dim}");
        *dim /= side;
        split.extend([*dim, side]);
    }
    split.push(shape[count + 1..].iter().product());
    let (within, across) = ((1..=count).map(|axis| 2 * axis), (0..=count).map(|axis| 2 * axis + 1));
    regroup(context, &x, &split, &within.chain([0]).chain(across).collect::<Shape>(), &shape)
}

fn batch_to_space(
    context: &dyn Context,
    x: &Tensor,
    block: &[usize],
    crops: &[[usize; 2]],
) -> Result<Tensor> {
    let (mut shape, count, area) = (Shape::from(x.shape()), block.len(), Shape::count(block)?);
    ensure!(shape[0] % area == 0, "blocks of {block:?} do not divide the batch of {}", shape[0]);
    shape[0] /= area;
    let split = joined(&[block, &shape[..=count], &[shape[count + 1..].iter().product()]]);
    let space = (0..count).flat_map(|axis| [count + 1 + axis, axis]);
    let order: Shape = [count].into_iter().chain(space).chain([2 * count + 1]).collect();
    shape[1..].iter_mut().zip(block).for_each(|(dim, &side)| *dim = dim.saturating_mul(side));
    let y = regroup(context, x, &split, &order, &shape)?;

    let mut view = View::of(&shape);
    for (axis, &[before, after]) in (1..).zip(crops) {
        let len = shape[axis];
        ensure!(before + after <= len, "cannot crop {before} and {after} from {len}");
        view = view.narrow(axis, before, len - before - after);
    }
    read(context, &y, &view, &view.shape())
}

struct Patches {
    window: Window,
    taps: Vec<usize>,
}

impl Patches {
    fn of(node: &Node, spatial_rank: usize) -> Result<Self> {
        let window = Window::of(node, spatial_rank)?;
        let taps = window.spatial_sizes("ksizes", &node.attr::<Vec<i64>>("ksizes")?)?;
        Ok(Self { window, taps })
    }
}

fn extract_patches(call: &mut Call, Patches { window, taps }: &Patches) -> Result<()> {
    let [x] = call.take_inputs()?;
    let (batch, space, channels) = window.split("the input", x.shape())?;
    let spans = window.over(space, taps)?;
    let depth = Shape::count(&joined(&[taps, &[channels]]))?;
    let shape = window.join(batch, spans.iter().map(|span| span.output), depth);
    let margins: Vec<_> = spans.iter().map(|span| [span.before, span.after]).collect();
    let x = pad_space(&**call, &x, &margins)?;

    let mut view = View::of(x.shape());
    for (axis, span) in (1..).zip(&spans) {
        let stride = view.axes[axis].stride.wrapping_mul(span.dilation as isize);
        // Where windows leave gaps, TensorFlow centres them in a volume, though not in an image.
        let centred = spans.len() == 3 && window.slides[0].padding == Padding::Same;
        let covered = span.output.saturating_sub(1) * span.stride + span.taps;
        let start = if centred { span.input.saturating_sub(covered) / 2 } else { 0 };
        view = view.step(axis, start, span.output, span.stride as isize);
        view.axes.insert(spans.len() + axis, Axis { len: span.taps, stride });
    }
    call.set_output(0, read(&**call, &x, &view, &shape)?)
}
