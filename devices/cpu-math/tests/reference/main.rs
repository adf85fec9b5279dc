//! Random problems, solved by every back end of this processor and by slow, obvious loops.

mod elementwise;
mod images;
mod products;
mod recurrence;
mod rows;

use fastrand::Rng;
use tenon_cpu_math::{Activation, Cpu, Epilogue, Isa, Residual, Scratch, Threads};

/// Workers that take turns on the calling thread, last task first.
struct Backwards(usize);

// SAFETY: each task runs once, on a worker below the count, and no two run at once.
unsafe impl Threads for Backwards {
    fn threads(&self) -> usize {
        self.0
    }

    fn parallel_for(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        (0..tasks).rev().for_each(|task| work(task, task % self.0));
    }
}

/// Runs `check` on `cases` seeds for each back end. The scratch is left dirty from case to case.
fn for_cases(cases: u64, check: impl Fn(&mut Cpu, &mut Rng)) {
    for (index, isa) in Isa::available().enumerate() {
        let mut scratch = Scratch::default();
        for seed in (0..cases).map(|case| case + cases * index as u64) {
            let threads = Backwards(1 + seed as usize % 3);
            println!("{}, {} threads, seed {seed}", isa.name(), threads.0);
            check(&mut Cpu::new(isa, &threads, &mut scratch), &mut Rng::with_seed(seed));
        }
    }
}

fn random(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[track_caller]
fn assert_close(got: &[f32], expected: &[f64]) {
    assert_eq!(got.len(), expected.len());
    let largest = expected.iter().filter(|x| x.is_finite()).fold(1.0, |max, x| x.abs().max(max));
    for (index, (&got, &expected)) in got.iter().zip(expected).enumerate() {
        let same = f64::from(got) == expected || (got.is_nan() && expected.is_nan());
        assert!(
            same || (f64::from(got) - expected).abs() <= 2e-5 * largest,
            "{got} for {expected} at {index}"
        );
    }
}

const ACTIVATIONS: [Activation; 10] = {
    use Activation::*;
    [Identity, Relu, Relu6, LeakyRelu(0.3), Sigmoid, Tanh, Silu, HardSwish, Gelu, GeluTanh]
};

fn activate(activation: Activation, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.clamp(0.0, f64::INFINITY),
        Activation::Relu6 => x.clamp(0.0, 6.0),
        Activation::LeakyRelu(slope) => x * if x > 0.0 { 1.0 } else { f64::from(slope) },
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => x.tanh(),
        Activation::Silu => x * sigmoid(x),
        Activation::HardSwish => x * ((x + 3.0).clamp(0.0, 6.0) / 6.0),
        Activation::Gelu => x * (libm::erfc(-x / 2f64.sqrt()) / 2.0),
        Activation::GeluTanh => {
            x * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3)))
        }
    }
}

/// A random epilogue, with the memory that it borrows.
struct Ending {
    bias: Option<Vec<f32>>,
    residual: Option<Vec<f32>>,
    in_place: bool,
    activation: Activation,
}

impl Ending {
    fn random(rng: &mut Rng, rows: usize, columns: usize) -> Self {
        Ending {
            bias: rng.bool().then(|| random(rng, columns)),
            residual: rng.bool().then(|| random(rng, rows * columns)),
            in_place: rng.bool(),
            activation: pick(rng, &ACTIVATIONS),
        }
    }

    fn epilogue(&self) -> Epilogue<'_> {
        let residual = match &self.residual {
            None => Residual::None,
            Some(_) if self.in_place => Residual::Output,
            Some(values) => Residual::Values(values),
        };
        Epilogue { bias: self.bias.as_deref(), residual, activation: self.activation }
    }

    fn apply(&self, product: &[f64]) -> Vec<f64> {
        let term = |values: &Option<Vec<f32>>, at| {
            values.as_ref().map_or(0.0, |v| f64::from(v[at % v.len()]))
        };
        let sums = product
            .iter()
            .enumerate()
            .map(|(at, x)| x + term(&self.bias, at) + term(&self.residual, at));
        sums.map(|sum| activate(self.activation, sum)).collect()
    }

    /// Checks that `compute` writes this ending of `product`, and nothing beyond it.
    #[track_caller]
    fn check(&self, product: &[f64], compute: impl FnOnce(&Epilogue, &mut [f32])) {
        let mut guarded = vec![f32::NAN; product.len() + 32];
        let output = &mut guarded[16..][..product.len()];
        if let Some(residual) = self.residual.as_ref().filter(|_| self.in_place) {
            output.copy_from_slice(residual);
        }
        compute(&self.epilogue(), output);
        assert_close(output, &self.apply(product));
        assert!(guarded[..16].iter().chain(&guarded[16 + product.len()..]).all(|x| x.is_nan()));
    }
}
