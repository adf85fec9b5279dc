//! Convolution as a matrix product that reads each window where it lies.

use crate::buffer::checked_product;
use crate::cpu::{Shared, Team};
use crate::gemm::layout::{Grid, Left, Target};
use crate::gemm::pack::Packing;
use crate::gemm::product::Product;
use crate::{Cpu, Geometry, Matrix, OutOfMemory, PackedMatrix, Reduction, Window};

/// The most columns that a spread filter has.
const SPREAD_COLUMNS: usize = 32;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Direct {
    filter: PackedMatrix,
    /// For a long filter with too few output channels to fill the vectors: copies of it, each moved
    /// on by one stride, that compute several neighbouring pixels as the columns of one row.
    spread: Option<PackedMatrix>,
    window: Window,
}

impl Direct {
    pub(super) fn new(
        team: Team,
        filter: &[f32],
        window: Window,
        outputs: usize,
    ) -> Result<Self, OutOfMemory> {
        let depth = filter.len() / outputs;
        let run = depth / if window.dilations[1] == 1 { window.size[0] } else { window.taps() };
        let packing = Packing::best(team.isa, depth, outputs, run);
        Ok(Direct {
            filter: PackedMatrix::with_packing(team, packing, Matrix::new(filter, depth, outputs))?,
            spread: spread(team, filter, &window, outputs)?,
            window,
        })
    }

    pub(super) fn scale_channels(&mut self, cpu: &mut Cpu, scales: &[f32]) {
        self.filter.scale_columns(cpu, scales);
        if let Some(spread) = &mut self.spread {
            spread.scale_columns(cpu, &scales.repeat(spread.shape()[1] / scales.len()));
        }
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
        let spread = match &self.spread {
            // The zeros of a spread filter would carry an infinity or a NaN to other pixels.
            Some(spread) if groups == 1 && is_finite(cpu, input)? => Some(spread),
            _ => None,
        };
        let (team, [height, width]) = (cpu.team, geometry.output);
        let reach = [self.window.reach(0, height)?, self.window.reach(1, width)?];
        let inside =
            geometry.padding == [0, 0] && (0..2).all(|axis| reach[axis] <= geometry.input[axis]);
        let left = if inside {
            self.windows(input, geometry.input, geometry, groups)
        } else {
            let len = checked_product([geometry.batch, reach[0], reach[1], geometry.channels])?;
            let padded = cpu.scratch(len)?;
            pad(team, input, geometry, reach, padded);
            self.windows(padded, reach, geometry, groups)
        };
        let rows = geometry.batch * height * width;
        let product = Product { rows, left, right: self.filter.right(0), target };
        // SAFETY: every window lies inside the image that `left` describes, and tasks have rows of
        // their own.
        unsafe {
            match (spread, groups) {
                (Some(spread), _) => run_spread(team, &product, spread),
                (None, 1) => product.run(team),
                _ => {
                    team.split(rows, product.cycles(), &|rows, _| product.run_groups(rows, groups))
                }
            }
        }
        Ok(())
    }

    /// The windows over images of `size`, as the rows of a matrix.
    fn windows(
        &self,
        images: &[f32],
        size: [usize; 2],
        geometry: &Geometry,
        groups: usize,
    ) -> Left {
        let Window { size: [tall, wide], strides, dilations } = self.window;
        let (pixel, line) = (geometry.channels, size[1] * geometry.channels);
        // A step that is never taken may be of any size.
        let rows = Grid {
            width: geometry.output[1],
            height: geometry.output[0],
            step: strides[1].min(size[1]) * pixel,
            line_step: strides[0].min(size[0]) * line,
            plane_step: size[0] * line,
        };
        let (across, down) = (dilations[1].min(size[1]) * pixel, dilations[0].min(size[0]) * line);
        let (segments, segment_count, segment_len) = if dilations[1] == 1 && groups == 1 {
            (Grid::even(down), tall, wide * pixel)
        } else {
            (Grid::lines(wide, across, down), tall * wide, pixel / groups)
        };
        Left { data: Shared::read_only(images), rows, segments, segment_count, segment_len }
    }
}

