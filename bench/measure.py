"""Times the selected cases, and prints each Result as one line of JSON.

bench/run builds what this needs and sets its environment. docs/reference/performance.md has the
method.
"""

import json
import sys
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

import options
import torch
from cases import Case
from problem import Problem
from results import Result
from sides.gated import patched_and_compiled
from sides.images import image_norm_sides
from sides.models import decoding, llama_layer
from sides.native import copies, native_peers, ours_from_c
from sides.ours import grouped_and_ungrouped, ours_from_python
from sides.python_peers import python_peers
from soundness import check_peers
from timing import Side, time_sides

import rmsnorm

Sides = dict[str, Side]


def our_side(package: ModuleType, case: Case, problem: Problem) -> Side:
    if case.entry == "model":
        return decoding(package)
    make_side = {"C": ours_from_c, "Python": ours_from_python, "layer": llama_layer}[case.entry]
    return make_side(package, problem)


def own_sides(case: Case, problem: Problem, older: ModuleType | None) -> Sides:
    """Our call, and the sides of our own that it is measured against."""
    sides = {"rmsnorm": our_side(rmsnorm, case, problem)}
    if case.entry == "C":
        sides |= copies(problem)
    if case.beside:
        ordinary = Case(case.beside.kind, case.beside.shape, case.direction)
        sides["beside"] = ours_from_c(rmsnorm, Problem(ordinary))
    if older:
        sides["older"] = our_side(older, case, problem)
    elif case.entry == "C":
        sides["rmsnorm from Python"] = ours_from_python(rmsnorm, problem)
    return sides


def peer_sides(case: Case, problem: Problem) -> Sides:
    if case.entry == "model":
        return {"unpatched": decoding(None)}
    if case.entry == "layer":
        return {"unpatched": llama_layer(None, problem)}
    if case.entry == "C":
        return native_peers(problem) | python_peers(problem)
    return python_peers(problem)


def own_and_peer_sides(case: Case, older: ModuleType | None) -> tuple[Sides, Sides]:
    if case.entry == "torch":
        peers = image_norm_sides(case)
    elif case.entry == "gated":
        peers = patched_and_compiled(case.kind, Problem(case))
    elif case.entry == "groups":
        peers = grouped_and_ungrouped(Problem(case))
    else:
        problem = Problem(case)
        return own_sides(case, problem, older), {} if older else peer_sides(case, problem)
    return {"rmsnorm": peers.pop("rmsnorm")}, peers


def measure(case: Case, threads: int, older: ModuleType | None) -> Result:
    """A wrong result of our own ends the run. A peer with one is timed all the same, and named."""
    torch.set_num_threads(threads)
    own, peers = own_and_peer_sides(case, older)
    for name, side in own.items():
        if not side.is_right():
            raise SystemExit(f"wrong results from {name}")
    wrong = [name for name, side in peers.items() if not side.is_right()]
    if case.entry == "model":
        # A patch moves a model's time by only a few percent, which takes more rounds to see.
        seconds = time_sides(own | peers, rounds=60, budget_seconds=3)
    else:
        seconds = time_sides(own | peers)
    return Result(**asdict(case), threads=threads, seconds=seconds, peers=list(peers), wrong=wrong)


def main() -> None:
    args, cases = options.parse()
    older = import_module("rmsnorm_older") if args.against else None
    if not older:
        libraries = ("torch", "onnxruntime", "transformers", "numpy")
        print(", ".join(f"{name} {version(name)}" for name in libraries), file=sys.stderr)
        if not args.unchecked:
            check_peers(max(args.threads))
    for threads in args.threads:
        for case in cases:
            print(case.kind, case.shape, case.direction, case.entry, f"{threads}T", file=sys.stderr)
            print(json.dumps(asdict(measure(case, threads, older))), flush=True)


if __name__ == "__main__":
    main()
