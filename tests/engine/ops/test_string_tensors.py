"""Strings through the operators that move, compare and convert them."""

import numpy as np
import pytest
from onnx import TensorProto

from support.graphs import Graph, check, constant, refusal, run, run_reference, single

WORDS = np.array([["", "pear", "naïve 字"], ["a\0b", "pear", "apple" * 50]], object)
PICKS = np.array([[1, 0, 1], [0, 0, 1]])
CUBE = np.array([f"s{number}" for number in range(16)], object).reshape(1, 4, 2, 2)


def texts(*values):
    return np.array(values, object)


def ints(*values):
    return constant(np.array(values, np.int64))


MOVES = {
    "Identity": ([WORDS], {}),
    "Reshape": ([WORDS, ints(3, 2)], {}),
    "Flatten": ([CUBE], {"axis": 2}),
    "Squeeze": ([CUBE], {}),
    "Unsqueeze": ([WORDS, ints(1)], {}),
    "Transpose": ([WORDS], {}),
    "Slice": ([WORDS, ints(2), ints(-9), ints(1), ints(-1)], {}),
    "Split": ([WORDS, ints(1, 2)], {"axis": 1, "outputs": 2}),
    "Expand": ([WORDS, ints(2, 2, 3)], {}),
    "Tile": ([WORDS, ints(2, 3)], {}),
    "Concat": ([WORDS, constant(WORDS[:, :1])], {"axis": 1}),
    "Gather": ([constant(WORDS), PICKS], {"axis": 1}),
    "GatherElements": ([WORDS, PICKS], {}),
    "GatherND": ([WORDS, np.array([[1, 2], [0, 0]])], {}),
    "ScatterElements": ([WORDS, PICKS[:1], texts(["x", "y", "z"])], {}),
    "ScatterND": ([WORDS, np.array([[1, 2]]), texts("x")], {}),
    "Compress": ([WORDS, np.array([True, False, True])], {"axis": 1}),
    "Where": ([PICKS == 1, WORDS, constant(np.array("else", object))], {}),
    "Equal": ([WORDS, texts("", "pear", "apple" * 49 + "applE")], {}),
    "OneHot": ([PICKS, constant(np.int64(3)), texts("off", "on")], {}),
    "ReverseSequence": ([WORDS, np.array([2, 1, 2])], {}),
    "Shape": ([WORDS], {}),
    "Size": ([WORDS], {}),
}


@pytest.mark.parametrize("kind", MOVES)
def test_an_operator_agrees_with_onnx_runtime(client, kind):
    inputs, attributes = MOVES[kind]
    check(client, single(kind, *inputs, **attributes))


def test_what_onnx_runtime_has_no_kernel_for(client):
    pads = ints(0, 1, 1, 0)
    for fill, given in (("", None), ("-", np.array("-", object))):
        padded = np.pad(WORDS, ((0, 1), (1, 0)), constant_values=fill)
        check(client, single("Pad", WORDS, pads, given), [padded])
    check(client, single("Pad", WORDS, pads, mode="edge"), [np.pad(WORDS, ((0, 1), (1, 0)), "edge")])
    check(client, single("Trilu", WORDS), [np.where(np.triu(np.ones((2, 3))), WORDS, "")])
    check(client, single("NonZero", WORDS), [np.array(np.nonzero(WORDS != ""))])
    blocks = single("DepthToSpace", CUBE, blocksize=2)
    check(client, blocks, run_reference(blocks))


