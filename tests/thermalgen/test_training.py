import copy
import math
import os
import shutil
import signal
from argparse import Namespace
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from dataset_curation.errors import UserError
from tests.support import (
    FLOAT32,
    add_scenes,
    assert_same_run,
    checkpoints,
    last_checkpoint,
    metrics,
    snapshot,
    train,
)
from thermalgen import ThermalGenPipeline
from thermalgen.data.loader import load_batches
from thermalgen.ranks import Ranks
from thermalgen.tasks.catalogue import load_recipe
from thermalgen.tasks.latents import LatentSettings
from thermalgen.tasks.sit import SitTask
from thermalgen.tasks.vae import VaeTask
from thermalgen.training import loop
from thermalgen.training.engine import Engine
from thermalgen.training.meter import peak_images_per_second
from thermalgen.training.optimizers import Average, Muon, build_optimizers
from thermalgen.training.recipe import OptimizerSettings
from thermalgen.training.task import Validation

CPU = Ranks(torch.device("cpu"))


def losses(run):
    return [row["loss"] for row in metrics(run) if "loss" in row]


def build(task_type, name, *words):
    recipe = load_recipe(name, ["tiny", "out=unused", FLOAT32, *words])
    engine = Engine.choose(recipe, CPU, 1, None)
    task = task_type(recipe, engine)
    (batch,) = load_batches(task.examples().at, [range(4)], CPU.device, 0)
    return task, batch, engine


def run_subclass(task_type, data, out, *words):
    return loop.train(
        "sit", task_type, load_recipe("sit", ["tiny", f"data={data}", f"out={out}", *words])
    )


def test_both_tasks_learn_and_show_it(vae, model):
    for run in (vae.parent, model.parent):
        assert sum(losses(run)[-5:]) < 0.9 * sum(losses(run)[:5])
        assert math.isfinite(metrics(run)[-1]["val/night/psnr"])
        assert list((run / "samples").glob("*.png"))


def test_the_export_is_the_average(model):
    exported = load_file(model / "transformer/model.safetensors")
    stored = last_checkpoint(model.parent)
    assert all(torch.equal(tensor, stored[f"ema/{name}"]) for name, tensor in exported.items())
    assert not torch.equal(stored["ema/out.weight"], stored["model/out.weight"])


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("sit", []),
        ("sit", ["optimizer.name=muon", "latents.cache=false"]),
        ("sit", ["tuning.fused=false", "tuning.precision=bf16"]),
        ("vae", ["loss.gan=0.5"]),
    ],
)
def test_a_continued_run_equals_an_unbroken_one(task, options, data, tmp_path, capsys):
    train(task, data, tmp_path / "whole", "steps=8", *options)
    train(task, data, tmp_path / "parts", "steps=3", *options)
    train(task, data, tmp_path / "parts", "steps=8", "tuning.workers=2", *options)
    assert "Resuming from step 3" in capsys.readouterr().out
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert losses(tmp_path / "parts") == losses(tmp_path / "whole")


@pytest.mark.parametrize(
    ("option", "tolerance"),
    [
        ("latents.cache=false", 1e-3),
        ("tuning.fused=false", 1e-5),
        ("tuning.micro_batch_size=3", 1e-5),
        ("tuning.activation_checkpointing=true", 0),
        ("tuning.precision=bf16", 2e-2),
        pytest.param("tuning.compile=true", 1e-4, marks=pytest.mark.slow),
    ],
)
def test_tuning_keeps_the_maths(option, tolerance, data, vae, tmp_path):
    common = [f"vae={vae}", "steps=6", FLOAT32, "validation.samples=0"]
    train("sit", data, tmp_path / "plain", *common)
    train("sit", data, tmp_path / "tuned", *common, option)
    for name in ("loss", "grad_norm"):
        plain, tuned = (
            [row[name] for row in metrics(tmp_path / run)] for run in ("plain", "tuned")
        )
        assert tuned == pytest.approx(plain, rel=tolerance, abs=0)


