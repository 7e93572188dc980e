"""The real backend with NVIDIA's runtime, on a machine where it has no GPU to use."""

import os

import pytest
from command import run
from example_program import run_example

HIDDEN_GPUS = {"CUDA_VISIBLE_DEVICES": ""}
OLD_DRIVER = {"LD_LIBRARY_PATH": os.environ["OLD_DRIVER_FOLDER"]}  # see old_driver.c


@pytest.mark.parametrize(
    ("machine", "possible_reasons"),
    [
        # Which of these holds depends on what the machine that runs the test has installed.
        (HIDDEN_GPUS, ["no NVIDIA driver is installed", "finds no GPU", "driver is too old"]),
        (OLD_DRIVER, ["driver is too old: it runs CUDA 11.4"]),
    ],
    ids=["hidden GPUs", "old driver"],
)
def test_auto_takes_cpu_and_asking_for_cuda_fails_with_the_reason(machine, possible_reasons):
    listing = run("backends", env=machine | {"RMSNORM_BACKEND": "auto"}).stdout
    assert "selected: cpu" in listing
    reasons = [reason for reason in possible_reasons if reason in listing]
    assert reasons, listing
    assert reasons[0] in run_example("cuda", status=1, env=machine).stderr
    assert run_example("auto", env=machine).stdout == run_example("cpu").stdout


def test_loading_the_plugin_does_not_load_the_driver():
    preloaded = {
        "LD_PRELOAD": os.environ["CUDA_BACKEND"],
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    assert "driver loaded" not in run_example("cpu", env=OLD_DRIVER | preloaded).stderr
    assert "driver loaded" in run("backends", env=OLD_DRIVER).stderr
