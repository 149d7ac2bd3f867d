"""COCO, YOLO and Pascal VOC: checking their files against the images, and rewriting them.

Images keep their names and sizes, so most label files need no change. Those that name images
lose the ones that are missing or unreadable, and have their paths made relative.
"""

import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ruamel.yaml import YAML, YAMLError

from dataset_curation.errors import UserError
from dataset_curation.files import decode_text
from dataset_curation.sources.listing import printable
from dataset_curation.splits import Split, split_named
from thermalgen.jobs.labelled.inventory import Inventory, split_of

_EMBEDDED = re.compile(r'"imageData"\s*:\s*"[^"]*"')
_NUMBERS = re.compile(r"[\s\d.,eE+-]*")
_YOLO_SPLITS: dict[str, Split] = {
    "train": "train",
    "val": "val",
    "validation": "val",
    "test": "test",
}


def read_labels(inventory: Inventory) -> None:
    by_name = inventory.by(lambda path: printable(path.name))
    by_stem = inventory.by(lambda path: path.stem)
    photographs, texts = set(inventory.photographs), []
    for path in inventory.others:
        suffix = path.suffix.lower()
        if suffix == ".json":
            _json(inventory, path, by_name)
        elif suffix in (".yaml", ".yml"):
            _yolo_config(inventory, path, photographs)
        elif suffix == ".xml":
            _voc_annotation(inventory, path, by_stem)
        elif suffix == ".txt" and "ImageSets" in path.parts:
            _voc_list(inventory, path, by_stem)
        elif suffix == ".txt" and path.name != "classes.txt":
            texts.append(path)
    _yolo_labels(inventory, [path for path in texts if path not in inventory.rewrites], by_stem)


def _attach(inventory: Inventory, path: Path, owner: Path | None, kind: str) -> None:
    """A file that labels one image goes wherever that image goes."""
    inventory.formats.add(kind)
    if owner is None:
        inventory.missing.append(f"{path} labels an image that is missing")
    else:
        inventory.labels[owner][f"labels{path.suffix.lower()}"] = path
    source = inventory.root / path
    inventory.rewrites[path] = lambda bad: None if owner in {None, *bad} else source.read_bytes()


def _json(inventory: Inventory, path: Path, by_name: dict[str, list[Path]]) -> None:
    text = inventory.text(path)
    if '"images"' in text:
        _coco(inventory, path, by_name)
    elif '"shapes"' in text and _EMBEDDED.search(text):
        # LabelMe keeps a copy of the photograph in each file, and its loaders prefer that.
        inventory.formats.add("LabelMe")
        inventory.rewrites[path] = lambda _bad: _EMBEDDED.sub(
            '"imageData": null', inventory.text(path)
        ).encode(errors="surrogateescape")


def _coco(inventory: Inventory, path: Path, by_name: dict[str, list[Path]]) -> None:
    try:
        coco = json.loads((inventory.root / path).read_bytes())
        images = coco.get("images") if isinstance(coco, dict) else None
        if not isinstance(images, list) or not all(isinstance(each, dict) for each in images):
            return
        names = {image["id"]: str(image["file_name"]) for image in images}
        by_image = defaultdict(list)
        for annotation in coco.get("annotations", []):
            by_image[annotation["image_id"]].append(annotation)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{inventory.root / path} is not a valid COCO file: {error}") from None
    inventory.formats.add("COCO")
    files: dict[Any, Path | None] = {}
    split = split_of(path)
    for key, name in names.items():
        given = inventory.inside(name, path.parent if name.startswith("..") else Path(), path)
        # Compared with composed accents, since macOS names files with separate ones.
        depth, spelt = len(given.parts), printable(given.as_posix())
        named = by_name.get(printable(given.name), [])
        found = [each for each in named if printable("/".join(each.parts[-depth:])) == spelt]
        files[key] = owner = given if given in found else inventory.closest(path, found)
        if owner is None:
            inventory.missing.append(f"{path} names {name}, which is missing")
            continue
        if Path(name).is_absolute() or owner.parts[-depth:] != given.parts:
            names[key] = "/".join(owner.parts[-depth:])
        # A file of captions or of images alone must not take the place of the one with objects.
        if "categories" in coco and "annotations" in coco:
            inventory.labels[owner].setdefault("labels.json", json.dumps(by_image[key]).encode())
        if split:
            inventory.splits.setdefault(owner, split)

    def rewrite(bad: Set[Path]) -> bytes:
        gone = {key for key, owner in files.items() if owner is None or owner in bad}
        coco = json.loads(inventory.text(path))
        # Their URLs lead to the RGB originals.
        coco["images"] = [
            {k: v for k, v in image.items() if k not in ("coco_url", "flickr_url")}
            | {"file_name": names[image["id"]]}
            for image in coco["images"]
            if image["id"] not in gone
        ]
        if "annotations" in coco:
            coco["annotations"] = [a for a in coco["annotations"] if a["image_id"] not in gone]
        return json.dumps(coco).encode()

    inventory.rewrites[path] = rewrite


