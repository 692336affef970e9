import numpy as np
import pytest

from support.draw import FLOATS, draws
from support.graphs import Graph, check, constant, refusal, single
from support.plans import operators

F32 = np.float32


def draw_term(draw, sizes, batch):
    labels = [draw.choice(list(sizes)) for _ in range(draw.integer(0, 4))]
    shape = [sizes[label] for label in labels]
    if batch is not None and draw.chance(0.7):
        at = draw.integer(0, len(labels))
        labels[at:at], shape[at:at] = ["..."], draw.broadcastable(batch)
    return "".join(labels), shape


def test_random_equations(client):
    for draw in draws(120):
        sizes = {label: draw.choice([1, 2, 3, 5, 9]) for label in "aZbYc"}
        batch = [2, 3][: draw.integer(0, 2)] if draw.chance(0.3) else None
        terms, shapes = zip(*(draw_term(draw, sizes, batch) for _ in range(draw.integer(1, 3))))
        equation = ", ".join(terms)
        if draw.chance(0.8):
            kept = [label for label in sizes if label in equation and draw.chance()]
            equation += " -> " + "".join(draw.rng.permutation(kept + ["..."] * ("..." in equation)))
        dtype = draw.dtype([*FLOATS, "int32", "int64"])
        graph, arrays = Graph(), [draw.array(shape, dtype) for shape in shapes]
        graph.output(graph.node("Einsum", *(draw.feed(graph, each) for each in arrays), equation=equation))
        check(client, graph, [np.asarray(np.einsum(equation, *arrays), dtype)], atol=5e-4)


def test_a_projection_runs_as_a_dense_layer(daemon):
    graph = single(
        "Einsum", np.ones([2, 5, 32], F32), constant(np.ones([48, 32], F32)), equation="bld,kd->blk"
    )
    assert operators(daemon, graph) == ["Dense"]


@pytest.mark.parametrize("size", [0, 1, 2, 7, 128, 150])
def test_determinant(client, size):
    for draw in draws(3):
        x = draw.array([*[2, 3][: draw.integer(0, 2)], size, size], draw.dtype(FLOATS))
        x /= max(size / np.e, 1) ** 0.5
        check(client, single("Det", x), [np.linalg.det(x.astype(np.float64)).astype(x.dtype)], atol=0)


def test_a_singular_matrix_has_determinant_zero(client):
    check(client, single("Det", np.array([[0, 1, 2], [0, 3, 4], [0, 5, 6]], F32)), [F32(0)], atol=0)


M = np.ones([2, 3], F32)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("Einsum", M, equation="ij,jk"), "has 2 operands, but there are 1 inputs"),
        (single("Einsum", M, equation="ijk"), "shape [2, 3] has 3 labels"),
        (single("Einsum", M, equation="ii"), "sizes 2 and 3"),
        (single("Einsum", M, M.T, equation="ij,ij->"), "sizes 3 and 2"),
        (single("Einsum", M, equation="i+"), "must be a letter"),
        (single("Einsum", M, equation="ij->k"), "that no input has"),
        (single("Einsum", M, equation="ij->ii"), "repeats a label"),
        (single("Einsum", M, equation="...i..."), "two ellipses"),
        (single("Einsum", M, equation="...i->i"), "lacks the inputs' ellipsis"),
        (single("Einsum", M, equation="a" * 99), "more than 10 labels"),
        (single("Det", M), "not square"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    # With the output type given, the helper skips ONNX's shape inference, which some equations crash.
    assert cause in refusal(client, graph, like=[M])
