"""The fusions that ONNX Runtime's optimiser writes into files."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import check, constant, single

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize(
    ("kind", "biased"),
    [("Gelu", False), ("BiasGelu", True), ("FastGelu", False), ("FastGelu", True), ("QuickGelu", False)],
)
def test_activations(client, kind, biased):
    for draw in draws(3):
        x = draw.array(draw.shape(1, 3))
        check(client, single(kind, x, draw.array(x.shape[-1:]) if biased else None, **MICROSOFT))


def test_fused_matmul(client):
    for draw in draws(20):
        flags = {name: draw.integer(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
        operands = []
        for side, (rows, columns) in {"A": (5, 7), "B": (7, 4)}.items():
            first, last = (columns, rows) if flags[f"trans{side}"] else (rows, columns)
            operands.append(
                draw.array([first, 2, 3, last] if flags[f"transBatch{side}"] else [2, 3, first, last])
            )
        check(client, single("FusedMatMul", *operands, alpha=0.5, **flags, **MICROSOFT))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 2.0]), ("Tanh", None)],
)
def test_fused_conv(client, activation, parameters):
    for draw in draws(2):
        inputs = draw.array([1, 3, 6, 6]), constant(draw.array([4, 3, 3, 3])), constant(draw.array([4]))
        attributes = {"activation": activation, "activation_params": parameters, "pads": [1] * 4}
        addend = draw.array([1, 4, 6, 6]) if draw.chance() else None
        check(client, single("FusedConv", *inputs, addend, **attributes, **MICROSOFT))


def test_fused_gemm(client):
    for draw in draws(2):
        inputs = draw.array([3, 8]), constant(draw.array([5, 8])), constant(draw.array([5]))
        check(
            client,
            single("FusedGemm", *inputs, transB=1, activation="LeakyRelu", activation_alpha=0.3, **MICROSOFT),
        )


@pytest.mark.parametrize(
    ("kind", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_skip_normalization(client, kind, vectors):
    for draw in draws(8):
        shape = [draw.integer(1, 3), draw.integer(1, 9), draw.choice([8, 37])]
        parameters = map(constant, draw.array([draw.integer(1, vectors), shape[2]]))
        graph = single(
            kind, draw.array(shape), draw.array(shape), *parameters, outputs=4, epsilon=1e-3, **MICROSOFT
        )
        del graph.outputs[1:3]
        check(client, graph)


def test_simplified_layer_normalization(client):
    for draw in draws(2):
        x = draw.array(draw.shape(2, 3))
        check(
            client, single("SimplifiedLayerNormalization", x, draw.array(x.shape[-1:]), opset=14, epsilon=0.1)
        )


def test_embed_layer_normalization(client):
    for draw in draws(12):
        shape, segmented = [draw.integer(1, 3), draw.integer(1, 9)], draw.chance()
        ids, segments, positions = (draw.rng.integers(0, size, shape, np.int32) for size in (30, 2, 12))
        mask = (np.arange(shape[1]) < draw.rng.integers(1, 10, [shape[0], 1])).astype(np.int32)
        inputs = [
            ids,
            segments if segmented else None,
            *(constant(draw.array([size, 24])) for size in (30, 12)),
            constant(draw.array([2, 24])) if segmented else None,
            *map(constant, draw.array([2, 24])),
            mask if draw.chance() else None,
            positions if draw.chance() else None,
        ]
        check(client, single("EmbedLayerNormalization", *inputs, outputs=3, **MICROSOFT))


@pytest.mark.parametrize("shapes", [([3], [4, 3]), ([3, 2], [3]), ([3], [3])])
def test_fused_matmul_leaves_a_vector_untransposed(client, shapes):
    """ONNX Runtime is no oracle here: beside a vector B, it reshapes A and does not transpose it."""
    for draw in draws(1):
        a, b = map(draw.array, shapes)
        check(client, single("FusedMatMul", a, b, transA=1, transB=1, **MICROSOFT), [a.T @ b.T])


def test_the_statistics_of_simplified_normalizations(client):
    for draw in draws(3):
        x, skip = draw.array([2, 2, 3, 8])
        kind = "SkipSimplifiedLayerNormalization"
        check(client, single(kind, x, skip, *draw.array([2, 8]), outputs=4, epsilon=0.1, **MICROSOFT))
        for axis in (-1, -2, 1):
            scale = draw.array(x.shape[axis:])
            check(client, single("SimplifiedLayerNormalization", x, scale, outputs=2, axis=axis))
