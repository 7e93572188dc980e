"""Patching beneath a wrapper that has replaced a layer's forward."""

import copy
import functools
import pickle

import diffusers
import pytest
import torch
from accelerate.hooks import ModelHook, add_hook_to_module
from pairs import (
    patched_pair,
    runs_our_kernel,
)
from torch import nn
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")


def enclose(layer):
    inner = layer.forward
    layer.forward = lambda x: inner(x)


def compile_forward(layer):
    torch.compiler.reset()
    layer.forward = torch.compile(layer.forward, fullgraph=True, backend="eager")


def hook_twice(layer):
    registry = diffusers.hooks.HookRegistry.check_if_exists_or_initialize(layer)
    for name in "first", "second":
        registry.register_hook(diffusers.hooks.ModelHook(), name)


WRAPPERS = {
    "a closure": enclose,
    "torch.compile": compile_forward,
    "accelerate": lambda layer: add_hook_to_module(layer, ModelHook()),
    "diffusers": hook_twice,
    "one on another": lambda layer: (hook_twice(layer), enclose(layer)),
}


@pytest.mark.parametrize("patches_first", [True, False])
@pytest.mark.parametrize("layer_class", [LlamaRMSNorm, nn.RMSNorm])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_patching_before_or_after_wrapping(wrapper, layer_class, patches_first):
    layer, x = layer_class(16), torch.randn(3, 16)
    expected = layer(x)
    if patches_first:
        assert patch(layer) == 1
    WRAPPERS[wrapper](layer)
    if not patches_first:
        assert patch(layer) == 1
    assert_close(layer(x), expected)
    assert runs_our_kernel(layer, x)
    assert unpatch(layer) == 1 and type(layer) is layer_class
    assert torch.equal(layer(x), expected) and not runs_our_kernel(layer, x)
    assert patch(layer) == 1 and runs_our_kernel(layer, x)


def test_a_forward_that_was_taken_away_runs_the_original_after_unpatch():
    (ours, theirs), x = patched_pair(LlamaRMSNorm(16)), torch.randn(3, 16)
    taken = functools.partial(ours.forward)
    assert unpatch(ours) == 1
    assert torch.equal(taken(x), theirs(x))


@pytest.mark.parametrize("wraps_first", [True, False])
def test_a_wrapper_keeps_the_forward_that_the_class_had_when_it_was_put_on(
    wraps_first, monkeypatch
):
    (ours, theirs), x = patched_pair(LlamaRMSNorm(16)), torch.randn(3, 16)
    if wraps_first:
        enclose(ours)
        enclose(theirs)
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(LlamaRMSNorm, "forward", lambda self, x: x)
        if not wraps_first:
            enclose(ours)
            enclose(theirs)
        assert_close(ours(x), theirs(x))
    assert_close(ours(x), theirs(x))


def test_a_copy_of_a_wrapped_layer_uses_its_own_weight():
    layer, x = patched_pair(LlamaRMSNorm(16))[0], torch.randn(3, 16)
    layer.kept = layer.forward
    layer.forward = layer.kept
    for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        other.weight.data *= 2
        assert runs_our_kernel(other, x) and torch.equal(other(x), 2 * layer(x))
