"""ConvInteger and QLinearConv over the whole range of bytes, where pairs of products overflow 16 bits."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, refusal, run, run_onnxruntime, single
from support.windows import draw_channels, draw_window


def draw_bytes(draw, shape, dtype):
    limits = np.iinfo(dtype)
    return np.asarray(draw.rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def draw_case(draw, seven_bits=False):
    """The input and the weights with their zero points, the attributes, and the exact sums."""
    window = draw_window(draw)
    groups, inputs, outputs = draw_channels(draw)
    if draw.chance(0.2):
        window.sizes, window.kernel = [draw.integer(8, 20), draw.integer(8, 20)], [3, 3]
        window.attributes, groups, inputs, outputs = {"pads": [1, 0, 2, 1]}, 1, draw.choice([64, 96]), 70
    x_type, w_type = draw.choice(["uint8", "int8"]), draw.choice(["uint8", "int8"])
    x = draw_bytes(draw, [draw.integer(1, 2), groups * inputs, *window.sizes], x_type)
    weights = draw_bytes(draw, [groups * outputs, inputs, *window.kernel], w_type)
    x_zero = draw_bytes(draw, [], x_type)
    w_zero = draw_bytes(draw, draw.choice([[], [groups * outputs]]), w_type)
    if draw.chance():
        w_zero = np.full_like(w_zero, 128 if w_type == "uint8" else 0)
    if seven_bits:
        weights, w_zero = weights.view("int8") // 2, np.int8(0)
    attributes = {"group": groups, **window.attributes}

    # In halves, so that no sum of floats is rounded.
    centred = weights.astype("int32") - w_zero.reshape([-1] + [1] * (weights.ndim - 1))
    high, low = (
        run_onnxruntime(single("Conv", x.astype("float32") - x_zero, half.astype("float32"), **attributes))[0]
        for half in np.divmod(centred, 16)
    )
    return x, x_zero, weights, w_zero, attributes, high.astype("int32") * 16 + low.astype("int32")


def test_conv_integer_is_exact(client):
    for draw in draws(100):
        x, x_zero, weights, w_zero, attributes, sums = draw_case(draw)
        graph = Graph()
        rest = [graph.input(each) if draw.chance(0.15) else each for each in (weights, x_zero, w_zero)]
        graph.output(graph.node("ConvInteger", draw.feed(graph, x), *rest, **attributes))
        check(client, graph, [sums], optimize=["all"])


def test_weights_of_seven_bits_are_exact_on_onednn_too(client):
    for draw in draws(30):
        x, x_zero, weights, _, attributes, sums = draw_case(draw, seven_bits=True)
        check(client, single("ConvInteger", x, constant(weights), x_zero, **attributes), [sums])


@pytest.mark.parametrize("channels", [2, 112, 128, 512, 2048])
def test_the_largest_products_do_not_saturate(client, channels):
    x = np.full([1, channels, 14, 14], 255, "uint8")
    for value in (127, -128):
        graph = single("ConvInteger", x, constant(np.full([64, channels, 3, 3], value, "int8")))
        check(client, graph, [np.full([1, 64, 12, 12], 255 * value * 9 * channels, "int32")])


def test_winograd_is_exact_when_its_transforms_peak(client):
    for draw in draws(6):
        x = draw.rng.choice(np.array([0, 255], "uint8"), [1, 1, 60, 60]).repeat(64, axis=1)
        weights = draw.rng.choice(np.array([-128, 127], "int8"), [64, 1, 3, 3]).repeat(64, axis=1)
        x_zero = np.uint8(draw.choice([0, 255]))
        one = single("Conv", x[:, :1].astype("float32") - x_zero, weights[:, :1].astype("float32"))
        expected = run_onnxruntime(one)[0].astype("int32") * 64
        check(client, single("ConvInteger", x, constant(weights), x_zero), [expected], optimize=["all"])


def test_qlinear_conv_rounds_to_the_nearest_step(client):
    for draw in draws(60):
        x, x_zero, weights, w_zero, attributes, sums = draw_case(draw)
        per_channel = [-1] + [1] * (x.ndim - 2)
        bias = draw.rng.integers(-5000, 5000, len(weights), "int32")
        w_scale = draw.rng.uniform(0.5, 1.5, w_zero.shape).astype("float32")
        real = (sums + bias.reshape(per_channel)) * 0.25 * w_scale.reshape(per_channel).astype("float64")
        y_scale, y_zero = np.float32(np.abs(real).max() / 150), draw_bytes(draw, [], x.dtype)
        rest = (np.float32(0.25), x_zero, weights, w_scale, w_zero, y_scale, y_zero, bias)
        graph = single("QLinearConv", x, *map(constant, rest), **attributes)
        (actual,) = run(client, graph)
        limits = np.iinfo(x.dtype)
        assert actual.dtype == x.dtype
        assert np.abs(actual - np.clip(real / y_scale + y_zero, limits.min, limits.max)).max() <= 0.501


@pytest.mark.parametrize(
    ("x_zero", "w_zero", "message"),
    [
        (np.int8(0), np.uint8(0), "the input's zero point"),
        (np.zeros(2, "uint8"), np.uint8(0), "expected one value"),
        (np.uint8(0), np.zeros(3, "uint8"), "3 zero points, expected 1 or 4"),
        (np.uint8(0), np.int8(0), "their zero point is int8"),
    ],
)
def test_wrong_zero_points_are_refused(client, x_zero, w_zero, message):
    x, weights = np.ones([1, 2, 5], "uint8"), np.ones([4, 2, 3], "uint8")
    assert message in refusal(client, single("ConvInteger", x, *map(constant, (weights, x_zero, w_zero))))
