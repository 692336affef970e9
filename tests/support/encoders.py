"""Small transformer encoders, with masks and pooling in the forms that exporters write."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from support.draw import Draw
from support.graphs import Array, Graph

F = np.float32
LOWEST = np.finfo(F).min
FLOAT, BOOL, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.BOOL, onnx.TensorProto.INT64
VOCABULARY = 50
IDS, MASK = "x0", "x1"

MASK_FORMS = ("eager", "weak", "sdpa", "fill", "relative", "window", "causal", "opset 23", "onnxruntime")


class Encoder:
    """`states` is the last layer's result, and the graph has no outputs yet."""

    def __init__(
        self,
        draw: Draw,
        mask: Array,
        form: str = "eager",
        *,
        heads: int = 2,
        head_size: int = 8,
        rotary: bool = False,
        embeddings: Array | None = None,
        score_scale: float = 1,
        between_layers: Callable[[Encoder, str], str] = lambda encoder, states: states,
    ) -> None:
        self.draw, self.form, self.heads, self.head_size = draw, form, heads, head_size
        self.rotary, self.score_scale = rotary, score_scale
        self.texts, self.length = mask.shape
        self.width = heads * head_size
        self.graph = Graph(opset=23)
        self.node = self.graph.node
        if embeddings is None:
            ids = self.graph.input(draw.rng.integers(0, VOCABULARY, mask.shape))
            words = self.node("Gather", draw.array([VOCABULARY, self.width]), ids)
        else:
            words = self.graph.input(embeddings)
        self.mask = self.graph.input(mask)
        states = self.norm(self.node("Add", words, draw.array([self.length, self.width])))
        self.states = self.layer(between_layers(self, self.layer(states)))

    def linear(self, x: str, depth: int, columns: int) -> str:
        product = self.node("MatMul", x, self.draw.array([depth, columns]) / F(depth**0.5))
        return self.node("Add", product, self.draw.array([columns]) / F(4))

    def norm(self, x: str) -> str:
        return self.node("LayerNormalization", x, 1 + self.draw.array([self.width]) / F(8))

    def layer(self, x: str) -> str:
        width = self.width
        attended = self.attend(*(self.linear(x, width, width) for _ in range(3)))
        x = self.norm(self.node("Add", self.linear(attended, width, width), x))
        hidden = self.node("Gelu", self.linear(x, width, 2 * width))
        return self.norm(self.node("Add", self.linear(hidden, 2 * width, width), x))

    def split(self, x: str, turned: bool = False) -> str:
        x = self.node("Transpose", self.node("Reshape", x, [0, 0, self.heads, -1]), perm=[0, 2, 1, 3])
        if not turned:
            return x
        first, second = self.graph.nodes("Split", x, outputs=2, axis=-1, num_outputs=2)
        swapped = self.node("Concat", self.node("Neg", second), first, axis=-1)
        angles = self.draw.array([self.length, self.head_size])
        return self.node(
            "Add", self.node("Mul", x, np.cos(angles)), self.node("Mul", swapped, np.sin(angles))
        )

    def attend(self, queries: str, keys: str, values: str) -> str:
        node = self.node
        if self.form == "onnxruntime":
            padding = node("Cast", self.mask, to=onnx.TensorProto.INT32)
            attributes: Any = {"domain": "com.microsoft", "num_heads": self.heads}
            return node("MultiHeadAttention", queries, keys, values, None, padding, **attributes)
        queries, keys = self.split(queries, self.rotary), self.split(keys, self.rotary)
        if self.form == "opset 23":
            visible = node("Cast", self.square(node("Unsqueeze", self.mask, [1, 2])), to=BOOL)
            attended = node("Attention", queries, keys, self.split(values), visible)
        else:
            scores = node("MatMul", queries, node("Transpose", keys, perm=[0, 1, 3, 2]))
            scores = self.hide(node("Div", scores, F(self.head_size**0.5 / self.score_scale)))
            attended = node("MatMul", node("Softmax", scores, axis=-1), self.split(values))
        return node("Reshape", node("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, -1])

    def square(self, mask: str) -> str:
        return self.node("Expand", mask, [self.texts, 1, self.length, self.length])

    def hide(self, scores: str) -> str:
        node, mask = self.node, self.node("Unsqueeze", self.mask, [1, 2])
        if self.form == "none":
            return scores
        if self.form == "fill":
            return node("Where", node("Equal", node("Cast", mask, to=FLOAT), F(0)), LOWEST, scores)
        if self.form in ("eager", "weak", "soft", "relative"):
            hidden = {"weak": F(-10000), "soft": F(-3)}.get(self.form, LOWEST)
            if self.form == "relative":
                scores = node("Add", scores, self.draw.array([self.heads, self.length, self.length]))
            return node("Add", scores, node("Mul", node("Sub", F(1), node("Cast", mask, to=FLOAT)), hidden))
        inverse = node("Sub", F(1), node("Cast", self.square(mask), to=FLOAT))
        bias = node("Where", node("Cast", inverse, to=BOOL), LOWEST, inverse)
        distance = np.arange(self.length) - np.arange(self.length)[:, None]
        if self.form in ("window", "causal"):
            bias = node("Where", abs(distance) > 3 if self.form == "window" else distance > 0, LOWEST, bias)
        return node("Add", scores, bias)

    def wide_mask(self) -> str:
        expanded = self.node(
            "Expand", self.node("Unsqueeze", self.mask, [2]), self.node("Shape", self.states)
        )
        return self.node("Cast", expanded, to=FLOAT)

    def last_positions(self) -> str:
        flags = self.node(
            "Cast", self.node("Greater", self.node("Cast", self.mask, to=FLOAT), F(0)), to=INT64
        )
        return self.node("Sub", self.node("ReduceSum", flags, [1], keepdims=0), np.int64(1))

    def pooled(self, how: str) -> Graph:
        return self.graph.output(POOLINGS[how](self))


def _first(encoder: Encoder) -> str:
    token = encoder.node("Gather", encoder.states, np.int64(0), axis=1)
    return encoder.node("Tanh", encoder.linear(token, encoder.width, 3))


def _mean(encoder: Encoder) -> str:
    node, mask = encoder.node, encoder.wide_mask()
    total = node("ReduceSum", node("Mul", encoder.states, mask), [1], keepdims=0)
    return node("Div", total, node("Max", node("ReduceSum", mask, [1], keepdims=0), F(1e-9)))


def _max(encoder: Encoder) -> str:
    shown = encoder.node("Where", encoder.node("Equal", encoder.wide_mask(), F(0)), F(-1e9), encoder.states)
    return encoder.node("ReduceMax", shown, [1], keepdims=0)


def _last_by_elements(encoder: Encoder) -> str:
    positions = encoder.node("Reshape", encoder.last_positions(), [-1, 1, 1])
    indices = encoder.node("Expand", positions, [1, 1, encoder.width])
    return encoder.node("GatherElements", encoder.states, indices, axis=1)


def _last_by_tuples(encoder: Encoder) -> str:
    positions = encoder.node("Unsqueeze", encoder.last_positions(), [1])
    return encoder.node("GatherND", encoder.states, positions, batch_dims=1)


def _last_of_flattened(encoder: Encoder) -> str:
    rows = encoder.node("Add", encoder.last_positions(), np.arange(encoder.texts) * encoder.length)
    return encoder.node("Gather", encoder.node("Reshape", encoder.states, [-1, encoder.width]), rows)


POOLINGS: dict[str, Callable[[Encoder], str]] = {
    "first": _first,
    "mean": _mean,
    "max": _max,
    "last by elements": _last_by_elements,
    "last by tuples": _last_by_tuples,
    "last of flattened": _last_of_flattened,
}


def right_padded(lengths: list[int], length: int) -> Array:
    return (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
