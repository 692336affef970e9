"""The frame of an inference, and the arrays of its reply. This is the hot path."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _wire as wire
from ._channel import Channel, Reply
from ._dtypes import Array, dtype_of, number_of
from ._errors import ConnectionLost, Error, invalid
from ._handle import Handle
from ._memory import Lease

# Room in each frame for the releases that ride on it, so that a few of them do not change its layout.
_RELEASE_ROOM = 64
_MAX_IDLE_STAGES = 16
_MAX_IDLE_STAGE_BYTES = 256 << 20
# A caller that hoards results gets copies past these, so that it does not pin the daemon's memory.
_MAX_LENT_OUTPUTS = 128
_MAX_LENT_BYTES = 64 << 20

Stage = tuple[Lease, Array]
# For each input its name, and either its type and shape, or None and its handle.
_Signature = tuple[tuple[str, Any, Any], ...]


class _Layout(NamedTuple):
    size: int
    fields: bytes
    room: int  # Zeros after the fields, which releases may replace.
    inline: list[tuple[int, bytes]]  # The index of an input, and the padding after it.
    staged: list[tuple[int, int]]  # The index of an input, and its offset in the stage.


@functools.lru_cache(maxsize=1024)
def _lay_out(fields: bytes, signature: _Signature, sizes: tuple[int, ...], stage: int, room: int) -> _Layout:
    def describe(data_start: int) -> _Layout:
        parts, inline, staged, staged_size = [fields], [], [], 0
        for index, ((name, dtype, shape), size) in enumerate(zip(signature, sizes)):
            if dtype is None:
                parts.append(wire.tensor_field(wire.TAG_TENSORS, name, wire.PLACE_HANDLE, handle=shape))
                continue
            if stage and size > wire.INLINE_BYTES:
                place, handle, offset = wire.PLACE_HANDLE, stage, staged_size
                staged.append((index, offset))
                staged_size += wire.align(size)
            else:
                place, handle, offset = wire.PLACE_INLINE, 0, data_start
                inline.append((index, bytes(wire.align(size) - size)))
                data_start += wire.align(size)
            parts.append(
                wire.tensor_field(wire.TAG_TENSORS, name, place, _NUMBERS[dtype], shape, handle, offset)
            )
        return _Layout(data_start, b"".join(parts), 0, inline, staged)

    # The fields hold the offsets of the data, which follows the fields.
    fields_end = wire.HEADER.size + len(describe(0).fields)
    data_start = wire.align(fields_end + room + wire.FIELD.size)
    layout = describe(data_start)._replace(room=data_start - fields_end)
    wire.check_request_bytes(layout.size)
    return layout


_NUMBERS: dict[np.dtype[Any], int] = {}  # The types in native byte order that have been seen.


def _as_array(name: str, value: object) -> Array:
    try:
        array = np.asarray(value)
        number = number_of(array.dtype)
    except (TypeError, ValueError) as error:
        raise invalid(f'input "{name}" is not an array: {error}') from None
    except Error as error:
        raise invalid(f'input "{name}": {error}') from None
    array = array.astype(dtype_of(number), copy=False)
    _NUMBERS[array.dtype] = number
    return array


class Inference:
    """One request. It holds on to its tensors, so that another thread cannot release them under it."""

    __slots__ = ("_channel", "_fields", "_signature", "_sizes", "_values", "stage", "staged_size")

    def __init__(self, channel: Channel, fields: bytes, inputs: Mapping[str, Any]) -> None:
        signature: list[tuple[str, Any, Any]] = []
        values, sizes, staged_size = [], [], 0
        for name, value in inputs.items():
            if type(value) is not np.ndarray or value.dtype not in _NUMBERS:
                if isinstance(value, Handle):
                    lease = value._lease_on(channel, f'input "{name}"')
                    signature.append((name, None, lease.handle))
                    values.append(lease)
                    sizes.append(0)
                    continue
                value = _as_array(name, value)
            size = value.nbytes
            signature.append((name, value.dtype, value.shape))
            values.append(value)
            sizes.append(size)
            if size > wire.INLINE_BYTES:
                staged_size += wire.align(size)
        self._channel = channel
        self._fields = fields
        self._signature = tuple(signature)
        self._sizes = tuple(sizes)
        self._values: list[Any] = values
        self.staged_size = staged_size
        self.stage = self._idle_stage() if staged_size else None

    def _idle_stage(self) -> Stage | None:
        """The newest is the likeliest to be in the processor's cache. One that is too small gives way."""
        try:
            stage = self._channel.idle_stages.pop()
        except IndexError:
            return None
        return stage if stage[0].size >= self.staged_size else None

    def stage_fields(self) -> bytes:
        """Asks for a stage with a quarter to spare, so that slowly growing inputs do not make one each."""
        spare = min(self.staged_size // 4, 16 << 20)
        return wire.tensor_field(
            wire.TAG_TENSORS, "", wire.PLACE_NONE, number_of("uint8"), [self.staged_size + spare]
        )

    def use_stage(self, reply: Reply) -> None:
        lease = reply.lease()
        self.stage = lease, lease.array()

    def do_without_stage(self, refusal: Error) -> None:
        """The large inputs travel inline if they can. Otherwise this raises."""
        if isinstance(refusal, ConnectionLost):
            raise self._channel.lost(cut_off=False) from None
        if refusal.code not in ("overloaded", "too_large") or self.staged_size >= wire.MAX_REQUEST_BYTES:
            raise refusal

    def frame(self, request_id: int) -> bytes:
        stage, values = self.stage, self._values
        key = (self._fields, self._signature, self._sizes, stage[0].handle if stage else 0)
        layout = _lay_out(*key, _RELEASE_ROOM)
        releases = self._channel.take_releases() if self._channel.ledger.ended else b""
        if len(releases) > _RELEASE_ROOM:
            layout = _lay_out(*key, wire.align(len(releases)))
        parts = [
            wire.HEADER.pack(wire.MAGIC, wire.INFER, 0, 0, layout.size, request_id),
            layout.fields,
            releases.ljust(layout.room, b"\0"),
        ]
        for index, padding in layout.inline:
            parts += values[index].tobytes(), padding
        if stage:
            for index, offset in layout.staged:
                value = values[index]
                np.ndarray(value.shape, value.dtype, stage[1], offset)[...] = value
        return b"".join(parts)

    def finish(self) -> None:
        """Only once the reply has come: until then the daemon may be reading the stage."""
        stage, idle = self.stage, self._channel.idle_stages
        if stage and len(idle) < _MAX_IDLE_STAGES and stage[0].size <= _MAX_IDLE_STAGE_BYTES:
            idle.append(stage)
        self.stage = None
        self._values = []


def output_fields(names: Sequence[str]) -> bytes:
    return b"".join(
        [wire.tensor_field(wire.TAG_OUTPUTS, name, wire.PLACE_NONE) for name in dict.fromkeys(names)]
    )


def lend(lease: Lease) -> Array:
    """An output in shared memory as a plain array, with no copy unless the caller holds many already."""
    lent = lease.ledger.lent
    if len(lent) >= _MAX_LENT_OUTPUTS or sum(lent.copy().values()) >= _MAX_LENT_BYTES:
        return lease.array().copy()
    lent[lease.handle] = lease.size
    return lease.array()
