"""One connection's socket and state, and the decoding of its replies. Waiting is left to the subclasses."""

from __future__ import annotations

import array
import contextlib
import errno
import itertools
import json
import os
import socket
import struct
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from . import _wire as wire
from ._dtypes import PACKED_VALUE, Array, dtype_of
from ._errors import CODES, ConnectionLost, Error, from_os_error
from ._files import close_all
from ._memory import Lease, Ledger, Mapping
from ._slab import Extent, SlabFile, ports_of
from ._wire import DIMS

HELLO_ID = 1
LOST = "the connection to inferd was lost"

_READ_BYTES = 128 << 10
_ANCILLARY_BYTES = socket.CMSG_SPACE(253 * 4)
_MAX_RIDING_RELEASES = 4096
# Plain integers, since arithmetic on the enumerations is slow.
_RECEIVE_FLAGS = int(socket.MSG_CMSG_CLOEXEC)
_SEND_FLAGS = int(socket.MSG_NOSIGNAL)
_TRUNCATED = int(socket.MSG_CTRUNC)
_HEADER_BYTES, _read_header = wire.HEADER.size, wire.HEADER.unpack_from
_NUMBER_FIELD_BYTES, _read_number_field = wire.NUMBER_FIELD.size, wire.NUMBER_FIELD.unpack_from
_TENSOR_BYTES, _read_tensor = wire.TENSOR.size, wire.TENSOR.unpack_from
# A usual reply starts with its header and its two times. The numbers between these marks are all that varies.
_USUAL_START = struct.Struct("<8sQ8sQ8sQ")
_USUAL_MARKS = wire.FIELD.pack(wire.TAG_QUEUE_NS, 8), wire.FIELD.pack(wire.TAG_COMPUTE_NS, 8)
_MAX_USUAL_REPLIES = 64

SYSTEM_SOCKET = "/run/inferd/inferd.sock"
SocketPath = str | os.PathLike[str] | None


def socket_paths(given: SocketPath) -> list[str]:
    if path := given or os.environ.get("INFERD_SOCKET"):
        return [os.fspath(path)]
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return [f"{runtime}/inferd.sock"] * bool(runtime) + [SYSTEM_SOCKET]


def dial(paths: Sequence[str], blocking: bool) -> socket.socket:
    errors = []
    for path in paths:
        try:
            sock = socket.socket(socket.AF_UNIX)
        except OSError as error:
            raise from_os_error(error, "cannot make a socket") from None
        try:
            sock.setblocking(blocking)
            sock.connect(path)
        except OSError as error:
            sock.close()
            errors.append((error.errno, f"{path} ({error.strerror or error})"))
        else:
            return sock
    tried = ", ".join(text for _, text in errors)
    if any(number == errno.EACCES for number, _ in errors):
        advice = 'Join the socket\'s group, which is usually "inferd"'
        raise Error(f"cannot connect to inferd: tried {tried}. {advice}", "permission_denied")
    if any(number == errno.EAGAIN for number, _ in errors):
        raise Error(f"inferd is not accepting connections fast enough: tried {tried}", "overloaded")
    advice = "Start it with `inferd` or `systemctl start inferd`, or set INFERD_SOCKET"
    raise Error(f"inferd is not running: tried {tried}. {advice}", "unavailable")


class Reply:
    """A decoded frame. `tensors` has every name in order, with an array for each that came inline."""

    # Defaults, so that a reply costs only what it holds.
    queue_ns = compute_ns = 0
    fields: dict[int, bytearray] = {}  # noqa: RUF012
    extent: Extent | None = None
    fed_back: Sequence[int] = ()  # The sizes of the earlier outputs that its request read in place.
    files: tuple[str, ...] = ()
    leases: tuple[tuple[str, Lease], ...] = ()
    packed: tuple[str, ...] = ()  # The names of those that are no plain tensors.

    def __init__(self, kind: int, code: int) -> None:
        self.kind = kind
        self.code = code
        self.tensors: dict[str, Any] = {}

    def error(self) -> Error:
        text = self.fields.get(wire.TAG_TEXT, b"failed\0")[:-1].decode(errors="replace")
        return Error(text, CODES[self.code] if self.code < len(CODES) else "internal")

    def checked(self) -> Reply:
        if self.code:
            raise self.error()
        return self

    def number(self, tag: int) -> int:
        return int.from_bytes(self.fields.get(tag, b""), "little")

    def json(self) -> Any:
        return json.loads(self.fields[wire.TAG_JSON][:-1])

    def lease(self) -> Lease:
        return self.leases[0][1]


class _Usual(NamedTuple):
    """A reply of inline tensors, as it lay at the start of the buffer. The next like it needs no decoding."""

    head: bytes
    fields: bytes
    views: list[tuple[str, Array]]


