"""Operators cut a long row into pieces, so that a run can stop within it."""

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


@pytest.mark.parametrize("length", [2**19, 2**4 * 3**3 * 5 * 7 * 19, 131_101], ids=["even", "mixed", "prime"])
def test_fourier_transforms(client, length):
    x = draw(2, length, 2)
    for node, transform in ("DFT(x)", np.fft.fft), ("DFT<inverse = 1>(x)", np.fft.ifft):
        y = transform(x[..., 0] + 1j * x[..., 1])
        model = parse(f"g (double[?, ?, 2] x) => (double[?, ?, 2] y) {{ y = {node} }}", opset=23)
        check_model(client, model, {"x": x}, [np.stack([y.real, y.imag], -1)])


@pytest.mark.parametrize(
    ("node", "indices", "rows"),
    [
        ("Gather<axis = 1>(x, i)", [2, -3], [[2, 0], [2, 0]]),
        ("GatherND<batch_dims = 1>(x, i)", [[[2], [0]], [[1], [-1]]], [[2, 0], [1, 2]]),
        ("ReverseSequence<batch_axis = 0, time_axis = 1>(x, i)", [3, 2], [[2, 1, 0], [1, 0, 2]]),
    ],
)
def test_copies_of_large_slices(client, node, indices, rows):
    x, i = draw(2, 3, LENGTH).astype(np.float32), np.array(indices)
    axes = ",".join("?" * i.ndim)
    model = parse(f"g (float[?, ?, ?] x, int64[{axes}] i) => (float[?, ?, ?] y) {{ y = {node} }}", opset=23)
    check_model(client, model, {"x": x, "i": i}, [np.stack([x[0, rows[0]], x[1, rows[1]]])])
