"""Writes a tokeniser of each family, with few pieces. Usage: seeds_tokenizer_file.py DIR"""

import json
import sys
from pathlib import Path

from text.samples import FAMILIES

for name, build in FAMILIES.items():
    file = json.loads(build().to_str())
    model = file["model"]
    if "merges" in model:
        model["merges"] = model["merges"][:4]
        prefix = model["continuing_subword_prefix"] or ""
        merged = [piece for a, b in model["merges"] for piece in (a, b, a + b.removeprefix(prefix))]
        model["vocab"] = {piece: index for index, piece in enumerate(["<unk>", "<0x65>", "e", "r", *merged])}
    else:
        model["vocab"] = model["vocab"][:20] if "unk_id" in model else dict(list(model["vocab"].items())[:20])
    Path(sys.argv[1], f"{name}.json").write_text(json.dumps(file, separators=(",", ":")))
