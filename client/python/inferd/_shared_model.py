"""A session's hold on a model in the daemon, which outlasts overload, restarts and forks."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from . import _wire as wire
from ._channel import Reply, SocketPath, socket_paths
from ._connection import Connection, Watch, deadline_watch
from ._errors import ConnectionLost, Error
from ._files import ModelFiles

_T = TypeVar("_T")

_FIRST_PAUSE_S = 0.002
_LONGEST_PAUSE_S = 0.1
# However short `wait` is, a daemon that has accepted the connection gets this long to say hello.
_LEAST_HELLO_S = 2.0


class _Patience:
    """One call's allowance, which starts at its first setback."""

    def __init__(self, wait: float, restart_wait: float) -> None:
        self._wait, self._restart_wait = wait, restart_wait
        self._start = time.monotonic()
        self.restart_deadline = self._start + restart_wait
        self._pause = _FIRST_PAUSE_S
        self._was_cut_off = False

    def outlast(self, error: Error) -> None:
        """Returns when it is time to try again, or raises."""
        if isinstance(error, ConnectionLost) and error.cut_off:
            # This very call may be what brings the daemon down.
            if self._was_cut_off:
                raise Error(f"{error} twice during this call, so it is not sent again", error.code) from None
            self._was_cut_off = True
        wait = self._restart_wait if error.code == "unavailable" else self._wait
        left = self._start + wait - time.monotonic()
        if left <= 0:
            raise Error(f"{error} (waited {wait:g} s)", error.code) from None
        jitter = 0.5 + os.urandom(1)[0] / 512  # So that refused workers do not all return together.
        time.sleep(min(left, self._pause * jitter))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)


def _greeted(connection: Connection, seconds: float) -> Connection:
    """Waits for the daemon to be there, which under socket activation a connection does not prove."""
    try:
        # Releases nothing: the cheapest round trip.
        connection.call(wire.RELEASE, watch=deadline_watch(max(seconds, _LEAST_HELLO_S), "unavailable"))
    except ConnectionLost:
        connection.close("the connection has ended")
        raise connection.lost(cut_off=False) from None
    except BaseException:
        connection.close("inferd did not answer")
        raise
    return connection


class SharedModel:
    def __init__(
        self,
        files: ModelFiles,
        socket: SocketPath,
        option_fields: bytes,
        wait: float,
        original: SharedModel | None = None,
    ) -> None:
        """Takes over the files, unless they are those of `original`, whose content it then insists on."""
        self._paths: list[str] = original._paths if original else socket_paths(socket)
        self._owns_files = not original
        self._with_defaults: SharedModel | None = None
        self._load_fields = option_fields
        self._wait = wait
        self.restart_wait: float = original.restart_wait if original else wait
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork can copy a held lock.
        self._identity: bytes = original._identity if original else b""
        self._closed = False
        # The connection, and the field that names the model on it. They change together.
        self._link: tuple[Connection, bytes] | None = None
        self.info: dict[str, Any] = {}
        self.files = files
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        connection = Connection(self._paths)  # With no daemon there, this fails at once.
        patience = _Patience(self._wait, self.restart_wait)
        try:
            self._link = self._attach(_greeted(connection, self._wait))
            return
        except Error as error:
            if not self._may_pass(error):
                raise
            patience.outlast(error)
        self._persist(lambda *_: None, patience, None)

    def close(self) -> None:
        self._closed = True
        if self._link:
            self._link[0].close("the session is closed")
        if self._with_defaults:
            self._with_defaults.close()
        if self._owns_files:
            self.files.close()

    def with_defaults_open(self) -> SharedModel:
        """The same model, loaded so that inputs with a default can be fed. They are no constants there, which
        is slower, so it serves only the calls that feed one."""
        self._usable_link()  # A closed session opens nothing.
        if not self._with_defaults:
            fields = self._load_fields + wire.number_field(wire.TAG_FLAGS, wire.FLAG_FEED_DEFAULTS)
            self._with_defaults = SharedModel(self.files, None, fields, self._wait, self)
        return self._with_defaults

    def __del__(self) -> None:
        try:  # noqa: SIM105
            self.close()
        except (AttributeError, TypeError):
            pass  # Nothing was opened, or the interpreter is being torn down and its exit closes everything.

    def infer(self, fields: bytes, inputs: Mapping[str, Any], watch: Watch) -> Reply:
        assert self._link
        connection, model = self._link
        if connection.is_usable():
            try:
                return connection.infer(model + fields, b"", inputs, watch)
            except Error as error:
                if not self._may_pass(error):
                    raise
                patience = _Patience(self._wait, self.restart_wait)
                patience.outlast(error)
        else:
            patience = _Patience(self._wait, self.restart_wait)
        return self._persist(
            lambda connection, model: connection.infer(model + fields, b"", inputs, watch), patience, watch
        )

    def _may_pass(self, error: Error) -> bool:
        return error.code in ("overloaded", "unavailable") and not self._closed

    def _persist(self, operation: Callable[[Connection, bytes], _T], patience: _Patience, watch: Watch) -> _T:
        while True:
            if watch:
                watch()
            try:
                return operation(*self._relink(patience.restart_deadline - time.monotonic()))
            except Error as error:
                if not self._may_pass(error):
                    raise
                patience.outlast(error)

    def _usable_link(self) -> tuple[Connection, bytes] | None:
        if self._closed:
            raise Error("the session is closed", "unavailable")
        link = self._link
        return link if link and link[0].is_usable() else None

    def _relink(self, seconds: float) -> tuple[Connection, bytes]:
        if link := self._usable_link():
            return link
        # Outside the lock, or each thread would also sit out the waits of those before it.
        connection = _greeted(Connection(self._paths), seconds)
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if link := self._usable_link():
                connection.close("another thread connected first")
                return link
            if self._link:
                self._link[0].close("the connection has ended")
            self._link = self._attach(connection)
            return self._link

    def _attach(self, connection: Connection) -> tuple[Connection, bytes]:
        try:
            reply = self._find(connection) or connection.load(self._load_fields + self._identity, self.files)
        except BaseException:
            connection.close("the model was not loaded")
            raise
        if not self._identity:
            self._identity = wire.field(wire.TAG_IDENTITY, bytes(reply.fields[wire.TAG_IDENTITY]))
            self.info = reply.json()
        return connection, wire.number_field(wire.TAG_SESSION, reply.number(wire.TAG_SESSION))

    def _find(self, connection: Connection) -> Reply | None:
        """Joins the model if it is loaded already, as it is after a fork, which saves reading the files."""
        try:
            return connection.call(wire.LOAD, self._load_fields + self._identity) if self._identity else None
        except ConnectionLost:
            raise connection.lost(cut_off=False) from None
        except Error as error:
            if error.code != "not_found":
                raise
            return None
