"""ONNX Runtime's OrtValue and IOBinding, for arrays in the caller's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._dtypes import Array, dtype_of, number_of, onnx_type_string
from ._errors import Error, invalid


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f'inferd runs on the device "cpu", not "{device_type}"', "unsupported")


def _element_type(given: Any) -> np.dtype[Any]:
    return dtype_of(given if isinstance(given, int) else number_of(given))


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = _element_type(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(tuple(shape), dtype)
    if not address:
        raise invalid("a bound buffer's address is null")
    return np.ndarray(tuple(shape), dtype, memoryview((ctypes.c_char * size).from_address(address)))


class OrtValue:
    """Wraps an array without copying it."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(tuple(shape), _element_type(element_type)))

    def numpy(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def update_inplace(self, data: Any) -> None:
        self._array[...] = data

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type_string(self._array.dtype.name)

    def element_type(self) -> int:
        return number_of(self._array.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


class _Bound:
    """Keeps an OrtValue alive, ours or ONNX Runtime's, beside an array on its very bytes."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.array = _array_at(value.data_ptr(), value.element_type(), value.shape())


class IOBinding:
    """Names the arrays that run_with_iobinding() reads and fills. Both are copied at each run."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, _Bound] = {}
        self._outputs: dict[str, _Bound | None] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = _Bound(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise invalid(f'output "{name}": a buffer needs its element_type and shape')
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._outputs[name] = _Bound(ortvalue)

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[Any]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [np.array(value.numpy()) for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def _request(self) -> tuple[list[str], dict[str, Array]]:
        if not self._outputs:
            raise invalid("no output is bound")
        return list(self._outputs), {name: bound.array for name, bound in self._inputs.items()}

    def _store(self, arrays: Sequence[Array]) -> None:
        results = []
        for (name, bound), array in zip(self._outputs.items(), arrays):
            if bound is None:
                results.append(OrtValue(array))
                continue
            if (bound.array.dtype, bound.array.shape) != (array.dtype, array.shape):
                raise invalid(
                    f'output "{name}" is {array.dtype} {list(array.shape)}, '
                    f"but the buffer bound to it is {bound.array.dtype} {list(bound.array.shape)}"
                )
            bound.array[...] = array
            results.append(bound.value)
        self._results = results
