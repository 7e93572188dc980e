"""No files of the product call, include or import each other in a circle. Usage: SOURCE BUILD"""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

source, build = map(Path, sys.argv[1:])
PARTS = "common", "core", "io", "check", "cli", "backends/cpu", "backends/reference", "backends/cuda"


def symbols(path, option):
    listing = subprocess.check_output(["nm", "--extern-only", option, path], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


def calls(part):
    stems = {path.name for path in (source / part).rglob("*.c")}
    objects = [path for path in (build / part).rglob("*.c.o") if path.stem in stems]
    homes = {name: path for path in objects for name in symbols(path, "--defined-only")}
    return {path: {homes[name] for name in symbols(path, "-u") & homes.keys()} for path in objects}


def includes(path):
    names = re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    return {(folder / name).resolve() for name in names for folder in (path.parent, source)}


def imports(path):
    found = re.findall(r"^ *from (\.+)(\w*) import (.*)", path.read_text(), re.MULTILINE)
    return {
        path.parents[len(dots) - 1] / f"{name}.py"
        for dots, module, names in found
        for name in ([module] if module else names.split(", "))
    }


graph = {path: imports(path) for path in (source / "python").rglob("*.py")}
for part in PARTS:
    graph |= calls(part) | {path: includes(path) for path in (source / part).rglob("*.*h")}
assert sum(map(len, graph.values())) > 200, "too little was found"
graphlib.TopologicalSorter(graph).prepare()
