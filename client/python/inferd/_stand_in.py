"""The modules that take ONNX Runtime's names where it is not installed."""

from __future__ import annotations

import importlib.machinery
import sys
from types import ModuleType
from typing import Any

from ._binding import IOBinding
from ._fallback import PatchedSession, Policy
from ._metadata import ModelMetadata, NodeArg
from ._options import (
    PROVIDER,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._value import OrtValue

_VERSION = "1.32.0+inferd"  # The release whose interface this follows.
_STATE = "onnxruntime.capi.onnxruntime_pybind11_state"
_EXCEPTIONS = """DeviceReset EPFail EngineError Fail InvalidArgument InvalidGraph InvalidProtobuf ModelLoadCanceled
    ModelLoaded ModelRequiresCompilation NoModel NoSuchFile NotFound NotImplemented RuntimeException"""
_HARMLESS_FUNCTIONS = """disable_telemetry_events enable_telemetry_events preload_dlls set_default_logger_callback
    set_default_logger_severity set_default_logger_verbosity set_global_thread_pool_sizes"""


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def set_seed(seed: int) -> None:
    Policy.seeded = True


class _Submodules:
    """Lets `import` find modules that exist already."""

    def __init__(self, modules: list[ModuleType]) -> None:
        self._modules = {module.__name__: module for module in modules}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader) if name in self._modules else None

    def create_module(self, spec: Any) -> ModuleType:
        return self._modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        pass


def _interface() -> dict[str, Any]:
    classes = (PatchedSession, SessionOptions, RunOptions, IOBinding, OrtValue, NodeArg, ModelMetadata)
    enumerations = (GraphOptimizationLevel, ExecutionMode, ExecutionOrder)
    functions = (get_available_providers, get_device, set_seed)
    return {
        **{item.__name__: item for item in (*classes, *enumerations, *functions)},
        **dict.fromkeys(_HARMLESS_FUNCTIONS.split(), lambda *arguments, **keywords: None),
        "get_all_providers": get_available_providers,
        "get_build_info": lambda: f"inferd, standing in for ONNX Runtime {_VERSION}",
        "get_version_string": lambda: _VERSION,
        "has_collective_ops": lambda: False,
    }


def fill_stand_in(module: ModuleType) -> None:
    interface = _interface()
    exceptions = {name: type(name, (Exception,), {"__module__": _STATE}) for name in _EXCEPTIONS.split()}
    capi = ModuleType("onnxruntime.capi")
    capi.__path__ = []
    inner = []
    for name in ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"):
        inner.append(ModuleType(f"onnxruntime.capi.{name}"))
        vars(inner[-1]).update(interface, **exceptions)
        setattr(capi, name, inner[-1])
    vars(module).update(interface, __version__=_VERSION, __path__=[], capi=capi)
    sys.meta_path.insert(0, _Submodules([capi, *inner]))


def make_stand_in() -> ModuleType:
    module = ModuleType("onnxruntime", "inferd, standing in for ONNX Runtime.")
    module.__spec__ = importlib.machinery.ModuleSpec("onnxruntime", None, is_package=True)
    fill_stand_in(module)
    return module
