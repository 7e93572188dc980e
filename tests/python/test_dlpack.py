"""Libraries that have only DLPack to offer, on the host and on a pretended device."""

import ctypes
import gc
import types

import numpy as np
import pytest
import torch
from support import assert_close, assert_same_bits, exact_backward, exact_forward, noise

import rmsnorm
from rmsnorm._arrays.library import Library, Queue
from rmsnorm.torch import RMSNorm

X, WEIGHT, DY = noise(3, 20), noise(20), noise(3, 20, seed=1)

# The stand-in libraries here export through NumPy, and an output needs DLPack 1.0.
with_outputs = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="this NumPy predates DLPack 1.0"
)


class Bare:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Standard(Bare):
    def __array_namespace__(self):
        # Copying shows that the result is complete when it is handed over.
        return types.SimpleNamespace(from_dlpack=lambda it: Standard(np.from_dlpack(it).copy()))


class Legacy(Bare):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_results_come_back_through_the_array_namespace():
    y, total = rmsnorm.add_rms_norm(Standard(X), Standard(DY), Standard(WEIGHT))
    dx, dweight = rmsnorm.rms_norm_backward(Standard(X), Standard(WEIGHT), Standard(DY))
    expected = *rmsnorm.add_rms_norm(X, DY, WEIGHT), *rmsnorm.rms_norm_backward(X, WEIGHT, DY)
    for actual, wanted in zip((y, total, dx, dweight), expected, strict=True):
        assert type(actual) is Standard
        assert_same_bits(actual.array, wanted)
    assert rmsnorm.rms_norm(Standard(X), dtype="f16").array.dtype == np.float16


class Narrowing(Bare):
    """Like JAX by default, it turns float64 into float32 without a word."""

    def __array_namespace__(self):
        def from_dlpack(result):
            array = np.from_dlpack(result)
            return Narrowing(array.astype("f4") if array.dtype == np.float64 else array.copy())

        return types.SimpleNamespace(from_dlpack=from_dlpack)


def test_a_result_that_its_library_would_convert_is_an_error():
    x, weight, wide = Narrowing(X), Narrowing(WEIGHT), DY.astype("f8")
    with pytest.raises(TypeError, match="y must be float64, but .*Narrowing converts"):
        rmsnorm.rms_norm(x, dtype="f64")
    with pytest.raises(TypeError, match="y must be float64"):
        rmsnorm.rms_norm(Narrowing(wide))
    with pytest.raises(TypeError, match="sum must be float64"):
        rmsnorm.add_rms_norm(wide, x)
    with pytest.raises(TypeError, match="dweight must be float64"):
        rmsnorm.rms_norm_backward(wide, weight, wide)
    assert_same_bits(rmsnorm.rms_norm(x, dtype="f16").array, rmsnorm.rms_norm(X, dtype="f16"))


def test_or_through_the_packages_from_dlpack(monkeypatch):
    monkeypatch.setitem(globals(), "from_dlpack", Bare)
    assert type(rmsnorm.rms_norm(Bare(X))) is Bare


@pytest.mark.parametrize("kind", [Bare, Legacy])
def test_or_as_a_dlpack_object_that_owns_its_memory(kind):
    y = np.from_dlpack(rmsnorm.rms_norm(kind(X[::-1]), kind(WEIGHT)))
    gc.collect()
    assert_same_bits(y, rmsnorm.rms_norm(X[::-1], WEIGHT))


@with_outputs
def test_libraries_mix_on_the_host():
    out = np.empty_like(X)
    rmsnorm.rms_norm(X, Bare(WEIGHT), out=Bare(out))
    assert_same_bits(rmsnorm.rms_norm(Bare(X), WEIGHT, out=np.empty_like(X)), out)


@with_outputs
def test_only_memory_that_is_known_to_be_writable_is_written():
    frozen = np.zeros_like(X)
    with pytest.raises(ValueError, match="out may be immutable"):
        rmsnorm.rms_norm(X, out=Legacy(frozen))
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        rmsnorm.rms_norm(X, out=Bare(frozen))
    assert not frozen.any()


