"""The cases of `ops.py`, by family. The largest tensor of each has about a million elements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

N = 1 << 20
WORDS = N // 8
BATCH = 4096
SQUARE = (1024, 1024)
FEATURES = (8, 64, 64, 32)
VOLUMES = (2, 32, 32, 32, 16)
PHOTOS = (4, 296, 296, 3)


@dataclass
class Case:
    """An op with its inputs in order. A tuple is a list of tensors."""

    op: str
    inputs: tuple[Any, ...]
    attrs: dict[str, Any]
    note: str

    @property
    def name(self) -> str:
        arrays = (x for x in tf.nest.flatten(self.inputs) if isinstance(x, np.ndarray))
        largest = max(arrays, key=np.size, default=np.float32(0))
        return f"{self.op} {tf.as_dtype(largest.dtype).name} {self.note}".strip()


Cases = Iterator[Case]


def each(ops: str, /, *inputs: Any, note: str = "", **attrs: Any) -> Cases:
    return (Case(op, inputs, attrs, note) for op in ops.split())


@functools.cache
def values(shape: Any, dtype: str = "f4", low: float = 0.05, high: float = 0.95) -> np.ndarray:
    draw = np.random.default_rng(abs(hash((shape, low, high)))).uniform
    parts = draw(low, high, shape)
    return np.asarray(parts + 1j * draw(low, high, shape) if dtype[0] == "c" else parts, dtype)


def ints(shape: Any, end: int, dtype: str = "i4") -> np.ndarray:
    return values(shape, dtype, 0, end)


def functions() -> Cases:
    for dtype in ("f4", "f8"):
        x, signed = values(N, dtype), values(N, dtype, -4, 4)
        yield from each("Sqrt Rsqrt Log Log1p Asin Acos Atanh Erfinv Ndtri", x)
        yield from each("Exp Expm1 Sigmoid Tanh Sin Cos Tan Sinh Cosh Atan Asinh Erf Erfc", signed)
        yield from each("BesselI0e BesselI1", signed)
        yield from each("Acosh Lgamma Digamma", values(N, dtype, 1, 9))
        yield from each("Pow Atan2 Xlogy", x, values(N, dtype, 0.1, 4))
    yield from each("Exp Tanh Log Erf", values(N, "f2"))
    yield from each("Exp Sqrt Log Tanh ComplexAbs Angle", values(N, "c8"))
    x, large = values(N), values(N, "f4", 1.5, 9)
    yield from each("Igamma Zeta", large, x + 2)
    yield from each("Polygamma", np.float32(2), large)
    yield from each("Betainc", large, x + 1, x)


def math() -> Cases:
    for dtype in ("f4", "f8", "f2", "i4", "i8", "i1"):
        x, y = values(N, dtype, -90, 90), values(N, dtype, 1, 9)
        yield from each("AddV2 Mul Maximum Less Equal FloorDiv FloorMod", x, y)
        yield from each("Abs Sign", x)
        yield from each("Cast", x, DstT=tf.int32 if dtype[0] == "f" else tf.float32)
    x, flags = values(N, "f4", -9, 9), ints(N, 2) > 0
    yield from each("Floor Round IsNan Reciprocal", x)
    yield from each("RealDiv DivNoNan SquaredDifference TanhGrad RsqrtGrad Complex", x, values(N))
    yield from each("Mul RealDiv", values(N, "c8"), values(N, "c8", 1, 2))
    yield from each("BitwiseAnd LeftShift Pow", ints(N, 99), ints(N, 5))
    yield from each("BitwiseAnd Sub", ints(N, 99, "u1"), ints(N, 5, "u1"))
    yield from each("LogicalAnd", flags, ~flags)
    for left, right in ((SQUARE, (1024,)), (SQUARE, (1024, 1)), (PHOTOS, (3,)), (SQUARE, ())):
        yield from each("Sub", values(left, "f8"), values(right, "f8"), note=f"by {right}")
    yield from each("Cast", ints(N, 255, "u1"), DstT=tf.float32)
    yield from each("Cast", x, DstT=tf.float16, note="to float16")
    yield from each("Cast", flags, DstT=tf.float32)
    yield from each("AddN", (x, x + 1, x + 2, x + 3))
    yield from each("ClipByValue FakeQuantWithMinMaxVars QuantizeAndDequantizeV2", x, -1.0, 1.0)
    yield from each("FakeQuantWithMinMaxVarsGradient", x, x, -1.0, 1.0)
    yield from each("Bucketize", x, boundaries=[float(edge) for edge in range(-8, 8)])
    yield from each("Range", 0, N, 1)
    yield from each("LinSpace", 0.0, 1.0, N)


def reduce() -> Cases:
    for dtype in ("f4", "f8", "i4"):
        for axes in ([0], [1], [0, 1]):
            yield from each("Sum Max", values(SQUARE, dtype, -9, 9), axes, note=str(axes))
    x = values(SQUARE)
    yield from each("Mean", values(FEATURES, "f2"), [1, 2])
    yield from each("Mean", values(PHOTOS, "f8"), [3], note="of 3")
    yield from each("Max", ints(SQUARE, 255, "u1"), [1])
    yield from each("Prod EuclideanNorm", x + 0.55, [1])
    yield from each("All Any", x > 0, [1])
    for axis in (0, 1):
        yield from each("ArgMax Cumsum", x, axis, note=str(axis))
    rows, ids = values((N // 32, 32)), ints(N // 32, 1000)
    yield from each("SegmentSum SegmentMean SegmentMax", rows, np.sort(ids))
    yield from each("UnsortedSegmentSum UnsortedSegmentMax", rows, ids, 1000)
    yield from each("UnsortedSegmentSum", values(N), ints(N, 1000), 1000, note="of scalars")
    yield from each("Bincount DenseBincount", ints(N, 1000), 1000, np.zeros(0, "f4"))
    yield from each("HistogramFixedWidth", x, [0.0, 1.0], 100)
    for k in (1, 10, 1024):
        yield from each("TopKV2", x, k, note=str(k))
    yield from each("NthElement", x, 500)
    yield from each("InTopKV2", x, ints(1024, 1024), 5)
    yield from each("LowerBound", np.sort(x), values(SQUARE, "f4", 0, 1))


def nn() -> Cases:
    x, dy, vector = values(FEATURES, "f4", -4, 4), values(FEATURES), values(32)
    yield from each("Relu Elu Selu Softplus Softsign LeakyRelu L2Loss BiasAddGrad LRN", x)
    yield from each("ReluGrad EluGrad SoftplusGrad", dy, x)
    yield from each("BiasAdd", x, vector)
    yield from each("LRNGrad", dy, x, dy)
    for training in (True, False):
        mode: dict[str, Any] = {"is_training": training, "note": "training" * training}
        yield from each("FusedBatchNormV3", x, *[vector] * 4, **mode)
        yield from each("FusedBatchNormGradV3", dy, x, *[vector] * 4, **mode)
    logits = values(SQUARE)
    yield from each("Softmax LogSoftmax", logits)
    yield from each("Softmax", values(SQUARE, "f8"))
    yield from each("SoftmaxCrossEntropyWithLogits", logits, logits)
    yield from each("SparseSoftmaxCrossEntropyWithLogits", logits, ints(1024, 1024))

    same: dict[str, Any] = {"strides": [1] * 4, "padding": "SAME"}
    for op, taps in (("Conv2D", (3, 3, 32, 32)), ("DepthwiseConv2dNative", (3, 3, 32, 1))):
        yield from each(op, x, values(taps), **same)
        yield from each(op, x.astype("f8"), values(taps, "f8"), **same)
        yield from each(f"{op}BackpropInput", list(FEATURES), values(taps), dy, **same)
        yield from each(f"{op}BackpropFilter", x, list(taps), dy, **same)
    yield from each("Dilation2D", x, values((3, 3, 32)), rates=[1] * 4, **same)
    volumes, cube = values(VOLUMES), values((3, 3, 3, 16, 16))
    yield from each("Conv3D", volumes, cube, strides=[1] * 5, padding="SAME")
    halving: dict[str, Any] = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
    pooled = tf.raw_ops.MaxPool(input=x, **halving).numpy()
    yield from each("MaxPool AvgPool MaxPoolWithArgmax", x, **halving)
    yield from each("MaxPoolGrad", x, pooled, pooled, **halving)
    yield from each("AvgPoolGrad", list(FEATURES), pooled, **halving)
    halving |= {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1]}
    yield from each("MaxPool3D AvgPool3D", volumes, **halving)
    state, peephole = values((32, 128)), values(128)
    weights = [values((256, 512), "f4", -0.1, 0.1), peephole, peephole, peephole, values(512)]
    yield from each("BlockLSTM", 256, values((256, 32, 128)), state, state, *weights)


def linalg() -> Cases:
    for dtype in ("f4", "f8", "f2", "i4", "c8"):
        yield from each("MatMul", values((4096, 256), dtype), values((256, 128), dtype))
    batch = values((256, 64, 64), "f4", -1, 1)
    yield from each("BatchMatMulV2", batch, batch)
    heads = values((16, 128, 8, 64))
    yield from each("Einsum", (heads, heads), equation="aecd,abcd->acbe")
    yield from each("Cross", values(PHOTOS), values(PHOTOS) + 1)
    for x in (batch, values(SQUARE, "f4", -1, 1)):
        positive, note = x @ x.swapaxes(-1, -2) + 99 * np.eye(x.shape[-1], dtype="f4"), str(x.shape)
        yield from each("Cholesky Lu MatrixInverse LogMatrixDeterminant Qr", positive, note=note)
        yield from each("MatrixSolve MatrixTriangularSolve", positive, x, note=note)
    yield from each("Svd", batch)


def random() -> Cases:
    yield from each("RandomUniform RandomStandardNormal TruncatedNormal", [N], dtype=tf.float32)
    yield from each("StatelessRandomNormal", [N], [1, 2], dtype=tf.float64, note="float64")
    yield from each("RandomUniformInt", [N], 0, 1000)
    yield from each("RandomShuffle", values(N))
    yield from each("Multinomial", values(SQUARE), 16)


def image() -> Cases:
    x, small = values(PHOTOS), values((4, 148, 148, 3))
    resizes = "ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor"
    yield from each(resizes, small, [296, 296], note="up")
    yield from each(resizes, x, [224, 224], note="down")
    yield from each("ResizeBilinear ResizeNearestNeighbor", values((8, 32, 32, 32)), [64, 64])
    yield from each("ResizeBilinear", ints(PHOTOS, 255, "u1"), [224, 224])
    yield from each("ResizeBilinearGrad", x, small)
    yield from each("ResizeNearestNeighborGrad", x, [148, 148])
    yield from each("ScaleAndTranslate", x, [224, 224], [0.75, 0.75], [0.0, 0.0])
    yield from each("CropAndResize", values(FEATURES), values((160, 4)), ints(160, 8), [14, 14])
    turn = [[0.8, -0.6, 90, 0.6, 0.8, -60, 0, 0]]
    yield from each("ImageProjectiveTransformV3", x, turn, [296] * 2, 0.0, interpolation="BILINEAR")
    yield from each("RGBToHSV HSVToRGB", x)
    yield from each("AdjustHue AdjustSaturation AdjustContrastv2", x, 0.3)
    yield from each("DrawBoundingBoxes", x, np.sort(values((4, 20, 4))))
    yield from each("NonMaxSuppressionV3", values((N // 4, 4)), values(N // 4), 100, 0.5, 0.0)
    boxes, scores = values((4, 8192, 1, 4)), values((4, 8192, 32))
    yield from each("CombinedNonMaxSuppression", boxes, scores, 20, 100, 0.5, 0.5)


def array() -> Cases:
    x, images, ids = values(SQUARE), values(FEATURES), ints(1024, 1024)
    yield from each("Transpose", x, [1, 0])
    yield from each("Transpose", values(PHOTOS), [0, 3, 1, 2], note="of 3")
    yield from each("ConcatV2", (x[:, :512].copy(), x[:, 512:].copy()), 1)
    yield from each("Pack", (x[:512], x[512:]), axis=2)
    yield from each("Split", 1, x, num_split=4)
    yield from each("StridedSlice", x, [0, 1], [1024, 1024], [1, 2])
    yield from each("Pad", images, [[0, 0], [1, 1], [1, 1], [0, 0]])
    yield from each("MirrorPad", x, [[9, 9], [9, 9]], mode="REFLECT")
    yield from each("Tile", values((256, 256)), [4, 4])
    yield from each("BroadcastTo", values(1024), list(SQUARE))
    yield from each("ReverseV2", x, [1])
    yield from each("Roll", x, 5, 1)
    yield from each("OnesLike", x)
    yield from each("MatrixBandPart", x, -1, 0)
    for axis in (0, 1):
        yield from each("GatherV2", x, ids, axis, note=str(axis))
    yield from each("GatherNd", x, ints((N // 2, 2), 1024))
    yield from each("ScatterNd", ids[:, None], x, list(SQUARE))
    yield from each("TensorScatterUpdate", x, ids[:, None], x)
    yield from each("SelectV2", x > 0.5, x, x + 1)
    yield from each("Where", x > 0.5)
    yield from each("OneHot", ids, 1024, 1.0, 0.0)
    yield from each("Unique", ints(N, 1000))
    yield from each("DynamicPartition", values(N), ints(N, 4), num_partitions=4)
    yield from each("DepthToSpace SpaceToDepth", values((8, 64, 64, 32)), block_size=2)
    yield from each("SpaceToBatchND", images, [2, 2], [[0, 0], [0, 0]])
    window = {"ksizes": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "rates": [1] * 4}
    yield from each("ExtractImagePatches", images, padding="VALID", note="", **window)


def text() -> Cases:
    numbers = ints(WORDS, 10**8).astype("S")
    lines = np.array([b"The " + b", ".join(row) for row in numbers.reshape(-1, 16)])
    yield from each("StringLower StringStrip StringLength StringToNumber EncodeBase64", numbers)
    yield from each("StringToHashBucketFast StringToHashBucket", numbers, num_buckets=1000)
    yield from each("StringJoin", (numbers, numbers))
    yield from each("ReduceJoin", numbers.reshape(-1, 16), 1)
    yield from each("StringSplit StringSplitV2", lines, " ")
    yield from each("StaticRegexReplace", lines, pattern="[[:punct:]]", rewrite="")
    yield from each("StaticRegexFullMatch", numbers, pattern=r"\d*5")
    yield from each("Substr", numbers, 0, 3)
    yield from each("AsString", ints(WORDS, 10**8))
    yield from each("AsString", values(WORDS))
    yield from each("UnicodeDecode", lines, input_encoding="UTF-8")
    yield from each("UnicodeEncode", ints(N, 500), np.arange(0, N + 1, 64), output_encoding="UTF-8")
    pads: dict[str, Any] = {
        "left_pad": "",
        "right_pad": "",
        "pad_width": 0,
        "preserve_short_sequences": False,
    }
    splits = np.arange(0, WORDS + 1, 16)
    yield from each("StringNGrams", numbers, splits, separator=" ", ngram_widths=[2], **pads)
    yield from each("DecodeCSV", lines, ([""],) * 16)
    yield from each("DecodeRaw", np.full(1024, b"x" * 4096), out_type=tf.float32)

    example = tf.train.Example()
    example.features.feature["dense"].float_list.value.extend(values(200))
    example.features.feature["ids"].int64_list.value.extend(ints(40, 10**5) + 1)
    example.features.feature["words"].bytes_list.value.extend(numbers[:16])
    examples = np.full(BATCH, example.SerializeToString(deterministic=True))
    keys: Any = [], ["ids", "words"], ["dense"], [], (np.zeros(0, "f4"),)
    types: dict[str, Any] = {
        "sparse_types": [tf.int64, tf.string],
        "num_sparse": 2,
        "dense_shapes": [[200]],
    }
    ragged: dict[str, Any] = {"ragged_value_types": [], "ragged_split_types": []}
    yield from each("ParseExampleV2", examples, *keys, **types, **ragged)


def sparse() -> Cases:
    places, shape = np.argwhere(values((1024, 2048)) > 0.72), np.array([1024, 2048])
    entries, rows = values(len(places)), ints(N // 32, 1024)
    yield from each("SparseToDense", places, shape, entries, 0.0)
    yield from each("SparseTensorDenseAdd", places, entries, shape, values((1024, 2048)))
    yield from each("SparseTensorDenseMatMul", places, entries, shape, values((2048, 16)))
    yield from each("SparseReshape", places, shape, np.array([2048, 32, 32]))
    yield from each("SparseReorder", places[:, ::-1].copy(), entries, shape[::-1].copy())
    yield from each("SparseFillEmptyRows", places, entries, shape + 1, 0.0)
    yield from each("SparseSlice", places, entries, shape, shape // 4, shape // 2)
    yield from each("SparseSegmentSum SparseSegmentMean", values((1024, 32)), rows, np.sort(rows))
    hashing: dict[str, Any] = {"hashed_output": True, "num_buckets": 1000, "hash_key": 1}
    types: dict[str, Any] = {"out_type": tf.int64, "internal_type": tf.int64}
    yield from each(
        "SparseCross", (), (), (), (ints((BATCH, 16), 99, "i8"),) * 2, **hashing, **types
    )
    splits = np.concatenate([[0], np.sort(ints(BATCH, N, "i8")), [N]])
    yield from each("RaggedRange", np.zeros(1024, "i4"), ints(1024, 2048), 1)
    yield from each("RaggedTensorToSparse", (splits,), values(N))
    yield from each("RaggedGather", (splits,), values(N), ints(BATCH, BATCH), OUTPUT_RAGGED_RANK=1)
    padded = np.array([-1, 256]), values(N), 0.0, (splits,)
    yield from each("RaggedTensorToTensor", *padded, row_partition_types=["ROW_SPLITS"])


def media() -> Cases:
    yield from each("FFT IFFT FFT2D", values(SQUARE, "c8"))
    yield from each("RFFT", values(SQUARE), [1024])
    yield from each("RFFT2D", values(SQUARE), [1024, 1024])
    yield from each("IRFFT", values((1024, 513), "c8"), [1024])
    yield from each("AudioSpectrogram", values((N, 1)), window_size=512, stride=256)
    yield from each("Mfcc", values((1, BATCH, 257)), 16000)
    yield from each("EncodeWav", values((N, 1)), 16000)
    yield from each("DecodeWav", tf.audio.encode_wav(values((N, 1)), 16000).numpy())
    photo = (tf.image.resize(values((74, 74, 3)), (592, 592)).numpy() * 255).astype("u1")
    yield from each("EncodePng EncodeJpeg", photo)
    yield from each("DecodeJpeg", tf.io.encode_jpeg(photo).numpy())
    yield from each("DecodePng", tf.io.encode_png(photo).numpy())


FAMILIES: dict[str, Callable[[], Cases]] = {
    family.__name__: family
    for family in (math, functions, reduce, nn, linalg, random, image, array, text, sparse, media)
}
