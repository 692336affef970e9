"""Copies large inputs with two threads. One core reaches only about half of the memory's bandwidth."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from ._dtypes import Array

# Starting a thread takes as long as copying about a megabyte.
SPLIT_FROM_BYTES = 8 << 20

Copies = Sequence[tuple[Array, Array]]  # Each is a destination and a source of one shape and type.


def copy_each(copies: Copies) -> None:
    for destination, source in copies:
        destination[...] = source


def _halves(array: Array) -> tuple[Array, Array]:
    array = array.squeeze()
    return array[: len(array) // 2], array[len(array) // 2 :]


def copy_in_halves(copies: Copies) -> None:
    """For arrays of more than one element. NumPy lets go of the GIL while it copies."""
    first, second = zip(*(zip(_halves(destination), _halves(source)) for destination, source in copies))
    helper = threading.Thread(target=copy_each, args=(second,), name="inferd copy")
    try:
        helper.start()
    except RuntimeError:  # The process may have no more threads, or is ending.
        copy_each(copies)
        return
    copy_each(first)
    helper.join()
