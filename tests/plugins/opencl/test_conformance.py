"""The opencl backend as a user meets it: through the command and the example program."""

from command import run, run_json
from example_program import run_example
from pocl import conform, variant


def test_it_has_cpus_bits_and_both_devices_keep_the_contract():
    ours, cpus = conform("opencl"), conform("cpu")
    assert ours["devices"] == 2
    assert ours["refused"] == 0
    assert not ours["streams_untested"]
    assert len(ours["fingerprints"]) == 16  # every feature but f64
    assert ours["fingerprints"] == cpus["fingerprints"]
    assert ours["fingerprint"] == cpus["fingerprint"]


def test_the_example_needs_only_the_variable():
    printed = run_example("opencl").stdout
    assert "1 1 -1 1" in printed
    assert printed == run_example("cpu").stdout


def demo_result(backend):
    results = run_json("demo", env={"RMSNORM_BACKEND": backend})
    return next(result for result in results if "opencl" in result["device"])


def test_it_runs_only_when_named():
    assert "selected: cpu" in run("backends", env={"RMSNORM_BACKEND": "auto"}).stdout
    assert demo_result("")["problem"]
    assert demo_result("opencl")["within_bounds"]


def test_it_says_when_there_is_no_driver():
    no_driver = {"OCL_ICD_VENDORS": "/nonexistent"}
    assert "finds no device" in run("conform opencl", status=2, env=no_driver).stderr


def test_bench_does_not_take_a_slow_copy_for_the_memory_limit():
    report = run_json("bench --shape 8x512 --dtype f32 --forward --backend", variant("slow_copy"))
    (result,) = report["results"]
    assert result["share_of_copy"] is None
