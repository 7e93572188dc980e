"""Reads the tensors that another engine dumped, and makes a call of each norm that they hold.

A tensor's *key* is a norm's name and a role, as in "model.norm.input". A name alone is the output.
Nested mappings, folders and files all add to the key, so "model.norm/input.npy" is the same.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._ops.call import DTYPES
from .recording import Call

Dump = Mapping[str, Any] | str | os.PathLike[str]

_ROLES = {"input": "x", "x": "x", "output": "y", "y": "y", "gate": "gate", "residual": "residual"}
_SUFFIXES = ".npy", ".npz", ".safetensors", ".pt"
_16_BIT_DTYPES = torch.bfloat16, torch.float16


def read_dump(dump: Dump, wanted: set[str]) -> list[Call]:
    """Returns a call for each name that has an output.

    A dump may hold much else, so what is unusable is an error only under a name that is `wanted`.
    """
    entries = _entries_of("", dump) if isinstance(dump, Mapping) else _entries_in(Path(dump))
    by_name: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in entries:
        name, _, last = key.rpartition(".")
        name, role = (name, _ROLES[last]) if last in _ROLES else (key, "y")
        if role in by_name[name]:
            raise ValueError(f"the dump has two tensors for the {role} of {name}")
        by_name[name][role] = value

    calls = []
    for name, values in by_name.items():
        try:
            calls.append(_call_of(name, values))
        except (TypeError, ValueError):
            if name in wanted:
                raise
    return calls


def in_their_own_dtype(calls: Sequence[Call]) -> list[Call]:
    """Takes the calls back to 16 bits, if all outputs were only widened to be stored."""
    for dtype in _16_BIT_DTYPES:
        if all(call.y.dtype == dtype for call in calls):
            break
        if all(_narrowed(call.y, dtype).dtype == dtype for call in calls):
            return [
                replace(
                    call,
                    inputs={role: _narrowed(each, dtype) for role, each in call.inputs.items()},
                    y=call.y.to(dtype),
                )
                for call in calls
            ]
    return list(calls)


def _narrowed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor in this dtype if that loses nothing, and else as it is."""
    narrow = tensor.to(dtype)
    return narrow if ((narrow == tensor) | tensor.isnan()).all() else tensor


def _entries_of(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (tuple, list)) and len(value) == 2:
        value = {"x": value[0], "y": value[1]}
    if isinstance(value, Mapping):
        for inner_key, inner in value.items():
            yield from _entries_of(f"{key}.{inner_key}" if key else str(inner_key), inner)
    else:
        yield key, value


def _entries_in(path: Path) -> Iterator[tuple[str, Any]]:
    """`path` is a folder or one file. The name of a file counts unless its keys hold names."""
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    folder, candidates = (path, path.rglob("*")) if path.is_dir() else (path.parent, [path])
    files = [
        file
        for file in sorted(candidates)
        if file.suffix in _SUFFIXES and file.is_file() and not file.name.startswith("._")
    ]  # macOS puts a file's attributes in one whose name starts so
    if not files:
        raise ValueError(f"found no {', '.join(_SUFFIXES)} file at {path}")
    for file in files:
        contents = _load(file)
        holds_names = isinstance(contents, Mapping) and not set(contents) <= set(_ROLES)
        name = ".".join(file.relative_to(folder).with_suffix("").parts)
        yield from _entries_of("" if holds_names else name, contents)


def _load(file: Path) -> Any:
    """Never runs code from the file."""
    try:
        if file.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(file)
        if file.suffix == ".pt":
            return torch.load(file, map_location="cpu", weights_only=True)
        if file.suffix == ".npz":
            with np.load(file) as archive:
                return dict(archive)
        return np.load(file, mmap_mode="r")
    except Exception as error:  # each library has its own, and few of them name the file
        raise ValueError(f"cannot read {file}: {error}") from error


def _call_of(name: str, values: Mapping[str, Any]) -> Call:
    if "y" not in values:
        raise ValueError(f"the dump has an input of {name}, but not its output")
    tensors = {role: _as_tensor(value, f"the {role} of {name}") for role, value in values.items()}
    y = tensors.pop("y")
    for role, tensor in tensors.items():
        if tensor.numel() != y.numel():
            raise ValueError(
                f"in the dump, the {role} of {name} has shape {list(tensor.shape)}, but its output "
                f"has shape {list(y.shape)}"
            )
    return Call(name=name, inputs=tensors if "x" in tensors else {}, y=y)


def _as_tensor(value: Any, description: str) -> Tensor:
    if not isinstance(value, Tensor):
        array = np.asarray(value)
        if array.dtype.kind == "V" and array.itemsize == 2:  # how NumPy holds and saves bfloat16
            value = torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16)
        elif array.dtype.kind == "f":
            value = torch.from_numpy(array.astype(array.dtype.type, order="C"))
        else:
            value = array
    if not isinstance(value, Tensor) or value.dtype not in DTYPES.values():
        raise TypeError(
            f"in the dump, {description} is {value.dtype}, but must be float16, bfloat16, float32 "
            "or float64"
        )
    if not value.numel():
        raise ValueError(f"in the dump, {description} is empty")
    return value.detach().cpu()
