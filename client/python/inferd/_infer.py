"""The frame of an inference, and the arrays of its reply. This is the hot path: all that depends only on the
inputs' names, types and shapes is worked out once, and a call then packs its frame in one step."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _wire as wire
from ._channel import Channel, Reply
from ._dtypes import Array, dtype_of, number_of
from ._errors import ConnectionLost, Error, invalid
from ._handle import Handle
from ._memory import Lease
from ._packed import to_tensor
from ._slab import find_past, is_hoarding

# Room in each frame for what changes from call to call: a timeout, handles and releases.
_USUAL_ROOM = 128
_MAX_SMALL_INPUTS = 16
_MAX_IDLE_STAGES = 16
_MAX_IDLE_STAGE_BYTES = 256 << 20
# A caller that hoards results gets copies past these, so that it does not pin the daemon's memory.
_MAX_LENT_OUTPUTS = 128
_MAX_LENT_BYTES = 64 << 20

_HANDLE_AT = wire.FIELD.size + 8  # Within a tensor's field.
_to_bytes = np.ndarray.tobytes
_known_types: set[np.dtype[Any]] = set()  # Those that need no conversion.

Stage = tuple[Lease, Array]


class _Layout:
    """Where each array goes. `signature` is the name, type and shape of each in turn. Those over
    `inline_size` are copied to a stage, which is a byte tensor in shared memory."""

    __slots__ = ("head", "inline", "pack", "pieces", "size", "staged", "staged_size")

    def __init__(self, fields: bytes, room: int, inline_size: float, *signature: Any) -> None:
        arrays = list(zip(signature[::3], signature[1::3], signature[2::3]))
        fields_size = len(fields) + sum(wire.tensor_field_size(name, shape) for name, _, shape in arrays)
        self.size = wire.align(wire.HEADER.size + fields_size + room + wire.FIELD.size)
        pieces = [bytearray(fields)]
        self.inline: list[int] = []
        self.staged: list[tuple[int, int]] = []  # The index of an array, and its offset in the stage.
        self.staged_size = 0
        form = f"<8sQ{fields_size}s{self.size - wire.HEADER.size - fields_size}s"
        for index, (name, dtype, shape) in enumerate(arrays):
            size = math.prod(shape) * dtype.itemsize
            place, offset = (
                (wire.PLACE_HANDLE, self.staged_size)
                if size > inline_size
                else (wire.PLACE_INLINE, self.size)
            )
            field = wire.tensor_field(wire.TAG_TENSORS, name, place, number_of(dtype), shape, offset=offset)
            if place == wire.PLACE_HANDLE:
                pieces[-1] += field[:_HANDLE_AT]
                pieces.append(bytearray(field[_HANDLE_AT + wire.NUMBER.size :]))
                self.staged.append((index, offset))
                self.staged_size += wire.align(size)
            else:
                pieces[-1] += field
                self.inline.append(index)
                self.size += wire.align(size)
                form += f"{wire.align(size)}s"
        wire.check_request_bytes(self.size)
        self.pieces = [bytes(piece) for piece in pieces]  # The fields, cut where the stage's handle goes.
        self.head = wire.HEADER.pack(wire.MAGIC, wire.INFER, 0, 0, self.size, 0)[:8]
        self.pack = struct.Struct(form).pack


_lay_out = functools.lru_cache(maxsize=1024)(_Layout)


def _as_array(name: str, value: object) -> Array:
    try:
        array = to_tensor(value)
        dtype = dtype_of(number_of(array.dtype))
    except (TypeError, ValueError) as error:
        raise invalid(f'input "{name}" is not an array: {error}') from None
    except Error as error:
        code = "too_large" if error.code == "too_large" else "invalid_argument"
        raise Error(f'input "{name}": {error}', code) from None
    _known_types.add(dtype)
    return array.astype(dtype, copy=False)


def small_frame(fields: bytes, inputs: Mapping[str, Any], request_id: int) -> bytes | None:
    """The frame of a request of a few small arrays with nothing else to say, which needs no Inference."""
    if len(inputs) > _MAX_SMALL_INPUTS:
        return None
    signature: list[Any] = []
    contents = []
    for name, value in inputs.items():
        if (
            type(value) is not np.ndarray
            or value.nbytes > wire.INLINE_BYTES
            or value.dtype not in _known_types
        ):
            return None
        signature += name, value.dtype, value.shape
        contents.append(value.tobytes())
    layout = _lay_out(fields, 0, wire.INLINE_BYTES, *signature)
    return layout.pack(layout.head, request_id, layout.pieces[0], b"", *contents)


def _field_if_lent(channel: Channel, name: str, array: Array) -> bytes:
    """An earlier output that comes back as an input, such as a decoder's cache, is read where it lies."""
    size, handle = channel.ledger.lent.get(array.ctypes.data, (0, 0))
    if array.nbytes > size or not array.flags.c_contiguous:
        return b""
    return wire.tensor_field(
        wire.TAG_TENSORS, name, wire.PLACE_HANDLE, number_of(array.dtype), array.shape, handle
    )


