"""ONNX Runtime and OpenVINO in this process, each at its best."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import onnxruntime

from zoo import Feed, Model
from zoo.compare import judge, relative_error

MAX_SLACK = 1e-2

# With this module out of reach, OpenVINO sends no usage statistics.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def onnxruntime_session(path: Path, threads: int, exact: bool = False) -> Any:
    """Without VNNI, ONNX Runtime's fastest int8 kernels saturate. `exact` picks slower ones that do not."""
    options = onnxruntime.SessionOptions()
    if exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def check_answer(model: Model, feed: Feed, answer: Feed, precision: str = "f32") -> tuple[bool, str]:
    """Whether inferd's answer matches ONNX Runtime's, and the figure that says so."""
    session = _reference_session(model.path)
    expected = session.run(None, feed)
    actual = [answer[output.name] for output in session.get_outputs()]
    standard = model.storage if precision == "f32" else precision
    matches, figure = judge(actual, expected, standard)
    if matches or standard != "f32":
        return matches, figure
    # Where rounding sets even the peers apart, an answer may be as far off as they are.
    between_peers = relative_error(openvino_call(model.path, 1)(feed), expected)
    matches = relative_error(actual, expected) <= between_peers < MAX_SLACK
    return matches, f"{figure} (OpenVINO's is {between_peers:.1e})"


@lru_cache(maxsize=1)
def _reference_session(path: Path) -> Any:
    return onnxruntime_session(path, 1, exact=True)


def openvino_call(
    path: Path, threads: int, precision: str = "f32", fixed_to: Feed | None = None
) -> Callable[[Feed], list[Any]]:
    """With `fixed_to`, the model is compiled for those inputs' shapes alone, which is often faster."""
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        # Some virtual machines show their cores as siblings, of which the latency hint would use one.
        "ENABLE_HYPER_THREADING": True,
    }
    core = openvino.Core()
    model = core.read_model(str(path))
    if fixed_to:
        model.reshape({name: list(array.shape) for name, array in fixed_to.items()})
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).values())


def versions() -> dict[str, str]:
    import openvino

    return {"ONNX Runtime": onnxruntime.__version__, "OpenVINO": openvino.__version__.split("-")[0]}
