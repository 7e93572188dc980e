"""The installed command, and backends that come through entry points."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import run, run_python

import rmsnorm

NATIVE = Path(rmsnorm.get_prefix(), "bin/rmsnorm")
SCRIPT = Path(sysconfig.get_path("scripts"), "rmsnorm")
LAUNCHERS = pytest.mark.parametrize("launcher", [[SCRIPT], [sys.executable, "-m", "rmsnorm"]])


@LAUNCHERS
@pytest.mark.parametrize("arguments", [["--version"], ["backends"], [], ["forward", b"\xff.npy"]])
def test_a_launcher_answers_as_the_native_command(launcher, arguments):
    ours, native = (
        subprocess.run([*command, *arguments], capture_output=True, check=False)
        for command in (launcher, [NATIVE])
    )
    assert ours.stdout or ours.stderr
    assert (ours.stdout, ours.stderr) == (native.stdout, native.stderr)
    assert ours.returncode == native.returncode


@LAUNCHERS
def test_a_signal_reaches_the_native_command(launcher):
    with subprocess.Popen([*launcher, "bench"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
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


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Holds `eager`, a backend that `auto` prefers, among packages that are broken."""
    for name, entry in {
        "damaged": "no equals sign",
        "eager": "eager = vendor.eager",
        "gone": "absent = gone:attribute",
        "junk": "junk = junk",
    }.items():
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "entry_points.txt").write_text(f"[rmsnorm.backends]\n{entry}\n")
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk/rmsnorm-junk.so").write_text("junk")
    (tmp_path / "vendor/eager").mkdir(parents=True)
    (tmp_path / "vendor/__init__.py").write_text("raise SystemExit('a plugin was imported')")
    source = Path(rmsnorm.get_prefix(), "share/rmsnorm/example/example.c").read_text()
    source = source.replace('"example"', '"eager"').replace("priority = 0", "priority = 900")
    cc = os.environ.get("CC", "cc"), "-shared", "-fPIC", "-I", rmsnorm.get_include()
    run(*cc, "-xc", "-", "-lm", "-o", tmp_path / "vendor/eager/rmsnorm-eager.so", input=source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("backend", [None, "Eager"])
def test_a_first_call_finds_an_entry_point_and_leaks_nothing(site, backend):
    run_python(f"""
        import subprocess, numpy, pytest, rmsnorm
        before = subprocess.check_output("env")
        with pytest.raises(NotImplementedError, match="eager does not support f64"):
            rmsnorm.rms_norm(numpy.ones(4), backend={backend!r})
        assert (rmsnorm.rms_norm(numpy.ones(4, "f4"), eps=0, backend={backend!r}) == 1).all()
        assert subprocess.check_output("env") == before
    """)


def test_the_package_and_the_command_list_the_same(site, monkeypatch):
    first = shutil.copytree(site / "vendor/eager", site / "first")
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(first))
    code = (
        "import json, rmsnorm; print(json.dumps([[b.path, b.problem] for b in rmsnorm.backends()]))"
    )
    listed = json.loads(run_python(code).stdout)
    report = json.loads(run(SCRIPT, "backends", "--json").stdout)
    assert [[each["path"], each["problem"]] for each in report["backends"]] == listed
    assert report["selected"] == "eager"

    problems = dict(listed)
    assert problems[f"{first}/rmsnorm-eager.so"] is None
    assert f"hidden by {first}" in problems[f"{site}/vendor/eager/rmsnorm-eager.so"]
    assert "cannot read the plugin folder" in problems[f"{site}/gone"]
    assert "cannot load" in problems[f"{site}/junk/rmsnorm-junk.so"]
    assert listed[4] == [f"{rmsnorm.get_prefix()}/lib/rmsnorm-cpu.so", None]
