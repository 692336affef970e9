import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, refusal, run, run_onnxruntime, single

F32 = np.float32
BYTES = ["uint8", "int8"]
MICROSOFT = {"domain": "com.microsoft"}


def draw_levels(draw, shape, dtype):
    limits = np.iinfo(dtype)
    return draw.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def draw_scales(draw, shape=(), size=0.05):
    return np.asarray(draw.rng.uniform(size / 2, size, shape), F32)


def draw_granularity(draw, shape):
    """The shape of the scales, and the attributes that go with it."""
    axis, block = draw.axis(len(shape)), draw.choice([2, 3, 32])
    blocked = list(shape)
    blocked[axis] = -(-shape[axis] // block)
    per_block = blocked, {"axis": axis, "block_size": block}
    return draw.choice([([], {}), ([shape[axis]], {"axis": axis}), *[per_block] * (max(blocked) > 1)])


@pytest.mark.parametrize("kind", ["QuantizeLinear", "DequantizeLinear"])
def test_per_tensor_axis_or_block_in_any_layout(client, kind):
    for draw in draws(40):
        graph, shape, dtype = Graph(21), draw.shape(1, 4), draw.choice([*BYTES, "uint16", "int16"])
        scales, attributes = draw_granularity(draw, shape)
        x = 3 * draw.array(shape) if kind == "QuantizeLinear" else draw_levels(draw, shape, dtype)
        zero_points = draw.feed(graph, draw_levels(draw, scales, dtype)) if draw.chance(0.8) else None
        inputs = draw.feed(graph, x), draw.feed(graph, draw_scales(draw, scales)), zero_points
        check(client, graph.output(graph.node(kind, *inputs, **attributes)), rtol=0, atol=0)


def test_ties_round_to_even_and_extremes_saturate(client):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf], F32)
    expected = np.array([0, 2, 2, 0, -2, 127, -128, 127, -128], np.int8)
    check(client, single("QuantizeLinear", x, F32(1), np.int8(0)), [expected])


def test_dynamic_quantize(client):
    for draw in draws(20):
        graph = Graph()
        x = draw.feed(graph, draw.array(draw.shape(1, 4)) + draw.choice([0, 9, -9]))
        check(client, graph.output(*graph.nodes("DynamicQuantizeLinear", x, outputs=3)), rtol=0, atol=0)


def check_levels(client, graph):
    """A result that lies on the edge between two levels may get either."""
    (expected,) = run_onnxruntime(graph)
    for level in ("all", "none"):
        (actual,) = run(client, graph, like=[expected], optimize=level)
        assert actual.shape == expected.shape
        errors = np.abs(actual.astype(int) - expected)
        assert errors.max() <= 1, graph
        assert errors.sum() <= 1 + errors.size / 20, graph


def parameters(draw, dtype, shape=(), size=0.05):
    return constant(draw_scales(draw, shape, size)), constant(np.full(shape, draw.array([], dtype)))


def operand(draw, shape, dtype):
    return draw_levels(draw, shape, dtype), *parameters(draw, dtype)


def small_weights(draw, shape):
    """Sums of two of their products fit 16 bits, so ONNX Runtime's AVX2 kernels do not saturate."""
    return constant(draw.array(shape, "int8"))


def test_qlinear_matmul(client):
    for draw in draws(12):
        dtype, inner, columns = draw.choice(BYTES), draw.choice([3, 64]), draw.choice([5, 48])
        a = operand(draw, [*draw.shape(1, 2), inner], dtype)
        b = small_weights(draw, [inner, columns]), *parameters(draw, "int8", draw.choice([(), (columns,)]))
        check_levels(client, single("QLinearMatMul", *a, *b, *parameters(draw, dtype, size=0.5)))


def test_qgemm(client):
    for draw in draws(16):
        dtype, transposes = draw.choice(BYTES), (draw.integer(0, 1), draw.integer(0, 1))
        a = operand(draw, [6, 40][:: 1 - 2 * transposes[0]], dtype)
        b = (
            small_weights(draw, [40, 9][:: 1 - 2 * transposes[1]]),
            *parameters(draw, "int8", draw.choice([(), (9,)])),
        )
        bias = constant(100 * draw.array([9], "int32")) if draw.chance() else None
        attributes = {
            "transA": transposes[0],
            "transB": transposes[1],
            "alpha": draw.choice([1.0, 0.5]),
            **MICROSOFT,
        }
        check(client, single("QGemm", *a, *b, bias, **attributes), atol=1e-4)
        check_levels(client, single("QGemm", *a, *b, bias, *parameters(draw, dtype, size=0.5), **attributes))


