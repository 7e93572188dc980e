"""`patch` and `unpatch` on whole models."""

import pickle

import pytest
import torch
import transformers
from pairs import (
    patched,
    runs_our_kernel,
)
from tiny_models import tiny
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.gemma3n.modeling_gemma3n import Gemma3nRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import RMSNorm, patch, unpatch
from rmsnorm.torch._patch import survey

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")


def test_a_result_that_was_worked_out_by_hand():
    y = patched(Gemma3nRMSNorm(4, eps=0))(torch.tensor([1.0, 2, 3, 4]))
    assert_close(y, torch.tensor([0.36515, 0.73030, 1.09545, 1.46059]), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "model_type, norms", [("llama", 5), ("qwen3", 9), ("gemma3_text", 13), ("olmo2", 9)]
)
def test_patching_changes_nothing_about_a_model_but_its_kernels(model_type, norms):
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


def test_a_shared_layer_counts_once():
    shared = nn.RMSNorm(4)
    assert patch(nn.Sequential(shared, shared)) == 1
    assert runs_our_kernel(shared, torch.ones(4))


def test_a_large_model_on_the_meta_device_takes_only_three_measurements(monkeypatch):
    measured, measure = [], survey.measure

    def recording_measure(layer, layer_class, **options):
        measured.append(layer_class.__name__)
        return measure(layer, layer_class, **options)

    monkeypatch.setattr(survey, "measure", recording_measure)
    with torch.device("meta"), torch.inference_mode(), torch.autocast("cpu"):
        model = transformers.Mistral3ForConditionalGeneration(transformers.Mistral3Config())
        assert patch(model) == 131
    assert sum("Norm" in name for name in measured) == 3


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


@pytest.mark.parametrize("layer_class", [LlamaRMSNorm, nn.RMSNorm])
def test_a_known_class_whose_forward_was_replaced_is_left(layer_class, monkeypatch):
    monkeypatch.setattr(layer_class, "forward", lambda self, x: x)
    with pytest.warns(UserWarning, match="normalizes nothing"):
        assert patch(layer_class(4)) == 0


@pytest.mark.parametrize("layer_class", [LlamaRMSNorm, nn.RMSNorm])
def test_a_parametrization_can_still_be_removed_after_patch(layer_class):
    layer = parametrize.register_parametrization(layer_class(4), "weight", nn.ReLU())
    with pytest.warns(UserWarning, match="it has a parametrization"):
        assert patch(layer) == 0
    assert patch(parametrize.remove_parametrizations(layer, "weight")) == 1


def test_unpatch_leaves_no_trace():
    model = nn.Sequential(LlamaRMSNorm(4), nn.RMSNorm(4), GemmaRMSNorm(4))
    before = [(type(each), list(vars(each))) for each in model]
    assert patch(model) == 3
    parametrize.register_parametrization(model[2], "weight", nn.ReLU())
    assert unpatch(model.append(RMSNorm(4))) == 3 and unpatch(model) == 0
    parametrize.remove_parametrizations(model[2], "weight")
    assert [(type(each), list(vars(each))) for each in model[:3]] == before
    assert b"rmsnorm." not in pickle.dumps(model[:3]) and type(model[3]) is RMSNorm
