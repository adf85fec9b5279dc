//! Sums, means and extremes along one axis.

use crate::buffer::checked_product;
use crate::cpu::{Shared, part};
use crate::simd::{Vector, dispatch, for_vectors, functions};
use crate::{Cpu, Isa, OutOfMemory};

/// Rows are summed this many at a time, and then those sums, which keeps rounding errors small.
const CHUNK_ROWS: usize = 64;
/// The vectors that are combined side by side.
const CHAINS: usize = 4;

/// How values are combined. Each gives NaN if a value is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The mean.
    Mean,
    /// The largest.
    Max,
    /// The smallest.
    Min,
}

pub(crate) trait Monoid {
    const IDENTITY: f32;
    fn combine<V: Vector>(a: V, b: V) -> V;
}

macro_rules! monoids {
    ($($name:ident: $identity:expr, $combine:path;)*) => {$(
        pub(crate) struct $name;

        impl Monoid for $name {
            const IDENTITY: f32 = $identity;

            #[inline(always)]
            fn combine<V: Vector>(a: V, b: V) -> V {
                $combine(a, b)
            }
        }
    )*};
}
monoids! {
    Sum: 0.0, V::add;
    Max: f32::NEG_INFINITY, functions::maximum;
    Min: f32::INFINITY, functions::minimum;
}

impl Cpu<'_> {
    /// Reduces the middle axis of an input of `[outer, len, inner]` values.
    ///
    /// # Panics
    /// If the slices do not fit that shape.
    pub fn reduce(
        &mut self,
        reduction: Reduction,
        input: &[f32],
        [outer, len, inner]: [usize; 3],
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        assert_eq!(output.len(), outer.saturating_mul(inner));
        assert_eq!(input.len(), output.len().saturating_mul(len));
        if output.is_empty() {
            return Ok(());
        }
        let (team, isa, cycles) = (self.team, self.team.isa, input.len() / 3 + 8 * outer);
        let parts = team.threads_for(cycles).min(len / 16);
        if outer == 1 && parts > 1 {
            let partials = self.scratch(checked_product([parts, inner])?)?;
            let shared = Shared::new(partials);
            team.run(parts, &|index, _| {
                let rows = part(len, parts, index);
                // SAFETY: each task has a row of its own.
                let partial = unsafe { shared.slice(index * inner, inner) };
                reduction.run(isa, &input[rows.start * inner..rows.end * inner], inner, partial);
            });
            reduction.run(isa, partials, inner, output);
        } else {
            let shared = Shared::new(output);
            team.split(outer, cycles, &|range, _| {
                // SAFETY: each task has rows of its own.
                let output = unsafe { shared.slice(range.start * inner, range.len() * inner) };
                reduction.run(
                    isa,
                    &input[range.start * len * inner..range.end * len * inner],
                    inner,
                    output,
                );
            });
        }
        if reduction == Reduction::Mean {
            output.iter_mut().for_each(|sum| *sum /= len as f32);
        }
        Ok(())
    }
}

impl Reduction {
    fn run(self, isa: Isa, input: &[f32], inner: usize, output: &mut [f32]) {
        match self {
            Reduction::Sum | Reduction::Mean => {
                dispatch!(isa, V => reduce_all::<V, Sum>(input, inner, output))
            }
            Reduction::Max => dispatch!(isa, V => reduce_all::<V, Max>(input, inner, output)),
            Reduction::Min => dispatch!(isa, V => reduce_all::<V, Min>(input, inner, output)),
        }
    }
}

#[inline(always)]
fn reduce_all<V: Vector, M: Monoid>(input: &[f32], inner: usize, output: &mut [f32]) {
    let len = input.len() / output.len();
    output.fill(M::IDENTITY);
    if len == 0 {
        return;
    }
    for (matrix, output) in input.chunks_exact(len * inner).zip(output.chunks_exact_mut(inner)) {
        if inner == 1 && len <= 4 {
            let mut result = V::splat(matrix[0]);
            for &value in &matrix[1..] {
                result = M::combine(result, V::splat(value));
            }
            output[0] = result.lanes()[0];
        } else if inner == 1 {
            output[0] = reduce_row::<V, M>(matrix);
        } else {
            for chunk in matrix.chunks(inner.saturating_mul(CHUNK_ROWS.max(len.isqrt()))) {
                fold_rows_into::<V, M>(chunk, output);
            }
        }
    }
}

#[inline(always)]
pub(crate) fn reduce_row<V: Vector, M: Monoid>(row: &[f32]) -> f32 {
    let identity = V::splat(M::IDENTITY);
    let mut total = identity;
    for chunk in row.chunks(4 * CHUNK_ROWS * CHAINS * V::LANES) {
        let mut chains = [identity; CHAINS];
        let groups = chunk.chunks_exact(CHAINS * V::LANES);
        let rest = groups.remainder();
        // SAFETY: every load is within its slice.
        unsafe {
            for group in groups {
                for (index, chain) in chains.iter_mut().enumerate() {
                    *chain = M::combine(*chain, V::load(group.as_ptr().add(index * V::LANES)));
                }
            }
            for_vectors!(V, rest.len(), |at, count| {
                let values = V::load_first(rest.as_ptr().add(at), count).first_or(count, identity);
                chains[0] = M::combine(chains[0], values)
            });
        }
        let [a, b, c, d] = chains;
        total = M::combine(total, M::combine(M::combine(a, b), M::combine(c, d)));
    }
    total.fold(
        #[inline(always)]
        |a, b| M::combine(a, b),
    )
}

/// Combines the rows of `matrix`, which are as long as `output`, into `output`.
#[inline(always)]
fn fold_rows_into<V: Vector, M: Monoid>(matrix: &[f32], output: &mut [f32]) {
    let (columns, output) = (output.len(), output.as_mut_ptr());
    let identity = V::splat(M::IDENTITY);
    // SAFETY: every access is within a row.
    unsafe {
        for_vectors!(V, columns, |at, count| {
            // Two chains take turns, so that neither waits for its last step.
            let mut chains = (identity, identity);
            for row in matrix.chunks_exact(columns) {
                chains =
                    (chains.1, M::combine(chains.0, V::load_first(row.as_ptr().add(at), count)));
            }
            let before = V::load_first(output.add(at), count);
            M::combine(before, M::combine(chains.0, chains.1)).store_first(output.add(at), count)
        });
    }
}
