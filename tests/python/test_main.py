"""The `rmsnorm` command of an installed package, and what importing the package costs."""

import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import run_python

import rmsnorm

NATIVE = Path(rmsnorm.get_prefix(), "bin/rmsnorm")
SCRIPT = Path(sysconfig.get_path("scripts"), "rmsnorm")
each_launcher = pytest.mark.parametrize("launcher", [[SCRIPT], [sys.executable, "-m", "rmsnorm"]])


@each_launcher
@pytest.mark.parametrize("arguments", [["--version"], ["backends"], [], ["forward", b"\xff.npy"]])
def test_a_launcher_answers_as_the_native_command(launcher, arguments):
    ours, native = (
        subprocess.run([*command, *arguments], capture_output=True, check=False)
        for command in (launcher, [NATIVE])
    )
    assert ours.stdout or ours.stderr
    assert (ours.stdout, ours.stderr) == (native.stdout, native.stderr)
    assert ours.returncode == native.returncode


@each_launcher
def test_a_signal_reaches_the_native_command(launcher):
    with subprocess.Popen([*launcher, "bench"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()  # the native command is running once it has printed
        program = Path(f"/proc/{process.pid}/exe").resolve()
        process.terminate()
    assert program == NATIVE.resolve() and process.returncode == -signal.SIGTERM


def test_nothing_slow_is_imported_early():
    run_python("""
        import sys, rmsnorm
        assert "importlib.metadata" not in sys.modules
        import rmsnorm.__main__
        assert not {"numpy", "torch"} & set(sys.modules)
    """)
