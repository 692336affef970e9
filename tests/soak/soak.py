"""Runs two soaks, each against a daemon of its own: mixed load, and then the one in pressure.py.

The mixed load checks every answer, and that the daemon's resources stay level. It comes in rounds. After each,
with every client gone, the daemon is measured at rest.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import secrets
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from actors import ACTIONS, Stage
from pressure import soak_under_pressure
from workloads import INPUTS, build

import inferd
from support import small_models
from support.daemon_process import Daemon

ACTORS = 4
ROUNDS = 12
# The caches must be full before memory can be level. Small ones fill soon, and evict all along.
CODE_CACHE_ENTRIES = 256
SECONDS_TO_FILL_CACHES = 300
# How far the last third of the rounds may lie above the middle third. The heap's layout alone varies.
SLACK = {"descriptors": 0, "threads": 0, "buffers": 0, "rss_mib": 8, "mappings": 32}
NEED_FULL_CACHES = ("rss_mib", "mappings")


def act(socket: str, http_port: int, seconds: float, seed: list[int]) -> Counter[str]:
    rng = np.random.default_rng(seed)
    choices = [action for action, weight in ACTIONS.items() for _ in range(weight)]
    counts: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    with inferd.Client(socket) as client:
        stage = Stage(socket, http_port, client, rng)
        while time.monotonic() < deadline:
            action = choices[rng.integers(len(choices))]
            counts["requests"] += action(stage)
            counts[action.__name__] += 1
    return counts


def measure(daemon: Daemon, client: inferd.Client, idle_descriptors: int | None = None) -> dict[str, float]:
    process = Path("/proc", str(daemon.pid))

    def is_at_rest() -> bool:
        requests = client.stats()["requests"]
        if (
            requests["queued"]
            or requests["running"]
            or any(each["scope"] == "session" for each in client.models())
        ):
            return False
        return idle_descriptors is None or len(os.listdir(process / "fd")) <= idle_descriptors

    daemon.wait_until(is_at_rest, "the end of all requests, sessions and connections")
    return {
        "descriptors": len(os.listdir(process / "fd")),
        "threads": len(os.listdir(process / "task")),
        "buffers": client.stats()["buffers"]["live"],
        "rss_mib": round(daemon.rss_bytes() / 2**20, 1),
        "mappings": len((process / "maps").read_text().splitlines()),
    }


def growth(samples: list[dict[str, float]], seconds: float) -> list[str]:
    third = len(samples) // 3
    complaints = []
    for key, slack in SLACK.items():
        middle, last = (median(each[key] for each in samples[at : at + third]) for at in (third, 2 * third))
        if key in NEED_FULL_CACHES and seconds < SECONDS_TO_FILL_CACHES:
            print(f"{key} is not judged in a run of under {SECONDS_TO_FILL_CACHES} s")
        elif last > middle + slack:
            complaints.append(f"{key} grew from {middle:g} to {last:g}")
    return complaints


def soak(daemon: Daemon, seconds: float, seed: int) -> list[str]:
    totals: Counter[str] = Counter()
    samples = []
    context = multiprocessing.get_context("spawn")
    with daemon.client() as client, ProcessPoolExecutor(ACTORS, context) as pool:
        for kind in INPUTS:
            client.load(kind, build(kind))
        client.load("counter", small_models.counter().SerializeToString())
        idle = measure(daemon, client)
        print("round", "requests", *idle, sep="  ")
        for number in range(1, ROUNDS + 1):
            actors = [
                pool.submit(act, daemon.socket, daemon.http_port, seconds / ROUNDS, [seed, number, actor])
                for actor in range(ACTORS)
            ]
            totals += sum((actor.result() for actor in actors), Counter())
            samples.append(measure(daemon, client, int(idle["descriptors"])))
            row = {"round": number, "requests": totals["requests"], **samples[-1]}
            print(*(f"{value:>{len(title)}}" for title, value in row.items()), sep="  ", flush=True)
    print(", ".join(f"{count} {name}" for name, count in totals.most_common()))
    return growth(samples, seconds)


def soak_mixed(seconds: float, seed: int) -> list[str]:
    with Daemon("--code-cache-entries", CODE_CACHE_ENTRIES, "--log-level", "warning", http=True) as daemon:
        return soak(daemon, seconds, seed)


SOAKS = {"mixed": soak_mixed, "pressure": soak_under_pressure}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("--only", choices=SOAKS)
    options = parser.parse_args()
    complaints = []
    for name in [options.only] if options.only else SOAKS:
        print(f"soak: {name}, {options.seconds:g} s, seed {options.seed}", flush=True)
        complaints += SOAKS[name](options.seconds, options.seed)
    print("soak:", f"failed: {'; '.join(complaints)}" if complaints else "passed")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
