//! How the window of a convolution or pooling op slides over its input.

use std::ops::Range;

use tenon_abi::{Node, Result, bail, ensure};

/// No size or step may be larger, which keeps all the arithmetic on them from overflowing.
const LIMIT: usize = i32::MAX as usize;

/// What surrounds the input along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Enough for every stride to give an output; an odd element goes at the end.
    Same,
    /// So many elements before and after. `VALID` is none of either.
    Fixed(usize, usize),
}

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    /// The distance between windows.
    pub stride: usize,
    /// The distance between the taps of one window.
    pub dilation: usize,
    /// The padding.
    pub padding: Padding,
}

/// A [`Slide`] whose sizes are all known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The input's size.
    pub input: usize,
    /// The number of taps in a window.
    pub taps: usize,
    /// The output's size.
    pub output: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before the input.
    pub before: usize,
    /// The padding after the input.
    pub after: usize,
}

impl Slide {
    /// Places windows of `taps` taps over an axis of size `input`.
    pub fn over(self, input: usize, taps: usize) -> Result<Span> {
        let Self { stride, dilation, padding } = self;
        ensure!((1..=LIMIT).contains(&taps), "a window cannot have the size {taps}");
        let reach = (taps - 1) * dilation + 1;
        let (output, before, after) = match padding {
            Padding::Same => {
                let output = input.div_ceil(stride);
                let total = (output * stride + reach).saturating_sub(input + stride);
                (output, total / 2, total - total / 2)
            }
            Padding::Fixed(before, after) => {
                // A window that overhangs by no more than a stride gives no outputs.
                let Some(room) = (input + before + after + stride).checked_sub(reach) else {
                    bail!(InvalidArgument, "a window of {reach} does not fit an input of {input}");
                };
                (room / stride, before, after)
            }
        };
        Ok(Span { input, taps, output, stride, dilation, before, after })
    }
}

impl Span {
    /// An axis of size one, which lets code for three dimensions serve two.
    pub const POINT: Self =
        Self { input: 1, taps: 1, output: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The input position that a tap of an output's window reads, unless it is padding.
    #[inline]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let padded = output * self.stride + tap * self.dilation;
        padded.checked_sub(self.before).filter(|&position| position < self.input)
    }

    /// The outputs for which a tap does not read padding.
    #[inline]
    pub fn readers(&self, tap: usize) -> Range<usize> {
        let below = |end: usize| end.saturating_sub(tap * self.dilation).div_ceil(self.stride);
        below(self.before)..below(self.before + self.input).min(self.output)
    }

    /// The taps of an output's window that are not padding, each with the position that it reads.
    #[inline]
    pub fn sources(
        &self,
        output: usize,
    ) -> impl ExactSizeIterator<Item = (usize, usize)> + Clone + use<> {
        let (start, before, dilation) = (output * self.stride, self.before, self.dilation);
        let taps_below = |end: usize| match end.saturating_sub(start) {
            distance if dilation == 1 => distance,
            distance => distance.div_ceil(dilation),
        };
        let taps = taps_below(before)..taps_below(before + self.input).min(self.taps);
        taps.map(move |tap| (tap, start + tap * dilation - before))
    }
}

/// The attributes `data_format`, `strides`, `dilations` (or `rates`), `padding` and
/// `explicit_paddings` of a node, checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// Whether channels come before the spatial axes, as in `NCHW`.
    pub channels_first: bool,
    /// One for each spatial axis.
    pub slides: Vec<Slide>,
}

impl Window {
    /// Reads the window of a node with so many spatial axes.
    pub fn of(node: &Node, spatial_rank: usize) -> Result<Self> {
        Self::with_strides(node, spatial_rank, &node.attr::<Vec<i64>>("strides")?)
    }

