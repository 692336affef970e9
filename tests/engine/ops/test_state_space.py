"""The layers of hybrid language models: recurrences with a state, and the gates and norms around them."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import check, refusal, run_reference, single

MICROSOFT = "com.microsoft"
RULES = ["linear", "gated", "delta", "gated_delta"]


def microsoft(kind, *inputs, **attributes):
    return single(kind, *inputs, domain=MICROSOFT, **attributes)


def maybe(draw, shape):
    return draw.array(shape) if draw.chance(0.7) else None


def test_causal_convolution(client):
    for draw in draws(40):
        batch, channels, length = draw.integer(1, 3), 2 * draw.integer(1, 5), draw.choice([1, 2, 5, 33, 9000])
        taps, dilation, last = draw.integer(1, 5), draw.integer(1, 3), draw.integer(0, 1)
        trailing = draw.choice([[channels], [2, channels // 2]])
        shape, state = (
            [batch, size, *trailing] if last else [batch, channels, size]
            for size in (length, (taps - 1) * dilation)
        )
        inputs = [
            draw.array(shape),
            draw.array([channels, 1, taps]),
            maybe(draw, [channels]),
            maybe(draw, state),
        ]
        activation = draw.choice(["none", "silu", "swish"])
        check(
            client,
            microsoft(
                "CausalConvWithState",
                *inputs,
                outputs=2,
                dilation=dilation,
                channels_last=last,
                activation=activation,
            ),
        )


def attention_inputs(draw, rule, query_heads, key_heads, heads):
    batch, tokens = draw.choice([1, 2, 19]), draw.choice([1, 2, 30])
    key_size, value_size = draw.choice([1, 4, 17]), draw.choice([1, 8, 37, 140])
    query, key = (
        draw.array([batch, tokens, count * key_size]) / np.float32(2 * key_size**0.5)
        for count in (query_heads, key_heads)
    )
    decay = -np.abs(draw.array([batch, tokens, heads * draw.choice([1, key_size])]))
    rate = draw.rng.random([batch, tokens, draw.choice([1, heads])], np.float32)
    value, past = (
        draw.array([batch, tokens, heads * value_size]),
        maybe(draw, [batch, heads, key_size, value_size]),
    )
    return [query, key, value, past, decay if "gated" in rule else None, rate if "delta" in rule else None]


@pytest.mark.parametrize("rule", RULES)
def test_linear_attention(client, rule):
    for draw in draws(12):
        query_heads, key_heads, heads = draw.choice([(1, 1, 1), (3, 3, 3), (4, 2, 2), (2, 4, 4), (2, 2, 6)])
        inputs = attention_inputs(draw, rule, query_heads, key_heads, heads)
        settings = {"q_num_heads": query_heads, "kv_num_heads": heads, "scale": draw.choice([None, 0.3])}
        check(client, microsoft("LinearAttention", *inputs, outputs=2, update_rule=rule, **settings))


def test_linear_attention_gives_every_tokens_state(client):
    for draw in draws(4):
        inputs = attention_inputs(draw, "gated_delta", 2, 2, 4)
        graph = single(
            "LinearAttention", *inputs, opset=29, outputs=3, q_num_heads=2, kv_num_heads=2, v_num_heads=4
        )
        check(client, graph, run_reference(graph))


def test_heads_that_do_not_fit_are_named(client):
    x = np.zeros((1, 2, 6), np.float32)
    graph = microsoft(
        "LinearAttention", x, x, x, outputs=2, q_num_heads=4, kv_num_heads=2, update_rule="linear"
    )
    assert "6 features has no 4 heads" in refusal(client, graph)


def test_gates(client):
    for draw in draws(8):
        leading, width = [draw.integer(1, 3), draw.integer(1, 9)], draw.choice([1, 5, 64])
        x, y, row = draw.array([*leading, width]), draw.array([*leading, width]), draw.array([width])
        check(client, microsoft("GatedAdd", x, y, draw.array([*leading, 1])))
        check(client, microsoft("ScaledSiLU", x, maybe(draw, []), alpha=0.7))
        check(client, microsoft("LinearAttentionGate", x, row, draw.array([width]), y, outputs=2))
        heads = [draw.array([*leading, 3 * width]) for _ in range(2)]
        activation = draw.choice(["silu", "swish", "sigmoid"])
        check(client, microsoft("GatedRMSNorm", heads[0], row, heads[1], epsilon=0.01, activation=activation))


def test_branches(client):
    for draw in draws(16):
        leading, branches, width = (
            [draw.choice([1, 2, 33]), draw.integer(1, 3)],
            draw.integer(1, 4),
            draw.choice([2, 5, 33]),
        )
        flat = draw.chance()
        grouped = [*leading, branches, width]
        x = draw.array([*leading, branches * width] if flat else grouped)
        settings = {"num_branches": branches if flat else None}
        scale = maybe(draw, draw.choice([[branches * width], [branches, width], [width]]))
        check(client, microsoft("BranchwiseRMSNorm", x, scale, epsilon=0.01, **settings))

        gates = draw.array([*leading, branches, *draw.choice([[], [1], [width]])])
        block, mix = draw.array([*leading, width]), maybe(draw, [*leading, branches, branches])
        check(
            client,
            microsoft("HyperConnectionPreMix", x, draw.choice([gates, x]), reduction_scale=0.6, **settings),
        )
        check(client, microsoft("HyperConnectionPostMix", x, block, gates, mix, **settings))

        scales = [draw.array([branches, width]) for _ in range(3)]
        check(
            client,
            microsoft("EngramGate", draw.array(grouped), draw.array(grouped), block, *scales, outputs=2),
            atol=2e-4,
        )


@pytest.mark.parametrize("rule", RULES)
def test_gated_delta_net(client, rule):
    for draw in draws(16):
        batch, length, key_heads = draw.integer(1, 3), draw.choice([1, 2, 20]), draw.integer(1, 2)
        heads, key_size, value_size = (
            key_heads * draw.integer(1, 2),
            draw.choice([4, 17]),
            draw.choice([3, 32]),
        )
        tokens = draw.choice([[batch, length], [batch * length]])
        query, key = (
            draw.array([*tokens, key_heads, key_size]) / np.float32(draw.choice([8, 2000])) for _ in range(2)
        )
        inputs = [query, key, draw.array([*tokens, heads, value_size])]
        if draw.chance(0.3):
            inputs = [np.concatenate([each.reshape(*tokens, -1) for each in inputs], -1), None, None]
        gate, rows = draw.choice(["none", "softplus", "sigmoid"]), draw.choice([[], [key_size]])
        gate = gate if "gated" in rule else "none"
        inputs += [
            None,
            -np.abs(draw.array([*tokens, heads, *rows])) if "gated" in rule else None,
            draw.rng.random([*tokens, heads], np.float32) if "delta" in rule else None,
            draw.array([batch, heads, value_size, key_size]),
            *([] if gate == "none" else [draw.array([heads]), draw.array([heads, *rows])]),
        ]
        settings = {"gate_activation": gate, "qk_l2_norm": draw.integer(0, 1), "gate_lower_bound": -3.0}
        settings["beta_activation"] = draw.choice(["none", "sigmoid"]) if "delta" in rule else None
        check(client, microsoft("GatedDeltaNet", *inputs, outputs=2, update_rule=rule, **settings))


def test_multimodal_rotary_embedding(client):
    for draw in draws(20):
        sections = [draw.integer(2, 5), draw.integer(0, 3), draw.integer(0, 3)]
        angles, spare = sum(sections), draw.choice([0, 4])
        x = draw.array(draw.choice([[2, 3, 5, 2 * angles + spare], [2, 5, 3 * (2 * angles + spare)]]))
        settings = {"num_heads": 3, "rotary_embedding_dim": 2 * angles if spare else None}
        settings |= {
            "interleaved": draw.integer(0, 1),
            "mrope_layout": draw.integer(0, 1),
            "scale": draw.choice([None, 0.7]),
        }
        caches = [draw.array([9, angles]) for _ in range(2)]
        check(
            client,
            microsoft(
                "MRotaryEmbedding",
                x,
                draw.rng.integers(0, 9, [3, 2, 5]),
                *caches,
                mrope_section=sections,
                **settings,
            ),
        )


def test_ngram_hashes(client):
    for draw in draws(40):
        dtype, longest, heads = draw.choice(["int32", "int64"]), draw.integer(2, 4), draw.integer(1, 3)
        shape, hashes = [2, draw.choice([1, 2, 20])], (longest - 1) * heads
        optional = [
            draw.rng.integers(0, 6, [2, longest - 1], dtype),
            draw.rng.integers(0, 99, hashes, dtype),
            np.array(3, dtype),
            (draw.rng.random(shape) < 0.3).cumsum(1).astype(np.int32),
        ]
        inputs = [
            draw.rng.integers(0, 6, shape, dtype),
            draw.rng.integers(1, np.iinfo(dtype).max, longest + 1, dtype),
            draw.rng.integers(1, 1000, hashes, dtype),
            *(each if draw.chance() else None for each in optional),
        ]
        settings = {"max_ngram_size": longest, "n_head_per_ngram": heads, "reset_on_eos": draw.integer(0, 1)}
        check(client, microsoft("NGramHashMapping", *inputs, outputs=2, pad_id=5, **settings))
