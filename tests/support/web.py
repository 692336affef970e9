"""Speaks HTTP to a test's daemon, politely through call() and byte by byte through Wire."""

from __future__ import annotations

import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from support.daemon_process import PATIENCE_S, Daemon

JSON_LENGTH = "inference-header-content-length"


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body[: int(self.headers.get(JSON_LENGTH, len(self.body)))])

    @property
    def tail(self) -> bytes:
        return self.body[int(self.headers[JSON_LENGTH]) :]

    @property
    def data(self) -> Any:
        """Of the first output."""
        assert self.status == 200, self.body
        return self.json["outputs"][0]["data"]

    def fails(self, status: int, fragment: str) -> bool:
        assert self.status == status, self.body
        assert fragment in self.json["error"]
        return True


def message(path: str, body: Any = None, headers: Mapping[str, object] | None = None) -> bytes:
    """A GET, or with a body a POST. A body that is not bytes is sent as JSON."""
    fields = {"Host": "test", **(headers or {})}
    content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    if body is not None:
        fields.setdefault("Content-Length", len(content))
    lines = [f"{'GET' if body is None else 'POST'} {path} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode() + content


class Wire:
    """A connection: over TCP if the daemon has a port, unless `unix` is set."""

    def __init__(self, daemon: Daemon, unix: bool = False) -> None:
        unix = unix or not daemon.http_port
        self.socket = socket.socket(socket.AF_UNIX if unix else socket.AF_INET)
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(daemon.socket if unix else ("127.0.0.1", daemon.http_port))
        if not unix:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")

    def __enter__(self) -> Wire:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def send(self, data: bytes) -> Wire:
        self.socket.sendall(data)
        return self

    def reply(self, has_body: bool = True) -> Reply:
        version, status, _ = self.stream.readline().decode().split(" ", 2)
        assert version == "HTTP/1.1"
        lines = iter(lambda: self.stream.readline().decode().strip(), "")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        return Reply(int(status), headers, self.stream.read(int(headers.get("content-length", 0)) * has_body))

    def ends(self) -> bool:
        return self.stream.read(1) == b""


def call(
    daemon: Daemon,
    path: str,
    body: Any = None,
    headers: Mapping[str, object] | None = None,
    unix: bool = False,
) -> Reply:
    with Wire(daemon, unix) as wire:
        return wire.send(message(path, body, headers)).reply()


def datatype_of(dtype: npt.DTypeLike) -> str:
    return np.dtype(dtype).name.upper().replace("FLOAT", "FP")


def tensor(name: str, value: npt.ArrayLike, dtype: npt.DTypeLike = np.float32) -> dict[str, Any]:
    array = np.asarray(value, dtype)
    return {
        "name": name,
        "shape": array.shape,
        "datatype": datatype_of(dtype),
        "data": array.ravel().tolist(),
    }


def binary_request(inputs: Mapping[str, npt.NDArray[Any]], **members: Any) -> tuple[bytes, dict[str, int]]:
    """The body and the headers."""
    described = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": datatype_of(array.dtype),
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in inputs.items()
    ]
    head = json.dumps({"inputs": described, **members}).encode()
    return head + b"".join(array.tobytes() for array in inputs.values()), {JSON_LENGTH: len(head)}


ONE = {"inputs": [tensor("x", [[1]])]}
FOREVER = {"inputs": [tensor("trips", 2**62, np.int64)]}


def factor_of(daemon: Daemon, model: str) -> float | None:
    """What a model of small_models.scale() multiplies by, or None if it does not answer."""
    reply = call(daemon, f"/v2/models/{model}/infer", ONE)
    return reply.data[0] if reply.status == 200 else None


def wait_until_ready(daemon: Daemon) -> Daemon:
    daemon.wait_until(lambda: call(daemon, "/v2/health/ready").status == 200, "readiness")
    return daemon


def samples(daemon: Daemon) -> dict[str, float]:
    """Each series of /metrics, by its name and labels as they are printed."""
    lines = call(daemon, "/metrics", unix=True).body.decode().split("\n")
    pairs = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


@contextmanager
def repeating(work: Callable[[], object], threads: int = 4) -> Iterator[list[object]]:
    """Calls `work` back to back from several threads, collects its results, and raises its first error."""
    results: list[object] = []
    errors: list[BaseException] = []
    stop = threading.Event()

    def repeat() -> None:
        try:
            while not stop.is_set():
                results.append(work())
        except BaseException as error:
            errors.append(error)

    running = [threading.Thread(target=repeat) for _ in range(threads)]
    for thread in running:
        thread.start()
    try:
        yield results
    finally:
        stop.set()
        for thread in running:
            thread.join()
        if errors:
            raise errors[0]
