"""The face tasks on two real ranks."""

import shutil

import pytest

from tests.cluster.launching import training
from tests.support import add_faces, assert_same_run, command, metrics
from tfake import Adapter, Landmarker, Thermalizer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    data = tmp_path_factory.mktemp("faces") / "data"
    add_faces(data, (12, 4, 0))
    return data


@pytest.mark.parametrize("backend", ["ddp", "zero3"])
def test_two_ranks_resume_a_landmarker_exactly(faces, tmp_path, backend):
    fixed = "optimizer.warmup=0", "optimizer.cooldown=0", "checkpoint.every_steps=2"
    command(*training(backend, "landmarker", faces, tmp_path / "whole", "steps=4", *fixed))
    assert "val/nme" in metrics(tmp_path / "whole")[-1]
    assert Landmarker.from_pretrained(tmp_path / "whole").description.shape.points == 70
    (tmp_path / "whole").rename(tmp_path / "parts")
    shutil.copytree(tmp_path / "parts", tmp_path / "whole")
    shutil.rmtree(tmp_path / "parts/checkpoints/step-000000004")
    assert (
        "Resuming from step 2"
        in command(
            *training(backend, "landmarker", faces, tmp_path / "parts", "steps=4", *fixed)
        ).stdout
    )
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.parametrize("backend", ["ddp", "zero2"])
def test_two_ranks_train_a_thermalizer(faces, tmp_path, backend):
    command(*training(backend, "thermalizer", faces, tmp_path, "loss.patches=0"))
    first, *_, last, scores = metrics(tmp_path)
    assert last["loss"] < first["loss"] and scores["val/region_error"] < 8
    assert Thermalizer.from_pretrained(tmp_path).conditions == ["cold", "warm"]


def test_two_ranks_train_an_adapter(faces, tmp_path):
    found = faces.parent / "found"
    found.mkdir()
    for path in (faces.parent / "data-raw/rgb").glob("*_ldmks.txt"):
        (found / f"{path.name[:6]}.pts").write_text("\n".join(path.read_text().splitlines()[:27]))
    done = command(*training("zero2", "adapter", faces, tmp_path, f"predictions={found}"))
    assert "12 of 12 images" in done.stdout
    assert Adapter.from_pretrained(tmp_path).description.source == 27
