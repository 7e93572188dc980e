"""Lists the backends without starting a device's driver in this process.

To describe a GPU is to open it, which takes hundreds of MB of its memory until the process ends.
Even counting GPUs starts their driver, after which no forked child can use them. So a new Python
process does both, and takes all of that with it when it exits.
"""

import os
import sys
from typing import Any

from . import _native
from ._reports import Backend, Device

# A plugin may print too, so the list is the last line, and no exit handler runs after it.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
import json, os
from rmsnorm import _native
print("\\n" + json.dumps(_native.backends()), flush=True)
os._exit(0)
"""


def _list_in_new_process() -> list[dict[str, Any]]:
    import json
    import subprocess

    flags = ["-I"] if sys.flags.ignore_environment else []
    # The package's own folder may have left sys.path since it was imported.
    folders = [*map(str, sys.path), os.path.dirname(os.path.dirname(__file__))]
    done = subprocess.run(
        [sys.executable, *flags, "-c", _PROGRAM, *folders],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    last_line = done.stdout.rstrip().rpartition(b"\n")[2]
    if done.returncode != 0 or not last_line.startswith(b"["):
        ending = (
            f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
        )
        output = done.stderr.decode(errors="replace").strip()[-2000:] or "it printed no error"
        raise RuntimeError(f"the process that lists the backends ended with {ending}: {output}")
    found: list[dict[str, Any]] = json.loads(last_line)
    return found


def _device(fields: dict[str, Any]) -> Device:
    return Device(features=tuple(fields.pop("features")), **fields)


def _backend(fields: dict[str, Any]) -> Backend:
    return Backend(devices=tuple(map(_device, fields.pop("devices"))), **fields)


def backends() -> list[Backend]:
    """Every plugin that is found, usable or not, in search order.

    The devices are opened in a short-lived process, so this one gets no GPU context.
    """
    # A frozen application's executable is no interpreter: it would start the application again.
    has_interpreter = bool(sys.executable) and not getattr(sys, "frozen", False)
    found = _list_in_new_process() if has_interpreter else _native.backends()
    return [_backend(fields) for fields in found]
