"""Real processes that are killed, stalled, doubled or run out of room."""

import os
import random
import resource
import signal
import time

import pytest

from dataset_curation.errors import UserError
from tests.cluster.launching import EXACT, background, kill_tree, steps_logged, training, wait_for
from tests.support import (
    add_scenes,
    assert_same_run,
    checkpoints,
    command,
    metrics,
    snapshot,
    train,
)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "kills"), [(None, 4), ("ddp", 2), ("zero3", 1)])
def test_killed_runs_end_with_the_same_bits(backend, kills, data, tmp_path):
    whole, run, log = tmp_path / "whole", tmp_path / "run", tmp_path / "log"
    options = ["steps=40", "checkpoint.every_steps=2", "validation.samples=0", "tuning.workers=1"]
    command(*training(backend, "sit", data, whole, *options))
    chance = random.Random(0)
    for attempt in range(kills):
        target = steps_logged(run) + chance.randint(3, 6)
        with background(training(backend, "sit", data, run, *options), log) as process:
            wait_for(lambda at=target: steps_logged(run) >= at, pause=0.002, why=log.read_text)
            if attempt % 2:
                time.sleep(chance.uniform(0, 0.03))
            else:  # In the middle of a save.
                wait_for(lambda: any(run.glob("checkpoints/.*.partial/*")), pause=0)
            kill_tree(process)
    step = int(checkpoints(run)[-1].name.removeprefix("step-"))
    assert step < 40
    done = command(*training(backend, "sit", data, run, *options))
    assert f"Resuming from step {step}\n" in done.stdout
    assert_same_run(run, whole)
    assert [row["loss"] for row in metrics(run)] == [row["loss"] for row in metrics(whole)]
    assert not list(run.glob("checkpoints/.*"))


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "number"), [(None, signal.SIGINT), ("ddp", signal.SIGTERM)])
def test_one_job_holds_a_run_and_saves_when_signalled(backend, number, data, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    words = training(backend, "sit", data, run, "steps=100000", "tuning.workers=2")
    with background(words, log) as process:
        wait_for(lambda: steps_logged(run) >= 3, why=log.read_text)
        with pytest.raises(UserError, match="another job is writing"):
            train("sit", data, run, *EXACT, "steps=100000")
        os.killpg(process.pid, number)
        assert process.wait(60) != 0
    (saved,) = checkpoints(run)
    assert int(saved.name.removeprefix("step-")) == steps_logged(run)
    assert "The same command continues" in log.read_text()


@pytest.mark.slow
def test_a_rank_that_stalls_ends_the_job(data, tmp_path):
    words = training("ddp", "probe", data, tmp_path, "timeout_seconds=15")
    done = command(*words, check=False, timeout=200, PROBE_FAULT="hang")
    assert done.returncode and "Timed out" in done.stderr


def test_a_save_that_finds_no_room_loses_nothing(data, tmp_path):
    run, options = tmp_path / "run", ["validation.samples=0", "checkpoint.keep=1"]
    train("sit", data, tmp_path / "whole", "steps=4", *options)
    train("sit", data, run, "steps=2", *options)
    before = snapshot(run / "checkpoints")
    # The kernel then fails a write part-way, as on a full disk: the optimizer's file is too large.
    room = int(1.5 * (checkpoints(run)[0] / "ema.safetensors").stat().st_size)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(
            UserError, match="could not save step 4; earlier checkpoints are intact"
        ):
            train("sit", data, run, "steps=4", *options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot(run / "checkpoints") == before
    train("sit", data, run, "steps=4", *options)
    assert_same_run(run, tmp_path / "whole")


def test_a_changed_shard_is_named_even_from_a_worker(tmp_path):
    add_scenes(tmp_path / "data", "day", 4, "train")
    (shard,) = (tmp_path / "data").rglob("*.tar")
    with shard.open("r+b") as file:
        file.seek(3000)
        file.write(b"changed")
    with pytest.raises(UserError, match=r"^shard \S+train-00000\.tar disagrees"):
        train("vae", tmp_path / "data", tmp_path / "run", "tuning.workers=2")
