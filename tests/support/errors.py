"""Catches the error that a test expects."""

from collections.abc import Callable
from typing import Any

import inferd


def failure(call: Callable[..., object], *arguments: Any, **options: Any) -> inferd.Error:
    """Unlike pytest.raises(), it makes no reference cycle that would keep the call's objects alive."""
    try:
        call(*arguments, **options)
    except inferd.Error as error:
        return error
    raise AssertionError("the call did not fail")
