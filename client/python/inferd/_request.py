"""The arguments and the result of infer(), for the blocking and the asyncio client alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _wire as wire
from ._channel import Channel, Reply
from ._errors import invalid
from ._handle import Handle
from ._infer import lend, output_fields
from ._memory import Lease
from ._packed import unpack

# The daemon reports a missed deadline itself. This much later, we conclude that it has stopped.
GRACE_S = 2.0


class Outputs(dict[str, Any]):
    """The outputs by name, and how many seconds the request spent queued and computing."""

    __slots__ = ("compute_time", "queue_time")
    queue_time: float
    compute_time: float


@functools.lru_cache(maxsize=256)
def _plain_fields(model: str, version: int | None, outputs: tuple[str, ...], keep: bool) -> bytes:
    flags = wire.number_field(wire.TAG_FLAGS, wire.FLAG_KEEP) if keep else wire.TAKES_SLAB
    return wire.model_fields(model, version) + flags + output_fields(outputs)


def require_mapping(inputs: object) -> None:
    if not isinstance(inputs, Mapping):
        raise invalid(f"inputs are a mapping from names to arrays, not {type(inputs).__name__}")


def infer_fields(
    model: str,
    version: int | None,
    inputs: object,
    outputs: Sequence[str] | None,
    keep: bool,
) -> bytes:
    if type(inputs) is not dict:
        require_mapping(inputs)
    if isinstance(outputs, str):
        outputs = [outputs]
    return _plain_fields(model, version, tuple(outputs) if outputs else (), keep)


def into_fields(channel: Channel, outputs: Sequence[str] | None, into: Mapping[str, Handle]) -> bytes:
    """Selects `outputs`, and after them the other names of `into`."""
    parts = []
    for name in dict.fromkeys([*([outputs] if isinstance(outputs, str) else outputs or ()), *into]):
        tensor = into.get(name)
        if name not in into:
            parts.append(output_fields([name]))
        elif isinstance(tensor, Handle):
            handle = tensor._lease_on(channel, f'output "{name}"').handle
            parts.append(wire.tensor_field(wire.TAG_OUTPUTS, name, wire.PLACE_HANDLE, handle=handle))
        else:
            raise invalid(f'output "{name}" can go into a tensor, but not into {type(tensor).__name__}')
    return b"".join(parts)


def read_outputs(
    reply: Reply, keep: Callable[[Lease], Handle] | None, into: Mapping[str, Handle] | None
) -> Outputs:
    outputs = Outputs(reply.tensors)
    leases: Sequence[tuple[str, Lease]] = reply.leases
    if keep:
        outputs.update((name, keep(lease)) for name, lease in leases if name not in reply.packed)
        leases = [(name, lease) for name, lease in leases if name in reply.packed]
    if leases:
        lend(reply, leases, outputs)
    for name in reply.packed:
        outputs[name] = unpack(outputs[name])
    if into:
        outputs.update(into)
    outputs.queue_time = reply.queue_ns * 1e-9
    outputs.compute_time = reply.compute_ns * 1e-9
    return outputs
