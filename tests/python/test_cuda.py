"""The package and its layers on a real GPU, where they must give the bits of the CPU.

These need a PyTorch and an rmsnorm that were built for CUDA. scripts/gpu-check runs them.
"""

import copy
import subprocess
import sys

import pytest
import torch

import rmsnorm
from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


def forward_and_backward(layer, x):
    """Returns y, dx and dweight."""
    x = x.detach().requires_grad_()
    y = layer(x)
    return y, *torch.autograd.grad(y, [x, layer.weight], x.detach().flip(0))


def assert_cpus_bits(actual, layer, x):
    on_cpu = RMSNorm(layer.normalized_shape, dtype=x.dtype)
    on_cpu.load_state_dict(layer.state_dict())
    assert all(each.device == x.device for each in actual)
    torch.testing.assert_close(
        actual, forward_and_backward(on_cpu, x.cpu()), rtol=0, atol=0, check_device=False
    )


def random_layer_and_input(device="cuda", dtype=torch.bfloat16):
    torch.manual_seed(0)
    layer = RMSNorm(1024, device=device, dtype=dtype)
    torch.nn.init.normal_(layer.weight)
    return layer, torch.randn(300, 1024, device=device, dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_forward_and_backward_give_the_cpus_bits(dtype):
    layer, x = random_layer_and_input(dtype=dtype)
    assert_cpus_bits(forward_and_backward(layer, x), layer, x)
    assert torch.equal(rmsnorm.rms_norm(x).cpu(), rmsnorm.rms_norm(x.cpu()))
    report = rmsnorm.check("cuda", "cpu", x)
    assert report.passed and report.same_bits_promised


def test_work_follows_the_current_stream():
    layer, source = random_layer_and_input()
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # work on any other stream would see x as zeros
        x.copy_(source)
        actual = forward_and_backward(layer, x)
    torch.cuda.synchronize()
    assert_cpus_bits(actual, layer, source)


def test_a_graph_captures_a_call_with_its_scratch():
    layer, x = random_layer_and_input()
    with torch.cuda.stream(torch.cuda.Stream()):
        forward_and_backward(layer, x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = forward_and_backward(layer, x)
    x.normal_()
    graph.replay()
    assert_cpus_bits(actual, layer, x)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_tensor_that_is_not_on_the_current_device():
    layer, x = random_layer_and_input("cuda:1")
    assert_cpus_bits(forward_and_backward(layer, x), layer, x)
    assert torch.cuda.current_device() == 0


def outputs_and_gradients(module, *inputs, run=None):
    """Runs the module, or else `run`, on the module's device."""
    device = next(module.parameters()).device
    inputs = [each.to(device).requires_grad_() for each in map(torch.detach, inputs)]
    outputs = (run or module)(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    upstream = [inputs[0].detach().flip(0).to(each.dtype) for each in outputs]
    return *outputs, *torch.autograd.grad(outputs, [*inputs, *module.parameters()], upstream)


def assert_same_bits(on_gpu, on_cpu):
    assert all(each.is_cuda and each.any() for each in on_gpu)
    torch.testing.assert_close(on_gpu, on_cpu, rtol=0, atol=0, check_device=False)


def on_both_devices(module, dtype):
    """Returns the module on the GPU and on the CPU, with the same random weights."""
    for weight in module.parameters():
        torch.nn.init.normal_(weight)
    return copy.deepcopy(module).to("cuda", dtype), module.to(dtype)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("convention", "width", "groups"), [("mamba2", 4096, 8), ("qwen3-next", 128, 1)]
)
def test_a_gate_that_is_a_slice_of_a_projection(dtype, convention, width, groups):
    on_gpu, on_cpu = on_both_devices(ModelRMSNorm(width, convention, groups=groups), dtype)
    x = torch.randn(3, 100, width, dtype=dtype)
    projection = torch.randn(3, 100, 2 * width).to(dtype)

    def run(layer):
        return outputs_and_gradients(
            layer, x, projection, run=lambda x, both: layer(x, both[..., width:])
        )

    assert_same_bits(run(on_gpu), run(on_cpu))


@pytest.mark.parametrize("stream_dtype", [torch.bfloat16, torch.float32])
def test_a_fused_residual(stream_dtype):
    on_gpu, on_cpu = on_both_devices(ModelRMSNorm(2048, "llama"), torch.bfloat16)
    x, residual = torch.randn(300, 2048).bfloat16(), torch.randn(300, 2048).to(stream_dtype)

    def run(layer):
        return outputs_and_gradients(
            layer, x, residual, run=lambda x, residual: layer(x, residual=residual)
        )

    assert_same_bits(run(on_gpu), run(on_cpu))


class LlamaNorm(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))
        self.eps = 1e-5

    def forward(self, x):
        wide = x.float()
        normalized = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + self.eps)
        return self.weight * normalized.to(x.dtype)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_patched_model(compiled):
    model = torch.nn.Sequential(LlamaNorm(576), torch.nn.RMSNorm(576))
    on_gpu, on_cpu = on_both_devices(model, torch.bfloat16)
    x = torch.randn(4, 70, 576).bfloat16()
    unpatched = on_gpu(x.cuda())
    assert patch(on_gpu, strict=True) == patch(on_cpu, strict=True) == 2
    actual = outputs_and_gradients(
        on_gpu, x, run=torch.compile(on_gpu, fullgraph=True) if compiled else None
    )
    assert_same_bits(actual, outputs_and_gradients(on_cpu, x))
    torch.testing.assert_close(actual[0], unpatched, rtol=2**-5, atol=0)


