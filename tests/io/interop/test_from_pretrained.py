"""Tries each key and file that changes what from_pretrained loads.

For each, we must either give the y of the model that it loads, or refuse and say why.
"""

import shutil

import pytest
import torch
from model_folder import EPS, FINAL_NORM, FINAL_WEIGHT, SINGLE_FILE, WIDTH, ModelFolder
from safetensors.torch import load_file, save_file
from torch_command import list_layers
from transformers import AutoConfig, AutoModel

INNER_NORM = "model.layers.0.input_layernorm"
INDEX_FILE = "model.safetensors.index.json"
LLAMA_OPTIONS = ["--eps", EPS, "--weight-offset", 0, "--rounding", "before-weight"]


@pytest.fixture
def folder(tmp_path):
    return ModelFolder(tmp_path)


@pytest.mark.parametrize("name", ["b.safetensors", "sub/b.safetensors", "b.safetensors.index.json"])
def test_transformers_weights_names_the_file(folder, name):
    folder.write_tensors(name.removesuffix(".index.json"), folder.other_tensors)
    folder.write_index("b.safetensors.index.json", {"b.safetensors": folder.tensors})
    folder.configure(transformers_weights=name)
    assert torch.equal(folder.assert_same().weight, folder.other_tensors[FINAL_WEIGHT])


@pytest.mark.parametrize("name", ["../b.safetensors", "absent.safetensors", "b.bin"])
def test_transformers_weights_never_falls_back(folder, name):
    folder.write_tensors("../b.safetensors", folder.other_tensors)
    folder.configure(transformers_weights=name)
    with pytest.raises((OSError, ValueError)):
        folder.from_pretrained()
    assert "transformers_weights" in folder.refusal()


def test_one_file_comes_before_an_index_and_an_index_before_a_pickle(folder):
    folder.write_tensors("a.safetensors", folder.other_tensors)
    folder.write_index(INDEX_FILE, {"a.safetensors": folder.tensors})
    torch.save(folder.tensors, folder.path / "pytorch_model.bin")
    assert torch.equal(folder.assert_same().weight, folder.tensors[FINAL_WEIGHT])
    (folder.path / SINGLE_FILE).unlink()
    assert torch.equal(folder.assert_same().weight, folder.other_tensors[FINAL_WEIGHT])
    (folder.path / INDEX_FILE).unlink()
    assert "save_pretrained" in folder.refusal()
    folder.from_pretrained().save_pretrained(folder.path)
    folder.assert_same()


@pytest.mark.parametrize("listed_in", ["a.safetensors", "b.safetensors", None])
def test_the_last_shard_that_holds_a_norm_wins_whatever_the_index_says(folder, listed_in):
    (folder.path / SINGLE_FILE).unlink()
    folder.write_tensors("a.safetensors", folder.tensors)
    folder.write_tensors("b.safetensors", folder.other_tensors)
    shards = {"b.safetensors": ["lm_head.weight"], "a.safetensors": [f"{INNER_NORM}.weight"]}
    if listed_in:
        shards[listed_in].append(FINAL_WEIGHT)
    folder.write_index(INDEX_FILE, shards)
    assert torch.equal(folder.assert_same().weight, folder.other_tensors[FINAL_WEIGHT])


def test_a_distributed_checkpoint_is_refused(folder):
    folder.write_tensors("shard-00001-model-00001-of-00001.safetensors", folder.tensors)
    assert "a distributed checkpoint" in folder.refusal()


def test_a_norm_stored_with_and_without_the_prefix_is_refused(folder):
    bare = {name.removeprefix("model."): tensor for name, tensor in folder.tensors.items()}
    folder.write_tensors(SINGLE_FILE, bare)
    folder.assert_same(stored_as="norm")
    folder.write_tensors(SINGLE_FILE, bare | {FINAL_WEIGHT: folder.other_tensors[FINAL_WEIGHT]})
    assert all("are the same layer" in folder.refusal(layer=name) for name in [FINAL_NORM, "norm"])


