"""Each key and file that changes what from_pretrained loads: we give its y, or say why not."""

import json
import shutil

import pytest
import torch
from command import assert_matches, compute, layers, rmsnorm
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

WIDTH = 64
TINY = {
    "hidden_size": WIDTH,
    "intermediate_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 8,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "rms_norm_eps": 0.25,
}
NORM, INNER = "model.norm", "model.layers.0.input_layernorm"
WEIGHT = f"{NORM}.weight"
SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
LLAMA_OPTIONS = ["--eps", 0.25, "--weight-offset", 0, "--rounding", "before-weight"]


class Folder:
    """A tiny model with random norms, as save_pretrained leaves it."""

    def __init__(self, scratch, model_type="llama", **keys):
        self.scratch, self.path = scratch, scratch / "model"
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **TINY | keys))
        for name, parameter in model.named_parameters():
            if "norm" in name:
                torch.nn.init.normal_(parameter, 1)
        model.save_pretrained(self.path)
        self.tensors = load_file(self.path / SINGLE)
        self.config = json.loads((self.path / "config.json").read_text())
        self.x = torch.randn(64, WIDTH)

    def write(self, name, content):
        (self.path / name).write_text(json.dumps(content))

    def configure(self, **keys):
        self.write("config.json", self.config | keys)

    def store(self, name, tensors):
        (self.path / name).parent.mkdir(exist_ok=True)
        save_file(tensors, self.path / name, metadata={"format": "pt"})

    def index(self, name, shards, **metadata):
        weight_map = {tensor: shard for shard, tensors in shards.items() for tensor in tensors}
        self.write(name, {"metadata": metadata, "weight_map": weight_map})

    def doubled(self):
        return self.tensors | {WEIGHT: 2 * self.tensors[WEIGHT]}

    def load(self, **options):
        return AutoModelForCausalLM.from_pretrained(self.path, **options)

    def assert_same(self, *options, layer=NORM, stored_as=None, model=None):
        """Returns the norm of from_pretrained."""
        norm = (model or self.load()).get_submodule(layer)
        options = ["--model", self.path, "--layer", stored_as or layer, *options]
        x = self.x.to(next(norm.parameters()).dtype)
        assert_matches(compute(self.scratch, "forward", {"x": x}, *options)["y"], norm(x))
        return norm

    def refusal(self, *options, layer=NORM):
        x = self.scratch / "x.safetensors"
        save_file({"x": self.x}, x)
        words = ["--model", self.path, "--layer", layer, "-o", self.scratch / "y.npy", *options]
        return rmsnorm("forward", x, *words, status=2)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize("name", ["b.safetensors", "sub/b.safetensors", "b.safetensors.index.json"])
def test_transformers_weights_names_the_file(folder, name):
    folder.store(name.removesuffix(".index.json"), folder.doubled())
    folder.index("b.safetensors.index.json", {"b.safetensors": folder.tensors})
    folder.configure(transformers_weights=name)
    assert torch.equal(folder.assert_same().weight, folder.doubled()[WEIGHT])


@pytest.mark.parametrize("name", ["../b.safetensors", "absent.safetensors", "b.bin"])
def test_transformers_weights_never_falls_back(folder, name):
    folder.store("../b.safetensors", folder.doubled())
    folder.configure(transformers_weights=name)
    with pytest.raises((OSError, ValueError)):
        folder.load()
    assert "transformers_weights" in folder.refusal()


def test_one_file_comes_before_an_index_and_an_index_before_a_pickle(folder):
    folder.store("a.safetensors", folder.doubled())
    folder.index(INDEX, {"a.safetensors": folder.tensors})
    torch.save(folder.tensors, folder.path / "pytorch_model.bin")
    assert torch.equal(folder.assert_same().weight, folder.tensors[WEIGHT])
    (folder.path / SINGLE).unlink()
    assert torch.equal(folder.assert_same().weight, folder.doubled()[WEIGHT])
    (folder.path / INDEX).unlink()
    assert "save_pretrained" in folder.refusal()
    folder.load().save_pretrained(folder.path)
    folder.assert_same()


@pytest.mark.parametrize("listed_in", ["a.safetensors", "b.safetensors", None])
def test_the_last_shard_that_holds_a_norm_wins_whatever_the_index_says(folder, listed_in):
    (folder.path / SINGLE).unlink()
    folder.store("a.safetensors", folder.tensors)
    folder.store("b.safetensors", folder.doubled())
    shards = {"b.safetensors": ["lm_head.weight"], "a.safetensors": [f"{INNER}.weight"]}
    if listed_in:
        shards[listed_in].append(WEIGHT)
    folder.index(INDEX, shards)
    assert torch.equal(folder.assert_same().weight, folder.doubled()[WEIGHT])


def test_a_distributed_checkpoint_is_refused(folder):
    folder.store("shard-00001-model-00001-of-00001.safetensors", folder.tensors)
    assert "a distributed checkpoint" in folder.refusal()


def test_a_norm_stored_with_and_without_the_prefix_is_refused(folder):
    bare = {name.removeprefix("model."): tensor for name, tensor in folder.tensors.items()}
    folder.store(SINGLE, bare)
    folder.assert_same(stored_as="norm")
    folder.store(SINGLE, bare | {WEIGHT: folder.doubled()[WEIGHT]})
    assert all("are the same layer" in folder.refusal(layer=name) for name in [NORM, "norm"])


@pytest.mark.parametrize("prefix", ["language_model", "transformer", "model.model"])
def test_a_name_that_from_pretrained_skips_is_refused(folder, prefix):
    folder.store(SINGLE, {f"{prefix}.{name}": t for name, t in folder.tensors.items()})
    assert WEIGHT in folder.load(output_loading_info=True)[1]["missing_keys"]
    assert "from_pretrained skips it" in folder.refusal(layer=f"{prefix}.{NORM}")


