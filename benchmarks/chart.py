"""Draws the chart of docs/benchmarks.md from the table under that page's "Images" heading."""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
CHART = PAGE.with_name("images-a-second.svg")

# There is no background, so each colour has to show on both white and black.
_INK, _OURS, _OTHERS = "#7d8590", "#3b82f6", "#9aa3ad"
_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
    "font.size": 10.5,
    "text.color": _INK,
    "ytick.labelcolor": _INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "mmload",  # So that the same table gives the same file.
}


def rates(page: str) -> dict[str, float]:
    """Return each loader's images a second. A row with no output is a bound, and is left out."""
    section = page.partition("\n## Images\n")[2].partition("\n## ")[0]
    lines = [line.strip("|").replace("`", "") for line in section.splitlines() if line[:1] == "|"]
    header, _, *cells = ([cell.strip() for cell in line.split("|")] for line in lines)
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    return {
        f"{row['Loader']} ({row['Output']})": float(row["Images a second"].replace(",", ""))
        for row in rows
        if row["Output"]
    }


def draw(rates: dict[str, float], path: Path) -> None:
    names = sorted(rates, key=rates.__getitem__)
    colours = [_OURS if name.startswith("mmload") else _OTHERS for name in names]
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(7.5, 0.4 + 0.27 * len(names)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(names, [rates[name] for name in names], height=0.66, color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
        axes.set_title("Images a second", loc="left", fontsize=11, fontweight="bold")
        axes.margins(x=0.1, y=0.01)
        axes.set_xticks([])
        axes.tick_params(length=0, pad=6)
        axes.spines[:].set_visible(False)
        figure.savefig(path, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=CHART, help="default: the page's SVG")
    file = parser.parse_args().file
    draw(rates(PAGE.read_text()), file)
    print(f"Wrote {file}")
