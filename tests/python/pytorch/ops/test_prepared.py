"""A prepared call gives what a first call would, whatever has changed since it was prepared."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from pairs import assert_same, patched_pair, unaligned
from torch import nn
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

from rmsnorm import _native
from rmsnorm.torch import ModelRMSNorm, RMSNorm, add_rms_norm, rms_norm
from rmsnorm.torch._ops import prepared

WIDTH = 8


def with_parameters(layer, eps_name, call=lambda layer, x: layer(x)):
    layer.requires_grad_(False)

    def run(x, weight, eps):
        layer._parameters["weight"] = weight
        setattr(layer, eps_name, eps)
        return call(layer, x)

    return run


def forward_operator(x, weight, eps):
    return torch.ops.rmsnorm.forward(x, weight, -1, eps, 0.0, None, x.dtype)


def backward_operator(x, weight, eps):
    wanted = weight is None, weight is not None  # dx or dweight, so the results have gaps
    return torch.ops.rmsnorm.gated_backward(x, weight, x.cos(), -1, eps, 0.0, *wanted)


# Each gives a function of x, the weight and eps.
CALLERS = {
    "a patched layer": lambda: with_parameters(
        patched_pair(LlamaRMSNorm(WIDTH))[0], "variance_epsilon"
    ),
    "one with a gate": lambda: with_parameters(
        patched_pair(Qwen3NextRMSNormGated(WIDTH))[0],
        "variance_epsilon",
        lambda layer, x: layer(x, x.cos()),
    ),
    "RMSNorm": lambda: with_parameters(RMSNorm(WIDTH), "eps"),
    "ModelRMSNorm": lambda: with_parameters(ModelRMSNorm(WIDTH, "gemma", bias=True), "eps"),
    "one with a residual": lambda: with_parameters(
        ModelRMSNorm(WIDTH, "llama"), "eps", lambda layer, x: layer(x, residual=x.cos())
    ),
    "a channel axis": lambda: lambda x, *rest: rms_norm(x, [WIDTH], *rest, channel_axis=1),
    "add_rms_norm": lambda: lambda x, *rest: add_rms_norm(x, x.cos(), [WIDTH], *rest),
    "the forward operator": lambda: forward_operator,
    "a backward operator": lambda: backward_operator,
}


@pytest.fixture(scope="module", params=CALLERS)
def caller(request):
    return CALLERS[request.param]()


@pytest.fixture(autouse=True)
def prepares_every_call(monkeypatch):
    monkeypatch.setattr(prepared, "REPLACEMENT_PERIOD", 1)


@contextmanager
def native(name, replacement):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(_native, name, replacement)
        yield


def is_prepared(call):
    """Whether the call gets by without the functions that a call which is not prepared uses."""
    used = []

    def note(*arguments, **keywords):
        used.append(keywords)

    with native("forward", note), native("backward", note):
        call()
    return not used


def outcome(call):
    """The results with all that describes them, or the type of the error."""
    try:
        results = call()
    except (RuntimeError, TypeError, ValueError) as error:
        return [], type(error)
    results = results if isinstance(results, tuple) else (results,)
    tensors = [each for each in results if each is not None]
    described = [(type(each), each.stride(), each.requires_grad) for each in tensors]
    values = [each.detach() for each in tensors if not each.is_meta]
    return values, (described, [each is None for each in results])


class Tagged(torch.Tensor):
    pass


# Each maps x, the weight and eps to others that differ in one way.
CHANGES = {
    "values": lambda x, w, eps: (torch.randn(3, 2 * WIDTH)[:, :WIDTH], w + 1, eps),
    "rows": lambda x, w, eps: (x[:2], w, eps),
    "strides": lambda x, w, eps: (x.t().contiguous().t(), w, eps),
    "x's dtype": lambda x, w, eps: (x.bfloat16(), w, eps),
    "the weight's dtype": lambda x, w, eps: (x, w.double(), eps),
    "the weight's size": lambda x, w, eps: (x, w[:1], eps),
    "no weight": lambda x, w, eps: (x, None, eps),
    "eps": lambda x, w, eps: (x, w, 0.5),
    "a negative eps": lambda x, w, eps: (x, w, -1e-9),
    "an eps that is a tensor": lambda x, w, eps: (x, w, torch.tensor(eps)),
    "x requires a gradient": lambda x, w, eps: (x.requires_grad_(), w, eps),
    "the weight does": lambda x, w, eps: (x, w.requires_grad_(), eps),
    "a negated view": lambda x, w, eps: (torch._neg_view(x), w, eps),
    "a subclass": lambda x, w, eps: (x.as_subclass(Tagged), w, eps),
    "the device": lambda x, w, eps: (x.to("meta"), w.to("meta"), eps),
    "unaligned": lambda x, w, eps: (unaligned(x), unaligned(w), eps),
}


def some_arguments():
    """x has gaps between its rows, which a copy of it would not have."""
    return torch.randn(3, 2 * WIDTH)[:, :WIDTH], torch.randn(WIDTH), 0.125


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("change", CHANGES)
def test_a_call_with_other_arguments_gives_what_a_first_call_would(caller, change):
    def assert_as_if_first(arguments):
        values, description = outcome(lambda: caller(*arguments))
        with native("run_prepared", lambda *_: None):
            expected_values, expected_description = outcome(lambda: caller(*arguments))
        assert description == expected_description
        assert_same(values, expected_values)

    arguments = some_arguments()
    caller(*arguments)
    assert is_prepared(lambda: caller(*arguments))
    assert_as_if_first(CHANGES[change](*arguments))
    assert_as_if_first(some_arguments())


def test_a_call_that_was_prepared_without_gradients_still_records_them():
    layer, x = RMSNorm(WIDTH), torch.randn(3, WIDTH)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            layer(x)
            assert is_prepared(lambda: layer(x))
            assert layer(x).is_inference() == (mode is torch.inference_mode)
        assert layer(x).grad_fn is not None


@pytest.mark.filterwarnings("ignore")  # tracing is deprecated, and warns of each shape that we read
@torch.no_grad()
def test_modes_tracers_and_transforms_see_a_call_that_was_prepared():
    class Recording(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return function(*arguments, **(keywords or {}))

    layer, (x, tangent), seen = RMSNorm(WIDTH), torch.randn(2, 3, WIDTH), []
    y = layer(x)
    assert is_prepared(lambda: layer(x))
    with Recording():
        layer(x)
    assert "rmsnorm.forward.default" in seen
    for pre_dispatch in False, True:
        assert "rmsnorm.forward" in make_fx(layer, pre_dispatch=pre_dispatch)(x).code
    assert "rmsnorm::forward" in str(torch.jit._trace.trace(layer, x).graph)
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert isinstance(layer(x), FakeTensor)
    assert_same(torch.func.functionalize(layer)(x), y)
    assert_same(torch.vmap(layer)(torch.stack([x, x])), torch.stack([y, y]))
    with forward_ad.dual_level():
        dual_y = layer(forward_ad.make_dual(x, tangent))
        assert forward_ad.unpack_dual(dual_y).tangent.abs().sum() > 0


def test_autocast_does_not_use_a_call_that_was_prepared_without_it():
    x = torch.randn(5, 7, dtype=torch.bfloat16)
    rms_norm(x, [7])
    with torch.autocast("cpu"):
        assert not is_prepared(lambda: rms_norm(x, [7]))


def test_an_option_must_keep_its_type():
    x = torch.randn(3, WIDTH)
    rms_norm(x, [WIDTH], groups=2)
    with pytest.raises(TypeError, match="groups is 2.0"):
        rms_norm(x, [WIDTH], groups=2.0)


def test_a_tensor_that_was_given_twice_is_not_taken_for_both_later():
    x, gate = torch.randn(2, 3, WIDTH)
    same, other = rms_norm(x, [WIDTH], gate=x), rms_norm(x, [WIDTH], gate=gate)
    assert not torch.equal(same, other)
    assert_same(rms_norm(x, [WIDTH], gate=x), same)


def test_the_backend_variable_applies_to_a_prepared_call(monkeypatch):
    x = torch.randn(64, 999)
    y = rms_norm(x, [999])
    assert_same(rms_norm(x, [999]), y)
    monkeypatch.setenv("RMSNORM_BACKEND", "reference")
    assert is_prepared(lambda: rms_norm(x, [999]))
    assert not torch.equal(rms_norm(x, [999]), y)
    monkeypatch.setenv("RMSNORM_BACKEND", "nowhere")
    with pytest.raises(ValueError, match="RMSNORM_BACKEND=nowhere"):
        rms_norm(x, [999])


def test_a_weight_whose_memory_was_freed_is_refused():
    x, weight = torch.randn(3, WIDTH), torch.randn(WIDTH)
    assert_same(rms_norm(x, [WIDTH], weight), rms_norm(x, [WIDTH], weight))
    weight.untyped_storage().resize_(0)  # as FSDP does between calls
    with pytest.raises((ValueError, BufferError), match="weight"):
        rms_norm(x, [WIDTH], weight)


def test_a_large_output_is_prepared_too():
    x = torch.randn(1024, 1025).t()
    first = rms_norm(x, [1025], channel_axis=0)
    assert is_prepared(lambda: rms_norm(x, [1025], channel_axis=0))
    torch.testing.assert_close(
        rms_norm(x, [1025], channel_axis=0), first, rtol=0, atol=0, check_stride=True
    )


def test_no_tensor_is_kept_alive():
    tensors = [torch.randn(3, WIDTH), nn.Parameter(torch.ones(WIDTH), requires_grad=False)]
    tensors += [rms_norm(tensors[0], [WIDTH], tensors[1]) for _ in range(2)]
    references = list(map(weakref.ref, tensors))
    tensors.clear()
    gc.collect(0)
    assert [reference() for reference in references] == [None] * 4


@torch.no_grad()
def test_changing_shapes_fill_only_so_much_and_a_steady_one_is_still_prepared(monkeypatch):
    monkeypatch.undo()
    layer = patched_pair(LlamaRMSNorm(WIDTH))[0]
    for rows in range(1, 3 * prepared.MAX_CALLS):
        layer(torch.ones(rows, WIDTH))
    assert len(layer._rmsnorm_plan.prepared_calls._calls[False]) == prepared.MAX_CALLS
    x = torch.ones(1, 1, WIDTH)
    for _ in range(prepared.REPLACEMENT_PERIOD):
        layer(x)
    assert is_prepared(lambda: layer(x))


def test_threads_share_calls_while_others_replace_them():
    def normalize(x):
        return [rms_norm(x, [512]) for _ in range(20)][-1]

    rows = [32] * 8 + list(range(1, 2 * prepared.MAX_CALLS)) + [32] * 8
    inputs = [torch.randn(count, 512) for count in rows]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(normalize, inputs))
    with native("run_prepared", lambda *_: None):
        assert_same(results, [rms_norm(x, [512]) for x in inputs])
