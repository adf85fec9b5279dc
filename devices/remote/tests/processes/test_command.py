"""`tenon worker`, and `tenon run` on one."""

import json
import signal
import time
import unittest

from harness import CLASSIFY, FIRST, PATIENCE, PLUGIN, TENON, Worker, on, tenon, tenon_worker


class Command(unittest.TestCase):
    def assert_refused(self, words: list[str], *parts: str) -> None:
        done = tenon(*words)
        self.assertEqual(done.returncode, 1, done.stderr)
        for part in parts:
            self.assertIn(part, done.stderr)

    def test_a_signal_ends_a_worker_cleanly(self) -> None:
        for number in [signal.SIGINT, signal.SIGTERM]:
            worker = tenon_worker()
            self.assertIn("[8]", tenon(*CLASSIFY, *on(worker.address)).stdout)
            worker.process.send_signal(number)
            self.assertEqual(worker.process.wait(PATIENCE), 0)

    def test_a_worker_listens_on_loopback_unless_told_otherwise(self) -> None:
        self.assertEqual(Worker([TENON, "worker", *PLUGIN]).address, "127.0.0.1:2222")
        self.assert_refused(["worker", *PLUGIN, "--listen", "0.0.0.0:2223"], "--insecure")
        tenon_worker("--insecure", listen="0.0.0.0:2223")
        self.assertIn("[8]", tenon(*CLASSIFY, *on("127.0.0.1:2223")).stdout)
        self.assert_refused(["worker", *PLUGIN, "--listen", "127.0.0.1:2223"], "in use")

    def test_tf_config_describes_the_cluster(self) -> None:
        def config(job: str) -> dict[str, str]:
            cluster = {"chief": ["127.0.0.1:2230"], "worker": ["127.0.0.1:2231"]}
            return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": job}})}

        worker = Worker([TENON, "worker", *PLUGIN], config("worker"))
        self.assertEqual(worker.address, "127.0.0.1:2231")
        done = tenon(*CLASSIFY, *PLUGIN, "--device", FIRST, "--explain", env=config("chief"))
        self.assertIn(FIRST, done.stdout)
        self.assertIn("[8]", done.stdout)

    def test_each_run_closes_its_context(self) -> None:
        worker = tenon_worker("--max-contexts", "1")
        for _ in range(3):
            self.assertIn("[8]", tenon(*CLASSIFY, *on(worker.address)).stdout)

    def test_a_workers_limits_reach_the_client(self) -> None:
        for flags, words in [("--max-memory=1K", "--max-memory"), ("--max-message=1K", "1024")]:
            self.assert_refused([*CLASSIFY, *on(tenon_worker(flags).address)], FIRST, words)

    def test_a_hung_worker_is_an_error(self) -> None:
        worker = tenon_worker()
        worker.process.send_signal(signal.SIGSTOP)
        start = time.monotonic()
        self.assert_refused([*CLASSIFY, *on(worker.address)], "task:0", "no answer in 10s")
        self.assertLess(time.monotonic() - start, 30)

    def test_without_the_plugin_the_way_out_is_named(self) -> None:
        self.assert_refused(["worker"], "libtenon_remote.so")
        flags = on("127.0.0.1:2240")[len(PLUGIN) :]
        self.assert_refused([*CLASSIFY, *flags], "libtenon_remote.so")
