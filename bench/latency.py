"""One caller: inferd through its socket against the peers in-process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.method import alternate, elapsed_ms, race
from bench.peers import check_answer, onnxruntime_session, openvino_call
from bench.report import Row, Settings, Table
from zoo import MODELS, SUITE, Feed

ORT = "ONNX Runtime"
OPENVINO = ["OpenVINO", "OpenVINO, fixed shape"]
TEXT_SHAPES = ["1x16", "1x128", "16x16"]
QUANTISED = [
    *(("minilm-int8", case) for case in TEXT_SHAPES),
    ("resnet50-qdq", "1x224x224"),
    ("resnet50-qoperator", "1x224x224"),
]
# ONNX Runtime has no int8 precision, so it races on the quantised file.
QUANTISED_FILE = {"minilm": "minilm-int8"}
MAX_TWIN_GAP = 0.05


def race_case(
    settings: Settings, name: str, case: str, peers: list[str], precision: str, seconds: float, **options: str
) -> Row:
    """Median milliseconds of each contender. inferd enters twice, which shows the run's noise."""
    model = MODELS[name]
    feed = model.cases()[case]
    with ExitStack() as stack:

        def served(build: Path, **more: Any) -> Callable[[], Feed]:
            client = stack.enter_context(stack.enter_context(settings.daemon(build=build)).client())
            client.load(name, str(model.path), precision=precision, **more)
            return partial(client.infer, name, feed)

        ours = served(settings.build, **options)
        calls: dict[str, Callable[[], object]] = {"inferd": ours, "inferd again": ours}
        if settings.against:
            calls["other build"] = served(settings.against)
        if ORT in peers:
            file = MODELS[QUANTISED_FILE[name]] if precision == "int8" else model
            calls[ORT] = partial(onnxruntime_session(file.path, settings.threads).run, None, feed)
        for peer, fixed_to in zip(OPENVINO, (None, feed)):
            if peer in peers:
                calls[peer] = partial(openvino_call(model.path, settings.threads, precision, fixed_to), feed)

        matches, figure = check_answer(model, feed, ours(), precision)
        times = race(calls, seconds)

    row: Row = {"model": name, "case": case, **times}
    row["speed-up"] = min(times[peer] for peer in peers) / times["inferd"]
    if settings.against:
        row["over other build"] = times["other build"] / times["inferd"]
    return row | {"answer": figure if matches else f"WRONG: {figure}"}


def race_cases(
    settings: Settings,
    title: str,
    cases: list[tuple[str, str]],
    peers: list[str],
    precision: str = "f32",
    share: float = 1,
    **options: str,
) -> Table:
    table = Table(f"{title} (median ms)")
    for name, case in cases:
        if not settings.wants(name):
            continue
        print(f"  {name} {case}", file=sys.stderr, flush=True)
        row = race_case(settings, name, case, peers, precision, share * settings.seconds, **options)
        table.rows.append(row)
        if (gap := abs(row["inferd again"] / row["inferd"] - 1)) > MAX_TWIN_GAP:
            table.notes.append(f"Distrust {name} {case}: inferd's two entries differ by {gap:.0%}.")
    if table.rows:
        table.at_most("Wrong answers", sum(row["answer"].startswith("WRONG") for row in table.rows), 0)
    return table


def speed_ups(table: Table) -> list[float]:
    return [row["speed-up"] for row in table.rows]


def f32(settings: Settings) -> Table:
    """The suite in f32"""
    table = race_cases(settings, "The suite in f32", SUITE, [ORT, *OPENVINO])
    if table.rows:
        table.at_least("Speed-up over the faster peer, geometric mean", geometric_mean(speed_ups(table)), 1.3)
        table.at_least("Lowest speed-up", min(speed_ups(table)), 1.1)
    for row in table.rows:
        if row["model"] == "resnet18":
            table.at_least("Speed-up of resnet18", row["speed-up"], 1.25)
    return table


def bf16(settings: Settings) -> Table:
    """The suite in bf16, against OpenVINO"""
    if not cpu_has("avx512_bf16") and not cpu_has("bf16"):
        return Table("The suite in bf16", notes=["Skipped: this CPU has no bf16."])
    table = race_cases(settings, "The suite in bf16", SUITE, OPENVINO, "bf16")
    if table.rows:
        table.at_least("Speed-up over OpenVINO, geometric mean", geometric_mean(speed_ups(table)), 1.3)
        table.at_least("Lowest speed-up", min(speed_ups(table)), 1.1)
    return table


