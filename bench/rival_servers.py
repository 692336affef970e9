"""llama.cpp's server and Infinity, each serving a hub folder on a loopback port, with telemetry off."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from support.daemon_process import free_port
from zoo import CACHE, ROOT

START_PATIENCE_S = 300
SILENT = {
    "DO_NOT_TRACK": "1",
    "INFINITY_ANONYMOUS_USAGE_STATS": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def _programs(group: str) -> Path:
    subprocess.run([ROOT / "scripts/deps.sh", group], check=True)
    return CACHE / f"venv-{group}/bin"


def _is_healthy(url: str) -> bool:
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health"),
    ):
        return True
    return False


@contextmanager
def _serving(command: Sequence[object], folder: Path, threads: int) -> Iterator[str]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    words = [str(word) for word in (*command, "--host", "127.0.0.1", "--port", port)]
    environment = {**os.environ, **SILENT, "OMP_NUM_THREADS": str(threads), "PYTHONPATH": ""}
    # Infinity keeps its optimised graph in the hub's cache, under a name that any local model shares.
    environment["HF_HUB_CACHE"] = str(folder / "cache")
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + START_PATIENCE_S
        while not _is_healthy(url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{words[0]} did not start:\n{(folder / 'log').read_text()[-4000:]}")
            time.sleep(0.1)
        yield url
    finally:
        process.kill()
        process.wait()


@contextmanager
def llama_cpp(hub_folder: Path, threads: int, slots: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python, converter = _programs("infinity") / "python", ROOT / "bench/llama_model.py"
        subprocess.run([python, "-I", converter, hub_folder, folder / "model.gguf"], check=True)
        command: list[object] = [_programs("llama") / "llama-server", "--model", "model.gguf", "--embeddings"]
        command += ["--threads", threads, "--parallel", slots, "--ctx-size", 512 * slots, "--log-disable"]
        with _serving(command, folder, threads) as url:
            yield url


@contextmanager
def infinity(hub_folder: Path, threads: int, model_name: str) -> Iterator[str]:
    """It finds a local model only as ".", with model.onnx in that folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in [*hub_folder.glob("*.json"), hub_folder / "vocab.txt", hub_folder / "onnx/model.onnx"]:
            (folder / file.name).symlink_to(file)
        command: list[object] = [_programs("infinity") / "infinity_emb", "v2", "--model-id", "."]
        command += ["--served-model-name", model_name, "--engine", "optimum", "--device", "cpu"]
        command += ["--pooling-method", "mean", "--url-prefix", "/v1", "--no-model-warmup"]
        with _serving([*command, "--log-level", "error"], folder, threads) as url:
            yield url
