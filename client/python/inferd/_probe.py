"""ONNX Runtime's option objects have setters with no getters. For an object whose calls were not recorded, we
learn what it holds from how ONNX Runtime treats a model of one node under it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _outline as onnx
from ._errors import needs_onnxruntime
from ._options import PROVIDER
from ._outline import FreeDimension, Outline

_HEADER = b"\x08\x08\x42\x02\x10\x0d"  # ir_version: 8, opset_import { version: 13 }
_FLOAT = b"\x08\x01"  # elem_type: FLOAT
_EXTERNAL_FLOAT = b"\x10\x01\x70\x01"  # data_type: FLOAT, data_location: EXTERNAL
_FATAL_ONLY = 4


def _field(number: int, *parts: bytes) -> bytes:
    value = b"".join(parts)
    head, size = bytearray([number << 3 | 2]), len(value)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + value


def _model(source: bytes) -> bytes:
    """y = Neg(x), where `source` is the graph's field that gives x."""
    node = _field(onnx.NODE_INPUT, b"x"), _field(onnx.NODE_OUTPUT, b"y"), _field(onnx.NODE_OP_TYPE, b"Neg")
    output = _field(onnx.VALUE_NAME, b"y"), _field(onnx.VALUE_TYPE, _field(onnx.TYPE_TENSOR, _FLOAT))
    graph = _field(onnx.GRAPH_NODE, *node), _field(onnx.GRAPH_OUTPUT, *output), _field(onnx.GRAPH_NAME, b"g")
    return _HEADER + _field(onnx.MODEL_GRAPH, source, *graph)


def _input(free: Sequence[FreeDimension]) -> bytes:
    dims = (
        _field(onnx.DIM_NAME, dim.name.encode()) + _field(onnx.DIM_DENOTATION, dim.denotation.encode())
        for dim in free
    )
    shape = _field(onnx.TENSOR_TYPE_SHAPE, *(_field(onnx.SHAPE_DIM, dim) for dim in dims))
    kind = _field(onnx.VALUE_TYPE, _field(onnx.TYPE_TENSOR, _FLOAT, shape))
    return _field(onnx.GRAPH_INPUT, _field(onnx.VALUE_NAME, b"x"), kind)


def _absent_weight() -> bytes:
    location = _field(onnx.TENSOR_EXTERNAL_DATA, _field(1, b"location"), _field(2, b"inferd-absent"))
    return _field(onnx.GRAPH_INITIALIZER, _field(onnx.TENSOR_NAME, b"x"), _EXTERNAL_FLOAT, location)


def _runtime() -> Any:
    """The patch leaves this module as it is."""
    return importlib.import_module("onnxruntime.capi.onnxruntime_inference_collection")


def _open(source: bytes, options: Any) -> Any:
    return _runtime().InferenceSession(_model(source), options, [PROVIDER], enable_fallback=0)


def _has_files_in_memory(options: Any) -> bool:
    """The error for an absent file tells where ONNX Runtime looked. A copy of the options lacks the files."""
    level, options.log_severity_level = options.log_severity_level, _FATAL_ONLY
    try:
        _open(_absent_weight(), options)
    except Exception as error:
        return "FromFilesInMemory" in str(error)
    finally:
        options.log_severity_level = level
    return False


def probe_session_options(options: Any, outline: Outline) -> dict[FreeDimension, int]:
    """Refuses options that hold weights, and returns the dimensions that they fix."""
    free = outline.free_dimensions()
    try:
        session = _open(_input(free), options)
    except Exception as error:
        what = f"what these SessionOptions hold, such as add_external_initializers ({error})"
        raise needs_onnxruntime(what) from None
    if outline.has_external_data() and _has_files_in_memory(options):
        raise needs_onnxruntime("SessionOptions.add_external_initializers_from_files_in_memory")
    copy = session.get_session_options()
    value = _runtime().OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))
    for name in outline.value_names() - {""}:
        try:
            copy.add_initializer(name, value)
        except Exception:  # The name is taken.
            raise needs_onnxruntime(f'SessionOptions.add_initializer("{name}")') from None
    return {dim: size for dim, size in zip(free, session.get_inputs()[0].shape) if isinstance(size, int)}


@functools.cache
def _plain_session() -> Any:
    options = _runtime().C.SessionOptions()
    options.intra_op_num_threads = 1  # With no threads of its own, it survives a fork.
    return _open(_input([]), options)


def has_active_adapter(run_options: Any) -> bool:
    """An adapter feeds inputs, which this model lacks."""
    try:
        _plain_session().run(None, {"x": np.zeros((), np.float32)}, run_options)
    except Exception:
        return not run_options.terminate
    return False
