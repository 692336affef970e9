"""Subnormals, NaN and infinities through operators and the fusions around them."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, run, single
from support.windows import draw_weights

TINY = np.array([1e-45, 1e-40, 1.1e-38, 1.2e-38], "float32")
FLOOR = np.float32(1e-40)
ACTIVATIONS = ["Relu", "Clip", "LeakyRelu", "Gelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"]


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("Log", np.log),
        ("Sqrt", np.sqrt),
        ("Sign", np.sign),
        ("Ceil", np.ceil),
        ("Tanh", np.tanh),
        ("Relu", abs),
    ],
)
def test_subnormals_are_numbers(client, kind, function):
    many = np.tile(TINY, 50_000)
    check(client, single(kind, many), [function(many)], atol=0)
    check(client, single(kind, constant(TINY)), [function(TINY)], atol=0)


def test_exp_and_softmax_underflow_gradually(client):
    x = np.array([0, -88, -95, -100, -110, -1e4, -np.inf], "float32")
    for kind in ("Exp", "Softmax"):
        check(client, single(kind, x), [np.exp(x.astype("float64")).astype("float32")], atol=2e-45)


@pytest.mark.parametrize("product", ["MatMul", "Conv"])
@pytest.mark.parametrize("floor", ["Add", "Max", "Clip"])
def test_a_subnormal_floor_behind_a_product_holds(client, product, floor):
    graph = Graph()
    weights = np.ones([64, 64] if product == "MatMul" else [64, 64, 1], "float32")
    silence = graph.node(product, graph.input(np.zeros([8, 64, 64], "float32")), weights)
    graph.output(graph.node("Log", graph.node(floor, silence, FLOOR)))
    check(client, graph, [np.full([8, 64, 64], np.log(FLOOR))])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_network_gives_nan_for_an_image_of_nan(client, activation):
    bounds = np.array([0, 6], "float32") if activation == "Clip" else []
    for draw in draws(1):
        graph = Graph()
        y = graph.input(np.full([1, 3, 24, 24], np.nan, "float32"))
        for shape, groups in [([16, 3, 3, 3], 1), ([16, 16, 3, 3], 1), ([16, 1, 3, 3], 16)]:
            y = graph.node("Conv", y, draw_weights(draw, shape), group=groups)
            y = graph.node("MaxPool", graph.node(activation, y, *bounds), kernel_shape=[2, 2])
        y = graph.node("MatMul", graph.node("Flatten", graph.node("GlobalMaxPool", y)), draw.array([16, 40]))
        graph.output(graph.node("Softmax", graph.node(activation, y, *bounds)))
        check(client, graph, [np.full([1, 40], np.nan, "float32")])


def gelu(graph, x):
    gate = graph.node("Add", graph.node("Erf", graph.node("Div", x, np.float32(2**0.5))), np.float32(1))
    return graph.node("Mul", graph.node("Mul", x, np.float32(0.5)), gate)


def swish(graph, x):
    return graph.node("Mul", x, graph.node("Sigmoid", x))


def hard_swish(graph, x):
    gate = graph.node("Clip", graph.node("Add", x, np.float32(3)), np.float32(0), np.float32(6))
    return graph.node("Mul", x, graph.node("Div", gate, np.float32(6)))


def layer_norm(graph, x):
    centred = graph.node("Sub", x, graph.node("ReduceMean", x, [-1]))
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), [-1])
    return graph.node("Div", centred, graph.node("Sqrt", graph.node("Add", variance, np.float32(1e-5))))


def rms_norm(graph, x):
    mean = graph.node("ReduceMean", graph.node("Pow", x, np.float32(2)), [-1])
    return graph.node("Div", x, graph.node("Sqrt", graph.node("Add", mean, np.float32(1e-5))))


def chain(graph, x):
    y = graph.node("Add", graph.node("Mul", x, np.float32(0)), graph.node("Relu", x))
    return graph.node("Min", graph.node("Tanh", y), graph.node("Exp", x))


def dense(graph, x):
    return graph.node("Relu", graph.node("MatMul", x, np.eye(37, 21, dtype="float32")))


@pytest.mark.parametrize("formula", [gelu, swish, hard_swish, layer_norm, rms_norm, chain, dense])
def test_fusions_give_the_plain_answer(client, formula):
    values = [np.nan, np.inf, -np.inf, 1e6, -1e6, -9999, 1e30, np.finfo("float32").min, 1e-40]
    for draw in draws(2):
        x = draw.array([len(values) + 1, 37])
        x[range(len(values)), draw.rng.integers(0, 37, len(values))] = values
        x[-1] += 100
        graph = Graph()
        graph.output(formula(graph, graph.input(x)))
        fast, plain = (run(client, graph, optimize=level)[0] for level in ("all", "none"))
        np.testing.assert_allclose(fast, plain, rtol=1e-4, atol=1e-4)
