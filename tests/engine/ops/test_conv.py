"""Conv and ConvTranspose against ONNX Runtime, by each of their methods."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, loaded, refusal, run, run_onnxruntime, single
from support.plans import has_avx2, steps
from support.windows import draw_channels, draw_weights, draw_window

ATOL = 1e-4


def random_conv(draw, kind, dtype="float32"):
    transposed = kind == "ConvTranspose"
    window = draw_window(draw, wide_pads=not transposed)
    groups, inputs, outputs = draw_channels(draw)
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    weights = draw_weights(draw, channels + window.kernel).astype(dtype)
    bias = draw.array([groups * outputs]).astype(dtype) if draw.chance(0.7) else None
    if transposed and "auto_pad" not in window.attributes:
        window.attributes["output_padding"] = [draw.integer(0, s - 1) for s in window.attributes["strides"]]
    graph = Graph()
    x = draw.feed(graph, draw.array([draw.integer(1, 3), groups * inputs, *window.sizes]).astype(dtype))
    given = graph.input(weights) if draw.chance(0.2) else weights
    return graph.output(graph.node(kind, x, given, bias, group=groups, **window.attributes))


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_random_attributes(client, kind):
    for draw in draws(120):
        check(client, random_conv(draw, kind), atol=ATOL)


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_doubles(client, kind):
    for draw, twin in zip(draws(15), draws(15), strict=True):
        expected = run_onnxruntime(random_conv(twin, kind))[0].astype("float64")
        check(client, random_conv(draw, kind, "float64"), [expected], atol=ATOL, optimize=["all"])


def test_winograd_at_any_size_and_padding(client):
    for draw in draws(30):
        inputs, outputs = draw.choice([(16, 16), (32, 70), (48, 17), (64, 64), (272, 250)])
        x = draw.array([draw.integer(1, 2), inputs, draw.integer(7, 26), draw.integer(7, 26)])
        weights = constant(draw_weights(draw, [outputs, inputs, 3, 3]))
        pads = [draw.integer(0, 3) for _ in range(4)]
        graph = single("Conv", x, weights, constant(draw.array([outputs])), pads=pads)
        check(client, graph, atol=ATOL, optimize=["all"])


def test_depthwise_with_long_kernels(client):
    for draw in draws(16):
        channels, taps = draw.choice([16, 19, 72]), draw.choice([5, 7, 9, 13])
        x = draw.array([1, channels, draw.integer(7, 20), draw.integer(7, 30)])
        weights = constant(draw_weights(draw, [channels, 1, taps, taps]))
        kind, strides = draw.choice(["Conv", "Conv", "ConvTranspose"]), [draw.choice([1, 1, 2])] * 2
        graph = single(kind, x, weights, group=channels, pads=[taps // 2] * 4, strides=strides)
        check(client, graph, atol=ATOL, optimize=["all"])


def test_dilations_as_wide_as_the_image(client):
    for draw in draws(8):
        rate = draw.integer(6, 26)
        weights = constant(draw_weights(draw, [20, 600, 3, 3]))
        graph = single("Conv", draw.array([1, 600, 17, 20]), weights, dilations=[rate] * 2, pads=[rate] * 4)
        check(client, graph, atol=ATOL, optimize=["all"])


def test_depth_of_several_slices(client):
    for draw in draws(4):
        channels, taps = draw.choice([(4500, 1), (900, 3)])
        weights = constant(draw_weights(draw, [20, channels, taps, taps]))
        check(client, single("Conv", draw.array([1, channels, 9, 9]), weights, strides=[2, 1]), atol=ATOL)


@pytest.mark.parametrize(
    ("x", "weights", "attributes", "method"),
    [
        ([1, 32, 28, 28], [32, 32, 3, 3], {}, "winograd 4x4"),
        ([1, 512, 9, 9], [256, 512, 3, 3], {}, "winograd 2x2"),
        ([1, 32, 4, 4], [32, 32, 3, 3], {}, "direct"),
        ([1, 32, 28, 28], [32, 32, 3, 3], {"strides": [2, 2]}, "direct"),
        ([1, 32, 28, 28], [32, 1, 3, 3], {"group": 32}, "depthwise"),
        ([1, 32, 28, 28], [32, 2, 3, 3], {"group": 16}, "direct"),
    ],
)
def test_method_follows_from_the_shapes(daemon, x, weights, attributes, method):
    graph = single("Conv", np.ones(x, "float32"), constant(np.ones(weights, "float32")), **attributes)
    (step,) = (each for each in steps(daemon, graph, kernels="own") if each["operator"] == "Conv")
    assert step["implementation"] == method


def test_the_plain_path_runs_generated_code_that_serves_every_size(daemon, client):
    graph = Graph()
    x = graph.input(np.ones([1, 24, 9, 9], "float32"), [1, 24, "height", "width"])
    graph.output(graph.node("Conv", x, np.ones([40, 24, 3, 3], "float32")))
    plain = {"optimize": "none", "kernels": "auto"}
    (step,) = (each for each in steps(daemon, graph, **plain) if each["operator"] == "Conv")
    if step["backend"] == "own" and not has_avx2(daemon):
        pytest.skip("oneDNN has only reference code on this CPU")
    assert step["implementation"].startswith(("brg", "jit"))
    with loaded(client, graph.typed_model(), **plain) as name:
        before = client.stats()
        for size in range(3, 20):
            results = client.infer(name, {x: np.ones([1, 24, size, size + 1], "float32")})
            assert np.all(results[graph.outputs[0]] == 24 * 9)
        after = client.stats()
    for cache in ("code_cache", "weights_cache"):
        assert after[cache]["misses"] == before[cache]["misses"]


def test_a_second_load_compiles_and_packs_nothing(client):
    for draw in draws(1):
        graph = Graph()
        y = graph.node("Conv", graph.input(draw.array([1, 16, 20, 20])), draw_weights(draw, [16, 16, 3, 3]))
        graph.output(graph.node("Conv", y, draw_weights(draw, [32, 16, 1, 1]), strides=[2, 2]))
    with loaded(client, graph.typed_model(), kernels="onednn") as first:
        client.infer(first, graph.feeds)
        before = client.stats()
        other = graph.typed_model()
        other.doc_string = "Another file with the same layers."
        with loaded(client, other, kernels="onednn") as second:
            client.infer(second, graph.feeds)
            after = client.stats()
    for cache in ("code_cache", "weights_cache"):
        assert after[cache]["misses"] == before[cache]["misses"]
        assert after[cache]["hits"] > before[cache]["hits"]


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_any_number_of_threads(start_daemon, threads):
    with start_daemon("--threads", threads).client() as client:
        for draw in draws(6):
            check(client, random_conv(draw, "Conv"), atol=ATOL)


def test_bf16_stays_close(client):
    for draw in draws(40):
        graph = random_conv(draw, draw.choice(["Conv", "Conv", "ConvTranspose"]))
        (expected,) = run_onnxruntime(graph)
        np.testing.assert_allclose(run(client, graph, precision="bf16")[0], expected, atol=0.08)


def test_empty_tensors(client):
    bias = np.arange(4, dtype="float32")
    weights = constant(np.ones([4, 3, 3], "float32"))
    check(client, single("Conv", np.ones([0, 3, 8], "float32"), weights), [np.ones([0, 4, 6], "float32")])
    only_bias = [np.broadcast_to(bias[:, None], [1, 4, 2])]
    check(client, single("Conv", np.ones([1, 3, 0], "float32"), weights, bias, pads=[2, 2]), only_bias)
    no_weights = constant(np.ones([4, 0, 3], "float32"))
    check(client, single("Conv", np.ones([1, 0, 4], "float32"), no_weights, bias), only_bias)
    endless = constant(np.ones([4, 0, 2**37], "float32"))
    check(client, single("Conv", np.ones([1, 0, 2**37 + 1], "float32"), endless, bias), only_bias)


def test_huge_strides_and_dilations_need_no_memory(client):
    far = 2**30
    x = np.arange(32, dtype="float32").reshape(1, 2, 4, 4)
    weights = constant(np.ones([1, 2, 3, 3], "float32"))
    corner = [x[:, :, :1, :1].sum(1, keepdims=True)]
    check(client, single("Conv", x, weights, dilations=[far] * 2, pads=[far] * 4, strides=[far] * 2), corner)


@pytest.mark.parametrize(
    ("x", "weights", "attributes", "message"),
    [
        ([1, 3, 8, 8], [4, 2, 3, 3], {}, "the input has 3 channels, but the weights expect 2"),
        ([1, 3, 2, 8], [4, 3, 3, 3], {}, "the window spans 3, but the padded input only 2"),
        ([1, 3, 8], [4, 3, 3, 3], {}, "the kernel has 2 axes, but the input has 1"),
        ([1, 3, 8], [4, 3, 3], {"group": 3}, "do not divide into 3 groups"),
        ([1, 3, 8], [4, 3, 3], {"group": 0}, "group is 0"),
        ([1, 3, 8], [4, 3, 3], {"strides": [0]}, "strides holds 0"),
        ([1, 3, 8], [4, 3, 3], {"pads": [1, 1, 1]}, "pads has 3 items, expected 2"),
        ([1, 3, 8], [4, 3, 3], {"kernel_shape": [2]}, "kernel_shape says 2, but the weights have 3"),
        ([1, 3, 8], [4, 3, 3], {"auto_pad": "SAME"}, "auto_pad"),
        ([1, 3], [4, 3], {}, "expected at least 3 axes"),
    ],
)
def test_refusals_name_the_cause(client, x, weights, attributes, message):
    graph = single("Conv", np.ones(x, "float32"), constant(np.ones(weights, "float32")), **attributes)
    assert message in refusal(client, graph, like=[np.float32(0)])
