"""The shipped sbatch scripts on a real SLURM."""

import json
import os
import re
import shutil

import pytest

from tests.cluster.launching import EXACT, PROBE, steps_logged, wait_for
from tests.cluster.slurm import two_node_slurm
from tests.support import ROOT, assert_same_run, command, train
from thermalgen.demo.scenes import write_scenes

pytestmark = pytest.mark.slow
SCRIPTS = ROOT / "launchers/slurm"


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not shutil.which("slurmctld") or os.geteuid() != 0:
        assert not os.environ.get("THERMALGEN_REQUIRE_SLURM"), "SLURM cannot be started"
        pytest.skip("needs slurm-wlm, munge and iproute2, and root to make a network namespace")
    with two_node_slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.mark.parametrize("backend", [[], ["--config_file", ROOT / "configs/accelerate/zero2.yaml"]])
def test_training_outlives_its_allocation(backend, slurm, data, tmp_path):
    """DDP meets the time-limit signal, and ZeRO is pre-empted by a more urgent job."""
    work = tmp_path / "my runs"
    work.mkdir()
    run, log, name = work / "run one", work / "job.log", """it's "quoted" $HOME"""
    options = [*EXACT, "batch_size=4", "steps=40", "optimizer.lr=2e-4", "mix={day: 1, 'night': 2}"]
    words = [PROBE, "tiny", f"data={data}", "out=run one", f"wandb.name={name}", *options]
    job = slurm.submit(
        "-N2", SCRIPTS / "train.sbatch", *backend, *words, cwd=work, PROBE_FAULT="slow"
    )
    slurm.wait_until(job, ["RUNNING"], log)
    wait_for(lambda: steps_logged(run) >= 3, why=log.read_text)
    if backend:
        slurm.run("sbatch", "-N2", "--partition=urgent", "--output=/dev/null", "--wrap=true")
    else:
        slurm.run("scancel", "--batch", "--signal=USR1", job)
    slurm.wait_until(job, ["COMPLETED"], log)

    said = log.read_text()
    (stopped,) = re.findall(r"Stopped at step (\d+) and saved", said)
    assert f"Resuming from step {stopped}\n" in said and "2 x 1 x 2" in said
    assert slurm.job(job)["Restarts"] == "1"
    assert json.loads((run / "run.json").read_text())["recipe"]["wandb"]["name"] == name
    train("sit", data, tmp_path / "alone", *options)
    assert_same_run(run, tmp_path / "alone", atol=1e-4)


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
