use fastrand::Rng;
use tenon_cpu_math::{
    Activation, Binary, Cpu, Isa, Matrix, PackedMatrix, Recurrence, Scratch, Step, Threads, Unary,
};

use crate::{activate, assert_close, for_cases, pick, random};

/// An LSTM: values 0 to 3 are its gates, 4 its output and 5 its memory.
const LSTM: [Step; 9] = {
    let (sigmoid, tanh) =
        (Unary::Activation(Activation::Sigmoid), Unary::Activation(Activation::Tanh));
    [
        Step::Unary(sigmoid, 0),
        Step::Unary(sigmoid, 1),
        Step::Unary(tanh, 2),
        Step::Unary(sigmoid, 3),
        Step::Binary(Binary::Mul, 6, 8),
        Step::Binary(Binary::Mul, 7, 5),
        Step::Binary(Binary::Add, 10, 11),
        Step::Unary(tanh, 12),
        Step::Binary(Binary::Mul, 9, 13),
    ]
};

fn check_lstm(cpu: &mut Cpu, rng: &mut Rng, [steps, batch, units]: [usize; 3]) {
    let weights: Vec<_> =
        random(rng, units * 4 * units).iter().map(|x| x / (units as f32).sqrt()).collect();
    let inputs = random(rng, steps * batch * 4 * units);
    let [mut output, mut memory] = [0; 2].map(|_| random(rng, batch * units));

    let [mut h, mut c] =
        [&output, &memory].map(|state| state.iter().map(|&x| f64::from(x)).collect::<Vec<_>>());
    let mut expected = Vec::new();
    for input in inputs.chunks(batch * 4 * units) {
        let before = h.clone();
        for at in 0..batch * units {
            let gate = |gate: usize, activation| {
                let (row, column) = (at / units, gate * units + at % units);
                let term = |k| before[row * units + k] * f64::from(weights[k * 4 * units + column]);
                activate(
                    activation,
                    f64::from(input[row * 4 * units + column]) + (0..units).map(term).sum::<f64>(),
                )
            };
            c[at] = gate(0, Activation::Sigmoid) * gate(2, Activation::Tanh)
                + gate(1, Activation::Sigmoid) * c[at];
            h[at] = gate(3, Activation::Sigmoid) * c[at].tanh();
        }
        expected.extend(&h);
    }

    let weights = PackedMatrix::new(cpu, Matrix::new(&weights, units, 4 * units)).unwrap();
    let cell = Recurrence { weights: &weights, chain: &LSTM, results: &[14, 12] };
    let mut sequence = vec![f32::NAN; steps * batch * units];
    cpu.recur(&cell, &inputs, &mut [&mut output, &mut memory], &mut sequence).unwrap();
    assert_close(&sequence, &expected);
    assert_close(&output, &h);
    assert_close(&memory, &c);
}

#[test]
fn lstms_on_workers_that_take_turns() {
    for_cases(9, |cpu, rng| {
        let sizes = [rng.usize(..4), pick(rng, &[1, 2, 7]), pick(rng, &[1, 5, 40, 117])];
        check_lstm(cpu, rng, sizes);
    });
}

/// Three threads, started for each loop.
struct Spawning;

// SAFETY: each worker has a thread and tasks of its own, and the scope waits for them all.
unsafe impl Threads for Spawning {
    fn threads(&self) -> usize {
        3
    }

    fn parallel_for(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        std::thread::scope(|scope| {
            for worker in 0..3 {
                scope.spawn(move || (worker..tasks).step_by(3).for_each(|task| work(task, worker)));
            }
        });
    }
}

#[test]
fn an_lstm_on_threads_that_run_at_once() {
    let mut scratch = Scratch::default();
    check_lstm(
        &mut Cpu::new(Isa::best(), &Spawning, &mut scratch),
        &mut Rng::with_seed(0),
        [30, 1, 150],
    );
}
