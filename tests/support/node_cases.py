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

from support.graphs import Array
from zoo import CACHE


@dataclass(frozen=True)
class NodeCase:
    model_bytes: bytes
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    rtol: float
    atol: float

    def model(self) -> onnx.ModelProto:
        """A copy that the caller may edit."""
        return onnx.ModelProto.FromString(self.model_bytes)


def _tensors(ports: Iterable[onnx.ValueInfoProto], values: Iterable[Any]) -> dict[str, Array]:
    """Sequences and empty optionals are left out."""
    return {
        port.name: numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
        for port, value in zip(ports, values)
        if value is not None and not isinstance(value, list)
    }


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
            _tensors(case.model.graph.input, inputs),
            _tensors(case.model.graph.output, outputs),
            case.rtol,
            case.atol,
        )
    return cases


def _load() -> dict[str, NodeCase]:
    path = CACHE / f"node-cases-onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(_compute()))
        partial.replace(path)
    cases: dict[str, NodeCase] = pickle.loads(path.read_bytes())
    return cases


CASES = _load()
