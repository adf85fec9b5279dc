//! Convolutions.

use tenon_abi::{Call, Context, Prepare, Registrar, Result, Tensor, bail, ensure};
use tenon_cpu_math::{Convolution, Depthwise, Epilogue, Expansion, Matrix, Strategy};

use super::def;
use super::elementwise::{activation, broadcast_to};
use super::interner::Interner;
use super::layer::{Layer, pack_constant};
use super::window::{Slides, four_dims, output_shape};
use crate::backend::setting;

static FILTERS: Interner<Filter<Convolution>> = Interner::new();

pub(super) fn register(registrar: &mut Registrar) {
    for op in ["Conv2D", "_TenonConv2D"] {
        registrar.kernel(def(op), convolution);
    }
    for op in ["DepthwiseConv2dNative", "_TenonDepthwiseConv2D"] {
        registrar.kernel(def(op), depthwise);
    }
    registrar.kernel(def("_TenonExpandDepthwise"), expand_depthwise);
}

/// A packed filter, with the shape that it had.
#[derive(PartialEq, Eq, Hash)]
struct Filter<T> {
    packed: T,
    size: [usize; 2],
    channels: [usize; 2],
}

impl<T> Filter<T> {
    fn pack(
        filter: &Tensor,
        pack: impl FnOnce(&[f32], [usize; 2], [usize; 2]) -> Result<T>,
    ) -> Result<Self> {
        let [height, width, inputs, outputs] = four_dims("the filter", filter)?;
        ensure!(!filter.is_empty(), "the filter {:?} must not be empty", filter.shape());
        let (size, channels) = ([height, width], [inputs, outputs]);
        Ok(Filter { packed: pack(filter.as_slice()?, size, channels)?, size, channels })
    }
}

struct Conv {
    layer: Layer,
    slides: Slides,
}

impl Conv {
    fn of(node: &Prepare) -> Result<Self> {
        let dims = node.inputs[1].shape.dims().unwrap_or_default();
        if dims.iter().any(|dim| dim.size() == Some(0)) {
            bail!(Unimplemented, "the filter is empty");
        }
        Ok(Conv { layer: Layer::of(node)?, slides: Slides::of(node.node)? })
    }

    fn pack(
        &self,
        context: &dyn Context,
        filter: &Tensor,
        strategy: Strategy,
    ) -> Result<Filter<Convolution>> {
        Filter::pack(filter, |values, size, channels| {
            let scales = self.layer.scales(channels[1])?;
            self.layer.backend.run(context, |cpu| {
                let mut packed =
                    Convolution::new(cpu, values, self.slides.window(size), channels, strategy)?;
                scales.inspect(|scales| packed.scale_channels(cpu, scales));
                Ok(packed)
            })
        })
    }

    fn pack_depthwise(&self, context: &dyn Context, filter: &Tensor) -> Result<Filter<Depthwise>> {
        Filter::pack(filter, |values, size, _| {
            self.layer
                .backend
                .run(context, |cpu| Depthwise::new(cpu, values, self.slides.window(size)))
        })
    }

    fn run(&self, call: &mut Call, input: &Tensor, filter: &Filter<Convolution>) -> Result<()> {
        let (geometry, [inputs, outputs]) =
            (self.slides.over(input, filter.size)?, filter.channels);
        let channels = geometry.channels;
        ensure!(
            channels.is_multiple_of(inputs) && outputs.is_multiple_of(channels / inputs),
            "an input of {channels} channels does not divide into groups for a filter of {inputs} input and {outputs} output channels"
        );
        let (terms, values) = (call.take_rest(), input.as_slice()?);
        let output = self.layer.run(
            &**call,
            &output_shape(&geometry, outputs),
            terms,
            &|cpu, epilogue, output| filter.packed.run(cpu, values, &geometry, epilogue, output),
        )?;
        call.set_output(0, output)
    }

