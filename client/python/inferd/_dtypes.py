"""Element types: NumPy's, and their numbers on the wire, which are ONNX's."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np
import numpy.typing as npt

from ._errors import Error, invalid

Array = npt.NDArray[Any]

STRING = 8
PACKED_VALUE = 255  # The bytes of a value that is no plain tensor.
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
    _BFLOAT16: "bfloat16",  # From here on, they are the ml_dtypes package's.
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    PACKED_VALUE: "void8",
}
_NUMBERS = {name: number for number, name in _NAMES.items()}
PACKED = (21, 22, 23, 25, 26)  # ONNX Runtime keeps several of these in a byte, and NumPy one.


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
    """Without the ml_dtypes package, a type that NumPy lacks is given as the unsigned integer of its bits."""
    if number not in _NAMES:
        raise Error(f"ONNX's element type {number} is not supported", "unsupported")
    if number == PACKED_VALUE:
        return np.dtype("V1")
    if number < _BFLOAT16:
        return np.dtype(_NAMES[number])
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), _NAMES[number]))  # type: ignore[no-any-return]
    except (ImportError, AttributeError):
        return np.dtype(np.uint16 if number == _BFLOAT16 else np.uint8)


def name_of(number: int) -> str:
    return _NAMES[number]


def onnx_type_string(name: str) -> str:
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name.replace('_', '')) })"
