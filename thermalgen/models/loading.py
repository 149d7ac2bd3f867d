"""Opening a generator, whichever form it is stored in."""

from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.schema import read_json
from thermalgen.models.generator import Generator
from thermalgen.models.lightning import find_checkpoint, holds_vae, read_checkpoint
from thermalgen.models.published import from_published, is_published
from thermalgen.models.storage import DESCRIPTION, find_model, read_tensors
from thermalgen.models.styles import STYLE_FILE, AddedStyle, StyleRun


def load_generator(name: str | Path, _extending: int = 0) -> Generator:
    """`name` is a folder, a training run or a Hub id, in our format or the authors', or their
    `.ckpt`. A style's run gives the model that it was trained on, with that style added."""
    if checkpoint := find_checkpoint(name):
        return from_published(*read_checkpoint(checkpoint), checkpoint)
    if Path(name).name == STYLE_FILE:
        raise UserError(f"{name} is a style: give its model, and add it with --add-style")
    folder = find_model(name)
    if is_published(folder):
        weights = folder / "model.safetensors"
        config = read_json(folder / "config.json")["model_config"]
        return from_published(config, read_tensors(weights), weights)
    if (folder / STYLE_FILE).exists() and _extending < 64:
        try:
            model = load_generator(StyleRun.read(folder / DESCRIPTION).model, _extending + 1)
        except UserError as error:
            hint = "" if _extending else f"; give the model and add {folder} with --add-style"
            raise UserError(f"{error}{hint}") from None
        model.add_style(AddedStyle.load(folder))
        return model
    return Generator.load(folder)


def is_vae(name: str | Path) -> bool:
    if checkpoint := find_checkpoint(name):
        return holds_vae(read_checkpoint(checkpoint)[1])
    config = find_model(name) / "config.json"
    return config.exists() and read_json(config).get("_class_name") == "AutoencoderKL"
