//! Reads, adds and merges transposes, and hands them to the matrix products that do them for nothing.

use tenon_abi::{Node, Output, Tensor};
use tenon_patterns::Site;

pub(crate) const PRODUCTS: [&str; 4] = ["MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"];

/// The order of a `Transpose`, if it is constant and fits the input.
pub(crate) fn permutation(site: &Site, node: &Node) -> Option<Vec<usize>> {
    let &[x, order] = node.inputs() else { return None };
    let order = site.integers(order).filter(|_| site.rank(order) == Some(1))?;
    let order: Vec<usize> =
        order.iter().map(|&axis| axis.try_into().ok()).collect::<Option<_>>()?;
    let is_complete = (0..order.len()).all(|axis| order.contains(&axis));
    (is_complete && site.rank(x) == Some(order.len())).then_some(order)
}

/// What `value` is a transpose of, and in which order.
pub(crate) fn transposed(site: &Site, value: Output) -> Option<(Output, Vec<usize>)> {
    let node = site.producer(value, &["Transpose"])?;
    Some((node.inputs()[0], permutation(site, node)?))
}

/// Adds a `Transpose`, unless the order moves nothing.
pub(crate) fn transpose(site: &Site, x: Output, order: &[usize]) -> Output {
    if order.is_sorted() {
        return x;
    }
    let order: Vec<i32> = order.iter().map(|&axis| axis as i32).collect();
    site.call("Transpose", &[x, site.add_constant(Tensor::vector(&order))])
}

/// Makes one transpose, or none, of two.
pub(crate) fn compose(site: &Site) -> Option<Output> {
    let (between, outer) = transposed(site, site.value)?;
    let (x, inner) = transposed(site, between)?;
    Some(transpose(site, x, &outer.iter().map(|&axis| inner[axis]).collect::<Vec<_>>()))
}

/// The attributes that transpose a product's two operands.
pub(crate) fn transpose_flags(product: &Node) -> [&'static str; 2] {
    if product.op() == "MatMul" { ["transpose_a", "transpose_b"] } else { ["adj_x", "adj_y"] }
}

/// The matrices that `value` is the transposes of. A batched product would conjugate complex ones.
fn transposed_matrices(site: &Site, value: Output) -> Option<Output> {
    let (x, mut order) = transposed(site, value)?;
    let rows = order.len().checked_sub(2)?;
    order.swap(rows, rows + 1);
    (order.is_sorted() && !site.dtype(x).is_complex()).then_some(x)
}

/// Whether the site is a transpose that every consumer can do for nothing.
pub(crate) fn folds_into_products(site: &Site) -> bool {
    let mut uses = site.graph.uses(site.value.node).iter();
    transposed_matrices(site, site.value).is_some()
        && uses.all(|edge| PRODUCTS.contains(&site.graph[edge.consumer].op()))
}

pub(crate) fn into_product(site: &Site) -> Option<Output> {
    let operands: [Output; 2] = site.inputs_of(&PRODUCTS)?;
    let (side, x) =
        (0..2).find_map(|side| Some((side, transposed_matrices(site, operands[side])?)))?;
    let flag = transpose_flags(site.node)[side];
    let mut product = site.node.clone().with_attr(flag, !site.node.attr::<bool>(flag).ok()?);
    product.inputs_mut()[side] = x;
    Some(site.add(product))
}
