import numpy as np
import pytest

from support.graphs import Graph, check
from support.plans import operators

F32 = np.float32
RNG = np.random.default_rng(0)


def spelled_out(form="divide", axis=-1, power=2, scale_shape=(24,), dtype=F32, shares_root=False):
    graph = Graph(18)
    x = graph.input(RNG.standard_normal([2, 24, 24]).astype(dtype))
    wide = graph.node("Cast", x, to=1) if form == "widened" else x
    square = graph.node("Mul", x, x) if form == "product" else graph.node("Pow", wide, dtype(power))
    root = graph.node("Sqrt", graph.node("Add", graph.node("ReduceMean", square, [axis]), dtype(1e-3)))
    if form == "divide":
        normal = graph.node("Div", x, root)
    else:
        inverse = graph.node("Reciprocal", root) if form == "product" else graph.node("Div", dtype(1), root)
        normal = graph.node("Mul", x, inverse)
    graph.output(graph.node("Mul", RNG.standard_normal(scale_shape).astype(dtype), normal))
    return graph.output(root) if shares_root else graph


@pytest.mark.parametrize("form", ["divide", "product", "inverse", "widened"])
def test_each_spelling_is_one_step(daemon, client, form):
    graph = spelled_out(form)
    assert operators(daemon, graph) == ["RmsNorm"]
    check(client, graph)


@pytest.mark.parametrize(
    "change",
    [
        {"axis": 1},
        {"power": 4},
        {"scale_shape": (24, 1)},
        {"scale_shape": (1, 1, 1, 24)},
        {"dtype": np.float64},
        {"shares_root": True},
    ],
    ids=str,
)
def test_near_misses_keep_their_meaning(daemon, client, change):
    graph = spelled_out(**change)
    assert "RmsNorm" not in operators(daemon, graph)
    check(client, graph)
