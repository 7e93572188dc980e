"""Turns measure.py's lines into Markdown tables and a chart."""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# Each of our two entry points, and the peers that are called in the same way.
PEERS = {
    "rmsnorm": ("oneDNN", "ggml", "OpenBLAS"),
    "rmsnorm (Python)": ("ONNX Runtime", "PyTorch", "torch.compile"),
}
SIDES = [name for ours, peers in PEERS.items() for name in (ours, *peers)]
DIRECTIONS = ("forward", "backward")


@dataclass
class Case:
    threads: int
    task: str
    shape: str
    dtype: str
    seconds: dict[str, list[float] | None]
    wrong: list[str]

    def median(self, side: str) -> float:
        """Infinite for a side that lacks the case."""
        quartiles = self.seconds[side]
        return quartiles[1] if quartiles else math.inf

    def cell(self, side: str) -> str:
        quartiles = self.seconds[side]
        if not quartiles:
            return "lacks"
        low, median, high = quartiles
        digits = 2 if median < 1e-5 else 1 if median < 1e-4 else 0
        return f"{median * 1e6:.{digits}f} ±{50 * (high - low) / median:.0f}%{' wrong' * (side in self.wrong)}"

    def share_of_copy(self, side: str = "rmsnorm") -> float:
        copy = min(self.median("memcpy"), self.median("streaming copy"))
        return copy * (1.5 if self.task == "backward" else 1) / self.median(side)

    def lead(self, ours: Iterable[str] = PEERS) -> float:
        """Over the fastest peer, each peer against our call of its kind."""
        return min(self.median(peer) / self.median(side) for side in ours for peer in PEERS[side])

    @property
    def name(self) -> str:
        return f"{self.shape} {self.dtype} {self.task}, {self.threads}T"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print(f"\n### {title}\n")
        for row in (header, ["---"] * len(header), *rows):
            print("|", " | ".join(map(str, row)), "|")


def print_times(cases: list[Case]) -> None:
    for task in DIRECTIONS:
        for threads in sorted({case.threads for case in cases}):
            chosen = [case for case in cases if (case.task, case.threads) == (task, threads)]
            rows = [
                [
                    c.shape,
                    c.dtype,
                    f"{c.share_of_copy():.2f}",
                    f"{c.lead():.2f}",
                    *map(c.cell, SIDES),
                ]
                for c in sorted(chosen, key=lambda case: ("f32", "bf16", "f16").index(case.dtype))
            ]
            title = f"{task.capitalize()}, {threads} thread{'s' * (threads > 1)}, in µs"
            print_table(title, ["shape", "dtype", "of copy", "lead", *SIDES], rows)


def target(
    measure: str,
    limit: float,
    cases: list[Case],
    value: Callable[[Case], float],
    most: bool = False,
) -> list[list[str]]:
    """One row: the range of `value` over the cases, and how many of them miss the limit."""
    if not cases:
        return []
    values = [value(case) for case in cases]
    missed = sum(not (v <= limit if most else v >= limit) for v in values)
    worst = (max if most else min)(cases, key=value)
    verdict = f"{missed} of {len(cases)} miss; worst {worst.name}" if missed else "met"
    bound = f"{'≤' if most else '≥'} {limit}"
    return [[measure, bound, f"{min(values):.2f} to {max(values):.2f}", verdict]]