fn is_finite(cpu: &mut Cpu, values: &[f32]) -> Result<bool, OutOfMemory> {
    let mut sum = [0.0];
    cpu.reduce(Reduction::Sum, values, [1, values.len(), 1], &mut sum)?;
    Ok(sum[0].is_finite())
}

/// The filter spread over two vectors of columns, unless that would be mostly zeros.
fn spread(
    team: Team,
    filter: &[f32],
    window: &Window,
    outputs: usize,
) -> Result<Option<PackedMatrix>, OutOfMemory> {
    let ([tall, wide], stride) = (window.size, window.strides[1]);
    let pixels = SPREAD_COLUMNS.min(2 * team.isa.lanes()) / outputs;
    if pixels < 2 || window.dilations[1] > 1 || (pixels - 1).saturating_mul(stride) > wide / 3 {
        return Ok(None);
    }
    let (inputs, columns) = (filter.len() / window.taps() / outputs, pixels * outputs);
    let line = (wide + (pixels - 1) * stride) * inputs;
    let mut copies = vec![0.0; tall * line * columns];
    for (row, weights) in filter.chunks_exact(outputs).enumerate() {
        for pixel in 0..pixels {
            let moved =
                row / (wide * inputs) * line + row % (wide * inputs) + pixel * stride * inputs;
            copies[moved * columns + pixel * outputs..][..outputs].copy_from_slice(weights);
        }
    }
    let packing = Packing::panels(team.isa, tall * line, columns);
    PackedMatrix::with_packing(team, packing, Matrix::new(&copies, tall * line, columns)).map(Some)
}

/// Computes what `plain` would: most of each line with `spread`, and what is left over as it is.
unsafe fn run_spread(team: Team, plain: &Product, spread: &PackedMatrix) {
    let Product { left, target, .. } = *plain;
    let ([depth, columns], outputs, width) =
        (spread.shape(), plain.right.packing.columns, left.rows.width);
    let (pixels, lines) = (columns / outputs, plain.rows / width);
    // `count` rows from each line, `pixels` apart from pixel `first` on.
    let part = |first: usize, count: usize, pixels: usize| Product {
        rows: lines * count,
        left: Left {
            data: left.data.offset(first * left.rows.step),
            rows: Grid { width: count, step: pixels * left.rows.step, ..left.rows },
            ..left
        },
        target: Target {
            rows: Grid::lines(count, pixels * outputs, width * outputs),
            bias: target.bias,
            ..target.skip_columns(first * outputs)
        },
        ..*plain
    };
    let mut most = Product { right: spread.right(0), ..part(0, width / pixels, pixels) };
    most.left.segment_len = depth / left.segment_count;
    // SAFETY: there is a bias for each output channel, and the two parts cover each pixel once.
    unsafe {
        let repeat = |bias: Shared| std::array::from_fn(|column| *bias.at(column % outputs));
        let biases: Option<[f32; SPREAD_COLUMNS]> = target.bias.map(repeat);
        most.target.bias = biases.as_ref().map(|biases| Shared::read_only(biases));
        most.run(team);
        part(width - width % pixels, width % pixels, 1).run(team);
    }
}

/// Copies the images into ones of `size`, with zeros around them.
fn pad(team: Team, input: &[f32], geometry: &Geometry, size: [usize; 2], padded: &mut [f32]) {
    let Geometry { input: [height, width], channels, .. } = *geometry;
    let (line_len, cycles) = (size[1] * channels, padded.len() / 2);
    let (before, kept) = (
        geometry.padding[1].min(size[1]) * channels,
        geometry.unpadded(1, 0..size[1]).len() * channels,
    );
    let padded = Shared::new(padded);
    team.split(geometry.batch * size[0], cycles, &|lines, _| {
        for index in lines {
            // SAFETY: each task has lines of its own.
            let line = unsafe { padded.slice(index * line_len, line_len) };
            let Some(y) = geometry.source(0, index % size[0]) else {
                line.fill(0.0);
                continue;
            };
            let start = (index / size[0] * height + y) * width * channels;
            line[..before].fill(0.0);
            line[before..][..kept].copy_from_slice(&input[start..][..kept]);
            line[before + kept..].fill(0.0);
        }
    });
}
