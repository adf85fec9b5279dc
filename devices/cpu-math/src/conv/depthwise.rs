//! Depthwise convolution, alone or after a 1x1 convolution whose result never leaves the cache.
//!
//! A task takes a strip of channels down a band of an image. It keeps the input lines that its
//! window is over in a ring, with their padding, so the inner loop knows no edges.

use std::ops::Range;

use smallvec::SmallVec;

use super::line::{Line, STRIP_VECTORS, TILE_PIXELS};
use crate::activation::Runs;
use crate::buffer::checked_product;
use crate::cpu::{Shared, part};
use crate::gemm::layout::{Grid, Left, Target};
use crate::gemm::pack::{Packing, copy_padded};
use crate::gemm::product::Product;
use crate::simd::dispatch;
use crate::{Activation, Cpu, Epilogue, Geometry, Isa, Matrix, OutOfMemory, PackedMatrix, Window};

/// About how many input pixels are put into the ring at a time.
const STEP_PIXELS: usize = 240;
/// The fewest output lines in a band.
const BAND_LINES: usize = 14;

fn strip_width(isa: Isa) -> usize {
    STRIP_VECTORS * isa.lanes()
}

/// A depthwise filter, packed for convolving.
#[derive(PartialEq, Eq, Hash)]
pub struct Depthwise {
    /// Taps by channels, in panels one strip wide, the last included.
    filter: PackedMatrix,
    window: Window,
    channels: usize,
}

/// The filter of a 1x1 convolution that feeds a depthwise one.
pub struct Expansion(PackedMatrix);

impl Expansion {
    /// Packs a filter of input channels by output channels.
    pub fn new(cpu: &mut Cpu, filter: Matrix) -> Result<Self, OutOfMemory> {
        pack_in_strips(cpu, filter).map(Expansion)
    }
}

fn pack_in_strips(cpu: &mut Cpu, matrix: Matrix) -> Result<PackedMatrix, OutOfMemory> {
    let (isa, [depth, columns]) = (cpu.team.isa, matrix.shape());
    let packing = Packing { panel: strip_width(isa), ..Packing::panels(isa, depth, columns) };
    PackedMatrix::with_packing(cpu.team, packing, matrix)
}

/// Where the lines of a depthwise convolution's input come from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Input,
    Expanded { filter: &'a PackedMatrix, bias: Option<Shared>, activation: Activation },
}

impl Depthwise {
    /// Packs a filter laid out as height, width and output channels.
    ///
    /// # Panics
    /// If the filter is empty or does not have a whole number of channels.
    pub fn new(cpu: &mut Cpu, filter: &[f32], window: Window) -> Result<Self, OutOfMemory> {
        window.assert_valid();
        let (taps, channels) = (window.taps(), filter.len() / window.taps());
        assert!(channels > 0 && channels * taps == filter.len(), "the filter has its shape");
        let width = channels.next_multiple_of(strip_width(cpu.team.isa));
        let mut padded = vec![0.0; taps * width];
        for (to, from) in padded.chunks_mut(width).zip(filter.chunks(channels)) {
            to[..channels].copy_from_slice(from);
        }
        Ok(Depthwise {
            filter: pack_in_strips(cpu, Matrix::new(&padded, taps, width))?,
            window,
            channels,
        })
    }

    pub(super) fn scale_channels(&mut self, cpu: &mut Cpu, scales: &[f32]) {
        let mut padded = scales.to_vec();
        padded.resize(self.filter.shape()[1], 0.0);
        self.filter.scale_columns(cpu, &padded);
    }

    /// Writes `epilogue(convolution)` to `output`. Where the filter has several times the input's
    /// channels, that many neighbouring output channels come from each input channel.
    ///
    /// # Panics
    /// If the sizes do not agree, or the epilogue has a residual.
    pub fn run(
        &self,
        cpu: &mut Cpu,
        input: &[f32],
        geometry: &Geometry,
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        assert!(self.channels.is_multiple_of(geometry.channels), "the multiplier is whole");
        self.run_from(cpu, Source::Input, input, geometry, epilogue, output)
    }

