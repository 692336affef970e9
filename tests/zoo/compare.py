"""When an answer counts as matching ONNX Runtime's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Outputs = Sequence[NDArray[Any]]

MAX_RELATIVE_ERROR = 1e-4
MIN_COSINE = {"bf16": 0.999, "f16": 0.999, "int8": 0.99, "int4": 0.99}


def relative_error(actual: Outputs, expected: Outputs) -> float:
    """The worst output's largest difference, as a share of its largest reference value.

    Infinite if a shape or type differs, an integer differs at all, or an answer is NaN.
    """
    worst = 0.0
    for got, want in zip(actual, expected, strict=True):
        if got.shape != want.shape or got.dtype != want.dtype:
            return np.inf
        if np.array_equal(got, want):
            continue
        scale = float(np.abs(want).max()) if want.dtype.kind == "f" else 0.0
        difference = float(np.abs(got.astype(np.float64) - want).max())
        worst = max(worst, difference / scale if scale > 0 and np.isfinite(difference) else np.inf)
    return worst


def values_match(actual: Any, expected: Any) -> bool:
    """One output in f32: a tensor of numbers or strings, or a list of dictionaries."""
    if isinstance(expected, list):
        if [list(row) for row in actual] != [list(row) for row in expected]:
            return False
        actual, expected = (np.array([list(row.values()) for row in rows]) for rows in (actual, expected))
    if expected.dtype == object:
        return bool(actual.dtype == object and np.array_equal(actual, expected))
    return relative_error([actual], [expected]) <= MAX_RELATIVE_ERROR


def cosine(actual: Outputs, expected: Outputs) -> float:
    """The worst output's cosine similarity; -1 if a shape or type differs or an answer is NaN."""
    worst = 1.0
    for got, want in zip(actual, expected, strict=True):
        if got.shape != want.shape or got.dtype != want.dtype:
            return -1.0
        if np.array_equal(got, want):
            continue
        a, b = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
        norms = float(np.sqrt((a * a).sum() * (b * b).sum()))
        worst = min(worst, float((a * b).sum()) / norms if 0 < norms < np.inf else -1.0)
    return worst


def judge(actual: Outputs, expected: Outputs, precision: str) -> tuple[bool, str]:
    """Whether the answer matches at this precision, and the figure that says so."""
    if precision == "f32":
        error = relative_error(actual, expected)
        return error <= MAX_RELATIVE_ERROR, f"error {error:.1e}"
    similarity = cosine(actual, expected)
    return similarity >= MIN_COSINE[precision], f"cosine {similarity:.5f}"
