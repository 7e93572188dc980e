"""The command line, and the cases that it selects. Run as a script, this only checks the line."""

import argparse
import os
import re
from itertools import product

from cases import DIRECTIONS, ENTRIES, IMAGE_KINDS, KINDS, Case, against_older, beside_peers

CORES = len(os.sched_getaffinity(0))


def shape(text: str) -> str:
    """argparse names this function in its message about a bad value."""
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)+", text):
        raise ValueError(text)
    return text


def select(args: argparse.Namespace) -> list[Case]:
    cases = list(against_older() if args.against else beside_peers())
    listed = {(case.kind, case.shape) for case in cases}
    # A kind and a shape that are both asked for make a case, even if no list has it.
    for kind, size in product(args.kind or (), args.shape or ()):
        entry = "torch" if kind in IMAGE_KINDS else "C"
        if (kind, size) not in listed and (entry == "torch" or size.count("x") == 1):
            cases += (Case(kind, size, direction, entry) for direction in DIRECTIONS)
    for field in ("kind", "shape", "direction", "entry"):
        if wanted := getattr(args, field):
            cases = [case for case in cases if getattr(case, field) in wanted]
    return cases


def parse() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(prog="bench/run", allow_abbrev=False)
    parser.add_argument(
        "--against", metavar="COMMIT", help="time that commit in place of the peers"
    )
    parser.add_argument(
        "--kind", nargs="+", choices=list(KINDS), metavar="KIND", help=", ".join(KINDS)
    )
    parser.add_argument("--shape", nargs="+", type=shape, help="ROWSxWIDTH; with --kind, any shape")
    parser.add_argument("--direction", nargs="+", choices=DIRECTIONS)
    parser.add_argument("--entry", nargs="+", choices=ENTRIES, help="where the call starts")
    parser.add_argument(
        "--threads",
        nargs="+",
        type=int,
        choices=range(1, CORES + 1),
        metavar="N",
        help="by default every core, and with --against one thread too",
    )
    parser.add_argument(
        "--unchecked", action="store_true", help="do not first check that the peers are sound"
    )
    args = parser.parse_args()
    args.threads = args.threads or sorted({1 if args.against else CORES, CORES})
    cases = select(args)
    if not cases:
        parser.error("these options select no case")
    return args, cases


if __name__ == "__main__":
    parse()
