"""Base classes for everything that is configured or stored as named fields."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from dataset_curation.errors import UserError
from dataset_curation.storage import store


class Schema(BaseModel):
    """Frozen fields, where an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_key(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                close = get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean '{close[0]}'?" if close else None
                raise ValueError(
                    f"unknown key '{key}'; {hint or 'known: ' + ', '.join(cls.model_fields)}"
                )
        return fields

    @classmethod
    def parse(cls, fields: Any, source: str | Path) -> Self:
        """Validate `fields`, reporting the first fault as a `UserError` about `source`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "missing":
                reason = "a value is required"
            elif fault["type"] == "value_error":
                reason = str(fault["ctx"]["error"])
            else:
                reason = f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r}"
            raise UserError(": ".join(filter(None, [str(source), key, reason]))) from None


class Document(Schema):
    """A JSON file with a format version. A version newer than `VERSION` is refused."""

    VERSION: ClassVar[int] = 1
    format_version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls._versioned(read_json(path), path)

    @classmethod
    def of_json(cls, text: str, source: Path) -> Self:
        return cls._versioned(_json_object(text, source), source)

    @classmethod
    def _versioned(cls, fields: dict[str, Any], path: Path) -> Self:
        version = fields.get("format_version")
        if not isinstance(version, int):
            raise UserError(f"{path} was not written by thermalgen: it has no format_version")
        if version > cls.VERSION:
            raise UserError(
                f"{path} has format version {version}, and this release reads up to "
                f"{cls.VERSION}: upgrade thermalgen"
            )
        return cls.parse(fields, path)

    def write(self, path: Path) -> None:
        store(path, self.model_dump_json(indent=1).encode())


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in `path`."""
    try:
        return _json_object(path.read_bytes(), path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None


def _json_object(content: str | bytes, path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except ValueError as error:
        raise UserError(f"cannot read {path}: {error}") from None
    if not isinstance(fields, dict):
        raise UserError(f"{path} does not hold a JSON object")
    return fields
