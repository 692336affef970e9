"""The drop-in for onnxruntime.InferenceSession."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _wire as wire
from ._binding import IOBinding, OrtValue
from ._channel import SocketPath
from ._dtypes import Array, dtype_of, number_of, onnx_type_string
from ._errors import Error, invalid, name_model
from ._files import ModelSource
from ._infer import lend, output_fields
from ._options import PROVIDER, SessionOptions, read_other_arguments, read_providers, read_session_options
from ._request import require_mapping
from ._shared_model import SharedModel

_cached_output_fields = functools.lru_cache(maxsize=256)(output_fields)


class NodeArg:
    """An input or output. A dynamic dimension is its name, or None if it has none."""

    def __init__(self, port: Mapping[str, Any]) -> None:
        self.name: str = port["name"]
        self.type = onnx_type_string(port["dtype"])
        self.shape: list[int | str | None] = list(port["shape"] or ())

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata:
    def __init__(self, info: Mapping[str, Any]) -> None:
        self.producer_name: str = info["producer"]
        self.graph_name: str = info["graph_name"]
        self.domain: str = info["domain"]
        self.description: str = info["description"]
        self.graph_description: str = info.get("graph_description", "")
        self.version: int = info["model_version"]
        self.custom_metadata_map: dict[str, str] = dict(info["metadata"])


def _stop_if_terminated(run_options: Any) -> None:
    if getattr(run_options, "terminate", False):
        raise Error("the run was terminated through its RunOptions", "cancelled")


class InferenceSession:
    """Runs a model in the daemon. Processes that open the same content share one copy of it.

    A session is safe across threads and fork. Opening one fails at once if no daemon listens. After that, a
    call waits out overload or a restart for up to `wait` seconds, and is sent again at most once if a restart
    cut it off. After a restart the session loads the content that it first opened, or fails.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        socket: SocketPath = None,
        priority: int | None = None,
        precision: str = "f32",
        wait: float = 30,
        **ignored: object,
    ) -> None:
        wire.check_seconds("wait", wait)
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        options = wire.load_option_fields(precision or "f32", read_session_options(self._sess_options))
        read_providers(providers, provider_options)
        read_other_arguments(ignored)
        self._fields = wire.priority_field(priority)
        # Optimum reads this attribute of ONNX Runtime's class.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        try:
            self._model = SharedModel(path_or_bytes, socket, options, wait)
        except Error as error:
            self._name_file(error)
            raise
        self._input_types = {port["name"]: port["dtype"] for port in self._model.info["inputs"]}

    def _name_file(self, error: Error) -> None:
        """The daemon knows the model only by its content."""
        if self._model_path:
            error.args = (re.sub(r'^model "session:[\w-]*": ', "", str(error)),)
            name_model(error, self._model_path)

    def close(self) -> None:
        """Lets go of the model now, as dropping the last reference to the session does."""
        self._model.close()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them, as a list of arrays."""
        if type(input_feed) is not dict:
            require_mapping(input_feed)
        for value in input_feed.values():
            if type(value) is not np.ndarray:
                input_feed = {name: self._as_input(name, value) for name, value in input_feed.items()}
                break
        if isinstance(output_names, str):
            raise invalid(f"output_names is a list of names, such as [{output_names!r}]")
        names = () if output_names is None else tuple(output_names)
        watch = None
        if run_options is not None:
            watch = functools.partial(_stop_if_terminated, run_options)
            watch()
        fields = self._fields + _cached_output_fields(names) if names else self._fields
        try:
            reply = self._model.infer(fields, input_feed, watch)
        except Error as error:
            self._name_file(error)
            raise
        outputs = reply.tensors
        for name, lease in reply.leases:
            outputs[name] = lend(lease)
        return [outputs[name] for name in names] if names else list(outputs.values())

    def _as_input(self, name: str, value: Any) -> Any:
        """As in ONNX Runtime, a list takes the type that the model declares, and an array keeps its own."""
        if isinstance(value, list | tuple | int | float) and name in self._input_types:
            try:
                return np.array(value, dtype_of(number_of(self._input_types[name])))
            except (TypeError, ValueError, OverflowError) as error:
                raise invalid(
                    f'input "{name}" is not an array of {self._input_types[name]}: {error}'
                ) from None
        return value.numpy() if hasattr(value, "is_tensor") else value

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls callback(outputs, user_data, error) on another thread. `error` is empty on success."""

        def work() -> None:
            try:
                outputs, message = self.run(output_names, input_feed, run_options), ""
            except Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, name="inferd run_async").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        iobinding._store(self.run(*iobinding._request(), run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(port) for port in self._model.info["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(port) for port in self._model.info["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """inferd treats every initializer as a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.info)

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        read_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is one provider, so nothing to fall back to."""

    enable_fallback = disable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def end_profiling(self) -> str:
        """As ONNX Runtime with profiling off. `inferctl explain --profile` profiles a model."""
        return ""
