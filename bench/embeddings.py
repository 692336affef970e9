"""Real text over OpenAI's route, against other servers and against a library call."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from bench import rival_servers
from bench.latency import cpu_has
from bench.method import alternate
from bench.peers import onnxruntime_session
from bench.report import Settings, Table
from bench.texts import paragraphs, sentences
from support.daemon_process import Daemon
from zoo.hub import hub_folder

MODEL = "minilm"
MAX_TOKENS = 256
LIBRARY, LLAMA, INFINITY = "library", "llama.cpp", "Infinity"
LIBRARY_BATCH = 4
TEXTS_A_LOAD = 512
TURNS = 5  # For each contender, within --seconds.
MIB = 2**20


@dataclass(frozen=True)
class Load:
    name: str
    texts: list[str]
    callers: int
    batch: int


class Library:
    """`tokenizers` and ONNX Runtime in this process, on what is waiting: sorted by length, four at a time."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.session = onnxruntime_session(folder / "onnx/model.onnx", threads)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)

    def embed(self, texts: list[str]) -> Any:
        tokens = [self.tokenizer.encode(text).ids for text in texts]
        order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        vectors: dict[int, Any] = {}
        for start in range(0, len(order), LIBRARY_BATCH):
            group = order[start : start + LIBRARY_BATCH]
            ids = np.zeros((len(group), len(tokens[group[-1]])), np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(group):
                ids[row, : len(tokens[index])], mask[row, : len(tokens[index])] = tokens[index], 1
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = np.einsum("btw,bt->bw", self.session.run(None, feed)[0], mask.astype(np.float32))
            vectors.update(zip(group, sums / np.linalg.norm(sums, axis=1, keepdims=True)))
        return np.array([vectors[index] for index in range(len(texts))])

    def rate(self, load: Load, seconds: float, rng: np.random.Generator) -> float:
        waiting = load.callers * load.batch
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            first = waiting * int(rng.integers(len(load.texts) // waiting))
            count += len(self.embed(load.texts[first : first + waiting]))
        return count / elapsed


def server_rate(settings: Settings, url: str, load: Load, file: Path, seconds: float) -> float:
    """Texts a second, with `inferctl bench` as the load of every server."""
    command = [settings.build / "inferctl", "bench", MODEL, "--url", url, "--texts", file, "--json"]
    options = ["--batch", load.batch, "--clients", load.callers, "--seconds", seconds, "--max-errors", 0]
    report = json.loads(subprocess.check_output([str(word) for word in (*command, *options)]))
    return float(report["throughput"] * load.batch)


def post(url: str, body: object) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def least_cosine(url: str, texts: list[str], expected: Any) -> float:
    reply = post(f"{url}/v1/embeddings", {"model": MODEL, "input": texts})
    vectors = np.array([each["embedding"] for each in reply["data"]])
    return float(np.min((vectors * expected).sum(axis=1) / np.linalg.norm(vectors, axis=1)))


def tokenizing_seconds(daemon: Daemon, texts: list[str]) -> float:
    """For each text, by /tokenize. That also prints every token, so tokenising alone takes less."""
    request = urllib.request.Request(f"{daemon.url}/tokenize", json.dumps({"inputs": texts}).encode())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    times = []
    for _ in range(9):
        start = time.perf_counter()
        with opener.open(request) as reply:
            times.append(time.perf_counter() - start)
            reply.read()
    return float(np.median(times)) / len(texts)


def embeddings(settings: Settings) -> Table:
    """MiniLM on real text over /v1/embeddings, against llama.cpp's server, Infinity and a library call."""
    table = Table("Embedding real text with MiniLM, in texts a second")
    folder = hub_folder(MODEL)
    library = Library(folder, settings.threads)
    short = sentences(settings.sentences)[:TEXTS_A_LOAD]
    long = [text for text in paragraphs() if len(library.tokenizer.encode(text)) <= 250][:TEXTS_A_LOAD]
    loads = [
        Load("1 caller", short, 1, 1),
        Load("16 callers", short, 16, 1),
        Load("32 paragraphs", long, 1, 32),
    ]
    precisions = ["f32", *["bf16"] * (cpu_has("avx512_bf16") or cpu_has("amx_tile")), "int8"]
    rng = np.random.default_rng(0)

    with ExitStack() as stack:
        flags = ["--threads", settings.threads, "--models", folder, "--precision"]
        ours = {
            precision: stack.enter_context(Daemon(*flags, precision, http=True, build=settings.build))
            for precision in precisions
        }
        urls = {f"inferd {precision}": daemon.url for precision, daemon in ours.items()}
        urls[LLAMA] = stack.enter_context(rival_servers.llama_cpp(folder, settings.threads, 16))
        urls[INFINITY] = stack.enter_context(rival_servers.infinity(folder, settings.threads, MODEL))
        sample = short[:8] + long[:8]
        cosines = {name: least_cosine(url, sample, library.embed(sample)) for name, url in urls.items()}
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "texts")
        turn_s = settings.seconds / TURNS / (len(urls) + 1)
        resident: list[int] = []

        for load in loads:
            file.write_text("\n".join(load.texts))
            trials: dict[str, Callable[[], float]] = {
                name: partial(server_rate, settings, url, load, file, turn_s) for name, url in urls.items()
            }
            rates = alternate(trials | {LIBRARY: partial(library.rate, load, turn_s, rng)}, settings.seconds)
            ours_rate = rates["inferd f32"]
            resident.append(ours["f32"].rss_bytes())
            table.rows.append(
                {
                    "load": load.name,
                    **rates,
                    "over the better server": ours_rate / max(rates[LLAMA], rates[INFINITY]),
                    "over the library": ours_rate / rates[LIBRARY],
                    "tokenising, %": 100 * tokenizing_seconds(ours["f32"], load.texts[:256]) * ours_rate,
                    "RSS, MiB": resident[-1] / MIB,
                }
            )
        # Each new length takes a plan, so memory can be level only once all have been seen.
        for first in range(0, len(long), loads[-1].batch):
            post(f"{ours['f32'].url}/v1/embeddings", {"input": long[first : first + loads[-1].batch]})
        again = []
        for _ in range(2):
            server_rate(settings, ours["f32"].url, loads[-1], file, settings.seconds / 6)
            again.append(ours["f32"].rss_bytes())

    over_servers = geometric_mean(row["over the better server"] for row in table.rows)
    table.at_least("f32 over the better server, geometric mean", over_servers, 2.5)
    for row in table.rows:
        table.at_least(f"{row['load']}: f32 over the library", row["over the library"], 1.2)
    table.at_most("tokenising, % of the time, at worst", max(row["tokenising, %"] for row in table.rows), 3)
    table.at_most("RSS in MB, at worst", max(resident + again) / 1e6, 200)
    table.at_most("growth of RSS in MB under more of the last load", (again[1] - again[0]) / 1e6, 2)
    table.notes.append(
        "least cosine to the library: " + ", ".join(f"{n} {c:.5f}" for n, c in cosines.items())
    )
    if "bf16" not in precisions:
        table.notes.append("bf16 was skipped: this CPU has none")
    return table
