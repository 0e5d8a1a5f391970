"""Draws our kernels beside the vendor's, as SVG on standard output, with a panel for each benchmark."""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

WIDTH, MARGIN, BARS_LEFT, MAX_BAR = 760, 20, 190, 400
BAR, ROW, HEADING, LEGEND = 14, 42, 34, 40

STYLE = """
text { font: 13px sans-serif; fill: #1f2328 }
.strong { font-weight: bold } .paper { fill: #ffffff } .native { fill: #0969da } .vendor { fill: #9aa4af }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } .native { fill: #58a6ff } .vendor { fill: #6e7681 }
}
"""


def milliseconds(bench: dict[str, Any], kernels: str) -> dict[str, float]:
    """Of the first variant with exact ILU(0) and these kernels."""
    for variant in bench["variants"]:
        if (variant["pc"], variant["kernels"]) == ("bilu0", kernels):
            time = {name: 1e3 * each["seconds"] for name, each in variant["measurements"].items()}
            return {
                "Product": time["product"],
                "Scatter + factorisation": time["scatter"] + time["pc_setup"],
                "ILU(0) apply": time["pc_apply"],
                "Iteration": 1e3 * variant["seconds"]["iteration"],
            }
    raise ValueError(f"{bench['system']} has no variant with pc=bilu0 kernels={kernels}")


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, kernels: str, label: str) -> str:
    shape = f'<rect class="{kernels}" x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR}" rx="2"/>'
    return shape + text(x + length + 6, y + BAR - 2, label)


def pair(y: float, name: str, ours: float, theirs: float) -> list[str]:
    """The slower bar has the full length, since the kernels' times differ too much for one scale."""
    scale = MAX_BAR / max(ours, theirs)
    return [
        text(MARGIN, y + BAR + 5, name),
        bar(BARS_LEFT, y, ours * scale, "native", f"{ours:#.3g} ms"),
        bar(BARS_LEFT, y + BAR + 2, theirs * scale, "vendor", f"{theirs:#.3g} ms"),
        text(
            WIDTH - MARGIN,
            y + BAR + 5,
            f"{theirs / ours:.1f}\N{MULTIPLICATION SIGN}",
            'class="strong" text-anchor="end"',
        ),
    ]


def draw(benches: list[dict[str, Any]], names: list[str]) -> str:
    shapes = [
        text(MARGIN, MARGIN + BAR - 2, "Shorter is faster"),
        bar(BARS_LEFT, MARGIN, BAR, "native", "krylovd"),
        bar(BARS_LEFT + 100, MARGIN, BAR, "vendor", "the vendor's kernels"),
        text(WIDTH - MARGIN, MARGIN + BAR - 2, "Speed-up", 'text-anchor="end"'),
    ]
    y = LEGEND
    for bench, name in zip(benches, names, strict=True):
        title = f"{name}: {bench['rows']:,} rows in blocks of {bench['block_size']}, on {bench['device_name']}"
        shapes.append(text(MARGIN, y + HEADING - 10, title, 'class="strong"'))
        y += HEADING
        ours, theirs = milliseconds(bench, "native"), milliseconds(bench, "vendor")
        for kernel in ours:
            shapes += pair(y, kernel, ours[kernel], theirs[kernel])
            y += ROW
    height = y + MARGIN // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">',
            "<title>Times of krylovd's kernels and of the vendor's</title>",
            f"<style>{STYLE}</style>",
            '<rect class="paper" width="100%" height="100%" rx="6"/>',
            *shapes,
            "</svg>",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benches", type=Path, nargs="+", help="from krylovctl bench --json; NAME.json is titled NAME")
    paths = parser.parse_args().benches
    print(draw([json.loads(path.read_text()) for path in paths], [path.stem for path in paths]))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        raise SystemExit(f"chart.py: {error}") from None
