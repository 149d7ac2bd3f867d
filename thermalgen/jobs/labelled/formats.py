"""COCO, YOLO and Pascal VOC: checking their files against the images, and rewriting them.

Images keep their names and sizes, so most label files need no change. Those that name images
lose the ones that are missing or unreadable, and have their paths made relative.
"""

import io
import json
import os
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ruamel.yaml import YAML, YAMLError

from dataset_curation.errors import UserError
from thermalgen.jobs.labelled.inventory import Inventory


def read_labels(inventory: Inventory) -> None:
    by_name, by_stem = inventory.by(lambda path: path.name), inventory.by(lambda path: path.stem)
    photographs = set(inventory.photographs)
    for path in inventory.others:
        suffix = path.suffix.lower()
        if suffix == ".json":
            _coco(inventory, path, by_name)
        elif suffix in (".yaml", ".yml"):
            _yolo_config(inventory, path, photographs)
        elif suffix == ".xml":
            _voc_annotation(inventory, path, by_stem)
        elif suffix == ".txt" and "ImageSets" in path.parts:
            _voc_list(inventory, path, by_stem)
        elif suffix == ".txt" and path.name != "classes.txt":
            owner = inventory.closest(path, by_stem.get(path.stem, []))
            if "labels" in path.parts or (owner and owner.parent == path.parent):
                _attach(inventory, path, owner, "YOLO")


def _attach(inventory: Inventory, path: Path, owner: Path | None, kind: str) -> None:
    """A file that labels one image goes wherever that image goes."""
    inventory.formats.add(kind)
    if owner is None:
        inventory.missing.append(f"{path} labels an image that is missing")
    else:
        inventory.labels[owner][f"labels{path.suffix.lower()}"] = path
    source = inventory.root / path
    inventory.rewrites[path] = lambda bad: None if owner in {None, *bad} else source.read_bytes()


def _coco(inventory: Inventory, path: Path, by_name: dict[str, list[Path]]) -> None:
    text = inventory.text(path)
    if '"images"' not in text:
        return
    try:
        coco = json.loads(text)
        if not isinstance(coco, dict) or not isinstance(coco.get("images"), list):
            return
        names = {image["id"]: str(image["file_name"]) for image in coco["images"]}
        by_image = defaultdict(list)
        for annotation in coco.get("annotations", []):
            by_image[annotation["image_id"]].append(annotation)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{inventory.root / path} is not a valid COCO file: {error}") from None
    inventory.formats.add("COCO")
    files: dict[Any, Path | None] = {}
    for key, name in names.items():
        given = inventory.inside(name, path.parent if name.startswith("..") else Path(), path)
        found = [
            p for p in by_name.get(given.name, []) if p.parts[-len(given.parts) :] == given.parts
        ]
        files[key] = owner = given if given in found else inventory.closest(path, found)
        if owner is None:
            inventory.missing.append(f"{path} names {name}, which is missing")
            continue
        if Path(name).is_absolute():
            names[key] = owner.as_posix()
        inventory.labels[owner].setdefault("labels.json", json.dumps(by_image[key]).encode())
        inventory.splits.setdefault(owner, path.stem)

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
    yaml = YAML(typ="safe")
    try:
        config = yaml.load((inventory.root / path).read_bytes())
    except YAMLError as error:
        raise UserError(f"{inventory.root / path} is not valid YAML: {error}") from None
    if not isinstance(config, dict) or not {"train", "val"} & config.keys():
        return
    inventory.formats.add("YOLO")
    # `path` would lead the loader back to the RGB images, and `download` would fetch them. Without
    # `path` it starts at this file's folder. A `path` from another machine meant that folder too.
    base, stated = path.parent, str(config.pop("path", None) or ".")
    config.pop("download", None)
    with suppress(UserError):
        if (inventory.root / (meant := inventory.inside(stated, base, path))).is_dir():
            base = meant

    def relocate(split: str, name: str) -> str:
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

    for split in ("train", "val", "test"):
        if isinstance(names := config.get(split), list):
            config[split] = [relocate(split, str(name)) for name in names]
        elif names:
            config[split] = relocate(split, str(names))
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


def _voc_annotation(inventory: Inventory, path: Path, by_stem: dict[str, list[Path]]) -> None:
    try:
        tree = ElementTree.parse(inventory.root / path).getroot()
    except ElementTree.ParseError as error:
        raise UserError(f"{inventory.root / path} is not valid XML: {error}") from None
    if tree.tag == "annotation":
        name = inventory.inside((tree.findtext("filename") or "").strip(), Path(), path)
        # Loaders go by the annotation's own name, and the name inside it is often stale.
        owners = by_stem.get(path.stem) or by_stem.get(name.stem, [])
        _attach(inventory, path, inventory.closest(path, owners), "Pascal VOC")


def _voc_list(inventory: Inventory, path: Path, by_stem: dict[str, list[Path]]) -> None:
    lines = []
    for line in filter(str.strip, inventory.text(path).splitlines()):
        # A class's list has a flag after each name.
        owners = by_stem.get(line.strip()) or by_stem.get(line.split()[0], [])
        if owner := inventory.closest(path, owners):
            lines.append((owner, line))
            if path.stem in ("train", "val", "test"):
                inventory.splits[owner] = path.stem
        else:
            inventory.missing.append(f"{path} names {line.strip()}, which is missing")
    inventory.rewrites[path] = partial(_lines_without, lines)


def _lines_without(lines: list[tuple[Path, str]], bad: Set[Path]) -> bytes:
    text = "".join(f"{line}\n" for owner, line in lines if owner not in bad)
    return text.encode(errors="surrogateescape")
