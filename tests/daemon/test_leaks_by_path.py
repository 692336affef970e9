"""Runs test_leaks.c, which fails each allocation in turn, on a model for each of the engine's main paths."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

from support.daemon_process import ROOT
from support.graphs import Graph, random_array
from support.workloads import BOOL, FLOAT, INT64, Perceptron, declare

RNG = np.random.default_rng(0)


def weights(*shape, dtype=np.float32):
    return random_array(RNG, shape, dtype)


def transformer():
    graph = Graph(opset=20)
    hidden = graph.node(
        "Gather", weights(10, 32), graph.input(np.zeros((1, 3), np.int64), ["batch", "length"])
    )

    def heads(order):
        split = graph.node("Reshape", graph.node("MatMul", hidden, weights(32, 32)), np.array([0, 0, 2, 16]))
        return graph.node("Transpose", split, perm=order)

    scores = graph.node("Softmax", graph.node("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), axis=-1)
    mixed = graph.node("Transpose", graph.node("MatMul", scores, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    merged = graph.node("Add", graph.node("Reshape", mixed, graph.node("Shape", hidden)), hidden)
    normal = graph.node("LayerNormalization", merged, weights(32), weights(32))
    return graph.output(
        graph.node("Gelu", graph.node("Gemm", graph.node("Flatten", normal, axis=2), weights(32, 9000)))
    )


def quantised():
    graph = Graph()
    values, scale, zero = graph.nodes("DynamicQuantizeLinear", graph.input(weights(2, 32)), outputs=3)
    product = graph.node("MatMulInteger", values, weights(32, 16, dtype=np.int8), zero)
    return graph.output(graph.node("Mul", graph.node("Cast", product, to=FLOAT), scale))


def data_dependent():
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["again"]),
            helper.make_node("Exp", ["last"], ["next"]),
            helper.make_node("Neg", ["next"], ["kept"]),
        ],
        "body",
        [declare("round", INT64, []), declare("go", BOOL, []), declare("last", FLOAT, None)],
        [declare("again", BOOL, []), declare("next", FLOAT, None), declare("kept", FLOAT, None)],
    )
    graph = Graph()
    last, every = graph.nodes(
        "Loop", np.array(2), np.array(True), graph.input(weights(4)), outputs=2, body=body
    )
    return graph.output(every, graph.node("Cast", graph.node("NonZero", last), to=FLOAT))


@pytest.mark.parametrize(
    "build",
    [transformer, quantised, data_dependent, None],
    ids=lambda build: getattr(build, "__name__", "external"),
)
def test_nothing_leaks_and_each_allocation_can_fail(build_dir, tmp_path, build):
    program, path = build_dir / "tests/daemon/test_leaks", tmp_path / "model.onnx"
    if not program.exists():
        pytest.skip(f"{program} is not built")
    if build:
        onnx.save(build().typed_model(), path)
    else:
        Perceptron(width=16, layers=2).save_with_external_data(path)
    result = subprocess.run(
        [program, path], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert result.returncode == 0, result.stdout
