"""No files of the product call, include or import each other in a cycle."""

import graphlib
import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1].resolve()
BUILD = Path(os.environ["RMSNORM_BUILD"])


def assert_no_cycle(graph):
    assert sum(map(len, graph.values())) > 0, "no dependency was found, so nothing was checked"
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which lists the files


def external_symbols(objects, kind):
    """Returns pairs of an object file and a symbol that it defines or uses."""
    command = ["nm", "--extern-only", "--print-file-name", kind, *objects]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [(line.partition(":")[0], line.split()[-1]) for line in lines if line]


@pytest.mark.parametrize("part", ["core", "io", "check", "cli", "backends/cpu"])
def test_calls(part):
    # A build folder may still hold the objects of sources that have since moved.
    objects = [
        path
        for path in (BUILD / part).rglob("*.c.o")
        if (SOURCE / part / str(path).partition(".dir/")[2].removesuffix(".o")).exists()
    ]
    if not objects and part in ("io", "cli"):
        pytest.skip("this build has no tools")
    homes = {symbol: path for path, symbol in external_symbols(objects, "--defined-only")}
    graph = {}
    for path, symbol in external_symbols(objects, "--undefined-only"):
        if symbol in homes:
            graph.setdefault(path, set()).add(homes[symbol])
    assert_no_cycle(graph)


def included_files(header):
    """A name is relative to the header's own folder, or to one of the folders above it."""
    names = re.findall(r'^#include "(.*)"', header.read_text(), re.MULTILINE)
    places = [(folder / name).resolve() for name in names for folder in header.parents]
    return {place for place in places if place.exists()}


def test_includes():
    parts = "common", "core", "io", "check", "cli", "backends", "plugins", "python/src"
    headers = [path for part in parts for path in (SOURCE / part).rglob("*.*h")]
    assert_no_cycle({header: included_files(header) for header in headers})


def imported_files(module):
    """Follows relative imports, where `from .a import b` names a.py, or else a/b.py."""
    statement = r"^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)"
    found = set()
    for dots, name, imported in re.findall(statement, module.read_text(), re.MULTILINE):
        place = module.parents[len(dots) - 1].joinpath(*name.split("."))
        members = [place / f"{each}.py" for each in re.findall(r"\w+", imported)]
        found.update(path for path in [place.with_suffix(".py"), *members] if path.exists())
    return found


def test_imports():
    assert_no_cycle({path: imported_files(path) for path in (SOURCE / "python").rglob("*.py")})
