"""How far bf16 and int8 move a sentence model's embeddings."""

from __future__ import annotations

import csv
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.latency import cpu_has
from bench.real_text import in_batches
from bench.report import Settings, Table
from zoo import MODELS


def ranks(values: NDArray[Any]) -> NDArray[Any]:
    """Equal values share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[places]


def quality(settings: Settings) -> Table:
    """MiniLM's embeddings in each precision, on the scored pairs of --sentences"""
    table = Table("Quality of MiniLM in each precision")
    pairs = []
    if settings.sentences and settings.sentences.suffix == ".csv":
        with settings.sentences.open(encoding="utf-8-sig", newline="") as file:
            pairs = [row for row in csv.reader(file) if len(row) == 3]
    if not pairs:
        table.notes.append("Skipped: --sentences names no .csv of two sentences and a score a row.")
        return table
    texts = [text for pair in pairs for text in pair[:2]]
    feeds = in_batches(texts, len(texts))
    scores = ranks(np.array([float(pair[2]) for pair in pairs]))
    embeddings = {}
    with settings.daemon() as daemon, daemon.client() as client:
        for precision in ("f32", "bf16", "int8") if cpu_has("avx512_bf16") else ("f32", "int8"):
            client.load("minilm", str(MODELS["minilm"].path), precision=precision, padding="skip")
            sums = np.concatenate(
                [client.infer("minilm", feed)["last_hidden_state"].sum(1) for feed in feeds]
            )
            units = embeddings[precision] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
            cosines = (units * embeddings["f32"]).sum(1)
            spearman = 100 * np.corrcoef(ranks((units[::2] * units[1::2]).sum(1)), scores)[0, 1]
            table.rows.append(
                {"precision": precision, "mean cosine": f"{cosines.mean():.5f}"}
                | {"lowest cosine": f"{cosines.min():.5f}", "Spearman": float(spearman)}
            )
    table.at_least("Mean cosine of int8 to f32", float(cosines.mean()), 0.995)
    table.at_most(
        "Points of Spearman lost in int8", table.rows[0]["Spearman"] - table.rows[-1]["Spearman"], 0.3
    )
    return table
