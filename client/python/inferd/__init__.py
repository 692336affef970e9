"""Client of inferd, a daemon that serves ONNX models to all the processes of a host."""

from typing import TYPE_CHECKING

from ._binding import IOBinding
from ._client import Client, Outputs, Tensor
from ._errors import Error
from ._metadata import ModelMetadata, NodeArg
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._patch import patch_onnxruntime
from ._session import InferenceSession
from ._stand_in import get_available_providers, get_device
from ._value import OrtValue

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "AsyncTensor",
    "Client",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Outputs",
    "RunOptions",
    "SessionOptions",
    "Tensor",
    "get_available_providers",
    "get_device",
    "patch_onnxruntime",
]

if TYPE_CHECKING:
    from ._async_client import AsyncClient, AsyncTensor
else:

    def __getattr__(name: str) -> type:
        # Importing asyncio costs each worker process megabytes, so only its users pay.
        if name in ("AsyncClient", "AsyncTensor"):
            from . import _async_client

            return getattr(_async_client, name)
        raise AttributeError(f"module 'inferd' has no attribute {name!r}")