def test_other_dtypes_are_refused():
    with pytest.raises(TypeError, match="x is int32, but must be"):
        rmsnorm.rms_norm(Bare(np.ones(4, np.int32)))


def move(capsule, device):
    """Rewrites the device of a DLManagedTensorVersioned or a DLManagedTensor."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    name, offset = (b"dltensor_versioned", 40) if "versioned" in repr(capsule) else (b"dltensor", 8)
    (ctypes.c_int32 * 2).from_address(pointer(capsule, name) + offset)[:] = device
    return capsule


class Placed:
    """An array that says it is on that DLPack device."""

    def __init__(self, array, device=(2, 1)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return move(self.array.__dlpack__(**options), self.device)

    def __dlpack_device__(self):
        return self.device


def to_host(result):
    return np.from_dlpack(Placed(result, (1, 0)))


class Notes(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("holds_gil", "stream", "scratch")] + [
        (name, ctypes.c_int) for name in ("index", "held_gil", "unfinished", "buffers")
    ]


@pytest.fixture
def notes(plugins, monkeypatch):
    monkeypatch.setenv("RMSNORM_PLUGIN_PATH", str(plugins))
    found = Notes.in_dll(ctypes.CDLL(plugins / "rmsnorm-pretend.so"), "notes")
    found.holds_gil = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p)
    found.held_gil, found.unfinished = 1, 0
    return found


def test_the_arrays_device_picks_the_backend_which_runs_without_the_gil(notes):
    buffers = notes.buffers
    y = rmsnorm.rms_norm(Placed(X), Placed(WEIGHT))
    assert y.__dlpack_device__() == (2, 1)
    assert (notes.index, notes.held_gil, notes.stream, notes.unfinished) == (1, 0, None, 0)
    assert_close(to_host(y), exact_forward(X, WEIGHT))
    assert notes.buffers == buffers + 1
    del y
    assert notes.buffers == buffers


@with_outputs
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
    assert (notes.stream, notes.held_gil, notes.unfinished) == (0xABC0, 0, 2)
    (scratch,) = scratches
    assert scratch.ctypes.data <= notes.scratch <= scratch.ctypes.data + scratch.size - 20 * 16
    assert notes.buffers == buffers
    assert_close(dweight, exact_backward(X, WEIGHT, DY)[1], 1e-5)


def test_pinned_memory_is_the_hosts_and_managed_memory_the_devices(notes):
    rmsnorm.rms_norm(Placed(X, (3, 0)), WEIGHT)
    assert notes.held_gil == 1
    rmsnorm.rms_norm(Placed(X, (13, 0)), Placed(WEIGHT, (2, 0)))
    assert (notes.held_gil, notes.index) == (0, 0)


def test_check_reads_arrays_from_their_device(notes):
    assert rmsnorm.check("cpu", "reference", Placed(X), Placed(WEIGHT)).cases == 2


def test_host_arrays_go_to_a_device_that_is_named(notes, monkeypatch):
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


def test_no_other_work_moves_between_devices(notes):
    with pytest.raises(ValueError, match="cpu cannot use memory of DLPack device type 2"):
        rmsnorm.rms_norm(Placed(X), backend="cpu")
    with pytest.raises(ValueError, match="weight: pretend cannot use host memory"):
        rmsnorm.rms_norm(Placed(X), WEIGHT)
    with pytest.raises(ValueError, match="weight: the memory is on device 0, not on pretend:1"):
        rmsnorm.rms_norm(Placed(X), Placed(WEIGHT, (2, 0)))
    with pytest.raises(TypeError, match="weight is on a device"):
        rmsnorm.rms_norm(X, Placed(WEIGHT))
    with pytest.raises(RuntimeError, match="no usable backend"):
        rmsnorm.rms_norm(Placed(X, (7, 0)))


def test_a_backends_failure_keeps_its_message(notes):
    with pytest.raises(RuntimeError, match="pretend:1: no UTF-8: \udcff"):
        rmsnorm.rms_norm(Placed(X), Placed(WEIGHT), eps=1)
