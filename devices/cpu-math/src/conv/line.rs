//! One line of a depthwise convolution, for one strip of channels.

use crate::activation::InRegisters;
use crate::simd::{Vector, dispatch, prefetch};
use crate::{Isa, Window};

/// The output pixels that are summed in registers together. Image widths are often multiples of it.
pub(super) const TILE_PIXELS: usize = 7;
/// The vectors in a strip of channels.
pub(super) const STRIP_VECTORS: usize = 2;

pub(super) struct Line<'a> {
    pub(super) window: &'a Window,
    /// For each row of taps, a padded line of pixels one strip wide, long enough for whole tiles.
    pub(super) sources: &'a [*const f32],
    /// One strip for each tap.
    pub(super) filter: *const f32,
    pub(super) bias: Option<*const f32>,
    pub(super) in_registers: InRegisters,
    pub(super) out: *mut f32,
    pub(super) out_stride: usize,
    pub(super) pixels: usize,
    /// How many of the strip's channels exist.
    pub(super) channels: usize,
}

impl Line<'_> {
    /// # Safety
    /// Every address that the line describes must be valid, and its output no other thread's.
    pub(super) unsafe fn convolve(&self, isa: Isa) {
        let Window { size, strides, dilations } = self.window;
        // SAFETY: as the caller promises.
        unsafe {
            match (size[1], strides[1], dilations[1]) {
                (3, 1, 1) => dispatch!(isa, V => self.tiles::<V, 3, 1>()),
                (3, 2, 1) => dispatch!(isa, V => self.tiles::<V, 3, 2>()),
                (5, 1, 1) => dispatch!(isa, V => self.tiles::<V, 5, 1>()),
                (5, 2, 1) => dispatch!(isa, V => self.tiles::<V, 5, 2>()),
                (7, 1, 1) => dispatch!(isa, V => self.tiles::<V, 7, 1>()),
                _ => dispatch!(isa, V => self.tiles::<V, 0, 0>()),
            }
        }
    }

    /// `TAPS` is zero for a window of any other kind.
    #[inline(always)]
    unsafe fn tiles<V: Vector, const TAPS: usize, const STRIDE: usize>(&self) {
        let strip = STRIP_VECTORS * V::LANES;
        let Line { out, out_stride, pixels, channels, .. } = *self;

        for channel in (0..channels).step_by(V::LANES) {
            let count = V::LANES.min(channels - channel);
            // SAFETY: as for `convolve`; only the pixels and channels that exist are written.
            unsafe {
                let bias = match self.bias {
                    Some(bias) => V::load_first(bias.add(channel), count),
                    None => V::zero(),
                };
                let mut first = 0;
                while first < pixels {
                    let out = out.add(first * out_stride + channel);
                    for pixel in 0..TILE_PIXELS {
                        prefetch(out.wrapping_add((pixel + pixels) * out_stride));
                    }
                    let mut sums = [bias; TILE_PIXELS];
                    let mut filter = self.filter.add(channel);
                    for source in self.sources {
                        let source = source.add(first * self.window.strides[1] * strip + channel);
                        match TAPS {
                            0 => add_any_taps(&mut sums, source, filter, self.window),
                            _ => add_taps::<V, TAPS, STRIDE>(&mut sums, source, filter),
                        }
                        filter = filter.wrapping_add(self.window.size[1] * strip);
                    }
                    self.in_registers.apply(std::array::from_mut(&mut sums));
                    for (pixel, sum) in sums.iter().enumerate() {
                        if first + pixel < pixels {
                            sum.store_first(out.add(pixel * out_stride), count);
                        }
                    }
                    first += TILE_PIXELS;
                }
            }
        }
    }
}

/// Adds one row of taps, loading each input pixel once.
#[inline(always)]
unsafe fn add_taps<V: Vector, const TAPS: usize, const STRIDE: usize>(
    sums: &mut [V; TILE_PIXELS],
    source: *const f32,
    filter: *const f32,
) {
    let strip = STRIP_VECTORS * V::LANES;
    let mut weights = [V::zero(); TAPS];
    // SAFETY: as for `Line::convolve`.
    unsafe {
        for (tap, weight) in weights.iter_mut().enumerate() {
            *weight = V::load(filter.add(tap * strip));
        }
        // The compiler merges the loads that neighbouring sums have in common.
        for (pixel, sum) in sums.iter_mut().enumerate() {
            for (tap, &weight) in weights.iter().enumerate() {
                *sum = V::load(source.add((pixel * STRIDE + tap) * strip)).mul_add(weight, *sum);
            }
        }
    }
}

#[inline(always)]
unsafe fn add_any_taps<V: Vector>(
    sums: &mut [V; TILE_PIXELS],
    source: *const f32,
    filter: *const f32,
    window: &Window,
) {
    let strip = STRIP_VECTORS * V::LANES;
    for tap in 0..window.size[1] {
        // SAFETY: as for `Line::convolve`.
        unsafe {
            let weight = V::load(filter.add(tap * strip));
            for (pixel, sum) in sums.iter_mut().enumerate() {
                let x = pixel * window.strides[1] + tap * window.dilations[1];
                *sum = V::load(source.add(x * strip)).mul_add(weight, *sum);
            }
        }
    }
}
