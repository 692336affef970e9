"""How a session describes its model, in ONNX Runtime's classes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._dtypes import onnx_type_string
from ._outline import FreeDimension, Outline

_NO_VERSION = 2**63 - 1  # As ONNX Runtime has it.


class NodeArg:
    """An input or output. A dynamic dimension is its name, or None if it has none."""

    def __init__(self, port: Mapping[str, Any], fixed: Mapping[FreeDimension, int]) -> None:
        self.name: str = port["name"]
        self.type: str = port.get("type") or onnx_type_string(port["dtype"])
        self.shape: list[int | str | None] = list(port["shape"] or ())
        if "seq(" in self.type or "map(" in self.type:
            self.shape = []
        for dim, size in fixed.items():
            for axis, declared in enumerate(self.shape):
                if declared == dim.name or (self.name, axis) == (dim.input, dim.axis):
                    self.shape[axis] = size

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata:
    def __init__(self, info: Mapping[str, Any], outline: Outline) -> None:
        self.producer_name: str = info["producer"]
        self.graph_name: str = info["graph_name"]
        self.domain: str = info["domain"]
        self.description: str = info["description"]
        self.graph_description = outline.graph_description()
        self.version: int = info["model_version"] if outline.has_version() else _NO_VERSION
        self.custom_metadata_map: dict[str, str] = dict(info["metadata"])
