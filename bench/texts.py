"""Inputs for text models: made-up ids at any size, and real text."""

import csv
import random
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from zoo import Feed

LEAST_PARAGRAPH_WORDS = 8
SENTENCE_WORDS = range(5, 31)


def text(batch: int, length: int) -> Feed:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def _shuffled(texts: list[str]) -> list[str]:
    unique = sorted(set(texts))
    random.Random(0).shuffle(unique)
    return unique


def paragraphs() -> list[str]:
    """Those of Python's own help, in a fixed random order."""
    pieces = [piece.split() for topic in topics.values() for piece in re.split(r"\n\s*\n", topic)]
    return _shuffled([" ".join(words) for words in pieces if len(words) >= LEAST_PARAGRAPH_WORDS])


def sentences(path: Path | None = None) -> list[str]:
    """In a fixed random order: a file's lines, a CSV file's first column, or else those of the paragraphs."""
    if path is None:
        pieces = [piece for each in paragraphs() for piece in re.split(r"(?<=[.?!]) (?=[A-Z])", each)]
        return _shuffled([piece for piece in pieces if len(piece.split()) in SENTENCE_WORDS])
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [row[0] for row in csv.reader(file) if row] if path.suffix == ".csv" else list(file)
    return _shuffled([line.strip() for line in lines if line.strip()])
