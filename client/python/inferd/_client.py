"""The blocking client."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy.typing as npt

from . import _wire as wire
from ._channel import Reply, SocketPath, socket_paths
from ._connection import Connection, deadline_watch
from ._dtypes import Array
from ._errors import ConnectionLost, Error, name_model, pass_on_warning
from ._files import ModelFiles, ModelSource
from ._handle import Handle, Shape, create_fields
from ._memory import Lease
from ._request import GRACE_S, Outputs, infer_fields, into_fields, read_outputs
from ._text import TextRequest, embed_request, rerank_request

__all__ = ["Client", "Outputs", "Tensor"]

_T = TypeVar("_T")


class Tensor(Handle):
    """A tensor in memory shared with the daemon. It is released at the latest with its last reference."""

    def __init__(self, connection: Connection, lease: Lease) -> None:
        super().__init__(lease)
        self._connection = connection

    def reshape(self, shape: Shape, *more: int) -> Tensor:
        """Another handle on the same bytes. As in NumPy, the dimensions come as a tuple or one by one, and
        one of them may be -1."""
        fields = self._reshape_fields(self._connection, shape, more)
        return Tensor(self._connection, self._connection.call(wire.TENSOR_RESHAPE, fields).lease())

    def release(self) -> None:
        """Ends this handle. The bytes live on for its other views and its arrays."""
        self._lease = None
        if self._connection.is_usable() and self._connection.ledger.ended:
            with contextlib.suppress(ConnectionLost):
                self._connection.call(wire.RELEASE)

    def __enter__(self) -> Tensor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Client:
    """A connection to the daemon, which threads may share.

    When the connection is lost, the calls in flight fail at once, and the next call connects again. So does
    the first call after a fork. Tensors of the old connection are then errors.
    """

    def __init__(self, socket: SocketPath = None) -> None:
        self._paths = socket_paths(socket)
        self._priority = wire.priority_field(None)
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork can copy a held lock.
        self._closed = False
        self._connection = Connection(self._paths)

    def close(self) -> None:
        """Cancels the calls in flight and releases all tensors. Arrays stay valid."""
        self._closed = True
        self._connection.close("the client is closed")

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def load(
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
        """Serves a file, bytes or a hub folder under `name`, and returns its info(). With no path, the daemon loads `name`
        from its own models. `precision` ("f32", "bf16", "int8"), `optimize` ("all", "none"), `kernels`
        ("auto", "onednn", "own") and `padding` ("keep", "skip") default to the daemon's. What is amiss in a
        load that succeeds, such as a precision that the CPU lacks, draws a warning."""
        fields = wire.model_fields(name) + wire.load_option_fields(
            precision=precision, optimize=optimize, kernels=kernels, padding=padding
        )
        fields += wire.number_field(wire.TAG_FLAGS, wire.FLAG_FEED_DEFAULTS if feed_defaults else 0)
        info = dict(
            (self._call(wire.LOAD, fields) if path is None else self._send(name, fields, path)).json()
        )
        pass_on_warning(name, info)
        return info

    def _send(self, name: str, fields: bytes, path: ModelSource) -> Reply:
        try:
            with ModelFiles(path, may_be_folder=True) as files:
                return self._attempt(lambda connection: connection.load(fields, files))
        except Error as error:
            name_model(error, name)
            raise

    def unload(self, name: str) -> None:
        self._connection.idle_stages.clear()  # They were sized for some model, perhaps this one.
        self._call(wire.UNLOAD, wire.model_fields(name))

    def models(self) -> list[dict[str, Any]]:
        """The name, version, state and size of each model that this user may see."""
        return list(self._call(wire.LIST).json())

    def info(self, name: str, version: int | None = None) -> dict[str, Any]:
        """A model's inputs, outputs and metadata."""
        return dict(self._call(wire.INFO, wire.model_fields(name, version)).json())

    def stats(self) -> dict[str, Any]:
        return dict(self._call(wire.STATS).json())

    def ready(self, name: str | None = None) -> bool:
        """Whether the model, or else the daemon, can serve right now."""
        try:
            self._call(wire.READY, b"" if name is None else wire.model_fields(name))
        except Error as error:
            if error.code not in ("unavailable", "not_found"):
                raise
            return False
        return True

    def tensor(self, shape: Shape, dtype: npt.DTypeLike = "float32") -> Tensor:
        """A tensor of zeros in memory shared with the daemon."""
        fields = create_fields(shape, dtype)
        return self._attempt(
            lambda connection: Tensor(connection, connection.call(wire.TENSOR_CREATE, fields).lease())
        )

    def infer(
        self,
        model: str,
        inputs: Mapping[str, npt.ArrayLike | Tensor],
        outputs: Sequence[str] | None = None,
        *,
        priority: int | None = None,
        timeout: float | None = None,
        keep: bool = False,
        into: Mapping[str, Tensor] | None = None,
        version: int | None = None,
    ) -> Outputs:
        """Runs a model, and returns its outputs by name: arrays, or with `keep`, tensors.

        `outputs` and the names of `into` select outputs; with neither, all are computed. An output in `into`
        is written to that tensor. `priority` runs from 1 (highest) to 9. `timeout` is in seconds, and covers
        queueing.
        """

        def attempt(connection: Connection) -> Outputs:
            fields = infer_fields(model, version, inputs, None if into else outputs, keep)
            fields += self._priority if priority is None else wire.priority_field(priority)
            varying, watch = into_fields(connection, outputs, into) if into else b"", None
            if timeout is not None:
                varying += wire.timeout_field(timeout)
                watch = deadline_watch(timeout + GRACE_S, "deadline_exceeded")
            reply = connection.infer(fields, varying, inputs, watch)
            return read_outputs(reply, functools.partial(Tensor, connection) if keep else None, into)

        try:
            return self._attempt(attempt)
        except Error as error:
            name_model(error, model)
            raise

    def embed(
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
        """A float32 row for each text, or one vector for a lone str, from a model that came as a hub folder.

        `prompt_name` puts one of the model's prompts before each text. `dimensions` keeps only the first
        numbers. `normalize` gives unit length even if the model's files do not. Without `truncate`, a text
        that is too long for the model is an error.
        """
        fields = self._text_fields(model, version, priority)
        request = embed_request(model, fields, texts, prompt_name, dimensions, normalize, truncate)
        return self._run_text(request, timeout)

    def rerank(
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
        """How well each text answers the query, in their order: from 0 to 1, or with `raw_scores` logits."""
        fields = self._text_fields(model, version, priority)
        return self._run_text(rerank_request(model, fields, query, texts, raw_scores, truncate), timeout)

    def _text_fields(self, model: str, version: int | None, priority: int | None) -> bytes:
        priority_field = self._priority if priority is None else wire.priority_field(priority)
        return wire.model_fields(model, version) + priority_field

    def _run_text(self, request: TextRequest, timeout: float | None) -> Array:
        replies = []
        with request.naming_failures():
            for part in request.parts(timeout):
                watch = None if timeout is None else deadline_watch(timeout + GRACE_S, "deadline_exceeded")
                send = functools.partial(
                    Connection.call_with_data, kind=request.kind, content=part, watch=watch
                )
                replies.append(self._attempt(send))
        return request.result(replies)

    def _call(self, kind: int, fields: bytes = b"") -> Reply:
        return self._attempt(lambda connection: connection.call(kind, fields))

    def _attempt(self, operation: Callable[[Connection], _T]) -> _T:
        connection = self._connection
        if connection.is_usable():
            try:
                return operation(connection)
            except ConnectionLost as error:
                # A connection that ended while it lay idle is no reason to fail a call that was never sent.
                if error.cut_off or error.code != "unavailable":
                    raise
        return operation(self._reconnect())

    def _reconnect(self) -> Connection:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._closed:
                raise Error("the client is closed", "unavailable")
            if not self._connection.is_usable():
                self._connection.close("the connection has ended")
                self._connection = Connection(self._paths)
            return self._connection
