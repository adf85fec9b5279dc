//! Sound: WAV files, spectrograms and cepstral coefficients.

mod mfcc;
mod spectrogram;
mod wav;

use crate::define::{Ops, kernel};
use crate::shapes::{dim, scalars, size_or_any};

pub fn define(ops: &mut Ops) {
    ops.pure(
        "AudioSpectrogram(input: float) -> (spectrogram: float) \
         [window_size: int; stride: int; magnitude_squared: bool = false]",
        spectrogram::shape,
        spectrogram::prepare,
    );
    ops.pure(
        "Mfcc(spectrogram: float, sample_rate: int32) -> (output: float) \
         [upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; \
         filterbank_channel_count: int = 40; dct_coefficient_count: int = 13]",
        |op| {
            let coefficients = size_or_any(op.attr("dct_coefficient_count")?);
            op.set_shape(0, [dim(op, 0, 0), dim(op, 0, 1), coefficients])
        },
        mfcc::prepare,
    );
    ops.pure(
        "DecodeWav(contents: string) -> (audio: float, sample_rate: int32) \
         [desired_channels: int = -1; desired_samples: int = -1]",
        |op| {
            op.scalars()?;
            let desired = [op.attr("desired_samples")?, op.attr("desired_channels")?];
            op.set_shape(0, desired.map(size_or_any))
        },
        wav::decode,
    );
    ops.pure("EncodeWav(audio: float, sample_rate: int32) -> (contents: string)", scalars, |_| {
        kernel(wav::encode)
    });
}
