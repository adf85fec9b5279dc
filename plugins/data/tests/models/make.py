"""Write small models with their preprocessing inside, each with inputs and TensorFlow's outputs."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

HERE = Path(__file__).resolve().parent
v1 = tf.compat.v1


def fresh(name: str) -> str:
    shutil.rmtree(HERE / name, ignore_errors=True)
    return str(HERE / name)


def record(folder: str, **inputs: list[bytes]) -> None:
    """Saves the inputs and what the model makes of them."""
    arrays = {name: np.array(values) for name, values in inputs.items()}
    assert all(arrays[name].tolist() == inputs[name] for name in inputs), "NumPy lost a zero byte"
    model = tf.saved_model.load(folder)
    outputs = model.signatures["serving_default"](**{n: tf.constant(v) for n, v in inputs.items()})
    plain = {n: t.numpy().astype(bytes) if t.dtype == tf.string else t for n, t in outputs.items()}
    np.savez_compressed(f"{folder}/inputs", **arrays)
    np.savez_compressed(f"{folder}/expected", **plain)


def save(module: Any, folder: str, serve: Any, name: str) -> None:
    signature = tf.function(serve).get_concrete_function(tf.TensorSpec([None], tf.string, name))
    tf.saved_model.save(module, folder, signatures=signature)


def example(age: float, **words: list[str]) -> bytes:
    message = tf.train.Example()
    message.features.feature["age"].float_list.value.append(age)
    for key, values in words.items():
        message.features.feature[key].bytes_list.value.extend(map(str.encode, values))
    return bytes(message.SerializeToString(deterministic=True))


def feature_columns() -> None:
    """As a TF1 estimator exports: Examples in, a vocabulary among the assets."""
    folder, columns = fresh("feature-columns"), v1.feature_column
    Path("colors.txt").write_text("red\ngreen\nblue\n")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        age = columns.numeric_column("age")
        color = columns.categorical_column_with_vocabulary_file("color", "colors.txt", 3, 2)
        tags = columns.categorical_column_with_hash_bucket("tags", 16)
        crossed = columns.crossed_column([columns.bucketized_column(age, [30]), "tags"], 8)
        used = [age, columns.indicator_column(color), columns.embedding_column(tags, 3)]
        used.append(columns.embedding_column(crossed, 2, combiner="sqrtn"))
        examples = v1.placeholder(tf.string, [None])
        parsed = v1.parse_example(examples, columns.make_parse_example_spec(used))
        outputs = {"features": columns.input_layer(parsed, used)}
        session.run(v1.global_variables_initializer())
        start = v1.tables_initializer()
        v1.saved_model.simple_save(session, folder, {"examples": examples}, outputs, start)
    people = [
        example(25.5, color=["red", "teal"], tags=["a", "b", "c"]),
        example(61.3),
        example(33.3, color=["blue"], tags=["b"]),
    ]
    record(folder, examples=people)


def text_classifier() -> None:
    """Keras's TextVectorization and StringLookup around an embedding."""
    keras.utils.set_random_seed(0)
    vectorize = keras.layers.TextVectorization(ngrams=2, output_sequence_length=12)
    vectorize.adapt(["The film was good, very good!", "A dull film; the café was closed."])
    names = keras.layers.StringLookup(vocabulary=["bad", "good"], invert=True, num_oov_indices=0)
    embed = keras.layers.Embedding(vectorize.vocabulary_size(), 4, mask_zero=True)
    pool = keras.layers.GlobalAveragePooling1D()
    model = keras.Sequential([embed, pool, keras.layers.Dense(2, activation="softmax")])
    model.build((None, 12))

    def serve(text: tf.Tensor) -> dict[str, tf.Tensor]:
        ids = vectorize(text)
        scores = model(ids)
        return {"ids": ids, "scores": scores, "label": names(tf.argmax(scores, axis=1))}

    module, folder = tf.Module(), fresh("text-classifier")
    module.tables = [vectorize._lookup_layer.lookup_table, names.lookup_table]
    module.weights = [variable.value for variable in model.variables]
    save(module, folder, serve, "text")
    record(folder, text=[b"The FILM was <very> good...", "the café\twas dull".encode(), b"unseen"])


def image_classifier() -> None:
    """JPEG files of different sizes in, as TensorFlow Serving's image models take them."""
    random = np.random.default_rng(0)
    module, folder = tf.Module(), fresh("image-classifier")
    module.kernel = tf.Variable(random.normal(size=(3, 3, 3, 4)).astype(np.float32))

    def load(file: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(tf.io.decode_jpeg(file, channels=3), (16, 16)) / 255

    def serve(files: tf.Tensor) -> dict[str, tf.Tensor]:
        images = tf.map_fn(load, files, fn_output_signature=tf.float32)
        features = tf.nn.relu(tf.nn.conv2d(images, module.kernel, 2, "SAME"))
        return {"images": images, "scores": tf.nn.softmax(tf.reduce_mean(features, (1, 2)))}

    save(module, folder, serve, "files")
    pictures = [random.integers(0, 256, shape, np.uint8) for shape in [(19, 30, 3), (12, 9, 1)]]
    record(folder, files=[tf.io.encode_jpeg(picture).numpy() for picture in pictures])


def old_tables() -> None:
    """The ops that passed tables as string references, with a vocabulary in two columns."""
    folder, raw = fresh("old-tables"), tf.raw_ops
    Path("prices.csv").write_bytes(b"tea,2.5\r\ncake,4\r\n")
    with tf.Graph().as_default(), v1.Session() as session:
        words, file = v1.placeholder(tf.string, [None]), tf.constant("prices.csv")
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, file)
        types = {"key_dtype": tf.string, "value_dtype": tf.float32}
        prices, weights = raw.HashTable(**types), raw.HashTable(**types)
        stock = raw.MutableHashTable(**types)
        sizes = raw.MutableHashTableOfTensors(**types, value_shape=[2])
        start = tf.group(
            raw.InitializeTableFromTextFile(
                table_handle=prices, filename=file, key_index=0, value_index=1, delimiter=","
            ),
            raw.InitializeTable(table_handle=weights, keys=["tea"], values=[0.25]),
            raw.LookupTableInsert(table_handle=stock, keys=["cake"], values=[7.0]),
            raw.LookupTableImport(table_handle=sizes, keys=["tea"], values=[[1.0, 2.0]]),
        )
        outputs = {
            name: raw.LookupTableFind(table_handle=table, keys=words, default_value=-1.0)
            for name, table in {"price": prices, "weight": weights, "stock": stock}.items()
        }
        outputs["count"] = raw.LookupTableSize(table_handle=prices)
        exported = raw.LookupTableExport(table_handle=sizes, Tkeys=tf.string, Tvalues=tf.float32)
        outputs["sizes"] = exported.values
        v1.saved_model.simple_save(session, folder, {"words": words}, outputs, start)
        session.run(start)
        given = [b"cake", b"tea", b"soup"]
        np.savez_compressed(f"{folder}/inputs", words=given)
        np.savez_compressed(f"{folder}/expected", **session.run(outputs, {words: given}))


def main() -> None:
    # Models remember where their assets came from, so those get paths that mean nothing here.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        feature_columns()
        text_classifier()
        image_classifier()
        old_tables()


if __name__ == "__main__":
    main()
