"""Batches of real text, in which most tokens are padding."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean

from bench.latency import MAX_TWIN_GAP, OPENVINO, ORT, speed_ups
from bench.method import race
from bench.peers import onnxruntime_session, openvino_call
from bench.report import Row, Settings, Table
from bench.texts import paragraphs, sentences
from zoo import MODELS, Feed
from zoo.compare import judge
from zoo.tokens import Text, tokenize

TOKENIZER = "sentence-transformers/all-MiniLM-L6-v2"  # The reranker has the same one.
BATCH = 32
MAX_PARAGRAPH_TOKENS = 250
# A peer takes about a second for a batch of paragraphs.
SECONDS_A_BATCH = 7.5
MAX_BATCHES = 8


def in_batches(texts: Sequence[Text], count: int) -> list[Feed]:
    """In the order of arrival."""
    starts = range(0, min(len(texts), count * BATCH), BATCH)
    return tokenize(TOKENIZER, [texts[start : start + BATCH] for start in starts])


def short_paragraphs(count: int) -> list[str]:
    candidates = paragraphs()[: 2 * count]
    lengths = tokenize(TOKENIZER, [candidates])[0]["attention_mask"].sum(axis=1)
    return [each for each, length in zip(candidates, lengths) if length <= MAX_PARAGRAPH_TOKENS][:count]


def race_batches(settings: Settings, name: str, case: str, feeds: list[Feed], padding: str | None) -> Row:
    """Median milliseconds for a batch. A timed call goes through all of them."""

    def each_batch(call: Callable[[Feed], object]) -> Callable[[], object]:
        return lambda: [call(feed) for feed in feeds]

    path = MODELS[name].path
    session = onnxruntime_session(path, settings.threads)
    with ExitStack() as stack:
        client = stack.enter_context(stack.enter_context(settings.daemon()).client())
        client.load(name, str(path), padding=padding)
        ours = partial(client.infer, name)
        calls: dict[str, Callable[[Feed], object]] = {
            "inferd": ours,
            "inferd again": ours,
            ORT: partial(session.run, None),
            OPENVINO[0]: openvino_call(path, settings.threads),
        }
        (output,) = session.get_outputs()
        (expected,) = session.run(None, feeds[0])
        if padding == "skip":
            expected *= feeds[0]["attention_mask"][..., None]
        matches, figure = judge([ours(feeds[0])[output.name]], [expected], "f32")
        totals = race({who: each_batch(call) for who, call in calls.items()}, settings.seconds)

    times = {who: total / len(feeds) for who, total in totals.items()}
    masks = [feed["attention_mask"] for feed in feeds]
    return {
        "model": name,
        "case": case,
        "padding": f"{1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks):.0%}",
        **times,
        "speed-up": min(times[ORT], times[OPENVINO[0]]) / times["inferd"],
        "answer": figure if matches else f"WRONG: {figure}",
    }


def text(settings: Settings) -> Table:
    """Real text in batches of 32, against the faster peer"""
    batches = max(1, min(MAX_BATCHES, round(settings.seconds / SECONDS_A_BATCH)))
    short, long = sentences(settings.sentences), short_paragraphs(batches * BATCH)
    pairs = [(short[index // BATCH % len(short)], passage) for index, passage in enumerate(long)]
    cases: list[tuple[str, str, Sequence[Text], int, str | None]] = [
        ("minilm", 'sentences, padding="skip"', short, 4 * batches, "skip"),
        ("minilm", 'paragraphs, padding="skip"', long, batches, "skip"),
        ("cross-encoder", "a sentence with each paragraph", pairs, batches, None),
    ]
    table = Table("Real text in batches of 32 (median ms a batch)")
    for name, case, texts, count, padding in cases:
        if not settings.wants(name):
            continue
        print(f"  {name} {case}", file=sys.stderr, flush=True)
        row = race_batches(settings, name, case, in_batches(texts, count), padding)
        table.rows.append(row)
        if (gap := abs(row["inferd again"] / row["inferd"] - 1)) > MAX_TWIN_GAP:
            table.notes.append(f"Distrust {name}, {case}: inferd's two entries differ by {gap:.0%}.")
    if table.rows:
        table.at_most("Wrong answers", sum(row["answer"].startswith("WRONG") for row in table.rows), 0)
        table.at_least("Speed-up over the faster peer, geometric mean", geometric_mean(speed_ups(table)), 2.5)
        table.at_least("Lowest speed-up", min(speed_ups(table)), 2.0)
    return table
