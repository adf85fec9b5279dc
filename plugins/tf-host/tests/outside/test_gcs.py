"""The published tensorflow-io plugin for gs://, unmodified, against an emulator.

With CLOUD_STORAGE_EMULATOR_ENDPOINT set, its client sends every request there and uses no
credentials. The tests also name a metadata server of their own, and have no network but loopback.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct
import unittest

from command import DIGITS, PUBLISHED, Tenon
from proxy import Proxy, Reply, upstream
from servers import gcs_emulator

LIBRARY = "tensorflow_io_gcs_filesystem/core/python/ops/libtensorflow_io_gcs_filesystem.so"
FLAGS = ["--without-plugin", "gcs", "--plugin", str(PUBLISHED / LIBRARY)]


def setUpModule() -> None:
    """Moves this process, and all that it starts, to a network of its own."""
    new_network, new_user, set_flags, up = 0x40000000, 0x10000000, 0x8914, 1
    if ctypes.CDLL(None, use_errno=True).unshare(new_network | (new_user if os.geteuid() else 0)):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sh22x", b"lo", up))
    with open("/proc/net/route") as routes:
        assert len(routes.readlines()) == 1, "the namespace has a route out"


class Gcs(unittest.TestCase):
    def setUp(self) -> None:
        store = self.enterContext(Proxy(upstream(self.enterContext(gcs_emulator()))))
        metadata = self.enterContext(Proxy(lambda request: Reply(404)))
        self.addCleanup(store.shutdown)
        self.addCleanup(metadata.shutdown)
        self.addCleanup(lambda: self.assertEqual(metadata.requests, 0))
        environment = {
            "CLOUD_STORAGE_EMULATOR_ENDPOINT": store.url,
            "GCE_METADATA_ROOT": metadata.url.removeprefix("http://"),
            # The emulator has only the JSON API.
            "GOOGLE_CLOUD_CPP_STORAGE_REST_CONFIG": "disable-xml",
            # The plugin reads a null pointer unless all five are set. These are its defaults.
            "GCS_READ_CACHE_BLOCK_SIZE_MB": "64",
            "GCS_READ_CACHE_MAX_SIZE_MB": "0",
            "GCS_READ_CACHE_MAX_STALENESS": "0",
            "GCS_STAT_CACHE_MAX_AGE": "5",
            "GCS_STAT_CACHE_MAX_ENTRIES": "1024",
        }
        self.tenon = Tenon(FLAGS, environment)

    def test_a_model_is_written_and_run_through_it(self) -> None:
        self.assertRegex(self.tenon("plugins"), r"tensorflow_io_gcs_filesystem +gs://")
        self.tenon("fs", "cp", "--recursive", DIGITS / "saved_model", "gs://bkt/digits")
        self.assertIn("saved_model.pb", self.tenon("fs", "ls", "gs://bkt/digits"))
        self.tenon.read_digit("gs://bkt/digits")
