"""ONNX's node tests. The package computes them, which takes ten seconds, so they are kept in the cache."""

from __future__ import annotations

import os
import pickle
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from zoo import CACHE


@dataclass(frozen=True)
class NodeCase:
    model_bytes: bytes
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    rtol: float
    atol: float

    def model(self) -> onnx.ModelProto:
        """A copy that the caller may edit."""
        return onnx.ModelProto.FromString(self.model_bytes)


def _value(given: Any) -> Any:
    """In ONNX Runtime's forms."""
    if given is None or isinstance(given, list):
        return given and [_value(item) for item in given]
    array = numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)
    return array.astype(object) if array.dtype.kind == "U" else array


def _values(ports: Iterable[onnx.ValueInfoProto], values: Iterable[Any]) -> dict[str, Any]:
    return {port.name: _value(value) for port, value in zip(ports, values)}


def _compute() -> dict[str, NodeCase]:
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        collected = collect_testcases()
    cases = {}
    for case in sorted(collected, key=lambda case: case.name):
        assert case.model and case.data_sets
        ((inputs, outputs),) = case.data_sets
        cases[case.name.removeprefix("test_")] = NodeCase(
            case.model.SerializeToString(),
            _values(case.model.graph.input, inputs),
            _values(case.model.graph.output, outputs),
            case.rtol,
            case.atol,
        )
    return cases


def _load() -> dict[str, NodeCase]:
    path = CACHE / f"node-values-onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(_compute()))
        partial.replace(path)
    cases: dict[str, NodeCase] = pickle.loads(path.read_bytes())
    return cases


CASES = _load()
