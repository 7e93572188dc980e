"""Downloaded checkpoints, patched and not."""

import copy

import pytest
import torch
from pairs import (
    kernel_calls,
)
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from rmsnorm.torch import patch

pytestmark = pytest.mark.download

MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": (AutoModelForCausalLM, 61),
    "google-t5/t5-small": (AutoModelForSeq2SeqLM, 32),
}

TEXT = "translate English to German: The river is wide, and the old bridge is closed."


def load(name):
    loader, norms = MODELS[name]
    theirs = loader.from_pretrained(name, dtype=torch.float32)
    ours = copy.deepcopy(theirs)
    assert patch(ours) == norms
    return ours, theirs, AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_a_patched_model_gives_the_same_logits_and_greedy_tokens(name):
    *models, tokens = load(name)
    logits = [model(tokens, labels=tokens).logits for model in models]
    assert_close(*logits, rtol=0, atol=2e-5 * logits[1].abs().max().item())
    ours, theirs = (
        model.generate(tokens, do_sample=False, min_new_tokens=16, max_new_tokens=16)
        for model in models
    )
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_norm_of_every_generated_token_runs_our_kernel(dtype):
    model, _, tokens = load("HuggingFaceTB/SmolLM2-135M-Instruct")
    with kernel_calls() as calls:
        model.to(dtype).generate(tokens, do_sample=False, min_new_tokens=4, max_new_tokens=4)
    assert len(calls) == 4 * 61


def losses(model, tokens):
    """Trains the norms alone: quicker than the whole model, and they get all of the blame."""
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("layer_norm" in name)
    optimizer = torch.optim.SGD(model.parameters(), lr=5e-3)
    for _ in range(20):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        yield loss.item()


def test_twenty_training_steps_follow_the_same_loss():
    ours, theirs, tokens = load("google-t5/t5-small")
    initial = ours.decoder.final_layer_norm.weight.clone()
    actual, expected = list(losses(ours, tokens)), list(losses(theirs, tokens))
    assert expected[-1] < 0.9 * expected[0]
    assert_close(actual, expected, rtol=1e-3, atol=0)
    moved = [model.decoder.final_layer_norm.weight - initial for model in (ours, theirs)]
    assert_close(*moved, rtol=0, atol=moved[1].abs().max().item() / 100)
