"""Wrote the files in this folder, with rmsnorm 0.2.0, PyTorch 2.10 and transformers 5.27.

They stand for what users have stored, so they are never written again.
"""

import torch
import transformers
from torch import nn
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.gemma3n.modeling_gemma3n import Gemma3nRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated
from transformers.models.t5.modeling_t5 import T5LayerNorm

import rmsnorm
from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch

WIDTH = 64


class EveryLayer(nn.Module):
    def __init__(self, ungated, gated):
        super().__init__()
        self.ungated, self.gated = nn.ModuleList(ungated), nn.ModuleList(gated)

    def forward(self, x, gate):
        return [layer(x) for layer in self.ungated] + [layer(x, gate) for layer in self.gated]


def write_layers():
    ungated = [
        LlamaRMSNorm(WIDTH, eps=1e-2),
        GemmaRMSNorm(WIDTH),
        T5LayerNorm(WIDTH),
        Gemma3nRMSNorm(WIDTH, with_scale=False),
        nn.RMSNorm(WIDTH),
        RMSNorm((2, WIDTH), eps=1e-3),
        ModelRMSNorm(WIDTH, "gemma", groups=4),
    ]
    gated = [
        Mamba2RMSNormGated(WIDTH, group_size=16),
        Qwen3NextRMSNormGated(WIDTH),
        ModelRMSNorm(WIDTH, "mamba2", groups=2, gate_activation="sigmoid"),
    ]
    model = EveryLayer(ungated, gated)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    assert patch(model, strict=True) == 7
    ungated[1].eps = 0.5  # a change after patch, which the kernels follow

    x, gate, dy = torch.randn(3, 2, 2, WIDTH)
    outputs = model(x.requires_grad_(), gate)
    stored = {
        "ungated": ungated,
        "gated": gated,
        "x": x,
        "gate": gate,
        "dy": dy,
        "outputs": [y.detach() for y in outputs],
        "dx": [torch.autograd.grad(y, x, dy)[0] for y in outputs],
    }
    torch.save(stored, "layers.pt")

    program = torch.export.export(model, (x.detach().clone(), gate.clone()))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the writer's paths
    torch.export.save(program, "exported.pt2")


def write_model():
    sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 8, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.Qwen3Config(num_hidden_layers=1, **sizes, **heads)
    model = transformers.Qwen3ForCausalLM(config).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    assert patch(model, strict=True) == 5
    torch.save(model, "model.pt")
    tokens = torch.randint(16, (1, 6))
    torch.save({"tokens": tokens, "logits": model(tokens).logits.detach()}, "logits.pt")


if __name__ == "__main__":
    assert rmsnorm.__version__ == "0.2.0"
    torch.manual_seed(0)
    write_layers()
    write_model()
