"""Recognition from collections of faces to scores, a table of matches, and a CMC curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.files import write_atomically
from dataset_curation.tables import write_rows
from tfake.ambient.collection import Collection
from tfake.ambient.features import Features
from tfake.ambient.normalizer import Normalizer
from tfake.ambient.recognition import Recognizer
from thermalgen.evaluation.plots import figure_png, new_figure


@dataclass(frozen=True)
class Recognition:
    scores: dict[str, Any]
    matches: list[dict[str, Any]]

    def __str__(self) -> str:
        scores, cmc = self.scores, self.scores["cmc"]
        ranks = ", ".join(f"rank {n}: {cmc[n - 1]:.1%}" for n in (1, 2, 3, 5, 10) if n <= len(cmc))
        lines = [f"{scores['known']} probes of {len(cmc)} known people. {ranks}"]
        if not cmc:
            lines = ["No probe's subject is in the gallery, so no match can be called right."]
        if scores["limit"] is None:
            lines.append("The gallery has too few images of each person to tell strangers by.")
        if (share := scores["known_accepted"]) is not None:
            lines.append(f"The gallery's own limit accepts {share:.1%} of the known faces.")
        if (share := scores["unknown_rejected"]) is not None:
            lines.append(f"It rejects {share:.1%} of {scores['unknown']} unknown faces.")
        if scores["without_face"]:
            lines.append(f"{scores['without_face']} probes showed no face, and are not counted.")
        if scores["ambient_estimated"]:
            lines.append("Ambient temperatures were estimated from the background.")
        return "\n".join(lines)

    def write(self, out: Path) -> None:
        cmc = self.scores["cmc"]
        write_rows(out / "matches.csv", self.matches)
        write_rows(out / "cmc.csv", [{"rank": n, "share": share} for n, share in enumerate(cmc, 1)])
        figure, (panel,) = new_figure(1)
        panel.plot(range(1, len(cmc) + 1), cmc, ".-")
        panel.set(title="Cumulative match", xlabel="rank", ylabel="share of known probes")
        write_atomically(out / "cmc.png", figure_png(figure))


def recognize_faces(
    gallery: Collection,
    probes: Sequence[Collection],
    normalizer: Normalizer | None,
    features: Features,
    perfusion: bool,
) -> Recognition:
    known, *others = (each.normalized(normalizer, perfusion).faces for each in (gallery, *probes))
    recognizer = Recognizer(features).fit(known, gallery.subjects)
    matches = recognizer.match(np.concatenate(others))
    asked = [pair for each in probes for pair in zip(each.names, each.subjects, strict=True)]
    limit = recognizer.limit_
    scores = matches.scores([subject for _, subject in asked], limit) | {
        "features": recognizer.features_.kind_,
        "without_face": sum(len(each.left_out) for each in probes),
        "ambient_estimated": any(each.caveat for each in (gallery, *probes)),
    }
    rows = [
        {
            "file": name,
            "subject": subject,
            "match": str(ranking[0]),
            "strangeness": round(strange, 4),
        }
        | {"accepted": None if limit is None else strange <= limit}
        for (name, subject), ranking, strange in zip(
            asked, matches.ranking, matches.strangeness.tolist(), strict=True
        )
    ]
    return Recognition(scores, rows)
