"""Tiling, video, and the forms of `sample`'s output."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from thermalgen.windows import Windows


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 8), st.integers(1, 9))
def test_windows_reproduce_a_local_function(height, width, step, together):
    canvas = torch.randn(1, 3, 2 * height, 2 * width, generator=torch.Generator().manual_seed(0))

    def local(x):
        return torch.nn.functional.avg_pool2d(x, 2).repeat_interleave(3, 2).repeat_interleave(3, 3)

    blended = Windows(8, step, together).blend(local, canvas, cell=2, out_cell=3)
    torch.testing.assert_close(blended, local(canvas), atol=1e-4, rtol=1e-4)


def test_tiling_an_image_of_one_window_changes_nothing(pipe, photos):
    image = Image.open(photos / "0000.png").resize((32, 32))
    options = {"latents": torch.randn(1, 4, 8, 8), "num_inference_steps": 3, "output_type": "np"}
    whole, tiled = (pipe(image, "day", 2.0, tile=tile, **options).images for tile in (False, True))
    np.testing.assert_allclose(tiled, whole, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (13, 70), (101, 45)])
def test_tiling_keeps_any_size_and_is_local(pipe, size):
    rgb = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    latents = torch.randn(1, 4, *(side // 4 for side in pipe.working_size(*size, tile=True)))
    options = {"latents": latents, "num_inference_steps": 1, "output_type": "np", "tile": True}
    before = pipe(rgb, "day", **options).images[0]
    rgb[0, 0] ^= 255
    changed = pipe(rgb, "day", **options).images[0] != before
    assert before.shape == (*size, 1) and changed.any()
    assert not changed[80:].any()


def test_depth_palette_and_statistics(cli, model, photos, tmp_path):
    def run(name, *options):
        words = [
            model,
            photos / "0000.png",
            "--style",
            "day",
            "--steps",
            2,
            "--out",
            tmp_path / name,
        ]
        assert cli("sample", *words, *options)[0] == 0
        return {path.name: Image.open(path) for path in (tmp_path / name).iterdir()}

    deep = run("deep", "--bits", 16, "--samples", 3)
    samples = np.stack([deep[f"0000{ending}.png"] for ending in ("", ".sample2", ".sample3")])
    np.testing.assert_allclose(deep["0000.mean.png"], samples.mean(0), atol=1.5)
    np.testing.assert_allclose(deep["0000.spread.png"], 2 * samples.std(0), atol=3)
    assert len(np.unique(samples)) > 256
    np.testing.assert_allclose(run("gray", "--seed", 2)["0000.png"], samples[2] / 257, atol=0.6)

    coloured = run("palette", "--palette", "inferno")["0000.png"]
    facts = json.loads(coloured.info["thermalgen"])
    assert coloured.mode == "RGB" and {"model", "style", "guidance", "seed"} < facts.keys()
    hottest = np.array(coloured).reshape(-1, 3)[samples[0].argmax()]
    assert hottest[0] > hottest[2]
    assert list(run("sheet", "--sheet", "--style", "night")) == ["0000.sheet.png"]


@pytest.mark.parametrize(
    ("bits", "size", "turn"), [(8, (48, 32), 0), (8, (47, 33), 90), (16, (47, 33), 0)]
)
def test_a_still_video_does_not_flicker(bits, size, turn, cli, model, photos, tmp_path):
    still = Image.open(photos / "0000.png").resize(size)
    times = [0, 1, 2, 5, 6]
    with av.open(tmp_path / "clip.mov", "w") as video:
        stream = video.add_stream("png", 10, width=size[0], height=size[1], pix_fmt="rgb24")
        stream.set_display_rotation(turn)
        for time in times:
            frame = av.VideoFrame.from_image(still)
            frame.pts, frame.time_base = time, Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    options = [
        "--style",
        "day",
        "--steps",
        2,
        "--bits",
        bits,
        "--batch-size",
        2,
        "--out",
        tmp_path / "out",
    ]
    for _ in range(2):
        assert cli("sample", model, tmp_path / "clip.mov", *options)[0] == 0
    (result,) = (tmp_path / "out").iterdir()
    with av.open(result) as video:
        assert '"synthetic": true' in str(video.metadata)
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([time / 10 for time in times])
    levels = np.stack([frame.to_ndarray(format="gray16le") / 257 for frame in frames])
    assert levels.shape[1:] == (size if turn else size[::-1])
    assert levels.std(0).mean() < 1 < levels[0].std() / 10


def test_a_broken_video_is_named_and_leaves_no_file(cli, model, tmp_path):
    (tmp_path / "clip.mp4").write_text("not a video")
    status, _, err = cli("sample", model, tmp_path / "clip.mp4", "--out", tmp_path / "out")
    assert status == 2 and "clip.mp4 cannot be read as a video" in err
    assert not list(tmp_path.glob("out/*"))
