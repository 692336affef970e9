"""How contenders are timed. A shared machine drifts, so only ratios from one interleaved run count."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")

SETTLE_S = 0.02  # Lets the previous contender's threads stop spinning.
TURN_S = 0.06
MIN_ROUNDS = 3


def shuffled_rounds(contenders: Mapping[str, T], seconds: float) -> Iterator[tuple[str, T]]:
    """Every contender once a round, in a fresh order, until the time is up."""
    deadline = time.monotonic() + seconds
    rounds = 0
    while rounds < MIN_ROUNDS or time.monotonic() < deadline:
        for name in random.sample(list(contenders), len(contenders)):
            time.sleep(SETTLE_S)
            yield name, contenders[name]
        rounds += 1


def elapsed_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def race(calls: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """The median time of each call, in milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for name, call in shuffled_rounds(calls, seconds):
        call()
        spent = 0.0
        while spent < 1e3 * TURN_S:
            times[name].append(elapsed_ms(call))
            spent += times[name][-1]
    return {name: statistics.median(values) for name, values in times.items()}


def alternate(trials: Mapping[str, Callable[[], float]], seconds: float) -> dict[str, float]:
    """The median result of trials that measure themselves."""
    results: dict[str, list[float]] = {name: [] for name in trials}
    for name, trial in shuffled_rounds(trials, seconds):
        results[name].append(trial())
    return {name: statistics.median(values) for name, values in results.items()}
