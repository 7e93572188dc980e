"""`patch` and `unpatch` on whole models."""

import copy
import pickle

import accelerate
import peft
import pytest
import torch
import transformers
from patching import runs_our_kernel
from support import run_python
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.gemma3n.modeling_gemma3n import Gemma3nRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import RMSNorm, patch, unpatch
from rmsnorm.torch._patch import survey as _survey

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")
Y = torch.tensor([0.36515, 0.73030, 1.09545, 1.46059])


def patched(model):
    model = copy.deepcopy(model)
    assert patch(model) > 0
    return model


def kernel_calls(model, tokens):
    with torch.profiler.profile() as profile:
        logits = model(tokens).logits
    return sum(event.name == "RMSNormFunction" for event in profile.events()), logits


def test_gemma3n():
    assert_close(patched(Gemma3nRMSNorm(4, eps=0))(torch.arange(1.0, 5)), Y, rtol=0, atol=1e-5)


def tiny(model_type):
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=64,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=16,
        pad_token_id=0,
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize(
    "model_type, norms", [("llama", 5), ("qwen3", 9), ("gemma3_text", 13), ("olmo2", 9)]
)
def test_a_model_keeps_all_but_its_kernels(model_type, norms):
    model, tokens, calls = tiny(model_type), torch.randint(64, (2, 9)), []
    initial = model.model.norm.weight.clone()
    nn.init.normal_(model.model.norm.weight)
    expected, parameters = model(tokens).logits, dict(model.named_parameters())
    keys = list(model.state_dict())
    model.model.norm.register_forward_hook(lambda *arguments: calls.append(arguments[2].grad_fn))

    assert patch(model) == norms
    assert patch(model) == 0
    assert list(model.state_dict()) == keys
    assert all(each is parameters[name] for name, each in model.named_parameters())
    assert not any(module.training for module in model.modules())
    assert_close(model(tokens).logits, expected)
    assert [type(call).__name__ for call in calls] == ["RMSNormFunctionBackward"]

    model.model.norm.weight._is_hf_initialized = False
    model._init_weights(model.model.norm)
    assert torch.equal(model.model.norm.weight, initial)


def test_a_patched_model_compiles_to_one_graph():
    model, tokens = patched(tiny("llama")), torch.randint(64, (2, 9))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(compiled(tokens, use_cache=False).logits, model(tokens).logits)


def test_a_shared_layer_counts_once_and_torchs_own_is_known():
    shared = nn.RMSNorm(4)
    assert patch(nn.Sequential(shared, shared)) == 1
    assert runs_our_kernel(shared, torch.ones(4))


def test_all_of_a_large_model_on_the_meta_device_from_three_measurements(monkeypatch):
    measured = []
    measure = _survey.measure
    monkeypatch.setattr(
        _survey, "measure", lambda *given: measured.append(given[0]) or measure(*given)
    )
    with torch.device("meta"), torch.inference_mode(), torch.autocast("cpu"):
        model = transformers.Mistral3ForConditionalGeneration(transformers.Mistral3Config())
        assert patch(model) == 131
    assert sum("Norm" in type(each).__name__ for each in measured) == 3


def test_what_is_left_gets_one_warning_and_strict_changes_nothing():
    replaced, parametrized = LlamaRMSNorm(4), LlamaRMSNorm(4)
    replaced.forward = torch.neg
    parametrize.register_parametrization(parametrized, "weight", nn.ReLU())
    model = nn.Sequential(LlamaRMSNorm(4), replaced, parametrized, nn.LayerNorm(4), nn.GELU())
    classes = list(map(type, model))
    report = r"2 of 3 norms:\n  LlamaRMSNorm \(1, first 1\): its forward has been replaced.*\n  Par"
    with pytest.raises(ValueError, match=report):
        patch(model, strict=True)
    assert list(map(type, model)) == classes
    with pytest.warns(UserWarning, match=report) as caught:
        assert patch(model) == 1
    assert [each.filename for each in caught] == [__file__]
    assert list(map(type, model))[1:] == classes[1:]


@pytest.mark.parametrize("kind", [LlamaRMSNorm, nn.RMSNorm])
def test_a_class_is_taken_as_it_is_now(kind, monkeypatch):
    monkeypatch.setattr(kind, "forward", lambda self, x: x)
    with pytest.warns(UserWarning, match="does not normalize a row"):
        assert patch(kind(4)) == 0


