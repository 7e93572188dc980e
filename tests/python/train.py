"""`train.py FOLDER RANK` is one of two DistributedDataParallel processes."""

import sys
from pathlib import Path

import torch
from torch import distributed
from transformers import LlamaConfig, LlamaForCausalLM

from rmsnorm.torch import patch


def train(rows=slice(None), wrap=lambda model: model):
    """Returns what ten steps on those rows of each batch add to the parameters."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=64, num_hidden_layers=2, **sizes))
    assert patch(model) == 5
    initial = {name: each.detach().clone() for name, each in model.named_parameters()}
    wrapped, optimizer = wrap(model), torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in torch.randint(64, (10, 4, 12)):
        optimizer.zero_grad()
        wrapped(batch[rows], labels=batch[rows]).loss.backward()
        optimizer.step()
    return {name: each.detach() - initial[name] for name, each in model.named_parameters()}


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    distributed.init_process_group("gloo", (folder / "store").as_uri(), world_size=2, rank=rank)
    changes = train(slice(rank, None, 2), torch.nn.parallel.DistributedDataParallel)
    torch.save(changes, folder / f"{rank}.pt")
    distributed.destroy_process_group()