@pytest.mark.parametrize("count", [0, 1, 2, 7, 30000])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(client, count, is_sorted):
    numbers = np.random.default_rng(count).integers(0, count // 2 + 1, count)
    words = np.array([f"é{number}"[: number % 7] for number in numbers], object)
    check(client, single("Unique", words, sorted=is_sorted, outputs=4))


@pytest.mark.parametrize(
    "numbers",
    [
        np.array([0.1, -0.0, 1e20, 1 / 3, np.nan, np.inf, -np.inf], np.float32),
        np.array([0.1, 1e-300, 123456789.125]),
        np.array([0, -(2**63), 2**63 - 1]),
        np.array([2**64 - 1], np.uint64),
        np.array([-128, 7], np.int8),
        np.array([True, False]),
    ],
    ids=lambda numbers: numbers.dtype.name,
)
def test_numbers_are_cast_to_strings_as_in_onnx_runtime(client, numbers):
    check(client, single("Cast", numbers, to=TensorProto.STRING))
    check(client, single("Cast", constant(numbers), to=TensorProto.STRING))
    check(client, single("CastLike", numbers, WORDS))


def test_strings_are_cast_to_numbers_as_in_onnx_runtime(client):
    check(client, single("Cast", texts("1e3", " -2.5", "NaN", "+INF", "-inf"), to=TensorProto.FLOAT))
    for to in (TensorProto.INT64, TensorProto.UINT8, TensorProto.BOOL, TensorProto.STRING):
        check(client, single("Cast", texts("0", "12", "2.7", "+3"), to=to))
    assert '"pear" is no number' in refusal(client, single("Cast", texts("pear"), to=TensorProto.FLOAT))
    assert "no number of type int64" in refusal(client, single("Cast", texts("9" * 30), to=TensorProto.INT64))


def test_strings_split_an_elementwise_chain(client):
    graph = Graph()
    spelt = graph.node("Cast", graph.node("Neg", graph.input(PICKS)), to=TensorProto.STRING)
    picked = graph.node("Where", graph.node("Equal", spelt, texts("-1")), texts("40"), spelt)
    check(client, graph.output(graph.node("Neg", graph.node("Cast", picked, to=TensorProto.FLOAT))))


def test_a_shape_follows_the_strings_of_each_request(client):
    graph = Graph()
    shape = graph.node("Cast", graph.input(texts("2", "3")), to=TensorProto.INT64)
    model = graph.output(graph.node("Reshape", PICKS, shape)).typed_model()
    client.load("steered", model.SerializeToString())
    for dims in ((2, 3), (3, 2), (6, 1)):
        assert client.infer("steered", {"x0": texts(*map(str, dims))})[graph.outputs[0]].shape == dims
    client.unload("steered")


@pytest.mark.parametrize(
    "graph",
    [
        single("Add", WORDS, WORDS),
        single("Less", WORDS, constant(WORDS)),
        single("ReduceSum", constant(WORDS)),
        single("MatMul", np.ones((2, 2), np.float32), constant(WORDS)),
        single("BitCast", WORDS, to=TensorProto.INT64, opset=26),
        single("BitCast", PICKS, to=TensorProto.STRING, opset=26),
        single("EyeLike", WORDS),
        single("ScatterElements", WORDS, PICKS, WORDS, reduction="add"),
        single("Concat", WORDS, PICKS, axis=0),
        single("Where", PICKS == 1, WORDS, PICKS),
        single("Gather", PICKS, WORDS),
    ],
    ids=lambda graph: graph.outputs[0],
)
def test_a_string_is_never_taken_for_a_number(client, graph):
    assert "string" in refusal(client, graph)


def test_strings_leave_only_through_an_output_that_declares_them(client):
    with pytest.raises(Exception, match="holds strings, but is not declared so"):
        run(client, single("Identity", WORDS), like=[PICKS])


def test_repeating_a_long_string_is_bounded(client):
    long, twin = texts("x" * (8 << 20)), texts("x" * (8 << 20))
    assert "over the limit of 1" in refusal(client, single("Expand", long, ints(10**6)))
    graph = Graph()
    repeated = graph.node("Gather", graph.input(long), graph.input(np.zeros(10**6, np.int64)))
    graph.output(graph.node("Equal", repeated, graph.input(twin)))
    assert "compare more than the limit" in refusal(client, graph)
