"""Memory shared with the daemon, kept alive and unchanged for as long as any array refers to it."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import weakref
from collections import deque
from typing import Any, ClassVar

import numpy as np

from ._dtypes import Array
from ._errors import from_os_error

# Not the mmap module, which holds a descriptor open for each mapping.
_libc = ctypes.PyDLL(None, use_errno=True)
_POINTER, _SIZE, _INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_libc.mmap.argtypes = [_POINTER, _SIZE, _INT, _INT, _INT, ctypes.c_long]
_libc.mremap.argtypes = [_POINTER, _SIZE, _SIZE, _INT, _POINTER]
_libc.munmap.argtypes = [_POINTER, _SIZE]
_libc.mmap.restype = _libc.mremap.restype = ctypes.c_ssize_t
_MREMAP_MAYMOVE_FIXED = 3
_MAP_NORESERVE = 0x4000


def _map(size: int, flags: int, fd: int) -> int:
    address: int = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, 0)
    if address == -1:
        number = ctypes.get_errno()
        raise from_os_error(OSError(number, os.strerror(number)), f"cannot map {size} bytes")
    return address


class Mapping:
    """One of the daemon's buffers."""

    address = 0
    _unmap = _libc.munmap  # The module's globals can be gone when the last one dies.

    def __init__(self, fd: int, size: int, private: bool = False) -> None:
        self.size = size
        self.address = _map(size, mmap.MAP_PRIVATE | _MAP_NORESERVE if private else mmap.MAP_SHARED, fd)

    def __del__(self) -> None:
        if self.address:
            self._unmap(self.address, self.size)


class Ledger:
    """A connection's handles. A finaliser can run anywhere, so it takes no lock and only leaves a note."""

    def __init__(self) -> None:
        self.ended: deque[tuple[int, bool]] = deque()  # Each handle, and whether to discard its buffer.
        # The size and handle of each output that was returned as a plain array, by its address.
        self.lent: dict[int, tuple[int, int]] = {}
        # The extents of slabs by their address, and the name of the first input of each kind of slab.
        self.extents: dict[int, weakref.ref[Any]] = {}
        self.first_caches: frozenset[str] = frozenset()


class Lease:
    """One handle. Each array on its bytes refers to it, and the handle is released after the last one."""

    discard = False
    alive: ClassVar[dict[int, weakref.ref[Lease]]] = {}

    def __init__(
        self,
        ledger: Ledger,
        handle: int,
        mapping: Mapping,
        offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
    ) -> None:
        self.ledger = ledger
        self.handle = handle
        self._mapping = mapping
        self.address = mapping.address + offset
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape) * dtype.itemsize
        self.alive[id(self)] = weakref.ref(self)
        if offset + self.size > mapping.size:
            raise ValueError("a tensor lies outside its buffer")

    def __del__(self) -> None:
        self.alive.pop(id(self), None)
        self.ledger.lent.pop(self.address, None)
        self.ledger.ended.append((self.handle, self.discard))

    @property
    def __array_interface__(self) -> dict[str, object]:
        return {"version": 3, "typestr": "|u1", "shape": (self.size,), "data": (self.address, False)}

    def array(self) -> Array:
        return np.ndarray(self.shape, self.dtype, np.asarray(self))

    def make_private(self) -> None:
        """Puts a private copy of the pages in their place, under the arrays that point into them."""
        start = self.address - self.address % mmap.PAGESIZE
        size = self.address + self.size - start
        copy = _map(size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1)
        ctypes.memmove(copy, start, size)
        if _libc.mremap(copy, size, size, _MREMAP_MAYMOVE_FIXED, start) == -1:
            _libc.munmap(copy, size)


def _before_fork() -> None:
    """The child will see these bytes after the parent has let go of them, so the daemon must not reuse them.
    And a returned array must be copied on write across the fork, as any other array is."""
    for reference in Lease.alive.copy().values():
        if lease := reference():
            lease.discard = True
            if lease.ledger.lent.pop(lease.address, None):
                lease.make_private()


os.register_at_fork(before=_before_fork)
