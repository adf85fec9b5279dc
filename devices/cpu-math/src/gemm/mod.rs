//! Matrix products.

mod dot;
pub(crate) mod layout;
pub(crate) mod pack;
pub(crate) mod product;
mod tile;

use std::ops::Range;

use self::layout::{Left, Target};
use self::pack::{Order, PackedMatrix, Packing, Right};
use self::product::Product;
use self::tile::TILE_ROWS;
use crate::buffer::checked_product;
use crate::cpu::{LINE_FLOATS, Shared, Team};
use crate::transpose::transpose;
use crate::{Cpu, Epilogue, Isa, OutOfMemory};

/// A view of a row-major matrix, or of its transpose.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    data: &'a [f32],
    rows: usize,
    columns: usize,
    /// The floats from one row to the next, or if `transposed` from one column to the next.
    stride: usize,
    transposed: bool,
}

impl<'a> Matrix<'a> {
    /// The matrix that `data` starts with, row after row.
    ///
    /// # Panics
    /// If `data` is too short.
    pub fn new(data: &'a [f32], rows: usize, columns: usize) -> Self {
        Matrix::strided(data, rows, columns, columns)
    }

    /// A matrix whose rows start `stride` floats apart.
    ///
    /// # Panics
    /// If `data` is too short.
    pub fn strided(data: &'a [f32], rows: usize, columns: usize, stride: usize) -> Self {
        let end = rows.saturating_sub(1).saturating_mul(stride).saturating_add(columns);
        assert!(rows == 0 || columns == 0 || end <= data.len(), "the data holds the matrix");
        let stride = if rows == 0 || columns == 0 { 0 } else { stride };
        Matrix { data, rows, columns, stride, transposed: false }
    }

    /// Its transpose.
    pub fn t(self) -> Self {
        Matrix { rows: self.columns, columns: self.rows, transposed: !self.transposed, ..self }
    }

    /// Its transpose if `transpose` is set.
    pub fn t_if(self, transpose: bool) -> Self {
        if transpose { self.t() } else { self }
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// Writes some of its rows to `to`, one after another.
    fn copy_rows(&self, isa: Isa, rows: Range<usize>, to: &mut [f32]) {
        assert!(rows.end <= self.rows && to.len() == rows.len() * self.columns);
        if to.is_empty() {
            return;
        }
        if self.transposed {
            let (from, to) = (self.data[rows.start..].as_ptr(), to.as_mut_ptr());
            // SAFETY: the rows are the matrix's, and `to` has room for them.
            unsafe {
                transpose(isa, (from, self.stride), [self.columns, rows.len()], (to, self.columns))
            };
        } else {
            for (row, to) in rows.zip(to.chunks_exact_mut(self.columns)) {
                to.copy_from_slice(&self.data[row * self.stride..][..self.columns]);
            }
        }
    }

    /// The scratch that [`Matrix::as_left`] needs.
    fn left_len(&self) -> Result<usize, OutOfMemory> {
        let rows = if self.transposed { self.rows } else { 0 };
        Ok(checked_product([rows, self.columns])?.next_multiple_of(LINE_FLOATS))
    }

    /// As a left operand, whose rows must be contiguous: a transposed one is copied to `scratch`.
    fn as_left(&self, team: Team, scratch: &mut [f32]) -> Left {
        let depth = self.columns;
        if !self.transposed {
            return Left::matrix(Shared::read_only(self.data), depth, self.stride);
        }
        let (isa, copy) = (team.isa, Shared::new(&mut scratch[..self.rows * depth]));
        team.split(self.rows.div_ceil(LINE_FLOATS), self.rows * depth, &|lines, _| {
            let rows = lines.start * LINE_FLOATS..self.rows.min(lines.end * LINE_FLOATS);
            // SAFETY: each task writes rows of its own.
            let to = unsafe { copy.slice(rows.start * depth, rows.len() * depth) };
            self.copy_rows(isa, rows, to);
        });
        Left::matrix(copy, depth, depth)
    }

    /// The order in which `rows` rows can read it where it lies, if that beats packing it.
    fn order_in_place(&self, isa: Isa, rows: usize) -> Option<Order> {
        if self.transposed {
            (self.stride == self.rows && rows <= 4).then_some(Order::Columns)
        } else {
            let whole = self.stride == self.columns && self.columns.is_multiple_of(isa.lanes());
            (whole && (rows <= 2 * TILE_ROWS || self.columns <= isa.panel())).then_some(Order::Rows)
        }
    }
}

/// A product of two matrices of which neither is packed.
struct Unpacked<'a> {
    left: Matrix<'a>,
    right: Matrix<'a>,
    packing: Packing,
    in_place: bool,
}

impl<'a> Unpacked<'a> {
    fn new(isa: Isa, left: Matrix<'a>, right: Matrix<'a>) -> Self {
        assert_eq!(left.columns, right.rows, "the operands' depths agree");
        let best = Packing::best(isa, right.rows, right.columns, right.rows);
        let order = right.order_in_place(isa, left.rows);
        let packing = Packing { order: order.unwrap_or(best.order), ..best };
        Unpacked { left, right, packing, in_place: order.is_some() }
    }

