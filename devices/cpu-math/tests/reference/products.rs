use fastrand::Rng;
use tenon_cpu_math::{Matrix, PackedMatrix};

use crate::{Ending, assert_close, for_cases, pick, random};

struct Stored {
    data: Vec<f32>,
    shape: [usize; 2],
    stride: usize,
    transposed: bool,
}

impl Stored {
    fn random(rng: &mut Rng, rows: usize, columns: usize) -> Self {
        let transposed = rng.bool();
        let shape = if transposed { [columns, rows] } else { [rows, columns] };
        let stride = shape[1] + pick(rng, &[0, 0, 3]);
        let data = random(rng, shape[0] * stride).iter().map(|x| x / 2.0).collect();
        Stored { data, shape, stride, transposed }
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::strided(&self.data, self.shape[0], self.shape[1], self.stride).t_if(self.transposed)
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        let (row, column) = if self.transposed { (column, row) } else { (row, column) };
        self.data[row * self.stride + column].into()
    }

    fn times(&self, other: &Stored) -> Vec<f64> {
        let ([rows, depth], [_, columns]) = (self.matrix().shape(), other.matrix().shape());
        let element = |at: usize| {
            (0..depth).map(|k| self.at(at / columns, k) * other.at(k, at % columns)).sum()
        };
        (0..rows * columns).map(element).collect()
    }
}

/// Rows, depth and columns that cross the edges of tiles, panels, slabs and blocks.
fn sizes(rng: &mut Rng) -> [usize; 3] {
    let limits = pick(
        rng,
        &[
            [3, 3, 3],
            [14, 40, 150],
            [500, 20, 20],
            [20, 900, 20],
            [3, 5000, 9],
            [30, 60, 300],
            [40, 200, 9],
        ],
    );
    let [rows, depth, columns] = limits.map(|limit| rng.usize(..=limit));
    [rows, depth, if rng.u8(..4) == 0 { columns.next_multiple_of(16) } else { columns }]
}

#[test]
fn products_of_unpacked_matrices() {
    for_cases(70, |cpu, rng| {
        let [rows, depth, columns] = sizes(rng);
        let (left, right) = (Stored::random(rng, rows, depth), Stored::random(rng, depth, columns));
        Ending::random(rng, rows, columns).check(&left.times(&right), |epilogue, output| {
            cpu.matmul(left.matrix(), right.matrix(), epilogue, output).unwrap();
        });
    });
}

#[test]
fn products_with_packed_and_scaled_weights() {
    for_cases(50, |cpu, rng| {
        let [rows, depth, columns] = sizes(rng);
        let (left, right) = (Stored::random(rng, rows, depth), Stored::random(rng, depth, columns));
        let scales = random(rng, columns);
        let mut packed = PackedMatrix::new(cpu, right.matrix()).unwrap();
        packed.scale_columns(cpu, &scales);
        let product: Vec<_> = left
            .times(&right)
            .iter()
            .zip(scales.iter().cycle())
            .map(|(x, &scale)| x * f64::from(scale))
            .collect();
        Ending::random(rng, rows, columns).check(&product, |epilogue, output| {
            cpu.matmul_packed(left.matrix(), &packed, epilogue, output).unwrap();
        });
    });
}

#[test]
fn batches_of_products() {
    for_cases(15, |cpu, rng| {
        let [count, rows, depth, columns] = [14, 20, 30, 40].map(|limit| rng.usize(1..limit));
        let layouts = [Stored::random(rng, rows, depth), Stored::random(rng, depth, columns)];
        let mut refill = |like: &Stored| Stored { data: random(rng, like.data.len()), ..*like };
        let pairs: Vec<_> = (0..count).map(|_| layouts.each_ref().map(&mut refill)).collect();
        let mut output = vec![f32::NAN; count * rows * columns];
        cpu.matmul_batch(count, &|index| pairs[index].each_ref().map(Stored::matrix), &mut output)
            .unwrap();
        assert_close(
            &output,
            &pairs.iter().flat_map(|[left, right]| left.times(right)).collect::<Vec<_>>(),
        );
    });
}
