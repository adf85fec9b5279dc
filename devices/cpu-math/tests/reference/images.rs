use fastrand::Rng;
use tenon_cpu_math::{
    Convolution, Cpu, Depthwise, Expansion, FilterGradient, Geometry, Matrix, Pairs, Pooling,
    Strategy, Window,
};

use crate::{Ending, assert_close, for_cases, pick, random};

struct Problem {
    window: Window,
    geometry: Geometry,
    input: Vec<f32>,
}

fn random_window(rng: &mut Rng) -> Window {
    Window {
        size: pick(rng, &[[1, 1], [3, 3], [3, 3], [5, 5], [2, 7], [1, 20], [4, 2]]),
        strides: pick(rng, &[[1, 1], [1, 1], [2, 2], [1, 3], [4, 1]]),
        dilations: pick(rng, &[[1, 1], [1, 1], [1, 1], [2, 3]]),
    }
}

impl Problem {
    /// Each side of the output is at most `limit`; the padding below and to the right is arbitrary.
    fn random(rng: &mut Rng, window: Window, channels: usize, limit: usize) -> Self {
        let output = [0; 2].map(|_| rng.usize(1..=limit));
        let reach = [0, 1].map(|axis| {
            (output[axis] - 1) * window.strides[axis]
                + (window.size[axis] - 1) * window.dilations[axis]
                + 1
        });
        let padded = rng.u8(..4) > 0;
        let padding = window.size.map(|taps| if padded { rng.usize(..taps.min(3)) } else { 0 });
        let input = reach.map(|reach| {
            if padded {
                reach.saturating_sub(rng.usize(..3)).max(1)
            } else {
                reach + rng.usize(..2)
            }
        });
        let geometry = Geometry { batch: pick(rng, &[1, 1, 2]), input, channels, padding, output };
        Problem {
            window,
            geometry,
            input: random(rng, geometry.batch * input[0] * input[1] * channels),
        }
    }

    fn pixels(&self) -> usize {
        self.geometry.batch * self.geometry.output[0] * self.geometry.output[1]
    }

    /// The taps of an output pixel that are not padding, each with its input pixel.
    fn taps(&self, pixel: usize) -> Vec<(usize, &[f32])> {
        let (
            Window { size, strides, dilations },
            Geometry { input, output, padding, channels, .. },
        ) = (self.window, self.geometry);
        let (image, position) =
            (pixel / output[1] / output[0], [pixel / output[1] % output[0], pixel % output[1]]);
        let source = |axis: usize, tap: usize| {
            (position[axis] * strides[axis] + tap * dilations[axis])
                .checked_sub(padding[axis])
                .filter(|&at| at < input[axis])
        };
        let taps = (0..size[0] * size[1]).filter_map(|tap| {
            let (y, x) = (source(0, tap / size[1])?, source(1, tap % size[1])?);
            Some((
                tap,
                &self.input[((image * input[0] + y) * input[1] + x) * channels..][..channels],
            ))
        });
        taps.collect()
    }

    fn convolve(&self, filter: &[f32], [inputs, outputs]: [usize; 2]) -> Vec<f64> {
        let outputs_per_group = outputs / (self.geometry.channels / inputs);
        let mut result = vec![0.0; self.pixels() * outputs];
        for (pixel, sums) in result.chunks_mut(outputs).enumerate() {
            for (tap, values) in self.taps(pixel) {
                for (output, sum) in sums.iter_mut().enumerate() {
                    for input in 0..inputs {
                        let value = values[output / outputs_per_group * inputs + input];
                        *sum +=
                            f64::from(value * filter[(tap * inputs + input) * outputs + output]);
                    }
                }
            }
        }
        result
    }

    fn filter(&self, rng: &mut Rng, [inputs, outputs]: [usize; 2]) -> Vec<f32> {
        let depth = self.window.size[0] * self.window.size[1] * inputs;
        random(rng, depth * outputs).iter().map(|x| x / (depth as f32).sqrt()).collect()
    }

