"""The YAML files that ship with the package."""

from pathlib import Path


def configs_folder() -> Path:
    """The wheel carries `configs` inside this package; a checkout keeps it at the top."""
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
