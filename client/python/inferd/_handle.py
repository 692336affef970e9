"""What the blocking and the asyncio tensor have in common."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from . import _wire as wire
from ._channel import Channel
from ._dtypes import Array, number_of
from ._errors import Error, invalid
from ._memory import Lease

Shape = SupportsIndex | Iterable[SupportsIndex]


def _dims(shape: Shape) -> list[int]:
    try:
        return [operator.index(dim) for dim in (shape if isinstance(shape, Iterable) else [shape])]
    except TypeError:
        raise invalid(f"a shape holds integers, not {shape!r}") from None


def create_fields(shape: Shape, dtype: npt.DTypeLike) -> bytes:
    return wire.tensor_field(wire.TAG_TENSORS, "", wire.PLACE_NONE, number_of(dtype), _dims(shape))


class Handle:
    """A tensor in memory shared with the daemon."""

    def __init__(self, lease: Lease) -> None:
        self._lease: Lease | None = lease
        self.shape = lease.shape
        self.dtype: np.dtype[Any] = lease.dtype
        self.nbytes = lease.size

    def numpy(self) -> Array:
        """The tensor's own bytes. The array stays valid after the tensor is released or the client closed."""
        return self._live_lease("numpy()").array()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        state = "" if self._lease else ", released"
        return f"<inferd.{type(self).__name__} {self.dtype} {list(self.shape)}{state}>"

    def _live_lease(self, what: str) -> Lease:
        lease = self._lease
        if lease is None:
            raise Error(f"{what}: the tensor has been released", "not_found")
        return lease

    def _lease_on(self, channel: Channel, what: str) -> Lease:
        lease = self._live_lease(what)
        if lease.ledger is not channel.ledger or not channel.is_usable():
            raise Error(
                f"{what}: the tensor belongs to another connection, or to one that has ended", "not_found"
            )
        return lease

    def _reshape_fields(self, channel: Channel, shape: Shape, more: tuple[int, ...]) -> bytes:
        handle = self._lease_on(channel, "reshape").handle
        return wire.tensor_field(
            wire.TAG_TENSORS, "", wire.PLACE_HANDLE, shape=_dims(shape) + _dims(more), handle=handle
        )
