"""librmsnorm on PyTorch's memory, through ctypes: the Python package need not be built for this.

The structs below are rms_external, rms_forward_args and rms_backward_args. Each starts with its
size, from which the library knows that any later field is missing.
"""

from collections.abc import Callable
from ctypes import (
    CDLL,
    Structure,
    byref,
    c_bool,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_void_p,
    sizeof,
)

import torch
from inputs import EPS, TOKENS, VIDEO, WAN_EPS, Inputs
from torch import Tensor

# From <rmsnorm/types.h> and <rmsnorm/options.h>.
DTYPES = {torch.float32: 2 | 32 << 8, torch.bfloat16: 4 | 16 << 8}
MEMORY_HOST, MEMORY_CUDA = 1, 2
MAX_RANK = 8
STATISTIC_L2_CLAMPED, ACTIVATION_SILU = 2, 1


def fields(c_type: type, names: str) -> list[tuple[str, type]]:
    return [(name, c_type) for name in names.split()]


class External(Structure):
    _fields_ = [
        *fields(c_int32, "size memory index"),
        ("data", c_void_p),
        ("offset", c_int64),
        ("dtype", c_int64),  # and its padding
        ("rank", c_int32),
        ("dims", c_int64 * MAX_RANK),
        *fields(c_void_p, "strides release owner"),
    ]


class ForwardArgs(Structure):
    _fields_ = [
        *fields(c_int32, "size normalized_rank"),
        *fields(c_void_p, "x weight y residual sum"),
        *fields(c_double, "eps weight_offset"),
        ("early_rounding", c_int32),
        *fields(c_void_p, "stream scratch scratch_offset scratch_size gate"),
        *fields(c_int32, "gate_order gate_activation"),
        ("groups", c_int64),
        ("bias", c_void_p),
        ("factor", c_double),
        *fields(c_int32, "channel_axis statistic activation"),
    ]


class BackwardArgs(Structure):
    _fields_ = [
        *fields(c_int32, "size normalized_rank"),
        *fields(c_void_p, "x weight dy dsum dx dweight"),
        *fields(c_double, "eps weight_offset"),
        ("accumulate", c_bool),
        *fields(c_void_p, "stream scratch scratch_offset scratch_size gate dgate"),
        *fields(c_int32, "gate_order gate_activation"),
        ("groups", c_int64),
        *fields(c_void_p, "bias dbias"),
        ("factor", c_double),
        *fields(c_int32, "channel_axis statistic activation"),
    ]


def options_for(x: Tensor) -> dict[str, float]:
    """The options that both directions have, for the kind of call that x's rank stands for."""
    if x.dim() == TOKENS:
        return {"eps": EPS, "normalized_rank": 1, "weight_offset": 1}
    if x.dim() == VIDEO:
        return {
            "eps": WAN_EPS,
            "channel_axis": 1,
            "statistic": STATISTIC_L2_CLAMPED,
            "factor": x.shape[1] ** 0.5,
            "activation": ACTIVATION_SILU,
        }
    return {"eps": EPS}


class Ours:
    def __init__(self, backend: str) -> None:
        self.library = CDLL("librmsnorm.so.0")
        self.library.rms_last_error.restype = c_char_p
        self.device = c_void_p()
        self.check(self.library.rms_device_open(backend.encode(), byref(self.device)))

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.library.rms_last_error().decode())

    def wrap(self, tensor: Tensor) -> c_void_p:
        external = External(
            size=sizeof(External),
            memory=MEMORY_CUDA if tensor.is_cuda else MEMORY_HOST,
            data=tensor.data_ptr(),
            dtype=DTYPES[tensor.dtype],
            rank=tensor.dim(),
            dims=(c_int64 * MAX_RANK)(*tensor.shape),
        )
        handle = c_void_p()
        self.check(self.library.rms_tensor_wrap(self.device, byref(external), byref(handle)))
        return handle

    def call(
        self, function: Callable[[object], int], args: Structure, **operands: Tensor | None
    ) -> None:
        """Fills in the operands that are not None, and queues the call on the current stream."""
        tensors = {name: tensor for name, tensor in operands.items() if tensor is not None}
        handles = {name: self.wrap(tensor) for name, tensor in tensors.items()}
        for name, handle in handles.items():
            setattr(args, name, handle)
        args.size = sizeof(args)
        args.stream = torch.cuda.current_stream().cuda_stream if tensors["x"].is_cuda else None
        status = function(byref(args))
        for handle in handles.values():
            self.library.rms_tensor_release(handle)
        self.check(status)

    def forward(self, inputs: Inputs) -> tuple[Tensor, ...]:
        x, y = inputs.x, torch.empty_like(inputs.x)
        total = None if inputs.residual is None else torch.empty_like(x)
        args = ForwardArgs(**options_for(x))
        if total is not None or x.dim() == VIDEO:
            args.early_rounding = DTYPES[x.dtype]
        self.call(
            self.library.rms_forward,
            args,
            x=x,
            weight=inputs.weight,
            bias=inputs.bias,
            y=y,
            residual=inputs.residual,
            sum=total,
        )
        return (y,) if total is None else (y, total)

    def backward(self, inputs: Inputs) -> tuple[Tensor, ...]:
        dx, dweight = torch.empty_like(inputs.x), torch.empty_like(inputs.weight)
        dbias = None if inputs.bias is None else torch.empty_like(inputs.bias)
        self.call(
            self.library.rms_backward,
            BackwardArgs(**options_for(inputs.x)),
            x=inputs.x,
            weight=inputs.weight,
            bias=inputs.bias,
            dy=inputs.dy,
            dsum=inputs.dsum,
            dx=dx,
            dweight=dweight,
            dbias=dbias,
        )
        return (dx, dweight) if dbias is None else (dx, dweight, dbias)
