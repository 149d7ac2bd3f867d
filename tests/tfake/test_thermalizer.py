import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Calibration, read_thermal
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.manifest import Manifest
from tests.support import FLOAT32, add_faces, assert_same_run, metrics, snapshot, train_faces
from tfake import Thermalizer
from tfake.jobs import synthesis
from tfake.tasks.catalogue import TASKS
from thermalgen.training.recipe_files import recipe_fields, shipped_recipes

TERMS = "paired", "patches", "regions"


@pytest.mark.parametrize("task", TASKS)
def test_every_shipped_recipe_is_valid(task):
    names = shipped_recipes(task)
    assert {"paper", "small", "tiny"} <= set(names)
    for name in names:
        TASKS[task][0].parse(recipe_fields(task, [name, "data=a", "out=b"]), name)


def test_the_papers_schedules():
    def rates(task, *shares):
        recipe = TASKS[task][0].parse(recipe_fields(task, ["data=a", "out=b"]), "")
        return [recipe.optimizer.rate(int(share * recipe.steps), recipe.steps) for share in shares]

    assert rates("thermalizer", 0, 0.39, 0.41) == pytest.approx([1e-3, 1e-3, 1e-4])
    assert rates("landmarker", 0.15, 0.3, 0.65) == pytest.approx([5e-4, 1e-3, 5e-4], rel=1e-3)


@pytest.mark.parametrize("term", TERMS)
def test_each_term_alone_moves_the_weights_and_falls(faces, tmp_path, term):
    alone = [f"loss.{name}={int(name == term)}" for name in TERMS]
    train_faces(
        "thermalizer",
        faces,
        tmp_path,
        "pairs=[lab]",
        "steps=40",
        "loss.patch_count=192",
        FLOAT32,
        *alone,
    )
    rows = [row for row in metrics(tmp_path) if "loss" in row]
    assert {name for name in TERMS if name in rows[0]} == {term}
    assert all(row["grad_norm"] > 0 for row in rows)
    early, late = (np.mean([row[term] for row in part]) for part in (rows[:3], rows[-10:]))
    # Two samples of patches differ even if they are of one kind, so that term has a floor.
    assert late < (0.92 if term == "patches" else 0.7) * early


def test_without_pairs_it_learns_table_5(cli, faces, thermalizer, tmp_path):
    status, out, _ = cli("evaluate", faces, "--model", thermalizer, "--json", "--out", tmp_path)
    scores = {row["score"].partition(",")[0]: row["value"] for row in json.loads(out)}
    assert status == 0 and (tmp_path / "sheet.png").exists()
    assert all(
        abs(scores[f"{c} {part}"]) < 1 for c in ("cold", "warm") for part in ("skin", "clothing")
    )
    assert scores["cold background"] == 0


def test_the_mse_counts_only_what_is_warm(cli, faces, thermalizer):
    model, made = Thermalizer.from_pretrained(thermalizer), []
    _, out, _ = cli(
        "evaluate", faces, "--model", thermalizer, "--style", "lab", "--split", "val", "--json"
    )
    from dataset_curation.shards.pairs import open_split

    pairs = open_split(faces, "lab", "val")
    for rgb, thermal in map(pairs.measured, range(len(pairs))):
        errors = (np.stack(list(model.thermalize(rgb).values())) - thermal.values) / 20
        made.append(np.mean(errors**2 * (thermal.values > 21)))
    assert json.loads(out)[0]["value"] == pytest.approx(np.mean(made), rel=0.1)


