"""Scenarios that are worked out from the steps of `inferctl explain --profile`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from math import ceil
from statistics import median
from typing import Any

import numpy as np
import onnx

from bench.latency import cpu_has
from bench.method import shuffled_rounds
from bench.report import Row, Settings, Table
from support.daemon_process import Daemon
from support.graphs import Graph
from zoo import MODELS, SUITE, Feed

Step = dict[str, Any]

BACKENDS = ("onednn", "own")
CONVOLUTIONS = ("Conv", "ConvTranspose", "ConvInteger")
ENOUGH_UNITS = 32
CORES = (8, 32, 64)
TEAM_ROUND_NS = 4000  # Starting the threads on a step and seeing them finish, as engine/exec/step.c has it.


def explain(daemon: Daemon, name: str, feed: Feed, *flags: str) -> list[Step]:
    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in feed.items()]
    report = daemon.ctl("explain", name, *shapes, *flags, "--json", check=True).stdout
    return list(json.loads(report)["steps"])


def precisions() -> list[str]:
    return ["f32", "bf16"] if cpu_has("avx512_bf16") else ["f32"]


def onednn_steps(settings: Settings) -> Table:
    """Which steps of the suite --kernels onednn gives to oneDNN, and what a second model compiles"""
    table = Table("Products and convolutions with constant weights, with --kernels onednn")
    for precision, (name, case) in product(precisions(), SUITE):
        if not settings.wants(name):
            continue
        model, caches = onnx.load(MODELS[name].path), []
        with settings.daemon() as daemon, daemon.client() as client:
            for copy in ("first", "second"):
                model.doc_string = copy  # Equal files would be one model.
                client.load(copy, model.SerializeToString(), precision=precision, kernels="onednn")
                steps = explain(daemon, copy, MODELS[name].cases()[case])
                caches.append(client.stats()["code_cache"])
        heavy = [step for step in steps if step["flops"] and step["operator"] != "Attend"]
        tuned = sum(step["backend"] == "onednn" and "ref" not in step["implementation"] for step in heavy)
        table.rows.append(
            {"precision": precision, "model": name, "case": case, "steps": len(heavy), "on oneDNN": tuned}
            | {"primitives": caches[0]["entries"], "MB": caches[0]["bytes"] / 1e6}
            | {"second model compiles": caches[1]["misses"] - caches[0]["misses"]}
        )
    if rows := table.rows:
        table.at_most("Steps not on oneDNN's tuned code", sum(x["steps"] - x["on oneDNN"] for x in rows), 0)
        table.at_most("Compiled for a second model", sum(x["second model compiles"] for x in rows), 0)
    return table


def other_layers(dtype: str) -> Graph:
    """The kinds that the suite lacks. Integer weights have seven bits, which oneDNN takes on every CPU."""
    random = np.random.default_rng(0)
    graph = Graph()

    def add(kind: str, x: list[int], weights: list[int], **attributes: Any) -> None:
        fed = graph.input(np.ones(x, "uint8" if dtype == "int8" else dtype))
        graph.output(graph.node(kind, fed, random.integers(-64, 65, weights).astype(dtype), **attributes))

    # Ours merge thin groups before the choice is made, unless their count is a prime.
    for channels, side, groups in ((64, 56, 31), (128, 28, 67), (256, 14, 131), (512, 7, 257)):
        image = [1, channels, side, side]
        if dtype == "int8":
            add("MatMulInteger", [side * 4, channels * 2], [channels * 2, channels * 8])
            add("ConvInteger", image, [channels * 4, channels, 1, 1])
            add("ConvInteger", image, [channels, channels, 3, 3], pads=[1] * 4)
        else:
            add("Conv", [1, groups, side, side], [groups * 3, 1, 3, 3], pads=[1] * 4, group=groups)
            add("Conv", [1, groups * 2, side, side], [groups * 2, 2, 3, 3], pads=[1] * 4, group=groups)
            add("ConvTranspose", image, [channels, 32, 3, 3], dilations=[2, 2])
    return graph


def kind_of(step: Step, nodes: list[onnx.NodeProto], weights: dict[str, list[int]]) -> str:
    """As engine/methods/filter.h has them. Our own kernels run three layers of MobileNet as one step."""
    convolutions = [node for node in nodes if node.op_type in CONVOLUTIONS]
    if len(convolutions) != 1:
        return "depthwise with its neighbours" if convolutions else "GEMM"
    (node,) = convolutions
    groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
    columns = step["shape"][1] // groups
    if node.op_type == "ConvTranspose":
        return "transposed"
    if groups > 1 and columns < 4:
        return "depthwise" if columns == 1 else "thin groups"
    return "pointwise" if np.prod(weights[node.input[1]][2:]) == 1 else "spatial"


def race_layers(settings: Settings, model: onnx.ModelProto, feed: Feed, precision: str) -> Iterator[Row]:
    """A row for each of our steps that oneDNN can run too."""
    nodes = {node.name: node for node in model.graph.node}
    weights = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    runs: dict[str, list[list[Step]]] = {backend: [] for backend in BACKENDS}
    with settings.daemon() as daemon, daemon.client() as client:
        for backend in BACKENDS:
            client.load(backend, model.SerializeToString(), precision=precision, kernels=backend)
        for backend, found in shuffled_rounds(runs, settings.seconds / 3):
            found.append(explain(daemon, backend, feed, "--profile"))

    def medians(backend: str) -> Iterator[tuple[Step, set[str], float]]:
        for same in zip(*runs[backend]):
            names = {same[0]["node"], *same[0]["fused"]} & set(nodes)
            yield same[0], names, median(step["duration_ns"] for step in same) / 1e6

    theirs = [(names, ms) for step, names, ms in medians("onednn") if step["backend"] == "onednn"]
    for step, names, ms in medians("own"):
        if step["flops"] and (rivals := [their_ms for others, their_ms in theirs if others & names]):
            kind = kind_of(step, [nodes[name] for name in names], weights)
            dtype = "int8" if step["precision"] == "int8" else precision
            yield {"type": dtype, "kind": kind, "oneDNN": sum(rivals), "ours": ms}


def backends(settings: Settings) -> Table:
    """oneDNN against our own kernels, layer by layer"""
    layers: list[Row] = []
    for precision in precisions():
        for name, case in SUITE:
            if settings.wants(name):
                model = MODELS[name]
                layers += race_layers(settings, onnx.load(model.path), model.cases()[case], precision)
    for dtype, precision in [*product(["float32"], precisions()), ("int8", "f32")]:
        graph = other_layers(dtype)
        layers += race_layers(settings, graph.typed_model(), graph.feeds, precision)

    by_kind = defaultdict(list)
    for layer in layers:
        by_kind[layer["type"], layer["kind"]].append(layer)
    table = Table("The two back ends, by kind of layer (total ms)")
    for (precision, kind), members in sorted(by_kind.items()):
        theirs, ours = (sum(layer[side] for layer in members) for side in ("oneDNN", "ours"))
        each = [layer["oneDNN"] / layer["ours"] for layer in members]
        table.rows.append(
            {"type": precision, "kind": kind, "layers": len(members), "oneDNN": theirs, "ours": ours}
            | {"our speed-up": theirs / ours, "lowest": min(each), "highest": max(each)}
            | {"auto should take": "own" if theirs / ours >= 1.05 else "onednn"}
        )
    table.notes.append("The choice is the table `ours_is_faster` in engine/methods/table.c.")
    return table


def time_on(cores: int, step: Step) -> float:
    """A step's units are taken as equal, and each core does a whole number of them."""
    alone, units = float(step["duration_ns"]), int(step["units"])
    return min(alone, alone * ceil(units / cores) / units + TEAM_ROUND_NS)


def cores(settings: Settings) -> Table:
    """An estimate of the speed-up that 8, 32 and 64 cores would allow"""
    table = Table("Speed-up over one core, as estimated from a profile on one core")
    for name, case in SUITE:
        if not settings.wants(name):
            continue
        with Daemon("--threads", 1, build=settings.build) as daemon, daemon.client() as client:
            client.load(name, str(MODELS[name].path))
            steps = explain(daemon, name, MODELS[name].cases()[case], "--profile")
        total = sum(step["duration_ns"] for step in steps)
        divisible = sum(step["duration_ns"] for step in steps if step["units"] >= ENOUGH_UNITS)
        table.rows.append(
            {"model": name, "case": case, "one core, ms": total / 1e6, "divisible": divisible / total}
            | {f"{count} cores": total / sum(time_on(count, step) for step in steps) for count in CORES}
        )
    if table.rows:
        lowest = min(row["divisible"] for row in table.rows)
        table.at_least(f"Lowest share of the time in steps of {ENOUGH_UNITS} units or more", lowest, 0.9)
    table.notes.append(
        "An upper bound: it leaves out memory bandwidth, and what each thread stages for itself."
    )
    return table