    fn check_convolution(
        &self,
        cpu: &mut Cpu,
        rng: &mut Rng,
        channels: [usize; 2],
        strategy: Strategy,
    ) {
        let (filter, scales) = (self.filter(rng, channels), random(rng, channels[1]));
        let mut convolution =
            Convolution::new(cpu, &filter, self.window, channels, strategy).unwrap();
        convolution.scale_channels(cpu, &scales);
        let scaled: Vec<_> =
            filter.iter().zip(scales.iter().cycle()).map(|(x, scale)| x * scale).collect();
        Ending::random(rng, self.pixels(), channels[1]).check(
            &self.convolve(&scaled, channels),
            |epilogue, output| {
                convolution.run(cpu, &self.input, &self.geometry, epilogue, output).unwrap();
            },
        );
    }
}

#[test]
fn direct_convolutions() {
    for_cases(60, |cpu, rng| {
        let (window, groups) = (random_window(rng), pick(rng, &[1, 1, 1, 2, 5]));
        let (inputs, outputs) =
            pick(rng, &[(1, 1), (1, 3), (3, 20), (8, 8), (33, 1), (2, 70), (50, 6)]);
        let problem = Problem::random(rng, window, inputs * groups, 7);
        problem.check_convolution(cpu, rng, [inputs, outputs * groups], Strategy::Direct);
    });
}

#[test]
fn long_filters_with_few_outputs() {
    for_cases(12, |cpu, rng| {
        let (size, channels, limit) =
            pick(rng, &[([1, 200], [1, 1], 40), ([2, 39], [3, 8], 9), ([1, 64], [2, 3], 14)]);
        let window = Window { size, strides: [1, rng.usize(1..=2)], dilations: [1, 1] };
        let mut problem = Problem::random(rng, window, channels[0], limit);
        if rng.u8(..3) == 0 {
            problem.input[0] = f32::NAN;
        }
        problem.check_convolution(cpu, rng, channels, Strategy::Direct);
    });
}

#[test]
fn winograd_convolutions() {
    let window = Window { size: [3, 3], strides: [1, 1], dilations: [1, 1] };
    for_cases(8, |cpu, rng| {
        let (groups, limit, inputs, outputs) =
            pick(rng, &[(1, 26, 16, 16), (1, 7, 19, 70), (2, 9, 17, 18)]);
        let problem = Problem::random(rng, window, inputs * groups, limit);
        let pixels = Some(pick(rng, &[200, 10_000]));
        problem.check_convolution(cpu, rng, [inputs, outputs], Strategy::Fastest { pixels });
    });
}

#[test]
fn depthwise_convolutions() {
    for_cases(40, |cpu, rng| {
        let (window, (channels, limit)) =
            (random_window(rng), pick(rng, &[(1, 40), (5, 30), (40, 9), (64, 9)]));
        let (problem, outputs) =
            (Problem::random(rng, window, channels, limit), channels * pick(rng, &[1, 1, 3]));
        let filter = problem.filter(rng, [1, outputs]);
        let depthwise = Depthwise::new(cpu, &filter, window).unwrap();
        let ending = Ending { residual: None, ..Ending::random(rng, 0, outputs) };
        ending.check(&problem.convolve(&filter, [1, outputs]), |epilogue, output| {
            depthwise.run(cpu, &problem.input, &problem.geometry, epilogue, output).unwrap();
        });
    });
}