def test_a_run_with_batch_statistics_resumes_exactly(faces, tmp_path):
    options = "pairs=[lab]", "recolour_faces=true", "loss.unbiased=true", FLOAT32
    whole = train_faces("thermalizer", faces, tmp_path / "whole", "steps=6", *options)
    for steps in (3, 6):
        resumed = train_faces("thermalizer", faces, tmp_path / "parts", f"steps={steps}", *options)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    weights = [load_file(each / "model.safetensors") for each in (whole, resumed)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert all(tensor.any() for name, tensor in weights[0].items() if "running_mean" in name)


def test_missing_sources_are_named(tmp_path):
    add_faces(tmp_path / "data", (4, 0, 0))
    for options, cause in (
        ([], "needs real thermal faces"),
        (["loss.patches=0", "loss.regions=0"], "nothing to learn from"),
        (["pairs=[portraits]"], "holds rgb_faces"),
        (["loss.scales=5"], "leaves no patch"),
        (["loss.patches=0", "model.encoder=nonesuch"], "timm has no network"),
        (["validation.select=psnr"], "region_error, mse"),
    ):
        with pytest.raises(UserError, match=cause):
            train_faces("thermalizer", tmp_path / "data", tmp_path / "run", *options)


def test_thermalize_writes_degrees_at_any_size(cli, thermalizer, raw, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("000060.png", "000060_seg.png"):
        shutil.copy(raw / "rgb" / name, tmp_path / "in")
    for name, size in (("odd.jpg", (333, 77)), ("dot.png", (1, 1))):
        Image.open(raw / "rgb/000061.png").resize(size).save(tmp_path / "in" / name)
    (tmp_path / "in/broken.png").write_text("no")
    status, out, err = cli("thermalize", thermalizer, tmp_path / "in", "--out", tmp_path / "out")
    assert (status, "Wrote 3" in out, "broken.png" in err) == (0, True, True)
    assert Image.open(tmp_path / "out/warm/odd.png").size == (333, 77)
    facts = json.loads(Image.open(tmp_path / "out/cold/000060.png").info["thermalgen"])
    assert facts["synthetic"]
    calibration = Calibration(unit="celsius", scale=facts["scale"], offset=facts["offset"])
    mask = np.array(Image.open(raw / "rgb/000060_seg.png"))
    cold, warm = (
        read_thermal(tmp_path / f"out/{c}/000060.png", calibration).values for c in ("cold", "warm")
    )
    assert (cold[mask == 0] == 20).all()
    assert 1 < (warm - cold)[mask == 1].mean() < 3
    before = snapshot(tmp_path / "in")
    assert cli("thermalize", thermalizer, tmp_path / "in", "--out", tmp_path / "in")[0] == 2
    assert cli("thermalize", thermalizer, tmp_path / "out/cold", "--out", tmp_path / "out")[0] == 2
    assert (
        "holds other files"
        in cli("thermalize", thermalizer, tmp_path / "in", "--out", thermalizer.parent)[2]
    )
    assert snapshot(tmp_path / "in") == before


def test_synthesis_keeps_labels_splits_and_terms(synthesized, thermalizer):
    style = Manifest.of(synthesized).styles["thermalized"]
    assert [style.count(split) for split in ("train", "val", "test")] == [96, 12, 20]
    assert "non-commercial" in style.terms[0]
    source = Faces(synthesized, "portraits", "test")[3]
    made = Faces(synthesized, "thermalized", "test")[13]
    assert (made.name, made.image.stored.dtype) == (f"warm/{source.name}", np.uint16)
    np.testing.assert_array_equal(made.mask, source.mask)
    np.testing.assert_array_equal(made.points[70], source.points[70])
    expected = Thermalizer.from_pretrained(thermalizer).thermalize(source.image, source.mask)[
        "warm"
    ]
    np.testing.assert_allclose(made.image.values, expected, atol=2e-3)


def test_synthesis_continues_after_a_crash(faces, thermalizer, synthesized, tmp_path, monkeypatch):
    maker, made = synthesis.ByThermalizer(thermalizer), []

    def dying(function, plans):
        yield function(plans[0])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        synthesis.synthesize(maker, faces, "portraits", tmp_path, "thermalized", dying)
    run = synthesis.ByThermalizer.__call__
    monkeypatch.setattr(
        synthesis.ByThermalizer, "__call__", lambda s, f: made.extend(f) or run(s, f)
    )
    outcome = synthesis.synthesize(maker, faces, "portraits", tmp_path, "thermalized", map)
    assert len(made) == 16
    assert outcome.stored.splits == Manifest.of(synthesized).styles["thermalized"].splits
    with pytest.raises(UserError, match="made in another way"):
        other = synthesis.ByThermalizer(thermalizer, size=32)
        synthesis.synthesize(other, faces, "portraits", tmp_path, "thermalized", map)


def test_synthesis_from_a_generator(cli, faces, model, thermalizer, tmp_path):
    options = "--out", tmp_path, "--steps", 1
    assert cli("synthesize", model, faces, "--style", "day", *options)[0] == 0
    assert cli("synthesize", model, faces, "--style", "night", "--size", 48, *options)[0] == 0
    day, night = (Faces(tmp_path, f"generated-{style}", "val")[0] for style in ("day", "night"))
    assert (day.image.unit, day.meta["generated"]["style"]) == ("relative", "day")
    assert day.image.stored.shape == night.image.stored.shape == day.mask.shape
    assert not day.image.stored[day.mask == 0].any()
    assert (day.image.stored != night.image.stored).any()
    assert "--style does not apply" in cli("synthesize", thermalizer, faces, "--style", "day")[2]


@pytest.mark.slow
def test_ray_workers_synthesize_the_same(faces, thermalizer, synthesized, tmp_path):
    from dataset_curation.fanout import ray_mapper

    with ray_mapper(gpus=0) as mapper:
        synthesis.synthesize(
            synthesis.ByThermalizer(thermalizer), faces, "portraits", tmp_path, "t", mapper
        )
    for ours, theirs in zip(
        Faces(tmp_path, "t", "test"), Faces(synthesized, "thermalized", "test"), strict=True
    ):
        np.testing.assert_allclose(ours.image.values, theirs.image.values, atol=2e-3)
