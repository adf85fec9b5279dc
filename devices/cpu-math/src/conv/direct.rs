//! Convolution as a matrix product that reads each window where it lies.

use crate::buffer::checked_product;
use crate::cpu::{Shared, Team};
use crate::gemm::layout::{Grid, Left, Target};
use crate::gemm::pack::Packing;
use crate::gemm::product::Product;
use crate::{Cpu, Geometry, Matrix, OutOfMemory, PackedMatrix, Window};

pub(super) struct Direct {
    pub(super) filter: PackedMatrix,
    window: Window,
}

impl Direct {
    pub(super) fn new(team: Team, filter: Matrix, window: Window) -> Result<Self, OutOfMemory> {
        let [depth, outputs] = filter.shape();
        let run =
            if window.dilations[1] == 1 { depth / window.size[0] } else { depth / window.taps() };
        let packing = Packing::best(team.isa, depth, outputs, run);
        Ok(Direct { filter: PackedMatrix::with_packing(team, packing, filter)?, window })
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
        let (team, [height, width]) = (cpu.team, geometry.output);
        let reach = [self.window.reach(0, height)?, self.window.reach(1, width)?];
        let inside =
            geometry.padding == [0, 0] && (0..2).all(|axis| reach[axis] <= geometry.input[axis]);
        let left = if inside {
            self.windows(input, geometry.input, geometry, groups)
        } else {
            let len = checked_product([geometry.batch, reach[0], reach[1], geometry.channels])?;
            let padded = cpu.scratch.floats(len)?;
            pad(team, input, geometry, reach, padded);
            self.windows(padded, reach, geometry, groups)
        };
        let rows = geometry.batch * height * width;
        let product = Product { rows, left, right: self.filter.right(0), target };
        // SAFETY: every window lies inside the image that `left` describes, and tasks have rows of
        // their own.
        unsafe {
            if groups == 1 {
                product.run(team);
            } else {
                team.split(rows, product.cycles(), &|rows, _| product.run_groups(rows, groups));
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
