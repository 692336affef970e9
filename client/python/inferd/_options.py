"""ONNX Runtime's option classes. They only keep what they are given; _settings.py judges it."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ._errors import invalid
from ._ort_errors import also

PROVIDER = "CPUExecutionProvider"


class Call(NamedTuple):
    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


# The setters called on each option object, ours or ONNX Runtime's, that was watched from its start.
calls: weakref.WeakKeyDictionary[Any, list[Call]] = weakref.WeakKeyDictionary()


def _recording(method: str, original: Callable[..., Any] | None = None) -> Callable[..., None]:
    def record(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(self, *arguments, **keywords) if original else None
        if method == "__init__":
            calls[self] = []
        elif self in calls:
            calls[self].append(Call(method, arguments, keywords))
        return result

    record.__name__ = method
    return record


def record_calls(option_class: type) -> None:
    """Changes ONNX Runtime's class in place, so that subclasses and every way to import it are covered."""
    for name, member in vars(option_class).copy().items():
        if callable(member) and (name == "__init__" or not name.startswith(("_", "get_", "has_"))):
            setattr(option_class, name, _recording(name, member))


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    def __init__(self) -> None:
        calls[self] = []

    def __getstate__(self) -> tuple[dict[str, Any], list[Call]]:
        return vars(self), calls[self]

    def __setstate__(self, state: tuple[dict[str, Any], list[Call]]) -> None:
        vars(self).update(state[0])
        calls[self] = list(state[1])

    def _add(self, method: str, *arguments: object) -> None:
        calls[self].append(Call(method, arguments, {}))

    def _entry(self, method: str, key: str) -> str:
        for call in reversed(calls[self]):
            if call.method == method and call.arguments[0] == key:
                return str(call.arguments[1])
        raise also(invalid(f'{type(self).__name__} has no config entry "{key}"'), RuntimeError)


class SessionOptions(_Options):
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    enable_profiling = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = 0
    intra_op_num_threads = 0
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"
    use_deterministic_compute = False
    use_per_session_threads = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._add("add_session_config_entry", key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._entry("add_session_config_entry", key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._add("add_free_dimension_override_by_name", name, value)

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        self._add("add_free_dimension_override_by_denotation", denotation, value)

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._add("set_load_cancellation_flag", value)

    def has_providers(self) -> bool:
        return any(call.method.startswith("add_provider") for call in calls[self])

    # A session refuses these.
    add_initializer = _recording("add_initializer")
    add_external_initializers = _recording("add_external_initializers")
    add_external_initializers_from_files_in_memory = _recording(
        "add_external_initializers_from_files_in_memory"
    )
    add_provider = _recording("add_provider")
    add_provider_for_devices = _recording("add_provider_for_devices")
    clear_ep_context_data_read_func = _recording("clear_ep_context_data_read_func")
    register_custom_ops_library = _recording("register_custom_ops_library")
    set_ep_context_data_read_func = _recording("set_ep_context_data_read_func")
    set_provider_selection_policy = _recording("set_provider_selection_policy")
    set_provider_selection_policy_delegate = _recording("set_provider_selection_policy_delegate")


class RunOptions(_Options):
    """Setting `terminate`, from any thread, cancels the runs that were given these options."""

    terminate = False
    only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._add("add_run_config_entry", key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._entry("add_run_config_entry", key)

    add_active_adapter = _recording("add_active_adapter")  # A run refuses it.
