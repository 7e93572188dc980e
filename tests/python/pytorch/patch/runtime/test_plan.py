"""A patched layer gives y the layout and the dtype that its class gives."""

import pytest
import torch
from pairs import (
    patched,
    patched_pair,
    runs_our_kernel,
)
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

CLASSES = nn.RMSNorm, LlamaRMSNorm, GemmaRMSNorm

LAYOUTS = {
    "channels last": lambda: torch.randn(2, 3, 4, 6).to(memory_format=torch.channels_last),
    "a slice of that": lambda: torch.randn(2, 3, 4, 9).to(memory_format=torch.channels_last)[
        ..., :6
    ],
    "in 3d": lambda: torch.randn(2, 3, 2, 4, 6).to(memory_format=torch.channels_last_3d),
    "heads": lambda: torch.randn(2, 3, 4, 6).transpose(1, 2),
    "channels first": lambda: torch.randn(2, 6, 3, 4).permute(0, 2, 3, 1),
    "transposed": lambda: torch.randn(6, 3).t(),
    "broadcast": lambda: torch.randn(6).expand(2, 3, 4, 6),
}


@pytest.mark.parametrize("layer_class", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_y_has_the_layout_that_the_class_gives(layout, layer_class):
    (ours, theirs), x = patched_pair(layer_class(6)), LAYOUTS[layout]()
    assert_close(ours(x), theirs(x), check_stride=True)
    meta_x = torch.empty_strided(x.shape, x.stride(), device="meta")
    assert ours.to("meta")(meta_x).stride() == theirs(x).stride()


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("layer_class", CLASSES)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.bfloat16])
def test_under_autocast_y_has_the_dtype_that_the_class_gives(weight_dtype, device, layer_class):
    layers = patched_pair(layer_class(6))
    torch.set_autocast_enabled(device, True)  # the context manager would look for a GPU
    try:
        with FakeTensorMode():
            x = torch.empty(2, 6, dtype=torch.bfloat16, device=device)
            weight = torch.empty(6, dtype=weight_dtype, device=device)
            ours, theirs = (
                torch.func.functional_call(each, {"weight": weight}, x) for each in layers
            )
    finally:
        torch.set_autocast_enabled(device, False)
    assert ours.dtype == theirs.dtype


@pytest.mark.parametrize("shard", [0, 3])
def test_a_weight_may_be_a_flat_shard_until_the_call(shard):
    layer = patched(LlamaRMSNorm(shard))
    layer.weight = nn.Parameter(torch.ones(8))
    assert type(layer(torch.randn(2, 8)).grad_fn).__name__ == "RMSNormFunctionBackward"


def test_a_mix_of_three_dtypes_runs_our_kernel_although_only_pairs_were_measured():
    ours, theirs = patched_pair(Qwen3NextRMSNormGated(8).half())
    x, gate = torch.randn(3, 8), torch.randn(3, 8, dtype=torch.bfloat16)
    assert runs_our_kernel(ours, x, gate)
    assert_close(ours(x, gate), theirs(x, gate))
