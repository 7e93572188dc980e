"""Which calls go straight to a kernel, which through an operator, and which not to us at all."""

import pytest
import torch
from pairs import (
    assert_same,
    drop_in_pair,
    patched_pair,
    results_of,
)
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.profiler import profile
from torch.utils._python_dispatch import TorchDispatchMode
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import RMSNorm, rms_norm

CLASSES = nn.RMSNorm, LlamaRMSNorm, GemmaRMSNorm


class RecordingMode(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.operators.add(str(operator))
        return operator(*arguments, **(keywords or {}))


def test_a_mode_sees_the_operators_and_a_direct_call_has_their_bits():
    layer, x = drop_in_pair(8)[0], torch.randn(2, 8)
    with RecordingMode() as mode:
        through_operators = results_of(layer, x)
    assert {"rmsnorm.forward.default", "rmsnorm.backward.default"} <= mode.operators
    with profile() as profiled:
        assert_same(results_of(layer, x), through_operators)
    assert not [event for event in profiled.events() if event.name.startswith("rmsnorm::")]


@torch.no_grad()
def test_a_mode_sees_a_call_that_was_prepared_before_it_began():
    layer, x = drop_in_pair(8)[0], torch.randn(2, 8)
    y = layer(x)
    with RecordingMode() as mode:
        assert_same(layer(x), y)
    assert "rmsnorm.forward.default" in mode.operators


def test_a_tensor_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    assert type(RMSNorm(8)(torch.randn(2, 8).as_subclass(Tagged))) is Tagged


def output_or_error(layer, x):
    try:
        y = layer(x)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return y.values() if y.is_nested else y


ODD_INPUTS = {
    "complex": lambda: torch.randn(2, 6, dtype=torch.complex64),
    "integer": lambda: torch.ones(2, 6, dtype=torch.int32),
    "jagged": lambda: torch.nested.nested_tensor(
        [torch.randn(2, 6), torch.randn(3, 6)], layout=torch.jagged
    ),
    "nested": lambda: torch.nested.nested_tensor([torch.randn(2, 6), torch.randn(3, 6)]),
    "sparse": lambda: torch.randn(2, 6).to_sparse(),
    "nine dimensions": lambda: torch.randn(*[1] * 8, 6),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layer_class", CLASSES)
@pytest.mark.parametrize("name", ODD_INPUTS)
def test_an_input_that_the_kernels_cannot_take_goes_to_the_class(name, layer_class):
    x = ODD_INPUTS[name]()
    ours, theirs = (output_or_error(layer, x) for layer in patched_pair(layer_class(6)))
    if isinstance(theirs, str):
        assert ours == theirs
    else:
        assert torch.equal(ours, theirs)


def test_a_negative_eps_goes_to_the_class():
    (ours, theirs), x = patched_pair(LlamaRMSNorm(6)), 1 + torch.rand(2, 6)
    ours.variance_epsilon = theirs.variance_epsilon = -0.5
    assert_same(ours(x), theirs(x))


def test_a_patched_layer_of_pytorch_still_refuses_a_weight_for_each_row():
    (ours, theirs), x = patched_pair(nn.RMSNorm(6)), torch.randn(2, 6)
    ours.weight = theirs.weight = nn.Parameter(x)
    assert output_or_error(ours, x) == output_or_error(theirs, x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.int32, torch.bool, torch.complex64, torch.float8_e5m2])
def test_a_weight_that_the_kernels_cannot_take_goes_to_pytorch(dtype):
    x, weight = torch.randn(2, 6), torch.ones(6).to(dtype)
    ours, theirs = (
        output_or_error(lambda x, norm=norm: norm(x, [6], weight), x)
        for norm in (rms_norm, nn.functional.rms_norm)
    )
    assert ours == theirs if isinstance(theirs, str) else torch.equal(ours, theirs)


def test_rows_without_elements_go_to_pytorch():
    assert rms_norm(torch.ones(2, 0), [0]).shape == (2, 0)


def test_another_kind_of_device_goes_to_pytorch():
    with FakeTensorMode(), profile() as profiled:
        assert rms_norm(torch.empty(2, 6, device="mps"), [6]).device.type == "mps"
    names = {event.name for event in profiled.events()}
    assert {name for name in names if "rms" in name and "fused" not in name} == {"aten::rms_norm"}
