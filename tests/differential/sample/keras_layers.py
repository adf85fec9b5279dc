"""Layers and applications, for Keras 2 and 3 alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf
from models import IMAGE, PHOTO, ROWS, SEQUENCE, TOKENS, VOLUME, Group, Input, Model


def side_by_side(given: Input, build: Callable[[], list[Any]], **options: Any) -> Model:
    """Gives one input to each of several layers. A list among them is a chain."""
    chains = [item if isinstance(item, list) else [item] for item in build()]

    def through(chain: list[Any], x: Any) -> Any:
        for layer in chain:
            x = layer(x)
        return x

    tables = [chain[0].lookup_table for chain in chains if hasattr(chain[0], "lookup_table")]
    return Model(lambda x: [through(c, x) for c in chains], [given], False, options, tables)


def attention(keras: Any) -> Model:
    k = keras.layers
    heads, dot, additive = k.MultiHeadAttention(2, 4), k.Attention(True), k.AdditiveAttention()
    embed, norm = k.Embedding(7, 4, mask_zero=True), k.LayerNormalization()

    def function(x: Any, tokens: Any) -> Any:
        y = embed(tokens)
        causal = norm(x + heads(x, x, use_causal_mask=True))
        return causal, heads(x, y, return_attention_scores=True), dot([x, y]), additive([x, y])

    return Model(function, [SEQUENCE, TOKENS])


def merging(keras: Any) -> Model:
    names = "Add Subtract Multiply Average Maximum Minimum Concatenate".split()
    merges = [getattr(keras.layers, name)() for name in names] + [keras.layers.Dot(-1, True)]
    return Model(lambda a, b: [merge([a, b]) for merge in merges], [SEQUENCE, SEQUENCE])


def layers(keras: Any) -> Group:
    k = keras.layers

    def masked(*rest: Any) -> Any:
        return keras.Sequential([k.Embedding(7, 4, mask_zero=True), *rest])

    def half_precision(policy: str) -> list[Any]:
        chain = [k.Conv2D(4, 3, dtype=policy), k.MaxPooling2D(dtype=policy)]
        return [*chain, k.Dense(3, "tanh", dtype=policy), lambda y: tf.cast(y, tf.float16)]

    def block() -> list[Any]:
        convolution = [k.Conv2D(8, 3, padding="same"), k.BatchNormalization(), k.ReLU(6)]
        return [[*convolution, k.GlobalAveragePooling2D(), k.Dense(3, "softmax")]]

    activations = "elu exponential gelu hard_sigmoid mish selu softplus softsign swish tanh"
    resizes = "bilinear nearest bicubic lanczos3 area".split()
    table: dict[str, tuple[Input, Callable[[], list[Any]]]] = {
        "activations": (ROWS, lambda: [k.Dense(5, name) for name in activations.split()]),
        "activation-layers": (ROWS, lambda: [k.PReLU(), k.LeakyReLU(), k.ReLU(2, 0.1, 0.5)]),
        "lstm-masked": (TOKENS, lambda: [masked(k.LSTM(3, return_sequences=True), k.LSTM(2))]),
        "gru-masked": (TOKENS, lambda: [masked(k.Bidirectional(k.GRU(3, return_sequences=True)))]),
        "pooling-masked": (TOKENS, lambda: [masked(k.GlobalAveragePooling1D())]),
        "rnn": (SEQUENCE, lambda: [k.SimpleRNN(3, go_backwards=True), k.GRU(3, reset_after=False)]),
        "rnn-cells": (SEQUENCE, lambda: [k.RNN([k.LSTMCell(3), k.GRUCell(2)], return_state=True)]),
        "conv-lstm": (VOLUME, lambda: [k.ConvLSTM2D(2, 3, padding="same")]),
        "conv1d": (
            SEQUENCE,
            lambda: [
                k.Conv1D(3, 3, padding="causal", dilation_rate=2),
                k.Conv1DTranspose(3, 3, strides=2),
                [k.SeparableConv1D(3, 2), k.MaxPooling1D(), k.UpSampling1D(), k.ZeroPadding1D()],
                [k.DepthwiseConv1D(2), k.AveragePooling1D(2, 2, "same"), k.Cropping1D((1, 0))],
            ],
        ),
        "conv2d": (
            IMAGE,
            lambda: [
                k.Conv2D(5, 3, dilation_rate=2, padding="same", activation="relu"),
                k.Conv2D(5, (1, 4), strides=2, padding="same"),
                k.SeparableConv2D(5, 3, depth_multiplier=2),
                k.DepthwiseConv2D(3, dilation_rate=2),
                k.Conv2DTranspose(3, 3, strides=2, padding="same"),
                k.Conv2DTranspose(3, 4, strides=3),
            ],
        ),
        "conv2d-grouped": (IMAGE, lambda: [k.Conv2D(6, 3, groups=2)]),
        "conv3d": (
            VOLUME,
            lambda: [
                [k.Conv3D(3, 3, padding="same"), k.MaxPooling3D(), k.UpSampling3D()],
                [k.Conv3DTranspose(2, 2, strides=2), k.AveragePooling3D(2, 2, "same")],
                [k.ZeroPadding3D(), k.Cropping3D(), k.GlobalMaxPooling3D()],
            ],
        ),
        "resizing": (PHOTO, lambda: [k.Resizing(9, 20, method) for method in resizes]),
        "framing": (
            PHOTO,
            lambda: [
                k.UpSampling2D(interpolation="bilinear"),
                [k.UpSampling2D(), k.Cropping2D(1), k.ZeroPadding2D((1, 2)), k.Rescaling(2, -1)],
                [partial(k.RandomFlip(), training=False), k.SpatialDropout2D(0.5)],
                [k.AveragePooling2D(3, 2, "same"), k.Permute((3, 1, 2)), k.Flatten()],
            ],
        ),
        "normalisation": (
            IMAGE,
            lambda: [
                k.BatchNormalization(),
                k.LayerNormalization(),
                k.GroupNormalization(2),
                k.UnitNormalization(),
                k.Normalization(None, mean=1.0, variance=4.0),
            ],
        ),
        "einsum": (SEQUENCE, lambda: [k.EinsumDense("abc,cde->abde", (None, 2, 3), "relu", "de")]),
        "encoding": (
            TOKENS,
            lambda: [
                k.CategoryEncoding(7, "multi_hot"),
                k.CategoryEncoding(7, "count"),
                k.Hashing(5),
                k.IntegerLookup(vocabulary=[1, 4, 6]),
            ],
        ),
        "binning": (ROWS, lambda: [k.Discretization([-1.0, 0.0, 0.5]), k.RepeatVector(2)]),
        "float16": (IMAGE, lambda: [half_precision("mixed_float16")]),
        "bfloat16": (IMAGE, lambda: [half_precision("mixed_bfloat16")]),
    }
    group: Group = {name: partial(side_by_side, *row) for name, row in table.items()}
    return group | {
        "attention": partial(attention, keras),
        "merging": partial(merging, keras),
        "jit-compiled": partial(side_by_side, IMAGE, block, jit_compile=True),
    }


def applications(keras: Any) -> Group:
    def application(name: str, side: int) -> Model:
        build = getattr(keras.applications, name)
        network = build(weights=None, include_top=False, input_shape=(side, side, 3))

        def function(x: Any) -> Any:
            # Untrained networks give features so small that any would do.
            features = network(x * 100)
            return features / tf.reduce_max(tf.abs(features))

        return Model(function, [Input(["batch", side, side, 3])])

    sides = {"MobileNetV3Small": 32, "EfficientNetV2B0": 32, "ConvNeXtTiny": 32, "Xception": 71}
    sides |= {"DenseNet121": 32, "InceptionV3": 75, "NASNetMobile": 32, "ResNet50V2": 32}
    return {name: partial(application, name, side) for name, side in sides.items()}