@pytest.mark.parametrize(
    ("versions", "eps"),
    [
        (["4.0.0"], 1),
        (["4.2.0", "4.0.0", "99.0"], 1),
        (["4", "4.1"], 2),
        (["4.10.0", "4.9.0"], 2),
        (["4.0.0", "10.0.0"], 0.25),
        (["99.0"], 0.25),
    ],
)
def test_configuration_files_replace_the_config(folder, versions, eps):
    names = [f"config.{version}.json" for version in versions]
    for number, name in enumerate(names, 1):
        folder.write(name, folder.config | {"rms_norm_eps": float(number)})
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
    folder.assert_same("--weight-dtype", "f32", model=folder.load(dtype=torch.float32))


def test_without_that_the_index_or_the_first_tensor_gives_the_dtype(folder):
    folder.configure(dtype=None)
    folder.store(SINGLE, folder.tensors | {"lm_head.weight": torch.ones(8, WIDTH).bfloat16()})
    assert folder.assert_same().weight.dtype == torch.bfloat16
    (folder.path / SINGLE).rename(folder.path / "a.safetensors")
    folder.index(INDEX, {"a.safetensors": folder.tensors}, dtype="float16")
    assert folder.assert_same().weight.dtype == torch.float16


@pytest.mark.parametrize(("name", "dtype"), [("float16", "float32"), ("bfloat16", "bfloat16")])
def test_gpt_oss_keeps_its_norms_out_of_f16(tmp_path, name, dtype):
    folder = Folder(tmp_path, "gpt_oss", num_local_experts=4)
    folder.configure(dtype=name)
    assert folder.assert_same().weight.dtype == getattr(torch, dtype)


def test_the_advice_for_an_unknown_family_has_the_cast(tmp_path):
    folder = Folder(tmp_path, "granite")
    folder.configure(dtype="bfloat16")
    model = folder.load()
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
    folder.assert_same(*LLAMA_OPTIONS, "--eps", 2, model=folder.load(trust_remote_code=True))


def test_the_code_that_phi3_ships_needs_none(tmp_path):
    folder = Folder(tmp_path, "phi3")
    folder.configure(
        auto_map={
            "AutoConfig": "configuration_phi3.Phi3Config",
            "AutoModelForCausalLM": "microsoft/Phi-3--modeling_phi3.Phi3ForCausalLM",
        }
    )
    folder.assert_same()


def test_an_eps_for_one_layer_is_refused(folder):
    folder.configure(per_layer_config={"0": {"rms_norm_eps": 2.0}})
    assert "per_layer_config" in folder.refusal(layer=INNER)


def test_a_quantized_model_keeps_its_plain_norms_but_bitnet_adds_others(folder):
    added = "model.layers.0.mlp.up_proj.rms_norm.weight"
    expected = layers(folder.path)
    packed = {"model.layers.0.mlp.up_proj.weight": torch.ones(2, WIDTH, dtype=torch.uint8)}
    folder.store(SINGLE, folder.tensors | packed | {added: torch.ones(WIDTH)})
    folder.configure(quantization_config={"quant_method": "bitnet", "use_rms_norm": True})
    listed = layers(folder.path)
    assert "quantization_config" in listed.pop(added)["unknown"]
    assert listed == expected and len(listed) == 5


@pytest.mark.parametrize(
    ("method", "keys", "changes_norm"),
    [
        ("LoraConfig", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}, False),
        ("LoraConfig", {"target_modules": ["q_proj"], "modules_to_save": [NORM]}, True),
        ("LNTuningConfig", {"target_modules": [NORM]}, True),
    ],
)
def test_only_the_norms_that_an_adapter_changes_are_refused(folder, method, keys, changes_norm):
    peft = pytest.importorskip("peft")
    adapted = peft.get_peft_model(folder.load(), getattr(peft, method)(**keys))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            torch.nn.init.constant_(parameter, 2)
    adapted.save_pretrained(folder.path)
    folder.assert_same(layer=INNER)
    if not changes_norm:
        folder.assert_same()
        return
    message = folder.refusal()
    assert "PEFT adapter" in message and "merge the adapter" in message

    loaded = folder.load()
    shutil.rmtree(folder.path)
    adapted.merge_and_unload().save_pretrained(folder.path)
    folder.assert_same(model=loaded)
    assert (load_file(folder.path / SINGLE)[WEIGHT] == 2).all()


@pytest.mark.parametrize(
    "model_type",
    ["mamba2", "zamba2", "nemotron_h", "qwen3_next", "kimi_linear", "qwen4_text", "cohere"]
    + ["mpt", "modernbert", "moonshine", "mamba", "jamba"],
)
def test_options_are_advised_exactly_for_plain_rms_norms(tmp_path, model_type):
    config = AutoConfig.for_model(model_type, auto_map={"AutoModel": "own.Own"})
    with torch.device("meta"):
        model = AutoModel.from_config(config)
    modules = {f"{name}.weight": module for name, module in model.named_modules()}
    names = [name for name, parameter in model.named_parameters() if parameter.ndim == 1]
    config.save_pretrained(tmp_path)
    save_file({name: torch.ones(2) for name in names}, tmp_path / SINGLE)

    def is_plain(module):
        return type(module).__name__.endswith("RMSNorm") and not getattr(module, "group_size", 0)

    advised = {name: bool(layer["unknown"]) for name, layer in layers(tmp_path).items()}
    assert advised and advised == {name: is_plain(modules[name]) for name in advised}
