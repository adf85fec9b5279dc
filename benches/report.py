"""Rewrite the tables of docs/performance.md and its chart from results.json: python report.py"""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

import race

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benches" / "results.json"
PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "performance.svg"
TITLES = {
    "tenon": "Tenon",
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "litert": "LiteRT",
    "tf": "TensorFlow",
}
COLOURS = {"tenon": "#c2571a", "openvino": "#2f6690", "onnxruntime": "#7fb0cf", "litert": "#b4b9be"}

# Named figures for each model.
Part = dict[str, dict[str, float]]


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def by_time(part: Part) -> Part:
    return dict(sorted(part.items(), key=lambda item: item[1]["tenon"]))


def times_table(part: Part) -> str:
    names = [name for name in TITLES if any(name in times for times in part.values())]
    rows = [
        [
            model,
            *(number(times[name]) if name in times else "fails" for name in names),
            f"{race.ratio(times):.2f}",
        ]
        for model, times in by_time(part).items()
    ]
    mean = statistics.geometric_mean(map(race.ratio, part.values()))
    rows.append(["**Geometric mean**", *[""] * len(names), f"**{mean:.2f}**"])
    return table(["Model", *(TITLES[name] for name in names), "Ratio"], rows)


def figures_table(part: Part, heads: dict[str, str]) -> str:
    rows = ([model, *(number(row[key]) for key in heads)] for model, row in part.items())
    return table(["Model", *heads.values()], rows)


def section(name: str, part: Any) -> str:
    match name:
        case "processor":
            return f"Measured on two cores of {part}."
        case "latency":
            return (
                f"{times_table(part)}\n\n![Time per run for each runtime and model]({CHART.name})"
            )
        case "footprint":
            heads = {
                "first_s": "First result, s",
                "weights_mib": "Weights, MiB",
                "peak_mib": "Peak memory, MiB",
            }
            return figures_table(part, heads)
        case "lengths":
            heads = {
                "fixed_ms": "Repeated, ms",
                "changing_ms": "Changing, ms",
                "first_mib": "Memory at first, MiB",
                "last_mib": "At last, MiB",
            }
            return figures_table(part, heads)
        case _:
            return times_table(part)


def chart(part: Part) -> str:
    """A bar for each runtime and model, as a share of that model's slowest."""
    left, span, bar, top = 130, 480, 12, 56
    group = bar * len(COLOURS) + 12
    height = top + group * len(part)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'

    def box(x: float, y: float, width: float, colour: str) -> str:
        return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{bar - 1}" fill="{colour}"/>'

    title = "Milliseconds a run, at batch 1 on two threads (shorter is faster)"
    shapes = [text(left, 18, title, 'font-size="14"')]
    for index, (name, colour) in enumerate(COLOURS.items()):
        x = left + 120 * index
        shapes += [box(x, 30, bar, colour), text(x + 17, 40, TITLES[name])]
    for row, (model, times) in enumerate(by_time(part).items()):
        shown = {name: times[name] for name in COLOURS if name in times}
        y = top + row * group
        shapes.append(text(left - 10, y + 28, model, 'text-anchor="end" font-size="13"'))
        for index, (name, ms) in enumerate(shown.items()):
            width = span * ms / max(shown.values())
            shapes.append(box(left, y + index * bar, width, COLOURS[name]))
            shapes.append(text(left + width + 5, y + index * bar + 10, number(ms)))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + span + 60}" height="{height}" '
        'font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *shapes, "</svg>\n"])


def load() -> dict[str, Any]:
    return dict(json.loads(RESULTS.read_text())) if RESULTS.exists() else {}


def write(results: dict[str, Any]) -> None:
    """Save the results, and put each part between its two comments in the page."""

    def fill(match: re.Match[str]) -> str:
        name = match[1]
        body = section(name, results[name]) if name in results else "Not measured."
        return f"<!-- {name} -->\n{body}\n<!-- end -->"

    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    PAGE.write_text(re.sub(r"(?s)<!-- ([\w-]+) -->.*?<!-- end -->", fill, PAGE.read_text()))
    if "latency" in results:
        CHART.write_text(chart(results["latency"]))


if __name__ == "__main__":
    write(load())
