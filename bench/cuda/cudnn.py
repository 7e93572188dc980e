"""cuDNN's RMSNorm, through the C interface of the copy that PyTorch loads.

That interface builds everything from descriptors. A descriptor is created, given attributes, and
finalized. Tensors make an operation, operations a graph, and a graph and an engine make a plan.
"""

from ctypes import CDLL, addressof, byref, c_bool, c_float, c_int, c_int64, c_void_p
from functools import cached_property
from typing import Any, NamedTuple

import torch
from inputs import EPS, Inputs
from torch import Tensor

Operand = Tensor | c_float  # a c_float is passed by value


class AttributeType(NamedTuple):
    code: int
    c_type: Any


class Attribute(NamedTuple):
    code: int
    type: AttributeType


class Plan(NamedTuple):
    descriptor: c_void_p
    workspace_bytes: int


Settings = dict[Attribute, list[Any]]  # every attribute holds an array of values

# All numbers from here to the next class are from cudnn_graph.h.
HANDLE = AttributeType(0, c_void_p)
DATA_TYPE = AttributeType(1, c_int)
BOOLEAN = AttributeType(2, c_bool)
INT64 = AttributeType(3, c_int64)
POINTER = AttributeType(6, c_void_p)
HEURISTIC_MODE = AttributeType(8, c_int)
DESCRIPTOR = AttributeType(15, c_void_p)
NORM_MODE = AttributeType(27, c_int)
NORM_PHASE = AttributeType(28, c_int)

RMS_NORM_MODE, INFERENCE_PHASE, HEURISTIC_A, HEURISTIC_FALLBACK = 4, 0, 3, 2
DTYPES = {torch.float32: 0, torch.bfloat16: 9}

# Each kind of descriptor, followed by its attributes.
ENGINE_CONFIG = 3

HEURISTICS = 4
HEURISTICS_MODE = Attribute(200, HEURISTIC_MODE)
HEURISTICS_GRAPH = Attribute(201, DESCRIPTOR)
HEURISTICS_RESULTS = Attribute(202, DESCRIPTOR)

PLAN = 5
PLAN_HANDLE = Attribute(400, HANDLE)
PLAN_CONFIG = Attribute(401, DESCRIPTOR)
PLAN_WORKSPACE = Attribute(402, INT64)

GRAPH = 15
GRAPH_HANDLE = Attribute(800, HANDLE)
GRAPH_OPERATIONS = Attribute(801, DESCRIPTOR)

VARIANT_PACK = 16  # the pointers of one call
PACK_IDS = Attribute(1000, INT64)
PACK_POINTERS = Attribute(1001, POINTER)
PACK_WORKSPACE = Attribute(1003, POINTER)

TENSOR = 17
TENSOR_ALIGNMENT = Attribute(900, INT64)
TENSOR_DTYPE = Attribute(901, DATA_TYPE)
TENSOR_DIMENSIONS = Attribute(902, INT64)
TENSOR_STRIDES = Attribute(903, INT64)
TENSOR_ID = Attribute(906, INT64)
TENSOR_BY_VALUE = Attribute(908, BOOLEAN)


class Operation(NamedTuple):
    kind: int
    settings: Settings
    operand_codes: dict[str, int]  # of the attributes that hold its tensors


FORWARD = Operation(
    kind=29,
    settings={
        Attribute(2000, NORM_MODE): [RMS_NORM_MODE],
        Attribute(2001, NORM_PHASE): [INFERENCE_PHASE],
    },
    operand_codes={"x": 2002, "weight": 2005, "eps": 2007, "y": 2013},
)
BACKWARD = Operation(
    kind=30,
    settings={Attribute(2100, NORM_MODE): [RMS_NORM_MODE]},
    operand_codes={
        "x": 2101,
        "rstd": 2103,
        "dy": 2104,
        "weight": 2105,
        "dweight": 2107,
        "dx": 2109,
    },
)


class Descriptors:
    """The generic part of the interface. The library is loaded when it is first needed."""

    @cached_property
    def library(self) -> CDLL:
        if version() is None:
            raise RuntimeError("this PyTorch has no cuDNN")
        return CDLL("libcudnn.so.9")

    def create(self, kind: int) -> c_void_p:
        descriptor = c_void_p()
        status = self.library.cudnnBackendCreateDescriptor(kind, byref(descriptor))
        check(status, f"descriptor {kind}")
        return descriptor

    def make(self, kind: int, settings: Settings) -> c_void_p:
        """Returns a finalized descriptor."""
        descriptor = self.create(kind)
        for attribute, values in settings.items():
            array = (attribute.type.c_type * len(values))(*values)
            status = self.library.cudnnBackendSetAttribute(
                descriptor, attribute.code, attribute.type.code, c_int64(len(values)), array
            )
            check(status, f"attribute {attribute.code}")
        check(self.library.cudnnBackendFinalize(descriptor), f"descriptor {kind}")
        return descriptor

    def get(self, descriptor: c_void_p, attribute: Attribute, blanks: list[Any]) -> list[Any]:
        """cuDNN fills in as many of the blanks as it has values for, and this returns those."""
        array, found = (attribute.type.c_type * len(blanks))(*blanks), c_int64()
        status = self.library.cudnnBackendGetAttribute(
            descriptor,
            attribute.code,
            attribute.type.code,
            c_int64(len(blanks)),
            byref(found),
            array,
        )
        check(status, f"attribute {attribute.code}")
        return list(array[: found.value])


