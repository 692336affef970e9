"""The soak's models, with random inputs for each, and ONNX Runtime as the judge of every answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from support import small_models
from support.graphs import Array
from support.text_models import parse

Feed = dict[str, Array]
VOCABULARY, WIDTH = 500, 64

TEXT = """
text (int64[batch, length] x) => (float[batch, length, 64] y) {
    tokens = Gather(table, x)
    queries = MatMul(tokens, to_query)
    keys = Transpose<perm = [0, 2, 1]>(tokens)
    scores = MatMul(queries, keys)
    shares = Softmax(scores)
    mixed = MatMul(shares, tokens)
    wide = MatMul(mixed, up)
    bent = Gelu(wide)
    narrow = MatMul(bent, down)
    biased = Add(narrow, bias)
    residual = Add(biased, tokens)
    y = LayerNormalization(residual, gain, bias)
}"""
TEXT_WEIGHTS = {
    "table": (VOCABULARY, WIDTH),
    "to_query": (WIDTH, WIDTH),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
    "gain": (WIDTH,),
    "bias": (WIDTH,),
}

PICTURE = """
picture (float[batch, 3, height, width] x) => (float[batch, 16, ?, ?] y) {
    first = Conv<pads = [1, 1, 1, 1]>(x, stem, bias)
    active = Relu(first)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
    second = Conv<pads = [1, 1, 1, 1]>(pooled, body, bias)
    y = Add(second, pooled)
}"""
PICTURE_WEIGHTS = {"stem": (16, 3, 3, 3), "body": (16, 16, 3, 3), "bias": (16,)}

INPUTS: dict[str, Callable[[np.random.Generator], Array]] = {
    "text": lambda rng: rng.integers(0, VOCABULARY, (rng.integers(1, 4), rng.integers(1, 130))),
    "picture": lambda rng: rng.standard_normal((rng.integers(1, 3), 3, *rng.integers(4, 72, 2)), np.float32),
    "scale": lambda rng: rng.standard_normal(rng.integers(0, 200, 2), np.float32),
}


def build(kind: str, seed: int = 0) -> bytes:
    """Each seed gives other weights."""
    rng = np.random.default_rng(seed)
    if kind == "scale":
        return bytes(small_models.scale(2 + rng.random()).SerializeToString())
    text, weights = {"text": (TEXT, TEXT_WEIGHTS), "picture": (PICTURE, PICTURE_WEIGHTS)}[kind]
    model: onnx.ModelProto = parse(text)
    for name, shape in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(rng.standard_normal(shape, np.float32) / 4, name)
        )
    return bytes(model.SerializeToString())


class Judge:
    """Knows one model's answers."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        self.content = content
        self._session = onnxruntime.InferenceSession(content, options)

    def check(self, feed: Mapping[str, Array], actual: Array) -> None:
        (expected,) = self._session.run(None, dict(feed))
        assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
        error, largest = (np.abs(array).max(initial=0) for array in (actual - expected, expected))
        assert error <= 1e-4 * largest, f"off by {error} in {largest}, for an input of {feed['x'].shape}"


@cache
def judge_of(kind: str) -> Judge:
    """Of the model that the daemon serves under this name."""
    return Judge(build(kind))


def draw(rng: np.random.Generator, kind: str | None = None) -> tuple[str, Feed]:
    kind = kind or str(rng.choice(list(INPUTS)))
    return kind, {"x": INPUTS[kind](rng)}
