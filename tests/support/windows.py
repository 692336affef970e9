"""Random geometry for the tests of convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from support.draw import Draw
from support.graphs import Array

# Either side of the vector widths and of the panels.
CHANNELS = (1, 2, 3, 4, 5, 8, 15, 16, 17, 24, 32, 33, 64, 70)


@dataclass
class Window:
    sizes: list[int]
    kernel: list[int]
    attributes: dict[str, Any]


def draw_window(draw: Draw, *, dilated: bool = True, wide_pads: bool = True) -> Window:
    """`wide_pads` allows windows that lie wholly in the padding."""
    rank = draw.choice([1, 2, 2, 2, 3])
    automatic = draw.choice([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])
    kernel = [draw.choice([1, 2, 3, 3, 5 if rank < 3 else 1]) for _ in range(rank)]
    strides = [draw.choice([1, 1, 2, 3]) for _ in kernel]
    dilations = [draw.choice([1, 1, 2, 4]) if dilated and not automatic else 1 for _ in kernel]
    extents = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    sizes = [extent + draw.integer(0, {1: draw.choice([9, 700]), 2: 24, 3: 4}[rank]) for extent in extents]
    attributes: dict[str, Any] = {"strides": strides, "dilations": dilations if dilated else None}
    if automatic:
        attributes["auto_pad"] = automatic
        attributes["strides"] = [min(stride, taps) for stride, taps in zip(strides, kernel, strict=True)]
    elif draw.chance(0.8):
        attributes["pads"] = [draw.integer(0, taps + 1 if wide_pads else taps - 1) for taps in kernel * 2]
    return Window(sizes, kernel, attributes)


def draw_channels(draw: Draw) -> tuple[int, int, int]:
    """The groups, and the inputs and outputs of one."""
    if draw.chance(0.25):
        return draw.choice(CHANNELS), 1, draw.choice([1, 1, 1, 2])
    return draw.choice([1, 1, 1, 2, 3]), draw.choice(CHANNELS), draw.choice(CHANNELS)


def draw_weights(draw: Draw, shape: Sequence[int]) -> Array:
    """Scaled so that the outputs are about as large as the inputs."""
    return draw.array(shape) / np.float32(math.sqrt(math.prod(shape[1:])))
