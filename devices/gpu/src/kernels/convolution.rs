//! Ops that slide a window over images: convolutions and pooling.

use tenon_abi::{Context, DType, Prepare, Registrar, Result, Tensor, bail, ensure};
use tenon_geometry::{Span, Window};

use super::epilogue::Epilogue;
use super::product::{MAX_DEPTH, Tile, multiply};
use super::reduce::Fold;
use super::{Compute, add, decline_over, dims, on_floats, single, untyped};
use crate::adapter::Gpu;
use crate::driver::THREADS;
use crate::launch::{Launch, MAX_TURNS, Operand, Shader, require_at_most};

pub fn register(registrar: &mut Registrar) {
    add(registrar, on_floats("Conv2D"), convolution);
    add(registrar, untyped("_TenonConv2D"), convolution);
    add(registrar, on_floats("DepthwiseConv2dNative"), depthwise);
    add(registrar, untyped("_TenonDepthwiseConv2D"), depthwise);
    add(registrar, on_floats("MaxPool"), |node| pool(node, Fold::Maximum));
    add(registrar, on_floats("AvgPool"), |node| pool(node, Fold::Sum));
}

/// A node's window, unless it is known that one image or the filter will not fit a binding.
fn window_of(node: &Prepare) -> Result<Window> {
    let window = Window::of(node.node, 2)?;
    if window.channels_first {
        bail!(Unimplemented, "the GPU takes only NHWC, which the layout pass converts to");
    }
    let limit = Gpu::of(&**node)?.driver.limits.max_storage_buffer_binding_size;
    for images in [node.inputs[0], &node.outputs[0]] {
        let mut image = images.clone();
        image.shape = images.shape.dims().unwrap_or_default().iter().skip(1).copied().collect();
        decline_over(&image, limit, "binding")?;
    }
    node.inputs.get(1).map_or(Ok(()), |filter| decline_over(filter, limit, "binding"))?;
    Ok(window)
}

/// A window placed over a batch of images.
struct Sweep {
    images: usize,
    channels: usize,
    down: Span,
    across: Span,
}

impl Sweep {
    fn new(window: &Window, x: &Tensor, taps: &[usize]) -> Result<Self> {
        let [images, height, width, channels] = dims("the input", x)?;
        let spans = window.over(&[height, width], taps)?;
        for Span { input, before, after, taps, dilation, .. } in &spans {
            // Shaders count positions in 32 bits.
            let reach = (input + before + after).max(taps * dilation);
            require_at_most("a padded image's side", reach, i32::MAX as usize)?;
        }
        Ok(Self { images, channels, down: spans[0], across: spans[1] })
    }

    fn output_shape(&self, channels: usize) -> [usize; 4] {
        [self.images, self.down.output, self.across.output, channels]
    }

    /// The pixels of one output image.
    fn pixels(&self) -> usize {
        self.down.output * self.across.output
    }

    fn taps(&self) -> usize {
        self.down.taps * self.across.taps
    }

    fn is_pointwise(&self) -> bool {
        let is_still =
            |span: &Span| (span.taps, span.stride, span.before + span.after) == (1, 1, 0);
        is_still(&self.down) && is_still(&self.across)
    }

    /// A launch with what `window.wgsl` reads. Its rows are the pixels of one output image.
    fn launch(&self, shader: Shader, outer: &[usize], columns: usize) -> Launch {
        let Self { down, across, .. } = self;
        Launch::new(shader, outer)
            .whole_axis("height", down.input)
            .whole_axis("width", across.input)
            .whole_axis("rows", self.pixels())
            .axis("columns", columns)
            .parameter("output_width", across.output)
            .parameter("taps_down", down.taps)
            .parameter("taps_across", across.taps)
            .parameter("stride_down", down.stride)
            .parameter("stride_across", across.stride)
            .parameter("dilation_down", down.dilation)
            .parameter("dilation_across", across.dilation)
            .parameter("padding_top", down.before)
            .parameter("padding_left", across.before)
    }

    /// Runs `slide.wgsl`, on a launch whose last outer axis is the images.
    fn slide(&self, context: &dyn Context, launch: Launch, x: &Tensor) -> Result<()> {
        require_at_most("a window", self.taps(), MAX_TURNS / 2)?;
        launch
            .read("x", Operand::of(x), &["height", "width", "columns"])
            .run(context, |piece| (self.pixels() * piece.vectors("columns")).div_ceil(THREADS))
    }
}

