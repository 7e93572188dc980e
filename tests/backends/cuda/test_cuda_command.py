"""The backends as a user meets them. The first argument names the test, as CTest does."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def run(*command, status=0, **variables):
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **variables}, check=False
    )
    assert result.returncode == status, (result.returncode, result.stdout[-3000:], result.stderr)
    return result


def rmsnorm(*arguments, **options):
    return run(os.environ["RMSNORM_COMMAND"], *arguments, **options)


def conform(backend, **options):
    return json.loads(rmsnorm("conform", backend, "--json", **options).stdout)


def conforms():
    """Both with clusters and without. On a GPU with clusters, nearly every kernel runs."""
    expected = conform("cpu")["fingerprint"]
    with tempfile.NamedTemporaryFile("r") as trace:
        hopper = conform("cuda-emulated:0", RMSNORM_EMULATED_TRACE=trace.name)
        lines = [line.split() for line in trace]
    for report in hopper, conform("cuda-emulated:1"):
        assert report["passed"] > 2000, report
        assert report["fingerprint"] == expected, (report, expected)
    loaded = {name for event, name in lines if event == "loaded"}
    launched = {name for event, name in lines if event == "launched"}
    # Conformance has no rows wide enough for these. The test every_kernel in plans.c has.
    others = {"forward_rows<WideF32>", "backward_rows<WideF32>", "backward_rows<Mixed>"}
    assert len(loaded) > 10 and loaded - others == launched, loaded ^ launched


def catches(mutant):
    report = conform(f"{mutant}:0", status=1)
    assert report["failed"] > 0 and report["passed"] > 0, report
    print(json.dumps(report["findings"][0], indent=2))


def example(program):
    on_cpu = run(program, RMSNORM_BACKEND="cpu").stdout
    assert on_cpu.splitlines()[1] == "1 1 -1 1", on_cpu
    assert run(program, RMSNORM_BACKEND="cuda-emulated").stdout == on_cpu
    listing = rmsnorm("backends", CUDA_VISIBLE_DEVICES="").stdout
    assert "cuda-emulated" in listing and "selected: cpu" in listing, listing


def unusable(program, old_driver_folder):
    """The real backend and NVIDIA's runtime, on a machine with no GPU to use."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    old = {"LD_LIBRARY_PATH": old_driver_folder}
    for machine, reasons in (
        (hidden, ("no NVIDIA driver is installed", "finds no GPU", "driver is too old")),
        (old, ("driver is too old: it runs CUDA 11.4",)),
    ):
        listing = rmsnorm("backends", **machine).stdout
        found = [reason for reason in reasons if reason in listing]
        assert found and "selected: cpu" in listing, listing
        assert found[0] in run(program, status=1, RMSNORM_BACKEND="cuda", **machine).stderr
        assert run(program, RMSNORM_BACKEND="auto", **machine).stdout

    plugin = Path(os.environ["RMSNORM_COMMAND"]).parent.parent / "lib" / "rmsnorm-cuda.so"
    load_only = run(
        program,
        RMSNORM_BACKEND="cpu",
        LD_PRELOAD=f"{plugin}",
        ASAN_OPTIONS="verify_asan_link_order=0",
        **old,
    )
    assert "driver loaded" not in load_only.stderr
    assert "driver loaded" in rmsnorm("backends", **old).stderr


def toolkit_is_found(cmake, source, nvcc_folder):
    """With nvcc off the PATH, as NVIDIA's installers leave it."""
    folders = os.environ["PATH"].split(":")
    os.environ["PATH"] = ":".join(each for each in folders if not Path(each, "nvcc").exists())
    for variable in "CUDACXX", "CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH":
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as folder:
        linked = Path(folder, "toolkit")
        linked.symlink_to(Path(nvcc_folder).parent)
        places = [(linked, {"CUDA_HOME": str(linked)})]
        if Path("/usr/local/cuda/bin/nvcc").exists():
            places.append(("/usr/local/cuda", {}))
        for number, (toolkit, variables) in enumerate(places):
            tree = Path(folder, str(number))
            run(cmake, "-S", source, "-B", tree, "-DRMSNORM_TOOLS=OFF", **variables)
            assert "rmsnorm-cuda" in run(cmake, "--build", tree, "--target", "help").stdout
            found = re.search("CMAKE_CUDA_COMPILER:.*=(.*)", (tree / "CMakeCache.txt").read_text())[
                1
            ]
            assert found == f"{toolkit}/bin/nvcc", (found, toolkit)


globals()[sys.argv[1]](*sys.argv[2:])
