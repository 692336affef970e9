import numpy as np
import pytest

from support.draw import FLOATS, NUMBERS, draws, oracle
from support.graphs import Graph, check, constant, refusal, single

WIDE = (*FLOATS, "int32", "int64")

FORMULAS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, axis: np.abs(x).sum(axis),
    "ReduceL2": lambda x, axis: np.sqrt((x * x).sum(axis)),
    "ReduceSumSquare": lambda x, axis: (x * x).sum(axis),
    "ReduceLogSum": lambda x, axis: np.log(x.sum(axis)),
    "ReduceLogSumExp": lambda x, axis: np.log(np.exp(x).sum(axis)),
}
TYPES = {
    "ReduceMax": NUMBERS,
    "ReduceMin": NUMBERS,
    "ReduceSum": WIDE,
    "ReduceL1": WIDE,
    "ReduceSumSquare": WIDE,
}

# Axes too long for one tile, with and without columns beside them.
LONG = [((100_003,), 0), ((3, 70_001), 1), ((20_001, 3), 0), ((2, 1100, 130), 1), ((300_000, 2), 1)]


@pytest.mark.parametrize("kind", FORMULAS)
def test_any_axes_in_any_layout(client, kind):
    for draw in draws(25):
        graph = Graph(draw.choice([11, 13, 18]))
        x = draw.array(draw.shape(1, 5), draw.dtype(TYPES.get(kind, FLOATS)))
        if x.dtype.kind == "f":
            x = 1 + x / (1000 if kind == "ReduceProd" else 10)
        axes = draw.axes(x.ndim) if draw.chance(0.8) else None
        as_input = axes and graph.opsets[""] >= (13 if kind == "ReduceSum" else 18)
        inputs = [draw.feed(graph, x), draw.setting(graph, axes) if as_input else None]
        keepdims = draw.integer(0, 1)
        graph.output(graph.node(kind, *inputs, axes=None if as_input else axes, keepdims=keepdims))
        every = tuple(axes or range(x.ndim))
        expected = np.asarray(FORMULAS[kind](x.astype(np.float64), axis=every)).astype(x.dtype)
        check(client, graph, [np.expand_dims(expected, every) if keepdims else expected])


@pytest.mark.parametrize(("shape", "axis"), LONG)
def test_long_axes(client, shape, axis):
    x = np.random.default_rng(0).uniform(0.5, 1.5, shape).astype(np.float32)
    kinds = [kind for kind in FORMULAS if kind != "ReduceProd"]
    graph = Graph()
    value = graph.input(x)
    graph.output(*(graph.node(kind, value, [axis], keepdims=0) for kind in kinds))
    expected = [np.float32(FORMULAS[kind](x.astype(np.float64), axis=axis)) for kind in kinds]
    check(client, graph, expected, rtol=2e-5, optimize=["all"])


@pytest.mark.parametrize(("shape", "axis"), [*LONG, ((40_000_000 // 128, 128), 0)])
def test_ties_on_long_axes(client, shape, axis):
    x = np.random.default_rng(0).integers(-100, 100, shape, np.int8)
    graph = Graph()
    value = graph.input(x)
    graph.output(graph.node("ArgMax", value, axis=axis, keepdims=0))
    graph.output(graph.node("ArgMin", value, axis=axis, keepdims=0, select_last_index=1))
    check(client, graph, [x.argmax(axis), shape[axis] - 1 - np.flip(x, axis).argmin(axis)], optimize=["all"])


@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_positions_of_extremes(client, kind):
    for draw in draws(40):
        graph, shape = Graph(), draw.shape(1)
        x = draw.feed(graph, draw.array(shape, "uint8").astype(draw.dtype(NUMBERS)))
        flags = {name: draw.integer(0, 1) for name in ("keepdims", "select_last_index")}
        graph.output(graph.node(kind, x, axis=draw.axis(len(shape)), **flags))
        check(client, graph, oracle(graph))


@pytest.mark.parametrize("axis", [0, 1])
def test_nan_wins_and_infinities_stay(client, axis):
    x = np.random.default_rng(0).standard_normal((41, 43)).astype(np.float32)
    x[5, :], x[:, 6] = -np.inf, -np.inf
    x[3, 40], x[20, 2], x[7, 7], x[9, 9] = np.nan, np.nan, np.inf, 500
    check(client, single("ReduceMax", x, [axis], keepdims=0), [x.max(axis)])
    check(client, single("ReduceMin", x, [axis], keepdims=0), [x.min(axis)])
    check(client, single("ArgMax", x, axis=axis, keepdims=0), [x.argmax(axis)])
    with np.errstate(invalid="ignore"):
        check(client, single("ReduceLogSumExp", x, [axis], keepdims=0), [np.logaddexp.reduce(x, axis)])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_an_empty_axis_gives_the_identity(client, dtype):
    limits = np.iinfo(dtype)
    identities = {
        "ReduceMax": limits.min,
        "ReduceMin": limits.max,
        "ReduceSum": 0,
        "ReduceProd": 1,
        "ReduceMean": 0,
    }
    for kind, identity in identities.items():
        check(client, single(kind, np.zeros((2, 0, 3), dtype), [1]), [np.full((2, 1, 3), identity, dtype)])


def test_no_axes_can_mean_no_reduction(client):
    x = np.float32([[1, -2], [3, -4]])
    check(client, single("ReduceSum", x, noop_with_empty_axes=1), [x])
    check(client, single("ReduceL1", x, noop_with_empty_axes=1), [np.abs(x)])
    check(client, single("ReduceSum", np.float32(3)), [np.float32(3)])


def cumulate(kind, x, axis, exclusive, reverse):
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.full_like(x[:1], kind == "CumProd"), x[:-1]])
    totals = (np.cumsum if kind == "CumSum" else np.cumprod)(x, 0, dtype=x.dtype)
    return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis)


@pytest.mark.parametrize("kind", ["CumSum", "CumProd"])
def test_running_totals(client, kind):
    for draw in draws(30):
        graph, x = Graph(26), draw.array(draw.shape(1, empty=True), draw.dtype(WIDE))
        axis, exclusive, reverse = draw.axis(x.ndim), draw.integer(0, 1), draw.integer(0, 1)
        inputs = draw.feed(graph, x), draw.setting(graph, axis)
        graph.output(graph.node(kind, *inputs, exclusive=exclusive, reverse=reverse))
        check(client, graph, [cumulate(kind, x, axis, exclusive, reverse)])


@pytest.mark.parametrize("shape", [(2_200_000,), (4200, 300)])
def test_a_total_carries_from_piece_to_piece(client, shape):
    x = np.random.default_rng(0).integers(-9, 10, shape, np.int32)
    graph = single("CumSum", x, constant(0), exclusive=1, reverse=1)
    check(client, graph, [cumulate("CumSum", x, 0, 1, 1)], optimize=["all"])


def test_refusals(client):
    assert "axis 2" in refusal(client, single("ReduceSum", np.zeros((2, 3), np.float32), [2]))
    assert "empty" in refusal(client, single("ArgMax", np.zeros((0, 3), np.float32)))
