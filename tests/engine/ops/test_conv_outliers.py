"""An outlier, a NaN or an infinity reaches only the outputs whose windows hold it, by every method."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, constant, run, single
from support.windows import draw_channels, draw_weights, draw_window

FINITE = [1e4, 1e6, -9999, 1e30]
OUTLIERS = [*FINITE, np.finfo("float32").min, np.nan, np.inf, -np.inf]


def spoil(draw, x, value):
    """One pixel, in one channel or in all."""
    place = [draw.integer(0, size - 1) for size in x.shape]
    if draw.chance(0.3):
        place[1] = slice(None)
    spoilt = x.copy()
    spoilt[tuple(place)] = value
    return spoilt


def check_outlier(client, draw, graph, value, atol=2e-4, **options):
    """A NaN on the plain path shows which outputs the outlier may touch."""
    x = graph.feeds["x0"]
    spoilt = spoil(draw, x, value)
    (marked,) = run(client, graph, {"x0": np.where(spoilt == x, x, np.float32("nan"))}, optimize="none")
    (plain,) = run(client, graph, {"x0": spoilt}, optimize="none")
    (fast,) = run(client, graph, {"x0": spoilt}, **options)
    reached, note = np.isnan(marked), f"with {value} in {x.shape}"
    np.testing.assert_allclose(fast[~reached], plain[~reached], atol=atol, equal_nan=False, err_msg=note)
    if value in FINITE:
        np.testing.assert_allclose(fast, plain, atol=atol * abs(value), err_msg=note)
    elif not np.isfinite(value):
        np.testing.assert_allclose(fast, plain, atol=atol, err_msg=note)


def winograd_layer(draw):
    inputs, outputs = draw.choice([(16, 16), (32, 70), (64, 17), (272, 250)])
    graph = Graph()
    x = graph.input(draw.array([draw.integer(1, 2), inputs, draw.integer(12, 23), draw.integer(12, 23)]))
    pads = [draw.integer(0, 3) for _ in range(4)]
    y = graph.node("Conv", x, draw_weights(draw, [outputs, inputs, 3, 3]), draw.array([outputs]), pads=pads)
    if draw.chance():
        y = graph.node(
            "Add",
            y,
            graph.node("Neg", graph.node("Conv", x, draw_weights(draw, [outputs, inputs, 3, 3]), pads=pads)),
        )
    return graph.output(graph.node(draw.choice(["Identity", "Relu", "LeakyRelu"]), y))


def merged_groups(draw):
    groups, inputs, outputs = draw.choice([(8, 4, 4), (16, 1, 2), (6, 3, 1), (2, 8, 4), (2, 1, 3), (2, 8, 8)])
    window = draw_window(draw)
    weights = draw_weights(draw, [groups * outputs, inputs, *window.kernel])
    weights[draw.rng.random(weights.shape) < 0.1] = -0.0
    x = draw.array([2, groups * inputs, *window.sizes])
    return single("Conv", x, constant(weights), group=groups, **window.attributes)


def split_transpose(draw):
    channels, taps, stride = draw.choice([3, 16, 32]), draw.integer(3, 6), draw.integer(2, 3)
    weights = constant(draw_weights(draw, [channels, draw.choice([1, 8, 20]), taps, taps]))
    return single("ConvTranspose", draw.array([1, channels, 14, 15]), weights, strides=[stride] * 2)


def any_layer(draw):
    window = draw_window(draw)
    groups, inputs, outputs = draw_channels(draw)
    weights = constant(draw_weights(draw, [groups * outputs, inputs, *window.kernel]))
    x = draw.array([2, groups * inputs, *window.sizes])
    return single("Conv", x, weights, group=groups, **window.attributes)


def bottleneck(draw):
    graph = Graph()
    y = graph.node("Pad", graph.input(draw.array([1, 3, 40, 40])), [0, 0, 1, 1] * 2)
    y = graph.node("Relu", graph.node("Conv", y, draw_weights(draw, [48, 3, 3, 3])))
    y = graph.node("Conv", y, draw_weights(draw, [48, 1, 3, 3]), group=48, pads=[1] * 4)
    y = graph.node("BatchNormalization", y, *draw.array([3, 48]), 1 + abs(draw.array([48])))
    y = graph.node("Clip", y, np.float32(0), np.float32(6))
    return graph.output(graph.node("Conv", y, draw_weights(draw, [10, 48, 1, 1])))


LAYERS = [winograd_layer, merged_groups, split_transpose, any_layer, bottleneck]


@pytest.mark.parametrize("layer", LAYERS)
def test_an_outlier_moves_no_other_output(client, layer):
    for draw, value in zip(draws(16), OUTLIERS * 2, strict=True):
        check_outlier(client, draw, layer(draw), value)


@pytest.mark.parametrize("layer", LAYERS)
def test_nan_does_not_spread_in_bf16(client, layer):
    for draw in draws(4):
        check_outlier(client, draw, layer(draw), np.nan, atol=0.2, precision="bf16")


def test_an_outlier_is_noticed_beside_a_channel_of_another_scale(client):
    for draw in draws(4):
        x, weights = draw.array([1, 16, 20, 20]), draw_weights(draw, [16, 16, 3, 3])
        x[:, 0] *= 1e5
        weights[:, 0] /= 1e5
        x[0, 1, 10, 10] = 1e5
        graph = single("Conv", x, constant(weights), pads=[1] * 4)
        fast, plain = (run(client, graph, optimize=level)[0] for level in ("all", "none"))
        fast[..., 9:12, 9:12] = plain[..., 9:12, 9:12]
        np.testing.assert_allclose(fast, plain, atol=2e-4)


def test_outliers_give_the_same_bits_on_any_number_of_threads(client, start_daemon):
    with start_daemon("--threads", 1).client() as narrow, start_daemon("--threads", 5).client() as wide:
        for draw in draws(6):
            graph = draw.choice([winograd_layer, winograd_layer, merged_groups])(draw)
            for value in OUTLIERS:
                graph.feeds["x0"] = spoil(draw, graph.feeds["x0"], value)
            np.testing.assert_array_equal(run(narrow, graph)[0], run(wide, graph)[0])


def test_integer_sums_are_exact_beyond_the_digits_of_f32(client):
    for draw in draws(2):
        x = draw.rng.integers(200, 256, [1, 2048, 3, 3]).astype("uint8")
        weights = draw.rng.integers(50, 64, [16, 2048, 1, 1]).astype("int8")
        sums = np.einsum("nchw,oc->nohw", x.astype("int32"), weights[:, :, 0, 0].astype("int32"))
        for level in ("all", "none"):
            (result,) = run(client, single("ConvInteger", x, constant(weights)), optimize=level)
            np.testing.assert_array_equal(result, sums)
