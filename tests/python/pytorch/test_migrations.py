"""What each release stored opens whole, and gives the bits that it gave then.

0.1.0 wrote its files with PyTorch 2.10 and transformers 5.17. 0.2.0/write.py wrote that release's.
"""

import pickle

import pytest
import torch
from pairs import (
    assert_same,
    kernel_calls,
    runs_our_kernel,
)
from support import CHECKOUT, run_python
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated

from rmsnorm.torch import ModelRMSNorm, RMSNorm, decompositions, patch, rms_norm, unpatch

COMPAT = CHECKOUT / "tests/compat"


def load(name):
    return torch.load(COMPAT / name, weights_only=False)


def test_layers_of_0_1_0_in_a_process_that_has_imported_nothing_else():
    run_python(f"""
        import torch
        stored = torch.load("{COMPAT}/0.1.0/patched.pt", weights_only=False)
        assert len(stored["layers"]) == len(stored["outputs"]) == 6
        for layer, y in zip(stored["layers"], stored["outputs"]):
            actual = layer(stored["x"].requires_grad_())
            assert type(actual.grad_fn).__name__ == "RMSNormFunctionBackward"
            torch.testing.assert_close(actual, y, rtol=0, atol=0)
    """)


def test_a_program_of_0_1_0():
    program, stored = torch.export.load(COMPAT / "0.1.0/exported.pt2"), load("0.1.0/patched.pt")
    assert str(program.graph).count("rmsnorm.forward") == 6
    assert_same(list(program.module()(stored["x"])), stored["outputs"])


@pytest.mark.parametrize("stores_again", [False, True])
def test_layers_of_0_2_0(stores_again):
    stored = load("0.2.0/layers.pt")
    stored = pickle.loads(pickle.dumps(stored)) if stores_again else stored
    x, gate, dy = stored["x"], stored["gate"], stored["dy"]
    with kernel_calls() as calls:
        outputs = [layer(x) for layer in stored["ungated"]]
        outputs += [layer(x, gate) for layer in stored["gated"]]
    assert len(calls) == 10
    assert_same(outputs, stored["outputs"])
    assert_same([torch.autograd.grad(y, x, dy)[0] for y in outputs], stored["dx"])
    assert unpatch(nn.ModuleList(stored["ungated"] + stored["gated"])) == 7
    assert type(stored["ungated"][1]) is GemmaRMSNorm and type(stored["ungated"][4]) is nn.RMSNorm


@pytest.mark.parametrize("index, layer_class", [(1, GemmaRMSNorm), (4, nn.RMSNorm)])
def test_a_layer_of_0_2_0_follows_a_class_that_has_changed_since(index, layer_class, monkeypatch):
    monkeypatch.setattr(layer_class, "forward", lambda self, x: x)
    stored = load("0.2.0/layers.pt")
    assert stored["ungated"][index](stored["x"]) is stored["x"]
    assert runs_our_kernel(stored["ungated"][0], stored["x"])


def test_a_stored_layer_runs_although_its_class_has_renamed_an_attribute(monkeypatch):
    monkeypatch.setattr(GemmaRMSNorm, "_norm", lambda self, x: x * self.renamed)
    stored = load("0.2.0/layers.pt")
    layer, x = pickle.loads(pickle.dumps(stored["ungated"][1])), stored["x"]
    assert_same(layer(x), stored["outputs"][1])
    layer.renamed = 2.0
    assert_close(layer(x), 2 * x * (1 + layer.weight))


def test_the_stored_plan_of_a_gated_layer_of_0_2_0_has_its_groups_and_its_gate(monkeypatch):
    monkeypatch.setattr(Mamba2RMSNormGated, "forward", lambda self, x, gate=None: self.renamed)
    stored = load("0.2.0/layers.pt")
    assert_same(stored["gated"][0](stored["x"], stored["gate"]), stored["outputs"][7])


def test_the_layers_of_0_1_0_run_although_their_classes_have_renamed_an_attribute(monkeypatch):
    for layer in load("0.1.0/patched.pt")["layers"]:
        if not isinstance(layer, nn.RMSNorm):
            unpatch(layer)
            monkeypatch.setattr(type(layer), "forward", lambda self, x: self.renamed)
    stored = load("0.1.0/patched.pt")
    assert_same([layer(stored["x"]) for layer in stored["layers"]], stored["outputs"])


def test_a_model_of_0_2_0():
    model, stored = load("0.2.0/model.pt"), load("0.2.0/logits.pt")
    with kernel_calls() as calls:
        logits = model(stored["tokens"]).logits
    assert len(calls) == 5
    assert_close(logits, stored["logits"], rtol=0, atol=1e-4)  # its matrix products are PyTorch's
    assert unpatch(model) == 5


def test_a_program_of_0_2_0():
    program, stored = torch.export.load(COMPAT / "0.2.0/exported.pt2"), load("0.2.0/layers.pt")
    assert str(program.graph).count("rmsnorm.forward") == 10
    outputs = list(program.module()(stored["x"], stored["gate"]))
    assert_same(outputs, stored["outputs"])
    gradients = [torch.autograd.grad(y, stored["x"], stored["dy"])[0] for y in outputs]
    assert_same(gradients, stored["dx"])


@pytest.mark.parametrize(
    "module, public",
    [
        ("_layers", RMSNorm),
        ("_layers", ModelRMSNorm),
        ("_layers", rms_norm),
        ("_patch", patch),
        ("_patch", unpatch),
        ("_operators", decompositions),
    ],
)
def test_a_public_object_is_found_under_the_path_that_a_release_stored(module, public):
    reference = f"crmsnorm.torch.{module}\n{public.__name__}\n."  # a whole pickle, in protocol 0
    assert pickle.loads(reference.encode()) is public
