"""What a scenario is given and what it returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.daemon_process import Daemon

Row = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    build: Path
    against: Path | None
    threads: int
    seconds: float  # For one case of the suite. Other scenarios take a share of it.
    models: list[str]
    sentences: Path | None = None

    def daemon(self, threads: bool = True, flags: Sequence[str] = (), **options: Any) -> Daemon:
        budget = ["--threads", self.threads] if threads else []
        return Daemon(*budget, *flags, **{"build": self.build, **options})

    def wants(self, model: str) -> bool:
        return not self.models or model in self.models


@dataclass
class Table:
    title: str
    rows: list[Row] = field(default_factory=list)
    targets: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def at_least(self, what: str, measured: float, bound: float) -> None:
        self.targets.append({"what": what, "measured": measured, "at least": bound, "met": measured >= bound})

    def at_most(self, what: str, measured: float, bound: float) -> None:
        self.targets.append({"what": what, "measured": measured, "at most": bound, "met": measured <= bound})

    def markdown(self) -> str:
        lines = [f"## {self.title}", "", *markdown_rows(self.rows), ""]
        for target in self.targets:
            side = "at least" if "at least" in target else "at most"
            verdict = "met" if target["met"] else "MISSED"
            lines.append(
                f"- {target['what']}: {cell(target['measured'])} ({side} {target[side]:g}: {verdict})"
            )
        return "\n".join([*lines, *(f"- {note}" for note in self.notes), ""])


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3f}" if abs(value) < 1 else f"{value:.2f}"
    return "" if value is None else str(value)


def markdown_rows(rows: list[Row]) -> list[str]:
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [name, *(cell(row.get(name)) for row in rows)]
        width = max(3, *map(len, cells))
        numeric = not any(isinstance(row.get(name), str) for row in rows)
        cells.insert(1, "-" * (width - 1) + (":" if numeric else "-"))
        columns.append([text.rjust(width) if numeric else text.ljust(width) for text in cells])
    return ["| " + " | ".join(line) + " |" for line in zip(*columns)]
