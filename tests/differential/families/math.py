"""Elementwise ops, casts, ranges and simulated quantization."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from draw import TYPES, Arguments, Draw, Shape, Values, draws
from tensorflow.python.framework import op_def_registry


def by_position(d: Draw, *inputs: Any) -> Arguments:
    return dict(
        zip([arg.name for arg in op_def_registry.get(d.op).input_arg], inputs, strict=False)
    )


def hard(d: Draw, shape: Shape, low: float = -4, high: float = 4) -> Values:
    """Special values, but not complex ones: C++ libraries disagree about those."""
    return (d.values if d.dtype.is_complex else d.special)(shape, low, high)


def pair(d: Draw) -> list[Shape]:
    shape = d.shape()
    return [d.narrower(shape), d.narrower(shape)]


@draws("Abs Neg Sign Square Floor Ceil Rint IsFinite IsInf IsNan Invert PopulationCount")
def exact(d: Draw) -> Arguments:
    return by_position(d, hard(d, d.shape(), -9, 9))


# TensorFlow's kernel gives zeros for integers, which `tf.round` never hands to it.
@draws("Round", types=[dtype for dtype in TYPES if dtype.is_floating])
def round_(d: Draw) -> Arguments:
    return {"x": d.special(d.shape(), -9, 9)}


@draws("LogicalNot Inv Reciprocal Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Sinh Cosh")
def function(d: Draw) -> Arguments:
    return by_position(d, hard(d, d.shape()))


@draws("Tanh Atan Asinh Acosh Erf Erfc BesselI0 BesselI0e BesselI1 BesselI1e")
def far_reaching(d: Draw) -> Arguments:
    reach = d.choice([1, 4, 30])
    return by_position(d, hard(d, d.shape(), -reach, reach))


@draws("Asin Acos Atanh Erfinv Ndtri")
def inverse(d: Draw) -> Arguments:
    return by_position(d, hard(d, d.shape(), -1.1, 1.1))


@draws("Lgamma Digamma", slack=10)
def gamma(d: Draw) -> Arguments:
    return by_position(d, d.special(d.shape(), -3, 20))


@draws("ComplexAbs Real Imag Angle Conj")
def part(d: Draw) -> Arguments:
    return by_position(d, d.values(d.shape()))


@draws("Add AddV2 Sub Mul MulNoNan DivNoNan Xdivy Xlogy Xlog1py SquaredDifference Atan2 Complex")
def arithmetic(d: Draw) -> Arguments:
    if d.dtype in (tf.int32, tf.int64):  # Shape functions take these not to overflow.
        return by_position(d, *(d.values(shape, -999, 999) for shape in pair(d)))
    return by_position(d, *(hard(d, shape) for shape in pair(d)))


@draws(
    "Maximum Minimum NextAfter Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr "
    "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"
)
def choice(d: Draw) -> Arguments:
    return by_position(d, *(d.special(shape, -9, 9) for shape in pair(d)))


@draws("Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod")
def division(d: Draw) -> Arguments:
    shapes = pair(d)
    if d.dtype in (tf.float16, tf.bfloat16):  # TensorFlow rounds a quotient before it floors it.
        return by_position(d, d.ints(shapes[0], -9, 9), d.ints(shapes[1], -4, 4))
    return by_position(d, hard(d, shapes[0], -20, 20), hard(d, shapes[1], -9, 9))


@draws("Pow")
def power(d: Draw) -> Arguments:
    shapes = pair(d)
    exponent = d.ints(shapes[1], -d.chance(0.2), 5) if d.chance() else hard(d, shapes[1], 0, 4)
    return by_position(d, hard(d, shapes[0]), exponent)


@draws("Equal NotEqual")
def equal(d: Draw) -> Arguments:
    shapes = pair(d) if d.chance(0.8) else [d.shape(), d.shape()]
    return by_position(d, *(d.special(shape, 0, 1) for shape in shapes))


@draws("ApproximateEqual")
def approximate(d: Draw) -> Arguments:
    shape = d.shape()
    return {"x": d.special(shape), "y": d.special(shape), "tolerance": d.choice([0.5, 1, 2.0])}


@draws("Igamma Igammac", slack=10)
def incomplete_gamma(d: Draw) -> Arguments:
    return by_position(d, *(d.special(shape, -0.5, d.choice([3, 20])) for shape in pair(d)))


@draws("Zeta", slack=10)
def zeta(d: Draw) -> Arguments:
    x, q = pair(d)
    exponent = 2 * d.ints(x, 0, 3) if d.chance() else d.values(x, 0.5, 8)
    return by_position(d, exponent, d.ints(q, -2, 3) if d.chance(0.2) else d.values(q, -3, 9))


@draws("Polygamma", slack=10)
def polygamma(d: Draw) -> Arguments:
    order, x = pair(d)
    return by_position(d, d.ints(order, 0, 8) / d.choice([1, 1, 2]), d.values(x, 0.1, 9))


@draws("Betainc", slack=10)
def betainc(d: Draw) -> Arguments:
    shape = d.shape()
    return by_position(d, *(d.values(d.choice([shape, shape, []]), -0.1, top) for top in (9, 9, 1)))


@draws("InvGrad ReciprocalGrad RsqrtGrad SqrtGrad SigmoidGrad TanhGrad", slack=2)
def gradient(d: Draw) -> Arguments:
    shape = d.shape()
    return by_position(d, d.values(shape), d.values(shape))


@draws("AddN", slack=2, types=TYPES[:-2])
def add_n(d: Draw) -> Arguments:
    shape = d.shape()
    return {"inputs": [d.values(shape) for _ in range(d.int(1, 9))]}


@draws("ClipByValue", slack=0, types=[t for t in TYPES if not t.is_complex])
def clip(d: Draw) -> Arguments:
    shape = d.shape()
    bounds = [d.values(d.choice([shape, []]), *ends) for ends in ((-3, 1), (1, 3))]
    return by_position(d, d.special(shape), *bounds)


@draws("Cast", slack=0)
def cast(d: Draw) -> Arguments:
    d.types = {name: d.choice(TYPES[:-1]) for name in ("SrcT", "DstT")}
    if d.chance(0.1):
        d.types["DstT"] = d.types["SrcT"]
    source, target = d.types.values()
    # C++ does not say what becomes of a float that an integer type cannot hold.
    if target.is_integer and not source.is_integer:
        return {"x": d.values(d.shape(), 0 if target.is_unsigned else -100, 100)}
    truncates = source.is_floating and target.is_floating and d.chance()
    return {"x": d.special(d.shape(), -100, 100), "Truncate": truncates}


@draws("Range", slack=2)
def range_(d: Draw) -> Arguments:
    unit = 0.25 if d.types["Tidx"].is_floating else 1
    start, delta = d.int(0, 20), d.int(0 if d.types["Tidx"].is_unsigned else -5, 5)
    limit = start + np.sign(delta) * d.int(0, 30)
    return by_position(d, start * unit, limit * unit, delta * unit)


@draws("LinSpace")
def lin_space(d: Draw) -> Arguments:
    return by_position(d, d.values([]), d.values([]), d.int(0, 12))


@draws("Bucketize")
def bucketize(d: Draw) -> Arguments:
    boundaries = sorted(d.int(-6, 6) / 2 for _ in range(d.int(1, 6)))
    return {"input": d.special(d.shape()), "boundaries": boundaries[:: d.choice([1, 1, 1, -1])]}


@draws(
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel "
    "FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient "
    "FakeQuantWithMinMaxVarsPerChannelGradient"
)
def fake_quant(d: Draw) -> Arguments:
    shape = d.shape(1)
    bounds = shape[-1:] if "PerChannel" in d.op else []
    low, high = d.ints(bounds, -9, 0) / 3, d.ints(bounds, 0, 9) / 3
    if "Args" in d.op:
        low, high = float(low), float(high)
    arguments = {"inputs": d.values(shape), "min": low, "max": high, "num_bits": d.int(2, 16)}
    return arguments | ({"gradients": d.values(shape)} if "Gradient" in d.op else {})


@draws(
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
    types=[tf.float32, tf.float64],
)
def round_trip(d: Draw) -> Arguments:
    shape = d.shape(1, empty=False)
    axis = d.int(-1, len(shape) - 1)
    bounds = [shape[axis]] if axis >= 0 else []
    arguments = by_position(d, d.values(shape), d.values(bounds, -3, 0), d.values(bounds, 0, 3))
    # TensorFlow's later checks refuse the ranges for each channel that it documents.
    is_given = d.chance() and (axis < 0 or d.op.endswith("V3"))
    return arguments | {"num_bits": d.int(2, 10), "axis": axis, "range_given": is_given}


@draws("Dequantize", slack=4)
def dequantize(d: Draw) -> Arguments:
    plain = d.choice([tf.uint8, tf.int8, tf.uint16, tf.int16, tf.int32])
    shape = d.shape(1, empty=False)
    axis = d.int(0, len(shape) - 1) if d.chance(0.3) else -1
    bounds = [shape[axis]] if axis >= 0 else []
    d.types |= {"T": tf.as_dtype(f"q{plain.name}"), "dtype": tf.float32}
    levels = d.run("Bitcast", input=d.ints(shape, plain.min, plain.max), T=plain, type=d.types["T"])
    return by_position(d, levels, d.values(bounds, -3, 0), d.values(bounds, 0, 3)) | {"axis": axis}
