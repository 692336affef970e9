"""Memory: one copy for many processes, and what comes back."""

from __future__ import annotations

import os
import random
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.report import Settings, Table
from zoo import MODELS

WORKERS = 8
WORKER = """
import sys, numpy, {library} as runtime
session = runtime.InferenceSession(sys.argv[1])
for _ in range(3):
    session.run(None, {{value.name: numpy.ones((1, 128), "int64") for value in session.get_inputs()}})
print("ready", flush=True)
sys.stdin.read()
"""


def megabytes(pid: int, file: str, key: str) -> float:
    found = re.search(rf"^{key}:\s*(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.M)
    assert found, f"/proc/{pid}/{file} has no {key}"
    return int(found[1]) * 1024 / 1e6


def rss_mb(pid: int) -> float:
    return megabytes(pid, "smaps_rollup", "Rss")


def workers_pss_mb(library: str, env: dict[str, str], others: Sequence[int] = ()) -> list[float]:
    """The PSS of all workers together, then of each of the other processes."""
    command = [sys.executable, "-c", WORKER.format(library=library), str(MODELS["minilm"].path)]
    with ExitStack() as stack:
        pids = []
        for _ in range(WORKERS):
            worker = subprocess.Popen(
                command, env={**os.environ, **env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            stack.enter_context(worker)
            if not worker.stdout or not worker.stdout.readline():
                raise RuntimeError(f"a worker that uses {library} failed")
            pids.append(worker.pid)
        return [sum(megabytes(pid, "smaps_rollup", "Pss") for pid in group) for group in (pids, others)]


def workers(settings: Settings) -> Table:
    """Eight processes that open MiniLM"""
    theirs, _ = workers_pss_mb("onnxruntime", {})
    with settings.daemon() as daemon:
        ours, shared = workers_pss_mb("inferd", {"INFERD_SOCKET": daemon.socket}, [daemon.pid])
    table = Table(f"{WORKERS} processes that open MiniLM (PSS, MB)")
    table.rows.append({"runtime": "ONNX Runtime", "workers": theirs, "daemon": None, "total": theirs})
    table.rows.append({"runtime": "inferd", "workers": ours, "daemon": shared, "total": ours + shared})
    table.at_most("Share of ONNX Runtime's memory", (ours + shared) / theirs, 0.333)
    return table


def unload(settings: Settings) -> Table:
    """What stays after an unload, and after 200 cycles of load, run and unload"""
    table = Table("Memory after unloading ResNet-18 (daemon's RSS, MB)")
    model = MODELS["resnet18"]
    feed = model.cases()["1x224x224"]
    cycles = max(5, round(200 * settings.seconds / 30))
    with settings.daemon() as daemon, daemon.client() as client:
        client.stats()
        empty, loaded, unloaded = rss_mb(daemon.pid), [], []
        for _ in range(1 + cycles):
            client.load("model", str(model.path))
            client.infer("model", feed)
            loaded.append(rss_mb(daemon.pid))
            client.unload("model")
            unloaded.append(rss_mb(daemon.pid))
    last = f"{cycles} cycles later"
    table.rows.append({"empty": empty, "loaded": loaded[0], "unloaded": unloaded[0], last: unloaded[-1]})
    table.at_most("MB above empty after an unload", unloaded[0] - empty, 30)
    table.at_most(f"MB of growth over {cycles} cycles", unloaded[-1] - unloaded[0], 2)
    return table


def shapes(settings: Settings) -> Table:
    """Memory and mappings over 5,000 random image sizes"""
    table = Table("ResNet-18 over random image sizes from 32 to 128")
    step = max(20, round(1000 * settings.seconds / 30))
    sizes = random.Random(0)
    with settings.daemon() as daemon, daemon.client() as client:
        client.load("model", str(MODELS["resnet18"].path))
        for done in range(step, 6 * step, step):
            for _ in range(step):
                client.infer(
                    "model",
                    {"x": np.ones((1, 3, sizes.randint(32, 128), sizes.randint(32, 128)), np.float32)},
                )
            mappings = len(Path(f"/proc/{daemon.pid}/maps").read_text().splitlines())
            evictions = client.stats()["code_cache"]["evictions"]
            table.rows.append(
                {
                    "requests": done,
                    "RSS, MB": rss_mb(daemon.pid),
                    "mappings": mappings,
                    "kernels evicted": evictions,
                }
            )
    for column in ("RSS, MB", "mappings"):
        values = [row[column] for row in table.rows]
        table.at_most(
            f"{column}: the end over the highest of the first three", values[-1] / max(values[:3]), 1.1
        )
    return table
