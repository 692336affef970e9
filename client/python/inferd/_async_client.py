"""The asyncio client. Its methods are those of the blocking one, which documents them."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy.typing as npt

from . import _wire as wire
from ._async_connection import AsyncConnection
from ._channel import Reply, SocketPath, socket_paths
from ._dtypes import Array
from ._errors import ConnectionLost, Error, name_model, pass_on_warning
from ._files import ModelFiles, ModelSource
from ._handle import Handle, Shape, create_fields
from ._memory import Lease
from ._request import GRACE_S, Outputs, infer_fields, into_fields, read_outputs
from ._text import TextRequest, embed_request, rerank_request

_T = TypeVar("_T")


class AsyncTensor(Handle):
    """A Tensor of an AsyncClient."""

    def __init__(self, connection: AsyncConnection, lease: Lease) -> None:
        super().__init__(lease)
        self._connection = connection

    async def reshape(self, shape: Shape, *more: int) -> AsyncTensor:
        reply = await self._connection.call(
            wire.TENSOR_RESHAPE, self._reshape_fields(self._connection, shape, more)
        )
        return AsyncTensor(self._connection, reply.lease())

    async def release(self) -> None:
        self._lease = None
        if self._connection.is_usable() and self._connection.ledger.ended:
            with contextlib.suppress(ConnectionLost):
                await self._connection.call(wire.RELEASE)

    async def __aenter__(self) -> AsyncTensor:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.release()


class AsyncClient:
    """Client for asyncio, on one loop at a time. It connects on first use. Any number of tasks may call it at
    once, and cancelling a task cancels its request in the daemon."""

    def __init__(self, socket: SocketPath = None) -> None:
        self._paths = socket_paths(socket)
        self._priority = wire.priority_field(None)
        self._closed = False
        self._connection: AsyncConnection | None = None

    async def close(self) -> None:
        self._closed = True
        if self._connection:
            self._connection.fail("the client is closed")

    async def __aenter__(self) -> AsyncClient:
        self._connected()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def load(
        self,
        name: str,
        path: ModelSource | None = None,
        precision: str | None = None,
        *,
        optimize: str | None = None,
        kernels: str | None = None,
        padding: str | None = None,
        feed_defaults: bool = False,
    ) -> dict[str, Any]:
        fields = wire.model_fields(name) + wire.load_option_fields(
            precision=precision, optimize=optimize, kernels=kernels, padding=padding
        )
        fields += wire.number_field(wire.TAG_FLAGS, wire.FLAG_FEED_DEFAULTS if feed_defaults else 0)
        reply = await (self._call(wire.LOAD, fields) if path is None else self._send(name, fields, path))
        info = dict(reply.json())
        pass_on_warning(name, info)
        return info

    async def _send(self, name: str, fields: bytes, path: ModelSource) -> Reply:
        try:
            with ModelFiles(path, may_be_folder=True) as files:
                return await self._attempt(lambda connection: connection.load(fields, files))
        except Error as error:
            name_model(error, name)
            raise

    async def unload(self, name: str) -> None:
        self._connected().idle_stages.clear()
        await self._call(wire.UNLOAD, wire.model_fields(name))

    async def models(self) -> list[dict[str, Any]]:
        return list((await self._call(wire.LIST)).json())

    async def info(self, name: str, version: int | None = None) -> dict[str, Any]:
        return dict((await self._call(wire.INFO, wire.model_fields(name, version))).json())

    async def stats(self) -> dict[str, Any]:
        return dict((await self._call(wire.STATS)).json())

    async def ready(self, name: str | None = None) -> bool:
        try:
            await self._call(wire.READY, b"" if name is None else wire.model_fields(name))
        except Error as error:
            if error.code not in ("unavailable", "not_found"):
                raise
            return False
        return True

    async def tensor(self, shape: Shape, dtype: npt.DTypeLike = "float32") -> AsyncTensor:
        fields = create_fields(shape, dtype)

        async def attempt(connection: AsyncConnection) -> AsyncTensor:
            return AsyncTensor(connection, (await connection.call(wire.TENSOR_CREATE, fields)).lease())

        return await self._attempt(attempt)

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, npt.ArrayLike | AsyncTensor],
        outputs: Sequence[str] | None = None,
        *,
        priority: int | None = None,
        timeout: float | None = None,
        keep: bool = False,
        into: Mapping[str, AsyncTensor] | None = None,
        version: int | None = None,
    ) -> Outputs:
        timeout_field = b"" if timeout is None else wire.timeout_field(timeout)

        async def attempt(connection: AsyncConnection) -> Outputs:
            fields = infer_fields(model, version, inputs, None if into else outputs, keep)
            fields += self._priority if priority is None else wire.priority_field(priority)
            varying = timeout_field + into_fields(connection, outputs, into) if into else timeout_field
            reply = await connection.infer(fields, varying, inputs)
            return read_outputs(reply, functools.partial(AsyncTensor, connection) if keep else None, into)

        try:
            return await asyncio.wait_for(
                self._attempt(attempt), None if timeout is None else timeout + GRACE_S
            )
        except asyncio.TimeoutError:
            raise Error(f'model "{model}": inferd did not answer in time', "deadline_exceeded") from None
        except Error as error:
            name_model(error, model)
            raise

    async def embed(
        self,
        model: str,
        texts: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        dimensions: int | None = None,
        normalize: bool = False,
        truncate: bool = True,
        priority: int | None = None,
        timeout: float | None = None,
        version: int | None = None,
    ) -> Array:
        fields = self._text_fields(model, version, priority)
        request = embed_request(model, fields, texts, prompt_name, dimensions, normalize, truncate)
        return await self._run_text(request, timeout)

    async def rerank(
        self,
        model: str,
        query: str,
        texts: Iterable[str],
        *,
        raw_scores: bool = False,
        truncate: bool = True,
        priority: int | None = None,
        timeout: float | None = None,
        version: int | None = None,
    ) -> Array:
        fields = self._text_fields(model, version, priority)
        return await self._run_text(
            rerank_request(model, fields, query, texts, raw_scores, truncate), timeout
        )

    def _text_fields(self, model: str, version: int | None, priority: int | None) -> bytes:
        priority_field = self._priority if priority is None else wire.priority_field(priority)
        return wire.model_fields(model, version) + priority_field

    async def _run_text(self, request: TextRequest, timeout: float | None) -> Array:
        replies = []
        with request.naming_failures():
            for part in request.parts(timeout):
                send = functools.partial(AsyncConnection.call_with_data, kind=request.kind, content=part)
                try:
                    patience = None if timeout is None else timeout + GRACE_S
                    replies.append(await asyncio.wait_for(self._attempt(send), patience))
                except asyncio.TimeoutError:
                    raise Error("inferd did not answer in time", "deadline_exceeded") from None
        return request.result(replies)

    async def _call(self, kind: int, fields: bytes = b"") -> Reply:
        return await self._attempt(lambda connection: connection.call(kind, fields))

    async def _attempt(self, operation: Callable[[AsyncConnection], Awaitable[_T]]) -> _T:
        try:
            return await operation(self._connected())
        except ConnectionLost as error:
            if error.cut_off or error.code != "unavailable":
                raise
        return await operation(self._connected())

    def _connected(self) -> AsyncConnection:
        if self._closed:
            raise Error("the client is closed", "unavailable")
        connection = self._connection
        if connection and connection.is_usable() and connection.loop is asyncio.get_running_loop():
            return connection
        if connection:
            connection.fail("the client moved to another event loop")
        self._connection = AsyncConnection(self._paths)
        return self._connection
