"""Writes odd texts, each after two bytes of options. Usage: seeds_tokenizer_text.py DIR"""

import random
import sys
from pathlib import Path

from text.samples import odd_text

rng = random.Random(1)
for number in range(32):
    text = odd_text(rng, 12) + " [M] Ab  <m> aab"
    Path(sys.argv[1], str(number)).write_bytes(bytes([number, number]) + text.encode())
