"""Makes a session's errors instances of the classes that ONNX Runtime would raise, as well as of Error."""

from __future__ import annotations

import builtins
import functools
import sys
from typing import Any

from ._errors import Error

# ONNX Runtime's classes for each code, where they are more than Fail. It draws finer lines than our codes do,
# so an error is each class that it might have been.
OPENING = {
    "not_found": ("NoSuchFile", "Fail"),
    "invalid_argument": ("InvalidProtobuf", "InvalidGraph", "InvalidArgument", "Fail"),
    "unsupported": ("NotImplemented", "InvalidGraph", "Fail"),
}
RUNNING = {
    "invalid_argument": ("InvalidArgument", "RuntimeException", "Fail"),
    "unsupported": ("NotImplemented", "Fail"),
}


def _classes(names: tuple[str, ...]) -> list[type]:
    """A program that has not imported onnxruntime has no handlers for its classes."""
    capi = getattr(sys.modules.get("onnxruntime"), "capi", None)
    state = getattr(capi, "onnxruntime_pybind11_state", None)
    found = (getattr(state, name, None) or getattr(builtins, name, None) for name in names)
    return [each for each in found if isinstance(each, type)]


def _unpickle(message: str, code: str, names: tuple[str, ...]) -> Error:
    return also(Error(message, code), *_classes(names))


@functools.cache
def _error_class(others: tuple[type, ...]) -> type[Error]:
    def reduce(error: Error) -> tuple[Any, ...]:
        return _unpickle, (str(error), error.code, tuple(each.__name__ for each in others))

    return type("Error", (Error, *others), {"__module__": "inferd", "__reduce__": reduce, "_others": others})


def also(error: Error, *classes: type) -> Error:
    """The same failure, which handlers for these classes catch too."""
    others = dict.fromkeys([*getattr(error, "_others", ()), *classes])
    others.pop(Exception, None)
    return _error_class(tuple(others))(str(error), error.code) if others else error


def as_onnxruntimes(error: Error, classes: dict[str, tuple[str, ...]]) -> Error:
    return also(error, *_classes(classes.get(error.code, ("Fail",))))
