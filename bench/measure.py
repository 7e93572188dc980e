"""Times the selected cases, and prints one line of JSON for each. bench/run sets the stage."""

import json
import sys
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

import options
import torch
from cases import Case
from gated_sides import gated_layer, groups
from model_sides import decoding, llama_layer
from native_sides import copies, native_peers, ours_from_c
from problem import Problem
from python_sides import ours_from_python, python_peers
from soundness import check_peers
from timing import Side, quartiles

import rmsnorm


def ours(package: ModuleType, case: Case, problem: Problem) -> Side:
    if case.entry == "model":
        return decoding(package)
    make = {"C": ours_from_c, "Python": ours_from_python, "layer": llama_layer}[case.entry]
    return make(package, problem)


def peers(case: Case, problem: Problem) -> dict[str, Side]:
    if case.entry == "model":
        return {"unpatched": decoding(None)}
    if case.entry == "layer":
        return {"unpatched": llama_layer(None, problem)}
    return (native_peers(problem) if case.entry == "C" else {}) | python_peers(problem)


def measure_pair(sides: dict[str, Side]) -> dict[str, object]:
    wrong = [name for name, side in sides.items() if not side.is_right()]
    if "rmsnorm" in wrong:
        raise SystemExit("wrong results from rmsnorm")
    return {"seconds": quartiles(sides), "peers": list(sides)[1:], "wrong": wrong}


def measure(case: Case, older: ModuleType | None) -> dict[str, object]:
    """A peer with a wrong result is timed all the same, and named."""
    problem = Problem(case)
    if case.entry in ("gated", "groups"):
        return measure_pair(
            gated_layer(case.kind, problem) if case.entry == "gated" else groups(problem)
        )
    sides = {"rmsnorm": ours(rmsnorm, case, problem)}
    if case.entry == "C":
        sides |= copies(problem)
    if case.beside:
        sides["beside"] = ours_from_c(rmsnorm, Problem(Case(*case.beside, case.direction)))
    if older:
        sides["older"] = ours(older, case, problem)
    elif case.entry == "C":
        sides["rmsnorm from Python"] = ours_from_python(rmsnorm, problem)
    for name, side in sides.items():
        if not side.is_right():
            raise SystemExit(f"wrong results from {name}")
    others = {} if older else peers(case, problem)
    wrong = [name for name, side in others.items() if not side.is_right()]
    sides |= others
    # A patch moves a model's time by a few percent, which takes more turns to see.
    seconds = quartiles(sides, 60, patience=3) if case.entry == "model" else quartiles(sides)
    return {"seconds": seconds, "peers": list(others), "wrong": wrong}


def main() -> None:
    args, cases = options.parse()
    older = import_module("rmsnorm_older") if args.against else None
    if not older:
        names = ("torch", "onnxruntime", "transformers", "numpy")
        print(*(f"{name} {version(name)}" for name in names), sep=", ", file=sys.stderr)
        if not args.unchecked:
            check_peers(max(args.threads))
    for threads in args.threads:
        for case in cases:
            print(case.kind, case.shape, case.direction, case.entry, f"{threads}T", file=sys.stderr)
            torch.set_num_threads(threads)
            result = asdict(case) | {"threads": threads} | measure(case, older)
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
