"""What ONNX Runtime's tools write for language models: weights of a few bits, and a cache of keys."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support.draw import draws
from support.graphs import Graph, check, constant, refusal, run_onnxruntime, single

MICROSOFT = {"domain": "com.microsoft"}


def draw_bytes(draw, *shape):
    return constant(draw.rng.integers(0, 256, shape, np.uint8))


def draw_scales(draw, *shape):
    return constant(draw.rng.uniform(0.001, 0.01, shape).astype(np.float32))


def test_matmul_n_bits(client):
    for draw in draws(16):
        depth, columns, block = draw.choice([16, 50, 96]), draw.integer(1, 40), draw.choice([16, 32])
        bits, blocks = draw.choice([4, 4, 8]), -(-depth // block)
        zero_points = [None, draw_bytes(draw, columns, -(-blocks * bits // 8))]
        if bits == 4:
            zero_points.append(constant(draw.array([columns, blocks]) + 8))
        inputs = [
            draw.array([2, draw.integer(1, 5), depth]),
            draw_bytes(draw, columns, blocks, block * bits // 8),
            draw_scales(draw, columns, blocks),
            draw.choice(zero_points),
            None,
            constant(draw.array([columns])) if draw.chance() else None,
        ]
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        check(client, single("MatMulNBits", *inputs, **sizes, **MICROSOFT), atol=1e-4)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(client, quant_type):
    for draw in draws(4):
        depth, columns, block = draw.choice([21, 64]), draw.integer(1, 40), draw.choice([16, 64])
        weights = draw_bytes(draw, -(-depth * columns // 2)), draw_scales(draw, -(-depth * columns // block))
        sizes = {"K": depth, "N": columns, "block_size": block, "quant_type": quant_type}
        check(client, single("MatMulBnb4", draw.array([3, depth]), *weights, **sizes, **MICROSOFT), atol=1e-6)
        fed = [each.array for each in weights]
        check(client, single("MatMulBnb4", draw.array([3, depth]), *fed, **sizes, **MICROSOFT), atol=1e-6)
        rows = draw.array([3, columns])
        assert "transB" in refusal(
            client, single("MatMulBnb4", rows, *weights, transB=0, **sizes, **MICROSOFT)
        )


@pytest.mark.parametrize("kind", ["packed", "bytes", "int4", "uint4"])
def test_gather_block_quantized(client, kind):
    for draw in draws(4):
        bits = 8 if kind == "bytes" else 4
        if kind in ("packed", "bytes"):
            table, zero_points = draw_bytes(draw, 9, 8 * bits), draw_bytes(draw, 9, bits // 2)
        else:
            dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind.upper()))
            table, zero_points = (constant(draw.array([9, size], "int8").astype(dtype)) for size in (64, 4))
        inputs = table, draw.rng.integers(-9, 9, [2, 3]), draw_scales(draw, 9, 4)
        optional = zero_points if draw.chance() else None
        check(
            client, single("GatherBlockQuantized", *inputs, optional, bits=bits, block_size=16, **MICROSOFT)
        )


def test_gather_block_quantized_from_a_reshaped_table(client):
    """As in a model whose embedding shares its weights with a MatMulNBits."""
    for draw in draws(2):
        graph = Graph()
        table = graph.node("Reshape", draw_bytes(draw, 9, 4, 8).array, [0, -1])
        scales = graph.node("Reshape", draw_scales(draw, 36).array, [9, 4])
        ids = graph.input(draw.rng.integers(0, 9, [2, 3]))
        check(
            client,
            graph.output(graph.node("GatherBlockQuantized", table, ids, scales, block_size=16, **MICROSOFT)),
        )


def test_group_query_attention(client):
    for draw in draws(50):
        key_heads, size, past = draw.integer(1, 2), 16, draw.choice([0, 3, 40])
        heads, length = key_heads * draw.integer(1, 3), draw.choice([1, 1, 5, 20])
        batch = 1 if past and length > 1 else draw.integer(1, 3)
        projections = [draw.array([batch, length, count * size]) for count in (heads, key_heads, key_heads)]
        if draw.chance():
            projections = [np.concatenate(projections, -1), None, None]
        last = np.full(batch, past + length - 1, np.int32)
        window = draw.choice([None, None, 0, 1, 4])
        # ONNX Runtime's kernels disagree on the window of a query that only pads a prompt.
        last[1:] -= draw.integer(0, past or (0 if window else length - 1))
        tables = list(map(constant, draw.array([2, 64, size // 2]))) if draw.chance() else [None] * 2
        position_ids = draw.rng.integers(0, 40, [batch, length]) if draw.chance() else None
        bias = draw.array([batch, 1, length, past + length]) if draw.chance(0.3) else None
        graph = single(
            "GroupQueryAttention",
            *projections,
            *draw.array([2, batch, key_heads, past, size]),
            last,
            np.int32(past + length),
            *tables,
            position_ids,
            bias,
            draw.array([heads]) if draw.chance(0.3) else None,
            outputs=3,
            smooth_softmax=draw.choice([None, None, 1]),
            num_heads=heads,
            kv_num_heads=key_heads,
            do_rotary=int(tables[0] is not None),
            rotary_interleaved=draw.integer(0, 1),
            local_window_size=window,
            softcap=draw.choice([None, None, 2.0]),
            **MICROSOFT,
        )
        check(client, graph, atol=1e-4)


@pytest.mark.parametrize("packed_from", [0, 1])
def test_packed_multi_head_attention(client, packed_from):
    """ONNX Runtime runs these forms only on a GPU, so the oracle is the unpacked one."""
    for draw in draws(1):
        heads, bias = draw.array([2, 5, 3, 3, 8]), draw.array([72])
        apart = [heads[:, :, :, part].reshape(2, 5, 24) for part in range(3)]
        expected = run_onnxruntime(single("MultiHeadAttention", *apart, bias, num_heads=3, **MICROSOFT))
        inputs = [*apart[:packed_from], heads[:, :, :, packed_from:].copy(), None, None][:3]
        check(client, single("MultiHeadAttention", *inputs, bias, num_heads=3, **MICROSOFT), expected)


def cache_step(last: int, total: int, *later_inputs, **attributes) -> Graph:
    token, past = np.ones([1, 1, 8], np.float32), np.arange(16, dtype=np.float32).reshape(1, 1, 2, 8) / 9
    inputs = token, token, token, past, past, np.int32([last]), np.int32(total), *later_inputs
    return single("GroupQueryAttention", *inputs, num_heads=1, kv_num_heads=1, **attributes, **MICROSOFT)


def test_a_windowed_cache_drops_tokens_as_onnxruntimes_does(client):
    for draw in draws(40):
        window, length = draw.integer(1, 6), draw.choice([1, 1, 3, 20])
        capacity, past = window + draw.choice([0, 1, 4]), draw.choice([0, draw.integer(1, 30)])
        batch = 1 if past and length > 1 else draw.integer(1, 3)
        totals = np.full(batch, past + length, np.int32)
        totals[1:] -= draw.integer(0, past)
        graph = single(
            "GroupQueryAttention",
            *[draw.array([batch, length, heads * 16]) for heads in (4, 2, 2)],
            *draw.array([2, batch, 2, capacity, 16]),
            totals - 1,
            np.int32(past + length),
            *map(constant, draw.array([2, 64, 8])),
            None,
            draw.array([1, 4, length, past + length]) if draw.chance(0.3) else None,
            outputs=3,
            num_heads=4,
            kv_num_heads=2,
            do_rotary=1,
            local_window_size=window,
            sliding_window_cache=1,
            **MICROSOFT,
        )
        expected = run_onnxruntime(graph)
        for sequence, total in enumerate(totals):
            held = total if total <= capacity else capacity - (capacity - total) % (capacity - window + 1)
            expected[1][sequence, :, held:] = expected[2][sequence, :, held:] = 0  # They are unspecified.
        check(client, graph, expected, atol=1e-4)


def sparse_step(draw, batch, past, length, starts, columns):
    return single(
        "SparseAttention",
        *[draw.array([batch, length, heads * 16]) for heads in (4, 2, 2)],
        *np.pad(draw.array([2, batch, 2, past, 16]), [(0, 0)] * 3 + [(0, 64 - past), (0, 0)]),
        np.int32(starts),
        np.int32(columns),
        np.int32(past + length),
        np.full(batch, past + length, np.int32),
        *map(constant, draw.array([2, 64, 8])),
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        sparse_block_size=16,
        do_rotary=1,
        **MICROSOFT,
    )


def run_with_shared_caches(graph):
    """ONNX Runtime's SparseAttention writes the presents into the pasts."""
    session = onnxruntime.InferenceSession(graph.typed_model().SerializeToString())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in graph.feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output(graph.outputs[0])
    for output, past in zip(graph.outputs[1:], ["x3", "x4"]):
        binding.bind_ortvalue_output(output, values[past])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("batch", "past", "length"), [(2, 0, 60), (2, 50, 1), (1, 20, 30), (1, 0, 1)])
