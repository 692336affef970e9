"""Products and embeddings whose weights stay in blocks of a few bits, against the same sums in NumPy."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, constant, loaded, refusal, run, single

MICROSOFT = {"domain": "com.microsoft"}


def pack(codes, bits):
    each = 8 // bits
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % each)]).reshape(len(codes), -1, each)
    return (padded << bits * np.arange(each)).sum(-1).astype(np.uint8)


class Weights:
    def __init__(self, draw, depth, columns, bits, block, zeros=None):
        count = -(-depth // block)
        self.sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        self.codes = draw.rng.integers(0, 1 << bits, [columns, count * block])
        self.scales = draw.rng.uniform(-1, 1, [columns, count]).astype(np.float32) / (1 << bits)
        self.zeros = np.full([columns, count], 1 << bits - 1)
        self.given_zeros = None
        if zeros == "integers":
            self.zeros = draw.rng.integers(0, 1 << bits, [columns, count])
            self.given_zeros = pack(self.zeros, bits)
        elif zeros == "floats":
            self.zeros = self.given_zeros = draw.rng.uniform(0, 1 << bits, [columns, count]).astype(
                np.float32
            )

    def arrays(self, wrap=constant):
        packed = pack(self.codes, self.sizes["bits"]).reshape(*self.scales.shape, -1)
        return [each if each is None else wrap(each) for each in (packed, self.scales, self.given_zeros)]

    def matrix(self, blocks=None):
        depth = self.sizes["K"]
        blocks = np.arange(depth) // self.sizes["block_size"] if blocks is None else blocks
        return ((self.codes[:, :depth] - self.zeros[:, blocks]) * self.scales[:, blocks].astype(np.float64)).T


def draw_weights(draw, bits):
    depth, columns = draw.choice([8, 50, 96, 300]), draw.choice([1, 17, 40, 130])
    block, zeros = draw.choice([8, 16, 32, 32, 64, 256]), draw.choice([None, "integers", "floats"])
    return Weights(draw, depth, columns, bits, block, zeros)


def as_bytes(rows, group):
    """The rows as they are once each group of them has been rounded to signed bytes."""
    groups = np.pad(rows, [(0, 0), (0, -rows.shape[1] % group)]).reshape(len(rows), -1, group)
    scales = np.abs(groups).max(-1, keepdims=True) / np.float32(127)
    return (np.rint(groups * (1 / scales)) * scales).reshape(len(rows), -1)[:, : rows.shape[1]]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("level", [0, 4])
def test_a_product_of_packed_blocks(client, bits, level):
    for draw in draws(14):
        weights = draw_weights(draw, bits)
        rows = draw.array([draw.choice([1, 2, 3, 7, 13, 200]), weights.sizes["K"]])
        bias = draw.array([weights.sizes["N"]])
        inputs = rows, *weights.arrays(), None, constant(bias) if draw.chance() else bias
        seen = as_bytes(rows, min(weights.sizes["block_size"], 32)) if level else rows
        graph = single("MatMulNBits", *inputs, accuracy_level=level, **weights.sizes, **MICROSOFT)
        check(client, graph, [np.float32(seen @ weights.matrix() + bias)], atol=2e-4, optimize=["all"])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_largest_codes_and_activations_do_not_saturate(client, bits, sign):
    codes, scales = np.full([3, 2, 16 * bits], 255, np.uint8), np.ones([3, 2], np.float32)
    sizes = {"K": 256, "N": 3, "bits": bits, "block_size": 128, "accuracy_level": 4}
    rows = np.full([5, 256], sign, np.float32)
    graph = single("MatMulNBits", rows, constant(codes), constant(scales), **sizes, **MICROSOFT)
    check(client, graph, [np.full([5, 3], sign * 256 * (2 ** (bits - 1) - 1), np.float32)])


@pytest.mark.parametrize("level", [0, 4])
def test_a_row_does_not_depend_on_its_neighbours(client, level):
    for draw in draws(3):
        weights = Weights(draw, 160, 40, 4, 32, "integers")
        rows = draw.array([11, 160])
        rows[1], rows[2, 7], rows[3, 150] = 0, np.nan, np.inf

        def product(x, weights=weights):
            inputs = x, *weights.arrays()
            return run(
                client, single("MatMulNBits", *inputs, accuracy_level=level, **weights.sizes, **MICROSOFT)
            )[0]

        together = product(rows)
        np.testing.assert_array_equal(
            together[[0, 10]], np.concatenate([product(rows[:1]), product(rows[10:])])
        )
        assert not together[1].any() and not np.isfinite(together[2:4]).any()


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("wrap", [constant, np.asarray], ids=["constant", "fed"])
def test_weights_that_are_fed_or_have_g_idx(client, bits, wrap):
    for draw in draws(5):
        weights = draw_weights(draw, bits)
        rows = draw.array([3, weights.sizes["K"]])
        blocks = draw.rng.integers(0, weights.scales.shape[1], weights.sizes["K"], np.int32)
        blocks = blocks if wrap is constant or draw.chance() else None
        inputs = rows, *weights.arrays(wrap), None if blocks is None else wrap(blocks)
        graph = single("MatMulNBits", *inputs, **weights.sizes, **MICROSOFT)
        check(client, graph, [np.float32(rows @ weights.matrix(blocks))], atol=2e-4)


@pytest.mark.parametrize("block", [-1, 2])
def test_g_idx_must_name_a_block(client, block):
    weights = Weights(next(iter(draws(1))), 32, 3, 4, 16)
    inputs = np.ones([1, 32], np.float32), *weights.arrays(), np.full(32, block, np.int32)
    assert f"g_idx holds {block}" in refusal(
        client, single("MatMulNBits", *inputs, **weights.sizes, **MICROSOFT)
    )


def test_an_embedding_and_its_product_share_one_packed_copy(start_daemon):
    draw = next(iter(draws(1)))
    weights, ids = Weights(draw, 256, 2000, 4, 32), np.array([[0, 1999, -3]])
    graph = Graph()
    codes, scales = (graph.constant(each) for each in weights.arrays(np.asarray)[:2])
    table = graph.node("Reshape", codes, [2000, 128])
    rows = graph.node("GatherBlockQuantized", table, graph.input(ids), scales, block_size=32, **MICROSOFT)
    graph.output(graph.node("MatMulNBits", rows, codes, scales, **weights.sizes, **MICROSOFT))
    with start_daemon().client() as client:
        check(client, graph, [np.float32(weights.matrix().T[ids] @ weights.matrix())], atol=1e-4)
        with loaded(client, graph.model()):
            assert client.stats()["weights_cache"]["bytes"] < 1.1 * graph.model().ByteSize()
        assert client.stats()["weights_cache"]["entries"] == 0
