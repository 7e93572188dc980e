import copy
import importlib
import itertools
import re
from pathlib import Path

import pytest
import torch
import transformers
from support import run_python
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma3n.modeling_gemma3n import Gemma3nRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import RMSNorm, _patch, patch

DTYPES = [torch.float16, torch.bfloat16, torch.float32]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def family(name):
    return getattr(importlib.import_module(_patch._home(name)), name)


def patched(model):
    model = copy.deepcopy(model)
    assert patch(model) > 0
    return model


def gradients(layer, x, dy):
    x = x.detach().requires_grad_()
    y = layer(x)
    return torch.autograd.grad(y, [x, *layer.parameters()], dy.to(y.dtype))


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("name", [*_patch._FAMILIES, "RMSNorm"])
def test_each_family_matches_its_own_class(name):
    for x_dtype, weight_dtype in itertools.product(DTYPES, DTYPES):
        theirs = (nn.RMSNorm if name == "RMSNorm" else family(name))(512, eps=1e-2).to(weight_dtype)
        nn.init.normal_(theirs.weight)
        ours, x = patched(theirs), torch.randn(4, 16, 512, dtype=x_dtype)
        actual, expected = ours(x), theirs(x)
        assert actual.dtype == expected.dtype

        # Where either side rounds to 16 bits, a few elements land on the other neighbour.
        coarsest = max(torch.finfo(each).eps for each in (x_dtype, weight_dtype))
        assert_close(actual, expected, rtol=max(2 * coarsest, 1e-6), atol=2e-7)
        assert torch.isclose(actual.float(), expected.float(), 1e-6, 0).float().mean() > 0.999

        dy = torch.randn(x.shape, dtype=actual.dtype)
        exact = gradients(theirs.float(), x.float(), dy)
        for gradient, wanted, dtype in zip(gradients(ours, x, dy), exact, (x_dtype, weight_dtype)):
            assert_close(gradient, wanted.to(dtype), rtol=2 * torch.finfo(dtype).eps, atol=2e-5)


def test_patch_knows_the_families_that_model_folders_do():
    source = (Path(__file__).parents[2] / "io/models/families.c").read_text()
    families = re.findall(r'^    \{"(\w+?)(?:_text)?", "(\w+)", 1e', source, re.MULTILINE)
    # Mistral 3 is no family there, but its projector's norm has a class of its own.
    assert set(_patch._FAMILIES.values()) == {*families, ("mistral3", "llama")}


def test_gemma3n_without_a_scale():
    theirs, x = Gemma3nRMSNorm(16, with_scale=False), torch.randn(3, 16)
    assert_close(patched(theirs)(x), theirs(x))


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
    assert repr(model).count("rmsnorm.") >= 3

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
    assert type(shared) is RMSNorm


def test_what_is_not_known_is_left_alone(monkeypatch):
    look_alike = type("LlamaRMSNorm", (nn.Identity,), {})
    subclass = type("LlamaRMSNorm", (LlamaRMSNorm,), {})
    wrapped, parametrized = LlamaRMSNorm(4), LlamaRMSNorm(4)
    wrapped.forward = torch.neg
    nn.utils.parametrize.register_parametrization(parametrized, "weight", nn.ReLU())
    model = nn.Sequential(look_alike(), subclass(4), wrapped, parametrized, nn.LayerNorm(4))
    classes = list(map(type, model))
    assert patch(model) == 0
    assert list(map(type, model)) == classes
    monkeypatch.setattr(LlamaRMSNorm, "forward", lambda self, x: x)
    assert patch(LlamaRMSNorm(4)) == 0


def test_a_pickled_layer_loads_in_a_new_process(tmp_path):
    torch.save(patched(LlamaRMSNorm(4)), tmp_path / "layer.pt")
    code = "import torch; print(torch.load('layer.pt', weights_only=False)(torch.ones(4)).grad_fn)"
    assert "RMSNormFunctionBackward" in run_python(code, cwd=tmp_path).stdout


def test_symbolic_tracing_is_refused_and_drops_no_convention():
    from transformers.models.gemma.modeling_gemma import GemmaRMSNorm

    model = torch.nn.Sequential(GemmaRMSNorm(16))
    assert patch(model) == 1
    with pytest.raises(TypeError, match="must be one of"):
        torch.fx.symbolic_trace(model)