    /// Like [`Depthwise::run`] on the result of a 1x1 convolution of `input`, given with its epilogue.
    ///
    /// # Panics
    /// If the sizes do not agree, either epilogue has a residual, or the two filters were packed for
    /// different instruction sets.
    pub fn run_expanded(
        &self,
        cpu: &mut Cpu,
        (Expansion(filter), first): (&Expansion, &Epilogue),
        input: &[f32],
        geometry: &Geometry,
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        assert_eq!(
            (filter.isa(), filter.shape()),
            (self.filter.isa(), [geometry.channels, self.channels])
        );
        let Target { bias, residual, activation, .. } = Target::new(&mut [], self.channels, first);
        assert!(residual.is_none(), "an expansion takes no residual");
        self.run_from(
            cpu,
            Source::Expanded { filter, bias, activation },
            input,
            geometry,
            epilogue,
            output,
        )
    }

    fn run_from(
        &self,
        cpu: &mut Cpu,
        source: Source,
        input: &[f32],
        geometry: &Geometry,
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        geometry.assert_fits(input, output, self.channels);
        if output.is_empty() {
            return Ok(());
        }
        let (isa, [height, width]) = (self.filter.isa(), geometry.output);
        let depth = if matches!(source, Source::Input) { 0 } else { geometry.channels };
        let cycles =
            output.len().saturating_mul(self.window.taps() + depth + 8) / (2 * isa.lanes());
        let target = Target::new(output, self.channels, epilogue);
        assert!(target.residual.is_none(), "a depthwise convolution takes no residual");

        self.window.reach(0, height)?;
        let pixels_per_line = geometry.input[1].max(1).saturating_mul(self.window.strides[0]);
        let step_lines = (STEP_PIXELS / pixels_per_line).clamp(1, height);
        let ring_lines = self.window.reach(0, step_lines)?.min(geometry.input[0]).max(1);
        let unpadded_end = checked_product([geometry.padding[1]])? + geometry.input[1];
        let line_pixels =
            self.window.reach(1, width.next_multiple_of(TILE_PIXELS))?.max(unpadded_end);
        let line_len = checked_product([line_pixels, strip_width(isa)])?;
        let (team, shares) = cpu.with_shares(checked_product([ring_lines + 1, line_len])?)?;

        // Bands keep each thread on the lines that it wrote before, but expand their edges twice.
        let bands = team.threads().div_ceil(geometry.batch).min(height / BAND_LINES).max(1);
        let strips = self.channels.div_ceil(strip_width(isa));
        let job = Job { depthwise: self, source, input, geometry, target, step_lines };
        team.split(geometry.batch * bands * strips, cycles, &|items, worker| {
            let ring = Ring { data: shares.of(worker), lines: ring_lines, line_len };
            // SAFETY: the ring is this worker's, and each item is a part of the output of its own.
            unsafe {
                job.clear_padding(&ring);
                for item in items {
                    let lines = part(height, bands, item / strips % bands);
                    job.run_band(
                        &ring,
                        item / strips / bands,
                        lines,
                        item % strips * strip_width(isa),
                    );
                }
            }
        });
        Ok(())
    }
}

/// Padded lines of one strip: input line `y` is in place `y % lines`, and zeros come last.
struct Ring {
    data: Shared,
    lines: usize,
    line_len: usize,
}

struct Job<'a> {
    depthwise: &'a Depthwise,
    source: Source<'a>,
    input: &'a [f32],
    geometry: &'a Geometry,
    target: Target,
    /// How many output lines are computed from one filling of the ring.
    step_lines: usize,
}

