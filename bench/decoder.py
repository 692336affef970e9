"""A decoder in the plain Python loop that feeds each `present` back as the next past."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np

import inferd
from bench.method import alternate, elapsed_ms
from bench.peers import onnxruntime_session
from bench.report import Settings, Table
from zoo import MODELS, Feed, Model
from zoo.compare import judge

DECODERS = ("smollm2", "smollm2-int4")
PROMPTS = (64, 1024)
TOKENS = 16  # In each turn. The loop goes on from the prompt's own past each time.
CALLERS = 8


class Generation:
    """Greedy decoding with anything that has ONNX Runtime's interface."""

    def __init__(self, session: Any, prompt: Feed) -> None:
        self.session = session
        self.prompt = prompt
        self.pasts = [port.name.replace("present", "past_key_values") for port in session.get_outputs()[1:]]
        logits, *presents = session.run(None, prompt)
        self.start = [logits[:, -1:].copy(), *presents]

    def read_prompt(self) -> float:
        return elapsed_ms(partial(self.session.run, None, self.prompt))

    def step(self, outputs: list[Any]) -> list[Any]:
        feed = dict(zip(self.pasts, outputs[1:]))
        feed["input_ids"] = outputs[0][:, -1:].argmax(-1)
        feed["attention_mask"] = np.ones((1, outputs[1].shape[2] + 1), np.int64)
        return list(self.session.run(None, feed))

    def generate(self, tokens: int = TOKENS) -> float:
        """The median time of a token, with all that the loop does for it."""
        outputs, times = self.start, []
        for _ in range(tokens):
            start = time.perf_counter()
            outputs = self.step(outputs)
            times.append(1e3 * (time.perf_counter() - start))
        return median(times)


def race_model(settings: Settings, model: Model, table: Table) -> list[float]:
    speedups = []
    with settings.daemon() as daemon, daemon.client() as client:
        idle = client.stats()["memory"]["resident_bytes"]
        sessions = {"inferd": inferd.InferenceSession(model.path, socket=daemon.socket)}
        if model.storage == "int4":
            file_bytes = sum(file.stat().st_size for file in model.folder.glob("model.onnx*"))
            added = client.stats()["memory"]["resident_bytes"] - idle
            table.at_most(f"Memory of {model.name} over its files", added / file_bytes, 1.3)
        sessions["ONNX Runtime"] = onnxruntime_session(model.path, settings.threads)
        for length in PROMPTS:
            loops = {
                name: Generation(each, model.cases()[f"1x{length}+0"]) for name, each in sessions.items()
            }
            ours, theirs = loops.values()
            matches, figure = judge(ours.step(theirs.start)[:1], theirs.step(theirs.start)[:1], model.storage)
            cases: dict[str, Callable[[Generation], float]] = {
                f"prompt of {length}": Generation.read_prompt,
                f"token after {length}": Generation.generate,
            }
            for case, trial in cases.items():
                times = alternate(
                    {name: partial(trial, loop) for name, loop in loops.items()}, settings.seconds / 4
                )
                speedups.append(times["ONNX Runtime"] / times["inferd"])
                table.rows.append({"model": model.name, "case": case, **times, "speed-up": speedups[-1]})
            table.rows[-1]["answer"] = figure if matches else f"WRONG: {figure}"
    return speedups


def decoder(settings: Settings) -> Table:
    """SmolLM2-135M in f32 and int4 against ONNX Runtime: prompts, and each further token"""
    table = Table("A decoder in a Python loop (median ms)")
    speedups = [
        each
        for name in filter(settings.wants, DECODERS)
        for each in race_model(settings, MODELS[name], table)
    ]
    if speedups:
        table.at_most(
            "Wrong answers", sum(row.get("answer", "").startswith("WRONG") for row in table.rows), 0
        )
        table.at_least("Geometric mean", geometric_mean(speedups), 1.15)
        table.at_least("Lowest", min(speedups), 0.97)
    return table


def generate_for(model: Model, socket: str, seconds: float, start: Any, counts: Any) -> None:
    loop = Generation(inferd.InferenceSession(model.path, socket=socket), model.cases()["1x64+0"])
    start.wait()
    began, tokens = time.monotonic(), 0
    while time.monotonic() < began + seconds:
        loop.generate()
        tokens += TOKENS
    counts.put(tokens / (time.monotonic() - began))


def tokens_per_second(model: Model, socket: str, callers: int, seconds: float) -> float:
    context = multiprocessing.get_context("fork")
    arguments = model, socket, seconds, context.Barrier(callers), (counts := context.Queue())
    processes = [context.Process(target=generate_for, args=arguments, daemon=True) for _ in range(callers)]
    for process in processes:
        process.start()
    total = sum(counts.get(timeout=seconds + 120) for _ in processes)
    for process in processes:
        process.join()
    return float(total)


def generators(settings: Settings) -> Table:
    """SmolLM2-135M for one caller and for eight at once, each a process that generates after 64 tokens"""
    table = Table("Callers that generate at once (tokens a second, in all)")
    for model in map(MODELS.__getitem__, filter(settings.wants, DECODERS)):
        with settings.daemon() as daemon:
            held = inferd.InferenceSession(model.path, socket=daemon.socket)
            one, many = (
                tokens_per_second(model, daemon.socket, count, settings.seconds / 4) for count in (1, CALLERS)
            )
            held.close()
        table.rows.append(
            {"model": model.name, "1 caller": one, f"{CALLERS} callers": many, "gain": many / one}
        )
    return table
