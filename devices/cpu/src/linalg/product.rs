//! Matrix and cross products.

use tenon_abi::{DType, Registrar, Result, Shape, Tensor, ensure};

use super::matrices;
use crate::math::same_shapes;
use crate::numeric::{
    Cx, Gemm, Matrix, Number, Real, Walk, cast, compute, dims, dispatch, filled, kernels, map1,
    rows, wide,
};
use crate::{args, copy};

pub fn register(registrar: &mut Registrar) {
    kernels(registrar, "MatMul", |node| {
        let (gemm, flips) =
            (Gemm::of(node)?, [node.attr("transpose_a")?, node.attr("transpose_b")?]);
        compute(move |cx, [a, b]| {
            dims::<2>("a", &a).and(dims::<2>("b", &b))?;
            Ok([product(cx, gemm, [&a, &b], flips)?])
        })
    });
    kernels(registrar, "BatchMatMul BatchMatMulV2 BatchMatMulV3", |node| {
        let (gemm, flips) = (Gemm::of(node)?, [node.attr("adj_x")?, node.attr("adj_y")?]);
        let (dtype, broadcasts) = (wide(node.outputs[0].dtype), node.node.op() != "BatchMatMul");
        compute(move |cx, [x, y]| {
            let (left, right) = (matrices(&x)?.0, matrices(&y)?.0);
            ensure!(
                broadcasts || left == right,
                "the batches {left:?} and {right:?} must be equal"
            );
            let operand = |x, is_adjoint| match cast(cx, x, dtype)? {
                x if is_adjoint && dtype.is_complex() => {
                    dispatch!(complex, dtype, T => map1(cx, &x, T::conjugate))
                }
                x => Ok(x),
            };
            Ok([product(cx, gemm, [&operand(&x, flips[0])?, &operand(&y, flips[1])?], flips)?])
        })
    });
    kernels(registrar, "Cross", |_| {
        compute(|cx, [a, b]| Ok([dispatch!(ordered, a.dtype(), T => cross::<T>(cx, &a, &b))?]))
    });
}

/// The products of two batches that broadcast, either of which may be transposed first.
pub fn product(cx: &Cx, gemm: Gemm, [x, y]: [&Tensor; 2], flips: [bool; 2]) -> Result<Tensor> {
    let ((x_batch, x_rows, x_columns), (y_batch, y_rows, y_columns)) = (matrices(x)?, matrices(y)?);
    let (rows, depth) = if flips[0] { (x_columns, x_rows) } else { (x_rows, x_columns) };
    let (terms, columns) = if flips[1] { (y_columns, y_rows) } else { (y_rows, y_columns) };
    ensure!(
        depth == terms,
        "cannot multiply matrices of {rows} by {depth} and of {terms} by {columns}"
    );
    let batch = tenon_geometry::broadcast(x_batch, y_batch)?;
    let shape: Shape = args::joined(&[&batch, &[rows, columns]]);
    if x.dtype().is_complex() {
        let real = dispatch!(floats, if x.dtype() == DType::C64 { DType::F32 } else { DType::F64 }, T => {
            as_real::<T>(cx, [x, y], flips)
        })?;
        return product(cx, gemm, [&real[0], &real[1]], [false; 2])?.bitcast(x.dtype(), &shape);
    }
    dispatch!(ordered, x.dtype(), T => filled(cx, &shape, |products: &mut [T]| {
        let (x_walk, y_walk) = (Walk::new(x_batch, &batch), Walk::new(y_batch, &batch));
        let (x, y) = (x.as_slice::<T>()?, y.as_slice::<T>()?);
        let operands = |index| [
            Matrix::new(&x[x_walk.offset(index) * rows * depth..], x_rows, x_columns).transposed(flips[0]),
            Matrix::new(&y[y_walk.offset(index) * depth * columns..], y_rows, y_columns).transposed(flips[1]),
        ];
        gemm.multiply_batch(cx, &operands, products)
    }))
}

/// Real matrices whose product has the parts of a complex one side by side: `x` with its own parts
/// so, and `y` with each row followed by that row times `i`.
fn as_real<T: Real>(cx: &Cx, operands: [&Tensor; 2], flips: [bool; 2]) -> Result<[Tensor; 2]> {
    let upright = |index: usize| {
        let (x, rank) = (operands[index], operands[index].rank());
        let mut order: Shape = (0..rank).collect();
        order.swap(rank - 1, rank - 1 - usize::from(flips[index]));
        let x = copy::transpose(cx, x, &order)?;
        let shape = args::resized(x.shape(), rank - 1, 2 * x.shape()[rank - 1]);
        x.bitcast(T::DTYPE, &shape)
    };
    let y = upright(1)?;
    let ((batch, count, width), parts) = (matrices(&y)?, y.as_slice::<T>()?);
    let shape = args::joined(&[batch, &[2 * count, width]]);
    let doubled = rows(cx, &shape, 2 * width, 2 * width, |row, both: &mut [T]| {
        let (plain, turned) = both.split_at_mut(width);
        plain.copy_from_slice(&parts[row * width..][..width]);
        for (turned, &[re, im]) in turned.as_chunks_mut().0.iter_mut().zip(plain.as_chunks().0) {
            *turned = [-im, re];
        }
    })?;
    Ok([upright(0)?, doubled])
}

fn cross<T: Number>(cx: &Cx, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    same_shapes(&[a, b])?;
    ensure!(a.shape().last() == Some(&3), "the last axis of {:?} must have 3 elements", a.shape());
    let (lefts, rights) =
        (a.as_slice::<T>()?.as_chunks::<3>().0, b.as_slice::<T>()?.as_chunks::<3>().0);
    rows(cx, a.shape(), 3, 9, |index, product: &mut [T]| {
        let (a, b) = (lefts[index], rights[index]);
        let term = |i: usize, j: usize| a[i].times(b[j]).minus(a[j].times(b[i]));
        product.copy_from_slice(&[term(1, 2), term(2, 0), term(0, 1)]);
    })
}
