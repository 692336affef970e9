"""Random shapes, types and layouts for property tests. $TEST_SEED picks other cases than the usual."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from support.graphs import Array, Graph, random_array, run_onnxruntime, run_reference

T = TypeVar("T")

FLOATS = ("float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
NUMBERS = FLOATS + SIGNED + UNSIGNED
ALL_TYPES = (*NUMBERS, "float16", "bool")

# Either side of the vector widths and of the kernels' tiles.
LONG_SIDES = (15, 16, 17, 33, 64, 100, 257, 1030)


class Draw:
    def __init__(self, seed: Sequence[int]) -> None:
        self.rng = np.random.default_rng(seed)

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def choice(self, items: Sequence[T]) -> T:
        return items[self.integer(0, len(items) - 1)]

    def dtype(self, types: Sequence[str] = ALL_TYPES) -> str:
        return "float32" if "float32" in types and self.chance(0.4) else self.choice(types)

    def shape(self, least_rank: int = 0, most_rank: int = 4, empty: bool = False) -> list[int]:
        """Mostly small. Some are large enough for several tiles and threads."""
        dims = [self.integer(1, 5) for _ in range(self.integer(least_rank, most_rank))]
        while dims and self.chance() and math.prod(dims) < 2000:
            dims[self.integer(0, len(dims) - 1)] = self.choice(LONG_SIDES)
        while math.prod(dims) > 200_000:
            dims[dims.index(max(dims))] //= 3
        if dims and empty and self.chance(0.08):
            dims[self.integer(0, len(dims) - 1)] = 0
        return dims

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        if self.chance(0.4):
            return list(shape)
        return [1 if self.chance(0.4) else size for size in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank: int) -> int:
        return self.integer(-rank, rank - 1)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        chosen = self.rng.permutation(rank)[: self.integer(least, rank)]
        return [int(axis) - rank * self.chance() for axis in chosen]

    def array(self, shape: Sequence[int], dtype: npt.DTypeLike = "float32") -> Array:
        return random_array(self.rng, shape, dtype)

    def feed(self, graph: Graph, array: Array) -> str:
        """A value that equals `array`: an input, a constant, or a view of an input with other strides."""
        form = self.integer(0, 5) if array.size and array.ndim else 0
        if form == 1:
            return graph.constant(array)
        if form in (2, 3):
            order = self.rng.permutation(array.ndim)
            stored = graph.input(array.transpose(order).copy())
            return graph.node("Transpose", stored, perm=np.argsort(order).tolist())
        if form == 4 and graph.opsets[""] >= 10:
            axis, step = self.integer(0, array.ndim - 1), self.choice([-2, -1, 2])
            stored = graph.input((np.flip(array, axis) if step < 0 else array).repeat(abs(step), axis))
            return graph.node("Slice", stored, [0 if step > 0 else -1], [step * 2**40], [axis], [step])
        return graph.input(array)

    def value(self, graph: Graph, shape: Sequence[int], dtype: npt.DTypeLike = "float32") -> str:
        return self.feed(graph, self.array(shape, dtype))

    def setting(self, graph: Graph, items: Any, dtype: npt.DTypeLike = "int64") -> str:
        """A list or number that steers an operator, as a constant or an input."""
        array = np.array(items, dtype)
        return graph.input(array) if self.chance() else graph.constant(array)


def draws(count: int) -> Iterator[Draw]:
    """Seeded by the running test's name, so tests do not share or shift each other's cases."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition("::")[2]
    seed = int(os.environ.get("TEST_SEED", "0"))
    print(f"TEST_SEED={seed}")
    for case in range(count):
        yield Draw([seed, zlib.crc32(test.encode()), case])


def oracle(graph: Graph) -> list[Array]:
    """ONNX Runtime's results, or for the types that it lacks, those of ONNX's own evaluator."""
    try:
        return run_onnxruntime(graph)
    except NoKernel:
        return run_reference(graph)
