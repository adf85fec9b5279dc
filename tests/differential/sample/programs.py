"""Models written in TensorFlow's own functions, for TF2 and as TF1 graphs."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf
from models import IMAGE, PHOTO, ROWS, SEQUENCE, TOKENS, Group, Input, Model

v1 = tf.compat.v1
BOXES, SCORES = Input(["batch", "side", 4]), Input(["batch", "side", 3])


def corners(raw: Any) -> Any:
    centre, size = tf.sigmoid(raw[..., :2]), 0.3 * tf.exp(0.2 * raw[..., 2:])
    return tf.clip_by_value(tf.concat([centre - size, centre + size], -1), 0, 1)


def detection(raw: Any, logits: Any) -> Any:
    boxes, scores = corners(raw), tf.sigmoid(logits)
    best = tf.reduce_max(scores, -1)

    def one_image(pair: Any) -> Any:
        kept = tf.gather(pair[0], tf.image.non_max_suppression(*pair, 5, 0.4))
        return tf.pad(kept, [[0, 5 - tf.shape(kept)[0]], [0, 0]])

    return (
        tf.map_fn(one_image, (boxes, best), fn_output_signature=tf.float32),
        tuple(tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 3, 6)),
        tf.image.non_max_suppression_padded(boxes, best, 4, pad_to_max_output_size=True),
        tf.image.non_max_suppression_with_scores(boxes[0], best[0], 4, soft_nms_sigma=0.5),
        tf.boolean_mask(boxes, best > 0.6),
    )


def regions(image: Any, raw: Any) -> Any:
    boxes = corners(raw)[:, 0]
    return (
        tf.image.crop_and_resize(image, boxes, tf.range(tf.shape(boxes)[0]), [4, 5]),
        tf.image.resize_with_pad(image, 10, 14, antialias=True),
        tf.image.per_image_standardization(tf.image.central_crop(image, 0.5)),
        tf.image.rgb_to_grayscale(tf.image.rot90(image)),
        tf.image.sobel_edges(image),
        tf.image.extract_patches(image, [1, 3, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], "SAME"),
    )


def greedy_decoder(state: Any) -> Any:
    table = tf.reshape(tf.sin(tf.range(64.0)), [8, 8])
    chosen = tf.TensorArray(tf.int64, 0, dynamic_size=True)
    for step in tf.range(4 + tf.shape(state)[0]):
        token = tf.argmax(state @ table, -1)
        state = tf.tanh(state + tf.gather(table, token))
        if step % 2 == 0:
            state = -state
        chosen = chosen.write(step, token)
    return chosen.stack(), state


def ranking(x: Any) -> Any:
    ordered = tf.sort(x, 1)
    return (
        tf.argsort(x, 1, "DESCENDING"),
        tf.searchsorted(ordered[:, :, 0], x[:, :, 1]),
        tf.gather(x, tf.math.top_k(x[:, :, 0], 3).indices, batch_dims=1),
        tf.math.reduce_logsumexp(x, 1) + tf.math.reduce_std(x, 1) + tf.norm(x, axis=1),
        tf.scan(lambda total, row: 0.5 * total + row, tf.transpose(x, [1, 0, 2])),
    )


def indexing(tokens: Any) -> Any:
    lengths = tf.math.count_nonzero(tokens, 1, dtype=tf.int32)
    return (
        tf.sequence_mask(lengths),
        tf.repeat(tf.range(tf.size(lengths)), lengths),
        tf.ragged.boolean_mask(tokens, tokens > 2).to_tensor(-1),
        tf.sparse.to_dense(tf.sparse.transpose(tf.sparse.from_dense(tokens))),
        tf.math.bincount(tokens, axis=-1),
        tf.meshgrid(tokens[0], lengths),
        tf.math.confusion_matrix(tokens[0], tf.roll(tokens[0], 1, 0), 7),
    )


def audio(sound: Any) -> Any:
    spectrum = tf.signal.stft(sound, 32, 16)
    mel = tf.abs(spectrum) @ tf.signal.linear_to_mel_weight_matrix(6, 17, 8000, 100, 3800)
    cepstra = tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-3))
    return cepstra, tf.signal.inverse_stft(spectrum, 32, 16)


def transcription(logits: Any) -> Any:
    lengths = tf.fill(tf.shape(logits)[:1], tf.shape(logits)[1])
    decoders = (tf.nn.ctc_greedy_decoder, tf.nn.ctc_beam_search_decoder)
    results = [decoder(tf.transpose(logits, [1, 0, 2]), lengths) for decoder in decoders]
    return [(tf.sparse.to_dense(paths[0]), scores) for paths, scores in results]


def algebra(x: Any) -> Any:
    gram = tf.matmul(x, x, transpose_a=True) + tf.eye(4)
    solved = tf.linalg.cholesky_solve(tf.linalg.cholesky(gram), tf.linalg.matrix_transpose(x))
    return solved, tf.linalg.logdet(gram), tf.linalg.trace(gram), tf.einsum("bij,bik", x, x)


def legacy() -> Any:
    """What TF1 had as `tf.layers` and `tf.nn.rnn_cell`."""
    return importlib.import_module("tf_keras.api._v1.keras.__internal__.legacy")


def dynamic_rnn(tokens: Any) -> Any:
    cells = legacy().rnn_cell
    x = tf.nn.embedding_lookup(v1.get_variable("words", [7, 4], use_resource=False), tokens)
    forward, backward = cells.LSTMCell(3, use_peepholes=True), cells.GRUCell(3)
    lengths = tf.math.count_nonzero(tokens, 1, dtype=tf.int32)
    return v1.nn.bidirectional_dynamic_rnn(forward, backward, x, lengths, dtype=tf.float32)


def slim_network(image: Any) -> Any:
    layers = legacy().layers
    training = v1.placeholder_with_default(False, [])
    x = layers.batch_normalization(layers.conv2d(image, 6, 3), training=training)
    x = tf.nn.local_response_normalization(layers.max_pooling2d(tf.nn.relu6(x), 3, 2))
    x = tf.nn.atrous_conv2d(x, v1.get_variable("atrous", [2, 2, 6, 8]), 2, "SAME")
    x = v1.image.resize_bilinear(tf.nn.depth_to_space(x, 2), [7, 7], align_corners=True)
    return layers.dense(layers.dropout(layers.flatten(x), training=training), 3)


def wide_and_deep(tokens: Any) -> Any:
    columns = tf.feature_column
    ids = columns.categorical_column_with_identity("tokens", 7)
    hashed = columns.categorical_column_with_hash_bucket("words", 11)
    listed = columns.categorical_column_with_vocabulary_list("words", ["1", "5"])
    features = {"tokens": tokens, "words": tf.as_string(tokens)}
    deep = [columns.embedding_column(hashed, 3), columns.indicator_column(listed)]
    wide = [ids, columns.crossed_column(["words", listed], 13)]
    with v1.variable_scope("parts", partitioner=v1.fixed_size_partitioner(2)):
        hidden = v1.feature_column.input_layer(features, deep)
        return hidden, v1.feature_column.linear_model(features, wide)


Rows = list[tuple[Callable[..., Any], list[Input]]]
EITHER: Rows = [(detection, [BOXES, SCORES]), (ranking, [SEQUENCE]), (regions, [PHOTO, BOXES])]


def group(tf1: bool) -> Group:
    old: Rows = [(dynamic_rnn, [TOKENS]), (slim_network, [IMAGE]), (wide_and_deep, [TOKENS])]
    new: Rows = [
        (greedy_decoder, [ROWS]),
        (indexing, [TOKENS]),
        (audio, [Input(["batch", 200])]),
        (transcription, [SEQUENCE]),
        (algebra, [SEQUENCE]),
    ]
    rows = EITHER + (old if tf1 else new)
    return {row[0].__name__.replace("_", "-"): partial(Model, *row, tf1) for row in rows}
