"""Turns measure.py's lines into one Markdown table, and a chart."""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import chart
from cases import DIRECTIONS
from results import Result

LABELS = {
    "C": "{}",
    "Python": "{}, from Python",
    "layer": "patched Llama layer",
    "model": "patched SmolLM2, one token",
    "gated": "patched {} layer",
    "groups": "{} in groups",
}


def microseconds(result: Result, side: str = "rmsnorm") -> str:
    time = result.median(side) * 1e6
    return f"{time:.{2 if time < 10 else 1 if time < 100 else 0}f} ±{result.spread(side):.0%}"


def share(result: Result) -> str:
    return f"{result.share_of_copy():.2f}" if result.entry == "C" else ""


def best_peer(result: Result) -> str:
    """The one that leaves us the least lead. A loss is in bold."""
    peer = min(result.peers, key=result.lead)
    lead = result.lead(peer)
    figure = f"{lead:.2f}" if lead >= 1 else f"**{lead:.2f}**"
    return f"{figure} {peer}{' (wrong)' * (peer in result.wrong)}"


def speedup(result: Result) -> str:
    return f"{result.median('older') / result.median():.2f}"


def beside(result: Result) -> str:
    """Our time over that of the ordinary call, which is named by how it differs."""
    if not result.beside:
        return ""
    name = " ".join(part for part in result.beside if part not in (result.kind, result.shape))
    return f"{result.median() / result.median('beside'):.2f} of {name.replace('x', '×')}"


Columns = dict[str, Callable[[Result], str]]
BESIDE_PEERS: Columns = {"µs": microseconds, "of copy": share, "lead over the best": best_peer}
AGAINST_OLDER: Columns = {
    "µs": microseconds,
    "older": lambda result: microseconds(result, "older"),
    "speed-up": speedup,
    "of copy": share,
    "time": beside,
}


def print_row(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|")


def print_table(results: list[Result]) -> None:
    """A row holds both directions of a call."""
    columns = BESIDE_PEERS if results[0].peers else AGAINST_OLDER
    several = len({result.threads for result in results}) > 1
    rows: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for result in results:
        label = LABELS[result.entry].format(result.kind) + f", {result.threads}T" * several
        rows[label, result.shape.replace("x", "×")][result.direction] = result
    directions = [d for d in DIRECTIONS if any(result.direction == d for result in results)]
    header = [f"{d}, µs" if name == "µs" else name for d in directions for name in columns]
    print_row(["call", "shape", *header])
    print_row(["---"] * (2 + len(header)))
    for names, row in rows.items():
        cells = [cell(row[d]) if d in row else "" for d in directions for cell in columns.values()]
        print_row([*names, *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, required=True)
    args = parser.parse_args()
    results = [Result(**json.loads(line)) for line in args.results.read_text().splitlines()]
    print_table(results)
    chart.draw(results, args.chart)


if __name__ == "__main__":
    main()
