"""The forward of a patched layer, as its callers, tracers and compilers see it."""

import pytest
import torch
from pairs import (
    patched,
    patched_pair,
    runs_our_kernel,
)
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.t5.modeling_t5 import T5LayerNorm

from rmsnorm.torch import patch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")


def test_arguments_keep_their_names():
    layer, x = patched(LlamaRMSNorm(4)), torch.randn(4)
    assert runs_our_kernel(lambda: layer(hidden_states=x))
    wrong_calls = [
        lambda: layer(x=x),
        lambda: layer(x, x),
        lambda: layer(x, hidden_states=x),
        lambda: layer(),
    ]
    for call in wrong_calls:
        with pytest.raises(TypeError, match="LlamaRMSNorm.forward"):
            call()


def test_symbolic_tracing_gives_the_classes_own_formulas():
    model, x = nn.Sequential(GemmaRMSNorm(16), nn.RMSNorm(16)), torch.randn(2, 16)
    assert torch.equal(torch.fx.symbolic_trace(patched(model))(x), model(x))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("layer_class", [LlamaRMSNorm, nn.RMSNorm])
def test_torchscript_compiles_the_original_and_its_result_is_left_alone(layer_class):
    (ours, theirs), x = patched_pair(layer_class(8)), torch.randn(2, 8)
    scripted = torch.jit._script.script(ours)
    assert_close(scripted(x), theirs(x))
    assert patch(nn.Sequential(scripted, layer_class(8)), strict=True) == 1


@pytest.mark.parametrize("in_place", [True, False])
def test_each_class_has_its_own_place_in_dynamos_cache(in_place):
    def graphs_of(is_patched):
        def backend(graph, inputs):
            graphs.append((len(inputs), "rmsnorm.forward" in graph.code))
            return graph

        torch.compiler.reset()
        graphs, options = [], {"fullgraph": True, "backend": backend}
        for layer_class in LlamaRMSNorm, GemmaRMSNorm, T5LayerNorm:
            for width in 8, 16, 16, 24:
                layer = layer_class(width)
                assert not is_patched or patch(layer) == 1
                compiled = layer.compile(**options) if in_place else torch.compile(layer, **options)
                (layer if in_place else compiled)(torch.randn(2, width))
        return graphs

    with torch._dynamo.config.patch(recompile_limit=3, fail_on_recompile_limit_hit=True):
        unpatched, patched = graphs_of(False), graphs_of(True)
    assert len(unpatched) == 9 and patched == [(inputs, True) for inputs, _ in unpatched]
