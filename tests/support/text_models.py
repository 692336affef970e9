"""Models written in ONNX's text form, for what Graph cannot build: subgraphs and functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import inferd
from support.graphs import Array, assert_close, loaded


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    """`text` is a graph, then any functions, which belong in the domain "local"."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def run_model(
    client: inferd.Client, model: onnx.ModelProto, feeds: dict[str, Any], **options: Any
) -> list[Array]:
    with loaded(client, model, **options) as name:
        results = client.infer(name, feeds)
        return [np.array(results[output.name]) for output in model.graph.output]


def check_model(
    client: inferd.Client,
    model: onnx.ModelProto,
    feeds: dict[str, Any],
    expected: Sequence[Any] | None = None,
) -> None:
    """The daemon must give `expected`, by default ONNX Runtime's results, with and without optimisation."""
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    if expected is None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    for level in ("all", "none"):
        for actual, wanted in zip(run_model(client, model, feeds, optimize=level), expected, strict=True):
            assert_close(actual, np.asarray(wanted), 1e-4, 1e-5, f"with optimize={level}")
