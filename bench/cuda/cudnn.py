"""cuDNN's RMSNorm, through the C interface of the copy that PyTorch loads."""

from ctypes import CDLL, addressof, byref, c_bool, c_float, c_int, c_int64, c_void_p
from functools import cached_property
from typing import Any

import torch
from inputs import EPS, Inputs
from torch import Tensor

Attribute = tuple[Any, ...]  # its name, its type, then its values
Operand = Tensor | c_float

# From cudnn_graph.h. Attribute types, with the C type of their elements:
HANDLE, DATA_TYPE, BOOLEAN, INT64 = (0, c_void_p), (1, c_int), (2, c_bool), (3, c_int64)
POINTER, HEURISTIC, DESCRIPTOR = (6, c_void_p), (8, c_int), (15, c_void_p)
NORM_MODE, PHASE = (27, c_int), (28, c_int)
# Descriptors:
CONFIG, HEURISTICS, PLAN, GRAPH, PACK, TENSOR, FORWARD, BACKWARD = 3, 4, 5, 15, 16, 17, 29, 30
# Attributes, as the first of a descriptor's and each operand's:
FORWARD_MODE, FORWARD_PHASE, BACKWARD_MODE = 2000, 2001, 2100
FORWARD_OPERANDS = {"x": 2002, "weight": 2005, "eps": 2007, "y": 2013}
BACKWARD_OPERANDS = {"x": 2101, "r": 2103, "dy": 2104, "weight": 2105, "dweight": 2107, "dx": 2109}
ALIGNMENT, DTYPE, DIMENSIONS, STRIDES, UNIQUE_ID, BY_VALUE = 900, 901, 902, 903, 906, 908
GRAPH_HANDLE, GRAPH_OPERATIONS = 800, 801
HEURISTICS_MODE, HEURISTICS_GRAPH, HEURISTICS_RESULTS = 200, 201, 202
PLAN_HANDLE, PLAN_CONFIG, PLAN_WORKSPACE = 400, 401, 402
PACK_IDS, PACK_POINTERS, PACK_WORKSPACE = 1000, 1001, 1003
# Values:
RMS_NORM, INFERENCE, MODE_A, MODE_FALLBACK = 4, 0, 3, 2
DTYPES = {torch.float32: 0, torch.bfloat16: 9}


def version() -> int | None:
    """Also makes PyTorch load it."""
    return torch.backends.cudnn.version()  # type: ignore[no-any-return]


def check(status: int, what: str) -> None:
    if status:
        raise RuntimeError(f"cuDNN status {status} for {what}")