    fn run_depthwise(
        &self,
        call: &mut Call,
        input: &Tensor,
        filter: &Filter<Depthwise>,
    ) -> Result<()> {
        let (geometry, [inputs, multiplier]) =
            (self.slides.over(input, filter.size)?, filter.channels);
        check_channels(geometry.channels, inputs)?;
        let (terms, values) = (call.take_rest(), input.as_slice()?);
        let output = self.layer.run(
            &**call,
            &output_shape(&geometry, inputs * multiplier),
            terms,
            &|cpu, epilogue, output| filter.packed.run(cpu, values, &geometry, epilogue, output),
        )?;
        call.set_output(0, output)
    }
}

fn check_channels(input: usize, filter: usize) -> Result<()> {
    ensure!(input == filter, "the input has {input} channels, but the filter takes {filter}");
    Ok(())
}

/// The pixels of a node's output, taking an unknown batch to be one image.
fn output_pixels(node: &Prepare) -> Option<usize> {
    let &[batch, height, width, _] = node.outputs.first()?.shape.dims()? else { return None };
    batch.size().unwrap_or(1).checked_mul(height.size()?)?.checked_mul(width.size()?)
}

fn convolution(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let conv = Conv::of(node)?;
    let strategy = match setting(&**node, "cpu.winograd")? {
        true => Strategy::Fastest { pixels: output_pixels(node) },
        false => Strategy::Direct,
    };
    let constant = pack_constant(node, 1, |context, filter| conv.pack(context, filter, strategy))?;
    let constant = constant.map(|filter| FILTERS.intern(filter));
    Ok(move |call: &mut Call| {
        let [input, filter] = call.take_inputs()?;
        match &constant {
            Some(filter) => conv.run(call, &input, filter),
            None => conv.run(call, &input, &conv.pack(&**call, &filter, Strategy::Direct)?),
        }
    })
}

fn depthwise(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let conv = Conv::of(node)?;
    let constant = pack_constant(node, 1, |context, filter| conv.pack_depthwise(context, filter))?;
    Ok(move |call: &mut Call| {
        let [input, filter] = call.take_inputs()?;
        match &constant {
            Some(filter) => conv.run_depthwise(call, &input, filter),
            None => conv.run_depthwise(call, &input, &conv.pack_depthwise(&**call, &filter)?),
        }
    })
}

fn expand_depthwise(node: &mut Prepare) -> Result<impl Fn(&mut Call) -> Result<()> + use<>> {
    let conv = Conv::of(node)?;
    let first_activation = activation(node.node, &node.attr::<String>("expand_activation")?)?;
    let shape = |index| node.constant(index).map(Tensor::shape);
    let (Some(&[1, 1, inputs, wide]), Some(&[_, _, channels, 1])) = (shape(1), shape(3)) else {
        bail!(Unimplemented, "the filters are not constants with a depth multiplier of 1");
    };
    check_channels(wide, channels)?;
    let backend = conv.layer.backend;
    let expansion = pack_constant(node, 1, |context, filter| {
        let matrix = Matrix::new(filter.as_slice()?, inputs, channels);
        backend.run(context, |cpu| Expansion::new(cpu, matrix))
    })?;
    let filter = pack_constant(node, 3, |context, filter| conv.pack_depthwise(context, filter))?;
    let (expansion, filter) = expansion.zip(filter).expect("both are constants");
    Ok(move |call: &mut Call| {
        let [input, _, first_bias, _] = call.take_inputs()?;
        let geometry = conv.slides.over(&input, filter.size)?;
        check_channels(geometry.channels, inputs)?;
        let first_bias = broadcast_to(backend, &**call, first_bias, &[channels])?;
        let first = Epilogue {
            bias: Some(first_bias.as_slice()?),
            activation: first_activation,
            ..Epilogue::default()
        };
        let (terms, values) = (call.take_rest(), input.as_slice()?);
        let output = conv.layer.run(
            &**call,
            &output_shape(&geometry, channels),
            terms,
            &|cpu, epilogue, output| {
                filter.packed.run_expanded(
                    cpu,
                    (&expansion, &first),
                    values,
                    &geometry,
                    epilogue,
                    output,
                )
            },
        )?;
        call.set_output(0, output)
    })
}