#[test]
fn depthwise_convolutions_after_an_expansion() {
    for_cases(20, |cpu, rng| {
        let (window, (inputs, channels, limit)) =
            (random_window(rng), pick(rng, &[(2, 9, 34), (5, 48, 9), (9, 70, 6)]));
        let narrow = Problem::random(rng, window, inputs, limit);
        let weights = random(rng, inputs * channels);
        let [first, last] =
            [0; 2].map(|_| Ending { residual: None, ..Ending::random(rng, 0, channels) });
        let mix = |pixel: &[f32], channel| {
            (0..inputs).map(|k| f64::from(pixel[k] * weights[k * channels + channel])).sum()
        };
        let mixed: Vec<f64> = narrow
            .input
            .chunks(inputs)
            .flat_map(|pixel| (0..channels).map(|channel| mix(pixel, channel)))
            .collect();
        let input = first.apply(&mixed).iter().map(|&x| x as f32).collect();
        let wide = Problem { window, geometry: Geometry { channels, ..narrow.geometry }, input };

        let filter = wide.filter(rng, [1, channels]);
        let expansion = Expansion::new(cpu, Matrix::new(&weights, inputs, channels)).unwrap();
        let depthwise = Depthwise::new(cpu, &filter, window).unwrap();
        last.check(&wide.convolve(&filter, [1, channels]), |epilogue, output| {
            let expansion = (&expansion, &first.epilogue());
            depthwise
                .run_expanded(cpu, expansion, &narrow.input, &narrow.geometry, epilogue, output)
                .unwrap();
        });
    });
}

#[test]
fn filter_gradients() {
    for_cases(20, |cpu, rng| {
        let channels @ [inputs, outputs] = [rng.usize(1..11), rng.usize(1..90)];
        let (taps, stride, lines, width) = (rng.usize(1..4), rng.usize(1..3), rng.usize(1..5), 6);
        let input = random(rng, lines * width * stride * inputs);
        let output = random(rng, lines * width * outputs);
        // Each tap starts a pixel further on, and skips a line.
        let pairs = |tap: usize, line: usize| {
            let (input, output) = (line * width * stride, line * width + tap);
            (tap != line).then_some(Pairs { input, output, count: width - tap })
        };
        let sum = |at: usize| {
            let (tap, row, column) = (at / outputs / inputs, at / outputs % inputs, at % outputs);
            let pixels = (0..lines).filter_map(|line| pairs(tap, line)).flat_map(|pairs| {
                (0..pairs.count).map(move |k| (pairs.input + k * stride, pairs.output + k))
            });
            let term =
                |(x, y): (usize, usize)| input[x * inputs + row] * output[y * outputs + column];
            1.0 + pixels.map(term).map(f64::from).sum::<f64>()
        };
        let job = FilterGradient {
            input: &input,
            output: &output,
            channels,
            stride,
            lines,
            pairs: &pairs,
        };
        let mut gradient = vec![1.0; taps * inputs * outputs];
        cpu.add_filter_gradient(&job, &mut gradient);
        assert_close(&gradient, &(0..gradient.len()).map(sum).collect::<Vec<_>>());
    });
}

#[test]
fn poolings() {
    for_cases(20, |cpu, rng| {
        let (window, channels) =
            (Window { dilations: [1, 1], ..random_window(rng) }, rng.usize(1..40));
        let (problem, pooling) = (
            Problem::random(rng, window, channels, 9),
            pick(rng, &[Pooling::Max, Pooling::Average]),
        );
        let pool = |at: usize| {
            let taps = problem.taps(at / channels);
            let values = taps.iter().map(|(_, pixel)| f64::from(pixel[at % channels]));
            match pooling {
                Pooling::Max => values.fold(f32::MIN.into(), f64::max),
                Pooling::Average => values.sum::<f64>() / taps.len() as f64,
            }
        };
        let mut output = vec![0.0; problem.pixels() * channels];
        cpu.pool(pooling, &window, &problem.input, &problem.geometry, &mut output);
        assert_close(&output, &(0..output.len()).map(pool).collect::<Vec<_>>());
    });
}

#[test]
fn a_padding_too_large_to_hold_is_an_error() {
    for_cases(1, |cpu, _| {
        let window = Window { size: [3, 3], strides: [1, 1], dilations: [1 << 30; 2] };
        let geometry = Geometry {
            batch: 1,
            input: [1, 1],
            channels: 1,
            padding: [1 << 30; 2],
            output: [1, 1],
        };
        let convolution =
            Convolution::new(cpu, &[1.0; 9], window, [1, 1], Strategy::Direct).unwrap();
        assert!(convolution.run(cpu, &[1.0], &geometry, &Default::default(), &mut [0.0]).is_err());
    });
}
