"""Train the example model and write it, with sample data, beside this script.

pip install tensorflow-cpu scikit-learn
python train.py
"""

from __future__ import annotations

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
HELD_OUT = 297  # The last images are kept out of training.


def build() -> keras.Model:
    image = keras.Input((8, 8), name="image")
    x = keras.layers.Rescaling(1 / 16)(image)
    x = keras.layers.Reshape((8, 8, 1))(x)
    x = keras.layers.Conv2D(16, 3, padding="same", use_bias=False)(x)
    x = keras.layers.BatchNormalization(momentum=0.9)(x)
    x = keras.layers.ReLU()(x)
    x = keras.layers.MaxPooling2D()(x)
    x = keras.layers.Conv2D(32, 3, padding="same", activation="relu")(x)
    x = keras.layers.Flatten()(x)
    return keras.Model(image, keras.layers.Dense(10, activation="softmax")(x))


def export(model: keras.Model, folder: Path) -> None:
    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = model(image, training=False)
        return {"digit": tf.argmax(probabilities, axis=1), "probabilities": probabilities}

    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    signature = tf.function(serve).get_concrete_function(tf.TensorSpec((None, 8, 8), name="image"))
    shutil.rmtree(folder, ignore_errors=True)
    tf.saved_model.save(module, str(folder), signatures=signature)


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8), digits.target.astype(np.uint8)

    model = build()
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(images[:-HELD_OUT], labels[:-HELD_OUT], epochs=20, verbose=0)
    export(model, HERE / "saved_model")

    loaded = tf.saved_model.load(str(HERE / "saved_model"))
    serve = loaded.signatures["serving_default"]
    held_out = images[-HELD_OUT:].astype(np.float32)
    right = int(np.sum(serve(image=held_out)["digit"].numpy() == labels[-HELD_OUT:]))
    print(f"{right} of {HELD_OUT} held-out images are read correctly")

    sample = held_out[-1:]
    np.save(HERE / "digit.npy", sample)
    np.save(HERE / "expected.npy", serve(image=sample)["probabilities"].numpy())
    np.save(HERE / "images.npy", images)
    np.save(HERE / "labels.npy", labels)
    print(f"digit.npy shows a handwritten {labels[-1]}")


if __name__ == "__main__":
    main()
