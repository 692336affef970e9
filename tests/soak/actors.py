"""What the soak's clients do. Each action checks its answers, and returns how many requests it made."""

from __future__ import annotations

import asyncio
import contextlib
import http.client
import json
import os
import signal
import socket
import time
from dataclasses import dataclass

import numpy as np
from workloads import VOCABULARY, Judge, build, draw, judge_of

import inferd
from inferd import _wire as wire
from support.errors import failure
from support.small_models import FOREVER


@dataclass
class Stage:
    """The daemon under test, which the soak itself started, and one actor's means."""

    socket: str
    http_port: int
    client: inferd.Client
    rng: np.random.Generator


def native(stage: Stage) -> int:
    for _ in range(20):
        kind, feed = draw(stage.rng)
        outputs = stage.client.infer(kind, feed, priority=stage.rng.integers(1, 10), timeout=120)
        judge_of(kind).check(feed, outputs["y"])
    return 20


def burst(stage: Stage) -> int:
    """Enough at once to be batched, with some cancelled and some refused among them."""
    feeds = [draw(stage.rng, "text")[1] for _ in range(24)]
    feeds[5]["x"][0, 0] = VOCABULARY

    async def send() -> list[object]:
        async with inferd.AsyncClient(stage.socket) as client:
            tasks = [asyncio.ensure_future(client.infer("text", feed)) for feed in feeds]
            await asyncio.sleep(0)
            for task in tasks[::6]:
                task.cancel()
            return list(await asyncio.gather(*tasks, return_exceptions=True))

    for index, outcome in enumerate(asyncio.run(send())):
        if index == 5:
            assert isinstance(outcome, inferd.Error) and outcome.code == "invalid_argument", outcome
        elif index % 6:
            assert isinstance(outcome, dict), outcome
            judge_of("text").check(feeds[index], outcome["y"])
    return len(feeds)


def handles(stage: Stage) -> int:
    _, feed = draw(stage.rng, "text")
    with stage.client.tensor(feed["x"].shape, "int64") as tokens:
        tokens.numpy()[:] = feed["x"]
        middle = stage.client.infer("text", {"x": tokens}, keep=True)["y"]
    judge_of("text").check(feed, middle.numpy())
    rows = middle.reshape((-1, 32))
    middle.release()
    target = stage.client.tensor(rows.shape)
    stage.client.infer("scale", {"x": rows}, into={"y": target})
    judge_of("scale").check({"x": rows.numpy()}, target.numpy())
    return 2


def _post(connection: http.client.HTTPConnection, model: str, x: np.ndarray, binary: bool) -> None:
    tensor = {"name": "x", "shape": x.shape, "datatype": "INT64" if x.dtype.kind == "i" else "FP32"}
    tensor |= {"parameters": {"binary_data_size": x.nbytes}} if binary else {"data": x.ravel().tolist()}
    head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": binary}}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))} if binary else {}
    connection.request("POST", f"/v2/models/{model}/infer", head + x.tobytes() * binary, headers)


def over_http(stage: Stage) -> int:
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", stage.http_port, timeout=120)
    ) as connection:
        if stage.rng.random() < 0.5:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(stage.socket)
        for binary in [True] * 8 + [False]:
            kind, feed = draw(stage.rng)
            _post(connection, kind, feed["x"], binary)
            reply = connection.getresponse()
            body = reply.read()
            assert reply.status == 200, body
            split = int(reply.getheader("Inference-Header-Content-Length", len(body)))
            (output,) = json.loads(body[:split])["outputs"]
            values = (
                np.frombuffer(body[split:], np.float32) if binary else np.array(output["data"], np.float32)
            )
            judge_of(kind).check(feed, values.reshape(output["shape"]))
        connection.request("GET", "/metrics")
        assert b"inferd_" in connection.getresponse().read()
        _post(connection, "picture", draw(stage.rng, "picture")[1]["x"], True)  # Hangs up on the answer.
    return 10


def load_and_unload(stage: Stage) -> int:
    kind, feed = draw(stage.rng)
    judge, name = Judge(build(kind, int(stage.rng.integers(1, 1 << 30)))), f"own-{os.getpid()}"
    assert failure(stage.client.load, name, judge.content[:-7]).code == "invalid_argument"
    stage.client.load(name, judge.content, optimize=str(stage.rng.choice(["all", "none"])))
    judge.check(feed, stage.client.infer(name, feed)["y"])
    stage.client.unload(name)
    assert failure(stage.client.infer, name, feed).code == "not_found"
    return 2


def replace(stage: Stage) -> int:
    """Swaps a model that the others are using for one with the same answers."""
    kind, feed = draw(stage.rng)
    stage.client.load(kind, judge_of(kind).content, optimize=str(stage.rng.choice(["all", "none"])))
    judge_of(kind).check(feed, stage.client.infer(kind, feed)["y"])
    return 1


def session(stage: Stage) -> int:
    kind, feed = draw(stage.rng)
    opened = inferd.InferenceSession(judge_of(kind).content, socket=stage.socket)
    judge_of(kind).check(feed, opened.run(None, feed)[0])
    return 1


def time_out(stage: Stage) -> int:
    timeout = stage.rng.uniform(0, 0.005)
    assert failure(stage.client.infer, "counter", FOREVER, timeout=timeout).code == "deadline_exceeded"
    return 1


def be_killed(stage: Stage) -> int:
    """A child dies at a random moment, while it holds tensors, a session, half a frame and an endless run."""
    kind, feed = draw(stage.rng)
    content = judge_of(kind).content
    if (child := os.fork()) == 0:
        try:
            partial = socket.socket(socket.AF_UNIX)
            partial.connect(stage.socket)
            partial.send(wire.frame(wire.HELLO, 1, bytes(200))[:100])
            held = (
                stage.client.infer(kind, feed, keep=True),
                inferd.InferenceSession(content, socket=stage.socket),
            )
            held[1].run(None, feed)
            stage.client.infer("counter", FOREVER)
        finally:
            os._exit(1)
    time.sleep(stage.rng.uniform(0, 0.04))
    os.kill(child, signal.SIGKILL)
    assert os.WIFSIGNALED(os.waitpid(child, 0)[1]), "the child failed before it was killed"
    return 0


def send_damage(stage: Stage) -> int:
    """A valid inference with a few bytes changed. Whatever the daemon makes of it, it must not hang."""
    tensor = wire.tensor_field(wire.TAG_TENSORS, "x", wire.PLACE_INLINE, 1, [2, 4], offset=128)
    frame = bytearray(wire.frame(wire.INFER, 2, (wire.model_fields("scale") + tensor).ljust(150, b"\0")))
    for position in stage.rng.integers(2, 128, 3):  # Past the type, or it could become an unload.
        frame[position] = stage.rng.choice([0, 1, 2, 64, 255])
    with socket.socket(socket.AF_UNIX) as raw, contextlib.suppress(ConnectionError):
        raw.settimeout(120)
        raw.connect(stage.socket)
        raw.sendall(wire.frame(wire.HELLO, 1, wire.number_field(wire.TAG_PROTOCOL, wire.PROTOCOL)) + frame)
        raw.shutdown(socket.SHUT_WR)
        while raw.recv(1 << 16):
            pass
    return 1


# Each with how often it is chosen.
ACTIONS = {
    native: 8,
    burst: 3,
    handles: 6,
    over_http: 3,
    load_and_unload: 2,
    replace: 1,
    session: 2,
    time_out: 2,
    be_killed: 1,
    send_damage: 2,
}
