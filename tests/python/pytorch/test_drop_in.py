"""What PyTorch does beyond the formula: layouts, autocast, odd inputs, and export."""

import onnxruntime
import pytest
import torch
from patching import pair
from support import run_python
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

from rmsnorm.torch import decompositions, rms_norm
from rmsnorm.torch._ops import formula as _formula
from rmsnorm.torch._ops import kernels as _kernels
from rmsnorm.torch._ops.call import Options

CLASSES = nn.RMSNorm, LlamaRMSNorm, GemmaRMSNorm


LAYOUTS = {
    "channels last": lambda: torch.randn(2, 3, 4, 6).to(memory_format=torch.channels_last),
    "a slice of that": lambda: torch.randn(2, 3, 4, 9).to(memory_format=torch.channels_last)[
        ..., :6
    ],
    "in 3d": lambda: torch.randn(2, 3, 2, 4, 6).to(memory_format=torch.channels_last_3d),
    "heads": lambda: torch.randn(2, 3, 4, 6).transpose(1, 2),
    "channels first": lambda: torch.randn(2, 6, 3, 4).permute(0, 2, 3, 1),
    "transposed": lambda: torch.randn(6, 3).t(),
    "broadcast": lambda: torch.randn(6).expand(2, 3, 4, 6),
}


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_is_the_classes_own(layout, kind):
    (ours, theirs), x = pair(kind(6)), LAYOUTS[layout]()
    assert_close(ours(x), theirs(x), check_stride=True)
    assert (
        ours.to("meta")(torch.empty_strided(x.shape, x.stride(), device="meta")).stride()
        == theirs(x).stride()
    )


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.bfloat16])
def test_the_dtype_under_autocast_is_the_classes_own(weight_dtype, device, kind):
    layers = pair(kind(6))
    torch.set_autocast_enabled(device, True)  # the context manager would look for a GPU
    try:
        with FakeTensorMode():
            x = torch.empty(2, 6, dtype=torch.bfloat16, device=device)
            weight = torch.empty(6, dtype=weight_dtype, device=device)
            ours, theirs = (
                torch.func.functional_call(each, {"weight": weight}, x) for each in layers
            )
    finally:
        torch.set_autocast_enabled(device, False)
    assert ours.dtype == theirs.dtype


def outcome(layer, x):
    try:
        y = layer(x)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return y.values() if y.is_nested else y