    fn scratch_len(&self) -> Result<usize, OutOfMemory> {
        Ok(self.left.left_len()? + if self.in_place { 0 } else { self.packing.len()? })
    }

    /// # Safety
    /// `target` must be valid for the result and used by nothing else.
    unsafe fn run(&self, team: Team, scratch: &mut [f32], target: Target) {
        let lengths = self.left.left_len().ok().zip(self.scratch_len().ok());
        let (left_len, len) = lengths.expect("the scratch was sized for this product");
        let (copy, packed) = scratch[..len].split_at_mut(left_len);
        let (left, packing) = (self.left.as_left(team, copy), self.packing);
        let data =
            if self.in_place { Shared::read_only(self.right.data) } else { Shared::new(packed) };
        // SAFETY: the scratch has room for the packing, and a `Matrix` is valid for its shape.
        unsafe {
            if !self.in_place {
                packing.pack(team, &self.right, data);
            }
            Product { rows: self.left.rows, left, right: Right { data, packing }, target }
                .run(team);
        }
    }
}

fn assert_holds(output: &[f32], rows: usize, columns: usize) {
    assert_eq!(Some(output.len()), rows.checked_mul(columns), "the output fits the product");
}

impl Cpu<'_> {
    /// Writes `epilogue(left * right)` to `output`, row after row.
    ///
    /// ```
    /// use tenon_cpu_math::{Cpu, Epilogue, Isa, Matrix, OneThread, Scratch};
    ///
    /// let mut scratch = Scratch::default();
    /// let mut cpu = Cpu::new(Isa::best(), &OneThread, &mut scratch);
    /// let matrix = Matrix::new(&[1.0, 2.0, 3.0, 4.0], 2, 2);
    /// let mut product = [0.0; 4];
    /// cpu.matmul(matrix, matrix.t(), &Epilogue::default(), &mut product)?;
    /// assert_eq!(product, [5.0, 11.0, 11.0, 25.0]);
    /// # Ok::<(), tenon_cpu_math::OutOfMemory>(())
    /// ```
    ///
    /// # Panics
    /// If the shapes do not agree.
    pub fn matmul(
        &mut self,
        left: Matrix,
        right: Matrix,
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        assert_holds(output, left.rows, right.columns);
        let product = Unpacked::new(self.team.isa, left, right);
        if !output.is_empty() {
            let (team, scratch) = (self.team, self.scratch(product.scratch_len()?)?);
            // SAFETY: the output fits the product and is borrowed mutably.
            unsafe { product.run(team, scratch, Target::new(output, right.columns, epilogue)) };
        }
        Ok(())
    }

    /// Like [`Cpu::matmul`], with a right operand that is packed already.
    ///
    /// # Panics
    /// If the shapes do not agree.
    pub fn matmul_packed(
        &mut self,
        left: Matrix,
        right: &PackedMatrix,
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let ([depth, columns], rows) = (right.shape(), left.rows);
        assert_eq!(left.columns, depth, "the operands' depths agree");
        assert_holds(output, rows, columns);
        let left = left.as_left(self.team, self.scratch(left.left_len()?)?);
        let target = Target::new(output, columns, epilogue);
        // SAFETY: the shapes agree, and the output is borrowed mutably.
        unsafe { Product { rows, left, right: right.right(0), target }.run(self.team) };
        Ok(())
    }

    /// Writes the products of `operands(0..count)` to `output`, one after another.
    ///
    /// # Panics
    /// If the pairs differ in shape or layout, or the shapes do not agree.
    pub fn matmul_batch<'m>(
        &mut self,
        count: usize,
        operands: &(dyn Fn(usize) -> [Matrix<'m>; 2] + Sync),
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        if output.is_empty() {
            return Ok(());
        }
        let (isa, [left, right]) = (self.team.isa, operands(0));
        let size = checked_product([left.rows, right.columns])?;
        assert_holds(output, count, size);
        let threads = self.team.threads();
        if count < 4 * threads && !count.is_multiple_of(threads) {
            return output.chunks_exact_mut(size).enumerate().try_for_each(|(index, output)| {
                let [left, right] = operands(index);
                self.matmul(left, right, &Epilogue::default(), output)
            });
        }
        let len = Unpacked::new(isa, left, right).scratch_len()?;
        let (team, shares) = self.with_shares(len)?;
        let cycles = output.len().saturating_mul(left.columns + 4) / isa.lanes() + 200 * count;
        let output = Shared::new(output);
        team.split(count, cycles, &|indices, worker| {
            for index in indices {
                let [a, b] = operands(index);
                assert_eq!([a.shape(), b.shape()], [left.shape(), right.shape()]);
                let target = Target::plain(output.offset(index * size), right.columns);
                // SAFETY: each product has an output of its own, and each worker its scratch.
                unsafe {
                    let scratch = shares.of(worker).slice(0, len);
                    Unpacked::new(isa, a, b).run(Team::alone(isa), scratch, target);
                }
            }
        });
        Ok(())
    }
}
