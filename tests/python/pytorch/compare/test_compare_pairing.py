"""Ports: other names, another order, other shapes, and norms that one side lacks."""

import copy

import pytest
import torch
from stacks import WIDTH, LlamaNorm, Stack, only_fault, two_stacks, verdicts
from torch import nn

from rmsnorm.torch import ModelRMSNorm, compare


class Port(nn.Module):
    """A Stack with other names, PyTorch's own norms and no batch dimension."""

    def __init__(self, stack):
        super().__init__()
        self.blocks = nn.ModuleList()
        for norm, linear in zip(stack.norms, stack.linears, strict=True):
            self.blocks.append(nn.Sequential(nn.RMSNorm(WIDTH, norm.eps), copy.deepcopy(linear)))
            self.blocks[-1][0].load_state_dict(norm.state_dict())

    def forward(self, x):
        x = x.flatten(0, 1)
        for block in self.blocks:
            x = x + block(x)
        return x


def partners(report):
    return [norm.partner for norm in report.norms]


def test_a_port_needs_no_names():
    a, _, x = two_stacks()
    b = Port(a)
    report = compare(a, b, x)
    assert report and partners(report) == [f"blocks.{i}.0" for i in range(4)]
    b.blocks[2][0].eps = None
    assert only_fault(compare(a, b, x), "norms.2").cause.startswith("eps is 1.19")


def test_weights_that_were_loaded_into_each_others_norms_are_named():
    a, _, x = two_stacks()
    b = Port(a)
    b.blocks[0][0], b.blocks[1][0] = b.blocks[1][0], b.blocks[0][0]
    assert [(norm.name, norm.codes) for norm in compare(a, b, x).faults] == [
        ("norms.0", ("weight",)),
        ("norms.1", ("weight",)),
    ]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.q_norm, self.k_norm = LlamaNorm(16), LlamaNorm(16, eps=1e-6)
        nn.init.uniform_(self.q_norm.weight, 0.5, 1.5)

    def forward(self, x):
        return self.q_norm(heads(self.q(x))), self.k_norm(heads(self.k(x)))


class KeysFirst(nn.Module):
    """Attention with the other order of execution, and with heads before tokens."""

    def __init__(self, original):
        super().__init__()
        self.inner = copy.deepcopy(original)

    def forward(self, x):
        k = self.inner.k_norm(heads(self.inner.k(x)).transpose(1, 2))
        return self.inner.q_norm(heads(self.inner.q(x)).transpose(1, 2)), k


def heads(x):
    return x.unflatten(-1, (4, 16))


@pytest.mark.parametrize("tokens", [1, 4, 7, 16])
def test_the_order_of_norms_and_of_dimensions_may_differ(tokens):
    a, x = Attention(), torch.randn(2, tokens, WIDTH)
    b = KeysFirst(a)
    report = compare(a, b, x)
    assert report and partners(report) == ["inner.q_norm", "inner.k_norm"]
    report = compare(a, b, run=lambda model: model(x if model is a else torch.randn_like(x)))
    assert verdicts(report) == ["input differs"] * 2
    assert partners(report) == ["inner.q_norm", "inner.k_norm"]


@pytest.mark.parametrize("size", [3, 16])
def test_channels_may_be_first_on_one_side_and_last_on_the_other(size):
    def run(model, x):
        return model(x if model is first else x.movedim(1, -1))

    first, last = ModelRMSNorm(16, channel_axis=1), nn.RMSNorm(16, 1e-6)
    last.weight = nn.init.uniform_(first.weight)
    x = torch.randn(2, 16, size, size)
    assert compare(first, last, x, run=run) and compare(last, first, x, run=run)
    only_fault(compare(first, last, torch.randn(2, 16, 16, 16)), "")  # the wrong axis


def test_an_engine_may_compute_only_the_last_token():
    a, b, x = LlamaNorm(), LlamaNorm(), torch.randn(1, 9, WIDTH)
    assert compare(a, b, run=lambda model: model(x if model is a else x[:, -1]))
    report = compare(a, b, run=lambda model: model(x if model is a else x[:, 4]))
    assert verdicts(report) == ["input differs"]


def test_shapes_that_do_not_fit_are_shown():
    a, b, x = LlamaNorm(), LlamaNorm(24), torch.randn(3, WIDTH)
    report = compare(a, b, run=lambda model: model(x[:, : len(model.weight)]))
    assert verdicts(report) == ["input differs"]
    assert "it has shape [3, 24] in b, and [3, 64] in a" in str(report).splitlines()[-2]


def test_another_kind_of_layer_in_a_norms_place_is_at_fault():
    a, b, x = two_stacks()
    b.norms[1] = nn.LayerNorm(WIDTH)
    b.norms[1].weight = a.norms[1].weight
    assert only_fault(compare(a, b, x), "norms.1").codes == ("mean-subtracted",)


def test_names_that_are_the_same_by_chance_pair_nothing():
    a = nn.Sequential(nn.Linear(WIDTH, WIDTH), LlamaNorm())
    report = compare(a, nn.Sequential(nn.Dropout(), *a), torch.randn(3, WIDTH))
    assert report and partners(report) == ["2"]


def test_a_norm_that_one_side_lacks_is_unpaired_and_no_other_is_blamed():
    a, _, x = two_stacks()
    b = Port(a)
    b.blocks[1][0] = nn.Identity()
    for report in compare(a, b, 3 * x), compare(b, a, 3 * x):
        assert verdicts(report) == ["agrees", "unpaired", "input differs", "input differs"]
        assert report.first.name == "norms.1"


def test_names_pair_norms_or_leave_them_out():
    a, _, x = two_stacks()
    b = Port(a)
    b.blocks[1][0].eps = 1e-6
    report = compare(a, b, x, names={"norms.1": None})
    assert report and partners(report) == ["blocks.0.0", "blocks.2.0", "blocks.3.0"]
    only_fault(compare(a, b, x, names=lambda name: f"blocks.{name[-1]}.0"), "norms.1")
    assert verdicts(compare(a, b, x, names={"norms.0": "blocks.3.0"}))[0] == "at fault"
    with pytest.raises(
        ValueError, match="`names` has 'norm', which is none of a's norms: 'norms.0'"
    ):
        compare(a, b, x, names={"norm": "blocks.0.0"})


def test_no_norms_are_never_a_pass():
    linear, x = nn.Linear(WIDTH, WIDTH), torch.randn(3, WIDTH)
    with pytest.raises(ValueError, match="no RMSNorm to compare: found none in a"):
        compare(linear, linear, x)
    with pytest.raises(ValueError, match="none of a's 4 ran"):
        compare(Stack(), Stack(), x[:0])
    with pytest.raises(ValueError, match="all are left out"):
        compare(Stack(), Stack(), x, names=lambda name: None)
    with pytest.raises(ValueError, match="a has 'norms.0', .* and 1 more, and b has none"):
        compare(Stack(), linear, x)
