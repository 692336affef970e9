"""Writes inference bodies of each type and form. Usage: seeds_kserve.py DIR"""

import json
import sys
from pathlib import Path

SIZES = {
    "BOOL": 1,
    "UINT8": 1,
    "INT16": 2,
    "UINT32": 4,
    "INT64": 8,
    "FP16": 2,
    "BF16": 2,
    "FP32": 4,
    "FP64": 8,
}

for datatype, size in SIZES.items():
    data = [[1e-40, -2.5], [float("nan"), 3e38]] if "F" in datatype else [[0, 1], [1, 0]]
    request = {
        "id": "é\n",
        "parameters": {"priority": 2, "timeout": 100, "binary_data_output": size > 2, "sequence_id": 0},
        "inputs": [
            {"name": "a", "shape": [2, 2], "datatype": datatype, "data": data},
            {"data": [], "name": "b", "shape": [3, 0], "datatype": datatype},
            {
                "name": "c",
                "shape": [2, 3],
                "datatype": datatype,
                "parameters": {"binary_data_size": 6 * size},
            },
        ],
        "outputs": [
            {"name": "y"},
            {"name": "z", "parameters": {"classification": 2, "binary_data": size < 4}},
        ],
    }
    Path(sys.argv[1], datatype).write_bytes(json.dumps(request).encode() + b"\0" + bytes(range(6 * size)))

strings = [
    {"name": "a", "shape": [2, 1], "datatype": "BYTES", "data": [["é\0\n"], [""]]},
    {"name": "b", "shape": [2], "datatype": "BYTES", "parameters": {"binary_data_size": 10}},
]
Path(sys.argv[1], "BYTES").write_bytes(json.dumps({"inputs": strings}).encode() + b"\0\2\0\0\0ab\0\0\0\0")