    /// As [`Window::of`], for ops whose strides are an input.
    pub fn with_strides(node: &Node, spatial_rank: usize, strides: &[i64]) -> Result<Self> {
        let format: String = node.attr("data_format").unwrap_or_default();
        ensure!(format != "NCHW_VECT_C", "the format NCHW_VECT_C is not supported; use NCHW");
        let channels_first = format.starts_with("NC") || format == "CHANNELS_FIRST";
        let still = Slide { stride: 1, dilation: 1, padding: Padding::Same };
        let mut window = Self { channels_first, slides: vec![still; spatial_rank] };

        let strides = window.spatial_sizes("strides", strides)?;
        let dilations: Vec<i64> =
            node.attr("dilations").or_else(|_| node.attr("rates")).unwrap_or_default();
        let dilations = match dilations[..] {
            [] => vec![1; spatial_rank],
            _ => window.spatial_sizes("dilations", &dilations)?,
        };
        let paddings = window.paddings(node)?;
        for (axis, slide) in window.slides.iter_mut().enumerate() {
            *slide =
                Slide { stride: strides[axis], dilation: dilations[axis], padding: paddings[axis] };
        }
        Ok(window)
    }

    /// The rank of the input and the output.
    pub fn rank(&self) -> usize {
        self.slides.len() + 2
    }

    /// Takes a list with an item for every axis apart, into batch, spatial items and channels.
    pub fn split<'a, T: Copy>(&self, what: &str, dims: &'a [T]) -> Result<(T, &'a [T], T)> {
        let (rank, count) = (self.rank(), dims.len());
        ensure!(count == rank, "{what} must have {rank} dimensions, not {count}");
        Ok(match self.channels_first {
            true => (dims[0], &dims[2..], dims[1]),
            false => (dims[0], &dims[1..rank - 1], dims[rank - 1]),
        })
    }

    /// The inverse of [`split`](Self::split).
    pub fn join<T>(&self, batch: T, spatial: impl IntoIterator<Item = T>, channels: T) -> Vec<T> {
        let mut dims: Vec<T> = std::iter::once(batch).chain(spatial).collect();
        dims.insert(if self.channels_first { 1 } else { dims.len() }, channels);
        dims
    }

    /// The spatial items of a list such as `ksize`, which must be 1 for the batch and channels.
    pub fn spatial_sizes(&self, what: &str, sizes: &[i64]) -> Result<Vec<usize>> {
        let (batch, spatial, channels) = self.split(what, sizes)?;
        ensure!(batch == 1 && channels == 1, "{what} must be 1 for the batch and the channels");
        let positive = spatial.iter().all(|size| (1..=LIMIT as i64).contains(size));
        ensure!(positive, "{what} must be positive 32-bit numbers, not {sizes:?}");
        Ok(spatial.iter().map(|&size| size as usize).collect())
    }

    /// Places windows with these spatial sizes over an input with those.
    pub fn over(&self, input: &[usize], taps: &[usize]) -> Result<Vec<Span>> {
        let sizes = self.slides.iter().zip(input).zip(taps);
        sizes.map(|((slide, &input), &taps)| slide.over(input, taps)).collect()
    }

    fn paddings(&self, node: &Node) -> Result<Vec<Padding>> {
        let padding: String = node.attr("padding")?;
        let explicit: Vec<usize> = match node.attrs.find("explicit_paddings") {
            Some(_) => node.attr("explicit_paddings")?,
            None => Vec::new(),
        };
        if padding != "EXPLICIT" {
            ensure!(explicit.is_empty(), "explicit_paddings needs the padding EXPLICIT");
            let padding = if padding == "SAME" { Padding::Same } else { Padding::Fixed(0, 0) };
            return Ok(vec![padding; self.slides.len()]);
        }
        let (pairs, odd) = explicit.as_chunks::<2>();
        let (batch, spatial, channels) = self.split("explicit_paddings", pairs)?;
        ensure!(
            odd.is_empty() && [batch, channels] == [[0; 2]; 2],
            "explicit_paddings must be pairs, with zeros for the batch and the channels"
        );
        ensure!(explicit.iter().all(|&size| size <= LIMIT), "explicit_paddings is too large");
        Ok(spatial.iter().map(|&[before, after]| Padding::Fixed(before, after)).collect())
    }
}
