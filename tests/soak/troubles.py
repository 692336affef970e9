"""What the troublemakers of the soak under pressure do. They may be refused, but never get a wrong answer."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import inferd
from inferd import _wire as wire
from support import web
from support.graphs import Array
from support.raw_client import RawClient, infer_frame
from support.users import acting_as
from support.workloads import sum_of_tables, tables

MIB = 2**20
LAZY_MODELS, LAZY_MIB = 8, 64
INDEX = {"x": np.zeros(1, np.int64)}


@dataclass
class Scene:
    """The daemon under test, which the soak itself started, and one actor's means."""

    socket: str
    http_port: int
    minilm: Path
    feed: dict[str, Array]
    answer: Array
    uid: int | None = None  # Without root, everybody is the same user.
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    counts: Counter[str] = field(default_factory=Counter)

    def as_user(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.uid is None else acting_as(self.uid)

    def client(self) -> inferd.Client:
        with self.as_user():
            return inferd.Client(self.socket)

    def raw_client(self) -> RawClient:
        with self.as_user():
            return RawClient(self.socket)

    def judge(self, is_right: object) -> None:
        self.counts["right answers" if is_right else "wrong answers"] += 1

    def judge_minilm(self, actual: Array) -> None:
        self.judge(actual.shape == self.answer.shape and np.allclose(actual, self.answer, atol=1e-3))

    def linger(self) -> None:
        time.sleep(self.rng.uniform(0.5, 4))

    @contextlib.contextmanager
    def tolerating_refusal(self) -> Iterator[None]:
        try:
            yield
        except inferd.Error as error:
            if error.code not in ("overloaded", "too_large"):
                raise
            self.counts[f"troublemakers refused as {error.code}"] += 1


def hoard(scene: Scene) -> None:
    """Takes private models and tensors until it is refused, and keeps them for a while."""
    names, tensors = [], []
    with scene.client() as client:
        for size in (48, 8):
            with scene.tolerating_refusal():
                for _ in range(scene.rng.integers(8)):
                    first = int(scene.rng.integers(1 << 16))
                    client.load(name := f"hoard{len(names)}", tables(size, first))
                    names.append(name)
                    scene.judge(client.infer(name, INDEX)["y"] == sum_of_tables(size, first))
        for size in (32, 4, 1):
            with scene.tolerating_refusal():
                while True:
                    tensors.append(client.tensor(size * MIB, "uint8"))
                    tensors[-1].numpy()[::4096] = 1
        scene.linger()
        for name in names:
            client.unload(name)
    scene.linger()


def use_lazy_models(scene: Scene) -> None:
    with scene.client() as client, scene.tolerating_refusal():
        for index in scene.rng.integers(LAZY_MODELS, size=3):
            answer = client.infer(f"lazy{index}", INDEX)["y"]
            scene.judge(answer == sum_of_tables(LAZY_MIB, 100 * index))
            time.sleep(0.2)


def run_large(scene: Scene) -> None:
    """At the lowest priority, and up to more than can ever fit."""
    count = int(scene.rng.choice([1, 4, 12, 16, 256])) * MIB
    with scene.client() as client, scene.tolerating_refusal():
        shares = client.infer("long_row", {"x": np.array([count])}, priority=9)["y"]
        scene.judge(np.isclose(shares, 1 / count))


def open_session(scene: Scene) -> None:
    with scene.tolerating_refusal():
        with scene.as_user():
            session = inferd.InferenceSession(scene.minilm, socket=scene.socket, wait=1)
        scene.judge_minilm(session.run(None, scene.feed)[0])
        scene.linger()


def be_stopped(scene: Scene) -> None:
    """A child asks for more than its user's quota and is stopped. Then it is killed, or goes on."""
    count, replies = 2 * MIB, 40
    if (child := os.fork()) == 0:
        status = 1
        try:
            raw = scene.raw_client()
            for _ in range(replies):
                raw.submit("filler", {"x": np.array([count])})
            os.kill(os.getpid(), signal.SIGSTOP)
            with contextlib.suppress(ConnectionError):
                for _ in range(replies):
                    reply = raw.receive()
                    assert reply.code in ("ok", "overloaded", "too_large"), reply.text
                    assert reply.code != "ok" or reply.handle or (reply.array() == 1).all()
            status = 0
        finally:
            os._exit(status)
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]), "the child failed before it was stopped"
    scene.linger()
    os.kill(child, scene.rng.choice([signal.SIGKILL, signal.SIGCONT]))
    if os.WIFEXITED(ending := os.waitpid(child, 0)[1]):
        scene.judge(ending == 0)


def stall_uploads(scene: Scene) -> None:
    """Sends most of several large requests: natively, or over TCP from the well-behaved address and others."""
    x = {"x": np.zeros(4 * MIB, np.float32)}
    is_native = scene.rng.random() < 0.3
    whole = (
        infer_frame(1, "adder", x)
        if is_native
        else web.message("/v2/models/adder/infer", *web.binary_request(x))
    )
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            if is_native:
                upload = stack.enter_context(scene.raw_client()).socket
            else:
                source = (f"127.0.0.{scene.rng.integers(1, 4)}", 0)
                upload = stack.enter_context(
                    socket.create_connection(("127.0.0.1", scene.http_port), 5, source)
                )
            with contextlib.suppress(ConnectionError, TimeoutError):
                upload.sendall(memoryview(whole)[: -wire.HEADER.size])
        scene.linger()


# Each list is what one process does. It has its own user, or the well-behaved client's for 0.
TROUBLEMAKERS: list[tuple[int, list[Callable[[Scene], None]]]] = [
    (1, [hoard]),
    (2, [use_lazy_models, use_lazy_models, open_session]),
    (3, [run_large]),
    (0, [be_stopped, open_session]),
    (0, [stall_uploads]),
]
