"""A quantised function of one tensor becomes a table, and nothing else does."""

import numpy as np
import pytest

from support.graphs import Graph, check
from support.plans import operators

F = np.float32
LEVELS = np.arange(2 * 3 * 5 * 200).reshape(2, 3, 5, 200)


def requantized(node, x, scale, zero):
    return node("DequantizeLinear", node("QuantizeLinear", x, F(scale), zero), F(scale), zero)


@pytest.mark.parametrize("result_zero", [np.uint8(9), np.int8(-100)])
@pytest.mark.parametrize("zero", [np.uint8(120), np.int8(-3)])
def test_swish_is_one_step(daemon, client, zero, result_zero):
    graph = Graph()
    node = graph.node
    strided = node("Transpose", graph.input(LEVELS.astype(zero.dtype)), perm=[0, 3, 1, 2])
    x = node("DequantizeLinear", strided, F(0.043), zero)
    swish = node("Mul", x, requantized(node, node("Sigmoid", x), 1 / 255.3, np.uint8(0)))
    result = node("QuantizeLinear", node("Add", swish, F(0.1)), F(0.0217), result_zero)
    check(client, graph.output(result))
    assert [kind for kind in operators(daemon, graph) if kind != "Copy"] == ["Lookup"]


@pytest.mark.parametrize("other", ["vector", "higher rank", "other bytes"])
def test_a_second_operand_prevents_it(daemon, client, other):
    graph, zero = Graph(), np.uint8(120)
    x, y = (
        graph.node("DequantizeLinear", graph.input(levels.astype(np.uint8)), F(0.043), zero)
        for levels in (LEVELS, LEVELS // 3)
    )
    operand = {"vector": np.arange(200, dtype=F), "higher rank": np.ones([1] * 5, F), "other bytes": y}[other]
    check(client, graph.output(graph.node("QuantizeLinear", graph.node("Max", x, operand), F(0.0517), zero)))
    assert "Lookup" not in operators(daemon, graph)
