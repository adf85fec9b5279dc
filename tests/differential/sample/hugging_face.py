"""Hugging Face's TensorFlow architectures, with tiny random configurations."""

from __future__ import annotations

from functools import partial
from typing import Any

import tensorflow as tf
import transformers
from models import TOKENS, Group, Input, Model

LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER = LAYERS | {"intermediate_size": 32}
TEXT = ENCODER | {"vocab_size": 20}
PAIRED = {"vocab_size": 20, "d_model": 16, "pad_token_id": 1} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
}

Inputs = dict[str, Input]
WORDS: Inputs = {"input_ids": TOKENS, "attention_mask": Input(["batch", "time"], below=2)}
TRANSLATION = WORDS | {"decoder_input_ids": Input(["batch", "side"], below=7)}
PIXELS: Inputs = {"pixel_values": Input(["batch", 3, 32, 32])}
SPEECH: Inputs = {"input_features": Input(["batch", 8, 20]), "decoder_input_ids": TOKENS}
SOUND: Inputs = {"input_values": Input(["batch", 200])}

PATCHES = {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
CONVOLUTIONS = {"conv_dim": [8, 8], "conv_stride": [4, 2], "conv_kernel": [8, 3]}
ARCHITECTURES: dict[str, tuple[Inputs, dict[str, Any]]] = {
    "roberta": (WORDS, TEXT),
    "albert": (WORDS, TEXT | {"embedding_size": 8}),
    "mpnet": (WORDS, TEXT),
    "roformer": (WORDS, TEXT | {"max_position_embeddings": 32}),
    "convbert": (WORDS, TEXT | {"embedding_size": 8, "conv_kernel_size": 3}),
    "deberta-v2": (WORDS, TEXT | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "xlnet": (WORDS, {"vocab_size": 20, "d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 32}),
    "gptj": (WORDS, LAYERS | {"vocab_size": 20, "rotary_dim": 4, "n_positions": 32}),
    "opt": (WORDS, LAYERS | {"vocab_size": 20, "ffn_dim": 32}),
    "mistral": (WORDS, TEXT | {"num_key_value_heads": 1, "max_position_embeddings": 32}),
    "t5": (TRANSLATION, LAYERS | {"vocab_size": 20, "d_kv": 8, "d_ff": 32, "num_layers": 1}),
    "bart": (TRANSLATION, PAIRED),
    "whisper": (SPEECH, PAIRED | {"num_mel_bins": 8, "max_source_positions": 10}),
    "wav2vec2": (SOUND, ENCODER | CONVOLUTIONS | {"num_conv_pos_embeddings": 4}),
    "deit": (PIXELS, ENCODER | PATCHES),
    "swin": (
        PIXELS,
        {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4},
    ),
    "convnext": (PIXELS, STAGES | {"num_stages": 2}),
    "regnet": (PIXELS, STAGES | {"embedding_size": 8, "groups_width": 4}),
    "segformer": (PIXELS, {"hidden_sizes": [8, 8, 10, 16], "depths": [1, 1, 1, 1]}),
    "clip": (WORDS | PIXELS, {"text_config": TEXT, "vision_config": ENCODER | PATCHES}),
}


def architecture(name: str, inputs: Inputs, sizes: dict[str, Any]) -> Model:
    network = transformers.TFAutoModel.from_config(transformers.AutoConfig.for_model(name, **sizes))

    def function(*values: Any) -> Any:
        named = dict(zip(inputs, values, strict=False))
        if "attention_mask" in named:
            # A row with no word left has no defined result.
            rest = named["attention_mask"][:, 1:]
            named["attention_mask"] = tf.pad(rest, [[0, 0], [1, 0]], constant_values=1)
        return network(**named)[0]

    return Model(function, list(inputs.values()))


def group() -> Group:
    return {name: partial(architecture, name, *row) for name, row in ARCHITECTURES.items()}
