"""Which norms are blamed, and for what."""

import copy

import pytest
import torch
from stacks import WIDTH, LlamaNorm, only_fault, two_stacks, verdicts, with_forward
from torch import bfloat16, float16, float32, float64, nn
from users_layers import mean_square, x_hat

from rmsnorm.torch import ModelRMSNorm, RMSNorm, compare, patch


class ClampedNorm(LlamaNorm):
    """`patch` cannot measure this one."""

    def forward(self, x):
        return super().forward(x).clamp(-100, 100)


class NarrowNorm(LlamaNorm):
    """Rounds every step to x's dtype."""

    def forward(self, x):
        return x / torch.sqrt(mean_square(x) + self.eps) * self.weight


NORMS = {
    "llama": LlamaNorm,
    "unmeasured": ClampedNorm,
    "stock": lambda: nn.RMSNorm(WIDTH, 1e-5),
    "ours": lambda: RMSNorm(WIDTH, 1e-5, bias=True, groups=2, activation="silu"),
    "gemma": lambda: ModelRMSNorm(WIDTH, "gemma", 1e-5),
}
DTYPE_PAIRS = [
    (float32, float32),
    (bfloat16, bfloat16),
    (float32, bfloat16),
    (bfloat16, float32),
    (float16, bfloat16),
    (float64, float32),
]


@pytest.mark.parametrize("dtypes", DTYPE_PAIRS, ids=str)
@pytest.mark.parametrize("kind", NORMS)
def test_right_norms_agree_in_any_dtypes_and_a_wrong_eps_is_found(kind, dtypes):
    a, b, x = two_stacks(make_norm=NORMS[kind])
    a, b, x = a.to(dtypes[0]), b.to(dtypes[1]), x.to(dtypes[0])
    assert verdicts(compare(a, b, x)) == ["agrees"] * 4
    b.norms[2].eps = 1e-6
    fault = only_fault(compare(a, b, x), "norms.2")
    if kind == "unmeasured":
        assert "no cause can be named" in fault.cause
    else:
        assert (fault.cause, fault.codes) == ("eps is 1e-06, not 1e-05", ("eps",))
    assert fault.is_hidden and not fault.input_differs


def test_a_layer_that_rounds_at_every_step_is_right_in_another_dtype():
    a, b, x = two_stacks(make_norm=NarrowNorm)
    b.bfloat16()
    assert compare(a, b, x) and compare(b, a, x) and compare(b, b, x.bfloat16())
    b.norms[1].eps = 1e-6
    assert only_fault(compare(a, b, x), "norms.1").cause == "eps is 1e-06, not 1e-05"
    only_fault(compare(b, a.bfloat16(), x.bfloat16()), "norms.1")


def test_a_16_bit_statistic_is_no_fault_on_one_row_where_it_looks_like_a_factor():
    a, b = LlamaNorm(), NarrowNorm().bfloat16()
    for x in torch.randn(12, 1, WIDTH).bfloat16():
        assert compare(a, {"n": (x, b(x))}, x)


def test_a_statistic_that_underflows_float16_is_a_rounding():
    a, b = NarrowNorm(eps=2**-20), NarrowNorm(eps=2**-20).half()
    for report in compare(a, b, torch.randn(3, WIDTH)), compare(b, a, torch.randn(3, WIDTH)):
        assert verdicts(report) == ["rounds differently"]
    a.eps = b.eps = 1e-9  # which is 0 in float16, so that small rows become infinite
    assert "weight" not in only_fault(compare(a, b, torch.randn(3, WIDTH)), "").cause


