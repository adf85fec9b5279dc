"""TensorFlow as the client of Tenon's workers."""

import subprocess
import sys
import unittest
from pathlib import Path

from harness import PATIENCE, tenon_worker


class StockClient(unittest.TestCase):
    def test_the_clients_own_cases_pass(self) -> None:
        """They have a process to themselves, since joining a cluster changes all of TensorFlow."""
        workers = [tenon_worker().address for _ in range(3)]
        script = Path(__file__).with_name("stock_client.py")
        subprocess.run([sys.executable, script, *workers], check=True, timeout=PATIENCE)
