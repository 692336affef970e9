"""What onnxruntime.InferenceSession becomes under the patch: a session in the daemon that moves to the
installed ONNX Runtime when inferd cannot serve it. The move happens inside the object, so that subclasses and
isinstance() keep working."""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from ._binding import IOBinding
from ._dtypes import Array
from ._errors import Error, needs_onnxruntime, warn
from ._files import ModelSource
from ._options import PROVIDER, Call, SessionOptions, calls
from ._ort_errors import also
from ._outline import Outline
from ._packed import holds_strings
from ._session import InferenceSession
from ._settings import ATTRIBUTES
from ._value import OrtValue

_OUR_KEYWORDS = ("socket", "priority", "precision", "kernels", "padding", "wait")
# Azure's provider is in every build, and runs only operators of its own.
_HARMLESS_PROVIDERS = (PROVIDER, "AzureExecutionProvider")
_RANDOM_OPERATORS = {"Bernoulli", "Multinomial"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}
# Long enough for a restart, and well short of the 30 s after which gunicorn kills a silent worker.
_RESTART_WAIT_S = 5
_FAILED_NODE = re.compile(r'node "[^"]*" \(\w+\)')


class Policy:
    """The patch's settings. `exec` passes its own through the environment."""

    strict = os.environ.get("INFERD_STRICT", "") not in ("", "0")
    precision = os.environ.get("INFERD_PRECISION") or "f32"
    padding = os.environ.get("INFERD_PADDING") or "keep"
    seeded = False  # Whether the program has called set_seed().
    runtime: ClassVar[Any] = None  # ONNX Runtime's inner module, which keeps its own classes, if installed.


def _may_fall_back() -> bool:
    return bool(Policy.runtime) and not Policy.strict


def _own_options(attributes: dict[str, Any], recorded: list[Call]) -> Any:
    options = Policy.runtime.C.SessionOptions()
    for name, value in attributes.items():
        if hasattr(options, name) and value != getattr(SessionOptions, name):
            is_enumeration = hasattr(value, "value")
            setattr(options, name, type(getattr(options, name))(int(value)) if is_enumeration else value)
    for method, arguments, keywords in recorded:
        getattr(options, method)(*arguments, **keywords)
    return options


def _frozen(options: Any) -> Callable[[], Any]:
    """Gives the options as they are now, in ONNX Runtime's class, however the program changes them later."""
    if not hasattr(options, "get_session_config_entry") or options not in calls:
        return lambda: options
    attributes = {name: getattr(options, name) for name in ATTRIBUTES if hasattr(options, name)}
    return functools.partial(_own_options, attributes, list(calls[options]))


