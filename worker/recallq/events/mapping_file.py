"""What a mapping file may say, and where presets are found."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Final, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from recallq.errors import RecallqError
from recallq.events.messages import FIELDS
from recallq.events.spelling import as_text

PRESETS: Final = {path.stem: path for path in Path(__file__).with_name("presets").glob("*.toml")}
XAPI: Final = "xapi"  # This preset is code, not a file.

Scalar = bool | int | float | str
FieldPath = Annotated[str, Field(pattern=r"^[^\r\n]+$", max_length=1000)]
_as_list = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Rule(BaseModel):
    """Where one native field comes from."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    paths: Annotated[list[FieldPath], _as_list] = Field([], alias="from")
    constant: Scalar | None = None
    default: Scalar | None = None
    values: dict[str, Scalar] | None = None
    otherwise: Scalar | None = None
    integer: bool = False
    out_of: float | FieldPath | None = None
    unless: FieldPath | None = None  # The rule is passed over when this path has a value.

    @model_validator(mode="before")
    @classmethod
    def _allow_bare_paths(cls, rule: Any) -> Any:
        return rule if isinstance(rule, dict) else {"from": rule}

    @model_validator(mode="after")
    def _have_one_source(self) -> Self:
        if bool(self.paths) == (self.constant is not None):
            raise ValueError("give either `from` or `constant`")
        return self

    @field_validator("values")
    @classmethod
    def _ignore_case(cls, values: dict[str, Scalar]) -> dict[str, Scalar]:
        folded = {as_text(text): value for text, value in values.items()}
        if any(folded[as_text(text)] != value for text, value in values.items()):
            raise ValueError("two entries differ only in case")
        return folded


class MappingFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # The path of an object with native field names, or "." for the whole message.
    native: FieldPath | None = None
    timezone: str | None = None
    time_format: str | None = None
    keep: dict[FieldPath, Annotated[list[Scalar], _as_list]] = {}
    skip: dict[FieldPath, Annotated[list[Scalar], _as_list]] = {}
    # Top-level names of objects, each with the path at which it may come as base64 instead.
    base64: dict[str, FieldPath] = {}
    fields: dict[str, Rule] = {}

    @model_validator(mode="after")
    def _name_an_event(self) -> Self:
        if unknown := self.fields.keys() - set(FIELDS):
            raise ValueError(f"no field {min(unknown)!r}: choose from {', '.join(FIELDS)}")
        if not self.fields and self.native is None:
            raise ValueError('give a [fields] table, or native = "." for the native names')
        return self


def read_mapping_file(name: str) -> MappingFile:
    """The preset or file called `name`. Raises RecallqError."""
    try:
        text = PRESETS.get(name, Path(name)).read_text(encoding="utf-8-sig")
        return MappingFile.model_validate(tomllib.loads(text))
    except OSError as error:
        presets = ", ".join(sorted([*PRESETS, XAPI]))
        raise RecallqError(f"Mapping {name}: {error.strerror}. The presets are {presets}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"][:3]))
        message = problem["msg"].removeprefix("Value error, ")
        if place:
            message = f"{place}: {message}"
        raise RecallqError(f"Mapping {name}: {message}") from None
    except ValueError as error:
        raise RecallqError(f"Mapping {name} is not TOML in UTF-8: {error}") from None