def print_targets(cases: list[Case]) -> None:
    timed = [case for case in cases if case.task in DIRECTIONS]
    f32 = {(c.threads, c.task, c.shape): c for c in timed if c.dtype == "f32"}
    narrow = [c for c in timed if c.dtype != "f32" and (c.threads, c.task, c.shape) in f32]

    def elements(case: Case) -> int:
        return math.prod(map(int, case.shape.split("x")))

    def against_f32(case: Case) -> float:
        return case.median("rmsnorm") / f32[case.threads, case.task, case.shape].median("rmsnorm")

    def ratio(slow: str, fast: str) -> Callable[[Case], float]:
        return lambda case: case.median(slow) / case.median(fast)

    rows: list[list[str]] = []
    for task, share, mean in (("forward", 0.95, 1.6), ("backward", 0.85, 3)):
        of_task = [case for case in timed if case.task == task]
        for label, is_f32 in (("f32", True), ("16 bits", False)):
            big = [c for c in of_task if c.shape == "8192x4096" and (c.dtype == "f32") == is_f32]
            rows += target(f"8192x4096 {label} {task}, of copy", share, big, Case.share_of_copy)
        rows += target(f"{task}, lead on each shape", 1.1, of_task, Case.lead)
        for threads in sorted({case.threads for case in of_task}):
            leads = [c.lead() for c in of_task if (c.dtype, c.threads) == ("f32", threads)]
            if leads:
                found = statistics.geometric_mean(leads)
                measure = f"f32 {task}, {threads}T, geometric mean of the leads"
                rows.append(
                    [measure, f"≥ {mean}", f"{found:.2f}", "met" if found >= mean else "missed"]
                )
    large = [case for case in narrow if elements(case) >= 512 * 4096]
    small = [case for case in narrow if elements(case) < 512 * 4096]
    rows += target("16 bits ÷ f32 in time, from 512x4096 up", 1, large, against_f32, most=True)
    rows += target("16 bits ÷ f32 in time, below", 1.3, small, against_f32, most=True)
    bare = [case for case in timed if "bare kernel" in case.seconds]
    rows += target(
        "one row, API ÷ bare kernel", 1.15, bare, ratio("rmsnorm", "bare kernel"), most=True
    )
    fused = [case for case in cases if case.task == "residual"]
    for where in ("", " in place"):
        speedup = ratio("apart" + where, "fused" + where)
        rows += target(f"f32 add then norm ÷ fused{where}", 1.15, fused, speedup)
    rows += target(
        "Python call, lead on each shape", 1, timed, lambda c: c.lead(["rmsnorm (Python)"])
    )
    modules = [case for case in cases if case.task == "training" and elements(case) >= 512 * 576]
    speedup = ratio("torch.nn", "rmsnorm.torch")
    rows += target("torch module's lead, both directions, from 512x576 up", 3, modules, speedup)
    print_table("Targets", ["measure", "target", "measured", "verdict"], rows)


def draw_chart(cases: list[Case], path: Path) -> None:
    threads = max(case.threads for case in cases)
    sides = [side for side in SIDES if side != "rmsnorm (Python)"]
    colours = ("#c8102e", "#1f5fa8", "#6fa3d6", "#b7d1ea", "#6b6b6b", "#a5a5a5", "#2e8b6b")
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    for axes, task in zip(figure.subplots(2), DIRECTIONS, strict=True):
        chosen = [c for c in cases if (c.task, c.threads, c.dtype) == (task, threads, "f32")]
        for i, (side, colour) in enumerate(zip(sides, colours, strict=True)):
            places = [x + (i - 3) * 0.125 for x in range(len(chosen))]
            shares = [case.share_of_copy(side) for case in chosen]
            axes.bar(places, shares, 0.115, color=colour, label=side)
        axes.axhline(1, color="black", linewidth=0.6, linestyle=":")
        axes.set_xticks(range(len(chosen)), [case.shape.replace("x", "×") for case in chosen])
        axes.set_title(f"f32 {task}, {threads} threads", loc="left", fontsize=11)
        axes.set_ylabel("share of the copy rate")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=7,
        frameon=False,
        fontsize=9,
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rmsnorm"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, required=True)
    args = parser.parse_args()
    cases = [Case(**json.loads(line)) for line in args.results.read_text().splitlines()]
    print_targets(cases)
    print_times(cases)
    draw_chart(cases, args.chart)


if __name__ == "__main__":
    main()
