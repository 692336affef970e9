"""Products of bytes: exact for quantised files, and near f32 for precision="int8"."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.graphs import Graph, constant, loaded, random_array, run, single
from support.plans import steps

F32 = np.float32
each_backend = pytest.mark.parametrize("kernels", ["own", "onednn"])


def product(x, weights):
    graph = Graph()
    return graph.output(graph.node("MatMul", graph.input(x, ["rows", x.shape[1]]), weights))


def in_int8(client, graph, kernels):
    return run(client, graph, precision="int8", kernels=kernels)[0]


def errors(actual, expected, axis=-1):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return np.linalg.norm(actual - expected, axis=axis) / np.linalg.norm(expected, axis=axis)


@each_backend
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("extremes", [0, 0.0005, 0.005, 1])
def test_sums_of_a_quantised_file_never_saturate(client, kernels, dtype, extremes):
    rng = np.random.default_rng(1)
    for rows, depth, columns in [(1, 8, 16), (7, 203, 37), (101, 384, 130)]:
        weights = rng.normal(0, 14, (depth, columns)).round().clip(-128, 127)
        for k, n in np.argwhere(rng.random(weights.shape) < extremes):
            weights[k : k + 8, n] = rng.choice([-128, -33, 33, 127])
        weights = (weights + (128 if dtype == np.uint8 else 0)).astype(dtype)
        x = rng.integers(0, 256, (rows, depth), np.uint8)
        x[0] = 255
        (sums,) = run(client, single("MatMulInteger", x, constant(weights)), kernels=kernels)
        np.testing.assert_array_equal(sums, x.astype(np.int64) @ weights.astype(np.int64))


@each_backend
@pytest.mark.parametrize("shape", [(1, 64, 16), (7, 65, 33), (18, 191, 64), (203, 384, 130)])
def test_a_layer_with_its_epilogue_is_near_f32(daemon, client, kernels, shape):
    rows, depth, columns = shape
    rng = np.random.default_rng(2)
    x, weights = random_array(rng, [rows, depth]), random_array(rng, [depth, columns]) / F32(depth**0.5)
    bias, residual = random_array(rng, [columns]), random_array(rng, [rows, columns])
    graph = Graph()
    layer = graph.node("Relu", graph.node("Add", graph.node("MatMul", graph.input(x), weights), bias))
    graph.output(graph.node("Add", layer, graph.input(residual)))
    error = np.abs(in_int8(client, graph, kernels) - (np.maximum(x @ weights + bias, 0) + residual))
    assert 1e-4 < error.max() < 0.1
    assert [step["precision"] for step in steps(daemon, graph, precision="int8", kernels=kernels)] == ["int8"]


@each_backend
def test_outlier_channels_and_uneven_rows_and_columns_keep_their_digits(client, kernels):
    rng = np.random.default_rng(3)
    x, weights = random_array(rng, [40, 384]), random_array(rng, [384, 48])
    x[:, [5, 308]] *= F32([30, 1e5])
    weights[[5, 308]] /= F32([[30], [1e5]])
    weights[17] = 0
    x *= np.logspace(-20, 20, 40, dtype=F32)[:, None]
    assert errors(in_int8(client, product(x, weights), kernels), x @ weights).max() < 0.04
    x = random_array(rng, [40, 384]) + F32(3)
    weights *= np.logspace(-9, 9, 48, dtype=F32)
    error = np.abs(in_int8(client, product(x, weights), kernels) - x @ weights)
    assert (error / np.linalg.norm(weights, axis=0)).max() < 0.25


@each_backend
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_special_value_spoils_its_row_and_no_other(client, kernels, special):
    rng = np.random.default_rng(4)
    x, weights = random_array(rng, [8, 150]), random_array(rng, [150, 20])
    x[7], weights[70] = 0, 0
    clean = in_int8(client, product(x, weights), kernels)
    x[[0, 2, 4], [0, 70, 149]] = special
    actual = in_int8(client, product(x, weights), kernels)
    assert np.isnan(actual[[0, 2, 4]]).all() and not actual[7].any()
    np.testing.assert_array_equal(actual[1::2], clean[1::2])


@pytest.mark.parametrize(
    ("shape", "corner"), [((63, 64), 1), ((64, 15), 1), ((64, 16), np.inf), ((64, 16), np.nan)]
)
def test_small_layers_and_weights_that_are_not_finite_stay_in_f32(client, shape, corner):
    rng = np.random.default_rng(5)
    weights = random_array(rng, shape)
    weights[-1, -1] = corner
    graph = product(random_array(rng, [3, shape[0]]), weights)
    np.testing.assert_array_equal(in_int8(client, graph, "auto"), run(client, graph, kernels="auto")[0])


def test_convolutions_stay_in_f32(client):
    rng = np.random.default_rng(6)
    graph = single("Conv", random_array(rng, [1, 64, 5, 5]), constant(random_array(rng, [64, 64, 1, 1])))
    np.testing.assert_array_equal(in_int8(client, graph, "auto"), run(client, graph, kernels="auto")[0])


@each_backend
def test_a_row_does_not_depend_on_its_batch_or_on_other_requests(client, kernels):
    rng = np.random.default_rng(7)
    x = random_array(rng, [120, 512]) * np.logspace(-3, 3, 120, dtype=F32)[:, None]
    graph = product(x, random_array(rng, [512, 1024]))
    with loaded(client, graph.typed_model(), precision="int8", kernels=kernels) as name:

        def answer(rows):
            return np.array(client.infer(name, {"x0": rows})[graph.outputs[0]])

        with ThreadPoolExecutor(8) as pool:
            np.testing.assert_array_equal(np.concatenate([*pool.map(answer, np.split(x, 24))]), answer(x))
