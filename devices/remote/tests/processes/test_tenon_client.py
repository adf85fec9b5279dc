"""Tenon as the client, of its own workers and of TensorFlow's."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tensorflow as tf
from harness import (
    BINARIES,
    CHECKOUT,
    CLASSIFY,
    PATIENCE,
    TENON,
    Worker,
    on,
    stock_workers,
    tenon,
    tenon_worker,
)

stock: Worker


def setUpModule() -> None:
    global stock
    stock = stock_workers(2301, 2302)


class Vocabulary(tf.Module):
    def __init__(self) -> None:
        entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], [10, 20])
        self.fixed = tf.lookup.StaticHashTable(entries, -1)
        self.learned = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
        self.learned.insert(["b"], [3])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, words: tf.Tensor) -> tf.Tensor:
        return self.fixed.lookup(words) + self.learned.lookup(words)


class Models(unittest.TestCase):
    def test_a_model_runs_on_tensorflow(self) -> None:
        done = tenon(*CLASSIFY, *on(stock.address))
        self.assertIn("[8]", done.stdout, done.stderr)

    def test_a_models_tables_go_with_it(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(Vocabulary(), folder)
            for worker in [stock, tenon_worker()]:
                words = ["run", folder, "--input", '["a", "b", "c"]', "--json"]
                done = tenon(*words, *on(worker.address))
                self.assertIn("[10,23,-1]", done.stdout, done.stderr)

    @unittest.skipUnless(os.environ["TENON_MODELS"], "no models were given to .ci/cluster")
    def test_the_models_given_pass_on_each_kind_of_worker(self) -> None:
        for models in os.environ["TENON_MODELS"].splitlines():
            for worker in [stock, tenon_worker()]:
                check = [sys.executable, str(CHECKOUT / "../shared/check.py"), TENON]
                subprocess.run([*check, models, "--", *on(worker.address)], check=True)


class DataParallel(unittest.TestCase):
    expected: dict[str, np.ndarray]

    @classmethod
    def setUpClass(cls) -> None:
        with tempfile.TemporaryDirectory() as folder, cls.train("local", folder) as training:
            training.communicate(timeout=PATIENCE)
            cls.expected = cls.state(folder)

    @staticmethod
    def train(cluster: str, folder: str) -> subprocess.Popen[str]:
        command = [str(BINARIES / "examples/data_parallel"), cluster, folder]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    @staticmethod
    def state(folder: str) -> dict[str, np.ndarray]:
        reader = tf.train.load_checkpoint(folder)
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}

    def setUp(self) -> None:
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def start(self, addresses: str) -> subprocess.Popen[str]:
        training = self.enterContext(self.train(f"worker={addresses}", self.folder))
        self.addCleanup(training.kill)
        return training

    def assert_matches_one_process(self, training: subprocess.Popen[str]) -> None:
        self.assertEqual(training.wait(PATIENCE), 0)
        state = self.state(self.folder)
        self.assertEqual((state.keys(), state["done"]), (self.expected.keys(), 1000))
        for name, value in state.items():
            np.testing.assert_allclose(value, self.expected[name], atol=1e-3, err_msg=name)

    def test_two_of_tensorflows_workers_match_one_process(self) -> None:
        self.assert_matches_one_process(self.start(stock.address))

    def test_a_killed_worker_costs_the_steps_since_the_last_checkpoint(self) -> None:
        survivor, victim = tenon_worker(), tenon_worker(listen="127.0.0.1:2310")
        training = self.start(f"{survivor.address},{victim.address}")
        assert training.stdout
        lines = [training.stdout.readline()]
        victim.kill()
        while lines[-1].startswith("checkpoint"):
            lines.append(training.stdout.readline())
        self.assertRegex(lines[-1], "^interrupted: .*task:1")
        self.assertTrue(Path(self.folder, "checkpoint").exists())
        tenon_worker(listen=victim.address)
        self.assert_matches_one_process(training)
        # Each checkpoint is written once, so no step before one was taken twice.
        saved = [line for line in [*lines, *training.stdout] if line.startswith("checkpoint")]
        self.assertEqual([int(line.split()[-1]) for line in saved], list(range(50, 1001, 50)))
