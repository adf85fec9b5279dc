//! `Einsum`, as sums, transposes and one batch of matrix products.

use tenon_abi::{Registrar, Result, Shape, Tensor, ensure};
use tenon_geometry::{Axis, Equation, Label, View};

use super::product::product;
use crate::numeric::{Cx, Gemm, compute, kernels};
use crate::reduce::sum;
use crate::{args, copy};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "Einsum", |node| {
        let (gemm, text, count): (_, String, _) =
            (Gemm::of(node)?, node.attr("equation")?, node.inputs.len());
        ensure!(count <= 2, "Expecting 1 or 2 inputs, not {count}");
        compute(move |cx, operands: [Tensor; 2]| {
            let ranks = operands.each_ref().map(Tensor::rank);
            Ok([einsum(cx, gemm, &Equation::parse(&text, &ranks[..count])?, operands)?])
        })
    });
}

/// A tensor with a label for each axis.
struct Labelled {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Labelled {
    fn axes<'a>(&'a self, label: &'a Label) -> impl Iterator<Item = usize> + 'a {
        (0..self.labels.len()).filter(move |&axis| self.labels[axis] == *label)
    }

    /// The sizes of these labels, with 1 for any that it lacks.
    fn sizes(&self, labels: &[Label]) -> Shape {
        let size = |label| self.axes(label).next().map_or(1, |axis| self.tensor.shape()[axis]);
        labels.iter().map(size).collect()
    }

    /// The view with these axes. It follows the diagonal of a label that the tensor repeats.
    fn view(&self, labels: &[Label]) -> View {
        let whole = View::of(self.tensor.shape());
        let stride =
            |label| self.axes(label).fold(0, |sum, axis| whole.axes[axis].stride.wrapping_add(sum));
        let sizes = self.sizes(labels);
        let axes = labels
            .iter()
            .zip(sizes.iter())
            .map(|(label, &len)| Axis { len, stride: stride(label) });
        View { offset: 0, axes: axes.collect() }
    }

    fn arranged(&self, cx: &Cx, labels: &[Label]) -> Result<Tensor> {
        copy::read(cx, &self.tensor, &self.view(labels), &self.sizes(labels))
    }

    /// With each label once, and summed over those that are not `needed`.
    fn simplified(&self, cx: &Cx, needed: &[Label]) -> Result<Self> {
        let mut labels = distinct(&self.labels);
        let tensor =
            sum(cx, &self.arranged(cx, &labels)?, &|axis| !needed.contains(&labels[axis]))?;
        labels.retain(|label| needed.contains(label));
        Ok(Self { tensor: tensor.reshaped(&self.sizes(&labels))?, labels })
    }

    /// As a batch of matrices, and whether they are transposed, which may spare a copy.
    fn matrices(&self, cx: &Cx, batch: &[Label], sides: [&[Label]; 2]) -> Result<(Tensor, bool)> {
        let is_transposed = self.view(&[batch, sides[1], sides[0]].concat()).is_contiguous();
        let [rows, columns] = if is_transposed { [sides[1], sides[0]] } else { sides };
        let counts = [rows, columns].map(|labels| self.sizes(labels).iter().product());
        let tensor = self.arranged(cx, &[batch, rows, columns].concat())?;
        Ok((tensor.reshaped(&args::joined(&[&self.sizes(batch), &counts]))?, is_transposed))
    }
}

fn distinct(labels: &[Label]) -> Vec<Label> {
    let is_first = |&(index, label): &(usize, &Label)| !labels[..index].contains(label);
    labels.iter().enumerate().filter(is_first).map(|(_, &label)| label).collect()
}

fn einsum(cx: &Cx, gemm: Gemm, equation: &Equation, tensors: [Tensor; 2]) -> Result<Tensor> {
    let Equation { inputs, output } = equation;
    let operands = tensors.into_iter().zip(inputs);
    let operands: Vec<_> =
        operands.map(|(tensor, labels)| Labelled { tensor, labels: labels.clone() }).collect();
    let mut sizes = [None; 256];
    for Labelled { tensor, labels } in &operands {
        for (axis, (label, &size)) in labels.iter().zip(tensor.shape()).enumerate() {
            let &Label::Letter(letter) = label else { continue };
            let known = *sizes[usize::from(letter)].get_or_insert(size);
            ensure!(
                known == size,
                "the label {} needs the dimension {known} at axis {axis} of the input shaped {}",
                char::from(letter),
                format!("{:?}", tensor.shape()).replace(' ', "")
            );
        }
    }
    let result = match &operands[..] {
        [x, y] => {
            let needed = |other: &Labelled| [&output[..], &other.labels].concat();
            contract(
                cx,
                gemm,
                &x.simplified(cx, &needed(y))?,
                &y.simplified(cx, &needed(x))?,
                output,
            )?
        }
        _ => operands[0].simplified(cx, output)?,
    };
    if result.labels.len() == output.len() {
        return result.arranged(cx, output);
    }
    // A label that the result repeats names a diagonal, with zeros around it.
    let tensor = cx.zeros(result.tensor.dtype(), &result.sizes(output))?;
    let mut inflated = Labelled { tensor, labels: output.clone() };
    let diagonal = inflated.view(&result.labels);
    copy::write(cx, &mut inflated.tensor, &diagonal, &result.tensor)?;
    Ok(inflated.tensor)
}

fn contract(cx: &Cx, gemm: Gemm, x: &Labelled, y: &Labelled, output: &[Label]) -> Result<Labelled> {
    let those = |labels: &[Label], test: &dyn Fn(&Label) -> bool| -> Vec<Label> {
        labels.iter().copied().filter(test).collect()
    };
    let is_shared = |label: &Label| x.labels.contains(label) && y.labels.contains(label);
    let batch = those(&distinct(output), &is_shared);
    let summed = those(&x.labels, &|label| !output.contains(label));
    let [rows, columns] = [x, y].map(|own| those(&own.labels, &|label| !is_shared(label)));

    let (left, right) =
        (x.matrices(cx, &batch, [&rows, &summed])?, y.matrices(cx, &batch, [&summed, &columns])?);
    let tensor = product(cx, gemm, [&left.0, &right.0], [left.1, right.1])?;
    let shape =
        args::joined(&[&tensor.shape()[..batch.len()], &x.sizes(&rows), &y.sizes(&columns)]);
    Ok(Labelled { tensor: tensor.reshaped(&shape)?, labels: [batch, rows, columns].concat() })
}
