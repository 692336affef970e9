"""Indexes a folder of Markdown pages, and finds the passages that answer a question.

Usage: search_docs.py FOLDER QUESTION    The daemon serves an "embedder" and a "reranker": see docs/developing/text.md.
"""

import re
import sys
from pathlib import Path

import inferd

CANDIDATES = 40
SHOWN = 3


def passages(folder: Path) -> list[tuple[str, str]]:
    """Each paragraph or row of a table, with its page and heading."""
    found = []
    for page in sorted(folder.rglob("*.md")):
        heading = ""
        for block in re.split(r"\n\n|\n(?=\| )", page.read_text(encoding="utf-8")):
            if block.startswith("#"):
                heading = block.lstrip("# ")
            elif len(block.split()) > 10 and not block.startswith("```"):
                found.append((f"{page.name}: {heading}", " ".join(block.split())))
    return found


def main(folder: Path, question: str) -> None:
    places, texts = zip(*passages(folder))
    with inferd.Client() as client:
        index = client.embed("embedder", texts, normalize=True)
        nearest = (index @ client.embed("embedder", question, normalize=True)).argsort()[::-1][:CANDIDATES]
        scores = client.rerank("reranker", question, [texts[each] for each in nearest])
    for score, each in sorted(zip(scores, nearest), reverse=True)[:SHOWN]:
        print(f"{score:.3f}  {places[each]}\n       {texts[each][:200]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
