"""The shipped sbatch scripts on a real SLURM."""

import json
import os
import re
import shutil
import sys

import pytest

from tests.cluster import wandb_server
from tests.cluster.launching import EXACT, PROBE, steps_logged, wait_for
from tests.cluster.slurm import two_node_slurm
from tests.support import ROOT, assert_same_run, command, metrics, train
from thermalgen.demo.scenes import write_scenes

pytestmark = pytest.mark.slow
SCRIPTS = ROOT / "launchers/slurm"
# The cluster has a network of its own, so any port is free.
WANDB_PORT = 8080


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not shutil.which("slurmctld") or os.geteuid() != 0:
        assert not os.environ.get("THERMALGEN_REQUIRE_SLURM"), "SLURM cannot be started"
        pytest.skip("needs slurm-wlm, munge and iproute2, and root to make a network namespace")
    with two_node_slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


def documented_submission(**sizes):
    """The words of the guide's `sbatch` line up to the launcher, with other `sizes`."""
    guide = (ROOT / "docs/cluster.md").read_text()
    words = re.search(r"^sbatch (.*?)launchers/train_sit\.py", guide, re.M | re.S)[1]
    for option, size in sizes.items():
        words, count = re.subn(rf"(?<=--{option.replace('_', '-')}=)\d+", str(size), words)
        assert count == 1
    return [ROOT / word if "/" in word else word for word in words.replace("\\", "").split()]


@pytest.mark.parametrize("backend", ["ddp", "zero2"])
def test_training_outlives_its_allocation(backend, slurm, data, tmp_path):
    """DDP meets the time-limit signal, and ZeRO is pre-empted by a more urgent job."""
    work, server = tmp_path / "my runs", tmp_path / "server"
    work.mkdir()
    run, log, name = work / "run one", work / "job.log", """it's "quoted" $HOME"""
    options = [*EXACT, "batch_size=4", "steps=40", "optimizer.lr=2e-4", "mix={day: 1, 'night': 2}"]
    words = [PROBE, "tiny", f"data={data}", "out=run one", f"wandb.name={name}", *options]
    if backend == "ddp":
        submission = ["-N2", SCRIPTS / "train.sbatch", *words]
    else:
        start = documented_submission(nodes=2, gpus_per_node=1, cpus_per_task=1)
        submission = [*start, *words, "wandb.project=tests"]
    with slurm.background(sys.executable, wandb_server.__file__, server, WANDB_PORT):
        client = wandb_server.client_settings(WANDB_PORT, tmp_path)
        job = slurm.submit(*submission, cwd=work, PROBE_FAULT="slow", **client)
        slurm.wait_until(job, ["RUNNING"], log)
        wait_for(lambda: steps_logged(run) >= 3, why=log.read_text)
        if backend == "ddp":
            slurm.run("scancel", "--batch", "--signal=USR1", job)
        else:
            slurm.preempt()
        slurm.wait_until(job, ["COMPLETED"], log)

    said = log.read_text()
    (stopped,) = re.findall(r"Stopped at step (\d+) and saved", said)
    assert f"Resuming from step {stopped}\n" in said and "2 x 1 x 2" in said
    assert slurm.job(job)["Restarts"] == "1"
    assert json.loads((run / "run.json").read_text())["recipe"]["wandb"]["name"] == name
    train("sit", data, tmp_path / "alone", *options)
    assert_same_run(run, tmp_path / "alone", atol=1e-4)
    if backend == "zero2":
        (history,) = wandb_server.histories(server).values()
        assert "ZeRO-2" in said and [row["step"] for row in history] == [*range(1, 41), 40]
        for theirs, ours in zip(history, metrics(run), strict=True):
            assert {key: theirs[key] for key in ours} == ours


def test_a_lone_process_outlives_a_grace_time_and_then_fails_once(slurm, tmp_path):
    """In a grace time only the ranks are signalled, and they exit as if they had failed."""
    (tmp_path / "job.py").write_text(
        "import os, sys, time\n"
        "print('started', flush=True)\n"
        "sys.exit(2) if os.environ.get('SLURM_RESTART_COUNT') else time.sleep(300)\n"
    )
    log = tmp_path / "job.log"
    job = slurm.submit("--partition=patient", SCRIPTS / "train.sbatch", "job.py", cwd=tmp_path)
    wait_for(lambda: log.exists() and "started" in log.read_text())
    slurm.preempt()
    slurm.wait_until(job, ["FAILED"], log)
    assert (slurm.job(job)["Restarts"], slurm.job(job)["ExitCode"]) == ("1", "2:0"), log.read_text()


def test_a_failed_job_is_not_requeued(slurm, tmp_path):
    words = [ROOT / "launchers/train_vae.py", "tiny", "data=absent", "out=run"]
    job = slurm.submit("-N1", SCRIPTS / "train.sbatch", *words, cwd=tmp_path)
    slurm.wait_until(job, ["FAILED"], tmp_path / "job.log")
    assert "Error: no data folder absent" in (tmp_path / "job.log").read_text()


def test_ray_over_two_nodes_writes_what_the_embedded_one_does(slurm, tmp_path):
    raw = tmp_path / "raw images"
    write_scenes(raw, "day", 100, seed=0)
    words = ["--rgb", raw / "rgb", "--thermal", raw / "thermal", "--style", "my camera"]
    job = slurm.submit(
        "-N2", SCRIPTS / "curate.sbatch", "pairs", *words, "--out", "data", cwd=tmp_path
    )
    slurm.wait_until(job, ["COMPLETED"], tmp_path / "job.log")
    assert "Ray is up on 2 nodes" in (tmp_path / "job.log").read_text()
    command("thermalgen", "curate", "pairs", *words, "--out", tmp_path / "plain")
    manifests = [(tmp_path / name / "manifest.json").read_bytes() for name in ("data", "plain")]
    assert manifests[0] == manifests[1]
    assert not list(tmp_path.glob(".ray-*"))
