//! The innermost loop of every matrix product and convolution.

use crate::Isa;
use crate::activation::InRegisters;
use crate::cpu::LINE_FLOATS;
use crate::simd::{Vector, dispatch, prefetch, prefetch_far};

/// The most rows that a register tile has.
pub(crate) const TILE_ROWS: usize = 6;

/// Some rows of a left operand times at most one panel of a right one.
///
/// The left operand is read where it lies: element `k` of segment `s` of row `r` is at
/// `left + left_rows[r] + segments[s] + k`. That describes a matrix and a convolution's windows alike.
pub(crate) struct Block<'a> {
    pub(crate) left: *const f32,
    pub(crate) left_rows: &'a [usize],
    pub(crate) segments: &'a [usize],
    pub(crate) segment_len: usize,
    /// One row for each element of each segment, readable in whole vectors.
    pub(crate) right: *const f32,
    pub(crate) right_stride: usize,
    pub(crate) columns: usize,
    pub(crate) out: *mut f32,
    pub(crate) out_rows: &'a [usize],
    pub(crate) bias: Option<*const f32>,
    /// Laid out as `out` is, and possibly the same memory.
    pub(crate) addend: Option<*const f32>,
    pub(crate) in_registers: InRegisters,
    /// The weights that the next block will need, and how many floats they are. Fetching them a
    /// little at a time during this block hides the wait for memory.
    pub(crate) upcoming: (*const f32, usize),
}

/// Walks through the upcoming weights.
struct Fetcher {
    address: *const u8,
    step: usize,
}

impl Fetcher {
    #[inline(always)]
    fn fetch(&mut self) {
        prefetch_far(self.address);
        self.address = self.address.wrapping_add(self.step);
    }
}

const NARROW_UNROLLING: usize = 4;

/// The steps of depth between two fetches. Unrolling a wide tile would spill its registers.
const fn unrolling(vectors: usize) -> usize {
    if vectors > 2 { 1 } else { NARROW_UNROLLING }
}

