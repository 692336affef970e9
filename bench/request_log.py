"""What --request-log costs."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.method import alternate
from bench.report import Settings, Table
from bench.throughput import CALLERS, offer_load, serving
from support.daemon_process import Daemon

TURN_S = 0.25


def rate(daemon: Daemon, *options: str) -> float:
    return float(offer_load(daemon, TURN_S, f"--clients={CALLERS}", "--warmup=0.05", *options)["answers/s"])


def request_log(settings: Settings) -> Table:
    """16 callers of MiniLM, with and without --request-log"""
    table = Table(f"{CALLERS} callers of MiniLM, with and without the request log (answers/s)")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as started:
        log = Path(folder) / "requests.jsonl"
        flags = {"without": [], "without, again": [], "with": [f"--request-log={log}"]}
        daemons = {
            name: started.enter_context(serving(settings, "minilm", flags=each))
            for name, each in flags.items()
        }
        for protocol in ("native", "HTTP"):
            trials = {
                name: partial(rate, daemon, *([f"--url=unix:{daemon.socket}"] if protocol == "HTTP" else []))
                for name, daemon in daemons.items()
            }
            rates = alternate(trials, settings.seconds)
            table.rows.append({"protocol": protocol, **rates})
            share = 2 * rates["with"] / (rates["without"] + rates["without, again"])
            table.at_least(f"With the log over without, {protocol}", share, 0.97)
        table.notes.append(f"The log has {log.read_bytes().count(10):,} lines.")
    return table