def _yolo_config(inventory: Inventory, path: Path, photographs: Set[Path]) -> None:
    text = inventory.text(path)
    if not re.search(r"\b(train|val)\W*:", text):
        return
    # Quotes are kept, or a class called 'no' would be False to a loader of YAML 1.1.
    yaml = YAML()
    yaml.preserve_quotes = True
    try:
        config = yaml.load(text)
    except YAMLError as error:
        raise UserError(f"{inventory.root / path} is not valid YAML: {error}") from None
    stated_splits = config.items() if isinstance(config, dict) else ()
    # A training run's settings have these keys too, with flags or more settings under them.
    keys = [k for k, v in stated_splits if k in _YOLO_SPLITS and v and isinstance(v, str | list)]
    if not keys:
        return
    inventory.formats.add("YOLO")
    # `path` would lead the loader back to the RGB images, and `download` would fetch them. Without
    # `path` it starts at this file's folder. A `path` from another machine meant that folder too.
    base, stated = path.parent, str(config.pop("path", None) or ".")
    config.pop("download", None)
    with suppress(UserError):
        if (inventory.root / (meant := inventory.inside(stated, base, path))).is_dir():
            base = meant

    def relocate(split: Split, name: str) -> str:
        # Roboflow writes `../train/images` for `train/images`, and Ultralytics accepts that.
        if name.startswith("../") and (inventory.root / base / name[3:]).exists():
            name = name[3:]
        target = inventory.inside(name, base, path)
        if target.suffix == ".txt" and (inventory.root / target).is_file():
            members = _yolo_list(inventory, target, photographs)
        else:
            members = [each for each in photographs if each.is_relative_to(target)]
        if not members:
            inventory.missing.append(f"{path} names {name} for {split}, where there are no images")
        inventory.splits |= dict.fromkeys(members, split)
        return Path(os.path.relpath(target, path.parent)).as_posix()

    for key in keys:
        if isinstance(names := config[key], list):
            config[key] = [relocate(_YOLO_SPLITS[key], str(name)) for name in names]
        else:
            config[key] = relocate(_YOLO_SPLITS[key], names)
    buffer = io.BytesIO()
    yaml.dump(config, buffer)
    inventory.rewrites[path] = lambda _bad: buffer.getvalue()


def _yolo_list(inventory: Inventory, path: Path, photographs: Set[Path]) -> list[Path]:
    members = []
    for line in filter(None, map(str.strip, inventory.text(path).splitlines())):
        places = [inventory.inside(line, path.parent, path)]
        if ".." not in line:
            places.append(inventory.inside(line, Path(), path))
        if found := next((place for place in places if place in photographs), None):
            members.append(found)
        else:
            inventory.missing.append(f"{path} names {line}, which is missing")
    # A leading `./` tells the loader that a path starts at the list's own folder.
    lines = [(each, f"./{Path(os.path.relpath(each, path.parent)).as_posix()}") for each in members]
    inventory.rewrites[path] = partial(_lines_without, lines)
    return members


def _yolo_labels(
    inventory: Inventory, texts: Sequence[Path], by_stem: dict[str, list[Path]]
) -> None:
    """A label lies beside its image, or where `labels` stands for `images` in the image's path."""
    owners = {}
    for photograph in inventory.photographs:
        beside = photograph.with_suffix(".txt")
        before, found, after = f"/{beside.as_posix()}".rpartition("/images/")
        owners[beside] = photograph
        if found:
            owners[Path(f"{before}/labels/{after}"[1:])] = photograph
    taken = {owners[path] for path in texts if path in owners}
    for path in texts:
        if path in owners:
            _attach(inventory, path, owners[path], "YOLO")
        elif "labels" in path.parts and _NUMBERS.fullmatch(inventory.text(path)):
            free = [each for each in by_stem.get(path.stem, []) if each not in taken]
            _attach(inventory, path, inventory.closest(path, free), "YOLO")


def _voc_annotation(inventory: Inventory, path: Path, by_stem: dict[str, list[Path]]) -> None:
    try:
        # As text, because expat refuses a declared encoding of several bytes, such as GBK.
        tree = ElementTree.fromstring(decode_text((inventory.root / path).read_bytes()))
    except ElementTree.ParseError as error:
        raise UserError(f"{inventory.root / path} is not valid XML: {error}") from None
    if tree.tag == "annotation":
        name = inventory.inside((tree.findtext("filename") or "").strip(), Path(), path)
        # Loaders go by the annotation's own name, and the name inside it is often stale.
        owners = by_stem.get(path.stem) or by_stem.get(name.stem, [])
        _attach(inventory, path, inventory.closest(path, owners), "Pascal VOC")


def _voc_list(inventory: Inventory, path: Path, by_stem: dict[str, list[Path]]) -> None:
    lines, missing = [], []
    split = split_named(path.stem) if path.stem.isalpha() else None
    for line in filter(str.strip, inventory.text(path).splitlines()):
        # A class's list has a flag after each name.
        owners = by_stem.get(line.strip()) or by_stem.get(line.split()[0], [])
        if owner := inventory.closest(path, owners):
            lines.append((owner, line))
        else:
            missing.append(f"{path} names {line.strip()}, which is missing")
    # Other datasets list sequences or whole paths here, and those lists are carried as they are.
    if lines:
        inventory.missing += missing
        inventory.splits |= {owner: split for owner, _ in lines if split}
        inventory.rewrites[path] = partial(_lines_without, lines)


def _lines_without(lines: list[tuple[Path, str]], bad: Set[Path]) -> bytes:
    text = "".join(f"{line}\n" for owner, line in lines if owner not in bad)
    return text.encode(errors="surrogateescape")
