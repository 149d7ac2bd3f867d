"""A table of scores as JSON, LaTeX and terminal text, and the paper's own figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from dataset_curation.sources.catalogue import catalogue
from dataset_curation.tables import aligned
from thermalgen.evaluation.backbones import BACKBONE_OF, PLAIN

Table = Sequence[Mapping[str, Any]]
METRICS = (*PLAIN, *BACKBONE_OF)
PROTOCOL = "split size solver steps guidance seed model data backbones".split()
_BOUNDED = [f"{name}_{end}" for name in (*PLAIN, "lpips", "lpips_vgg") for end in ("low", "high")]
COLUMNS = ["style", "method", "n", *METRICS, *PROTOCOL, *_BOUNDED]

# PSNR, SSIM, FID and LPIPS of ThermalGen-L/2 in Tables 2 to 4, then PSNR and FID of its VAE in
# Table 7. M3FD is left out, because the authors' split of it cannot be rebuilt.
_PAPER = {
    "boson-night": (21.88, 0.71, 161.22, 0.32, 43.53, 4.24),
    "bosonplus-day": (14.66, 0.31, 76.91, 0.35, 30.46, 16.63),
    "bosonplus-night": (20.47, 0.76, 75.80, 0.34, 41.32, 6.48),
    "llvip": (11.12, 0.34, 238.60, 0.51, 37.63, 2.94),
    "nii-cu": (26.44, 0.92, 69.30, 0.21, 45.73, 9.07),
    "aviid": (24.89, 0.75, 29.05, 0.13, 31.29, 18.16),
    "msrs": (24.38, 0.76, 52.31, 0.21, 38.73, 14.37),
    "flir": (17.10, 0.52, 70.09, 0.33, 30.10, 18.51),
}


def papers_row(row: Mapping[str, Any]) -> dict[str, Any] | None:
    """The paper's figures, if `row` was scored on the paper's whole test set at its size."""
    style = row["style"]
    if style not in _PAPER or (row["split"], row["size"]) != ("test", 256):
        return None
    if row["n"] != catalogue()[style].expected["test"]:
        return None
    psnr, ssim, fid, lpips, vae_psnr, vae_fid = _PAPER[style]
    shared = {"style": style, "n": row["n"]}
    if row["method"] == "reconstruction":
        return shared | {"method": "the paper's VAE", "psnr": vae_psnr, "fid": vae_fid}
    figures = {"psnr": psnr, "ssim": ssim, "fid": fid, "lpips": lpips}
    return shared | {"method": "the paper's L/2 (dopri5, guidance 1)"} | figures


def computed(table: Table) -> list[str]:
    return [name for name in METRICS if any(name in row for row in table)]


def cell(row: Mapping[str, Any], column: str) -> str:
    value = row.get(column, "-")
    if column not in METRICS or isinstance(value, str):
        return str(value)
    return f"{value:.2f}" if column in ("psnr", "fid", "fd_dinov2") else f"{value:.3f}"


def as_json(table: Table) -> str:
    """JSON has no infinity, so a perfect prediction's PSNR is null."""
    return TypeAdapter(list).dump_json(list(table), indent=1).decode()


def as_latex(table: Table) -> str:
    """Needs booktabs. Of the characters that LaTeX treats specially, names can hold only `_`."""
    head, *body = (" & ".join(line).replace("_", r"\_") + r" \\" for line in _cells(table))
    begin = rf"\begin{{tabular}}{{ll{'r' * (len(computed(table)) + 1)}}}"
    return "\n".join(
        [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def as_text(table: Table) -> str:
    lines = _cells(table)
    return aligned(lines, [column < 2 for column in range(len(lines[0]))])


def _cells(table: Table) -> list[list[str]]:
    columns = ["style", "method", "n", *computed(table)]
    return [columns, *([cell(row, column) for column in columns] for row in table)]
