"""Asks the daemon which steps it makes of a graph."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from support.daemon_process import Daemon
from support.graphs import Graph, loaded


def steps(daemon: Daemon, graph: Graph, **options: Any) -> list[dict[str, Any]]:
    """The steps that `inferctl explain` shows for the graph's own inputs. `options` go to Client.load()."""
    with (
        daemon.client() as client,
        loaded(client, graph.typed_model(), **options) as name,
        tempfile.TemporaryDirectory() as folder,
    ):
        inputs = []
        for key, array in graph.feeds.items():
            np.save(Path(folder, key), array)
            inputs.append(f"{key}={folder}/{key}.npy")
        done = daemon.ctl("explain", name, *inputs, "--json")
    assert done.returncode == 0, done.stderr
    return list(json.loads(done.stdout)["steps"])


def operators(daemon: Daemon, graph: Graph, **options: Any) -> list[str]:
    return [step["operator"] for step in steps(daemon, graph, **options)]


def has_avx2(daemon: Daemon) -> bool:
    version = subprocess.check_output([daemon.build / "inferd", "--version"], text=True)
    return "avx2" in version or "avx512" in version