def test_latents_are_shared_until_the_vae_or_data_changes(vae, tmp_path, capsys):
    data = tmp_path / "data"
    add_scenes(data, "day", 10, "train")

    def encodes(name, *options):
        train("sit", data, tmp_path / name, "steps=1", "validation.samples=0", *options)
        return "Encoding" in capsys.readouterr().out

    assert encodes("first")
    assert not encodes("second", "seed=1", "optimizer.lr=1e-3")
    add_scenes(data, "day", 3, "test", seed=1)
    assert not encodes("test split added")
    next((data / "latents").rglob("*.tar")).write_bytes(b"cut")
    assert encodes("cache damaged")
    assert encodes("other vae", f"vae={vae}")
    add_scenes(data, "day", 3, "train", seed=2)
    assert encodes("more data")


@pytest.mark.parametrize(
    ("pairs", "epochs", "views"), [(200, 20, 4), (200, 160, 20), (200, 9999, 64), (2048, 9999, 8)]
)
def test_the_cache_makes_only_the_views_that_a_run_repays(pairs, epochs, views):
    assert LatentSettings().views_for(pairs, epochs) == views
    assert LatentSettings(views=2).views_for(pairs, epochs) == 2


def test_training_never_reads_the_test_split(data, tmp_path):
    shutil.copytree(data, tmp_path / "data")
    for shard in (tmp_path / "data").rglob("test-*"):
        shard.unlink()
    train("sit", tmp_path / "data", tmp_path / "run", "steps=2", "validation.select=ssim")
    assert "val/ssim" in metrics(tmp_path / "run")[-1]


def test_styles_are_dropped_at_the_stated_rate(data):
    task, *_ = build(
        SitTask, "sit", f"data={data}", "mix={day: 3, night: 1}", "latents.cache=false"
    )
    at = task.examples().at
    styles = torch.tensor([at(position)["style"] for position in range(1000)])
    assert (styles.bincount() / 1000).tolist() == pytest.approx([0.675, 0.225, 0.1], abs=0.03)


