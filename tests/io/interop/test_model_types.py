"""Checks the table of model types against the classes of transformers itself.

By default this takes a sample of the types. RMSNORM_TYPES=all takes all of them, and
RMSNORM_TYPES=glm4,t5 takes those two.
"""

import os
import random
import re
from itertools import cycle

import pytest
import torch
from building import MODEL_TYPES
from configs import ABSENT, changed, leaves
from norm_classes import eps_of
from table import TABLE_HEADER, TABLE_PATH, lines_for, type_of_line
from tiny_model import BF16, F16, F32, TinyModel, rms_norm_names, tiny_keys

TABLE = TABLE_PATH.read_text()
KNOWN_TYPES = sorted(set(re.findall(r'^\{"([\w-]+)", \.convention', TABLE, re.MULTILINE)))

# These are in every sample. They are widely used, and have gates, groups and several conventions.
MAIN_TYPES = [
    *["deepseek_v3", "glm4", "granite", "llama4", "gemma4"],
    *["qwen3_next", "qwen3_5", "mamba2", "nemotron_h", "minimax_m2"],
]

# The dtypes of x and of the weight, apart from bf16 for both.
DTYPE_MIXES = [(F16, F16), (F32, F32), (BF16, F32), (F32, BF16), (F16, BF16)]


def chosen_types():
    asked = os.environ.get("RMSNORM_TYPES")
    if asked:
        return KNOWN_TYPES if asked == "all" else asked.split(",")
    return MAIN_TYPES + random.Random(0).sample(sorted(set(KNOWN_TYPES) - set(MAIN_TYPES)), 8)


@pytest.fixture(scope="module", params=chosen_types())
def model(request, tmp_path_factory):
    torch.manual_seed(0)
    return TinyModel(tmp_path_factory.mktemp("tiny"), request.param)


def assert_every_norm_is_the_same(model, x_dtypes=(BF16,)):
    """Asserts that exactly the RMSNorms have a convention, and that it gives their y.

    An RMSNorm may lack one only if our reason names its class. Returns the names of those that have
    one.
    """
    known = sorted(name for name, layer in model.layers.items() if layer["convention"])
    excused = {
        name
        for name, layer in model.layers.items()
        if name in model.norms and type(model.norms[name]).__name__ in str(layer)
    }
    assert known and set(known) == model.norms.keys() - excused

    # A few types cannot be built with fewer layers. To save time, stop after their first six.
    in_first_layers = [name for name in known if not re.search(r"\.([6-9]|\d\d+)\.", name)]
    for name, x_dtype in zip(in_first_layers, cycle(x_dtypes)):
        model.assert_same(name, x_dtype)
    return known


def test_the_table_is_from_this_transformers():
    assert TABLE.startswith(TABLE_HEADER)
    assert len(KNOWN_TYPES) >= 100 and set(MAIN_TYPES) <= set(KNOWN_TYPES) <= set(MODEL_TYPES)


@pytest.mark.parametrize("model_type", chosen_types())
def test_the_table_is_what_the_script_writes(model_type):
    all_lines = TABLE.removeprefix(TABLE_HEADER).splitlines()
    lines = [line for line in all_lines if type_of_line(line) == model_type]
    assert lines and lines == lines_for(model_type)


def test_each_norm_gives_the_output_of_its_class(model):
    model.configure({"dtype": "bfloat16"})
    names = assert_every_norm_is_the_same(model)
    one_of_each_kind = {
        (type(model.norms[name]), str(model.layers[name]["convention"])): name for name in names
    }
    for name in one_of_each_kind.values():
        for x_dtype, weight_dtype in DTYPE_MIXES:
            model.assert_same(name, x_dtype, weight_dtype)
    assert model.has_matrices or model.type not in MAIN_TYPES


def test_absent_keys_have_their_defaults_and_f16_its_exceptions(model):
    paths = [path for path, _ in leaves(model.config) if re.search(r"eps|n_?groups$", path)]
    removals = dict.fromkeys(paths, ABSENT)
    names_without_keys = rms_norm_names(model.type, changed(model.config, removals))
    if names_without_keys != rms_norm_names(model.type, model.config):
        removals = {}  # This type needs those keys, to be built or to have its RMSNorms.
    model.configure(removals | {"dtype": "float16"})
    assert_every_norm_is_the_same(model, x_dtypes=(F16, F32))


@pytest.mark.parametrize(
    ("model_type", "changes", "affected_norm"),
    [
        ("glm4_moe", {"use_qk_norm": True}, "q_norm"),
        ("falcon_h1", {"mamba_rms_norm": True, "mamba_norm_before_gate": False}, "mamba.norm"),
        ("falcon_h1", {"mamba_rms_norm": True, "mamba_norm_before_gate": True}, "mamba.norm"),
        ("qwen4_text", {"output_gate_type": "sigmoid", "hc_count": 2}, "hc_norm"),
        ("cohere2_moe", {"rms_norm_eps": 0.5}, "input_layernorm"),
    ],
)
def test_keys_that_add_a_norm_or_change_one(tmp_path, model_type, changes, affected_norm):
    names = assert_every_norm_is_the_same(TinyModel(tmp_path, model_type, changes))
    assert any(name.endswith(f"{affected_norm}.weight") for name in names)


@pytest.mark.parametrize(("outer", "inner"), [("llava", "gemma2"), ("mistral3", "qwen3_next")])
def test_the_config_may_choose_the_language_model(tmp_path, outer, inner):
    model = TinyModel(tmp_path, outer, {"text_config": tiny_keys(inner)})
    assert_every_norm_is_the_same(model)
    model.configure({"text_config.rms_norm_eps": ABSENT})
    assert_every_norm_is_the_same(model)


def test_an_older_flat_config_has_the_same_eps_as_in_transformers(tmp_path):
    model = TinyModel(tmp_path, "qwen2_5_vl")
    flat = model.config["text_config"] | {"model_type": "qwen2_5_vl", "rms_norm_eps": 0.5}
    model.configure(flat | {"text_config": ABSENT})
    assert_every_norm_is_the_same(model)
    assert eps_of(model.norms["model.norm.weight"]) == 0.5
