"""ONNX Runtime's options. A session takes these classes and ONNX Runtime's own alike."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from ._errors import Error

PROVIDER = "CPUExecutionProvider"

_warned: set[str] = set()


def warn_once(what: str) -> None:
    if what not in _warned:
        _warned.add(what)
        warnings.warn(f"{what} has no effect with inferd", stacklevel=4)


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _WithoutEffect:
    """The options that inferd has no use for, at their defaults."""

    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    enable_profiling = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = 0
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"
    use_deterministic_compute = False


class SessionOptions(_WithoutEffect):
    """Only ORT_DISABLE_ALL has an effect. Threads are the daemon's to manage, and other options warn once."""

    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = 0
    intra_op_num_threads = 0
    use_per_session_threads = True

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._entries["add_free_dimension_override_by_name"] = f"{name}={value}"

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        self._entries["add_free_dimension_override_by_denotation"] = f"{denotation}={value}"

    def register_custom_ops_library(self, path: str) -> None:
        self._entries["register_custom_ops_library"] = path

    def add_initializer(self, *arguments: object) -> None:
        """Refused, since ignoring it would change the model's answers."""
        raise Error("inferd takes weights only from the model's files", "unsupported")

    add_external_initializers = add_initializer


class RunOptions:
    """Setting `terminate`, from any thread, cancels the runs that were given these options."""

    terminate = False
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def read_session_options(options: Any) -> str | None:
    """Warns of what is ignored, and returns the model's `optimize` option."""
    for name, default in vars(_WithoutEffect).items():
        if name.startswith("_"):
            continue
        value = getattr(options, name, default)
        if getattr(value, "value", value) != default:
            warn_once(f"SessionOptions.{name}")
    for key in getattr(options, "_entries", ()):
        warn_once(f"the session option {key}")
    level = getattr(options, "graph_optimization_level", GraphOptimizationLevel.ORT_ENABLE_ALL)
    if int(level) not in (GraphOptimizationLevel.ORT_DISABLE_ALL, GraphOptimizationLevel.ORT_ENABLE_ALL):
        warn_once("a graph_optimization_level between none and all")
    return "none" if int(level) == GraphOptimizationLevel.ORT_DISABLE_ALL else None


def read_other_arguments(names: Iterable[str]) -> None:
    for name in names:
        warn_once(f"the argument {name}")


def read_providers(providers: Sequence[Any] | None, provider_options: Sequence[Any] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name, options = (provider, None) if isinstance(provider, str) else provider
        if name != PROVIDER:
            warn_once(f"the provider {name}")
        elif options:
            warn_once("provider_options")
    if any(provider_options or ()):
        warn_once("provider_options")
