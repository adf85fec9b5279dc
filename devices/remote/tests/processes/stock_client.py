"""Uses the workers at three addresses as a user of TensorFlow would."""

import sys
import unittest

import numpy as np
import tensorflow as tf
from harness import DIGITS, FIRST, SECOND
from tensorflow.python.eager import context

HERE = "/job:localhost/replica:0/task:0/device:CPU:0"


def connect(*addresses: str) -> None:
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": list(addresses)}))


def train(device: str) -> list[np.ndarray]:
    """The losses and last weights of a small Keras network."""
    images = np.load(DIGITS / "images.npy").reshape(-1, 64).astype(np.float32) / 16
    labels = np.load(DIGITS / "labels.npy").astype(np.int32)
    with tf.device(device):
        layers = [
            tf.keras.layers.Dense(size, activation, kernel_initializer=initializer)
            for size, activation, initializer in [
                (32, "tanh", tf.keras.initializers.GlorotUniform(1)),
                (10, None, tf.keras.initializers.GlorotUniform(2)),
            ]
        ]
        model = tf.keras.Sequential([tf.keras.Input([64]), *layers])
        optimizer = tf.keras.optimizers.Adam(0.01)
        optimizer.build(model.trainable_variables)

        def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)))
            optimizer.apply(tape.gradient(loss, model.trainable_variables))
            return loss

        x, y = tf.constant(images), tf.constant(labels)
        losses = [run(x, y) for run in [step] * 2 + [tf.function(step)] * 40]
        assert losses[-1].device == device
        return [np.array(losses), *model.get_weights()]


class Cases(unittest.TestCase):
    def test_ops_run_there(self) -> None:
        with tf.device(FIRST):
            product = tf.matmul([[1.0, 2.0]], [[3.0], [4.0]])
            text = tf.strings.upper(["ab", ""])
        self.assertEqual((product.device, product.numpy().tolist()), (FIRST, [[11.0]]))
        self.assertEqual(text.numpy().tolist(), [b"AB", b""])

    def test_a_model_trains_as_it_does_here(self) -> None:
        there, here = train(FIRST), train(HERE)
        self.assertLess(there[0][-1], 0.3)
        for got, expected in zip(there, here, strict=True):
            np.testing.assert_allclose(got, expected, atol=2e-3)

    def test_a_function_branches_and_loops(self) -> None:
        @tf.function
        def collatz(n: tf.Tensor) -> tf.Tensor:
            steps = 0
            while n != 1:
                n, steps = (n // 2 if n % 2 == 0 else 3 * n + 1), steps + 1
            return steps

        with tf.device(FIRST):
            self.assertEqual(collatz(tf.constant(27)).numpy(), 111)

    def test_tensors_pass_between_workers_and_to_the_client(self) -> None:
        with tf.device(FIRST):
            a = tf.constant([1.0, 2.0]) * 2
        with tf.device(SECOND):
            b = a + 1
        with tf.device(HERE):
            self.assertEqual((a * b).numpy().tolist(), [6.0, 20.0])

    def test_a_function_spans_tasks(self) -> None:
        with tf.device(FIRST):
            first = tf.Variable(1.0)
        with tf.device(SECOND):
            second = tf.Variable(10.0)

        @tf.function
        def exchange(x: tf.Tensor) -> tf.Tensor:
            second.assign_add(first * x)
            first.assign_add(second)
            return first + second

        with tf.device(HERE):
            self.assertEqual([exchange(tf.constant(2.0)).numpy() for _ in range(2)], [25.0, 89.0])

    def test_errors_keep_their_kind_and_harm_nothing(self) -> None:
        with tf.device(FIRST):
            x = tf.constant([1.0, 2.0])
            with self.assertRaises(tf.errors.InvalidArgumentError):
                tf.reshape(x, [3]).numpy()
            context.async_clear_error()
            with self.assertRaisesRegex(tf.errors.PermissionDeniedError, "--allow-read"):
                tf.io.read_file(__file__).numpy()
            context.async_clear_error()
            self.assertEqual((x * x).numpy().tolist(), [1.0, 4.0])

    def test_z_an_update_keeps_the_state_of_a_worker_that_stays(self) -> None:
        with tf.device(FIRST):
            kept = tf.Variable(5.0)
        definition = context.get_server_def()
        tasks = next(job.tasks for job in definition.cluster.job if job.name == "worker")
        tasks[1] = sys.argv[3]
        context.update_server_def(definition)
        self.assertTrue(context.check_alive("/job:worker/replica:0/task:1"))
        with tf.device(SECOND):
            self.assertEqual((kept + 1).numpy(), 6.0)


if __name__ == "__main__":
    connect(*sys.argv[1:3])
    unittest.main(argv=sys.argv[:1], verbosity=2)
