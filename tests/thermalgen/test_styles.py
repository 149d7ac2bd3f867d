"""New styles, blends, and the authors' Lightning files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from dataset_curation.curate import curate_pairs
from tests.support import FLOAT32, assert_same_run, metrics, train
from thermalgen import ThermalGenPipeline, UserError
from thermalgen.conditioning import conditioning, shares_of
from thermalgen.demo.scenes import write_scenes
from thermalgen.models.styles import Levels
from thermalgen.models.vae import load_vae
from thermalgen.ranks import Ranks
from thermalgen.tasks.catalogue import load_recipe
from thermalgen.tasks.style import StyleTask
from thermalgen.training.engine import Engine


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Pairs that look like `night`, under a name that the model does not know."""
    folder = tmp_path_factory.mktemp("camera")
    write_scenes(folder, "night", 16, seed=5)
    curate_pairs(folder / "rgb", folder / "thermal", "dusk", folder / "data", "train", map)
    return folder / "data"


@pytest.fixture(scope="module")
def style(camera, model, tmp_path_factory):
    return train("style", camera, tmp_path_factory.mktemp("style"), f"init_from={model}", FLOAT32)


def sample(pipe, photos, style, scale=2.0):
    generator = torch.Generator().manual_seed(0)
    return pipe(photos / "0000.png", style, scale, 3, generator=generator, output_type="np").images


def test_existing_styles_keep_every_bit(model, pipe, style, photos):
    extended = ThermalGenPipeline.from_pretrained(model)
    assert extended.add_style(style / "style.safetensors") == "dusk"
    assert not np.array_equal(sample(extended, photos, "dusk"), sample(pipe, photos, "night"))
    for name in ("day", "night", None):
        np.testing.assert_array_equal(sample(extended, photos, name), sample(pipe, photos, name))
    np.testing.assert_allclose(
        sample(extended, photos, "dusk", 0), sample(pipe, photos, None), atol=1e-5
    )


def test_the_file_computes_what_was_trained(camera, model):
    recipe = load_recipe("style", ["tiny", f"data={camera}", "out=unused", f"init_from={model}"])
    task = StyleTask(recipe, Engine.choose(recipe, Ranks(torch.device("cpu")), 1, None))
    for parameter in task.model.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.1)
    generator = ThermalGenPipeline.from_pretrained(model).model
    generator.add_style(task._added(task.model))
    merged = conditioning(generator, {"dusk": 1})
    state, time, rgb = torch.randn(2, 4, 8, 8), torch.rand(2), torch.randn(2, 48, 8, 8)
    inputs = state, time, merged.embedding.expand(2, -1), rgb
    ours = torch.func.functional_call(generator.transformer, merged.weights, inputs)
    torch.testing.assert_close(ours, task.model(*inputs), atol=1e-4, rtol=1e-4)


def test_an_embedding_alone_starts_from_the_closest_style(camera, model, pipe, tmp_path, capsys):
    options = [f"init_from={model}", "lora_rank=0", "steps=1", "optimizer.lr=1e-9", "name=again"]
    run = train("style", camera, tmp_path, *options)
    assert "closest existing style is night" in capsys.readouterr().out
    added = ThermalGenPipeline.from_pretrained(run).model.added["again"]
    assert not added.adapters and (run / "style.safetensors").stat().st_size < 1000
    torch.testing.assert_close(added.embedding, pipe.model.transformer.styles.weight[1])


def test_a_style_run_resumes_exactly(camera, model, style, tmp_path):
    for steps in (7, 20):
        train("style", camera, tmp_path, f"init_from={model}", FLOAT32, f"steps={steps}")
    assert_same_run(tmp_path, style.parent)
    assert "val/dusk/psnr" in metrics(tmp_path)[-1]


