"""The soak under pressure: too little memory for all the models, several users, and clients that hoard, stop
and stall. Meanwhile a well-behaved client runs MiniLM at priority 1, natively and over TCP."""

from __future__ import annotations

import json
import multiprocessing
import os
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np
import onnxruntime
from troubles import LAZY_MIB, LAZY_MODELS, MIB, TROUBLEMAKERS, Scene

import inferd
import zoo
from support import web
from support.daemon_process import PATIENCE_S, Daemon
from support.text_models import parse
from support.users import ALICE
from support.workloads import adder, filler, tables

LIMIT_MIB = 512
HEADROOM_MIB = 96  # What docs/limits.md states for this limit.
MOST_SLOWDOWN = 5
PAUSE_S = 0.02
IDLE_REQUESTS = 100
SHOWN = 10
NATIVE_REQUESTS_PER_HTTP = 10

LONG_ROW = """long_row (int64[1] x) => (float y) <float[1] one = {1}> {
    ones = Expand(one, x)
    normal = LayerNormalization(ones, one)
    shares = Softmax(normal)
    y = ReduceMax<keepdims = 0>(shares)
}"""


def lay_out(folder: Path) -> Path:
    """Returns the config."""
    (models := folder / "models").mkdir()
    shutil.copy(zoo.MODELS["minilm"].path, models / "minilm.onnx")
    (models / "adder.onnx").write_bytes(adder())
    (models / "filler.onnx").write_bytes(filler())
    (models / "long_row.onnx").write_bytes(parse(LONG_ROW).SerializeToString())
    for index in range(LAZY_MODELS):
        (models / f"lazy{index}.onnx").write_bytes(tables(LAZY_MIB, 100 * index))
    for path in (folder, models, models / "minilm.onnx"):
        path.chmod(0o755)
    settings = {
        "models": ["models"],
        "memory_limit": f"{LIMIT_MIB}M",
        "socket_mode": "0666",
        "model_settings": {f"lazy{index}": {"lazy": True} for index in range(LAZY_MODELS)},
    }
    (folder / "config.json").write_text(json.dumps(settings))
    return folder / "config.json"


def step_back(ready: Barrier) -> None:
    """The daemon is on trial, and not the kernel's sharing of the cores with these processes."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    ready.wait(PATIENCE_S)


def make_trouble(scene: Scene, role: int, seconds: float) -> Counter[str]:
    until = time.monotonic() + seconds
    actions = TROUBLEMAKERS[role][1]
    while time.monotonic() < until:
        action = actions[scene.rng.integers(len(actions))]
        action(scene)
        scene.counts[action.__name__] += 1
    return scene.counts


class WellBehaved:
    """It never tries a request again."""

    def __init__(self, daemon: Daemon, scene: Scene) -> None:
        self.daemon, self.scene, self.client = daemon, scene, scene.client()
        self.failures: list[str] = []
        self.requests = 0
        self.slowest: list[tuple[float, float, float]] = []

    def ask(self) -> float:
        """Returns the native request's latency in milliseconds."""
        time.sleep(PAUSE_S)
        self.requests += 1
        if self.requests % NATIVE_REQUESTS_PER_HTTP == 0:
            self._ask_over_http()
        began = time.perf_counter()
        try:
            outputs = self.client.infer("minilm", self.scene.feed, priority=1)
            ended = time.perf_counter()
            self.slowest = sorted([*self.slowest, (ended - began, outputs.queue_time, outputs.compute_time)])[
                -SHOWN:
            ]
            self.scene.judge_minilm(next(iter(outputs.values())))
        except inferd.Error as error:
            ended = time.perf_counter()
            self.failures.append(str(error))
        return (ended - began) * 1e3

    def _ask_over_http(self) -> None:
        request = web.binary_request(self.scene.feed, parameters={"priority": 1, "binary_data_output": True})
        reply = web.call(self.daemon, "/v2/models/minilm/infer", *request)
        if reply.status == 200:
            shape = reply.json["outputs"][0]["shape"]
            self.scene.judge_minilm(np.frombuffer(reply.tail, np.float32, np.prod(shape)).reshape(shape))
        else:
            self.failures.append(reply.body.decode())


def peak_rss_mib(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MIB


def run(daemon: Daemon, scene: Scene, seconds: float, seed: int) -> list[str]:
    def cast(user: int, role: int) -> Scene:
        uid = ALICE + user if os.geteuid() == 0 else None
        return replace(scene, uid=uid, rng=np.random.default_rng([seed, role]), counts=Counter())

    good = WellBehaved(daemon, cast(0, len(TROUBLEMAKERS)))
    idle_ms = float(np.median([good.ask() for _ in range(IDLE_REQUESTS)]))
    latencies, context = [], multiprocessing.get_context("spawn")
    ready = context.Barrier(len(TROUBLEMAKERS) + 1)
    with ProcessPoolExecutor(len(TROUBLEMAKERS), context, step_back, (ready,)) as pool:
        others = [
            pool.submit(make_trouble, cast(user, role), role, seconds)
            for role, (user, _) in enumerate(TROUBLEMAKERS)
        ]
        ready.wait(PATIENCE_S)
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            latencies.append(good.ask())
        counts = sum((each.result() for each in others), good.scene.counts)
    good.client.close()

    log, rss_mib, p99_ms = daemon.log(), peak_rss_mib(daemon), np.percentile(latencies, 99)
    counts["evictions"], counts["stalled clients ended"] = log.count("to make room"), log.count("the stalled")
    wrong = counts.pop("wrong answers", 0)
    print(", ".join(f"{count} {name}" for name, count in counts.most_common()))
    times = (" / ".join(f"{part * 1e3:.0f}" for part in each) for each in good.slowest)
    print("slowest requests, in ms in all / queued / computing:", ", ".join(times))
    checks = {
        f"wrong answers: {wrong}": wrong == 0,
        f"failures of the well-behaved client: {len(good.failures)}": not good.failures,
        f"peak RSS: {rss_mib:.0f} MiB, of {LIMIT_MIB} and {HEADROOM_MIB} of headroom": rss_mib
        <= LIMIT_MIB + HEADROOM_MIB,
        f"MiniLM, 1 x 128, priority 1: p99 of {p99_ms:.1f} ms over {len(latencies)} requests, which is "
        f"{p99_ms / idle_ms:.1f} times the idle {idle_ms:.1f} ms": p99_ms <= MOST_SLOWDOWN * idle_ms,
    }
    print(*checks, *good.failures[:SHOWN], sep="\n")
    return [text for text, passes in checks.items() if not passes]


def soak_under_pressure(seconds: float, seed: int) -> list[str]:
    """Returns what went wrong."""
    if os.geteuid() != 0:
        print("without root, all clients are one user's")
    with tempfile.TemporaryDirectory() as folder:
        config, feed = lay_out(Path(folder)), zoo.MODELS["minilm"].cases()["1x128"]
        minilm = Path(folder, "models/minilm.onnx")
        answer = onnxruntime.InferenceSession(minilm).run(None, feed)[0]
        with Daemon("--config", config, http=True) as daemon:
            daemon.directory.chmod(0o755)
            web.wait_until_ready(daemon)
            return run(daemon, Scene(daemon.socket, daemon.http_port, minilm, feed, answer), seconds, seed)
