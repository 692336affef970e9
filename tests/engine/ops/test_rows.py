"""Softmax, LogSoftmax and LayerNormalization."""

import numpy as np
import pytest

from support.graphs import check, random_array, refusal, single


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax_has_each_opsets_meaning(client, kind, opset, axis, dtype):
    x = random_array(np.random.default_rng(2), (3, 5, 37), dtype) * 8
    check(client, single(kind, x, axis=axis, opset=opset), optimize=["all"])


def test_softmax_of_extremes(client):
    x = np.array([[3e38, 3e38, 0], [-np.inf, 0, 0], [-np.inf] * 3, [np.nan, 1, 2]], "f4")
    check(
        client,
        single("Softmax", x),
        [np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [np.nan] * 3, [np.nan] * 3], "f4")],
    )


@pytest.mark.parametrize(
    ("axis", "scale"), [(-1, (19,)), (1, (4, 19)), (1, (19,)), (2, (3, 1, 19)), (2, (1,))]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layer_norm_broadcasts_its_scale_and_bias(client, axis, scale, dtype):
    rng = np.random.default_rng(3)
    x, gamma, beta = (random_array(rng, shape, dtype) for shape in [(3, 4, 19), scale, scale])
    axes = tuple(range(axis % 3, 3))
    mean = x.mean(axes, keepdims=True)
    inverse = 1 / np.sqrt(x.var(axes, keepdims=True) + 0.125)
    expected = [(x - mean) * inverse * gamma + beta, mean.astype("f4"), inverse.astype("f4")]
    check(client, single("LayerNormalization", x, gamma, beta, axis=axis, epsilon=0.125, outputs=3), expected)


def test_layer_norm_refuses_a_scale_of_another_size(client):
    assert "the scale" in refusal(
        client, single("LayerNormalization", np.ones((2, 8), "f4"), np.ones(7, "f4"))
    )
