"""Element types: NumPy's, and their numbers on the wire, which are ONNX's."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np
import numpy.typing as npt

from ._errors import Error, invalid

Array = npt.NDArray[Any]

_BFLOAT16 = 16
_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    _BFLOAT16: "bfloat16",
}
_NUMBERS = {name: number for number, name in _NAMES.items()}


_seen: dict[np.dtype[Any], int] = {}  # Since NumPy is slow to name a type.


def number_of(dtype: npt.DTypeLike) -> int:
    """Ignores the byte order."""
    if not isinstance(dtype, np.dtype):
        return _look_up(dtype)
    return _seen.get(dtype) or _seen.setdefault(dtype, _look_up(dtype))


def _look_up(dtype: npt.DTypeLike) -> int:
    try:
        name = dtype if isinstance(dtype, str) and dtype in _NUMBERS else np.dtype(dtype).name
    except TypeError:
        raise invalid(f"{dtype!r} is not an element type") from None
    if name not in _NUMBERS:
        raise Error(f"the element type {np.dtype(dtype)} is not supported", "unsupported")
    return _NUMBERS[name]


@functools.cache
def dtype_of(number: int) -> np.dtype[Any]:
    """NumPy has no bfloat16 of its own: without the ml_dtypes package, its bits are given as uint16."""
    if number not in _NAMES:
        raise Error(f"ONNX's element type {number} is not supported", "unsupported")
    if number != _BFLOAT16:
        return np.dtype(_NAMES[number])
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
    except ImportError:
        return np.dtype(np.uint16)


def onnx_type_string(name: str) -> str:
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"
