"""Speaks gRPC to a test's daemon: through Triton's client, and frame by frame through Http2."""

from __future__ import annotations

import queue
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import grpc
import h2.connection
import h2.events
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support.daemon_process import PATIENCE_S, Daemon
from support.web import Wire

SERVICE = "/inference.GRPCInferenceService/"


def address(daemon: Daemon) -> str:
    return f"127.0.0.1:{daemon.http_port}"


def inputs_of(**arrays: Any) -> list[Any]:
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def request_of(model: str, **arrays: Any) -> Any:
    inputs = [
        {"name": name, "shape": array.shape, "datatype": np_to_triton_dtype(array.dtype)}
        for name, array in arrays.items()
    ]
    raw = [array.tobytes() for array in arrays.values()]
    return service_pb2.ModelInferRequest(model_name=model, inputs=inputs, raw_input_contents=raw)


def framed(message: Any, flag: int = 0) -> bytes:
    content = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", flag, len(content)) + content


@contextmanager
def fails(code: str, *words: str) -> Iterator[None]:
    """Expects a call to end with this status, and with each of the words in its message."""
    with pytest.raises((InferenceServerException, grpc.RpcError)) as caught:
        yield
    assert f"StatusCode.{code}" in str(caught.value)
    text = caught.value.details() if isinstance(caught.value, grpc.RpcError) else str(caught.value)
    assert all(word in text for word in words), text


class Replies(queue.SimpleQueue[Any]):
    """Results and errors, as a callback of Triton's client."""

    def __call__(self, result: Any, error: Any) -> None:
        self.put(error or result)

    def get(self, block: bool = True, timeout: float | None = PATIENCE_S) -> Any:
        return super().get(block, timeout)


@contextmanager
def streaming(client: Any, **options: Any) -> Iterator[Replies]:
    replies = Replies()
    client.start_stream(replies, **options)
    try:
        yield replies
    finally:
        client.stop_stream(cancel_requests=True)


@dataclass
class Outcome:
    headers: dict[str, str] = field(default_factory=dict)
    data: bytes = b""
    has_ended: bool = False
    was_reset: bool = False

    def fails(self, code: str, words: str) -> bool:
        assert int(self.headers["grpc-status"]) == grpc.StatusCode[code].value[0], self.headers
        assert words in unquote(self.headers["grpc-message"])
        return True

    @property
    def output(self) -> Any:
        assert self.headers["grpc-status"] == "0", self.headers
        reply = service_pb2.ModelInferResponse.FromString(self.data[5:])
        return np.frombuffer(reply.raw_output_contents[0], np.float32)


class Http2:
    """A client that does only what it is told. Unless it `reads`, it never reopens a window."""

    def __init__(self, daemon: Daemon, reads: bool = True) -> None:
        self.wire = Wire(daemon)
        self.reads = reads
        self.session = h2.connection.H2Connection()
        self.outcomes: dict[int, Outcome] = defaultdict(Outcome)
        self.is_closed = False
        self.session.initiate_connection()

    def __enter__(self) -> Http2:
        self.wait_until(lambda: self.session.outbound_flow_control_window > 2**16)
        return self

    def __exit__(self, *exception: object) -> None:
        self.wire.close()

    def flush(self) -> None:
        self.wire.send(self.session.data_to_send())

    def open(self, method: str = "ModelInfer", headers: Mapping[str, str] | None = None) -> int:
        stream = self.session.get_next_available_stream_id()
        fields = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": SERVICE + method}
        fields |= {"content-type": "application/grpc", **(headers or {})}
        self.session.send_headers(stream, list(fields.items()))
        self.flush()
        return stream

    def offer(self, stream: int, data: bytes) -> bytes:
        """Sends what the window allows, and returns the rest."""
        room = self.session.local_flow_control_window(stream)
        for start in range(0, min(room, len(data)), 2**14):
            self.session.send_data(stream, data[start : min(start + 2**14, room)])
        self.flush()
        return data[room:]

    def send(self, stream: int, data: bytes, end: bool = True) -> int:
        while data := self.offer(stream, data):
            self.wait_until(lambda: self.session.local_flow_control_window(stream) > 0)
        if end:
            self.session.end_stream(stream)
            self.flush()
        return stream

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert not self.is_closed
            self.flush()
            data = self.wire.socket.recv(2**16)
            self.is_closed = not data
            for event in self.session.receive_data(data):
                self._note(event)

    def _note(self, event: Any) -> None:
        outcome = self.outcomes[getattr(event, "stream_id", 0)]
        if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
            outcome.headers |= {name.decode(): value.decode() for name, value in event.headers}
        elif isinstance(event, h2.events.DataReceived):
            outcome.data += event.data
            if self.reads:
                self.session.acknowledge_received_data(len(event.data), event.stream_id)
        outcome.was_reset |= isinstance(event, h2.events.StreamReset)
        outcome.has_ended |= isinstance(event, h2.events.StreamEnded | h2.events.PingAckReceived)

    def outcome(self, stream: int) -> Outcome:
        outcome = self.outcomes[stream]
        self.wait_until(lambda: outcome.has_ended or outcome.was_reset)
        return outcome

    def settle(self) -> None:
        """Returns once the daemon has seen all that was sent."""
        self.outcomes.pop(0, None)
        self.session.ping(b"settling")
        self.outcome(0)

    def call(
        self, data: bytes, method: str = "ModelInfer", headers: Mapping[str, str] | None = None
    ) -> Outcome:
        return self.outcome(self.send(self.open(method, headers), data))
