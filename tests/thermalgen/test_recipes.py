import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from dataset_curation.errors import UserError
from thermalgen.models.sit import SiT
from thermalgen.models.vae import VaeShape, build_vae
from thermalgen.tasks.catalogue import TASKS, load_recipe
from thermalgen.training.recipe import OptimizerSettings
from thermalgen.training.recipe_files import shipped_recipes
from thermalgen.training.run_folder import flatten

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
    (tmp_path / "base.yaml").write_text(
        "extends: tiny\noptimizer.name: muon\nsteps: 7\nmix: {a: 1}\nseed: 1\n"
    )
    (tmp_path / "mine.yaml").write_text(
        "extends: base.yaml\nseed: 2\n"
        "optimizer.clip:\noptimizer:\n  lr: 3e-4\nmix: {no: 1, 007: 2}\n"
    )
    recipe = load_recipe("sit", [str(tmp_path / "mine.yaml"), *PATHS, "seed=3", "mix.v1.2=5"])
    assert (recipe.size, recipe.steps, recipe.seed) == (32, 7, 3)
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


FRACTIONS = st.floats(1e-9, 0.99)
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "steps": st.integers(1, 10**9),
        "ema": FRACTIONS,
        "optimizer.lr": FRACTIONS,
        "optimizer.clip": st.none() | FRACTIONS,
        "optimizer.betas": st.lists(FRACTIONS, min_size=2, max_size=2),
        "augment.flip": st.booleans(),
        "wandb.name": st.text("ab01 .:#-é", min_size=1),
    },
)


def settings_of(*words):
    return flatten(load_recipe("sit", [*map(str, words), *PATHS]).model_dump(mode="json"))


def typed(settings):
    return [f"{key}={value}" for key, value in settings.items()]


@given(SETTINGS, SETTINGS, SETTINGS, SETTINGS)
def test_each_key_comes_from_the_last_source_that_has_it(tmp_path_factory, a, b, c, d):
    parent, child = (tmp_path_factory.getbasetemp() / name for name in ("a.yaml", "b.yaml"))
    YAML().dump(a | {"extends": "tiny"}, parent)
    YAML().dump(b | {"extends": parent.name}, child)
    assert settings_of(child, *typed(c), *typed(d)) == settings_of("tiny") | a | b | c | d


@given(SETTINGS)
def test_a_whole_recipe_can_be_typed_as_overrides(changes):
    settings = settings_of("tiny", *typed(changes))
    assert settings_of("paper", *typed(settings)) == settings


@given(st.data(), st.text("abz_0", min_size=1, max_size=2))
def test_a_misspelt_key_is_refused_at_any_depth(data, typo):
    key = data.draw(st.sampled_from(sorted(settings_of("tiny"))))
    with pytest.raises(UserError, match=f"unknown key '{key.rpartition('.')[2]}x{typo}'"):
        settings_of("tiny", f"{key}x{typo}=1")


@pytest.mark.parametrize("word", ["none", "None", "null", "NULL", "~"])
def test_none_turns_wandb_off_and_names_no_project(word):
    assert settings_of("wandb.project=mine", f"wandb.project={word}")["wandb.project"] is None


@pytest.mark.parametrize("mix", ["{a: 2, v1.2: 0.5}", "{a:2,v1.2:0.5}", '{"a":2, "v1.2": 5e-1}'])
def test_a_mix_is_read_with_or_without_spaces(mix):
    assert load_recipe("sit", [*PATHS, f"mix={mix}"]).mix == {"a": 2, "v1.2": 0.5}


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
