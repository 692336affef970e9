"""Single recurrent layers with random weights."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import onnx

from bench.latency import ORT, speed_ups
from bench.method import race
from bench.peers import onnxruntime_session
from bench.report import Settings, Table
from support.graphs import constant, single
from zoo import Feed
from zoo.compare import judge

STEPS = 100


class Layer(NamedTuple):
    kind: str
    direction: str
    batch: int
    hidden: int


LAYERS = [
    Layer(kind, *rest)
    for kind in ("LSTM", "GRU")
    for rest in (("forward", 1, 128), ("forward", 1, 512), ("bidirectional", 4, 256), ("forward", 32, 256))
]


def save_layer(layer: Layer, path: Path) -> Feed:
    """As PyTorch exports it."""
    random = np.random.default_rng(0)
    directions = 2 if layer.direction == "bidirectional" else 1
    rows = layer.hidden * (4 if layer.kind == "LSTM" else 3)
    shapes = [(directions, rows, layer.hidden)] * 2 + [(directions, 2 * rows)]
    graph = single(
        layer.kind,
        random.normal(size=(STEPS, layer.batch, layer.hidden)).astype(np.float32),
        *(constant(random.normal(0, layer.hidden**-0.5, shape).astype(np.float32)) for shape in shapes),
        hidden_size=layer.hidden,
        direction=layer.direction,
        **({"linear_before_reset": 1} if layer.kind == "GRU" else {}),
    )
    onnx.save(graph.typed_model(), path)
    return graph.feeds


def recurrent(settings: Settings) -> Table:
    """LSTM and GRU layers over 100 steps, against ONNX Runtime"""
    table = Table(f"Recurrent layers over {STEPS} steps (median ms)")
    with settings.daemon() as daemon, daemon.client() as client:
        for index, layer in enumerate(LAYERS):
            path = daemon.directory / f"{index}.onnx"
            feed = save_layer(layer, path)
            client.load("layer", str(path))
            ours = partial(client.infer, "layer", feed)
            theirs = partial(onnxruntime_session(path, settings.threads).run, None, feed)
            matches, figure = judge(list(ours().values()), theirs(), "f32")
            times = race({"inferd": ours, ORT: theirs}, settings.seconds / 4)
            table.rows.append(
                {**layer._asdict(), **times, "speed-up": times[ORT] / times["inferd"]}
                | {"answer": figure if matches else f"WRONG: {figure}"}
            )
    table.at_most("Wrong answers", sum(row["answer"].startswith("WRONG") for row in table.rows), 0)
    table.at_least("Speed-up, geometric mean", geometric_mean(speed_ups(table)), 1.0)
    return table
