import csv

import pytest
import torch

from dataset_curation.shards.pairs import Pairs
from thermalgen.evaluation.methods import model_methods
from thermalgen.evaluation.metrics import image_errors, summarize
from thermalgen.evaluation.scoring import Views, score
from thermalgen.pipeline import Sampling
from thermalgen.ranks import Ranks


def test_psnr_is_pooled_and_ssim_has_its_closed_form():
    truth = torch.full((2, 1, 16, 16), 0.5)
    predicted = truth + torch.tensor([0.0, 0.2]).view(2, 1, 1, 1)
    scores = summarize(image_errors(predicted, truth))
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