def _in_either(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def call(self: PatchedSession, *arguments: Any, **keywords: Any) -> Any:
        if self._inferd_fallback is not None:
            return getattr(self._inferd_fallback, method.__name__)(*arguments, **keywords)
        try:
            return method(self, *arguments, **keywords)
        except Error as error:
            return self._move_while_open(
                error, lambda session: getattr(session, method.__name__)(*arguments, **keywords)
            )

    return call


class PatchedSession(InferenceSession):
    _inferd_fallback: Any = None  # ONNX Runtime's session, once this one has moved.

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **keywords: Any,
    ) -> None:
        ours = {name: keywords.pop(name) for name in _OUR_KEYWORDS if name in keywords}
        self._inferd_arguments = _frozen(sess_options), providers, provider_options, keywords
        self._inferd_locks: dict[int, threading.Lock] = {}  # By process, since a fork can copy a held lock.
        self._inferd_fallback = None
        self._inferd_mistakes: set[str] = set()  # The nodes that have had their trial.
        ours = {"precision": Policy.precision, "padding": Policy.padding, **ours}
        self._read_own_keywords(path_or_bytes, sess_options, **ours)
        try:
            self._open_in_daemon(path_or_bytes, providers)
        except Error as error:
            if not _may_fall_back():
                raise
            self._move(self._open_in_onnxruntime(path_or_bytes, error), error)
            return
        if _may_fall_back() and "wait" not in ours:
            self._shared_model.restart_wait = _RESTART_WAIT_S

    def _check_patch_state(self, outline: Callable[[], Outline]) -> None:
        if Policy.seeded and (random := outline().operators() & _RANDOM_OPERATORS):
            raise needs_onnxruntime(f"set_seed() for {min(random)}")

    def _check_providers(self, providers: Sequence[Any] | None) -> None:
        present = Policy.runtime.C.get_available_providers() if Policy.runtime else ()
        for provider in providers or ():
            name = provider[0] if isinstance(provider, tuple) else provider
            if name == PROVIDER:
                return  # It takes every node, and leaves none for those after it.
            if name in present and name not in _HARMLESS_PROVIDERS:
                raise needs_onnxruntime(f"the provider {name}")

    def _open_in_onnxruntime(self, source: ModelSource, reason: Error) -> Any:
        options, providers, provider_options, keywords = self._inferd_arguments
        try:
            return Policy.runtime.InferenceSession(source, options(), providers, provider_options, **keywords)
        except UnicodeError:
            raise  # ONNX Runtime's message was not text, and this class cannot carry ours.
        except Exception as error:
            both = Error(f"{reason}. ONNX Runtime fails too: {error}", reason.code)
            raise also(both, type(error)) from None

    def _move(self, session: Any, reason: Error) -> None:
        self._inferd_fallback = session
        try:
            warn(f"this session runs in ONNX Runtime, not in inferd: {reason}")
        except Warning as warning:  # Under -W error, the program would have run without us.
            sys.stderr.write(warnings.formatwarning(warning, type(warning), "inferd", 0, ""))

    def _move_while_open(self, reason: Error, call: Callable[[Any], Any]) -> Any:
        """Makes a call that has failed again in ONNX Runtime, or raises `reason`.

        A node that rejects its inputs may be stricter than ONNX Runtime's, or the inputs may be wrong. So the
        session moves only if the call succeeds there, and each node gets one such trial."""
        is_mistake = reason.code in ("invalid_argument", "cancelled")
        nodes = _FAILED_NODE.findall(str(reason)) if reason.code == "invalid_argument" else []
        if is_mistake and not nodes:
            raise reason
        with self._inferd_locks.setdefault(os.getpid(), threading.Lock()):
            # Another thread's move closes the model under this call.
            if self._inferd_fallback is None:
                source = self._shared_model.files.unchanged_source() if _may_fall_back() else None
                if source is None or self._inferd_mistakes.intersection(nodes[-1:]):
                    raise reason
                self._inferd_mistakes.update(nodes[-1:])
                session = self._open_in_onnxruntime(source, reason)
                try:
                    result = call(session) if is_mistake else None
                except Exception:
                    raise reason from None
                self._move(session, reason)
                self._shared_model.close()
                if is_mistake:
                    return result
        return call(self._inferd_fallback)

    def __getattr__(self, name: str) -> Any:
        if name == "_sess" and self._inferd_fallback is None and _may_fall_back():
            return self._move_while_open(needs_onnxruntime("InferenceSession._sess"), attrgetter(name))
        if self._inferd_fallback is None:
            return super().__getattr__(name)
        return getattr(self._inferd_fallback, name)

    def close(self) -> None:
        if self._inferd_fallback is None:
            super().close()

    def _as_ort_value(self, array: Array) -> Any:
        # It takes only arrays of NumPy's own numbers.
        is_numeric = isinstance(array, np.ndarray) and array.dtype.isbuiltin == 1 and not holds_strings(array)
        if Policy.runtime and is_numeric:
            return Policy.runtime.OrtValue.ortvalue_from_numpy(array)
        return OrtValue(array)

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        if isinstance(iobinding, IOBinding) or self._inferd_fallback is None:
            super().run_with_iobinding(iobinding, run_options)
        else:
            self._inferd_fallback.run_with_iobinding(iobinding, run_options)


for _name, _method in vars(InferenceSession).items():
    if callable(_method) and not _name.startswith("_") and _name not in vars(PatchedSession):
        setattr(PatchedSession, _name, _in_either(_method))
PatchedSession._run_arrays = PatchedSession.run
PatchedSession.__name__ = "InferenceSession"
