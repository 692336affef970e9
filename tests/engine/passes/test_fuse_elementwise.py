import numpy as np
from onnx import TensorProto

from support.draw import draws
from support.graphs import Graph, check, refusal
from support.plans import operators

X = np.linspace(-2, 2, 64 * 500, dtype=np.float32).reshape(64, 500)


def add_random_node(draw, graph, values):
    """Every result is continuous in the inputs and stays small, so that rounding errors do too."""
    a, b, c = (draw.choice(values[-draw.choice([1, 3, 20]) :]) for _ in "abc")
    form = draw.integer(0, 7)
    if form < 2:
        return graph.node(draw.choice(["Add", "Sub", "Max", "Min"]), a, b)
    if form == 2:
        return graph.node("Mul", graph.node("Tanh", a), b)
    if form == 3:
        return graph.node(draw.choice(["Abs", "Neg", "Sin", "Softsign", "Elu"]), a)
    if form == 4:
        return graph.node("Pow", graph.node("Clip", a, np.float32(-1), np.float32(1)), np.float32(3))
    if form == 5:
        return graph.node(
            "Where", graph.node("Greater", a, b), graph.node("Add", c, a), graph.node("Add", c, b)
        )
    if form == 6:
        return graph.node("Cast", graph.node("Cast", a, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)
    return graph.node("Div", a, np.float32(draw.rng.uniform(1, 3)))


def test_random_formulas(client):
    for draw in draws(120):
        graph, shape = Graph(), draw.shape(empty=True)
        values = [draw.value(graph, draw.broadcastable(shape)) for _ in range(draw.choice([1, 2, 3, 12]))]
        for _ in range(draw.integer(2, 20)):
            values.append(add_random_node(draw, graph, values))
        check(client, graph.output(*sorted({values[-1], draw.choice(values[-3:])})), atol=1e-4)


def test_a_chain_with_branches_is_one_step(daemon, client):
    graph = Graph()
    shifted = graph.node("Sub", graph.input(X), graph.input(X[0]))
    graph.output(graph.node("Add", graph.node("Sin", shifted), graph.node("Abs", shifted)))
    assert operators(daemon, graph) == ["ElementwiseChain"]
    check(client, graph)


def test_a_value_that_is_read_elsewhere_ends_a_chain(daemon, client):
    graph = Graph()
    shared = graph.node("Sin", graph.node("Neg", graph.input(X)))
    graph.output(shared, graph.node("Abs", shared))
    assert operators(daemon, graph) == ["ElementwiseChain", "Abs"]
    check(client, graph)


def test_a_costly_part_is_not_repeated_by_broadcasting(daemon, client):
    for gate, expected in [(X, ["ElementwiseChain"]), (X[:, :1].copy(), ["Sin", "Mul"])]:
        graph = Graph()
        graph.output(graph.node("Mul", graph.node("Sin", graph.input(gate)), graph.input(X)))
        assert operators(daemon, graph) == expected
        check(client, graph)


def test_a_chain_with_too_many_conversions_runs_as_its_parts(client):
    graph, x = Graph(), np.arange(-100, 100, dtype=np.int8)
    total = value = graph.input(x)
    for _ in range(12):
        total = graph.node("Add", total, value)
    check(client, graph.output(total), [x * np.int8(13)])


def test_an_error_names_the_part_at_fault(client):
    graph = Graph()
    wrong = graph.node("Mul", graph.node("Neg", graph.input(X)), graph.input(X.T))
    assert "(Mul)" in refusal(client, graph.output(graph.node("Abs", wrong)))
