//! The gradients of reductions and scans.

use tenon_abi::{DType, Gradient, Result};
use tenon_geometry::axis;

use crate::term::{Gradients, Term, Terms, missing, none, to};

pub fn of<'g>(g: &'g Gradient) -> Gradients {
    let (x, y, dy) = (g.x(0), g.y(0), g.dy(0));
    let spread =
        |reduced| Ok::<_, tenon_abi::Status>(kept(g, reduced)?.zip("BroadcastTo", g.shape(0)));
    let gather = |rows: Term<'g>| rows.with("GatherV2", &[g.x(1), g.int(0)], &[]);
    to([match g.node.op() {
        "Sum" => spread(dy)?,
        "Mean" => {
            let size = |term: Term<'g>| term.map("Size").cast(DType::F64);
            let count = match g.inputs[0].shape.known().zip(constant_axes(g)?) {
                Some((shape, axes)) => {
                    g.number(axes.iter().map(|&axis| shape[axis] as f64).product())
                }
                None => size(x).zip("DivNoNan", size(y)).as_number(),
            };
            spread(dy / count)?
        }
        "Max" | "Min" => {
            // Ties share the gradient.
            let wins = x.zip("Equal", kept(g, y)?).as_number();
            wins * (kept(g, dy)? / wins.sum_keeping(g.x(1)))
        }
        "Prod" => {
            // The product of all the others, without dividing by a zero.
            let is_zero = x.zip("Equal", g.number(0.0));
            let (zeros, nonzero) = (is_zero.as_number(), is_zero.select(g.number(1.0), x));
            let product = nonzero.with("Prod", &[g.x(1)], &[("keep_dims", true.into())]);
            let has_no_other_zero = zeros.sum_keeping(g.x(1)).zip("Equal", zeros);
            kept(g, dy)? * has_no_other_zero.select(product / nonzero, g.number(0.0)).conj()
        }
        "EuclideanNorm" => x * kept(g, dy / y)?,
        "Cumsum" => scanned_back(g, dy)?,
        "Cumprod" => scanned_back(g, dy * y)?.zip("DivNoNan", x),
        "SegmentSum" => gather(dy),
        "SegmentMean" => gather(dy / x.map("OnesLike").zip("SegmentSum", g.x(1))),
        "SegmentMax" | "SegmentMin" => {
            let wins = x.zip("Equal", gather(y)).as_number();
            wins * gather(dy / wins.zip("SegmentSum", g.x(1)))
        }
        "UnsortedSegmentSum" | "SegmentSumV2" => gather_kept(g, dy),
        "UnsortedSegmentMax" | "UnsortedSegmentMin" | "SegmentMaxV2" | "SegmentMinV2" => {
            let wins = x.zip("Equal", gather_kept(g, y)).as_number();
            wins * gather_kept(
                g,
                dy.zip("DivNoNan", wins.with("UnsortedSegmentSum", &[g.x(1), g.x(2)], &[])),
            )
        }
        "TopK" | "TopKV2" => {
            let size = x.map("Size");
            let places = g.int(0).with("Range", &[size, g.int(1)], &[]).zip("Reshape", g.shape(0));
            let Some(rank) = g.inputs[0].shape.rank() else { return missing(g) };
            let last = rank as i32 - 1;
            let chosen = places.with(
                "GatherV2",
                &[g.y(1), g.int(last)],
                &[("batch_dims", i64::from(last).into())],
            );
            dy.with("UnsortedSegmentSum", &[chosen, size], &[]).zip("Reshape", g.shape(0))
        }
        "Bincount" | "DenseBincount" => return none(g),
        _ => return missing(g),
    }])
}

/// The axes of a reduction in order, if they and the rank are known.
fn constant_axes(g: &Gradient) -> Result<Option<Vec<usize>>> {
    let (Some(rank), Some(values)) = (g.inputs[0].shape.rank(), g.inputs[1].values()) else {
        return Ok(None);
    };
    let axes = values.iter().map(|value| value.value().map(|value| axis(value, rank)));
    let mut axes = axes.collect::<Option<Result<Vec<usize>>>>().transpose()?;
    axes.iter_mut().for_each(|axes| axes.sort_unstable());
    Ok(axes)
}

/// A term shaped like a reduction's result, with the reduced axes as ones.
fn kept<'g>(g: &'g Gradient, reduced: Term<'g>) -> Result<Term<'g>> {
    if g.attr("keep_dims")? {
        return Ok(reduced);
    } else if let Some(axes) = constant_axes(g)? {
        return Ok(axes
            .iter()
            .fold(reduced, |term, &axis| term.zip("ExpandDims", g.int(axis as i32))));
    }
    let rank = g.x(0).map("Rank");
    let (all, axes) = (
        g.int(0).with("Range", &[rank, g.int(1)], &[]),
        g.x(1).cast(DType::I32).zip("FloorMod", rank),
    );
    let shape = all.with(
        "DynamicStitch",
        &[axes, g.shape(0), axes.map("OnesLike")],
        &[("N", 2_i64.into())],
    );
    Ok(reduced.zip("Reshape", shape))
}

/// Running sums in the other direction than the op's.
fn scanned_back<'g>(g: &'g Gradient, term: Term<'g>) -> Result<Term<'g>> {
    let (exclusive, reverse): (bool, bool) = (g.attr("exclusive")?, g.attr("reverse")?);
    Ok(term.with(
        "Cumsum",
        &[g.x(1)],
        &[("exclusive", exclusive.into()), ("reverse", (!reverse).into())],
    ))
}

/// The row of each id's segment, and zeros for the negative ids that were dropped.
fn gather_kept<'g>(g: &'g Gradient, rows: Term<'g>) -> Term<'g> {
    let zeros = rows.map("ZerosLike").sum_keeping(g.int(0));
    let ids = (g.x(1).cast(DType::I32) + g.int(1)).zip("Maximum", g.int(0));
    zeros.with("ConcatV2", &[rows, g.int(0)], &[]).with("GatherV2", &[ids, g.int(0)], &[])
}
