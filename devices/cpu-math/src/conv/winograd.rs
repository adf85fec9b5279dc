//! 3x3 convolution by Winograd's algorithm, with 2.25 or 4 times fewer multiplications.
//!
//! The output is cut into tiles. Each tile's input is transformed into a square of points; one
//! matrix product for each point mixes the channels; a last transform gives the tile's output.

use std::ops::Range;

use super::transforms::Stage;
use crate::activation::Runs;
use crate::buffer::checked_product;
use crate::cpu::{LINE_FLOATS, Shared, Team, part};
use crate::gemm::layout::{Left, Target};
use crate::gemm::pack::Packing;
use crate::gemm::product::Product;
use crate::simd::{Vector, dispatch, for_vectors};
use crate::{Cpu, Geometry, Isa, OutOfMemory, PackedMatrix, Window};

/// The tiles that repay a thread for reading all the weights by itself.
const OWN_TILES: usize = 40;
/// The floats of weights, and of a block's points, that stay in the L2 cache together.
const CACHED_WEIGHTS: usize = 160_000;
const CACHED_POINTS: usize = 120_000;
/// The tiles in a block when each block must fetch the weights from further away.
const STREAMING_TILES: usize = 66;

/// The side of the output tile that is fastest, if any beats the direct sum.
///
/// A larger tile saves more arithmetic but has more weights, which few tiles cannot repay fetching.
pub(super) fn best_tile(
    isa: Isa,
    window: Window,
    channels: [usize; 2],
    pixels: Option<usize>,
) -> Option<usize> {
    let plain = Window { size: [3, 3], strides: [1, 1], dilations: [1, 1] };
    if window != plain || channels[0].min(channels[1]) < 16 {
        return None;
    }
    let pairs = channels[0] * channels[1];
    // Networks commonly halve each side of the image as they double the channels.
    let pixels = pixels.unwrap_or((56 * 56 * 64 * 64) / pairs);
    let narrow = isa.lanes() < 16;
    match pixels {
        _ if pairs > 512 * 512 => None,
        _ if pixels >= 400 && pairs <= 256 * 256 => Some(4),
        _ if pixels >= 100 || (narrow && pixels >= 36 && pairs <= 256 * 512) => Some(2),
        _ => None,
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Winograd {
    /// One matrix for each point.
    pub(super) filter: PackedMatrix,
    tile: usize,
}

/// Calls a function that is generic over the vector and the side of the square of points.
macro_rules! dispatch_side {
    ($isa:expr, $tile:expr, $function:ident($($argument:expr),*)) => {
        match $tile {
            2 => dispatch!($isa, V => $function::<V, 4>($($argument),*)),
            _ => dispatch!($isa, V => $function::<V, 6>($($argument),*)),
        }
    };
}

impl Winograd {
    pub(super) fn new(
        team: Team,
        filter: &[f32],
        channels: [usize; 2],
        tile: usize,
    ) -> Result<Self, OutOfMemory> {
        let packing = Packing::panels(team.isa, channels[0], channels[1]);
        let mut packed = PackedMatrix::zeroed(packing, (tile + 2).pow(2))?;
        let (to, isa) = (packed.writable(), team.isa);
        // SAFETY: the filter has nine matrices of the packing's shape; tasks have rows of their own.
        team.split(channels[0], filter.len(), &|rows, _| unsafe {
            dispatch_side!(isa, tile, transform_filter(filter, &packing, rows, to));
        });
        Ok(Winograd { filter: packed, tile })
    }

    /// # Safety
    /// `input` and `target` must fit the geometry, whose output is not empty.
    pub(super) unsafe fn run(
        &self,
        cpu: &mut Cpu,
        input: &[f32],
        geometry: &Geometry,
        groups: usize,
        target: Target,
    ) -> Result<(), OutOfMemory> {
        let (isa, [inputs, outputs]) = (self.filter.isa(), self.filter.shape());
        let [down, across] = geometry.output.map(|pixels| pixels.div_ceil(self.tile));
        let (tiles, points) = (geometry.batch * down * across, (self.tile + 2).pow(2));
        let threads = cpu.team.threads();
        // Threads share nothing if each can have blocks of its own that repay reading all weights.
        let apart = tiles >= threads * OWN_TILES;
        let tile_floats = points * (geometry.channels + outputs);
        let block_tiles = if points * inputs * outputs <= CACHED_WEIGHTS {
            (CACHED_POINTS / tile_floats).max(12)
        } else {
            STREAMING_TILES
        };
        let blocks = tiles
            .div_ceil(block_tiles)
            .next_multiple_of(if apart { threads } else { 1 })
            .min(tiles);
        let layout = |channels: usize| {
            let row = channels.next_multiple_of(isa.lanes());
            // The odd line keeps the points from falling into one set of the cache.
            Ok((
                row,
                checked_product([tiles.div_ceil(blocks), row])?.next_multiple_of(2 * LINE_FLOATS)
                    + LINE_FLOATS,
            ))
        };
        let (input_layout, output_layout) = (layout(geometry.channels)?, layout(outputs)?);
        let zeros_at = checked_product([points, input_layout.1 + output_layout.1])?;
        let len = zeros_at + geometry.channels;
        let input = Shared::read_only(input);
        // SAFETY: the scratch has `len` floats that only this block uses, and blocks have tiles of
        // their own.
        let run_block = |team: Team, scratch: Shared, block: usize| unsafe {
            scratch.slice(zeros_at, geometry.channels).fill(0.0);
            let points_at =
                |start, (row, plane)| Points { data: scratch.offset(start), row, plane };
            let block = Block {
                geometry,
                tiles: part(tiles, blocks, block),
                grid: [down, across],
                input,
                zeros: scratch.offset(zeros_at),
                transformed: points_at(0, input_layout),
                mixed: points_at(points * input_layout.1, output_layout),
                outputs,
                target,
            };
            self.run_block(team.using(isa), &block, groups);
        };
        if apart {
            let (team, shares) = cpu.with_shares(len)?;
            team.run(blocks, &|block, worker| {
                run_block(Team::alone(isa), shares.of(worker), block)
            });
        } else {
            let scratch = Shared::new(cpu.scratch(len)?);
            (0..blocks).for_each(|block| run_block(cpu.team, scratch, block));
        }
        Ok(())
    }

    unsafe fn run_block(&self, team: Team, block: &Block, groups: usize) {
        let (isa, tile, [inputs, outputs]) = (team.isa, self.tile, self.filter.shape());
        let (tiles, points) = (block.tiles.len(), (tile + 2).pow(2));
        let Block { transformed, mixed, .. } = block;
        // SAFETY: in each phase tasks write tiles or points of their own, within the block's scratch
        // or its part of the target.
        unsafe {
            team.split(tiles, points * transformed.plane / 2, &|tiles, _| {
                dispatch_side!(isa, tile, transform_inputs(block, tiles));
            });
            team.split(
                points,
                points * tiles * inputs * outputs / (2 * isa.lanes()),
                &|points, _| {
                    for point in points {
                        let left = Left::matrix(
                            transformed.data.offset(point * transformed.plane),
                            inputs,
                            transformed.row,
                        );
                        let target =
                            Target::plain(mixed.data.offset(point * mixed.plane), mixed.row);
                        Product { rows: tiles, left, right: self.filter.right(point), target }
                            .run_groups(0..tiles, groups);
                    }
                },
            );
            team.split(tiles, points * mixed.plane / 2, &|tiles, _| {
                dispatch_side!(isa, tile, transform_outputs(isa, block, tiles));
            });
        }
    }
}

/// For each point a matrix, with a row of whole vectors for each tile.
struct Points {
    data: Shared,
    row: usize,
    plane: usize,
}

/// Tiles that go through the three phases together.
struct Block<'a> {
    geometry: &'a Geometry,
    tiles: Range<usize>,
    /// The tiles down and across an image.
    grid: [usize; 2],
    input: Shared,
    /// A pixel of padding.
    zeros: Shared,
    transformed: Points,
    mixed: Points,
    outputs: usize,
    target: Target,
}

impl Block<'_> {
    /// The image of the block's tile `index`, and its first output pixel.
    #[inline(always)]
    fn place(&self, index: usize, side: usize) -> (usize, usize, usize) {
        let ([down, across], tile) = (self.grid, self.tiles.start + index);
        (tile / across / down, tile / across % down * side, tile % across * side)
    }
}

