"""Why input is refused: the vocabulary of `BadEventError.reason`."""

import reprlib
from typing import Final

from recallq.events.event import BadEventError

MALFORMED: Final = "malformed"
TOO_LARGE: Final = "too_large"
MISSING_FIELD: Final = "missing_field"
INVALID_FIELD: Final = "invalid_field"
INVALID_TIME: Final = "invalid_time"
AMBIGUOUS_TIME: Final = "ambiguous_time"
UNKNOWN_SCHEMA: Final = "unknown_schema"
VOIDED: Final = "voided"
DAMAGED_STATE: Final = "damaged_state"  # the event is sound, but its deck in Redis is not
INTERNAL_ERROR: Final = "internal_error"  # the event looks sound, but the worker failed on it
ALL: Final = (
    MALFORMED,
    TOO_LARGE,
    MISSING_FIELD,
    INVALID_FIELD,
    INVALID_TIME,
    AMBIGUOUS_TIME,
    UNKNOWN_SCHEMA,
    VOIDED,
    DAMAGED_STATE,
    INTERNAL_ERROR,
)

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 48
_BRIEF.maxlevel = 1


def brief(value: object) -> str:
    """`value` for a message: short, on one line, with control characters escaped."""
    return _BRIEF.repr(value)


class FieldError(BadEventError):
    """Bad input that one field is to blame for."""

    def __init__(self, reason: str, field: str, problem: str) -> None:
        super().__init__(reason, f"{field}: {problem}")
        self.field = field
        self.problem = problem


def too_large(what: str, size: int, limit: int) -> BadEventError:
    return FieldError(TOO_LARGE, what, f"{size:,} bytes is over the limit of {limit:,}")


def missing(field: str) -> FieldError:
    return FieldError(MISSING_FIELD, field, "missing")


def needs_registry(part: str) -> BadEventError:
    problem = f"The {part} seems to have a schema registry's frame: set RECALLQ_SCHEMA_REGISTRY"
    return BadEventError(UNKNOWN_SCHEMA, problem)