def test_commands_take_a_style_file_or_its_run(cli, model, style, photos, tmp_path):
    listed = json.loads(cli("styles", model, "--add-style", style, "--json")[1])
    assert [(row["name"], row["index"]) for row in listed] == [
        ("day", 0),
        ("night", 1),
        ("dusk", None),
    ]
    file = shutil.copy(style / "style.safetensors", tmp_path / "moved.safetensors")
    common = [photos / "0000.png", "--style", "dusk", "--steps", 2, "--out"]
    assert cli("sample", model, *common, tmp_path / "a", "--add-style", file)[0] == 0
    assert cli("sample", style.parent, *common, tmp_path / "b")[0] == 0
    assert (tmp_path / "a/0000.png").read_bytes() == (tmp_path / "b/0000.png").read_bytes()


def test_a_saved_model_keeps_its_added_styles(style, photos, tmp_path):
    extended = ThermalGenPipeline.from_pretrained(style)
    extended.save_pretrained(tmp_path)
    reloaded = ThermalGenPipeline.from_pretrained(tmp_path)
    np.testing.assert_array_equal(
        sample(reloaded, photos, "dusk"), sample(extended, photos, "dusk")
    )


def test_styles_that_do_not_fit_are_refused(data, camera, model, style, tmp_path):
    other = ThermalGenPipeline.from_pretrained(train("sit", data, tmp_path / "other", "steps=1"))
    with pytest.raises(UserError, match="made for another model"):
        other.add_style(style)
    with pytest.raises(UserError, match="not a style file"):
        other.add_style(model / "transformer/model.safetensors")
    with pytest.raises(UserError, match="style=: day, night"):
        train("style", data, tmp_path / "run", f"init_from={model}")
    with pytest.raises(UserError, match="has a style 'day' already"):
        train("style", data, tmp_path / "run", f"init_from={model}", "style=day")


def test_blends_weigh_embeddings_and_adapters(style, photos):
    extended = ThermalGenPipeline.from_pretrained(style)
    model = extended.model
    assert shares_of(model, "0:3, dusk:1,night:0") == shares_of(model, {"day": 0.75, "dusk": 0.25})
    day, dusk, both = (
        conditioning(model, shares_of(model, s)) for s in ("day", "dusk", "day:3,dusk")
    )
    torch.testing.assert_close(both.embedding, 0.75 * day.embedding + 0.25 * dusk.embedding)
    halfway = torch.lerp(model.transformer.out.weight, dusk.weights["out.weight"], 0.25)
    torch.testing.assert_close(both.weights["out.weight"], halfway)
    np.testing.assert_array_equal(
        sample(extended, photos, {"night": 2}), sample(extended, photos, 1)
    )
    for choice, message in [("day:-1", "from 0 up"), ("day:0", "above 0"), ("7", "never trained")]:
        with pytest.raises(UserError, match=message):
            shares_of(model, choice)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_lightning_file_loads_without_running_its_code(vae, tmp_path):
    ours, _ = load_vae(vae, 1)
    stored = {
        "state_dict": {f"model.{name}": t for name, t in ours.state_dict().items()}
        | {"loss_fn.x": torch.ones(1)},
        "hyper_parameters": {"model_config": {"vae_config": dict(ours.config)}},
        "callbacks": Touch(tmp_path / "ran"),
    }
    (tmp_path / "checkpoints").mkdir()
    torch.save(stored, path := tmp_path / "checkpoints/last.ckpt")
    theirs, unmeasured = load_vae(tmp_path, 1)
    torch.testing.assert_close(theirs.state_dict(), ours.state_dict())
    assert unmeasured and not (tmp_path / "ran").exists()
    with pytest.raises(UserError, match="is a VAE, not a generator"):
        ThermalGenPipeline.from_pretrained(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="truncated or damaged"):
        load_vae(path, 1)


def test_a_styles_levels_are_undone_after_decoding(style, photos):
    extended = ThermalGenPipeline.from_pretrained(style)
    added = extended.model.added["dusk"]
    results = []
    for levels in (Levels(), Levels(gain=2, offset=1)):
        description = added.description.model_copy(update={"levels": levels})
        extended.model.added["dusk"] = replace(added, description=description)
        results.append(sample(ThermalGenPipeline(extended.model), photos, "dusk"))
    inside = (results[0] > 0.05) & (results[0] < 0.95)
    np.testing.assert_allclose(results[1][inside], results[0][inside] / 2, atol=0.02)
