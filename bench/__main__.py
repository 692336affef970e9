"""Runs benchmark scenarios, prints each as a table, and writes all of them as JSON."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from bench import (
    charts,
    decoder,
    embeddings,
    forests,
    grpc_calls,
    latency,
    memory,
    overheads,
    peers,
    quality,
    real_text,
    recurrent,
    request_log,
    scale,
    steps,
    throughput,
)
from bench.report import Settings, Table
from support.daemon_process import BUILD
from zoo import MODELS

SCENARIOS: dict[str, Callable[[Settings], Table]] = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (
        *(latency.f32, latency.bf16, latency.int8, latency.avx2, latency.zoo, latency.load),
        *(latency.onednn, steps.onednn_steps, steps.backends, steps.cores),
        *(throughput.callers, throughput.curve, throughput.priority, throughput.overload),
        *(overheads.new_lengths, overheads.openmp, overheads.round_trip, overheads.http),
        *(grpc_calls.grpc, request_log.request_log),
        *(decoder.decoder, decoder.generators, recurrent.recurrent, quality.quality),
        *(memory.workers, memory.unload, memory.shapes, scale.ten_times),
        *(real_text.text, embeddings.embeddings, forests.forests),
    )
}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:13} {scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--seconds", type=float, default=30, help="for each case of the suite (default 30)")
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every contender"
    )
    parser.add_argument(
        "--model", action="append", default=[], choices=MODELS, metavar="NAME", help="race only these"
    )
    parser.add_argument(
        "--sentences", type=Path, metavar="FILE", help="for `text`, `embeddings`: one a line, or a .csv"
    )
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--against", type=Path, metavar="BUILD", help="race another build folder as well")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw the scenarios that have a chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {', '.join(unknown)}; choose from {', '.join(SCENARIOS)}")
    return arguments


def cpu_name() -> str:
    """Virtual machines often hide the exact product, but not its family and model."""
    facts = dict(re.findall(r"(?m)^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    if "cpu family" not in facts:
        return platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def describe_machine(settings: Settings) -> dict[str, object]:
    version = subprocess.check_output([settings.build / "inferd", "--version"], text=True)
    return {
        "CPU": cpu_name(),
        "features": " ".join(
            filter(latency.cpu_has, ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile"))
        ),
        "threads": settings.threads,
        "seconds a case": settings.seconds,
        "build": "; ".join(version.splitlines()),
        **peers.versions(),
    }


def main() -> int:
    arguments = parse_arguments()
    against = arguments.against and arguments.against.resolve()
    settings = Settings(
        arguments.build.resolve(),
        against,
        arguments.threads,
        arguments.seconds,
        arguments.model,
        arguments.sentences,
    )
    machine = describe_machine(settings)
    print(*(f"{name}: {value}" for name, value in machine.items()), "", sep="\n", flush=True)

    tables: dict[str, Table] = {}
    broken = []
    for name in arguments.scenarios or SCENARIOS:
        try:
            tables[name] = SCENARIOS[name](settings)
        except Exception:  # The other scenarios' figures are still worth having.
            traceback.print_exc()
            broken.append(name)
            continue
        print(tables[name].markdown(), flush=True)
        results = {"machine": machine, "scenarios": {name: asdict(table) for name, table in tables.items()}}
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    if arguments.charts:
        charts.draw(tables, f"{machine['CPU']}, {settings.threads} threads", arguments.charts)

    verdicts = [target["met"] for table in tables.values() for target in table.targets]
    print(f"{sum(verdicts)} of {len(verdicts)} targets met. The figures are in {arguments.json}")
    if broken:
        print("These scenarios could not finish:", *broken)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