@pytest.mark.parametrize("kind", ["QLinearAdd", "QLinearMul"])
def test_binary(client, kind):
    for draw in draws(8):
        shape, dtype = draw.shape(1, 4), draw.choice(BYTES)
        inputs = *operand(draw, shape, dtype), *operand(draw, draw.broadcastable(shape), dtype)
        check_levels(client, single(kind, *inputs, *parameters(draw, dtype, size=0.2), **MICROSOFT))


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("QLinearGlobalAveragePool", {"channels_last": 0}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 3], "strides": [2, 2]}),
        ("QLinearAveragePool", {"kernel_shape": [4, 4], "strides": [2, 2], "ceil_mode": 1}),
        (
            "QLinearAveragePool",
            {"kernel_shape": [4, 4], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
        ),
        ("QLinearLeakyRelu", {"alpha": 0.1}),
        ("QLinearSigmoid", {}),
    ],
)
def test_unary(client, kind, attributes):
    for draw in draws(4):
        dtype = draw.choice(BYTES)
        inputs = *operand(draw, [2, 9, 7, 7], dtype), *parameters(draw, dtype)
        check_levels(client, single(kind, *inputs, **attributes, **MICROSOFT))


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(client, opset):
    for draw in draws(2):
        graph = Graph()
        inputs = (
            graph.input(draw_levels(draw, [2, 5, 7], "uint8")),
            F32(0.02),
            np.uint8(9),
            F32(1 / 256),
            np.uint8(0),
        )
        check_levels(
            client, graph.output(graph.node("QLinearSoftmax", *inputs, axis=1, opset=opset, **MICROSOFT))
        )


def test_concat(client):
    for draw in draws(4):
        dtype = draw.choice(BYTES)
        pieces = [each for size in (1, 4, 9) for each in operand(draw, [2, size, 5], dtype)]
        check_levels(client, single("QLinearConcat", *parameters(draw, dtype), *pieces, axis=1, **MICROSOFT))


def test_where(client):
    for draw in draws(3):
        dtype = draw.choice(BYTES)
        inputs = draw.array([4, 9], "bool"), *operand(draw, [4, 9], dtype), *operand(draw, [9], dtype)
        check_levels(client, single("QLinearWhere", *inputs, *parameters(draw, dtype), **MICROSOFT))


def test_reduce_mean(client):
    x = np.array([[10, 20, 60], [255, 255, 0]], np.uint8)
    graph = single("QLinearReduceMean", x, F32(1), np.uint8(10), F32(2), np.uint8(1), axes=[1], **MICROSOFT)
    check(client, graph, [np.array([[11], [81]], np.uint8)])


def test_embed_layer_normalization(client):
    for draw in draws(2):
        ids, segments = (draw.rng.integers(0, size, [2, 7], np.int32) for size in (30, 2))
        tables = [operand(draw, shape, "uint8") for shape in ([30, 24], [9, 24], [2, 24], [24], [24])]
        levels, scales, zero_points = zip(*tables)
        inputs = ids, segments, *map(constant, levels), np.ones_like(ids), *scales, *zero_points
        check(client, single("QEmbedLayerNormalization", *inputs, outputs=2, **MICROSOFT), atol=1e-4)


def test_products_with_float_results(client):
    for draw in draws(6):
        weights, bias = small_weights(draw, [32, 20]), constant(draw.array([20])) if draw.chance() else None
        scale, zero_point = parameters(draw, "int8", draw.choice([(), (20,)]))
        x = draw.array([2, 5, 32])
        check(client, single("DynamicQuantizeMatMul", x, weights, scale, zero_point, bias, **MICROSOFT))
        a, a_scale, a_zero_point = operand(draw, x.shape, "uint8")
        inputs = a, weights, a_scale, scale, a_zero_point, zero_point, bias
        check(client, single("MatMulIntegerToFloat", *inputs, **MICROSOFT))


X, LEVELS = np.ones([2, 3], F32), np.ones([2, 3], np.uint8)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("QuantizeLinear", X, X[:, 0]), "the scale has 2 elements; expected 3"),
        (single("QuantizeLinear", X, X[0], axis=2), "axis 2"),
        (single("QuantizeLinear", X, X, block_size=2), "in blocks of 2"),
        (single("DequantizeLinear", LEVELS, F32(1), np.int8(0)), "the zero point is int8; expected uint8"),
        (single("DequantizeLinear", LEVELS, X[0], LEVELS[:, 0]), "the zero point has 2 elements"),
        (single("DequantizeLinear", X, F32(1)), "not a quantised type"),
        (single("QLinearAdd", LEVELS, F32(1), **MICROSOFT), "input 3 or its scale is missing"),
        (single("QLinearConcat", *[LEVELS] * 6, **MICROSOFT), "needs a scale"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