def version() -> int | None:
    """Asking for the version also makes PyTorch load the library."""
    return torch.backends.cudnn.version()  # type: ignore[no-any-return]


def check(status: int, subject: str) -> None:
    if status:
        raise RuntimeError(f"cuDNN status {status} for {subject}")


def address_of(operand: Operand) -> int:
    return addressof(operand) if isinstance(operand, c_float) else operand.data_ptr()


class CuDNN(Descriptors):
    """Plans are kept for each shape. An operand's attribute code also serves as its tensor's id."""

    MAX_ENGINES = 16

    def __init__(self) -> None:
        self.handle = c_void_p()
        self.plans: dict[object, Plan] = {}

    def describe_tensor(self, tensor_id: int, operand: Operand) -> c_void_p:
        tensor = operand if isinstance(operand, Tensor) else torch.empty(1)
        rows, width = tensor.view(-1, tensor.shape[-1]).shape
        settings: Settings = {
            TENSOR_ALIGNMENT: [16],
            TENSOR_DTYPE: [DTYPES[tensor.dtype]],
            TENSOR_DIMENSIONS: [rows, width, 1, 1],
            TENSOR_STRIDES: [width, 1, 1, 1],
            TENSOR_ID: [tensor_id],
            TENSOR_BY_VALUE: [isinstance(operand, c_float)],
        }
        return self.make(TENSOR, settings)

    def make_graph(self, operation: Operation, operands: dict[int, Operand]) -> c_void_p:
        tensors = {
            Attribute(code, DESCRIPTOR): [self.describe_tensor(code, operand)]
            for code, operand in operands.items()
        }
        described = self.make(operation.kind, operation.settings | tensors)
        if not self.handle:
            check(self.library.cudnnCreate(byref(self.handle)), "its handle")
        return self.make(GRAPH, {GRAPH_HANDLE: [self.handle], GRAPH_OPERATIONS: [described]})

    def make_plan(self, graph: c_void_p) -> Plan:
        """Takes the first engine that cuDNN's heuristics offer and that builds."""
        for mode in HEURISTIC_A, HEURISTIC_FALLBACK:
            heuristics = self.make(HEURISTICS, {HEURISTICS_GRAPH: [graph], HEURISTICS_MODE: [mode]})
            blanks = [self.create(ENGINE_CONFIG) for _ in range(self.MAX_ENGINES)]
            for config in self.get(heuristics, HEURISTICS_RESULTS, blanks):
                try:
                    plan = self.make(PLAN, {PLAN_HANDLE: [self.handle], PLAN_CONFIG: [config]})
                except RuntimeError:
                    continue
                (workspace_bytes,) = self.get(plan, PLAN_WORKSPACE, [0])
                return Plan(plan, workspace_bytes)
        raise RuntimeError("cuDNN has no engine for this")

    def run(self, operation: Operation, inputs: Inputs, **others: Operand) -> None:
        if inputs.residual is not None:
            raise NotImplementedError("a residual is not built into the graph here")
        x = inputs.x
        by_name = {"x": x, "weight": inputs.weight, **others}
        operands = {operation.operand_codes[name]: operand for name, operand in by_name.items()}
        key = operation.kind, x.shape, x.dtype
        if key not in self.plans:
            self.plans[key] = self.make_plan(self.make_graph(operation, operands))
        plan = self.plans[key]

        # The extra byte keeps the pointer from being null.
        workspace = torch.empty(plan.workspace_bytes + 1, dtype=torch.uint8, device=x.device)
        pointers: Settings = {
            PACK_IDS: list(operands),
            PACK_POINTERS: [address_of(operand) for operand in operands.values()],
            PACK_WORKSPACE: [workspace.data_ptr()],
        }
        pack = self.make(VARIANT_PACK, pointers)
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        check(self.library.cudnnSetStream(self.handle, stream), "its stream")
        check(self.library.cudnnBackendExecute(self.handle, plan.descriptor, pack), "running")
        check(self.library.cudnnBackendDestroyDescriptor(pack), "its pointers")

    def forward(self, inputs: Inputs) -> tuple[Tensor, ...]:
        y = torch.empty_like(inputs.x)
        self.run(FORWARD, inputs, eps=c_float(EPS), y=y)
        return (y,)

    def backward(self, inputs: Inputs) -> tuple[Tensor, ...]:
        dx, dweight = torch.empty_like(inputs.x), torch.empty_like(inputs.weight)
        self.run(BACKWARD, inputs, rstd=inputs.rstd, dy=inputs.dy, dweight=dweight, dx=dx)
        return dx, dweight
