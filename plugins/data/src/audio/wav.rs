//! WAV files of 16-bit samples, the only kind that TensorFlow reads and writes.

use tenon_abi::{Bytes, Call, DType, Node, Result, Tensor, bail, ensure, status};

use crate::define::{Kernel, kernel};
use crate::tensors::{dims, scalar, size, string};

const FULL_SCALE: f32 = 32768.0;
const PCM: u16 = 1;
/// The bytes from `WAVE` to the first sample, in a file that we write.
const HEADER_LEN: u32 = 36;

pub fn decode(node: &Node) -> Result<Kernel> {
    let desired = |name| match node.attr(name)? {
        -1 => Ok(None),
        value => size(value, name).map(Some),
    };
    let (channels, frames) = (desired("desired_channels")?, desired("desired_samples")?);
    kernel(move |call| {
        let [contents] = call.take_inputs()?;
        let wav = Wav::parse(scalar::<Bytes>(&contents, "contents")?)?;
        let stored = wav.samples.chunks_exact(wav.channels);
        let channels = channels.unwrap_or(wav.channels);
        let mut audio = call.zeros(DType::F32, &[frames.unwrap_or(stored.len()), channels])?;
        let levels = audio.as_mut_slice::<f32>()?;
        let level = |&sample| f32::from(i16::from_le_bytes(sample)) / FULL_SCALE;
        if channels == wav.channels {
            levels.iter_mut().zip(wav.samples).for_each(|(to, from)| *to = level(from));
        } else {
            for (frame, stored) in levels.chunks_exact_mut(channels.max(1)).zip(stored) {
                for (channel, to) in frame.iter_mut().enumerate() {
                    *to = level(&stored[channel.min(wav.channels - 1)]);
                }
            }
        }
        Ok(vec![audio, Tensor::scalar(wav.rate as i32)])
    })
}

struct Wav<'a> {
    channels: usize,
    rate: u32,
    /// Whole frames only.
    samples: &'a [[u8; 2]],
}

impl<'a> Wav<'a> {
    fn parse(file: &'a [u8]) -> Result<Self> {
        let is_wav = file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE");
        ensure!(is_wav, "this is not a WAV file; convert it to one with 16-bit samples");
        let (format, data) = (chunk(&file[12..], "fmt ")?, chunk(&file[12..], "data")?);
        let &[kind, channels, rate_low, rate_high, _, _, _, bits, ..] = format.as_chunks().0 else {
            bail!(InvalidArgument, "the WAV file's format chunk is too short");
        };
        let [kind, channels, rate_low, rate_high, bits] =
            [kind, channels, rate_low, rate_high, bits].map(u16::from_le_bytes);
        ensure!(
            kind == PCM && bits == 16 && channels > 0,
            "the WAV file has {channels} channels of {bits} bits in format {kind}; \
             convert it to 16-bit PCM"
        );
        let (channels, samples) = (usize::from(channels), data.as_chunks().0);
        let rate = u32::from(rate_high) << 16 | u32::from(rate_low);
        Ok(Self { channels, rate, samples: &samples[..samples.len() / channels * channels] })
    }
}

fn chunk<'a>(mut chunks: &'a [u8], wanted: &str) -> Result<&'a [u8]> {
    let mut next = || {
        let id = chunks.split_off(..4)?;
        let len = u32::from_le_bytes(chunks.split_off(..4)?.try_into().ok()?) as usize;
        let body = chunks.split_off(..len)?;
        let _padding = chunks.split_off(..len % 2);
        Some((id, body))
    };
    let found = std::iter::from_fn(&mut next).find(|(id, _)| *id == wanted.as_bytes());
    let truncated =
        || status!(InvalidArgument, "the WAV file is truncated: it has no whole {wanted:?} chunk");
    found.map(|(_, body)| body).ok_or_else(truncated)
}

pub fn encode(call: &mut Call) -> Result<Vec<Tensor>> {
    let [audio, rate] = call.take_inputs()?;
    let [_, channels] = dims(&audio, "audio")?;
    let rate = *scalar::<i32>(&rate, "sample_rate")?;
    ensure!(rate > 0, "sample_rate must be positive, not {rate}");
    ensure!((1..=0xffff).contains(&channels), "a WAV file cannot have {channels} channels");
    ensure!(
        audio.len() < (u32::MAX / 2 - HEADER_LEN) as usize,
        "the audio is too long for a WAV file"
    );
    let (rate, frame_len, data_len) = (rate as u32, 2 * channels as u32, 2 * audio.len() as u32);
    let mut file = [
        *b"RIFF",
        (HEADER_LEN + data_len).to_le_bytes(),
        *b"WAVE",
        *b"fmt ",
        16_u32.to_le_bytes(),
        ((channels as u32) << 16 | u32::from(PCM)).to_le_bytes(),
        rate.to_le_bytes(),
        rate.wrapping_mul(frame_len).to_le_bytes(),
        (16 << 16 | frame_len & 0xffff).to_le_bytes(),
        *b"data",
        data_len.to_le_bytes(),
    ]
    .concat();
    let header_len = file.len();
    file.resize(header_len + data_len as usize, 0);
    for (sample, level) in
        file[header_len..].as_chunks_mut().0.iter_mut().zip(audio.as_slice::<f32>()?)
    {
        // `round` would be a call into the C library.
        let level = f64::from(level * FULL_SCALE);
        *sample = ((level + 0.5_f64.copysign(level)) as i16).to_le_bytes();
    }
    Ok(vec![string(file)])
}
