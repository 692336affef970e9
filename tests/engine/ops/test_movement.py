import math

import numpy as np
import pytest
from onnx import numpy_helper

from support.draw import NUMBERS, draws, oracle
from support.graphs import Graph, check, constant, refusal, single

HUGE = 2**63 - 1


def add_view(draw, graph, value, x):
    """Adds a random view of `value`, which holds `x`, and returns the same pair for the view."""
    kind = (
        draw.choice(["Transpose", "Slice", "Reshape", "Expand", "Squeeze", "Gather", "Flatten"])
        if x.ndim
        else ""
    )
    if kind == "Transpose":
        order = draw.rng.permutation(x.ndim).tolist()
        return graph.node(kind, value, perm=order), x.transpose(order)
    if kind == "Slice":
        axis = draw.axis(x.ndim)
        start, step = draw.integer(0, x.shape[axis] - 1), draw.choice([1, 1, 2, -1, -3])
        lists = [draw.setting(graph, [each]) for each in (start, HUGE if step > 0 else -HUGE, axis, step)]
        return graph.node(kind, value, *lists), x.take(np.arange(x.shape[axis])[start::step], axis)
    if kind == "Reshape":
        cut = draw.integer(0, x.ndim - 1)
        factor = math.gcd(x.shape[cut], 12)
        shape = [*x.shape[:cut], factor, -1, *x.shape[cut + draw.integer(1, 2) :]]
        return graph.node(kind, value, draw.setting(graph, shape)), x.reshape(shape)
    if kind == "Expand":
        shape = [3 if size == 1 else size for size in x.shape]
        return graph.node(kind, value, draw.setting(graph, shape)), np.broadcast_to(x, shape)
    if kind == "Squeeze":
        return graph.node(kind, value), x.squeeze()
    if kind == "Gather":
        axis = draw.axis(x.ndim)
        index = draw.integer(-x.shape[axis], x.shape[axis] - 1)
        return graph.node(kind, value, index, axis=axis), np.asarray(x.take(index, axis))
    if kind == "Flatten":
        axis = draw.integer(0, x.ndim)
        return graph.node(kind, value, axis=axis), x.reshape(math.prod(x.shape[:axis]), -1)
    return graph.node("Unsqueeze", value, [0, -1]), x.reshape(1, 1)


def test_views_of_views(client):
    for draw in draws(150):
        graph, x = Graph(), draw.array(draw.shape(1), draw.dtype())
        value = graph.input(x)
        for _ in range(draw.integer(1, 5)):
            value, x = add_view(draw, graph, value, x)
        check(client, graph.output(value), [x], rtol=0, atol=0)


def test_slices_clamp_their_bounds(client):
    for draw in draws(60):
        graph, shape = Graph(draw.choice([9, 13])), draw.shape(1, empty=True)
        old = graph.opsets[""] == 9
        axes = [axis % len(shape) if old else axis for axis in draw.axes(len(shape))]
        starts, ends = ([draw.integer(-shape[axis] - 2, shape[axis] + 2) for axis in axes] for _ in "se")
        x = draw.value(graph, shape, draw.dtype())
        if old:
            graph.output(graph.node("Slice", x, starts=starts, ends=ends, axes=axes))
        else:
            steps = [draw.choice([1, 2, -1, -2, 1000]) for _ in axes]
            graph.output(
                graph.node("Slice", x, *(draw.setting(graph, each) for each in (starts, ends, axes, steps)))
            )
        check(client, graph)


