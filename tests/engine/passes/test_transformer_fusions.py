"""Each spelling becomes one step, each near miss does not, and all give ONNX Runtime's results."""

import numpy as np
import pytest

from support.graphs import Graph, check, random_array
from support.plans import operators, steps

F = np.float32
LOWEST = np.finfo(F).min


@pytest.fixture
def rng():
    return np.random.default_rng(4)


@pytest.fixture
def plan(daemon, client):
    def checked_operators(graph):
        check(client, graph, atol=5e-5)
        return operators(daemon, graph)

    return checked_operators


def linear(graph, rng, x, depth, columns):
    product = graph.node("MatMul", x, random_array(rng, (depth, columns)) / F(depth**0.5))
    return graph.node("Add", random_array(rng, (columns,)), product)


def erf_gate(node, x, root=2**0.5):
    return node("Add", node("Erf", node("Div", x, F(root))), F(1))


def tanh_gate(node, x, cube, weight=0.044715):
    return node(
        "Add", F(1), node("Tanh", node("Mul", node("Add", x, node("Mul", cube, F(weight))), F(0.7978846)))
    )


GATED = {
    "bert": lambda node, x: node("Mul", node("Mul", x, erf_gate(node, x)), F(0.5)),
    "half first": lambda node, x: node("Mul", node("Mul", x, F(0.5)), erf_gate(node, x)),
    "dynamo": lambda node, x: node("Mul", x, node("Mul", F(0.5), erf_gate(node, x))),
    "gpt2": lambda node, x: node("Mul", node("Mul", x, F(0.5)), tanh_gate(node, x, node("Pow", x, F(3)))),
    "cubed": lambda node, x: node(
        "Div", node("Mul", x, tanh_gate(node, x, node("Mul", x, node("Mul", x, x)))), F(2)
    ),
    "swish": lambda node, x: node("Mul", node("Sigmoid", x), x),
    "quick gelu": lambda node, x: node("Mul", x, node("Sigmoid", node("Mul", x, F(1.702)))),
    "hard swish": lambda node, x: node("Mul", x, node("HardSigmoid", x, alpha=1 / 6)),
    "relu6": lambda node, x: node(
        "Div", node("Mul", x, node("Clip", node("Add", x, F(3)), F(0), F(6))), F(6)
    ),
}
NEAR_MISSES = {
    "other root": lambda node, x: node("Mul", node("Mul", x, erf_gate(node, x, 1.42)), F(0.5)),
    "no half": lambda node, x: node("Mul", x, erf_gate(node, x)),
    "squared": lambda node, x: node("Mul", node("Mul", x, F(0.5)), tanh_gate(node, x, node("Pow", x, F(2)))),
    "other gate": lambda node, x: node("Mul", x, node("Sigmoid", node("Neg", x))),
    "other slope": lambda node, x: node("Mul", x, node("HardSigmoid", x)),
}


@pytest.mark.parametrize("name", [*GATED, *NEAR_MISSES])
def test_a_gated_activation_joins_its_dense_layer(plan, rng, name):
    graph = Graph()
    hidden = linear(graph, rng, graph.input(random_array(rng, (2, 7, 24))), 24, 70)
    graph.output((GATED | NEAR_MISSES)[name](graph.node, hidden))
    assert (plan(graph) == ["Dense"]) == (name in GATED)


@pytest.mark.parametrize(
    ("residual", "is_fused"), [((2, 7, 30), True), ((7, 30), False), ((3, 2, 7, 30), False)]
)
def test_a_residual_of_the_same_shape_joins_its_dense_layer(plan, rng, residual, is_fused):
    graph = Graph()
    hidden = linear(graph, rng, graph.input(random_array(rng, (2, 7, 24))), 24, 30)
    graph.output(graph.node("Add", graph.input(random_array(rng, residual)), graph.node("Relu", hidden)))
    assert (plan(graph) == ["DenseAdd"]) == is_fused


def test_a_layer_may_add_its_own_input(plan, rng):
    graph = Graph()
    x = graph.node("Neg", graph.input(random_array(rng, (40, 200))))
    graph.output(graph.node("Neg", graph.node("Add", linear(graph, rng, x, 200, 200), x)))
    assert "DenseAdd" in plan(graph)


def test_a_bias_can_add_axes(plan, rng):
    graph = Graph()
    product = graph.node("MatMul", graph.input(random_array(rng, (8,))), random_array(rng, (8, 5)))
    assert plan(graph.output(graph.node("Add", product, random_array(rng, (1, 1, 5))))) == ["Dense"]


def test_a_product_with_two_readers_keeps_its_value(plan, rng):
    graph = Graph()
    product = graph.node("MatMul", graph.input(random_array(rng, (3, 8))), random_array(rng, (8, 5)))
    assert len(plan(graph.output(graph.node("Relu", product), product))) == 2