class Channel:
    alive: ClassVar[dict[int, weakref.ref[Channel]]] = {}

    def __init__(self, paths: Sequence[str], blocking: bool) -> None:
        self.socket = dial(paths, blocking)
        self.pid = os.getpid()
        self.failure: tuple[str, str] | None = None  # The message and code that ended the connection.
        self.ids = itertools.count(HELLO_ID + 1)
        self.ledger = Ledger()
        self.idle_stages: list[tuple[Lease, Array]] = []
        self._mappings: dict[int, Mapping] = {}
        self._slabs: dict[int, SlabFile] = {}
        self._fds: list[int] = []
        self._incoming = bytearray(_READ_BYTES)
        self._usual: dict[int, _Usual] = {}  # By the length of the frame.
        self._filled = 0
        self.alive[id(self)] = weakref.ref(self)
        # A refusal of the hello ends the connection, and so reaches the first real request.
        with contextlib.suppress(OSError):
            self.write(wire.frame(wire.HELLO, HELLO_ID, wire.number_field(wire.TAG_PROTOCOL, wire.PROTOCOL)))

    def __del__(self) -> None:
        if hasattr(self, "_filled"):
            self.alive.pop(id(self), None)
            self.socket.close()

    def is_usable(self) -> bool:
        # The fork hook misses servers that fork from C.
        return self.failure is None and self.pid == os.getpid()

    def fail(self, message: str = LOST, code: str = "unavailable") -> None:
        """Ends the connection and wakes whoever waits on it. Arrays keep their own mappings."""
        self.failure = self.failure or (message, code)
        self.idle_stages = []
        self._mappings = {}
        self._slabs = {}
        if self.pid == os.getpid():
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)

    def lost(self, cut_off: bool) -> ConnectionLost:
        message, code = self.failure or (LOST, "unavailable")
        return ConnectionLost(message, code, cut_off and code == "unavailable")

    def has_releases_to_spare(self) -> bool:
        """Whether more handles have ended than one request can give back."""
        return len(self.ledger.ended) > _MAX_RIDING_RELEASES

    def take_releases(self) -> bytes:
        """The fields that give back the handles that have ended."""
        handles: tuple[list[int], list[int]] = [], []
        ended = self.ledger.ended
        try:
            for _ in range(min(len(ended), _MAX_RIDING_RELEASES)):
                handle, discard = ended.popleft()
                handles[discard].append(handle)
        except IndexError:
            pass  # Another thread took the rest.
        return wire.numbers_field(wire.TAG_RELEASE, handles[0]) + wire.numbers_field(
            wire.TAG_DISCARD, handles[1]
        )

    def write(self, data: bytes | memoryview, fds: Sequence[int] = ()) -> int:
        if not fds:
            return self.socket.send(data, _SEND_FLAGS)
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))
        return self.socket.sendmsg([data], [rights], _SEND_FLAGS)

    def deliver(self, request_id: int, reply: Reply) -> None:
        raise NotImplementedError

    def read(self) -> None:
        """Reads once, and delivers the whole frames. One caller at a time. Between two frames, an interrupt may
        end a read that blocks with the stream intact."""
        data, filled = self._incoming, self._filled
        if not filled:
            data[0] = 0  # No frame starts so.
        try:
            room = memoryview(data)[filled:] if filled else data
            count, ancillary, flags, _ = self.socket.recvmsg_into((room,), _ANCILLARY_BYTES, _RECEIVE_FLAGS)
            if ancillary or flags & _TRUNCATED:
                self._keep_descriptors(ancillary, flags)
            if not count:
                raise ConnectionResetError(errno.ECONNRESET, LOST)
            if (
                not filled
                and (usual := self._usual.get(count))
                and data.startswith(usual.fields, _USUAL_START.size)
            ):
                head, request_id, queue_mark, queue_ns, compute_mark, compute_ns = _USUAL_START.unpack_from(
                    data
                )
                if head == usual.head and (queue_mark, compute_mark) == _USUAL_MARKS:
                    reply = Reply(wire.REPLY, 0)
                    reply.queue_ns, reply.compute_ns = queue_ns, compute_ns
                    for name, view in usual.views:
                        reply.tensors[name] = view.copy()
                    self.deliver(request_id, reply)
                    return
            self._deliver_frames(filled + count)
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno is None and not (filled or data[0]):
                raise  # A signal's handler raised it, as with TimeoutError.
            self.fail()
        except Error as error:
            self.fail(str(error), error.code)
        except BaseException as error:
            # Whatever it was, once bytes have come we no longer know where the next frame starts.
            if filled or data[0]:
                self.fail(f"{LOST} while reading a reply: {error!r}")
            raise
        finally:
            if self.failure:
                close_all(self._fds)

    def _keep_descriptors(self, ancillary: list[tuple[int, int, bytes]], flags: int) -> None:
        for _, kind, data in ancillary:
            if kind == socket.SCM_RIGHTS:
                self._fds += array.array("i", data)
        if flags & _TRUNCATED:
            raise Error("a descriptor could not be received: too many open files", "overloaded")

    def _deliver_frames(self, filled: int) -> None:
        data, start, size = self._incoming, 0, 0
        while filled - start >= _HEADER_BYTES:
            magic, kind, code, _, size, request_id = _read_header(data, start)
            if magic != wire.MAGIC or size < _HEADER_BYTES:
                raise Error("what answers on the socket is not inferd", "unavailable")
            if size > filled - start:
                break
            reply = self._decode(Reply(kind, code), start, start + size)
            start, size = start + size, 0
            if code and request_id <= HELLO_ID:
                raise reply.error()
            if kind == wire.REPLY or kind == wire.NEED_FILES:
                self.deliver(request_id, reply)
        self._filled = filled - start
        if self._filled or filled > _READ_BYTES:
            self._keep_rest(start, filled, size)

    def _keep_rest(self, start: int, end: int, frame_size: int) -> None:
        """Moves the start of the next frame to the front of a buffer that fits it, and no larger."""
        data = self._incoming
        if frame_size > len(data) or (start and len(data) > _READ_BYTES):
            self._incoming = bytearray(max(frame_size, _READ_BYTES))
            self._usual = {}
        if start or self._incoming is not data:
            self._incoming[: end - start] = data[start:end]

    def _decode(self, reply: Reply, start: int, end: int) -> Reply:
        data = self._incoming
        position = start + _HEADER_BYTES
        views: list[tuple[str, Array]] = []
        is_usual = start == 0 and len(data) == _READ_BYTES
        while end - position >= _NUMBER_FIELD_BYTES:
            tag, size, number = _read_number_field(data, position)
            position += 8
            if tag == wire.TAG_QUEUE_NS:
                reply.queue_ns = number
            elif tag == wire.TAG_COMPUTE_NS:
                reply.compute_ns = number
            elif tag == wire.TAG_TENSORS:
                self._decode_tensor(reply, start, position, views)
            elif tag:
                self._decode_rare(reply, tag, data[position : position + size])
                is_usual = False
            else:
                break
            position += size + 7 & -8
        if (
            is_usual
            and reply.queue_ns
            and reply.compute_ns
            and len(views) == len(reply.tensors)
            and not reply.packed
        ):
            if len(self._usual) >= _MAX_USUAL_REPLIES:
                self._usual = {}
            self._usual[end] = _Usual(bytes(data[:8]), bytes(data[_USUAL_START.size : position]), views)
        if reply.extent:
            ports = ports_of(bytes(reply.fields[wire.TAG_CACHES]))
            reply.tensors = reply.extent.lend(ports, reply.number(wire.TAG_CACHE_LENGTH), reply.tensors)
        return reply

    def _decode_tensor(self, reply: Reply, start: int, position: int, views: list[tuple[str, Array]]) -> None:
        data = self._incoming
        place, dtype, rank, name_size, handle, offset, buffer, buffer_size = _read_tensor(data, position)
        position += _TENSOR_BYTES
        shape = DIMS[rank].unpack_from(data, position)
        position += 8 * rank
        name = data[position : position + name_size - 1].decode("utf-8", "surrogateescape")
        if dtype == PACKED_VALUE:
            reply.packed += (name,)
        if place == wire.PLACE_INLINE:
            views.append((name, np.ndarray(shape, dtype_of(dtype), data, start + offset)))
            reply.tensors[name] = views[-1][1].copy()
            return
        if place == wire.PLACE_SLAB:
            if buffer_size:
                self._slabs[buffer] = SlabFile(self._fds.pop(0))
            if not (file := self._slabs.get(buffer)):
                raise Error("inferd named a slab that it never sent")
            reply.extent = Extent(self.ledger, handle, buffer, file, shape)
            return
        reply.tensors[name] = None
        if place == wire.PLACE_SHARED:
            mapping = self._map(buffer, buffer_size) if buffer_size else self._mappings.get(buffer)
            if mapping is None:
                raise Error("inferd named a buffer that it never sent")
            reply.leases += ((name, Lease(self.ledger, handle, mapping, offset, dtype_of(dtype), shape)),)

    def _decode_rare(self, reply: Reply, tag: int, value: bytearray) -> None:
        if tag == wire.TAG_FILES:
            reply.files += (os.fsdecode(bytes(value[:-1])),)
        elif tag == wire.TAG_RETIRED:
            for buffer in array.array("Q", value):
                self._mappings.pop(buffer, None)
                self._slabs.pop(buffer, None)
        else:
            reply.fields = {**reply.fields, tag: value}

    def _map(self, buffer: int, size: int) -> Mapping:
        fd = self._fds.pop(0)
        try:
            mapping = self._mappings[buffer] = Mapping(fd, size)
        finally:
            os.close(fd)
        return mapping


def _close_inherited() -> None:
    """A child that kept the parent's sockets would keep its models and tensors alive after it died."""
    for reference in Channel.alive.copy().values():
        if channel := reference():
            channel.fail("the connection belongs to the parent process")
            channel.socket.close()


os.register_at_fork(after_in_child=_close_inherited)
