"""Lists the backends without starting a device's driver in this process.

To describe a GPU we must open it, which takes hundreds of MB of its memory until the process ends.
Even counting GPUs starts their driver, after which no forked child can use them. So a new Python
process does both, and takes all of that with it when it exits.
"""

import os
import sys
from dataclasses import dataclass
from typing import Any

from . import _native


@dataclass(frozen=True)
class Device:
    """One device of a backend. The rules that it may keep are in docs/reference/numerics.md."""

    name: str  # what to pass as `backend=`
    description: str
    features: tuple[str, ...]  # such as "bf16" and "residual"; a forward-only one lacks "backward"
    accurate: bool  # it promises to stay within the error bounds
    full_range: bool  # it promises that for extreme and non-finite values too
    same_bits: bool  # it promises the specified bits
    flushes_subnormals: bool = False  # it admits that it may take an f32 subnormal for zero


@dataclass(frozen=True)
class Backend:
    """A plugin that was found, whether or not it can be used."""

    name: str | None  # None stands for a plugin folder that cannot be read
    path: str
    description: str
    priority: int  # "auto" takes the backend with the highest, and never one with 0 or less
    problem: str | None  # why it cannot be used, if it cannot
    devices: tuple[Device, ...]


def backends() -> list[Backend]:
    """Returns every plugin that is found, usable or not, in search order.

    The devices are opened in a short-lived process, so this one gets no GPU context.
    """
    # A frozen application's executable is no interpreter: it would start the application again.
    has_interpreter = bool(sys.executable) and not getattr(sys, "frozen", False)
    listed = _list_in_new_process() if has_interpreter else _native.backends()
    return [_make_backend(**fields) for fields in listed]


def _make_backend(devices: list[dict[str, Any]], **fields: Any) -> Backend:
    return Backend(devices=tuple(_make_device(**device) for device in devices), **fields)


def _make_device(features: list[str], **fields: Any) -> Device:
    return Device(features=tuple(features), **fields)


# This sets sys.path before any other import, so that nothing comes from the working directory.
# A plugin may print too, so the list is the last line, and no exit handler runs after it.
_LISTING_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
import json, os
from rmsnorm import _native
print("\\n" + json.dumps(_native.backends()), flush=True)
os._exit(0)
"""

_MAX_QUOTED_ERROR = 2000  # characters, from the end of what that program wrote to stderr


def _list_in_new_process() -> list[dict[str, Any]]:
    # These are imported here to keep `import rmsnorm` quick.
    import json
    import subprocess

    flags = ["-I"] if sys.flags.ignore_environment else []
    # The folder that holds this package may have left sys.path since the package was imported.
    folders = [*map(str, sys.path), os.path.dirname(os.path.dirname(__file__))]
    process = subprocess.run(
        [sys.executable, *flags, "-c", _LISTING_PROGRAM, *folders],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    _, _, last_line = process.stdout.rstrip().rpartition(b"\n")
    if process.returncode != 0 or not last_line.startswith(b"["):
        raise _listing_failure(process.returncode, process.stderr)
    listed: list[dict[str, Any]] = json.loads(last_line)
    return listed


def _listing_failure(returncode: int, stderr: bytes) -> RuntimeError:
    ending = f"signal {-returncode}" if returncode < 0 else f"status {returncode}"
    error = stderr.decode(errors="replace").strip()[-_MAX_QUOTED_ERROR:] or "it printed no error"
    return RuntimeError(f"the process that lists the backends ended with {ending}: {error}")
