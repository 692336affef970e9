"""What tests watch a running daemon for."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

import inferd
from support.daemon_process import Daemon


@contextmanager
def refused(code: str, *words: str) -> Iterator[None]:
    """Expects an inferd.Error with this code, and with each of the words in its message."""
    with pytest.raises(inferd.Error) as caught:
        yield
    assert caught.value.code == code, str(caught.value)
    assert all(word in str(caught.value) for word in words), str(caught.value)


def wait_for_stat(daemon: Daemon, client: inferd.Client, group: str, key: str, value: int) -> None:
    daemon.wait_until(lambda: client.stats()[group][key] == value, f"{group}.{key} == {value}")


def config_flags(folder: Path, **settings: object) -> tuple[str, Path]:
    (folder / "config.json").write_text(json.dumps(settings))
    return "--config", folder / "config.json"


def open_descriptors(daemon: Daemon) -> int:
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def wake_ups(daemon: Daemon) -> int:
    """How often the daemon's threads have gone to sleep, and how many clock ticks they have run for."""
    total = 0
    for task in Path(f"/proc/{daemon.pid}/task").iterdir():
        status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
        total += int(status["voluntary_ctxt_switches"])
    return total + cpu_ticks(daemon)


def cpu_ticks(daemon: Daemon) -> int:
    fields = Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def is_sanitized(daemon: Daemon) -> bool:
    return "libasan" in Path(f"/proc/{daemon.pid}/maps").read_text()
