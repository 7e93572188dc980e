"""Whole models: where they part, what is printed, and that they are left as they were."""

import copy

import diffusers
import pytest
import torch
from stacks import WIDTH, LlamaNorm, Stack, only_fault, two_stacks, verdicts
from tiny_models import tiny
from torch import bfloat16, float32, nn
from transformers import AutoModelForCausalLM, DynamicCache

from rmsnorm.torch import compare

TOKENS = torch.tensor([[5, 9, 21, 3, 40, 7]])


@pytest.mark.download
@pytest.mark.parametrize(
    "dtype, name", [(float32, "norm"), (bfloat16, "layers.17.input_layernorm")]
)
def test_a_wrong_eps_in_one_of_smollm2s_norms(dtype, name):
    name_of_model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    a, b = (AutoModelForCausalLM.from_pretrained(name_of_model, dtype=dtype).model for _ in "ab")
    b.get_submodule(name).variance_epsilon = 1e-6
    report = compare(a, b, TOKENS)
    assert len(report.norms) == 61
    fault = only_fault(report, name)
    assert fault.cause == "eps is 1e-06, not 1e-05" and fault.is_hidden


def test_a_wrong_eps_in_each_norm_of_a_model_in_another_dtype():
    a = tiny("qwen3")
    b = copy.deepcopy(a).bfloat16()
    report = compare(a, b, input_ids=TOKENS)
    assert report and len(report.norms) == 9
    for norm in report.norms:
        b.get_submodule(norm.name).variance_epsilon = 1e-5
        assert only_fault(compare(a, b, TOKENS), norm.name).cause == "eps is 1e-05, not 1e-06"
        b.get_submodule(norm.name).variance_epsilon = 1e-6


def test_a_video_decoder_in_another_dtype():
    a = diffusers.AutoencoderKLWan(
        base_dim=8, z_dim=4, dim_mult=[1, 2], num_res_blocks=1, temperal_downsample=[True]
    )
    nn.init.uniform_(a.decoder.norm_out.gamma, 0.5, 1.5)
    b = copy.deepcopy(a).bfloat16()
    b.decoder.norm_out.scale *= 2
    report = compare(a, b, torch.randn(1, 4, 2, 4, 4), run=lambda vae, z: vae.decode(z))
    assert only_fault(report, "decoder.norm_out").codes == ("factor",)
    assert verdicts(report).count("agrees") == 13


@pytest.mark.parametrize("dtype, error", [(float32, 1e-3), (bfloat16, 0.3)])
def test_a_difference_between_two_norms_is_placed_there(dtype, error):
    a, b, x = two_stacks()
    b.to(dtype).linears[1].weight.data *= 1 + error
    report = compare(a, b, x)
    assert verdicts(report) == ["agrees", "agrees", "input differs", "input differs"]
    assert "so look between norms.1 and it" in str(report)
    assert compare(a, b, x, tolerance=error)


def test_a_fault_is_found_after_the_models_have_parted():
    a, b, x = two_stacks()
    b.linears[0].reset_parameters()
    b.norms[2].eps = 1e-6
    report = compare(a, b, x)
    assert verdicts(report) == ["agrees", "input differs", "at fault", "input differs"]
    assert report.first.name == "norms.1" and report.faults[0].input_differs


def test_rounding_that_a_model_amplifies_is_allowed_for():
    a, _, x = two_stacks()
    a.linears[1] = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH))
    a.linears[1][0].bias.data += 16  # which the next layer takes away again
    a.linears[1][1].bias.data -= 16 * a.linears[1][1].weight.sum(1)
    report = compare(a, copy.deepcopy(a).bfloat16(), x)
    assert report and report.norms[2].input_distance > 0.02


def test_autocast_counts_as_another_dtype():
    def run(model, x):
        with torch.autocast("cpu", enabled=model is b):
            model(x)

    a, b, x = two_stacks()
    report = compare(a, b, x, run=run)
    assert report and report.norms[1].input_distance > 1e-4


