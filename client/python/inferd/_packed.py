"""Strings, sequences, maps and empty optionals: between ONNX Runtime's forms and the protocol's packed one."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _wire as wire
from ._dtypes import PACKED_VALUE, STRING, Array, dtype_of, number_of
from ._errors import Error, invalid

_NONE, _TENSOR, _SEQUENCE, _MAP = range(4)
_MAX_STRING_BYTES = 64 << 20
_HEAD = struct.Struct("<BBHxxxx")  # kind, element type, rank
_LENGTH = struct.Struct("<I")


def holds_strings(array: Array) -> bool:
    return array.dtype.kind in "OSUT"


def _head(kind: int, dtype: int = 0, shape: Sequence[int] = ()) -> bytes:
    if len(shape) > wire.MAX_RANK:
        raise Error(f"a rank of {len(shape)} is over the limit of {wire.MAX_RANK}", "too_large")
    return _HEAD.pack(kind, dtype, len(shape)) + wire.DIMS[len(shape)].pack(*shape)


def _string(item: object) -> bytes:
    """As in ONNX Runtime, any other object stands for its str()."""
    data = item if isinstance(item, bytes) else str(item).encode("utf-8", "surrogateescape")
    if len(data) > _MAX_STRING_BYTES:
        raise Error(f"a string of {len(data)} bytes is over the limit of 64 MiB", "too_large")
    return _LENGTH.pack(len(data)) + data


def _tensor(array: Array) -> bytes:
    if holds_strings(array):
        number, data = STRING, b"".join(map(_string, array.ravel().tolist()))
    else:
        number = number_of(array.dtype)
        data = array.astype(dtype_of(number), copy=False).tobytes()
    return b"".join([_head(_TENSOR, number, array.shape), data, bytes(-len(data) % 8)])


def as_array(value: Any) -> Array:
    """Strings stay objects: NumPy's own string types pad each to the longest, and drop zeros at the end."""
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if not isinstance(first, str | bytes):
        return np.asarray(value)
    array = np.array(value, object)
    if any(isinstance(item, list | tuple) for item in array.flat):
        raise invalid("its rows differ in length")
    return array


def _packed(*parts: bytes) -> Array:
    return np.frombuffer(b"".join(parts), dtype_of(PACKED_VALUE))


def pack_sequence(items: Sequence[Any]) -> Array:
    return _packed(_head(_SEQUENCE, 0, [len(items)]), *[_tensor(as_array(item)) for item in items])


def _pack_maps(keys: list[Any], values: list[Any]) -> Array:
    if len({isinstance(key, str | bytes) for key in keys}) > 1:
        raise invalid("the keys of a map are all strings or all integers")
    return _packed(_head(_MAP), _tensor(as_array(keys)), _tensor(as_array(values)))


def _is_sequence(items: Sequence[Any]) -> bool:
    """Arrays of numbers that stack travel as one tensor, which the daemon splits if it needs a sequence."""
    return all(isinstance(item, np.ndarray) for item in items) and (
        holds_strings(items[0]) or len({item.shape for item in items}) > 1
    )


def to_tensor(value: Any) -> Array:
    """A plain tensor as it is, and any other value packed."""
    if value is None:
        return _packed(_head(_NONE))
    if isinstance(value, Mapping):
        return _pack_maps(list(value), list(value.values()))
    if isinstance(value, list | tuple) and value:
        if isinstance(value[0], Mapping):
            if any(not isinstance(row, Mapping) or row.keys() != value[0].keys() for row in value):
                raise Error("the maps of a sequence must have the same keys", "unsupported")
            return _pack_maps(list(value[0]), [[row[key] for key in value[0]] for row in value])
        if _is_sequence(value):
            return pack_sequence(value)
    array = as_array(value)
    first = array.flat[0] if array.dtype == object and array.size else ""
    if not isinstance(value, np.ndarray) and not isinstance(first, str | bytes):
        raise invalid(f"{type(first).__name__} is neither a number nor a string")
    return _packed(_tensor(array)) if holds_strings(array) else array


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def value(self) -> Any:
        start = self._position + -self._position % 8
        kind, number, rank = _HEAD.unpack_from(self._data, start)
        shape = wire.DIMS[rank].unpack_from(self._data, start + _HEAD.size)
        self._position = start + _HEAD.size + 8 * rank
        if kind == _TENSOR:
            return self._strings(shape) if number == STRING else self._numbers(number, shape)
        if kind == _SEQUENCE:
            return [self.value() for _ in range(shape[0])]
        return self._maps() if kind == _MAP else None

    def _numbers(self, number: int, shape: Sequence[int]) -> Array:
        array: Array = np.ndarray(shape, dtype_of(number), self._data, self._position).copy()
        self._position += array.nbytes
        return array

    def _strings(self, shape: Sequence[int]) -> Array:
        data, end, read_length = self._data, self._position, _LENGTH.unpack_from
        strings = []
        for _ in range(math.prod(shape)):
            start = end + 4
            end = start + read_length(data, end)[0]
            strings.append(data[start:end].decode("utf-8", "surrogateescape"))
        self._position = end
        return np.array(strings, object).reshape(shape)

    def _maps(self) -> Any:
        keys, values = self.value().tolist(), self.value()
        if values.ndim == 1:
            return dict(zip(keys, values.tolist()))
        if len(keys) > len(values):
            return [dict(zip(keys, row)) for row in values.tolist()]
        # For many rows of few keys, as a classifier gives, this is up to twice as fast.
        template = dict.fromkeys(keys)
        rows = [template.copy() for _ in range(len(values))]
        for key, column in zip(keys, values.T.tolist()):
            for row, value in zip(rows, column):
                row[key] = value
        return rows


def unpack(array: Array) -> Any:
    return _Reader(array.tobytes()).value()
