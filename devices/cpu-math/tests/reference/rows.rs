use tenon_cpu_math::{Attention, Mask, Reduction};

use crate::{assert_close, for_cases, pick, random};

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = row.iter().map(|x| (x - largest).exp()).sum();
    row.iter().map(|x| (x - largest).exp() / sum).collect()
}

#[test]
fn softmaxes() {
    for_cases(25, |cpu, rng| {
        let (rows, columns) = (rng.usize(1..12), pick(rng, &[1, 5, 16, 37, 1500]));
        let mut input: Vec<_> =
            random(rng, rows * columns).iter().map(|x| x * 50.0 - 100.0).collect();
        input[rng.usize(..rows * columns)] =
            pick(rng, &[0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        let mut output = vec![0.0; input.len()];
        cpu.softmax(&input, columns, &mut output);
        assert_close(&output, &widen(&input).chunks(columns).flat_map(softmax).collect::<Vec<_>>());
    });
}

#[test]
fn layer_norms() {
    for_cases(15, |cpu, rng| {
        let (rows, columns) = (rng.usize(1..60), pick(rng, &[1, 5, 37, 384]));
        let input: Vec<_> = random(rng, rows * columns).iter().map(|x| x + 3.0).collect();
        let (scale, offset) = (random(rng, columns), random(rng, columns));
        let normalize = |row: &[f64]| {
            let mean = row.iter().sum::<f64>() / columns as f64;
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / columns as f64;
            let element = |at: usize| {
                (row[at] - mean) / (variance + 1e-3).sqrt() * f64::from(scale[at])
                    + f64::from(offset[at])
            };
            (0..columns).map(element).collect::<Vec<_>>()
        };
        let mut output = vec![0.0; input.len()];
        cpu.layer_norm(&input, [&scale, &offset], 1e-3, &mut output);
        assert_close(
            &output,
            &widen(&input).chunks(columns).flat_map(normalize).collect::<Vec<_>>(),
        );
    });
}

#[test]
fn reductions() {
    for_cases(60, |cpu, rng| {
        let limits =
            pick(rng, &[[9, 6, 1], [5, 300, 1], [1, 80_000, 1], [3, 200, 40], [1, 3000, 40]]);
        let [outer, len, inner] =
            [rng.usize(1..=limits[0]), rng.usize(..=limits[1]), rng.usize(1..=limits[2])];
        let reduction =
            pick(rng, &[Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min]);
        let mut input = random(rng, outer * len * inner);
        if len > 0 && rng.u8(..3) == 0 {
            input[rng.usize(..outer * len * inner)] = f32::NAN;
        }
        let reduce = |at: usize| {
            let values =
                (0..len).map(|k| f64::from(input[(at / inner * len + k) * inner + at % inner]));
            match reduction {
                _ if values.clone().any(f64::is_nan) => f64::NAN,
                Reduction::Sum => values.sum(),
                Reduction::Mean => values.sum::<f64>() / len as f64,
                Reduction::Max => values.fold(f64::NEG_INFINITY, f64::max),
                Reduction::Min => values.fold(f64::INFINITY, f64::min),
            }
        };
        let mut output = vec![7.0; outer * inner];
        cpu.reduce(reduction, &input, [outer, len, inner], &mut output).unwrap();
        assert_close(&output, &(0..outer * inner).map(reduce).collect::<Vec<_>>());
    });
}

#[test]
fn attentions() {
    for_cases(12, |cpu, rng| {
        let [batch, heads, queries, keys, depth, value_depth] =
            [2, 3, 50, 80, 20, 20].map(|limit| rng.usize(1..=limit));
        let query = random(rng, batch * queries * heads * depth);
        let (key, value) = (
            random(rng, batch * keys * heads * depth),
            random(rng, batch * keys * heads * value_depth),
        );
        let terms = [random(rng, queries * keys), random(rng, batch * keys)];
        let gate = rng.bool().then_some(Mask { values: &terms[0], strides: [0, 0, keys] });
        let mask = rng.bool().then_some(Mask { values: &terms[1], strides: [keys, 0, 0] });
        let mut expected = Vec::new();
        for row in 0..batch * queries * heads {
            let (sequence, position, head) =
                (row / heads / queries, row / heads % queries, row % heads);
            let key_row = |t: usize| (sequence * keys + t) * heads + head;
            let score = |t: usize| {
                let product: f32 =
                    (0..depth).map(|d| query[row * depth + d] * key[key_row(t) * depth + d]).sum();
                let gate = gate.map_or(1.0, |gate| gate.values[position * keys + t]);
                f64::from(
                    product * 0.7 * gate
                        + mask.map_or(0.0, |mask| mask.values[sequence * keys + t]),
                )
            };
            let weights = softmax(&(0..keys).map(score).collect::<Vec<_>>());
            let mix = |d| {
                (0..keys)
                    .map(|t| weights[t] * f64::from(value[key_row(t) * value_depth + d]))
                    .sum::<f64>()
            };
            expected.extend((0..value_depth).map(mix));
        }
        let sizes = Attention { batch, heads, queries, keys, depth, value_depth, scale: 0.7 };
        let mut output = vec![f32::NAN; expected.len()];
        cpu.attention(&sizes, [&query, &key, &value], [gate, mask], &mut output).unwrap();
        assert_close(&output, &expected);
    });
}
