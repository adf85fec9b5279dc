//! Inputs large enough to be shared among threads, against obvious references.

use std::f64::consts::TAU;

use tenon_abi::{Bytes, Complex32, Tensor};

use crate::{assert_close, assert_refused, op, run, string};

fn wave(len: usize) -> Vec<f32> {
    (0..len).map(|i| ((i * i % 1009) as f32 / 500.0) - 1.0).collect()
}

/// One bin of the Fourier transform of `signal`, padded to `len`.
fn bin(signal: impl Iterator<Item = f64>, len: usize, k: usize) -> [f64; 2] {
    signal.enumerate().fold([0.0; 2], |[re, im], (i, x)| {
        let (sin, cos) = (-TAU * (i * k) as f64 / len as f64).sin_cos();
        [re + x * cos, im + x * sin]
    })
}

#[test]
fn every_row_of_a_batch_is_transformed() {
    let (signal, length) = (wave(6000 * 6), Tensor::vector(&[6]));
    let input = Tensor::from_slice(&[6000, 6], &signal).unwrap();
    let spectra = run(op("RFFT"), &[input, length.clone()]).unwrap().remove(0);
    let got: Vec<f32> =
        spectra.as_slice::<Complex32>().unwrap().iter().flat_map(|x| [x.re, x.im]).collect();
    let bins = signal
        .chunks(6)
        .flat_map(|row| (0..4).flat_map(|k| bin(row.iter().map(|&x| x.into()), 6, k)));
    assert_close(&got, &bins.map(|x| x as f32).collect::<Vec<_>>());
    assert_close(run(op("IRFFT"), &[spectra, length]).unwrap()[0].as_slice().unwrap(), &signal);
}

#[test]
fn every_frame_of_a_spectrogram_is_its_own() {
    let samples = wave(2 * 306);
    let node = op("AudioSpectrogram").with_attr("window_size", 6_i64).with_attr("stride", 3_i64);
    let got = run(node, &[Tensor::from_slice(&[306, 2], &samples).unwrap()]).unwrap().remove(0);
    let magnitude = |index: usize| {
        let (channel, frame, k) = (index / 505, index / 5 % 101, index % 5);
        let hann = |i| 0.5 - 0.5 * (TAU * i as f64 / 6.0).cos();
        let [re, im] =
            bin((0..6).map(|i| hann(i) * f64::from(samples[(frame * 3 + i) * 2 + channel])), 8, k);
        re.hypot(im) as f32
    };
    assert_close(got.as_slice().unwrap(), &(0..1010).map(magnitude).collect::<Vec<_>>());

    let mfcc =
        |spectra: Tensor| run(op("Mfcc"), &[spectra, Tensor::scalar(8000)]).unwrap().remove(0);
    let last_alone = mfcc(got.view(1005, &[1, 1, 5]).unwrap());
    assert_eq!(mfcc(got).view(201 * 13, &[1, 1, 13]).unwrap(), last_alone);
}

#[test]
fn segments_are_summed_across_tasks() {
    let ids: Vec<i32> = (0..30_000).map(|i| i / 3 * 2).collect();
    let rows: Vec<i32> = (0..30_000).map(|i| i % 7).collect();
    let inputs =
        [Tensor::vector(&[0, 1, 2, 3, 4, 5, 6]), Tensor::vector(&rows), Tensor::vector(&ids)];
    let mut sums = vec![0; 19_999];
    ids.iter().zip(&rows).for_each(|(&id, row)| sums[id as usize] += row);
    assert_eq!(run(op("SparseSegmentSum"), &inputs), Ok(vec![Tensor::vector(&sums)]));
}

#[test]
fn strings_keep_their_places() {
    let numbers = Tensor::vector(&(0..10_000).collect::<Vec<i32>>());
    let texts = run(op("AsString"), &[numbers]).unwrap();
    let joined = run(op("StringJoin"), &[texts[0].clone(), string("!")]).unwrap();
    let expected: Vec<Bytes> = (0..10_000).map(|i| format!("{i}!").into()).collect();
    assert_eq!(joined, [Tensor::vector(&expected)]);
}

#[test]
fn damaged_image_files_are_read_or_refused() {
    let pixels: Vec<u8> = wave(17 * 9 * 3).into_iter().map(|x| (x * 255.0) as u8).collect();
    let image = [Tensor::from_slice(&[17, 9, 3], &pixels).unwrap()];
    for encoder in
        [op("EncodeJpeg"), op("EncodeJpeg").with_attr("progressive", true), op("EncodePng")]
    {
        let file = run(encoder, &image).unwrap()[0].item::<Bytes>().unwrap().to_vec();
        for at in (0..file.len()).step_by(3) {
            assert_refused(run(op("DecodeImage"), &[string(&file[..at * 3 / 4])]), "file");
            let mut damaged = file.clone();
            damaged[at] ^= 0x04;
            let error = run(op("DecodeImage"), &[string(damaged)]).err();
            assert!(
                error.as_ref().is_none_or(|e| e.code() == tenon_abi::Code::InvalidArgument),
                "{error:?}"
            );
        }
    }
}
