"""A miniature of each published dataset's layout."""

import io
import json
import shutil
import tarfile
import zlib

import numpy as np
import pytest
import webdataset
from PIL import Image

from dataset_curation.addition import Addition, Target
from dataset_curation.datasets import curate_dataset, find_downloads
from dataset_curation.errors import UserError
from dataset_curation.mosaics.tiles import Tiling
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs
from dataset_curation.sources.archives import list_archives
from dataset_curation.sources.catalogue import catalogue
from dataset_curation.splits import seeded_test_split


def both(train, test):
    return {"train": train, "test": test}


def mirrored(pattern, sides, train="train", test="test"):
    return {
        split: tuple(pattern.format(side=side, split=folder, n="{n}") for side in sides)
        for split, folder in both(train, test).items()
    }


def freiburg(time):
    train, test = f"Freiburg/train/seq_00_{time}/00", f"Freiburg/test/{time}"
    return both(
        (
            f"{train}/fl_rgb/fl_rgb_157_1{{n}}.png",
            f"{train}/fl_ir_aligned/fl_ir_aligned_157_1{{n}}.png",
        ),
        (
            f"{test}/ImagesRGB/fl_ir_aligned_157_{{n}}0_rgb.png",
            f"{test}/ImagesIR/fl_ir_aligned_157_{{n}}_ir.png",
        ),
    )


FLIR = "FLIR/align/JPEGImages/FLIR_0000{}"
KAIST = "KAIST/kaist_train/set0{{n}}/V000/{}/I00000.jpg"
LAYOUTS = {
    "caltech": {
        "train": (
            "Caltech/labeled_rgbt_pairs/color/2022-05-15_lake_eo-0482{n}.jpg",
            "Caltech/labeled_rgbt_pairs/thermal8/2022-05-15_lake_thermal-0482{n}.jpg",
        )
    },
    "llvip": mirrored("LLVIP/{side}/{split}/01000{n}.jpg", ("visible", "infrared")),
    "nii-cu": mirrored(
        "NII_CU/4-channel/images/{side}/{split}/f{n}.jpg", ("rgb", "thermal"), test="val"
    ),
    "aviid": mirrored("AVIID/{split}{side}/{n}.png", "AB"),
    "m3fd": {
        "train": ("TARDAL/M3FD_Detection/Vis/0000{n}.png", "TARDAL/M3FD_Detection/Ir/0000{n}.png")
    },
    "freiburg-day": freiburg("day"),
    "freiburg-night": freiburg("night"),
    "smod-day": {"train": ("SMOD/day/00{n}_rgb.jpg", "SMOD/day/00{n}_tir.jpg")},
    "smod-night": {"train": ("SMOD/night/00{n}_rgb.jpg", "SMOD/night/00{n}_tir.jpg")},
    "msrs": mirrored("MSRS/{split}/{side}/0000{n}N.png", ("vi", "ir")),
    "kaist": {"train": (KAIST.format("visible"), KAIST.format("lwir"))},
    "flir": both(*[(FLIR.format("{n}_RGB.jpg"), FLIR.format("{n}_PreviewData.jpeg"))] * 2),
}
NUMBERS = both((1, 2), (3,))
# Files of the downloads that are not to be curated.
DECOYS = [
    "MSRS/detection/vi/1.png",
    "MSRS/detection/ir/1.png",
    "Caltech/labeled_rgbt_pairs/thermal16/2022-05-15_lake_thermal-04821.tiff",
    "TARDAL/M3FD_Fusion/Vis/00001.png",
    "TARDAL/M3FD_Fusion/Ir/00001.png",
]
# The published folder_config.yml: each group's folder, and its maps' regions.
REGIONS = {
    "thermalmappingBosonNight": [
        (750, 1500, 2500, 9400), (2700, 1800, 5000, 5650), (270, 1500, 2700, 9400),
        (2700, 1800, 4200, 5625), (1040, 1400, 2710, 9400), (2650, 1800, 5100, 5575),
        (2700, 5650, 5000, 9500), (2700, 5625, 4200, 9450), (2650, 5575, 5100, 9350),
    ],
    "thermalmappingDJIDay": [(650, 1700, 4500, 9250)],
    "thermalmappingBosonplusDay": [
        (1300, 1200, 5900, 3000), (1300, 3000, 5900, 4800), (4600, 3250, 8500, 8900),
        (0, 0, 5198, 8934),
    ],
    "thermalmappingBosonplusNight": [
        (2500, 700, 4000, 8500), (4600, 3250, 8500, 8900), (0, 0, 5235, 8380), (0, 0, 3594, 4477),
    ],
}  # fmt: skip
SATELLITE = [name for name, dataset in catalogue().items() if dataset.maps]


