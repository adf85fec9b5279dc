"""The layers of neural networks, and the ops that compute their gradients."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from draw import Arguments, Draw, Shape, draws
from tensorflow.python.framework import op_def_registry

from families.math import by_position

FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]


def known(d: Draw, **arguments: Any) -> Arguments:
    """Those of the arguments that the op has."""
    op = op_def_registry.get(d.op)
    names = [item.name for item in (*op.input_arg, *op.attr)]
    return {name: value for name, value in arguments.items() if name in names}


@draws("Relu Relu6 Elu Selu Softplus Softsign")
def activation(d: Draw) -> Arguments:
    return {"features": d.special(d.shape(), -8, 8)}


@draws("LeakyRelu", types=FLOATS)
def leaky(d: Draw) -> Arguments:
    return {"features": d.special(d.shape()), "alpha": d.choice([0.2, -0.5, 2.0])}


@draws("ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad")
def activation_gradient(d: Draw) -> Arguments:
    shape = d.shape()
    return by_position(d, d.values(shape), d.special(shape, -8, 8))


@draws("LeakyReluGrad", types=FLOATS)
def leaky_gradient(d: Draw) -> Arguments:
    shape = d.shape()
    return {"gradients": d.values(shape), "features": d.special(shape), "alpha": 0.3}


@draws("BiasAdd BiasAddV1 BiasAddGrad", slack=2)
def bias(d: Draw) -> Arguments:
    shape, is_first = d.shape(2, 5), d.op != "BiasAddV1" and d.chance()
    x, bias = d.values(shape), d.values([shape[1 if is_first else -1]])
    return known(d, value=x, out_backprop=x, bias=bias, data_format="NCHW" if is_first else "NHWC")


@draws("Softmax LogSoftmax L2Loss", slack=2)
def softmax(d: Draw) -> Arguments:
    return by_position(d, (d.values if d.op == "L2Loss" else d.special)(d.shape(1)))


@draws("SoftmaxCrossEntropyWithLogits", slack=2)
def cross_entropy(d: Draw) -> Arguments:
    shape = d.shape(2, 2)
    return {"features": d.values(shape), "labels": d.values(d.narrower(shape), 0, 1)}


@draws("SparseSoftmaxCrossEntropyWithLogits", slack=4, types=FLOATS[:3])
def sparse_cross_entropy(d: Draw) -> Arguments:
    shape = d.shape(2, 2)
    return {"features": d.values(shape), "labels": d.ints(shape[:1], 0, shape[1] - 1)}


class Window:
    """Images, a window over them, and the shape of the result."""

    def __init__(self, d: Draw, dilates: bool) -> None:
        rank = 3 if "3D" in d.op else 2
        attrs = {attr.name: attr for attr in op_def_registry.get(d.op).attr}
        self.padding = d.choice(attrs["padding"].allowed_values.list.s).decode()
        self.batch = d.choice([0, 1, 1, 1, 2, 2, 3])
        self.taps = [d.int(1, 3) for _ in range(rank)]
        self.strides = [d.int(1, 3) for _ in range(rank)]
        if "Depthwise" in d.op:
            self.strides = self.strides[:1] * 2
        if rank == 3:  # Without oneDNN, TensorFlow pads by less than nothing for longer strides.
            self.strides = [min(pair) for pair in zip(self.strides, self.taps, strict=False)]
        self.dilations = [d.int(1, 2) if dilates else 1 for _ in range(rank)]
        reaches = [
            (taps - 1) * gap + 1 for taps, gap in zip(self.taps, self.dilations, strict=False)
        ]
        is_explicit = self.padding == "EXPLICIT"
        self.pads = [[d.int(0, taps - 1) * is_explicit for _ in "ab"] for taps in self.taps]
        self.input = [d.int(1 if self.padding == "SAME" else reach, 9 - rank) for reach in reaches]
        self.output = [
            -(-(size if self.padding == "SAME" else size + sum(pads) - reach + 1) // stride)
            for size, pads, reach, stride in zip(
                self.input, self.pads, reaches, self.strides, strict=False
            )
        ]

    def shape(self, sizes: Shape, depth: int) -> Shape:
        return [self.batch, *sizes, depth]

    def attrs(self) -> Arguments:
        pads = [0, 0, *np.ravel(self.pads).tolist(), 0, 0]
        return {
            "ksize": [1, *self.taps, 1],
            "strides": [1, *self.strides, 1],
            "dilations": [1, *self.dilations, 1],
            "rates": [1, *self.dilations, 1],
            "padding": self.padding,
            "explicit_paddings": pads if self.padding == "EXPLICIT" else [],
            # TensorFlow's CPU has no other, so identities.rs covers channels first.
            "data_format": "NHWC" if len(self.taps) == 2 else "NDHWC",
        }


@draws(
    "Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2 "
    "Conv3DBackpropFilterV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput "
    "DepthwiseConv2dNativeBackpropFilter",
    slack=4,
)
def convolution(d: Draw) -> Arguments:
    # TensorFlow's depthwise kernels ignore dilations.
    w = Window(d, dilates="Depthwise" not in d.op and d.chance(0.4))
    if d.op == "DepthwiseConv2dNativeBackpropFilter":  # For no images, it leaves its result unset.
        w.batch = max(w.batch, 1)
    reach, filters = d.int(1, 3), d.int(1, 3)
    groups = d.int(1, 3) if d.op == "Conv2D" else 1
    x, kernel = w.shape(w.input, reach * groups), [*w.taps, reach, filters * groups]
    y = w.shape(w.output, filters * (reach if "Depthwise" in d.op else groups))
    sizes = w.input if d.op == "Conv2DBackpropInput" and d.chance(0.2) else x
    tensors = {"input": x, "filter": kernel, "out_backprop": y}
    values = {name: d.values(shape, -1, 1) for name, shape in tensors.items()}
    attrs = w.attrs()
    if "Depthwise" in d.op:
        del attrs["dilations"]
    return known(d, input_sizes=sizes, filter_sizes=kernel, **values, **attrs)


# TensorFlow resizes doubles in their own type, and `ResizeBilinear` in float32.
@draws("FusedPadConv2D FusedResizeAndPadConv2D", slack=4, types=[tf.float32, tf.float16])
def padded_convolution(d: Draw) -> Arguments:
    depth, size = d.int(1, 3), d.ints([2], 3, 6)
    # Of several images, TensorFlow's kernels convolve the first again and again.
    x = d.values([1, *d.ints([2], 3, 6), depth], -1, 1)
    kernel = d.values([*d.ints([2], 1, 3), depth, d.int(1, 3)], -1, 1)
    paddings, strides = [[0, 0], *d.ints([2, 2], 0, 2), [0, 0]], [1, d.int(1, 2), d.int(1, 2), 1]
    return known(d, input=x, size=size, paddings=paddings, filter=kernel, strides=strides)


@draws("BatchNormWithGlobalNormalization", slack=2)
def global_batch_norm(d: Draw) -> Arguments:
    shape = d.shape(4, 4)
    vectors = {name: d.values(shape[3:], 0.5, 2) for name in ("m", "v", "beta", "gamma")}
    return {"t": d.values(shape), "variance_epsilon": 0.01, **vectors}


@draws("AvgPool AvgPool3D AvgPoolGrad AvgPool3DGrad MaxPool MaxPoolV2 MaxPool3D", slack=2)
def pool(d: Draw) -> Arguments:
    w, depth = Window(d, dilates=False), d.int(1, 3)
    shape, dy = w.shape(w.input, depth), d.values(w.shape(w.output, depth))
    x = d.values(shape)
    return known(d, value=x, input=x, orig_input_shape=shape, grad=dy, **w.attrs())


@draws("MaxPoolWithArgmax")
def pool_with_argmax(d: Draw) -> Arguments:
    w = Window(d, dilates=False)
    return known(d, input=d.ints(w.shape(w.input, d.int(1, 3)), 0, 9), **w.attrs())


@draws(
    "MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradWithArgmax "
    "MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad",
    slack=2,
    types=FLOATS,
)
def pool_gradient(d: Draw) -> Arguments:
    w, depth = Window(d, dilates=False), d.int(1, 3)
    w.batch = max(w.batch, 1)
    x, attrs = d.ints(w.shape(w.input, depth), 0, 9), w.attrs()
    if "3D" in d.op:  # Without oneDNN, every tie gets the whole gradient.
        x = np.indices(x.shape)[1:4].T.dot([16, 4, 1]).T * d.choice([5, 11, 23]) % 127
    dy = d.values(x.shape if "GradGrad" in d.op else w.shape(w.output, depth))
    window = {name: attrs[name] for name in ("ksize", "strides", "padding")}
    if "Argmax" in d.op:
        attrs["include_batch_in_index"] = window["include_batch_in_index"] = d.chance()
        argmax = tf.raw_ops.MaxPoolWithArgmax(input=x.astype("f"), **window)[1].numpy()
        return known(d, input=x, grad=dy, argmax=argmax, **attrs)
    if "3D" in d.op:
        y = tf.raw_ops.MaxPool3D(input=x.astype("f"), **window)
    else:
        pads = attrs["explicit_paddings"]
        y = tf.raw_ops.MaxPool(input=x.astype("f"), explicit_paddings=pads, **window)
    return known(d, orig_input=x, orig_output=y.numpy(), grad=dy, **attrs)


@draws("Dilation2D Dilation2DBackpropInput Dilation2DBackpropFilter", slack=2)
def dilation(d: Draw) -> Arguments:
    w, depth = Window(d, dilates=True), d.int(1, 3)
    x, lifts = d.ints(w.shape(w.input, depth), 0, 9), d.ints([*w.taps, depth], 0, 9)
    dy = d.values(w.shape(w.output, depth))
    return known(d, input=x, filter=lifts, out_backprop=dy, **w.attrs())


def normalised(d: Draw) -> tuple[Shape, Shape, str]:
    layout = d.choice(["NHWC", "NCHW", "NDHWC", "NCDHW"][: 4 if d.op.endswith("V3") else 2])
    shape = d.shape(len(layout), len(layout), empty=False)
    return shape, [shape[layout.index("C")]], layout


@draws("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", slack=4, unspecified=[3, 4, 5])
def batch_norm(d: Draw) -> Arguments:
    shape, depth, layout = normalised(d)
    inputs = [d.values(shape), *(d.values(depth) for _ in "abc"), d.values(depth, 0.1, 2)]
    factor = d.choice([1.0, 0.25])
    attrs = {"epsilon": 0.05, "exponential_avg_factor": factor, "data_format": layout}
    return by_position(d, *inputs) | attrs


@draws("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", slack=8, unspecified=[3, 4])
def batch_norm_gradient(d: Draw) -> Arguments:
    shape, depth, layout = normalised(d)
    inputs = [d.values(shape), d.values(shape), d.values(depth), d.values(depth)]
    inputs += [d.values(depth, 0.5, 2), d.values([])]
    return by_position(d, *inputs) | {"epsilon": 0.05, "data_format": layout}


@draws("LRN LRNGrad", slack=4)
def local_norm(d: Draw) -> Arguments:
    shape = d.shape(4, 4, empty=False)
    attrs = {"depth_radius": d.int(0, 3), "bias": 1.5, "alpha": 0.3}
    inputs = [d.values(shape, -2, 2) for _ in "abc"]
    return by_position(d, *inputs) | attrs | {"beta": d.choice([0.5, 0.75, 1.0, 0.3])}


@draws("LSTMBlockCell BlockLSTM BlockLSTMV2", slack=4)
def lstm(d: Draw) -> Arguments:
    steps, batch, features, units = d.shape(4, 4, empty=False)
    if d.spoils:  # Past a shorter seq_len_max, TensorFlow sets only cs and h.
        d.generator = replace(d.generator, unspecified=[0, 2, 3, 4, 5])
    shapes = {name: [units] for name in ("wci", "wcf", "wco")} | {
        "x": [steps, batch, features][d.op == "LSTMBlockCell" :],
        "cs_prev": [batch, units],
        "h_prev": [batch, units],
        "w": [features + units, 4 * units],
        "b": [4 * units],
    }
    inputs = {name: d.values(shape, -1, 1) for name, shape in shapes.items()}
    return known(d, seq_len_max=steps, forget_bias=0.5, cell_clip=d.choice([-1.0, 0.5]), **inputs)


@draws("GRUBlockCell", slack=4)
def gru(d: Draw) -> Arguments:
    batch, features, units = d.shape(3, 3, empty=False)
    depth = features + units
    shapes = [[batch, features], [batch, units], [depth, 2 * units], [depth, units]]
    return by_position(d, *(d.values(shape, -1, 1) for shape in [*shapes, [2 * units], [units]]))
