"""Backends that pip installed, which are found through their entry points."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import build_example_plugin, run, run_python

import rmsnorm

ENTRY_POINTS = {
    "damaged": "no equals sign",
    "eager": "eager = vendor.eager",
    "gone": "absent = gone:attribute",
    "junk": "junk = junk",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages, of which all are broken but `eager`: a backend that `auto` prefers."""
    for package, entry_point in ENTRY_POINTS.items():
        metadata = tmp_path / f"{package}-1.dist-info"
        metadata.mkdir()
        (metadata / "entry_points.txt").write_text(f"[rmsnorm.backends]\n{entry_point}\n")
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk/rmsnorm-junk.so").write_text("junk")
    (tmp_path / "vendor/eager").mkdir(parents=True)
    (tmp_path / "vendor/__init__.py").write_text("raise SystemExit('a plugin was imported')")
    edits = {'"example"': '"eager"', "priority = 0": "priority = 900"}
    build_example_plugin(tmp_path / "vendor/eager/rmsnorm-eager.so", edits)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("backend", [None, "Eager"])
def test_a_first_call_finds_an_entry_point_and_leaves_the_environment_alone(site, backend):
    run_python(f"""
        import subprocess, numpy, pytest, rmsnorm
        before = subprocess.check_output("env")
        with pytest.raises(NotImplementedError, match="eager does not support f64"):
            rmsnorm.rms_norm(numpy.ones(4), backend={backend!r})
        assert (rmsnorm.rms_norm(numpy.ones(4, "f4"), eps=0, backend={backend!r}) == 1).all()
        assert subprocess.check_output("env") == before
    """)


def test_the_package_and_the_command_list_the_same_backends(site, monkeypatch):
    first = shutil.copytree(site / "vendor/eager", site / "first")
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(first))
    code = (
        "import json, rmsnorm; print(json.dumps([[b.path, b.problem] for b in rmsnorm.backends()]))"
    )
    listed = json.loads(run_python(code).stdout)
    report = json.loads(run(sys.executable, "-m", "rmsnorm", "backends", "--json").stdout)
    assert [[each["path"], each["problem"]] for each in report["backends"]] == listed
    assert report["selected"] == "eager"

    problems = dict(listed)
    assert problems[f"{first}/rmsnorm-eager.so"] is None
    assert f"hidden by {first}" in problems[f"{site}/vendor/eager/rmsnorm-eager.so"]
    assert "cannot read the plugin folder" in problems[f"{site}/gone"]
    assert "cannot load" in problems[f"{site}/junk/rmsnorm-junk.so"]
    # The package's own backends come after those four.
    assert listed[4] == [f"{rmsnorm.get_prefix()}/lib/rmsnorm-cpu.so", None]


def test_the_replay_command_finds_a_backend_that_pip_installed(site):
    edits = {'"example"': '"eager"', "call->width + call->eps": "(call->width - 1) + call->eps"}
    build_example_plugin(site / "vendor/eager/rmsnorm-eager.so", edits)
    conform = [sys.executable, "-m", "rmsnorm", "conform", "--quick", "--json", "eager"]
    report = subprocess.run(conform, capture_output=True, check=False)
    finding = json.loads(report.stdout)["findings"][0]
    replayed = subprocess.run(
        ["bash", "-c", finding["replay"]], capture_output=True, encoding="utf-8", check=False
    )
    assert replayed.returncode == 1 and finding["detail"] in replayed.stdout


def test_a_forward_only_backend_serves_inference_and_refuses_gradients(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from rmsnorm.torch import RMSNorm

    edits = {"backward = backward": "backward = NULL"}
    plugin = build_example_plugin(tmp_path / "rmsnorm-example.so", edits)
    monkeypatch.setenv("RMSNORM_BACKEND", str(plugin))
    refusal = "example does not support backward: it is a forward-only backend"
    x = np.full((2, 8), 1e6, "f4")
    assert (rmsnorm.rms_norm(x) == 1).all()
    with pytest.raises(NotImplementedError, match=refusal):
        rmsnorm.rms_norm_backward(x, None, x)

    report = rmsnorm.check("cpu", plugin, x)
    assert report and report.forward_only and list(report.outputs) == ["y"]

    y = RMSNorm(8)(torch.from_numpy(x))  # The weight requires grad, as in most inference scripts.
    assert (y == 1).all()
    with pytest.raises(NotImplementedError, match=refusal):
        y.sum().backward()
