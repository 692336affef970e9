"""A connection that an asyncio loop drives."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from . import _wire as wire
from ._channel import LOST, Channel, Reply
from ._errors import Error, from_os_error
from ._files import ModelFiles, close_all
from ._infer import Inference


class AsyncConnection(Channel):
    def __init__(self, paths: Sequence[str]) -> None:
        self.loop = asyncio.get_running_loop()
        super().__init__(paths, blocking=False)
        self._fd = self.socket.fileno()
        self._waiting: dict[int, asyncio.Future[Reply | None]] = {}
        self._unsent: deque[tuple[memoryview, list[int]]] = deque()
        self._is_writing = False
        self.loop.add_reader(self._fd, self.read)

    def fail(self, message: str = LOST, code: str = "unavailable") -> None:
        if self.failure:
            return
        super().fail(message, code)
        # A forked child shares the loop's epoll with its parent, and must not edit it.
        if self.pid == os.getpid() and not self.loop.is_closed():
            self.loop.remove_reader(self._fd)
            self.loop.remove_writer(self._fd)
            for future in self._waiting.values():
                if not future.done():
                    future.set_result(None)
        while self._unsent:
            close_all(self._unsent.pop()[1])
        self.socket.close()

    def deliver(self, request_id: int, reply: Reply) -> None:
        future = self._waiting.get(request_id)
        if future and not future.done():
            future.set_result(reply)

    async def call(self, kind: int, fields: bytes = b"") -> Reply:
        while self.has_releases_to_spare():
            await self._call_once(wire.RELEASE, b"")
        return await self._call_once(kind, fields)

    async def _call_once(self, kind: int, fields: bytes) -> Reply:
        request_id = next(self.ids)
        return (
            await self._exchange(request_id, wire.frame(kind, request_id, fields + self.take_releases()))
        ).checked()

    async def infer(
        self, fields: bytes, varying: bytes, inputs: Mapping[str, Any], continues: bool = True
    ) -> Reply:
        inference = Inference(self, fields, varying, inputs, continues)
        if inference.lacks_stage():
            try:
                inference.use_stage(await self.call(wire.TENSOR_CREATE, inference.stage_fields()))
            except Error as error:
                inference.do_without_stage(error)
        request_id = next(self.ids)
        reply = await self._exchange(request_id, inference.frame(request_id))
        if inference.stage:
            inference.return_stage(inference.stage)
        if inference.must_send_past(reply):
            return await self.infer(fields, varying, inputs, continues=False)
        reply.fed_back = inference.fed_back
        return reply.checked()

    async def call_with_data(self, kind: int, content: bytes) -> Reply:
        request_id = next(self.ids)
        return (await self._exchange(request_id, wire.frame(kind, request_id, content))).checked()

    async def load(self, fields: bytes, files: ModelFiles) -> Reply:
        request_id = next(self.ids)
        reply = await self._exchange(request_id, *files.open_load(request_id, fields))
        while reply.kind == wire.NEED_FILES:
            try:
                fds = files.open_external(reply.files)
            except Error:
                self._cancel(request_id)
                raise
            reply = await self._exchange(request_id, wire.frame(wire.FILES, request_id, b"", len(fds)), fds)
        return reply.checked()

    async def _exchange(self, request_id: int, frame: bytes, fds: list[int] | None = None) -> Reply:
        """Closes `fds` once they are sent."""
        self._send(frame, fds or [])
        if self.failure:
            raise self.lost(cut_off=False)
        future: asyncio.Future[Reply | None] = self.loop.create_future()
        self._waiting[request_id] = future
        try:
            reply = await future
        except asyncio.CancelledError:
            self._cancel(request_id)
            raise
        finally:
            del self._waiting[request_id]
        if reply is None:
            raise self.lost(cut_off=True)
        return reply

    def _cancel(self, request_id: int) -> None:
        self._send(wire.frame(wire.CANCEL, request_id, b""), [])

    def _send(self, frame: bytes, fds: list[int]) -> None:
        if self.failure:
            close_all(fds)
            return
        self._unsent.append((memoryview(frame), fds))
        if not self._is_writing:
            self._flush()

    def _flush(self) -> None:
        try:
            while self._unsent:
                data, fds = self._unsent[0]
                sent = self.write(data, fds)
                close_all(fds)
                if sent < len(data):
                    self._unsent[0] = data[sent:], fds
                else:
                    self._unsent.popleft()
        except BlockingIOError:
            pass
        except ConnectionError:
            self.read()  # A daemon that hung up may have said why.
            self.fail()
        except OSError as error:
            failure = from_os_error(error, "cannot send to inferd")
            self.fail(str(failure), failure.code)
        if self.failure or self._is_writing == bool(self._unsent):
            return
        self._is_writing = bool(self._unsent)
        if self._is_writing:
            self.loop.add_writer(self._fd, self._flush)
        else:
            self.loop.remove_writer(self._fd)