def onednn(settings: Settings) -> Table:
    """The suite with --kernels onednn, in f32 and in bf16"""
    table = Table("The suite on oneDNN (median ms)")
    for precision, peers in (("f32", [ORT, *OPENVINO]), ("bf16", OPENVINO)):
        if precision == "bf16" and not cpu_has("avx512_bf16"):
            table.notes.append("Skipped bf16, which this CPU lacks.")
        elif (part := race_cases(settings, "", SUITE, peers, precision, kernels="onednn")).rows:
            table.rows += [{"precision": precision} | row for row in part.rows]
            table.notes += part.notes
            table.targets += part.targets
            table.at_least(f"Speed-up in {precision}, geometric mean", geometric_mean(speed_ups(part)), 1.0)
            table.at_least(f"Lowest speed-up in {precision}", min(speed_ups(part)), 0.9)
    return table


def int8(settings: Settings) -> Table:
    """Quantised files and --precision int8, against ONNX Runtime on the quantised file"""
    table = race_cases(settings, "int8", QUANTISED, [ORT])
    at_load = race_cases(settings, "", [("minilm", case) for case in TEXT_SHAPES], [ORT], "int8")
    table.rows += [row | {"model": "minilm, precision int8"} for row in at_load.rows]
    table.notes += at_load.notes
    table.targets += [each | {"what": f"{each['what']} in precision int8"} for each in at_load.targets]
    if table.rows:
        table.at_least("Lowest speed-up", min(speed_ups(table)), 1.0)
    for name in ("minilm-int8", "minilm, precision int8"):
        if ratios := [row["speed-up"] for row in table.rows if row["model"] == name]:
            bound = 1.7 if cpu_has("avx512_vnni") or cpu_has("avx_vnni") else 1.1
            table.at_least(f"Speed-up of {name}, geometric mean", geometric_mean(ratios), bound)
    return table


def avx2(settings: Settings) -> Table:
    """The suite in f32 with ONEDNN_MAX_CPU_ISA=AVX2"""
    title = "The suite in f32, capped to AVX2"
    if not cpu_has("avx512f"):
        return Table(title, notes=["Skipped: this CPU has no AVX-512 to cap."])
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
        table = race_cases(settings, title, SUITE, OPENVINO, share=0.5)
        if table.rows:
            table.notes.append(
                f"Speed-up over OpenVINO, geometric mean: {geometric_mean(speed_ups(table)):.2f}"
            )
        table.notes.append("ONNX Runtime has no such cap, and so does not enter.")
        return table

    # OpenVINO reads the cap once for each process.
    with tempfile.NamedTemporaryFile("r") as results:
        command = [
            sys.executable,
            "-m",
            "bench",
            "avx2",
            "--json",
            results.name,
            "--build",
            str(settings.build),
        ]
        command += [f"--threads={settings.threads}", f"--seconds={settings.seconds}"]
        command += [f"--model={name}" for name in settings.models]
        command += [f"--against={settings.against}"] if settings.against else []
        subprocess.run(
            command, env={**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}, stdout=subprocess.DEVNULL, check=True
        )
        return Table(**json.load(results)["scenarios"]["avx2"])


def zoo(settings: Settings) -> Table:
    """Every model of `make test-models`, against ONNX Runtime"""
    cases = [(name, next(iter(model.cases()))) for name, model in MODELS.items() if settings.wants(name)]
    table = race_cases(settings, "All models", cases, [ORT], share=0.1)
    if floats := [row["speed-up"] for row in table.rows if MODELS[row["model"]].storage == "f32"]:
        table.at_least("Speed-up of the f32 models, geometric mean", geometric_mean(floats), 1.0)
    if table.rows:
        table.at_least("Lowest speed-up", min(speed_ups(table)), 0.97)
    return table


def load(settings: Settings) -> Table:
    """From loading a model to its first answer, with empty caches"""

    def ours(path: Path, feed: Feed) -> float:
        with settings.daemon() as daemon, daemon.client() as client:
            return elapsed_ms(lambda: (client.load("model", str(path)), client.infer("model", feed)))

    def theirs(path: Path, feed: Feed) -> float:
        sessions = []  # Keeps the session's destruction out of the time.

        def first_answer() -> None:
            sessions.append(onnxruntime_session(path, settings.threads))
            sessions[0].run(None, feed)

        return elapsed_ms(first_answer)

    table = Table("Load to first answer (median ms)")
    for name, case in SUITE:
        if settings.wants(name):
            arguments = MODELS[name].path, MODELS[name].cases()[case]
            times = alternate(
                {"inferd": partial(ours, *arguments), ORT: partial(theirs, *arguments)}, settings.seconds / 10
            )
            table.rows.append(
                {"model": name, "case": case, **times, "time ratio": times["inferd"] / times[ORT]}
            )
    if ratios := [row["time ratio"] for row in table.rows]:
        table.at_most("Time over ONNX Runtime's, geometric mean", geometric_mean(ratios), 1.5)
        table.at_most("Highest time over ONNX Runtime's", max(ratios), 1.5)
    return table


def cpu_has(flag: str) -> bool:
    return flag in Path("/proc/cpuinfo").read_text().split()
