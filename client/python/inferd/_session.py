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
from ._binding import IOBinding
from ._channel import SocketPath
from ._dtypes import Array, dtype_of, number_of
from ._errors import Error, invalid, name_model, needs_onnxruntime, pass_on_warning
from ._files import ModelFiles, ModelSource
from ._infer import lend, output_fields
from ._metadata import ModelMetadata, NodeArg
from ._options import PROVIDER, SessionOptions
from ._ort_errors import OPENING, RUNNING, also, as_onnxruntimes
from ._outline import Outline
from ._packed import pack_sequence, unpack
from ._request import require_mapping
from ._settings import check_run_options, optimize_option, read_session_options
from ._shared_model import SharedModel
from ._value import OrtValue, array_of, require_cpu

_cached_output_fields = functools.lru_cache(maxsize=256)(output_fields)

# Private attributes of ONNX Runtime's class that libraries read.
_PRIVATE: dict[str, Callable[[Any], Any]] = {
    "_inputs_meta": lambda session: InferenceSession.get_inputs(session),
    "_outputs_meta": lambda session: InferenceSession.get_outputs(session),
    "_model_bytes": lambda session: None if session._model_path else session._shared_model.files.read(),
    "_providers": lambda session: [PROVIDER],
    "_provider_options": lambda session: {PROVIDER: {}},
}


class _OrtValueFeed(dict[str, Any]):
    """The inputs of a run whose outputs become OrtValues."""


def _stop_if_terminated(run_options: Any) -> None:
    if getattr(run_options, "terminate", False):
        raise Error("the run was terminated through its RunOptions", "cancelled")


def _as_declared(value: Any, port: Mapping[str, Any]) -> Any:
    kind = port.get("type", "")
    if "map(" in kind:
        return value
    dtype = object if port["dtype"] == "string" else dtype_of(number_of(port["dtype"]))
    if "seq(" in kind:
        return pack_sequence([np.array(item, dtype) if isinstance(item, list) else item for item in value])
    array = np.array(value, dtype)
    if port["dtype"] == "string" and any(isinstance(item, list | tuple) for item in array.flat):
        raise ValueError("its rows differ in length")
    return array


def _refused(name: str) -> Callable[..., Any]:
    def method(*arguments: object, **keywords: object) -> None:
        raise as_onnxruntimes(needs_onnxruntime(f"InferenceSession.{name}"), RUNNING)

    method.__name__ = name
    return method


