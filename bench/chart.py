"""Draws each side's share of the copy rate, in f32 and bf16."""

from itertools import product
from pathlib import Path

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


def draw(results: list[Result], path: Path) -> None:
    """Of the run with the most threads. Draws nothing if it had none of these cases."""
    threads = max(result.threads for result in results)
    drawn = [
        r
        for r in results
        if r.peers and (r.entry, r.threads) == ("C", threads) and r.kind in KINDS
        if r.shape in SHAPES
    ]
    if not drawn:
        return
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharey=True).flat
    for axes, (direction, kind) in zip(panels, product(DIRECTIONS, KINDS), strict=True):
        chosen = [r for r in drawn if (r.direction, r.kind) == (direction, kind)]
        for place, result in enumerate(chosen):
            sides = [side for side in COLOURS if side in result.seconds]
            places = [place + (i - (len(sides) - 1) / 2) * 0.125 for i in range(len(sides))]
            shares = [result.share_of_copy(side) for side in sides]
            axes.bar(places, shares, 0.115, color=[COLOURS[side] for side in sides])
        axes.axhline(1, color="black", linewidth=0.6, linestyle=":")
        axes.set_xticks(range(len(chosen)), [r.shape.replace("x", "×") for r in chosen], fontsize=8)
        axes.set_title(f"{kind} {direction}", loc="left", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel(f"share of the copy rate, {threads} thread{'s' * (threads > 1)}", fontsize=10)
    keys = [Patch(color=colour, label=side) for side, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=7, frameon=False, fontsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rmsnorm"}):
        figure.savefig(path, metadata={"Date": None})
