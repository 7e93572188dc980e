"""`ranks.py FOLDER RANK RANKS CHECK...` is one of several gloo processes, which run those checks."""

import copy
import sys
from pathlib import Path

import peft
import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated

from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch, unpatch


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def whole(tensors):
    return [each.full_tensor() for each in tensors]


def any_cut_has_the_bits_of_one_process(mesh):
    """7 tokens and 40 columns are uneven on three ranks, and a batch of 2 leaves one empty."""

    def step(layer, inputs, dy):
        inputs = [each.detach().requires_grad_() for each in inputs]
        y = layer(*inputs)
        return y, *torch.autograd.grad(y, [*inputs, *layer.parameters()], dy)

    layers = [RMSNorm(40), RMSNorm((7, 40), None, False), LlamaRMSNorm(40)]
    layers += [Mamba2RMSNormGated(40, group_size=8), ModelRMSNorm(40, "gemma")]
    assert patch(nn.ModuleList(layers)) == 2
    for layer in layers:
        is_gated = isinstance(layer, Mamba2RMSNormGated)
        *inputs, dy = torch.randn(2 + is_gated, 2, 7, 40, dtype=torch.bfloat16)
        for weight in layer.bfloat16().parameters():
            nn.init.normal_(weight)
        expected, bits = step(layer, inputs, dy), 1 + len(inputs)
        for cut in Replicate(), Shard(0), Shard(1), Shard(2):
            sharded = copy.deepcopy(layer)
            if layer.weight is not None:
                weight_cut = Shard(0) if cut == Shard(2) else Replicate()
                sharded.weight = nn.Parameter(distribute_tensor(layer.weight, mesh, [weight_cut]))
            *parts, dy_part = (distribute_tensor(each, mesh, [cut]) for each in (*inputs, dy))
            compiles = is_gated and cut in (Shard(1), Shard(2))
            for run in [sharded, compiled(sharded)][: 1 + compiles]:
                actual = step(run, parts, dy_part)
                assert actual[0].placements == (cut,)
                assert_close(whole(actual[:bits]), expected[:bits], rtol=0, atol=0)
                assert_close(whole(actual[bits:]), expected[bits:], rtol=0.02, atol=0.05)

    weight_is_cut = RMSNorm(40)
    weight_is_cut.weight = nn.Parameter(distribute_tensor(torch.ones(40), mesh, [Shard(0)]))
    assert weight_is_cut(distribute_tensor(torch.ones(2, 40), mesh)).placements == (Shard(1),)

    addend = torch.randint(9, (2, 7, 40)).float() + mesh.get_rank()
    total = DTensor.from_local(addend, mesh, [Partial()])
    assert torch.equal(layers[1](total).full_tensor(), layers[1](total.full_tensor()))


def sequence_and_tensor_parallel(mesh):
    model = nn.Sequential(LlamaRMSNorm(12), nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 12))
    x = torch.randn(2, 6, 12)
    model(x).square().sum().backward()
    styles = {
        "0": SequenceParallel(),
        "1": ColwiseParallel(input_layouts=Shard(1)),
        "3": RowwiseParallel(output_layouts=Shard(1)),
    }
    for wrap in (lambda each: each), compiled:
        parallel = parallelize_module(copy.deepcopy(model), mesh, styles)
        assert patch(parallel) == 1
        wrap(parallel)(x.chunk(mesh.size(), 1)[mesh.get_rank()]).square().sum().backward()
        assert_close(parallel[0].weight.grad.full_tensor(), model[0].weight.grad)


def losses(model, batches, rate):
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        yield loss.item()


def data_parallel(mesh):
    def shard(model):
        for part in *model.model.layers, model.model.norm, model:
            fully_shard(part, mesh=mesh)
        return model

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    initial = LlamaForCausalLM(LlamaConfig(vocab_size=64, num_hidden_layers=2, **sizes))
    batches = torch.randint(64, (5, mesh.size(), 2, 12))[:, mesh.get_rank()]
    theirs, before, after, replica = (copy.deepcopy(initial) for _ in range(4))
    assert patch(before) == patch(shard(after)) == patch(replica) == 5
    after.model.layers[0].input_layernorm.compile(fullgraph=True, backend="aot_eager")

    expected = list(losses(shard(theirs), batches, 0.5))
    weight = theirs.model.norm.weight.full_tensor()
    assert (weight - 1).abs().max() > 1e-3
    for ours in shard(before), after, nn.parallel.DistributedDataParallel(replica):
        assert_close(list(losses(ours, batches, 0.5)), expected, rtol=1e-5, atol=0)
    weights = [
        *whole([before.model.norm.weight, after.model.norm.weight]),
        replica.model.norm.weight,
    ]
    assert_close(weights, [weight] * 3)
    assert unpatch(before) == unpatch(after) == 5
    assert len({each(batches[0]).logits.sum().item() for each in (before, after)}) == 1


def lora_under_fully_shard(mesh):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    text = ["The river is wide, and the bridge is closed.", "Two and two make four, as a rule."]
    batch = AutoTokenizer.from_pretrained(name)(
        text[mesh.get_rank()], return_tensors="pt"
    ).input_ids
    base = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    initial = peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj", "v_proj"]))
    curves = []
    for is_patched in False, True:
        model = copy.deepcopy(initial)
        for part in *model.model.model.layers[::10], model:
            fully_shard(part, mesh=mesh, reshard_after_forward=False)
        assert not is_patched or patch(model) == 61
        curves.append(list(losses(model, [batch] * 4, 0.3)))
    print(curves)
    assert curves[0][-1] < 0.95 * curves[0][0]
    assert_close(*curves, rtol=1e-4, atol=0)


if __name__ == "__main__":
    folder, rank, ranks, *checks = sys.argv[1:]
    store = Path(folder, "store").as_uri()
    distributed.init_process_group("gloo", store, world_size=int(ranks), rank=int(rank))
    for check in checks:
        torch.manual_seed(0)
        globals()[check](init_device_mesh("cpu", (int(ranks),)))
    distributed.destroy_process_group()
