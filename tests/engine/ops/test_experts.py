"""Mixtures of experts, and the grouped product that they run on."""

import numpy as np
import pytest

from support.draw import FLOATS, draws
from support.graphs import Graph, check, constant, refusal, single

MICROSOFT = "com.microsoft"
ACTIVATIONS = ["relu", "gelu", "silu", "identity", "swiglu"]


def test_grouped_products(client):
    for draw in draws(20):
        dtype = draw.dtype(FLOATS)
        rows, groups, transposed = draw.choice([1, 5, 130]), draw.choice([1, 3, 40]), draw.integer(0, 1)
        depth, columns = draw.choice([0, 1, 17, 600]), draw.choice([1, 9, 70])
        x, weights, bias = (
            draw.array([rows, depth]),
            draw.array([groups, depth, columns]),
            draw.array([groups, columns]),
        )
        x, weights, bias = (each.astype(dtype) for each in (x, weights, bias))
        chosen = draw.rng.integers(0, groups, [rows, draw.integer(1, 3)])
        expected = np.einsum("mk,mskn->msn", x, weights[chosen]) + bias[chosen]
        stored = weights.swapaxes(1, 2).copy() if transposed else weights
        check(
            client,
            single("GroupedMatMul", x, stored, chosen, bias, opset=29, transB=transposed),
            [expected],
            atol=2e-4,
        )
    chosen[-1, -1] = groups
    assert f"group {groups} is not among" in refusal(
        client, single("GroupedMatMul", x, weights, chosen, opset=29)
    )


def draw_mixture(draw, activation):
    """The input and the scores, the sizes of the two layers, and the attributes."""
    experts, hidden, inner = draw.choice([2, 5, 16]), draw.choice([32, 96, 576]), draw.choice([64, 128])
    x = draw.array([*draw.choice([[1], [2, 7], [150]]), hidden])
    scores = draw.array([x.size // hidden, experts], draw.choice(["float32", "bool"])).astype(np.float32)
    settings = {
        "activation_type": activation,
        "k": draw.integer(1, 2),
        "normalize_routing_weights": draw.integer(0, 1),
    }
    if activation == "swiglu":
        settings |= {
            "swiglu_fusion": 1,
            "activation_alpha": 1.7,
            "activation_beta": 1.0,
            "swiglu_limit": draw.choice([None, 0.8]),
        }
    layers = [experts, inner * (2 if activation == "swiglu" else 1), hidden], [experts, hidden, inner]
    return [x, scores], layers, settings


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_mixtures(client, activation):
    for draw in draws(6):
        inputs, layers, settings = draw_mixture(draw, activation)
        for shape in layers:
            weights = draw.array(shape) / np.float32(shape[2] ** 0.5)
            inputs += [draw.choice([weights, constant(weights)]), draw.choice([None, draw.array(shape[:2])])]
        check(client, single("MoE", *inputs, domain=MICROSOFT, **settings))


@pytest.mark.parametrize("activation", ["swiglu", "silu"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantized_mixtures(client, activation, bits):
    for draw in draws(8):
        inputs, layers, settings = draw_mixture(draw, activation)
        block, asymmetric = draw.choice([None, 16, 32]), draw.chance()
        zero_points = []
        for experts, columns, depth in layers:
            shape = [experts, columns, *([depth // block] if block else [])]
            scales = (draw.rng.uniform(1, 3, shape) / 2**bits / depth**0.5).astype(np.float32)
            codes = draw.rng.integers(0, 256, [experts, columns, depth * bits // 8], np.uint8)
            inputs += [
                constant(codes),
                constant(scales),
                draw.choice([None, constant(draw.array(shape[:2]))]),
            ]
            points = draw.rng.integers(0, 256, [*shape[:-1], -(-shape[-1] * bits // 8)], np.uint8)
            zero_points.append(constant(points) if asymmetric else None)
        shares = draw.choice([None, draw.rng.random(inputs[1].shape, np.float32)])
        inputs += [None] * 3 + [*zero_points, None, shares]
        graph = single(
            "QMoE", *inputs, domain=MICROSOFT, expert_weight_bits=bits, block_size=block, **settings
        )
        # ONNX Runtime's kernels for these blocks round what they multiply, and ours do not.
        check(client, graph, atol=0.06 if block and bits != 4 else 1e-4)


def test_the_group_router(client):
    for draw in draws(12):
        groups, size = draw.integer(1, 4), draw.choice([2, 8])
        kept = draw.integer(1, groups)
        logits, bias = draw.array([2, draw.integer(1, 9), groups * size]), draw.array([groups * size]) / 4
        settings = {
            "n_group": groups,
            "topk_group": kept,
            "group_topk": draw.integer(1, 3),
            "top_k": draw.integer(1, 2 * kept),
        }
        check(client, single("MoEGroupRouter", logits, bias, domain=MICROSOFT, **settings))

    graph = Graph()
    inputs = graph.input(draw.array([3, 256]) / 16), draw.array([8]), draw.array([8, 256])
    _, scores, weights = graph.nodes("MoEGroupRouter", *inputs, outputs=3, domain=MICROSOFT, top_k=2)
    expected = 1 / (1 + np.exp(-graph.feeds["x0"] @ inputs[2].T))
    check(client, graph.output(scores, weights), [expected + inputs[1], expected])
