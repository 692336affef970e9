"""`python -m inferd exec` puts this folder on PYTHONPATH, so that each Python process below it runs this
file. Nothing more is imported until the process imports onnxruntime."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _run(spec: Any) -> None:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _patcher() -> Any:
    """The command may run in an environment that lacks inferd, and then gets the one that started it."""
    if "inferd" not in sys.modules and importlib.util.find_spec("inferd") is None:
        _run(
            importlib.util.spec_from_file_location(
                "inferd", os.path.join(os.path.dirname(_HERE), "__init__.py")
            )
        )
    return importlib.import_module("inferd._patch")


class _Loader:
    """Wraps ONNX Runtime's loader, or stands in where there is none."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._original is None:
            _patcher().fill_stand_in(module)
        else:
            self._original.exec_module(module)
            _patcher().patch_module(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "onnxruntime":
            return None
        others = (finder for finder in sys.meta_path if not getattr(finder, "is_inferd", False))
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, specs), None) or importlib.machinery.ModuleSpec(name, None)
        spec.loader = _Loader(spec.loader)
        return spec

    is_inferd = True


def _run_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if spec := importlib.machinery.PathFinder.find_spec("sitecustomize"):
        _run(spec)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _run_hidden_sitecustomize()
