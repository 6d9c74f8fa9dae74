"""The native messages, as pydantic types. The JSON Schemas in schemas/ are generated from them.

They are TypedDicts with no Python validators, so that validation never leaves pydantic-core.
A null in an optional field means that the field is not given.
"""

from datetime import datetime
from typing import Annotated, Final, Literal, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, StrictFloat, StrictInt, with_config
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict

from recallq.events import reasons
from recallq.events.event import MAX_TERMS_PER_DECK

MAX_EVENT_BYTES: Final = 64 * 1024
MAX_SET_BYTES: Final = 1024 * 1024
MAX_ID_BYTES: Final = 256
DEFAULT_SET: Final = "default"
# recallq puts this on the records that it writes, so that a worker reads them with no mapping.
NATIVE_HEADER: Final = ("recallq-format", b"native")

# The choices exclude each other, so the first that fits will do. Seeking the best is slower.
_FIRST_FIT: Final = Field(union_mode="left_to_right")

Id = Annotated[
    Annotated[str, Field(strict=True, min_length=1, max_length=MAX_ID_BYTES)]
    | Annotated[StrictInt, AfterValidator(str)],
    _FIRST_FIT,
    Field(description="Up to 256 bytes of UTF-8. An integer equals its decimal text."),
]
Source = Annotated[
    Annotated[str, Field(strict=True)] | Annotated[StrictInt, AfterValidator(str)],
    _FIRST_FIT,
    Field(description="The producer within which the event's id is unique. Empty names none."),
]
_Timestamp = SkipJsonSchema[Annotated[datetime, Field(strict=True)]]  # from Avro and Parquet
Time = Annotated[
    Annotated[str, Field(strict=True, max_length=64)] | StrictInt | StrictFloat | _Timestamp,
    _FIRST_FIT,
    Field(description="ISO 8601 with a zone, or epoch seconds or milliseconds; 1971 to 2199."),
]
Direction = Literal["forward", "reverse"]
QuestionType = Literal["written", "multiple_choice", "true_false", "flashcard"]
OUTCOMES: Final = ("score", "correct", "grade")
SET_AND_TERM: Final = ("set_id", "term_id")


@with_config(
    ConfigDict(
        json_schema_extra={
            "anyOf": [
                {"required": [name], "properties": {name: {"not": {"type": "null"}}}}
                for name in OUTCOMES
            ]
        }
    )
)
class Answer(TypedDict):
    """A learner answered a question. The first given of score, correct and grade decides."""

    type: NotRequired[Literal["answer"] | None]
    event_id: NotRequired[Id | None]
    event_source: NotRequired[Source | None]
    user_id: Id
    set_id: NotRequired[Id | None]
    term_id: Id
    answered_at: NotRequired[Time | None]
    correct: NotRequired[bool | None]
    grade: NotRequired[Annotated[int, Field(ge=1, le=4)] | None]
    score: NotRequired[Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)] | None]
    trials: NotRequired[Annotated[int, Field(ge=1, lt=2**16)] | None]
    direction: NotRequired[Direction | None]
    question_type: NotRequired[QuestionType | None]
    choices: NotRequired[Annotated[int, Field(ge=2, lt=2**16)] | None]


class _Action(TypedDict):
    event_id: NotRequired[Id | None]
    event_source: NotRequired[Source | None]
    user_id: Id
    at: NotRequired[Time | None]


class View(_Action):
    """A term was shown without a question."""

    type: Literal["view"]
    set_id: NotRequired[Id | None]
    term_id: Id
    direction: NotRequired[Direction | None]


class Undo(_Action):
    """The event whose id is `target` no longer counts."""

    type: Literal["undo"]
    set_id: NotRequired[Id | None]
    term_id: Id
    target: Id


class Open(_Action):
    """A learner opened a set, perhaps to study for an exam."""

    type: Literal["open"]
    set_id: NotRequired[Id | None]
    exam_at: NotRequired[Time | None]


class Erase(_Action):
    """All of a learner's data up to `at` is to be removed. It cannot name a set or a term."""

    type: Literal["erase"]
    set_id: NotRequired[Literal[""] | None]
    term_id: NotRequired[Literal[""] | None]


class SetDefinition(TypedDict):
    """The terms of a set. Without `set_id`, the record's key names the set."""

    set_id: NotRequired[Id | None]
    terms: Annotated[list[Id], Field(max_length=MAX_TERMS_PER_DECK, fail_fast=True)]
    directions: NotRequired[Annotated[list[Direction], Field(min_length=1, fail_fast=True)] | None]


_EVENT_TYPES: Final = (Answer, View, Undo, Open, Erase)
# The name of every field that some event has, once each.
FIELDS: Final = tuple(dict.fromkeys(name for kind in _EVENT_TYPES for name in kind.__annotations__))

# An answer needs no `type`, so it cannot be one of the tagged choices. It is tried first.
Message = Annotated[
    Answer | Annotated[View | Undo | Open | Erase, Field(discriminator="type")], _FIRST_FIT
]


def check_id_size(text: str, field: str) -> None:
    """Raise BadEventError for too long an id. Pydantic counts characters; the limit is in bytes."""
    size = len(text.encode())
    if size > MAX_ID_BYTES:
        raise reasons.too_large(field, size, MAX_ID_BYTES)
