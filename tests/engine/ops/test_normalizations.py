import numpy as np
import pytest

from support.draw import FLOATS, draws
from support.graphs import Graph, check, refusal, run_onnxruntime, single

F32 = np.float32


def standardize(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def per_channel(values, like):
    return values.reshape([-1] + [1] * (like.ndim - 2))


def test_batch_normalization_with_given_statistics(client):
    for draw in draws(30):
        graph, dtype, shape = Graph(draw.choice([7, 9, 14, 15])), draw.dtype(FLOATS), draw.shape(2, 5)
        scale, bias, mean, spread = draw.array([4, shape[1]], dtype)
        inputs = [draw.feed(graph, each) for each in (scale, bias, mean, 0.1 + spread**2)]
        x = draw.value(graph, shape, dtype)
        check(client, graph.output(graph.node("BatchNormalization", x, *inputs, epsilon=0.01)))


def test_batch_normalization_per_activation(client):
    for draw in draws(4):
        shape = draw.shape(3, 4)
        parameters = np.abs(draw.array([4, *shape[1:]]))
        check(client, single("BatchNormalization", draw.array(shape), *parameters, opset=7, spatial=0))


def test_batch_normalization_in_training(client):
    for draw in draws(15):
        graph, x = Graph(15), draw.array(draw.shape(2, 4), draw.dtype(FLOATS))
        scale, bias, mean, variance = parameters = draw.array([4, x.shape[1]], x.dtype)
        results = graph.nodes(
            "BatchNormalization", draw.feed(graph, x), *parameters, outputs=3, training_mode=1, momentum=0.75
        )
        axes = (0, *range(2, x.ndim))
        expected = [
            standardize(x, axes) * per_channel(scale, x) + per_channel(bias, x),
            0.75 * mean + 0.25 * x.mean(axes),
            0.75 * variance + 0.25 * x.var(axes),
        ]
        check(client, graph.output(*results), [each.astype(x.dtype) for each in expected])


def test_instance_normalization(client):
    for draw in draws(30):
        graph, x = Graph(draw.choice([6, 22])), draw.array(draw.shape(3, 5), draw.dtype(FLOATS))
        scale, bias = draw.array([2, x.shape[1]], x.dtype)
        graph.output(graph.node("InstanceNormalization", draw.feed(graph, x), scale, bias))
        expected = standardize(x, tuple(range(2, x.ndim))) * per_channel(scale, x) + per_channel(bias, x)
        check(client, graph, [expected.astype(x.dtype)])


@pytest.mark.parametrize("opset", [18, 21])
def test_group_normalization(client, opset):
    for draw in draws(20):
        groups, size = draw.integer(1, 4), draw.choice([1, 3, 8, 21])
        x = draw.array([draw.integer(1, 3), groups * size, *draw.shape(0, 2)], draw.dtype(FLOATS))
        scale, bias = draw.array([2, groups if opset == 18 else groups * size], x.dtype)
        graph = Graph(opset)
        graph.output(graph.node("GroupNormalization", draw.feed(graph, x), scale, bias, num_groups=groups))
        scale, bias = (per_channel(each.repeat(size if opset == 18 else 1), x) for each in (scale, bias))
        expected = standardize(x.reshape(len(x), groups, -1), 2).reshape(x.shape) * scale + bias
        check(client, graph, [expected.astype(x.dtype)])


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)], ids=["planar", "channels-last"])
def test_statistics_keep_their_digits_far_from_zero(client, order):
    x = (1000 + np.random.default_rng(0).standard_normal([1, 19, 30_001])).astype(F32)
    graph = Graph()
    stored = graph.node("Transpose", graph.input(x.transpose(order).copy()), perm=order)
    graph.output(graph.node("InstanceNormalization", stored, np.ones(19, F32), np.zeros(19, F32)))
    check(client, graph, [standardize(x, 2).astype(F32)], atol=1e-4)


def test_rms_normalization(client):
    for draw in draws(30):
        graph, x = Graph(23), draw.array(draw.shape(1, 4), draw.dtype(FLOATS))
        axis = draw.axis(x.ndim)
        scale = draw.array(draw.broadcastable(x.shape[draw.choice([axis, 0]) :]), x.dtype)
        graph.output(graph.node("RMSNormalization", draw.feed(graph, x), draw.feed(graph, scale), axis=axis))
        mean_square = (x * x).mean(tuple(range(axis % x.ndim, x.ndim)), keepdims=True)
        check(client, graph, [(x / np.sqrt(mean_square + 1e-5) * scale).astype(x.dtype)])


def test_local_response_normalization(client):
    for draw in draws(20):
        x, size = draw.array(draw.shape(3, 4), draw.dtype(FLOATS)), draw.choice([1, 2, 3, 5, 40])
        graph = Graph(13)
        graph.output(graph.node("LRN", draw.feed(graph, x), size=size, alpha=0.5, beta=0.625, bias=2.0))
        windows = [x[:, max(at - (size - 1) // 2, 0) : at + size // 2 + 1] for at in range(x.shape[1])]
        energy = np.stack([(window**2).sum(1) for window in windows], 1)
        check(client, graph, [x / (2 + 0.5 / size * energy) ** 0.625])


def test_lp_normalization_leaves_zeroes_alone(client):
    for draw in draws(20):
        x = draw.array(draw.shape(1, 4), draw.dtype(FLOATS))
        x[0] = 0
        check(client, single("LpNormalization", x, axis=draw.axis(x.ndim), p=draw.integer(1, 2)))


def test_mean_variance_normalization(client):
    for draw in draws(8):
        x = draw.array([draw.integer(6, 9) for _ in range(4)])
        graph = single("MeanVarianceNormalization", x, axes=draw.axes(4) if draw.chance() else None)
        check(client, graph, run_onnxruntime(graph), rtol=1e-3, atol=1e-4)


IMAGE, SIX = np.ones([2, 6, 3], F32), np.ones(6, F32)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("BatchNormalization", IMAGE, SIX, SIX, SIX[:5], SIX), "the mean has 5 elements; expected 6"),
        (single("BatchNormalization", IMAGE, *[SIX] * 4, outputs=3), "only in training mode"),
        (single("BatchNormalization", IMAGE[:0], *[SIX] * 4, training_mode=1), "empty batch"),
        (single("InstanceNormalization", SIX, SIX, SIX), "expected rank 2"),
        (single("InstanceNormalization", IMAGE.astype("int32"), SIX, SIX), "floating-point"),
        (single("GroupNormalization", IMAGE, SIX, SIX, num_groups=4), "do not divide into 4 groups"),
        (single("GroupNormalization", IMAGE, SIX, SIX, num_groups=0), "num_groups must be positive"),
        (single("RMSNormalization", IMAGE, SIX, opset=23), "does not fit"),
        (single("LRN", IMAGE, size=-1), "size must be positive"),
        (single("LpNormalization", IMAGE, p=3), "p must be 1 or 2"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)


@pytest.mark.parametrize("kind", ["RMSNormalization", "LayerNormalization", "GroupNormalization"])
def test_a_stash_type_of_float64_holds_squares_that_float32_cannot(client, kind):
    signs = np.array([[1, -1, 1, -1]], F32)
    inputs = [signs * F32(1e30), np.ones(4, F32), None if kind == "RMSNormalization" else np.zeros(4, F32)]
    options = {"opset": 23, "num_groups": 1 if kind == "GroupNormalization" else None}
    check(client, single(kind, *inputs, stash_type=11, **options), [signs])
    assert "stash_type is 7" in refusal(client, single(kind, *inputs, stash_type=7, **options))
