"""Sequence parallelism: each process normalizes its own tokens, with a weight that all share.

Run it with:

torchrun --nproc-per-node 2 examples/sequence_parallel.py
"""

import torch
from torch import distributed
from torch.distributed.tensor import init_device_mesh
from torch.distributed.tensor.parallel import SequenceParallel, parallelize_module

from rmsnorm.torch import RMSNorm

distributed.init_process_group("gloo")
mesh = init_device_mesh("cpu", (distributed.get_world_size(),))
norm = parallelize_module(RMSNorm(4, eps=0), mesh, SequenceParallel(sequence_dim=0))

tokens = torch.tensor([[1.0, 2, 3, 4]])
if mesh.get_rank() % 2 == 1:
    tokens = tokens.flip(1)  # so that the processes have different tokens
y = norm(tokens)
y.sum().backward()
dweight = norm.weight.grad.full_tensor()  # summed over the processes
if mesh.get_rank() == 0:
    print("y", y.to_local().tolist(), "dweight", dweight.tolist())
distributed.destroy_process_group()
