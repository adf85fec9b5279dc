//! Fourier transforms over the last one to three axes.
//!
//! All arithmetic is in double precision, so that the FFT library is compiled for one type only.

use std::slice::ChunksExactMut;
use std::sync::{Arc, Mutex, PoisonError};

use realfft::{ComplexToReal, FftError, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftPlanner};
use tenon_abi::{
    Call, Complex32, Complex64, DType, Dim, Element, Infer, Node, Result, Shape, Status, Tensor,
    ensure, status,
};

use crate::define::{Kernel, Ops, kernel};
use crate::numeric::Number;
use crate::shapes::{ANY, elementwise};
use crate::tensors::{filled, sizes};

const ELEMENTS_PER_TASK: usize = 1 << 15;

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
    let complex: DType = node.attr("Tcomplex")?;
    let mut dtype = complex;
    if kind.real {
        let real: DType = node.attr("Treal")?;
        ensure!(2 * real.size() == dtype.size(), "{real} does not go with {dtype}");
        dtype = if kind.inverse { real } else { dtype };
    }
    let latest = Mutex::new(None::<Arc<Plans>>);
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
        let plans = {
            let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
            latest.take_if(|plans| plans.signal != signal);
            latest.get_or_insert_with(|| Arc::new(Plans::new(kind, signal, complex))).clone()
        };
        let job = Job { call, plans: &plans, input: &input };
        match complex {
            DType::C64 => job.run::<f32>(&mut output),
            _ => job.run::<f64>(&mut output),
        }?;
        Ok(vec![output])
    })
}

enum LastAxis {
    Complex(Arc<dyn Fft<f64>>),
    /// In place, for `complex64`.
    Single(Arc<dyn Fft<f32>>),
    FromReal(RealPlan),
    ToReal(Arc<dyn ComplexToReal<f64>>),
}

struct Plans {
    kind: Kind,
    signal: Shape,
    other_axes: Vec<Arc<dyn Fft<f64>>>,
    last_axis: LastAxis,
}

impl Plans {
    fn new(kind: Kind, signal: Shape, complex: DType) -> Self {
        let direction = if kind.inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let (mut planner, last) = (FftPlanner::new(), kind.rank - 1);
        let last_axis = match (kind.real, kind.inverse) {
            (false, _) if complex == DType::C64 => {
                LastAxis::Single(FftPlanner::new().plan_fft(signal[last], direction))
            }
            (false, _) => LastAxis::Complex(planner.plan_fft(signal[last], direction)),
            (true, false) => LastAxis::FromReal(plan_real(signal[last])),
            (true, true) => LastAxis::ToReal(RealFftPlanner::new().plan_fft_inverse(signal[last])),
        };
        let other_axes =
            signal[..last].iter().map(|&len| planner.plan_fft(len, direction)).collect();
        Self { kind, signal, other_axes, last_axis }
    }
}

fn widen<R: Number>(x: &Complex<R>) -> Complex64 {
    Complex::new(x.re.to_f64(), x.im.to_f64())
}

fn narrow<R: Number>(x: &Complex64) -> Complex<R> {
    Complex::new(R::from_f64(x.re), R::from_f64(x.im))
}

fn convert<T, U>(from: &[T], to: &mut [U], each: impl Fn(&T) -> U) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = each(from));
}

struct Job<'a> {
    call: &'a Call<'a>,
    plans: &'a Plans,
    input: &'a Tensor,
}

