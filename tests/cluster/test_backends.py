"""Two real ranks under each backend, against one process."""

import csv
import json

import pytest
import torch
from safetensors.torch import load_file

from tests.cluster.launching import EXACT, free_port, launch, training
from tests.support import (
    ROOT,
    add_scenes,
    assert_same_run,
    command,
    last_checkpoint,
    metrics,
    train,
)

pytestmark = pytest.mark.slow

BACKENDS = ["ddp", "zero1", "zero2", "zero3"]
ROUNDING = 2e-5
OPTIONS = {
    "sit": ["optimizer.lr=2e-4", "optimizer.clip=0.2", "optimizer.weight_decay=0.1", "steps=6"],
    "vae": ["optimizer.lr=2e-4", "loss.gan=0.5", "steps=6"],
}


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    for task, options in OPTIONS.items():
        train(task, data, folder / task, *EXACT, *options)
    return folder


@pytest.mark.parametrize("task", OPTIONS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_two_ranks_equal_one_process(backend, task, alone, data, tmp_path):
    """One process takes steps 1 and 2, two ranks 3 to 6, and one process checks their result."""
    run, options = tmp_path / "run", OPTIONS[task]
    train(task, data, run, *EXACT, *options, "steps=2")
    extra = ["tuning.activation_checkpointing=true", "checkpoint.every_steps=2"]
    done = command(*training(backend, task, data, run, *options, *extra))
    assert "Resuming from step 2" in done.stdout and "2 x 2 x 2" in done.stdout
    assert (f"ZeRO-{backend[-1]}" in done.stdout) == (backend != "ddp")
    assert_same_run(run, alone / task, ROUNDING)
    for exported in (alone / task / "model").rglob("*.safetensors"):
        ours = run / exported.relative_to(alone / task)
        torch.testing.assert_close(load_file(ours), load_file(exported), atol=ROUNDING, rtol=0)
    for ours, theirs in zip(metrics(run)[-2:], metrics(alone / task)[-2:], strict=True):
        for name in theirs.keys() - {"images_per_second", "data_wait"}:
            assert ours[name] == pytest.approx(theirs[name], rel=1e-3, abs=1e-5), name

    # And back again: one process continues from the two ranks' step 4.
    (run / "checkpoints/step-000000006/state.json").unlink()
    train(task, data, run, *EXACT, *options)
    assert_same_run(run, alone / task, ROUNDING)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_nan_on_one_rank_skips_the_step_on_all(backend, data, tmp_path):
    options = ["batch_size=4", "steps=4", "checkpoint.every_steps=1", "tuning.precision=bf16"]
    command(*training(backend, "probe", data, tmp_path, *options), PROBE_FAULT="nan")
    assert [row["skipped_steps"] for row in metrics(tmp_path)[:4]] == [0, 0, 1, 0]
    stored = last_checkpoint(tmp_path)
    assert all(
        tensor.isfinite().all() and tensor.dtype == torch.float32 for tensor in stored.values()
    )
    assert stored["optimizer/out.weight/step"] == 3


def test_the_fast_recipes_options_train_under_ddp_and_are_refused_by_zero(data, tmp_path):
    options = "model.conditioning=channels model.rgb_stem=4 optimizer.name=muon steps=3".split()
    train("sit", data, tmp_path / "alone", *EXACT, *options)
    command(*training("ddp", "sit", data, tmp_path / "two", *options))
    ours, theirs = ([row["loss"] for row in metrics(tmp_path / n)[:3]] for n in ("two", "alone"))
    assert ours == pytest.approx(theirs, rel=1e-3)
    done = command(*training("zero2", "sit", data, tmp_path / "zero", *options), check=False)
    assert done.returncode and "optimizer.name=adamw" in done.stderr


def test_one_shard_feeds_two_ranks_of_four_workers(tmp_path):
    data, run, local = tmp_path / "data", tmp_path / "run", tmp_path / "local disk"
    add_scenes(data, "day", 7, "train")
    add_scenes(data, "day", 101, "test", seed=1)
    options = ["steps=5", "tuning.workers=4", "optimizer.name=muon", "tuning.stage_dir=$LOCAL"]
    command(*training("ddp", "probe", data, run, *options), PROBE_DIR=tmp_path, LOCAL=local)
    assert len(list(local.glob("*.tar"))) == len(list(data.glob("latents/*/*.tar"))) == 4
    lines = [(tmp_path / f"rank{rank}.jsonl").read_text().splitlines() for rank in (0, 1)]
    batches = [json.loads(line) for each in lines for line in each]
    assert len({value for batch in batches for value in batch["noise"]}) == 40
    first_step = [json.loads(each[0])["rgb"] for each in lines]
    assert set(first_step[0]).isdisjoint(first_step[1])

    tables = []
    for backend in (None, "ddp"):
        out = tmp_path / f"scores-{backend}"
        words = ["-m", "thermalgen", "evaluate", data, "--model", run, "--steps", 2, "--out", out]
        command(*launch(backend, *words), OMP_NUM_THREADS="1")
        tables.append(list(csv.DictReader((out / "scores.csv").read_text().splitlines())))
    assert {row["n"] for row in tables[1]} == {"101"}
    assert tables[0] == tables[1]


@pytest.mark.parametrize("flags", [["--cpu", "--num_processes", 2], ["--config_file", "cpu.yaml"]])
def test_a_launch_that_would_be_one_process_is_refused(flags, data, tmp_path):
    (tmp_path / "cpu.yaml").write_text("distributed_type: MULTI_CPU\nnum_processes: 2\n")
    words = [ROOT / "launchers/train_sit.py", "tiny", f"data={data}", "out=run"]
    done = command("accelerate", "launch", *flags, *words, check=False, cwd=tmp_path)
    assert done.returncode and "accelerate launch --multi_gpu --num_processes 2" in done.stderr
    assert not (tmp_path / "run").exists()


def test_torchrun_joins_its_ranks(data, tmp_path):
    ranks = ["--nproc_per_node", 2, "--master_addr", "127.0.0.1", "--master_port", free_port()]
    done = command("torchrun", *ranks, *training(None, "sit", data, tmp_path, "steps=1")[1:])
    assert "2 x 2 x 2" in done.stdout


def test_a_style_trains_under_zero3_as_in_one_process(data, model, tmp_path):
    options = [f"init_from={model}", "style=day", "name=again", "steps=3", "optimizer.lr=2e-4"]
    train("style", data, tmp_path / "alone", *EXACT, *options)
    command(*training("zero3", "style", data, tmp_path / "two", *options))
    assert_same_run(tmp_path / "two", tmp_path / "alone", ROUNDING)
