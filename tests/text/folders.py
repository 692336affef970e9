"""The small files of hub folders."""

import json
import struct


def safetensors(**tensors):
    header, data = {}, b""
    for name, array in tensors.items():
        dtype = {"float32": "F32", "float16": "F16", "uint16": "BF16", "float64": "F64"}[array.dtype.name]
        header[f"linear.{name}"] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def embedder(pooling, *later_modules):
    types = ["Transformer", "Pooling", *later_modules]
    modules = [
        {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(types)
    ]
    return {"config.json": {}, "modules.json": modules, "1_Pooling/config.json": pooling}


def dense(index, weight, bias=None, activation="Tanh"):
    config = {"in_features": weight.shape[1], "out_features": weight.shape[0], "bias": bias is not None}
    return {
        f"{index}_Dense/config.json": config
        | {"activation_function": f"torch.nn.modules.activation.{activation}"},
        f"{index}_Dense/model.safetensors": safetensors(
            weight=weight, **({} if bias is None else {"bias": bias})
        ),
    }


def scorer(*labels, **config):
    return {
        "config.json": {
            "architectures": ["BertForSequenceClassification"],
            "id2label": dict(reversed(list(enumerate(labels)))),
        }
        | config
    }


def file_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()
