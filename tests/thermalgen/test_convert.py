import json
import shutil

import numpy as np
import pytest
import webdataset
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from ruamel.yaml import YAML

from dataset_curation.addition import Target
from dataset_curation.curate import curate_pairs
from tests.cluster.launching import launch
from tests.support import command, snapshot
from thermalgen.jobs.labelled import convert as conversion
from thermalgen.jobs.labelled.shards import write_shards


@pytest.fixture
def dataset(tmp_path, photos):
    """Builds a dataset from file names and contents. A number stands for that photograph."""

    def build(files):
        for name, content in files.items():
            path = tmp_path / "set" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                Image.open(photos / f"000{content}.png").resize((70, 50)).save(path)
            elif isinstance(content, bytes):
                path.write_bytes(content)
            elif isinstance(content, np.ndarray):
                np.save(path, content)
            elif isinstance(content, Image.Image):
                content.save(path)
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / "set"

    return build


@pytest.fixture
def convert(cli, model, tmp_path):
    def run(root, *options, status=0):
        before = snapshot(root)
        result = cli(
            "convert",
            model,
            root,
            "--style",
            "day",
            "--steps",
            2,
            "--out",
            tmp_path / "out",
            *options,
        )
        assert result[0] == status, result[2]
        assert snapshot(root) == before
        return tmp_path / "out/day", result[2]

    return run


def names(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("[!.]*") if p.is_file())


def is_thermal(path):
    image = Image.open(path)
    return "synthetic" in image.getexif()[270] and np.ptp(np.array(image), axis=2).max() <= 1


def coco(*files):
    return {
        "images": [
            {"id": n, "file_name": f, "width": 70, "height": 50, "coco_url": "x"}
            for n, f in enumerate(files)
        ],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, "bbox": [n, 2, 3, 4]}
            for n in range(len(files))
        ],
        "categories": [{"id": 1, "name": "person"}],
    }


def test_coco(dataset, convert, tmp_path):
    root = dataset(
        {
            "train2017/a.jpg": 0,
            "train2017/a.png": 1,
            "train2017/broken.jpg": "x",
            "val2017/a.jpg": 2,
            "annotations/instances_train2017.json": coco(
                "a.jpg", "gone.jpg", "broken.jpg", "a.png"
            ),
            "annotations/instances_val2017.json": coco("a.jpg"),
            "annotations/panoptic_val2017/a.png": Image.new("RGB", (70, 50), (3, 2, 1)),
        }
    )
    out, err = convert(root, "--style", "night", "--shards", tmp_path / "data")
    assert "gone.jpg, which is missing" in err and "broken.jpg is not an image" in err
    assert (
        names(out) == names(out.with_name("night")) == [n for n in names(root) if "broken" not in n]
    )
    loaded = COCO(out / "annotations/instances_train2017.json")
    assert [(a["image_id"], a["bbox"][0]) for a in loaded.anns.values()] == [(0, 0), (3, 3)]
    for image in loaded.imgs.values():
        path = out / "train2017" / image["file_name"]
        assert is_thermal(path) and Image.open(path).size == (70, 50) and "coco_url" not in image
    mask = "annotations/panoptic_val2017/a.png"
    assert (out / mask).read_bytes() == (root / mask).read_bytes()

    (sample,) = webdataset.WebDataset(
        str(tmp_path / "data/shards/day/val-00000.tar"), shardshuffle=False
    )
    assert sample["thermal.jpg"] == (out / "val2017/a.jpg").read_bytes()
    assert sample["mask.png"] == (root / mask).read_bytes()
    assert json.loads(sample["labels.json"])[0]["bbox"] == [0, 2, 3, 4]
    assert json.loads(sample["json"])["generated"]["synthetic"]


