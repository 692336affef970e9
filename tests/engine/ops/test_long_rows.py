"""Normalisations cut a long row into pieces, so that a run can stop within it."""

import numpy as np
import pytest

from support.text_models import check_model, parse

LENGTH = 2**19 + 70_001
TYPES = {"float": np.float32, "double": np.float64}


def check(client, kind, node, expected, **feeds):
    inputs = ", ".join(f"{kind}[{','.join('?' * array.ndim)}] {name}" for name, array in feeds.items())
    model = parse(f"g ({inputs}) => ({kind}[?, ?] y) {{ y = {node} }}", opset=23)
    feeds = {name: array.astype(TYPES[kind]) for name, array in feeds.items()}
    check_model(client, model, feeds, [expected.astype(TYPES[kind])])


def draw(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32).astype(np.float64)


@pytest.mark.parametrize(("kind", "scale_length"), [("float", LENGTH), ("float", 1), ("double", LENGTH)])
def test_layer_and_rms_normalisation(client, kind, scale_length):
    x, scale = draw(2, LENGTH) + np.array([[4], [-1]]), draw(scale_length)
    centred = x - x.mean(1, keepdims=True)
    normal = centred / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    check(client, kind, "LayerNormalization(x, s, s)", normal * scale + scale, x=x, s=scale)
    normal = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)
    check(client, kind, "RMSNormalization(x, s)", normal * scale, x=x, s=scale)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("shape", "axis"), [((2, LENGTH), 1), ((LENGTH // 15, 19), 0)])
def test_softmax_with_masked_pieces_and_nan(client, kind, shape, axis):
    x = draw(*shape)
    rows = np.moveaxis(x, axis, 1)
    rows[:, : rows.shape[1] // 3] = -np.inf
    rows[:, -3:] = 12, 13, 13
    rows[1, 5] = np.nan
    shifted = x - x.max(axis, keepdims=True)
    logarithms = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    check(client, kind, f"LogSoftmax<axis = {axis}>(x)", logarithms, x=x)
    check(client, kind, f"Softmax<axis = {axis}>(x)", np.exp(logarithms), x=x)
