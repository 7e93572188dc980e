"""Writes and reads small tensor files for tests, with the standard library alone.

It shares no code with the product's readers and writers. Dtypes have the names that safetensors
gives them: "F16", "BF16", "F32" and "F64".
"""

import json
import math
import struct
from dataclasses import dataclass
from pathlib import Path

# A bf16 is packed as an f32, and is the upper two of its four bytes.
_STRUCT_FORMATS = {"F16": "<e", "BF16": "<f", "F32": "<f", "F64": "<d"}

# A safetensors file starts with the length of its JSON header.
_HEADER_LENGTH = struct.Struct("<Q")


@dataclass
class Tensor:
    """The values are flat, in row-major order. Without a shape, the tensor is one row."""

    dtype: str
    values: list
    shape: tuple = None

    def __post_init__(self):
        self.values = list(self.values)
        self.shape = (len(self.values),) if self.shape is None else tuple(self.shape)


def encode(dtype, values):
    """The values as little-endian bytes. For BF16 they are truncated, not rounded."""
    elements = [struct.pack(_STRUCT_FORMATS[dtype], value) for value in values]
    if dtype == "BF16":
        elements = [element[2:] for element in elements]
    return b"".join(elements)


def decode(dtype, data):
    if dtype == "BF16":
        data = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack(_STRUCT_FORMATS[dtype], data)]


def write_safetensors_bytes(path, header, data=b""):
    """Writes the header and the data as they are given, even if they are not valid."""
    Path(path).write_bytes(_HEADER_LENGTH.pack(len(header)) + header + data)


def write_safetensors(path, tensors):
    """Writes a mapping from names to Tensors."""
    header, data = {}, b""
    for name, tensor in tensors.items():
        start = len(data)
        data += encode(tensor.dtype, tensor.values)
        offsets = [start, len(data)]
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
    write_safetensors_bytes(path, json.dumps(header).encode(), data)


def _stored_tensors(path):
    """Yields the name, the header entry and the bytes of each tensor in a safetensors file."""
    content = Path(path).read_bytes()
    (header_length,) = _HEADER_LENGTH.unpack_from(content)
    data_start = _HEADER_LENGTH.size + header_length
    for name, entry in json.loads(content[_HEADER_LENGTH.size : data_start]).items():
        start, end = entry["data_offsets"]
        yield name, entry, content[data_start + start : data_start + end]


def read_safetensors(path):
    """Returns a mapping from names to Tensors."""
    return {
        name: Tensor(entry["dtype"], decode(entry["dtype"], data), entry["shape"])
        for name, entry, data in _stored_tensors(path)
    }


def read_safetensors_bytes(path):
    """Returns a mapping from names to the stored bytes, for comparing bits."""
    return {name: data for name, _, data in _stored_tensors(path)}


def write_npy(path, shape, data=None, descr="<f4", fortran_order=False):
    """Writes the bytes `data`. Without them, the elements are zeros that take no disk space."""
    header = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape}).encode()
    with open(path, "wb") as file:
        file.write(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
        if data is None:
            element_size = int(descr[2:])
            file.truncate(file.tell() + math.prod(shape) * element_size)
        else:
            file.write(data)


def write_model(folder, config, tensors):
    """Writes a model folder as Hugging Face lays it out."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config))
    write_safetensors(Path(folder, "model.safetensors"), tensors)