def test_a_norm_that_runs_several_times_has_one_line():
    def run(model, x):
        model(x)
        model(x[:, :1] + (model is b))

    a, b, x = two_stacks()
    report = compare(a, b, x, run=run)
    assert [(norm.verdict, norm.call) for norm in report.norms] == [("input differs", 2)] * 4
    assert "is norms.0 (call 2)" in str(report)


def test_the_printed_report():
    a = nn.Sequential(LlamaNorm(), LlamaNorm(), nn.Identity(), LlamaNorm())
    b = nn.Sequential(nn.Sequential(LlamaNorm(), LlamaNorm(eps=1e-6), nn.ReLU(), LlamaNorm()))
    x = torch.tensor([[-1, 1, 1, 1] * 16], dtype=bfloat16)
    cause = "eps is 1e-06, not 1e-05 (these inputs hide it)"
    assert str(compare(a.bfloat16(), b.bfloat16(), x)).splitlines() == [
        "norm  in b  input  output  verdict",
        "0     0.0       0       0  agrees",
        f"1     0.1       0       0  at fault: {cause}",
        "3     0.3     50%     52%  input differs",
        "",
        f"FAILED: the first norm that differs is 1, which is at fault: {cause}.",
        "  at fault: 1",
        "  input differs: 3",
        "  agrees: 1 norm",
    ]
    assert repr(compare(a, a, x)).endswith("\n\npassed: all 3 norms agree")


class Stateful(Stack):
    """Changes its buffers, its attributes and its input, and draws random numbers."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(WIDTH))
        self.dropout, self.steps, self.seen = nn.Dropout(), 0, []

    def forward(self, x):
        self.total += 1
        self.steps += 1
        self.seen.append(len(x))
        x += self.total + self.steps + len(self.seen) + torch.rand(WIDTH).to(x)
        return super().forward(self.dropout(x))


def state_of(*models):
    attributes = [repr(vars(module)) for model in models for module in model.modules()]
    return attributes, torch.get_rng_state().tolist(), torch.is_grad_enabled()


def test_models_and_inputs_are_left_as_they_were_even_after_an_error():
    a, x = Stateful(), torch.randn(3, WIDTH)
    b, original = copy.deepcopy(a).bfloat16(), x.clone()
    b.linears[2].bias.data += 1  # so that a runs a second time
    a.norms[1].eval()
    before = state_of(a, b)
    assert verdicts(compare(a, b, x)) == ["agrees"] * 3 + ["input differs"]
    with pytest.raises(ZeroDivisionError):
        compare(a, b, x, run=lambda model, x: (model(x), 1 / (model is a)))
    assert state_of(a, b) == before and torch.equal(x, original)


def test_each_model_gets_its_own_copy_of_a_cache_and_may_generate():
    a, cache = tiny("llama"), DynamicCache()
    with torch.no_grad():
        a(TOKENS, cache=cache)
    assert compare(a, a, TOKENS[:, :1], cache=cache)
    assert cache.get_seq_length() == TOKENS.numel()
    assert compare(a, a, TOKENS, run=lambda model, x: model.generate(x, max_new_tokens=2))


def test_a_compiled_model_is_compared_by_its_layers():
    a, b, x = two_stacks()
    b.norms[1].eps = 1e-6
    compiled = torch.compile(b, backend="eager")
    compiled(x)
    assert only_fault(compare(a, compiled, x), "norms.1").partner == "_orig_mod.norms.1"
    assert b.training and compiled.training


def test_bad_arguments():
    a, b, x = two_stacks()
    with pytest.raises(TypeError, match="a must be a torch.nn.Module, not dict"):
        compare({}, b, x)
    with pytest.raises(ValueError, match="tolerance is nan"):
        compare(a, b, x, tolerance=torch.nan)
    with pytest.raises(ValueError, match="lazy parameters"):
        compare(a, nn.Sequential(nn.LazyLinear(WIDTH), b), x)