@pytest.mark.parametrize(("count", "products"), [(3, 1), (6, 2)])
def test_layers_that_read_the_same_rows_are_merged(plan, rng, count, products):
    graph = Graph()
    x = graph.input(random_array(rng, (2, 5, 16)))
    for index in range(count):
        layer = (
            linear(graph, rng, x, 16, 9 + index)
            if index % 2
            else graph.node("MatMul", x, random_array(rng, (16, 9)))
        )
        graph.output(graph.node("Neg", layer))
    assert plan(graph).count("Dense") == products


@pytest.mark.parametrize(
    ("axis", "power", "scale", "is_fused"),
    [
        (-1, 2, (12,), True),
        (2, None, (1, 1, 12), True),
        (1, 2, (12,), False),
        (-1, 4, (12,), False),
        (-1, 2, (1, 1, 1, 12), False),
    ],
)
def test_a_spelled_out_layer_norm_is_one_step(plan, rng, axis, power, scale, is_fused):
    graph = Graph(opset=13)
    node = graph.node
    x = graph.input(random_array(rng, (2, 12, 12)))
    centred = node("Sub", x, node("ReduceMean", x, axes=[axis]))
    square = node("Pow", centred, F(power)) if power else node("Mul", centred, centred)
    normal = node("Div", centred, node("Sqrt", node("Add", node("ReduceMean", square, axes=[axis]), F(0.01))))
    graph.output(node("Add", node("Mul", random_array(rng, scale), normal), random_array(rng, (12,))))
    assert (plan(graph) == ["LayerNorm"]) == is_fused


@pytest.mark.parametrize(("kind", "apply"), [("Mul", np.multiply), ("Add", np.add)])
def test_a_term_along_another_axis_stays_out_of_a_layer_norm(client, rng, kind, apply):
    array, term = random_array(rng, (2, 12, 12)), random_array(rng, (12,))
    graph = Graph(opset=6)
    node = graph.node
    x = graph.input(array)
    centred = node("Sub", x, node("ReduceMean", x, axes=[2]), broadcast=1)
    variance = node("ReduceMean", node("Mul", centred, centred), axes=[2])
    normal = node("Div", centred, node("Sqrt", node("Add", variance, F(0.01), broadcast=1)), broadcast=1)
    graph.output(node(kind, normal, term, broadcast=1, axis=1))
    expected = (array - array.mean(2, keepdims=True)) / np.sqrt(array.var(2, keepdims=True) + F(0.01))
    check(client, graph, [apply(expected, term[:, None])])


def padding(lengths, hidden=LOWEST):
    return np.where(np.arange(37) < np.array(lengths)[:, None], F(0), F(hidden))[:, None, None]


CAUSAL = np.tril(np.ones((37, 37), bool))
SCORE_EDITS = {
    "none": lambda g, scores: scores,
    "padding": lambda g, scores: g.node("Add", g.node("Div", scores, F(3)), g.input(padding([37, 5]))),
    "all padding": lambda g, scores: g.node("Add", g.input(padding([0, 20])), scores),
    "causal": lambda g, scores: g.node(
        "Add", g.node("Where", CAUSAL, scores, LOWEST), g.input(padding([30, 37]))
    ),
    "masked fill": lambda g, scores: g.node("Where", g.input(padding([9, 37]) != 0), F(-np.inf), scores),
    "expanded fill": lambda g, scores: g.node(
        "Where", g.node("Expand", g.input(padding([9, 37]) != 0), g.node("Shape", scores)), LOWEST, scores
    ),
    "bias": lambda g, scores: g.node(
        "Add", scores, g.input(np.sin(np.arange(3 * 37 * 37, dtype=F)).reshape(3, 37, 37))
    ),
    "scale by head": lambda g, scores: g.node("Mul", scores, np.array([0.1, 0.2, 0.3], F).reshape(3, 1, 1)),
    "scale after mask": lambda g, scores: g.node(
        "Mul", g.node("Add", scores, g.input(padding([9, 37]))), F(2e-38)
    ),
}


def heads(graph, x, order):
    return graph.node("Transpose", graph.node("Reshape", x, np.array([0, 0, -1, 10])), perm=order)


