import sys

import pytest
import torch

from dataset_curation.errors import UserError
from tests.support import FLOAT32, command, metrics, read_csv, train
from thermalgen import ThermalGenPipeline
from thermalgen.models.sit import SiT, SiTShape


@pytest.fixture(scope="module")
def student(data, model, tmp_path_factory):
    options = "steps=500", "optimizer.name=muon", "optimizer.cooldown=0.7", FLOAT32
    return train(
        "distill", data, tmp_path_factory.mktemp("distill"), f"init_from={model}", *options
    )


def sample(pipe, photos, style, guidance, steps):
    generator = torch.Generator().manual_seed(0)
    return pipe(
        sorted(photos.iterdir()), style, guidance, steps, generator=generator, output_type="pt"
    ).images


def test_the_jumps_embedding_starts_as_the_styles_own():
    sit = SiT(SiTShape(depth=1, width=8, heads=1), 1, 1, 2, max_guidance=4)
    style, plain = sit.styles.weight[:, None]
    torch.testing.assert_close(sit.jump_in(style, plain, torch.ones(1), torch.ones(1)), style)


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize(
    ("style", "guidance"), [("day", 1), ("night", 1), ("night", 3), (None, None)]
)
def test_it_is_nearer_the_full_teacher_than_the_teacher_is_in_as_few_steps(
    pipe, student, photos, style, guidance, steps
):
    full = sample(pipe, photos, style, guidance, 12)
    few = (
        sample(each, photos, style, guidance, steps)
        for each in (ThermalGenPipeline.from_pretrained(student), pipe)
    )
    ours, theirs = ((images - full).square().mean() for images in few)
    # At two steps the teacher itself is within a few gray levels, which leaves less to gain.
    assert ours < (0.5 if steps == 1 else 1) * theirs


def test_a_guided_step_is_one_evaluation(student, photos):
    distilled, rows = ThermalGenPipeline.from_pretrained(student), []
    distilled.model.transformer.register_forward_hook(
        lambda _, __, output: rows.append(len(output))
    )
    guided = sample(distilled, photos, "day", 3, None)
    assert rows == [6] * 4
    assert (guided - sample(distilled, photos, "day", 1, None)).abs().mean() > 0.01
    assert "val/night/ssim" in metrics(student.parent)[-1]


def test_commands_take_its_own_number_of_steps(cli, student, data, photos, tmp_path):
    assert cli("sample", student, photos, "--sheet", "--out", tmp_path)[0] == 0
    assert cli("evaluate", data, "--model", student, "--out", tmp_path / "scores")[0] == 0
    rows = read_csv(tmp_path / "scores/scores.csv")
    assert {row["steps"] for row in rows if row["method"] == "model"} == {"4"}
    for options, cause in (
        (["--steps", 5], "1 to 4 Euler"),
        (["--solver", "heun"], "1 to 4 Euler"),
        (["--cfg", 4], "from 1 to 3"),
    ):
        assert (
            cause
            in cli("sample", student, photos, "--style", "day", "--out", tmp_path, *options)[2]
        )


@pytest.mark.parametrize("task", ["sit", "style", "distill"])
def test_it_is_not_trained_further(student, data, tmp_path, task):
    with pytest.raises(UserError, match="start from its teacher"):
        train(task, data, tmp_path, f"init_from={student}")


def test_the_authors_model_is_distilled_on_data_of_other_styles(reference, data, tmp_path):
    teacher = tmp_path / "teacher"
    teacher.mkdir()
    command(
        sys.executable, reference / "published_checkpoint/write_checkpoint.py", "cross", teacher
    )
    folder = train(
        "distill",
        data,
        tmp_path / "run",
        f"init_from={teacher}",
        "steps=2",
        "size=32",
        "max_guidance=8",
        "batch_size=2",
    )
    assert (
        ThermalGenPipeline.from_pretrained(folder).styles
        == ThermalGenPipeline.from_pretrained(teacher).styles
    )