impl Job<'_> {
    unsafe fn clear_padding(&self, ring: &Ring) {
        let strip = strip_width(self.depthwise.filter.isa());
        let start = self.geometry.padding[1] * strip;
        let end = start + self.geometry.input[1] * strip;
        // SAFETY: the ring has one more line than it counts, and is this worker's.
        let all = unsafe { ring.data.slice(0, (ring.lines + 1) * ring.line_len) };
        let (lines, zeros) = all.split_at_mut(ring.lines * ring.line_len);
        zeros.fill(0.0);
        for line in lines.chunks_exact_mut(ring.line_len) {
            line[..start].fill(0.0);
            line[end..].fill(0.0);
        }
    }

    unsafe fn run_band(&self, ring: &Ring, image: usize, band: Range<usize>, channel: usize) {
        let Depthwise { filter, window, channels: all_channels } = self.depthwise;
        let (isa, [height, width]) = (filter.isa(), self.geometry.output);
        let channels = channel..(channel + strip_width(isa)).min(*all_channels);
        let (stride, dilation) = (window.strides[0], window.dilations[0]);
        let target = self.target.skip_columns(channel);
        let (in_registers, activation) = target.activation.split();
        let mut sources = SmallVec::<[*const f32; 8]>::from_elem(std::ptr::null(), window.size[0]);
        let mut filled = 0;
        for first in band.clone().step_by(self.step_lines) {
            let end = band.end.min(first + self.step_lines);
            let reach = first * stride..(end - 1) * stride + (window.size[0] - 1) * dilation + 1;
            let needed = self.geometry.unpadded(0, reach);
            let out = |y| target.data.at((image * height + y) * width * all_channels);
            // SAFETY: the ring holds the lines that these output lines need, and they are this task's.
            unsafe {
                self.fill(ring, image, needed.start.max(filled)..needed.end, channels.clone());
                filled = needed.end;
                for y in first..end {
                    for (tap, source) in sources.iter_mut().enumerate() {
                        let line = self.geometry.source(0, y * stride + tap * dilation);
                        let place = line.map_or(ring.lines, |y| {
                            if y < ring.lines { y } else { y % ring.lines }
                        });
                        *source = ring.data.at(place * ring.line_len);
                    }
                    let line = Line {
                        window,
                        sources: &sources,
                        filter: filter.right(0).data.at(channel * window.taps()),
                        bias: target.bias.map(|bias| bias.at(0).cast_const()),
                        in_registers,
                        out: out(y),
                        out_stride: *all_channels,
                        pixels: width,
                        channels: channels.len(),
                    };
                    line.convolve(isa);
                    let runs = Runs { count: width, len: channels.len(), stride: *all_channels };
                    activation.apply_in_place(isa, out(y), runs);
                }
            }
        }
    }

    /// Puts some channels of some input lines into the ring.
    unsafe fn fill(&self, ring: &Ring, image: usize, lines: Range<usize>, channels: Range<usize>) {
        let Geometry { input: [height, width], channels: inputs, padding, .. } = *self.geometry;
        let isa = self.depthwise.filter.isa();
        let (strip, image) = (strip_width(isa), &self.input[image * height * width * inputs..]);
        let unpadded = ring.data.offset(padding[1] * strip);
        if let Source::Expanded { filter, bias, activation } = self.source {
            let rows = Grid { height: ring.lines, ..Grid::lines(width, strip, ring.line_len) };
            // The strip's first channel is the ring's first column.
            let data = unpadded.offset(channels.start.wrapping_neg());
            let target = Target { data, rows, bias, residual: None, activation };
            let left = Left::matrix(Shared::read_only(image), inputs, inputs);
            let product = Product { rows: height * width, left, right: filter.right(0), target };
            // SAFETY: the grid takes each pixel to its place in the ring.
            return unsafe { product.run_part(lines.start * width..lines.end * width, channels) };
        }
        let multiplier = self.depthwise.channels / inputs;
        for y in lines {
            let from = &image[y * width * inputs..][..width * inputs];
            // SAFETY: the line is in the ring, which is this worker's.
            let to = unsafe { unpadded.slice(y % ring.lines * ring.line_len, width * strip) };
            if multiplier == 1 {
                let (from, to) = (from.as_ptr().wrapping_add(channels.start), to.as_mut_ptr());
                // SAFETY: both lines have `width` pixels, with room for these channels.
                unsafe {
                    dispatch!(isa, V => copy_padded::<V>((from, inputs), [width, channels.len()], (to, strip)))
                };
                continue;
            }
            for (from, to) in from.chunks_exact(inputs).zip(to.chunks_exact_mut(strip)) {
                channels.clone().zip(to).for_each(|(channel, to)| *to = from[channel / multiplier]);
            }
        }
    }
}
