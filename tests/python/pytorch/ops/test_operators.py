"""The custom operators: their schemas, and what compilers and tracers make of them."""

import functools
import itertools

import pytest
import torch
from pairs import (
    assert_same,
    drop_in_pair,
    results_of,
)
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from variants import EPS, VARIANTS, WAN, results

from rmsnorm.torch import ModelRMSNorm, RMSNorm, decompositions, rms_norm
from rmsnorm.torch._ops.call import DEFAULTS
from rmsnorm.torch._ops.keywords import GatedOptions

# Exported programs hold these. An argument may only be appended, and must have a default.
RELEASED_SCHEMAS = {
    "forward": "rmsnorm::forward(Tensor x, Tensor? weight, int axis, float eps, float weight_offset, "
    "ScalarType? early_rounding, ScalarType dtype, MemoryFormat? memory_format=None, "
    'Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu") -> Tensor',
    "backward": "rmsnorm::backward(Tensor x, Tensor? weight, Tensor dy, int axis, float eps, "
    "float weight_offset, bool want_dx, bool want_dweight) -> (Tensor, Tensor)",
    "gated_backward": "rmsnorm::gated_backward(Tensor x, Tensor? weight, Tensor dy, int axis, "
    "float eps, float weight_offset, bool want_dx, bool want_dweight, bool want_dgate=False, "
    'Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu") '
    "-> (Tensor, Tensor, Tensor)",
}
GATINGS = list(itertools.product(("after", "before"), ("silu", "sigmoid")))


@pytest.mark.parametrize("name", RELEASED_SCHEMAS)
def test_the_schemas_are_those_of_the_last_release(name):
    assert str(getattr(torch.ops.rmsnorm, name).default._schema) == RELEASED_SCHEMAS[name]


@pytest.mark.parametrize("name", ["general_forward", "general_backward"])
def test_every_option_of_the_layers_is_an_argument_with_the_same_default(name):
    arguments = getattr(torch.ops.rmsnorm, name).default._schema.arguments
    defaults = {each.name: each.default_value for each in arguments}
    expected = {option: DEFAULTS[option] for option in GatedOptions.__annotations__}
    assert expected and expected.items() <= defaults.items()


def test_gated_backward_has_three_outputs_even_if_its_last_arguments_are_left_out():
    x, dy = torch.randn(2, 4, 3, 8)

    def dx_of(x, dy):
        dx, dweight, dgate = torch.ops.rmsnorm.gated_backward(
            x, None, dy, -1, 0.1, 0.0, True, False
        )
        assert dweight is None and dgate is None
        return dx

    assert_same(torch.vmap(dx_of)(x, dy), dx_of(x, dy))


@pytest.mark.parametrize(
    "x_needs_grad, weight_needs_grad", [(True, True), (True, False), (False, True)]
)
@pytest.mark.parametrize("weight_offset", [0.0, 1.0])
def test_forward_passes_gradcheck(x_needs_grad, weight_needs_grad, weight_offset):
    x = torch.randn(3, 2, 5, dtype=torch.float64, requires_grad=x_needs_grad)
    weight = torch.randn(2, 5, dtype=torch.float64, requires_grad=weight_needs_grad)
    forward = functools.partial(
        torch.ops.rmsnorm.forward,
        axis=-2,
        eps=1e-3,
        weight_offset=weight_offset,
        early_rounding=None,
        dtype=x.dtype,
    )
    assert torch.autograd.gradcheck(forward, (x, weight))


@pytest.mark.parametrize("has_weight", [True, False])
def test_the_operators_pass_opcheck(has_weight):
    x, dy = torch.randn(8, 3, dtype=torch.bfloat16).t(), torch.randn(3, 8)
    weight = torch.randn(8) if has_weight else None
    options = {"axis": -1, "eps": 1e-6, "weight_offset": float(has_weight)}
    wanted = {"want_dx": True, "want_dweight": has_weight}
    torch.library.opcheck(torch.ops.rmsnorm.backward, (x, weight, dy), options | wanted)

    x.requires_grad_()
    if has_weight:
        weight.requires_grad_()
    output = {"early_rounding": x.dtype, "dtype": torch.float32}
    torch.library.opcheck(torch.ops.rmsnorm.forward, (x, weight), options | output)


def test_the_operators_pass_opcheck_with_a_gate():
    x, weight, gate = (torch.randn(shape, requires_grad=True) for shape in ((3, 8), 8, (3, 8)))
    options = {"axis": -1, "eps": 1e-6, "weight_offset": 0.0}
    options |= {"gate": gate, "groups": 2, "gate_order": "before"}
    output = {"early_rounding": None, "dtype": torch.float32}
    torch.library.opcheck(torch.ops.rmsnorm.forward, (x, weight), options | output)
    wanted = {"want_dx": True, "want_dweight": False, "want_dgate": True}
    torch.library.opcheck(torch.ops.rmsnorm.gated_backward, (x, weight, x), options | wanted)


