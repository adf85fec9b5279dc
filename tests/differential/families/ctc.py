"""Decoders for connectionist temporal classification."""

from __future__ import annotations

import tensorflow as tf
from draw import Arguments, Draw, draws


# TensorFlow adds probabilities in single precision, whatever the type.
@draws("CTCGreedyDecoder CTCBeamSearchDecoder", types=[tf.float32])
def decoder(d: Draw) -> Arguments:
    time, batch, classes = d.int(1, 8), d.int(1, 3), d.int(2, 5)
    frames = {
        "inputs": d.values([time, batch, classes], -2, 2),
        "sequence_length": d.ints([batch], d.chance(0.9), time),
    }
    if d.op == "CTCGreedyDecoder":
        return frames | {"blank_index": d.axis(classes)}
    return frames | {"beam_width": d.int(2, 8), "top_paths": d.int(1, 2)}
