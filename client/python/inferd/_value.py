"""ONNX Runtime's OrtValue, for arrays in the caller's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._dtypes import PACKED, STRING, Array, dtype_of, name_of, number_of, onnx_type_string
from ._errors import Error, invalid, needs_onnxruntime
from ._ort_errors import also
from ._packed import holds_strings


def misuse(message: str) -> Error:
    return also(invalid(message), RuntimeError)


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        error = Error(f'inferd runs on the device "cpu", not "{device_type}"', "unsupported")
        raise also(error, RuntimeError)


def _element_number(given: Any) -> int:
    number = given if isinstance(given, int) else number_of(given)
    if number in PACKED:
        raise needs_onnxruntime(f"a buffer of packed {name_of(number)}")
    return number


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = dtype_of(_element_number(element_type))
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(tuple(shape), dtype)
    if not address:
        raise misuse("a bound buffer's address is null")
    return np.ndarray(tuple(shape), dtype, memoryview((ctypes.c_char * size).from_address(address)))


def array_of(value: Any) -> Array:
    """An array on the very bytes of an OrtValue, ours or ONNX Runtime's, which the caller keeps alive."""
    if isinstance(value, OrtValue):
        return value.numpy()
    if not value.is_tensor():
        raise needs_onnxruntime("an OrtValue that is not a dense tensor")
    require_cpu(value.device_name())
    return array_at(value.data_ptr(), value.element_type(), value.shape())


class OrtValue:
    """Wraps an array without copying it."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> OrtValue:
        """Takes the array's bits as that type."""
        dtype = dtype_of(_element_number(onnx_element_type))
        if number_of(dtype) != onnx_element_type:
            raise Error(f"{name_of(onnx_element_type)} needs the package ml_dtypes", "unsupported")
        if dtype.itemsize != data.itemsize:
            raise misuse(f"elements of {data.dtype} are not the size of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        require_cpu(device_type)
        return cls(np.zeros(tuple(shape), dtype_of(_element_number(element_type))))

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: Any) -> None:
        array = array_of(data) if hasattr(data, "is_tensor") else np.asarray(data)
        if array.size != self._array.size:
            raise misuse(f"the OrtValue has {self._array.size} elements, and the update {array.size}")
        self._array[...] = array.reshape(self._array.shape)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type_string("string" if holds_strings(self._array) else self._array.dtype.name)

    def element_type(self) -> int:
        return STRING if holds_strings(self._array) else number_of(self._array.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return self._array is not None

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        held: object = self._array
        return isinstance(held, list) and all(isinstance(item, np.ndarray) for item in held)


class NoValue(OrtValue):
    """An output that is bound but not computed yet."""

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name == "_array":
            raise misuse("the output has no value before a run")
        raise AttributeError(name)

    def has_value(self) -> bool:
        return False

    is_tensor = has_value
