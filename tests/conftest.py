import os
from pathlib import Path

import pytest
from hypothesis import settings

# Results are compared bit for bit, which holds on a CPU.
if not os.environ.get("THERMALGEN_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["WANDB_ERROR_REPORTING"] = "false"

from tests.support import FLOAT32, add_scenes, in_process, train
from thermalgen import ThermalGenPipeline
from thermalgen.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_cached_backbones(tmp_path_factory):
    """Evaluation uses AlexNet and Inception if torch's cache happens to hold them."""
    os.environ["TORCH_HOME"] = str(tmp_path_factory.mktemp("torch"))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Two simulated styles, each with 24 training pairs, 6 test pairs and no `val`."""
    folder = tmp_path_factory.mktemp("curated") / "data"
    for seed, style in enumerate(("day", "night")):
        add_scenes(folder, style, 24, "train", seed)
        add_scenes(folder, style, 6, "test", 9)
    return folder


@pytest.fixture(scope="session")
def photos(data):
    return data.parent / "data-raw" / "day" / "test-9" / "rgb"


@pytest.fixture(scope="session")
def vae(data, tmp_path_factory):
    options = ["steps=80", "optimizer.name=muon", "optimizer.lr=1e-2", FLOAT32]
    return train("vae", data, tmp_path_factory.mktemp("vae"), *options)


@pytest.fixture(scope="session")
def model(data, vae, tmp_path_factory):
    options = [f"vae={vae}", "steps=200", "optimizer.name=muon", "optimizer.lr=5e-3", FLOAT32]
    options += ["model.conditioning=channels", "time_shift=4"]
    return train("sit", data, tmp_path_factory.mktemp("sit"), *options)


@pytest.fixture(scope="session")
def pipe(model):
    return ThermalGenPipeline.from_pretrained(model)


@pytest.fixture(scope="session")
def reference():
    """A folder with real images in `data/` and the authors' vectors in `published_checkpoint/`."""
    if not os.environ.get("THERMALGEN_REFERENCE"):
        pytest.skip("THERMALGEN_REFERENCE names no folder of reference material")
    return Path(os.environ["THERMALGEN_REFERENCE"])


@pytest.fixture
def cli(monkeypatch, capsys):
    return in_process(main, monkeypatch, capsys)
