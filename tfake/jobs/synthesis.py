"""Thermal copies of curated RGB faces, written as a new style with their masks and points."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from dataset_curation.addition import Outcome, Target, adding
from dataset_curation.admission import Meta, admit
from dataset_curation.checks import digest
from dataset_curation.errors import UserError
from dataset_curation.faces.curate import follow_groups, thermal_target
from dataset_curation.faces.layouts import CONDITIONS, FACE_CALIBRATION
from dataset_curation.fanout import Mapper
from dataset_curation.images.geometry import resize, with_longer_side
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.shards.faces import Faces, StoredFace, decode_face
from dataset_curation.shards.manifest import Manifest
from dataset_curation.splits import Split
from tfake.models.thermalizer import Thermalizer
from tfake.regions import person
from thermalgen.jobs.pictures import Rendering
from thermalgen.jobs.translator import Translator
from thermalgen.models.storage import weights_hash
from thermalgen.pipeline import Sampling, ThermalGenPipeline

_SPLITS: tuple[Split, ...] = ("train", "val", "test")


class Maker(Protocol):
    """A model with its settings. It is small to send to a worker, which loads the model once."""

    def variants(self) -> list[Meta]:
        """For each image that a face gives, what its JSON says about how it was made."""

    def terms(self) -> list[str]: ...

    def __call__(self, faces: Sequence[StoredFace]) -> list[list[np.ndarray]]:
        """For each face and variant, the pixels to store."""


@dataclass(frozen=True)
class ByThermalizer:
    model: Path
    conditions: tuple[str, ...] = ()
    size: int | None = None

    def variants(self) -> list[Meta]:
        model = _loaded(Thermalizer, self.model)
        size = self.size or model.description.working_size
        facts = {"by": "thermalizer", "model": weights_hash(model)[:12], "size": size}
        units = FACE_CALIBRATION.model_dump(include={"unit", "scale", "offset"})
        return [
            {"generated": facts, "condition": name, "ambient": CONDITIONS[name], **units}
            for name in model.chosen(self.conditions)
        ]

    def terms(self) -> list[str]:
        return _loaded(Thermalizer, self.model).description.terms

    def __call__(self, faces: Sequence[StoredFace]) -> list[list[np.ndarray]]:
        model = _loaded(Thermalizer, self.model)
        wanted = [model.conditions.index(name) for name in model.chosen(self.conditions)]
        made = model.scaled([face.image for face in faces], [f.mask for f in faces], self.size)
        return [list(Rendering(bits=16).pixels(each[wanted])) for each in made]


@dataclass(frozen=True)
class ByGenerator:
    """With a `size`, the longer side, faces are generated through windows at that size."""

    model: Path
    sampling: Sampling
    added: tuple[Path, ...] = ()
    seed: int = 0
    size: int | None = None

    def variants(self) -> list[Meta]:
        facts = {"by": "generator", **self._translator(1).facts(), "size": self.size}
        return [{"generated": facts, "unit": "relative", "scale": 1.0, "offset": 0.0}]

    def terms(self) -> list[str]:
        return []

    def __call__(self, faces: Sequence[StoredFace]) -> list[list[np.ndarray]]:
        images: list[Any] = [face.image for face in faces]
        if self.size:
            images = [resize(image, *with_longer_side(image.shape, self.size)) for image in images]
        results = []
        for face, made in zip(faces, self._translator(len(faces))(images), strict=True):
            thermal = resize(made, face.meta["height"], face.meta["width"]).clip(0, 1)
            results.append(
                [Rendering().pixels(thermal if face.mask is None else thermal * person(face.mask))]
            )
        return results

    def _translator(self, batch_size: int) -> Translator:
        pipe = _loaded(ThermalGenPipeline, self.model, self.added)
        return Translator(pipe, self.sampling, self.seed, batch_size, tile=bool(self.size))


@dataclass
class _Batch:
    """Faces that are made together when the first of their images is asked for."""

    maker: Maker
    faces: Faces
    made: dict[tuple[int, int], dict[str, bytes]] = field(default_factory=dict)

    def members(self, index: int, variant: int) -> dict[str, bytes]:
        if (index, variant) not in self.made:
            sources = [self.faces.reader[row] for row in self.faces.rows]
            decoded = list(map(decode_face, sources, self.faces.metas))
            for number, (source, images) in enumerate(
                zip(sources, self.maker(decoded), strict=True)
            ):
                labels = {k: v for k, v in source.items() if k.startswith(("mask", "points"))}
                for each, pixels in enumerate(images):
                    png = ThermalImage(pixels, "counts").encode()[1]
                    self.made[number, each] = {"thermal.png": png, **labels}
        return self.made.pop((index, variant))


@dataclass
class _Synthetic:
    batch: _Batch
    place: tuple[int, int]
    meta: Meta
    size: int

    def members(self) -> dict[str, bytes]:
        return self.batch.members(*self.place)


def rgb_style(data: Path, name: str | None) -> str:
    """The style of RGB faces that is named, or else the only one."""
    manifest = Manifest.of(data)
    found = [name] if name else list(manifest.of_kind("rgb_faces"))
    if len(found) != 1:
        raise UserError(
            f"name the RGB faces with --faces; {data} has: {', '.join(found) or 'none'}"
        )
    manifest.style(found[0], ["rgb_faces"])
    return found[0]


def synthesize(
    maker: Maker,
    data: Path,
    faces: str,
    out: Path,
    style: str,
    mapper: Mapper,
    batch_size: int = 16,
) -> Outcome:
    """Each image keeps its source's split. A call that was killed continues at the next shard."""
    variants, samples, splits = maker.variants(), [], list[Split | None]()
    terms = *Manifest.of(data).style(faces, ["rgb_faces"]).terms, *maker.terms()
    target = Target(out, style, kind="thermal_faces", terms=terms)
    target = thermal_target(target, variants[0]["unit"])
    target.check()
    for split in _SPLITS:
        source = Faces(data.absolute(), faces, split)
        for start in range(0, len(source), batch_size):
            batch = _Batch(maker, source.subset(range(start, min(start + batch_size, len(source)))))
            for index, meta in enumerate(batch.faces.metas):
                for number, variant in enumerate(variants):
                    pixels = meta["height"] * meta["width"]
                    samples.append(
                        _Synthetic(batch, (index, number), _meta(meta, variant), pixels // 2)
                    )
                    splits.append(split)
    if not samples:
        raise UserError(f"style '{faces}' has no images outside its gaps")
    with adding(target) as addition:
        before = next((m.get("generated") for ms in addition.stored.values() for m in ms), ...)
        if before not in (..., variants[0]["generated"]):
            raise UserError(f"style '{style}' was made in another way: choose another --name")
        chosen = follow_groups([sample.meta for sample in samples], splits, addition)
        return addition.commit(admit(samples, chosen, addition.stored), mapper)


def _meta(source: Meta, variant: Meta) -> Meta:
    kept = {key: source[key] for key in ("source", "group", "height", "width", "points", "mask")}
    name = "/".join(filter(None, [variant.get("condition"), source["name"]]))
    made = digest(json.dumps([source["digest"], variant]).encode())
    return {
        "name": name,
        **kept,
        **variant,
        "range": None,
        "preparation": {},
        "digest": [made, made],
    }


@lru_cache(maxsize=1)
def _loaded(kind: Any, model: Path, added: tuple[Path, ...] = ()) -> Any:
    loaded = kind.from_pretrained(model)
    for path in added:
        loaded.add_style(path)
    return loaded
