//! Kernels that slide a window over an image: convolution and pooling.

use tenon_abi::{Call, Prepare, Registrar, Result, Tensor, bail, ensure};

use crate::device::launch;
use crate::kernels::{on_floats, require_channels_last};

pub fn register(registrar: &mut Registrar) {
    registrar.kernel(on_floats("Conv2D"), |node| {
        if spatial(node, "dilations")? != [1, 1] {
            bail!(Unimplemented, "SIM cannot dilate filters");
        }
        let slide = Slide::of(node)?;
        Ok(move |call: &mut Call| convolve(call, slide))
    });
    registrar.kernel(on_floats("MaxPool"), |node| {
        let (slide, window) = (Slide::of(node)?, spatial(node, "ksize")?);
        Ok(move |call: &mut Call| max_pool(call, slide, window))
    });
}

fn spatial(node: &Prepare, attr: &str) -> Result<[usize; 2]> {
    require_channels_last(node)?;
    match node.attr::<Vec<usize>>(attr)?[..] {
        [1, height, width, 1] if height > 0 && width > 0 => Ok([height, width]),
        _ => bail!(Unimplemented, "SIM takes {attr} only as [1, height, width, 1]"),
    }
}

fn four_dims(tensor: &Tensor) -> Result<[usize; 4]> {
    match *tensor.shape() {
        [a, b, c, d] => Ok([a, b, c, d]),
        _ => bail!(InvalidArgument, "expected rank 4, but the shape is {:?}", tensor.shape()),
    }
}

/// How a window moves.
#[derive(Clone, Copy)]
struct Slide {
    strides: [usize; 2],
    padded: bool,
}

impl Slide {
    fn of(node: &Prepare) -> Result<Self> {
        let padding: String = node.attr("padding")?;
        if padding == "EXPLICIT" {
            bail!(Unimplemented, "SIM takes no explicit padding");
        }
        Ok(Self { strides: spatial(node, "strides")?, padded: padding == "SAME" })
    }

    fn axis(self, axis: usize, size: usize, window: usize) -> Result<Axis> {
        let stride = self.strides[axis];
        ensure!(self.padded || window <= size + 1, "a window of {window} does not fit {size}");
        let count = if self.padded { size } else { size + 1 - window }.div_ceil(stride);
        let reach = (count.saturating_sub(1) * stride).saturating_add(window);
        Ok(Axis { size, window, stride, count, padding: reach.saturating_sub(size) / 2 })
    }
}

/// The `count` places of a window along one axis.
struct Axis {
    size: usize,
    window: usize,
    stride: usize,
    count: usize,
    padding: usize,
}

impl Axis {
    /// The pixels under the window in one place: their positions in it, and in the image.
    fn taps(&self, place: usize) -> impl Iterator<Item = (usize, usize)> {
        let (start, padding) = (place * self.stride, self.padding);
        let inside = start.max(padding)..(start + self.window).min(self.size + padding);
        inside.map(move |padded| (padded - start, padded - padding))
    }
}

/// The pixels that make one output pixel: their indices in the window, and in the whole batch.
fn taps(pixel: usize, [down, across]: &[Axis; 2]) -> impl Iterator<Item = (usize, usize)> {
    let (row, column) = (pixel / across.count, pixel % across.count);
    down.taps(row % down.count).flat_map(move |(window_y, y)| {
        let line = (row / down.count * down.size + y) * across.size;
        across
            .taps(column)
            .map(move |(window_x, x)| (window_y * across.window + window_x, line + x))
    })
}

fn convolve(call: &mut Call, slide: Slide) -> Result<()> {
    let [x, filter] = call.take_inputs()?;
    let [batch, height, width, depth] = four_dims(&x)?;
    let [rows, columns, filter_depth, channels] = four_dims(&filter)?;
    if depth != filter_depth {
        bail!(Unimplemented, "SIM needs a filter as deep as the image: {depth} channels");
    }
    let axes = [slide.axis(0, height, rows)?, slide.axis(1, width, columns)?];
    let shape = [batch, axes[0].count, axes[1].count, channels];
    launch(call, [&x, &filter], &shape, move |[x, filter], i| {
        let weight = |tap, k| filter[(tap * depth + k) * channels + i % channels];
        let dot = |(tap, pixel)| (0..depth).map(move |k| x[pixel * depth + k] * weight(tap, k));
        taps(i / channels, &axes).flat_map(dot).sum()
    })
}

fn max_pool(call: &mut Call, slide: Slide, [rows, columns]: [usize; 2]) -> Result<()> {
    let [x] = call.take_inputs()?;
    let [batch, height, width, depth] = four_dims(&x)?;
    let axes = [slide.axis(0, height, rows)?, slide.axis(1, width, columns)?];
    let shape = [batch, axes[0].count, axes[1].count, depth];
    launch(call, [&x], &shape, move |[x], i| {
        let values = taps(i / depth, &axes).map(|(_, pixel)| x[pixel * depth + i % depth]);
        values.fold(f32::MIN, f32::max)
    })
}