def test_another_recipe_or_other_data_is_refused(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    add_scenes(data, "day", 10, "train")
    train("sit", data, run, "steps=2")
    before = snapshot(run)
    with pytest.raises(UserError, match=r"another recipe \(optimizer\.lr was 0\.002"):
        train("sit", data, run, "steps=2", "optimizer.lr=1")
    with pytest.raises(UserError, match="trains a sit"):
        train("vae", data, run)
    add_scenes(data, "day", 2, "train", seed=1)
    with pytest.raises(UserError, match="training data of 'day'"):
        train("sit", data, run, "steps=2")
    assert snapshot(run) == before


def test_a_damaged_checkpoint_falls_back_and_old_ones_are_pruned(data, tmp_path, capsys):
    options = ["steps=6", "checkpoint.every_steps=1", "checkpoint.keep=2"]
    train("sit", data, tmp_path / "whole", *options)
    shutil.copytree(tmp_path / "whole", tmp_path / "run")
    older, newest = checkpoints(tmp_path / "run")
    content = (newest / "ema.safetensors").read_bytes()
    (newest / "ema.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    train("sit", data, tmp_path / "run", *options)
    said = capsys.readouterr().out
    assert "is damaged" in said and "Resuming from step 5" in said
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert losses(tmp_path / "run") == losses(tmp_path / "whole")

    for checkpoint in (older, newest):
        (checkpoint / "state.json").write_text("")
    with pytest.raises(UserError, match="every checkpoint"):
        train("sit", data, tmp_path / "run", *options)


def test_checkpoints_are_also_saved_by_time(data, tmp_path):
    train("sit", data, tmp_path, "steps=3", "checkpoint.every_minutes=1e-9")
    assert len(checkpoints(tmp_path)) == 3


def test_a_signal_saves_and_exits(data, tmp_path):
    class Interrupted(SitTask):
        calls = 0

        def losses(self, model, batch):
            self.calls += 1
            if self.calls == 3:
                os.kill(os.getpid(), signal.SIGINT)
            return super().losses(model, batch)

    with pytest.raises(SystemExit, match="130"):
        run_subclass(Interrupted, data, tmp_path)
    assert [path.name for path in checkpoints(tmp_path)] == ["step-000000003"]


@pytest.mark.parametrize(
    "option", ["tuning.fused=true", "tuning.fused=false", "optimizer.name=muon"]
)
def test_a_non_finite_step_changes_no_weight(option, data, tmp_path):
    class Spoilt(SitTask):
        calls = 0

        def losses(self, model, batch):
            self.calls += 1
            return {
                "loss": super().losses(model, batch)["loss"] + (math.inf if self.calls > 2 else 0)
            }

    train("sit", data, tmp_path / "two", "steps=2", option)
    run_subclass(Spoilt, data, tmp_path / "three", "steps=3", option)
    two, three = last_checkpoint(tmp_path / "two"), last_checkpoint(tmp_path / "three")
    assert all(tensor.isfinite().all() for tensor in three.values())
    assert all(torch.equal(two[name], three[name]) for name in two if not name.startswith("ema"))
    assert [row.get("skipped_steps") for row in metrics(tmp_path / "three")][:3] == [0, 0, 1]

    with pytest.raises(UserError, match="loss was non-finite on 10 steps"):
        run_subclass(Spoilt, data, tmp_path / "long", "checkpoint.every_steps=1", option)
    assert checkpoints(tmp_path / "long")[-1].name == "step-000000002"


def test_the_best_validation_score_is_exported(data, tmp_path):
    class Scripted(SitTask):
        scores = iter([0.2, 0.5, 0.3, 0.4])

        def validate(self, model):
            return Validation({"day": {"ssim": next(self.scores)}}, None)

    options = ["validation.every_steps=1", "validation.select=ssim", "checkpoint.every_steps=1"]
    run_subclass(Scripted, data, tmp_path, "steps=3", *options)
    model = run_subclass(Scripted, data, tmp_path, "steps=4", *options)
    best = load_file(tmp_path / "checkpoints/step-000000002/ema.safetensors")
    torch.testing.assert_close(
        load_file(model / "transformer/model.safetensors"), best, atol=0, rtol=0
    )


def test_init_from_keeps_weights_and_matches_styles_by_name(data, model, pipe, tmp_path):
    options = [f"init_from={model}", "steps=1", "optimizer.lr=1e-12", "mix={night: 1}"]
    options.append("model.conditioning=channels")
    child = ThermalGenPipeline.from_pretrained(train("sit", data, tmp_path / "run", *options)).model
    parent = pipe.model
    torch.testing.assert_close(child.transformer.out.weight, parent.transformer.out.weight)
    torch.testing.assert_close(
        child.transformer.styles.weight, parent.transformer.styles.weight[1:]
    )
    assert child.thermal.fingerprint() == parent.thermal.fingerprint()
    with pytest.raises(UserError, match=r"model\.depth=2"):
        train("sit", data, tmp_path / "other", *options, "model.depth=3")


def test_an_rgb_vae_can_condition_the_model(data, vae, tmp_path):
    rgb = train("vae", data, tmp_path / "rgb", "modality=rgb", "steps=2")
    model = train("sit", data, tmp_path / "sit", f"vae={vae}", f"rgb_vae={rgb}", "steps=2")
    assert ThermalGenPipeline.from_pretrained(model).model.transformer.rgb_in.in_channels == 4


def test_the_gan_stage_moves_only_the_last_layers(data, vae, tmp_path):
    tuned = train("vae", data, tmp_path, f"init_from={vae}", "loss.gan=0.5", "steps=2")
    before, after = (
        load_file(each / "diffusion_pytorch_model.safetensors") for each in (vae, tuned)
    )
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    last = ("decoder.up_blocks.2.", "decoder.conv_norm_out.", "decoder.conv_out.")
    assert moved == {name for name in before if name.startswith(last)}


def test_the_gan_gradient_equals_the_direct_formula(data):
    task, batch, _ = build(VaeTask, "vae", f"data={data}", "loss.gan=0.5")
    trained = [p for p in task.model.parameters() if p.requires_grad]
    ours = task.losses(task.model, batch)

    images = batch["thermal"][:, None] * 2 - 1
    decoded, kl, _ = task.model(images, batch["noise"])
    terms = (decoded - images).abs().mean(), -task.critic(decoded).mean()
    last = task.model.vae.decoder.conv_out.weight
    norms = [torch.autograd.grad(term, last, retain_graph=True)[0].norm() for term in terms]
    direct = terms[0] + 1e-6 * kl + 0.5 * norms[0] / (norms[1] + 1e-4) * terms[1]
    torch.testing.assert_close(ours["loss"], direct)
    torch.testing.assert_close(
        torch.autograd.grad(ours["loss"], trained),
        torch.autograd.grad(direct, trained),
        atol=1e-5,
        rtol=1e-3,
    )
    torch.testing.assert_close(kl, task.model.vae.encode(images).latent_dist.kl().mean())


@pytest.mark.parametrize("fused", [True, False])
def test_the_average_warms_up_to_its_decay(fused):
    network = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    average = Average(network, 0.99, fused)
    for value, step, expected in [(1.0, 0, 1.0), (3.0, 9, 2.0), (102.0, 10**6, 3.0)]:
        network.weight.fill_(value)
        average.update([network.weight], step)
        assert average.network.weight.item() == pytest.approx(expected)


def test_muon_takes_the_stem_and_the_blocks_but_not_their_gates(data):
    task, _, _ = build(SitTask, "sit", f"data={data}", "model.rgb_stem=4")
    _, muon = build_optimizers(task.model, task.blocks, OptimizerSettings(name="muon"), False)
    taken = set(muon.param_groups[0]["params"])
    names = [name for name, each in task.model.named_parameters() if each in taken]
    assert {name.split(".")[0] for name in names} == {"blocks", "rgb_stem"}
    assert not any("modulation" in name or "bias" in name for name in names)


def test_muon_agrees_with_torchs():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(8, 24), (8, 24), (24, 8)]]
    theirs = copy.deepcopy(ours)
    optimizers = [
        Muon(ours, lr=0.1, weight_decay=0.1),
        torch.optim.Muon(theirs, lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)


@pytest.mark.parametrize(
    ("task_type", "words"),
    [(SitTask, ["sit"]), (VaeTask, ["vae"]), (VaeTask, ["vae", "loss.gan=1"])],
)
def test_the_peak_rate_counts_an_images_operations(task_type, words, data, monkeypatch):
    task, _, engine = build(task_type, *words, f"data={data}")
    examples, ticks = task.examples(), iter(range(100))
    monkeypatch.setattr("thermalgen.training.meter.time", Namespace(perf_counter=ticks.__next__))
    operations = 2 * 8**3 / peak_images_per_second(task, examples, engine, side=8)
    assert 2e6 < operations < 2e8
    assert all(parameter.grad is None for parameter in task.model.parameters())


def test_checkpointed_blocks_are_still_compiled(data, monkeypatch):
    graphs = []
    backend = {"backend": lambda graph, _: graphs.append(graph) or graph.forward}
    monkeypatch.setattr(torch, "compile", partial(torch.compile, **backend))
    options = "tuning.compile=true", "tuning.activation_checkpointing=true"
    task, batch, engine = build(SitTask, "sit", f"data={data}", *options)
    engine.tune(task.blocks)
    task.losses(task.model, batch)["loss"].backward()
    assert len(graphs) == 2


def test_a_failed_validation_loses_nothing_and_is_made_up_for(data, tmp_path):
    class Failing(SitTask):
        def validate(self, model):
            raise MemoryError

    train("sit", data, tmp_path, "steps=2")
    with pytest.raises(MemoryError):
        run_subclass(Failing, data, tmp_path, "steps=3")
    exported = load_file(train("sit", data, tmp_path, "steps=3") / "transformer/model.safetensors")
    assert checkpoints(tmp_path)[-1].name == "step-000000003"
    assert torch.equal(exported["out.weight"], last_checkpoint(tmp_path)["ema/out.weight"])


def test_a_model_without_its_checkpoints_is_not_replaced(data, tmp_path):
    model = train("sit", data, tmp_path, "steps=2")
    shutil.rmtree(tmp_path / "checkpoints")
    before = snapshot(model)
    with pytest.raises(UserError, match="has a model but no checkpoint"):
        train("sit", data, tmp_path, "steps=2")
    assert snapshot(model) == before