#[inline(always)]
unsafe fn transform_filter<V: Vector, const SIDE: usize>(
    filter: &[f32],
    packing: &Packing,
    rows: Range<usize>,
    (to, plane): (Shared, usize),
) {
    let (tap, columns) = (packing.depth * packing.columns, packing.columns);
    for start in (0..columns).step_by(packing.panel) {
        let (offset, width) = packing.locate(start);
        for row in rows.clone() {
            for at in (0..width).step_by(V::LANES) {
                let (from, count) = (
                    filter[row * columns + start + at..].as_ptr(),
                    V::LANES.min(columns - start - at),
                );
                let to = to.at(offset + row * width + at);
                // SAFETY: the same place is valid in each tap's matrix, and in each point's.
                unsafe {
                    Stage::Filter.transform::<V, SIDE>(
                        #[inline(always)]
                        |y, x| V::load_first(from.add((y * 3 + x) * tap), count),
                        #[inline(always)]
                        |y, x, value| value.store(to.add((y * SIDE + x) * plane)),
                    );
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn transform_inputs<V: Vector, const SIDE: usize>(block: &Block, tiles: Range<usize>) {
    let Geometry { input: [height, width], channels, .. } = *block.geometry;
    let Points { data, row, plane } = block.transformed;
    for index in tiles {
        let (image, top, left) = block.place(index, SIDE - 2);
        let mut pixels = [[block.zeros.at(0); SIDE]; SIDE];
        for (dy, pixels) in pixels.iter_mut().enumerate() {
            let Some(y) = block.geometry.source(0, top + dy) else { continue };
            for (dx, pixel) in pixels.iter_mut().enumerate() {
                if let Some(x) = block.geometry.source(1, left + dx) {
                    *pixel = block.input.at(((image * height + y) * width + x) * channels);
                }
            }
        }
        // SAFETY: each pointer is to a whole pixel, and each point has a row for this tile.
        unsafe {
            for_vectors!(V, channels, |at, count| {
                let to = data.at(index * row + at);
                Stage::Input.transform::<V, SIDE>(
                    #[inline(always)]
                    |y, x| V::load_first(pixels[y][x].add(at), count),
                    #[inline(always)]
                    |y, x, value| value.store(to.add((y * SIDE + x) * plane)),
                )
            });
        }
    }
}

#[inline(always)]
unsafe fn transform_outputs<V: Vector, const SIDE: usize>(
    isa: Isa,
    block: &Block,
    tiles: Range<usize>,
) {
    let ([height, width], channels, target) = (block.geometry.output, block.outputs, block.target);
    let Points { data, row, plane } = block.mixed;
    let (in_registers, activation) = target.activation.split();

    for index in tiles {
        let (image, top, left) = block.place(index, SIDE - 2);
        let (tall, wide) = ((SIDE - 2).min(height - top), (SIDE - 2).min(width - left));
        let corner = ((image * height + top) * width + left) * channels;
        // SAFETY: each point has a row for this tile, and only pixels inside the image are written.
        unsafe {
            for_vectors!(V, channels, |at, count| {
                let from = data.at(index * row + at);
                let bias = match target.bias {
                    Some(bias) => V::load_first(bias.at(at), count),
                    None => V::zero(),
                };
                Stage::Output.transform::<V, SIDE>(
                    #[inline(always)]
                    |y, x| V::load_first(from.add((y * SIDE + x) * plane), count),
                    #[inline(always)]
                    |y, x, value| {
                        if y < tall && x < wide {
                            let at = corner + (y * width + x) * channels + at;
                            let mut value = value + bias;
                            if let Some(residual) = target.residual {
                                value = value + V::load_first(residual.at(at), count);
                            }
                            in_registers
                                .apply(std::array::from_mut(std::array::from_mut(&mut value)));
                            value.store_first(target.data.at(at), count);
                        }
                    },
                )
            });
            let runs = Runs { count: tall, len: wide * channels, stride: width * channels };
            activation.apply_in_place(isa, target.data.at(corner), runs);
        }
    }
}
