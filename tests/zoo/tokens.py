"""Tokenises batches of texts with a publisher's tokenizer, in the exporters' environment."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence

import numpy as np

from zoo import CACHE, ROOT, Feed

Text = str | tuple[str, str]
FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def tokenize(repository: str, batches: Sequence[Sequence[Text]], max_tokens: int = 512) -> list[Feed]:
    """Each batch is padded to its longest text. A tuple is a pair."""
    subprocess.run([ROOT / "scripts/deps.sh", "models"], check=True)
    command = [str(CACHE / "venv-models/bin/python"), "-m", "zoo.tokens", repository, str(max_tokens)]
    reply = subprocess.check_output(command, input=json.dumps(batches), cwd=ROOT / "tests", text=True)
    return [{name: np.array(rows, np.int64) for name, rows in feed.items()} for feed in json.loads(reply)]


def main() -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(sys.argv[1])
    tokenizer.enable_truncation(int(sys.argv[2]))
    tokenizer.enable_padding()
    feeds = []
    for batch in json.load(sys.stdin):
        encodings = tokenizer.encode_batch([text if isinstance(text, str) else tuple(text) for text in batch])
        feeds.append({name: [getattr(each, field) for each in encodings] for name, field in FIELDS.items()})
    json.dump(feeds, sys.stdout)


if __name__ == "__main__":
    main()