class Library:
    def __init__(self) -> None:
        self.handle = c_void_p()
        self.plans: dict[object, tuple[c_void_p, int]] = {}

    @cached_property
    def c(self) -> CDLL:
        if version() is None:
            raise RuntimeError("this PyTorch has no cuDNN")
        return CDLL("libcudnn.so.9")

    def create(self, kind: int) -> c_void_p:
        descriptor = c_void_p()
        check(self.c.cudnnBackendCreateDescriptor(kind, byref(descriptor)), f"descriptor {kind}")
        return descriptor

    def make(self, kind: int, *attributes: Attribute) -> c_void_p:
        descriptor = self.create(kind)
        for name, (code, element), *values in attributes:
            array = (element * len(values))(*values)
            count = c_int64(len(values))
            status = self.c.cudnnBackendSetAttribute(descriptor, name, code, count, array)
            check(status, f"attribute {name}")
        check(self.c.cudnnBackendFinalize(descriptor), f"descriptor {kind}")
        return descriptor

    def get(
        self, descriptor: c_void_p, name: int, kind: tuple[int, Any], values: list[Any]
    ) -> list[Any]:
        array, found = (kind[1] * len(values))(*values), c_int64()
        arguments = descriptor, name, kind[0], c_int64(len(values)), byref(found), array
        check(self.c.cudnnBackendGetAttribute(*arguments), f"attribute {name}")
        return list(array[: found.value])

    def describe(self, unique_id: int, operand: Operand) -> c_void_p:
        like = operand if isinstance(operand, Tensor) else torch.empty(1)
        rows, width = like.view(-1, like.shape[-1]).shape
        return self.make(
            TENSOR,
            (ALIGNMENT, INT64, 16),
            (DTYPE, DATA_TYPE, DTYPES[like.dtype]),
            (DIMENSIONS, INT64, rows, width, 1, 1),
            (STRIDES, INT64, width, 1, 1, 1),
            (UNIQUE_ID, INT64, unique_id),
            (BY_VALUE, BOOLEAN, like is not operand),
        )

    def operation(
        self, kind: int, settings: list[Attribute], operands: dict[int, Operand]
    ) -> c_void_p:
        tensors = [(name, DESCRIPTOR, self.describe(name, each)) for name, each in operands.items()]
        return self.make(kind, *settings, *tensors)

    def plan(self, operation: c_void_p) -> tuple[c_void_p, int]:
        """The first engine that cuDNN's heuristics offer and that builds, with its workspace."""
        if not self.handle:
            check(self.c.cudnnCreate(byref(self.handle)), "its handle")
        graph = self.make(
            GRAPH, (GRAPH_HANDLE, HANDLE, self.handle), (GRAPH_OPERATIONS, DESCRIPTOR, operation)
        )
        for mode in MODE_A, MODE_FALLBACK:
            heuristics = self.make(
                HEURISTICS,
                (HEURISTICS_GRAPH, DESCRIPTOR, graph),
                (HEURISTICS_MODE, HEURISTIC, mode),
            )
            empty = [self.create(CONFIG) for _ in range(16)]
            for config in self.get(heuristics, HEURISTICS_RESULTS, DESCRIPTOR, empty):
                try:
                    plan = self.make(
                        PLAN, (PLAN_HANDLE, HANDLE, self.handle), (PLAN_CONFIG, DESCRIPTOR, config)
                    )
                except RuntimeError:
                    continue
                return plan, self.get(plan, PLAN_WORKSPACE, INT64, [0])[0]
        raise RuntimeError("cuDNN has no engine for this")

    def run(self, kind: int, settings: list[Attribute], given: Inputs, **others: Operand) -> None:
        if given.addend is not None:
            raise NotImplementedError("a residual is not built into the graph here")
        x, names = given.x, FORWARD_OPERANDS if kind == FORWARD else BACKWARD_OPERANDS
        named = {"x": x, "weight": given.weight, **others}
        operands = {names[name]: each for name, each in named.items()}
        key = kind, x.shape, x.dtype
        if key not in self.plans:
            self.plans[key] = self.plan(self.operation(kind, settings, operands))
        plan, workspace_bytes = self.plans[key]
        workspace = torch.empty(workspace_bytes + 1, dtype=torch.uint8, device=x.device)
        pointers = [
            addressof(each) if isinstance(each, c_float) else each.data_ptr()
            for each in operands.values()
        ]
        pack = self.make(
            PACK,
            (PACK_IDS, INT64, *operands),
            (PACK_POINTERS, POINTER, *pointers),
            (PACK_WORKSPACE, POINTER, workspace.data_ptr()),
        )
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        check(self.c.cudnnSetStream(self.handle, stream), "its stream")
        check(self.c.cudnnBackendExecute(self.handle, plan, pack), "running")
        check(self.c.cudnnBackendDestroyDescriptor(pack), "its pointers")

    def forward(self, given: Inputs) -> tuple[Tensor, ...]:
        y = torch.empty_like(given.x)
        settings = [(FORWARD_MODE, NORM_MODE, RMS_NORM), (FORWARD_PHASE, PHASE, INFERENCE)]
        self.run(FORWARD, settings, given, eps=c_float(EPS), y=y)
        return (y,)

    def backward(self, given: Inputs) -> tuple[Tensor, ...]:
        dx, dweight = torch.empty_like(given.x), torch.empty_like(given.weight)
        settings = [(BACKWARD_MODE, NORM_MODE, RMS_NORM)]
        self.run(BACKWARD, settings, given, r=given.r, dy=given.dy, dweight=dweight, dx=dx)
        return dx, dweight
