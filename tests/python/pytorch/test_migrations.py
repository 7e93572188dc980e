"""What each release stored opens whole, and gives the bits that it gave then.

0.1.0 wrote its files with PyTorch 2.10 and transformers 5.17. 0.2.0/write.py wrote that release's.
"""

import pickle
from pathlib import Path
from unittest import mock

import pytest
import torch
from patching import native_calls, runs_our_kernel
from support import run_python
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm

from rmsnorm.torch import unpatch

COMPAT = Path(__file__).parents[2] / "compat"
EXACTLY = {"rtol": 0, "atol": 0}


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
    assert_close(list(program.module()(stored["x"])), stored["outputs"], **EXACTLY)


@pytest.mark.parametrize("stores_again", [False, True])
def test_layers_of_0_2_0(stores_again):
    stored = load("0.2.0/layers.pt")
    stored = pickle.loads(pickle.dumps(stored)) if stores_again else stored
    x, gate, dy = stored["x"], stored["gate"], stored["dy"]
    with native_calls() as spy:
        outputs = [layer(x) for layer in stored["ungated"]]
        outputs += [layer(x, gate) for layer in stored["gated"]]
    assert spy.call_count == 10
    assert_close(outputs, stored["outputs"], **EXACTLY)
    assert_close([torch.autograd.grad(y, x, dy)[0] for y in outputs], stored["dx"], **EXACTLY)
    assert unpatch(nn.ModuleList(stored["ungated"] + stored["gated"])) == 7
    assert type(stored["ungated"][1]) is GemmaRMSNorm and type(stored["ungated"][4]) is nn.RMSNorm


@pytest.mark.parametrize("index, kind", [(1, GemmaRMSNorm), (4, nn.RMSNorm)])
def test_a_layer_of_0_2_0_follows_a_class_that_has_changed_since(index, kind):
    with mock.patch.object(kind, "forward", lambda self, x: x):
        stored = load("0.2.0/layers.pt")
        assert stored["ungated"][index](stored["x"]) is stored["x"]
    assert runs_our_kernel(stored["ungated"][0], stored["x"])


def test_a_stored_layer_runs_although_its_class_has_renamed_an_attribute():
    with mock.patch.object(GemmaRMSNorm, "_norm", lambda self, x: x * self.renamed):
        stored = load("0.2.0/layers.pt")
        layer, x = pickle.loads(pickle.dumps(stored["ungated"][1])), stored["x"]
        assert_close(layer(x), stored["outputs"][1], **EXACTLY)
        layer.renamed = 2.0
        assert_close(layer(x), 2 * x * (1 + layer.weight))


def test_a_model_of_0_2_0():
    model, stored = load("0.2.0/model.pt"), load("0.2.0/logits.pt")
    with native_calls() as spy:
        logits = model(stored["tokens"]).logits
    assert spy.call_count == 5
    assert_close(logits, stored["logits"], rtol=0, atol=1e-4)  # its matrix products are PyTorch's
    assert unpatch(model) == 5


def test_a_program_of_0_2_0():
    program, stored = torch.export.load(COMPAT / "0.2.0/exported.pt2"), load("0.2.0/layers.pt")
    assert str(program.graph).count("rmsnorm.forward") == 10
    outputs = list(program.module()(stored["x"], stored["gate"]))
    assert_close(outputs, stored["outputs"], **EXACTLY)
    gradients = [torch.autograd.grad(y, stored["x"], stored["dy"])[0] for y in outputs]
    assert_close(gradients, stored["dx"], **EXACTLY)
