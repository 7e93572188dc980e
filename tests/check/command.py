"""Runs the rmsnorm command under test."""

import json
import os
import subprocess

COMMAND = os.environ["RMSNORM_COMMAND"]
# A deliberate crash must arrive as a signal in sanitizer builds too.
ENVIRONMENT = {
    **os.environ,
    "ASAN_OPTIONS": "handle_segv=0",
    "UBSAN_OPTIONS": "handle_segv=0",
    "TSAN_OPTIONS": "handle_segv=0",
}


def faulty(name):
    return os.path.join(os.environ["FAULTY"], f"rmsnorm-{name}.so")


def run(*arguments, status, **variables):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**ENVIRONMENT, **variables},
        timeout=300,
        check=False,
    )
    assert result.returncode == status, (result.returncode, result.stdout, result.stderr[-2000:])
    return result


def run_json(*arguments, status, **variables):
    return json.loads(run(*arguments, "--json", status=status, **variables).stdout)
