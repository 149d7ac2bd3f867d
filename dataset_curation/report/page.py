"""Filling the report's template. Every name in it is escaped."""

from pathlib import Path

import jinja2

from dataset_curation.report.preview import style_preview
from dataset_curation.shards.manifest import Manifest
from dataset_curation.storage import store

REPORT = "report.html"


def write_report(folder: Path, manifest: Manifest) -> None:
    previews = {name: style_preview(folder, name, style) for name, style in manifest.styles.items()}
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("page.html").render(styles=manifest.styles, previews=previews)
    path, content = folder / REPORT, page.encode()
    if not path.exists() or path.read_bytes() != content:
        store(path, content)
