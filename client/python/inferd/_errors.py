"""The one exception that the package raises, and its warnings."""

from __future__ import annotations

import errno
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

# Indexed by their numbers on the wire.
CODES = (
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
)

_CODE_OF_ERRNO = {
    errno.ENOENT: "not_found",
    errno.ENOTDIR: "not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.ENOMEM: "overloaded",
    errno.EMFILE: "overloaded",
    errno.ENFILE: "overloaded",
    errno.ETOOMANYREFS: "overloaded",
}


class Error(Exception):
    """A failure. Its message names the cause, and `code` is its kind, such as "not_found"."""

    __module__ = "inferd"

    def __init__(self, message: str, code: str = "internal") -> None:
        super().__init__(message)
        self.code = code


class ConnectionLost(Error):
    """The connection ended. `cut_off` says that the daemon may have begun the request."""

    def __init__(self, message: str, code: str = "unavailable", cut_off: bool = False) -> None:
        super().__init__(message, code)
        self.cut_off = cut_off


def invalid(message: str) -> Error:
    return Error(message, "invalid_argument")


def needs_onnxruntime(what: str) -> Error:
    return Error(f"inferd does not support {what}", "unsupported")


def from_os_error(error: OSError, what: str) -> Error:
    return Error(f"{what}: {error.strerror}", _CODE_OF_ERRNO.get(error.errno or 0, "invalid_argument"))


def name_model(error: Error, name: object) -> None:
    """Says which model a failure is about, unless the daemon has, or it is about the connection."""
    if error.code != "unavailable" and f'"{name}"' not in str(error):
        error.args = (f'model "{name}": {error}',)


def warn(message: str) -> None:
    """Points at the nearest caller outside the package."""
    package, frame, level = os.path.dirname(__file__), sys._getframe(), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == package:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def pass_on_warning(name: object, info: Mapping[str, Any]) -> None:
    if info.get("warning"):  # The daemon of 0.1 sends none.
        warn(f'model "{name}": {info["warning"]}')
