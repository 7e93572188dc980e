"""Draws each side's share of the copy rate, in f32 and bf16."""

from itertools import product
from pathlib import Path
from typing import Any

import matplotlib
from cases import DIRECTIONS, SHAPES
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from results import Result

KINDS = ("f32", "bf16")
COLOURS = {
    "rmsnorm": "#c8102e",
    "oneDNN": "#1f5fa8",
    "ggml": "#8db7e0",
    "rmsnorm from Python": "#ee8f9c",
    "ONNX Runtime": "#2e8b6b",
    "torch.compile": "#555555",
    "PyTorch": "#b0b0b0",
}
BAR_SPACING, BAR_WIDTH = 0.125, 0.115  # the groups of bars are 1 apart


def is_charted(result: Result) -> bool:
    is_plain_call = result.entry == "C" and result.kind in KINDS and result.shape in SHAPES
    return is_plain_call and bool(result.peers)


def draw_panel(axes: Any, results: list[Result]) -> None:
    """Draws a group of bars for each shape, with one bar for each side."""
    for centre, result in enumerate(results):
        sides = [side for side in COLOURS if side in result.seconds]
        middle = (len(sides) - 1) / 2
        positions = [centre + (i - middle) * BAR_SPACING for i in range(len(sides))]
        shares = [result.share_of_copy(side) for side in sides]
        axes.bar(positions, shares, BAR_WIDTH, color=[COLOURS[side] for side in sides])
    axes.axhline(1, color="black", linewidth=0.6, linestyle=":")
    labels = [result.shape.replace("x", "×") for result in results]
    axes.set_xticks(range(len(results)), labels, fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: list[Result], path: Path) -> None:
    """Draws the results that had the most threads, or nothing if none of those is charted."""
    threads = max(result.threads for result in results)
    charted = [result for result in results if result.threads == threads and is_charted(result)]
    if not charted:
        return
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    panels = figure.subplots(len(DIRECTIONS), len(KINDS), sharey=True).flat
    for axes, (direction, kind) in zip(panels, product(DIRECTIONS, KINDS), strict=True):
        in_panel = [each for each in charted if each.direction == direction and each.kind == kind]
        draw_panel(axes, in_panel)
        axes.set_title(f"{kind} {direction}", loc="left", fontsize=11)
    unit = "threads" if threads > 1 else "thread"
    figure.supylabel(f"share of the copy rate, {threads} {unit}", fontsize=10)
    keys = [Patch(color=colour, label=side) for side, colour in COLOURS.items()]
    figure.legend(
        handles=keys, loc="outside upper center", ncols=len(keys), frameon=False, fontsize=9
    )
    # With a fixed salt and no date, the same results always give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rmsnorm"}):
        figure.savefig(path, metadata={"Date": None})
