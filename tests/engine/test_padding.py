"""Rows that no output needs are skipped, and no mask changes an answer by that."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.draw import draws
from support.encoders import FLOAT, IDS, MASK, MASK_FORMS, POOLINGS, VOCABULARY, Encoder, right_padded
from support.graphs import assert_close, check, loaded, run, run_onnxruntime
from support.observe import refused
from support.plans import steps

F = np.float32
LENGTHS = [20, 3, 9, 1, 7]
PADDED = right_padded(LENGTHS, 20)
PADDED_SHARE = 1 - PADDED.mean()


@pytest.fixture
def draw():
    return next(draws(1))


def skipped(plan):
    """The share of each product's rows that was left out, of those that have a row for each token."""
    return [
        step["skipped"] for step in plan if step["operator"].startswith("Dense") and len(step["shape"]) == 3
    ]


def check_against_plain(client, graph):
    """After a run that leaves NaN in the workspace, where a row that is skipped and yet read would show."""
    expected = run(client, graph, optimize="none")
    with loaded(client, graph.typed_model()) as name:
        mask = graph.feeds[MASK]
        client.infer(name, graph.feeds | {MASK: np.full_like(mask, np.nan if mask.dtype == F else 1)})
        results = client.infer(name, graph.feeds)
    for output, wanted in zip(graph.outputs, expected, strict=True):
        assert_close(results[output], wanted, 1e-4, 1e-4, f"for the mask\n{mask}")


def draw_mask(draw, texts, length, values):
    positions, rows = np.arange(length), []
    for _ in range(texts):
        count = draw.integer(1, length)
        holes = draw.rng.random(length) < 0.6
        shapes = [positions < count, positions >= length - count, holes, holes & (positions < count)]
        rows.append(draw.choice([*shapes, positions < 0, positions >= 0]).astype(F))
        if draw.chance(0.2):
            rows[-1][draw.integer(0, length - 1)] = draw.choice(values)
    return np.array(rows)


@pytest.mark.parametrize("form", MASK_FORMS)
def test_no_mask_changes_an_answer(client, form):
    # Where a mask is multiplied by -10000, others than 0 and 1 cost the scores their last digits.
    values = {"weak": [0, np.nan], "onnxruntime": [2, -1]}.get(form, [2, -1, 0.5, np.nan, np.inf])
    for draw in draws(16):
        # Some lengths equal the count of texts, of heads, or of a head's or a token's floats.
        mask = draw_mask(draw, draw.choice([1, 2, 8]), draw.choice([2, 8, 16, 37, 70]), values)
        if form == "weak":
            mask[~mask.any(axis=1), 0] = 1
        encoder = Encoder(draw, mask, form, rotary=draw.chance(0.3))
        check_against_plain(client, encoder.pooled(draw.choice(list(POOLINGS))))


@pytest.mark.parametrize("form", MASK_FORMS)
def test_each_form_of_mask_is_understood(daemon, client, draw, form):
    graph = Encoder(draw, PADDED, form, rotary=True).pooled("mean")
    check(client, graph, atol=5e-5)
    plan = steps(daemon, graph)
    assert skipped(plan) == pytest.approx([PADDED_SHARE] * 8, abs=1e-3)
    assert plan[0]["padding"].startswith("skipped, with")
    for step in plan:
        if step["operator"] in ("Gather", "LayerNormalization", "Attend"):
            assert step["skipped"] >= PADDED_SHARE - 1e-3


@pytest.mark.parametrize("pooling", POOLINGS)
def test_the_last_layer_computes_what_the_pooling_reads(daemon, client, draw, pooling):
    graph = Encoder(draw, PADDED).pooled(pooling)
    check(client, graph, atol=5e-5)
    last = PADDED_SHARE if pooling in ("mean", "max") else 1 - 1 / 20
    assert skipped(steps(daemon, graph)) == pytest.approx([PADDED_SHARE] * 5 + [last] * 3, abs=1e-3)


def test_left_padding_and_holes_are_skipped(daemon, client, draw):
    mask = np.array([[0, 0, 0, 1, 1, 1, 1, 1], [1, 0, 0, 1, 0, 1, 0, 0]])
    graph = Encoder(draw, mask).pooled("mean")
    check(client, graph, atol=5e-5)
    assert skipped(steps(daemon, graph)) == [0.5] * 8


def test_a_text_without_a_mask_saves_most_of_its_last_layer(daemon, client, draw):
    graph = Encoder(draw, np.ones((1, 10), np.int64), "none").pooled("first")
    check(client, graph, atol=5e-5)
    plan = steps(daemon, graph)
    assert skipped(plan) == [0] * 5 + [0.9] * 3
    assert "has no mask" in plan[0]["padding"]


