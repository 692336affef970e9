import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, refusal, run_onnxruntime, run_reference, single
from support.plans import operators

F32 = np.float32
MICROSOFT = {"domain": "com.microsoft"}


def draw_sizes(draw):
    """The batch, the heads, the queries and a head's size."""
    return draw.integer(1, 3), draw.integer(1, 3), draw.choice([1, 4, 19, 70]), draw.choice([2, 8, 20])


def merge_heads(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float64])
def test_a_mask_of_any_type_is_added(client, dtype):
    for draw in draws(2):
        inputs, mask = draw.array([3, 2, 2, 5, 8]), draw.rng.integers(0, 4, [5, 5])
        expected = run_onnxruntime(single("Attention", *inputs, mask.astype(F32), opset=23))
        check(client, single("Attention", *inputs, mask.astype(dtype), opset=23), expected)


def test_standard_attention(client):
    for draw in draws(50):
        batch, key_heads, queries, size = draw_sizes(draw)
        heads, causal, past = key_heads * draw.choice([1, 1, 3]), draw.chance(0.3), draw.choice([0, 0, 5])
        keys = queries if causal else draw.integer(1, 40)
        shapes = [batch, heads, queries, size], [batch, key_heads, keys, size], [batch, key_heads, keys, 6]
        tensors, attributes = [draw.array(shape) for shape in shapes], {}
        if draw.chance():
            tensors = [merge_heads(each) for each in tensors]
            attributes = {"q_num_heads": heads, "kv_num_heads": key_heads}
        mask = None
        if draw.chance():
            shape = [*draw.broadcastable([batch, heads]), queries, past + keys]
            mask = draw.array(shape, "float32" if causal else draw.choice(["bool", "float32"]))
            mask[..., 0] = 1
        pasts = [draw.array([batch, key_heads, past, width]) for width in (size, 6) if past]
        graph = Graph(23)
        inputs = [None if each is None else draw.feed(graph, each) for each in (*tensors, mask, *pasts)]
        attributes |= {"is_causal": int(causal), "scale": draw.choice([None, 0.3])}
        graph.output(*graph.nodes("Attention", *inputs, outputs=3 if past else 1, **attributes))
        check(client, graph, run_reference(graph))


def test_windows_lengths_and_softcap(client):
    for draw in draws(60):
        batch, key_heads, queries, size = draw_sizes(draw)
        heads, keys, past = key_heads * draw.choice([1, 2]), draw.integer(1, 40), draw.choice([0, 0, 5])
        dtype = draw.choice(["float32"] * 4 + ["float64"])
        shapes = [batch, heads, queries, size], *[[batch, key_heads, keys, size]] * 2
        pasts = [draw.array([batch, key_heads, past, size], dtype) if past else None for _ in range(2)]
        lengths = draw.rng.integers(0, keys + 1, batch) if not past and draw.chance() else None
        mask = None
        if draw.chance():
            mask = draw.array(
                [*draw.broadcastable([batch, heads]), queries, draw.integer(1, past + keys)], "bool"
            )
            mask = mask if draw.chance() else np.where(mask, 0.5, -np.inf).astype(dtype)
        softcap, outputs = draw.choice([None, None, 1.5]), draw.choice([1, 1, 4])
        graph = single(
            "Attention",
            *(draw.array(shape, dtype) for shape in shapes),
            mask,
            *pasts,
            lengths,
            opset=25,
            outputs=outputs,
            is_causal=draw.integer(0, 1),
            left_window_size=draw.choice([None, -1, 0, 3, 2**62]),
            right_window_size=draw.choice([None, -1, 0, 2, 2**63 - 1]),
            softcap=softcap,
            qk_matmul_output_mode=draw.integer(1 if softcap else 0, 3),
        )
        check(client, graph, run_reference(graph))


def test_the_raw_scores_are_not_capped(client):
    """ONNX's evaluator caps them, against its own specification."""
    for draw in draws(1):
        check(client, single("Attention", *draw.array([3, 1, 2, 5, 8]), opset=23, outputs=4, softcap=0.5))


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(F32).min])
def test_only_minus_infinity_masks_a_whole_row(client, queries, hidden):
    """A NaN in a query shows, unless its row is masked."""
    for draw in draws(1):
        q, k, v = (draw.array([4, 1, count, 8]) for count in (queries, 20, 20))
        mask = np.zeros([4, 1, queries, 20], F32)
        mask[:2, :, 0], q[1:3, :, 0, 3] = hidden, np.nan
        graph = single("Attention", q, k, v, mask, opset=23)
        expected = run_reference(graph)
        assert np.isnan(expected[0][2, 0, 0]).all()
        assert (expected[0][:2, 0, 0] == 0).all() == (hidden == -np.inf)
        check(client, graph, expected)


def test_grouped_and_masked_attention_is_one_step(daemon):
    queries, keys = np.ones([2, 9, 64], F32), np.ones([2, 9, 32], F32)
    graph = single(
        "Attention", queries, keys, keys, np.zeros([9, 9], F32), opset=23, q_num_heads=4, kv_num_heads=2
    )
    assert len(operators(daemon, graph)) == 1


def draw_padding(draw, batch, queries, keys):
    lengths = draw.rng.integers(1, keys + 1, batch)
    flags = np.arange(keys) < lengths[:, None]
    with_offsets = np.concatenate([lengths, np.arange(batch + 1) * queries, np.arange(batch + 1) * keys])
    return draw.choice([lengths, with_offsets, flags, flags[:, None].repeat(queries, 1)]).astype(np.int32)


