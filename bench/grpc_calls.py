"""What gRPC costs over the native protocol, with Triton's own clients."""

from __future__ import annotations

import csv
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import tritonclient.grpc as triton

from bench.method import alternate, race
from bench.report import Settings, Table
from bench.texts import text
from bench.throughput import CALLERS
from support.daemon_process import Daemon
from zoo import MODELS

PERF_ANALYZER = Path(sys.executable).with_name("perf_analyzer")
TOKENS = 18  # The mean length in the scenario `callers`. perf_analyzer sends one shape.
TRIAL_S = 2.5  # perf_analyzer connects within its first window, which a shorter trial would show.


def resnet_ms(daemon: Daemon, seconds: float) -> dict[str, float]:
    """Each call goes from an array to an array."""
    model = MODELS["resnet50"]
    feed = model.cases()["1x224x224"]
    ((name, pixels),) = feed.items()
    with daemon.client() as client, triton.InferenceServerClient(f"127.0.0.1:{daemon.http_port}") as stock:
        client.load("resnet50", str(model.path))

        def by_grpc() -> object:
            image = triton.InferInput(name, pixels.shape, "FP32").set_data_from_numpy(pixels)
            result = stock.infer("resnet50", [image])
            return result.as_numpy(result.get_response().outputs[0].name)

        return race({"native": partial(client.infer, "resnet50", feed), "gRPC": by_grpc}, seconds)


def perf_analyzer_rate(daemon: Daemon) -> float:
    """Its random ids would be out of range, so it is given a text."""
    inputs, report = daemon.directory / "inputs.json", daemon.directory / "report.csv"
    feed = {name: {"content": ids[0].tolist(), "shape": [TOKENS]} for name, ids in text(1, TOKENS).items()}
    inputs.write_text(json.dumps({"data": [feed]}))
    command = [PERF_ANALYZER, "-i", "grpc", "-u", f"127.0.0.1:{daemon.http_port}", "-m", "minilm"]
    command += ["--input-data", inputs, "-f", report, f"--concurrency-range={CALLERS}"]
    # It measures three windows, each a fifth longer than the interval.
    command += [f"--measurement-interval={round(1000 * TRIAL_S / 3.6)}", "--stability-percentage=999"]
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stdout + result.stderr)
    return float(next(csv.DictReader(report.read_text().splitlines()))["Inferences/Second"])


def minilm_rates(daemon: Daemon, seconds: float) -> dict[str, float]:
    def native_rate() -> float:
        options = (
            f"--shape=input_ids=1x{TOKENS}",
            f"--clients={CALLERS}",
            f"--seconds={TRIAL_S}",
            "--warmup=0.1",
        )
        return float(
            json.loads(daemon.ctl("bench", "minilm", *options, "--json", check=True).stdout)["throughput"]
        )

    with daemon.client() as client:
        client.load("minilm", str(MODELS["minilm"].path))
    return alternate({"native": native_rate, "gRPC": partial(perf_analyzer_rate, daemon)}, seconds)


def grpc(settings: Settings) -> Table:
    """ResNet-50, and 16 callers of MiniLM, by gRPC over TCP, against the native protocol"""
    table = Table("gRPC against the native protocol")
    with settings.daemon(http=True) as daemon:
        if settings.wants("resnet50"):
            times = resnet_ms(daemon, settings.seconds / 2)
            table.rows.append({"case": "ResNet-50 by tritonclient, median ms", **times})
            table.at_most("ResNet-50's time, gRPC over native", times["gRPC"] / times["native"], 1.05)
        if settings.wants("minilm"):
            rates = minilm_rates(daemon, settings.seconds)
            table.rows.append({"case": f"MiniLM by perf_analyzer, {CALLERS} callers, answers/s", **rates})
            table.at_least("MiniLM's throughput, gRPC over native", rates["gRPC"] / rates["native"], 0.9)
    return table
