//! Seeded sizes and elements.

use tenon_abi::{Bytes, Complex32, Complex64, DType, Result, Tensor, bail, bf16, f16};

/// The kind of inputs that a check draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flavor {
    Ordinary,
    /// Sizes that leave a remainder in any vector or tile.
    Odd,
    Empty,
    NaN,
}

impl Flavor {
    pub const ALL: [Self; 4] = [Self::Ordinary, Self::Odd, Self::Empty, Self::NaN];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ordinary => "ordinary inputs",
            Self::Odd => "odd sizes",
            Self::Empty => "empty inputs",
            Self::NaN => "NaN inputs",
        }
    }
}

pub struct Dice {
    random: fastrand::Rng,
    pub flavor: Flavor,
}

impl Dice {
    /// Each subject has its own sequence, so that its cases do not depend on what else is checked.
    pub fn new(seed: u64, subject: &str, flavor: Flavor) -> Self {
        let mix = |seed: u64, byte| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        let seed = subject.bytes().chain([flavor as u8]).fold(seed, mix);
        Self { random: fastrand::Rng::with_seed(seed), flavor }
    }

    /// A number from `low` to `high`, both included.
    pub fn between(&mut self, low: usize, high: usize) -> usize {
        self.random.usize(low..=high.max(low))
    }

    /// A number below `bound`, or 0 if there is none.
    pub fn below(&mut self, bound: usize) -> usize {
        self.between(0, bound.saturating_sub(1))
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        self.random.shuffle(&mut order);
        order
    }

    /// A dimension of at most `limit`.
    pub fn dim(&mut self, limit: usize) -> usize {
        let sizes: &[usize] = match self.flavor {
            Flavor::Odd => &[1, 3, 5, 7, 9, 13, 17, 33, 67, 1031],
            Flavor::Empty => &[0, 0, 1, 2, 3, 4],
            Flavor::Ordinary | Flavor::NaN => &[1, 2, 2, 3, 4, 4, 6, 8, 16, 32, 64],
        };
        self.pick(&sizes[..sizes.partition_point(|&size| size <= limit.max(1))])
    }

    /// A shape with a rank from `low` to `high`, and about a thousand elements at most.
    pub fn shape(&mut self, low: usize, high: usize) -> Vec<usize> {
        let rank = self.between(low, high);
        let (mut shape, mut room) = (vec![1; rank], 1100);
        for axis in self.permutation(rank) {
            shape[axis] = self.dim(room);
            room /= shape[axis].max(1);
        }
        shape
    }

    /// A shape that broadcasts to `shape`.
    pub fn part_of(&mut self, shape: &[usize]) -> Vec<usize> {
        let skipped = if self.one_in(2) { 0 } else { self.between(0, shape.len()) };
        shape[skipped..].iter().map(|&dim| if self.one_in(3) { 1 } else { dim }).collect()
    }

    /// An axis, and one of its two spellings.
    pub fn axis(&mut self, rank: usize) -> (usize, i64) {
        let axis = self.below(rank);
        (axis, axis as i64 - if self.one_in(3) { rank as i64 } else { 0 })
    }

    /// Small elements. Half of all tensors are positive, to suit divisors and logarithms.
    pub fn tensor(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let (len, positive) = (shape.iter().product(), self.one_in(2));
        let fractional = dtype.is_float() || dtype.is_complex();
        let mut numbers: Vec<f64> = (0..len)
            .map(|_| match (fractional, positive) {
                (true, true) => 0.1 + 1.9 * self.random.f64(),
                (true, false) => 6.0 * self.random.f64() - 3.0,
                (false, true) => f64::from(self.random.i32(1..=4)),
                (false, false) => f64::from(self.random.i32(-2..=3)),
            })
            .collect();
        if self.flavor == Flavor::NaN && fractional && len > 0 && !self.one_in(3) {
            numbers[self.below(len)] = f64::NAN;
        }
        tensor_of(dtype, shape, &numbers)
    }
}

/// A tensor of any type whose elements stand for `numbers`.
pub fn tensor_of(dtype: DType, shape: &[usize], numbers: &[f64]) -> Result<Tensor> {
    macro_rules! of {
        (|$x:ident| $element:expr) => {
            Tensor::from_slice(shape, &numbers.iter().map(|&$x| $element).collect::<Vec<_>>())
        };
    }
    let tensor = match dtype {
        DType::F32 => of!(|x| x as f32),
        DType::F64 => of!(|x| x),
        DType::F16 => of!(|x| f16::from_f64(x)),
        DType::BF16 => of!(|x| bf16::from_f64(x)),
        DType::C64 => of!(|x| Complex32::new(x as f32, (x * 7.0).sin() as f32)),
        DType::C128 => of!(|x| Complex64::new(x, (x * 7.0).sin())),
        DType::I8 | DType::QI8 => of!(|x| x as i8),
        DType::I16 | DType::QI16 => of!(|x| x as i16),
        DType::I32 | DType::QI32 => of!(|x| x as i32),
        DType::I64 => of!(|x| x as i64),
        DType::U8 | DType::QU8 => of!(|x| x as u8),
        DType::U16 | DType::QU16 => of!(|x| x as u16),
        DType::U32 => of!(|x| x as u32),
        DType::U64 => of!(|x| x as u64),
        DType::BOOL => of!(|x| x > 0.0),
        DType::STRING => of!(|x| Bytes::from(x.to_string())),
        _ => bail!(Unimplemented, "the suite cannot draw a {dtype}"),
    }?;
    if tensor.dtype() == dtype { Ok(tensor) } else { tensor.bitcast(dtype, shape) }
}
