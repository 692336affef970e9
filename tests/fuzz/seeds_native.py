"""Writes a frame with each kind of field. Usage: seeds_native.py DIR"""

import sys
from pathlib import Path

from inferd import _wire as wire

model = wire.model_fields("model", 2)
inline = wire.tensor_field(wire.TAG_TENSORS, "x", wire.PLACE_INLINE, 1, [2, 3], offset=256)
handle = wire.tensor_field(wire.TAG_TENSORS, "y", wire.PLACE_HANDLE, 7, [-1], handle=5, offset=64)
output = wire.tensor_field(wire.TAG_OUTPUTS, "z", wire.PLACE_NONE)
releases = wire.numbers_field(wire.TAG_RELEASE, [1, 2]) + wire.numbers_field(wire.TAG_DISCARD, [3])

FRAMES = {
    "hello": (wire.HELLO, wire.number_field(wire.TAG_PROTOCOL, wire.PROTOCOL)),
    "load": (
        wire.LOAD,
        model
        + wire.load_option_fields(precision="bf16", optimize="none", kernels="own", padding="skip")
        + wire.field(wire.TAG_IDENTITY, bytes(32)),
    ),
    "inline": (
        wire.INFER,
        (model + inline + wire.priority_field(1) + wire.timeout_field(1)).ljust(280, b"\0"),
    ),
    "handles": (wire.INFER, wire.number_field(wire.TAG_SESSION, 1) + handle + output + releases),
    "files": (wire.NEED_FILES, 2 * wire.field(wire.TAG_FILES, b"weights.bin\0")),
    "reply": (wire.REPLY, wire.field(wire.TAG_JSON, b"{}\0") + wire.numbers_field(wire.TAG_RETIRED, [4])),
}

for name, (kind, fields) in FRAMES.items():
    Path(sys.argv[1], name).write_bytes(wire.frame(kind, 1, fields))
