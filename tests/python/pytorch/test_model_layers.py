"""ModelRMSNorm, against the classes whose conventions it names."""

import itertools

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.olmo2.modeling_olmo2 import Olmo2RMSNorm
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated
from transformers.models.t5.modeling_t5 import T5LayerNorm

from rmsnorm.torch import ModelRMSNorm, patch

DTYPES = torch.float32, torch.bfloat16, torch.float16
CLASSES = {
    "plain": lambda: Olmo2RMSNorm(64),
    "llama": lambda: LlamaRMSNorm(64),
    "gemma": lambda: GemmaRMSNorm(64),
    "t5": lambda: T5LayerNorm(64),
    "mamba2": lambda: Mamba2RMSNormGated(64, group_size=16),
    "qwen3-next": lambda: Qwen3NextRMSNormGated(64),
}


@pytest.mark.parametrize("convention", CLASSES)
def test_it_starts_as_its_class_does_and_has_its_bits_once_patched(convention):
    theirs = CLASSES[convention]()
    ours = ModelRMSNorm(64, convention, groups=4 if convention == "mamba2" else 1)
    assert_close(ours.state_dict(), theirs.state_dict())
    assert patch(nn.Sequential(ours, theirs), strict=True) == 1
    for x_dtype, weight_dtype in itertools.product(DTYPES, repeat=2):
        nn.init.normal_(theirs.to(weight_dtype).weight)
        ours.to(weight_dtype).load_state_dict(theirs.state_dict())
        inputs = torch.randn(2, 5, 64, dtype=x_dtype)[: 1 + ("Gated" in type(theirs).__name__)]
        assert_close(ours(*inputs), theirs(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("dtypes", [*itertools.product(DTYPES[:2], repeat=2)])
@pytest.mark.parametrize("gated", [False, True])
def test_the_residual_is_add_then_norm(dtypes, gated):
    def results(run):
        y, total = run(x, gate, residual=residual)
        leaves = [x, residual, layer.weight, *[gate] * gated]
        return (y, total), torch.autograd.grad(y.float().sin().sum() + total.float().sum(), leaves)

    layer = ModelRMSNorm(64, "mamba2", dtype=torch.bfloat16)
    x, residual = (torch.randn(5, 64, dtype=each, requires_grad=True) for each in dtypes)
    gate = torch.randn(5, 64, requires_grad=True) if gated else None
    apart = results(lambda x, gate, residual: (layer(total := x + residual, gate), total))
    fused = results(layer)
    assert type(fused[0][0].grad_fn).__name__ == "AddRMSNormFunctionBackward"
    assert_close(fused[0], apart[0], rtol=0, atol=0)
    assert_close(fused[1], apart[1], rtol=0.02, atol=0.02)
    with torch.no_grad():
        assert_close(layer(x, gate, residual=residual), apart[0], rtol=0, atol=0)
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    outputs, gradients = results(compiled)
    assert_close(outputs, apart[0], rtol=0, atol=0)
    assert_close(gradients, apart[1], rtol=0.02, atol=0.02)


def test_a_residual_may_broadcast_and_either_output_may_go_unused():
    layer, x = ModelRMSNorm(8), torch.randn(3, 8, requires_grad=True)
    assert torch.equal(layer(x, residual=x[0])[0], layer(x + x[0]))
    for index, alone in enumerate((layer(x + x), x + x)):
        fused = layer(x, residual=x)[index]
        assert_close(*(torch.autograd.grad(each.sin().sum(), x) for each in (fused, alone)))


@pytest.mark.parametrize(
    "options, words",
    [
        ({"convention": "lama"}, "must be one of"),
        ({"groups": 5}, "width of 12 cannot be cut into 5"),
        ({"gate_order": "between"}, "after or before"),
        ({"gate_activation": "gelu"}, "silu or sigmoid"),
    ],
)
def test_bad_options_are_named_at_once(options, words):
    with pytest.raises(ValueError, match=words):
        ModelRMSNorm(12, **options)
