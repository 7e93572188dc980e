"""`patch` on whole models and pipelines of diffusers and timm."""

import copy
import pickle

import diffusers
import pytest
import torch
from diffusers.models.autoencoders.autoencoder_kl_wan import WanRMS_norm
from diffusers.models.normalization import RMSNorm
from pairs import assert_same, kernel_calls, patched, results_of, runs_our_kernel
from timm.layers import RmsNormAct2d, SimpleNorm2d
from torch import nn
from torch.testing import assert_close

from rmsnorm.torch import find_norms, patch, unpatch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")

WAN = {"base_dim": 8, "z_dim": 4, "dim_mult": [1, 2], "num_res_blocks": 1}
# Each has a function that makes a small autoencoder, and the shape of its latents.
AUTOENCODERS = {
    "Wan": (
        lambda: diffusers.AutoencoderKLWan(**WAN, temperal_downsample=[True]),
        (1, 4, 2, 4, 4),
    ),
    "Qwen-Image": (
        lambda: diffusers.AutoencoderKLQwenImage(**WAN, temperal_downsample=[False]),
        (1, 4, 1, 4, 4),
    ),
    "HunyuanVideo 1.5": (
        lambda: diffusers.AutoencoderKLHunyuanVideo15(
            latent_channels=4,
            block_out_channels=(16, 16),
            layers_per_block=1,
            spatial_compression_ratio=2,
            temporal_compression_ratio=2,
        ),
        (1, 4, 2, 4, 4),
    ),
    "DC-AE": (
        lambda: diffusers.AutoencoderDC(
            latent_channels=4,
            attention_head_dim=2,
            encoder_block_types=("ResBlock", "EfficientViTBlock"),
            decoder_block_types=("ResBlock", "EfficientViTBlock"),
            encoder_block_out_channels=(8, 8),
            decoder_block_out_channels=(8, 8),
            encoder_layers_per_block=(1, 1),
            decoder_layers_per_block=(1, 1),
            encoder_qkv_multiscales=((), (5,)),
            decoder_qkv_multiscales=((), (5,)),
        ),
        (1, 4, 4, 4),
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", AUTOENCODERS)
@torch.no_grad()
def test_every_norm_of_a_decoder_runs_our_kernel(name, dtype):
    make, shape = AUTOENCODERS[name]
    model, latents = make().to(dtype).eval(), torch.randn(shape, dtype=dtype)
    expected = model.decode(latents).sample
    norms = [each for each in model.decoder.modules() if "norm" in type(each).__name__.lower()]
    assert patch(model.decoder, strict=True) == len(norms) > 3

    called = []
    for norm in norms:
        norm.register_forward_hook(lambda layer, *_: called.append(layer))
    with kernel_calls() as calls:
        actual = model.decode(latents).sample
    assert set(called) == set(norms) and len(calls) == len(called)
    assert_close(actual, expected, rtol=0, atol=1e-4 if dtype is torch.float32 else 0.05)
    assert expected.abs().max() > 0.2


def test_a_pipeline_is_patched_by_its_components():
    class Pipeline(diffusers.DiffusionPipeline):
        def __init__(self, vae, second_vae, text_encoder, scheduler):
            self.register_modules(
                vae=vae, second_vae=second_vae, text_encoder=text_encoder, scheduler=scheduler
            )

    vae = AUTOENCODERS["Wan"][0]()
    count = sum(isinstance(each, WanRMS_norm) for each in vae.modules())
    pipeline = Pipeline(vae, vae, None, diffusers.FlowMatchEulerDiscreteScheduler())
    assert "vae.decoder.norm_out" in [norm.name for norm in find_norms(pipeline)]
    assert patch(pipeline) == count and patch(vae) == 0 and unpatch(pipeline) == count
    with pytest.raises(TypeError, match="or a diffusers pipeline, but got a list"):
        patch([vae])


def test_find_norms_gives_formulas_and_reasons_and_changes_nothing():
    model = nn.Sequential(WanRMS_norm(4), SimpleNorm2d(4), nn.RMSNorm(4), nn.LayerNorm(4))
    wan, simple, stock = find_norms(model)
    assert unpatch(model) == 0
    assert (wan.name, wan.layer, wan.dtypes, wan.reason) == ("0", model[0], None, None)
    assert wan.options == {
        "normalized_shape": (4,),
        "convention": "llama",
        "eps": 1e-12,
        "elementwise_affine": True,
        "channel_axis": 1,
        "statistic": "l2-clamped",
        "factor": 2.0,
    }
    assert simple.options is None and simple.dtypes == ()
    assert "along dimension 1, but divides by the standard deviation" in simple.reason
    assert stock.options["eps"] is None and stock.reason is None

    with pytest.warns(UserWarning, match=simple.reason):
        assert patch(model) == 2
    assert find_norms(model) == [wan, simple, stock]


def test_patched_image_layers_compile_copy_and_pickle():
    model = patched(nn.Sequential(WanRMS_norm(6, bias=True), RmsNormAct2d(6)))
    x = torch.randn(2, 6, 3, 5)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for other in compiled, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_same(results_of(other, x), results_of(model, x))
        assert runs_our_kernel(other, x)


@pytest.mark.parametrize("shape", [(6, 6, 6), (2, 6, 6, 3, 5), (2, 1, 3, 5)])
def test_an_x_that_the_weight_does_not_line_up_with_goes_to_the_class(shape):
    theirs, x = WanRMS_norm(6), torch.randn(shape)
    nn.init.normal_(theirs.gamma)
    assert_same(patched(theirs)(x), theirs(x))


def test_dx_stays_channels_first_for_a_norm_that_gets_a_view_with_its_channels_last():
    theirs = RMSNorm(6, 1e-8, elementwise_affine=False)
    x = torch.randn(2, 6, 3, 5).movedim(1, -1)
    for actual, expected in zip(results_of(patched(theirs), x), results_of(theirs, x), strict=True):
        assert_close(actual, expected)
        assert actual.stride() == x.stride()
