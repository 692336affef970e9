"""Tiny models whose one step would take minutes. Each is refused, or stops at its deadline."""

import numpy as np
import pytest

import inferd
from support.graphs import Graph, loaded

HUGE = 1 << 36


def failure_of(client, kind, shapes, *constants, dtype=np.float32, **attributes):
    graph = Graph()
    operands = [graph.node("Expand", graph.input(np.ones((), dtype)), shape) for shape in shapes]
    graph.output(graph.node(kind, *operands, *constants, **attributes))
    with loaded(client, graph.typed_model()) as name, pytest.raises(inferd.Error) as raised:
        client.infer(name, graph.feeds, timeout=0.5)
    return raised.value


@pytest.mark.parametrize(
    ("kind", "shapes", "dtype"),
    [
        ("MatMul", [[3, HUGE], [HUGE, 2]], np.float32),
        ("MatMul", [[1 << 31], [1 << 31]], np.float32),
        ("MatMul", [[3, HUGE], [HUGE, 2]], np.float64),
        ("MatMulInteger", [[3, HUGE], [HUGE, 2]], np.uint8),
        ("GlobalAveragePool", [[1, 1, HUGE, 0]], np.float32),
        ("GlobalMaxPool", [[1, 1, HUGE, 0]], np.float64),
    ],
)
def test_work_that_cannot_be_interrupted_has_a_limit(client, kind, shapes, dtype):
    error = failure_of(client, kind, shapes, dtype=dtype)
    assert error.code == "too_large"
    assert "cannot be interrupted" in str(error)


@pytest.mark.parametrize("kind", ["ReduceSum", "ReduceMax"])
def test_a_long_reduction_stops_at_its_deadline(client, kind):
    assert failure_of(client, kind, [[HUGE]]).code in ("deadline_exceeded", "too_large")
    assert client.ready()


@pytest.mark.parametrize(
    ("kind", "shapes", "settings"),
    [
        ("Inverse", [[4000, 4000]], {}),
        ("CausalConvWithState", [[1, 1, 1 << 21], [1, 1, 1 << 19]], {}),
        (
            "LinearAttention",
            [[1, 3000, 4096]] * 3,
            {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"},
        ),
        ("RNN", [[3000, 1, 1], [1, 3000, 1], [1, 3000, 3000]], {"domain": "", "dtype": np.float64}),
    ],
)
def test_one_long_row_or_matrix_stops_at_its_deadline(client, kind, shapes, settings):
    assert (
        failure_of(client, kind, shapes, **{"domain": "com.microsoft", **settings}).code
        == "deadline_exceeded"
    )
    assert client.ready()
