import re

from command import refusal, run, run_json

UNKNOWN_BACKEND = {"RMSNORM_BACKEND": "absent"}


def entry_of_cpu(report):
    (cpu,) = [backend for backend in report["backends"] if backend["name"] == "cpu"]
    return cpu


def test_a_device_is_listed_with_its_features_and_promises():
    device = entry_of_cpu(run_json("backends"))["devices"][0]
    assert "bf16" in device["features"]
    assert device["promises"] == ["accurate", "full range", "same bits"]


def test_the_text_has_every_feature_in_lines_that_fit_a_terminal():
    features = entry_of_cpu(run_json("backends"))["devices"][0]["features"]
    assert {"bias", "channels-first", "exact-sum"} <= set(features)
    lines = re.search(r"    features.*?(?=    promises)", run("backends").stdout, re.DOTALL)[0]
    assert lines.replace(",", "").split() == ["features", *features]
    assert max(map(len, lines.splitlines())) <= 80


def test_the_flag_overrides_the_variable():
    report = run_json("backends --backend reference", env=UNKNOWN_BACKEND)
    assert report["selected"] == "reference"


def test_the_list_is_printed_although_the_selected_backend_is_unknown():
    result = run("backends", status=2, env=UNKNOWN_BACKEND)
    assert re.search(r"cpu.*selected: none", result.stdout, re.DOTALL)
    assert "RMSNORM_BACKEND=absent" in result.stderr


def test_the_plugin_path_may_name_the_file_of_cpu():
    cpu = entry_of_cpu(run_json("backends"))
    report = run_json("backends", env={"RMSNORM_PLUGIN_PATH": cpu["path"]})
    assert report["selected"] == "cpu"
    assert report["backends"][0] == cpu


def test_it_takes_no_arguments():
    assert "one argument too many" in refusal("backends x")
