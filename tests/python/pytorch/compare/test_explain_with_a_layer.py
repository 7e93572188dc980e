"""`rmsnorm.explain` with a layer in place of the weight and the options."""

import pytest
import torch
from stacks import WIDTH, LlamaNorm, with_forward
from torch import bfloat16, float32, nn
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm

from rmsnorm import explain
from rmsnorm.torch import ModelRMSNorm, RMSNorm

LAYERS = {
    "llama": LlamaNorm,
    "gemma": lambda: GemmaRMSNorm(WIDTH, 1e-5),
    "stock, over two dimensions": lambda: nn.RMSNorm((8, WIDTH), 1e-5),
    "no weight": lambda: nn.RMSNorm(WIDTH, 1e-5, elementwise_affine=False),
    "channels": lambda: RMSNorm(8, 1e-5, bias=True, channel_axis=1, factor=3, activation="silu"),
}


def small_rows(dtype):
    return (torch.randn(8, 8, WIDTH) * torch.logspace(-4, 0, 8)[:, None, None]).to(dtype)


@pytest.mark.parametrize("dtype", [float32, bfloat16])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_gives_its_parameters_and_options(kind, dtype):
    layer, x = LAYERS[kind]().to(dtype), small_rows(dtype)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, 0.5, 1.5)
    y = layer(x)
    assert explain(x, y, layer)
    layer.eps = 1e-6
    assert explain(x, y, layer).cause == "eps is 1e-05, not 1e-06"
    assert explain(x, y, layer, eps=1e-5)


def test_arrays_of_another_library_that_were_stored_wider():
    layer, x = LlamaNorm().bfloat16(), small_rows(bfloat16)
    nn.init.uniform_(layer.weight, 0.5, 1.5)
    x, y = x.float().numpy(), layer(x).detach().float().numpy()
    assert explain(x, y, layer, dtype="bf16")
    assert explain(x, y, layer, dtype="bf16", early_rounding=None).codes == ("early_rounding",)


def test_a_gate_and_gradients():
    layer, x = ModelRMSNorm(WIDTH, "mamba2", groups=2), small_rows(float32).requires_grad_()
    gate, dy = torch.randn(2, *x.shape)
    dx, dweight = torch.autograd.grad(layer(x, gate), (x, layer.weight), dy)
    assert explain(x, None, layer, gate=gate, dy=dy, dx=dx, dweight=dweight)
    assert not explain(x, None, layer, gate=gate, dy=dy, dx=2 * dx)


def test_a_layer_whose_formula_is_not_known_is_refused():
    x, clamped, replaced = small_rows(float32), LlamaNorm(), LlamaNorm()
    with_forward(clamped, lambda self, x: LlamaNorm.forward(self, x).clamp(-9, 9))
    replaced.forward = torch.relu
    for layer, reason in (
        (clamped, "clamp"),
        (replaced, "replaced"),
        (LlamaNorm().to("meta"), "offl"),
    ):
        with pytest.raises(ValueError, match=f"cannot tell what LlamaNorm computes: .*{reason}"):
            explain(x, x, layer)
    with pytest.raises(TypeError, match="x must be"):
        explain([1.0], x, LlamaNorm())