@pytest.mark.parametrize("prefix", ["language_model", "transformer", "model.model"])
def test_a_name_that_from_pretrained_skips_is_refused(folder, prefix):
    folder.write_tensors(
        SINGLE_FILE, {f"{prefix}.{name}": tensor for name, tensor in folder.tensors.items()}
    )
    _, loading_info = folder.from_pretrained(output_loading_info=True)
    assert FINAL_WEIGHT in loading_info["missing_keys"]
    assert "from_pretrained skips it" in folder.refusal(layer=f"{prefix}.{FINAL_NORM}")


@pytest.mark.parametrize(
    ("versions", "eps"),
    [
        (["4.0.0"], 1),
        (["4.2.0", "4.0.0", "99.0"], 1),
        (["4", "4.1"], 2),
        (["4.10.0", "4.9.0"], 2),
        (["4.0.0", "10.0.0"], EPS),
        (["99.0"], EPS),
    ],
)
def test_configuration_files_replace_the_config(folder, versions, eps):
    """The first version in the list has an eps of 1, the second one of 2, and so on."""
    names = [f"config.{version}.json" for version in versions]
    for number, name in enumerate(names, 1):
        folder.write_json(name, folder.config | {"rms_norm_eps": float(number)})
    folder.configure(configuration_files=names)
    assert folder.assert_same().variance_epsilon == eps


@pytest.mark.parametrize(
    ("keys", "dtype"),
    [
        ({"dtype": "bfloat16"}, torch.bfloat16),
        ({"dtype": "half"}, torch.float16),
        ({"dtype": None, "torch_dtype": "bfloat16"}, torch.bfloat16),
        ({"dtype": "float16", "torch_dtype": "bfloat16"}, torch.float16),
    ],
)
def test_the_weight_is_cast_to_the_dtype_of_the_config(folder, keys, dtype):
    folder.configure(**keys)
    assert folder.assert_same().weight.dtype == dtype


def test_weight_dtype_converts_from_what_is_stored(folder):
    folder.configure(dtype="bfloat16")
    folder.assert_same("--weight-dtype", "f32", model=folder.from_pretrained(dtype=torch.float32))


def test_without_a_dtype_in_the_config_the_index_or_the_first_tensor_gives_the_dtype(folder):
    folder.configure(dtype=None)
    folder.write_tensors(
        SINGLE_FILE, folder.tensors | {"lm_head.weight": torch.ones(8, WIDTH).bfloat16()}
    )
    assert folder.assert_same().weight.dtype == torch.bfloat16
    (folder.path / SINGLE_FILE).rename(folder.path / "a.safetensors")
    folder.write_index(INDEX_FILE, {"a.safetensors": folder.tensors}, dtype="float16")
    assert folder.assert_same().weight.dtype == torch.float16


@pytest.mark.parametrize(("name", "dtype"), [("float16", "float32"), ("bfloat16", "bfloat16")])
def test_gpt_oss_keeps_its_norms_out_of_f16(tmp_path, name, dtype):
    folder = ModelFolder(tmp_path, "gpt_oss", num_local_experts=4)
    folder.configure(dtype=name)
    assert folder.assert_same().weight.dtype == getattr(torch, dtype)


def test_the_advice_for_an_unknown_family_has_the_cast(tmp_path):
    folder = ModelFolder(tmp_path, "granite")
    folder.configure(dtype="bfloat16")
    model = folder.from_pretrained()
    folder.configure(dtype="bfloat16", model_type="granite_next")
    assert "--weight-dtype bf16" in folder.refusal()
    folder.assert_same(*LLAMA_OPTIONS, "--weight-dtype", "bf16", model=model)


@pytest.mark.parametrize(
    "keys",
    [
        {"architectures": ["GemmaForCausalLM"]},
        {"text_config": None, "layer_norm_epsilon": 3.0},
        {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}},
        {"per_layer_config": {"1": {"initializer_range": 0.02}}},
        {"transformers_weights": None},
    ],
)
def test_keys_that_change_no_norm(folder, keys):
    folder.configure(**keys)
    folder.assert_same()


