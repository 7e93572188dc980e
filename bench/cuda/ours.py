"""librmsnorm on PyTorch's memory, through ctypes: the Python package need not be built for this."""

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
from inputs import EPS, Inputs
from torch import Tensor

DTYPES = {torch.float32: 2 | 32 << 8, torch.bfloat16: 4 | 16 << 8}


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class External(Structure):
    _fields_ = [
        *fields(c_int32, "size memory index"),
        ("data", c_void_p),
        ("offset", c_int64),
        ("dtype", c_int64),  # and its padding
        ("rank", c_int32),
        ("dims", c_int64 * 8),
        *fields(c_void_p, "strides release owner"),
    ]


class Forward(Structure):
    _fields_ = [
        *fields(c_int32, "size normalized_rank"),
        *fields(c_void_p, "x weight y residual sum"),
        *fields(c_double, "eps weight_offset"),
        ("early_rounding", c_int32),
        *fields(c_void_p, "stream scratch scratch_offset scratch_size"),
    ]


class Backward(Structure):
    _fields_ = [
        *fields(c_int32, "size normalized_rank"),
        *fields(c_void_p, "x weight dy dsum dx dweight"),
        *fields(c_double, "eps weight_offset"),
        ("accumulate", c_bool),
        *fields(c_void_p, "stream scratch scratch_offset scratch_size"),
    ]


class Library:
    def __init__(self, backend: str) -> None:
        self.c = CDLL("librmsnorm.so.0")
        self.c.rms_last_error.restype = c_char_p
        self.device = c_void_p()
        self.check(self.c.rms_device_open(backend.encode(), byref(self.device)))

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.c.rms_last_error().decode())

    def wrap(self, tensor: Tensor) -> c_void_p:
        external = External(
            size=sizeof(External),
            memory=2 if tensor.is_cuda else 1,
            data=tensor.data_ptr(),
            dtype=DTYPES[tensor.dtype],
            rank=tensor.dim(),
            dims=(c_int64 * 8)(*tensor.shape),
        )
        handle = c_void_p()
        self.check(self.c.rms_tensor_wrap(self.device, byref(external), byref(handle)))
        return handle

    def call(self, function: Callable[[object], int], args: Structure, **tensors: Tensor) -> None:
        handles = {name: self.wrap(tensor) for name, tensor in tensors.items()}
        for name, handle in handles.items():
            setattr(args, name, handle)
        args.size, args.eps = sizeof(args), EPS
        args.stream = torch.cuda.current_stream().cuda_stream if tensors["x"].is_cuda else None
        status = function(byref(args))
        for handle in handles.values():
            self.c.rms_tensor_release(handle)
        self.check(status)

    def forward(self, given: Inputs) -> tuple[Tensor, ...]:
        x, weight, y = given.x, given.weight, torch.empty_like(given.x)
        if given.addend is None:
            self.call(self.c.rms_forward, Forward(), x=x, weight=weight, y=y)
            return (y,)
        args, total = Forward(early_rounding=DTYPES[x.dtype]), torch.empty_like(x)
        self.call(
            self.c.rms_forward, args, x=x, weight=weight, y=y, residual=given.addend, sum=total
        )
        return y, total

    def backward(self, given: Inputs) -> tuple[Tensor, ...]:
        dx, dweight = torch.empty_like(given.x), torch.empty_like(given.weight)
        tensors = {"x": given.x, "weight": given.weight, "dy": given.dy}
        if given.addend is not None:
            tensors["dsum"] = given.addend
        self.call(self.c.rms_backward, Backward(), dx=dx, dweight=dweight, **tensors)
        return dx, dweight
