"""Prints the manual's table, and draws its chart, from several runs of `bench.py --json` with and without `--sass`.

python3 chart.py OUT.svg RUN.json...
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

COLUMNS = {"PTX": "PTX", "SASS": "SASS", "Intel": "Intel", "PoCL": "PoCL", "native": "Plain C"}
BARS = {"PTX": ("Softwarp, from PTX", "#2f6fde"), "SASS": ("Softwarp, from SASS", "#e58a1f")}
MEAN = "geometric mean"
LEFT, TOP, ROW, UNIT, LONGEST = 140, 52, 26, 220, 2.5


def medians(runs):
    """By row and column: ratios, the seconds of PTX as `time`, and the seconds of compiling as a row."""
    values = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for column, ratios in run["ratio"].items():
            for kernel, ratio in {**ratios, MEAN: run["geometric_mean"][column]}.items():
                values[kernel][column].append(ratio)
            values["compiling"][column].append(run["compile_seconds"][column])
        for kernel, seconds in run["seconds"].get("PTX", {}).items():
            values[kernel]["time"].append(seconds)
    return {row: {column: median(each) for column, each in cells.items()} for row, cells in values.items()}


def table(rows):
    names = {
        MEAN: "**Geometric mean**",
        "compiling": "Compiling all, in seconds",
        "empty": "`empty` (not in the mean)",
    }
    yield f"| Kernel | Time as PTX | {' | '.join(COLUMNS.values())} |"
    yield "| --- " * (2 + len(COLUMNS)) + "|"
    for row, cells in rows.items():
        seconds = cells.get("time", 0)
        time = f"{seconds * 1e3:.2f} ms" if seconds > 1e-4 else f"{seconds * 1e6:.1f} µs" if seconds else ""
        yield f"| {names.get(row, f'`{row}`')} | {time} | {' | '.join(f'{cells[name]:.2f}' for name in COLUMNS)} |"


def chart(rows):
    rows = {row: cells for row, cells in rows.items() if row not in ("empty", "compiling")}
    bottom, peer = TOP + ROW * len(rows), LEFT + UNIT
    size = f'width="{LEFT + UNIT * LONGEST + 40:.0f}" height="{bottom + 26}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield f'<rect {size} fill="#fff"/>'
    yield f'<text x="{LEFT}" y="18" font-size="14">Time over the faster of Intel OpenCL and PoCL (lower is better)</text>'
    for index, (column, (label, colour)) in enumerate(BARS.items()):
        yield f'<text x="{LEFT + 160 * index}" y="38" fill="{colour}">■ {label}</text>'
        for place, cells in enumerate(rows.values()):
            y, width = TOP + ROW * place + 11 * index, UNIT * min(cells[column], LONGEST)
            yield f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="10" fill="{colour}"/>'
            yield f'<text x="{LEFT + width + 4:.0f}" y="{y + 9}" font-size="10">{cells[column]:.2f}</text>'
    for place, row in enumerate(rows):
        weight = "bold" if row == MEAN else "normal"
        yield f'<text x="{LEFT - 8}" y="{TOP + ROW * place + 15}" text-anchor="end" font-weight="{weight}">{row}</text>'
    yield f'<path d="M{peer} {TOP - 6}V{bottom + 2}" stroke="#555" stroke-dasharray="3"/>'
    yield f'<text x="{peer}" y="{bottom + 16}" text-anchor="middle">the faster peer</text></svg>'


rows = medians([json.loads(Path(path).read_text()) for path in sys.argv[2:]])
Path(sys.argv[1]).write_text("\n".join(chart(rows)) + "\n")
print("\n".join(table(rows)))