def test_large_batches_are_sliced(client, draw):
    mask = (draw.rng.random((150, 60)) < 0.5).astype(np.int64)
    check_against_plain(client, Encoder(draw, mask, heads=4, head_size=64).pooled("mean"))


def test_padded_positions_of_an_output_stay_exact(daemon, client, draw):
    encoder = Encoder(draw, PADDED)
    graph = encoder.graph.output(encoder.states)
    check(client, graph, atol=5e-5)
    plan = steps(daemon, graph)
    assert not any(step["skipped"] for step in plan)
    assert f'output "{encoder.states}" shows the padded positions' in plan[0]["padding"]


def test_a_request_may_leave_out_the_output_that_shows_padding(client, draw):
    encoder = Encoder(draw, PADDED)
    graph = encoder.pooled("mean").output(encoder.states)
    check(client, graph, atol=5e-5)
    pooled = graph.outputs[0]
    # An id that is never looked up shows that its row was skipped.
    feeds = graph.feeds | {IDS: np.where(PADDED, graph.feeds[IDS], VOCABULARY)}
    with loaded(client, graph.typed_model()) as name:
        assert_close(client.infer(name, feeds, [pooled])[pooled], run_onnxruntime(graph)[0], 1e-4, 5e-5)
        with refused("invalid_argument", "out of range"):
            client.infer(name, feeds)


@pytest.mark.parametrize("form", MASK_FORMS)
def test_skip_zeroes_padded_positions_and_changes_nothing_else(client, form):
    for draw in draws(4):
        mask = draw_mask(draw, 4, draw.choice([8, 37]), [0]).astype(np.int64)
        if form in ("weak", "onnxruntime"):
            mask[~mask.any(axis=1), 0] = 1
        encoder = Encoder(draw, mask, form)
        tokens = draw.choice([encoder.states, encoder.node("Sigmoid", encoder.states)])
        graph = encoder.pooled("first").output(tokens)
        pooled, states = run(client, graph, optimize="none")
        results = run(client, graph, padding="skip")
        assert_close(results[0], pooled, 1e-4, 1e-4)
        assert_close(results[1], states * mask[..., None].astype(F), 1e-4, 1e-4)
        assert not results[1][mask == 0].any()


def test_skip_leaves_padded_rows_out(daemon, draw):
    encoder = Encoder(draw, PADDED)
    plan = steps(daemon, encoder.graph.output(encoder.states), padding="skip")
    assert skipped(plan) == pytest.approx([PADDED_SHARE] * 8, abs=1e-3)


def shift(encoder, states):
    halves = [encoder.node("Slice", states, [start], [end], [1]) for start, end in ((1, 20), (0, 1))]
    return encoder.node("Concat", *halves, axis=1)


def scramble(encoder, states):
    turned = encoder.node("Transpose", states, perm=[1, 0, 2])
    return encoder.node("Reshape", turned, [encoder.texts, encoder.length, -1])


MIXERS = {
    "mean": lambda encoder, x: encoder.node("Sub", x, encoder.node("ReduceMean", x, [1])),
    "softmax": lambda encoder, x: encoder.node("Softmax", x, axis=1),
    "sum": lambda encoder, x: encoder.node("CumSum", x, np.int64(1), reverse=1),
    "norm": lambda encoder, x: encoder.node("LayerNormalization", x, np.ones((20, 16), F), axis=1),
    "reversal": lambda encoder, x: encoder.node("Slice", x, [-1], [-100], [1], [-1]),
    "shift": shift,
    "scramble": scramble,
}


@pytest.mark.parametrize("mixer", MIXERS)
def test_rows_before_a_step_that_mixes_tokens_are_computed(daemon, client, draw, mixer):
    graph = Encoder(draw, PADDED, between_layers=MIXERS[mixer]).pooled("mean")
    check(client, graph, atol=5e-5)
    assert skipped(steps(daemon, graph))[:4] == [0] * 4


def test_explain_names_the_node_that_reads_the_padding(daemon, client, draw):
    encoder = Encoder(draw, PADDED)
    mean = encoder.node("ReduceMean", encoder.states, [1], keepdims=0)
    graph = encoder.graph.output(mean)
    check(client, graph, atol=5e-5)
    with loaded(client, graph.typed_model()) as name:
        printed = daemon.ctl("explain", name).stdout
    assert f'Padding is computed, because node "{mean.removesuffix(".0")}" reads every row.' in printed


