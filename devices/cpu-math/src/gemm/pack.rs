//! Laying a right operand out in the order that the kernels read it.

use super::Matrix;
use crate::buffer::{Buffer, checked_product};
use crate::cpu::{LINE_FLOATS, Shared, Team};
use crate::simd::{Vector, dispatch, for_vectors};
use crate::transpose::transpose;
use crate::{Cpu, Isa, OutOfMemory};

/// The columns that one task packs: enough to read whole runs of a row-major source.
const TASK_COLUMNS: usize = 256;
/// The rows that are packed across a task's columns before moving down.
const PASS_ROWS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    /// Panels of columns, each row after row; the last is padded to whole vectors.
    Panels,
    /// Row-major, with whole vectors in each row.
    Rows,
    /// Column after column, for dot products.
    Columns,
}

/// The shape and layout of a right operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Packing {
    pub(crate) isa: Isa,
    pub(crate) depth: usize,
    pub(crate) columns: usize,
    pub(crate) order: Order,
    /// The columns in a panel: a power of two, from one vector to [`Isa::panel`].
    pub(crate) panel: usize,
}

impl Packing {
    pub(crate) fn panels(isa: Isa, depth: usize, columns: usize) -> Self {
        Packing { isa, depth, columns, order: Order::Panels, panel: isa.panel() }
    }

    /// The faster layout beside left rows with contiguous runs of `run` floats. Columns that would
    /// leave most of a vector empty do better when the vector lies along the depth.
    pub(crate) fn best(isa: Isa, depth: usize, columns: usize, run: usize) -> Self {
        let narrow = columns <= isa.lanes() / 2 && run >= isa.lanes() && depth >= 8 * columns;
        let order = if narrow { Order::Columns } else { Order::Panels };
        Packing { order, ..Packing::panels(isa, depth, columns) }
    }

    /// The floats that a matrix takes, in whole cache lines.
    pub(crate) fn len(&self) -> Result<usize, OutOfMemory> {
        let unit = if self.order == Order::Panels { self.isa.lanes() } else { 1 };
        let columns = checked_product([self.columns])?.next_multiple_of(unit);
        Ok(checked_product([self.depth, columns])?.next_multiple_of(LINE_FLOATS))
    }

    /// The offset of `column` in the first row, and the step to the next row.
    pub(crate) fn locate(&self, column: usize) -> (usize, usize) {
        match self.order {
            Order::Rows => (column, self.columns),
            Order::Columns => (column * self.depth, 1),
            Order::Panels => {
                let (panel, lanes) = (self.panel, self.isa.lanes());
                // Both are powers of two.
                let first = column & !(panel - 1);
                let width = (self.columns - first + lanes - 1) & !(lanes - 1);
                (first * self.depth + column - first, width.min(panel))
            }
        }
    }

    /// # Safety
    /// `to` must hold [`Packing::len`] floats that nothing else uses, and `source` must have this
    /// packing's shape.
    pub(crate) unsafe fn pack(&self, team: Team, source: &Matrix, to: Shared) {
        let cycles = self.depth * self.columns;
        if cycles == 0 {
            return;
        }
        team.split(self.columns.div_ceil(TASK_COLUMNS), cycles, &|strips, _| {
            for start in strips.map(|strip| strip * TASK_COLUMNS) {
                let end = self.columns.min(start + TASK_COLUMNS);
                // SAFETY: as the caller promises; strips are whole panels, so tasks stay apart.
                unsafe {
                    match self.order {
                        Order::Columns => self.pack_columns(source, start, end, to),
                        _ => self.pack_panels(source, start, end, to),
                    }
                }
            }
        });
    }

    unsafe fn pack_columns(&self, source: &Matrix, start: usize, end: usize, to: Shared) {
        // SAFETY: as for `pack`.
        let to = unsafe { to.slice(start * self.depth, (end - start) * self.depth) };
        source.t().copy_rows(self.isa, start..end, to);
    }

    unsafe fn pack_panels(&self, source: &Matrix, start: usize, end: usize, to: Shared) {
        let (isa, panel, data) = (self.isa, self.panel, source.data.as_ptr());
        let pass = if source.transposed { self.depth.max(1) } else { PASS_ROWS };
        for row in (0..self.depth).step_by(pass) {
            let rows = pass.min(self.depth - row);
            for column in (start..end).step_by(panel) {
                let (offset, width) = self.locate(column);
                let (columns, at) = (panel.min(end - column), offset + row * width);
                // SAFETY: as for `pack`; these rows and columns are the source's and the panel's.
                unsafe {
                    if source.transposed {
                        if columns < width {
                            to.slice(at, rows * width).fill(0.0);
                        }
                        let from = (data.add(column * source.stride + row), source.stride);
                        transpose(isa, from, [columns, rows], (to.at(at), width));
                    } else {
                        let from = (data.add(row * source.stride + column), source.stride);
                        dispatch!(isa, V => copy_padded::<V>(from, [rows, columns], (to.at(at), width)));
                    }
                }
            }
        }
    }
}

