"""What the shared objects export, the headers declare and the docs show is one and the same."""

import os
import re
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2]
BUILD = Path(os.environ["RMSNORM_BUILD"])
PLUGINS = [*BUILD.glob("lib/rmsnorm-*.so"), *BUILD.glob("plugins/*/rmsnorm-*.so")]
LIBRARIES = [*BUILD.glob("lib/librmsnorm*.so"), *BUILD.glob("lib/librmsnorm*.a")]
IS_STATIC = (BUILD / "lib/librmsnorm.a").exists()
PINNED = [line.split() for line in Path(__file__).with_name("exports.txt").read_text().splitlines()]
PUBLIC_FUNCTIONS = {function for _, function in PINNED}


def symbols(path, kind):
    table = "--extern-only" if path.suffix == ".a" else "--dynamic"
    listing = subprocess.check_output(["nm", table, kind, "--format=just-symbols", path], text=True)
    # Sanitizers, coverage and musl add reserved names of their own.
    return {name for name in listing.split() if not name.startswith("__")} - {"_init", "_fini"}


def is_private(name):
    """A shared library marks these with a version. An archive cannot, so there we go by the list."""
    listed = re.findall(r"(rms_[\w*]+);", (SOURCE / "core/private.map.in").read_text())
    return "RMSNORM_PRIVATE" in name or (IS_STATIC and any(fnmatch(name, p) for p in listed))


def test_the_build_has_shared_objects_to_look_at():
    assert len(PLUGINS) >= 3 and len(LIBRARIES) >= 2


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda path: path.name)
def test_a_plugin_exports_only_its_entry_and_imports_nothing_of_ours(plugin):
    assert symbols(plugin, "--defined-only") == {"rms_plugin_entry"}
    assert not [name for name in symbols(plugin, "--undefined-only") if name.startswith("rms_")]


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda path: path.name)
def test_a_library_exports_the_pinned_functions_and_otherwise_only_private_ones(library):
    public = {name for name in symbols(library, "--defined-only") if not is_private(name)}
    assert public == {function for owner, function in PINNED if owner == library.stem}


def test_the_installed_headers_declare_exactly_the_public_functions():
    headers = "".join(path.read_text() for path in (SOURCE / "include/rmsnorm").glob("*.h"))
    declared = set(re.findall(r"^RMS_EXPORT [^;]*?\b(rms_\w+)\(", headers, re.MULTILINE))
    assert declared == PUBLIC_FUNCTIONS | {"rms_plugin_entry"}


def test_the_docs_show_every_public_function():
    pages = [path for path in (SOURCE / "docs").rglob("*.md") if path.parent.name != "internals"]
    shown = set(re.findall(r"rms_\w+", "".join(path.read_text() for path in pages)))
    # A program calls a function that is named *_sized through a macro without that ending.
    assert {function.removesuffix("_sized") for function in PUBLIC_FUNCTIONS} - shown == set()
