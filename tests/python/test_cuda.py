"""These need a GPU, and a PyTorch and an rmsnorm that were built for it."""

import pytest
import torch

import rmsnorm
from rmsnorm.torch import RMSNorm

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


def step(layer, x):
    x = x.detach().requires_grad_()
    y = layer(x)
    return y, *torch.autograd.grad(y, [x, layer.weight], x.detach().flip(0))


def assert_cpus_bits(actual, layer, x):
    on_cpu = RMSNorm(layer.normalized_shape, dtype=x.dtype)
    on_cpu.load_state_dict(layer.state_dict())
    assert all(each.device == x.device for each in actual)
    torch.testing.assert_close(actual, step(on_cpu, x.cpu()), rtol=0, atol=0, check_device=False)


def problem(device="cuda", dtype=torch.bfloat16):
    torch.manual_seed(0)
    layer = RMSNorm(1024, device=device, dtype=dtype)
    torch.nn.init.normal_(layer.weight)
    return layer, torch.randn(300, 1024, device=device, dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_cpus_bits(dtype):
    layer, x = problem(dtype=dtype)
    assert_cpus_bits(step(layer, x), layer, x)
    assert torch.equal(rmsnorm.rms_norm(x).cpu(), rmsnorm.rms_norm(x.cpu()))
    report = rmsnorm.check("cuda", "cpu", x)
    assert report.passed and report.same_bits_promised


def test_work_follows_the_current_stream():
    layer, source = problem()
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.copy_(source)
        actual = step(layer, x)
    torch.cuda.synchronize()
    assert_cpus_bits(actual, layer, source)


def test_a_graph_captures_it_with_its_scratch():
    layer, x = problem()
    with torch.cuda.stream(torch.cuda.Stream()):
        step(layer, x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = step(layer, x)
    x.normal_()
    graph.replay()
    assert_cpus_bits(actual, layer, x)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_tensor_that_is_not_on_the_current_device():
    layer, x = problem("cuda:1")
    assert_cpus_bits(step(layer, x), layer, x)
    assert torch.cuda.current_device() == 0
