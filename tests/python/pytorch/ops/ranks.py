"""`ranks.py FOLDER RANK RANKS CHECK...` runs those checks as one of several gloo processes."""

import copy
import sys
from pathlib import Path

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

from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch, rms_norm, unpatch


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def gathered(tensors):
    return [tensor.full_tensor() for tensor in tensors]


def forward_and_backward(layer, inputs, dy):
    """Returns y with the inputs' gradients, which go by row, and then the reduced gradients."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    y = layer(*inputs)
    gradients = torch.autograd.grad(y, [*inputs, *layer.parameters()], dy)
    return (y, *gradients[: len(inputs)]), gradients[len(inputs) :]


def check_every_placement(mesh, layer):
    """7 tokens and 40 columns are uneven on three ranks, and a batch of 2 leaves one rank empty."""
    is_gated = isinstance(layer, Mamba2RMSNormGated)
    x, gate, dy = torch.randn(3, 2, 7, 40, dtype=torch.bfloat16)
    inputs = (x, gate) if is_gated else (x,)
    for weight in layer.bfloat16().parameters():
        nn.init.normal_(weight)
    expected_by_row, expected_reduced = forward_and_backward(layer, inputs, dy)

    by_batch, by_token, by_column = Shard(0), Shard(1), Shard(2)
    for placement in Replicate(), by_batch, by_token, by_column:
        sharded = copy.deepcopy(layer)
        if layer.weight is not None:
            of_weight = Shard(0) if placement == by_column else Replicate()
            sharded.weight = nn.Parameter(distribute_tensor(layer.weight, mesh, [of_weight]))
        *shards, dy_shard = (distribute_tensor(each, mesh, [placement]) for each in (*inputs, dy))
        runners = [sharded]
        if is_gated and placement in (by_token, by_column):  # compiling them all would take long
            runners.append(compiled(sharded))
        for runner in runners:
            by_row, reduced = forward_and_backward(runner, shards, dy_shard)
            assert by_row[0].placements == (placement,)
            assert_close(gathered(by_row), expected_by_row, rtol=0, atol=0)
            assert_close(gathered(reduced), expected_reduced, rtol=0.02, atol=0.05)


def any_sharding_has_the_bits_of_one_process(mesh):
    unweighted = RMSNorm((7, 40), elementwise_affine=False)
    layers = [RMSNorm(40), unweighted, ModelRMSNorm(40, "gemma")]
    layers += [LlamaRMSNorm(40), Mamba2RMSNormGated(40, group_size=8)]
    assert patch(nn.ModuleList(layers)) == 2
    for layer in layers:
        check_every_placement(mesh, layer)

    # If only the weight is sharded, y is sharded as it is.
    layer = RMSNorm(40)
    layer.weight = nn.Parameter(distribute_tensor(torch.ones(40), mesh, [Shard(0)]))
    assert layer(distribute_tensor(torch.ones(2, 40), mesh)).placements == (Shard(1),)

    # A partial x is summed before it is normalized.
    addend = torch.randint(9, (2, 7, 40)).float() + mesh.get_rank()
    total = DTensor.from_local(addend, mesh, [Partial()])
    assert torch.equal(unweighted(total).full_tensor(), unweighted(total.full_tensor()))


def a_channel_axis_and_modulation(mesh):
    """A gradient is a partial sum only if processes with different rows share its operand."""

    def results(x, weight, bias, dy):
        leaves = [each.detach().requires_grad_() for each in (x, weight, bias)]
        y = rms_norm(leaves[0], [4], leaves[1], bias=leaves[2], channel_axis=1, activation="silu")
        return y, *torch.autograd.grad(y, leaves, dy)

    x, dy = torch.randn(2, 4, 4, 7)  # on three ranks, a batch of 4 leaves one of them empty
    weight, bias = torch.randn(4), torch.randn(4, 4, 1)
    expected = results(x, weight, bias, dy)
    for placement, of_bias in (Shard(0), Shard(0)), (Shard(1), Shard(1)), (Shard(2), Replicate()):
        placed = (x, placement), (weight, Replicate()), (bias, of_bias), (dy, placement)
        actual = results(*(distribute_tensor(each, mesh, [where]) for each, where in placed))
        assert actual[0].placements == (placement,)
        assert_close(gathered(actual[:2]), expected[:2], rtol=0, atol=0)
        assert_close(gathered(actual[2:]), expected[2:])
        if placement != Shard(1):
            of_dbias = Partial() if of_bias == Replicate() else of_bias
            assert [each.placements for each in actual[2:]] == [(Partial(),), (of_dbias,)]

    # If only a flat weight is sharded, y is sharded along its channels.
    weight = distribute_tensor(weight, mesh, [Shard(0)])
    assert rms_norm(distribute_tensor(x, mesh), [4], weight, channel_axis=1).placements == (
        Shard(1),
    )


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
        *gathered([before.model.norm.weight, after.model.norm.weight]),
        replica.model.norm.weight,
    ]
    assert_close(weights, [weight] * 3)
    assert unpatch(before) == unpatch(after) == 5
    assert len({each(batches[0]).logits.sum().item() for each in (before, after)}) == 1


def lora_under_fully_shard(mesh):
    import peft  # it takes seconds, and no other check needs it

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
