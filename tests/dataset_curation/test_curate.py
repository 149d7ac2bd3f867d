import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dataset_curation.curate import curate_pairs
from dataset_curation.errors import UserError
from dataset_curation.fanout import ray_mapper
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs, open_split
from dataset_curation.shards.read import ShardReader, read_metas
from dataset_curation.shards.write import Sample, write_shard
from tests.support import snapshot
from thermalgen.demo.scenes import write_scenes


@pytest.fixture
def raw(tmp_path):
    write_scenes(tmp_path / "raw", "day", 20, seed=0)
    return tmp_path / "raw"


def curate(raw, split="train", style="day", out="data", mapper=map):
    return curate_pairs(raw / "rgb", raw / "thermal", style, raw.parent / out, split, mapper)


def test_webdataset_reads_the_source_bytes(raw):
    for side in ("rgb", "thermal"):
        (raw / side / "0001.png").rename(raw / side / "фото 1.2.PNG")
    Image.open(raw / "rgb/0002.png").save(raw / "rgb/0002.jpg")
    (raw / "rgb/0002.png").unlink()
    curate(raw)
    tars = [str(path) for path in (raw.parent / "data").rglob("*.tar")]
    samples = webdataset.WebDataset(tars, shardshuffle=False)
    by_name = {json.loads(sample["json"])["name"]: sample for sample in samples}
    assert len(by_name) == 20
    assert by_name["0002"]["rgb.jpg"] == (raw / "rgb/0002.jpg").read_bytes()
    assert by_name["фото 1.2"]["thermal.png"] == (raw / "thermal/фото 1.2.PNG").read_bytes()


def test_ray_writes_the_same_bytes_as_one_process(raw):
    curate(raw, None, out="plain")
    with ray_mapper() as mapper:
        curate(raw, None, out="ray", mapper=mapper)
    manifests = [(raw.parent / name / "manifest.json").read_bytes() for name in ("plain", "ray")]
    assert manifests[0] == manifests[1]


@pytest.mark.parametrize("split", ["train", None])
def test_repeating_changes_nothing(raw, split):
    (raw / "rgb/0003.png").write_bytes(b"broken")
    curate(raw, split)
    before = snapshot(raw.parent / "data")
    again = curate(raw, split)
    assert (again.added, again.present, len(again.rejections)) == ({}, 19, 1)
    assert snapshot(raw.parent / "data") == before


def test_other_recordings_with_the_same_names_are_added(raw):
    curate(raw)
    write_scenes(raw, "day", 20, seed=1)
    curate(raw)
    curate(raw, "test", style="night")
    styles = Manifest.of(raw.parent / "data").styles
    assert (styles["day"].count("train"), styles["night"].count("test")) == (40, 20)


def test_bad_pairs_are_named_until_they_are_mended(raw):
    good = (raw / "thermal/0004.png").read_bytes()
    (raw / "thermal/0004.png").write_bytes(good[:200])
    (raw / "rgb/0005.png").unlink()
    shutil.copy(raw / "rgb/0006.png", raw / "rgb/0006.jpg")
    outcome = curate(raw)
    reasons = {each.name: each.reason for each in outcome.rejections}
    assert outcome.added == {"train": 17}
    assert "0004.png is damaged" in reasons["0004"]
    assert "no RGB partner" in reasons["0005"]
    assert "share a stem" in reasons["0006"]

    (raw / "thermal/0004.png").write_bytes(good)
    assert curate(raw).added == {"train": 1}
    listed = Manifest.of(raw.parent / "data").styles["day"].rejections
    assert {each.name for each in listed} == {"0005", "0006"}


def test_a_pair_cannot_enter_a_second_split(raw):
    curate(raw)
    before = snapshot(raw.parent / "data")
    with pytest.raises(UserError, match="same files as a pair in train"):
        curate(raw, "test")
    assert snapshot(raw.parent / "data") == before


def test_a_changed_file_is_not_stored_beside_its_old_version(raw):
    curate(raw)
    Image.linear_gradient("L").resize((96, 96)).save(raw / "thermal/0000.png")
    (rejection,) = curate(raw).rejections
    assert "another version" in rejection.reason


