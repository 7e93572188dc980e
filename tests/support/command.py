"""Runs the `rmsnorm` command that $RMSNORM_COMMAND names, as a user would.

Each function takes a command line in two parts. `line` is split at its spaces, and each of `words`
is then added as one argument, whatever it holds. Paths and odd text therefore go in `words`:

    run("forward x.npy -o y.npy --backend", plugin_path, status=2)

`env` adds variables to the command's environment. Other keywords go to `subprocess`.
"""

import json
import os
import subprocess

COMMAND = os.path.abspath(os.environ.get("RMSNORM_COMMAND", "build/bin/rmsnorm"))

# The settings of whoever runs the tests must not reach the command.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("RMSNORM_")},
    "RMSNORM_BACKEND": "cpu",
    # A plugin's deliberate crash must arrive as a signal in sanitizer builds too.
    **{f"{sanitizer}_OPTIONS": "handle_segv=0" for sanitizer in ("ASAN", "UBSAN", "TSAN")},
}

# Without glibc, `conform` cannot see the size of the heap, and leaves out its two cases for leaks.
UNSUPPORTED_CASES = 0 if os.environ.get("HAS_GLIBC", "1") else 2

# This only ends a command that hangs. No test depends on how long one takes.
TIMEOUT_SECONDS = 600


def _arguments(line, words):
    return [COMMAND, *line.split(), *map(str, words)]


def run(line, *words, status=0, env=None, **options):
    """Runs the command, and asserts its exit status. The result has `stdout` and `stderr`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    result = subprocess.run(
        _arguments(line, words),
        env=ENVIRONMENT | (env or {}),
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        check=False,
        **pipes | options,
    )
    assert result.returncode == status, (
        f"{result.args} exited with {result.returncode}, not {status}\n"
        f"stdout: {result.stdout}\nstderr: {result.stderr}"
    )
    return result


def run_json(line, *words, **options):
    """Runs the command with --json, and returns its report."""
    return json.loads(run(line, *words, "--json", **options).stdout)


def refusal(line, *words, **options):
    """Returns the error message of a command that must exit with status 2.

    It also asserts that the command left no file behind in the current folder.
    """
    before = sorted(os.listdir())
    message = run(line, *words, status=2, **options).stderr
    after = sorted(os.listdir())
    assert after == before, f"the folder held {before}, and now holds {after}"
    return message


def start(line, *words, env=None, **options):
    """Starts the command and returns its `subprocess.Popen`, for a test that acts while it runs."""
    return subprocess.Popen(_arguments(line, words), env=ENVIRONMENT | (env or {}), **options)