fn convolution(node: &Prepare) -> Result<Compute> {
    let (window, epilogue) = (window_of(node)?, Epilogue::of(node)?);
    single(move |context, inputs| {
        let (x, filter) = (&inputs[0], &inputs[1]);
        let [down, across, channels, outputs] = dims("the filter", filter)?;
        let sweep = Sweep::new(&window, x, &[down, across])?;
        let groups = sweep.channels.checked_div(channels).unwrap_or(0);
        let divides = groups > 0 && groups * channels == sweep.channels && outputs % groups == 0;
        ensure!(divides, "the filter {:?} does not suit the input {:?}", filter.shape(), x.shape());

        epilogue.around(context, &sweep.output_shape(outputs), &inputs[2..], |y, epilogue| {
            if groups == 1 && sweep.is_pointwise() {
                let rows = sweep.images * sweep.pixels();
                let matrices =
                    [(x, [rows, channels]), (filter, [channels, outputs]), (y, [rows, outputs])];
                multiply(
                    context,
                    matrices.map(|(all, shape)| Operand::shaped(all, &shape)),
                    epilogue,
                )
            } else {
                convolve(context, &sweep, groups, [x, filter, y], epilogue)
            }
        })
    })
}

/// A convolution as a product for each group of channels.
fn convolve(
    context: &dyn Context,
    sweep: &Sweep,
    groups: usize,
    [x, filter, y]: [&Tensor; 3],
    epilogue: &Epilogue,
) -> Result<()> {
    let (images, pixels) = (sweep.images, sweep.pixels());
    let (channels, columns) = (sweep.channels / groups, y.shape()[3] / groups);
    let depth = sweep.taps() * channels;
    require_at_most("a filter's height times width times depth", depth, MAX_DEPTH)?;
    let x = Operand::shaped(x, &[images, sweep.down.input, sweep.across.input, groups, channels]);
    let filter = Operand::shaped(filter, &[depth, groups, columns]).permute(&[1, 0, 2]);
    let y = Operand::shaped(y, &[images, pixels, groups, columns]).permute(&[2, 0, 1, 3]);

    let tile = Tile::choose(Gpu::of(context)?, groups, [images * pixels, depth, columns]);
    let launch = tile
        .configure(sweep.launch(Shader::Convolution, &[groups], columns))
        .axis("images", images)
        .whole_axis("channels", channels)
        .whole_axis("depth", depth)
        .constant("WHOLE_VECTORS", (channels % 4 == 0).into())
        .read("x", x.permute(&[3, 0, 1, 2, 4]), &["images", "height", "width", "channels"])
        .read("weights", filter, &["depth", "columns"]);
    let per_channel = |vector: &Tensor| Operand::shaped(vector, &[groups, columns]);
    epilogue.attach(launch, y, &["images", "rows", "columns"], per_channel).run(context, |piece| {
        piece.items() * tile.count(piece.len("images") * pixels, piece.len("columns"))
    })
}

/// The outputs that come from one input channel are an outer axis.
fn depthwise(node: &Prepare) -> Result<Compute> {
    let (window, epilogue) = (window_of(node)?, Epilogue::of(node)?);
    let [down, across] = [0, 1].map(|axis| window.slides[axis].stride);
    ensure!(down == across, "the strides must be equal, not {down} and {across}");
    single(move |context, inputs| {
        let (x, filter) = (&inputs[0], &inputs[1]);
        let [down, across, channels, copies] = dims("the filter", filter)?;
        let sweep = Sweep::new(&window, x, &[down, across])?;
        let (shape, images) = (sweep.output_shape(channels * copies), sweep.images);
        let suits = channels == sweep.channels;
        ensure!(suits, "the filter {:?} does not suit the input {:?}", filter.shape(), x.shape());

        epilogue.around(context, &shape, &inputs[2..], |y, epilogue| {
            let by_copy = |tensor: &Tensor, images, rows| {
                Operand::shaped(tensor, &[images, rows, channels, copies]).permute(&[3, 0, 1, 2])
            };
            let launch = sweep
                .launch(Shader::Depthwise, &[copies, images], channels)
                .whole_axis("taps", sweep.taps())
                .read("weights", by_copy(filter, 1, sweep.taps()), &["taps", "columns"]);
            let per_channel = |vector: &Tensor| {
                Operand::shaped(vector, &[1, channels, copies]).permute(&[2, 0, 1])
            };
            let y = by_copy(y, images, sweep.pixels());
            sweep.slide(context, epilogue.attach(launch, y, &["rows", "columns"], per_channel), x)
        })
    })
}

fn pool(node: &Prepare, fold: Fold) -> Result<Compute> {
    let sizes: Vec<i64> = node.attr("ksize")?;
    let strides: Vec<i64> = node.attr("strides")?;
    if [&sizes, &strides].iter().any(|all| all.len() == 4 && all[3] != 1) {
        bail!(Unimplemented, "the GPU pools only over height and width");
    }
    let window = window_of(node)?;
    let taps = window.spatial_sizes("ksize", &sizes)?;
    single(move |context, inputs| {
        let sweep = Sweep::new(&window, &inputs[0], &taps)?;
        let Sweep { images, channels, .. } = sweep;
        let y = context.allocate(DType::F32, &sweep.output_shape(channels))?;
        let launch = sweep
            .launch(Shader::Pool, &[images], channels)
            .constant("FOLD", fold as usize)
            .write(Operand::shaped(&y, &[images, sweep.pixels(), channels]), &["rows", "columns"]);
        sweep.slide(context, launch, &inputs[0])?;
        Ok(y)
    })
}
