"""Many callers at once. inferd's load comes from `inferctl bench`, and ONNX Runtime's from threads."""

from __future__ import annotations

import json
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from bench.memory import rss_mb
from bench.method import alternate, elapsed_ms
from bench.peers import onnxruntime_session
from bench.report import Row, Settings, Table
from bench.texts import text
from support.daemon_process import Daemon
from zoo import MODELS

CALLERS = 16
SHORT_TEXTS = [text(1, length) for length in range(4, 33)]
SHORT_TEXT_LOAD = ["minilm", "--shape=input_ids=1x4..32"]
DEADLINE_S = 0.2


@contextmanager
def serving(settings: Settings, *models: str, flags: Sequence[str] = ()) -> Iterator[Daemon]:
    with settings.daemon(flags=flags) as daemon:
        with daemon.client() as client:
            for name in models:
                client.load(name, str(MODELS[name].path))
            for feed in SHORT_TEXTS:
                client.infer("minilm", feed)
        yield daemon


def offer_load(daemon: Daemon, seconds: float, *options: str) -> Row:
    result = daemon.ctl("bench", *SHORT_TEXT_LOAD, f"--seconds={seconds}", "--json", *options)
    if not result.stdout:
        raise RuntimeError(result.stderr)
    report = json.loads(result.stdout)
    latency = report["latency_ms"]
    return {
        "answers/s": report["throughput"],
        "p50": latency["p50"],
        "p99": latency["p99"],
        "errors": report["errors"],
    }


def arrangements(settings: Settings) -> dict[str, list[Any]]:
    """The ways to spread ONNX Runtime over the cores, as one session for each calling thread."""
    path, threads = MODELS["minilm"].path, settings.threads
    wide = onnxruntime_session(path, threads)
    narrow = [onnxruntime_session(path, 1) for _ in range(threads)]
    for session in (wide, *narrow):
        for feed in SHORT_TEXTS:
            session.run(None, feed)
    return {
        "a session for each core": narrow,
        "one session, a call at a time": [wide],
        f"one session, {CALLERS} callers": [wide] * CALLERS,
    }


def closed_loop(sessions: list[Any], seconds: float) -> float:
    """Answers a second, with every thread calling back to back."""
    start = time.perf_counter()

    def call_repeatedly(session: Any) -> int:
        calls = 0
        while time.perf_counter() < start + seconds:
            session.run(None, random.choice(SHORT_TEXTS))
            calls += 1
        return calls

    with ThreadPoolExecutor(len(sessions)) as pool:
        return sum(pool.map(call_repeatedly, sessions)) / (time.perf_counter() - start)


def open_loop(sessions: list[Any], rate: float, seconds: float) -> Row:
    """Poisson arrivals in one queue. Latency counts from the intended time."""
    start = time.perf_counter()
    arrivals = iter(sorted(start + random.uniform(0, seconds) for _ in range(round(rate * seconds))))

    def serve(session: Any) -> list[float]:
        latencies = []
        for due in arrivals:
            time.sleep(max(0, due - time.perf_counter()))
            session.run(None, random.choice(SHORT_TEXTS))
            latencies.append(1e3 * (time.perf_counter() - due))
        return latencies

    with ThreadPoolExecutor(len(sessions)) as pool:
        latencies = [latency for served in pool.map(serve, sessions) for latency in served]
    return {"answers/s": len(latencies) / max(seconds, time.perf_counter() - start), **percentiles(latencies)}


def percentiles(latencies: list[float]) -> Row:
    return {f"p{rank}": float(np.percentile(latencies, rank)) for rank in (50, 99)}


def peak_rate(daemon: Daemon, seconds: float, clients: int = CALLERS) -> float:
    return float(offer_load(daemon, seconds, f"--clients={clients}")["answers/s"])


