//! Sliding windows in `tenon-cpu-math`'s terms, and the pooling kernels.

use tenon_abi::{Call, DType, Node, Registrar, Result, Status, Tensor, bail, status};
use tenon_cpu_math::{Geometry, Pooling, Window};
use tenon_geometry::{Padding, Slide};

use super::def;
use crate::backend::Backend;

pub(super) fn register(registrar: &mut Registrar) {
    for (op, pooling) in [("MaxPool", Pooling::Max), ("AvgPool", Pooling::Average)] {
        registrar.kernel(def(op), move |node| {
            let (backend, slides) = (Backend::of(&**node)?, Slides::of(node.node)?);
            let window = slides.window(pool_size(node.node, &slides)?);
            Ok(move |call: &mut Call| {
                let [input] = call.take_inputs()?;
                let geometry = slides.over(&input, window.size)?;
                let mut output =
                    call.allocate(DType::F32, &output_shape(&geometry, geometry.channels))?;
                let (from, to) = (input.as_slice()?, output.as_mut_slice()?);
                backend.run(&**call, |cpu| {
                    cpu.pool(pooling, &window, from, &geometry, to);
                    Ok(())
                })?;
                call.set_output(0, output)
            })
        });
    }
}

fn pool_size(node: &Node, slides: &Slides) -> Result<[usize; 2]> {
    let ksize: Vec<i64> = node.attr("ksize")?;
    let size =
        tenon_geometry::Window::of(node, 2)?.spatial_sizes("ksize", &ksize).map_err(decline)?;
    for (slide, &size) in slides.0.iter().zip(&size) {
        if matches!(slide.padding, Padding::Fixed(before, after) if before.max(after) >= size) {
            bail!(Unimplemented, "a window may cover nothing but padding");
        }
    }
    Ok([size[0], size[1]])
}

/// Leaves the node to the general kernel, which either runs it or says what is wrong with it.
fn decline(reason: Status) -> Status {
    status!(Unimplemented, "{}", reason.message())
}

pub(super) fn output_shape(geometry: &Geometry, channels: usize) -> [usize; 4] {
    [geometry.batch, geometry.output[0], geometry.output[1], channels]
}

/// How a node's window moves down and across NHWC images.
pub(super) struct Slides([Slide; 2]);

impl Slides {
    pub(super) fn of(node: &Node) -> Result<Self> {
        let window = tenon_geometry::Window::of(node, 2).map_err(decline)?;
        if window.channels_first {
            bail!(Unimplemented, "the channels are not last");
        }
        Ok(Slides([window.slides[0], window.slides[1]]))
    }

    pub(super) fn window(&self, size: [usize; 2]) -> Window {
        Window {
            size,
            strides: self.0.map(|slide| slide.stride),
            dilations: self.0.map(|slide| slide.dilation),
        }
    }

    pub(super) fn over(&self, input: &Tensor, size: [usize; 2]) -> Result<Geometry> {
        let [batch, height, width, channels] = four_dims("the input", input)?;
        let spans = [self.0[0].over(height, size[0])?, self.0[1].over(width, size[1])?];
        let (padding, output) = (spans.map(|span| span.before), spans.map(|span| span.output));
        Ok(Geometry { batch, input: [height, width], channels, padding, output })
    }
}

pub(super) fn four_dims(what: &str, tensor: &Tensor) -> Result<[usize; 4]> {
    let shape = tensor.shape();
    shape.try_into().map_err(|_| {
        status!(InvalidArgument, "{what} must have 4 dimensions, not the shape {shape:?}")
    })
}
