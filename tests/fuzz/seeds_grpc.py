"""Writes gRPC requests, each after a byte that picks its method. Usage: seeds_grpc.py DIR"""

import sys
from pathlib import Path

from tritonclient.grpc import service_pb2 as messages

INFER, MODEL_READY, LOAD, REFLECTION = 0, 4, 10, 18
CONTENTS = {
    "BOOL": (1, {"bool_contents": [True, False]}),
    "INT8": (1, {"int_contents": [-128, 127]}),
    "UINT16": (2, {"uint_contents": [0, 65535]}),
    "INT64": (8, {"int64_contents": [-1, 2**40]}),
    "FP32": (4, {"fp32_contents": [1.5, float("nan")]}),
    "FP64": (8, {"fp64_contents": [1e300, 0]}),
    "BYTES": (4, {"bytes_contents": [b"", b"\xffa"]}),
}
COMMON = {
    "model_name": "m",
    "model_version": "1",
    "id": "é",
    "parameters": {"priority": {"uint64_param": 2}, "timeout": {"int64_param": 9}, "sequence_id": {}},
    "outputs": [{"name": "y", "parameters": {"classification": {"int64_param": 2}}}],
}


def write(name, method, content):
    content = content if isinstance(content, bytes) else content.SerializeToString(deterministic=True)
    Path(sys.argv[1], name).write_bytes(bytes([method]) + content)


for datatype, (size, contents) in CONTENTS.items():
    tensor = {"name": "a", "datatype": datatype, "shape": [1, 2]}
    raw = {"inputs": [tensor, tensor], "raw_input_contents": [bytes(2 * size)] * 2}
    write(f"raw-{datatype}", INFER, messages.ModelInferRequest(**raw, **COMMON))
    write(f"typed-{datatype}", INFER, messages.ModelInferRequest(inputs=[{**tensor, "contents": contents}]))
write("ready", MODEL_READY, messages.ModelReadyRequest(name="m", version="2"))
write("load", LOAD, messages.RepositoryModelLoadRequest(model_name="m", parameters={"config": {}}))
write("services", REFLECTION, b"\x3a\0")
write("symbol", REFLECTION, b"\x22\x15inference.ModelConfig")
write("timeout", MODEL_READY, b"99999999H")
