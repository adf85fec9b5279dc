//! The one-dimensional transforms of Winograd's algorithm for three taps.
//!
//! `SIDE` inputs give `SIDE - 2` outputs: the filter and the input are evaluated at `SIDE` points,
//! multiplied, and interpolated. A side of 4 uses the points 0, ±1 and infinity; a side of 6 uses
//! 0, ±A, ±B and infinity.

use crate::simd::Vector;

/// These round several times less than the textbook's 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
const A2: f32 = A * A;
const B2: f32 = B * B;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Filter,
    Input,
    Output,
}

impl Stage {
    /// How many values the stage takes and gives along each axis.
    #[inline(always)]
    const fn sizes(self, side: usize) -> (usize, usize) {
        match self {
            Stage::Filter => (3, side),
            Stage::Input => (side, side),
            Stage::Output => (side, side - 2),
        }
    }

    /// Transforms the square that `load(y, x)` gives down and across, into `store(y, x, value)`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the square in registers")]
    pub(super) fn transform<V: Vector, const SIDE: usize>(
        self,
        load: impl Fn(usize, usize) -> V,
        store: impl Fn(usize, usize, V),
    ) {
        let (taken, given) = self.sizes(SIDE);
        let mut square = [[V::zero(); 6]; 6];
        for x in 0..taken {
            let mut column = [V::zero(); 6];
            for y in 0..taken {
                column[y] = load(y, x);
            }
            let column = self.line::<V, SIDE>(column);
            for y in 0..given {
                square[y][x] = column[y];
            }
        }
        for y in 0..given {
            let row = self.line::<V, SIDE>(square[y]);
            for x in 0..given {
                store(y, x, row[x]);
            }
        }
    }

    #[inline(always)]
    fn line<V: Vector, const SIDE: usize>(self, [v0, v1, v2, v3, v4, v5]: [V; 6]) -> [V; 6] {
        let zero = V::zero();
        match (self, SIDE) {
            (Stage::Filter, 4) => {
                let (even, half) = (v0 + v2, V::splat(0.5));
                [v0, (even + v1) * half, (even - v1) * half, v2, zero, zero]
            }
            (Stage::Input, 4) => [v0 - v2, v1 + v2, v2 - v1, v3 - v1, zero, zero],
            (Stage::Output, 4) => [v0 + v1 + v2, v1 - v2 + v3, zero, zero, zero, zero],
            (Stage::Filter, _) => {
                let (a, b) =
                    (plus_minus(add(v0, A2, v2), A, v1), plus_minus(add(v0, B2, v2), B, v1));
                let (by_a, by_b) =
                    (V::splat(0.5 / (A2 * (A2 - B2))), V::splat(0.5 / (B2 * (B2 - A2))));
                [v0 * V::splat(1.0 / (A2 * B2)), a.0 * by_a, a.1 * by_a, b.0 * by_b, b.1 * by_b, v2]
            }
            (Stage::Input, _) => {
                let a = plus_minus(add(v4, -B2, v2), A, add(v3, -B2, v1));
                let b = plus_minus(add(v4, -A2, v2), B, add(v3, -A2, v1));
                let first = add(add(v4, -(A2 + B2), v2), A2 * B2, v0);
                let last = add(add(v5, -(A2 + B2), v3), A2 * B2, v1);
                [first, a.0, a.1, b.0, b.1, last]
            }
            (Stage::Output, _) => {
                let (even_a, odd_a, even_b, odd_b) = (v1 + v2, v1 - v2, v3 + v4, v3 - v4);
                [
                    v0 + even_a + even_b,
                    add(odd_a * V::splat(A), B, odd_b),
                    add(even_a * V::splat(A2), B2, even_b),
                    add(add(v5, A2 * A, odd_a), B2 * B, odd_b),
                    zero,
                    zero,
                ]
            }
        }
    }
}

/// `base + factor * value`
#[inline(always)]
fn add<V: Vector>(base: V, factor: f32, value: V) -> V {
    value.mul_add(V::splat(factor), base)
}

#[inline(always)]
fn plus_minus<V: Vector>(base: V, factor: f32, value: V) -> (V, V) {
    (add(base, factor, value), add(base, -factor, value))
}