@pytest.mark.parametrize(
    "config",
    [
        "path: {root}\ntrain: images/train\nval: val.txt",
        "path: ../datasets/elsewhere\ntrain: [images/train]\nval: val.txt\ndownload: x",
        "train: ../images/train\nval: {root}/val.txt",
    ],
)
def test_yolo(config, dataset, convert, tmp_path):
    root = dataset(
        {
            "data.yaml": config.format(root=tmp_path / "set") + "\nnames: {0: person}",
            "val.txt": f"{tmp_path}/set/images/val/a.jpg\r\n./images/val/gone.jpg\r\n",
            "images/train/a.jpg": 0,
            "images/train/background.jpg": 1,
            "images/val/a.jpg": 2,
            "labels/train/a.txt": "0 0.5 0.5 0.1 0.2\n",
            "labels/train/orphan.txt": "0 0.1 0.1 0.1 0.1\n",
            "labels/val/a.txt": "0 0.2 0.2 0.1 0.1\n",
            "labels/train.cache": "stale",
        }
    )
    out, err = convert(root)
    assert "orphan.txt" in err and "gone.jpg" in err
    assert set(names(root)) - set(names(out)) == {"labels/train/orphan.txt", "labels/train.cache"}
    loaded = YAML(typ="safe").load(out / "data.yaml")
    assert loaded.pop("train") in ("images/train", ["images/train"])
    assert loaded == {"val": "val.txt", "names": {0: "person"}}
    assert (out / "val.txt").read_text() == "./images/val/a.jpg\n"
    assert (out / "labels/val/a.txt").read_text() == "0 0.2 0.2 0.1 0.1\n"


def test_pascal_voc(dataset, convert):
    xml = "<annotation><filename>{}.jpg</filename></annotation>".format
    files = {f"Annotations/{stem}.xml": xml(stem) for stem in "abc"}
    files |= {
        "JPEGImages/a.jpg": 0,
        "JPEGImages/b.jpg": "broken",
        "ImageSets/Main/car_train.txt": "a  1\nb -1\nc  1\n",
    }
    root = dataset(
        files | {f"SegmentationClass/{stem}.png": Image.new("P", (70, 50), 3) for stem in "ab"}
    )
    out, _ = convert(root)
    assert names(out) == [
        "Annotations/a.xml",
        "ImageSets/Main/car_train.txt",
        "JPEGImages/a.jpg",
        "SegmentationClass/a.png",
    ]
    assert (out / "ImageSets/Main/car_train.txt").read_text() == "a  1\n"
    mask = "SegmentationClass/a.png"
    assert (out / mask).read_bytes() == (root / mask).read_bytes()


def test_a_class_named_mask_is_translated(dataset, convert):
    out, _ = convert(dataset({"train/mask/a.png": 0, "train/no_mask/b.png": 1}))
    assert all(is_thermal(out / name) for name in ("train/mask/a.png", "train/no_mask/b.png"))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photograph_is_stored_turned_the_same_way(orientation, dataset, convert):
    root = dataset({"turned.png": 0})
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(root / "turned.png").copy().save(root / "turned.png", exif=exif)
    ImageOps.exif_transpose(Image.open(root / "turned.png")).save(root / "upright.png")
    out, _ = convert(root, "--batch-size", 1)
    turned = Image.open(out / "turned.png")
    assert turned.size == (70, 50)
    np.testing.assert_array_equal(ImageOps.exif_transpose(turned), Image.open(out / "upright.png"))


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco("../../secret.jpg")},
        {"a.json": coco("/elsewhere/a.jpg")},
        {"a.json": coco("C:\\photos\\a.jpg")},
        {"data.yaml": "train: ../../images"},
        {"data.yaml": "train: list.txt", "list.txt": "/elsewhere/a.jpg"},
        {"a.xml": "<annotation><filename>../a.jpg</filename></annotation>"},
    ],
)
def test_a_label_that_leaves_the_dataset_is_refused(files, dataset, convert):
    out, err = convert(dataset({"a.jpg": 0} | files), status=2)
    assert "outside the dataset" in err and not out.parent.exists()


