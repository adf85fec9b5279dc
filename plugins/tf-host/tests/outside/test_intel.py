"""Intel's published CPU plugin, unmodified."""

from __future__ import annotations

import os
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from command import DIGITS, PUBLISHED, Tenon, assert_close

MODELS = Path(os.environ["TENON_MODELS"])
LIBRARY = PUBLISHED / "tensorflow-plugins/libitex_cpu.so"
tenon = Tenon(["--plugin", LIBRARY])


class Intel(unittest.TestCase):
    def check(self, name: str, rewritten: set[str]) -> None:
        inputs, expected = (
            {file.stem: file for file in (MODELS / name / part).glob("*.npy")}
            for part in ("inputs", "expected")
        )
        run = tenon.run(MODELS / name / "saved_model", inputs, list(expected))
        self.assertTrue(expected)
        for output, file in expected.items():
            assert_close(run.outputs[output], np.load(file))
        theirs = {op for op, plugin in run.kernels if plugin == "itex_cpu"}
        self.assertLessEqual(rewritten, theirs)
        ours = {op for op, _ in run.kernels} - theirs
        self.assertFalse(ours & {"MatMul", "BatchMatMulV2", "Conv2D", "DepthwiseConv2dNative"})

    def test_mlp(self) -> None:
        self.check("mlp", {"_ITEXFusedMatMul"})

    def test_mobilenet(self) -> None:
        self.check("mobilenet-v2", {"_ITEXConv2D", "_ITEXDepthwiseConv2dNative"})

    def test_minilm(self) -> None:
        self.check("minilm", {"_ITEXFusedMatMul", "_ITEXSoftmax", "ITEXLayerNorm"})

    def test_the_user_can_turn_its_optimizer_off(self) -> None:
        run = tenon.read_digit(DIGITS / "saved_model", "--optimizers=-itex_cpu")
        self.assertNotIn("itex_cpu", {plugin for _, plugin in run.kernels})

    def check_graph(self, body: Callable[[tf.Tensor], tf.Tensor], rewritten: str) -> None:
        def whole(x: tf.Tensor) -> tf.Tensor:
            # The optimizer leaves alone a graph that has no product or convolution.
            return tf.nn.conv2d(body(x), np.ones((1, 1, 4, 2), np.float32), 1, "SAME")

        x = np.random.default_rng(0).normal(size=(2, 64, 64, 4)).astype(np.float32)
        with tf.Graph().as_default() as graph:
            tf.identity(whole(tf.compat.v1.placeholder(tf.float32, x.shape, "x")), "y")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        np.save(folder / "x.npy", x)
        run = tenon.run(folder / "graph.pb", {"x:0": folder / "x.npy"}, ["y:0"])
        self.assertIn((rewritten, "itex_cpu"), run.kernels)
        assert_close(run.outputs["y:0"], whole(tf.constant(x)).numpy())

    def test_a_rewrite_by_way_of_a_fused_op_of_tensorflow(self) -> None:
        def body(x: tf.Tensor) -> tf.Tensor:
            weights = [tf.constant([0.5, 1, 2, 3])] * 4
            return tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(x, *weights, is_training=False)[0])

        self.check_graph(body, "_ITEXFusedBatchNormEx")

    def test_work_in_place_spares_an_input_that_was_only_reshaped(self) -> None:
        def body(x: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tf.nn.softmax(tf.reshape(x, [-1, 16])), x.shape) + x

        self.check_graph(body, "_ITEXSoftmax")

    def test_once_installed_it_still_finds_its_other_libraries(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        plain = Tenon([], {"XDG_DATA_HOME": folder})
        self.assertIn(f"a link to {LIBRARY}", plain("plugin", "install", LIBRARY))
        self.assertIn("itex_cpu", {plugin for _, plugin in plain.read_digit().kernels})
        plain("plugin", "remove", "itex_cpu")
        self.assertNotIn("itex_cpu", plain("plugins"))
