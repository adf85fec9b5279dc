//! Recipes for the ops that reduce or move data.

use super::Recipe;
use super::sketch::Sketch;

pub fn recipe(op: &str) -> Option<Recipe> {
    Some(match op {
        "Sum" | "Mean" | "Prod" | "Max" | "Min" | "All" | "Any" | "EuclideanNorm" | "ReverseV2" => {
            |s| {
                let rank = s.any(1, 4).len();
                let (axes, count) = (s.permutation(rank), s.between(0, rank));
                s.sizes(&axes[..count]);
            }
        }
        "ArgMax" | "ArgMin" | "Cumsum" | "Cumprod" | "CumulativeLogsumexp" | "ExpandDims" => |s| {
            let rank = s.any(1, 4).len();
            s.axis_input(rank);
        },
        "TopKV2" => |s| {
            let shape = s.any(1, 3);
            s.indices(&[], shape[shape.len() - 1] + 1);
        },
        "UnsortedSegmentSum"
        | "UnsortedSegmentProd"
        | "UnsortedSegmentMax"
        | "UnsortedSegmentMin" => |s| {
            let shape = s.any(1, 3);
            s.indices(&shape[..1], 4);
            s.scalar(4);
        },
        "SegmentSum" | "SegmentMean" | "SegmentProd" | "SegmentMax" | "SegmentMin" => |s| {
            let rows = s.any(1, 3)[0];
            s.sizes(&(0..rows).map(|row| row / 2).collect::<Vec<_>>());
        },
        "Reshape" => |s| {
            let shape = s.any(0, 4);
            let order = s.permutation(shape.len());
            s.sizes(&order.into_iter().map(|axis| shape[axis]).collect::<Vec<_>>());
        },
        "Transpose" | "ConjugateTranspose" => |s| {
            let rank = s.any(1, 5).len();
            let order = s.permutation(rank);
            s.sizes(&order);
        },
        "InvertPermutation" => |s| {
            let len = s.dim(17);
            let order = s.permutation(len);
            s.sizes(&order);
        },
        "BroadcastTo" => |s| {
            let shape = s.shape(1, 4);
            s.broadcasting_to(&shape);
            s.sizes(&shape);
        },
        "Fill" => |s| {
            let shape = s.shape(0, 4);
            s.sizes(&shape);
            s.data(&[]);
        },
        "Tile" => |s| {
            let rank = s.any(1, 3).len();
            s.indices(&[rank], 3);
        },
        "Pad" | "PadV2" | "MirrorPad" => |s| {
            let rank = s.any(1, 3).len();
            s.indices(&[rank, 2], 3);
            s.data(&[]);
        },
        "ConcatV2" => concat,
        "Split" => |s| {
            let (mut shape, parts) = (s.shape(1, 3), s.count("num_split", 1, 3));
            let axis = s.axis_input(shape.len());
            shape[axis] *= parts;
            s.data(&shape);
        },
        "SplitV" => |s| {
            let shape = s.any(1, 3);
            let (axis, spelling) = s.axis(shape.len());
            let first = s.between(0, shape[axis]);
            s.sizes(&[first, shape[axis] - first]);
            s.scalar(spelling);
            s.set("num_split", 2);
        },
        "Unpack" => |s| {
            let mut shape = s.shape(1, 3);
            let (axis, spelling) = s.axis(shape.len());
            shape[axis] = s.count("num", 1, 4);
            s.set("axis", spelling);
            s.data(&shape);
        },
        "Slice" => |s| {
            let (begin, end) = window(s);
            s.sizes(&begin);
            s.sizes(&end.iter().zip(&begin).map(|(end, begin)| end - begin).collect::<Vec<_>>());
        },
        "StridedSlice" => strided_slice,
        "Gather" | "ResourceGather" => |s| {
            let (rows, shape) = (s.any(1, 3)[0], [s.dim(3), s.dim(5)]);
            s.indices(&shape, rows);
        },
        "GatherV2" => |s| {
            let (shape, count) = (s.any(1, 3), s.dim(7));
            let (axis, spelling) = s.axis(shape.len());
            s.indices(&[count], shape[axis]);
            s.scalar(spelling);
        },
        "GatherNd" | "ResourceGatherNd" => |s| {
            let (rows, count) = (s.any(1, 3)[0], s.dim(7));
            s.indices(&[count, 1], rows);
        },
        "ScatterNd" => |s| {
            let shape = s.shape(1, 3);
            scatter(s, &shape, &[1]);
            s.sizes(&shape);
        },
        _ if op.starts_with("TensorScatter") || op.contains("ScatterNd") => |s| {
            let shape = s.any(1, 3);
            scatter(s, &shape, &[1]);
        },
        _ if op.starts_with("Scatter") || op.starts_with("ResourceScatter") => |s| {
            let shape = s.any(1, 3);
            scatter(s, &shape, &[]);
        },
        "OneHot" => |s| {
            let (shape, depth) = (s.shape(0, 2), s.dim(9));
            s.indices(&shape, depth + 1);
            s.scalar(depth as i64);
            (0..2).for_each(|_| s.data(&[]));
        },
        "SpaceToDepth" => |s| blocks(s, |[n, h, w, c]| [n, 2 * h, 2 * w, c]),
        "DepthToSpace" => |s| blocks(s, |[n, h, w, c]| [n, h, w, 4 * c]),
        "SpaceToBatchND" => |s| blocks(s, |[n, h, w, c]| [n, 2 * h, 2 * w, c]),
        "BatchToSpaceND" => |s| blocks(s, |[n, h, w, c]| [4 * n, h, w, c]),
        _ => return None,
    })
}