def callers(settings: Settings) -> Table:
    """16 callers of MiniLM with 4 to 32 tokens each"""
    trials = {
        f"ONNX Runtime, {name}": partial(closed_loop, each, 1)
        for name, each in arrangements(settings).items()
    }
    with serving(settings, "minilm") as daemon:
        rates = alternate({"inferd": partial(peak_rate, daemon, 1), **trials}, settings.seconds)
    table = Table(f"{CALLERS} callers, MiniLM in f32, 4 to 32 tokens each")
    table.rows = [{"runtime": name, "answers/s": rate} for name, rate in rates.items()]
    table.at_least(
        "Over ONNX Runtime at its best", rates["inferd"] / max(rates[name] for name in trials), 1.4
    )
    return table


def curve(settings: Settings) -> Table:
    """Latency against throughput, in an open loop"""
    seconds = settings.seconds / 10
    theirs = list(arrangements(settings).values())[:2]
    table = Table("MiniLM, 4 to 32 tokens, Poisson arrivals (ms)")
    table.notes.append("At each rate ONNX Runtime has the arrangement of sessions with the lower p99.")
    with serving(settings, "minilm") as daemon:
        our_peak, their_peak = peak_rate(daemon, seconds), closed_loop(theirs[0], seconds)
        for share in (0.1, 0.3, 0.5, 0.7, 0.85, 0.95):
            ours = offer_load(daemon, seconds, f"--rate={share * our_peak}")
            best = min(
                (open_loop(each, share * their_peak, seconds) for each in theirs), key=lambda row: row["p99"]
            )
            table.rows += [{"runtime": "inferd", **ours}, {"runtime": "ONNX Runtime", **best}]
    table.rows.sort(key=lambda row: row["runtime"] != "inferd")
    return table


@contextmanager
def background_load(daemon: Daemon, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [
        str(daemon.build / "inferctl"),
        "bench",
        *arguments,
        "--seconds=3600",
        "--socket",
        daemon.socket,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as load:
        try:
            time.sleep(1)
            yield load
            if load.poll() is not None:
                raise RuntimeError(f"the background load ended early: {command}")
        finally:
            load.kill()


def priority(settings: Settings) -> Table:
    """A priority-1 MiniLM request while others flood the daemon"""
    floods = {
        "ResNet-50 from 8 callers": ["resnet50", "--clients=8", "--shape=pixel_values=1x3x224x224"],
        "a MiniLM batch of 256 x 512": ["minilm", "--clients=1", "--shape=input_ids=256x512"],
    }
    table = Table("A priority-1 MiniLM request of 16 tokens (ms)")
    with serving(settings, "minilm", "resnet50") as daemon, daemon.client() as client:
        urgent = partial(client.infer, "minilm", text(1, 16), priority=1)

        def sample(beside: str) -> None:
            latencies, end = [], time.monotonic() + settings.seconds / 5
            while time.monotonic() < end:
                time.sleep(random.uniform(0.005, 0.025))
                latencies.append(elapsed_ms(urgent))
            table.rows.append({"beside": beside, **percentiles(latencies), "requests": len(latencies)})

        sample("nothing")
        for name, arguments in floods.items():
            with background_load(daemon, *arguments):
                sample(name)
            table.at_most(f"p50 beside {name}, over idle", table.rows[-1]["p50"] / table.rows[0]["p50"], 4)
    return table


def overload(settings: Settings) -> Table:
    """An open loop at twice the capacity, with deadlines"""
    table = Table(f"MiniLM at twice its capacity, with a deadline of {DEADLINE_S:g} s")
    with serving(settings, "minilm") as daemon:
        for _ in range(4):
            peak = max(
                peak_rate(daemon, settings.seconds / 20, clients) for clients in (CALLERS, 4 * CALLERS)
            )
            flooded = offer_load(
                daemon, settings.seconds / 6, f"--rate={2 * peak}", f"--timeout={DEADLINE_S}"
            )
            table.rows.append(
                {"peak/s": peak, "offered/s": 2 * peak, **flooded, "RSS, MB": rss_mb(daemon.pid)}
            )
    table.at_least(
        "Share of the peak answered in time",
        median(row["answers/s"] / row["peak/s"] for row in table.rows),
        0.9,
    )
    table.at_most(
        "RSS at the end over the first round's", table.rows[-1]["RSS, MB"] / table.rows[0]["RSS, MB"], 1.1
    )
    return table
