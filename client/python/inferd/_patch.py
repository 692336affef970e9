"""Sends the sessions that other libraries open through ONNX Runtime to the daemon."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

from ._binding import IOBinding, OrtValue
from ._options import PROVIDER, ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from ._session import InferenceSession, ModelMetadata, NodeArg


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def patch_onnxruntime() -> None:
    """From now on, onnxruntime.InferenceSession is inferd's, also in modules that have imported it by name.
    Sessions that are open already stay as they are. Without ONNX Runtime installed, a stand-in takes its
    name."""
    try:
        module = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        module = sys.modules["onnxruntime"] = _stand_in()
    patch_module(module)


def patch_module(onnxruntime: Any) -> None:
    if onnxruntime.InferenceSession is InferenceSession:
        return
    replacements = {
        id(onnxruntime.InferenceSession): InferenceSession,
        id(onnxruntime.IOBinding): _binding_for_either(onnxruntime.IOBinding),
        id(onnxruntime.get_available_providers): get_available_providers,
    }
    for name, module in sys.modules.copy().items():
        # Sessions that are open already use ONNX Runtime's inner modules.
        if name.startswith("onnxruntime.capi") or not issubclass(type(module), ModuleType):
            continue
        # Plain attribute access would make a lazy module load itself.
        namespace = object.__getattribute__(module, "__dict__")
        for key, value in namespace.copy().items():
            if id(value) in replacements:
                namespace[key] = replacements[id(value)]


def _binding_for_either(original: Any) -> type:
    class EitherIOBinding(IOBinding):
        def __new__(cls, session: object) -> Any:
            return super().__new__(cls) if isinstance(session, InferenceSession) else original(session)

    return EitherIOBinding


def _stand_in() -> ModuleType:
    module = ModuleType("onnxruntime", "inferd, standing in for ONNX Runtime.")
    module.__spec__ = importlib.machinery.ModuleSpec("onnxruntime", None)
    fill_stand_in(module)
    return module


def fill_stand_in(module: ModuleType) -> None:
    classes = (InferenceSession, SessionOptions, RunOptions, IOBinding, OrtValue, NodeArg, ModelMetadata)
    for item in (*classes, GraphOptimizationLevel, ExecutionMode, get_available_providers, get_device):
        setattr(module, item.__name__, item)
    vars(module).update(
        __version__="1.24.0+inferd",  # The release whose interface this follows.
        get_all_providers=get_available_providers,
        set_default_logger_severity=lambda severity: None,
        disable_telemetry_events=lambda: None,
    )
