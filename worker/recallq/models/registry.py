"""Finding a model by name or by file. Only the model asked for is imported."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from pydantic import ValidationError

from recallq.errors import RecallqError

if TYPE_CHECKING:
    from recallq.models.protocol import Model

# The model "some_name" is the class `SomeName` in the module of that name.
MODEL_NAMES: Final = ("adaptive", "quizlet", "ebisu", "bkt", "fsrs", "hlr")
_CHOICES: Final = ", ".join(MODEL_NAMES)


def load_model(name_or_path: str) -> Model:
    """The named model with its defaults, or the one in a model file. Raises RecallqError."""
    if name_or_path in MODEL_NAMES:
        return build_model({"model": name_or_path})
    fields = _read(name_or_path)
    if not isinstance(fields, dict) or fields.get("model") not in MODEL_NAMES:
        raise RecallqError(
            f'model file {name_or_path!r}: expected an object whose "model" is one of {_CHOICES}'
        )
    try:
        return build_model(fields)
    except ValidationError as error:
        raise RecallqError(f"model file {name_or_path!r}: {_first_problem(error)}") from None


def build_model(fields: dict[str, Any]) -> Model:
    """The model that a parsed model file describes. Raises pydantic's ValidationError."""
    name = fields["model"]
    module = import_module(f"recallq.models.{name}")
    model_class: type[Model] = getattr(module, name.title().replace("_", ""))
    return model_class.model_validate(fields)


def _read(path: str) -> object:
    try:
        return json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise RecallqError(
            f"model {path!r} is neither one of {_CHOICES} nor a readable file: {error.strerror}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise RecallqError(f"model file {path!r} is not JSON: {error}") from None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return " ".join((f"{field}: {message}" if field else message).split())