def picture(seed, size, channels=None):
    random = np.random.default_rng(zlib.crc32(str(seed).encode()))
    coarse = random.integers(1, 250, (12, 12, channels) if channels else (12, 12), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, compress_level=1)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("downloads")
    for name, splits in LAYOUTS.items():
        size = (1920, 40) if "freiburg" in name else (64, 48)
        for split, (rgb, thermal) in splits.items():
            for n in NUMBERS[split]:
                heat = picture((name, n), size)
                if "freiburg" in name:
                    heat = Image.fromarray(np.array(heat, np.uint16) * 16 + 21400)
                    heat.putpixel((299, 5), 0)
                save(heat, root / thermal.format(n=n))
                colour = picture((name, n), (96, 72) if name == "nii-cu" else size, 3)
                save(colour, root / rgb.format(n=n))
    for decoy in DECOYS:
        save(picture(decoy, (64, 48)), root / decoy)
    (root / "FLIR/align/align_train.txt").write_text(
        "FLIR_00001_PreviewData\r\nFLIR_00002_PreviewData\r\n"
    )
    (root / "FLIR/align/align_validation.txt").write_text("FLIR_00003_PreviewData")

    def group(folder, names, region, channels=None):
        for name in {*names} - {"not_released_data.png"}:
            save(picture(name, (600, 560), channels), root / "STGL/maps" / folder / name)
        return {"name": folder, "maps": names, "valid_regions": [region] * len(names)}

    hidden = ["not_released_data.png"]
    config = {
        "satellite": group(
            "satellite", [f"s{n}.png" for n in range(6)] + hidden * 4, [0, 0, 560, 600], 3
        )
    }
    for key, regions in REGIONS.items():
        names = hidden * len(regions)
        names = [
            f"{key}{n}_train.png" if region[0] else names[n] for n, region in enumerate(regions)
        ]
        config[key] = group("Flights", names, [10, 20, 550, 600])
    (root / "STGL/folder_config.yml").write_text(json.dumps(config))
    return root


def test_the_catalogue_is_table_one(cli):
    listed = json.loads(cli("datasets", "--json")[1])
    assert sorted(row["name"] for row in listed) == sorted([*LAYOUTS, *SATELLITE])
    assert len(listed) == 16 and "12,025 train" in cli("datasets")[1]


@pytest.mark.parametrize("name", LAYOUTS)
def test_frames(name, root, tmp_path):
    (raw,) = [folder for found, folder in find_downloads(root) if found == name]
    outcome = curate_dataset(catalogue()[name], raw, Target(tmp_path, name), map)
    assert outcome.added == {split: len(NUMBERS[split]) for split in LAYOUTS[name]}
    assert not outcome.rejections and "where the paper has" in outcome.warnings[0]
    for split in outcome.added:
        for index, n in enumerate(NUMBERS[split]):
            rgb, thermal = Pairs(tmp_path, name, split)[index]
            source = np.array(Image.open(root / LAYOUTS[name][split][1].format(n=n)), float)
            expected = (
                ((source[:, 300:1700] - 21800) / 3200).clip(0, 1)
                if "freiburg" in name
                else source / 255
            )
            np.testing.assert_allclose(thermal, expected, atol=1e-6)
            assert rgb.shape == (*expected.shape, 3)


def test_freiburg_drops_a_frame_with_a_hole(tmp_path):
    rgb, thermal = (
        tmp_path / "raw" / path.format(n=1) for path in LAYOUTS["freiburg-day"]["train"]
    )
    save(picture(0, (1920, 40), 3), rgb)
    heat = np.array(picture(0, (1920, 40)), np.uint16) + 22000
    heat[5, 1699] = 0
    save(Image.fromarray(heat), thermal)
    with pytest.raises(UserError, match="pixels of 0"):
        curate_dataset(
            catalogue()["freiburg-day"], tmp_path / "raw", Target(tmp_path / "out", "f"), map
        )


def test_m3fds_split_is_fixed_and_separated():
    splits = seeded_test_split(4200, 0.2, seed=0)
    assert splits.count("test") == 840 and splits.count("train") > 3150
    assert [block for block in range(20) if splits[210 * block] == "test"] == [1, 8, 18, 19]
    assert all(
        "train" not in splits[max(n - 21, 0) : n + 22] for n in range(4200) if splits[n] == "test"
    )


@pytest.mark.parametrize("name", SATELLITE)
def test_the_published_regions_give_table_one(name):
    dataset = catalogue()[name]
    counts = dict.fromkeys(dataset.expected, 0)
    for pair in dataset.maps:
        counts[pair.split] += len(Tiling.within(REGIONS[dataset.map_group][pair.thermal], 512, 35))
    assert counts == dataset.expected


