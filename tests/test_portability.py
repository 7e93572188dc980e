"""Each library reaches the operating system through one file, so that a port replaces only that.

The build compiles every other file without _GNU_SOURCE, so the headers that are allowed here declare
nothing beyond POSIX.
"""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1]

# Each part, and the module in it that may call the system.
SYSTEM_MODULES = {
    "include": None,
    "common": "atomic_file",
    "core": "system",
    "check": "system",
    "io": "system",
    "backends/cpu": "system",
    "backends/reference": None,
    "plugins/example": None,
}
ISO_C = """assert ctype errno fenv float inttypes limits math signal stdalign stdarg stdatomic stdbool
    stddef stdint stdio stdlib string tgmath time"""
POSIX_THREADS_AND_STRINGS = "pthread sched fnmatch strings"
COMPILERS_AND_LIBRARIES = "arm_neon immintrin xmmintrin omp jansson dlpack/dlpack"
ALLOWED_HEADERS = f"{ISO_C} {POSIX_THREADS_AND_STRINGS} {COMPILERS_AND_LIBRARIES}".split()

# These would get round the list of headers.
FORBIDDEN_TEXT = r'_[A-Z]+_SOURCE\b|__linux__|__GLIBC__|"/proc|"/sys|"/dev'


def uses_of_the_system(text):
    headers = re.findall(r"^ *# *include <(?!rmsnorm/)(.*)\.h>", text, re.MULTILINE)
    others = [f"{header}.h" for header in headers if header not in ALLOWED_HEADERS]
    return others + re.findall(FORBIDDEN_TEXT, text)


@pytest.mark.parametrize(("part", "module"), SYSTEM_MODULES.items())
def test_only_one_module_uses_the_system(part, module):
    files = list((SOURCE / part).rglob("*.[ch]"))
    assert files
    exempt = set((SOURCE / part).glob(f"{module}.[ch]"))
    found = {path: uses for path in files if (uses := uses_of_the_system(path.read_text()))}
    assert {path: uses for path, uses in found.items() if path not in exempt} == {}
    assert bool(found) == bool(module), "the search misses what the system's own module uses"
