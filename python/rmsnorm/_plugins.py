"""Finds the folders of the backends that pip installed, without running any of their Python code.

Such a backend has an entry point in the group `rmsnorm.backends`, which names the package that
holds its shared library. Importing this module is slow, since it reads every package's metadata.
"""

import os
from collections.abc import Iterator
from importlib.metadata import distributions
from typing import NamedTuple


class _InstalledBackend(NamedTuple):
    name: str
    folder: str


def _installed_backends() -> Iterator[_InstalledBackend]:
    for distribution in distributions():
        try:
            entry_points = distribution.entry_points.select(group="rmsnorm.backends")
        except (OSError, TypeError, ValueError):  # one package's damaged metadata stops no other
            continue
        for entry_point in entry_points:
            package, _, _ = entry_point.value.partition(":")
            folder = distribution.locate_file(package.strip().replace(".", "/"))
            yield _InstalledBackend(entry_point.name, os.path.abspath(str(folder)))


def _plugin_path() -> bytes:
    """Sorts by name, so that the search order does not depend on the order within a directory."""
    backends = sorted(_installed_backends(), key=lambda backend: backend.name)
    return os.fsencode(":".join(backend.folder for backend in backends))


FOLDERS = _plugin_path()  # in the format of RMSNORM_PLUGIN_PATH
