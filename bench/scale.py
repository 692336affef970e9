"""Cost at ten times the usual size. It should grow no faster than the work."""

from __future__ import annotations

import resource
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.memory import megabytes
from bench.method import elapsed_ms
from bench.report import Settings, Table
from bench.texts import text
from support.daemon_process import Daemon
from zoo import MODELS

WIDTH = 64
ROW = {"x": np.ones((1, WIDTH), np.float32)}
Work = Callable[[], object]


def save_chain(path: Path, nodes: int, seed: int = 0) -> str:
    """Layers of MatMul, Add, Tanh and a residual Add, each with weights of its own."""
    random = np.random.default_rng(seed)
    steps, weights, value = [], [], "x"
    for layer in range(nodes // 4):
        for name, shape in ((f"w{layer}", (WIDTH, WIDTH)), (f"b{layer}", (WIDTH,))):
            weights.append(numpy_helper.from_array(random.normal(0, 0.01, shape).astype(np.float32), name))
        steps += [
            helper.make_node("MatMul", [value, f"w{layer}"], [f"product{layer}"]),
            helper.make_node("Add", [f"product{layer}", f"b{layer}"], [f"sum{layer}"]),
            helper.make_node("Tanh", [f"sum{layer}"], [f"tanh{layer}"]),
            helper.make_node("Add", [f"tanh{layer}", value], [value := f"y{layer}"]),
        ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", WIDTH])] for name in ("x", value)
    ]
    graph = helper.make_graph(steps, "chain", ends[0], ends[1], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return str(path)


def save_long_minilm(path: Path, positions: int) -> str:
    """MiniLM with its table of positions repeated, so that it takes longer texts."""
    model = onnx.load(MODELS["minilm"].path)
    constants = [
        attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t")
    ]
    for tensor in [*model.graph.initializer, *constants]:
        if list(tensor.dims) == [1, 512]:
            tensor.CopyFrom(numpy_helper.from_array(np.arange(positions)[None] % 512, tensor.name))
    onnx.save(model, path)
    return str(path)


def graph_nodes(daemon: Daemon, stack: ExitStack, folder: Path, size: int) -> Work:
    """Nodes in a graph: load and run"""
    client, path = stack.enter_context(daemon.client()), save_chain(folder / "chain.onnx", size)
    return lambda: (client.load("chain", path), client.infer("chain", ROW))


def loaded_models(daemon: Daemon, stack: ExitStack, folder: Path, size: int) -> Work:
    """Models: load and run each"""
    client = stack.enter_context(daemon.client())
    paths = {f"m{index}": save_chain(folder / f"{index}.onnx", 40, index) for index in range(size)}
    return lambda: [(client.load(name, path), client.infer(name, ROW)) for name, path in paths.items()]


def connections(daemon: Daemon, stack: ExitStack, folder: Path, size: int) -> Work:
    """Open connections: connect and run on each"""
    stack.enter_context(daemon.client()).load("chain", save_chain(folder / "chain.onnx", 4))
    return lambda: [stack.enter_context(daemon.client()).infer("chain", ROW) for _ in range(size)]


def tokens(daemon: Daemon, stack: ExitStack, folder: Path, size: int) -> Work:
    """Tokens in one MiniLM text (attention's work is quadratic)"""
    client = stack.enter_context(daemon.client())
    client.load("minilm", save_long_minilm(folder / "long.onnx", 5120))
    client.infer("minilm", text(1, 128))
    return lambda: client.infer("minilm", text(1, size))


def batch(daemon: Daemon, stack: ExitStack, folder: Path, size: int) -> Work:
    """MiniLM texts of 128 tokens in a batch"""
    client = stack.enter_context(daemon.client())
    client.load("minilm", str(MODELS["minilm"].path))
    client.infer("minilm", text(1, 128))
    return lambda: client.infer("minilm", text(size, 128))


SIZES = [
    (graph_nodes, 2000, 20000),
    (loaded_models, 20, 200),
    (connections, 200, 2000),
    (tokens, 512, 5120),
    (batch, 26, 256),
]


def ten_times(settings: Settings) -> Table:
    """Time and peak memory at the usual size and at ten times that"""
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    table = Table("Ten times the usual size")
    for prepare, *sizes in SIZES:
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder, settings.daemon() as daemon, ExitStack() as stack:
                time_ms = elapsed_ms(prepare(daemon, stack, Path(folder), size))
                peak_mb = megabytes(daemon.pid, "status", "VmHWM")
            table.rows.append({"what": prepare.__doc__, "size": size, "ms": time_ms, "peak RSS, MB": peak_mb})
        table.rows[-1]["time ratio"] = table.rows[-1]["ms"] / table.rows[-2]["ms"]
    return table
