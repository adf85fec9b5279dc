//! Moving blocks of an image into its batch or depth, and back.

use tenon_abi::{Dim, DimOp, Infer, PartialShape, Registrar, Result, ensure};
use tenon_geometry::Window;

use super::layout::padded;
use crate::define::define;
use crate::dims::{product, ranked, window_count};
use crate::rules::{elements, known};

const BLOCK: &str = "T: type; Tblock_shape: {int32, int64} = int32";
const DEPTH: &str =
    "T: type; block_size: int >= 2; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        SpaceToDepth "(input: T) -> (output: T)"
            [DEPTH] => |op| trade_depth(op, DimOp::FloorDiv, DimOp::Mul);
        DepthToSpace "(input: T) -> (output: T)"
            [DEPTH] => |op| trade_depth(op, DimOp::Mul, DimOp::FloorDiv);
        SpaceToBatch "(input: T, paddings: Tpaddings) -> (output: T)"
            ["T: type; Tpaddings: {int32, int64} = int32; block_size: int >= 2"] => space_to_batch;
        SpaceToBatchND "(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T)"
            [BLOCK, "Tpaddings: {int32, int64} = int32"] => space_to_batch;
        BatchToSpace "(input: T, crops: Tidx) -> (output: T)"
            ["T: type; block_size: int >= 2; Tidx: {int32, int64} = int32"] => batch_to_space;
        BatchToSpaceND "(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T)"
            [BLOCK, "Tcrops: {int32, int64} = int32"] => batch_to_space;
        ExtractImagePatches "(images: T) -> (patches: T)"
            ["ksizes: list(int) >= 4; strides: list(int) >= 4; rates: list(int) >= 4",
             "T: {realnumbertype, complex64, complex128, bool}; padding: {'SAME', 'VALID'}"]
            => |op| patches(op, &ranked::<4>(op, 0)?);
        ExtractVolumePatches "(input: T) -> (patches: T)"
            ["ksizes: list(int) >= 5; strides: list(int) >= 5",
             "T: realnumbertype; padding: {'SAME', 'VALID'}"]
            => |op| patches(op, &ranked::<5>(op, 0)?);
    }
}

fn trade_depth(op: &Infer, space: DimOp, depth: DimOp) -> Result<Vec<Dim>> {
    let block = Dim::from(op.attr::<i64>("block_size")?);
    let depth_axis = if op.attr::<String>("data_format")? == "NHWC" { 3 } else { 1 };
    let mut dims = ranked::<4>(op, 0)?;
    for (axis, dim) in dims.iter_mut().enumerate().skip(1) {
        *dim = match axis == depth_axis {
            true => op.combine(depth, *dim, product(op, &[block; 2])),
            false => op.combine(space, *dim, block),
        };
    }
    Ok(dims.to_vec())
}

/// The input's dimensions, the block and the margins of an op that trades space for batch.
fn batch_blocks(op: &mut Infer) -> Result<[Vec<Dim>; 3]> {
    let dims = known(op.dims(0))?;
    op.outputs[0].shape = PartialShape::of_rank(dims.len());
    let (block, margins) = match op.inputs {
        [_, block, margins] => (elements(block)?, margins),
        _ => (vec![op.attr::<i64>("block_size")?.into(); 2], &op.inputs[1]),
    };
    let positive = block.iter().all(|size| size.value().is_none_or(|size| size > 0));
    ensure!(positive && block.len() < dims.len(), "the block {block:?} does not suit {dims:?}");
    Ok([dims.to_vec(), block, elements(margins)?])
}

fn space_to_batch(op: &mut Infer) -> Result<()> {
    let [mut dims, block, margins] = batch_blocks(op)?;
    let space = padded(op, &dims[1..=block.len()], &margins, DimOp::Add)?;
    dims[0] = op.combine(DimOp::Mul, dims[0], product(op, &block));
    for ((dim, size), step) in dims[1..].iter_mut().zip(space).zip(block) {
        *dim = op.combine(DimOp::FloorDiv, size, step);
    }
    op.set_shape(0, dims)
}

fn batch_to_space(op: &mut Infer) -> Result<()> {
    let [mut dims, block, margins] = batch_blocks(op)?;
    dims[0] = op.combine(DimOp::FloorDiv, dims[0], product(op, &block));
    let space = &mut dims[1..=block.len()];
    space.iter_mut().zip(block).for_each(|(dim, step)| *dim = op.combine(DimOp::Mul, *dim, step));
    let cropped = padded(op, space, &margins, DimOp::Sub)?;
    space.copy_from_slice(&cropped);
    op.set_shape(0, dims)
}

fn patches(op: &Infer, input: &[Dim]) -> Result<Vec<Dim>> {
    let window = Window::of(op.node, input.len() - 2)?;
    let taps = window.spatial_sizes("ksizes", &op.attr::<Vec<i64>>("ksizes")?)?;
    let (batch, space, mut depth) = window.split("the input", input)?;
    let mut counts = Vec::new();
    for ((&slide, &size), taps) in window.slides.iter().zip(space).zip(taps) {
        counts.push(window_count(op, slide, size, taps.into())?);
        depth = op.combine(DimOp::Mul, depth, taps);
    }
    Ok(window.join(batch, counts, depth))
}
