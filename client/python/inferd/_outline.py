"""The few facts about a model that the drop-in needs and the daemon does not report. They are read from the
file's protobuf in place, only on demand, and without touching the weights."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import NamedTuple

# Field numbers of onnx.proto.
MODEL_VERSION, MODEL_GRAPH = 5, 7
GRAPH_NODE, GRAPH_NAME, GRAPH_INITIALIZER, GRAPH_DOC, GRAPH_INPUT, GRAPH_OUTPUT = 1, 2, 5, 10, 11, 12
NODE_INPUT, NODE_OUTPUT, NODE_OP_TYPE, NODE_ATTRIBUTE = 1, 2, 4, 5
ATTRIBUTE_GRAPH = 6
TENSOR_NAME, TENSOR_EXTERNAL_DATA = 8, 13
VALUE_NAME, VALUE_TYPE = 1, 2
TYPE_TENSOR, TENSOR_TYPE_SHAPE, SHAPE_DIM = 1, 2, 1
DIM_VALUE, DIM_NAME, DIM_DENOTATION = 1, 2, 3

_VARINT, _FIXED64, _BYTES = 0, 1, 2


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    return 0, len(data)


def _fields(message: memoryview, number: int, *inner: int) -> Iterator[memoryview]:
    """The bytes of each field at this path. Damage only cuts the search short: the daemon names it."""
    at = 0
    while at < len(message):
        key, start = _varint(message, at)
        if key < 8:
            return
        if key & 7 == _BYTES:
            size, start = _varint(message, start)
            at = start + size
        elif key & 7 == _VARINT:
            at = _varint(message, start)[1]
        else:
            at = start + (8 if key & 7 == _FIXED64 else 4)
        if key >> 3 == number:
            yield from _fields(message[start:at], *inner) if inner else [message[start:at]]


def _texts(message: memoryview, *path: int) -> list[str]:
    return [str(field, "utf-8", "replace") for field in _fields(message, *path)]


def _text(message: memoryview, *path: int) -> str:
    return (_texts(message, *path) or [""])[-1]


class FreeDimension(NamedTuple):
    input: str
    axis: int
    name: str
    denotation: str


class Outline:
    def __init__(self, fd: int) -> None:
        try:
            self._model = memoryview(mmap.mmap(fd, 0, prot=mmap.PROT_READ))
        except ValueError:  # The file is empty.
            self._model = memoryview(b"")

    def _graphs(self) -> Iterator[memoryview]:
        graphs = list(_fields(self._model, MODEL_GRAPH))
        while graphs:
            yield (graph := graphs.pop())
            graphs += _fields(graph, GRAPH_NODE, NODE_ATTRIBUTE, ATTRIBUTE_GRAPH)

    def _everywhere(self, *path: int) -> set[str]:
        return {text for graph in self._graphs() for text in _texts(graph, *path)}

    def content(self) -> bytes:
        return bytes(self._model)

    def has_version(self) -> bool:
        return any(_fields(self._model, MODEL_VERSION))

    def graph_description(self) -> str:
        return _text(self._model, MODEL_GRAPH, GRAPH_DOC)

    def free_dimensions(self) -> list[FreeDimension]:
        return [
            FreeDimension(_text(port, VALUE_NAME), axis, _text(dim, DIM_NAME), _text(dim, DIM_DENOTATION))
            for port in _fields(self._model, MODEL_GRAPH, GRAPH_INPUT)
            for axis, dim in enumerate(_fields(port, VALUE_TYPE, TYPE_TENSOR, TENSOR_TYPE_SHAPE, SHAPE_DIM))
            if not any(_fields(dim, DIM_VALUE))
        ]

    def operators(self) -> set[str]:
        return self._everywhere(GRAPH_NODE, NODE_OP_TYPE)

    def value_names(self) -> set[str]:
        """Of initializers and of the nodes' outputs, since a Constant node counts as an initializer."""
        return self._everywhere(GRAPH_INITIALIZER, TENSOR_NAME) | self._everywhere(GRAPH_NODE, NODE_OUTPUT)

    def has_external_data(self) -> bool:
        return bool(self._everywhere(GRAPH_INITIALIZER, TENSOR_EXTERNAL_DATA))
