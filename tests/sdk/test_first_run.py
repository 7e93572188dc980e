"""scripts/run: what it prints, and what it has CMake build for this machine."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2].resolve()

# A project that takes the place of ours, so that the script's own work is tested in a moment.
SMALL_PROJECT = """cmake_minimum_required(VERSION 3.22)
project(small C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_executable(rmsnorm main.c)
"""
ECHO = "#include <stdio.h>\nint main(int count, char **words) { return puts(words[1]) < 0; }\n"


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_build_prints_one_line_and_its_log_only_if_it_fails(tmp_path):
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(SOURCE / "scripts/run", tmp_path / "scripts")
    write_script(tmp_path / "scripts/deps", "")
    (tmp_path / "CMakeLists.txt").write_text(SMALL_PROJECT)

    def run(*arguments):
        done = subprocess.run([script, *arguments], capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, done.stderr

    (tmp_path / "main.c").write_text("#error the cause\n")
    status, printed, errors = run()
    assert (status, printed) == (2, "")
    assert "#error the cause" in errors

    (tmp_path / "main.c").write_text(ECHO)
    assert run() == (0, "demo\n", f"Building rmsnorm in {tmp_path}/build\n")
    assert run("backends") == (0, "backends\n", "")
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    assert re.findall(r"^(RMSNORM_\w+):\w+=native$", cache, re.MULTILINE) == [
        "RMSNORM_CPU_ISAS",
        "RMSNORM_CUDA",
    ]


@pytest.fixture(scope="module")
def build_rules(tmp_path_factory):
    """Configures as the script does, with a mock of nvidia-smi, and returns Ninja's rules."""
    folder = tmp_path_factory.mktemp("first_run")

    def configure(nvidia_smi):
        write_script(folder / "nvidia-smi", nvidia_smi)
        options = "CPU_ISAS=native", "CUDA=native", "TOOLS=OFF", "OPENCL=OFF"
        subprocess.run(
            ["cmake", "-S", SOURCE, "-B", folder, "-GNinja", *(f"-DRMSNORM_{o}" for o in options)],
            env=os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"},
            check=True,
        )
        return (folder / "build.ninja").read_text()

    return configure


@pytest.mark.parametrize("nvidia_smi", ["echo 'No driver 580.9 here'; exit 9", "echo 6.1"])
def test_without_a_usable_gpu_cuda_is_not_built(build_rules, nvidia_smi):
    rules = build_rules(nvidia_smi)
    assert "rmsnorm-cpu.so" in rules
    assert "rmsnorm-cuda" not in rules


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_cuda_is_built_for_just_the_gpus_that_are_there(build_rules):
    rules = build_rules("printf '%s\\n' 8.6 7.5 8.6 99.0")
    assert set(re.findall(r"arch=(\w+),code=\[?([\w,]+)", rules)) == {
        ("compute_80", "sm_86"),
        ("compute_75", "sm_75"),
        ("compute_90", "compute_90"),  # nvcc knows no such GPU, so its driver gets PTX
    }


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="on Arm it builds both sets")
def test_only_the_best_instruction_set_is_built(build_rules):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx512_bf16": ["avx512", "avx512_bf16"],
        "avx512vl": ["avx512"],
        "avx2": ["avx2"],
        "sse2": ["portable"],
    }
    expected = next(sets for flag, sets in needs.items() if flag in flags)
    built = re.findall(r"-DKERNELS=(\w+)_kernels", build_rules("exit 9"))
    assert sorted(built) == expected
