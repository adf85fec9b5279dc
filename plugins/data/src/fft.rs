//! Fourier transforms over the last one to three axes.
//!
//! All arithmetic is in double precision, so that the FFT library is compiled for one type only.

use std::sync::{Arc, Mutex, PoisonError};

use realfft::{ComplexToReal, FftError, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftPlanner};
use tenon_abi::{
    Call, Complex32, Complex64, DType, Dim, Infer, Node, Result, Shape, Status, Tensor, ensure,
    status,
};

use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{ANY, elementwise};
use crate::tensors::{filled, sizes};

const ELEMENTS_PER_TASK: usize = 1 << 14;

pub fn define(ops: &mut Ops) {
    const COMPLEX: &str = "Tcomplex: {complex64, complex128} = complex64";
    const REAL: &str = "Treal: {float, double} = float";
    ops.pure(
        &format!(
            "FFT|FFT2D|FFT3D|IFFT|IFFT2D|IFFT3D(input: Tcomplex) -> (output: Tcomplex) [{COMPLEX}]"
        ),
        elementwise,
        prepare,
    );
    ops.pure(
        &format!(
            "RFFT|RFFT2D|RFFT3D(input: Treal, fft_length: int32) -> (output: Tcomplex) \
             [{REAL}; {COMPLEX}]"
        ),
        real_shape,
        prepare,
    );
    ops.pure(
        &format!(
            "IRFFT|IRFFT2D|IRFFT3D(input: Tcomplex, fft_length: int32) -> (output: Treal) \
             [{REAL}; {COMPLEX}]"
        ),
        real_shape,
        prepare,
    );
}

pub type RealPlan = Arc<dyn RealToComplex<f64>>;

pub fn plan_real(len: usize) -> RealPlan {
    RealFftPlanner::new().plan_fft_forward(len)
}

pub fn misuse(error: FftError) -> Status {
    status!(Internal, "the Fourier transform failed: {error}")
}

/// What an op's name says.
#[derive(Clone, Copy)]
struct Kind {
    rank: usize,
    inverse: bool,
    real: bool,
}

impl Kind {
    fn of(node: &Node) -> Self {
        let name = node.op();
        let rank = if name.ends_with("3D") { 3 } else { 1 + usize::from(name.ends_with("2D")) };
        Self { rank, inverse: name.starts_with('I'), real: name.contains('R') }
    }

    /// The sizes that are read and that are written, given those of the signal. A real signal's
    /// spectrum is symmetric, so only half of its last axis is kept.
    fn sizes(self, signal: &[usize]) -> (Shape, Shape) {
        let mut spectrum = Shape::from(signal);
        if let Some(last) = spectrum.last_mut().filter(|last| self.real && **last > 0) {
            *last = *last / 2 + 1;
        }
        if self.inverse { (spectrum, signal.into()) } else { (signal.into(), spectrum) }
    }
}

fn real_shape(op: &mut Infer) -> Result<()> {
    let kind = Kind::of(op.node);
    let Some(dims) = op.dims(0).filter(|dims| dims.len() >= kind.rank) else { return Ok(()) };
    let mut inner = vec![ANY; kind.rank];
    if let Some(lengths) = op.inputs[1].constant() {
        inner = kind
            .sizes(&sizes(lengths, "fft_length")?)
            .1
            .iter()
            .map(|&len| Dim::from(len))
            .collect();
    }
    op.set_shape(0, [&dims[..dims.len() - kind.rank], &inner].concat())
}

