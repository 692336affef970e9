"""A blocking connection that threads can share. It has no thread of its own: of the callers that wait, one
reads for all, and passes that duty on when its own reply has come."""

from __future__ import annotations

import contextlib
import select
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _wire as wire
from ._channel import Channel, Reply
from ._errors import Error, from_os_error
from ._files import ModelFiles, close_all
from ._infer import Inference, small_frame

# Asked this often whether to go on waiting; it gives up by raising.
Watch = Callable[[], None] | None
_WATCH_INTERVAL_S = 0.05


def deadline_watch(seconds: float, code: str) -> Watch:
    deadline = time.monotonic() + seconds

    def watch() -> None:
        if time.monotonic() > deadline:
            raise Error("inferd did not answer in time", code)

    return watch


class Connection(Channel):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(paths, blocking=True)
        self._sending = threading.Lock()
        self._reading = threading.Lock()
        self._replies: dict[int, Reply | None] = {}  # None while it is awaited.
        self._sleepers: dict[int, threading.Lock] = {}
        self._poll = select.poll()
        self._poll.register(self.socket, select.POLLIN)

    def close(self, message: str) -> None:
        self.fail(message)
        # A descriptor that another thread is still using is closed with this object instead.
        if not self._replies:
            self.socket.close()

    def call(self, kind: int, fields: bytes = b"", watch: Watch = None) -> Reply:
        while self.has_releases_to_spare():
            self._call_once(wire.RELEASE, b"", watch)
        return self._call_once(kind, fields, watch)

    def _call_once(self, kind: int, fields: bytes, watch: Watch) -> Reply:
        request_id = next(self.ids)
        frame = wire.frame(kind, request_id, fields + self.take_releases())
        return self._exchange(request_id, frame, (), watch).checked()

    def infer(
        self,
        fields: bytes,
        varying: bytes,
        inputs: Mapping[str, Any],
        watch: Watch = None,
        continues: bool = True,
    ) -> Reply:
        request_id = next(self.ids)
        if not (varying or self.ledger.ended or self.ledger.extents) and (
            frame := small_frame(fields, inputs, request_id)
        ):
            reply = self._exchange(request_id, frame, (), watch)
            if reply.code:
                raise reply.error()
            return reply
        inference = Inference(self, fields, varying, inputs, continues)
        if inference.lacks_stage():
            try:
                inference.use_stage(self.call(wire.TENSOR_CREATE, inference.stage_fields(), watch))
            except Error as error:
                inference.do_without_stage(error)
        reply = self._exchange(request_id, inference.frame(request_id), (), watch)
        if inference.stage:
            inference.return_stage(inference.stage)
        if inference.must_send_past(reply):
            return self.infer(fields, varying, inputs, watch, continues=False)
        reply.fed_back = inference.fed_back
        return reply.checked()

    def call_with_data(self, kind: int, content: bytes, watch: Watch) -> Reply:
        """`content` ends with inline data, after which no field can ride."""
        request_id = next(self.ids)
        return self._exchange(request_id, wire.frame(kind, request_id, content), (), watch).checked()

    def load(self, fields: bytes, files: ModelFiles) -> Reply:
        request_id = next(self.ids)
        frame, fds = files.open_load(request_id, fields)
        try:
            reply = self._exchange(request_id, frame, fds, None)
        finally:
            close_all(fds)
        while reply.kind == wire.NEED_FILES:
            try:
                fds = files.open_external(reply.files)
                reply = self._exchange(
                    request_id, wire.frame(wire.FILES, request_id, b"", len(fds)), fds, None
                )
            except BaseException:
                self._cancel(request_id)
                raise
            finally:
                close_all(fds)
        return reply.checked()

    def _exchange(self, request_id: int, frame: bytes, fds: Sequence[int], watch: Watch) -> Reply:
        self._replies[request_id] = None
        try:
            self._send(frame, fds)
            return self._wait(request_id, watch)
        except BaseException:
            self._cancel(request_id)
            raise
        finally:
            del self._replies[request_id]
            if self._sleepers and not self._reading.locked():
                with contextlib.suppress(KeyError):
                    self._sleepers.popitem()[1].release()

    def _cancel(self, request_id: int) -> None:
        with contextlib.suppress(Error):
            self._send(wire.frame(wire.CANCEL, request_id, b""), ())

    def _send(self, frame: bytes, fds: Sequence[int]) -> None:
        if self.failure:
            raise self.lost(cut_off=False)
        with self._sending:
            sent = 0
            try:
                sent = self.write(frame, fds)
                while sent < len(frame):
                    sent += self.write(memoryview(frame)[sent:])
                return
            except OSError as error:
                if not (sent or self.failure or isinstance(error, ConnectionError)):
                    raise from_os_error(error, "cannot send to inferd") from None
            except BaseException:
                self.fail("the connection to inferd was interrupted in the middle of a request")
                raise
        self._read_last_words()
        raise self.lost(cut_off=False)

    def _read_last_words(self) -> None:
        """A daemon that hung up may have said why."""
        with self._reading:
            while not self.failure and self._poll.poll(0):
                self.read()
            self.fail()

    def _wait(self, request_id: int, watch: Watch) -> Reply:
        replies = self._replies
        while (reply := replies[request_id]) is None:
            if self.failure:
                raise self.lost(cut_off=True)
            if watch:
                watch()
            if not self._reading.acquire(False):
                self._sleep(request_id, _WATCH_INTERVAL_S if watch else -1)
                continue
            try:
                # Within a frame, waiting apart from reading lets KeyboardInterrupt leave the stream intact.
                if replies[request_id] is None and (
                    not (watch or self._filled)
                    or self._poll.poll(_WATCH_INTERVAL_S * 1000 if watch else None)
                ):
                    self.read()
            finally:
                self._reading.release()
        return reply

    def _sleep(self, request_id: int, timeout: float) -> None:
        """Until the reply has been delivered, or the reader has left."""
        alarm = threading.Lock()
        alarm.acquire()
        self._sleepers[request_id] = alarm
        try:
            if self._replies[request_id] is None and self._reading.locked():
                alarm.acquire(timeout=timeout)
        finally:
            self._sleepers.pop(request_id, None)

    def deliver(self, request_id: int, reply: Reply) -> None:
        if request_id in self._replies:
            self._replies[request_id] = reply
            if self._sleepers and (alarm := self._sleepers.pop(request_id, None)):
                alarm.release()