def test_the_folders_own_code_needs_options(folder, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(folder.scratch))
    monkeypatch.syspath_prepend(folder.scratch)
    (folder.path / "own.py").write_text(
        "from transformers import LlamaForCausalLM\n"
        "class Own(LlamaForCausalLM):\n"
        "    def __init__(self, config):\n"
        "        super().__init__(config)\n"
        "        self.model.norm.variance_epsilon = 2.0\n"
    )
    folder.configure(auto_map={"AutoModelForCausalLM": "own.Own"})
    message = folder.refusal()
    assert "auto_map" in message and "--eps E --weight-offset F --rounding" in message
    folder.assert_same(
        *LLAMA_OPTIONS, "--eps", 2, model=folder.from_pretrained(trust_remote_code=True)
    )


def test_the_code_that_phi3_ships_needs_no_options(tmp_path):
    folder = ModelFolder(tmp_path, "phi3")
    folder.configure(
        auto_map={
            "AutoConfig": "configuration_phi3.Phi3Config",
            "AutoModelForCausalLM": "microsoft/Phi-3--modeling_phi3.Phi3ForCausalLM",
        }
    )
    folder.assert_same()


def test_an_eps_for_one_layer_is_refused(folder):
    folder.configure(per_layer_config={"0": {"rms_norm_eps": 2.0}})
    assert "per_layer_config" in folder.refusal(layer=INNER_NORM)


def test_a_quantized_model_keeps_its_plain_norms_but_bitnet_adds_others(folder):
    added = "model.layers.0.mlp.up_proj.rms_norm.weight"
    expected = list_layers(folder.path)
    packed = {"model.layers.0.mlp.up_proj.weight": torch.ones(2, WIDTH, dtype=torch.uint8)}
    folder.write_tensors(SINGLE_FILE, folder.tensors | packed | {added: torch.ones(WIDTH)})
    folder.configure(quantization_config={"quant_method": "bitnet", "use_rms_norm": True})
    listed = list_layers(folder.path)
    assert "quantization_config" in listed.pop(added)["unknown"]
    assert listed == expected and len(listed) == 5


@pytest.mark.parametrize(
    ("method", "keys", "changes_norm"),
    [
        ("LoraConfig", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}, False),
        ("LoraConfig", {"target_modules": ["q_proj"], "modules_to_save": [FINAL_NORM]}, True),
        ("LNTuningConfig", {"target_modules": [FINAL_NORM]}, True),
    ],
)
def test_only_the_norms_that_an_adapter_changes_are_refused(folder, method, keys, changes_norm):
    peft = pytest.importorskip("peft")
    adapted = peft.get_peft_model(folder.from_pretrained(), getattr(peft, method)(**keys))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            torch.nn.init.constant_(parameter, 2)
    adapted.save_pretrained(folder.path)
    folder.assert_same(layer=INNER_NORM)
    if not changes_norm:
        folder.assert_same()
        return
    message = folder.refusal()
    assert "PEFT adapter" in message and "merge the adapter" in message

    # Following that advice gives the norm of the adapted model.
    loaded = folder.from_pretrained()
    shutil.rmtree(folder.path)
    adapted.merge_and_unload().save_pretrained(folder.path)
    folder.assert_same(model=loaded)
    assert (load_file(folder.path / SINGLE_FILE)[FINAL_WEIGHT] == 2).all()


@pytest.mark.parametrize(
    "model_type",
    ["mamba2", "zamba2", "nemotron_h", "qwen3_next", "kimi_linear", "qwen4_text", "cohere"]
    + ["mpt", "modernbert", "moonshine", "mamba", "jamba"],
)
def test_options_are_advised_exactly_for_plain_rms_norms(tmp_path, model_type):
    """With auto_map, no norm has a convention. Each must then be either unknown or refused."""
    config = AutoConfig.for_model(model_type, auto_map={"AutoModel": "own.Own"})
    with torch.device("meta"):
        model = AutoModel.from_config(config)
    modules = {f"{name}.weight": module for name, module in model.named_modules()}
    names = [name for name, parameter in model.named_parameters() if parameter.ndim == 1]
    config.save_pretrained(tmp_path)
    save_file({name: torch.ones(2) for name in names}, tmp_path / SINGLE_FILE)

    def is_plain(module):
        return type(module).__name__.endswith("RMSNorm") and not getattr(module, "group_size", 0)

    advised = {name: bool(layer["unknown"]) for name, layer in list_layers(tmp_path).items()}
    assert advised and advised == {name: is_plain(modules[name]) for name in advised}