class Inference:
    """One request. `fields` are those that many calls have in common, and `varying` the others. It holds on
    to its tensors, so that another thread cannot release them under it."""

    __slots__ = (
        "_arrays",
        "_channel",
        "_fields",
        "_in_place",
        "_layout",
        "_signature",
        "_varying",
        "fed_back",
        "past",
        "stage",
    )

    def __init__(
        self,
        channel: Channel,
        fields: bytes,
        varying: bytes,
        inputs: Mapping[str, Any],
        continues: bool = True,
    ) -> None:
        if len(inputs) > wire.MAX_TENSORS:
            raise Error(f"{len(inputs)} inputs are over the limit of {wire.MAX_TENSORS}", "too_large")
        self.past = None
        if channel.ledger.extents:
            if is_hoarding(channel.ledger):
                varying += wire.TAKES_NO_SLAB
            if continues and (past := find_past(channel.ledger, inputs)):
                self.past, inputs = past, dict(inputs)
                varying += wire.number_field(wire.TAG_PAST, past.handle)
                for name in past.inputs:
                    del inputs[name]
        self.fed_back: list[int] = []
        signature: list[Any] = []
        arrays: list[Array] = []
        in_place: list[object] = []
        for name, value in inputs.items():
            if type(value) is not np.ndarray or value.dtype not in _known_types:
                if isinstance(value, Handle):
                    lease = value._lease_on(channel, f'input "{name}"')
                    varying += wire.tensor_field(
                        wire.TAG_TENSORS, name, wire.PLACE_HANDLE, handle=lease.handle
                    )
                    in_place.append(lease)
                    continue
                value = _as_array(name, value)
            if value.nbytes > wire.INLINE_BYTES and (field := _field_if_lent(channel, name, value)):
                varying += field
                in_place.append(value)
                self.fed_back.append(value.nbytes)
                continue
            signature += name, value.dtype, value.shape
            arrays.append(value)
        self._channel = channel
        self._fields = fields
        self._varying = varying
        self._signature = signature
        self._arrays = arrays
        self._in_place = in_place
        self._layout = _lay_out(fields, _USUAL_ROOM, wire.INLINE_BYTES, *signature)
        self.stage = self._idle_stage() if self._layout.staged else None

    def _idle_stage(self) -> Stage | None:
        """The newest is the likeliest to be in the processor's cache. One that is too small gives way."""
        try:
            stage = self._channel.idle_stages.pop()
        except IndexError:
            return None
        return stage if stage[0].size >= self._layout.staged_size else None

    def lacks_stage(self) -> bool:
        return not self.stage and bool(self._layout.staged)

    def stage_fields(self) -> bytes:
        """Asks for a stage with a quarter to spare, so that slowly growing inputs do not make one each.
        Inputs that cannot travel inline ask for no more than they need, so that a refusal is true of them."""
        size = self._layout.staged_size
        size += size // 4 if size < wire.MAX_REQUEST_BYTES else 0
        return wire.tensor_field(wire.TAG_TENSORS, "", wire.PLACE_NONE, number_of("uint8"), [size])

    def use_stage(self, reply: Reply) -> None:
        lease = reply.lease()
        self.stage = lease, lease.array()

    def do_without_stage(self, refusal: Error) -> None:
        """The large inputs travel inline if they can. Otherwise this raises."""
        if isinstance(refusal, ConnectionLost):
            raise self._channel.lost(cut_off=False) from None
        if (
            refusal.code not in ("overloaded", "too_large")
            or self._layout.staged_size >= wire.MAX_REQUEST_BYTES
        ):
            raise refusal
        self._layout = _lay_out(self._fields, _USUAL_ROOM, math.inf, *self._signature)

    def frame(self, request_id: int) -> bytes:
        layout, arrays, varying, stage = self._layout, self._arrays, self._varying, self.stage
        if self._channel.ledger.ended:
            varying += self._channel.take_releases()
        if len(varying) > _USUAL_ROOM:
            inline_size = wire.INLINE_BYTES if stage else math.inf
            layout = _lay_out(self._fields, wire.align(len(varying)), inline_size, *self._signature)
        if not stage:
            return layout.pack(layout.head, request_id, layout.pieces[0], varying, *map(_to_bytes, arrays))
        for index, offset in layout.staged:
            array = arrays[index]
            np.ndarray(array.shape, array.dtype, stage[1], offset)[...] = array
        fields = wire.NUMBER.pack(stage[0].handle).join(layout.pieces)
        inline = [arrays[index].tobytes() for index in layout.inline]
        return layout.pack(layout.head, request_id, fields, varying, *inline)

    def must_send_past(self, reply: Reply) -> bool:
        """Whether the model is another than the one that made the past, and so needs it as ordinary inputs."""
        return bool(reply.code and self.past) and reply.error().code == "not_found"

    def return_stage(self, stage: Stage) -> None:
        """Only once the reply has come: until then the daemon may be reading the stage."""
        idle = self._channel.idle_stages
        size = stage[0].size + sum(lease.size for lease, _ in idle) if idle else stage[0].size
        if len(idle) < _MAX_IDLE_STAGES and size <= _MAX_IDLE_STAGE_BYTES:
            idle.append(stage)


def output_fields(names: Sequence[str]) -> bytes:
    return b"".join(
        [wire.tensor_field(wire.TAG_OUTPUTS, name, wire.PLACE_NONE) for name in dict.fromkeys(names)]
    )


def lend(reply: Reply, leases: Sequence[tuple[str, Lease]], outputs: dict[str, Any]) -> None:
    """Puts outputs that are in shared memory into `outputs` as plain arrays, with no copy unless the caller holds
    many already. Those that it has just fed back, and their successors, do not count: that is a loop."""
    lent = leases[0][1].ledger.lent
    room = _MAX_LENT_OUTPUTS + 2 * len(reply.fed_back) - len(lent)
    room_bytes = _MAX_LENT_BYTES + 2 * sum(reply.fed_back) - sum(size for size, _ in lent.copy().values())
    for name, lease in leases:
        if room > 0 and room_bytes > 0:
            lent[lease.address] = lease.size, lease.handle
            outputs[name] = lease.array()
            room, room_bytes = room - 1, room_bytes - lease.size
        else:
            outputs[name] = lease.array().copy()
