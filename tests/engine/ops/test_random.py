import math

import numpy as np
import pytest

from support.graphs import Graph, loaded, refusal, run, single

F32 = np.float32
COUNT = 200_000

# By the Dvoretzky-Kiefer-Wolfowitz inequality, a right generator strays this far once in 10^17 runs.
MAX_DISTANCE = 0.01


def distance_from_uniform(samples):
    return np.abs(np.sort(samples.ravel()) - np.linspace(0, 1, samples.size)).max()


@pytest.mark.parametrize("dtype", [1, 11])
def test_uniform(client, dtype):
    (samples,) = run(client, single("RandomUniform", shape=[2, COUNT // 2], low=-3.0, high=5.0, dtype=dtype))
    assert (samples.shape, samples.itemsize) == ((2, COUNT // 2), 4 if dtype == 1 else 8)
    assert distance_from_uniform((samples + 3) / 8) < MAX_DISTANCE


def test_normal(client):
    (samples,) = run(
        client, single("RandomNormalLike", np.zeros(COUNT, np.int8), mean=2.0, scale=3.0, dtype=1)
    )
    quantiles = (1 + np.vectorize(math.erf)((samples - 2) / 3 / math.sqrt(2))) / 2
    assert distance_from_uniform(quantiles) < MAX_DISTANCE
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.02


def test_bernoulli(client):
    odds = np.array([0, 0.2, 0.9, 1], F32)
    (hits,) = run(client, single("Bernoulli", np.tile(odds, (COUNT, 1))))
    np.testing.assert_allclose(hits.mean(0), odds, atol=MAX_DISTANCE)


def test_multinomial(client):
    odds = np.array([[0.1, 0, 0.6, 0.3], [0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        logits = (np.log(odds) + 500).astype(F32)
    (classes,) = run(client, single("Multinomial", logits, sample_size=COUNT))
    shares = np.array([np.bincount(row, minlength=4) for row in classes]) / COUNT
    np.testing.assert_allclose(shares, odds, atol=MAX_DISTANCE)
    assert not shares[odds == 0].any()


def two_runs(client, graph):
    with loaded(client, graph.typed_model()) as name:
        return np.array([client.infer(name, graph.feeds)[graph.outputs[0]].copy() for _ in range(2)])


@pytest.mark.parametrize("seed", [None, 7.0])
def test_each_run_differs_and_a_seed_repeats_the_runs(client, seed):
    graph = single("RandomUniformLike", np.zeros(5000, F32), seed=seed)
    first, second = two_runs(client, graph), two_runs(client, graph)
    assert not np.array_equal(first[0], first[1])
    assert np.array_equal(first, second) == (seed is not None)


def test_twin_nodes_draw_different_numbers(client):
    graph = Graph()
    graph.output(*(graph.node("RandomNormal", shape=[100]) for _ in range(2)))
    assert not np.array_equal(*run(client, graph))


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("RandomNormal", shape=[-1]), "negative"),
        (single("RandomUniformLike", np.zeros(1, np.int32)), "floating-point"),
        (single("Multinomial", np.zeros([1, 0], F32)), "no classes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
