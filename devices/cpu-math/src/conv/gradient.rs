//! The gradient of a convolution's filter, from an input that is read where it lies.
//!
//! Each tap's part is a sum over pixels of the outer product of an input pixel and an output pixel.

use std::ops::Range;

use crate::Cpu;
use crate::cpu::Shared;
use crate::simd::{Vector, dispatch};

/// About how many floats of both images a band has, so that it stays in the L2 cache.
const BAND_FLOATS: usize = 32 * 1024;
/// The input channels of a register tile.
const TILE_ROWS: usize = 4;

/// Consecutive output pixels of one line, and the input pixels that one tap pairs them with.
#[derive(Clone, Copy, Debug)]
pub struct Pairs {
    /// The first input pixel, counted through the batch.
    pub input: usize,
    /// The first output pixel.
    pub output: usize,
    /// How many there are of each.
    pub count: usize,
}

/// What the gradient of a filter is computed from.
pub struct FilterGradient<'a> {
    /// The convolution's input.
    pub input: &'a [f32],
    /// The gradient of its output.
    pub output: &'a [f32],
    /// The channels of a pixel of each.
    pub channels: [usize; 2],
    /// The input pixels from one of some [`Pairs`] to the next.
    pub stride: usize,
    /// How many lines the output has, through the batch.
    pub lines: usize,
    /// The pairs of a tap and a line, unless it reads only padding there.
    pub pairs: &'a (dyn Fn(usize, usize) -> Option<Pairs> + Sync),
}

impl Cpu<'_> {
    /// Adds to `gradient`, which is laid out as taps, input channels and output channels.
    ///
    /// # Panics
    /// If there are no channels, the taps are not whole, or some pairs lie outside the images.
    pub fn add_filter_gradient(&mut self, job: &FilterGradient, gradient: &mut [f32]) {
        let (isa, [inputs, outputs]) = (self.team.isa, job.channels);
        assert!(gradient.len().is_multiple_of(inputs * outputs), "the taps are whole");
        let (taps, tiles) = (gradient.len() / (inputs * outputs), inputs.div_ceil(TILE_ROWS));
        let line_floats = (job.input.len() + job.output.len()) / job.lines.max(1);
        let band = (BAND_FLOATS / line_floats.max(1)).max(1);
        let cycles = job.output.len().saturating_mul(taps * inputs) / isa.lanes();
        let parts = self.team.threads_for(cycles).min(taps * tiles);
        let gradient = Shared::new(gradient);
        self.team.run(parts, &|part, _| {
            let (items, mut pairs) = (crate::cpu::part(taps * tiles, parts, part), Vec::new());
            for first in (0..job.lines).step_by(band) {
                for item in items.clone() {
                    let (tap, row) = (item / tiles, item % tiles * TILE_ROWS);
                    if row == 0 || item == items.start {
                        job.collect(tap, first..job.lines.min(first + band), &mut pairs);
                    }
                    let rows = row..inputs.min(row + TILE_ROWS);
                    // SAFETY: each item is rows of its own, and `collect` has checked the pairs.
                    unsafe {
                        let sums =
                            gradient.slice((tap * inputs + row) * outputs, rows.len() * outputs);
                        dispatch!(isa, V => job.add_rows::<V>(&pairs, rows, sums));
                    }
                }
            }
        });
    }
}

impl FilterGradient<'_> {
    fn collect(&self, tap: usize, lines: Range<usize>, all: &mut Vec<Pairs>) {
        let pixels = [self.input.len() / self.channels[0], self.output.len() / self.channels[1]];
        all.clear();
        all.extend(
            lines.filter_map(|line| (self.pairs)(tap, line)).filter(|pairs| pairs.count > 0),
        );
        for &Pairs { input, output, count } in &*all {
            let last = input.saturating_add((count - 1).saturating_mul(self.stride));
            assert!(
                last < pixels[0] && output.saturating_add(count) <= pixels[1],
                "pairs are inside"
            );
        }
    }

    /// # Safety
    /// The pairs must lie inside the images, and `sums` be these input channels of one tap.
    #[inline(always)]
    unsafe fn add_rows<V: Vector>(&self, pairs: &[Pairs], rows: Range<usize>, sums: &mut [f32]) {
        let outputs = self.channels[1];
        let mut column = 0;
        while column < outputs {
            // SAFETY: as the caller promises.
            column += unsafe {
                match (outputs - column).div_ceil(V::LANES) {
                    1 => self.add_tile::<V, 1>(pairs, &rows, column, sums),
                    4.. if const { V::PANEL_VECTORS >= 4 } => {
                        self.add_tile::<V, 4>(pairs, &rows, column, sums)
                    }
                    _ => self.add_tile::<V, 2>(pairs, &rows, column, sums),
                }
            };
        }
    }

    /// Adds to the columns from `column` on, of which the last vector must have one at least.
    /// Returns how many they were.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
    unsafe fn add_tile<V: Vector, const VECTORS: usize>(
        &self,
        pairs: &[Pairs],
        rows: &Range<usize>,
        column: usize,
        sums: &mut [f32],
    ) -> usize {
        let [inputs, outputs] = self.channels;
        let columns = (outputs - column).min(VECTORS * V::LANES);
        let lanes = |v: usize| if v + 1 < VECTORS { V::LANES } else { columns - v * V::LANES };
        // A tile with too few rows computes its last one again.
        let channels: [usize; TILE_ROWS] =
            std::array::from_fn(|row| (rows.start + row).min(rows.end - 1));
        let (mut tile, step) =
            ([[V::zero(); VECTORS]; TILE_ROWS], self.stride.wrapping_mul(inputs));
        // SAFETY: as for `add_rows`; only the channels that exist are read and written.
        unsafe {
            for pairs in pairs {
                let mut x = self.input.as_ptr().add(pairs.input * inputs);
                let mut dy = self.output.as_ptr().add(pairs.output * outputs + column);
                for _ in 0..pairs.count {
                    let mut factors = [V::zero(); VECTORS];
                    for v in 0..VECTORS {
                        factors[v] = V::load_first(dy.add(v * V::LANES), lanes(v));
                    }
                    for row in 0..TILE_ROWS {
                        let value = V::splat(*x.add(channels[row]));
                        for v in 0..VECTORS {
                            tile[row][v] = value.mul_add(factors[v], tile[row][v]);
                        }
                    }
                    (x, dy) = (x.wrapping_add(step), dy.wrapping_add(outputs));
                }
            }
            for row in 0..TILE_ROWS {
                for v in 0..VECTORS {
                    if row < rows.len() {
                        let sum = sums.as_mut_ptr().add(row * outputs + column + v * V::LANES);
                        (V::load_first(sum, lanes(v)) + tile[row][v]).store_first(sum, lanes(v));
                    }
                }
            }
        }
        columns
    }
}
