"""Small models whose answers are easy to state, for tests of everything around the engine."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

Dims = Sequence[int | str | None] | None

FOREVER = {"trips": np.array(2**62)}


def port(name: str, dtype: npt.DTypeLike = np.float32, shape: Dims = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def model_of(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    **constants: npt.ArrayLike,
) -> onnx.ModelProto:
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "small", inputs, outputs, initializers)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10, producer_name="inferd tests"
    )


def scale(factor: npt.ArrayLike = 2) -> onnx.ModelProto:
    """y = x * factor, for any matrix."""
    return model_of(
        [helper.make_node("Mul", ["x", "factor"], ["y"], "scale")],
        [port("x", shape=["rows", "columns"])],
        [port("y", shape=["rows", "columns"])],
        factor=np.asarray(factor, np.float32),
    )


def pair() -> onnx.ModelProto:
    """sum = a + b and difference = a - b."""
    shape = ["batch", "length"]
    return model_of(
        [helper.make_node("Add", ["a", "b"], ["sum"]), helper.make_node("Sub", ["a", "b"], ["difference"])],
        [port("a", shape=shape), port("b", shape=shape)],
        [port("sum", shape=shape), port("difference", shape=shape)],
    )


def identity(dtype: npt.DTypeLike = np.float32, outputs: Sequence[str] = ("y",)) -> onnx.ModelProto:
    """Each output is x, of any rank."""
    nodes = [helper.make_node("Identity", ["x"], [name]) for name in outputs]
    return model_of(nodes, [port("x", dtype)], [port(name, dtype) for name in outputs])


def counter() -> onnx.ModelProto:
    """count = trips, by a Loop. Given FOREVER, it runs until it is cancelled."""
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["go_on"]),
            helper.make_node("Add", ["so_far", "one"], ["next"]),
        ],
        "body",
        [port("trip", np.int64, []), port("go", bool, []), port("so_far", np.int64, [])],
        [port("go_on", bool, []), port("next", np.int64, [])],
    )
    loop = helper.make_node("Loop", ["trips", "", "zero"], ["count"], body=body)
    return model_of(
        [loop],
        [port("trips", np.int64, [])],
        [port("count", np.int64, [])],
        zero=np.int64(0),
        one=np.int64(1),
    )


def save(model: onnx.ModelProto, path: Path, external: str | None = None) -> Path:
    """`external` names the file beside it that gets the weights."""
    if external is None:
        path.write_bytes(model.SerializeToString())
        return path
    data = bytearray()
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, external, len(data), len(tensor.raw_data))
        data += tensor.raw_data
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
    (path.parent / external).write_bytes(data)
    return save(model, path)