def test_an_interrupted_conversion_looks_unfinished_and_resumes(dataset, convert, monkeypatch):
    root = dataset({f"{n}.png": n for n in range(5)})
    out, _ = convert(root, "--batch-size", 1)
    expected = {name: (out / name).read_bytes() for name in names(out)}
    shutil.rmtree(out)
    written, original = [], conversion._write

    def interrupted(*arguments):
        written.append(arguments)
        if len(written) == 3:
            raise KeyboardInterrupt
        original(*arguments)

    monkeypatch.setattr(conversion, "_write", interrupted)
    convert(root, "--batch-size", 1, status=130)
    assert not out.exists()
    for _ in range(2):
        convert(root, "--batch-size", 1)
    assert len(written) == 5 + 1
    assert {name: (out / name).read_bytes() for name in names(out)} == expected
    assert "another seed" in convert(root, "--seed", 1, status=2)[1]


@pytest.mark.slow
def test_two_ranks_convert_as_one_does(dataset, convert, model, tmp_path):
    root = dataset({f"{n}.png": n for n in range(5)} | {"a.json": coco("0.png"), "bad.png": "x"})
    alone, _ = convert(root, "--batch-size", 2)
    options = ["--style", "day", "--steps", 2, "--batch-size", 2, "--out", tmp_path / "two"]
    done = command(*launch("ddp", "-m", "thermalgen", "convert", model, root, *options))
    assert "5 images (COCO); 1 unreadable" in done.stdout
    assert names(tmp_path / "two/day") == names(alone)
    for n in range(5):
        images = [
            np.array(Image.open(folder / f"{n}.png"), int)
            for folder in (alone, tmp_path / "two/day")
        ]
        np.testing.assert_allclose(*images, atol=1)


def test_masks_are_kept_and_no_rgb_slips_through(dataset, convert):
    blank = Image.new("L", (70, 50), 1)
    masks = {"ann_dir/train/a.png": blank, "masks/a.jpg": blank}
    root = dataset({"img/train/a.jpg": 0, "img/c.jfif": 1, "img/c.npy": np.eye(2)} | masks)
    dataset({"img/train/a.npy": np.zeros((50, 70, 3), np.uint8), "img/b.mp4": "rgb"})
    dataset({"train.tfrecord": "rgb", "img.zip": "rgb"})
    shutil.copy(root / "img/train/a.jpg", root / "img/d.heic")
    out, err = convert(root)
    assert names(out) == sorted([*masks, "img/train/a.jpg", "img/c.jfif", "img/c.npy"])
    assert "b.mp4" in err and "d.heic" in err and "img.zip" in err
    assert is_thermal(out / "img/c.jfif")
    assert all((out / name).read_bytes() == (root / name).read_bytes() for name in masks)


def test_labels_do_not_cross_splits_nor_go_stale(dataset, convert):
    root = dataset(
        {"train/2.jpg": 0, "val/1.jpg": 1, "instances_train.json": coco("1.jpg", "2.jpg")}
    )
    out, err = convert(root)
    assert "names 1.jpg, which is missing" in err
    assert list(COCO(out / "instances_train.json").imgs) == [1]
    dataset({"instances_train.json": coco("2.jpg", "1.jpg")})
    assert "another dataset" in convert(root, status=2)[1]


def inventory_of(root):
    return conversion.take_inventory(root, root.with_name("out"))


def rewritten(inventory):
    return {str(path): rewrite(set()) for path, rewrite in inventory.rewrites.items()}


def noise(*shape, dtype=np.uint8):
    return Image.fromarray(np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype))


def test_masks_are_known_by_their_pixels_as_well_as_their_names(dataset):
    photographs = {
        "rgb/a.png": noise(50, 70, 3),
        "labelled/gray.png": noise(50, 70),
        "mask/1.png": noise(50, 70),
        "face/1.png": noise(50, 70),
        "night/a.png": Image.new("L", (70, 50)),
    } | {f"night/{n}.jpg": noise(50, 70, 3) for n in range(2, 6)}
    masks = {
        "ground_truth/a.png": Image.new("RGB", (70, 50), (128, 0, 0)),
        "depth/a.png": noise(50, 70, dtype=np.uint16),
        "rgb/a_mask.png": noise(50, 70),
        "gtFine/b_gtFine_labelIds.png": Image.new("L", (70, 50), 7),
    }
    inventory = inventory_of(dataset(photographs | masks))
    assert set(map(str, inventory.photographs)) == set(photographs)
    assert set(map(str, inventory.others)) == set(masks)