@pytest.mark.parametrize("order, activation", GATINGS)
def test_a_gated_call_passes_gradcheck_and_compiles_to_the_same_bits(order, activation):
    def norm(x, weight, gate):
        gating = {"gate_order": order, "gate_activation": activation}
        return rms_norm(x, [12], weight, 1e-6, gate=gate, groups=2, **gating)

    def results_with(function):
        y = function(x, weight, gate)
        return y, *torch.autograd.grad(y.square().sum(), (x, weight, gate))

    shapes = (3, 12), 12, (3, 12)
    x, weight, gate = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes
    )
    assert torch.autograd.gradcheck(norm, (x, weight, gate))
    assert torch.autograd.gradcheck(norm, (x.detach(), None, gate))
    torch.compiler.reset()
    compiled = torch.compile(norm, fullgraph=True, backend="aot_eager")
    assert_same(results_with(compiled), results_with(norm))


@pytest.mark.filterwarnings("error:.*lru_cache")
def test_compiling_gives_one_graph_and_the_same_bits():
    model = nn.Sequential(drop_in_pair(40)[0], RMSNorm([2, 40], 1e-3, False))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=True)
    for rows in 3, 7:
        x = torch.randn(rows, 2, 40)
        assert_same(results_of(compiled, x), results_of(model, x))


def test_a_graph_break_between_forward_and_backward():
    layer, x = drop_in_pair(8)[0], torch.randn(2, 8)
    broken = torch.compile(lambda x: results_of(layer, x), backend="aot_eager")
    assert_same(broken(x), results_of(layer, x))


def test_an_exported_program_trains():
    layer, x = drop_in_pair(8)[0], torch.randn(2, 8)
    exported = torch.export.export(layer, (x,)).module()
    assert_same(results_of(exported, x), results_of(layer, x))


def test_export_records_the_operator():
    layer, x, other = drop_in_pair(8)[0], torch.randn(2, 8), torch.randn(2, 8)
    exported = torch.export.export(layer, (x,))
    assert "rmsnorm.forward" in str(exported.graph)
    assert torch.equal(exported.module()(other), layer(other))


def test_tracing_records_the_operator():
    layer, x, other = drop_in_pair(8)[0], torch.randn(2, 8), torch.randn(2, 8)
    assert torch.equal(make_fx(layer)(x)(other), layer(other))


def test_the_general_operators_pass_opcheck():
    operands = VARIANTS["per image"].operands()
    x, weight, bias = operands["x"].transpose(2, 3), operands["weight"], operands["bias"].half()
    options = {"axis": -1, "eps": EPS, "weight_offset": 0.0} | WAN
    wanted = {"want_dx": True, "want_dweight": False, "want_dbias": True}
    arguments = x, weight, bias, x.contiguous()
    torch.library.opcheck(torch.ops.rmsnorm.general_backward, arguments, options | wanted)
    output = {"early_rounding": None, "dtype": x.dtype, "memory_format": torch.preserve_format}
    arguments = tuple(each.requires_grad_() for each in (x, weight, bias))
    torch.library.opcheck(torch.ops.rmsnorm.general_forward, arguments, options | output)


@pytest.mark.parametrize("view", ["channels last", "gaps", "expanded", "one pixel"])
def test_with_a_channel_axis_fake_outputs_have_the_strides_of_real_ones(view):
    def strides(x):
        y, dx = results(lambda x: rms_norm(x, [6], channel_axis=1), {"x": x})
        return y.stride(), dx.stride()

    images = torch.randn(2, 3, 4, 6).movedim(-1, 1)
    x = {
        "channels last": images,
        "gaps": images.transpose(0, 2)[..., ::2],
        "expanded": images[:1].expand(3, -1, -1, -1),
        "one pixel": images[..., :1, :1],
    }[view]
    expected = strides(x)
    with FakeTensorMode() as mode:
        assert strides(mode.from_tensor(x)) == expected


class ImagesThenTokens(nn.Module):
    """A norm over channels, and then adaLN on the pixels as tokens."""

    def __init__(self):
        super().__init__()
        self.norm = ModelRMSNorm(6, "llama", bias=True, **WAN)

    def forward(self, x, scale, shift):
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        return rms_norm(tokens, [6], scale, bias=shift, weight_offset=1)

    @staticmethod
    def operands(batch):
        scale, shift = torch.randn(batch, 1, 12).chunk(2, -1)
        x = torch.randn(batch, 3, 4, 6).movedim(-1, 1)
        return {"x": x, "scale": scale, "shift": shift}


def test_a_channel_axis_and_modulation_compile_to_one_graph_with_the_same_bits():
    model = ImagesThenTokens()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        for batch in 2, 6:
            operands = model.operands(batch)
            assert_same(results(compiled, operands), results(model, operands))


def test_a_channel_axis_and_modulation_export_for_any_batch(tmp_path):
    model, batch = ImagesThenTokens(), torch.export.Dim("batch")
    example, operands = model.operands(2), model.operands(6)
    shapes = {name: {0: batch} for name in example}
    torch.export.save(
        torch.export.export(model, (), example, dynamic_shapes=shapes), tmp_path / "a.pt2"
    )
    program, expected = torch.export.load(tmp_path / "a.pt2"), results(model, operands)
    assert str(program.graph).count("rmsnorm.general_forward") == 2
    assert_same(results(program.module(), operands), expected)
    decomposed = program.run_decompositions(decompositions())
    assert "rmsnorm" not in str(decomposed.graph)
    assert_close(results(decomposed.module(), operands), expected)