ODD_INPUTS = {
    "complex": lambda: torch.randn(2, 6, dtype=torch.complex64),
    "integer": lambda: torch.ones(2, 6, dtype=torch.int32),
    "jagged": lambda: torch.nested.nested_tensor(
        [torch.randn(2, 6), torch.randn(3, 6)], layout=torch.jagged
    ),
    "nested": lambda: torch.nested.nested_tensor([torch.randn(2, 6), torch.randn(3, 6)]),
    "sparse": lambda: torch.randn(2, 6).to_sparse(),
    "nine dimensions": lambda: torch.randn(*[1] * 8, 6),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("name", ODD_INPUTS)
def test_what_the_kernels_cannot_take_goes_to_the_class(name, kind):
    x = ODD_INPUTS[name]()
    ours, theirs = (outcome(each, x) for each in pair(kind(6)))
    assert ours == theirs if isinstance(theirs, str) else torch.equal(ours, theirs)


def test_negative_eps_no_width_and_another_device():
    (ours, theirs), x = pair(LlamaRMSNorm(6)), 1 + torch.rand(2, 6)
    ours.variance_epsilon = theirs.variance_epsilon = -0.5
    assert torch.equal(ours(x), theirs(x))
    assert rms_norm(x[:, :0], [0]).shape == (2, 0)
    with FakeTensorMode(), torch.profiler.profile() as profile:
        assert rms_norm(torch.empty(2, 6, device="mps"), [6]).device.type == "mps"
    assert {"aten::rms_norm"} == {
        e.name for e in profile.events() if "rms" in e.name and "fused" not in e.name
    }


def test_a_device_without_a_backend_gets_one_warning(monkeypatch):
    monkeypatch.setenv("RMSNORM_BACKEND", "nowhere")
    with pytest.warns(UserWarning, match="runs PyTorch's formula on cpu: .*nowhere"):
        assert not _kernels._has_backend.__wrapped__(torch.device("cpu"))


@pytest.mark.parametrize("rounding", [None, torch.bfloat16])
@pytest.mark.parametrize("order", [None, "before", "after"])
@pytest.mark.parametrize("groups", [1, 4])
def test_the_formula_rounds_as_the_kernels_do(groups, order, rounding):
    x, gate = torch.randn(2, 16, 4, 2, 64, dtype=torch.bfloat16).transpose(1, 2)
    operands = {"x": x, "weight": x[0, 0].flatten()} | ({"gate": gate} if order else {})
    options = Options(
        axis=-2,
        eps=1e-3,
        weight_offset=1.0,
        early_rounding=rounding,
        groups=groups,
        gate_order=order or "after",
        memory_format=torch.preserve_format,
    )
    composed, ours = (
        _formula.forward(operands, options)["y"],
        _kernels.forward(operands, options)["y"],
    )
    assert_close(composed, ours, check_stride=True)
    assert (composed == ours).double().mean() > 0.999


def test_pytorchs_own_samples():
    code = """
        import torch
        from torch.testing._internal.common_methods_invocations import op_db
        from rmsnorm.torch import rms_norm

        info = next(each for each in op_db if each.name == "nn.functional.rms_norm")
        count = 0
        for dtype in info.supported_dtypes("cpu"):
            for sample in info.sample_inputs("cpu", dtype, requires_grad=True):
                results = []
                for function in rms_norm, info.op:
                    y = function(sample.input, *sample.args, **sample.kwargs)
                    leaves = [sample.input, *sample.args[1:]]
                    results.append((y, torch.autograd.grad(y, leaves, torch.ones_like(y))))
                assert results[1][0].isfinite().all()
                torch.testing.assert_close(*results)
                count += 1
        assert count >= 30, count
    """
    run_python(code)


class Hybrid(nn.Module):
    def __init__(self):
        super().__init__()
        self.plain = nn.Sequential(*(kind(8) for kind in CLASSES), nn.RMSNorm(8, None, False))
        self.before, self.after = Mamba2RMSNormGated(8, group_size=4), Qwen3NextRMSNormGated(8)

    def forward(self, x):
        return self.after(self.before(self.plain(x), x), x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "opset, dtype", [(20, torch.float32), (23, torch.float32), (23, torch.half)]
)
def test_onnx_runtime_runs_an_export(opset, dtype):
    ours, theirs = pair(Hybrid().eval().to(dtype))
    x, other = torch.randn(2, 3, 8, dtype=dtype), torch.randn(5, 3, 8, dtype=dtype)
    shapes = [{0: torch.export.Dim("batch")}]
    model = torch.onnx.export(ours, (x,), opset_version=opset, dynamic_shapes=shapes).model_proto
    assert sum(node.op_type == "RMSNormalization" for node in model.graph.node) == 6 * (opset >= 23)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": other.numpy()})
    assert_close(torch.tensor(y), theirs(other), rtol=8 * torch.finfo(dtype).eps, atol=1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_a_decomposed_program_loads_without_the_package(strict, tmp_path):
    (ours, theirs), x = pair(Hybrid()), torch.randn(2, 3, 8)
    program = torch.export.export(
        ours, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}], strict=strict
    )
    assert str(program.graph).count("rmsnorm.forward") == 6
    torch.export.save(program.run_decompositions(decompositions()), tmp_path / "program.pt2")
    other = torch.randn(5, 3, 8)
    torch.save((other, theirs(other)), tmp_path / "case.pt")
    code = """
        import sys, torch
        x, y = torch.load("case.pt")
        torch.testing.assert_close(torch.export.load("program.pt2").module()(x), y)
        assert "rmsnorm" not in sys.modules
    """
    run_python(code, cwd=tmp_path)


def test_an_older_pytorch_is_refused_at_import():
    code = """
        import pytest, torch
        torch.__version__ = type(torch.__version__)("2.9.1")
        with pytest.raises(ImportError, match="needs PyTorch 2.10 or later, and this is 2.9.1"):
            import rmsnorm.torch
    """
    run_python(code)