def test_the_heads_of_a_fused_projection():
    """Their rows are not evenly spaced."""
    on_gpu, on_cpu = on_both_devices(RMSNorm(128), torch.bfloat16)
    qkv = torch.randn(2, 50, 3, 8, 128).bfloat16()
    y = on_gpu(qkv.cuda()[:, :, 1])
    assert_same_bits([y], [on_cpu(qkv[:, :, 1])])


WAN = {
    "eps": 1e-12,
    "channel_axis": 1,
    "statistic": "l2-clamped",
    "factor": 96**0.5,
    "activation": "silu",
}
ADALN = {"axis": -1, "weight_offset": 1}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("shape", "weight_shape", "options"),
    [
        ((2, 96, 3, 20, 26), (96, 1, 1, 1), WAN),
        ((1, 96, 1, 45, 45), (96, 1, 1, 1), WAN),
        ((2, 100, 2048), (2, 1, 2048), ADALN),
        ((2, 100, 2048), (2, 100, 2048), ADALN),
    ],
)
def test_the_norms_of_image_and_video_models(dtype, shape, weight_shape, options):
    tensors = [torch.randn(each).to(dtype) for each in (shape, shape, weight_shape, weight_shape)]

    def run(device):
        x, dy, weight, bias = (each.to(device) for each in tensors)
        y = rmsnorm.rms_norm(x, weight, bias=bias, **options)
        return y, *rmsnorm.rms_norm_backward(x, weight, dy, bias=bias, **options)

    assert_same_bits(run("cuda"), run("cpu"))


def test_autocast_gives_pytorchs_dtype():
    x = torch.randn(30, 512, device="cuda").bfloat16()
    with torch.autocast("cuda", torch.bfloat16):
        ours, theirs = RMSNorm(512, device="cuda")(x), torch.nn.RMSNorm(512, device="cuda")(x)
    torch.testing.assert_close(ours, theirs)


def test_a_child_can_use_the_gpu_after_its_parent_lists_the_backends():
    program = """
import os, numpy, rmsnorm
assert any(each.name == "cuda" and each.devices for each in rmsnorm.backends())
if os.fork() == 0:
    y = rmsnorm.rms_norm(numpy.full(8, 3, "float32"), eps=0, backend="cuda")
    os._exit(0 if (y == 1).all() else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)
