//! The fused cells of LSTMs and GRUs.

use tenon_abi::{DType, Prepare, Registrar, Result, Tensor, ensure};

use crate::copy;
use crate::numeric::elementary::{sigmoid, tanh};
use crate::numeric::{
    Cx, Gemm, Matrix, Ordered, compute, dims, filled, integer, kernels, map1, map2, map3,
};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "LSTMBlockCell", |node| {
        let lstm = Lstm::of(node)?;
        compute(move |cx, [x, cell, hidden, weights @ ..]: [Tensor; 8]| {
            lstm.step(cx, &x, [&cell, &hidden], &weights)
        })
    });
    kernels(registrar, "BlockLSTM BlockLSTMV2", |node| {
        let lstm = Lstm::of(node)?;
        compute(move |cx, [length, x, cell, hidden, weights @ ..]: [Tensor; 9]| {
            lstm.sequence(cx, &x, integer("seq_len_max", &length)?, [cell, hidden], &weights)
        })
    });
    kernels(registrar, "GRUBlockCell", |node| {
        let gemm = Gemm::of(node)?;
        compute(move |cx, [x, hidden, gate_weights, weights, gate_bias, bias]| {
            let [reset, update] = gates(cx, gemm, [&x, &hidden], &gate_weights, &gate_bias)?;
            let (reset, update) = (squash(cx, &reset, 0.0)?, squash(cx, &update, 0.0)?);
            let kept = map2(cx, [&hidden, &reset], |h: f32, r| h * r)?;
            let [candidate] = gates(cx, gemm, [&x, &kept], &weights, &bias)?;
            let candidate = map1(cx, &candidate, tanh::<f32>)?;
            let next = map3(cx, [&update, &hidden, &candidate], |u: f32, h, c| u * (h - c) + c)?;
            Ok([reset, update, candidate, next])
        })
    });
}

/// `[x, hidden] * weights + bias`, cut into `N` parts shaped like `hidden`.
fn gates<const N: usize>(
    cx: &Cx,
    gemm: Gemm,
    [x, hidden]: [&Tensor; 2],
    weights: &Tensor,
    bias: &Tensor,
) -> Result<[Tensor; N]> {
    let ([_, features], [batch, units]) = (dims("x", x)?, dims("h_prev", hidden)?);
    let (depth, width) = (features + units, N.saturating_mul(units));
    ensure!(
        weights.shape() == [depth, width],
        "the weights must have the shape [{depth}, {width}]"
    );
    ensure!(bias.shape() == [width], "the bias must have the shape [{width}]");
    let joined = copy::concat(cx, &[x.clone(), hidden.clone()], 1)?;
    let operands = [
        Matrix::<f32>::new(joined.as_slice()?, batch, depth),
        Matrix::new(weights.as_slice()?, depth, width),
    ];
    let product = filled(cx, &[batch, width], |product| gemm.multiply(cx, operands, product))?;
    let all = map2(cx, [&product, bias], |x: f32, bias| x + bias)?;
    let mut gates = std::array::from_fn(|_| Tensor::default());
    for (index, gate) in gates.iter_mut().enumerate() {
        *gate = copy::narrow(cx, &all, 1, index * units, units)?;
    }
    Ok(gates)
}

fn squash(cx: &Cx, x: &Tensor, bias: f32) -> Result<Tensor> {
    map1(
        cx,
        x,
        #[inline(always)]
        move |x: f32| sigmoid(x + bias),
    )
}

struct Lstm {
    gemm: Gemm,
    forget_bias: f32,
    clip: f32,
    has_peepholes: bool,
    /// Whether the forget gate's weights come before the candidate's.
    forgets_first: bool,
}

impl Lstm {
    fn of(node: &Prepare) -> Result<Self> {
        let clip: f32 = node.attr("cell_clip")?;
        Ok(Self {
            gemm: Gemm::of(node)?,
            forget_bias: node.attr("forget_bias").unwrap_or(0.0),
            clip: if clip > 0.0 { clip } else { f32::INFINITY },
            has_peepholes: node.attr("use_peephole")?,
            forgets_first: node.node.op() == "BlockLSTMV2",
        })
    }

    fn step(
        &self,
        cx: &Cx,
        x: &Tensor,
        state: [&Tensor; 2],
        weights: &[Tensor; 5],
    ) -> Result<[Tensor; 7]> {
        let ([old_cell, hidden], [weights, to_input, to_forget, to_output, bias]) =
            (state, weights);
        crate::math::same_shapes(&state)?;
        let [input, second, third, output] = gates(cx, self.gemm, [x, hidden], weights, bias)?;
        let (forget, candidate) =
            if self.forgets_first { (second, third) } else { (third, second) };
        let open = |gate: &Tensor, cell: &Tensor, peephole: &Tensor, bias| {
            if !self.has_peepholes {
                return squash(cx, gate, bias);
            }
            ensure!(
                peephole.shape() == &cell.shape()[1..],
                "a peephole needs a weight for each unit"
            );
            squash(cx, &map3(cx, [gate, cell, peephole], |x: f32, cell, w| x + cell * w)?, bias)
        };
        let input = open(&input, old_cell, to_input, 0.0)?;
        let forget = open(&forget, old_cell, to_forget, self.forget_bias)?;
        let candidate = map1(cx, &candidate, tanh::<f32>)?;
        let (kept, clip) = (map2(cx, [old_cell, &forget], |c: f32, f| c * f)?, self.clip);
        let update = move |i: f32, c: f32, kept: f32| (i * c + kept).smaller(clip).larger(-clip);
        let cell = map3(cx, [&input, &candidate, &kept], update)?;
        let (output, shown) =
            (open(&output, &cell, to_output, 0.0)?, map1(cx, &cell, tanh::<f32>)?);
        let hidden = map2(cx, [&output, &shown], |o: f32, c| o * c)?;
        Ok([input, cell, forget, output, candidate, shown, hidden])
    }

    /// Runs `length` steps. The outputs of any later ones are zero.
    fn sequence(
        &self,
        cx: &Cx,
        x: &Tensor,
        length: usize,
        [mut cell, mut hidden]: [Tensor; 2],
        weights: &[Tensor; 5],
    ) -> Result<[Tensor; 7]> {
        let ([steps, batch, features], [_, units]) = (dims("x", x)?, dims("cs_prev", &cell)?);
        ensure!(length <= steps, "seq_len_max is {length}, but x has only {steps} steps");
        crate::math::same_shapes(&[&cell, &hidden])?;
        ensure!(cell.shape()[0] == batch, "the states must have the {batch} rows of x");
        let fits = |peephole: &Tensor| peephole.shape() == [units];
        ensure!(weights[1..4].iter().all(fits), "wci, wcf and wco need a weight for each unit");
        let mut outputs: [Tensor; 7] = Default::default();
        for output in &mut outputs {
            *output = cx.zeros(DType::F32, &[steps, batch, units])?;
        }
        for step in 0..if outputs[0].is_empty() { 0 } else { length } {
            let x = x.view(step * batch * features, &[batch, features])?;
            let results = self.step(cx, &x, [&cell, &hidden], weights)?;
            for (output, result) in outputs.iter_mut().zip(&results) {
                output.bytes_mut()?[step * result.size()..][..result.size()]
                    .copy_from_slice(result.bytes()?);
            }
            [_, cell, .., hidden] = results;
        }
        Ok(outputs)
    }
}