fn prepare(node: &Node) -> Result<Kernel> {
    let kind = Kind::of(node);
    let mut dtype: DType = node.attr("Tcomplex")?;
    if kind.real {
        let real: DType = node.attr("Treal")?;
        ensure!(2 * real.size() == dtype.size(), "{real} does not go with {dtype}");
        dtype = if kind.inverse { real } else { dtype };
    }
    let latest = Mutex::new(None::<Arc<Transform>>);
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        let (rank, shape) = (kind.rank, input.shape());
        ensure!(shape.len() >= rank, "the input must have rank {rank} or more, not be {shape:?}");
        let (batch, inner) = shape.split_at(shape.len() - rank);
        let signal =
            call.take_rest().first().map_or(Ok(inner.into()), |t| sizes(t, "fft_length"))?;
        ensure!(signal.len() == rank, "fft_length must have {rank} elements, not be {signal:?}");
        let (read, written) = kind.sizes(&signal);
        let shape = [batch, &written].concat();
        let mut axes = inner.iter().zip(read.iter());
        let suffices = axes.all(|(&has, &needs)| has >= needs || (has == 0 && shape.contains(&0)));
        ensure!(
            suffices,
            "the input's last dimensions are {inner:?}, but must be at least {read:?}"
        );
        let mut output = call.allocate(dtype, &shape)?;
        if output.is_empty() {
            return Ok(vec![output]);
        }
        let transform = {
            let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
            latest.take_if(|transform| transform.signal != signal);
            latest.get_or_insert_with(|| Arc::new(Transform::new(kind, signal))).clone()
        };
        match dtype {
            DType::F32 => transform.run(call, &input, output.as_mut_slice()?, |x| x.re as f32),
            DType::F64 => transform.run(call, &input, output.as_mut_slice()?, |x| x.re),
            DType::C128 => transform.run(call, &input, output.as_mut_slice()?, |x| x),
            _ => transform.run(call, &input, output.as_mut_slice()?, narrow),
        }?;
        Ok(vec![output])
    })
}

fn narrow(x: Complex64) -> Complex32 {
    Complex32::new(x.re as f32, x.im as f32)
}

enum LastAxis {
    Complex(Arc<dyn Fft<f64>>),
    FromReal(RealPlan),
    ToReal(Arc<dyn ComplexToReal<f64>>),
}

struct Transform {
    kind: Kind,
    signal: Shape,
    other_axes: Vec<Arc<dyn Fft<f64>>>,
    last_axis: LastAxis,
}

/// One thread's memory.
struct Work {
    /// The complex side of one item of the batch.
    grid: Vec<Complex64>,
    /// One row of its real side.
    reals: Vec<f64>,
    columns: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

impl Transform {
    fn new(kind: Kind, signal: Shape) -> Self {
        let direction = if kind.inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let (mut planner, last) = (FftPlanner::new(), kind.rank - 1);
        let last_axis = match (kind.real, kind.inverse) {
            (false, _) => LastAxis::Complex(planner.plan_fft(signal[last], direction)),
            (true, false) => LastAxis::FromReal(plan_real(signal[last])),
            (true, true) => LastAxis::ToReal(RealFftPlanner::new().plan_fft_inverse(signal[last])),
        };
        let other_axes =
            signal[..last].iter().map(|&len| planner.plan_fft(len, direction)).collect();
        Self { kind, signal, other_axes, last_axis }
    }

    fn work(&self, rows: usize, width: usize) -> Result<Work> {
        let scratch = match &self.last_axis {
            LastAxis::Complex(plan) => plan.get_inplace_scratch_len(),
            LastAxis::FromReal(plan) => plan.get_scratch_len(),
            LastAxis::ToReal(plan) => plan.get_scratch_len(),
        };
        let scratch = self
            .other_axes
            .iter()
            .map(|plan| plan.get_inplace_scratch_len())
            .fold(scratch, usize::max);
        Ok(Work {
            grid: filled(Complex64::ZERO, rows * width)?,
            reals: filled(0.0, if self.kind.real { self.signal[self.kind.rank - 1] } else { 0 })?,
            columns: Vec::new(),
            scratch: filled(Complex64::ZERO, scratch)?,
        })
    }

