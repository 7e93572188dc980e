"""The backend on the emulator, as a user meets it: through the command and the example program."""

import os

from command import run, run_json
from example_program import run_example

FIND_EMULATOR = {"RMSNORM_PLUGIN_PATH": os.environ["EMULATED_FOLDER"]}
HOPPER, TURING = "cuda-emulated:0", "cuda-emulated:1"

# Conformance has no rows that are wide enough for these. kernels/test_every_kernel.c runs them.
BEYOND_CONFORMANCE = {"forward_rows<WideF32>", "backward_rows<WideF32>", "backward_rows<Mixed>"}


def traced_kernels(trace, wanted_event):
    lines = [line.split() for line in trace.read_text().splitlines()]
    return {kernel for event, kernel in lines if event == wanted_event}


def test_it_conforms_with_cpus_bits(tmp_path):
    """Both with clusters and without. With them, conformance reaches nearly every kernel."""
    trace = tmp_path / "trace"
    tracing = {"RMSNORM_EMULATED_TRACE": str(trace)}
    cpus_fingerprint = run_json("conform cpu")["fingerprint"]
    for device, variables in (HOPPER, tracing), (TURING, {}):
        report = run_json("conform", device, env=FIND_EMULATOR | variables)
        assert report["passed"] > 2000
        assert report["fingerprint"] == cpus_fingerprint

    loaded = traced_kernels(trace, "loaded")
    assert len(loaded) > 10
    assert traced_kernels(trace, "launched") == loaded - BEYOND_CONFORMANCE


def test_it_passes_a_quick_run():
    for device in HOPPER, TURING:
        report = run_json("conform --quick", device, env=FIND_EMULATOR)
        assert report["passed"] > 100 and report["failed"] == 0


def test_a_planted_fault_is_caught():
    """CMakeLists.txt plants the faults, and runs this once for each."""
    line = f"conform {os.environ['CONFORM_FLAGS']}"
    report = run_json(line, os.environ["FAULTY_BACKEND"] + ":0", status=1)
    assert report["failed"] > 0
    assert report["passed"] > 0, "the backend must be broken only where the fault is"


def test_the_example_runs_on_it_only_if_asked():
    on_cpu = run_example("cpu").stdout
    assert on_cpu.splitlines()[1] == "1 1 -1 1"
    assert run_example("cuda-emulated", env=FIND_EMULATOR).stdout == on_cpu

    no_real_gpu = {"RMSNORM_BACKEND": "auto", "CUDA_VISIBLE_DEVICES": ""}
    listing = run("backends", env=FIND_EMULATOR | no_real_gpu).stdout
    assert "cuda-emulated" in listing
    assert "selected: cpu" in listing
