"""What should cost almost nothing: a new length, OpenMP settings, the socket, HTTP."""

from __future__ import annotations

import json
import os
import random
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper

import inferd
from bench.method import elapsed_ms, race, shuffled_rounds
from bench.report import Settings, Table
from bench.texts import text
from support.daemon_process import Daemon
from zoo import MODELS

ECHO_SERVER = "import os\nwhile message := os.read(0, 128): os.write(0, message)"

ENVIRONMENTS = {
    "clean": "",
    "64 active threads": (
        "GOMP_CPU_AFFINITY=0-63 OMP_NUM_THREADS=64 OMP_WAIT_POLICY=ACTIVE OMP_PROC_BIND=FALSE OMP_DYNAMIC=FALSE"
    ),
    "bound to cores": "OMP_PROC_BIND=TRUE OMP_PLACES=cores",
}


def new_lengths(settings: Settings) -> Table:
    """The first sight of each MiniLM length from 1 to 64, against known lengths"""
    feeds = [text(1, length) for length in range(1, 65)]
    passes: dict[str, list[list[float]]] = {"auto": [], "onednn": []}
    for kernels, found in shuffled_rounds(passes, settings.seconds / 2):
        with settings.daemon() as daemon, daemon.client() as client:
            client.load("minilm", str(MODELS["minilm"].path), kernels=kernels)
            client.infer("minilm", text(1, 128))
            random.shuffle(feeds)
            found.append(
                [sum(elapsed_ms(partial(client.infer, "minilm", feed)) for feed in feeds) for _ in range(2)]
            )
    table = Table("MiniLM at each length from 1 to 64, after one request of 128 (total ms)")
    for kernels, found in passes.items():
        first, known = (median(times) for times in zip(*found))
        table.rows.append({"kernels": kernels, "first sight": first, "known": known, "daemons": len(found)})
        ratio = median(first / known for first, known in found)
        table.at_most(f"First sight over known, with {kernels}", ratio, 1.15)
    return table


def openmp(settings: Settings) -> Table:
    """ResNet-50 under OpenMP settings that are known to slow other runtimes"""
    model = MODELS["resnet50"]
    inherited = {name: None for name in os.environ if "OMP_" in name}
    with ExitStack() as stack:
        calls: dict[str, Callable[[], object]] = {}
        for name, variables in ENVIRONMENTS.items():
            env = inherited | dict(variable.split("=") for variable in variables.split())
            # No --threads: the daemon has to find its budget by itself.
            client = stack.enter_context(
                stack.enter_context(settings.daemon(env=env, threads=False)).client()
            )
            client.load("resnet50", str(model.path))
            calls[name] = partial(client.infer, "resnet50", model.cases()["1x224x224"])
        times = race(calls, settings.seconds / 2)
    table = Table("ResNet-50 under OpenMP settings (median ms)")
    for name, time_ms in times.items():
        table.rows.append({"environment": name, "ms": time_ms, "variables": ENVIRONMENTS[name]})
        if name != "clean":
            table.at_most(f"{name.capitalize()} over clean", time_ms / times["clean"], 1.10)
    return table


def python_round_trips(daemon: Daemon, path: Path, seconds: float) -> dict[str, float]:
    feed, message = {"x": np.zeros(32, np.float32)}, bytes(128)
    near, far = socket.socketpair()
    session = inferd.InferenceSession(path, socket=daemon.socket)

    def echo() -> None:
        near.send(message)
        near.recv(len(message))

    with (
        subprocess.Popen([sys.executable, "-c", ECHO_SERVER], stdin=far.fileno()),
        near,
        far,
        daemon.client() as client,
    ):
        calls: dict[str, Callable[[], object]] = {
            "Client": partial(client.infer, "one", feed),
            "InferenceSession": partial(session.run, None, feed),
            "echo": echo,
        }
        return {name: 1e3 * ms for name, ms in race(calls, seconds).items()}


def round_trip(settings: Settings) -> Table:
    """A one-node model from C and from Python, each against a bare Unix-socket echo"""
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [32])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "one", ends[0], ends[1])
    with settings.daemon() as daemon, daemon.client() as client:
        path = daemon.directory / "one.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
        client.load("one", str(path))
        command = [str(settings.build / "bench/round_trip"), str(settings.seconds / 3)]
        ours, echo = map(
            float, subprocess.check_output(command, env={"INFERD_SOCKET": daemon.socket}).split()
        )
        python = python_round_trips(daemon, path, settings.seconds / 3)
    table = Table("Round trip of 128 bytes (median microseconds)")
    table.rows.append({"from": "C", "one-node model": ours, "bare echo": echo})
    table.at_most("From C, over the echo", ours / echo, 2.5)
    for name in ("Client", "InferenceSession"):
        table.rows.append(
            {"from": f"Python's {name}", "one-node model": python[name], "bare echo": python["echo"]}
        )
        table.at_most(f"From Python's {name}, over the echo", python[name] / python["echo"], 2)
    return table


def http(settings: Settings) -> Table:
    """ResNet-50 by binary HTTP over TCP, against the native protocol"""
    model = MODELS["resnet50"]
    feed = model.cases()["1x224x224"]
    ((name, pixels),) = feed.items()
    tensor = {
        "name": name,
        "datatype": "FP32",
        "shape": pixels.shape,
        "parameters": {"binary_data_size": pixels.nbytes},
    }
    header = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()

    with settings.daemon(http=True) as daemon, daemon.client() as client:
        client.load("resnet50", str(model.path))
        connection = HTTPConnection("127.0.0.1", daemon.http_port)

        def post() -> None:
            lengths = {"Inference-Header-Content-Length": str(len(header))}
            connection.request("POST", "/v2/models/resnet50/infer", header + pixels.tobytes(), lengths)
            reply = connection.getresponse()
            body = reply.read()
            if reply.status != 200:
                raise RuntimeError(f"HTTP {reply.status}: {body!r}")

        times = race(
            {"native": partial(client.infer, "resnet50", feed), "binary HTTP": post}, settings.seconds / 2
        )
        connection.close()
    table = Table("ResNet-50 by HTTP (median ms)", [times])
    table.at_most("HTTP over native", times["binary HTTP"] / times["native"], 1.10)
    return table
