//! Windows over images of two or three dimensions, which kernels see with their channels last.

use tenon_abi::{Result, Shape, Tensor, ensure};
use tenon_cpu_math::Pairs;
use tenon_geometry::{Span, Window};

use crate::copy;
use crate::numeric::Cx;

/// A window placed over a batch of images. Pixels are numbered through the whole batch.
pub struct Grid {
    pub batch: usize,
    /// The input's channels.
    pub depth: usize,
    /// Along depth, height and width.
    pub spans: [Span; 3],
    spatial_rank: usize,
    channels_first: bool,
}

impl Grid {
    /// `input` is a shape in the node's own format, and `taps` the window's size.
    pub fn new(window: &Window, input: &[usize], taps: &[usize]) -> Result<Self> {
        Shape::count(input)?;
        let (batch, sizes, depth) = window.split("the input", input)?;
        let mut spans = [Span::POINT; 3];
        spans[3 - sizes.len()..].copy_from_slice(&window.over(sizes, taps)?);
        Ok(Self {
            batch,
            depth,
            spans,
            spatial_rank: sizes.len(),
            channels_first: window.channels_first,
        })
    }

    fn shape(&self, size: fn(&Span) -> usize, depth: usize) -> Shape {
        let sizes = self.spans[3 - self.spatial_rank..].iter().map(size);
        std::iter::once(self.batch).chain(sizes).chain([depth]).collect()
    }

    pub fn input_shape(&self) -> Shape {
        self.shape(|span| span.input, self.depth)
    }

    pub fn output_shape(&self, depth: usize) -> Shape {
        self.shape(|span| span.output, depth)
    }

    /// The pixels of one input image.
    pub fn inputs(&self) -> usize {
        self.spans.iter().map(|span| span.input).product()
    }

    /// The pixels of one output image, if a tensor can have so many.
    pub fn outputs(&self) -> usize {
        self.spans.iter().fold(1, |count, span| count.saturating_mul(span.output))
    }

    /// The taps of a window, if a tensor can have so many.
    pub fn taps(&self) -> usize {
        self.spans.iter().fold(1, |count, span| count.saturating_mul(span.taps))
    }

    /// Calls `visit(tap, input_pixel)` for the taps of an output pixel that are not padding.
    #[inline(always)]
    pub fn visit(&self, pixel: usize, mut visit: impl FnMut(usize, usize)) {
        self.visit_runs(
            pixel,
            #[inline(always)]
            |tap, source, count| {
                for step in 0..count {
                    visit(tap + step, source + step);
                }
            },
        );
    }

    /// As [`visit`](Self::visit), with the number of taps from there that read adjacent pixels.
    #[inline(always)]
    pub fn visit_runs(&self, pixel: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let [deep, down, across] = &self.spans;
        let (row, x) = (pixel / across.output, pixel % across.output);
        let (plane, y) = (row / down.output, row % down.output);
        let (image, z) =
            if deep.output == 1 { (plane, 0) } else { (plane / deep.output, plane % deep.output) };
        let columns = across.sources(x);
        let (runs, len) =
            if across.dilation == 1 { (1, columns.len()) } else { (columns.len(), 1) };
        for (tap, z) in deep.sources(z) {
            for (tap_y, y) in down.sources(y) {
                let tap = (tap * down.taps + tap_y).wrapping_mul(across.taps);
                let row = ((image * deep.input + z) * down.input + y) * across.input;
                for (tap_x, x) in columns.clone().take(runs) {
                    visit(tap.wrapping_add(tap_x), row + x, len);
                }
            }
        }
    }

    /// The lines of the input that the windows along a line of the output read.
    pub fn source_lines(&self, line: usize) -> impl Iterator<Item = usize> {
        let [deep, down, _] = &self.spans;
        let (plane, y) = (line / down.output, line % down.output);
        let first = plane / deep.output * deep.input;
        deep.sources(plane % deep.output)
            .flat_map(move |(_, z)| down.sources(y).map(move |(_, y)| (first + z) * down.input + y))
    }

    /// The lines of the output, through the whole batch.
    pub fn lines(&self) -> usize {
        self.batch * self.spans[0].output * self.spans[1].output
    }

    /// The pixels of a line for which a tap does not read padding, with those that it reads.
    pub fn pairs(&self, tap: usize, line: usize) -> Option<Pairs> {
        let [deep, down, across] = &self.spans;
        let (plane, tap_line, tap_x) = (line / down.output, tap / across.taps, tap % across.taps);
        let z = deep.source(plane % deep.output, tap_line / down.taps)?;
        let y = down.source(line % down.output, tap_line % down.taps)?;
        let readers = across.readers(tap_x);
        let x = across.source(readers.clone().next()?, tap_x)?;
        Some(Pairs {
            input: ((plane / deep.output * deep.input + z) * down.input + y) * across.input + x,
            output: line * across.output + readers.start,
            count: readers.len(),
        })
    }

    /// A tensor in the node's format, with its channels moved last.
    pub fn read(&self, cx: &Cx, x: &Tensor) -> Result<Tensor> {
        if !self.channels_first {
            return Ok(x.clone());
        }
        let order: Shape = [0].into_iter().chain(2..x.rank()).chain([1]).collect();
        copy::transpose(cx, x, &order)
    }

    /// As [`read`](Self::read), for a tensor that must be shaped like an output of this depth.
    pub fn read_output(&self, cx: &Cx, what: &str, y: &Tensor, depth: usize) -> Result<Tensor> {
        let (given, expected) = (y.shape(), self.output_shape(depth));
        ensure!(
            given.len() == expected.len(),
            "{what} must have rank {}, not the shape {given:?}",
            expected.len()
        );
        let y = self.read(cx, y)?;
        ensure!(
            *y.shape() == *expected,
            "{what} is {given:?}, but the output is {expected:?} with its channels last"
        );
        Ok(y)
    }

    /// The inverse of [`read`](Self::read).
    pub fn write(&self, cx: &Cx, y: Tensor) -> Result<Tensor> {
        if !self.channels_first {
            return Ok(y);
        }
        let order: Shape = [0, y.rank() - 1].into_iter().chain(1..y.rank() - 1).collect();
        copy::transpose(cx, &y, &order)
    }
}
