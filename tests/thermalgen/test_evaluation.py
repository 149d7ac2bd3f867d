import csv
import json
import shutil

import lpips
import numpy as np
import pytest
import timm
import torch
import torch_fidelity
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric

from dataset_curation.errors import UserError
from dataset_curation.shards.pairs import Pairs
from tests.support import add_scenes, command, train
from thermalgen import ThermalGenPipeline
from thermalgen.evaluation import distribution
from thermalgen.evaluation.backbones import load_backbones
from thermalgen.evaluation.evaluate import Protocol, evaluate
from thermalgen.evaluation.methods import model_methods
from thermalgen.evaluation.metrics import image_scores, intervals, summarize
from thermalgen.evaluation.scoring import Views, score
from thermalgen.evaluation.subjects import Method, Subject
from thermalgen.evaluation.tables import papers_row
from thermalgen.models.perceptual import load_lpips
from thermalgen.pipeline import Sampling
from thermalgen.ranks import Ranks


def test_psnr_is_pooled_and_ssim_has_its_closed_form():
    truth = torch.full((2, 1, 16, 16), 0.5)
    predicted = truth + torch.tensor([0.0, 0.2]).view(2, 1, 1, 1)
    scores = summarize({n: v.numpy() for n, v in image_scores(predicted, truth).items()})
    assert scores["psnr"] == pytest.approx(16.9897, abs=1e-3)
    assert scores["ssim"] == pytest.approx((1 + (0.7 + 1e-4) / (0.74 + 1e-4)) / 2, abs=1e-3)


def test_every_pair_is_scored_once(data):
    seen = []

    def oracle(views):
        seen.extend(views.indices)
        return views.thermal

    pairs = Pairs(data, "day", "train")
    scored = score(pairs, {"oracle": oracle}, 16, Ranks(torch.device("cpu")), batch_size=5)
    assert seen == list(range(24))
    assert (scored.count, scored.scores["oracle"]["psnr"]) == (24, float("inf"))


def test_the_control_differs_only_in_its_rgb(data, pipe):
    pairs = Pairs(data, "day", "test")
    methods = model_methods(pipe, pairs, Sampling("day", steps=2), seed=0)
    first, far = Views.of(pairs, [0], 32), Views.of(pairs, [3], 32)
    expected = methods["model"](Views([0], far.rgb, first.thermal))
    assert torch.equal(methods["shuffled_rgb"](first), expected)
    assert not torch.equal(methods["model"](first), expected)


def test_the_command_writes_scores_and_a_sheet(cli, data, model, tmp_path):
    status, out, _ = cli("evaluate", data, "--model", model, "--steps", 2, "--out", tmp_path)
    assert status == 0 and "shuffled_rgb" in out
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    methods = "model shuffled_rgb gray_rgb inverted_gray random_thermal mean_thermal".split()
    assert [(row["style"], row["method"], row["n"]) for row in rows] == [
        (style, method, "6") for style in ("day", "night") for method in methods
    ]
    assert (rows[0]["size"], rows[0]["solver"], rows[0]["steps"]) == ("32", "euler", "2")
    assert (tmp_path / "sheet.png").exists()


CPU = torch.device("cpu")


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_hot_notices_a_missing_person_that_psnr_barely_does():
    truth = torch.linspace(0.2, 0.4, 2500).view(1, 1, 50, 50).clone()
    without = truth.clone()
    truth[0, 0, :10, :5] = 0.5
    assert image_scores(truth, truth)["hot"] == image_scores(truth / 2, truth)["hot"] == 1
    assert image_scores(without, truth)["hot"] == 0 and image_scores(without, truth)["psnr"] < 0.002
    assert image_scores(torch.zeros_like(truth), truth)["hot"].item() == pytest.approx(0.02)