def test_explain_says_that_an_attention_is_not_fused(daemon, draw):
    class Capped(Encoder):
        def hide(self, scores):
            return super().hide(self.node("Tanh", scores))

    plan = steps(daemon, Capped(draw, PADDED).pooled("first"))
    assert "not of a form that fuses" in plan[0]["padding"]


GATES_THAT_HIDE_NOTHING = {
    "read twice": lambda node, x, mask: node("Add", node("Mul", x, mask), x),
    "shifted": lambda node, x, mask: node("Mul", x, node("Add", mask, F(0.5))),
    "inverse": lambda node, x, mask: node("Where", node("Equal", mask, F(0)), x, F(0)),
    "logarithm": lambda node, x, mask: node("Mul", node("Log", node("Abs", x)), mask),
    "truncated": lambda node, x, mask: node(
        "Where", node("Cast", node("Cast", node("Add", mask, F(0.5)), to=7), to=9), F(0), x
    ),
}


@pytest.mark.parametrize("name", GATES_THAT_HIDE_NOTHING)
def test_pooling_that_only_looks_masked(client, draw, name):
    encoder = Encoder(draw, PADDED)
    mask = encoder.node("Cast", encoder.node("Unsqueeze", encoder.mask, [2]), to=FLOAT)
    gated = GATES_THAT_HIDE_NOTHING[name](encoder.node, encoder.states, mask)
    check(client, encoder.graph.output(encoder.node("ReduceMean", gated, [1])), atol=1e-3)


def test_a_scale_is_taken_over_padded_rows_unless_they_may_be_skipped(daemon, client, draw):
    def quantize(encoder, states):
        return encoder.node(
            "DequantizeLinear", *encoder.graph.nodes("DynamicQuantizeLinear", states, outputs=3)
        )

    graph = Encoder(draw, PADDED, between_layers=quantize).pooled("mean")
    plan = steps(daemon, graph)
    assert skipped(plan)[:4] == [0] * 4
    assert "takes its scale over the padded rows" in plan[0]["padding"]
    assert skipped(steps(daemon, graph, padding="skip")) == pytest.approx([PADDED_SHARE] * 8, abs=1e-3)
    assert_close(run(client, graph, padding="skip")[0], run_onnxruntime(graph)[0], 0, 0.1)


def test_a_mask_that_only_dims_keys_hides_none(daemon, client, draw):
    graph = Encoder(draw, PADDED, "soft").pooled("mean")
    check(client, graph, atol=5e-5)
    assert skipped(steps(daemon, graph))[:5] == [0] * 5


def test_scores_that_outgrow_a_weak_mask_let_padding_through(client, draw):
    check_against_plain(client, Encoder(draw, PADDED, "weak", score_scale=2**15).pooled("mean"))


def test_nan_in_a_padded_embedding_spreads_as_the_graph_says(client, draw):
    embeddings = draw.array([5, 20, 16])
    embeddings[1, 15, 3] = np.nan
    (pooled,) = run(client, Encoder(draw, PADDED, embeddings=embeddings).pooled("first"))
    assert np.isnan(pooled).all(axis=1).tolist() == [False, True, False, False, False]


def test_a_new_mask_adds_no_plan_and_no_code(start_daemon, draw):
    graph = Encoder(draw, PADDED).pooled("first")
    with start_daemon().client() as client, loaded(client, graph.typed_model()) as name:
        client.infer(name, graph.feeds)
        before = client.stats()
        for _ in range(20):
            client.infer(name, graph.feeds | {MASK: draw_mask(draw, 5, 20, [0]).astype(np.int64)})
        after = client.stats()
    for cache in ("plan_cache", "code_cache"):
        assert after[cache]["misses"] == before[cache]["misses"]


def test_merged_requests_get_the_bits_of_single_ones(start_daemon, draw):
    graph = Encoder(draw, right_padded([9, 4], 12), heads=4, head_size=64).pooled("first")
    requests = [graph.feeds | {MASK: draw_mask(draw, 2, 12, [0]).astype(np.int64)} for _ in range(8)]
    daemon, start = start_daemon("--threads", 1), threading.Barrier(len(requests))

    def ask(feeds):
        with daemon.client() as caller:
            start.wait()
            return [np.array(caller.infer("encoder", feeds)[graph.outputs[0]]) for _ in range(20)]

    with daemon.client() as client, ThreadPoolExecutor(len(requests)) as callers:
        client.load("encoder", graph.typed_model().SerializeToString())
        alone = [np.array(client.infer("encoder", feeds)[graph.outputs[0]]) for feeds in requests]
        for answers, expected in zip(callers.map(ask, requests), alone, strict=True):
            assert all(np.array_equal(answer, expected) for answer in answers)
        (model,) = client.stats()["models"]
    assert model["batches"] < model["requests"]