def test_packed_attention(client):
    for draw in draws(25):
        batch, heads, length, size = draw_sizes(draw)
        past, width = draw.choice([0, 0, 3]), heads * size
        sizes = [width, width, 2 * width] if not past and draw.chance(0.3) else None
        columns = sum(sizes or [3 * width])
        inputs = [
            draw.array([batch, length, 12]),
            constant(draw.array([12, columns]) / 3),
            constant(draw.array([columns])),
            draw_padding(draw, batch, length, past + length) if draw.chance() else None,
            draw.array([2, batch, heads, past, size]) if past else None,
            draw.array([batch, heads, length, length]) if not past and draw.chance(0.3) else None,
        ]
        attributes = {"num_heads": heads, "qkv_hidden_sizes": sizes, "unidirectional": draw.integer(0, 1)}
        check(client, single("Attention", *inputs, outputs=2 if past else 1, **attributes, **MICROSOFT))


@pytest.mark.parametrize("mask", [[[1], [0]], [[0]], [3, 4, 1, 2], [[0, 0, 1, 1], [0, 0, 0, 0]]], ids=str)
@pytest.mark.parametrize(("unidirectional", "hidden"), [(0, None), (1, None), (1, -1.0), (1, -np.inf)])
def test_packed_attention_masks(client, mask, unidirectional, hidden):
    if hidden == -np.inf and mask[-1] == [0] * 4:
        mask = [mask[0], [0, 0, 0, 1]]  # What a row of only minus infinity gives is unspecified.
    for draw in draws(1):
        inputs = draw.array([2, 4, 6]), constant(draw.array([6, 24]) / 3), constant(draw.array([24]))
        attributes = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": hidden}
        # Scores beside the default -10000 keep only three decimals.
        check(client, single("Attention", *inputs, np.int32(mask), **attributes, **MICROSOFT), atol=3e-3)


def test_multi_head_attention(client):
    for draw in draws(40):
        batch, heads, queries, size = draw_sizes(draw)
        keys, past, width = draw.integer(1, 30), draw.choice([0, 0, 3]), heads * size
        inputs = [
            *(draw.array([batch, length, width]) for length in (queries, keys, keys)),
            constant(draw.array([3 * width])) if draw.chance() else None,
            draw_padding(draw, batch, queries, past + keys) if draw.chance() else None,
            draw.array([1, heads, queries, past + keys]) if draw.chance(0.3) else None,
            *(draw.array([batch, heads, past, size]) for _ in range(2) if past),
        ]
        attributes = {"num_heads": heads, "unidirectional": draw.integer(0, 1), **MICROSOFT}
        check(client, single("MultiHeadAttention", *inputs, outputs=3 if past else 1, **attributes))


def test_quantized_attention(client):
    for draw in draws(10):
        batch, heads, length, size = draw_sizes(draw)
        weights = draw.array([16, 3 * heads * size], draw.choice(["int8", "uint8"]))
        scales = np.abs(draw.array(weights.shape[1:] if draw.chance() else [])) / 40
        inputs = [
            draw.array([batch, length, 16], "uint8"),
            constant(weights),
            constant(draw.array(weights.shape[1:])),
            F32(0.02),
            constant(scales.astype(F32)),
            draw_padding(draw, batch, length, length),
            np.uint8(20),
            constant(np.full(scales.shape, 3, weights.dtype)),
        ]
        check(client, single("QAttention", *inputs, num_heads=heads, **MICROSOFT))


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
def test_rotary_embedding(client, domain):
    for draw in draws(15):
        batch, heads, length, size = draw_sizes(draw)
        turned = draw.choice([size, 2])
        graph, x = Graph(23), draw.array([batch, heads, length, size])
        tables, positions = draw.array([2, 80, turned // 2]), draw.rng.integers(0, 80, [batch, length])
        others = (positions, *tables) if domain else (*tables, positions)
        attributes = {"interleaved": draw.integer(0, 1), "num_heads": heads, "rotary_embedding_dim": turned}
        x = draw.feed(graph, merge_heads(x) if draw.chance() else x)
        check(client, graph.output(graph.node("RotaryEmbedding", x, *others, domain=domain, **attributes)))


def test_a_wider_rotary_cache_still_has_a_row_for_each_position(client):
    """So says ONNX Runtime's schema. Its kernel reads such a cache as if the rows were narrower."""
    for draw in draws(1):
        x, positions, tables = draw.array([1, 2, 3, 8]), np.array([[4, 0, 2]]), draw.array([2, 5, 4])
        attributes = {"num_heads": 2, "rotary_embedding_dim": 4, **MICROSOFT}
        expected = run_onnxruntime(single("RotaryEmbedding", x, positions, *tables[..., :2], **attributes))
        check(client, single("RotaryEmbedding", x, positions, *tables, **attributes), expected)


HEADS, TABLE = np.ones([1, 2, 3, 4], F32), np.ones([5, 2], F32)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (
            single("Attention", *[HEADS[0]] * 3, opset=23, q_num_heads=3, kv_num_heads=3),
            "divide into 3 heads",
        ),
        (single("Attention", HEADS[:, :1], HEADS, HEADS, opset=23), "do not divide among 2 key heads"),
        (single("Attention", *[HEADS] * 4, opset=23), "there are 3 keys"),
        (single("Attention", *[HEADS] * 3, opset=23, qk_matmul_output_mode=9), "must be 0 to 3"),
        (single("Attention", *[HEADS] * 3, opset=25, left_window_size=-2), "must be -1 or more"),
        (single("Attention", *[HEADS] * 3, opset=23, scale=0.0), "scale may not be 0"),
        (single("MultiHeadAttention", HEADS[0], None, HEADS[0], num_heads=2, **MICROSOFT), "no keys"),
        (
            single("RotaryEmbedding", HEADS, TABLE, TABLE, np.array([[0, 1, 5]]), opset=23),
            "position 5 is outside",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
