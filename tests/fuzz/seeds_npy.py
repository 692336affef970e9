"""Writes .npy files of each version, layout and byte order. Usage: seeds_npy.py DIR"""

import sys
from pathlib import Path

import numpy as np

block = np.arange(24).reshape(2, 3, 4)
ARRAYS = [block.astype("f4"), block.T.astype(">i2"), block[:, :0] > 0, np.array(1.5), np.zeros(1, "f4,u1")]

for number, array in enumerate(ARRAYS):
    with Path(sys.argv[1], f"{number}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, (1 + number % 3, 0))
