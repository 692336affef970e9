"""The files of ONNX's node tests."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx import numpy_helper

from support.graphs import Array

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
NAMES = sorted(path.name.removeprefix("test_") for path in CASES.iterdir())


def read_tensors(folder: Path, role: str, ports: Iterable[onnx.ValueInfoProto]) -> dict[str, Array]:
    """`role` is "input" or "output". An empty optional is left out."""
    tensors = {}
    for index, port in enumerate(ports):
        data = (folder / f"{role}_{index}.pb").read_bytes()
        optional = port.type.HasField("optional_type")
        tensor = (
            onnx.OptionalProto.FromString(data).tensor_value
            if optional
            else onnx.TensorProto.FromString(data)
        )
        if tensor.data_type:
            tensors[port.name] = numpy_helper.to_array(tensor)
    return tensors
