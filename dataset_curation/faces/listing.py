"""What every lister of single images returns."""

from dataclasses import dataclass, field

from dataset_curation.faces.checks import FaceFiles
from dataset_curation.shards.manifest import Rejection


@dataclass
class FaceListing:
    """Splits that are not `official` give way to those that are stored."""

    faces: list[FaceFiles] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    official: bool = True

    def reject(self, name: str, reason: str) -> None:
        self.rejections.append(Rejection(name=name, reason=reason))
