import os
import sys
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, exact_forward, noise, run

import rmsnorm

F64 = noise(2, 8, dtype=np.float64)  # which `example` lacks, so that its refusal shows who ran


def test_the_list_has_each_backends_devices():
    found = {backend.name: backend for backend in rmsnorm.backends()}
    assert found["cpu"].problem is None and found["cpu"].priority > found["reference"].priority
    (device,) = found["cpu"].devices
    assert device.name == "cpu" and "bf16" in device.features and device.same_bits
    assert not found["reference"].devices[0].same_bits


@pytest.fixture
def callers(tmp_path, monkeypatch):
    """Adds the backend `recorder`, and gives a function for the processes that have called it."""
    root, log = Path(__file__).parents[2], tmp_path / "log"
    sources = "tests/support/recorder.c", "tests/support/mock.c", "backends/reference/reference.c"
    options = "-shared", "-fPIC", "-I", rmsnorm.get_include(), "-Drms_plugin_entry=reference_entry"
    run("cc", "-I.", *options, *sources, "-lm", "-o", tmp_path / "rmsnorm-recorder.so", cwd=root)
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(tmp_path))
    monkeypatch.setenv("RECORDER_LOG", str(log))
    return lambda: {int(line.split()[0]) for line in log.read_text().splitlines()}


def test_listing_describes_a_gpu_but_starts_no_driver_in_this_process(callers):
    recorder = rmsnorm.backends()[0]
    assert (recorder.name, recorder.problem, recorder.priority) == ("recorder", None, 1000)
    assert recorder.devices == tuple(
        rmsnorm.Device(f"recorder:{i}", f"card {i} \udcff", ("f32", "bf16"), True, False, False)
        for i in range(2)
    )
    assert_close(rmsnorm.rms_norm(F64), exact_forward(F64))  # nor does a call on host arrays
    (other,) = callers()
    assert other != os.getpid() and not Path(f"/proc/{other}").exists()


def test_a_driver_that_crashes_as_it_is_listed_raises(callers, monkeypatch):
    monkeypatch.setenv("RECORDER_CRASHES", "1")
    with pytest.raises(RuntimeError, match="lists the backends ended with signal 6"):
        rmsnorm.backends()


def test_a_frozen_application_lists_the_same_by_itself(callers, monkeypatch):
    expected = [(backend.name, backend.problem) for backend in rmsnorm.backends()]
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert [(backend.name, backend.problem) for backend in rmsnorm.backends()] == expected
    assert os.getpid() in callers()


def test_listing_imports_nothing_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    assert "cpu" in [backend.name for backend in rmsnorm.backends()]


def test_a_bad_plugin_or_folder_is_a_report(tmp_path, monkeypatch):
    (tmp_path / "rmsnorm-junk.so").write_text("junk")
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", f"{tmp_path}:{tmp_path}/missing-\udcff")
    found = {backend.name: backend for backend in rmsnorm.backends()}
    assert "cannot load" in found["junk"].problem and not found["junk"].devices
    assert found[None].path == f"{tmp_path}/missing-\udcff"
    assert_close(rmsnorm.rms_norm(F64), exact_forward(F64))
    with pytest.raises(RuntimeError, match="cannot load .*junk"):
        rmsnorm.rms_norm(F64, backend="junk")


def test_a_plugin_by_its_path(plugins):
    x, path = noise(3, 50), plugins / "rmsnorm-example.so"
    assert_close(rmsnorm.rms_norm(x, backend=path), exact_forward(x))
    with pytest.raises(NotImplementedError, match="example does not support f64"):
        rmsnorm.rms_norm(F64, backend=str(path))


def test_every_call_follows_the_environment(plugins, monkeypatch):
    rmsnorm.rms_norm(F64)
    monkeypatch.setenv("RMSNORM_BACKEND", "Example")
    with pytest.raises(ValueError, match="RMSNORM_BACKEND=Example: unknown backend"):
        rmsnorm.rms_norm(F64)
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(plugins))
    with pytest.raises(NotImplementedError, match="example does not support"):
        rmsnorm.rms_norm(F64)
    assert_close(rmsnorm.rms_norm(F64, backend="auto"), exact_forward(F64))
    monkeypatch.delenv("RMSNORM_PLUGIN_PATH")
    with pytest.raises(ValueError, match="unknown backend"):
        rmsnorm.rms_norm(F64)


def test_check_on_built_in_cases():
    report = rmsnorm.check("cpu", "reference", dtype="bf16")
    assert report and report.cases > 2 and not report.same_bits_promised
    assert report.outputs["y"].between.max_ulp <= 2


def test_check_on_the_users_arrays():
    x, weight = noise(9, 500), noise(500)
    report = rmsnorm.check("cpu", "reference", x, weight, 1e-5, residual=x, weight_offset=1)
    assert report.passed and list(report.outputs) == ["y", "sum", "dx", "dweight"]
    y = report.outputs["y"]
    ours, theirs = (
        rmsnorm.rms_norm(x + x, weight, 1e-5, weight_offset=1, backend=name)
        for name in ("cpu", "reference")
    )
    assert y.between.count == sum(y.between.histogram) == x.size
    assert y.between.unequal == (ours != theirs).sum() > 0
    assert y.between.worst_values[0] == ours.flat[y.between.worst_index]
    assert y.from_reference[1].max_ulp < y.from_reference[0].max_ulp <= 6
    assert y.out_of_bounds == (0, 0)
    assert rmsnorm.check("cpu", "cpu", x, dy=x).outputs["dx"].between.unequal == 0


def test_check_says_which_side_is_wrong(tmp_path):
    source = Path(rmsnorm.get_prefix(), "share/rmsnorm/example/example.c").read_text()
    (tmp_path / "wrong.c").write_text(source.replace("call->eps", "0"))
    include, plugin = rmsnorm.get_include(), tmp_path / "rmsnorm-example.so"
    run("cc", "-shared", "-fPIC", "-I", include, tmp_path / "wrong.c", "-lm", "-o", plugin)
    report = rmsnorm.check("cpu", plugin, noise(4, 64), eps=0.1)
    assert not report and report.outputs["y"].out_of_bounds == (0, 256)


def test_check_refuses_options_that_it_would_ignore():
    with pytest.raises(TypeError, match="without x"):
        rmsnorm.check("cpu", "reference", eps=1e-5)


@pytest.mark.parametrize("name", ["accumulate", "x_dtype", "typo"])
def test_check_refuses_what_it_would_ignore(name):
    with pytest.raises(TypeError, match=name):
        rmsnorm.check("cpu", "reference", np.ones((2, 4), "f4"), **{name: None})


@pytest.mark.parametrize("rounding", ["f16", "bf16"])
def test_f64_is_rounded_early_in_one_step(rounding):
    x = np.random.default_rng(0).standard_normal((64, 4096))
    assert rmsnorm.check("cpu", "reference", x, early_rounding=rounding).passed


def test_f64_forward_keeps_a_tiny_element_under_a_huge_weight():
    y = rmsnorm.rms_norm(np.array([1e40, 1e-290]), np.array([1, 1e300]), 0, backend="cpu")
    np.testing.assert_allclose(y, [2**0.5, 2**0.5 * 1e-30], rtol=1e-14, equal_nan=False)