impl Job<'_> {
    /// `R` is the precision that is stored between one axis and the next.
    fn run<R: Number>(&self, output: &mut Tensor) -> Result<()>
    where
        Complex<R>: Element,
    {
        let Plans { kind, signal, last_axis, .. } = self.plans;
        let (len, zeros) =
            (signal[kind.rank - 1], |len| filled(&**self.call, Complex64::ZERO, len));
        let scale = if kind.inverse { 1.0 / signal.iter().product::<usize>() as f64 } else { 1.0 };
        let (bins, rows) = (len / 2 + 1, output.len() / output.shape()[output.rank() - 1]);
        match last_axis {
            LastAxis::Single(plan) => {
                let (input, output) = (self.input.as_slice::<Complex32>()?, output.as_mut_slice()?);
                self.by_rows(output, len, |first, run| {
                    let scratch_len = plan.get_inplace_scratch_len();
                    let mut scratch = filled(&**self.call, Complex32::ZERO, scratch_len)?;
                    for (index, to) in (first..).zip(run) {
                        convert(&input[self.start_of(index)..], to, |x| x * scale as f32);
                        plan.process_with_scratch(to, &mut scratch);
                    }
                    Ok(())
                })?;
                self.other_axes(output, len)
            }
            LastAxis::Complex(plan) => {
                let (input, output) = (self.input.as_slice()?, output.as_mut_slice()?);
                self.by_rows(output, len, |first, run| {
                    let (mut row, mut scratch) =
                        (zeros(len)?, zeros(plan.get_inplace_scratch_len())?);
                    for (index, to) in (first..).zip(run) {
                        convert(&input[self.start_of(index)..], &mut row, widen::<R>);
                        plan.process_with_scratch(&mut row, &mut scratch);
                        convert(&row, to, |x| narrow::<R>(&(x * scale)));
                    }
                    Ok(())
                })?;
                self.other_axes(output, len)
            }
            LastAxis::FromReal(plan) => {
                let (input, output) = (self.input.as_slice::<R>()?, output.as_mut_slice()?);
                self.by_rows(output, bins, |first, run| {
                    let (mut row, mut spectrum) = (filled(&**self.call, 0.0, len)?, zeros(bins)?);
                    let mut scratch = zeros(plan.get_scratch_len())?;
                    for (index, to) in (first..).zip(run) {
                        convert(&input[self.start_of(index)..], &mut row, |x| x.to_f64());
                        plan.process_with_scratch(&mut row, &mut spectrum, &mut scratch)
                            .map_err(misuse)?;
                        convert(&spectrum, to, narrow::<R>);
                    }
                    Ok(())
                })?;
                self.other_axes(output, bins)
            }
            LastAxis::ToReal(plan) => {
                let mut cropped = self.call.allocate(self.input.dtype(), &[rows, bins])?;
                let (input, spectra) =
                    (self.input.as_slice::<Complex<R>>()?, cropped.as_mut_slice()?);
                for (index, row) in spectra.chunks_exact_mut(bins).enumerate() {
                    row.copy_from_slice(&input[self.start_of(index)..][..bins]);
                }
                self.other_axes(spectra, bins)?;
                self.by_rows(output.as_mut_slice::<R>()?, len, |first, run| {
                    let (mut row, mut spectrum) = (filled(&**self.call, 0.0, len)?, zeros(bins)?);
                    let mut scratch = zeros(plan.get_scratch_len())?;
                    for (index, to) in (first..).zip(run) {
                        convert(&spectra[index * bins..], &mut spectrum, widen);
                        // A real signal has no phase at zero or at the Nyquist frequency.
                        spectrum[0].im = 0.0;
                        spectrum[if len % 2 == 0 { bins - 1 } else { 0 }].im = 0.0;
                        plan.process_with_scratch(&mut spectrum, &mut row, &mut scratch)
                            .map_err(misuse)?;
                        convert(&row, to, |x| R::from_f64(x * scale));
                    }
                    Ok(())
                })
            }
        }
    }

    /// Shares out runs of rows among the threads, each with the index of its first.
    fn by_rows<T: Send>(
        &self,
        elements: &mut [T],
        width: usize,
        body: impl Fn(usize, ChunksExactMut<T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let len = ELEMENTS_PER_TASK.div_ceil(width) * width;
        self.call.parallel_chunks(elements, len, |start, run| {
            body(start / width, run.chunks_exact_mut(width))
        })
    }

    /// Where a row starts in the input, which may be larger than the signal along any axis.
    fn start_of(&self, mut row: usize) -> usize {
        let mut stored = self.input.shape().iter().rev();
        let (mut start, mut stride) = (0, stored.next().copied().unwrap_or(1));
        for (plan, stored) in self.plans.other_axes.iter().rev().zip(stored) {
            start += row % plan.len() * stride;
            (row, stride) = (row / plan.len(), stride * stored);
        }
        start + row * stride
    }

    /// Transforms all axes but the last, in place.
    fn other_axes<R: Number>(&self, elements: &mut [Complex<R>], mut stride: usize) -> Result<()> {
        /// Neighbouring columns share cache lines, so a strip of them is gathered at once.
        const STRIP: usize = 16;
        for plan in self.plans.other_axes.iter().rev() {
            let len = plan.len();
            let mut strips = Vec::with_capacity(elements.len() / stride * stride.div_ceil(STRIP));
            for block in elements.chunks_exact_mut(len * stride) {
                let mut rows: Vec<_> =
                    block.chunks_exact_mut(stride).map(|row| row.chunks_mut(STRIP)).collect();
                for _ in 0..stride.div_ceil(STRIP) {
                    strips.extend(rows.iter_mut().filter_map(Iterator::next));
                }
            }
            let task_len = ELEMENTS_PER_TASK.div_ceil(len * STRIP) * len;
            self.call.parallel_chunks(&mut strips, task_len, |_, strips| {
                // The gap keeps columns whose length is a power of two out of one cache set.
                let pitch = len + 4;
                let mut columns = filled(&**self.call, Complex64::ZERO, pitch * STRIP.min(stride))?;
                let mut scratch =
                    filled(&**self.call, Complex64::ZERO, plan.get_inplace_scratch_len())?;
                for strip in strips.chunks_exact_mut(len) {
                    for (i, row) in strip.iter().enumerate() {
                        row.iter().enumerate().for_each(|(j, x)| columns[j * pitch + i] = widen(x));
                    }
                    for column in columns.chunks_exact_mut(pitch).take(strip[0].len()) {
                        plan.process_with_scratch(&mut column[..len], &mut scratch);
                    }
                    for (i, row) in strip.iter_mut().enumerate() {
                        row.iter_mut()
                            .enumerate()
                            .for_each(|(j, x)| *x = narrow(&columns[j * pitch + i]));
                    }
                }
                Ok(())
            })?;
            stride *= len;
        }
        Ok(())
    }
}
