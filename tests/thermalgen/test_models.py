import json
import shutil

import pytest
import torch
from diffusers import AutoencoderKL

from dataset_curation.errors import UserError
from thermalgen.data.inputs import thermal_to_model_range
from thermalgen.data.mix import Mix
from thermalgen.models.codec import Codec
from thermalgen.models.loading import load_generator
from thermalgen.models.sit import SiT, SiTShape, position_code
from thermalgen.models.vae import VaeShape, build_vae, load_vae, save_vae


@pytest.mark.parametrize(("size", "millions"), [("S", 33), ("B", 130), ("L", 458), ("XL", 675)])
def test_sizes_have_the_published_parameter_counts(size, millions):
    with torch.device("meta"):
        sit = SiT(SiTShape(size=size), 4, 4, 1001)
    assert sum(p.numel() for p in sit.parameters()) / 1e6 == pytest.approx(millions, abs=1)


@pytest.mark.parametrize("conditioning", ["tokens", "cross_attention", "channels"])
@pytest.mark.parametrize("patch", [2, 4, 8])
def test_starts_at_zero_and_then_heeds_every_input(conditioning, patch):
    torch.manual_seed(0)
    sit = SiT(SiTShape(depth=2, width=16, heads=2, patch=patch, conditioning=conditioning), 4, 3, 3)
    inputs = [
        torch.randn(2, 4, 16, 24),
        torch.rand(2),
        torch.tensor([0, 1]),
        torch.randn(2, 3, 16, 24),
    ]
    assert sit(*inputs).shape == (2, 4, 16, 24)
    assert not sit(*inputs).any()
    for parameter in sit.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    for changed in range(4):
        swapped = [each.flip(0) if n == changed else each for n, each in enumerate(inputs)]
        assert (sit(*swapped) - sit(*inputs)).abs().max() > 1e-4


def test_positions_are_true_rows_and_columns():
    square = position_code(5, 5, 16, torch.device("cpu")).view(5, 5, 16)
    wide = position_code(2, 5, 16, torch.device("cpu")).view(2, 5, 16)
    torch.testing.assert_close(wide, square[:2])
    assert wide[1, 3, [0, 8]].tolist() == pytest.approx(torch.tensor([1.0, 3.0]).sin().tolist())


def test_a_folded_vae_equals_the_colour_one_on_gray(tmp_path):
    colour = build_vae(VaeShape(widths=(8, 8), layers=1, groups=4).config(3))
    save_vae(colour, tmp_path)
    folded, was_folded = load_vae(tmp_path, 1)
    gray = torch.randn(2, 1, 16, 16)
    expected = colour(gray.expand(-1, 3, -1, -1)).sample.mean(1, keepdim=True)
    assert was_folded
    torch.testing.assert_close(folded(gray).sample, expected, atol=1e-4, rtol=0)


def test_an_exported_vae_loads_in_diffusers_and_has_unit_latents(vae, data):
    codec = Codec.of_vae(AutoencoderKL.from_pretrained(vae))
    moments = codec.moments(thermal_to_model_range(Mix(data, None, 0).probe(32)["thermal"]))
    latents = codec.latents(moments, torch.randn_like(moments[:, :4]))
    assert (latents.mean().item(), latents.std().item()) == pytest.approx((0, 1), abs=0.05)


def test_weights_that_do_not_fit_are_refused(model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    path = tmp_path / "model" / "thermalgen.json"
    described = json.loads(path.read_text())
    described["transformer"]["depth"] = 1
    path.write_text(json.dumps(described))
    with pytest.raises(UserError, match=r"do not fit the model: 'blocks\.1"):
        load_generator(tmp_path)