def test_no_label_file_leads_back_to_the_rgb(dataset, convert, tmp_path):
    image = f"{tmp_path}/set/a.jpg"
    files = {
        "train.txt": f"{image}\n/other{image}\n",
        "a.xml": f"<annotation><path>{image}</path></annotation>",
        "a.json": {"shapes": [], "imagePath": "a.jpg", "imageData": "/9j/4A=="},
    }
    out, _ = convert(dataset({"a.jpg": 0} | files))
    assert (out / "train.txt").read_text() == f"{out}/a.jpg\n/other{image}\n"
    assert f"<path>{out}/a.jpg</path>" in (out / "a.xml").read_text()
    assert json.loads((out / "a.json").read_text()) == files["a.json"] | {"imageData": None}


def test_files_that_only_resemble_labels_are_carried_as_they_are(dataset):
    files = {
        "runs/args.yaml": "val: true\ntrain: {epochs: 3}\n",
        "camera.yml": "%YAML:1.0\nK: !!opencv-matrix\n  rows: 3\n",
        "index.json": {"images": ["a.jpg"]},
        "labels/README.txt": "Boxes are normalized.",
        "ImageSets/2017/val.txt": "bear\ncamel\n",
    }
    inventory = inventory_of(dataset({"a.jpg": 0} | files))
    assert not inventory.rewrites and not inventory.missing


def test_label_files_as_people_save_them(dataset):
    xml = '<?xml version="1.0" encoding="GBK"?><annotation><name>行人</name></annotation>'
    files = {
        "data.yaml": "train: images  # all\nnames: ['no', '1_0']\n".encode("utf-16"),
        "boxes.json": json.dumps(coco("caf\u00e9.jpg")).encode("utf-16"),
        "a.xml": xml.encode("gbk"),
    }
    inventory = inventory_of(dataset({"images/a.jpg": 0, "images/cafe\u0301.jpg": 1} | files))
    found = rewritten(inventory)
    assert found["data.yaml"] == b"train: images  # all\nnames: ['no', '1_0']\n"
    assert json.loads(found["boxes.json"])["images"][0]["file_name"] == "cafe\u0301.jpg"
    assert found["a.xml"] == files["a.xml"] and not inventory.missing


def test_a_yolo_label_never_moves_to_another_sequences_image(dataset):
    files = {"one/images/1.jpg": 0, "one/labels/1.txt": "0 1", "two/labels/1.txt": "1 1"}
    inventory = inventory_of(dataset(files))
    assert [str(each["labels.txt"]) for each in inventory.labels.values()] == ["one/labels/1.txt"]
    assert inventory.missing == ["two/labels/1.txt labels an image that is missing"]


def test_a_sample_gets_its_objects_and_its_split_among_several_coco_files(dataset):
    captions = {"images": coco("a.jpg")["images"], "annotations": [{"image_id": 0, "caption": ""}]}
    files = {"captions.json": captions, "instances_val.json": coco("a.jpg")}
    inventory = inventory_of(dataset({"a.jpg": 0} | files))
    (labels,) = inventory.labels.values()
    assert json.loads(labels["labels.json"]) == coco("a.jpg")["annotations"]
    assert list(inventory.splits.values()) == ["val"]


def test_a_photograph_that_is_held_out_does_not_become_training_data(photos, tmp_path):
    thermal = photos.with_name("thermal")
    curate_pairs(photos, thermal, "real", tmp_path, "test", map)
    for added in ({"test": 6}, {}):
        outcome = write_shards(inventory_of(photos), thermal, Target(tmp_path, "made"), {})
        assert (outcome.added, outcome.rejections) == (added, [])
