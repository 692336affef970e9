"""oneDNN's methods and ours: the choice between them, what they cache, and what both must keep."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.draw import Draw, draws
from support.graphs import Graph, assert_close, constant, loaded, run, run_onnxruntime, single
from support.plans import has_avx2, steps
from support.windows import draw_weights

BACKENDS = ["onednn", "own"]
SAME = {"pads": [1] * 4}
LAYERS = {
    "gemm": ("MatMul", [2, 53, 200], [200, 150], {}),
    "pointwise": ("Conv", [1, 48, 21, 19], [100, 48, 1, 1], {}),
    "strided": ("Conv", [1, 24, 21, 19], [70, 24, 3, 3], {"strides": [2, 2], **SAME}),
    "winograd": ("Conv", [1, 32, 26, 25], [40, 32, 3, 3], SAME),
    "depthwise": ("Conv", [1, 72, 23, 19], [72, 1, 3, 3], {"group": 72, **SAME}),
    "thin groups": ("Conv", [1, 22, 13, 12], [33, 2, 3, 3], {"group": 11}),
    "wide groups": ("Conv", [1, 24, 13, 12], [40, 12, 3, 3], {"group": 2}),
    "transposed": ("ConvTranspose", [1, 24, 9, 10], [24, 20, 3, 3], {"strides": [2, 2]}),
    "dilated transposed": ("ConvTranspose", [1, 24, 9, 10], [24, 20, 3, 3], {"dilations": [2, 2]}),
}
every_layer = pytest.mark.parametrize("layer", LAYERS)
every_precision = pytest.mark.parametrize("precision", ["f32", "bf16"])
every_backend = pytest.mark.parametrize("backend", BACKENDS)


def one_layer(draw, layer):
    kind, shape, weights, attributes = LAYERS[layer]
    graph = Graph()
    declared = ["batch", "length", shape[2]] if layer == "gemm" else [1, shape[1], "height", "width"]
    x = graph.input(draw.array(shape), declared)
    return graph.output(graph.node(kind, x, draw_weights(draw, weights), **attributes))


def transformer_block(draw):
    """Heavy enough for its requests to be stacked."""
    graph = Graph()
    x = graph.input(draw.array([5, 320]), ["length", 320])
    wide = graph.node("Add", graph.node("MatMul", x, draw.array([320, 1100]) / 18), draw.array([1100]))
    y = graph.node("MatMul", graph.node("Relu", wide), draw.array([1100, 320]) / 33)
    return graph.output(graph.node("Add", graph.node("Add", y, draw.array([320])), x))


def heavy_step(daemon, graph, **options):
    (step,) = (each for each in steps(daemon, graph, **options) if each["flops"])
    return step


def counts(client, cache):
    stats = client.stats()[cache]
    return np.array([stats["hits"], stats["misses"]])


@every_backend
@every_layer
def test_a_layer_runs_on_the_backend_that_was_asked_for(daemon, client, layer, backend):
    graph = one_layer(Draw([1]), layer)
    step = heavy_step(daemon, graph, kernels=backend)
    # Before AVX2, oneDNN has only reference code for some convolutions.
    if has_avx2(daemon) or backend == "own":
        assert step["backend"] == backend
    assert (":" in step["implementation"]) == (step["backend"] == "onednn")
    assert "ref" not in step["implementation"]
    assert_close(run(client, graph, kernels=backend)[0], run_onnxruntime(graph)[0], 1e-4, 1e-4)


@every_layer
def test_both_layouts_of_one_weight_serve_side_by_side(client, layer):
    graph = one_layer(Draw([2]), layer)
    model, (expected,) = graph.typed_model(), run_onnxruntime(graph)
    with loaded(client, model, kernels="own") as first, loaded(client, model, kernels="onednn") as second:
        for name in (first, second):
            assert_close(client.infer(name, graph.feeds)[graph.outputs[0]], expected, 1e-4, 1e-4)


@every_layer
def test_a_second_model_of_the_same_layers_compiles_nothing(client, layer):
    first, second = (one_layer(draw, layer) for draw in draws(2))
    run(client, first, kernels="onednn")
    before = counts(client, "code_cache")
    run(client, second, kernels="onednn")
    hits, misses = counts(client, "code_cache") - before
    assert misses == 0
    assert hits > 0


@every_layer
def test_a_plan_holds_its_primitives(start_daemon, layer):
    graph = one_layer(Draw([3]), layer)
    daemon = start_daemon("--code-cache-entries", 1, "--kernels", "onednn")
    with daemon.client() as client, loaded(client, graph.typed_model()) as name:
        first = np.array(client.infer(name, graph.feeds)[graph.outputs[0]])
        before = counts(client, "code_cache")
        np.testing.assert_array_equal(client.infer(name, graph.feeds)[graph.outputs[0]], first)
        assert list(counts(client, "code_cache")) == list(before)


def test_a_new_length_compiles_nothing(client):
    draw = Draw([4])
    graph = transformer_block(draw)
    rows = draw.array([210, 320])
    (expected,) = run_onnxruntime(graph, {"x0": rows})
    with loaded(client, graph.typed_model(), kernels="onednn") as name:
        client.infer(name, graph.feeds)
        _, before = counts(client, "code_cache")
        for length in [*range(1, 35), *range(35, 210, 13)]:
            result = client.infer(name, {"x0": rows[:length]})[graph.outputs[0]]
            assert_close(result, expected[:length], 1e-4, 1e-4)
        assert counts(client, "code_cache")[1] == before


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "gemm"])
def test_a_new_size_of_image_packs_nothing(client, layer):
    draw = Draw([5])
    graph = one_layer(draw, layer)
    with loaded(client, graph.typed_model(), kernels="onednn") as name:
        _, before = counts(client, "weights_cache")
        for _ in range(6):
            feeds = {"x0": draw.array([1, LAYERS[layer][1][1], draw.integer(3, 60), draw.integer(3, 60)])}
            result = client.infer(name, feeds)[graph.outputs[0]]
            assert_close(result, run_onnxruntime(graph, feeds)[0], 1e-4, 1e-4)
        assert counts(client, "weights_cache")[1] == before


@every_backend
@every_layer
def test_bf16_stays_close_on_either_backend(client, layer, backend):
    graph = one_layer(Draw([9]), layer)
    (result,) = run(client, graph, kernels=backend, precision="bf16")
    np.testing.assert_allclose(result, run_onnxruntime(graph)[0], atol=0.08)


@every_backend
@every_precision
def test_the_count_of_threads_changes_no_bit(start_daemon, backend, precision):
    graphs = [one_layer(Draw([6]), layer) for layer in LAYERS]
    results = []
    for threads in (1, 3, 7):
        with start_daemon("--threads", threads, "--kernels", backend).client() as client:
            results.append([run(client, graph, precision=precision)[0] for graph in graphs])
    for layer, alone, *shared in zip(LAYERS, *results):
        for each in shared:
            np.testing.assert_array_equal(each, alone, layer)


@pytest.mark.parametrize("shape", [[3, 24, 41, 47], [1, 1100, 7, 7], [1, 40, 10, 13]])
def test_onednn_multiplies_any_run_of_a_blocks_slices(start_daemon, shape):
    draw = Draw([10])
    graph = single("Conv", draw.array(shape), constant(draw_weights(draw, [150, shape[1], 1, 1])))
    results = []
    for threads in (1, 2, 5, 11):
        with start_daemon("--threads", threads, "--kernels", "onednn").client() as client:
            results.append(run(client, graph)[0])
    assert_close(results[0], run_onnxruntime(graph)[0], 1e-4, 1e-4)
    for each in results[1:]:
        np.testing.assert_array_equal(each, results[0])


@pytest.mark.parametrize(("channels", "columns"), [(24, 65), (24, 144), (700, 160), (700, 290), (24, 270)])
def test_onednn_takes_tiles_of_any_width_in_each_type(daemon, client, channels, columns):
    draw = Draw([11])
    shape, weights = [1, channels, 15, 13], [columns, channels, 1, 1]
    graph = single("Conv", draw.array(shape), constant(draw_weights(draw, weights)))
    (expected,) = run_onnxruntime(graph)
    assert heavy_step(daemon, graph, kernels="onednn")["backend"] == "onednn" or not has_avx2(daemon)
    assert_close(run(client, graph, kernels="onednn")[0], expected, 1e-4, 1e-4)
    np.testing.assert_allclose(run(client, graph, kernels="onednn", precision="bf16")[0], expected, atol=0.08)

    x, w = draw.rng.integers(0, 256, shape, "uint8"), draw.rng.integers(-64, 64, weights, "int8")
    (sums,) = run(client, single("ConvInteger", x, constant(w)), kernels="onednn")
    np.testing.assert_array_equal(sums, np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0], dtype="int32"))


@every_backend
def test_stacking_requests_changes_no_bit(start_daemon, backend):
    daemon = start_daemon("--threads", 1, "--kernels", backend)
    if backend == "onednn" and not has_avx2(daemon):
        pytest.skip("oneDNN's older GEMM rounds by the count of rows")
    draw = Draw([7])
    graph = transformer_block(draw)
    inputs = [draw.array([length, 320]) for length in (1, 2, 5, 16, 23, 31, 40, 77)]

    def answers(x, count):
        with daemon.client() as caller:
            return [np.array(caller.infer(name, {"x0": x})[graph.outputs[0]]) for _ in range(count)]

    with daemon.client() as client, loaded(client, graph.typed_model()) as name:
        alone = [answers(x, 1)[0] for x in inputs]
        with ThreadPoolExecutor(len(inputs)) as pool:
            together = list(pool.map(answers, inputs, [25] * len(inputs)))
        # A row is the same in a longer request too, which holds whether or not the callers met.
        np.testing.assert_array_equal(answers(np.concatenate(inputs), 1)[0], np.concatenate(alone))
    for expected, results in zip(alone, together):
        for result in results:
            np.testing.assert_array_equal(result, expected)


def activate(graph, activation, x):
    if activation == "Swish":
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    return graph.node(activation, x, *(np.array([0, 6], "float32") if activation == "Clip" else []))


@pytest.mark.parametrize("layer", ["gemm", "pointwise", "depthwise"])
@pytest.mark.parametrize("activation", ["Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSwish", "Swish", "Gelu"])
def test_post_ops_keep_nan_and_infinity(client, layer, activation):
    for draw in draws(2):
        graph = one_layer(draw, layer)
        shape = run_onnxruntime(graph)[0].shape
        y = graph.outputs.pop()
        if layer == "gemm":
            y = graph.node("Add", activate(graph, activation, y), graph.input(draw.array(shape)))
        else:
            y = graph.node("Add", y, graph.input(draw.array(shape))) if draw.chance() else y
            y = activate(graph, activation, y)
        graph.output(y)
        specials = [np.nan, np.inf] if activation in ("Relu", "Clip", "LeakyRelu") else [np.nan]
        for value in specials:
            graph.feeds["x0"].flat[draw.integer(0, graph.feeds["x0"].size - 1)] = value
        (expected,) = run(client, graph, kernels="own", optimize="none")
        assert np.isnan(expected).any()
        assert_close(run(client, graph, kernels="onednn")[0], expected, 1e-4, 1e-4)


@every_backend
@pytest.mark.parametrize("high", [6, 0.3, np.inf])
def test_bf16_clamps_keep_nan_and_infinity(client, backend, high):
    values = np.array([np.nan, -np.nan, np.inf, -np.inf, -3, 0, 0.25, 5, 7, 2**100], "float32")
    graph = Graph()
    x = graph.input(np.tile(values, 7).reshape(1, 1, 7, 10))
    y = graph.node("Conv", x, np.ones([37, 1, 1, 1], "float32"))
    bounds = np.array([0, high], "float32")
    graph.output(graph.node("Relu", y) if high == np.inf else graph.node("Clip", y, *bounds))
    (result,) = run(client, graph, kernels=backend, precision="bf16")
    np.testing.assert_allclose(result, np.broadcast_to(values.clip(*bounds), result.shape), rtol=2**-8)


@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger"])
@pytest.mark.parametrize(("low", "high", "depth"), [(-64, 64, 300), (120, 127, 300), (50, 63, 4500)])
def test_onednn_takes_integers_only_where_it_is_exact(daemon, client, kind, low, high, depth):
    rng = Draw([8]).rng
    x = rng.integers(200, 256, [21, depth]).astype("uint8")
    weights = rng.integers(low, high + 1, [depth, 70]).astype("int8")
    sums = x.astype("int32") @ weights.astype("int32")
    if kind == "ConvInteger":
        x, weights, sums = x.T[None], weights.T[:, :, None], sums.T[None]
    graph = single(kind, np.ascontiguousarray(x), constant(weights))
    np.testing.assert_array_equal(run(client, graph, kernels="onednn")[0], sums)
    if low < 0 and has_avx2(daemon):
        assert heavy_step(daemon, graph, kernels="onednn")["backend"] == "onednn"


@pytest.mark.parametrize(
    ("kind", "x", "weights", "attributes"),
    [
        ("MatMul", [16, 384], [384, 384], {}),
        ("Conv", [1, 960, 7, 7], [160, 960, 1, 1], {}),
        ("Conv", [1, 256, 14, 14], [256, 256, 3, 3], SAME),
        ("Conv", [1, 192, 28, 28], [192, 1, 3, 3], {"group": 192, **SAME}),
    ],
)
def test_a_small_layer_has_units_for_32_threads(daemon, kind, x, weights, attributes):
    graph = single(kind, np.ones(x, "float32"), constant(np.ones(weights, "float32")), **attributes)
    assert heavy_step(daemon, graph, kernels="own")["units"] >= 32


def test_a_large_layer_keeps_the_digits_of_a_plain_product(client):
    rng = np.random.default_rng(11)
    dense = rng.normal(size=(400, 230)).astype(np.float32)
    banded = np.triu(np.tril(dense), -3)
    x = rng.normal(size=(101, 400)).astype(np.float32)
    dense[[3, 19], :9] = 0
    uneven = x.copy()
    uneven[::3, 3] = uneven[::5, 19] = 1e6
    uneven[1::7] = np.eye(400)[3]
    uneven[2::7] *= 1e-25
    wide = x * np.logspace(-8, 8, 400, dtype=np.float32)
    # Behind an outlier, each term of any sum rounds at its size.
    for weights, rows, most in (
        (dense, x + 3, 1e-6),
        (banded, wide, 1e-6),
        (dense, wide, 1e-6),
        (dense, uneven, 2e-6),
    ):
        (actual,) = run(client, single("MatMul", rows, constant(weights)), kernels="own")
        exact = rows.astype(np.float64) @ weights
        assert (np.abs(actual - exact) <= most * (np.abs(rows) @ np.abs(weights))).all()