FAULTS = {
    "eps-outside-root": lambda self, x: self.weight * x / (mean_square(x).sqrt() + self.eps),
    "weight_offset": lambda self, x: (1 + self.weight) * x_hat(x, self.eps),
    "no-weight": lambda self, x: x_hat(x, self.eps),
    "mean-subtracted": lambda self, x: self.weight * x_hat(x - x.mean(-1, True), self.eps),
    "output-rounded": lambda self, x: LlamaNorm.forward(self, x).bfloat16().float(),
    "zeros": lambda self, x: torch.zeros_like(x),
    "not-finite": lambda self, x: torch.full_like(x, torch.nan),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_gets_the_cause_of_explain_and_later_norms_are_not_blamed(code):
    a, b, x = two_stacks()
    with_forward(b.norms[1], FAULTS[code])
    assert code in only_fault(compare(a, b, x), "norms.1").codes


def test_a_fault_that_only_the_models_own_input_shows():
    def wrong_on_large_rows(self, x):
        return LlamaNorm.forward(self, x.clamp(-500, 500))

    a, b, x = two_stacks()
    x = torch.randn(300, WIDTH)
    x[211, 7] = 1000
    with_forward(b.norms[0], wrong_on_large_rows)
    fault = only_fault(compare(a, b, x), "norms.0")
    assert "211" in fault.cause and not fault.is_hidden


@pytest.mark.parametrize("dtype", [float32, bfloat16])
def test_a_wrong_weight_is_named(dtype):
    a, b, x = two_stacks(dtype)
    a.norms[1].weight.data[5], b.norms[1].weight.data[5] = 1, 1 + 2**-6
    fault = only_fault(compare(a, b, x), "norms.1")
    assert fault.cause == "its weight is not a's (weight[5] is 1.015625, not 1)"
    b.norms[1].weight.data.copy_(a.norms[2].weight)
    b.norms[1].eps = 1e-6
    assert only_fault(compare(a, b, x), "norms.1").codes == ("weight", "eps")


def test_a_port_may_store_the_offset_in_its_weight():
    a, b, x = two_stacks(make_norm=NORMS["gemma"])
    for norm in b.norms:
        norm.convention = "plain"
        norm.weight.data += 1
    assert compare(a, b, x) and compare(a, b.bfloat16(), x)


def test_another_rounding_is_a_difference_only_in_the_same_dtypes_and_never_a_fault():
    a, b, x = two_stacks()
    for norm in b.norms:
        with_forward(norm, lambda self, x: (self.weight * x_hat(x, self.eps)).to(x.dtype))
    assert compare(a, b.bfloat16(), x)
    report = compare(a.bfloat16(), b, x.bfloat16())
    assert not report and verdicts(report) == ["rounds differently"] * 4
    assert report.first.codes == ("early_rounding",)


def test_a_patched_model_agrees_with_its_original():
    a, b, x = two_stacks(bfloat16)
    assert patch(b) == 4
    assert compare(a, b, x) and compare(b, a, x)
    b.norms[3].eps = 1e-6
    assert only_fault(compare(b, a, x), "norms.3").cause == "eps is 1e-05, not 1e-06"


def test_a_hook_is_part_of_its_layer_on_either_side():
    a, b, x = two_stacks()
    b.norms[1].register_forward_hook(lambda layer, inputs, y: 2 * y)
    assert only_fault(compare(a, b, x), "norms.1").codes == ("factor",)
    assert "a's layer does not" in only_fault(compare(b, a, x), "norms.1").cause


def test_a_layer_that_overwrites_its_input_is_right():
    a, b, x = two_stacks()
    with_forward(b.norms[0], lambda self, x: x.copy_(LlamaNorm.forward(self, x)))
    assert compare(a.norms[0], b.norms[0], x) and compare(b.norms[0], a.norms[0], x)


def test_a_gate_is_compared_and_probed():
    a = ModelRMSNorm(WIDTH, "qwen3-next")
    b, (x, gate) = copy.deepcopy(a), torch.randn(2, 3, WIDTH)
    assert compare(a, b.bfloat16(), x, gate=gate)
    b.gate_activation = "sigmoid"
    assert only_fault(compare(a, b, x, gate), "").codes == ("gate_activation",)
    report = compare(a, copy.deepcopy(a), run=lambda model: model(x, gate + (model is a)))
    assert verdicts(report) == ["input differs"]


@pytest.mark.parametrize("dtype", [float32, bfloat16])
def test_a_residual_may_be_added_inside_the_norm_or_before_it(dtype):
    def run(model, x, residual):
        return model(x + residual) if model is plain else model(x, residual=residual)

    plain = LlamaNorm().to(dtype)
    fused, exact = (
        ModelRMSNorm(WIDTH, "llama", 1e-5, dtype=dtype, exact_sum=each) for each in (False, True)
    )
    inputs = torch.randn(2, 9, WIDTH).to(dtype)
    for a, b in (plain, fused), (fused, plain), (exact, exact):
        assert compare(a, b, *inputs, run=run)
    expected = "rounds differently" if dtype is bfloat16 else "agrees"
    assert verdicts(compare(plain, exact, *inputs, run=run)) == [expected]
    fused.eps = 1e-6
    assert only_fault(compare(plain, fused, *inputs, run=run), "").codes == ("eps",)


def test_an_adaptive_norm_is_not_blamed_for_its_condition():
    class AdaptiveRMSNorm(LlamaNorm):
        def forward(self, x, scale):
            return super().forward(x) * scale

    a, b, x = AdaptiveRMSNorm(), AdaptiveRMSNorm(), torch.randn(2, 5, WIDTH)
    scale = torch.randn(2, 1, WIDTH)
    assert compare(a, b, x, scale)
    report = compare(a, b, run=lambda model: model(x, scale + (model is a)))
    assert verdicts(report) == ["input differs"]
    b.eps = 1e-6
    only_fault(compare(a, b, x, scale), "")


def test_nothing_passes_on_nans_or_zeros():
    a, b, x = two_stacks()
    assert (
        verdicts(compare(a, b, x.index_fill(2, torch.tensor(3), torch.nan))) == ["cannot judge"] * 4
    )
    for model in a, b:
        nn.init.zeros_(model.norms[1].weight)
    report = compare(a, b, x)
    assert not report and verdicts(report) == ["agrees", "cannot judge", "agrees", "agrees"]


def test_an_input_of_zeros_is_judged_on_the_revealing_rows():
    a, b, x = LlamaNorm(), LlamaNorm(eps=1e-6), torch.zeros(3, WIDTH)
    assert compare(a, a, x)
    assert only_fault(compare(a, b, x), "").is_hidden