impl Block<'_> {
    /// # Safety
    /// Every address that the block describes must be valid, and its output no other thread's.
    pub(crate) unsafe fn multiply(&self, isa: Isa) {
        // SAFETY: as the caller promises.
        unsafe { dispatch!(isa, V => self.multiply_with::<V>()) }
    }

    #[inline(always)]
    unsafe fn multiply_with<V: Vector>(&self) {
        // SAFETY: as for `multiply`.
        unsafe {
            match self.columns.div_ceil(V::LANES) {
                1 => self.all_rows::<V, 1>(),
                2 => self.all_rows::<V, 2>(),
                3 if const { V::PANEL_VECTORS >= 3 } => self.all_rows::<V, 3>(),
                4 if const { V::PANEL_VECTORS >= 4 } => self.all_rows::<V, 4>(),
                _ => unreachable!("a block is one panel wide at most"),
            }
        }
    }

    /// Cuts the rows into tiles of nearly equal height, since a low tile is a slow one.
    #[inline(always)]
    unsafe fn all_rows<V: Vector, const VECTORS: usize>(&self) {
        let rows = self.left_rows.len();
        let tiles = rows.div_ceil(TILE_ROWS);
        let height = if tiles == 1 { rows } else { rows.div_ceil(tiles) };
        let tall_rows = (rows - tiles * (height - 1)) * height;
        let (upcoming, floats) = self.upcoming;
        let steps = tiles * self.segments.len() * (self.segment_len / unrolling(VECTORS));
        let step = if floats == 0 { 0 } else { (4 * floats).div_ceil(steps.max(1)).min(64) };
        let fetcher = &mut Fetcher { address: upcoming.cast(), step };
        for (height, start, end) in [(height, 0, tall_rows), (height - 1, tall_rows, rows)] {
            // SAFETY: as for `multiply`; the tiles cover each row once.
            unsafe {
                match height {
                    _ if start == end => {}
                    1 => self.tiles::<V, 1, VECTORS>(start, end, fetcher),
                    2 => self.tiles::<V, 2, VECTORS>(start, end, fetcher),
                    3 => self.tiles::<V, 3, VECTORS>(start, end, fetcher),
                    4 => self.tiles::<V, 4, VECTORS>(start, end, fetcher),
                    5 => self.tiles::<V, 5, VECTORS>(start, end, fetcher),
                    _ => self.tiles::<V, 6, VECTORS>(start, end, fetcher),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        start: usize,
        end: usize,
        fetcher: &mut Fetcher,
    ) {
        V::enter(
            #[inline(always)]
            || {
                let mut ahead = Fetcher { ..*fetcher };
                let mut first = start;
                while first < end {
                    // SAFETY: as for `multiply`; both tables have an entry for each row.
                    unsafe {
                        let out_rows = &*self.out_rows.as_ptr().add(first).cast::<[usize; ROWS]>();
                        let left_rows = &*self.left_rows.as_ptr().add(first).cast();
                        self.prefetch_output(out_rows, VECTORS * V::LANES);
                        let sums =
                            self.sums::<V, ROWS, VECTORS>(self.load_bias(), left_rows, &mut ahead);
                        self.finish(sums, out_rows);
                    }
                    first += ROWS;
                }
                *fetcher = ahead;
            },
        );
    }

    #[inline(always)]
    fn prefetch_output<const ROWS: usize>(&self, out_rows: &[usize; ROWS], columns: usize) {
        let target = self.addend.unwrap_or(self.out);
        for &row in out_rows {
            for line in 0..columns.div_ceil(LINE_FLOATS) {
                prefetch(target.wrapping_add(row + line * LINE_FLOATS));
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bias<V: Vector, const VECTORS: usize>(&self) -> [V; VECTORS] {
        let mut vectors = [V::zero(); VECTORS];
        if let Some(bias) = self.bias {
            for (index, vector) in vectors.iter_mut().enumerate() {
                // SAFETY: there is a bias for each column.
                *vector = unsafe {
                    V::load_first(bias.add(index * V::LANES), self.lanes_in::<V, VECTORS>(index))
                };
            }
        }
        vectors
    }

    /// How many columns vector `index` of a tile's row has.
    #[inline(always)]
    fn lanes_in<V: Vector, const VECTORS: usize>(&self, index: usize) -> usize {
        if index + 1 < VECTORS { V::LANES } else { self.columns - index * V::LANES }
    }

    #[inline(always)]
    unsafe fn sums<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        bias: [V; VECTORS],
        left_rows: &[usize; ROWS],
        fetcher: &mut Fetcher,
    ) -> [[V; VECTORS]; ROWS] {
        let unrolling = const { unrolling(VECTORS) };
        let mut sums = [bias; ROWS];
        let (mut right, stride, len) = (self.right, self.right_stride, self.segment_len);
        for &segment in self.segments {
            let mut left = [self.left; ROWS];
            for row in 0..ROWS {
                left[row] = self.left.wrapping_add(left_rows[row] + segment);
            }
            let mut k = 0;
            // With the odd steps first, the main loop needs the fewest counters.
            while k != len % unrolling {
                // SAFETY: as for `multiply`.
                unsafe { accumulate(&mut sums, &left, k, right) };
                (right, k) = (right.wrapping_add(stride), k + 1);
            }
            if ROWS * VECTORS <= 2 {
                // So few sums would each wait for their last addition, so several sets take turns.
                let mut sets = [[[V::zero(); VECTORS]; ROWS]; NARROW_UNROLLING];
                while k != len {
                    for set in &mut sets {
                        // SAFETY: as for `multiply`.
                        unsafe { accumulate(set, &left, k, right) };
                        (right, k) = (right.wrapping_add(stride), k + 1);
                    }
                }
                for set in &sets {
                    for (sum, &part) in sums.as_flattened_mut().iter_mut().zip(set.as_flattened()) {
                        *sum = *sum + part;
                    }
                }
            }
            while k != len {
                fetcher.fetch();
                for step in 0..unrolling {
                    // SAFETY: as for `multiply`.
                    unsafe { accumulate(&mut sums, &left, k + step, right) };
                    right = right.wrapping_add(stride);
                }
                k += unrolling;
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn finish<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: [[V; VECTORS]; ROWS],
        out_rows: &[usize; ROWS],
    ) {
        let counts: [usize; VECTORS] =
            std::array::from_fn(|index| self.lanes_in::<V, VECTORS>(index));
        macro_rules! each_sum {
            (|$row:ident, $vector:ident| $body:expr) => {
                for $row in 0..ROWS {
                    for $vector in 0..VECTORS {
                        $body;
                    }
                }
            };
        }
        // SAFETY: as for `multiply`; `counts` keeps every access within the block's columns.
        unsafe {
            if let Some(addend) = self.addend {
                each_sum!(|row, v| {
                    let at = addend.add(out_rows[row] + v * V::LANES);
                    sums[row][v] = sums[row][v] + V::load_first(at, counts[v])
                });
            }
            self.in_registers.apply(&mut sums);
            let (out, out_rows) = (self.out, *out_rows);
            each_sum!(
                |row, v| sums[row][v].store_first(out.add(out_rows[row] + v * V::LANES), counts[v])
            );
        }
    }
}

/// Adds the outer product of column `k` of the left rows and one row of the right operand.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
unsafe fn accumulate<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    left: &[*const f32; ROWS],
    k: usize,
    right: *const f32,
) {
    let mut weights = [V::zero(); VECTORS];
    for v in 0..VECTORS {
        // SAFETY: the right operand is readable in whole vectors.
        weights[v] = unsafe { V::load(right.add(v * V::LANES)) };
    }
    for row in 0..ROWS {
        // SAFETY: `k` is within the segment.
        let value = V::splat(unsafe { *left[row].add(k) });
        for v in 0..VECTORS {
            sums[row][v] = value.mul_add(weights[v], sums[row][v]);
        }
    }
}
