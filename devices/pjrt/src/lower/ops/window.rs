//! Windows that slide over images, which the rules see with their channels last.

use tenon_abi::{Result, bail, ensure};
use tenon_geometry::{Span, Window};

use crate::hlo::{Reach, Value};
use crate::lower::Op;

/// The most taps that a rule writes out one by one.
const MAX_TAPS: usize = 1024;

/// A window, placed over an input of known shape.
pub struct Sweep {
    channels_first: bool,
    pub batch: usize,
    pub channels: usize,
    pub spans: Vec<Span>,
}

/// The window of a node whose name says whether it has two or three spatial axes.
pub fn window(op: &Op) -> Result<Window> {
    Window::of(&op.node, if op.node.op().contains("3D") { 3 } else { 2 })
}

impl Sweep {
    pub fn new(window: &Window, input: &[usize], taps: &[usize]) -> Result<Self> {
        let (batch, sizes, channels) = window.split("the input", input)?;
        let spans = window.over(sizes, taps)?;
        Ok(Self { channels_first: window.channels_first, batch, channels, spans })
    }

    /// Takes an image from the node's format.
    pub fn read<'p>(&self, x: Value<'p>) -> Value<'p> {
        if self.channels_first { x.move_axis(1, x.rank() - 1) } else { x }
    }

    /// As [`Sweep::read`], for the gradient of an output with so many channels.
    pub fn read_gradient<'p>(&self, dy: Value<'p>, channels: usize) -> Result<Value<'p>> {
        let expected = self.output(channels);
        let fits = dy.rank() == expected.len() && *self.read(dy).shape() == *expected;
        ensure!(fits, "a gradient of shape {:?} does not suit the window", dy.shape());
        Ok(self.read(dy))
    }

    /// Puts an image into the node's format.
    pub fn write<'p>(&self, y: Value<'p>) -> Value<'p> {
        if self.channels_first { y.move_axis(y.rank() - 1, 1) } else { y }
    }

    /// An item for each axis of an image.
    pub fn by_axis<T>(&self, batch: T, spatial: impl Fn(&Span) -> T, channels: T) -> Vec<T> {
        std::iter::once(batch).chain(self.spans.iter().map(spatial)).chain([channels]).collect()
    }

    pub fn input(&self) -> Vec<usize> {
        self.by_axis(self.batch, |span| span.input, self.channels)
    }

    pub fn output(&self, channels: usize) -> Vec<usize> {
        self.by_axis(self.batch, |span| span.output, channels)
    }

    /// The window of a pooling op, which has no dilation.
    pub fn reaches(&self) -> Vec<Reach> {
        let reach = |span: &Span| Reach {
            taps: span.taps,
            stride: span.stride,
            padding: [span.before, span.after],
        };
        self.by_axis(Reach::POINT, reach, Reach::POINT)
    }

    pub fn tap_count(&self) -> usize {
        self.spans.iter().fold(1, |count, span| span.taps.saturating_mul(count))
    }

    /// For each tap, in row-major order, what it reads in every window.
    pub fn taps<'p>(&self, x: Value<'p>, filler: Value<'p>) -> Result<Vec<Value<'p>>> {
        if self.tap_count() > MAX_TAPS {
            bail!(Unimplemented, "a window of over {MAX_TAPS} elements is too large for XLA");
        }
        let padded = x.pad(
            filler,
            &self.by_axis([0; 3], |span| [span.before as i64, span.after as i64, 0], [0; 3]),
        );
        let tap = |mut number: usize| {
            let whole = |size| [0, size, 1];
            let mut ranges = self.by_axis(
                whole(self.batch),
                |span| [0, span.output, span.stride],
                whole(self.channels),
            );
            for (axis, span) in self.spans.iter().enumerate().rev() {
                ranges[axis + 1][0] = number % span.taps * span.dilation;
                number /= span.taps;
            }
            padded.slice(&ranges)
        };
        Ok((0..self.tap_count()).map(tap).collect())
    }
}

/// The padding of a gradient, spread out by the stride, over which the reversed window gives the
/// input's size.
pub fn backward_padding(span: &Span) -> [i64; 2] {
    let (reach, spread) =
        ((span.taps - 1) * span.dilation, span.output.saturating_sub(1) * span.stride + 1);
    [reach as i64 - span.before as i64, (span.input + span.before) as i64 - spread as i64]
}
