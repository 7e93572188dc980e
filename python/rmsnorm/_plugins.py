"""The folders of the backends that pip installed. None of their Python code is run."""

import os
from collections.abc import Iterator
from importlib.metadata import distributions


def _entries() -> Iterator[tuple[str, str]]:
    for distribution in distributions():
        try:
            entries = distribution.entry_points.select(group="rmsnorm.backends")
        except (OSError, TypeError, ValueError):  # one package's damaged metadata stops no other
            continue
        for entry in entries:
            package = entry.value.partition(":")[0].strip().replace(".", "/")
            yield entry.name, os.path.abspath(str(distribution.locate_file(package)))


# As RMSNORM_PLUGIN_PATH has them. Sorted, so that no result depends on the order in a directory.
FOLDERS = os.fsencode(":".join(path for _, path in sorted(_entries(), key=lambda each: each[0])))
