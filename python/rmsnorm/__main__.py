"""The `rmsnorm` command of a pip install.

It replaces this process with the native command, so that signals and the exit status need no relay.
"""

import os
import sys

from . import get_prefix
from ._plugins import FOLDERS

_EXIT_CANNOT_RUN = 2  # as the native command has it


def main() -> int:
    command = os.path.join(get_prefix(), "bin/rmsnorm")
    if not os.path.exists(command):
        print(
            "rmsnorm: this package was built without the command, which needs Jansson and "
            "pkg-config (on Debian: libjansson-dev pkg-config). Install those, then reinstall it "
            "with pip's --force-reinstall --no-cache-dir.",
            file=sys.stderr,
        )
        return _EXIT_CANNOT_RUN
    if FOLDERS:
        # The command cannot read entry points, so it learns of those backends through the variable.
        # It starts no other program that could inherit that.
        users_path = os.environb.get(b"RMSNORM_PLUGIN_PATH")
        os.environb[b"RMSNORM_PLUGIN_PATH"] = users_path + b":" + FOLDERS if users_path else FOLDERS
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
