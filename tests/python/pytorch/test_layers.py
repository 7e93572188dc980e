import copy
import inspect

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from rmsnorm.torch import RMSNorm, rms_norm

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def pair(*arguments, **options):
    theirs, ours = nn.RMSNorm(*arguments, **options), RMSNorm(*arguments, **options)
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def results(layer, x):
    """y, dx and the parameters' gradients."""
    x = x.detach().requires_grad_()
    y = layer(x)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], dy)


def test_the_signatures_are_pytorchs():
    def defaults(function):
        return [
            (each.name, each.default) for each in inspect.signature(function).parameters.values()
        ]

    assert defaults(rms_norm)[:4] == defaults(nn.functional.rms_norm)  # then gates and groups
    assert defaults(RMSNorm) == defaults(nn.RMSNorm)
    assert defaults(RMSNorm.forward) == defaults(nn.RMSNorm.forward)
    assert repr(RMSNorm(8)) == "rmsnorm." + repr(nn.RMSNorm(8))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("shape", [40, (5, 40)])
def test_it_matches_pytorch(shape, affine, dtype):
    ours, theirs = pair(shape, 1e-5, affine, dtype=dtype)
    x = torch.randn(5, 3, 40, dtype=dtype).transpose(0, 1)
    assert_close(results(ours, x), results(theirs, x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_default_eps_is_pytorchs(dtype):
    x = torch.full((1, 4), 1e-8 if dtype == torch.float64 else 3e-4, dtype=dtype)
    assert_close(rms_norm(x, [4]), torch.rms_norm(x, [4]))
    assert rms_norm(x, [4]).max() < 0.9


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("first", [nn.Identity, lambda: nn.Linear(40, 40)])
def test_autocast(first):
    before, x = first(), torch.randn(6, 40)
    ours, theirs = (nn.Sequential(before, norm) for norm in pair(40))
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        actual, expected = results(ours, x), results(theirs, x)
    assert_close(actual, expected, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("x_grad, weight_grad", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_gradcheck(x_grad, weight_grad, offset):
    x = torch.randn(3, 2, 5, dtype=torch.float64, requires_grad=x_grad)
    weight = torch.randn(2, 5, dtype=torch.float64, requires_grad=weight_grad)
    arguments = x, weight, -2, 1e-3, offset, None, x.dtype
    assert torch.autograd.gradcheck(torch.ops.rmsnorm.forward, arguments)


@pytest.mark.parametrize("affine", [True, False])
def test_opcheck(affine):
    x = torch.randn(8, 3, dtype=torch.bfloat16).t()
    weight, dy = torch.randn(8) if affine else None, torch.randn(3, 8)
    torch.library.opcheck(torch.ops.rmsnorm.backward, (x, weight, dy, -1, 1e-6, 0.0, True, affine))
    for each in (x, weight) if affine else (x,):
        each.requires_grad_()
    options = -1, 1e-6, float(affine), x.dtype, torch.float32
    torch.library.opcheck(torch.ops.rmsnorm.forward, (x, weight, *options))


@pytest.mark.parametrize("backend, dynamic", [("inductor", False), ("aot_eager", True)])
def test_compiling_gives_one_graph_and_the_same_bits(backend, dynamic):
    model = nn.Sequential(pair(40)[0], RMSNorm([2, 40], 1e-3, False))
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=dynamic)
    for rows in (3, 7) if dynamic else (3,):
        x = torch.randn(rows, 2, 40)
        assert_close(results(compiled, x), results(model, x), rtol=0, atol=0)


def test_an_exported_program_trains():
    layer, x = pair(8)[0], torch.randn(2, 8)
    exported = torch.export.export(layer, (x,)).module()
    assert_close(results(exported, x), results(layer, x), rtol=0, atol=0)


def test_export_records_the_operator():
    layer, x, other = pair(8)[0], torch.randn(2, 8), torch.randn(2, 8)
    exported = torch.export.export(layer, (x,))
    assert "rmsnorm.forward" in str(exported.graph)
    assert torch.equal(exported.module()(other), layer(other))


class Watcher(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.seen.append(str(operator))
        return operator(*arguments, **(options or {}))


def test_a_mode_sees_the_operators_and_the_direct_way_has_their_bits():
    layer, x = pair(8)[0], torch.randn(2, 8)
    with Watcher() as watcher:
        watched = results(layer, x)
    assert {"rmsnorm.forward.default", "rmsnorm.backward.default"} <= set(watcher.seen)
    with torch.profiler.profile() as profile:
        assert_close(results(layer, x), watched, rtol=0, atol=0)
    assert not [event for event in profile.events() if event.name.startswith("rmsnorm::")]


def test_tracing_records_the_operator():
    layer, x, other = pair(8)[0], torch.randn(2, 8), torch.randn(2, 8)
    assert torch.equal(make_fx(layer)(x)(other), layer(other))


def test_a_graph_break_around_it():
    layer, x = pair(8)[0], torch.randn(2, 8)
    broken = torch.compile(lambda x: results(layer, x), backend="aot_eager")
    assert_close(broken(x), results(layer, x), rtol=0, atol=0)


def test_gradients_that_have_no_memory_of_their_own():
    ours, theirs = pair((2, 8))
    x = torch.randn(3, 2, 8, requires_grad=True)
    assert not torch.autograd.grad(ours(x).sgn().sum(), x)[0].any()
    assert_close(*(torch.autograd.grad(each(x).sum(), [x, each.weight]) for each in (ours, theirs)))


def test_a_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    assert type(RMSNorm(8)(torch.randn(2, 8).as_subclass(Tagged))) is Tagged


def test_broadcast_gradients_negated_views_and_checkpointing():
    ours, theirs = pair(16)
    x = torch.randn(4, 16, requires_grad=True)
    gradients = [
        torch.autograd.grad(
            checkpoint(layer, torch.complex(x, x).conj().imag, use_reentrant=False).sum(),
            [x, layer.weight],
        )
        for layer in (ours, theirs)
    ]
    assert_close(*gradients)


def test_an_empty_batch_inference_mode_and_the_meta_device():
    ours, theirs = pair(8)
    assert_close(results(ours, torch.empty(0, 8)), results(theirs, torch.empty(0, 8)))
    with torch.inference_mode():
        x = torch.randn(2, 8)
        assert_close(ours(x), theirs(x))
    meta = copy.deepcopy(ours).to("meta")
    assert [each.shape for each in results(meta, torch.empty(2, 8, device="meta"))][1:] == [
        (2, 8),
        (8,),
    ]
    with pytest.raises(RuntimeError, match="meta"):
        meta(torch.randn(2, 8))


def test_changing_x_before_backward_raises():
    x = torch.randn(2, 8)
    y = RMSNorm(8)(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("shape", "weight"), [([], None), ([3], None), ([1, 2, 4], None), ([2, 4], torch.ones(8))]
)
def test_shapes_that_pytorch_refuses(shape, weight):
    with pytest.raises(RuntimeError, match="normalized_shape is"):
        rms_norm(torch.ones(2, 4), shape, weight)


def test_the_backend_variable_applies(monkeypatch):
    monkeypatch.setenv("RMSNORM_BACKEND", "nowhere")
    with pytest.raises(ValueError, match="RMSNORM_BACKEND=nowhere"):
        RMSNorm(4)(torch.ones(4))
