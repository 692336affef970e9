"""The constants of the native protocol, and the encoding of its fields."""

from __future__ import annotations

import operator
import os
import struct
from collections.abc import Sequence
from typing import Any

from ._errors import Error, invalid

MAGIC = 0xF9
PROTOCOL = 2
ALIGNMENT = 64
INLINE_BYTES = 32 << 10
MAX_REQUEST_BYTES = 64 << 20
MAX_RANK = 10
MAX_TENSORS = 4096
PRECISIONS = ("f32", "bf16", "int8")
PADDINGS = ("keep", "skip")

HEADER = struct.Struct("<BBBBIQ")  # magic, type, code, descriptors, length, id
FIELD = struct.Struct("<II")  # tag, length
NUMBER = struct.Struct("<Q")
NUMBER_FIELD = struct.Struct("<IIQ")
TENSOR = struct.Struct("<BBHIQQQQ")  # place, dtype, rank, name length, handle, offset, buffer, its bytes
DIMS = [struct.Struct(f"<{rank}q") for rank in range(MAX_RANK + 1)]

# Message types.
HELLO, READY, LIST, INFO, STATS, LOAD, FILES, UNLOAD, INFER, CANCEL = range(1, 11)
TENSOR_CREATE, TENSOR_RESHAPE, RELEASE = range(11, 14)
EMBED, RERANK = 15, 16
REPLY, NEED_FILES = 128, 129

# Field tags.
TAG_PROTOCOL, TAG_NAME, TAG_VERSION, TAG_SESSION, TAG_FLAGS, TAG_PRECISION, TAG_OPTIMIZE = range(1, 8)
TAG_PRIORITY, TAG_TIMEOUT_NS, TAG_QUEUE_NS, TAG_COMPUTE_NS, TAG_TEXT, TAG_JSON, TAG_IDENTITY = range(8, 15)
TAG_TENSORS, TAG_OUTPUTS, TAG_FILES, TAG_RELEASE, TAG_DISCARD, TAG_RETIRED = range(15, 21)
TAG_KERNELS, TAG_PADDING = range(21, 23)
TAG_TAKES_SLAB, TAG_PAST, TAG_CACHE_LENGTH, TAG_CACHES = range(23, 27)
TAG_TEXT_FLAGS, TAG_DIMENSIONS, TAG_PROMPT_NAME = range(27, 30)

_LOAD_OPTIONS = {
    "precision": (TAG_PRECISION, PRECISIONS),
    "optimize": (TAG_OPTIMIZE, ("all", "none")),
    "kernels": (TAG_KERNELS, ("auto", "onednn", "own")),
    "padding": (TAG_PADDING, PADDINGS),
}

PLACE_NONE, PLACE_INLINE, PLACE_HANDLE, PLACE_SHARED, PLACE_SLAB = range(5)
FLAG_KEEP = 1
FLAG_FEED_DEFAULTS = 4

# Of two such fields, the last counts.
TAKES_SLAB, TAKES_NO_SLAB = (NUMBER_FIELD.pack(TAG_TAKES_SLAB, NUMBER.size, takes) for takes in (1, 0))


def align(size: int) -> int:
    return size + -size % ALIGNMENT


def field(tag: int, value: bytes) -> bytes:
    return FIELD.pack(tag, len(value)) + value + bytes(-len(value) % 8)


def number_field(tag: int, number: int) -> bytes:
    return NUMBER_FIELD.pack(tag, NUMBER.size, number) if number else b""


def numbers_field(tag: int, numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<II{len(numbers)}Q", tag, 8 * len(numbers), *numbers) if numbers else b""


def terminated(name: object) -> bytes:
    if not isinstance(name, str) or "\0" in name:
        raise invalid(f"a name is a string without zero bytes, not {name!r}")
    try:
        return name.encode(errors="surrogateescape") + b"\0"
    except UnicodeEncodeError:
        raise invalid(f"the name {name!r} is not valid text") from None


def tensor_field_size(name: str, shape: Sequence[int]) -> int:
    size = TENSOR.size + 8 * len(shape) + len(terminated(name))
    return FIELD.size + size + -size % 8


def tensor_field(
    tag: int,
    name: str,
    place: int,
    dtype: int = 0,
    shape: Sequence[int] = (),
    handle: int = 0,
    offset: int = 0,
) -> bytes:
    if len(shape) > MAX_RANK:
        whose = f'input "{name}": ' if name else ""
        raise Error(f"{whose}a rank of {len(shape)} is over the limit of {MAX_RANK}", "too_large")
    try:
        dims = DIMS[len(shape)].pack(*shape)
    except struct.error:
        raise invalid(f"a shape holds 64-bit integers, not {tuple(shape)}") from None
    text = terminated(name)
    return field(tag, TENSOR.pack(place, dtype, len(shape), len(text), handle, offset, 0, 0) + dims + text)


def whole_number(what: str, value: object, low: int, high: int) -> int:
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = low - 1
    if not low <= number <= high:
        raise invalid(f"{what} is a whole number from {low} to {high}, not {value!r}")
    return number


def model_fields(name: str, version: int | None = None) -> bytes:
    if name == "":
        raise invalid("a model needs a name")
    fields = field(TAG_NAME, terminated(name))
    if version is None:
        return fields
    return fields + number_field(TAG_VERSION, whole_number("a version", version, 0, 2**63 - 1))


def priority_field(priority: int | None) -> bytes:
    """None stands for the environment's priority, or else the model's own."""
    if priority is not None:
        return number_field(TAG_PRIORITY, whole_number("a priority", priority, 1, 9))
    if default := os.environ.get("INFERD_PRIORITY"):
        return number_field(TAG_PRIORITY, whole_number("INFERD_PRIORITY", default, 1, 9))
    return b""


def check_seconds(what: str, seconds: Any) -> None:
    try:
        if seconds >= 0:
            return
    except TypeError:
        pass
    raise invalid(f"{what} is a number of seconds that is not negative, not {seconds!r}")


def timeout_field(seconds: float) -> bytes:
    check_seconds("timeout", seconds)
    return NUMBER_FIELD.pack(TAG_TIMEOUT_NS, NUMBER.size, int(min(seconds, 1e9) * 1e9) or 1)


def load_option_fields(**options: str | None) -> bytes:
    """None stands for the daemon's default."""
    fields = b""
    for name, given in options.items():
        tag, choices = _LOAD_OPTIONS[name]
        if given is None:
            continue
        if given not in choices:
            listed = ", ".join(f'"{choice}"' for choice in choices[:-1])
            raise invalid(f'{name} is {listed} or "{choices[-1]}", not {given!r}')
        fields += number_field(tag, choices.index(given) + 1)
    return fields


def frame(kind: int, request_id: int, fields: bytes, descriptors: int = 0) -> bytes:
    size = align(HEADER.size + len(fields))
    check_request_bytes(size)
    return (HEADER.pack(MAGIC, kind, 0, descriptors, size, request_id) + fields).ljust(size, b"\0")


def check_request_bytes(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise Error(f"a frame of {size} bytes is over the limit of {MAX_REQUEST_BYTES}", "too_large")
