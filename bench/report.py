"""Turns measure.py's lines into one Markdown table, and a chart."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean

import chart
from cases import DIRECTIONS, Case, headline_cases
from results import Result

# How the table names a call, for each entry. The braces stand for its kind.
LABELS = {
    "C": "{}",
    "Python": "{}, from Python",
    "layer": "patched Llama layer",
    "model": "patched SmolLM2, one token",
    "gated": "patched {} layer",
    "groups": "{} in groups",
    "torch": "{}",
}


def microseconds(result: Result, side: str = "rmsnorm") -> str:
    time = result.median(side) * 1e6
    decimals = 0
    if time < 100:
        decimals = 2 if time < 10 else 1
    return f"{time:.{decimals}f} ±{result.spread(side):.0%}"


def share_of_copy(result: Result) -> str:
    return f"{result.share_of_copy():.2f}" if result.entry == "C" else ""


def best_peer(result: Result) -> str:
    """Our lead over the peer that leaves us the smallest. A loss is in bold."""
    peer = min(result.peers, key=result.lead)
    lead = result.lead(peer)
    figure = f"{lead:.2f}" if lead >= 1 else f"**{lead:.2f}**"
    return f"{figure} {peer} (wrong)" if peer in result.wrong else f"{figure} {peer}"


def speedup(result: Result) -> str:
    return f"{result.median('older') / result.median():.2f}"


def time_over_ordinary(result: Result) -> str:
    """Our time over that of the ordinary call, which is named by how it differs."""
    if not result.beside:
        return ""
    name = " ".join(part for part in result.beside if part not in (result.kind, result.shape))
    return f"{result.median() / result.median('beside'):.2f} of {name.replace('x', '×')}"


# The columns for one direction: each heading, and the function that gives its cell.
Columns = dict[str, Callable[[Result], str]]
BESIDE_PEERS: Columns = {
    "µs": microseconds,
    "of copy": share_of_copy,
    "lead over the best": best_peer,
}
AGAINST_OLDER: Columns = {
    "µs": microseconds,
    "older": lambda result: microseconds(result, "older"),
    "speed-up": speedup,
    "of copy": share_of_copy,
    "time": time_over_ordinary,
}


def print_row(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|")


def print_table(results: list[Result]) -> None:
    """A row holds both directions of a call, side by side."""
    columns = BESIDE_PEERS if results[0].peers else AGAINST_OLDER
    names_threads = len({result.threads for result in results}) > 1
    rows: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for result in results:
        label = LABELS[result.entry].format(result.kind)
        if names_threads:
            label += f", {result.threads}T"
        rows[label, result.shape.replace("x", "×")][result.direction] = result
    measured = {result.direction for result in results}
    directions = [direction for direction in DIRECTIONS if direction in measured]

    header = ["call", "shape"]
    for direction in directions:
        header += [f"{direction}, µs" if heading == "µs" else heading for heading in columns]
    print_row(header)
    print_row(["---"] * len(header))
    for (label, shape), by_direction in rows.items():
        cells = [label, shape]
        for direction in directions:
            of_direction = by_direction.get(direction)
            cells += [cell(of_direction) if of_direction else "" for cell in columns.values()]
        print_row(cells)


def print_mean_leads(results: list[Result]) -> None:
    """Prints the mean for each direction, if all of its headline cases were timed beside peers."""
    leads = {
        Case(each.kind, each.shape, each.direction, each.entry): min(map(each.lead, each.peers))
        for each in results
        if each.peers
    }
    for direction in DIRECTIONS:
        cases = [case for case in headline_cases() if case.direction == direction]
        if all(case in leads for case in cases):
            mean = geometric_mean(leads[case] for case in cases)
            print(f"\nGeometric mean of the lead, {direction}: {mean:.2f} over {len(cases)} cases")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, required=True)
    args = parser.parse_args()
    results = [Result.from_json(line) for line in args.results.read_text().splitlines()]
    print_table(results)
    print_mean_leads(results)
    chart.draw(results, args.chart)


if __name__ == "__main__":
    main()
