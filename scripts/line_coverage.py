"""Sums gcov's counts by folder, and lists each file's in BUILD/files.txt. Usage: line_coverage.py BUILD"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

PRODUCT = ("base/", "mem/", "proto/", "engine/", "daemon/", "client/")


def lines_reached(build: Path) -> dict[str, dict[int, bool]]:
    """A line counts once, however many objects hold it."""
    reached: dict[str, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for notes in build.rglob("*.gcno"):
        report = subprocess.run(["gcov", "--json-format", "--stdout", notes], capture_output=True, check=True)
        for source in json.loads(report.stdout)["files"]:
            name = source["file"].removeprefix("./")
            for line in source["lines"] if name.startswith(PRODUCT) else ():
                reached[name][line["line_number"]] |= line["count"] > 0
    return reached


def row(name: str, lines: list[bool]) -> str:
    return f"{100 * sum(lines) / len(lines):5.1f}% of {len(lines):6} lines  {name}"


def main(build: Path) -> None:
    files = {name: list(lines.values()) for name, lines in sorted(lines_reached(build).items())}
    (build / "files.txt").write_text("".join(row(name, lines) + "\n" for name, lines in files.items()))
    for folder in (*PRODUCT, ""):
        print(
            row(
                folder or "in all",
                [line for name in files if name.startswith(folder) for line in files[name]],
            )
        )
    print(f"Each file's figure is in {build}/files.txt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