def test_counts_keep_their_levels_and_fill_the_range(raw):
    ramp = np.linspace(7000, 10000, 96 * 96).reshape(96, 96).astype(np.uint16)
    for path in list((raw / "thermal").iterdir()):
        Image.fromarray(ramp).save(path.with_suffix(".tiff"))
        path.unlink()
    low, high = curate(raw).stored.window
    assert (low, high) == pytest.approx((7015, 9985), abs=1)
    _, thermal = Pairs(raw.parent / "data", "day", "train")[0]
    np.testing.assert_allclose(thermal * (high - low) + low, ramp.clip(low, high), atol=0.01)


def test_validation_is_set_aside_from_train_only_when_there_is_none(raw):
    curate(raw)
    data = raw.parent / "data"
    train, val = (open_split(data, "day", split).names for split in ("train", "val"))
    assert (train, val) == ([f"{n:04d}" for n in range(17)], ["0018", "0019"])
    write_scenes(raw, "day", 20, seed=1)
    curate(raw, "val")
    assert len(open_split(data, "day", "train")) == len(open_split(data, "day", "val")) == 20


@pytest.mark.parametrize("damage", ["cut", "flip", "remove", "index"])
def test_a_shard_that_disagrees_with_the_manifest_is_named(raw, damage):
    curate(raw)
    (tar,) = (raw.parent / "data").rglob("*.tar")
    content = tar.read_bytes()
    if damage == "remove":
        tar.unlink()
    elif damage == "index":
        tar.with_suffix(".index.json").write_text("{}")
    else:
        flipped = content[:3000] + bytes([content[3000] ^ 1]) + content[3001:]
        tar.write_bytes(content[:10240] if damage == "cut" else flipped)
    with pytest.raises(UserError, match=r"train-00000\.tar disagrees"):
        Pairs(raw.parent / "data", "day", "train")[0]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 2, "new": 1}')
    with pytest.raises(UserError, match="format version 2"):
        Manifest.of(tmp_path)


MEMBERS = st.dictionaries(
    st.sampled_from(["rgb.jpg", "thermal.png", "points70.npy", "labels.json"]),
    st.binary(max_size=8) | st.sampled_from([511, 512, 513, 10240]).map(bytes),
    min_size=1,
)


@given(st.lists(st.tuples(MEMBERS, st.text(max_size=8)), min_size=1, max_size=5))
def test_shards_repeat_and_return_what_was_written_to_any_reader(tmp_path_factory, contents):
    folder = tmp_path_factory.mktemp("shard")
    samples = [Sample(str(n), files, {"name": name}) for n, (files, name) in enumerate(contents)]
    shard = write_shard(folder, "x.tar", samples)
    reordered = [replace(each, members=dict(reversed(each.members.items()))) for each in samples]
    assert write_shard(folder / "again", "x.tar", reordered) == shard
    assert read_metas(folder, [shard]) == [each.meta for each in samples]

    expected = [each.members | {"json": json.dumps(each.meta).encode()} for each in samples]
    reader = ShardReader(folder, [shard, shard])
    assert [reader[n] for n in range(len(reader))] == expected * 2
    theirs = webdataset.WebDataset(str(folder / "x.tar"), shardshuffle=False)
    assert [{k: v for k, v in each.items() if k[0] != "_"} for each in theirs] == expected


def test_one_photograph_with_two_thermal_images_is_in_one_split(raw):
    shutil.copy(raw / "rgb/0000.png", raw / "rgb/0019.png")
    curate(raw, None)
    assert {"0000", "0019"} <= set(Pairs(raw.parent / "data", "day", "train").names)


def test_a_photograph_keeps_its_split_under_another_style(raw):
    curate(raw, None)
    write_scenes(raw, "night", 30, seed=0)
    curate(raw, None, style="night")
    held_out = Pairs(raw.parent / "data", "day", "test").names
    assert set(held_out) <= set(Pairs(raw.parent / "data", "night", "test").names)
    assert "stored in another split" in curate(raw, "train", style="stated").warnings[0]


def test_inspecting_a_folder_takes_no_calibration(cli, tmp_path):
    status, out, err = cli("inspect", tmp_path, "--json", "--unit", "kelvin")
    assert (status, out) == (2, "") and "--unit does not apply" in err