def test_sparse_attention(client, batch, past, length):
    starts = [[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]]
    columns = [[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]]
    for draw in draws(1):
        graph = sparse_step(draw, batch, past, length, starts, columns)
        check(client, graph, run_with_shared_caches(graph), atol=1e-4)


@pytest.mark.parametrize(
    ("starts", "columns", "cause"),
    [([0, 1], [0], "outside the layout"), ([0, 1, 3], [0, 1], "no row"), ([0, 1, 2], [0, 2], "holds 2")],
)
def test_a_bad_sparse_layout_is_refused(client, starts, columns, cause):
    for draw in draws(1):
        assert cause in refusal(client, sparse_step(draw, 1, 0, 20, [starts], [columns]))


def four_bit_product(columns: int) -> Graph:
    weights = constant(np.zeros([2, 1, 8], np.uint8)), constant(np.ones(2, np.float32))
    rows = np.ones([1, 16], np.float32)
    return single("MatMulNBits", rows, *weights, K=16, N=columns, block_size=16, **MICROSOFT)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (cache_step(3, 3), "seqlens_k holds 3"),
        (cache_step(-1, 3), "seqlens_k holds -1"),
        (cache_step(8, 9), "a past of 8 tokens"),
        (cache_step(2, 3, sliding_window_cache=1, local_window_size=3), "sliding_window_cache"),
        (cache_step(2, 3, *[None] * 9, np.int32([1])), "query_seqlens"),
        (cache_step(2, 3, causal=0), "causal=0"),
        (cache_step(2, 3, outputs=4, qk_output=1), "qk_output"),
        (cache_step(2, 3, k_quant_type="PER_TENSOR"), "k_quant_type"),
        (four_bit_product(3), "the weights"),
        (four_bit_product(2**40), "out of range"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)