def attention(
    rng, edit, weigh=lambda graph, scores: graph.node("Softmax", scores, axis=-1), shared_columns=30
):
    graph = Graph()
    x = graph.input(random_array(rng, (2, 37, 16)))
    q = graph.node("Mul", heads(graph, linear(graph, rng, x, 16, 30), [0, 2, 1, 3]), F(0.5))
    k = heads(graph, linear(graph, rng, x, 16, shared_columns), [0, 2, 3, 1])
    v = heads(graph, linear(graph, rng, x, 16, shared_columns), [0, 2, 1, 3])
    context = graph.node("MatMul", weigh(graph, edit(graph, graph.node("MatMul", q, k))), v)
    joined = graph.node("Reshape", graph.node("Transpose", context, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))
    return graph.output(linear(graph, rng, joined, 30, 16))


@pytest.mark.parametrize("name", SCORE_EDITS)
def test_attention_is_one_step_and_copies_nothing(plan, rng, name):
    assert plan(attention(rng, SCORE_EDITS[name])) == ["Dense", "Attend", "Dense"]


def folded_attention(rng, unfolded, masks, refolded=(6, 37, 37)):
    """The heads are part of the batch, and the queries are scaled before they are split, as in BART."""
    graph = Graph()
    node = graph.node
    q = node(
        "Reshape", node("Mul", graph.input(random_array(rng, (2, 3, 37, 8))), F(0.3)), np.array([6, 37, 8])
    )
    scores = node("MatMul", q, graph.input(random_array(rng, (6, 8, 37))))
    for mask in masks:
        masked = node(
            "Add", node("Reshape", scores, np.array(unfolded)), graph.input(random_array(rng, mask))
        )
        scores = node("Reshape", masked, np.array(refolded))
    weights = node("Softmax", scores, axis=-1)
    return graph.output(node("MatMul", weights, graph.input(random_array(rng, (1, 37, 8)))))


@pytest.mark.parametrize("masks", [[(2, 1, 37, 37)], [(3, 1, 37), (2, 1, 1, 37)]])
def test_heads_that_are_folded_into_the_batch(plan, rng, masks):
    assert plan(folded_attention(rng, (-1, 3, 37, 37), masks)) == ["Attend"]


@pytest.mark.parametrize(
    ("unfolded", "mask", "refolded"),
    [
        ((2, 37, 3, 37), (3, 37), (6, 37, 37)),
        ((2, 3, 37, 37), (37,), (3, 2, 37, 37)),
        ((6, 1, 37, 37), (2, 1, 1), (12, 37, 37)),
    ],
)
def test_a_reshape_that_does_more_than_unfold_heads_is_run(plan, rng, unfolded, mask, refolded):
    assert "Attend" not in plan(folded_attention(rng, unfolded, [mask], refolded))


def test_heads_can_share_their_keys_and_values(plan, rng):
    assert plan(attention(rng, SCORE_EDITS["causal"], shared_columns=10)) == ["Dense", "Attend", "Dense"]


def test_a_query_that_sees_no_key_can_get_zeroes(plan, rng):
    def guarded(graph, scores):
        weights = graph.node("Softmax", scores, axis=-1)
        return graph.node("Where", graph.node("IsNaN", weights), F(0), weights)

    graph = attention(
        rng, lambda g, scores: g.node("Add", scores, g.input(padding([0, 7], -np.inf))), guarded
    )
    assert plan(graph) == ["Dense", "Attend", "Dense"]


def test_a_softmax_over_queries_is_no_attention(plan, rng):
    assert "Attend" not in plan(
        attention(rng, SCORE_EDITS["none"], lambda g, scores: g.node("Softmax", scores, axis=2))
    )


def test_weights_that_are_an_output_are_computed(plan, rng):
    def exposed(graph, scores):
        return graph.output(graph.node("Softmax", scores, axis=-1)).outputs[0]

    assert "Softmax" in plan(attention(rng, SCORE_EDITS["none"], exposed))


def test_a_step_names_the_nodes_in_it(daemon, rng):
    fused = steps(daemon, attention(rng, SCORE_EDITS["padding"]))[1]
    kinds = sorted(name.rstrip("0123456789") for name in {fused["node"], *fused["fused"]})
    assert kinds == ["Add", "Div", "MatMul", "MatMul", "Mul", "Softmax"]


@pytest.mark.parametrize("queries", [1, 2])
def test_a_decoders_step_is_one_step_too(plan, rng, queries):
    graph = Graph()
    q, k, v = (graph.input(random_array(rng, (2, 3, count, 20))) for count in (queries, 37, 37))
    keys = graph.node("Mul", graph.node("Transpose", k, perm=[0, 1, 3, 2]), F(0.3))
    scores = graph.node("Add", graph.node("MatMul", q, keys), graph.input(padding([0, 30], -np.inf)))
    weights = graph.node("Softmax", scores, axis=-1)
    guarded = graph.node("Where", graph.node("IsNaN", weights), F(0), weights)
    assert plan(graph.output(graph.node("MatMul", guarded, v))) == ["Attend"]
