"""Fused attention gives the plain operators' answer where masks hide whole rows, or numbers are not finite."""

import numpy as np

from support.draw import draws
from support.graphs import Graph, check, run
from support.plans import operators

F32 = np.float32
LOWEST = np.finfo(F32).min


def draw_visible(draw, queries, keys):
    """Causal, padded on either side, or both. Some queries see nothing."""
    columns = np.arange(keys)
    ends, starts = draw.rng.integers(0, keys + 1, [2, 2, 1, 1, 1])
    padded = (columns < ends) & (columns >= starts * draw.chance(0.2))
    causal = columns <= np.arange(queries)[:, None]
    return draw.choice([padded, causal, padded & causal])


def spoil(draw, array, chance):
    if draw.chance(chance):
        array.flat[draw.integer(0, array.size - 1)] = draw.choice([np.nan, np.inf, -np.inf])
    return array


def edit_scores(draw, graph, scores, queries, keys):
    kind, hidden = draw.choice(["mask", "mask", "fill", "bias"]), F32(draw.choice([-np.inf, LOWEST]))
    if kind == "bias":
        return graph.node("Add", scores, graph.input(spoil(draw, draw.array([2, queries, keys]), 0.5)))
    visible = draw_visible(draw, queries, keys)
    if kind == "fill":
        return graph.node("Where", graph.input(visible), scores, hidden)
    return graph.node("Add", scores, graph.input(np.where(visible, F32(0), hidden)))


def test_extremes_give_the_plain_answer(daemon, client):
    for draw in draws(120):
        queries, keys, size = draw.choice([1, 5, 40]), draw.choice([7, 40, 70]), draw.choice([3, 16, 20])
        shapes = [2, 2, queries, size], [2, 2, size, keys], [2, 2, keys, size]
        graph = Graph()
        q, k, v = (spoil(draw, draw.array(shape), 0.4) for shape in shapes)
        if draw.chance():
            transposed_keys = graph.node("Transpose", graph.input(k.swapaxes(2, 3).copy()), perm=[0, 1, 3, 2])
        else:
            transposed_keys = graph.input(k)
        scores = graph.node("MatMul", graph.input(q), transposed_keys)
        for _ in range(draw.integer(1, 3)):
            scores = edit_scores(draw, graph, scores, queries, keys)
        weights = graph.node("Softmax", scores, axis=-1)
        if draw.chance(0.3):
            weights = graph.node("Where", graph.node("IsNaN", weights), F32(0), weights)
        graph.output(graph.node("MatMul", weights, graph.input(v)))
        check(client, graph, run(client, graph, optimize="none"), optimize=["all"])
    assert operators(daemon, graph) == ["Attend"]
