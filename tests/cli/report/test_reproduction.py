"""The command that `explain` offers gives the very results that it explained."""

import os
import subprocess

import pytest
from cli_helpers import outputs
from command import COMMAND, ENVIRONMENT, run, run_json
from tensor_files import Tensor, read_safetensors, write_model

WEIGHT = "--weight w.npy"
MODEL = "--model m --layer model.norm --input-dtype bf16"
IN_BF16 = "--input-dtype bf16 --weight-dtype bf16"
NARROW_SUM = "--residual r.npy --input-dtype bf16"


@pytest.mark.parametrize(
    ("stated", "actual"),
    [
        (WEIGHT, f"{WEIGHT} --eps 3.7e-5"),
        (WEIGHT, f"{WEIGHT} --eps 0 --weight-offset 0.25 --groups 4"),
        (WEIGHT, f"{WEIGHT} {IN_BF16} --rounding before-weight --eps 1e-5"),
        (f"{WEIGHT} --weight-offset 1", ""),
        ("--gate z.npy", "--gate z.npy --gate-order before --gate-activation sigmoid"),
        ("--residual r.npy", "--residual r.npy --sum-dtype bf16"),
        (f"{WEIGHT} --factor 2", f"{WEIGHT} --factor 1"),
        (WEIGHT, f"{WEIGHT} --factor 1.5"),
        (WEIGHT, f"{WEIGHT} --statistic l2"),
        (f"{WEIGHT} --bias w.npy", f"{WEIGHT} --bias w.npy --activation silu"),
        (f"{WEIGHT} --bias w.npy", f"{WEIGHT} --bias w.npy --weight-dtype bf16"),
        (f"{WEIGHT} --bias r.npy", "--bias r.npy --axis -1"),
        ("--weight r.npy --axis -1", "--weight r.npy --axis -1 --weight-offset 1"),
        ("--channel-axis 0", "--channel-axis 0 --eps 1e-2"),
        (NARROW_SUM, f"{NARROW_SUM} --exact-sum"),
        (f"{NARROW_SUM} --exact-sum", NARROW_SUM),
        (MODEL, f"{MODEL} --rounding once"),
        (MODEL, "--input-dtype bf16 --eps 1e-5"),
    ],
)
def test_the_flags_that_it_finds_give_the_same_bits(inputs, stated, actual):
    config = {"model_type": "llama", "rms_norm_eps": 1e-5}
    write_model("m", config, {"model.norm.weight": Tensor("BF16", inputs["w"])})
    theirs = outputs(f"forward x.npy {actual}")
    report = run_json(f"explain x.npy out.safetensors:y {stated}", status=1)
    assert report["cause"]
    assert not report["passed"]

    found = report["options"]
    assert outputs("forward x.npy", *found) == theirs
    report = run_json("explain x.npy out.safetensors", *found)
    assert (report["cause"], report["options"]) == ("", None)


@pytest.mark.parametrize(
    "name",
    ["it's $(a) b.npy", "new\nline\x1b.npy", "\udcff.npy"],
    ids=["shell syntax", "control characters", "invalid UTF-8"],
)
def test_the_printed_command_runs_whatever_a_file_is_called(inputs, name):
    theirs = outputs("forward x.npy --weight w.npy --eps 1e-4")
    os.link("w.npy", name)
    report = run("explain x.npy out.safetensors --weight", name, status=1).stdout
    assert "\x1b" not in report
    arguments = report.split("to reproduce: rmsnorm")[1]
    subprocess.run(["bash", "-c", f'"$0" {arguments}', COMMAND], env=ENVIRONMENT, check=True)
    assert read_safetensors("OUT.safetensors") == theirs
