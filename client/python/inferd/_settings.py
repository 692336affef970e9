"""What a session makes of options, ours and ONNX Runtime's alike. Each works, cannot change what the program
sees, or is refused by name. The lists follow ONNX Runtime 1.32."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ._errors import invalid, needs_onnxruntime
from ._options import GraphOptimizationLevel, SessionOptions, calls
from ._ort_errors import also
from ._outline import FreeDimension, Outline
from ._probe import has_active_adapter, probe_session_options

ATTRIBUTES = [
    name for name in dir(SessionOptions) if name[0] != "_" and not callable(getattr(SessionOptions, name))
]

# They write files. The other attributes tune threads, memory and logs.
_REFUSED_ATTRIBUTES = ("optimized_model_filepath", "enable_profiling")

# Each with the value that turns it off. The other entries tune speed and memory, add checks, or permit an
# approximation, which the exact answer satisfies too.
_REFUSED_ENTRIES = {
    "ep.context_enable": "0",
    "session.collect_node_memory_stats_to_file": "",
    "session.compile_only": "0",
    "session.debug_layout_transformation": "0",
    "session.disable_cpu_ep_fallback": "0",
    "session.enable_moe_expert_counting": "0",
    "session.enable_moe_expert_statistics": "0",
    "session.enable_profiling": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "session.optimized_model_filepath": "",
}

_BY_NAME, _BY_DENOTATION = "add_free_dimension_override_by_name", "add_free_dimension_override_by_denotation"
_CANCEL = "set_load_cancellation_flag"
# Any other setter is refused, and so is one that a later ONNX Runtime adds.
_KNOWN_CALLS = {"add_session_config_entry", _BY_NAME, _BY_DENOTATION, _CANCEL}


def optimize_option(options: Any) -> str | None:
    return "none" if int(options.graph_optimization_level) == GraphOptimizationLevel.ORT_DISABLE_ALL else None


def _require_class(options: object, name: str, method: str) -> None:
    if not hasattr(options, method):
        raise also(invalid(f"expected {name}, not {type(options).__name__}"), TypeError)


def _refuse_readable(options: Any) -> None:
    for name in _REFUSED_ATTRIBUTES:
        if getattr(options, name):
            raise needs_onnxruntime(f"SessionOptions.{name}")
    for key, off in _REFUSED_ENTRIES.items():
        with contextlib.suppress(RuntimeError):  # It is not set.
            if options.get_session_config_entry(key) not in ("", off):
                raise needs_onnxruntime(f"the session config entry {key}")
    if hasattr(options, "has_providers") and options.has_providers():
        raise needs_onnxruntime("SessionOptions.add_provider")


def read_session_options(options: Any, outline: Callable[[], Outline]) -> dict[FreeDimension, int]:
    """Refuses what inferd cannot honour, and returns the dimensions that the options fix."""
    _require_class(options, "SessionOptions", "get_session_config_entry")
    _refuse_readable(options)
    if options not in calls:
        return probe_session_options(options, outline())
    names, denotations, cancelled = {}, {}, False
    for method, arguments, _ in calls[options]:
        if method not in _KNOWN_CALLS:
            raise needs_onnxruntime(f"SessionOptions.{method}")
        if method == _BY_NAME:
            names[arguments[0]] = arguments[1]
        elif method == _BY_DENOTATION:
            denotations[arguments[0].lower()] = arguments[1]
        elif method == _CANCEL:
            cancelled = arguments[0]
    if cancelled:
        raise needs_onnxruntime(f"SessionOptions.{_CANCEL}")
    if not (names or denotations):
        return {}
    free = outline().free_dimensions()
    sizes = {dim: names.get(dim.name, denotations.get(dim.denotation.lower())) for dim in free}
    return {dim: int(size) for dim, size in sizes.items() if size is not None}


def check_run_options(options: Any) -> None:
    """Its config entries concern arenas and other devices."""
    _require_class(options, "RunOptions", "get_run_config_entry")
    if options not in calls and has_active_adapter(options):
        raise needs_onnxruntime("RunOptions.add_active_adapter")
    for call in calls.get(options, ()):
        if call.method != "add_run_config_entry":
            raise needs_onnxruntime(f"RunOptions.{call.method}")
