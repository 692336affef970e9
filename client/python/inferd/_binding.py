"""ONNX Runtime's IOBinding, for arrays in the caller's memory."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from ._dtypes import Array
from ._errors import invalid, needs_onnxruntime
from ._ort_errors import also
from ._value import NoValue, OrtValue, array_at, array_of, misuse, require_cpu


class _Bound:
    """Keeps an OrtValue alive, ours or ONNX Runtime's, beside an array on its very bytes."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.array = array_of(value)


class IOBinding:
    """Names the arrays that run_with_iobinding() reads and fills. Both are copied at each run."""

    def __init__(self, session: Any) -> None:
        self._as_ort_value: Callable[[Array], Any] = session._as_ort_value
        self._inputs: dict[str, _Bound] = {}
        self._buffers: dict[str, _Bound] = {}  # Of the outputs that have one.
        self._outputs: dict[str, Any] = {}  # Each output's OrtValue, in the order of first binding.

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
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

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
        require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers.pop(name, None)
            self._outputs[name] = NoValue()
        elif element_type is None or shape is None:
            raise also(invalid(f'output "{name}": a buffer needs its element_type and shape'), ValueError)
        else:
            self.bind_ortvalue_output(name, self._as_ort_value(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._buffers[name] = _Bound(ortvalue)
        self._outputs[name] = ortvalue

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[Any]:
        return list(self._outputs.values())

    def get_outputs_as_ortvaluevector(self) -> Any:
        raise needs_onnxruntime("IOBinding.get_outputs_as_ortvaluevector")

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [copy.deepcopy(array_of(value)) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._outputs.clear()

    def _request(self) -> tuple[list[str], dict[str, Array]]:
        if not self._outputs:
            raise misuse("no output is bound")
        return list(self._outputs), {name: bound.array for name, bound in self._inputs.items()}

    def _store(self, arrays: Sequence[Array]) -> None:
        for name, array in zip(list(self._outputs), arrays):
            if (bound := self._buffers.get(name)) is None:
                self._outputs[name] = self._as_ort_value(array)
            elif (bound.array.dtype, bound.array.shape) == (array.dtype, array.shape):
                bound.array[...] = array
            else:
                raise misuse(
                    f'output "{name}" is {array.dtype} {list(array.shape)}, '
                    f"but the buffer bound to it is {bound.array.dtype} {list(bound.array.shape)}"
                )
