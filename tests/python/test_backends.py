"""rmsnorm.backends, which lists the backends in a process of its own."""

import os
import sys
from pathlib import Path

import pytest
from support import assert_close, build_mock_plugin, exact_forward, noise

import rmsnorm

X = noise(2, 8)


@pytest.fixture(scope="module")
def recorder_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorder")
    build_mock_plugin(folder / "rmsnorm-recorder.so", "recorder.c")
    return folder


@pytest.fixture
def callers(recorder_folder, tmp_path, monkeypatch):
    """Adds the GPU backend `recorder`. Gives a function for the processes that have called it."""
    log = tmp_path / "log"
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(recorder_folder))
    monkeypatch.setenv("RECORDER_LOG", str(log))
    return lambda: {int(line.split()[0]) for line in log.read_text().splitlines()}


def test_the_list_has_each_backends_devices():
    found = {backend.name: backend for backend in rmsnorm.backends()}
    assert found["cpu"].problem is None and found["cpu"].priority > found["reference"].priority
    (device,) = found["cpu"].devices
    assert device.name == "cpu" and "bf16" in device.features and device.same_bits
    assert not found["reference"].devices[0].same_bits


def test_listing_describes_a_gpu_but_starts_no_driver_in_this_process(callers):
    recorder = rmsnorm.backends()[0]
    assert (recorder.name, recorder.problem, recorder.priority) == ("recorder", None, 1000)
    assert recorder.devices == tuple(
        rmsnorm.Device(
            name=f"recorder:{i}",
            description=f"card {i} \udcff",
            features=("f32", "bf16", "backward"),
            accurate=True,
            full_range=False,
            same_bits=False,
        )
        for i in range(2)
    )
    assert_close(rmsnorm.rms_norm(X), exact_forward(X))  # nor does a call on host arrays
    (other,) = callers()
    assert other != os.getpid() and not Path(f"/proc/{other}").exists()


def test_a_driver_that_crashes_as_it_is_listed_raises(callers, monkeypatch):
    monkeypatch.setenv("RECORDER_CRASHES", "1")
    with pytest.raises(RuntimeError, match="lists the backends ended with signal 6"):
        rmsnorm.backends()


def test_a_frozen_application_gets_the_same_list_in_its_own_process(callers, monkeypatch):
    expected = [(backend.name, backend.problem) for backend in rmsnorm.backends()]
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert [(backend.name, backend.problem) for backend in rmsnorm.backends()] == expected
    assert os.getpid() in callers()


def test_listing_imports_nothing_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    assert "cpu" in [backend.name for backend in rmsnorm.backends()]


def test_a_bad_plugin_or_folder_is_listed_with_its_problem(tmp_path, monkeypatch):
    (tmp_path / "rmsnorm-junk.so").write_text("junk")
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", f"{tmp_path}:{tmp_path}/missing-\udcff")
    found = {backend.name: backend for backend in rmsnorm.backends()}
    assert "cannot load" in found["junk"].problem and not found["junk"].devices
    assert found[None].path == f"{tmp_path}/missing-\udcff"
    assert_close(rmsnorm.rms_norm(X), exact_forward(X))
    with pytest.raises(RuntimeError, match="cannot load .*junk"):
        rmsnorm.rms_norm(X, backend="junk")
