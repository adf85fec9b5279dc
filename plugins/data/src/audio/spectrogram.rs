//! The power spectrum of each Hann-windowed frame of a signal.

use std::f64::consts::TAU;

use tenon_abi::{Call, DType, Infer, Node, Result, Tensor, ensure};

use crate::define::{Kernel, kernel};
use crate::fft::{self, RealPlan};
use crate::shapes::{ANY, dim};
use crate::tensors::dims;

const FRAMES_PER_TASK: usize = 32;

#[derive(Clone, Copy)]
struct Framing {
    window: usize,
    stride: usize,
}

impl Framing {
    fn of(node: &Node) -> Result<Self> {
        let (window, stride) = (node.attr("window_size")?, node.attr("stride")?);
        ensure!(
            (2..=1 << 30).contains(&window),
            "window_size must be from 2 to 2^30, not {window}"
        );
        ensure!(stride >= 1, "stride must be at least 1");
        Ok(Self { window, stride })
    }

    fn frames(self, samples: usize) -> usize {
        samples.checked_sub(self.window).map_or(0, |spare| spare / self.stride + 1)
    }

    fn padded(self) -> usize {
        self.window.next_power_of_two()
    }

    fn bins(self) -> usize {
        self.padded() / 2 + 1
    }
}

pub fn shape(op: &mut Infer) -> Result<()> {
    let framing = Framing::of(op.node)?;
    let frames = dim(op, 0, 0).size().map_or(ANY, |samples| framing.frames(samples).into());
    op.set_shape(0, [dim(op, 0, 1), frames, framing.bins().into()])
}

pub fn prepare(node: &Node) -> Result<Kernel> {
    let (framing, squared) = (Framing::of(node)?, node.attr("magnitude_squared")?);
    // Made by the first input that fills a window, so that an attribute alone allocates nothing.
    let prepared = std::sync::OnceLock::new();
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let [samples, channels] = dims(&input, "input")?;
        let shape = [channels, framing.frames(samples), framing.bins()];
        let mut output = call.allocate(DType::F32, &shape)?;
        if !output.is_empty() {
            let analyser = prepared.get_or_init(|| Analyser::new(framing, squared));
            analyser.run(call, &input, &mut output)?;
        }
        Ok(vec![output])
    })
}

struct Analyser {
    framing: Framing,
    squared: bool,
    hann: Vec<f64>,
    plan: RealPlan,
}

impl Analyser {
    fn new(framing: Framing, squared: bool) -> Self {
        let weight = |i| 0.5 - 0.5 * (TAU * i as f64 / framing.window as f64).cos();
        let hann = (0..framing.window).map(weight).collect();
        Self { framing, squared, hann, plan: fft::plan_real(framing.padded()) }
    }

    fn run(&self, call: &Call, input: &Tensor, output: &mut Tensor) -> Result<()> {
        let [channels, frames, bins] = dims(output, "the spectrogram")?;
        let samples = input.as_slice::<f32>()?;
        call.parallel_chunks(
            output.as_mut_slice::<f32>()?,
            FRAMES_PER_TASK * bins,
            |start, chunk| {
                let (mut frame, mut spectrum) =
                    (self.plan.make_input_vec(), self.plan.make_output_vec());
                let mut scratch = self.plan.make_scratch_vec();
                for (row, powers) in (start / bins..).zip(chunk.chunks_exact_mut(bins)) {
                    let first = row % frames * self.framing.stride * channels + row / frames;
                    let signal = samples[first..].iter().step_by(channels);
                    frame.clear();
                    frame.extend(signal.zip(&self.hann).map(|(&x, weight)| f64::from(x) * weight));
                    frame.resize(self.framing.padded(), 0.0);
                    let transformed =
                        self.plan.process_with_scratch(&mut frame, &mut spectrum, &mut scratch);
                    transformed.map_err(fft::misuse)?;
                    for (power, bin) in powers.iter_mut().zip(&spectrum) {
                        let squared = bin.norm_sqr() as f32;
                        *power = if self.squared { squared } else { squared.sqrt() };
                    }
                }
                Ok(())
            },
        )
    }
}
