import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from dataset_curation.errors import UserError
from thermalgen.models.sit import SiT
from thermalgen.models.vae import VaeShape, build_vae
from thermalgen.tasks.catalogue import TASKS, load_recipe
from thermalgen.training.recipe import OptimizerSettings
from thermalgen.training.recipe_files import shipped_recipes

PATHS = ["data=d", "out=o"]


@pytest.mark.parametrize(
    ("task", "name"), [(task, name) for task in TASKS for name in shipped_recipes(task)]
)
def test_shipped_recipes_build_their_models(task, name):
    recipe = load_recipe(task, [name, *PATHS, "init_from=m"])
    with torch.device("meta"):
        if task == "sit":
            latents = torch.empty(2, 4, recipe.size // 8, recipe.size // 8)
            sit = SiT(recipe.model, 4, 4, 3)
            assert (
                sit(latents, torch.empty(2), torch.zeros(2).long(), latents).shape == latents.shape
            )
            assert not recipe.style_encoder or timm.is_model(recipe.style_encoder)
        elif task == "vae":
            images = torch.empty(2, 1, recipe.size, recipe.size)
            vae = build_vae((recipe.model or VaeShape()).config(1))
            assert vae(images).sample.shape == images.shape
        elif task == "style":
            assert recipe.lora_rank > 0
        else:
            assert recipe.max_guidance > 1


def test_the_defaults_are_the_papers():
    sit, vae = load_recipe("sit", PATHS), load_recipe("vae", PATHS)
    assert (sit.model.width, sit.batch_size, sit.optimizer.lr, sit.steps) == (
        1024,
        64,
        1e-4,
        200_000,
    )
    assert (vae.batch_size, vae.optimizer.lr, vae.optimizer.weight_decay) == (16, 6e-5, 1e-3)


def test_later_sources_win(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: small\nsteps: 7\nmix: {a: 1}\nseed: 1\n")
    (tmp_path / "mine.yaml").write_text(
        "extends: base.yaml\nseed: 2\n"
        "optimizer.clip:\noptimizer:\n  lr: 3e-4\nmix: {no: 1, 007: 2}\n"
    )
    recipe = load_recipe("sit", [str(tmp_path / "mine.yaml"), *PATHS, "seed=3", "mix.v1.2=5"])
    assert (recipe.size, recipe.steps, recipe.seed) == (64, 7, 3)
    assert (recipe.optimizer.name, recipe.optimizer.lr, recipe.optimizer.clip) == (
        "muon",
        3e-4,
        None,
    )
    assert recipe.mix == {"no": 1, "007": 2, "v1.2": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "r.yaml").write_bytes("steps: 10_000\r\nout: данные\r\n".encode(encoding))
    recipe = load_recipe("sit", [str(tmp_path / "r.yaml"), "data=d"])
    assert (recipe.steps, recipe.out) == (10_000, "данные")


@given(st.text("ab01 .:=#'\"-/$,é", min_size=1))
def test_paths_arrive_as_typed(path):
    assert load_recipe("sit", ["data=d", f"out={path}"]).out == path


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["smal"], "one of .*small"),
        (["stpes=3"], "unknown key 'stpes'; did you mean 'steps'"),
        (["optimizer.lrr=3"], "optimizer: unknown key 'lrr'"),
        (["steps=0"], "steps: input should be greater than 0"),
        (["steps=1.5"], "steps: input should be a valid integer"),
        (["optimizer.lr=nan"], r"optimizer\.lr"),
        (["vae="], "vae: "),
        (["model.size=M"], r"model\.size"),
        (["model.heads=7"], "7 heads do not divide"),
        (["steps=3", "tiny"], "expected key=value"),
        (["mix={a: 1, a: 2}"], "duplicate key"),
    ],
)
def test_mistakes_are_named(words, message):
    with pytest.raises(UserError, match=message):
        load_recipe("sit", [*words, *PATHS])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: r.yaml", "extends itself"),
        ("a: 1\n\tb: 2", "line 2"),
        ("steps: 1\nsteps: 2", "duplicate key"),
        ("", "key: value"),
        ("- steps", "key: value"),
    ],
)
def test_bad_files_are_named(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_recipe("sit", [str(tmp_path / "r.yaml"), *PATHS])


def test_the_rate_rises_holds_and_falls():
    settings = OptimizerSettings(lr=1, warmup_steps=3, cooldown=0.3)
    rates = [settings.rate(step, 10) for step in range(10)]
    assert rates == pytest.approx([0.25, 0.5, 0.75, 1, 1, 1, 1, 0.75, 0.5, 0.25])
    assert OptimizerSettings(lr=1).rate(9, 10) == 1
