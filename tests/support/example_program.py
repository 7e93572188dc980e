"""Runs examples/normalize.c, which $EXAMPLE names, on the backend of a test's choice."""

import os
import subprocess

from command import ENVIRONMENT, TIMEOUT_SECONDS


def run_example(backend, status=0, env=None):
    """Asserts the exit status. The result has `stdout` and `stderr`."""
    result = subprocess.run(
        [os.environ["EXAMPLE"]],
        env=ENVIRONMENT | {"RMSNORM_BACKEND": backend} | (env or {}),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert result.returncode == status, result
    return result
