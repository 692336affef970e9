"""Builds small ONNX graphs, runs them through the daemon, and compares the results with an oracle.

check(client, single("Add", x, constant(y)))

graph = Graph(opset=17)
hidden = graph.node("MatMul", graph.input(x), weights)  # An array given to node() is an initializer.
graph.output(graph.node("Softmax", hidden, axis=-1))
check(client, graph)
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import inferd

Array = npt.NDArray[Any]

DEFAULT_OPSET = 21
IR_VERSION = 10

_model_numbers = itertools.count()


class Graph:
    """A model under construction, with the arrays to run it on."""

    def __init__(self, opset: int = DEFAULT_OPSET) -> None:
        self.opsets = {"": opset}
        self.feeds: dict[str, Array] = {}
        self.outputs: list[str] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._numbers = itertools.count()

    def input(self, array: npt.ArrayLike, shape: Sequence[int | str | None] | None = None) -> str:
        """`shape` is what the model declares, by default the array's own."""
        name = f"x{len(self.feeds)}"
        fed = self.feeds[name] = np.asarray(array)
        element_type = helper.np_dtype_to_tensor_dtype(fed.dtype)
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape or fed.shape))
        return name

    def constant(self, array: npt.ArrayLike) -> str:
        name = f"c{next(self._numbers)}"
        self._initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def nodes(self, kind: str, *inputs: Any, outputs: int, domain: str = "", **attributes: Any) -> list[str]:
        """An input is a value's name, None if omitted, or a constant. An attribute of None is left out."""
        names = [
            each if isinstance(each, str) else "" if each is None else self.constant(each) for each in inputs
        ]
        while names and not names[-1]:
            names.pop()
        name = f"{kind}{next(self._numbers)}"
        results = [f"{name}.{index}" for index in range(outputs)]
        self.opsets.setdefault(domain, 1)
        self._nodes.append(helper.make_node(kind, names, results, name, domain=domain, **attributes))
        return results

    def node(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        return self.nodes(kind, *inputs, outputs=1, domain=domain, **attributes)[0]

    def output(self, *names: str) -> Graph:
        self.outputs += names
        return self

    def model(self, like: Sequence[Array] | None = None) -> onnx.ModelProto:
        """The outputs have no declared shape. They have the types of `like`, or else no declared type."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        for output, array in zip(outputs, like or ()):
            output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph = helper.make_graph(self._nodes, "test", self._inputs, outputs, self._initializers)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def typed_model(self) -> onnx.ModelProto:
        """With the output types that ONNX infers, and float32 where it infers none."""
        model = self.model()
        inferred = model
        with suppress(onnx.shape_inference.InferenceError):
            inferred = onnx.shape_inference.infer_shapes(model)
        types = {
            value.name: value.type.tensor_type.elem_type
            for value in [*inferred.graph.output, *inferred.graph.value_info, *inferred.graph.input]
        }
        for output in model.graph.output:
            output.type.tensor_type.elem_type = types.get(output.name) or onnx.TensorProto.FLOAT
        return model

    def __repr__(self) -> str:
        return f"{self.opsets}\n{helper.printable_graph(self.model().graph)}"


@dataclass
class constant:
    """Marks an input of single() as an initializer."""

    array: npt.ArrayLike


def single(kind: str, *inputs: Any, opset: int = DEFAULT_OPSET, outputs: int = 1, **attributes: Any) -> Graph:
    """One node. Its inputs are fed at run time, but for those that are None or marked with constant()."""
    graph = Graph(opset)
    names = [
        None if each is None else each.array if isinstance(each, constant) else graph.input(each)
        for each in inputs
    ]
    return graph.output(*graph.nodes(kind, *names, outputs=outputs, **attributes))


def random_array(rng: np.random.Generator, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
    """Normal floats, small integers, or even odds."""
    kind = np.dtype(dtype).kind
    if kind in "iub":
        low, high = {"i": (-20, 21), "u": (0, 41), "b": (0, 2)}[kind]
        return np.asarray(rng.integers(low, high, tuple(shape))).astype(dtype)
    return np.asarray(rng.standard_normal(tuple(shape))).astype(dtype)


def run_onnxruntime(graph: Graph, feeds: Mapping[str, Array] | None = None) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        graph.model().SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return list(session.run(None, dict(feeds or graph.feeds)))


def run_reference(graph: Graph, feeds: Mapping[str, Array] | None = None) -> list[Array]:
    """ONNX's own evaluator, for what ONNX Runtime lacks or gets wrong."""
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(graph.model()).run(None, dict(feeds or graph.feeds))
    return [np.asarray(result) for result in results]


@contextmanager
def loaded(client: inferd.Client, model: onnx.ModelProto | bytes, **options: Any) -> Iterator[str]:
    """Serves a model for the length of a `with`, and gives its name. `options` go to Client.load()."""
    name = f"test-{os.getpid()}-{next(_model_numbers)}"
    client.load(name, model if isinstance(model, bytes) else model.SerializeToString(), **options)
    try:
        yield name
    finally:
        with suppress(inferd.Error):
            client.unload(name)


def run(
    client: inferd.Client,
    graph: Graph,
    feeds: Mapping[str, Array] | None = None,
    like: Sequence[Array] | None = None,
    **options: Any,
) -> list[Array]:
    """The daemon's results, in the order of the graph's outputs."""
    with loaded(client, graph.typed_model() if like is None else graph.model(like), **options) as name:
        results = client.infer(name, feeds or graph.feeds)
        return [np.array(results[output]) for output in graph.outputs]


def assert_close(actual: Array, expected: Array, rtol: float, atol: float, note: str = "") -> None:
    """Types and shapes must be equal, and so must all but floats."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"got {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)} {note}"
    )
    if expected.dtype.kind in "iubO":
        np.testing.assert_array_equal(actual, expected, err_msg=note)
    else:
        np.testing.assert_allclose(
            actual.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=note
        )


def assert_same_value(actual: Any, expected: Any, rtol: float = 0, atol: float = 0, note: str = "") -> None:
    """For any of ONNX Runtime's forms: an array, a list, a dict or None."""
    assert type(actual) is type(expected), f"got {actual!r}, expected {expected!r} {note}"
    if isinstance(expected, np.ndarray):
        assert_close(actual, expected, rtol, atol, note)
    elif isinstance(expected, list):
        for item, expected_item in zip(actual, expected, strict=True):
            assert_same_value(item, expected_item, rtol, atol, note)
    else:
        assert actual == expected, f"got {actual!r}, expected {expected!r} {note}"


def check(
    client: inferd.Client,
    graph: Graph,
    expected: Sequence[Array] | None = None,
    *,
    feeds: Mapping[str, Array] | None = None,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    optimize: Sequence[str] = ("all", "none"),
) -> None:
    """The daemon must give `expected`, by default ONNX Runtime's results, at each level of optimisation."""
    wanted = run_onnxruntime(graph, feeds) if expected is None else [np.asarray(each) for each in expected]
    for level in optimize:
        try:
            results = run(client, graph, feeds, wanted, optimize=level)
            for output, actual, array in zip(graph.outputs, results, wanted, strict=True):
                assert_close(actual, array, rtol, atol, f"in {output}")
        except (AssertionError, inferd.Error) as error:
            raise AssertionError(f"with optimize={level}: {error}\n{graph}") from error


def refusal(client: inferd.Client, graph: Graph, **options: Any) -> str:
    """The message with which the daemon refuses to load or to run the graph."""
    try:
        run(client, graph, **options)
    except inferd.Error as error:
        if error.code in ("unavailable", "internal"):
            raise
        return str(error)
    raise AssertionError(f"the daemon ran\n{graph}")
