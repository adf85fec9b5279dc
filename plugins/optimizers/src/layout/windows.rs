//! Rewrites of convolutions and pooling: data format, padding and dilation.

use tenon_abi::{DType, Dim, DimOp, Node, Output};
use tenon_geometry::{Padding, Window};
use tenon_patterns::Site;

use crate::transposes::{transpose, transposed};
use crate::views::{self, rebuilt};

const CONVOLUTIONS: [&str; 2] = ["Conv2D", "DepthwiseConv2dNative"];

/// An NCHW op becomes an NHWC one between transposes, which cancel with those of its neighbours.
pub(super) fn channels_last(site: &Site) -> Option<Output> {
    let (node, &x) = (site.node, site.node.inputs().first()?);
    let pays = match node.op() {
        "Conv2D" | "DepthwiseConv2dNative" | "MaxPool" | "AvgPool" => true,
        "BiasAdd" => transposed(site, x).is_some(),
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => {
            node.attr("is_training") == Ok(false) && transposed(site, x).is_some()
        }
        _ => false,
    };
    if !pays || site.value.index != 0 || site.rank(x)? != 4 {
        return None;
    }
    (node.attr::<String>("data_format").ok()? == "NCHW").then_some(())?;
    let mut moved = rebuilt(node, transpose(site, x, &[0, 2, 3, 1]));
    for name in ["strides", "dilations", "ksize", "explicit_paddings"] {
        if let Ok(mut list) = node.attr::<Vec<i64>>(name) {
            let per_axis = list.len() / 4;
            list[per_axis..].rotate_left(per_axis);
            moved.attrs.set(name, list);
        }
    }
    Some(transpose(site, site.add(moved.with_attr("data_format", "NHWC")), &[0, 3, 1, 2]))
}

/// The padding of an NHWC window over height and width, unless it depends on the input's size.
fn fixed_padding(node: &Node) -> Option<[i64; 4]> {
    let window = Window::of(node, 2).ok().filter(|window| !window.channels_first)?;
    match (window.slides[0].padding, window.slides[1].padding) {
        (Padding::Fixed(top, bottom), Padding::Fixed(left, right)) => {
            Some([top, bottom, left, right].map(|amount| amount as i64))
        }
        _ => None,
    }
}

fn with_padding(node: Node, amounts: [i64; 4]) -> Node {
    let explicit = [&[0, 0][..], &amounts, &[0, 0]].concat();
    node.with_attr("padding", "EXPLICIT").with_attr("explicit_paddings", explicit)
}

/// Zeros around the input of a convolution, or of a maximum over what is never negative.
pub(super) fn absorb_padding(site: &Site) -> Option<Output> {
    let is_pool = site.node.op() == "MaxPool";
    let &input = site.node.inputs().first()?;
    (is_pool || CONVOLUTIONS.contains(&site.node.op())).then_some(())?;
    let pad = site.producer(input, &["Pad", "PadV2"])?.inputs();
    if site.dtype(input) != DType::F32 || pad.get(2).is_some_and(|&c| site.number(c) != Some(0.0)) {
        return None;
    }
    let [0, 0, top, bottom, left, right, 0, 0] = site.integers(pad[1])?[..] else { return None };
    let mut amounts = fixed_padding(site.node)?;
    for (amount, more) in amounts.iter_mut().zip([top, bottom, left, right]) {
        *amount += i64::from(u16::try_from(more).ok()?);
    }
    if is_pool {
        site.producer(pad[0], &["Relu", "Relu6"])?;
        let [_, height, width, _] = site.node.attr::<Vec<i64>>("ksize").ok()?[..] else {
            return None;
        };
        (amounts[0].max(amounts[1]) < height && amounts[2].max(amounts[3]) < width).then_some(())?;
    }
    (site.rank(pad[0])? == 4).then(|| site.add(with_padding(rebuilt(site.node, pad[0]), amounts)))
}

/// `SpaceToBatchND`, a convolution and `BatchToSpaceND` are a dilated convolution.
pub(super) fn dilate(site: &Site) -> Option<Output> {
    let [convolved, block, crops] = site.inputs_of(&["BatchToSpaceND"])?;
    let block = site.integers(block)?;
    // Along one axis, the convolution is of an image one pixel high.
    let is_line = block.len() == 1;
    let unwrapped = |outer: Output, image_first: bool| {
        let inner = if is_line { views::viewed(site, outer)? } else { return Some(outer) };
        let (image, line) = if image_first { (inner, outer) } else { (outer, inner) };
        let &[batch, width, channels] = site.dims(line)? else { return None };
        (site.dims(image)? == [batch, Dim::from(1_i64), width, channels]).then_some(inner)
    };
    let conv = site.sole_producer(unwrapped(convolved, true)?, &CONVOLUTIONS)?;
    let batched = site.producer(unwrapped(conv.inputs()[0], false)?, &["SpaceToBatchND"])?.inputs();
    let window = Window::of(conv, 2).ok()?;
    let is_plain = window.slides.iter().all(|slide| slide.stride == 1 && slide.dilation == 1);
    if !is_plain || fixed_padding(conv)? != [0; 4] || site.integers(batched[1])? != block {
        return None;
    }
    let (pads, crops) = (site.graph.info(batched[2]).values()?, site.graph.info(crops).values()?);
    let net = |(&pad, &crop): (&Dim, &Dim)| site.graph.combine(DimOp::Sub, pad, crop).size();
    let net = pads.iter().zip(crops).map(|pair| Some(net(pair)? as i64));
    let (dilations, amounts) = match (&block[..], &net.collect::<Option<Vec<_>>>()?[..]) {
        (&[rate], &[left, right]) => ([1, rate], [0, 0, left, right]),
        (&[down, across], &[a, b, c, d]) => ([down, across], [a, b, c, d]),
        _ => return None,
    };
    (site.rank(batched[0])? == block.len() + 2 && site.dtype(site.value) == DType::F32).then(|| {
        let x = if is_line { views::expand_dims(site, batched[0], 1) } else { batched[0] };
        let conv = rebuilt(conv, x).with_attr("dilations", vec![1, dilations[0], dilations[1], 1]);
        let y = site.add(with_padding(conv, amounts));
        if is_line { views::squeeze(site, y, 1) } else { y }
    })
}
