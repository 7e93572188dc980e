"""Becomes the native command, so that its exit statuses and signals are the user's."""

import os
import sys

from . import get_prefix
from ._plugins import FOLDERS


def main() -> int:
    command = os.path.join(get_prefix(), "bin/rmsnorm")
    if not os.path.exists(command):
        print(
            "rmsnorm: this package was built without the command, which needs Jansson and "
            "pkg-config (on Debian: libjansson-dev pkg-config). Install those, then reinstall it "
            "with pip's --force-reinstall --no-cache-dir.",
            file=sys.stderr,
        )
        return 2
    if FOLDERS:  # the command starts no other program that could inherit this
        given = os.environb.get(b"RMSNORM_PLUGIN_PATH")
        os.environb[b"RMSNORM_PLUGIN_PATH"] = given + b":" + FOLDERS if given else FOLDERS
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
