"""Text from files, plugins and users reaches a terminal only in printable form."""

import json
import os

from cli_helpers import UNRULY, f32, write_f32
from command import refusal, run, run_json
from tensor_files import write_model

# It has an escape sequence, a newline, a C1 control, a change of direction, and a harmless é.
NAME = 'layers.0."quoted"\x1b[2J\n\x9b\u202e\u00e9_norm.weight'


def assert_escaped(text):
    assert '"quoted"' in text
    assert r"\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_tensor_names():
    write_model("m", {"model_type": "llama"}, {NAME: f32([1])})
    table = run("layers m").stdout
    assert_escaped(table)
    assert len(table.splitlines()) == 3
    assert table.count("\u00e9") == 1
    assert_escaped(refusal("forward m/model.safetensors:x -o y.npy"))

    report = run("layers m --json").stdout
    assert report.isascii()
    assert json.loads(report)["layers"][0]["name"] == NAME


def test_words_of_the_command_line():
    assert_escaped(refusal("", NAME))
    assert_escaped(refusal("forward", "--" + NAME))


def test_a_plugins_text():
    search = {"RMSNORM_PLUGIN_PATH": os.path.dirname(UNRULY) + ":absent"}
    assert_escaped(run("backends", env=search).stdout)
    # This text is not valid UTF-8, so JSON gets it in escaped form too.
    unruly, missing_folder = run_json("backends", env=search)["backends"][:2]
    assert_escaped(unruly["description"])
    assert_escaped(unruly["devices"][1]["problem"])
    assert "absent" in missing_folder["problem"]

    write_f32("x", [1])
    assert_escaped(refusal("forward x -o y.npy --backend", UNRULY))
