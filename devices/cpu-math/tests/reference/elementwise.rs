use tenon_cpu_math::{Activation, Binary, Operand, Step, Unary};

use crate::{ACTIVATIONS, activate, assert_close, for_cases, pick, random};

fn unary(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Square => x * x,
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        Unary::Reciprocal => 1.0 / x,
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Erf => libm::erf(x),
        Unary::Erfc => libm::erfc(x),
        Unary::Activation(activation) => activate(activation, x),
    }
}

fn binary(op: Binary, a: f32, b: f32) -> f32 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::DivNoNan if b == 0.0 => 0.0,
        Binary::Div | Binary::DivNoNan => a / b,
        Binary::Maximum | Binary::Minimum if a.is_nan() || b.is_nan() => f32::NAN,
        Binary::Maximum => a.max(b),
        Binary::Minimum => a.min(b),
        Binary::SquaredDifference => (a - b) * (a - b),
    }
}

const BINARIES: [Binary; 8] = {
    use Binary::*;
    [Add, Sub, Mul, Maximum, Minimum, SquaredDifference, Div, DivNoNan]
};
const SPECIAL: [f32; 8] =
    [0.0, -0.0, 1.0, -2.5, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

#[test]
fn functions_are_accurate_over_the_whole_range() {
    let sizes = (-1490..1280)
        .map(|tenths| (tenths as f32 / 10.0).exp2())
        .chain((0..1800).map(|step| step as f32 / 20.0));
    let input: Vec<f32> = sizes.flat_map(|x| [x, -x]).chain(SPECIAL).collect();
    let shape = [input.len()];
    let plain = {
        use Unary::*;
        [Neg, Abs, Square, Sqrt, Rsqrt, Reciprocal, Exp, Log, Erf, Erfc]
    };
    for_cases(1, |cpu, _| {
        for op in plain.into_iter().chain(ACTIVATIONS.map(Unary::Activation)) {
            let mut output = vec![0.0; input.len()];
            cpu.elementwise(
                &[Step::Unary(op, 0)],
                &[Operand::Values(&input, &shape)],
                &shape,
                &mut output,
            )
            .unwrap();
            let (relative, absolute) = match op {
                Unary::Erfc => (1e-5, 2e-38),
                Unary::Activation(Activation::Gelu | Activation::GeluTanh) => (1e-6, 4e-7),
                Unary::Activation(Activation::Silu) => (1e-5, 2e-36),
                _ => (1e-6, 2e-38),
            };
            for (&x, &got) in input.iter().zip(&output) {
                let expected = unary(op, x.into()) as f32;
                let close = expected.is_finite()
                    && (got - expected).abs() <= relative * expected.abs() + absolute;
                assert!(
                    close || got == expected || (got.is_nan() && expected.is_nan()),
                    "{op:?}({x}) is {got}, not {expected}"
                );
            }
        }
    });
}

#[test]
fn sigmoid_and_tanh_reach_their_limits_exactly() {
    for_cases(1, |cpu, _| {
        for (activation, expected) in
            [(Activation::Sigmoid, [0.0, 0.5, 1.0]), (Activation::Tanh, [-1.0, 0.0, 1.0])]
        {
            let mut values = [-100.0, 0.0, 30.0];
            cpu.elementwise(
                &[Step::Unary(Unary::Activation(activation), 0)],
                &[Operand::Output],
                &[3],
                &mut values,
            )
            .unwrap();
            assert_eq!(values, expected);
        }
    });
}

#[test]
fn binary_operations_on_special_values() {
    for_cases(1, |cpu, _| {
        for op in BINARIES {
            let mut output = [0.0; 64];
            let operands = [Operand::Values(&SPECIAL, &[8, 1]), Operand::Values(&SPECIAL, &[8])];
            cpu.elementwise(&[Step::Binary(op, 0, 1)], &operands, &[8, 8], &mut output).unwrap();
            for (at, got) in output.into_iter().enumerate() {
                let expected = binary(op, SPECIAL[at / 8], SPECIAL[at % 8]);
                assert!(
                    got == expected || (got.is_nan() && expected.is_nan()),
                    "{op:?} at {at} is {got}"
                );
            }
        }
    });
}

#[test]
fn chains_over_broadcast_operands() {
    for_cases(60, |cpu, rng| {
        let limits: &[usize] = pick(
            rng,
            &[&[][..], &[5000], &[9, 2500], &[3000, 5], &[4, 30, 30, 12], &[3, 3, 3, 3, 3, 3, 3]],
        );
        let shape: Vec<_> = limits.iter().map(|&limit| rng.usize(1..=limit)).collect();
        let len = shape.iter().product();
        let mut own_shape = || {
            shape[rng.usize(..=shape.len())..]
                .iter()
                .map(|&len| pick(rng, &[1, len, len]))
                .collect()
        };
        let shapes: [Vec<usize>; 3] = [shape.clone(), own_shape(), own_shape()];
        let data = shapes.each_ref().map(|shape| random(rng, shape.iter().product()));
        let step = |known| match rng.u8(..4) {
            0 => Step::Unary(Unary::Abs, rng.usize(..known)),
            _ => Step::Binary(pick(rng, &BINARIES[..6]), known - 1, rng.usize(..known)),
        };
        let steps: Vec<_> = (3..4 + len % 5).map(step).collect();
        let element = |at: usize| {
            let mut values: Vec<f32> = Vec::new();
            for (own, data) in shapes.iter().zip(&data) {
                let (mut rest, mut offset, mut stride) = (at, 0, 1);
                for (&own, &len) in own.iter().rev().zip(shape.iter().rev()) {
                    (offset, stride, rest) =
                        (offset + rest % len % own * stride, stride * own, rest / len);
                }
                values.push(data[offset]);
            }
            for step in &steps {
                values.push(match *step {
                    Step::Unary(op, x) => unary(op, values[x].into()) as f32,
                    Step::Binary(op, a, b) => binary(op, values[a], values[b]),
                });
            }
            f64::from(values[values.len() - 1])
        };
        let mut output = data[0].clone();
        let operands = [
            Operand::Output,
            Operand::Values(&data[1], &shapes[1]),
            Operand::Values(&data[2], &shapes[2]),
        ];
        cpu.elementwise(&steps, &operands, &shape, &mut output).unwrap();
        assert_close(&output, &(0..len).map(element).collect::<Vec<_>>());
    });
}