def test_unpatch_leaves_no_trace():
    model = nn.Sequential(LlamaRMSNorm(4), nn.RMSNorm(4), GemmaRMSNorm(4))
    before = [(type(each), list(vars(each))) for each in model]
    assert patch(model) == 3
    parametrize.register_parametrization(model[2], "weight", nn.ReLU())
    assert unpatch(model.append(RMSNorm(4))) == 3 and unpatch(model) == 0
    parametrize.remove_parametrizations(model[2], "weight")
    assert [(type(each), list(vars(each))) for each in model[:3]] == before
    assert b"rmsnorm." not in pickle.dumps(model[:3]) and type(model[3]) is RMSNorm


def test_arguments_keep_their_names():
    layer, x = patched(LlamaRMSNorm(4)), torch.randn(4)
    assert type(layer(hidden_states=x).grad_fn).__name__ == "RMSNormFunctionBackward"
    for arguments, keywords in ((), {"x": x}), ((x, x), {}), ((x,), {"hidden_states": x}), ((), {}):
        with pytest.raises(TypeError, match="LlamaRMSNorm.forward"):
            layer(*arguments, **keywords)


@pytest.mark.parametrize("first", [True, False])
def test_before_or_after_peft(first):
    model, tokens = tiny("llama"), torch.randint(64, (2, 9))
    config = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["model.norm"])
    assert not first or patch(model) == 5
    model = peft.get_peft_model(model, config)
    assert first or patch(model) == 6
    nn.init.normal_(model.model.model.norm.modules_to_save.default.weight)
    model.enable_input_require_grads()
    calls, logits = kernel_calls(model, tokens)
    assert calls == 5 and unpatch(model) == 6
    assert_close(kernel_calls(model, tokens), (0, logits))


@pytest.mark.parametrize("first", [True, False])
def test_before_or_after_offloading(first, tmp_path):
    model, tokens = tiny("llama"), torch.randint(64, (2, 9))
    nn.init.normal_(model.model.norm.weight)
    expected = model(tokens).logits
    if first:
        assert patch(model) == 5
        accelerate.disk_offload(model, tmp_path, execution_device="cpu")
    else:
        model.save_pretrained(tmp_path)
        devices = {"model": "disk", "lm_head": "cpu"}
        model = type(model).from_pretrained(tmp_path, device_map=devices, offload_folder=tmp_path)
        assert patch(model) == 5
    assert model.model.norm.weight.is_meta
    assert_close(kernel_calls(model, tokens), (5, expected))
    assert unpatch(model) == 5
    assert_close(kernel_calls(model, tokens), (0, expected))


def test_a_pickled_layer_loads_in_a_new_process(tmp_path):
    torch.save(patched(LlamaRMSNorm(4)), tmp_path / "layer.pt")
    code = "import torch; print(torch.load('layer.pt', weights_only=False)(torch.ones(4)).grad_fn)"
    assert "RMSNormFunctionBackward" in run_python(code, cwd=tmp_path).stdout


def test_symbolic_tracing_gives_the_classes_own_formulas():
    model, x = nn.Sequential(GemmaRMSNorm(16), nn.RMSNorm(16)), torch.randn(2, 16)
    assert torch.equal(torch.fx.symbolic_trace(patched(model))(x), model(x))


@pytest.mark.parametrize("kind", [LlamaRMSNorm, nn.RMSNorm])
def test_a_parametrization_can_still_be_removed_after_patch(kind):
    layer = parametrize.register_parametrization(kind(4), "weight", nn.ReLU())
    with pytest.warns(UserWarning, match="it has a parametrization"):
        assert patch(layer) == 0
    assert patch(parametrize.remove_parametrizations(layer, "weight")) == 1


@pytest.mark.parametrize("shard", [0, 3])
def test_a_weight_may_be_a_flat_shard_until_the_call(shard):
    layer = patched(LlamaRMSNorm(shard))
    layer.weight = nn.Parameter(torch.ones(8))
    assert type(layer(torch.randn(2, 8)).grad_fn).__name__ == "RMSNormFunctionBackward"


def test_a_new_layer_of_a_patched_class_and_a_tensor_from_inference_mode():
    layer = patched(LlamaRMSNorm(4))
    with torch.inference_mode():
        x = torch.randn(2, 4, dtype=torch.bfloat16)
    gradients = [torch.autograd.grad(m(x).sum(), m.weight) for m in (layer, type(layer)(4))]
    assert_close(*gradients, rtol=0, atol=0.02)
