"""Ray against threads, and runs that are killed. The cluster has two nodes of one core, on loopback."""

import filecmp
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from argparse import Namespace
from pathlib import Path

from common import SELECTOR, Haystack, arguments, grow, measure, table

from selector import Selector
from selector.scan.ray import loopback_only


def two_nodes(options: Namespace) -> None:
    """A whole `select -k 100k`, fitting included, in a process that has started; the best of three."""
    haystack = Haystack(options.corpora / "haystack")
    with tempfile.TemporaryDirectory() as folder, loopback_only():
        import ray
        from ray.cluster_utils import Cluster

        pool = grow(haystack.pool, options.megabytes, Path(folder, "pool.txt"))

        def run(name: str, address: str | None) -> float:
            start = time.perf_counter()
            selector = Selector("ce-diff", workers=2, ray=address).fit(haystack.target("tweets"), pool)
            selector.select(pool, k=100_000).write(f"{folder}/{name}")
            return time.perf_counter() - start

        seconds, cluster = {"threads": min(run("threads", None) for _ in range(3))}, Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=1 << 30)
            ray.init(cluster.address, log_to_driver=False, logging_level="error")
            seconds["Ray"] = min(run("Ray", cluster.address) for _ in range(3))
            worker = ray.get(ray.remote(lambda: os.getpid()).remote())
            threading.Timer(seconds["Ray"] * 0.6, os.kill, (worker, signal.SIGKILL)).start()
            seconds["Ray, a worker killed"] = run("Ray, a worker killed", cluster.address)
        finally:
            ray.shutdown()
            cluster.shutdown()
        rows = (
            [
                name,
                f"{s:.1f}",
                f"{seconds['threads'] / s:.2f}",
                filecmp.cmp(f"{folder}/{name}", f"{folder}/threads", False),
            ]
            for name, s in seconds.items()
        )
        table(["", "seconds", "× threads", "same bytes"], rows)


def kills(options: Namespace) -> None:
    """Each run is killed at a random moment. One that finishes first is checked, and the next starts afresh."""
    haystack, rng = Haystack(options.corpora / "haystack"), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        pool = grow(haystack.pool, 500, Path(folder, "pool.txt"))
        select = [
            *SELECTOR,
            "select",
            "-q",
            "--method",
            "ce-diff",
            "--target",
            haystack.target("tweets"),
            "--pool",
            pool,
        ]
        select += ["--fraction", "0.1", "-o"]
        seconds, killed, results = measure([*select, f"{folder}/expected"]).seconds, 0, []
        while killed < 20 or not results or results[-1][0] != killed:
            run = subprocess.Popen([*select, f"{folder}/got", "--work-dir", f"{folder}/work{len(results)}"])
            try:
                status = run.wait(rng.uniform(0.1, 0.9) * seconds if killed < 20 else None)
                results.append((killed, not status and filecmp.cmp(f"{folder}/got", f"{folder}/expected", False)))
                os.remove(f"{folder}/got")
            except subprocess.TimeoutExpired:
                run.kill()
                run.wait()
                killed += 1
        litter = len(list(Path(folder).rglob("*.partial")))
    table(
        ["kills", "finished jobs", "with the right bytes", "files left over"],
        [[killed, len(results), sum(same for _, same in results), litter]],
    )


if __name__ == "__main__":
    arguments(__doc__, two_nodes, kills, megabytes=2000)
