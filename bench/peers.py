"""ONNX Runtime and OpenVINO in this process, each at its best."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime

from zoo import Feed

# With this module out of reach, OpenVINO sends no usage statistics.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def onnxruntime_session(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def openvino_call(path: Path, threads: int, precision: str = "f32") -> Callable[[Feed], list[Any]]:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        # Some virtual machines show their cores as siblings, of which the latency hint would use one.
        "ENABLE_HYPER_THREADING": True,
    }
    request = openvino.Core().compile_model(str(path), "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).values())


def versions() -> dict[str, str]:
    import openvino

    return {"ONNX Runtime": onnxruntime.__version__, "OpenVINO": openvino.__version__.split("-")[0]}
