"""From `[RECIPE] key.path=value ...` to the fields of a recipe.

Later sources win: the defaults, the `extends:` chain, the recipe itself, the overrides.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from dataset_curation.configs import configs_folder
from dataset_curation.errors import UserError

DEFAULT_RECIPE = "paper"
_MAX_BYTES = 1 << 20
_NULLS = ("null", "none", "~", "")


def shipped_recipes(task: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((configs_folder() / task).glob("*.yaml"))}


def recipe_fields(task: str, arguments: Sequence[str]) -> dict[str, Any]:
    name, overrides = DEFAULT_RECIPE, list(arguments)
    if overrides and ("=" not in overrides[0] or Path(overrides[0]).is_file()):
        name = overrides.pop(0)
    fields = _read(task, name, Path(), ())
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or key.startswith("-"):
            raise UserError(f"expected key=value after the recipe, such as steps=100: '{override}'")
        fields = _merge(fields, {key: _value(text, override)})
    return fields


def _read(task: str, name: str, base: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    shipped = shipped_recipes(task)
    path = shipped.get(name, base / Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"no recipe '{name}': give a YAML file or one of {', '.join(shipped)}")
    if path.resolve() in children:
        raise UserError(f"recipe {path} extends itself")
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is larger than 1 MiB, so it is not a recipe")
    fields = _parse(path.read_bytes(), str(path))
    if not isinstance(fields, dict):
        raise UserError(f"recipe {path} must be lines of `key: value`")
    parent = fields.pop("extends", None)
    if parent is None and name not in shipped:
        parent = DEFAULT_RECIPE
    inherited = _read(task, str(parent), path.parent, (*children, path.resolve())) if parent else {}
    return _merge(inherited, fields)


def _parse(text: str | bytes, source: str) -> Any:
    # The base loader leaves each scalar as it was typed, for the recipe's own types to convert:
    # `1e-4` becomes a number, while a folder `2024-05-01` or a style `007` stays a name.
    try:
        return _with_nulls(YAML(typ="base", pure=True).load(text))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or error
        raise UserError(f"{source}{where} is not valid YAML: {cause}") from None


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    return None if isinstance(value, str) and value.lower() in _NULLS else value


def _value(text: str, override: str) -> Any:
    if text[:1] + text[-1:] in ("[]", "{}"):
        # YAML needs a space after each key, which is natural to leave out in a shell.
        return _parse(re.sub(r"([{,]\s*[\w.-]+):", r"\1: ", text), f"'{override}'")
    # An empty value is usually an unset shell variable, and should not pass for `null`.
    return _with_nulls(text) if text else text


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for path, value in changes.items():
        key, dot, rest = str(path).partition(".")
        if dot:
            value = {rest: value}
        inner = merged.get(key) if isinstance(merged.get(key), dict) else {}
        if key == "mix" and isinstance(value, dict):
            # Its keys are style names, which may hold dots. A whole mix replaces the inherited one.
            value = {**inner, **value} if dot else value  # type: ignore[dict-item]
        elif isinstance(value, dict):
            value = _merge(inner, value)  # type: ignore[arg-type]
        merged[key] = value
    return merged
