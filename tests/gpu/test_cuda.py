"""The branches that only a GPU takes. `make test-gpu` runs them."""

import numpy as np
import pytest
import torch

from tests.support import FLOAT32, ROOT, command, metrics, train
from thermalgen import ThermalGenPipeline

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs `make test-gpu`")
PLAIN = FLOAT32, "tuning.compile=false", "tuning.fused=false", "latents.cache=false"


def assert_alike(run, reference):
    for name in ("loss", "grad_norm"):
        ours, theirs = ([row[name] for row in metrics(each)] for each in (run, reference))
        assert ours == pytest.approx(theirs, rel=3e-2)


@pytest.mark.parametrize("options", [{}, {"guidance_scale": 2}, {"tile": True}])
def test_graphs_in_bfloat16_agree_with_the_cpu(model, options):
    pipes = [ThermalGenPipeline.from_pretrained(model, device) for device in ("cuda", "cpu")]
    for seed in range(3):  # The later calls only replay.
        images = np.random.default_rng(seed).integers(0, 256, (2, 48, 48, 3), np.uint8)
        gpu, cpu = (
            pipe(images, "day", generator=torch.manual_seed(0), output_type="pt", **options).images
            for pipe in pipes
        )
        assert (gpu - cpu).abs().mean() < 0.02


@pytest.mark.parametrize("backend", ["single", "ddp", "zero1", "zero2", "zero3"])
def test_a_compiled_step_on_each_backend_agrees_with_the_plain_one(backend, data, vae, tmp_path):
    ranks = 1 if backend == "single" else min(torch.cuda.device_count(), 2)
    if backend == "ddp" and ranks == 1:
        pytest.skip("needs two GPUs")
    common = f"vae={vae}", "steps=6", "validation.samples=0"
    train("sit", data, tmp_path / "plain", *common, *PLAIN)
    config = ROOT / f"configs/accelerate/{backend}.yaml"
    launch = "accelerate", "launch", "--config_file", config, "--num_processes", ranks
    places = f"data={data}", f"out={tmp_path / 'tuned'}"
    command(*launch, ROOT / "launchers/train_sit.py", "tiny", *places, *common, timeout=900)
    assert_alike(tmp_path / "tuned", tmp_path / "plain")
