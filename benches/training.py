"""Train beside TensorFlow: python training.py EXAMPLES [--transformer MODEL] [--rounds N]

EXAMPLES is the folder of the built example programs. From the same weights, both take ten steps
of Adam on a convolutional network and on a transformer. This fails unless the losses agree, and
unless TensorFlow reads the checkpoints and the SavedModels that the examples write.

The transformer is a small BERT with random weights, or else the SavedModel of a classifier whose
folder also holds inputs/NAME.npy, as export.py writes them.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["HF_HUB_OFFLINE"] = "1"

import tensorflow as tf

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
STEPS, TOLERANCE, LEAST_ACCURACY = 10, 1e-4, 0.97
Tensors = dict[str, np.ndarray]


def convolutional(folder: Path) -> tuple[Tensors, np.ndarray]:
    """The network of examples/examples/train.rs."""
    rng, module = np.random.default_rng(0), tf.Module()
    shapes = [(3, 3, 1, 32), (3, 3, 32, 64), (1024, 128), (128, 10)]
    draws = [rng.normal(0, (2 / np.prod(shape[:-1])) ** 0.5, shape) for shape in shapes]
    module.w = w = [tf.Variable(x, dtype="float32", name=f"w{i}") for i, x in enumerate(draws)]
    module.b = b = [tf.Variable(tf.zeros(x[-1]), name=f"b{i}") for i, x in enumerate(shapes)]

    def scores(image: Any) -> Any:
        x = tf.reshape(image / 16, [-1, 8, 8, 1])
        for i in (0, 1):
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, w[i], 1, "SAME"), b[i]))
        x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "SAME"), [-1, 1024])
        return tf.nn.bias_add(tf.nn.relu(tf.nn.bias_add(x @ w[2], b[2])) @ w[3], b[3])

    tf.saved_model.save(module, str(folder), tf.function(scores, [tf.TensorSpec([None, 8, 8])]))
    images, labels = (np.load(DIGITS / f"{name}.npy")[:32] for name in ("images", "labels"))
    return {"image": images.astype(np.float32)}, labels.astype(np.int64)


def small_bert(folder: Path) -> tuple[Tensors, np.ndarray]:
    from transformers import BertConfig, TFBertForSequenceClassification

    tf.random.set_seed(0)
    config = BertConfig(2000, 128, 2, num_attention_heads=4, intermediate_size=512)
    model = TFBertForSequenceClassification(config)
    model.build()
    serve = tf.function(lambda ids: model(ids).logits, [tf.TensorSpec([None, None], tf.int32)])
    holder = tf.Module()
    holder.weights = list(model.weights)
    tf.saved_model.save(holder, str(folder), serve)
    rng = np.random.default_rng(0)
    return {"ids": rng.integers(0, 2000, (8, 64), np.int32)}, rng.integers(0, 2, 8)


def exported(source: Path, folder: Path) -> tuple[Tensors, np.ndarray]:
    folder.symlink_to((source / "saved_model").resolve())
    inputs = {file.stem: np.load(file) for file in (source / "inputs").glob("*.npy")}
    return inputs, np.zeros(len(next(iter(inputs.values()))), np.int64)


def tensorflow_step(model: Path, inputs: Tensors, labels: np.ndarray) -> Any:
    loaded = tf.saved_model.load(str(model))
    adam = tf.compat.v1.train.AdamOptimizer(1e-4, epsilon=1e-7)

    @tf.function
    def step(feeds: dict[str, Any]) -> Any:
        with tf.GradientTape() as tape:
            (logits,) = loaded.signatures["serving_default"](**feeds).values()
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        variables = [v for v in tape.watched_variables() if v.dtype.is_floating]
        adam.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    feeds = {name: tf.constant(value) for name, value in inputs.items()}
    return lambda: float(step(feeds))


def median_ms(work: Any) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def compare(name: str, export: Any, args: argparse.Namespace, folder: Path) -> None:
    (folder / "inputs").mkdir(parents=True)
    inputs, labels = export(folder / "saved_model")
    np.save(folder / "labels.npy", labels)
    for key, value in inputs.items():
        np.save(folder / "inputs" / key, value)
    step = tensorflow_step(folder / "saved_model", inputs, labels)
    expected = [step() for _ in range(STEPS)]
    runs, theirs = [], []
    for _ in range(args.rounds):
        runs.append(json.loads(subprocess.check_output([args.examples / "steps", folder])))
        theirs.append(median_ms(step))
    error = np.abs(np.subtract(runs[0]["losses"], expected)).max()
    ours, scalar = (min(run[key] for run in runs) for key in ("step_ms", "scalar_op_us"))
    print(
        f"{name:<14} loss {expected[0]:.4f} to {expected[-1]:.4f}, off by {error:.0e}; "
        f"step {ours:.2f} ms, TensorFlow {min(theirs):.2f} ms, ratio {ours / min(theirs):.2f}; "
        f"scalar op {scalar:.2f} us"
    )
    assert error <= TOLERANCE, (runs[0]["losses"], expected)
    reader = tf.train.load_checkpoint(str(folder / "checkpoints"))
    saved = [reader.get_tensor(key) for key in reader.get_variable_to_shape_map()]
    assert saved and all(np.isfinite(value).all() for value in saved)


def check_examples(examples: Path, folder: Path) -> None:
    for program, target in (("train", folder), ("fine_tune", folder / "tuned")):
        subprocess.run([examples / program, target], check=True, stdout=subprocess.DEVNULL)
    x, y = np.load(folder / "x.npy"), np.load(folder / "y.npy")
    trained, tuned = (tf.saved_model.load(str(folder / name)) for name in ("saved_model", "tuned"))
    scores = trained.signatures["serving_default"](image=tf.constant(x))["scores"]
    accuracy = np.mean(np.argmax(scores, 1) == y)
    digits = tuned.signatures["serving_default"](image=tf.constant(x[:, :, ::-1]))["digit"]
    mirrored = np.mean(digits.numpy() == y)
    print(f"TensorFlow scores train's model {accuracy:.1%}, fine_tune's {mirrored:.1%} mirrored")
    assert accuracy >= LEAST_ACCURACY and mirrored >= 0.8


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--transformer", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    given = args.transformer and (lambda folder: exported(args.transformer, folder))
    with tempfile.TemporaryDirectory() as scratch:
        check_examples(args.examples, Path(scratch))
        for name, export in ("convolutional", convolutional), ("transformer", given or small_bert):
            compare(name, export, args, Path(scratch, name))


if __name__ == "__main__":
    main()
