"""A decoder's keys and values, which the daemon extends in place when they come back as the next past.

They lie in a slab, with room after each head's tokens. Each reply's arrays get a private mapping of it, so a
write to one changes neither the slab nor another reply's arrays. The kernel knows which pages have been
written; arrays with such a page travel as any other input does.
"""

from __future__ import annotations

import functools
import json
import math
import mmap
import os
import weakref
from collections.abc import Mapping as AnyMapping
from typing import Any, NamedTuple, cast

import numpy as np

from ._dtypes import Array
from ._memory import Lease, Ledger, Mapping

# Each slab holds a descriptor, and each extent a mapping. A caller that hoards more gets ordinary arrays.
MAX_SLABS = 32
_MAX_EXTENTS = 4096

# The highest byte of an entry of /proc/self/pagemap, for a page that is absent or still the file's.
_IN_USE, _OF_FILE = 0xC0, 0x20
_UNWRITTEN = bytes(byte for byte in range(256) if byte & _OF_FILE or not byte & _IN_USE)


class Ports(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    order: list[str]  # Of all the reply's outputs.


@functools.lru_cache(maxsize=64)
def ports_of(text: bytes) -> Ports:
    named = json.loads(text[:-1].decode("utf-8", "surrogateescape"))
    return Ports(named["inputs"], named["outputs"], named["order"])


class SlabFile:
    """Takes over the descriptor."""

    _close = staticmethod(os.close)  # The module's globals can be gone when the last one dies.

    def __init__(self, fd: int) -> None:
        self.fd = fd

    def __del__(self) -> None:
        self._close(self.fd)


class Extent(Lease):
    """The first tokens of a slab of the shape [cache, batch, head, capacity, size]."""

    def __init__(
        self, ledger: Ledger, handle: int, buffer: int, file: SlabFile, shape: tuple[int, ...]
    ) -> None:
        mapping = Mapping(file.fd, 4 * math.prod(shape), private=True)
        super().__init__(ledger, handle, mapping, 0, np.dtype(np.float32), shape)
        self.buffer = buffer

    def __del__(self) -> None:
        if hasattr(self, "ledger"):
            self.ledger.extents.pop(self.address, None)
            super().__del__()

    def lend(self, ports: Ports, length: int, others: dict[str, Any]) -> dict[str, Any]:
        """All the reply's outputs, in their order."""
        arrays = list(self.array()[:, :, :, :length])
        self.inputs = ports.inputs
        self._given = list(map(weakref.ref, arrays))
        self._form = arrays[0].shape, arrays[0].strides, self.dtype
        self.ledger.extents[self.address] = weakref.ref(self)
        self.ledger.first_caches = self.ledger.first_caches | {ports.inputs[0]}
        outputs = dict.fromkeys(ports.order)
        outputs.update(others)
        outputs.update(zip(ports.outputs, arrays))
        return outputs

    def is_whole_in(self, inputs: AnyMapping[str, Any]) -> bool:
        """Whether each cache is fed its own part. That may have been through another library and back."""
        for index, (name, given) in enumerate(zip(self.inputs, self._given)):
            array = inputs.get(name)
            if type(array) is not np.ndarray or (array.shape, array.strides, array.dtype) != self._form:
                return False
            if array is not given() and _address(array) != self.address + index * (
                self.size // self.shape[0]
            ):
                return False
        return True

    def is_unwritten(self) -> bool:
        size = 8 * -(-self.size // mmap.PAGESIZE)
        try:
            with open("/proc/self/pagemap", "rb", buffering=0) as pages:
                entries = os.pread(pages.fileno(), size, self.address // mmap.PAGESIZE * 8)
        except OSError:
            return False
        return len(entries) == size and not entries[7::8].translate(None, _UNWRITTEN)


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def find_past(ledger: Ledger, inputs: AnyMapping[str, Any]) -> Extent | None:
    """The extent that these inputs hold all of, just as it was given."""
    for name in ledger.first_caches:
        array = inputs.get(name)
        reference = ledger.extents.get(_address(array)) if type(array) is np.ndarray else None
        if reference and (extent := reference()) and extent.is_whole_in(inputs) and extent.is_unwritten():
            return cast(Extent, extent)
    return None


def is_hoarding(ledger: Ledger) -> bool:
    extents = ledger.extents
    if len(extents) < MAX_SLABS:
        return False
    slabs = {extent.buffer for reference in extents.copy().values() if (extent := reference())}
    return len(slabs) >= MAX_SLABS or len(extents) >= _MAX_EXTENTS