fn concat(s: &mut Sketch) {
    let mut shape = s.shape(1, 3);
    let (axis, spelling) = s.axis(shape.len());
    for _ in 0..s.count("N", 2, 3) {
        s.data(&shape);
        shape[axis] = s.dim(5);
    }
    s.scalar(spelling);
}

/// Adds an input, and returns two corners inside it.
fn window(s: &mut Sketch) -> (Vec<usize>, Vec<usize>) {
    let shape = s.any(1, 4);
    let corners = shape.into_iter().map(|size| {
        let begin = s.below(size);
        (begin, s.between(begin + 1, size).min(size))
    });
    corners.unzip()
}

fn strided_slice(s: &mut Sketch) {
    let (mut begin, mut end) = window(s);
    let rank = begin.len();
    let strides: Vec<f64> = (0..rank).map(|_| s.pick(&[1.0, 1.0, 2.0, -1.0])).collect();
    for axis in (0..rank).filter(|&axis| strides[axis] < 0.0) {
        std::mem::swap(&mut begin[axis], &mut end[axis]);
    }
    s.sizes(&begin);
    s.sizes(&end);
    s.numbers(&[rank], strides);
    for mask in ["begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask", "ellipsis_mask"] {
        let bit = if s.one_in(3) { 1 << s.below(rank) } else { 0 };
        s.set(mask, bit);
    }
}

/// Adds indices and updates for some rows. None repeats, since the order of updates is open.
fn scatter(s: &mut Sketch, shape: &[usize], index_shape: &[usize]) {
    let (rows, count) = (s.permutation(shape[0]), shape[0].div_ceil(2));
    s.numbers(&[&[count], index_shape].concat(), rows[..count].iter().map(|&row| row as f64));
    s.data(&[&[count], &shape[1..]].concat());
}

/// For the ops that trade one axis for another in blocks of 2 by 2.
fn blocks(s: &mut Sketch, scale: fn([usize; 4]) -> [usize; 4]) {
    let shape = scale([s.dim(2), s.dim(3), s.dim(3), s.dim(5)]);
    s.data(&shape);
    s.sizes(&[2, 2]);
    s.numbers(&[2, 2], [0.0; 4]);
    s.set("block_size", 2);
    s.set("data_format", "NHWC");
}