@pytest.mark.parametrize(
    ("name", "added", "warning"),
    [
        ("boson-night", {"train": 6, "val": 6, "test": 6}, "6 test tiles overlap a training tile"),
        ("dji-day", {"train": 2}, "where the paper has 19392"),
        ("bosonplus-day", {"train": 4, "test": 2}, "2 train tiles was never released"),
        ("bosonplus-night", {"train": 4}, "2 test tiles was never released"),
    ],
)
def test_maps(name, added, warning, root, tmp_path):
    dataset = catalogue()[name]
    outcome = curate_dataset(dataset, root, Target(tmp_path, name), map)
    assert outcome.added == added and any(warning in each for each in outcome.warnings)
    first = next(pair for pair in dataset.maps if pair.split == "train")
    files = (
        f"satellite/s{first.satellite}.png",
        f"Flights/{dataset.map_group}{first.thermal}_train.png",
    )
    rgb, thermal = Pairs(tmp_path, name, "train").measured(1)
    for ours, file in zip((rgb, thermal.values), files, strict=True):
        np.testing.assert_array_equal(
            ours, np.array(Image.open(root / "STGL/maps" / file))[10:522, 55:567]
        )
    assert not list(tmp_path.glob(".maps-*"))


def test_all_curates_whatever_is_present(cli, root, tmp_path):
    (tmp_path / "raw/FLIR_videos").mkdir(parents=True)
    for name in ("SMOD", "MSRS"):
        (tmp_path / "raw" / name).symlink_to(root / name)
    status, out, err = cli("curate", "all", tmp_path / "raw", "--out", tmp_path / "data")
    assert status == 0 and "Not present: boson-night" in out and "does not hold flir" in err
    assert set(Manifest.of(tmp_path / "data").styles) == {"smod-day", "smod-night", "msrs"}


def write_tar(path, keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for key in keys:
            for side, channels in (("thermal", None), ("color", 3)):
                buffer = io.BytesIO()
                picture((path.parts[-3:], key), (32, 32), channels).save(buffer, "PNG")
                member = tarfile.TarInfo(f"{key}.{side}.png")
                member.size = buffer.tell()
                tar.addfile(member, io.BytesIO(buffer.getvalue()))


def test_the_authors_shards_import(tmp_path):
    raw = tmp_path / "Freiburg"
    for folder, keys in {
        "train/day": ["a.1", "a.2"],
        "test/day": ["b"],
        "train/night": ["c"],
    }.items():
        write_tar(raw / folder / "dataset-00000.tar", keys)
    write_tar(tmp_path / "SMOD/day/dataset-00000.tar", ["other"])
    (raw / "train/day/metadata.json").write_text('{"num_samples": 3}')
    outcome = curate_dataset(
        catalogue()["freiburg-day"], tmp_path, Target(tmp_path / "data", "day"), map
    )
    assert outcome.added == {"train": 2, "test": 1} and outcome.stored.scaling == "none"
    assert "has 2 pairs, but its metadata says 3" in outcome.warnings[0]
    expected = picture((("train", "day", "dataset-00000.tar"), "a.2"), (32, 32))
    np.testing.assert_array_equal(
        Pairs(tmp_path / "data", "day", "train").measured(1)[1].values, expected
    )


def test_a_tar_that_is_cut_anywhere_is_refused(tmp_path):
    write_tar(tmp_path / "a.tar", ["a", "b"])
    with tarfile.open(tmp_path / "a.tar") as tar:
        header = tar.getmembers()[2].offset
    content = (tmp_path / "a.tar").read_bytes()
    for length in (header, header + 100, header + 600):
        (tmp_path / "a.tar").write_bytes(content[:length])
        with pytest.raises(UserError, match=r"a\.tar is"):
            list_archives([tmp_path / "a.tar"])


@pytest.mark.parametrize(("name", "added"), [("msrs", both(241, 60)), ("llvip", {"train": 32})])
def test_real_downloads(reference, name, added, tmp_path):
    outcome = curate_dataset(
        catalogue()[name], reference / "data" / name, Target(tmp_path, name), map
    )
    assert outcome.added == added and not outcome.rejections
    tars = [str(path) for path in tmp_path.rglob("*.tar")]
    samples = webdataset.WebDataset(tars, shardshuffle=False).decode("pil")
    sizes = [
        (rgb.size, heat.size)
        for rgb, heat in samples.to_tuple("rgb.jpg", "thermal.png;thermal.jpg")
    ]
    assert len(sizes) == sum(added.values()) and all(rgb == heat for rgb, heat in sizes)


def test_two_satellites_maps_of_one_ground_are_compared(root, tmp_path):
    shutil.copytree(root / "STGL", tmp_path / "raw")
    config = tmp_path / "raw/folder_config.yml"
    for old, new in (("s0.png", "20201117_Bing.png"), ("s1.png", "20201117_ESRI.png")):
        config.write_text(config.read_text().replace(f'"{old}"', f'"{new}"'))
        (tmp_path / "raw/maps/satellite" / old).rename(tmp_path / "raw/maps/satellite" / new)
    for name in ("boson-night", "dji-day"):
        curate_dataset(catalogue()[name], config.parent, Target(tmp_path / "data", name), map)
    frames = {
        meta["crs"] for meta in Addition(Target(tmp_path / "data", "x")).of_all_styles()["train"]
    }
    assert len(frames) == 1