def test_intervals_have_the_width_of_theory():
    values = np.random.default_rng(0).normal(0.5, 0.1, 900)
    low, high = intervals({"ssim": values})["ssim"]
    assert low < values.mean() < high
    assert high - low == pytest.approx(2 * 1.96 * 0.1 / 30, rel=0.2)
    assert not intervals({"ssim": values[:5]})


def test_streamed_distances_equal_the_librarys_on_whole_sets():
    generator = torch.Generator().manual_seed(0)
    sets = torch.randn(50, 8, generator=generator), torch.randn(50, 8, generator=generator) + 1
    streamed = []
    for features in sets:
        halves = distribution.Features(50), distribution.Features(50)
        for start in range(0, 50, 10):
            halves[start // 10 % 2].add(range(start, start + 10), features[start : start + 10])
        streamed.append(halves[0].join(halves[1]))
    (fid,) = fid_statistics_to_metric(*map(fid_features_to_statistics, sets), False).values()
    kid, _ = kid_features_to_metric(*sets, kid_subset_size=50, verbose=False).values()
    assert distribution.frechet_distance(*streamed) == pytest.approx(fid, rel=1e-4)
    assert distribution.kernel_distance(*streamed) == pytest.approx(kid, rel=1e-4)


def test_lpips_equals_the_librarys_with_the_same_weights(tmp_path, monkeypatch):
    """Random weights stand in for a file that the user names."""
    alexnet = torchvision.models.alexnet()
    torch.save(
        {k: t for k, t in alexnet.state_dict().items() if "features" in k}, tmp_path / "a.pth"
    )
    ours = load_backbones(["lpips"], {"alexnet": tmp_path / "a.pth"}, 64, CPU).distances["lpips"]
    monkeypatch.setattr(torchvision.models, "alexnet", lambda **_: alexnet)
    first, second = torch.rand(2, 3, 1, 64, 64)
    colour = [images.repeat(1, 3, 1, 1) * 2 - 1 for images in (first, second)]
    torch.testing.assert_close(ours(first, second), lpips.LPIPS(net="alex")(*colour).flatten())


@pytest.mark.slow
def test_fid_and_kid_equal_torch_fidelitys_with_the_same_weights(cli, tmp_path, monkeypatch):
    """Random weights stand in for a file that the user names."""
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save({}, weights := tmp_path / "inception.pth")
        network = FeatureExtractorInceptionV3("inception", ["2048"], weights)
    torch.manual_seed(0)
    for parameter in network.parameters():
        if parameter.ndim == 4:
            torch.nn.init.kaiming_normal_(parameter)
    torch.save(network.state_dict(), weights)
    real = add_scenes(tmp_path / "data", "day", 30, "test") / "thermal"
    made = add_scenes(tmp_path / "other", "night", 30, "test") / "thermal"
    options = ["--size", 96, "--weights", "inception", weights, "--out", tmp_path / "out"]
    assert cli("evaluate", tmp_path / "data", "--predictions", made, *options)[0] == 0
    ours = table(tmp_path / "out/scores.csv")[0]
    theirs = torch_fidelity.calculate_metrics(
        input1=str(made),
        input2=str(real),
        fid=True,
        kid=True,
        kid_subset_size=30,
        cuda=False,
        cache=False,
        verbose=False,
        save_cpu_ram=True,
        feature_extractor_weights_path=str(weights),
    )
    assert float(ours["fid"]) == pytest.approx(theirs["frechet_inception_distance"], rel=2e-3)
    assert float(ours["kid"]) == pytest.approx(theirs["kernel_inception_distance_mean"], rel=2e-3)
    assert ours["backbones"].startswith("inception:") and float(ours["fid"]) > 0.01


def test_missing_weights_give_a_note_and_no_number(cli, data, model, tmp_path, monkeypatch):
    def offline(*_):
        raise OSError("no route")

    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    words = ["evaluate", data, "--model", model, "--steps", 1, "--out", tmp_path]
    for options, advice in (([], "Name it in --metrics"), (["--metrics", "fid"], "Fetch https://")):
        status, _, err = cli(*words, *options)
        assert status == 0 and "fid is not computed" in err and advice in err
        assert {row["fid"] + row["lpips"] for row in table(tmp_path / "scores.csv")} == {""}


def test_predictions_of_any_size_and_depth_are_matched_and_the_rest_listed(
    cli, data, photos, tmp_path
):
    made = shutil.copytree(photos.parent / "thermal", tmp_path / "made/day")
    Image.fromarray(np.array(Image.open(made / "0000.png"), np.uint16) * 257).save(
        made / "0000.png"
    )
    Image.open(made / "0001.png").convert("RGB").resize((192, 192)).save(made / "0001.png")
    (made / "0002.png").rename(made / "<b>extra.png")
    (made / "0003.png").write_text("broken")
    options = ["--size", 32, "--out", tmp_path / "out"]
    status, _, err = cli("evaluate", data, "--predictions", made.parent, "--style", "day", *options)
    assert status == 0
    assert all(
        text in err
        for text in ("0002 has no prediction", "0003.png is not", "extra.png matches no")
    )
    rows = table(tmp_path / "out/scores.csv")
    assert rows[0]["method"] == "predictions" and float(rows[0]["psnr"]) > 55
    assert {row["n"] for row in rows} == {"4"}
    assert "&lt;b&gt;extra.png" in (tmp_path / "out/report.html").read_text()
    assert r"day & gray\_rgb & 4 &" in (tmp_path / "out/scores.tex").read_text()
    status, _, err = cli("evaluate", data, "--predictions", made, *options)
    assert status == 2 and "could be day: 0000 or night: 0000" in err


def test_json_is_all_that_is_printed(cli, data, photos, tmp_path):
    options = ["--predictions", photos.parent / "thermal", "--style", "day", "--size", 96]
    status, out, err = cli("evaluate", data, *options, "--json", "--out", tmp_path)
    assert status == 0 and "fid is not computed" in err
    perfect, *others = json.loads(out, parse_constant=pytest.fail)
    assert (perfect["method"], perfect["psnr"], perfect["ssim"]) == ("predictions", None, 1)
    stored = table(tmp_path / "scores.csv")[1:]
    assert [row["psnr"] for row in others] == [float(row["psnr"]) for row in stored]


def test_images_of_nan_get_no_score(data):
    broken = Subject(lambda _: {"model": Method(lambda views: views.thermal * torch.nan)}, size=16)
    with pytest.raises(UserError, match="'model' gave NaN on day"):
        evaluate(data, broken, Protocol(metrics=["psnr"], baselines=False), Ranks(CPU))


def test_a_vae_is_scored_on_its_reconstructions(cli, data, vae, tmp_path):
    assert cli("evaluate", data, "--model", vae, "--size", 32, "--out", tmp_path)[0] == 0
    rows = {row["method"]: row for row in table(tmp_path / "scores.csv")}
    assert float(rows["reconstruction"]["psnr"]) > float(rows["mean_thermal"]["psnr"])


def test_a_sweep_chooses_on_val_and_stores_its_choice(cli, data, model, tmp_path):
    own = shutil.copytree(model, tmp_path / "model")
    common = [data, "--model", own, "--steps", 2, "--out", tmp_path / "out"]
    assert cli("sweep", *common, "--scales", "0.5,3,9", "--by", "psnr", "--save", own)[0] == 0
    rows = table(tmp_path / "out/sweep.csv")
    assert {row["split"] for row in rows} == {"val"} and len(rows) == 6
    slots = ThermalGenPipeline.from_pretrained(own).model.styles
    for style, slot in slots.items():
        best = max(
            (row for row in rows if row["style"] == style), key=lambda row: float(row["psnr"])
        )
        assert slot.guidance == float(best["guidance"])
    assert "something other" in cli("sweep", *common, "--save", data)[2]

    assert cli("evaluate", *common, "--compare-guidance", "--style", "day")[0] == 0
    rows = {row["method"]: row for row in table(tmp_path / "out/scores.csv")}
    scales = [float(rows[name]["guidance"]) for name in ("model", "conditional", "guided")]
    assert scales == [slots["day"].guidance, 1, 2]
    assert len({rows[name]["psnr"] for name in ("unconditional", "conditional", "guided")}) == 3
    assert "Guidance sweep" in (tmp_path / "out/report.html").read_text()


def test_the_papers_figures_appear_only_on_its_protocol():
    row = {"style": "msrs", "method": "model", "split": "test", "size": 256, "n": 361}
    assert papers_row(row)["psnr"] == 24.38
    assert papers_row(row | {"method": "reconstruction"})["psnr"] == 38.73
    assert not any(
        papers_row(row | change) for change in ({"n": 60}, {"size": 64}, {"split": "val"})
    )


def test_an_image_encoder_can_replace_the_styles(data, photos, tmp_path):
    network = timm.create_model("test_resnet")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    model = train("sit", data, tmp_path / "run", f"style_encoder=local-dir:{tmp_path}", "steps=8")
    (tmp_path / "model.safetensors").unlink()
    pipe, latents = ThermalGenPipeline.from_pretrained(model), torch.randn(1, 16, 8, 8)

    def sample(style, scale=1.0):
        return pipe(photos / "0000.png", style, scale, 2, latents=latents, output_type="pt").images

    styled, plain = sample("day"), sample(None)
    assert torch.equal(styled, sample("night"))
    torch.testing.assert_close(sample("day", 0), plain)
    pipe.model.transformer.features_in.weight.mul_(50)
    assert torch.equal(sample(None), plain) and not torch.equal(sample("day"), styled)


@pytest.mark.slow
def test_hub_backbones_on_two_ranks_agree_with_their_libraries(reference, tmp_path):
    from transformers import AutoModel

    from tests.cluster.launching import launch

    real = add_scenes(tmp_path / "data", "day", 30, "test") / "thermal"
    made = add_scenes(tmp_path / "other", "night", 30, "test") / "thermal"
    words = ["-m", "thermalgen", "evaluate", tmp_path / "data", "--predictions", made, "--size", 96]
    words += [
        "--metrics",
        "lpips_vgg,fd_dinov2,kd_dinov2",
        "--wandb",
        "tests",
        "--out",
        tmp_path / "out",
    ]
    command(
        *launch("ddp", *words),
        WANDB_MODE="offline",
        WANDB_DATA_DIR=tmp_path,
        WANDB_CACHE_DIR=tmp_path,
    )
    ours = table(tmp_path / "out/scores.csv")[0]
    assert "t-SNE" in (tmp_path / "out/report.html").read_text() and not ours["fid"]
    (logged,) = tmp_path.glob("out/wandb/offline-run-*/files/media/table/*.json")
    assert json.loads(logged.read_text())["data"][0][:4] == [
        "day",
        "predictions",
        30,
        float(ours["psnr"]),
    ]

    sets = [
        torch.tensor(np.stack([Image.open(p) for p in sorted(f.iterdir())]))[:, None] / 255
        for f in (made, real)
    ]
    dino = AutoModel.from_pretrained("facebook/dinov2-small")
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    resize = torchvision.transforms.Resize(224, torchvision.transforms.InterpolationMode.BICUBIC)
    with torch.no_grad():
        features = [dino(normalize(resize(each.repeat(1, 3, 1, 1)))).pooler_output for each in sets]
        distance = load_lpips()(*(each.repeat(1, 3, 1, 1) * 2 - 1 for each in sets)).mean()
    (fd,) = fid_statistics_to_metric(*map(fid_features_to_statistics, features), False).values()
    kd, _ = kid_features_to_metric(*features, kid_subset_size=30, verbose=False).values()
    found = [float(ours[name]) for name in ("lpips_vgg", "fd_dinov2", "kd_dinov2")]
    assert found == pytest.approx([distance.item(), fd, kd], rel=2e-3)
