"""The command line, and the cases that it selects. Run alone, this only checks it."""

import argparse
import os
import re
from itertools import product

from cases import DIRECTIONS, ENTRIES, KINDS, Case, against_older, beside_peers

CORES = len(os.sched_getaffinity(0))


def shape(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d*x[1-9]\d*", text):
        raise ValueError(text)
    return text


def select(args: argparse.Namespace) -> list[Case]:
    cases = list(against_older() if args.against else beside_peers())
    listed = {(case.kind, case.shape) for case in cases}
    for pair in product(args.kind or (), args.shape or ()):
        if pair not in listed:
            cases += (Case(*pair, direction) for direction in DIRECTIONS)
    for field in ("kind", "shape", "direction", "entry"):
        if wanted := getattr(args, field):
            cases = [case for case in cases if getattr(case, field) in wanted]
    return cases


def parse() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(prog="bench/run", allow_abbrev=False)
    add = parser.add_argument
    add("--against", metavar="COMMIT", help="time that commit in place of the peers")
    add("--kind", nargs="+", choices=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    add("--shape", nargs="+", type=shape, help="ROWSxWIDTH; with --kind, any shape")
    add("--direction", nargs="+", choices=DIRECTIONS)
    add("--entry", nargs="+", choices=ENTRIES, help="where the call starts")
    add(
        "--threads",
        nargs="+",
        type=int,
        choices=range(1, CORES + 1),
        metavar="N",
        help="by default every core, and with --against one thread too",
    )
    add("--unchecked", action="store_true", help="do not first check that the peers are sound")
    args = parser.parse_args()
    args.threads = args.threads or sorted({1 if args.against else CORES, CORES})
    cases = select(args)
    if not cases:
        parser.error("these options select no case")
    return args, cases


if __name__ == "__main__":
    parse()
