//! Where the elements of a product's operands lie.

use std::mem::MaybeUninit;

use crate::cpu::Shared;
use crate::{Activation, Epilogue, Residual};

/// The offsets of rows that form lines, which form planes: a convolution's pixels, lines and images.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) step: usize,
    pub(crate) line_step: usize,
    pub(crate) plane_step: usize,
}

impl Grid {
    /// The rows of a matrix.
    pub(crate) fn even(step: usize) -> Self {
        Grid::lines(usize::MAX, step, 0)
    }

    pub(crate) fn lines(width: usize, step: usize, line_step: usize) -> Self {
        Grid { width, height: usize::MAX, step, line_step, plane_step: 0 }
    }

    /// Fills `table` with the offsets of the rows from `first` on.
    pub(crate) fn offsets<'a>(
        &self,
        first: usize,
        table: &'a mut [MaybeUninit<usize>],
    ) -> &'a [usize] {
        let (mut x, mut y, mut plane) = (first, 0, 0);
        if first >= self.width {
            let line = first / self.width;
            (x, y, plane) = (first % self.width, line % self.height, line / self.height);
        }
        let mut unfilled = &mut *table;
        while !unfilled.is_empty() {
            let (line, rest) = unfilled.split_at_mut(unfilled.len().min(self.width - x));
            let mut offset = plane * self.plane_step + y * self.line_step + x * self.step;
            for entry in line {
                entry.write(offset);
                offset = offset.wrapping_add(self.step);
            }
            (unfilled, x, y) = (rest, 0, y + 1);
            if y == self.height {
                (y, plane) = (0, plane + 1);
            }
        }
        // SAFETY: the loop wrote every entry.
        unsafe { std::slice::from_raw_parts(table.as_ptr().cast(), table.len()) }
    }
}

/// A left operand: each row consists of `segment_count` runs of `segment_len` floats.
#[derive(Clone, Copy)]
pub(crate) struct Left {
    pub(crate) data: Shared,
    pub(crate) rows: Grid,
    pub(crate) segments: Grid,
    pub(crate) segment_count: usize,
    pub(crate) segment_len: usize,
}

impl Left {
    pub(crate) fn matrix(data: Shared, depth: usize, stride: usize) -> Self {
        let (rows, segments) = (Grid::even(stride), Grid::even(0));
        Left { data, rows, segments, segment_count: 1, segment_len: depth }
    }
}

/// Where a product's result goes, and its epilogue.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) data: Shared,
    pub(crate) rows: Grid,
    pub(crate) bias: Option<Shared>,
    /// Laid out as `data` is, and possibly the same memory.
    pub(crate) residual: Option<Shared>,
    pub(crate) activation: Activation,
}

impl Target {
    pub(crate) fn plain(data: Shared, stride: usize) -> Self {
        let activation = Activation::Identity;
        Target { data, rows: Grid::even(stride), bias: None, residual: None, activation }
    }

    /// # Panics
    /// If the epilogue does not fit `output`, whose rows have `columns` floats.
    pub(crate) fn new(output: &mut [f32], columns: usize, epilogue: &Epilogue) -> Self {
        assert!(epilogue.bias.is_none_or(|bias| bias.len() == columns), "one bias for each column");
        let data = Shared::new(output);
        let residual = match epilogue.residual {
            Residual::None => None,
            Residual::Output => Some(data),
            Residual::Values(values) => {
                assert_eq!(values.len(), output.len(), "one residual for each output");
                Some(Shared::read_only(values))
            }
        };
        let bias = epilogue.bias.map(Shared::read_only);
        Target { data, rows: Grid::even(columns), bias, residual, activation: epilogue.activation }
    }

    /// The same rows, from `column` on.
    pub(crate) fn skip_columns(self, column: usize) -> Self {
        let skip = |start: Shared| start.offset(column);
        let (bias, residual) = (self.bias.map(skip), self.residual.map(skip));
        Target { data: skip(self.data), bias, residual, ..self }
    }
}
