"""Resampling, colour and bounding boxes."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from draw import Arguments, Draw, Shape, draws

from families.math import by_position
from families.nn import known

KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()


def size(d: Draw) -> Shape:
    return [d.int(1, 9), d.int(1, 9)]


def images(d: Draw) -> Shape:
    return [d.choice([0, 1, 1, 1, 2, 2]), *size(d), d.int(1, 4)]


def alignment(d: Draw) -> Arguments:
    mode = d.int(0, 2)
    return known(d, align_corners=mode == 1, half_pixel_centers=mode == 2)


def boxes(d: Draw, shape: Shape) -> np.ndarray:
    """Corners on a coarse grid, so that many overlap; some are flipped, or flat."""
    return d.ints([*shape, 4], -1, 9) / 8


@draws("ResizeArea ResizeBilinear ResizeBicubic ResizeNearestNeighbor")
def resize(d: Draw) -> Arguments:
    return {"images": d.values(images(d)), "size": size(d)} | alignment(d)


@draws(
    "ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad",
    slack=4,
    types=[tf.float32, tf.int32],
)
def resize_gradient(d: Draw) -> Arguments:
    shape, original = images(d), size(d)
    image = d.values([shape[0], *original, shape[3]])
    return known(d, grads=d.values(shape), original_image=image, size=original) | alignment(d)


@draws("ScaleAndTranslate", slack=4)
def scale_and_translate(d: Draw) -> Arguments:
    inputs = [d.values(images(d)), size(d), d.values([2], 0.3, 3), d.values([2], -2, 2)]
    return by_position(d, *inputs) | {"kernel_type": d.choice(KERNELS)}


@draws("CropAndResize")
def crop(d: Draw) -> Arguments:
    shape, count = images(d), d.int(0, 4)
    inputs = [d.values(shape), boxes(d, [count]), d.ints([count], 0, shape[0] - 1), size(d)]
    return by_position(d, *inputs) | {"extrapolation_value": 7.0}


@draws("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def warp(d: Draw) -> Arguments:
    shape = images(d)
    scales = [1.5, 1.5, 9, 1.5, 1.5, 9, 0.1, 0.1]
    transforms = d.ints([d.choice([1, shape[0]]), 8], -8, 8) / 8 * scales
    return by_position(d, d.values(shape, 0, 9), transforms, size(d), 3) | {
        "interpolation": d.choice(["NEAREST", "BILINEAR"]),
        "fill_mode": d.choice(["CONSTANT", "NEAREST", "REFLECT", "WRAP"]),
    }


@draws("RGBToHSV HSVToRGB AdjustHue AdjustSaturation AdjustContrastv2", slack=2)
def color(d: Draw) -> Arguments:
    shape = [*d.shape(2, 3), 3]
    pixels = d.choice([d.values(shape, 0, 1), d.ints(shape, 0, 2) / 2])
    return by_position(d, pixels, d.values([], -1, 1 if d.op == "AdjustHue" else 3))


@draws("DrawBoundingBoxes DrawBoundingBoxesV2")
def draw_boxes(d: Draw) -> Arguments:
    shape = images(d)
    colors = d.values([d.int(0, 3), 4])
    return by_position(d, d.values(shape), boxes(d, [shape[0], d.int(0, 12)]), colors)


@draws(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 "
    "NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps",
    types=[tf.float32],
)
def suppress(d: Draw) -> Arguments:
    count, threshold = d.int(0, 14), d.choice([0, 0.125, 0.25, 0.5, 1])
    return known(
        d,
        boxes=boxes(d, [count]),
        overlaps=d.ints([count, count], 0, 8) / 8,
        scores=d.choice([d.values([count], -0.2, 1), d.ints([count], 0, 4) / 4]),
        max_output_size=d.int(0, 12),
        iou_threshold=float(threshold),
        overlap_threshold=threshold,
        score_threshold=d.choice([-1, 0, 0.25]),
        soft_nms_sigma=d.choice([0, 0.5]),
    )


@draws("CombinedNonMaxSuppression")
def combined(d: Draw) -> Arguments:
    batch, count, classes = d.int(1, 2), d.int(0, 9), d.int(1, 3)
    corners = boxes(d, [batch, count, d.choice([1, classes])])
    scores = d.values([batch, count, classes], 0, 1)
    return by_position(
        d, corners, scores, d.int(1, 5), d.int(1, 9), d.int(0, 4) / 8, d.int(0, 2) / 4
    )