/// Copies rows, padding each with zeros to whole vectors. Each side is a pointer and a row stride.
///
/// # Safety
/// Both matrices must be valid, and apart.
#[inline(always)]
pub(crate) unsafe fn copy_padded<V: Vector>(
    (from, stride): (*const f32, usize),
    [rows, columns]: [usize; 2],
    (to, to_stride): (*mut f32, usize),
) {
    for row in 0..rows {
        // SAFETY: as the caller promises.
        unsafe {
            for_vectors!(V, columns, |at, count| V::load_first(from.add(row * stride + at), count)
                .store(to.add(row * to_stride + at)));
        }
    }
}

/// A right operand, ready to be read.
#[derive(Clone, Copy)]
pub(crate) struct Right {
    pub(crate) data: Shared,
    pub(crate) packing: Packing,
}

/// The right operand of many products, packed once.
#[derive(PartialEq, Eq, Hash)]
pub struct PackedMatrix {
    buffer: Buffer,
    packing: Packing,
    /// The floats from one matrix to the next, where several of one shape are held.
    stride: usize,
}

impl PackedMatrix {
    /// Packs a copy of `matrix`.
    pub fn new(cpu: &mut Cpu, matrix: Matrix) -> Result<Self, OutOfMemory> {
        let packing = Packing::best(cpu.team.isa, matrix.rows, matrix.columns, matrix.rows);
        PackedMatrix::with_packing(cpu.team, packing, matrix)
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.packing.depth, self.packing.columns]
    }

    /// Multiplies each column by its scale.
    ///
    /// # Panics
    /// If there is not one for each.
    pub fn scale_columns(&mut self, cpu: &mut Cpu, scales: &[f32]) {
        let (packing, cycles) = (self.packing, self.buffer.len() / 2);
        assert_eq!(scales.len(), packing.columns, "one scale for each column");
        let width = if packing.order == Order::Columns { 1 } else { packing.panel };
        let (panels, count) =
            (scales.len().div_ceil(width), (self.buffer.len() - LINE_FLOATS) / self.stride.max(1));
        let (data, stride) = self.writable();
        cpu.team.split(count * panels, cycles, &|items, _| {
            for item in items {
                let (offset, row_len) = packing.locate(item % panels * width);
                // SAFETY: each item is a panel of its own.
                let panel =
                    unsafe { data.slice(item / panels * stride + offset, packing.depth * row_len) };
                for row in panel.chunks_exact_mut(row_len) {
                    row.iter_mut()
                        .zip(&scales[item % panels * width..])
                        .for_each(|(weight, scale)| *weight *= scale);
                }
            }
        });
    }

    /// Room for `count` matrices.
    pub(crate) fn zeroed(packing: Packing, count: usize) -> Result<Self, OutOfMemory> {
        let stride = packing.len()?;
        // A range of columns that starts inside a vector reads a little past the last row.
        let buffer = Buffer::zeroed(checked_product([stride, count])? + LINE_FLOATS)?;
        Ok(PackedMatrix { buffer, packing, stride })
    }

    pub(crate) fn with_packing(
        team: Team,
        packing: Packing,
        matrix: Matrix,
    ) -> Result<Self, OutOfMemory> {
        let mut packed = PackedMatrix::zeroed(packing, 1)?;
        assert_eq!(matrix.shape(), packed.shape());
        // SAFETY: the shape was just checked, and the buffer was sized for it.
        unsafe { packing.pack(team, &matrix, packed.writable().0) };
        Ok(packed)
    }

    /// The first matrix, and the floats from one to the next.
    pub(crate) fn writable(&mut self) -> (Shared, usize) {
        (Shared::new(&mut self.buffer), self.stride)
    }

    pub(crate) fn isa(&self) -> Isa {
        self.packing.isa
    }

    pub(crate) fn right(&self, index: usize) -> Right {
        Right {
            data: Shared::read_only(&self.buffer[index * self.stride..]),
            packing: self.packing,
        }
    }
}
