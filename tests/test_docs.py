"""The docs' commands and Python, in order and in one folder, with `tiny` recipes.

The cluster page's commands are run by `tests/cluster`.
"""

import json
import re
import runpy
import shlex
import shutil
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from PIL import Image

import tfake.cli
import thermalgen.cli
from dataset_curation import fanout
from tests.dataset_curation.test_mosaics import texture, write
from tests.support import ROOT, in_process, read_csv
from tests.tfake.doc_inputs import RESPONSE, draw_sitting, write_doc_inputs
from tfake.ambient import align
from thermalgen.demo.scenes import write_scenes

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
STORIES = {
    "scenes": ["README#Train on real pairs", "README#The quickest way to a real result"]
    + [f"docs/{page}" for page in ("curation", "training", "generating", "evaluation")],
    "faces": ["docs/faces", "docs/landmarks", "docs/ambient", "README#Faces"],
}
# The authors' model is a large download, so the README's own stands in for it.
STAND_INS = {
    "xjh19972/ThermalGen-L-2-concat": "runs/sit",
    "--style msrs": "--style roadscene",
    'style="flir"': 'style="roadscene"',
    # Long enough to find some faces, which the adapter needs.
    "train_landmarker.py small": "train_landmarker.py tiny steps=300 thermal=0.75",
    ".py small": ".py tiny",
}


def blocks(source):
    """The (language, code) of a page, or of the section after a `#`."""
    page, _, section = source.partition("#")
    text = (ROOT / f"{page}.md").read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fanout, "ray_mapper", lambda *_: nullcontext(map))

    def run(words):
        if words[:2] == ["accelerate", "launch"]:
            main, words = (
                partial(runpy.run_path, str(ROOT / words[2]), run_name="__main__"),
                words[2:],
            )
        else:
            main = {"thermalgen": thermalgen.cli.main, "tfake": tfake.cli.main}[words[0]]
        status, out, err = in_process(main, monkeypatch, capsys)(*words[1:])
        assert status == 0, f"{shlex.join(words)}\n{err}"
        if "--json" in words:
            assert json.loads(out)

    def follow(story, names):
        for language, code in (block for source in STORIES[story] for block in blocks(source)):
            for theirs, ours in STAND_INS.items():
                code = code.replace(theirs, ours)
            if language == "python":
                exec(code, names)
                continue
            for line in code.replace("\\\n", " ").splitlines():
                if not line.startswith("git clone"):
                    run(shlex.split(line, comments=True))

    return follow


@pytest.mark.slow
def test_from_pairs_to_a_new_camera_and_a_converted_dataset(follow, tmp_path):
    road = tmp_path / "data/RoadScene"
    write_scenes(road, "day", 40, 0)
    (road / "rgb").rename(road / "crop_LR_visible")
    (road / "thermal").rename(road / "cropinfrared")
    write_scenes(tmp_path / "camera", "night", 30, 1)
    write_scenes(tmp_path / "others", "day", 3, 2)
    photos = (tmp_path / "others/rgb").rename(tmp_path / "photos")
    first = min(photos.iterdir())
    Image.open(first).save(tmp_path / "street.jpg")
    shutil.copytree(photos, tmp_path / "data/labelled/images/train")
    label = f"labels/train/{first.stem}.txt"
    (tmp_path / "data/labelled" / label).parent.mkdir(parents=True)
    (tmp_path / "data/labelled" / label).write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "maps").mkdir()
    ground = texture((96, 640))
    write(tmp_path / "maps/rgb.tif", ground)
    write(tmp_path / "maps/thermal.tif", ground[..., 0])

    follow("scenes", names := {})
    assert (tmp_path / "runs/converted/camera" / label).read_text() == "0 0.5 0.5 0.2 0.2\n"
    assert names["result"].images.shape == (1, *Image.open(first).size[::-1], 1)
    assert "model" in {row["method"] for row in read_csv(tmp_path / "runs/scores/scores.csv")}


@pytest.mark.slow
def test_from_rgb_faces_to_a_table_of_temperatures(follow, tmp_path):
    write_doc_inputs(tmp_path)
    shutil.copy(tmp_path / "frames/visitor-0.tiff", tmp_path / "frame.tiff")
    subjects, rooms = np.repeat(range(3), 3), np.tile([21.0, 23.0, 26.0], 3)
    sittings = [
        draw_sitting(person, room, RESPONSE.mean, 128, 0)
        for person, room in zip(subjects, rooms, strict=True)
    ]
    names = {"faces": np.stack([align(*each) for each in sittings]), "subjects": subjects}
    names |= {"rooms": rooms, "celsius": sittings[0][0], "landmarks": sittings[0][1]}

    follow("faces", names)
    assert names["normalized"].shape == (9, 80, 60)
    table = read_csv(tmp_path / "readings/temperatures.csv")
    assert {row["file"] for row in table} == {f"visitor-{n}.tiff" for n in range(3)}


def test_no_page_with_commands_is_left_out():
    followed = {source.partition("#")[0] for story in STORIES.values() for source in story}
    pages = {str(page.relative_to(ROOT).with_suffix("")) for page in PAGES}
    assert {page for page in pages if blocks(page)} == followed | {"docs/cluster"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