def _harmless(name: str) -> Callable[..., None]:
    def method(*arguments: object, **keywords: object) -> None:
        """It concerns other providers."""

    method.__name__ = name
    return method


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
        kernels: str | None = None,
        padding: str = "keep",
        wait: float = 30,
        **harmless: object,  # ONNX Runtime's keywords tune its optimiser and providers. It ignores all others.
    ) -> None:
        self._read_own_keywords(
            path_or_bytes, sess_options, socket, priority, precision, kernels, padding, wait
        )
        self._open_in_daemon(path_or_bytes, providers)

    def _read_own_keywords(
        self,
        source: ModelSource,
        sess_options: Any,
        socket: SocketPath = None,
        priority: int | None = None,
        precision: str = "f32",
        kernels: str | None = None,
        padding: str = "keep",
        wait: float = 30,
    ) -> None:
        wire.check_seconds("wait", wait)
        # A drop-in's answers must not depend on the daemon's defaults.
        fields = wire.load_option_fields(
            precision=precision or "f32", kernels=kernels, padding=padding or "keep"
        )
        self._daemon_options = socket, fields, wait
        self._priority_field = wire.priority_field(priority)
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        # Optimum reads this attribute of ONNX Runtime's class.
        self._model_path = os.fspath(source) if isinstance(source, str | os.PathLike) else None

    def _open_in_daemon(self, source: ModelSource, providers: Sequence[Any] | None) -> None:
        socket, fields, wait = self._daemon_options
        files = None
        try:
            self._check_providers(providers)
            files = ModelFiles(source)
            self._fixed_dimensions = read_session_options(self._sess_options, files.outline)
            self._check_patch_state(files.outline)
            fields += wire.load_option_fields(optimize=optimize_option(self._sess_options))
            self._shared_model = SharedModel(files, socket, fields, wait)
        except Error as error:
            if files:
                files.close()
            self._name_file(error)
            raise as_onnxruntimes(error, OPENING) from None
        info = self._shared_model.info
        self._defaults = {port["name"]: port for port in info.get("defaults", ())}
        self._input_ports = {port["name"]: port for port in info["inputs"]} | self._defaults
        self._all_outputs = tuple(port["name"] for port in info["outputs"])
        pass_on_warning(self._model_path or info["name"], info)

    def _check_providers(self, providers: Sequence[Any] | None) -> None:
        """They are preferences, and whoever names this class prefers the daemon."""

    def _check_patch_state(self, outline: Callable[[], Outline]) -> None:
        """Only the patch knows of further reasons to refuse one."""

    def _name_file(self, error: Error) -> None:
        """The daemon knows the model only by its content."""
        if self._model_path:
            error.args = (re.sub(r'^model "session:[\w-]*": ', "", str(error)),)
            name_model(error, self._model_path)

    def __getattr__(self, name: str) -> Any:
        if name not in _PRIVATE:
            raise AttributeError(f"inferd's InferenceSession has no attribute {name!r}")
        return _PRIVATE[name](self)

    def close(self) -> None:
        """Lets go of the model now, as dropping the last reference to the session does."""
        self._shared_model.close()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them, as a list of arrays."""
        feed, watch = input_feed, None
        try:
            if type(feed) is not dict:
                require_mapping(feed)
            for value in feed.values():
                if type(value) is not np.ndarray:
                    feed = {key: self._as_input(key, each) for key, each in feed.items() if each is not None}
                    break
            if self._fixed_dimensions:
                self._check_fixed_dimensions(feed)
            if isinstance(output_names, str) and output_names:
                raise also(invalid(f"output_names is a list of names, such as [{output_names!r}]"), TypeError)
            names = () if output_names is None else tuple(output_names)
            if run_options is not None:
                watch = functools.partial(_stop_if_terminated, run_options)
                watch()
                check_run_options(run_options)
            fields = self._priority_field + _cached_output_fields(names) if names else self._priority_field
            # An OrtValue is dense, and a slab's arrays are not.
            if type(input_feed) is not _OrtValueFeed:
                fields += wire.TAKES_SLAB
            model = self._shared_model
            if self._defaults and not self._defaults.keys().isdisjoint(feed):
                model = model.with_defaults_open()
            reply = model.infer(fields, feed, watch)
        except Error as error:
            raise self._run_error(error, input_feed) from None
        outputs = reply.tensors
        if reply.leases:
            lend(reply, reply.leases, outputs)
        for name in reply.packed:
            outputs[name] = unpack(outputs[name])
        return [outputs[name] for name in names or self._all_outputs]

    _run_arrays = run  # For the other ways to run, which a subclass's run() must not come between.

    def _as_input(self, name: str, value: Any) -> Any:
        """As in ONNX Runtime, a list takes the type that the model declares, and an array keeps its own."""
        if isinstance(value, list | tuple | int | float) and (port := self._input_ports.get(name)):
            try:
                return _as_declared(value, port)
            except (TypeError, ValueError, OverflowError) as error:
                problem = invalid(f'input "{name}" is not an array of {port["dtype"]}: {error}')
                raise also(problem, ValueError) from None
        if hasattr(value, "as_coo_view"):
            raise needs_onnxruntime(f'the SparseTensor "{name}"')
        return array_of(value) if hasattr(value, "is_tensor") else value

    def _check_fixed_dimensions(self, feed: Mapping[str, Any]) -> None:
        for dim, size in self._fixed_dimensions.items():
            shape = np.shape(feed.get(dim.input, ()))
            if dim.input in feed and dim.axis < len(shape) and shape[dim.axis] != size:
                raise invalid(
                    f'input "{dim.input}" is {list(shape)}, '
                    f"but a free dimension override fixes axis {dim.axis} at {size}"
                )

    def _run_error(self, error: Error, feed: Mapping[str, Any]) -> Error:
        if error.code == "invalid_argument" and isinstance(feed, Mapping):
            missing = self._input_ports.keys() - feed.keys()
            if any(not self._input_ports[name].get("may_be_omitted") for name in missing):
                error = also(error, ValueError)
        self._name_file(error)
        return as_onnxruntimes(error, RUNNING)

    def _as_ort_value(self, array: Array) -> Any:
        return OrtValue(array)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        arrays = InferenceSession.run(self, output_names, _OrtValueFeed(input_dict_ort_values), run_options)
        return [self._as_ort_value(array) for array in arrays]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls callback(outputs, user_data, error) on another thread. `error` is empty on success."""
        # The caller may refill both for its next call before this one has begun.
        names = list(output_names) if isinstance(output_names, list) else output_names
        feed = dict(input_feed) if isinstance(input_feed, Mapping) else input_feed

        def work() -> None:
            try:
                outputs, message = self._run_arrays(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, name="inferd run_async").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding):
            raise also(invalid("the IOBinding belongs to another session"), ValueError)
        try:
            names, feed = iobinding._request()
            iobinding._store(self._run_arrays(names, _OrtValueFeed(feed), run_options))
        except Error as error:
            raise also(error, RuntimeError) from None

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Any:
        require_cpu(device_type)
        return self._as_ort_value(OrtValue.ortvalue_from_shape_and_type(shape, element_type).numpy())

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(port, self._fixed_dimensions) for port in self._shared_model.info["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(port, self._fixed_dimensions) for port in self._shared_model.info["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg(port, self._fixed_dimensions) for port in self._defaults.values()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._shared_model.info, self._shared_model.files.outline())

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        self._check_providers(providers)

    def get_tuning_results(self) -> list[Any]:
        return []

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def end_profiling(self) -> str:
        """As ONNX Runtime with profiling off. `inferctl explain --profile` profiles a model."""
        return ""

    disable_fallback = _harmless("disable_fallback")
    enable_fallback = _harmless("enable_fallback")
    release_captured_graph = _harmless("release_captured_graph")
    set_ep_dynamic_options = _harmless("set_ep_dynamic_options")
    set_tuning_results = _harmless("set_tuning_results")

    get_input_epdevices = _refused("get_input_epdevices")
    get_input_memory_infos = _refused("get_input_memory_infos")
    get_output_memory_infos = _refused("get_output_memory_infos")
    get_provider_graph_assignment_info = _refused("get_provider_graph_assignment_info")
    run_with_ortvaluevector = _refused("run_with_ortvaluevector")
