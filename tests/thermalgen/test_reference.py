"""Checks against real images, the authors' test vectors and weights from the Hub."""

import json
import sys
from argparse import Namespace

import pytest
import torch
from safetensors.torch import load_file

from dataset_curation.curate import curate_pairs
from dataset_curation.shards.pairs import Pairs
from tests.support import command, metrics
from thermalgen import ThermalGenPipeline, UserError
from thermalgen.evaluation.methods import baseline_methods
from thermalgen.evaluation.scoring import score
from thermalgen.ranks import Ranks
from thermalgen.tasks.catalogue import run_task

FOLDERS = {"msrs": ("vi", "ir"), "roadscene": ("crop_LR_visible", "cropinfrared")}


@pytest.fixture(scope="module")
def real(reference, tmp_path_factory):
    data = tmp_path_factory.mktemp("real")
    for style, sides in FOLDERS.items():
        for split in ("train", "test"):
            rgb, thermal = (reference / "data" / style / split / side for side in sides)
            assert not curate_pairs(rgb, thermal, style, data, split, map).rejections
    return data


@pytest.mark.parametrize("variant", ["concat", "cross"])
def test_the_authors_weights_give_the_authors_outputs(reference, variant, tmp_path):
    vectors = reference / "published_checkpoint"
    command(sys.executable, vectors / "write_checkpoint.py", variant, tmp_path)
    expected = load_file(vectors / f"{variant}.expected.safetensors")
    pipe = ThermalGenPipeline.from_pretrained(tmp_path, tuned=False)
    assert len(pipe.styles) == 16
    with pytest.raises(UserError, match="slot 11 was never trained"):
        pipe(expected["rgb"], style=11)

    # The same weights as Lightning stores them, beside a raw copy that is not to be used.
    tensors = load_file(tmp_path / "model.safetensors")
    raw = {f"model.{name[4:]}": torch.zeros(1) for name in tensors if name.startswith("ema.")}
    settings = Namespace(**json.loads((tmp_path / "config.json").read_text()))
    torch.save({"state_dict": tensors | raw, "hyper_parameters": settings}, tmp_path / "a.ckpt")
    lightning = ThermalGenPipeline.from_pretrained(tmp_path / "a.ckpt").model
    torch.testing.assert_close(lightning.state_dict(), pipe.model.state_dict(), atol=0, rtol=0)
    for name in ("model.safetensors", "a.ckpt"):
        (tmp_path / name).unlink()

    def check(actual, wanted, tolerance=1e-4):
        torch.testing.assert_close(actual, wanted, atol=tolerance, rtol=0)

    rgb = pipe.model.rgb.latents(pipe.model.rgb.moments(expected["rgb"] / 127.5 - 1))
    check(rgb, expected["rgb_latent"])
    velocity = pipe.model.transformer(expected["noise"], expected["time"], expected["style"], rgb)
    check(velocity, expected["velocity"])
    for name, options, tolerance in [
        ("thermal_euler8", {}, 1e-4),
        ("thermal_euler8_cfg4", {"guidance_scale": 4}, 1e-4),
        ("thermal_dopri5", {"solver": "dopri5"}, 1e-2),
    ]:
        for row, style in enumerate(expected["style"].tolist()):
            inputs = {"images": expected["rgb"][row], "latents": expected["noise"][row : row + 1]}
            result = pipe(style=style, num_inference_steps=8, output_type="pt", **inputs, **options)
            check(result.images[0] * 2 - 1, expected[name][row].clamp(-1, 1), tolerance)

    # The default, which is bfloat16 on hardware that has it, stays within a gray level on average.
    tuned = ThermalGenPipeline(pipe.model)
    result = tuned(style=style, num_inference_steps=8, output_type="pt", **inputs)
    wanted = expected["thermal_euler8"][row].clamp(-1, 1) / 2 + 0.5
    assert (result.images[0] - wanted).abs().mean() < 1 / 255


@pytest.mark.parametrize(
    ("style", "size", "expected"),
    [
        ("msrs", 64, [(12.03, 0.271), (2.82, 0.071), (21.78, 0.607)]),
        ("roadscene", 64, [(11.35, 0.295), (10.16, 0.162), (14.35, 0.368)]),
        ("msrs", 256, [(11.70, 0.358), (2.78, 0.108), (21.21, 0.682)]),
        ("roadscene", 256, [(11.09, 0.424), (9.93, 0.362), (13.98, 0.512)]),
    ],
)
def test_baselines_have_their_known_scores(real, style, size, expected):
    methods = baseline_methods(Pairs(real, style, "train"), size, seed=0)
    scores = score(Pairs(real, style, "test"), methods, size, Ranks(torch.device("cpu"))).scores
    for name, (psnr, ssim) in zip(
        ["gray_rgb", "inverted_gray", "mean_thermal"], expected, strict=True
    ):
        assert scores[name]["psnr"] == pytest.approx(psnr, abs=0.05)
        assert scores[name]["ssim"] == pytest.approx(ssim, abs=0.003)


@pytest.mark.slow
def test_the_papers_recipes_start_from_the_folded_vae(real, tmp_path):
    common = [f"data={real}", "size=64", "steps=1", "batch_size=2", "validation.samples=2"]
    run_task("vae", [*common, f"out={tmp_path / 'vae'}"])
    step, validation = metrics(tmp_path / "vae")
    assert 0 < step["lpips"] < 0.5
    assert validation["val/msrs/psnr"] > 24

    shape = "model={depth: 1, width: 32, heads: 2}"
    model = run_task("sit", [*common, f"out={tmp_path / 'sit'}", shape, "latents.cache=false"])
    codecs = ThermalGenPipeline.from_pretrained(model).model
    assert codecs.rgb.description.scale == 0.18215
    assert codecs.thermal.description.scale != 0.18215