    fn run<T: Send>(
        &self,
        call: &Call,
        input: &Tensor,
        output: &mut [T],
        store: impl Fn(Complex64) -> T + Sync,
    ) -> Result<()> {
        let (read, written) = self.kind.sizes(&self.signal);
        let last = self.kind.rank - 1;
        let (rows, item_len) = (read[..last].iter().product(), written.iter().product::<usize>());
        let width = read[last].min(written[last]);
        let scale = if self.kind.inverse {
            1.0 / self.signal.iter().product::<usize>() as f64
        } else {
            1.0
        };
        call.parallel_chunks(
            output,
            ELEMENTS_PER_TASK.div_ceil(item_len) * item_len,
            |start, chunk| {
                let mut work = self.work(rows, width)?;
                for (item, output) in (start / item_len..).zip(chunk.chunks_exact_mut(item_len)) {
                    self.load(input, item, width, &mut work)?;
                    self.transform_other_axes(width, &mut work);
                    let LastAxis::ToReal(plan) = &self.last_axis else {
                        output
                            .iter_mut()
                            .zip(&work.grid)
                            .for_each(|(to, from)| *to = store(from * scale));
                        continue;
                    };
                    for (row, output) in work
                        .grid
                        .chunks_exact_mut(width)
                        .zip(output.chunks_exact_mut(written[last]))
                    {
                        // A real signal has no phase at these frequencies.
                        row[0].im = 0.0;
                        if written[last] % 2 == 0 {
                            row[width - 1].im = 0.0;
                        }
                        plan.process_with_scratch(row, &mut work.reals, &mut work.scratch)
                            .map_err(misuse)?;
                        output
                            .iter_mut()
                            .zip(&work.reals)
                            .for_each(|(to, from)| *to = store((from * scale).into()));
                    }
                }
                Ok(())
            },
        )
    }

    /// Fills the grid from one item of the batch, cropped, and transforms its last axis unless
    /// that has to come last.
    fn load(&self, input: &Tensor, item: usize, width: usize, work: &mut Work) -> Result<()> {
        fn widen<T: tenon_abi::Element, U>(
            from: &Tensor,
            start: usize,
            to: &mut [U],
            convert: impl Fn(&T) -> U,
        ) -> Result<()> {
            to.iter_mut()
                .zip(&from.as_slice()?[start..])
                .for_each(|(to, from)| *to = convert(from));
            Ok(())
        }
        let inner = &input.shape()[input.rank() - self.kind.rank..];
        let (item_len, last) = (inner.iter().product::<usize>(), inner.len() - 1);
        for (index, row) in work.grid.chunks_exact_mut(width).enumerate() {
            let index = if last == 2 {
                index / self.signal[1] * inner[1] + index % self.signal[1]
            } else {
                index
            };
            let start = item * item_len + index * inner[last];
            match input.dtype() {
                DType::F32 => widen(input, start, &mut work.reals, |&x: &f32| x.into()),
                DType::F64 => widen(input, start, &mut work.reals, |&x| x),
                DType::C128 => widen(input, start, row, |&x| x),
                _ => widen(input, start, row, |x: &Complex32| {
                    Complex64::new(x.re.into(), x.im.into())
                }),
            }?;
            match &self.last_axis {
                LastAxis::Complex(plan) => plan.process_with_scratch(row, &mut work.scratch),
                LastAxis::FromReal(plan) => plan
                    .process_with_scratch(&mut work.reals, row, &mut work.scratch)
                    .map_err(misuse)?,
                LastAxis::ToReal(_) => {}
            }
        }
        Ok(())
    }

    fn transform_other_axes(&self, width: usize, work: &mut Work) {
        /// Neighbouring columns share cache lines, so several are gathered at once.
        const TOGETHER: usize = 8;
        let mut stride = width;
        for plan in self.other_axes.iter().rev() {
            let len = plan.len();
            for block in work.grid.chunks_exact_mut(len * stride) {
                for first in (0..stride).step_by(TOGETHER) {
                    let count = TOGETHER.min(stride - first);
                    work.columns.resize(count * len, Complex64::ZERO);
                    let pairs = (0..len).flat_map(|i| {
                        (0..count).map(move |j| (i * stride + first + j, j * len + i))
                    });
                    pairs.clone().for_each(|(spread, packed)| work.columns[packed] = block[spread]);
                    plan.process_with_scratch(&mut work.columns, &mut work.scratch);
                    pairs.for_each(|(spread, packed)| block[spread] = work.columns[packed]);
                }
            }
            stride *= len;
        }
    }
}