def test_concat_and_split(client):
    for draw in draws(50):
        graph, shape, dtype = Graph(), draw.shape(1), draw.dtype()
        axis = draw.axis(len(shape))
        sizes = [draw.integer(0, shape[axis]) for _ in range(draw.integer(1, 5))]
        pieces = [
            draw.array(np.where(np.arange(len(shape)) == axis % len(shape), size, shape), dtype)
            for size in sizes
        ]
        joined = graph.node("Concat", *(draw.feed(graph, piece) for piece in pieces), axis=axis)
        split = graph.nodes("Split", joined, draw.setting(graph, sizes), axis=axis, outputs=len(sizes))
        check(client, graph.output(joined, *split), [np.concatenate(pieces, axis), *pieces])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_crop_first_and_may_exceed_the_input(client, mode):
    for draw in draws(35):
        graph, x = Graph(), draw.array(draw.shape(1), draw.dtype())
        axes = draw.axes(x.ndim)
        pads = [
            [draw.integer(-((x.shape[axis] - 1) // 2), 6) * draw.chance(0.8) for axis in axes] for _ in "be"
        ]
        fill = draw.array([], x.dtype)
        inputs = draw.feed(graph, x), draw.setting(graph, pads[0] + pads[1]), draw.feed(graph, fill), axes
        widths = [(0, 0)] * x.ndim
        for axis, before, after in zip(axes, *pads):
            x = x.take(np.arange(max(-before, 0), x.shape[axis] + min(after, 0)), axis)
            widths[axis] = max(before, 0), max(after, 0)
        expected = np.pad(x, widths, mode, **({"constant_values": fill} if mode == "constant" else {}))
        check(client, graph.output(graph.node("Pad", *inputs, mode=mode)), [expected])


def test_pad_with_attributes_and_of_nothing(client):
    check(client, single("Pad", np.ones((2, 3), np.float32), opset=7, pads=[1, 0, 0, 2], value=1.5))
    check(client, single("Pad", np.ones((0, 2), np.int32), [1, 1, 1, 0]), [np.zeros((2, 3), np.int32)])


def test_center_crop_pad(client):
    for draw in draws(20):
        graph, shape = Graph(), draw.shape(1)
        axes = draw.axes(len(shape))
        sizes = [draw.integer(1, shape[axis] + 5) for axis in axes]
        check(client, graph.output(graph.node("CenterCropPad", draw.value(graph, shape), sizes, axes=axes)))


def test_tile(client):
    for draw in draws(40):
        graph, x = Graph(), draw.array(draw.shape(1, 5, empty=True), draw.dtype())
        repeats = [draw.choice([1, 1, 2, 3]) for _ in x.shape]
        graph.output(graph.node("Tile", draw.feed(graph, x), draw.setting(graph, repeats)))
        check(client, graph, [np.tile(x, repeats)])


def test_depth_and_space(client):
    for draw in draws(30):
        graph, block = Graph(), draw.integer(1, 4)
        batch, channels, rows, columns = (draw.integer(1, most) for most in (2, 9, 20, 40))
        deep = draw.value(graph, [batch, channels * block**2, rows, columns])
        wide = draw.value(graph, [batch, channels, rows * block, columns * block])
        graph.output(graph.node("DepthToSpace", deep, blocksize=block, mode=draw.choice(["DCR", "CRD"])))
        check(client, graph.output(graph.node("SpaceToDepth", wide, blocksize=block)))


def test_triangles_and_diagonals(client):
    for draw in draws(30):
        graph, x = Graph(), draw.array(draw.shape(2, empty=True), draw.dtype())
        k, upper = draw.integer(-x.shape[-2] - 1, x.shape[-1] + 1), draw.integer(0, 1)
        graph.output(graph.node("Trilu", draw.feed(graph, x), draw.setting(graph, k), upper=upper))
        graph.output(graph.node("EyeLike", draw.value(graph, x.shape[-2:], x.dtype), k=k))
        check(client, graph, [(np.triu if upper else np.tril)(x, k), np.eye(*x.shape[-2:], k, x.dtype)])


def test_generators(client):
    for draw in draws(25):
        graph, dtype = Graph(), draw.dtype(["float32", "float64", "int16", "int32", "int64"])
        limits = draw.integer(-50, 50), draw.integer(-3000, 3000), draw.choice([1, 3, -1, -7])
        graph.output(graph.node("Range", *(draw.setting(graph, each, dtype) for each in limits)))
        value = numpy_helper.from_array(draw.array([1], draw.dtype(NUMBERS)))
        filled = graph.node("ConstantOfShape", draw.setting(graph, draw.shape(empty=True)), value=value)
        shape = graph.node("Shape", filled, start=draw.integer(-5, 5), end=draw.integer(-5, 5))
        check(client, graph.output(filled, shape, graph.node("Size", filled)), oracle(graph))


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("Reshape", X, [4, -1]), "[4, -1]"),
        (single("Transpose", X, perm=[0, 0]), "twice"),
        (single("Squeeze", X, [1]), "is not 1"),
        (single("Unsqueeze", X, list(range(9))), "rank"),
        (single("Slice", X, [0], [1], [0], [0]), "step"),
        (single("Split", X, [1, 1], axis=1, outputs=2), "add up to 2"),
        (single("Concat", X, X.T, axis=0), "[3, 2]"),
        (single("Expand", X, [HUGE, 1, 1]), "elements"),
        (single("Tile", X, [HUGE, 1]), "largest tensor"),
        (single("Pad", X, [HUGE, 0, HUGE, 0]), "largest tensor"),
        (single("Pad", X, [-3, 0, 0, 0]), "more than all"),
        (single("Pad", X, [-2, 0, 1, 0], mode="reflect"), "no element"),
        (single("DepthToSpace", X.reshape(1, 6, 1, 1), blocksize=2), "blocks of 2"),
        (single("Range", 0, HUGE, 1), "limit"),
        (single("Range", 0, 5, constant(0)), "delta is 0"),
        (single("ConstantOfShape", [-1]), "negative"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
