"""The C examples: each is built once, and that binary runs in Tenon and in stock TensorFlow."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tensorflow as tf
from command import DIGITS, REPOSITORY, Tenon, assert_close
from tensorflow.python.eager import context
from tensorflow.python.framework import load_library

INCLUDE = REPOSITORY / "frontends/c/include"
STOCK = Path(tf.sysconfig.get_lib())
FOLDER = Path(tempfile.mkdtemp())
LIBRARIES = {name: FOLDER / f"lib{name}.so" for name in ("toy", "bias_relu", "shelf")}


def setUpModule() -> None:
    unittest.addModuleCleanup(shutil.rmtree, FOLDER)
    for name, library in LIBRARIES.items():
        source = REPOSITORY / f"examples/c-plugins/{name}.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-I", INCLUDE, source, "-o", library], check=True)
    os.environ["SHELF_ROOT"] = str(FOLDER)
    shutil.copytree(DIGITS / "saved_model", FOLDER / "digits")

    # Python keeps TensorFlow's functions private, and the examples are linked against nothing.
    for name in ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2"):
        ctypes.CDLL(str(STOCK / name), ctypes.RTLD_GLOBAL)
    load_library.load_pluggable_device_library(str(LIBRARIES["toy"]))
    load_library.load_pluggable_device_library(str(LIBRARIES["bias_relu"]))
    tf.experimental.register_filesystem_plugin(str(LIBRARIES["shelf"]))


def tenon(example: str) -> Tenon:
    return Tenon(["--plugin", LIBRARIES[example]])


def read_digit_in_stock(model: str, device: str) -> tuple[np.ndarray, set[tuple[str, str]]]:
    """The probabilities, and the op and the type of device of each node that ran."""
    with tf.device("CPU"):
        loaded = tf.saved_model.load(model)
    with tf.device(device), context.collect_graphs(optimized=True) as graphs:
        outputs = loaded.signatures["serving_default"](image=np.load(DIGITS / "digit.npy"))
    nodes = {(node.op, node.device.split(":")[-2]) for graph in graphs for node in graph.node}
    return outputs["probabilities"].numpy(), nodes


class Examples(unittest.TestCase):
    def test_each_passes_the_plugin_check(self) -> None:
        for library in LIBRARIES.values():
            self.assertIn(", 0 failed", Tenon([])("plugin", "check", library))

    def test_the_device(self) -> None:
        ours = tenon("toy").read_digit(DIGITS / "saved_model", "--device=toy")
        self.assertLessEqual({("MatMul", "toy"), ("Relu", "toy")}, ours.kernels)
        theirs, nodes = read_digit_in_stock(str(DIGITS / "saved_model"), "TOY")
        self.assertLessEqual({("MatMul", "TOY"), ("Relu", "TOY")}, nodes)
        assert_close(ours.outputs["probabilities"], theirs)

    def test_the_optimizer(self) -> None:
        ours = tenon("bias_relu").read_digit()
        self.assertIn(("BiasRelu", "bias_relu"), ours.kernels)
        theirs, nodes = read_digit_in_stock(str(DIGITS / "saved_model"), "CPU")
        self.assertIn(("BiasRelu", "CPU"), nodes)
        assert_close(ours.outputs["probabilities"], theirs)

    def test_the_filesystem(self) -> None:
        ours = tenon("shelf").read_digit("shelf:///digits")
        theirs, _ = read_digit_in_stock("shelf:///digits", "CPU")
        assert_close(ours.outputs["probabilities"], theirs)

        tf.io.write_file("shelf:///theirs", "written by one")
        tenon("shelf")("fs", "cp", "shelf:///theirs", "shelf:///ours")
        self.assertEqual(tf.io.read_file("shelf:///ours").numpy(), b"written by one")


class Headers(unittest.TestCase):
    def test_structs_are_laid_out_as_in_stock(self) -> None:
        headers = [
            "tensorflow/c/env.h",
            "tensorflow/c/tf_file_statistics.h",
            "tensorflow/c/experimental/grappler/grappler.h",
            "tensorflow/c/experimental/filesystem/filesystem_interface.h",
            "tensorflow/c/experimental/stream_executor/stream_executor.h",
        ]
        facts = []
        for header in headers:
            text = re.sub("//.*", "", (INCLUDE / header).read_text())
            for name, body in re.findall(r"typedef struct (\w+) \{([^}]*)\}", text):
                declarations = body.split(";")[:-1]
                fields = [re.findall(r"\(\*(\w+)\)|(\w+)$", each)[0] for each in declarations]
                facts += [f"sizeof({name})", *(f"offsetof({name}, {a or b})" for a, b in fields)]
        self.assertGreater(len(facts), 200)
        lines = [f'#include "{header}"' for header in headers] + ["#include <stdio.h>"]
        lines += ["int main() {", *(f'printf("{fact} %zu\\n", {fact});' for fact in facts), "}"]
        (FOLDER / "layout.cc").write_text("\n".join(lines))

        def layout(include: str | Path) -> list[str]:
            program = FOLDER / "layout"
            subprocess.run(["c++", "-I", include, FOLDER / "layout.cc", "-o", program], check=True)
            return subprocess.check_output(program, text=True).splitlines()

        self.assertEqual(layout(INCLUDE), layout(tf.sysconfig.get_include()))
