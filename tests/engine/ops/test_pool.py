"""The pools against ONNX Runtime."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, refusal, single
from support.windows import CHANNELS, draw_window


def random_pool(draw, kind, dtype="float32", outputs=1, **attributes):
    window = draw_window(draw, wide_pads=False)
    if "auto_pad" not in window.attributes:
        attributes["ceil_mode"] = draw.integer(0, 1)
    graph = Graph(22)
    x = draw.value(graph, [draw.integer(1, 2), draw.choice(CHANNELS), *window.sizes], dtype)
    attributes.update(window.attributes, kernel_shape=window.kernel)
    return graph.output(*graph.nodes(kind, x, outputs=outputs, **attributes))


def test_max_pool(client):
    for draw in draws(60):
        check(client, random_pool(draw, "MaxPool", draw.dtype(["float32", "float64", "uint8", "int8"])))


def test_max_pool_indices(client):
    for draw in draws(30):
        check(client, random_pool(draw, "MaxPool", outputs=2, storage_order=draw.integer(0, 1)))


def test_average_pool(client):
    for draw in draws(60):
        check(client, random_pool(draw, "AveragePool", count_include_pad=draw.integer(0, 1)))


def test_lp_pool(client):
    for draw in draws(20):
        check(client, random_pool(draw, "LpPool", p=draw.integer(1, 3)))


@pytest.mark.parametrize(
    ("kind", "reduce"),
    [
        ("GlobalMaxPool", np.max),
        ("GlobalAveragePool", np.mean),
        ("GlobalLpPool", lambda x, **how: np.sqrt(np.sum(x * x, **how))),
    ],
)
def test_global_pools(client, kind, reduce):
    for draw in draws(20):
        x = draw.array(draw.shape(3, 6), draw.dtype(["float32", "float64"]))
        graph = Graph()
        graph.output(graph.node(kind, draw.feed(graph, x)))
        check(client, graph, [reduce(x, axis=tuple(range(2, x.ndim)), keepdims=True)])


def test_max_pool_keeps_infinities(client):
    x = np.array([[[-np.inf, -np.inf, np.inf, 1]]], "float32")
    check(client, single("MaxPool", x, kernel_shape=[2], strides=[2]), [x[:, :, ::2]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_wins_in_max_pools(client, dtype):
    for draw in draws(6):
        x = draw.array([2, draw.choice(CHANNELS), 12], dtype)
        x[draw.rng.random(x.shape) < 0.4] = -np.inf
        x[draw.rng.random(x.shape) < 0.1] = np.nan
        windows = x.reshape(*x.shape[:2], 4, 3)
        indices = windows.argmax(-1) + np.arange(0, x.size, 3).reshape(windows.shape[:3])
        for expected in ([windows.max(-1)], [windows.max(-1), indices]):
            check(
                client, single("MaxPool", x, outputs=len(expected), kernel_shape=[3], strides=[3]), expected
            )
        check(client, single("GlobalMaxPool", x), [x.max(-1, keepdims=True)])


def test_max_unpool_undoes_max_pool(client):
    for draw in draws(10):
        kernel = [draw.integer(1, 3) for _ in range(draw.integer(1, 3))]
        graph = Graph()
        x = draw.value(graph, [2, 3] + [taps * draw.integer(1, 4) for taps in kernel])
        pooled = graph.nodes("MaxPool", x, outputs=2, kernel_shape=kernel, strides=kernel)
        check(client, graph.output(graph.node("MaxUnpool", *pooled, kernel_shape=kernel, strides=kernel)))


def test_max_unpool_counts_its_indices_in_the_output_shape(client):
    for draw in draws(3):
        graph, window = Graph(), {"kernel_shape": [2, 2], "strides": [2, 2]}
        pooled = graph.nodes("MaxPool", draw.value(graph, [2, 3, 5, 7]), outputs=2, **window)
        check(client, graph.output(graph.node("MaxUnpool", *pooled, [2, 3, 5, 7], **window)))


def test_refusals_name_the_cause(client):
    x = np.ones([1, 1, 2], "float32")
    assert "kernel_shape is required" in refusal(client, single("MaxPool", x))
    assert "the window spans 3" in refusal(client, single("AveragePool", x, kernel_shape=[3]))
    assert "int32" in refusal(client, single("MaxPool", x.astype("int32"), kernel_shape=[1]))
    indices = np.array([[[0, 4]]])
    assert "index 4 is outside" in refusal(client, single("MaxUnpool", x, indices, kernel_shape=[2]))
    flat = single("MaxUnpool", x, indices, constant([1, 5]), kernel_shape=[2])
    assert "expected 3 axes" in refusal(client, flat)
