"""Our subclass of a layer's class: its names, and how its layers are copied and pickled."""

import copy
import pickle
import pickletools

import pytest
import torch
from pairs import (
    assert_same,
    patched,
    patched_pair,
    runs_our_kernel,
)
from support import run_python
from torch import nn
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")


@pytest.mark.parametrize("layer_class", [LlamaRMSNorm, nn.RMSNorm])
def test_a_patched_layer_keeps_every_name(layer_class):
    def names(layer):
        return layer._get_name(), repr(layer), repr(type(layer)), type(layer).__name__

    ours, theirs = patched_pair(layer_class(8))
    assert names(ours) == names(theirs) and isinstance(ours, layer_class)


def test_a_patched_layer_and_a_new_one_of_its_class_take_a_tensor_from_inference_mode():
    layer = patched(LlamaRMSNorm(4))
    with torch.inference_mode():
        x = torch.randn(2, 4, dtype=torch.bfloat16)
    gradients = [torch.autograd.grad(m(x).sum(), m.weight) for m in (layer, type(layer)(4))]
    assert_close(*gradients, rtol=0, atol=0.02)


def test_a_pickled_layer_loads_in_a_new_process(tmp_path):
    torch.save(patched(LlamaRMSNorm(4)), tmp_path / "layer.pt")
    code = "import torch; print(torch.load('layer.pt', weights_only=False)(torch.ones(4)).grad_fn)"
    assert "RMSNormFunctionBackward" in run_python(code, cwd=tmp_path).stdout


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("layer_class", [LlamaRMSNorm, nn.RMSNorm])
def test_a_pickled_layer_is_patched_again(layer_class, protocol):
    layer, x = patched_pair(layer_class(8))[0], torch.randn(2, 8)
    loaded = pickle.loads(pickle.dumps(layer, protocol))
    assert runs_our_kernel(loaded, x)
    assert_same(loaded(x), layer(x))


def test_a_pickle_names_none_of_our_private_modules():
    model = nn.Sequential(LlamaRMSNorm(8), nn.RMSNorm(8), RMSNorm(8), ModelRMSNorm(8))
    operations = pickletools.genops(pickle.dumps(patched(model), protocol=2))
    names = {argument for operation, argument, _ in operations if operation.name == "GLOBAL"}
    assert {name for name in names if name.startswith("rmsnorm")} == {
        "rmsnorm.torch _new_patched_layer",
        "rmsnorm.torch RMSNorm",
        "rmsnorm.torch ModelRMSNorm",
    }


def test_a_plan_is_stored_as_a_dictionary_with_these_keys():
    """A key may be added. If one is renamed or removed, `_migrations` must translate it."""
    layer = patched(Mamba2RMSNormGated(8, group_size=4))
    stored = pickle.loads(pickle.dumps(layer._rmsnorm_plan))
    assert type(stored) is dict and ("group_size", 4) in stored.pop("settings")
    assert stored == {
        "convention": "llama",
        "eps": 1e-6,
        "eps_name": "variance_epsilon",
        "weight_name": "weight",
        "layer_options": (("groups", 2), ("gate_order", "before"), ("gate_activation", "silu")),
        "keeps_layout": True,
        "parameter_names": ("hidden_states", "gate"),
        "row_shape": (8,),
        "takes_any_width": False,
        "ranks": (1, 2, 3, 4, 5),
        "needs_gate": False,
        "follows_autocast": False,
        "bias_name": None,
        "channel_axis": None,
        "sublayer_names": (),
        "parameter_shape": None,
        "signatures": None,
        "inexact_signatures": (),
        "exact": True,
    }


def test_a_class_keeps_its_own_way_of_being_pickled():
    class Rebuilt(LlamaRMSNorm):
        def __reduce__(self):
            return type(self), (len(self.weight), 0.5)

    layer = Rebuilt(16)
    assert patch(layer) == 1
    assert copy.deepcopy(layer).variance_epsilon == 0.5


class RebuiltFromItsState(LlamaRMSNorm):
    def __reduce__(self):
        return type(self), (len(self.weight),), vars(self)


def test_a_stored_plan_does_no_harm_in_a_layer_that_loads_unpatched():
    layer, x = patched_pair(RebuiltFromItsState(8))[0], torch.randn(2, 8)
    loaded = pickle.loads(pickle.dumps(layer))
    assert_close(loaded(x), layer(x))
    assert patch(loaded) == 1 and runs_our_kernel(loaded, x)


def test_neither_patching_nor_loading_starts_autograds_engine(monkeypatch):
    """Where there is a GPU, a child that is forked after that cannot run a backward."""
    monkeypatch.setattr(torch.autograd.Variable, "_execution_engine", None)
    loaded = pickle.loads(pickle.dumps(patched(Qwen3NextRMSNormGated(24))))
    assert runs_our_kernel(loaded, *torch.randn(2, 3, 24))
