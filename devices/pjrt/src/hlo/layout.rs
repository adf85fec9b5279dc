//! Ops that move elements. Axes must be in range.

use tenon_abi::{DType, Shape, status};

use super::{Type, Value, integers, list};

impl<'p> Value<'p> {
    pub fn reshape(self, shape: &[usize]) -> Self {
        let own = self.shape();
        if Shape::count(shape).is_ok_and(|count| count != self.len()) {
            let error = status!(InvalidArgument, "cannot reshape {own:?} to {shape:?}");
            self.program.or(Err(error), ());
        }
        if *own == *shape { self } else { self.moved("reshape", "", shape) }
    }

    /// Adds an axis of size one.
    pub fn expand(self, axis: usize) -> Self {
        let mut shape = self.shape().to_vec();
        shape.insert(axis, 1);
        self.reshape(&shape)
    }

    /// Drops an axis of size one.
    pub fn squeeze(self, axis: usize) -> Self {
        let mut shape = self.shape().to_vec();
        shape.remove(axis);
        self.reshape(&shape)
    }

    /// Shapes a vector to broadcast along one axis of a tensor of this rank.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        self.reshape(&Shape::from_iter((0..rank).map(|at| if at == axis { self.len() } else { 1 })))
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        let own = self.shape();
        if *own == *shape {
            return self;
        }
        if !tenon_geometry::broadcast(&own, shape).is_ok_and(|wide| *wide == *shape) {
            let error = status!(InvalidArgument, "cannot broadcast {own:?} to {shape:?}");
            self.program.or(Err(error), ());
        }
        let axes = shape.len().saturating_sub(own.len())..shape.len();
        self.moved("broadcast_in_dim", &integers("broadcast_dimensions", axes), shape)
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        if order.is_sorted() {
            return self;
        }
        let own = self.shape();
        let shape: Shape = order.iter().map(|&axis| own[axis]).collect();
        self.moved("transpose", &integers("permutation", order), &shape)
    }

    /// Moves one axis, and keeps the others in order.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut order: Vec<usize> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.transpose(&order)
    }

    pub fn reverse(self, axes: &[usize]) -> Self {
        match axes {
            [] => self,
            _ => self.moved("reverse", &integers("dimensions", axes), &self.shape()),
        }
    }

    /// Keeps `[start, count, step]` of each axis.
    pub fn slice(self, ranges: &[[usize; 3]]) -> Self {
        let shape: Shape = ranges.iter().map(|range| range[1]).collect();
        if shape == self.shape() {
            return self;
        } else if shape.contains(&0) {
            return self.program.zeros(self.dtype(), &shape);
        }
        let attrs = [
            integers("start_indices", ranges.iter().map(|range| range[0])),
            integers("limit_indices", ranges.iter().map(|[at, n, step]| at + (n - 1) * step + 1)),
            integers("strides", ranges.iter().map(|range| range[2])),
        ];
        self.moved("slice", &list(attrs), &shape)
    }

    /// Keeps `count` positions of one axis.
    pub fn narrow(self, axis: usize, start: usize, count: usize) -> Self {
        let mut ranges: Vec<_> = self.shape().iter().map(|&size| [0, size, 1]).collect();
        ranges[axis] = [start, count, 1];
        self.slice(&ranges)
    }

    /// Keeps one position of an axis, and drops the axis.
    pub fn pick(self, axis: usize, position: usize) -> Self {
        self.narrow(axis, position, 1).squeeze(axis)
    }

    /// The block that begins at `starts`, which are scalars and are moved to where it fits.
    pub fn block(self, starts: &[Self], shape: &[usize]) -> Self {
        let (operands, sizes) = ([&[self], starts].concat(), integers("slice_sizes", shape));
        self.program.op("dynamic_slice", &operands, &sizes, Type::new(self.dtype(), shape))
    }

    /// This, with `block` written at `starts`.
    pub fn with_block(self, starts: &[Self], block: Self) -> Self {
        self.program.op("dynamic_update_slice", &[&[self, block], starts].concat(), "", self.ty())
    }

    /// Puts `[before, after, between]` copies of a scalar along each axis. Less than none cuts.
    pub fn pad(self, filler: Self, amounts: &[[i64; 3]]) -> Self {
        if amounts.iter().all(|amounts| *amounts == [0; 3]) {
            return self;
        }
        let size = |(&size, amounts): (&usize, &[i64; 3])| {
            let [before, after, between] = amounts.map(i128::from);
            let padded = before + size as i128 + size.saturating_sub(1) as i128 * between + after;
            usize::try_from(padded).unwrap_or(usize::MAX)
        };
        let shape = self.shape().iter().zip(amounts).map(size).collect();
        let names = ["edge_padding_low", "edge_padding_high", "interior_padding"];
        let attrs = (0..3).map(|at| integers(names[at], amounts.iter().map(|each| each[at])));
        self.program.op("pad", &[self, filler], &list(attrs), Type { dtype: self.dtype(), shape })
    }

    /// Joins one or more values along an axis.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        if let [only] = parts {
            return *only;
        }
        let mut ty = parts[0].ty();
        ty.shape[axis] = parts.iter().fold(0, |size, part| part.shape()[axis].saturating_add(size));
        parts[0].program.op("concatenate", parts, &format!("dimension = {axis} : i64"), ty)
    }

    /// Joins one or more values along a new axis.
    pub fn stack(parts: &[Self], axis: usize) -> Self {
        Self::concat(&parts.iter().map(|part| part.expand(axis)).collect::<Vec<_>>(), axis)
    }

    /// The slices at `positions` of an axis, in whose place the axes of `positions` come.
    /// A position that is out of range reads the nearest slice.
    pub fn take(self, axis: usize, positions: Self) -> Self {
        let (mut sizes, rank) = (self.shape(), positions.rank());
        let shape = [&sizes[..axis], &positions.shape(), &sizes[axis + 1..]].concat();
        if self.len() == 0 {
            return self.program.zeros(self.dtype(), &shape);
        }
        sizes[axis] = 1;
        let attrs = format!(
            "dimension_numbers = #stablehlo.gather<offset_dims = [{}], collapsed_slice_dims = \
             [{axis}], start_index_map = [{axis}], index_vector_dim = {rank}>, {}",
            list((0..axis).chain(axis + rank..shape.len())),
            integers("slice_sizes", &*sizes),
        );
        self.program.op("gather", &[self, positions], &attrs, Type::new(self.dtype(), &shape))
    }

    /// The same bits as another type, of which there may be more or fewer along a last axis.
    pub fn bitcast(self, dtype: DType, shape: &[usize]) -> Self {
        self.program.op("bitcast_convert", &[self], "", Type::new(dtype, shape))
    }
}
