"""The README's charts, as small SVG files that read on light and dark pages."""

from __future__ import annotations

import math
from collections.abc import Mapping
from html import escape
from pathlib import Path

from bench.report import Table

WIDTH = 720
COLOURS = {"inferd": "#0b6bcb", "ONNX Runtime": "#e08a1e", "OpenVINO": "#8a94a0"}
TITLES = {
    "resnet50": "ResNet-50",
    "resnet18": "ResNet-18",
    "mobilenetv2": "MobileNetV2",
    "minilm": "MiniLM",
    "bert": "BERT-base",
}


def label(x: float, y: float, text: str, anchor: str = "start", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{extra}>{escape(text)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def document(title: str, subtitle: str, names: list[str], height: float, body: list[str]) -> str:
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:.0f}" '
        f'viewBox="0 0 {WIDTH} {height:.0f}" font-family="sans-serif" font-size="12" fill="#24292f">',
        f"<title>{escape(title)}</title>",
        box(0, 0, WIDTH, height, "#fff"),
        label(16, 26, title, extra=' font-size="15" font-weight="bold"'),
        label(16, 44, subtitle, extra=' fill="#57606a"'),
    ]
    for index, name in enumerate(names):
        where = "through the socket" if name == "inferd" else "in-process"
        head += [
            box(16 + 210 * index, 57, 11, 11, COLOURS[name]),
            label(32 + 210 * index, 67, f"{name}, {where}"),
        ]
    return "\n".join([*head, *body, "</svg>\n"])


def suite_chart(table: Table, machine: str) -> str:
    """Bars of time, with each case scaled to its slowest contender. A peer shows its faster entry."""
    body, y = [], 86
    for row in table.rows:
        times = {name: min(row[entry] for entry in row if entry.split(",")[0] == name) for name in COLOURS}
        slowest = max(times.values())
        body += [
            label(16, y + 18, TITLES[row["model"]], extra=' font-weight="bold"'),
            label(16, y + 33, row["case"]),
        ]
        body.append(
            label(WIDTH - 16, y + 26, f"{row['speed-up']:.2f}x", "end", ' font-size="15" font-weight="bold"')
        )
        for name, colour in COLOURS.items():
            length = 450 * times[name] / slowest
            body += [
                box(120, y, length, 12, colour),
                label(126 + length, y + 10, f"{float(f'{times[name]:.3g}'):g} ms", extra=' font-size="11"'),
            ]
            y += 14
        y += 12
    return document(
        "Time for one call in f32, and speed-up over the faster peer", machine, list(COLOURS), y + 4, body
    )


def curve_chart(table: Table, machine: str) -> str:
    """Latency, on a logarithmic axis, against the throughput reached."""
    left, right, top, bottom = 64, WIDTH - 24, 90, 340
    most: float = 1.05 * max(row["answers/s"] for row in table.rows)
    ticks = [step * 10.0**power for power in range(-3, 7) for step in (1, 2, 5)]
    lowest = max(tick for tick in ticks if tick <= min(row["p50"] for row in table.rows))
    highest = min(tick for tick in ticks if tick > max(row["p99"] for row in table.rows))

    def x_of(rate: float) -> float:
        return left + (right - left) * rate / most

    def y_of(latency_ms: float) -> float:
        return bottom - (bottom - top) * math.log(latency_ms / lowest, highest / lowest)

    body = [label((left + right) / 2, bottom + 38, "answers a second", "middle")]
    for tick in ticks[ticks.index(lowest) : ticks.index(highest) + 1]:
        body += [
            box(left, y_of(tick), right - left, 1, "#d8dee4"),
            label(left - 6, y_of(tick) + 4, f"{tick:g} ms", "end"),
        ]
    for rate in range(0, int(most), max(1, int(float(f"{most / 7:.1g}")))):
        body.append(label(x_of(rate), bottom + 18, str(rate), "middle"))
    names = list(dict.fromkeys(row["runtime"] for row in table.rows))
    for name in names:
        for percentile, dashes in (("p50", ""), ("p99", ' stroke-dasharray="5 4"')):
            rows = [row for row in table.rows if row["runtime"] == name]
            points = " ".join(f"{x_of(row['answers/s']):.0f},{y_of(row[percentile]):.0f}" for row in rows)
            body.append(
                f'<polyline points="{points}" fill="none" stroke="{COLOURS[name]}" stroke-width="2"{dashes}/>'
            )
    title = "MiniLM, 4 to 32 tokens: latency against throughput (p50 solid, p99 dashed)"
    return document(title, machine, names, bottom + 50, body)


def draw(tables: Mapping[str, Table], machine: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for scenario, chart, file in (
        ("f32", suite_chart, "suite.svg"),
        ("curve", curve_chart, "latency-throughput.svg"),
    ):
        if scenario in tables and tables[scenario].rows:
            (folder / file).write_text(chart(tables[scenario], machine))
