"""Calls on a device: streams, scratch, the GIL, and copies of host arrays.

The `pretend` backend stands in for a GPU. It takes host memory that claims to be CUDA's.
"""

import ctypes

import numpy as np
import pytest
import torch
from dlpack_arrays import CPU, CUDA, CUDA_MANAGED, CUDA_PINNED, VULKAN, Placed, needs_dlpack_1
from support import assert_close, assert_same_bits, exact_backward, exact_forward, noise

import rmsnorm
from rmsnorm._arrays.library import Library, Queue
from rmsnorm.torch import RMSNorm

X, WEIGHT, DY = noise(3, 20), noise(20), noise(3, 20, seed=1)


class Notes(ctypes.Structure):
    """What the backend noted of its latest call: the struct in tests/support/mock_plugin.c."""

    _fields_ = (
        ("holds_gil", ctypes.c_void_p),  # the function with which it finds out
        ("stream", ctypes.c_void_p),
        ("scratch", ctypes.c_void_p),
        ("index", ctypes.c_int),  # of the device
        ("held_gil", ctypes.c_int),
        ("unfinished", ctypes.c_int),  # the calls since it last synchronized
        ("buffers", ctypes.c_int),  # those that are allocated now
    )


@pytest.fixture
def notes(plugins, monkeypatch):
    """Adds the backend. `held_gil` starts as 1, so it becomes 0 only if a call reaches that."""
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(plugins))
    found = Notes.in_dll(ctypes.CDLL(plugins / "rmsnorm-pretend.so"), "notes")
    found.holds_gil = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p)
    found.held_gil, found.unfinished = 1, 0
    return found


def to_host(result):
    return np.from_dlpack(Placed(result, CPU, 0))


def test_the_arrays_device_picks_the_backend_which_runs_without_the_gil(notes):
    buffers = notes.buffers
    y = rmsnorm.rms_norm(Placed(X), Placed(WEIGHT))
    assert y.__dlpack_device__() == (CUDA, 1)
    assert notes.index == 1 and not notes.held_gil
    assert notes.stream is None and notes.unfinished == 0
    assert_close(to_host(y), exact_forward(X, WEIGHT))
    assert notes.buffers == buffers + 1
    del y
    assert notes.buffers == buffers


@needs_dlpack_1
def test_a_librarys_queue_gives_the_stream_and_the_scratch(notes, monkeypatch):
    scratches = []

    def allocate(size):
        scratches.append(np.empty(size, np.uint8))
        return scratches[-1]

    queue = Queue(0xABC0, allocate, address_of=lambda scratch: scratch.ctypes.data)
    monkeypatch.setattr(Library, "queue", lambda self, array: queue)
    dx, dweight, buffers = np.empty_like(X), np.empty_like(WEIGHT), notes.buffers
    rmsnorm.rms_norm(Placed(X), Placed(WEIGHT), out=Placed(dx))
    assert not scratches
    rmsnorm.rms_norm_backward(*map(Placed, (X, WEIGHT, DY)), dx=Placed(dx), dweight=Placed(dweight))
    assert notes.stream == queue.stream and not notes.held_gil
    assert notes.unfinished == 2  # neither call waited
    (scratch,) = scratches
    assert scratch.ctypes.data <= notes.scratch <= scratch.ctypes.data + scratch.size - 20 * 16
    assert notes.buffers == buffers
    assert_close(dweight, exact_backward(X, WEIGHT, DY)[1], 1e-5)


def test_pinned_memory_is_the_hosts_and_managed_memory_the_devices(notes):
    rmsnorm.rms_norm(Placed(X, CUDA_PINNED, 0), WEIGHT)
    assert notes.held_gil == 1
    rmsnorm.rms_norm(Placed(X, CUDA_MANAGED, 0), Placed(WEIGHT, CUDA, 0))
    assert (notes.held_gil, notes.index) == (0, 0)


def test_check_reads_arrays_from_their_device(notes):
    report = rmsnorm.check("cpu", "reference", Placed(X), Placed(WEIGHT))
    assert report.cases == 2 and report == rmsnorm.check("cpu", "reference", X, WEIGHT)


def test_host_arrays_are_copied_to_a_device_that_is_named(notes, monkeypatch):
    def results():
        x, dweight = X.copy(), np.ones_like(WEIGHT)
        y, total = rmsnorm.add_rms_norm(x[::-1], X, WEIGHT, sum_out=x[::-1])
        dx, _ = rmsnorm.rms_norm_backward(total, WEIGHT, y, dweight=dweight, accumulate=True)
        return x, y, dx, dweight, RMSNorm(WEIGHT.size)(torch.tensor(X)).detach().numpy()

    monkeypatch.setenv("RMSNORM_BACKEND", "reference")
    expected = results()
    monkeypatch.setenv("RMSNORM_BACKEND", "pretend:1")
    for ours, theirs in zip(results(), expected, strict=True):
        assert_same_bits(ours, theirs)
    assert notes.index == 1
    x = X.copy()
    with pytest.raises(ValueError, match="overlaps"):
        rmsnorm.rms_norm(x, out=x[::-1])


def test_no_other_arrays_move_between_devices(notes):
    with pytest.raises(ValueError, match="cpu cannot use memory of DLPack device type 2"):
        rmsnorm.rms_norm(Placed(X), backend="cpu")
    with pytest.raises(ValueError, match="weight: pretend cannot use host memory"):
        rmsnorm.rms_norm(Placed(X), WEIGHT)
    with pytest.raises(ValueError, match="weight: the memory is on device 0, not on pretend:1"):
        rmsnorm.rms_norm(Placed(X), Placed(WEIGHT, CUDA, 0))
    with pytest.raises(TypeError, match="weight is on a device"):
        rmsnorm.rms_norm(X, Placed(WEIGHT))
    with pytest.raises(RuntimeError, match="no usable backend"):
        rmsnorm.rms_norm(Placed(X, VULKAN, 0))


def test_a_backends_failure_keeps_its_message(notes):
    with pytest.raises(RuntimeError, match="pretend:1: no UTF-8: \udcff"):
        rmsnorm.rms_norm(Placed(X), Placed(WEIGHT), eps=1)  # the mock fails at this eps
