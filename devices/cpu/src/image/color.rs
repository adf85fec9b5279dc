//! Colour spaces, and adjustments of hue, saturation and contrast.

use tenon_abi::{Registrar, Result, Tensor, ensure};

use crate::numeric::{
    Cx, Ordered, Real, compute, dispatch, kernels, map1, map2, rows, scalar, vectorised,
};
use crate::reduce::sum;

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "RGBToHSV", |_| {
        compute(|cx, [x]| Ok([dispatch!(floats, x.dtype(), T => recolor(cx, &x, 1, to_hsv::<T>))?]))
    });
    kernels(registrar, "HSVToRGB", |_| {
        compute(|cx, [x]| {
            Ok([dispatch!(floats, x.dtype(), T => recolor(cx, &x, 1, from_hsv::<T>))?])
        })
    });
    kernels(registrar, "AdjustHue", |_| {
        compute(|cx, [x, delta]| {
            let delta = scalar("delta", &delta)? as f32;
            Ok([recolor(
                cx,
                &x,
                3,
                #[inline(always)]
                |rgb: [f32; 3]| {
                    let (hue, low, high) = hue_and_range(rgb);
                    from_hue(hue + delta - (hue + delta).floor(), low, high - low)
                },
            )?])
        })
    });
    kernels(registrar, "AdjustSaturation", |_| {
        compute(|cx, [x, scale]| {
            let scale = scalar("scale", &scale)? as f32;
            Ok([recolor(
                cx,
                &x,
                3,
                #[inline(always)]
                |rgb: [f32; 3]| {
                    let [hue, saturation, value] = to_hsv(rgb);
                    from_hsv([hue, (saturation * scale).larger(0.0).smaller(1.0), value])
                },
            )?])
        })
    });
    kernels(registrar, "AdjustContrastv2", |_| {
        compute(|cx, [x, factor]| {
            let (factor, rank) = (scalar("contrast_factor", &factor)? as f32, x.rank());
            ensure!(
                rank >= 3,
                "images must have a height, a width and channels, not the shape {:?}",
                x.shape()
            );
            let count = (x.shape()[rank - 3] * x.shape()[rank - 2]) as f32;
            // Rows are summed first, since they are longer than pixels.
            let sums = sum(cx, &sum(cx, &x, &|axis| axis == rank - 3)?, &|axis| axis == rank - 2)?;
            let means = map1(cx, &sums, move |sum: f32| sum / count)?;
            let row = crate::copy::broadcast_to(
                cx,
                &means,
                &crate::args::resized(x.shape(), rank - 3, 1),
            )?;
            Ok([map2(cx, [&x, &row], move |x: f32, mean| (x - mean) * factor + mean)?])
        })
    });
}

/// A function of each pixel of a tensor of at least this rank.
fn recolor<T: Real>(
    cx: &Cx,
    x: &Tensor,
    rank: usize,
    function: impl Fn([T; 3]) -> [T; 3] + Sync,
) -> Result<Tensor> {
    const RUN: usize = 3 * 1024;
    let shape = x.shape();
    ensure!(
        x.rank() >= rank && shape.last() == Some(&3),
        "expected images of 3 channels, not the shape {shape:?}"
    );
    let values = x.as_slice::<T>()?;
    rows(cx, shape, RUN, 8 * RUN, |run, to: &mut [T]| {
        let pairs = to.as_chunks_mut().0.iter_mut().zip(values[run * RUN..].as_chunks().0);
        vectorised(
            #[inline(always)]
            || {
                for (to, &pixel) in pairs {
                    *to = function(pixel);
                }
            },
        );
    })
}

/// The hue from zero to one, and the lowest and highest of the channels.
#[inline(always)]
fn hue_and_range<T: Real>([red, green, blue]: [T; 3]) -> (T, T, T) {
    let (low, high) = (red.smaller(green).smaller(blue), red.larger(green).larger(blue));
    let others = if green == high {
        (blue - red, T::of(2.0 / 6.0))
    } else {
        (red - green, T::of(4.0 / 6.0))
    };
    let (lean, primary) = if red == high { (green - blue, T::ZERO) } else { others };
    let hue = if high > low { lean / (high - low) * T::of(1.0 / 6.0) + primary } else { T::ZERO };
    (if hue < T::ZERO { hue + T::ONE } else { hue }, low, high)
}

#[inline(always)]
fn from_hue<T: Real>(hue: T, low: T, range: T) -> [T; 3] {
    let distance = |primary: f64| (hue * T::of(6.0) - T::of(primary)).abs();
    let channel = |share: T| low + range * share.larger(T::ZERO).smaller(T::ONE);
    [
        channel(distance(3.0) - T::ONE),
        channel(T::of(2.0) - distance(2.0)),
        channel(T::of(2.0) - distance(4.0)),
    ]
}

#[inline(always)]
fn to_hsv<T: Real>(rgb: [T; 3]) -> [T; 3] {
    let (hue, low, high) = hue_and_range(rgb);
    [hue, if high > T::ZERO { (high - low) / high } else { T::ZERO }, high]
}

#[inline(always)]
fn from_hsv<T: Real>([hue, saturation, value]: [T; 3]) -> [T; 3] {
    from_hue(hue, (T::ONE - saturation) * value, saturation * value)
}
