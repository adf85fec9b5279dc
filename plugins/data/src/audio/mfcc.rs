//! Mel-frequency cepstral coefficients: triangular filters, a logarithm and a cosine transform.

use std::f64::consts::PI;

use tenon_abi::{DType, Node, Result, ensure};

use crate::define::{Kernel, kernel};
use crate::tensors::{dims, scalar};

const ENERGY_FLOOR: f64 = 1e-12;
const FRAMES_PER_TASK: usize = 64;
/// Far more than any spectrum has bins to fill.
const MAX_FILTERS: usize = 1024;

pub fn prepare(node: &Node) -> Result<Kernel> {
    let limit = |name| node.attr::<f32>(name).map(f64::from);
    let (low, high) = (limit("lower_frequency_limit")?, limit("upper_frequency_limit")?);
    let filters: usize = node.attr("filterbank_channel_count")?;
    let coefficients: usize = node.attr("dct_coefficient_count")?;
    ensure!(0.0 <= low && low < high, "the frequency limits {low} and {high} must ascend from 0");
    ensure!(
        1 <= coefficients && coefficients <= filters && filters <= MAX_FILTERS,
        "dct_coefficient_count ({coefficients}) must be from 1 to filterbank_channel_count \
         ({filters}), and that at most {MAX_FILTERS}"
    );
    let cosines = cosine_table(coefficients, filters);
    kernel(move |call| {
        let [spectrogram, rate] = call.take_inputs()?;
        let [channels, frames, bins] = dims(&spectrogram, "spectrogram")?;
        let rate = *scalar::<i32>(&rate, "sample_rate")?;
        ensure!(rate > 0, "sample_rate must be positive, not {rate}");
        ensure!(bins >= 2, "the spectrogram must have at least 2 bins, not {bins}");
        let mut output = call.allocate(DType::F32, &[channels, frames, coefficients])?;
        let (powers, rows) = (spectrogram.as_slice::<f32>()?, output.as_mut_slice::<f32>()?);
        let bin_width = 0.5 * f64::from(rate) / (bins - 1) as f64;
        if rows.is_empty() || (high / bin_width) as usize >= bins {
            // TensorFlow's answer when the filters reach above the spectrum.
            rows.fill(0.0);
            return Ok(vec![output]);
        }
        let shares = shares(low, high, filters, bin_width);
        call.parallel_chunks(rows, FRAMES_PER_TASK * coefficients, |start, chunk| {
            let spectra = powers.chunks_exact(bins).skip(start / coefficients);
            let mut energies = vec![0.0; filters + 2];
            for (row, spectrum) in chunk.chunks_exact_mut(coefficients).zip(spectra) {
                let energies = log_energies(spectrum, &shares, &mut energies);
                for (coefficient, cosines) in row.iter_mut().zip(cosines.chunks_exact(filters)) {
                    *coefficient =
                        cosines.iter().zip(energies).map(|(a, b)| a * b).sum::<f64>() as f32;
                }
            }
            Ok(())
        })?;
        Ok(vec![output])
    })
}

fn cosine_table(coefficients: usize, filters: usize) -> Vec<f64> {
    let (scale, step) = ((2.0 / filters as f64).sqrt(), PI / filters as f64);
    let row = |i| (0..filters).map(move |j| scale * (i as f64 * step * (j as f64 + 0.5)).cos());
    (0..coefficients).flat_map(row).collect()
}

/// How a bin is shared between the peaks on either side of it. Peak 0 is the lower limit, and the
/// filters' peaks follow, evenly spaced in mels.
struct Share {
    bin: usize,
    peak_below: usize,
    weight_below: f64,
}

fn shares(low: f64, high: f64, filters: usize, bin_width: f64) -> Vec<Share> {
    let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
    let spacing = (mel(high) - mel(low)) / (filters + 1) as f64;
    let (first, last) = ((1.5 + low / bin_width) as usize, (high / bin_width) as usize);
    let share = |bin| {
        let position = (mel(bin as f64 * bin_width) - mel(low)) / spacing;
        let peak_below = (position as usize).min(filters);
        Share { bin, peak_below, weight_below: (peak_below + 1) as f64 - position }
    };
    (first..=last).map(share).collect()
}

/// `peaks` is scratch: a place for each filter, and for the two limits.
fn log_energies<'a>(spectrum: &[f32], shares: &[Share], peaks: &'a mut [f64]) -> &'a [f64] {
    peaks.fill(0.0);
    for share in shares {
        let magnitude = f64::from(spectrum[share.bin]).sqrt();
        peaks[share.peak_below] += magnitude * share.weight_below;
        peaks[share.peak_below + 1] += magnitude - magnitude * share.weight_below;
    }
    let filters = 1..peaks.len() - 1;
    for energy in &mut peaks[filters.clone()] {
        *energy = if *energy < ENERGY_FLOOR { ENERGY_FLOOR } else { *energy }.ln();
    }
    &peaks[filters]
}
