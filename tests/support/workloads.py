"""ONNX files that put the daemon to work, each with an input "x" and an output "y"."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

Array = npt.NDArray[Any]
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
declare = helper.make_tensor_value_info


def assemble(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[str] = ("y",),
    **weights: Array,
) -> bytes:
    results = [declare(name, FLOAT, None) for name in outputs]
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "small", inputs, results, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def adder(amount: float = 1) -> bytes:
    """y = x + amount, for any shape."""
    node = helper.make_node("Add", ["x", "amount"], ["y"])
    return assemble([node], [declare("x", FLOAT, None)], amount=np.array(amount, np.float32))


def sum_and_product() -> bytes:
    """y = x + b and z = x * b."""
    nodes = [helper.make_node("Add", ["x", "b"], ["y"]), helper.make_node("Mul", ["x", "b"], ["z"])]
    return assemble(nodes, [declare(name, FLOAT, ["n"]) for name in "xb"], ["y", "z"])


def gatherer(table: Array) -> bytes:
    """y = table[x]."""
    node = helper.make_node("Gather", ["table", "x"], ["y"])
    return assemble([node], [declare("x", INT64, ["n"])], table=table)


def tables(mebibytes: int, first: float = 0, last_node: str = "Identity") -> bytes:
    """So many tables of 1 MiB, filled with `first`, `first` + 1 and so on. y is the sum of their items x."""
    weights = {f"w{index}": np.full(1 << 18, first + index, np.float32) for index in range(mebibytes)}
    nodes = [helper.make_node("Gather", [name, "x"], [f"of_{name}"]) for name in weights]
    nodes.append(helper.make_node("Sum", [f"of_{name}" for name in weights], ["sum"]))
    nodes.append(helper.make_node(last_node, ["sum"], ["y"]))
    return assemble(nodes, [declare("x", INT64, [1])], ("y",), **weights)


def sum_of_tables(mebibytes: int, first: float = 0) -> float:
    return mebibytes * first + sum(range(mebibytes))


def filler() -> bytes:
    """y is as many ones as x says."""
    node = helper.make_node("Expand", ["one", "x"], ["y"])
    return assemble([node], [declare("x", INT64, [1])], one=np.ones(1, np.float32))


def expander() -> bytes:
    """y is the sum of as many ones as x says, which are all in memory at once."""
    nodes = [
        helper.make_node("Expand", ["one", "x"], ["ones"]),
        helper.make_node("CumSum", ["ones", "axis"], ["counts"]),
        helper.make_node("ReduceMax", ["counts"], ["y"]),
    ]
    return assemble(nodes, [declare("x", INT64, [1])], one=np.ones(1, np.float32), axis=np.array(0))


def counter() -> bytes:
    """Loops x times, and y counts the rounds. See FOREVER."""
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Add", ["sum", "one"], ["next"])],
        "body",
        [declare("round", INT64, []), declare("go", BOOL, []), declare("sum", FLOAT, [])],
        [declare("again", BOOL, []), declare("next", FLOAT, [])],
    )
    node = helper.make_node("Loop", ["x", "yes", "zero"], ["y"], body=body)
    zero, one = np.array(0, np.float32), np.array(1, np.float32)
    return assemble([node], [declare("x", INT64, [])], yes=np.array(True), zero=zero, one=one)


FOREVER = {"x": np.array(2**62)}


class Perceptron:
    """Dense layers with ReLU over rows of `width`. Calling it gives NumPy's answer."""

    def __init__(self, width: int = 384, layers: int = 4, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.width = width
        self.weights = [
            rng.standard_normal((width, width), np.float32) * (2 / width) ** 0.5 for _ in range(layers)
        ]
        names = ["x", *(f"h{layer}" for layer in range(1, layers)), "y"]
        nodes = []
        for layer in range(layers):
            nodes.append(helper.make_node("MatMul", [names[layer], f"w{layer}"], [f"p{layer}"]))
            nodes.append(helper.make_node("Relu", [f"p{layer}"], [names[layer + 1]]))
        weights = {f"w{layer}": each for layer, each in enumerate(self.weights)}
        self.file = assemble(nodes, [declare("x", FLOAT, ["rows", width])], ("y",), **weights)

    def rows(self, count: int, seed: int = 0) -> Array:
        return np.random.default_rng(seed).standard_normal((count, self.width), np.float32)

    def check(self, x: Array, y: Array) -> None:
        for weights in self.weights:
            x = np.maximum(x @ weights, 0)
        np.testing.assert_allclose(y, x, rtol=1e-3, atol=1e-4)

    def save_with_external_data(self, path: Path) -> Path:
        """Each weight goes to a file of its own beside `path`, named w0, w1 and so on."""
        model = onnx.load_from_string(self.file)
        onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
        return path
