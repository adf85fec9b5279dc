//! Maximum and average pooling of NHWC images.

use crate::cpu::Shared;
use crate::simd::{Vector, dispatch, for_vectors};
use crate::{Cpu, Geometry, Window};

/// What a pooling takes from its window. Padding counts for neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The largest value that is not NaN.
    Max,
    /// The mean.
    Average,
}

impl Cpu<'_> {
    /// Pools `input` into `output`.
    ///
    /// # Panics
    /// If the sizes do not agree, or the window is dilated.
    pub fn pool(
        &mut self,
        pooling: Pooling,
        window: &Window,
        input: &[f32],
        geometry: &Geometry,
        output: &mut [f32],
    ) {
        assert_eq!(window.dilations, [1, 1], "pooling is not dilated");
        geometry.assert_fits(input, output, geometry.channels);
        if output.is_empty() {
            return;
        }
        let (isa, [height, width]) = (self.team.isa, geometry.output);
        let (line_len, image_len) = (width * geometry.channels, input.len() / geometry.batch);
        let cycles = output.len().saturating_mul(window.taps()) / 8;
        let output = Shared::new(output);
        self.team.split(geometry.batch * height, cycles, &|lines, _| {
            for line in lines {
                let image = &input[line / height * image_len..][..image_len];
                // SAFETY: each task has lines of its own.
                let out = unsafe { output.slice(line * line_len, line_len) };
                match pooling {
                    Pooling::Max => dispatch!(isa, V => pool_line::<V, true>(window, image, geometry, line % height, out)),
                    Pooling::Average => dispatch!(isa, V => pool_line::<V, false>(window, image, geometry, line % height, out)),
                }
            }
        });
    }
}

#[inline(always)]
fn pool_line<V: Vector, const MAX: bool>(
    window: &Window,
    image: &[f32],
    geometry: &Geometry,
    y: usize,
    out: &mut [f32],
) {
    let (width, channels) = (geometry.input[1], geometry.channels);
    let covered = |axis: usize, position: usize| {
        let start = position.saturating_mul(window.strides[axis]);
        geometry.unpadded(axis, start..start.saturating_add(window.size[axis]))
    };
    let rows = covered(0, y);
    for (x, out) in out.chunks_exact_mut(channels).enumerate() {
        let columns = covered(1, x);
        let taps = V::splat((rows.len() * columns.len()) as f32);
        // SAFETY: the rows and columns are clipped to the image, and `count` to the pixel.
        unsafe {
            for_vectors!(V, channels, |at, count| {
                let mut result = V::splat(if MAX { f32::MIN } else { 0.0 });
                for row in rows.clone() {
                    for column in columns.clone() {
                        let value = V::load_first(
                            image.as_ptr().add((row * width + column) * channels + at),
                            count,
                        );
                        result = if MAX {
                            V::select(result.less(value), value, result)
                        } else {
                            result + value
                        };
                    }
                }
                if MAX { result } else { result / taps }
                    .store_first(out.as_mut_ptr().add(at), count)
            });
        }
    }
}
