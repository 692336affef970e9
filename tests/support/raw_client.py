"""The native protocol frame by frame, for what the real clients would never do."""

from __future__ import annotations

import itertools
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from inferd import _wire as wire
from inferd._dtypes import dtype_of, number_of
from support.daemon_process import PATIENCE_S

Array = npt.NDArray[Any]
CODES = [
    "ok",
    "invalid_argument",
    "not_found",
    "unsupported",
    "permission_denied",
    "overloaded",
    "too_large",
    "deadline_exceeded",
    "cancelled",
    "unavailable",
    "internal",
]


@dataclass
class Frame:
    kind: int
    code: str
    id: int
    data: bytes
    descriptors: list[int]

    def fields(self, wanted: int) -> list[bytes]:
        found, offset = [], wire.HEADER.size
        while offset < len(self.data):
            tag, size = wire.FIELD.unpack_from(self.data, offset)
            if tag == 0:
                break
            if tag == wanted:
                found.append(self.data[offset + 8 : offset + 8 + size])
            offset += 8 + size + -size % 8
        return found

    @property
    def text(self) -> str:
        return b"".join(self.fields(wire.TAG_TEXT)).rstrip(b"\0").decode(errors="replace")

    @property
    def handle(self) -> int:
        return int(wire.TENSOR.unpack_from(self.fields(wire.TAG_TENSORS)[0])[4])

    def array(self) -> Array:
        """The first output, which is inline."""
        assert self.code == "ok", self.text
        tensor = self.fields(wire.TAG_TENSORS)[0]
        _, dtype, rank, _, _, offset, _, _ = wire.TENSOR.unpack_from(tensor)
        shape = wire.DIMS[rank].unpack_from(tensor, wire.TENSOR.size)
        return np.ndarray(shape, dtype_of(dtype), self.data, offset)


def infer_frame(request_id: int, model: str, inputs: Mapping[str, Array], more: bytes = b"") -> bytes:
    """With every input inline, and `more` fields."""

    def describe(offset: int) -> bytes:
        fields = wire.model_fields(model) + more
        for name, array in inputs.items():
            place = wire.PLACE_INLINE
            fields += wire.tensor_field(
                wire.TAG_TENSORS, name, place, number_of(array.dtype), array.shape, 0, offset
            )
            offset += wire.align(array.nbytes)
        return fields

    start = wire.align(wire.HEADER.size + len(describe(0)) + wire.FIELD.size)
    data = b"".join(array.tobytes().ljust(wire.align(array.nbytes), b"\0") for array in inputs.values())
    return wire.frame(wire.INFER, request_id, describe(start).ljust(start - wire.HEADER.size, b"\0") + data)


class RawClient:
    def __init__(self, path: str, greet: bool = True) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.socket.settimeout(PATIENCE_S)
        self.ids = itertools.count(1)
        self._descriptors: list[int] = []
        if greet:
            self.hello = self.call(wire.HELLO, wire.number_field(wire.TAG_PROTOCOL, wire.PROTOCOL))

    def __enter__(self) -> RawClient:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def write(self, data: bytes, descriptors: Sequence[int] = ()) -> None:
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def send(self, kind: int, fields: bytes = b"", descriptors: Sequence[int] = (), to: int = 0) -> int:
        """Returns the request's id, which is `to` for a frame that belongs to an earlier request."""
        request_id = to or next(self.ids)
        self.write(wire.frame(kind, request_id, fields, len(descriptors)), descriptors)
        return request_id

    def submit(self, model: str, inputs: Mapping[str, Array], more: bytes = b"") -> int:
        request_id = next(self.ids)
        self.write(infer_frame(request_id, model, inputs, more))
        return request_id

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part, descriptors, _, _ = socket.recv_fds(self.socket, size - len(data), 253)
            if not part:
                raise ConnectionError("the daemon has closed the connection")
            data += part
            self._descriptors += descriptors
        return data

    def receive(self) -> Frame:
        """Skips notices. The frame's descriptors are closed with the client."""
        header = self._read(wire.HEADER.size)
        _, kind, code, count, size, request_id = wire.HEADER.unpack(header)
        data = header + self._read(size - len(header))
        if kind not in (wire.REPLY, wire.NEED_FILES):
            return self.receive()
        return Frame(kind, CODES[code], request_id, data, self._descriptors[-count:] if count else [])

    def call(self, kind: int, fields: bytes = b"", descriptors: Sequence[int] = ()) -> Frame:
        self.send(kind, fields, descriptors)
        return self.receive()

    def infer(self, model: str, inputs: Mapping[str, Array], more: bytes = b"") -> Frame:
        self.submit(model, inputs, more)
        return self.receive()

    def is_closed_by_daemon(self) -> bool:
        try:
            self.receive()
        except ConnectionError:
            return True
        return False
