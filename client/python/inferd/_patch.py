"""Sends the sessions that other libraries open through ONNX Runtime to the daemon."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _wire as wire
from ._binding import IOBinding
from ._fallback import PatchedSession, Policy
from ._options import record_calls
from ._session import InferenceSession
from ._stand_in import fill_stand_in, make_stand_in

__all__ = ["fill_stand_in", "patch_module", "patch_onnxruntime"]


def patch_onnxruntime(
    *, strict: bool | None = None, precision: str | None = None, padding: str | None = None
) -> None:
    """From now on, onnxruntime.InferenceSession is inferd's, also in modules that have imported it by name.
    Sessions that are open already stay as they are. Without ONNX Runtime installed, a stand-in takes its name.

    A session that inferd cannot serve runs in ONNX Runtime, with a warning. With `strict`, it is an error.
    `precision` and `padding` are for the sessions that name none."""
    wire.load_option_fields(precision=precision, padding=padding)
    Policy.precision = precision or Policy.precision
    Policy.padding = padding or Policy.padding
    if strict is not None:
        Policy.strict = strict
    try:
        module = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        module = sys.modules["onnxruntime"] = make_stand_in()
    patch_module(module)


def patch_module(onnxruntime: Any) -> None:
    if Policy.runtime or onnxruntime.InferenceSession is PatchedSession:
        return
    Policy.runtime = onnxruntime.capi.onnxruntime_inference_collection
    record_calls(Policy.runtime.C.SessionOptions)
    record_calls(Policy.runtime.C.RunOptions)
    replacements = {
        id(Policy.runtime.InferenceSession): PatchedSession,
        id(Policy.runtime.IOBinding): _binding_for_either(Policy.runtime.IOBinding),
        id(Policy.runtime.C.set_seed): _noting_seed(Policy.runtime.C.set_seed),
    }
    for name, module in sys.modules.copy().items():
        # Sessions that are open already, and those that fall back, use ONNX Runtime's inner modules.
        if name.startswith("onnxruntime.capi") or not issubclass(type(module), ModuleType):
            continue
        # Plain attribute access would make a lazy module load itself.
        namespace = object.__getattribute__(module, "__dict__")
        for key, value in namespace.copy().items():
            if id(value) in replacements:
                namespace[key] = replacements[id(value)]


def _binding_for_either(original: Any) -> type:
    class Either(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, (IOBinding, original))

    class EitherIOBinding(IOBinding, metaclass=Either):
        def __new__(cls, session: object) -> Any:
            if isinstance(session, InferenceSession) and not getattr(session, "_inferd_fallback", None):
                return super().__new__(cls)
            return original(session)

    return EitherIOBinding


def _noting_seed(original: Callable[[int], None]) -> Callable[[int], None]:
    def set_seed(seed: int) -> None:
        original(seed)
        Policy.seeded = True

    return set_seed
