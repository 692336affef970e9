import threading

import numpy as np
import pytest

import inferd
from support.draw import NUMBERS, draws, oracle
from support.graphs import Graph, check, loaded, refusal, single

REDUCTIONS = {"none": None, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def indices_into(draw, size, shape):
    return np.asarray(draw.rng.integers(-size, size, shape)).astype(draw.choice(["int32", "int64"]))


def test_gather(client):
    for draw in draws(50):
        graph, x = Graph(), draw.array(draw.shape(1), draw.dtype())
        axis = draw.axis(x.ndim)
        indices = indices_into(draw, x.shape[axis], [draw.integer(0, 6) for _ in range(draw.integer(0, 2))])
        graph.output(graph.node("Gather", draw.feed(graph, x), draw.feed(graph, indices), axis=axis))
        check(client, graph, [x.take(indices, axis)])


def element_indices(draw, x, axis):
    """Indices for the Elements operators, and the places in `x` that they name."""
    shape = [draw.integer(1, size) for size in x.shape]
    shape[axis] = draw.integer(1, 9)
    indices = indices_into(draw, x.shape[axis], shape)
    places = list(np.indices(shape))
    places[axis] = indices
    return indices, tuple(places)


def test_gather_elements(client):
    for draw in draws(40):
        graph, x = Graph(), draw.array(draw.shape(1), draw.dtype())
        axis = draw.axis(x.ndim)
        indices, places = element_indices(draw, x, axis)
        graph.output(graph.node("GatherElements", draw.feed(graph, x), draw.feed(graph, indices), axis=axis))
        check(client, graph, [x[places]])


def test_gather_nd(client):
    for draw in draws(40):
        graph, shape = Graph(), draw.shape(1)
        batch = draw.integer(0, len(shape) - 1)
        outer = shape[:batch] + [draw.integer(1, 4) for _ in range(draw.integer(0, 2))]
        sizes = shape[batch : draw.integer(batch + 1, len(shape))]
        indices = np.stack([draw.rng.integers(-size, size, outer) for size in sizes], -1)
        x = draw.value(graph, shape, draw.dtype())
        check(client, graph.output(graph.node("GatherND", x, draw.feed(graph, indices), batch_dims=batch)))


def scattered(x, places, updates, reduction):
    result = x.copy()
    if REDUCTIONS[reduction]:
        REDUCTIONS[reduction].at(result, places, updates)
    else:
        result[places] = updates
    return result


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_scatters(client, reduction):
    for draw in draws(20):
        graph, x = Graph(), draw.array(draw.shape(1), draw.dtype((*NUMBERS, "bool")))
        data = draw.feed(graph, x)
        axis = draw.axis(x.ndim)
        indices, places = element_indices(draw, x, axis)
        updates = draw.array(indices.shape, x.dtype)
        inputs = data, draw.feed(graph, indices), draw.feed(graph, updates)
        first = graph.node("ScatterElements", *inputs, axis=axis, reduction=reduction)
        x = scattered(x, places, updates, reduction)

        # The second may overwrite the first's result, which nothing else reads.
        count = draw.integer(0, 5)
        places = tuple(draw.rng.integers(-size, size, count) for size in x.shape[: draw.integer(1, x.ndim)])
        updates = draw.array([count, *x.shape[len(places) :]], x.dtype)
        inputs = first, draw.feed(graph, np.stack(places, -1)), draw.feed(graph, updates)
        second = graph.node("ScatterND", *inputs, reduction=reduction)
        check(
            client,
            graph.output(graph.node("Concat", second, axis=0)),
            [scattered(x, places, updates, reduction)],
        )


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(client, mode):
    for draw in draws(15):
        graph, cache = Graph(24), draw.array(draw.shape(3))
        room = cache.shape[-2]
        update = draw.array([*cache.shape[:-2], draw.integer(1, room), cache.shape[-1]])
        starts = draw.rng.integers(
            0, room - update.shape[-2] + 1 if mode == "linear" else 3 * room, len(cache)
        )
        graph.output(
            graph.node("TensorScatter", *(draw.feed(graph, a) for a in (cache, update, starts)), mode=mode)
        )
        expected = cache.copy()
        for batch, start in enumerate(starts):
            expected[batch][..., (start + np.arange(update.shape[-2])) % room, :] = update[batch]
        check(client, graph, [expected])


def test_top_k_prefers_the_earlier_of_equals(client):
    for draw in draws(60):
        graph, x = Graph(), draw.array(draw.shape(1), draw.dtype(NUMBERS))
        axis, largest = draw.axis(x.ndim), draw.integer(0, 1)
        x = np.sort(x, axis) if draw.chance(0.2) else x
        k = draw.integer(0, min(x.shape[axis], draw.choice([3, 40, 2000])))
        inputs = draw.feed(graph, x), draw.setting(graph, [k])
        graph.output(*graph.nodes("TopK", *inputs, axis=axis, largest=largest, outputs=2))
        order = np.argsort(x.astype(np.float64) * (-1 if largest else 1), axis, "stable").take(
            np.arange(k), axis
        )
        check(client, graph, [np.take_along_axis(x, order, axis), order], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_top_k_ranks_nan_highest_and_the_zeroes_alike(client, dtype):
    x = np.array([-0.0, np.inf, -np.nan, 0.0, -np.inf, np.nan], dtype)
    order = np.array([2, 5, 1, 0, 3, 4])
    check(client, single("TopK", x, opset=9, k=6, outputs=2), [x[order], order])


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_a_long_row_with_nans(client, largest):
    x = np.random.default_rng(0).standard_normal(20_000).astype(np.float32)
    x[[9000, 9001, 9002, 15_000]] = np.nan, -7, 7, np.nan
    ranked = np.nan_to_num(x, nan=100)
    order = np.argsort(-ranked if largest else ranked, kind="stable")[:5]
    check(client, single("TopK", x, [5], largest=largest, outputs=2), [x[order], order])


@pytest.mark.parametrize(
    ("shape", "k"), [((2, 131_072, 1), 7), ((1, 140_001, 2), 9000), ((1, 200_000, 1), 150_000)]
)
def test_top_k_of_rows_in_pieces(client, shape, k):
    x = np.random.default_rng(0).integers(0, 30_000, shape).astype(np.float32)
    order = np.argsort(-x, 1, "stable")[:, :k]
    check(
        client,
        single("TopK", x, [k], axis=1, outputs=2),
        [np.take_along_axis(x, order, 1), order],
        optimize=["all"],
    )


@pytest.mark.parametrize("in_order", [0, 1])
def test_unique_over_several_turns(client, in_order):
    x = np.random.default_rng(0).integers(-100_000, 100_000, 150_000)
    check(client, single("Unique", x, sorted=in_order, outputs=4), optimize=["all"])


def test_non_zero_and_compress(client):
    for draw in draws(30):
        graph, x = Graph(), draw.array(draw.shape(1, empty=True), draw.dtype())
        x[draw.rng.random(x.shape) < draw.choice([0, 0.5, 0.99])] = 0
        axis = draw.axis(x.ndim) if draw.chance() else None
        keep = draw.array([draw.integer(0, x.size if axis is None else x.shape[axis])], "bool")
        value = draw.feed(graph, x)
        graph.output(
            graph.node("NonZero", value), graph.node("Compress", value, draw.feed(graph, keep), axis=axis)
        )
        check(client, graph, [np.stack(x.nonzero()), x.compress(keep, axis)])


def test_non_zero_over_several_turns(client):
    x = np.random.default_rng(0).random((5, 1000, 1001), np.float32) < 0.001
    check(client, single("NonZero", x), [np.stack(x.nonzero())], optimize=["all"])


def test_unique(client):
    for draw in draws(40):
        graph = Graph()
        x = (draw.array(draw.shape(1, empty=True), "int8") % draw.choice([2, 30])).astype(draw.dtype(NUMBERS))
        axis, in_order = draw.axis(x.ndim) if draw.chance() else None, draw.integer(0, 1)
        graph.output(*graph.nodes("Unique", draw.feed(graph, x), axis=axis, sorted=in_order, outputs=4))
        _, firsts, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(firsts)) if in_order else np.argsort(firsts)
        expected = [
            x.take(firsts[order], axis),
            firsts[order],
            np.argsort(order)[inverse.ravel()],
            counts[order],
        ]
        check(client, graph, expected)


def test_one_hot(client):
    for draw in draws(25):
        graph, shape, depth = Graph(), draw.shape(1, 3), draw.integer(1, 15)
        indices = draw.array(shape, draw.choice(["int32", "int64", "float32"]))
        values, axis = draw.array([2], draw.dtype(NUMBERS)), draw.axis(len(shape) + 1)
        inputs = draw.feed(graph, indices), draw.setting(graph, depth), draw.feed(graph, values)
        whole = indices.astype(np.int64)[..., None]
        marked = (whole == np.arange(depth)) | (whole == np.arange(depth) - depth)
        expected = np.moveaxis(values[marked.astype(int)], -1, axis)
        check(client, graph.output(graph.node("OneHot", *inputs, axis=axis)), [expected])


def test_reverse_sequence(client):
    for draw in draws(15):
        graph, shape, time = Graph(), draw.shape(2), draw.integer(0, 1)
        lengths = draw.feed(graph, draw.rng.integers(1, shape[time] + 1, shape[1 - time]))
        x = draw.value(graph, shape, draw.dtype())
        graph.output(graph.node("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time))
        check(client, graph, oracle(graph))


X = np.ones((4, 4), np.float32)
INDEXED = {
    "Gather": lambda indices: single("Gather", X, indices),
    "GatherElements": lambda indices: single("GatherElements", X, indices.reshape(-1, 4)),
    "GatherND": lambda indices: single("GatherND", X, indices.reshape(-1, 2)),
    "ScatterElements": lambda indices: single(
        "ScatterElements", X, indices.reshape(-1, 4), np.ones((indices.size // 4, 4), np.float32)
    ),
    "ScatterND": lambda indices: single(
        "ScatterND", X, indices.reshape(-1, 2), np.ones(indices.size // 2, np.float32)
    ),
    "ReverseSequence": lambda indices: single(
        "ReverseSequence", np.ones((4, indices.size), np.float32), indices
    ),
}


@pytest.mark.parametrize("kind", INDEXED)
@pytest.mark.parametrize("index", [5, -5, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error(client, kind, index):
    message = refusal(client, INDEXED[kind](np.array([0, 1, index, 2])))
    assert str(index) in message and kind in message


@pytest.mark.parametrize("kind", INDEXED)
def test_indices_rewritten_during_a_run_spoil_nothing(client, kind):
    graph = INDEXED[kind](np.ones(40_000, np.int64))
    done = threading.Event()
    with (
        loaded(client, graph.typed_model()) as name,
        client.tensor(graph.feeds["x1"].shape, "int64") as indices,
    ):
        # Only one is ever wrong, so that runs get far. Each call writes it many times, without the GIL.
        last = np.lib.stride_tricks.as_strided(indices.numpy().reshape(-1)[-1:], (100_000,), (0,))
        flicker = np.resize(np.array([1, 2**40]), 100_000)

        def rewrite():
            while not done.is_set():
                np.copyto(last, flicker)

        writer = threading.Thread(target=rewrite)
        writer.start()
        try:
            for _ in range(30):
                try:
                    (result,) = client.infer(name, {**graph.feeds, "x1": indices}).values()
                    assert (result == 1).all()
                except inferd.Error as error:
                    assert str(2**40) in str(error)
        finally:
            done.set()
            writer.join()
