"""A convolution's result is channels-last, and at precision bf16 it is narrow, if the CPU allows."""

import numpy as np
import pytest
from onnx import TensorProto

from support.graphs import Graph, assert_close, run, run_onnxruntime

CHANNELS = 16
TWO = np.float32(2)

# Each takes the graph and two such results. Every value on the way is exact in bf16.
READERS = {
    "add": lambda g, x, y: g.node("Sub", x, g.node("Transpose", y, perm=[0, 1, 3, 2])),
    "chain": lambda g, x, y: g.node("Where", g.node("Less", x, y), g.node("Mul", x, TWO), g.node("Neg", y)),
    "cast": lambda g, x, y: g.node("Cast", g.node("Cast", x, to=TensorProto.FLOAT), to=TensorProto.INT8),
    "concat": lambda g, x, y: g.node("Concat", x, y, axis=1),
    "concat with f32": lambda g, x, y: g.node("Concat", x, np.ones((2, CHANNELS, 1, 20), np.float32), axis=2),
    "reshape": lambda g, x, y: g.node("Reshape", x, [-1, 40]),
    "slice": lambda g, x, y: g.node("Slice", x, [1, -1], [9, 2], [1, 3], [2, -1]),
    "pad": lambda g, x, y: g.node("Pad", x, [0, 0, 1, 2, 0, 0, 3, -1], TWO),
    "reflect": lambda g, x, y: g.node("Pad", x, [0, 0, 2, 2, 0, 0, 2, 2], mode="reflect"),
    "tile": lambda g, x, y: g.node("Tile", x, [1, 2, 1, 3]),
    "to space": lambda g, x, y: g.node("DepthToSpace", x, blocksize=2, mode="CRD"),
    "to depth": lambda g, x, y: g.node("SpaceToDepth", x, blocksize=2),
    "gather": lambda g, x, y: g.node("Gather", x, [3, 0, -1], axis=3),
    "gather elements": lambda g, x, y: g.node("GatherElements", x, np.full((2, 3, 4, 5), 7), axis=1),
    "gather nd": lambda g, x, y: g.node("GatherND", x, [[1, 2], [0, 5]]),
    "scatter": lambda g, x, y: g.node("ScatterND", x, [[1, 2, 3, 4]], np.float32([99])),
    "sum": lambda g, x, y: g.node("ReduceSum", x, [2, 3]),
    "max": lambda g, x, y: g.node("ReduceMax", x, [1, 2], keepdims=0),
    "argmax": lambda g, x, y: g.node("ArgMax", x, axis=1),
    "top k": lambda g, x, y: g.nodes("TopK", x, [3], axis=1, outputs=2)[1],
    "non-zero": lambda g, x, y: g.node("NonZero", x),
}


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("reader", READERS)
def test_it_is_read_as_any_other_tensor(client, reader, precision):
    rng = np.random.default_rng(0)
    graph = Graph()
    picture = graph.input(rng.integers(-9, 10, (2, CHANNELS, 20, 20)).astype(np.float32))
    shuffles = [rng.permutation(np.eye(CHANNELS, dtype=np.float32))[..., None, None] for _ in "xy"]
    graph.output(READERS[reader](graph, *(graph.node("Conv", picture, each) for each in shuffles)))
    assert_close(run(client, graph, precision=precision)[0], run_onnxruntime(graph)[0], rtol=0, atol=0)
